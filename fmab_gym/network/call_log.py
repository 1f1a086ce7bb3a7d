"""The team channel's calls, written out as the post logs its messages."""

import numpy as np

from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.links import ACROSS, UP
from fmab_gym.network.message import SERVER
from fmab_gym.network.post import LOG_COLUMNS
from fmab_gym.problem.graph import Graph

_MOST_CALLS = 10_000  # in a round


class CallLog:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.calls = graph, np.zeros((_MOST_CALLS + 1, 4))
        self._parties: dict[int, Ints | Graph] = {}

    def name_parties(self, parties: Ints | Graph) -> None:
        """Say that the last call involved only these senders, or these edges."""
        self._parties[int(self.calls[0, 0])] = parties

    def drain(self, round_: int) -> Ints:
        """A row of LOG_COLUMNS for each message of the calls since the last time."""
        blocks = [np.empty((0, len(LOG_COLUMNS)), np.int64)]
        latest_exchange = blocks[0]
        for number in range(1, int(self.calls[0, 0]) + 1):
            call: Floats = self.calls[number]
            route, messages, size = call[0], int(call[1]), call[2:].astype(np.int64)
            if messages:
                block = np.tile([round_, round_, 0, 0, 0, *size // messages], (messages, 1))
                block[:, 2], block[:, 3] = self._ends(route, messages, self._parties.get(number))
                blocks.append(block)
                latest_exchange = block if route == ACROSS else latest_exchange
            elif len(latest_exchange):  # values that ride in those messages
                latest_exchange[:, -2:] += size // len(latest_exchange)
        self.calls[0, 0] = 0
        self._parties.clear()
        return np.concatenate(blocks)

    def _ends(
        self, route: float, messages: int, parties: Ints | Graph | None
    ) -> tuple[Ints | int, ...]:
        if route == ACROSS:
            edges = np.array(list((parties if isinstance(parties, Graph) else self.graph).edges()))
            return tuple(np.concatenate([edges, edges[:, ::-1]]).T)
        agents = parties if isinstance(parties, np.ndarray) else np.arange(messages)
        return (agents, SERVER) if route == UP else (SERVER, agents)
