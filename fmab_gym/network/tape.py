"""A tape: a record of all that some agents, or the server, were given in a run and all they did.

The policy check replays each taped *party* alone, and compares what it does with its tape. A party
has one *track*, which is a row of 64-bit words so that compiled code can append to it. A track
starts with a few counters, and its entries follow one after another:

    type | round | n_values | n_integers | five details | values ... | integers ...

The details and the values are float64. A track has a fixed length, and is cut short when it is
full or when its replay would take too long.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import own_kernel
from fmab_gym._jit.views import as_floats
from fmab_gym.arrays import Array, Floats, Ints

# These are the types of entry. Each comment lists the entry's details, in their order.
OBSERVATION = 0  # It has the last arm, the last reward, and whether present and whether active.
TALK = 1  # It has no details.
RECEIVE = 2  # It has the sender, the kind, and the round in which the message was sent.
ACT = 3  # It has the broadcast's round, whether that is fresh, and how many agents were heard.
SEND = 4  # It has the receiver, the kind, the bits, the integers' bits, and whether it is reliable.
OUTCOME = 5  # It has the arm, the hold, the answer, and whether the agent reports.
RECORD = 6  # It has the recorded value. The entry's integers are the bytes of the value's name.

NOT_TAPED = -1

# Past this many rounds, a track is cut once it has more entries than can be replayed quickly.
WHOLE_ROUNDS = 10_000
_MAX_QUICK_ENTRIES = 60_000

# A track starts with these words.
_WORDS_USED = 0
_N_ENTRIES = 1
_CUT_ROUND = 2  # The first entry that was left out is of this round. It is 0 if none was.
_LAST_OBSERVED_ROUND = 3
_FIRST_ENTRY = 4

# An entry's parts start at these offsets.
_TYPE, _ROUND, _N_VALUES, _N_INTEGERS, _DETAILS = range(5)
_N_DETAILS = 5
_CONTENT = _DETAILS + _N_DETAILS

Details = tuple[float, float, float, float, float]


class Tape(NamedTuple):
    """The tracks of the parties that are taped in one run.

    Attributes:
        tracks: A row of words for each party that is taped.
        track_of: The row of each agent, and last of the server, or NOT_TAPED.
    """

    tracks: Ints
    track_of: Ints


class TapeEntry(NamedTuple):
    """One event on a track.

    Attributes:
        what: The type of the entry, such as SEND.
        round: The round in which it happened.
        details: Five numbers, whose meaning depends on the type.
        values: The floats that came with it, such as a message's values.
        integers: The integers that came with it.
    """

    what: int
    round: int
    details: list[float]
    values: Floats
    integers: Ints


def new_tape(n_agents: int, parties: Sequence[int] = (), words: int = _FIRST_ENTRY) -> Tape:
    """Return a tape with an empty track, `words` long, for each of these agents or SERVER."""
    tracks = np.empty((len(parties), words), np.int64)
    tracks[:, :_FIRST_ENTRY] = 0
    tracks[:, _WORDS_USED] = _FIRST_ENTRY

    track_of = np.full(n_agents + 1, NOT_TAPED)
    track_of[list(parties)] = range(len(parties))
    return Tape(tracks, track_of)


@own_kernel(from_python=True, inline=False)
def append_entry(
    tracks: Ints,
    row: int,
    what: int,
    round_: int,
    details: Details,
    values: Floats,
    integers: Array,
) -> None:
    """Append an entry of the type `what` to the track in this row, or cut the track short."""
    track = tracks[row]
    if what == OBSERVATION:
        # An observation stays the same all round, so only the first of a round is kept.
        if track[_LAST_OBSERVED_ROUND] == round_:
            return
        track[_LAST_OBSERVED_ROUND] = round_
    if track[_CUT_ROUND]:
        return

    start = track[_WORDS_USED]
    end = start + _CONTENT + len(values) + len(integers)
    is_slow_to_replay = round_ > WHOLE_ROUNDS and track[_N_ENTRIES] > _MAX_QUICK_ENTRIES
    if is_slow_to_replay or end > len(track):
        track[_CUT_ROUND] = round_
        return
    track[_WORDS_USED] = end
    track[_N_ENTRIES] += 1

    entry = track[start:]
    entry[_TYPE] = what
    entry[_ROUND] = round_
    entry[_N_VALUES] = len(values)
    entry[_N_INTEGERS] = len(integers)

    entry_as_floats = as_floats(entry)
    # This is not a loop, because numba needs a constant index if a tuple's items differ in type.
    entry_as_floats[_DETAILS] = details[0]
    entry_as_floats[_DETAILS + 1] = details[1]
    entry_as_floats[_DETAILS + 2] = details[2]
    entry_as_floats[_DETAILS + 3] = details[3]
    entry_as_floats[_DETAILS + 4] = details[4]
    for position in range(len(values)):
        entry_as_floats[_CONTENT + position] = values[position]
    for position in range(len(integers)):
        entry[_CONTENT + len(values) + position] = integers[position]


def last_whole_round(tape: Tape) -> int | None:
    """Return the last round that every track has in full, or None if no track was cut short."""
    cut_rounds = [round_ for round_ in tape.tracks[:, _CUT_ROUND].tolist() if round_]
    return min(cut_rounds) - 1 if cut_rounds else None


def entries_of(tape: Tape, party: int) -> Iterator[TapeEntry]:
    """Yield a party's entries, up to its last whole round. Their arrays are views of the tape."""
    track = tape.tracks[tape.track_of[party]]
    track_as_floats = track.view(np.float64)

    start = _FIRST_ENTRY
    while start < track[_WORDS_USED]:
        what, round_, n_values, n_integers = track[start : start + _DETAILS].tolist()
        if round_ == track[_CUT_ROUND]:
            return

        values_start = start + _CONTENT
        integers_start = values_start + n_values
        end = integers_start + n_integers
        details = track_as_floats[start + _DETAILS : values_start].tolist()
        values = track_as_floats[values_start:integers_start]
        yield TapeEntry(what, round_, details, values, track[integers_start:end])
        start = end
