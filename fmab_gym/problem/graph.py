"""The communication graph, which says which agents are neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Ints, read_only

_SEARCHES_AT_ONCE = 64  # Each breadth-first search takes one bit of a word.


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An immutable undirected graph on the agents 0 to `n_agents - 1`.

    A policy reads it as `problem.graph`. To choose one, give the environment's `graph` option a
    name such as "ring", a networkx graph or a file. Such a graph is always connected. Two graphs
    are equal if they have the same agents and edges. A complete graph stores no edges, so it can be
    very large.

    Attributes:
        n_agents: The number of agents.

    Examples:
        >>> import gymnasium as gym
        >>> import fmab_gym
        >>> graph = gym.make("FMAB-v0", n_agents=4, graph="path").unwrapped.problem.graph
        >>> list(graph.edges())
        [(0, 1), (1, 2), (2, 3)]
        >>> graph.neighbours(1).tolist()
        [0, 2]
        >>> graph.diameter
        3
    """

    n_agents: int
    # The edges are sorted rows (i, j) with i < j, or None if the graph is complete.
    _edges: Ints | None = None

    # A compiled agent reads the cached properties as fields, and compiles `neighbours`.

    @cached_property
    def is_complete(self) -> bool:
        """Whether every agent is a neighbour of every other."""
        return self._edges is None

    @cached_property
    def n_edges(self) -> int:
        """The number of edges, each counted once."""
        if self._edges is None:
            return self.n_agents * (self.n_agents - 1) // 2
        return len(self._edges)

    def neighbours(self, agent: int) -> Ints:
        """Return the agents that an agent can send to.

        Args:
            agent: The agent's index.

        Returns:
            Its neighbours, in increasing order. An agent is not its own neighbour.

        Raises:
            FMABError: If `agent` is not the index of an agent.
        """
        if not 0 <= agent < self.n_agents or agent != int(agent):
            raise FMABError("agent must be a whole number from 0 to n_agents - 1")
        if self.is_complete:
            # Those from `agent` on move up by one, which leaves out the agent itself.
            others = np.arange(self.n_agents - 1)
            others[int(agent) :] += 1
            return others
        starts, _, targets = self.adjacency
        return targets[starts[int(agent)] : starts[int(agent) + 1]]

    def edges(self) -> Iterator[tuple[int, int]]:
        """Return the edges, each of them once.

        Returns:
            An iterator of the pairs (i, j) with i < j, in sorted order.
        """
        if self._edges is None:
            return ((i, j) for i in range(self.n_agents) for j in range(i + 1, self.n_agents))
        return ((i, j) for i, j in self._edges.tolist())

    @cached_property
    def degrees(self) -> Ints:
        """Each agent's number of neighbours."""
        if self.is_complete:
            return read_only(np.full(self.n_agents, self.n_agents - 1))
        starts, _, _ = self.adjacency
        return read_only(np.diff(starts))

    @cached_property
    def largest_degree(self) -> int:
        """The most neighbours that any agent has."""
        return int(self.degrees.max())

    @cached_property
    def diameter(self) -> int:
        """The most hops between two agents.

        It is exact, which is slow on a large graph. `policies.toolkit.diameter_bound` is not.
        """
        if self.is_complete:
            return min(1, self.n_agents - 1)
        first_agents = range(0, self.n_agents, _SEARCHES_AT_ONCE)
        return max(_most_hops_from_batch(self, first_agent) for first_agent in first_agents)

    @cached_property
    def adjacency(self) -> tuple[Ints, Ints, Ints]:
        """Each edge in both directions, as the arrays `(starts, sources, targets)`.

        Link k goes from `sources[k]` to `targets[k]`. The links are sorted by source and then by
        target, and agent i's are those from `starts[i]` up to `starts[i + 1]`. A complete graph
        lists no links, so check `is_complete` first.
        """
        edges = np.empty((0, 2), np.int64) if self._edges is None else self._edges
        sources = np.concatenate([edges[:, 0], edges[:, 1]])
        targets = np.concatenate([edges[:, 1], edges[:, 0]])

        order = np.lexsort((targets, sources))
        sources = sources[order]
        targets = targets[order]
        starts = np.searchsorted(sources, np.arange(self.n_agents + 1))
        return read_only(starts), read_only(sources), read_only(targets)

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Graph) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        # This leaves the cached properties out of a pickle.
        return Graph, (self.n_agents, self._edges)

    def __repr__(self) -> str:
        return f"Graph({self.n_agents} agents, {self.n_edges} edges)"

    @cached_property
    def _identity(self) -> tuple[int, bytes | None]:
        """The agents and the edges, in a form that can be hashed."""
        edge_bytes = None if self._edges is None else self._edges.tobytes()
        return self.n_agents, edge_bytes


def _most_hops_from_batch(graph: Graph, first_agent: int) -> int:
    """Return the most hops to any agent from one of the 64 agents that start at `first_agent`.

    The 64 breadth-first searches run at once. Bit k of `reached[i]` says that the k-th search has
    reached agent i, so one hop of them all is a bitwise OR over each agent's neighbours.
    """
    starts, _, targets = graph.adjacency
    n_searches = min(_SEARCHES_AT_ONCE, graph.n_agents - first_agent)
    search_bits = np.uint64(1) << np.arange(n_searches, dtype=np.uint64)
    all_searches = np.bitwise_or.reduce(search_bits)

    reached = np.zeros(graph.n_agents, np.uint64)
    reached[first_agent : first_agent + n_searches] = search_bits
    hops = 0
    while (reached != all_searches).any():
        reached |= np.bitwise_or.reduceat(reached[targets], starts[:-1])
        hops += 1
    return hops


def graph_from_edges(n_agents: int, edges: Any) -> Graph:
    """Build a graph from pairs of valid agents, ignoring self-loops and repeats."""
    pairs = np.asarray(edges, np.int64).reshape(-1, 2)
    pairs = np.sort(pairs, axis=1)
    is_loop = pairs[:, 0] == pairs[:, 1]
    pairs = np.unique(pairs[~is_loop], axis=0)

    if len(pairs) == n_agents * (n_agents - 1) // 2:
        return Graph(n_agents)
    return Graph(n_agents, read_only(pairs))


def adjacency_matrix(graph: Graph) -> Any:
    """Return the stored edges as a SciPy sparse matrix. That of a complete graph is empty."""
    from scipy.sparse import csr_array

    starts, _, targets = graph.adjacency
    data = np.ones(len(targets))
    indices = targets.astype(np.int32)
    index_pointers = starts.astype(np.int32)
    return csr_array((data, indices, index_pointers), shape=(graph.n_agents, graph.n_agents))


def unreachable_agents(graph: Graph) -> Ints:
    """Return the agents that have no path to agent 0."""
    if graph.is_complete:
        return np.empty(0, np.int64)
    from scipy.sparse.csgraph import connected_components

    _, component = connected_components(adjacency_matrix(graph), directed=False)
    return np.flatnonzero(component != component[0])
