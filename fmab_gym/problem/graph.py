"""The communication graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Ints, read_only


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An immutable undirected graph on agents 0..n_agents-1. A complete graph stores no edges."""

    n_agents: int
    _edges: Ints | None = None  # sorted rows (i, j) with i < j; None if complete

    # Compiled agents read what is cached as fields, and compile `neighbours`.

    @cached_property
    def is_complete(self) -> bool:
        return self._edges is None

    @cached_property
    def n_edges(self) -> int:
        if self._edges is None:
            return self.n_agents * (self.n_agents - 1) // 2
        return len(self._edges)

    def neighbours(self, agent: int) -> Ints:
        """The agents that `agent` can talk to, in increasing order."""
        if not 0 <= agent < self.n_agents or agent != int(agent):
            raise FMABError("agent must be a whole number from 0 to n_agents - 1")
        if self.is_complete:
            others = np.arange(self.n_agents - 1)
            return others + (others >= agent)
        starts, _, targets = self.adjacency
        return targets[starts[int(agent)] : starts[int(agent) + 1]]

    def edges(self) -> Iterator[tuple[int, int]]:
        """Each edge once, as (i, j) with i < j."""
        if self._edges is None:
            return ((i, j) for i in range(self.n_agents) for j in range(i + 1, self.n_agents))
        return ((i, j) for i, j in self._edges.tolist())

    @cached_property
    def degrees(self) -> Ints:
        """Each agent's number of neighbours."""
        if self.is_complete:
            return read_only(np.full(self.n_agents, self.n_agents - 1))
        return read_only(np.diff(self.adjacency[0]))

    @cached_property
    def largest_degree(self) -> int:
        return int(self.degrees.max())

    @cached_property
    def diameter(self) -> int:
        """The most hops between two agents."""
        if self.is_complete:
            return min(1, self.n_agents - 1)
        # Searches from 64 agents at once, a bit each.
        starts, _, targets = self.adjacency
        longest = 0
        for first in range(0, self.n_agents, 64):
            heard = np.zeros(self.n_agents, np.uint64)
            own = heard[first : first + 64]
            own[:] = np.uint64(1) << np.arange(len(own), dtype=np.uint64)
            everything, hops = np.bitwise_or.reduce(own), 0
            while (heard != everything).any():
                heard |= np.bitwise_or.reduceat(heard[targets], starts[:-1])
                hops += 1
            longest = max(longest, hops)
        return longest

    @cached_property
    def adjacency(self) -> tuple[Ints, Ints, Ints]:
        """Directed links sorted by source, as (starts, sources, targets). None if complete."""
        edges = np.empty((0, 2), np.int64) if self._edges is None else self._edges
        both_ways = np.concatenate([edges, edges[:, ::-1]])
        both_ways = both_ways[np.lexsort(both_ways.T[::-1])]
        sources, targets = both_ways[:, 0].copy(), both_ways[:, 1].copy()
        starts = np.searchsorted(sources, np.arange(self.n_agents + 1))
        return read_only(starts), read_only(sources), read_only(targets)

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Graph) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.n_agents, self._edges)

    def __repr__(self) -> str:
        return f"Graph({self.n_agents} agents, {self.n_edges} edges)"

    @cached_property
    def _identity(self) -> tuple[int, bytes | None]:
        return self.n_agents, None if self._edges is None else self._edges.tobytes()


def graph_from_edges(n_agents: int, edges: Any) -> Graph:
    """Build a graph from pairs of valid agents, ignoring loops and repeats."""
    pairs = np.sort(np.asarray(edges, np.int64).reshape(-1, 2), axis=1)
    pairs = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)
    if len(pairs) == n_agents * (n_agents - 1) // 2:
        return Graph(n_agents)
    return Graph(n_agents, read_only(pairs))


def adjacency_matrix(graph: Graph) -> Any:
    """The stored edges as a SciPy sparse matrix."""
    from scipy.sparse import csr_array

    starts, _, targets = graph.adjacency
    entries = np.ones(len(targets)), targets.astype(np.int32), starts.astype(np.int32)
    return csr_array(entries, shape=(graph.n_agents, graph.n_agents))


def unreachable_agents(graph: Graph) -> Ints:
    """The agents with no path to agent 0."""
    if graph.is_complete:
        return np.empty(0, np.int64)
    from scipy.sparse.csgraph import connected_components

    _, component = connected_components(adjacency_matrix(graph), directed=False)
    return np.flatnonzero(component != component[0])
