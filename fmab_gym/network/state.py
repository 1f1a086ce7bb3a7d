"""The state of one run's network: all the messages between its agents and its server.

`sending` puts messages in, and `delivery` takes them out. In between they are blocks of one pool of
words, as `layout` describes, and wait in the queues of `queues`.
"""

import numpy as np

from fmab_gym._jit.sharing import read_back, share
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.network.attacks import Attacker
from fmab_gym.network.layout import (
    DEPARTURE_ROUND,
    KIND,
    N_BITS,
    N_INTEGERS,
    N_VALUES,
    NEXT,
    NO_BLOCK,
    PAYLOAD,
    RETRY,
    SENDER,
    STAGE,
    TO,
)
from fmab_gym.network.tape import Tape, new_tape
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.faults import FIXED, DelayLaw, choose_liars, delay_law

NOBODY = -2  # This stands in for an agent's index where there is no agent, and no server either.
NEVER = -1  # This stands in for the round of something that has not happened.

# What the sender is doing decides when its message can arrive. See `sending._earliest_arrival`.
TALKING, REPLYING, ACTING = range(3)

# These are the entries of `Network.keys`.
MESSAGE_KEY, LINK_KEY = range(2)
# These are the columns of `Network.send_counts`.
LAST_SEND_ROUND, N_SENT = range(2)
# These are the columns of `Network.stuck`.
STUCK_MESSAGES, STUCK_SCALARS, STUCK_BITS = range(3)
# These are the columns of `Network.calendar`.
HEAD, TAIL = range(2)

LOG_COLUMNS = ("sent", "arrived", "sender", "receiver", "kind", "scalars", "bits")

_LONGEST_CALENDAR = 4096
# These arrays start small, and grow on demand.
_INITIAL_POOL_WORDS = 1024
_INITIAL_LINK_SLOTS = 64
_INITIAL_LOG_ROWS = 64

# Compiled code may assign only to these attributes of a `Network`.
_REASSIGNED = (
    "round activity n_replies is_perfect has_heard_huge_lie any_stuck links n_links pool pool_used "
    "retired_pool is_being_read first_due last_due n_waiting current_envelope cursor "
    "current_payload log n_logged"
).split()


class Network:
    """One run's messages, faults and counts. Kernels take it through `open_network`.

    An array with a row for each sender has the server's row last, where `SERVER` (-1) finds it.

    Attributes:
        n_agents: The number of agents.
        horizon: The last round. A message that is due after it is dropped.
        has_server: Whether messages pass between the agents and a server.
        has_graph: Whether messages pass along the graph's edges instead.
        is_complete: Whether the graph is complete, in which case no neighbours are listed.
        neighbours: Every agent's neighbours, agent after agent, each in increasing order.
        neighbour_starts: Where each agent's part of `neighbours` starts.
        present: Which agents are present in this round. The caller keeps it up to date.
        ledger: Where messages are charged.
        tape: Where the messages of the taped senders are recorded.
        round: The current round.
        activity: What the current sender is doing: TALKING, REPLYING or ACTING.
        n_replies: The replies to or from the server in this round, to detect an endless exchange.
        loss: The probability that a message is lost.
        link_failure: The probability that an edge is down in a round.
        max_bits: The most bits that a value is sent with.
        delay_law: The family of the delays' distribution.
        least_delay: The shortest delay.
        delay_spread: The `spread` of the `DelayLaw`, which is 0 for a fixed delay.
        is_perfect: Whether every message arrives, and with no delay.
        never_delivers: Whether it is certain that no message arrives.
        keys: The keys from which the faults of messages, and of links, are drawn.
        is_liar: Which agents are liars.
        has_liars: Whether any agent is a liar.
        garbles: Whether liars send garbage in place of their values.
        attacker: The user's function that rewrites liars' values, if there is one.
        has_heard_huge_lie: Whether a liar's value that does not fit 16 bits has arrived.
        send_counts: For each sender, the last round in which it sent, and how many messages.
        stuck: For each sender, the messages, scalars and bits that it resends in every round
            because they are reliable but can never arrive.
        any_stuck: Whether any message is stuck.
        uploads: Each agent's counts of uploads. See `uploads`.
        links: The hash table of the links that are in use. See `uploads`.
        n_links: The number of occupied slots in `links`.
        pool: The memory of all payloads and envelopes.
        pool_used: The length of the part of the pool that has been divided into blocks.
        free_blocks: For each size class, the head of a linked list of free blocks.
        is_being_read: Whether a receiver may have views of `pool`.
        retired_pool: An outgrown pool, which is kept alive for such views.
        calendar: The queues of the envelopes that are due in later rounds. See `queues`.
        first_due: The head of the queue of envelopes that are due now.
        last_due: The tail of that queue.
        n_waiting: The number of envelopes that are on their way, whenever they are due.
        current_envelope: The envelope that is being delivered.
        cursor: How many of that envelope's receivers have had their turn.
        current_payload: The payload that was last delivered.
        keeps_log: Whether each attempt at a delivery is logged, for a trace.
        log: Those attempts, as flattened rows of `LOG_COLUMNS`.
        n_logged: The number of rows in the log.
    """

    def __init__(
        self,
        problem: Problem,
        communication: str,
        seed: int,
        present: Bools,
        ledger: Floats,
        tape: Tape,
        keeps_log: bool,
    ) -> None:
        n_agents = problem.n_agents
        self.n_agents = n_agents
        self.horizon = problem.horizon
        self.has_server = communication == "server"
        self.has_graph = communication == "neighbours"
        self.is_complete = problem.graph.is_complete
        self.neighbour_starts, _, self.neighbours = problem.graph.adjacency

        self.present = present
        self.ledger = ledger
        self.tape = tape
        self.round = 0
        self.activity = TALKING
        self.n_replies = 0

        delays = delay_law(problem.delay)
        self.loss = problem.loss
        self.link_failure = problem.link_failure if self.has_graph else 0.0
        self.max_bits = problem.message_bits
        self.delay_law, self.least_delay, self.delay_spread = delays
        self.is_perfect = not (self.loss or self.link_failure or problem.delay or problem.absence)
        # With a delay, an absent receiver is only found out later, so messages must still travel.
        all_miss_at_once = problem.absence == 1 and not problem.delay
        self.never_delivers = bool(self.loss == 1 or self.link_failure == 1 or all_miss_at_once)

        self.keys = np.zeros(2, np.int64)
        self.is_liar = np.zeros(n_agents, bool)
        self.reseed(problem, seed)
        self.has_liars = problem.liars > 0
        self.garbles = problem.attack == "garble"
        self.attacker = Attacker(problem.attack if callable(problem.attack) else None)
        self.has_heard_huge_lie = False

        self.send_counts = np.zeros((n_agents + 1, 2), np.int64)
        self.stuck = np.zeros((n_agents + 1, 3))
        self.any_stuck = False
        self.uploads = np.zeros((n_agents, 4), np.int64)
        self.links = np.zeros((_INITIAL_LINK_SLOTS, 2), np.int64)
        self.n_links = 0

        self.pool = np.zeros(_INITIAL_POOL_WORDS, np.int64)
        self.pool_used = NO_BLOCK + 1
        self.free_blocks = np.zeros(64, np.int64)
        self.is_being_read = False
        self.retired_pool = np.zeros(1, np.int64)

        self.calendar = np.zeros((_calendar_length(delays), 2), np.int64)
        self.first_due = NO_BLOCK
        self.last_due = NO_BLOCK
        self.n_waiting = 0
        self.current_envelope = NO_BLOCK
        self.cursor = 0
        self.current_payload = NO_BLOCK

        log_rows = _INITIAL_LOG_ROWS if keeps_log else 0
        self.keeps_log = keeps_log
        self.log = np.zeros(log_rows * len(LOG_COLUMNS), np.int64)
        self.n_logged = 0

    def reseed(self, problem: Problem, seed: int) -> None:
        """Take the faults and the liars from this seed, in place, so that kernels see them too."""
        self.keys[MESSAGE_KEY] = stream_key(seed, "messages")
        self.keys[LINK_KEY] = stream_key(seed, "links")
        self.is_liar[:] = choose_liars(problem, seed)


def _calendar_length(delays: DelayLaw) -> int:
    """Return a number of buckets that is a power of two and, up to a limit, exceeds most delays."""
    long_delay = delays.least
    if delays.law != FIXED:
        long_delay += int(8 * delays.spread)
    return min(_LONGEST_CALENDAR, 2 << long_delay.bit_length())


def open_network(
    problem: Problem,
    communication: str,
    seed: int,
    present: Bools,
    ledger: Floats,
    tape: Tape | None = None,
    keeps_log: bool = False,
) -> Network:
    """Return a new network, in the form that kernels take.

    Args:
        problem: The problem, which has the graph and the rates of the faults.
        communication: Either "server" or "neighbours".
        seed: The run's seed, from which the faults and the liars are drawn.
        present: Which agents are present. The caller updates it in place for each round.
        ledger: Where to charge the messages.
        tape: Where to record what is sent, for the policy check.
        keeps_log: Whether to log each attempt at a delivery, for a trace.
    """
    if tape is None:
        tape = new_tape(problem.n_agents)
    network = Network(problem, communication, seed, present, ledger, tape, keeps_log)
    return share(network, _REASSIGNED)


def reopen_network(shared: Network, present: Bools, ledger: Floats) -> Network:
    """Reconnect a copied or unpickled network to the copies of the two arrays that it shares."""
    network = read_back(shared)
    network.present = present
    network.ledger = ledger
    return share(network, _REASSIGNED)


def logged_messages(shared: Network) -> Ints:
    """Return a row of `LOG_COLUMNS` for each time that a message set out for a receiver."""
    network = read_back(shared)
    width = len(LOG_COLUMNS)
    finished = network.log[: network.n_logged * width]
    unfinished = np.array(_rows_still_on_their_way(network), np.int64)
    return np.append(finished, unfinished).reshape(-1, width)


def _rows_still_on_their_way(network: Network) -> list[list[int]]:
    """Return a row of `LOG_COLUMNS` for each message that has set out but is still queued."""
    pool = network.pool
    rows = []
    for queue_head in (network.first_due, *network.calendar[:, HEAD]):
        envelope = queue_head
        while envelope != NO_BLOCK:
            # A retry that is still queued has not set out yet.
            if pool[envelope + STAGE] != RETRY:
                header = pool[pool[envelope + PAYLOAD] :]
                sent = pool[envelope + DEPARTURE_ROUND]
                receiver = pool[envelope + TO]
                scalars = header[N_VALUES] + header[N_INTEGERS]
                rows.append(
                    [sent, NEVER, header[SENDER], receiver, header[KIND], scalars, header[N_BITS]]
                )
            envelope = pool[envelope + NEXT]
    return rows
