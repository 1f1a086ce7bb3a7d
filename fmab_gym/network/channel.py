"""A policy's channel: the counts of what it has sent, and the round that it is in."""

import numpy as np

from fmab_gym._utils import validate
from fmab_gym._utils.errors import ChannelError
from fmab_gym.arrays import Ints
from fmab_gym.network.broadcast import charge_coming_broadcast
from fmab_gym.network.ledger import (
    CLOCK_SIZE,
    DOWNLINK_BITS,
    PLAYED,
    UPLINK_BITS,
    UPLOADS,
    counts_in,
    new_ledger,
)
from fmab_gym.problem.definition import Problem, period_of

# A policy's `communication` is one of these.
KINDS = ("broadcast", "server", "neighbours", "none", "central")


class Channel:
    """The counts of what a policy has sent in one run, which users read as `policy.channel`.

    Args:
        problem: The run's problem.
        kind: The policy's `communication`.
        seed: The run's seed, which decides who is absent from a broadcast.

    Attributes:
        ledger: Where the policy's messages are charged.
        clock: The run's clock. A compiled loop replaces it with the simulation's.
        keeps_log: Whether the policy's network is to log each message, for a trace.

    Raises:
        FMABError: If `kind` is unknown.
    """

    def __init__(self, problem: Problem, kind: str, seed: int = 0) -> None:
        self._problem = problem
        self._seed = seed
        self._kind = validate.choice("communication", kind, KINDS)
        self.ledger = new_ledger()
        self.clock: Ints = np.zeros(CLOCK_SIZE, np.int64)
        self.clock[PLAYED] = -1  # This makes `round` 0 until the first round begins.
        self.keeps_log = False

    @property
    def counts(self) -> dict[str, int]:
        """The syncs, messages, scalars and bits, up to the end of the round last acted in.

        Raises:
            ChannelError: If the policy is on the broadcast and reports on demand.
        """
        if self._kind == "broadcast" and not period_of(self._problem):
            raise ChannelError(
                "with reports on demand, only the env sees what arrives: "
                "read env.unwrapped.counts instead"
            )
        return counts_in(self.ledger)

    @property
    def uploads(self) -> int:
        """The uploads so far. All that one agent sends to one receiver in one round is one."""
        return int(self.ledger[UPLOADS])

    @property
    def uplink_bits(self) -> int:
        """The bits that agents have sent, to the server or to each other."""
        return int(self.ledger[UPLINK_BITS])

    @property
    def downlink_bits(self) -> int:
        """The bits that the server has sent."""
        return int(self.ledger[DOWNLINK_BITS])

    @property
    def round(self) -> int:
        """The round for which actions are being chosen, counting from 1."""
        return int(self.clock[PLAYED]) + 1

    def begin_round(self, round_: int) -> None:
        """Set the clock of a policy that is driven from outside, and so shares no simulation's.

        Args:
            round_: The round for which actions are about to be chosen.
        """
        self.clock[PLAYED] = round_ - 1
        period = period_of(self._problem)
        if self._kind == "broadcast" and period and round_ % period == 0:
            # The env carries this broadcast after the round, when the policy may not be called
            # again, so it is charged in advance.
            charge_coming_broadcast(self.ledger, self._problem, self._seed, round_)
