"""The broadcast: agents report their counts and means, and the server answers them all.

On faulty links, on demand and in a trace, it goes by network like any other message. Otherwise all
hear the same at once, so the simulation keeps one row for them and charges as the network would.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import entry_kernel, inner_kernel, own_kernel
from fmab_gym._utils.limits import MAX_HORIZON
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.network.delivery import delivered, is_idle, next_receiver, set_activity, start_round
from fmab_gym.network.faults import draw_presence
from fmab_gym.network.gossip import gossip, summarise_reports
from fmab_gym.network.ledger import PLAYED, SPOKEN, SYNCS, UPLOADS, charge
from fmab_gym.network.message import EVERYONE, SERVER
from fmab_gym.network.sending import send
from fmab_gym.network.state import NEVER, NOBODY, TALKING, Network
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.faults import by_agent


class Summaries(NamedTuple):
    """The newest counts and means that have come from, or reached, each agent, and when."""

    counts: Ints
    means: Floats
    rounds: Ints  # played when each was sent
    arrivals: Ints  # played when each arrived
    sizes: Ints  # how many agents' rows each one sums up


def no_summaries(*shape: int) -> Summaries:
    rounds = np.zeros(shape[:-1], np.int64)
    return Summaries(
        np.zeros(shape, np.int64), np.zeros(shape), rounds, rounds.copy(), rounds.copy()
    )


@dataclass(frozen=True, eq=False)
class Relay:
    """One run's broadcast, sent over a network. The arrays are the simulation's."""

    network: Network
    period: int  # 0 on demand
    clock: Ints
    reports: Bools  # who reports after this round
    held: Bools
    own: tuple[Ints, Floats]
    spoken: tuple[Ints, Floats]
    reported: Summaries
    heard: Summaries
    first_arrivals: Ints  # the rounds in which the server first heard an agent, in increasing order


@inner_kernel
def quiet_rounds(relay: Relay) -> int:
    """How many of the coming rounds will leave nothing to carry."""
    if not is_idle(relay.network):
        return 0
    if relay.period:
        return int(relay.period - 1 - relay.clock[PLAYED] % relay.period)
    for reports in relay.reports:
        if reports:
            return 0
    return MAX_HORIZON


@own_kernel(from_python=True, inline=False)
def carry_broadcast(relay: Relay) -> None:
    """After a round: deliver what is due, report and answer. It clears `reports`."""
    network, round_, reports = relay.network, relay.clock[PLAYED], relay.reports
    is_due = relay.period > 0 and round_ % relay.period == 0
    if not is_due and (is_idle(network) if relay.period else quiet_rounds(relay) > 0):
        return
    start_round(network, round_)
    set_activity(network, TALKING)
    if network.has_graph:
        gossip(relay)
        return
    counts, means = relay.own
    for agent in range(len(counts)):
        if (is_due or reports[agent]) and network.present[agent]:
            send(network, agent, SERVER, means[agent], counts[agent], 0, 64, 64, False)
        reports[agent] = False
    has_news = _deliver(relay)
    if is_due or (has_news and not relay.period):
        largest, average = relay.spoken
        summarise_reports(relay, 0, largest, average)
        relay.clock[SPOKEN] = round_
        set_activity(network, TALKING)
        send(network, SERVER, EVERYONE, average, largest, 0, 64, 64, False)
        _deliver(relay)


@own_kernel(inline=False)
def _deliver(relay: Relay) -> bool:
    """Return whether a report arrived."""
    has_news = False
    while True:
        receiver = next_receiver(relay.network)
        if receiver == NOBODY:
            return has_news
        message, is_report = delivered(relay.network), receiver == SERVER
        kept, row = (relay.reported, message.sender) if is_report else (relay.heard, receiver)
        has_news |= is_report
        if message.round > kept.rounds[row]:  # a late one may have been overtaken
            if is_report and kept.rounds[row] == NEVER:
                _note_first_arrival(relay)
            if not is_report and not relay.period:
                kept.sizes[row] = _agents_heard_by(relay, message.round)
            kept.rounds[row], kept.arrivals[row] = message.round, relay.network.round
            for arm in range(len(message.values)):
                if relay.held[row, arm] or not is_report:
                    kept.counts[row, arm] = message.integers[arm]
                    kept.means[row, arm] = message.values[arm]


@inner_kernel
def _note_first_arrival(relay: Relay) -> None:
    """Note that the server has just had its first report from one more agent."""
    round_ = relay.network.round
    relay.first_arrivals[_agents_heard_by(relay, round_)] = round_


@inner_kernel
def _agents_heard_by(relay: Relay, round_: int) -> int:
    """Count the agents whose reports the server had when it broadcast after `round_`."""
    return int(np.searchsorted(relay.first_arrivals, round_, side="right"))


@inner_kernel
def summary_of(counts: Ints, means: Floats, arm: int, holders: int) -> tuple[int, float]:
    """The largest count and the mean of the means, which are 0 where the arm is not held."""
    most, total = 0, 0.0
    for agent in range(len(counts)):
        most, total = max(most, counts[agent, arm]), total + means[agent, arm]
    return most, total / max(1, holders)


@entry_kernel
def charge_broadcast(
    ledger: Floats, round_: int, times: int, n_reports: int, n_agents: int, n_arms: int, bits: int
) -> None:
    """Charge for that many broadcasts, the last after `round_`, with `bits` for each mean."""
    for messages, by_server in ((float(n_reports) * times, False), (float(n_agents) * times, True)):
        cells = messages * n_arms
        charge(ledger, round_, messages, 2 * cells, (64 + bits) * cells, by_server)
    ledger[UPLOADS] += float(n_reports) * times
    ledger[SYNCS] += max(0, times - 1)


def expect_broadcast(ledger: Floats, problem: Problem, seed: int, round_: int) -> None:
    """Charge now for the broadcast that will follow `round_`."""
    present = np.ones(problem.n_agents, bool)
    if problem.absence:
        draw_presence(
            stream_key(seed, "absence"),
            by_agent(problem, "absence"),
            round_ // problem.outage,
            present,
        )
    sizes = int(present.sum()), problem.n_agents, problem.n_arms
    charge_broadcast(ledger, round_, 1, *sizes, problem.message_bits)
