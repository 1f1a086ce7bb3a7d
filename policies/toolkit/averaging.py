"""Averaging vectors across agents: all at once at a server, or step by step among neighbours."""

import numpy as np

from fmab_gym.arrays import Floats


class Average:
    """A server's average of one report from each agent.

    Args:
        n_agents: The number of reports that make an average complete.
        size: The length of the average.

    Attributes:
        n_agents: The number of reports that make an average complete.
        n_reports: The number of reports since the last `take`.
        totals: The sum of those reports.

    Examples:
        >>> import numpy as np
        >>> from policies.toolkit import Average
        >>> average = Average(n_agents=2, size=2)
        >>> average.add(np.array([1.0, 0.0]))
        >>> average.is_complete()
        False
        >>> average.add(np.array([3.0, 1.0]))
        >>> average.take().tolist()
        [2.0, 0.5]
    """

    def __init__(self, n_agents: int, size: int) -> None:
        self.n_agents = n_agents
        self.n_reports = 0
        self.totals = np.zeros(size)

    def add(self, values: Floats) -> None:
        """Add one agent's report.

        Args:
            values: The report. If it is shorter than `size`, it adds to the first entries.
        """
        self.n_reports += 1
        for k in range(len(values)):
            self.totals[k] += values[k]

    def is_complete(self) -> bool:
        """Return whether every agent has reported.

        Returns:
            True if there have been as many reports as agents since the last `take`.
        """
        return self.n_reports == self.n_agents

    def take(self) -> Floats:
        """Return the average, and start the next one from nothing.

        Returns:
            The sum of the reports divided by `n_agents`, as a new array.
        """
        means = self.totals / self.n_agents

        self.n_reports = 0
        for k in range(len(means)):
            self.totals[k] = 0.0
        return means


class Consensus:
    """One agent's vector, which it moves step by step towards those of its neighbours.

    When all agents mix, their vectors are multiplied by W = I - step Laplacian, where the Laplacian
    is that of the edges that were heard from. A neighbour that is not heard counts as agreeing.

    Args:
        size: The length of the vector.
        step: The weight of each neighbour, such as 1 / (largest degree + 1).

    Attributes:
        values: The agent's vector, which starts at 0. Add new observations to it, and send it.
        heard_sum: The sum of the vectors that were heard since the last `mix`.
        step: The weight of each neighbour.
        n_heard: The number of vectors that were heard since the last `mix`.

    Examples:
        >>> import numpy as np
        >>> from policies.toolkit import Consensus
        >>> consensus = Consensus(size=2, step=0.25)
        >>> consensus.hear(np.array([4.0, 8.0]))
        >>> consensus.mix()
        >>> consensus.values.tolist()
        [1.0, 2.0]
    """

    def __init__(self, size: int, step: float) -> None:
        self.values = np.zeros(size)
        self.heard_sum = np.zeros(size)
        self.step = step
        self.n_heard = 0

    def hear(self, values: Floats) -> None:
        """Keep a neighbour's vector for the next `mix`.

        Args:
            values: The vector that the neighbour sent.
        """
        self.n_heard += 1
        for k in range(len(values)):
            self.heard_sum[k] += values[k]

    def mix(self) -> None:
        """Move `values` towards the vectors that were heard since the last step."""
        # Late messages can arrive many at a time, so their total weight is capped at 1.
        step = self.step / max(1.0, self.step * self.n_heard)
        for k in range(len(self.values)):
            self.values[k] += step * (self.heard_sum[k] - self.n_heard * self.values[k])
            self.heard_sum[k] = 0.0
        self.n_heard = 0
