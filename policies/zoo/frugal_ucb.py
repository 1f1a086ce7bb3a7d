"""Frugal-UCB: a finite-horizon index, explored in planned batches by as few agents as needed.

Our own, with no regret theorem. At a sync the server takes each arm's global mean and precision
from the agents' reports (frugal/reports.py), and gives the arms that challenge the leader a batch
of team pulls, with u = sigma / sqrt(N) (frugal/planner.py). A fraction of a team pull is a pull by
some of the agents, while the others pull the leader. The next sync is at the end of the batch
(frugal/protocol.py). With `anytime` it does not read T, and in round t plans for 10 t + 1,000 more.

Sent: at each sync, M means and M counts up, and each agent's plan, M + 2 integers, down.
"""

from fmab_gym.support import validate
from policies.agents.interface import Server
from policies.zoo.frugal.protocol import FrugalAgent, FrugalServer


class UCBServer(FrugalServer):
    anytime: bool

    def rounds_left(self, time: int) -> int:
        return 10 * time + 1000 if self.anytime else self.problem.horizon - time


class FrugalUCB(FrugalAgent):
    """Our own: the least regret, in a few dozen syncs, with nothing to tune."""

    def __init__(
        self, confidence_scale: float = 1.0, sigma: float | None = None, anytime: bool = False
    ) -> None:
        super().__init__(confidence_scale, sigma)
        self.anytime = validate.flag("anytime", anytime)

    def make_server(self) -> Server:
        server = UCBServer(self)
        server.anytime = self.anytime
        return server

    def prepare(self) -> None:
        super().prepare()
        self.integer_bits = 64
