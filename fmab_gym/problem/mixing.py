"""How fast news spreads on a graph, in time that grows about as its edges do."""

from functools import lru_cache
from typing import Any

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.problem.graph import Graph, adjacency_matrix, graph_from_edges

_LARGEST_DENSE_GRAPH = 500
_SEARCHES = 16
_EXACT_WORK = 10**8  # word operations: a fraction of a second
_ALWAYS_EXACT = 1000
_LANCZOS_RESTARTS = 60


@lru_cache(maxsize=8)
def diameter_bound(graph: Graph) -> int:
    """The diameter or, on a large graph where that is costly, a bound of at most twice it."""
    if graph.is_complete:
        return graph.diameter
    if graph.largest_degree <= 2:  # a path or a ring
        return graph.n_agents - 1 if graph.n_edges < graph.n_agents else graph.n_agents // 2
    least, most = _diameter_range(graph)
    work = graph.n_agents / 64 * 2 * graph.n_edges * least
    if least < most and (work <= _EXACT_WORK or graph.n_agents <= _ALWAYS_EXACT):
        return graph.diameter
    return most


@lru_cache(maxsize=8)
def spanning_tree(graph: Graph) -> tuple[Graph, int]:
    """Return a shallow spanning tree and its depth, which is at least 1.

    The tree holds the shortest paths from an agent near the graph's centre.
    """
    agents = np.arange(graph.n_agents)
    if graph.is_complete:
        return graph_from_edges(graph.n_agents, np.column_stack([agents, 0 * agents])), 1
    from scipy.sparse.csgraph import dijkstra

    matrix, farthest, root = adjacency_matrix(graph), np.zeros(graph.n_agents), 0
    for _ in range(_SEARCHES // 2):  # from a guess at the centre, and from the agent farthest off
        hops = dijkstra(matrix, unweighted=True, indices=root)
        farthest = np.maximum(farthest, dijkstra(matrix, unweighted=True, indices=hops.argmax()))
        root = int(farthest.argmin())
    hops = dijkstra(matrix, unweighted=True, indices=root)
    parents = _parents(graph, hops)
    edges = np.column_stack([agents, parents])[agents != root]
    return graph_from_edges(graph.n_agents, edges), int(hops.max())


def _parents(graph: Graph, hops: Floats) -> Ints:
    """Return each agent's highest-numbered neighbour among those one hop nearer to the root.

    SciPy can list predecessors too, but its choice among equal paths depends on its version.
    """
    _, sources, targets = graph.adjacency
    leads_inwards = hops[targets] < hops[sources]
    parents = np.zeros(graph.n_agents, np.int64)
    np.maximum.at(parents, sources[leads_inwards], targets[leads_inwards])
    return parents


def _diameter_range(graph: Graph) -> tuple[int, int]:
    """Bound every agent's eccentricity from a few searches (Takes and Kosters, 2011)."""
    from scipy.sparse.csgraph import dijkstra

    matrix = adjacency_matrix(graph)
    lower, upper = np.zeros(graph.n_agents), np.full(graph.n_agents, np.inf)
    for search in range(_SEARCHES):
        # By turns, the agent that may be most central and the one that may be most remote.
        source = upper.argmax() if search % 2 else np.where(lower < upper, lower, np.inf).argmin()
        hops = dijkstra(matrix, unweighted=True, indices=source)
        lower = np.maximum(lower, np.maximum(hops, hops.max() - hops))
        upper = np.minimum(upper, hops.max() + hops)
        if lower.max() == upper.max():
            break
    return int(lower.max()), int(upper.max())


@lru_cache(maxsize=8)
def spectral_gap(graph: Graph) -> float:
    """1 - the second largest eigenvalue modulus of I - Laplacian / (largest degree + 1)."""
    if graph.is_complete:
        return 1.0
    from scipy.sparse.csgraph import laplacian
    from scipy.sparse.linalg import eigsh

    matrix = laplacian(adjacency_matrix(graph)) / (graph.largest_degree + 1)
    if graph.n_agents <= _LARGEST_DENSE_GRAPH:
        _, second, *_, largest = np.linalg.eigvalsh(matrix.toarray())
        return float(min(second, 2 - largest))
    start = np.cos(np.arange(graph.n_agents))  # ARPACK's own start is random
    second, largest = _second_eigenvalue(graph, matrix.tocsc(), start), 0.0
    # The other end of the spectrum matters only if its bound, 2 beta degree, is near 2.
    if second > 2 / (graph.largest_degree + 1):
        largest = eigsh(matrix, 1, v0=start, tol=1e-10, return_eigenvectors=False)[0]
    return float(min(second, 2 - largest))


def _second_eigenvalue(graph: Graph, matrix: Any, start: Any) -> float:
    """Lanczos is quick on well-mixed graphs, and a factorisation stays sparse on the others."""
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu

    options: dict[str, Any] = {"k": 1, "v0": start, "tol": 1e-10, "return_eigenvectors": False}
    if diameter_bound(graph) <= 3 * np.log2(graph.n_agents):
        lifted = LinearOperator(matrix.shape, lambda v: matrix @ v + 2 * v.mean(), dtype=float)
        try:
            return float(eigsh(lifted, which="SA", ncv=40, maxiter=_LANCZOS_RESTARTS, **options)[0])
        except ArpackNoConvergence:
            pass
    # Holding one agent at 0 makes the Laplacian invertible, and centring undoes that.
    factors = splu(
        matrix[1:, 1:], "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )

    def solve(vector: Any) -> Any:
        solution = np.append(0, factors.solve(vector[1:] - vector.mean()))
        return solution - solution.mean()

    return float(1 / eigsh(LinearOperator(matrix.shape, solve, dtype=float), ncv=10, **options)[0])
