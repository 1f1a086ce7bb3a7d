"""The state of a game, as plain numbers and arrays that compiled code can work on.

`make_world` allocates the state of several runs at once, with a first axis for the run, so that a
vector environment can copy all their observations in one step. `World.of_run` gives one run's view
of the same memory, which is what the kernels take.
"""

from dataclasses import dataclass, replace

import numpy as np

from fmab_gym._jit.sharing import share
from fmab_gym._jit.structs import ObjectList
from fmab_gym.arrays import Array, Bools, Floats, Ints
from fmab_gym.network.ledger import CLOCK_SIZE, new_ledger
from fmab_gym.options.setting import Setting
from fmab_gym.problem.faults import by_agent, skips_rounds
from fmab_gym.problem.objective import SIGNALS
from fmab_gym.simulation.actions import least_action

# These are the entries of `World.attendance_keys`.
ABSENCE_KEY, ACTIVITY_KEY = range(2)

# These arrays are the same for all runs, and so have no axis for the run.
_COMMON_ARRAYS = (
    "noise",
    "cell_noise",
    "quantiles",
    "samples",
    "sample_starts",
    "absence",
    "inactivity",
)


@dataclass(frozen=True, eq=False)
class World:
    """The state of one run, or of several. The shapes are one run's, with N agents and M arms.

    Attributes:
        family: The family of the rewards' distribution, from `fmab_gym.problem.noise`.
        shape: The degrees of freedom of Student's t noise, or the shape of Pareto noise.
        noise: The scale of each agent's noise (N).
        cell_noise: Each cell's scale, by unshuffled arm (N, M). Unless empty, it replaces `noise`.
        quantiles: The probabilities and the values of a tabulated distribution, as two rows.
        samples: The observed rewards that are resampled, grouped by cell.
        sample_starts: Where each cell's group of samples starts (N * M + 1).
        warm_start: Whether each agent gets one free sample of each arm that it holds.
        least_action: The lowest valid action, which is IDLE where that is allowed.
        signal: The kind of training signal, as an index into `SIGNALS`.
        upload_cost: What an upload takes from an agent's signal.
        has_arm_sets: Whether the problem limits the arms that an agent may pull.
        skips_rounds: Whether some agent may have no pull in some round.
        absence: Each agent's chance of being away for a block of rounds (N).
        inactivity: Each agent's chance of having no pull in a round (N).
        outage: The length of such a block.
        direct_period: The broadcast's period, or 0 if there is none or it goes over a network.
        arm_order: The column of the unshuffled means that each arm is (M).
        local_means: The means of the rewards (N, M). Those of a flipping liar are false.
        shifts: What is added to each resampled reward (N, M). It is empty without liars or samples.
        gaps: Each arm's gap on each agent's objective (N, M). It is 0 for a liar, and for an arm
            that is not held.
        best_means: The mean of each agent's best arm, on its objective (N).
        is_honest: Which agents are not liars (N).
        keys: The key of each cell's stream of rewards (N, M).
        attendance_keys: The keys from which absence and activity are drawn (2).
        held: Which arms each agent holds (N, M).
        holders: How many agents hold each arm (M).
        clock: The rounds played, the round of the last broadcast, and the segment.
        ledger: The counts of the broadcast's communication.
        present: Which agents are present in the coming round (N).
        active: Which agents are present and get to pull in it (N).
        reports: Which agents will report on demand after it (N).
        counts: Each agent's pulls of each arm (N, M).
        means: Each agent's sample mean of each arm (N, M).
        last_arm: The arm of each agent's last pull (N).
        last_reward: The reward of that pull (N).
        time: The rounds played, repeated for each agent as an observation has them (N).
        signals: Each agent's share of the last round's training signal (N).
        broadcast_counts: The counts of the server's last broadcast (M).
        broadcast_means: The means of that broadcast (M).
        pulled: Which arms have been pulled since the last direct broadcast (M).
        settled_counts: The counts when the means last changed (N, M). All the `settled_*` arrays
            are empty if the means never change.
        settled_regret: Each agent's dynamic regret up to that change (N).
        settled_best_pulls: Its pulls, up to then, of an arm that was best at the time (N).
        settled_losses: Its dynamic regret up to then, had it always pulled one arm (N, M).
    """

    # These come from the setting.
    family: int
    shape: float
    noise: Floats
    cell_noise: Floats
    quantiles: Floats
    samples: Floats
    sample_starts: Ints
    warm_start: bool
    least_action: int
    signal: int
    upload_cost: float
    has_arm_sets: bool
    skips_rounds: bool
    absence: Floats
    inactivity: Floats
    outage: int
    direct_period: int

    # These come from a run's seed and its instance.
    arm_order: Ints
    local_means: Floats
    shifts: Floats
    gaps: Floats
    best_means: Floats
    is_honest: Bools
    keys: Ints
    attendance_keys: Ints
    held: Bools
    holders: Ints

    # These change from round to round.
    clock: Ints
    ledger: Floats
    present: Bools
    active: Bools
    reports: Bools
    counts: Ints
    means: Floats
    last_arm: Ints
    last_reward: Floats
    time: Ints
    signals: Floats
    broadcast_counts: Ints
    broadcast_means: Floats
    pulled: Bools

    # These change when the means do.
    settled_counts: Ints
    settled_regret: Floats
    settled_best_pulls: Ints
    settled_losses: Floats

    def of_run(self, run: int) -> "World":
        """Return one run's world, whose arrays are views of this one's."""
        views = {}
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and name not in _COMMON_ARRAYS:
                views[name] = value[run]
        return replace(self, **views)


@dataclass(frozen=True, eq=False)
class Runs:
    """The worlds of several runs, in one object so that a kernel can take them all.

    Attributes:
        worlds: Each run's world.
    """

    worlds: list[World]


def make_world(setting: Setting, n_runs: int, direct_period: int) -> World:
    """Allocate the world of `n_runs` runs of a setting. No run is started yet."""
    problem = setting.problem
    n_agents = problem.n_agents
    n_arms = problem.n_arms
    # An array that this setting has no use for gets no rows.
    settled_rows = n_agents if problem.changes else 0
    shift_rows = n_agents if problem.liars and len(setting.source.samples) else 0

    def zeros(dtype: type, *shape: int) -> Array:
        return np.zeros((n_runs, *shape), dtype)

    return World(
        family=setting.law.family,
        shape=setting.law.shape,
        noise=by_agent(problem, "noise"),
        cell_noise=setting.source.deviations,
        quantiles=setting.law.quantiles,
        samples=setting.source.samples,
        sample_starts=setting.source.sample_starts,
        warm_start=problem.warm_start,
        least_action=least_action(problem),
        signal=SIGNALS.index(setting.signal),
        upload_cost=problem.upload_cost,
        has_arm_sets=problem.arm_sets is not None,
        skips_rounds=skips_rounds(problem),
        absence=by_agent(problem, "absence"),
        inactivity=1 - by_agent(problem, "activity"),
        outage=problem.outage,
        direct_period=direct_period,
        arm_order=np.tile(np.arange(n_arms), (n_runs, 1)),
        local_means=zeros(float, n_agents, n_arms),
        shifts=zeros(float, shift_rows, n_arms),
        gaps=zeros(float, n_agents, n_arms),
        best_means=zeros(float, n_agents),
        is_honest=zeros(bool, n_agents),
        keys=zeros(np.int64, n_agents, n_arms),
        attendance_keys=zeros(np.int64, 2),
        held=np.ones((n_runs, n_agents, n_arms), bool),
        holders=np.full((n_runs, n_arms), n_agents),
        clock=zeros(np.int64, CLOCK_SIZE),
        ledger=np.tile(new_ledger(), (n_runs, 1)),
        present=zeros(bool, n_agents),
        active=zeros(bool, n_agents),
        reports=zeros(bool, n_agents),
        counts=zeros(np.int64, n_agents, n_arms),
        means=zeros(float, n_agents, n_arms),
        last_arm=zeros(np.int64, n_agents),
        last_reward=zeros(float, n_agents),
        time=zeros(np.int64, n_agents),
        signals=zeros(float, n_agents),
        broadcast_counts=zeros(np.int64, n_arms),
        broadcast_means=zeros(float, n_arms),
        pulled=zeros(bool, n_arms),
        settled_counts=zeros(np.int64, settled_rows, n_arms),
        settled_regret=zeros(float, settled_rows),
        settled_best_pulls=zeros(np.int64, settled_rows),
        settled_losses=zeros(float, settled_rows, n_arms),
    )


def shared_runs(worlds: list[World]) -> Runs:
    """Return the worlds in the form that kernels take. Their arrays stay shared with Python."""
    return share(Runs(ObjectList(worlds)))
