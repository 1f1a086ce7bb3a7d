"""What a policy has sent, and the round that it is in."""

import numpy as np

from fmab_gym._utils import validate
from fmab_gym._utils.errors import ChannelError
from fmab_gym.arrays import Ints
from fmab_gym.network.broadcast import expect_broadcast
from fmab_gym.network.ledger import (
    DOWNLINK_BITS,
    PLAYED,
    UPLINK_BITS,
    UPLOADS,
    counts_in,
    new_ledger,
)
from fmab_gym.problem.definition import Problem, period_of

KINDS = ("broadcast", "server", "neighbours", "none", "central")


class Channel:
    def __init__(self, problem: Problem, kind: str, seed: int = 0) -> None:
        self._problem, self._seed = problem, seed
        self._kind = validate.choice("communication", kind, KINDS)
        self.ledger = new_ledger()
        self.clock: Ints = np.array([-1, 0, 0])  # so that `round` is 0 until the first
        self.keeps_log = False

    @property
    def counts(self) -> dict[str, int]:
        """Syncs, messages, scalars and bits, up to the end of the round last acted in."""
        if self._kind == "broadcast" and not period_of(self._problem):
            raise ChannelError("on demand, only the env sees what arrives: read its `counts`")
        return counts_in(self.ledger)

    @property
    def uploads(self) -> int:
        return int(self.ledger[UPLOADS])

    @property
    def uplink_bits(self) -> int:
        """The bits that agents sent, to the server or to each other."""
        return int(self.ledger[UPLINK_BITS])

    @property
    def downlink_bits(self) -> int:
        return int(self.ledger[DOWNLINK_BITS])

    @property
    def round(self) -> int:
        """The round being chosen for, from 1."""
        return int(self.clock[PLAYED]) + 1

    def begin_round(self, round_: int) -> None:
        """Keep time for a policy that is driven from outside, and so has no simulation's clock."""
        self.clock[PLAYED] = round_ - 1
        period = period_of(self._problem)
        if self._kind == "broadcast" and period and round_ % period == 0:
            # The env carries this one after the round, when the policy may not be called again.
            expect_broadcast(self.ledger, self._problem, self._seed, round_)
