"""The state of a broadcast that goes over a network, which `broadcast` and `gossip` both work on.

A *report* is one agent's counts and means. A *summary* of several reports has, for each arm, the
largest count and the average mean. Whoever collects reports keeps a table with the newest one from
each agent. That is the server or, if there is none, every agent.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.network.state import NEVER, Network

# Reports and summaries are sent with these arguments.
REPORT_KIND = 0
FULL_BITS = 64
UNRELIABLE = False


class Summaries(NamedTuple):
    """Rows of counts and means with their dates. A row is one report, or a summary of several.

    Attributes:
        counts: A row's count for each arm.
        means: A row's mean for each arm.
        rounds: How many rounds had been played when the row was sent. It is NEVER for an agent
            whose report has not come.
        arrivals: How many rounds had been played when the row arrived.
        sizes: How many agents' reports the row summarises.
    """

    counts: Ints
    means: Floats
    rounds: Ints
    arrivals: Ints
    sizes: Ints

    def of_run(self, run: int) -> "Summaries":
        """Return views of one run's rows, from arrays whose first axis is the run."""
        return Summaries(*(array[run] for array in self))


def no_summaries(*shape: int) -> Summaries:
    """Return summaries that are all zero. `shape` is that of the counts, with the arms last."""
    rows_shape = shape[:-1]
    return Summaries(
        counts=np.zeros(shape, np.int64),
        means=np.zeros(shape),
        rounds=np.zeros(rows_shape, np.int64),
        arrivals=np.zeros(rows_shape, np.int64),
        sizes=np.zeros(rows_shape, np.int64),
    )


@dataclass(frozen=True, eq=False)
class Relay:
    """One run's broadcast over a network. Its arrays are views of the simulation's.

    Attributes:
        network: The network that carries the reports and the summaries.
        period: The rounds between broadcasts, or 0 if agents report on demand.
        clock: The run's clock.
        reports: Which agents have asked to report after this round.
        held: Which arms each agent holds.
        counts: Each agent's own counts, which are what it reports.
        means: Each agent's own means.
        broadcast_counts: The counts that the server last sent.
        broadcast_means: The means that the server last sent.
        reported: The server's table of N reports or, with no server, one such table for each
            agent, one after another.
        heard: The newest summary that each agent has.
        first_arrivals: The rounds in which the server first heard from each agent, in increasing
            order. The places that are not yet filled hold a round beyond any horizon.
    """

    network: Network
    period: int
    clock: Ints
    reports: Bools
    held: Bools
    counts: Ints
    means: Floats
    broadcast_counts: Ints
    broadcast_means: Floats
    reported: Summaries
    heard: Summaries
    first_arrivals: Ints


@inner_kernel
def summarise_reports(relay: Relay, first_row: int, counts: Ints, means: Floats) -> None:
    """Write the summary of one table of reports into `counts` and `means`.

    The table is the N rows of `relay.reported` from `first_row` on. An arm's summary leaves out the
    agents that have not been heard from, and those that do not hold the arm.
    """
    reported = relay.reported
    n_agents, n_arms = relay.held.shape
    for arm in range(n_arms):
        largest_count = 0
        sum_of_means = 0.0
        n_holders = 0
        for origin in range(n_agents):
            row = first_row + origin
            if reported.rounds[row] != NEVER and relay.held[origin, arm]:
                largest_count = max(largest_count, reported.counts[row, arm])
                sum_of_means += reported.means[row, arm]
                n_holders += 1
        counts[arm] = largest_count
        means[arm] = sum_of_means / max(1, n_holders)
