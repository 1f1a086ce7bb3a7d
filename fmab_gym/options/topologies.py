"""The `graph` option: a named shape, a random graph, a networkx graph or a file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError, shortlist, unknown_name
from fmab_gym._utils.specs import parse_spec
from fmab_gym.arrays import Ints
from fmab_gym.problem.graph import Graph, graph_from_edges, unreachable_agents

# A random graph is refused if this many draws are all disconnected.
_CONNECTION_ATTEMPTS = 1000
# It is refused without a draw if more agents than this are expected to have no edge.
_MOST_ISOLATED_AGENTS = 10
# A random graph becomes connected at about p = log(N) / N. The advised p is this many times that.
_CONNECTIVITY_MARGIN = 1.2
# Drawing and building a graph takes about this much memory for each edge.
_BYTES_PER_EDGE = 160


@dataclass(frozen=True)
class RandomGraph:
    """An Erdos-Renyi graph, drawn again until it is connected.

    Attributes:
        n_agents: The number of nodes.
        p: The probability that each edge is present.
    """

    n_agents: int
    p: float

    def example(self) -> Graph:
        """Return one graph, always the same, or raise if connected ones are too rare."""
        rng = np.random.default_rng(0)
        for _ in range(_CONNECTION_ATTEMPTS):
            graph = self._try_draw(rng)
            if graph is not None:
                return graph
        raise _too_sparse_error(self.n_agents, self.p)

    def draw(self, rng: np.random.Generator) -> Graph:
        """Return a connected graph, however many attempts that takes.

        A job must not fail halfway, and `example` has shown that connected graphs do occur.
        """
        while True:
            graph = self._try_draw(rng)
            if graph is not None:
                return graph

    def _try_draw(self, rng: np.random.Generator) -> Graph | None:
        """Draw one graph, and return it if it is connected."""
        n_pairs = _complete(self.n_agents).n_edges
        n_edges = rng.binomial(n_pairs, self.p)
        pairs = rng.choice(n_pairs, n_edges, replace=False)

        # Pairs are numbered by their larger end: (0, 1), (0, 2), (1, 2), (0, 3) and so on.
        # So n_pairs_up_to[k] pairs have no end above k.
        n_pairs_up_to = np.cumsum(np.arange(self.n_agents))
        larger_ends = np.searchsorted(n_pairs_up_to, pairs, side="right")
        smaller_ends = pairs - n_pairs_up_to[larger_ends - 1]
        edges = np.column_stack([smaller_ends, larger_ends])

        # An agent with no edge is the usual cause of failure, and is quick to see.
        degrees = np.bincount(edges.ravel(), minlength=self.n_agents)
        if self.n_agents > 1 and not degrees.all():
            return None
        graph = graph_from_edges(self.n_agents, edges)
        return None if len(unreachable_agents(graph)) else graph


def _too_sparse_error(n_agents: int, p: float) -> FMABError:
    advised_p = min(1, _CONNECTIVITY_MARGIN * math.log(n_agents) / n_agents)
    return FMABError(
        f"erdos-renyi with p={p:g} is almost always disconnected on {n_agents} agents: "
        f"raise p to about {advised_p:.2g}"
    )


def _erdos_renyi(n_agents: int, p: float = 0.3) -> RandomGraph:
    """Return the rule for drawing a graph. Raise if it would be too large or too sparse."""
    p = validate.number("p", p, least=0, most=1)
    expected_edges = int(p * _complete(n_agents).n_edges)
    validate.whole("the expected number of edges", expected_edges, least=0, most=limits.MAX_EDGES)
    limits.check_memory(_BYTES_PER_EDGE * expected_edges, "this graph", "lower p")

    expected_isolated = n_agents * (1 - p) ** (n_agents - 1)
    if expected_isolated > _MOST_ISOLATED_AGENTS:
        raise _too_sparse_error(n_agents, p)
    return RandomGraph(n_agents, p)


def _edges_ahead(agents: Ints, step: int) -> Ints:
    """Return an edge from each of these agents to the one `step` places after it."""
    return np.column_stack([agents, agents + step])


def _complete(n_agents: int) -> Graph:
    return Graph(n_agents)


def _path(n_agents: int) -> Graph:
    return graph_from_edges(n_agents, _edges_ahead(np.arange(n_agents - 1), step=1))


def _ring(n_agents: int) -> Graph:
    return graph_from_edges(n_agents, _edges_ahead(np.arange(n_agents), step=1) % n_agents)


def _star(n_agents: int) -> Graph:
    """Return the graph that joins agent 0 to each of the others."""
    agents = np.arange(n_agents)
    return graph_from_edges(n_agents, np.column_stack([np.zeros_like(agents), agents]))


def _grid(n_agents: int) -> Graph:
    """Return a nearly square grid, filled row by row, so that only its last row may be short."""
    width = math.ceil(math.sqrt(n_agents))
    all_but_last = np.arange(n_agents - 1)
    ends_a_row = all_but_last % width == width - 1
    across = _edges_ahead(all_but_last[~ends_a_row], step=1)
    down = _edges_ahead(np.arange(n_agents - width), step=width)
    return graph_from_edges(n_agents, np.concatenate([across, down]))


# Each function takes the number of agents, and then the pairs of the graph's spec.
TOPOLOGIES: dict[str, Callable[..., Graph | RandomGraph]] = {
    "complete": _complete,
    "ring": _ring,
    "path": _path,
    "star": _star,
    "grid": _grid,
    "erdos-renyi": _erdos_renyi,
}


def resolve_graph(option: Any, n_agents: int, labels: Sequence[str] | None) -> Graph | RandomGraph:
    """Return a connected graph of the agents, or the rule for drawing one.

    Args:
        option: A spec such as "erdos-renyi,p=0.2" or "roads.csv,header=true", or a graph.
        n_agents: The number of agents.
        labels: The agents' labels, if they have any.
    """
    if not isinstance(option, str | PathLike):
        return checked_graph(option, n_agents, labels)

    name, params = parse_spec(str(option))
    if name in TOPOLOGIES:
        validate.keywords(TOPOLOGIES[name], params, f"graph {name!r}", skip=1)
        return TOPOLOGIES[name](n_agents, **params)

    path = Path(name)
    if not (path.suffix or path.exists()):
        raise unknown_name("graph", name, TOPOLOGIES)

    # The reader needs pandas, which is slow to import.
    from fmab_gym.data.edges import read_edges

    validate.keywords(read_edges, params, "a graph's file", skip=3)
    edges = read_edges(path, n_agents, labels, **params)
    return checked_graph(graph_from_edges(n_agents, edges), n_agents, labels)


def checked_graph(option: Any, n_agents: int, labels: Sequence[str] | None) -> Graph:
    """Return a `Graph` or a networkx graph as a `Graph`. Raise unless it connects the agents."""
    graph = option if isinstance(option, Graph) else _from_networkx(option, labels)
    if graph.n_agents != n_agents:
        raise FMABError(f"the graph has {graph.n_agents} nodes but there are {n_agents} agents")

    unreachable = unreachable_agents(graph)
    if len(unreachable):
        names = labels or range(n_agents)
        raise FMABError(
            f"the graph is disconnected: no path leads from agent {names[0]} to "
            f"{shortlist(names[agent] for agent in unreachable)}"
        )
    return graph


def _from_networkx(graph: Any, labels: Sequence[str] | None) -> Graph:
    """Return an undirected networkx graph as a graph on the agents with these labels."""
    import networkx

    if not isinstance(graph, networkx.Graph):
        raise FMABError(
            f"graph must be a name, a file or a networkx graph, not {type(graph).__name__}"
        )
    if graph.is_directed():
        raise FMABError("the graph is directed, but links go both ways: use .to_undirected()")

    nodes = list(graph)
    agent_of = _agents_of_nodes(nodes, labels)
    edges = [(agent_of[source], agent_of[target]) for source, target in graph.edges()]
    return graph_from_edges(len(nodes), edges)


def _agents_of_nodes(nodes: list[Any], labels: Sequence[str] | None) -> dict[Any, int]:
    """Return each node's agent: by label, or else by index, or with no labels by its position."""
    names = {str(node) for node in nodes}
    if labels and names == set(labels):
        agent_by_label = {label: agent for agent, label in enumerate(labels)}
        return {node: agent_by_label[str(node)] for node in nodes}
    if set(nodes) == set(range(len(nodes))):
        return {node: int(node) for node in nodes}
    if labels:
        unmatched = shortlist(sorted(names ^ set(labels)))
        raise FMABError(f"the graph's nodes and the agents' labels differ in: {unmatched}")
    return {node: agent for agent, node in enumerate(nodes)}
