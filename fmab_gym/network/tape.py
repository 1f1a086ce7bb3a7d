"""A tape of all that some agents, or the server, were given in a run and all that they did."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel, own_kernel
from fmab_gym._jit.views import as_floats
from fmab_gym.arrays import Array, Floats, Ints

# What an entry is of. Its details are in the order given.
OBSERVATION = 0  # the last arm, the last reward, and whether the agent is present and active
TALK = 1
RECEIVE = 2  # the sender, the kind, and the round in which it was sent
ACT = 3  # the broadcast's round, whether it is fresh, and how many were heard
SEND = 4  # the receiver, the kind, the bits, the integers' bits, and whether it is reliable
OUTCOME = 5  # the arm, the hold, the answer, and whether it reports
RECORD = 6  # the value; the entry's integers are the bytes of its name

WHOLE_ROUNDS = 10_000  # past these, a party is taped only while its replay stays quick
_QUICK_ENTRIES = 60_000
_USED, _N_ENTRIES, _CUT_IN, _OBSERVED_IN, _START = range(5)  # the words that begin a track
_HEADER = 9

Details = tuple[float, float, float, float, float]


class Tape(NamedTuple):
    tracks: Ints  # a row of words for each party that is taped
    track_of: Ints  # each agent's and then the server's, or -1


class TapeEntry(NamedTuple):
    what: int
    round: int
    details: list[float]
    values: Floats
    integers: Ints


def new_tape(n_agents: int, parties: Sequence[int] = (), words: int = _START) -> Tape:
    tape = Tape(np.empty((len(parties), words), np.int64), np.full(n_agents + 1, -1))
    tape.tracks[:, :_START], tape.track_of[list(parties)] = 0, range(len(parties))
    tape.tracks[:, _USED] = _START
    return tape


@inner_kernel
def _write(
    track: Ints, what: int, round_: int, details: Details, values: Floats, integers: Array
) -> None:
    start, size = track[_USED], _HEADER + len(values) + len(integers)
    is_long = round_ > WHOLE_ROUNDS and track[_N_ENTRIES] > _QUICK_ENTRIES
    if track[_CUT_IN] or is_long or start + size > len(track):
        track[_CUT_IN] = track[_CUT_IN] or round_
        return
    track[_USED], track[_N_ENTRIES] = start + size, track[_N_ENTRIES] + 1
    words = track[start:]
    numbers = as_floats(words)
    words[0], words[1], words[2], words[3] = what, round_, len(values), len(integers)
    numbers[4], numbers[5], numbers[6], numbers[7], numbers[8] = details
    for position in range(len(values)):
        numbers[_HEADER + position] = values[position]
    for position in range(len(integers)):
        words[_HEADER + len(values) + position] = integers[position]


@own_kernel(from_python=True, inline=False)
def note(
    tracks: Ints,
    row: int,
    what: int,
    round_: int,
    details: Details,
    values: Floats,
    integers: Array,
) -> None:
    """Add an entry. An observation stays the same all round, so only its first is kept."""
    track = tracks[row]
    if what == OBSERVATION:
        if track[_OBSERVED_IN] == round_:
            return
        track[_OBSERVED_IN] = round_
    _write(track, what, round_, details, values, integers)


def last_whole_round(tape: Tape) -> int | None:
    """The last round that every track has in full, if one was cut short."""
    return min((cut - 1 for cut in tape.tracks[:, _CUT_IN].tolist() if cut), default=None)


def entries_of(tape: Tape, party: int) -> Iterator[TapeEntry]:
    """Those of whole rounds. Their arrays are views of the tape."""
    words = tape.tracks[tape.track_of[party]]
    numbers, start = words.view(np.float64), _START
    while start < words[_USED]:
        what, round_, n_values, n_integers = words[start : start + 4].tolist()
        if round_ == words[_CUT_IN]:
            return
        details, middle = numbers[start + 4 : start + _HEADER].tolist(), start + _HEADER + n_values
        values, start = numbers[start + _HEADER : middle], middle + n_integers
        yield TapeEntry(what, round_, details, values, words[middle:start])
