"""Putting the calls of a round on tape, for the parties that the policy check will replay.

Each entry of the tape has five floats, its details, and two arrays. `fmab_gym.network.tape` says
what they hold for each kind of entry, and `policies.check.alone` reads them back. The network tapes
the messages that a party sends, and the context tapes the values that it records.
"""

from typing import Any

import numpy as np

from fmab_gym._jit.classes import Unchecked
from fmab_gym.arrays import read_only
from fmab_gym.network.message import Message
from fmab_gym.network.tape import (
    ACT,
    OBSERVATION,
    OUTCOME,
    RECEIVE,
    TALK,
    Details,
    Tape,
    append_entry,
)

_NO_DETAILS = (0.0, 0.0, 0.0, 0.0, 0.0)


class Recorder(Unchecked):
    """Writes the entries of a tape. Call it only for a party that has a track."""

    def __init__(self, tape: Tape) -> None:
        self.tracks, self.track_of = tape
        # These are read-only like the other arrays that are taped, since the code that writes an
        # entry is compiled again for each type of array.
        self.no_values = read_only(np.zeros(0))
        self.no_integers = read_only(np.zeros(0, np.int64))

    def write_observation(
        self, agent: int, round_: int, obs: Any, is_present: bool, is_active: bool
    ) -> None:
        """Write the observation that goes with an agent's calls in this round."""
        last_arm = float(obs["last_arm"])
        present = 1.0 if is_present else 0.0
        active = 1.0 if is_active else 0.0
        details = (last_arm, obs["last_reward"], present, active, 0.0)
        self.write_entry(agent, OBSERVATION, round_, details, obs["means"], obs["counts"])

    def write_talk(self, party: int, round_: int) -> None:
        """Write that a party's `talk` is called."""
        self.write_entry(party, TALK, round_, _NO_DETAILS, self.no_values, self.no_integers)

    def write_message(self, party: int, round_: int, message: Message) -> None:
        """Write that a party's `receive` is called with this message."""
        details = (float(message.sender), float(message.kind), float(message.round), 0.0, 0.0)
        self.write_entry(party, RECEIVE, round_, details, message.values, message.integers)

    def write_act(self, agent: int, round_: int, broadcast: Any) -> None:
        """Write that an agent's `act` is called with this broadcast."""
        fresh = 1.0 if broadcast.fresh else 0.0
        details = (float(broadcast.round), fresh, float(broadcast.heard), 0.0, 0.0)
        self.write_entry(agent, ACT, round_, details, broadcast.means, broadcast.counts)

    def write_outcome(
        self, party: int, round_: int, arm: float, hold: int, answer: int, reports: bool
    ) -> None:
        """Write what came of an agent's `act` or of the server's `talk`."""
        report = 1.0 if reports else 0.0
        details = (arm, float(hold), float(answer), report, 0.0)
        self.write_entry(party, OUTCOME, round_, details, self.no_values, self.no_integers)

    def write_entry(
        self, party: int, what: int, round_: int, details: Details, values: Any, integers: Any
    ) -> None:
        """Append an entry of the kind `what` to a party's track."""
        append_entry(self.tracks, self.track_of[party], what, round_, details, values, integers)
