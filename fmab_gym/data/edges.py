"""The `graph` option as a file: links between nodes, which are agents by label or by index."""

import io
import json
import logging
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym.arrays import Ints
from fmab_gym.data import binary
from fmab_gym.data.cells import clean_labels, natural_order
from fmab_gym.data.edge_layouts import Layout, layout_advice
from fmab_gym.data.edge_tables import NodesError, adjacent, table_links
from fmab_gym.data.grid import filled_text, open_grid
from fmab_gym.data.opening import File, opened, reading
from fmab_gym.problem.graph import graph_from_edges, unreachable_agents

_COMMENTS = rb"%|#(?=\s)|<[A-Z]+(?: [A-Z]+)+>"  # The last is TNTP's, as in <NUMBER OF NODES>.
_NETWORKX = {".gml": "GML", ".graphml": "GraphML", ".json": "node-link JSON"}


class Links(NamedTuple):
    ends: pd.DataFrame  # two columns of nodes
    unused: list[str]  # what else the file says of its links
    nodes: Sequence[str] = ()  # if the file lists them


def read_edges(
    path: Path,
    n_agents: int,
    labels: Sequence[str] | None,
    by: str | None = None,
    header: bool | None = None,
    source: str | int | None = None,
    target: str | int | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_rows: int = 0,
) -> Ints:
    file = opened(File(path, sheet, encoding, "pairs"))
    if file.suffix in _NETWORKX:
        links = _through_networkx(file, labels)
        edges = _as_agents(links, path, n_agents, labels, by)
    elif file.suffix in (".mtx", *binary.ARRAYS):
        links = _from_matrix(file, n_agents)
        edges = _as_agents(links, path, n_agents, labels, by)
    else:
        grid = open_grid(file, delimiter, skip_rows, comments=_COMMENTS)
        cells = filled_text(grid.whole(), path)
        layout = Layout(header, source, target)
        links, edges = _from_table(cells, layout, file, n_agents, labels, by)
    if links.unused:
        warnings.warn(
            f"{path.name}: links go both ways and have no weights, so these are not used: "
            f"{shortlist(links.unused)}",
            stacklevel=2,
        )
    n_links = len(np.unique(np.sort(edges[edges[:, 0] != edges[:, 1]]), axis=0))
    logging.getLogger(__name__).info(
        f"{path.name} was read as {n_links:,} links, which go both ways"
    )
    return edges


def _from_table(
    cells: pd.DataFrame,
    given: Layout,
    file: File,
    n_agents: int,
    labels: Sequence[str] | None,
    by: str | None,
) -> tuple[Links, Ints]:
    """Return a table's links, and the same as pairs of agents.

    If its ends are not the agents, the error advises the options that were found to work.
    """

    def read(layout: Layout) -> tuple[Links, Ints]:
        chosen = (layout.source, layout.target)
        links = Links(*table_links(cells, file, n_agents, labels or (), layout.header, chosen))
        return links, _as_agents(links, file.path, n_agents, labels, by)

    def works(layout: Layout) -> bool:
        try:
            _, edges = read(layout)
        except FMABError:
            return False
        return _is_connected(n_agents, edges)

    try:
        return read(given)
    except NodesError as error:
        raise FMABError(f"{error}{layout_advice(cells, given, n_agents, works)}") from None


def _is_connected(n_nodes: int, edges: Any) -> bool:
    """Return whether these pairs of indexes join all the nodes."""
    return not len(unreachable_agents(graph_from_edges(n_nodes, edges)))


def _through_networkx(file: File, labels: Sequence[str] | None) -> Links:
    import networkx

    with reading(file.path, _NETWORKX[file.suffix]):
        if file.suffix == ".graphml":
            graph = networkx.read_graphml(io.BytesIO(file.data))
        elif file.suffix == ".gml":  # published files repeat links, and labels too
            text = re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", file.text(), count=1)
            graph = networkx.parse_gml(text, label="id")
        else:
            data = json.loads(file.text())
            if not (isinstance(data, dict) and "nodes" in data and {"links", "edges"} & set(data)):
                raise ValueError('it needs "nodes", and "links" or "edges"')
            graph = networkx.node_link_graph(data, edges="links" if "links" in data else "edges")
    # A node's name may be in an attribute, and then its id is only the file's own.
    namings = [
        clean_labels(value for _, value in graph.nodes(data=key)) for key in ("label", "name")
    ]
    wanted = set(labels or map(str, range(len(graph))))
    nodes = next((each for each in namings if set(each) == wanted), clean_labels(graph))
    name_of = dict(zip(graph, nodes, strict=True))
    ends = pd.DataFrame([(name_of[a], name_of[b]) for a, b in graph.edges()], columns=[1, 2])
    unused = {key: None for *_, about in graph.edges(data=True) for key in about if key != "id"}
    return Links(ends, [*unused, *["directions"] * graph.is_directed()], nodes)


def _from_matrix(file: File, n_agents: int) -> Links:
    from scipy.io import mminfo, mmread

    matrix: Any = binary.read_array(file) if file.suffix != ".mtx" else None
    with reading(file.path, "a Matrix Market file"):
        shape = mminfo(io.BytesIO(file.data))[:2] if matrix is None else matrix.shape
        if shape != (n_agents, n_agents):
            raise FMABError(f"{file.path} has the shape {shape}, but there are {n_agents} agents")
        matrix = mmread(io.BytesIO(file.data)) if matrix is None else matrix
    nodes = [str(agent + (file.suffix != ".npy")) for agent in range(n_agents)]
    return Links(*adjacent(matrix, nodes, nodes), nodes)


def _as_agents(
    links: Links, path: Path, n_agents: int, labels: Sequence[str] | None, by: str | None
) -> Ints:
    ends = clean_labels(links.ends.to_numpy().ravel())
    nodes = dict.fromkeys(links.nodes or sorted(set(ends), key=natural_order))
    readings = {"label": {label: agent for agent, label in enumerate(labels or ())}}
    # Every agent of a connected graph is on an edge, so numbering from 1 shows itself.
    first = 1 if set(nodes) == {str(agent + 1) for agent in range(n_agents)} else 0
    readings["index"] = {str(agent + first): agent for agent in range(n_agents)}
    if by is not None:
        readings = {by: readings[validate.choice("by", by, readings)]}
    elif first and set(nodes) <= readings["label"].keys():
        del readings["index"]
    if not labels and len(nodes) != n_agents:
        advice = f". For a drawn scenario, give --n-agents {len(nodes)}"
        if not nodes or not _is_connected(len(nodes), pd.Index(nodes).get_indexer(ends)):
            advice = ", and its links do not connect those nodes"
        raise NodesError(
            f"{path} has {len(nodes):,} nodes ({shortlist(nodes)}), but there are {n_agents:,} "
            f"agents{advice}"
        )
    if not labels and nodes.keys() != readings.get("index", nodes).keys():
        readings = {"order": {node: agent for agent, node in enumerate(nodes)}}
    found = [
        [known[end] for end in ends] for known in readings.values() if nodes.keys() <= known.keys()
    ]
    if len(found) > 1 and found[0] != found[1]:
        raise FMABError(
            f"the numbers in {path} may be labels or indexes: add ,by=label or ,by=index"
        )
    if found:
        return np.array(found[0], np.int64).reshape(-1, 2)
    closest = max(readings.values(), key=lambda known: sum(node in known for node in nodes))
    at, odd = next((at, end) for at, end in enumerate([*ends, *nodes]) if end not in closest)
    place = ""
    if not links.nodes and isinstance(links.ends.columns[0], int | np.integer):
        place = f", row {links.ends.index[at // 2]}, column {links.ends.columns[at % 2]}"
    agents = shortlist(labels or range(n_agents))
    raise NodesError(f"{path}{place}: {odd!r} is not an agent ({agents})")
