"""How fast news spreads on a graph: its diameter, a shallow spanning tree, and its spectral gap.

Graphs can be large, so each of these takes time that grows about as the number of edges does. Every
agent of a run asks for the same result, so the results are cached.

An agent's *eccentricity* is the most hops from it to any other. The diameter is the largest
eccentricity, and a central agent has the smallest.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.problem.graph import Graph, adjacency_matrix, graph_from_edges

# An estimate may make this many breadth-first searches.
_MAX_SEARCHES = 16
# The exact diameter is computed if that takes at most this many word operations, which is a
# fraction of a second, or if there are at most this many agents.
_EXACT_WORK = 10**8
_ALWAYS_EXACT_AGENTS = 1000

# Up to this many agents, all the eigenvalues are computed from a dense matrix.
_LARGEST_DENSE_GRAPH = 500
_LANCZOS_RESTARTS = 60
_EIGENVALUE_TOLERANCE = 1e-10


@lru_cache(maxsize=8)
def diameter_bound(graph: Graph) -> int:
    """Return a graph's diameter or, where that would be slow to compute, an upper bound on it.

    Args:
        graph: A connected graph, such as `problem.graph`.

    Returns:
        A number of hops that is at least the diameter, and at most twice it. It is exact on a graph
        of up to 1,000 agents.
    """
    if graph.is_complete:
        return graph.diameter
    if graph.largest_degree <= 2:
        is_path = graph.n_edges < graph.n_agents  # Otherwise it is a ring.
        return graph.n_agents - 1 if is_path else graph.n_agents // 2

    lower_bound, upper_bound = _diameter_range(graph)
    if lower_bound >= upper_bound:
        return upper_bound

    # `Graph.diameter` visits each edge both ways, for each hop of each batch of 64 agents.
    work = graph.n_agents / 64 * 2 * graph.n_edges * lower_bound
    if work <= _EXACT_WORK or graph.n_agents <= _ALWAYS_EXACT_AGENTS:
        return graph.diameter
    return upper_bound


def _diameter_range(graph: Graph) -> tuple[int, int]:
    """Return a lower and an upper bound on the diameter, from a few breadth-first searches.

    Each search bounds every agent's eccentricity by the triangle inequality (Takes and Kosters,
    2011).
    """
    matrix = adjacency_matrix(graph)
    lower = np.zeros(graph.n_agents)
    upper = np.full(graph.n_agents, np.inf)
    for search in range(_MAX_SEARCHES):
        # The searches start by turns from the agent that may be most central, among those whose
        # bounds still differ, and from the one that may be most remote.
        is_central_turn = search % 2 == 0
        open_lower = np.where(lower < upper, lower, np.inf)
        source = open_lower.argmin() if is_central_turn else upper.argmax()

        # The bounds are max(d, e - d) and e + d, at distance d from a source of eccentricity e.
        hops = _hops_from(matrix, source)
        eccentricity = hops.max()
        lower = np.maximum(lower, np.maximum(hops, eccentricity - hops))
        upper = np.minimum(upper, eccentricity + hops)
        if lower.max() == upper.max():
            break
    return int(lower.max()), int(upper.max())


def _hops_from(matrix: Any, source: int | np.integer[Any]) -> Floats:
    """Return the length of the shortest path from `source` to each agent."""
    from scipy.sparse.csgraph import dijkstra

    hops: Floats = dijkstra(matrix, unweighted=True, indices=source)
    return hops


@lru_cache(maxsize=8)
def spanning_tree(graph: Graph) -> tuple[Graph, int]:
    """Return a shallow spanning tree of a graph, and its depth.

    The tree holds the shortest paths from an agent near the graph's centre. It depends only on the
    graph, so every agent computes the same one.

    Args:
        graph: A connected graph, such as `problem.graph`.

    Returns:
        The tree, as a graph on the same agents, and the most hops from its root to an agent. That
        depth is at least 1.
    """
    agents = np.arange(graph.n_agents)
    if graph.is_complete:
        star = np.column_stack([agents, np.zeros_like(agents)])
        return graph_from_edges(graph.n_agents, star), 1

    matrix = adjacency_matrix(graph)
    root = _central_agent(matrix)
    hops = _hops_from(matrix, root)
    edges = np.column_stack([agents, _parents(graph, hops)])[agents != root]
    return graph_from_edges(graph.n_agents, edges), int(hops.max())


def _central_agent(matrix: Any) -> int:
    """Return an agent near the centre of the graph that has this adjacency matrix.

    Each step finds the agent that is farthest from the current guess. The next guess is the agent
    whose greatest distance to those found so far is least.
    """
    guess = 0
    greatest_distance = np.zeros(matrix.shape[0])
    for _ in range(_MAX_SEARCHES // 2):
        farthest_agent = _hops_from(matrix, guess).argmax()
        greatest_distance = np.maximum(greatest_distance, _hops_from(matrix, farthest_agent))
        guess = int(greatest_distance.argmin())
    return guess


def _parents(graph: Graph, hops: Floats) -> Ints:
    """Return each agent's highest-numbered neighbour among those one hop nearer to the root.

    SciPy can list predecessors too, but its choice among equal paths depends on its version.
    """
    _, sources, targets = graph.adjacency
    leads_inwards = hops[targets] < hops[sources]
    parents = np.zeros(graph.n_agents, np.int64)
    np.maximum.at(parents, sources[leads_inwards], targets[leads_inwards])
    return parents


@lru_cache(maxsize=8)
def spectral_gap(graph: Graph) -> float:
    """Return the spectral gap of a graph's gossip matrix, which says how fast averaging converges.

    The matrix is W = I - L / (largest degree + 1), where L is the graph's Laplacian. Each round of
    averaging with W leaves at most 1 - gap of the agents' disagreement.

    Args:
        graph: A connected graph, such as `problem.graph`.

    Returns:
        One minus the second largest modulus of W's eigenvalues. It is 1 on a complete graph.
    """
    if graph.is_complete:
        return 1.0
    from scipy.sparse.csgraph import laplacian
    from scipy.sparse.linalg import eigsh

    # This is I - W. If its eigenvalues are 0 < second <= ... <= largest, then the gap is
    # min(second, 2 - largest).
    matrix = laplacian(adjacency_matrix(graph)) / (graph.largest_degree + 1)
    if graph.n_agents <= _LARGEST_DENSE_GRAPH:
        _, second, *_, largest = np.linalg.eigvalsh(matrix.toarray())
        return float(min(second, 2 - largest))

    # ARPACK's own starting vector is random, which would make the result vary.
    start = np.cos(np.arange(graph.n_agents))
    options = {"k": 1, "v0": start, "tol": _EIGENVALUE_TOLERANCE, "return_eigenvectors": False}
    second = _second_eigenvalue(graph, matrix.tocsc(), options)

    # The largest eigenvalue is at most 2 degree / (degree + 1), so it matters only if the second
    # is above 2 / (degree + 1).
    largest = 0.0
    if second > 2 / (graph.largest_degree + 1):
        largest = eigsh(matrix, **options)[0]
    return float(min(second, 2 - largest))


def _second_eigenvalue(graph: Graph, matrix: Any, options: dict[str, Any]) -> float:
    """Return the second smallest eigenvalue of a scaled Laplacian. `options` are for `eigsh`.

    The Lanczos method converges quickly on a graph that mixes well, which a small diameter
    suggests. On the other graphs, a factorisation stays sparse.
    """
    from scipy.sparse.linalg import ArpackNoConvergence

    if diameter_bound(graph) <= 3 * np.log2(graph.n_agents):
        try:
            return _second_eigenvalue_by_lanczos(matrix, options)
        except ArpackNoConvergence:
            pass
    return _second_eigenvalue_by_factorising(matrix, options)


def _second_eigenvalue_by_lanczos(matrix: Any, options: dict[str, Any]) -> float:
    """Move the constant vector's eigenvalue from 0 up to 2, and return the smallest one left."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    def multiply(vector: Any) -> Any:
        return matrix @ vector + 2 * vector.mean()

    deflated = LinearOperator(matrix.shape, multiply, dtype=float)
    eigenvalues = eigsh(deflated, which="SA", ncv=40, maxiter=_LANCZOS_RESTARTS, **options)
    return float(eigenvalues[0])


def _second_eigenvalue_by_factorising(matrix: Any, options: dict[str, Any]) -> float:
    """Return the reciprocal of the largest eigenvalue of the matrix's pseudo-inverse."""
    from scipy.sparse.linalg import LinearOperator, eigsh, splu

    # Holding agent 0 at 0 makes the Laplacian invertible, and centring the solution undoes that.
    factors = splu(
        matrix[1:, 1:],
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )

    def solve(vector: Any) -> Any:
        solution = np.append(0, factors.solve(vector[1:] - vector.mean()))
        return solution - solution.mean()

    pseudo_inverse = LinearOperator(matrix.shape, solve, dtype=float)
    return float(1 / eigsh(pseudo_inverse, ncv=10, **options)[0])
