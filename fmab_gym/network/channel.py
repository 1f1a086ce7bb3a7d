"""A policy's channel: its accounts, and for a team in plain Python its way to communicate."""

from typing import Any

import numpy as np

from fmab_gym.arrays import Array, Floats, Ints
from fmab_gym.network import links as wire
from fmab_gym.network.broadcast import expect_broadcast
from fmab_gym.network.call_log import CallLog
from fmab_gym.network.ledger import COUNTS, DOWNLINK_BITS, PLAYED, UPLINK_BITS, new_ledger
from fmab_gym.network.witness import witness
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.graph import Graph, graph_from_edges
from fmab_gym.support import validate
from fmab_gym.support.errors import ChannelError

KINDS = ("broadcast", "server", "neighbours", "none", "central")
_NO_CALLS = np.empty((0, 4))
_REDUCTIONS = {"sum": wire.SUM, "mean": wire.MEAN, "max": wire.MAX, "min": wire.MIN}


class Channel:
    """Carries and counts all that crosses between agents. Delivery is immediate, one hop a call.

    `bits` is the size of one scalar as the caller declares it: the channel rounds nothing.
    """

    def __init__(self, problem: Problem, kind: str, seed: int = 0) -> None:
        self._problem, self._seed = problem, seed
        self._kind = validate.choice("communication", kind, KINDS)
        self.ledger = new_ledger()
        self.clock = np.array([-1, 0, 0])  # so that `round` is 0 until the first
        self.digests: Ints = np.empty(0, np.int64)
        self.log: CallLog | None = None
        self.links = self._links_on(problem.graph)

    @property
    def counts(self) -> dict[str, int]:
        """Syncs, messages, scalars and bits, up to the end of the round last acted in."""
        return {name: int(total) for name, total in zip(COUNTS, self.ledger, strict=False)}

    @property
    def uplink_bits(self) -> int:
        """The bits that agents sent, to the server or to each other."""
        return int(self.ledger[UPLINK_BITS])

    @property
    def downlink_bits(self) -> int:
        return int(self.ledger[DOWNLINK_BITS])

    @property
    def round(self) -> int:
        """The round being chosen for, from 1."""
        return int(self.clock[PLAYED]) + 1

    def upload(self, values: Any, senders: Any = None, bits: int = 64) -> Array:
        """Take agents' rows of `values` to the server, and return the rows that arrive.

        `values` has a row per agent. `senders` is a mask or a list of agents; the default is all.
        """
        self._require(self.links.has_server, wire.NO_SERVER)
        rows = self._rows(values)
        if senders is not None:
            agents = self._agents(senders)
            rows = rows[agents]
        wire.record_upload(self.links, _as_matrix(rows), validate.whole("bits", bits))
        if senders is not None:
            self._name_parties(agents)
            if len(self.digests):
                witness(self.digests, self._problem.n_agents, agents)
        return rows

    def download(self, value: Any, bits: int = 64) -> Any:
        """Take `value` from the server to every agent, and return what arrives."""
        self._require(self.links.has_server, wire.NO_SERVER)
        sent = _numbers(value)
        wire.record_download(self.links, _as_matrix(sent[None]), validate.whole("bits", bits))
        return sent[()]

    def exchange(self, values: Any, reduce: Any, edges: Any = None, bits: int = 64) -> Array:
        """Give each agent its neighbours' rows of `values`, combined.

        `reduce` is "max", "min", "sum", "mean", or an N x N matrix of weights whose diagonal
        weighs an agent's own row. `edges` limits the exchange to some of the graph's edges; an
        agent on none of them gets 0 for "sum" and otherwise its own row.
        """
        self._require(self.links.has_graph, wire.NO_GRAPH)
        rows, bits = self._rows(values), validate.whole("bits", bits)
        graph = self._problem.graph if edges is None else self._subgraph(edges)
        links = self.links if edges is None else self._links_on(graph)
        matrix = _as_matrix(rows)
        if not isinstance(reduce, str):
            received = self._weights(reduce, graph) @ matrix
            wire.record_hop(links, links.n_links, float(links.n_links) * matrix.shape[1], bits)
            self._name_parties(graph)
            for agent in np.flatnonzero(graph.degrees).tolist() if len(self.digests) else ():
                witness(self.digests, agent, received[agent])
            return np.reshape(received, rows.shape)
        code = _REDUCTIONS[validate.choice("reduce", reduce, _REDUCTIONS)]
        received = np.empty_like(matrix)
        wire.exchange(links, matrix, code, received, bits, False)
        self._name_parties(graph)
        if code in (wire.MAX, wire.MIN):
            received = received.astype(rows.dtype)
        elif code == wire.SUM and rows.dtype.kind != "f":
            received = received.astype(np.int64)
        return np.reshape(received, rows.shape)

    def begin_round(self, round_: int) -> None:
        """Keep time for a policy that is driven from outside, and so has no simulation's clock."""
        self.clock[PLAYED] = round_ - 1
        if self._kind == "broadcast" and round_ % self._problem.sync_period == 0:
            # The env carries this one after the round, when the policy may not be called again.
            expect_broadcast(self.ledger, self._problem, self._seed, round_)

    def follow(self, clock: Ints) -> None:
        self.clock = clock
        self.links = self._links_on(self._problem.graph)

    def start_witnessing(self) -> None:
        self.digests = np.zeros(self._problem.n_agents + 1, np.int64)
        self.links = self._links_on(self._problem.graph)

    def start_logging(self) -> CallLog:
        self.log = CallLog(self._problem.graph)
        self.links = self._links_on(self._problem.graph)
        return self.log

    def _name_parties(self, parties: Ints | Graph) -> None:
        if self.log:
            self.log.name_parties(parties)

    def _links_on(self, graph: Graph) -> wire.Links:
        return wire.Links(
            self._kind in ("server", "central"),
            self._kind in ("neighbours", "central"),
            graph.n_agents,
            graph.is_complete,
            2 * graph.n_edges,
            *graph.adjacency,
            self.clock,
            self.ledger,
            self.digests,
            self.log.calls if self.log else _NO_CALLS,
        )

    def _require(self, allowed: bool, rule: str) -> None:
        if not allowed:
            raise ChannelError(f'{rule}, but this policy declares "{self._kind}"')

    def _rows(self, values: Any) -> Array:
        rows = _numbers(values)
        if rows.shape[:1] != (self._problem.n_agents,):
            raise ChannelError(
                f"values need one row for each of the {self._problem.n_agents} agents, "
                f"but their shape is {rows.shape}"
            )
        return rows

    def _agents(self, senders: Any) -> Ints:
        n_agents = self._problem.n_agents
        chosen = np.atleast_1d(senders)
        if chosen.dtype == bool and chosen.shape == (n_agents,):
            return np.flatnonzero(chosen)
        if chosen.ndim > 1 or not _are_agents(chosen, n_agents) or len({*chosen}) < len(chosen):
            raise ChannelError(
                f"senders must be a mask of length {n_agents} or distinct agents below {n_agents}"
            )
        return chosen.astype(np.int64)

    def _subgraph(self, edges: Any) -> Graph:
        graph = self._problem.graph
        pairs = np.array(list(edges))
        if (pairs.size and pairs.shape[-1] != 2) or not _are_agents(pairs, graph.n_agents):
            raise ChannelError(f"edges must be pairs of agents below {graph.n_agents}")
        _require_edges(graph, *pairs.astype(np.int64).reshape(-1, 2).T)
        return graph_from_edges(graph.n_agents, pairs)

    def _weights(self, reduce: Any, graph: Graph) -> Any:
        weights = reduce.tocsr() if hasattr(reduce, "tocsr") else _numbers(reduce)
        if weights.shape != (graph.n_agents, graph.n_agents):
            raise ChannelError(f"weights must be {graph.n_agents} x {graph.n_agents}")
        ones, others = weights.nonzero()
        _require_edges(graph, ones[ones != others], others[ones != others])
        return weights


def _require_edges(graph: Graph, ones: Array, others: Array) -> None:
    _, sources, targets = graph.adjacency
    missing = ones == others
    if not graph.is_complete:
        wanted = ones.astype(np.int64) * graph.n_agents + others
        missing = ~np.isin(wanted, sources * graph.n_agents + targets)
    if missing.any():
        first = missing.argmax()
        raise ChannelError(f"no edge in use joins agents {ones[first]} and {others[first]}")


def _are_agents(values: Array, n_agents: int) -> bool:
    if not values.size:
        return True
    return bool(values.dtype.kind in "iu" and values.min() >= 0 and values.max() < n_agents)


def _numbers(values: Any) -> Array:
    try:
        array = np.array(values)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise ChannelError("the channel carries numbers and rectangular arrays of numbers only")
    return array


def _as_matrix(rows: Array) -> Floats:
    return np.ascontiguousarray(rows, np.float64).reshape(len(rows), rows[:1].size)
