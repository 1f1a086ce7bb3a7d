"""A long table in memory: each row's agent, its arm and its values.

A *cell* is one pair of an agent and an arm, and may have any number of rows.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils import limits
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.data.labels import Coded
from fmab_gym.data.notes import AGENTS


class Rows(NamedTuple):
    """The rows of a long table, as columns of equal length.

    Attributes:
        agents: Each row's agent.
        arms: Each row's arm.
        values: Each row's numbers, by role, such as "reward" or "trials". The main one is first.
    """

    agents: Coded
    arms: Coded
    values: dict[str, Floats]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of agents and of arms."""
        return len(self.agents.labels), len(self.arms.labels)

    @property
    def cells(self) -> Ints:
        """Each row's position in a flattened agents x arms matrix."""
        return self.agents.codes * len(self.arms.labels) + self.arms.codes

    @property
    def has_value(self) -> Bools:
        """Whether each row has its main value: its reward, its successes or its mean."""
        main_values = next(iter(self.values.values()))
        return ~np.isnan(main_values)

    def column(self, axis: int) -> Coded:
        """Return the column of the agents or that of the arms."""
        return self.agents if axis == AGENTS else self.arms

    def with_column(self, axis: int, column: Coded) -> "Rows":
        """Return the rows with another column of agents, or of arms."""
        return self._replace(agents=column) if axis == AGENTS else self._replace(arms=column)

    def cell_sums(self, addends: Floats | None) -> Floats:
        """Return each cell's sum of a number for each row, as agents x arms. None adds up ones."""
        n_agents, n_arms = self.shape
        limits.check_size(n_agents, n_arms)
        sums: Any = np.bincount(self.cells, weights=addends, minlength=n_agents * n_arms)
        return np.reshape(sums, self.shape)

    def row_counts(self) -> Floats:
        """Return each cell's number of rows."""
        return self.cell_sums(addends=None)

    def observation_counts(self) -> Floats:
        """Return each cell's number of observations. A row is one, unless it states its count."""
        return self.cell_sums(self.values.get("count"))

    def select(self, row_mask: Bools) -> "Rows":
        """Return these rows, with only the agents and arms that they have."""
        values = {role: column[row_mask] for role, column in self.values.items()}
        return Rows(self.agents.select(row_mask), self.arms.select(row_mask), values)

    def without(self, axis: int, labels: Iterable[str]) -> "Rows":
        """Return the rows that have none of these agents, or none of these arms.

        If any row goes, so does each label that is left with no row.
        """
        unwanted = set(labels)
        if not unwanted:
            return self
        column = self.column(axis)
        label_mask = np.array([label not in unwanted for label in column.labels], bool)
        row_mask = label_mask[column.codes]
        return self if row_mask.all() else self.select(row_mask)
