"""The state of one run's network: all messages between its agents and its server.

`sending` puts letters in, and `delivery` takes them out. A letter is one message's content; an
envelope takes it to one receiver, or to all in turn. Both are blocks of words in one pool.
"""

import numpy as np

from fmab_gym._jit.sharing import read_back, share
from fmab_gym._utils.seeding import stream_key
from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.network.attacks import Attacker
from fmab_gym.network.tape import Tape, new_tape
from fmab_gym.problem.definition import Problem
from fmab_gym.problem.faults import FIXED, choose_liars, delay_law

NOBODY = -2
MESSAGE_KEY, LINK_KEY = range(2)

# A letter's header. Its values follow, and then its integers.
USERS, SENDER, KIND, SENT, LUCK, N_VALUES, N_INTEGERS, N_BITS, IS_RELIABLE, CONTENT = range(10)
# An envelope.
NEXT, LETTER, TO, DUE, LEFT, STAGE, ENVELOPE_SIZE = range(7)
# Its stages: yet to leave; the same, with a fixed delay served; past its hazards; to be sent again.
NEW, WAITED, TRAVELLED, RETRY = range(4)
# What the sender is doing, which decides when its message can arrive.
TALKING, REPLYING, ACTING = range(3)

LOG_COLUMNS = ("sent", "arrived", "sender", "receiver", "kind", "scalars", "bits")
NEVER = -1

_LONGEST_CALENDAR = 4096
_CHANGING = (
    "round activity words retired is_being_read used n_waiting n_replies first last envelope "
    "cursor letter any_stuck log n_logged is_perfect has_heard_huge_lie links n_links"
).split()


class Network:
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
        n_agents, graph = problem.n_agents, problem.graph
        self.n_agents, self.horizon, self.is_complete = n_agents, problem.horizon, graph.is_complete
        self.has_server, self.has_graph = communication == "server", communication == "neighbours"
        self.starts, _, self.targets = graph.adjacency
        self.present, self.ledger, self.tape = present, ledger, tape
        self.round, self.activity, self.n_replies = 0, TALKING, 0

        self.loss, self.most_bits = problem.loss, problem.message_bits
        self.link_failure = problem.link_failure if self.has_graph else 0.0
        self.delay_law, self.least_delay, self.delay_spread = delay_law(problem.delay)
        self.is_perfect = not (self.loss or self.link_failure or problem.delay or problem.absence)
        self.is_hopeless = 1 in (
            self.loss,
            self.link_failure,
            problem.absence * (not problem.delay),
        )
        self.keys, self.is_liar = np.zeros(2, np.int64), np.zeros(n_agents, bool)
        self.reseed(problem, seed)
        self.garbles = problem.attack == "garble"
        self.has_liars, self.has_heard_huge_lie = problem.liars > 0, False
        self.attacker = Attacker(problem.attack if callable(problem.attack) else None)
        # Each sender's last round and how many letters it sent in it. The server's row is last.
        self.sent = np.zeros((n_agents + 1, 2), np.int64)
        # The messages, scalars and bits that each sends again in every round, in vain.
        self.stuck, self.any_stuck = np.zeros((n_agents + 1, 3)), False
        self.uploads = np.zeros((n_agents, 4), np.int64)  # these three are uploads.py's
        self.links, self.n_links = np.zeros((64, 2), np.int64), 0

        self.words, self.used = np.zeros(1024, np.int64), 1  # block 0 stands for none
        self.retired, self.is_being_read = np.zeros(1, np.int64), False
        self.free = np.zeros(64, np.int64)  # a list of spare blocks for each power of two
        reach = self.least_delay + (0 if self.delay_law == FIXED else int(8 * self.delay_spread))
        days = min(_LONGEST_CALENDAR, 2 << reach.bit_length())
        self.calendar = np.zeros((days, 2), np.int64)  # the first and last envelope, by round
        self.first = self.last = self.n_waiting = 0  # those due now; all that are on their way
        self.envelope = self.cursor = self.letter = 0  # what is being delivered

        self.keeps_log, self.n_logged = keeps_log, 0
        self.log = np.zeros(64 * len(LOG_COLUMNS) * keeps_log, np.int64)

    def reseed(self, problem: Problem, seed: int) -> None:
        self.keys[:] = stream_key(seed, "messages"), stream_key(seed, "links")
        self.is_liar[:] = choose_liars(problem, seed)


def open_network(
    problem: Problem,
    communication: str,
    seed: int,
    present: Bools,
    ledger: Floats,
    tape: Tape | None = None,
    keeps_log: bool = False,
) -> Network:
    """A network as kernels take it. The tape serves the policy check, and the log traces."""
    tape = tape or new_tape(problem.n_agents)
    return share(Network(problem, communication, seed, present, ledger, tape, keeps_log), _CHANGING)


def reopen_network(shared: Network, present: Bools, ledger: Floats) -> Network:
    """A copied network, joined to the copies of the arrays that it shares."""
    network = read_back(shared)
    network.present, network.ledger = present, ledger
    return share(network, _CHANGING)


def logged_messages(shared: Network) -> Ints:
    """A row of LOG_COLUMNS for each time that a message set out for a receiver."""
    network = read_back(shared)
    rows, words = [], network.words
    # A run may end with some on their way.
    for envelope in (network.first, *network.calendar[:, 0]):
        while envelope:
            letter = words[words[envelope + LETTER] :]
            if words[envelope + STAGE] != RETRY:  # which has not set out again
                rows += [words[envelope + LEFT], NEVER, letter[SENDER], words[envelope + TO]]
                rows += [letter[KIND], letter[N_VALUES] + letter[N_INTEGERS], letter[N_BITS]]
            envelope = words[envelope + NEXT]
    logged = network.log[: network.n_logged * len(LOG_COLUMNS)]
    return np.append(logged, np.array(rows, np.int64)).reshape(-1, len(LOG_COLUMNS))
