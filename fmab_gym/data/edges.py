"""The `graph` option as a file: links between nodes, which are agents by label or by index.

Each format is first read into `Links`, whose nodes are text. `links.as_agent_pairs` then matches
those nodes to the agents.
"""

import io
import json
import logging
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym.arrays import Ints
from fmab_gym.data import binary
from fmab_gym.data.adjacency import adjacency_links
from fmab_gym.data.cells import clean_labels
from fmab_gym.data.edge_layouts import layout_advice
from fmab_gym.data.edge_tables import Layout, table_links
from fmab_gym.data.grid import filled_text, open_grid
from fmab_gym.data.links import Links, NodesError, as_agent_pairs, is_connected
from fmab_gym.data.opening import ARRAY_SUFFIXES, File, reading, unpack_file

# networkx reads these formats. Each has the name that an error gives it.
_NETWORKX_FORMATS = {".gml": "GML", ".graphml": "GraphML", ".json": "node-link JSON"}
_MATRIX_SUFFIXES = (".mtx", *ARRAY_SUFFIXES)

# A line of a table that starts in one of these ways is a comment.
_COMMENT_START = (
    rb"%"
    rb"|#(?=\s)"  # A space must follow, since "#REF!" is a bad cell and no comment.
    rb"|<[A-Z]+(?: [A-Z]+)+>"  # This is TNTP's metadata, as in <NUMBER OF NODES>.
)
# This matches the "graph [" that opens the graph in a GML file.
_GML_GRAPH_START = re.compile(r"^\s*graph\s*\[", re.MULTILINE)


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
    """Return the links in a file as pairs of agents' indexes, and warn of what is not used.

    The arguments from `by` on are the options that a user may put after the file's name, as in
    "roads.csv,header=true".

    Args:
        path: The file.
        n_agents: The number of agents.
        labels: The agents' labels, if they have any.
        by: Whether a node is an agent's "label" or its "index". None leaves that to be detected.
        header: Whether a table's first row holds headings. None leaves that to be detected.
        source: The column of a table's first ends, by its heading or by its number from 1.
        target: The column of a table's second ends, by its heading or by its number from 1.
        delimiter: The mark between a table's cells. None leaves it to be detected.
        encoding: The encoding of a text file.
        sheet: The sheet, archive member or MATLAB variable to read.
        skip_rows: How many rows to skip at the top of a table.
    """
    file = unpack_file(File(path, sheet=sheet, encoding=encoding, options_are="pairs"))
    if file.suffix in _NETWORKX_FORMATS:
        links = _networkx_links(file, labels)
        edges = as_agent_pairs(links, path, n_agents, labels, by)
    elif file.suffix in _MATRIX_SUFFIXES:
        links = _matrix_file_links(file, n_agents)
        edges = as_agent_pairs(links, path, n_agents, labels, by)
    else:
        grid = open_grid(file, delimiter, skip_rows, comment_start=_COMMENT_START)
        cells = filled_text(grid.read_all(), path)
        layout = Layout(header, source, target)
        links, edges = _read_table(cells, layout, file.path, n_agents, labels, by)

    if links.unused:
        warnings.warn(
            f"{path.name}: links go both ways and have no weights, so these are not used: "
            f"{shortlist(links.unused)}",
            stacklevel=2,
        )
    logging.getLogger(__name__).info(
        f"{path.name} was read as {_count_links(edges):,} links, which go both ways"
    )
    return edges


def _count_links(edges: Ints) -> int:
    """Return the number of distinct links, in either direction, between two different agents."""
    without_loops = edges[edges[:, 0] != edges[:, 1]]
    return len(np.unique(np.sort(without_loops, axis=1), axis=0))


def _read_table(
    cells: pd.DataFrame,
    layout: Layout,
    path: Path,
    n_agents: int,
    labels: Sequence[str] | None,
    by: str | None,
) -> tuple[Links, Ints]:
    """Return a table's links, both as it has them and as pairs of agents.

    If its ends are not the agents, the error advises the options that were found to work.
    """

    def read(attempt: Layout) -> tuple[Links, Ints]:
        links = table_links(cells, attempt, path, n_agents, labels or ())
        return links, as_agent_pairs(links, path, n_agents, labels, by)

    def works(attempt: Layout) -> bool:
        try:
            _, edges = read(attempt)
        except FMABError:
            return False
        return is_connected(n_agents, edges)

    try:
        return read(layout)
    except NodesError as error:
        raise FMABError(f"{error}{layout_advice(cells, layout, n_agents, works)}") from None


def _networkx_links(file: File, labels: Sequence[str] | None) -> Links:
    """Return the links in a GML, GraphML or node-link JSON file."""
    graph = _load_networkx(file)
    nodes = _node_names(graph, labels)
    name_of = dict(zip(graph, nodes, strict=True))
    pairs = [(name_of[source], name_of[target]) for source, target in graph.edges()]

    attribute_names: dict[str, None] = {}
    for *_, attributes in graph.edges(data=True):
        attribute_names |= dict.fromkeys(attributes)
    unused = [name for name in attribute_names if name != "id"]
    if graph.is_directed():
        unused.append("directions")
    return Links(pd.DataFrame(pairs, columns=["source", "target"]), unused, nodes)


def _load_networkx(file: File) -> Any:
    """Return the networkx graph in a GraphML, GML or node-link JSON file."""
    import networkx

    with reading(file.path, _NETWORKX_FORMATS[file.suffix]):
        if file.suffix == ".graphml":
            return networkx.read_graphml(io.BytesIO(file.data))

        if file.suffix == ".gml":
            # Published files repeat links and labels, both of which networkx would refuse. So the
            # graph is declared to be a multigraph, and its nodes are known by their ids.
            text = _GML_GRAPH_START.sub("graph [ multigraph 1 ", file.text(), count=1)
            return networkx.parse_gml(text, label="id")

        data = json.loads(file.text())
        keys = data.keys() if isinstance(data, dict) else set()
        if "nodes" not in keys or keys.isdisjoint({"links", "edges"}):
            raise ValueError('it needs "nodes", and "links" or "edges"')
        return networkx.node_link_graph(data, edges="links" if "links" in keys else "edges")


def _node_names(graph: Any, labels: Sequence[str] | None) -> list[str]:
    """Return the nodes' attribute "label" or "name" if it gives the agents, or else their ids."""
    agents = set(labels or map(str, range(len(graph))))
    for attribute in ("label", "name"):
        names = clean_labels(value for _, value in graph.nodes(data=attribute))
        if set(names) == agents:
            return names
    return clean_labels(graph)


def _matrix_file_links(file: File, n_agents: int) -> Links:
    """Return the links in the adjacency matrix of a Matrix Market, NumPy or MATLAB file."""
    from scipy.io import mminfo, mmread

    if file.suffix == ".mtx":
        with reading(file.path, "a Matrix Market file"):
            # The header is checked first, since it may declare a matrix that is too large to make.
            _check_shape(mminfo(io.BytesIO(file.data))[:2], file.path, n_agents)
            matrix = mmread(io.BytesIO(file.data))
    else:
        matrix = binary.read_array(file)
        _check_shape(matrix.shape, file.path, n_agents)

    # NumPy counts from 0, while MATLAB and Matrix Market count from 1.
    first_index = 0 if file.suffix == ".npy" else 1
    nodes = [str(first_index + agent) for agent in range(n_agents)]
    return adjacency_links(matrix, nodes, nodes)._replace(nodes=nodes)


def _check_shape(shape: tuple[int, ...], path: Path, n_agents: int) -> None:
    if shape != (n_agents, n_agents):
        raise FMABError(f"{path} has the shape {shape}, but there are {n_agents} agents")
