"""Who may send to whom, and which receivers an address stands for."""

from fmab_gym._jit.jit import inner_kernel
from fmab_gym._utils.errors import ChannelError
from fmab_gym.network.message import EVERYONE, SERVER
from fmab_gym.network.state import NOBODY, Network


@inner_kernel
def check_route(network: Network, sender: int, to: int) -> None:
    """Raise a `ChannelError` unless the sender may send to this address."""
    if to != SERVER and to != EVERYONE and not 0 <= to < network.n_agents:
        raise ChannelError(
            "a message is addressed to nobody: send to SERVER, EVERYONE or an agent's index"
        )
    if to == sender:
        raise ChannelError(
            "a message is addressed to its own sender, which is not its own neighbour: "
            "keep the values in an attribute instead"
        )

    if network.has_server:
        if sender != SERVER and to != SERVER:
            raise ChannelError('with communication = "server", an agent sends only to SERVER')
    elif to == SERVER:
        raise ChannelError(
            'a message is addressed to SERVER, but with communication = "neighbours" '
            "there is none: send to EVERYONE or a neighbour's index"
        )
    elif to != EVERYONE and not _are_neighbours(network, sender, to):
        raise ChannelError(
            "a message is addressed to an agent that is not a neighbour: send to EVERYONE or one "
            "of problem.graph.neighbours(self.index)"
        )


@inner_kernel
def _are_neighbours(network: Network, agent: int, other: int) -> bool:
    """Return whether an edge joins two agents, by a binary search of the first one's neighbours."""
    if network.is_complete:
        return agent != other and 0 <= other < network.n_agents

    low = network.neighbour_starts[agent]
    high = network.neighbour_starts[agent + 1]
    while high - low > 1:
        middle = (low + high) // 2
        if network.neighbours[middle] <= other:
            low = middle
        else:
            high = middle
    return bool(network.neighbours[low] == other)


@inner_kernel
def n_receivers(network: Network, sender: int, to: int) -> int:
    """Return how many receivers a message from this sender to this address has."""
    if to != EVERYONE:
        return 1
    if sender == SERVER:
        return network.n_agents
    if network.is_complete:
        return network.n_agents - 1
    return int(network.neighbour_starts[sender + 1] - network.neighbour_starts[sender])


@inner_kernel
def nth_receiver(network: Network, sender: int, to: int, position: int) -> int:
    """Return a message's receiver at this position, counting from 0, or NOBODY past the last."""
    if position >= n_receivers(network, sender, to):
        return NOBODY
    if to != EVERYONE:
        return to
    if sender == SERVER:
        return position
    if network.is_complete:
        # The sender skips itself.
        return position if position < sender else position + 1
    return int(network.neighbours[network.neighbour_starts[sender] + position])
