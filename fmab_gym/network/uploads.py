"""Counting uploads. All that one agent sends to one receiver in one round is one upload.

For example, an agent with three neighbours that sends twice to one of them has made one upload. If
it then sends to EVERYONE in the same round, it has made three. The server makes no uploads.

Counting them takes a record of which links, from a sender to a receiver, have been used in this
round. A complete graph has too many links to list, so `network.links` is a hash table with linear
probing. Each slot holds a link and the last round in which it is in use. Slots are never cleared:
those that have expired are dropped when the table is rebuilt.
"""

import numpy as np

from fmab_gym._jit.jit import entry_kernel, inner_kernel, own_kernel, rare_kernel
from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.ledger import UPLOADS
from fmab_gym.network.message import EVERYONE, SERVER
from fmab_gym.network.state import Network
from fmab_gym.streams import draw

# A slot of `network.links` has these entries.
_USED_UNTIL, _LINK = range(2)
_EMPTY = 0  # Rounds count from 1, so a slot that is used until round 0 is empty.

# An agent's row of `network.uploads` has these entries.
_ROUND = 0  # The next entry is of this round.
_IN_ROUND = 1  # The agent made this many uploads in that round.
_N_STUCK_LINKS = 2  # It resends on this many links in every round, without success.
TOTAL = 3  # It has made this many uploads in the run.


@rare_kernel
def count_upload(network: Network, sender: int, to: int, n_links: int) -> None:
    """Count the uploads that a message adds, from a sender that has `n_links` links in all."""
    if sender == SERVER:
        return
    start_upload_round(network, sender)
    counts = network.uploads[sender]
    if counts[_IN_ROUND] >= n_links:
        return

    if to == EVERYONE or n_links == 1:
        n_new = n_links - counts[_IN_ROUND]
    else:
        is_new = _use_link(network, sender, to, network.round)
        n_new = 1 if is_new else 0
    counts[_IN_ROUND] += n_new
    counts[TOTAL] += n_new
    network.ledger[UPLOADS] += n_new


@inner_kernel
def start_upload_round(network: Network, sender: int) -> None:
    """Start an agent's count for this round, unless it has started. Stuck links count at once."""
    counts = network.uploads[sender]
    if counts[_ROUND] != network.round:
        counts[_ROUND] = network.round
        counts[_IN_ROUND] = counts[_N_STUCK_LINKS]
        counts[TOTAL] += counts[_N_STUCK_LINKS]
        network.ledger[UPLOADS] += counts[_N_STUCK_LINKS]


@entry_kernel
def pay_for_uploads(network: Network, cost: float, round_: int, signals: Floats) -> None:
    """Subtract the cost of each agent's uploads in this round from its training signal."""
    for agent in range(len(signals)):
        if network.uploads[agent, _ROUND] == round_:
            signals[agent] -= cost * network.uploads[agent, _IN_ROUND]


@inner_kernel
def mark_link_stuck(network: Network, sender: int, receiver: int) -> None:
    """Mark a link as in use for the rest of the run, because a message on it can never arrive."""
    if sender == SERVER:
        return
    is_new = _use_link(network, sender, receiver, network.horizon + 1)
    if is_new:
        network.uploads[sender, _N_STUCK_LINKS] += 1


@own_kernel(inline=False, allocates=True)
def _use_link(network: Network, sender: int, receiver: int, until: int) -> bool:
    """Mark a link as in use up to the round `until`. Return whether it was not so marked before."""
    is_half_full = 2 * network.n_links >= len(network.links)
    if is_half_full:
        _rebuild_table(network)

    # Adding 1 to the receiver makes room for SERVER, which is -1.
    link = sender * (network.n_agents + 1) + receiver + 1
    slot = network.links[_find_slot(network.links, link)]
    if slot[_USED_UNTIL] == _EMPTY:
        network.n_links += 1
    is_new: bool = slot[_USED_UNTIL] < until
    slot[_USED_UNTIL] = max(slot[_USED_UNTIL], until)
    slot[_LINK] = link
    return is_new


@own_kernel(allocates=True)
def _rebuild_table(network: Network) -> None:
    """Move the links that are still in use into a new table that is at most a quarter full."""
    old_links = network.links
    n_in_use = 0
    for row in range(len(old_links)):
        if old_links[row, _USED_UNTIL] >= network.round:
            n_in_use += 1

    network.n_links = n_in_use
    network.links = np.zeros((max(len(old_links), 4 * n_in_use), 2), np.int64)
    for row in range(len(old_links)):
        if old_links[row, _USED_UNTIL] >= network.round:
            slot = network.links[_find_slot(network.links, old_links[row, _LINK])]
            slot[_USED_UNTIL] = old_links[row, _USED_UNTIL]
            slot[_LINK] = old_links[row, _LINK]


@inner_kernel
def _find_slot(links: Ints, link: int) -> int:
    """Return the row of the table that holds a link, or else the empty row where it belongs."""
    row = draw(link, 0) % len(links)  # `draw` serves as the hash function.
    while links[row, _USED_UNTIL] != _EMPTY and links[row, _LINK] != link:
        row = (row + 1) % len(links)
    return row
