"""Reporting on demand with no server: reports spread from neighbour to neighbour.

Each agent keeps the newest report that has reached it from every *origin*, itself included. That
report is row `agent * N + origin` of `relay.reported`, dated by the round after which its origin
made it, or NEVER. When an agent reports, it sends its neighbours all the rows that are new since it
last did so. An agent's "broadcast" is the summary of its own table.

For example, on the path 0 - 1 - 2, agent 0 reports after round 5 and agent 1 after round 8. Agent 2
then gets two rows in one message: agent 0's, dated 5, and agent 1's, dated 8.

For each of its rows, a message has M values, which are the means, and M + 2 integers, which are the
counts, the origin and the date.
"""

import numpy as np

from fmab_gym._jit.jit import inner_kernel, own_kernel
from fmab_gym.network.delivery import delivered, next_receiver
from fmab_gym.network.relay import FULL_BITS, REPORT_KIND, UNRELIABLE, Relay, summarise_reports
from fmab_gym.network.sending import live_neighbours, send
from fmab_gym.network.state import NEVER, NOBODY

# These integers follow a row's counts.
_ORIGIN, _DATE = range(2)
_N_EXTRA_INTEGERS = 2


@own_kernel(inline=False, allocates=True)
def gossip(relay: Relay) -> None:
    """Send this round's reports, deliver those that are due, and update the agents' summaries.

    All reports leave before any arrives, so a row moves at most one hop a round.
    """
    network = relay.network
    reported = relay.reported
    n_agents, n_arms = relay.counts.shape

    for agent in range(n_agents):
        if relay.reports[agent] and network.present[agent]:
            own_row = agent * n_agents + agent
            previous_report_round = reported.rounds[own_row]
            reported.rounds[own_row] = network.round
            reported.arrivals[own_row] = network.round
            for arm in range(n_arms):
                reported.counts[own_row, arm] = relay.counts[agent, arm]
                reported.means[own_row, arm] = relay.means[agent, arm]
            _send_new_rows(relay, agent, previous_report_round)
            relay.heard.arrivals[agent] = network.round
        relay.reports[agent] = False

    while True:
        receiver = next_receiver(network)
        if receiver == NOBODY:
            break
        _merge_delivered_rows(relay, receiver)

    for agent in range(n_agents):
        has_table_changed = relay.heard.arrivals[agent] == network.round
        if has_table_changed:
            _update_summary(relay, agent)


@own_kernel(allocates=True)
def _send_new_rows(relay: Relay, agent: int, since: int) -> None:
    """Send an agent's live neighbours the rows that reached it in the round `since` or later."""
    network = relay.network
    reported = relay.reported
    n_agents, n_arms = relay.held.shape
    integers_per_row = n_arms + _N_EXTRA_INTEGERS

    values = np.empty(n_agents * n_arms)
    integers = np.empty(n_agents * integers_per_row, np.int64)
    n_rows = 0
    for origin in range(n_agents):
        row = agent * n_agents + origin
        if reported.rounds[row] != NEVER and reported.arrivals[row] >= since:
            start = n_rows * integers_per_row
            for arm in range(n_arms):
                values[n_rows * n_arms + arm] = reported.means[row, arm]
                integers[start + arm] = reported.counts[row, arm]
            integers[start + n_arms + _ORIGIN] = origin
            integers[start + n_arms + _DATE] = reported.rounds[row]
            n_rows += 1

    values = values[: n_rows * n_arms]
    integers = integers[: n_rows * integers_per_row]
    for to in live_neighbours(network, agent):
        send(network, agent, to, values, integers, REPORT_KIND, FULL_BITS, FULL_BITS, UNRELIABLE)


@inner_kernel
def _merge_delivered_rows(relay: Relay, agent: int) -> None:
    """Copy into an agent's table the rows of the delivered message that are newer than its own."""
    message = delivered(relay.network)
    reported = relay.reported
    n_agents, n_arms = relay.held.shape

    for position in range(len(message.values) // n_arms):
        integers = message.integers[position * (n_arms + _N_EXTRA_INTEGERS) :]
        row = agent * n_agents + integers[n_arms + _ORIGIN]
        date = integers[n_arms + _DATE]
        if date > reported.rounds[row]:
            reported.rounds[row] = date
            reported.arrivals[row] = relay.network.round
            relay.heard.arrivals[agent] = relay.network.round
            for arm in range(n_arms):
                reported.counts[row, arm] = integers[arm]
                reported.means[row, arm] = message.values[position * n_arms + arm]


@inner_kernel
def _update_summary(relay: Relay, agent: int) -> None:
    """Recompute an agent's row of `relay.heard` from its table of reports."""
    n_agents = len(relay.held)
    first_row = agent * n_agents

    n_heard = 0
    for origin in range(n_agents):
        if relay.reported.rounds[first_row + origin] != NEVER:
            n_heard += 1

    heard = relay.heard
    heard.rounds[agent] = relay.network.round
    heard.sizes[agent] = n_heard
    summarise_reports(relay, first_row, heard.counts[agent], heard.means[agent])
