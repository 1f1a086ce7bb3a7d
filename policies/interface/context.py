"""The state of a run that the methods of agents and servers act on, plain or compiled.

All the parties of a run (its agents and its server) share one `Context`. Before the round calls a
party, it writes that party's index to `context.now[TURN]`. A method such as `hold` or `uniform`
then reads whose turn it is, and leaves its request in that party's entry for the round to pick up.

An array with an entry for each party has the server's last, so that `SERVER`, which is -1, indexes
it just as an agent's index does.
"""

import numpy as np

from fmab_gym._jit.classes import Unchecked
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Array
from fmab_gym.network.state import NOBODY, Network
from fmab_gym.network.tape import RECORD, Tape, append_entry
from fmab_gym.streams import draw
from policies.interface.draws import own_key
from policies.interface.messaging import NO_VALUES, Outbox
from policies.interface.records import new_records, store_record

# These are the positions in `Context.now`.
ROUND = 0
TURN = 1

# These are the positions in `Context.keys`.
_PRIVATE = 0
_SHARED = 1

NO_ANSWER = -1


class Context(Unchecked):
    """What one run's agents and server act on. No public name gives a policy access to it.

    Attributes:
        network: What carries the messages. It is None during `reset` and for a policy that has no
            messages, and an `Outbox` when the policy check replays one party.
        now: The round, from 1, and the party whose turn it is, or `NOBODY`. Round 0 is the reset.
        holds: The hold that each party has asked for in this round.
        answers: The arm that each agent last named as the best, or `NO_ANSWER`.
        is_on_demand: Whether the agents decide when to report to the broadcast.
        reports: Whether each agent reports after this round's pull.
        records: The newest values that the parties have passed to `record`.
        tracks: The tracks of the policy check's tape.
        track_of: Each party's row of `tracks`, or -1 if the party is not taped.
        keys: The run's random keys for the private draws and for the shared ones.
    """

    def __init__(self, n_agents: int, seed: int, is_on_demand: bool, tape: Tape) -> None:
        self.network: Network | Outbox | None = None
        self.now = np.array([0, NOBODY])
        self.holds = np.zeros(n_agents + 1, np.int64)
        self.answers = np.full(n_agents, NO_ANSWER)
        self.is_on_demand = is_on_demand
        self.reports = np.zeros(n_agents, bool)
        self.records = new_records(n_agents)
        self.tracks, self.track_of = tape
        self.keys = np.zeros(2, np.int64)
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        """Derive the keys from a run's seed, in place, since compiled code shares the array."""
        self.keys[_PRIVATE] = stream_key(seed, "agents")
        self.keys[_SHARED] = stream_key(seed, "shared")

    def record(self, name: Array, value: float) -> None:
        """Keep the current party's value, and put it on tape if that party will be replayed."""
        party = self.now[TURN]
        round_ = self.now[ROUND]
        store_record(self.records, name, party, value)

        # Round 0 is the reset, which knows no reward and is never compiled.
        if self.track_of[party] >= 0 and round_ > 0:
            details = (value, 0.0, 0.0, 0.0, 0.0)
            append_entry(
                self.tracks, self.track_of[party], RECORD, round_, details, NO_VALUES, name
            )

    def private_key(self) -> int:
        """Return the key of the current party's private draws in this round."""
        return own_key(self.keys[_PRIVATE], self.now[ROUND], self.now[TURN])

    def shared_key(self) -> int:
        """Return the key of the draws that all parties share in this round."""
        return draw(self.keys[_SHARED], self.now[ROUND])
