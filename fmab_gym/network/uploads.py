"""Counting uploads: all that one agent sends to one receiver in one round is one.

The links in use are in a hash table, since a complete graph has too many to list. A link's stamp is
the last round in which it is in use.
"""

import numpy as np

from fmab_gym._jit.jit import entry_kernel, inner_kernel, own_kernel, rare_kernel
from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.ledger import UPLOADS
from fmab_gym.network.message import EVERYONE, SERVER
from fmab_gym.network.state import Network
from fmab_gym.streams import draw

STAMP, LINK = range(2)
ROUND, N_RECEIVERS, N_STUCK, TOTAL = range(4)  # of an agent's row of `network.uploads`


@rare_kernel
def count_upload(network: Network, sender: int, to: int, n_receivers: int) -> None:
    """For a message to one receiver, or to EVERYONE of the `n_receivers` that the sender has."""
    if sender == SERVER:
        return
    open_uploads(network, sender)
    own = network.uploads[sender]
    if own[N_RECEIVERS] < n_receivers:
        is_to_all = to == EVERYONE or n_receivers == 1
        new = (
            n_receivers - own[N_RECEIVERS]
            if is_to_all
            else _use(network, sender, to, network.round)
        )
        own[N_RECEIVERS] += new
        own[TOTAL] += new
        network.ledger[UPLOADS] += new


@inner_kernel
def open_uploads(network: Network, sender: int) -> None:
    """A sender's round starts with the links on which it sends again in vain."""
    own = network.uploads[sender]
    if own[ROUND] != network.round:
        own[ROUND], own[N_RECEIVERS] = network.round, own[N_STUCK]
        own[TOTAL] += own[N_STUCK]
        network.ledger[UPLOADS] += own[N_STUCK]


@entry_kernel
def pay_for_uploads(network: Network, cost: float, round_: int, signals: Floats) -> None:
    for agent in range(len(signals)):
        if network.uploads[agent, ROUND] == round_:
            signals[agent] -= cost * network.uploads[agent, N_RECEIVERS]


@inner_kernel
def use_for_ever(network: Network, sender: int, receiver: int) -> None:
    if sender != SERVER:
        network.uploads[sender, N_STUCK] += _use(network, sender, receiver, network.horizon + 1)


@own_kernel(inline=False, allocates=True)
def _use(network: Network, sender: int, receiver: int, until: int) -> int:
    """Mark a link as in use up to that round. Return 1 if it was not yet."""
    if 2 * network.n_links >= len(network.links):  # some of which are out of use by now
        old, network.n_links = network.links, 0
        for row in range(len(old)):
            network.n_links += old[row, STAMP] >= network.round
        network.links = np.zeros((max(len(old), 4 * network.n_links), 2), np.int64)
        for row in range(len(old)):
            if old[row, STAMP] >= network.round:
                place = network.links[_row_of(network.links, old[row, LINK])]
                place[STAMP], place[LINK] = old[row, STAMP], old[row, LINK]
    link = sender * (network.n_agents + 1) + receiver + 1
    place = network.links[_row_of(network.links, link)]
    network.n_links += place[STAMP] == 0
    is_new = place[STAMP] < until
    place[STAMP], place[LINK] = max(place[STAMP], until), link
    return int(is_new)


@inner_kernel
def _row_of(links: Ints, link: int) -> int:
    row = draw(link, 0) % len(links)
    while links[row, STAMP] and links[row, LINK] != link:
        row = (row + 1) % len(links)
    return row
