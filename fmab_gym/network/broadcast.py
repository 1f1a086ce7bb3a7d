"""The broadcast: agents report their counts and means, and the server sends them all a summary.

It is carried in one of two ways, which cost the same:

- Over a network, like any other message. This is needed on faulty links, on demand and in a trace.
  `carry_broadcast` does it, on the state in a `Relay`.
- Directly. Otherwise all agents hear the same thing at once, so the simulation keeps one summary
  for all of them. It computes that with `summarise_arm`, and pays with `charge_broadcast`.
"""

import numpy as np

from fmab_gym._jit.jit import entry_kernel, inner_kernel, own_kernel
from fmab_gym._utils.limits import MAX_HORIZON
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.delivery import delivered, is_idle, next_receiver, set_activity, start_round
from fmab_gym.network.faults import draw_presence
from fmab_gym.network.gossip import gossip
from fmab_gym.network.ledger import PLAYED, SPOKEN, SYNCS, UPLOADS, charge
from fmab_gym.network.message import EVERYONE, SERVER
from fmab_gym.network.relay import (
    FULL_BITS,
    REPORT_KIND,
    UNRELIABLE,
    Relay,
    Summaries,
    no_summaries,
    summarise_reports,
)
from fmab_gym.network.sending import send
from fmab_gym.network.state import NEVER, NOBODY, TALKING
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.faults import by_agent

_SERVERS_FIRST_ROW = 0  # The server's table of reports is the only one in `Relay.reported`.


def n_report_tables(problem: Problem) -> int:
    """Return how many tables of reports a run keeps: the server's, or one for each agent."""
    return 1 if problem.server else problem.n_agents


def new_report_tables(problem: Problem, n_runs: int) -> Summaries:
    """Return the arrays for `Relay.reported`, with a first axis for the runs."""
    n_rows = n_report_tables(problem) * problem.n_agents
    return no_summaries(n_runs, n_rows, problem.n_arms)


@inner_kernel
def quiet_rounds(relay: Relay) -> int:
    """Return how many of the coming rounds will leave `carry_broadcast` with nothing to do.

    On demand, this assumes that no further agent asks to report.
    """
    if not is_idle(relay.network):
        return 0
    if relay.period:
        return int(relay.period - 1 - relay.clock[PLAYED] % relay.period)
    for wants_to_report in relay.reports:
        if wants_to_report:
            return 0
    return MAX_HORIZON


@own_kernel(from_python=True, inline=False)
def carry_broadcast(relay: Relay) -> None:
    """Carry what follows a round: the agents' reports, and then the server's summary.

    Messages from earlier rounds that are now due arrive too. This clears `relay.reports`.
    """
    network = relay.network
    round_ = relay.clock[PLAYED]
    is_on_demand = relay.period == 0
    is_scheduled = not is_on_demand and round_ % relay.period == 0
    if is_on_demand:
        if quiet_rounds(relay) > 0:
            return
    elif not is_scheduled and is_idle(network):
        return

    start_round(network, round_)
    set_activity(network, TALKING)
    if network.has_graph:
        gossip(relay)
        return

    for agent in range(len(relay.counts)):
        if (is_scheduled or relay.reports[agent]) and network.present[agent]:
            counts = relay.counts[agent]
            means = relay.means[agent]
            send(
                network, agent, SERVER, means, counts, REPORT_KIND, FULL_BITS, FULL_BITS, UNRELIABLE
            )
        relay.reports[agent] = False
    has_new_report = _deliver_due_messages(relay)

    if is_scheduled or (is_on_demand and has_new_report):
        counts = relay.broadcast_counts
        means = relay.broadcast_means
        summarise_reports(relay, _SERVERS_FIRST_ROW, counts, means)
        relay.clock[SPOKEN] = round_
        set_activity(network, TALKING)
        send(
            network, SERVER, EVERYONE, means, counts, REPORT_KIND, FULL_BITS, FULL_BITS, UNRELIABLE
        )
        _deliver_due_messages(relay)


@own_kernel(inline=False)
def _deliver_due_messages(relay: Relay) -> bool:
    """Store each report and summary that arrives now. Return whether any report arrived."""
    has_new_report = False
    while True:
        receiver = next_receiver(relay.network)
        if receiver == NOBODY:
            return has_new_report

        message = delivered(relay.network)
        is_report = receiver == SERVER
        if is_report:
            has_new_report = True
            table = relay.reported
            row = message.sender
        else:
            table = relay.heard
            row = receiver

        # With random delays, a newer message may have overtaken this one.
        if message.round <= table.rounds[row]:
            continue

        if is_report and table.rounds[row] == NEVER:
            _record_first_arrival(relay)
        if not is_report and relay.period == 0:
            table.sizes[row] = _n_agents_heard_by(relay, message.round)
        table.rounds[row] = message.round
        table.arrivals[row] = relay.network.round
        for arm in range(len(message.values)):
            if relay.held[row, arm] or not is_report:
                table.counts[row, arm] = message.integers[arm]
                table.means[row, arm] = message.values[arm]


@inner_kernel
def _record_first_arrival(relay: Relay) -> None:
    """Record that the server has just had its first report from one more agent."""
    round_ = relay.network.round
    relay.first_arrivals[_n_agents_heard_by(relay, round_)] = round_


@inner_kernel
def _n_agents_heard_by(relay: Relay, round_: int) -> int:
    """Count the agents whose reports the server had when it broadcast after `round_`."""
    return int(np.searchsorted(relay.first_arrivals, round_, side="right"))


@inner_kernel
def summarise_arm(counts: Ints, means: Floats, arm: int, n_holders: int) -> tuple[int, float]:
    """Return an arm's largest count, and its average mean over the agents that hold it.

    An agent that does not hold the arm has a count and a mean of 0, so it adds nothing.
    """
    largest_count = 0
    sum_of_means = 0.0
    for agent in range(len(counts)):
        largest_count = max(largest_count, counts[agent, arm])
        sum_of_means += means[agent, arm]
    return largest_count, sum_of_means / max(1, n_holders)


@entry_kernel
def charge_broadcast(
    ledger: Floats, round_: int, times: int, n_reports: int, n_agents: int, n_arms: int, bits: int
) -> None:
    """Charge for broadcasts as a network would, without sending them.

    Args:
        ledger: Where to charge them.
        round_: The round that the last of them follows.
        times: How many broadcasts there are.
        n_reports: How many agents report before each.
        n_agents: How many agents the server's summary goes to.
        n_arms: The number of arms. Each message has a count and a mean for each.
        bits: The bits of a mean. A count always takes 64.
    """
    reports = float(n_reports) * times
    summaries = float(n_agents) * times
    for messages, by_server in ((reports, False), (summaries, True)):
        pairs = messages * n_arms
        charge(ledger, round_, messages, 2 * pairs, (FULL_BITS + bits) * pairs, by_server)
    ledger[UPLOADS] += reports
    # Each broadcast is a sync, and `charge` has counted only the last.
    ledger[SYNCS] += max(0, times - 1)


def charge_coming_broadcast(ledger: Floats, problem: Problem, seed: int, round_: int) -> None:
    """Charge now for the periodic broadcast that will follow `round_`."""
    present = np.ones(problem.n_agents, bool)
    if problem.absence:
        block = round_ // problem.outage
        draw_presence(stream_key(seed, "absence"), by_agent(problem, "absence"), block, present)

    charge_broadcast(
        ledger,
        round_,
        times=1,
        n_reports=int(present.sum()),
        n_agents=problem.n_agents,
        n_arms=problem.n_arms,
        bits=problem.message_bits,
    )
