"""The rules of the game, compiled: pulls, broadcasts and regret."""

from typing import NamedTuple

from fmab_gym.arrays import Bools, Floats, Ints
from fmab_gym.compiled.jit import kernel, rare_kernel
from fmab_gym.compiled.streams import draw, to_normal, to_uniform
from fmab_gym.core.hints import never_inline, unsigned

DISTRIBUTIONS = ("gaussian", "bernoulli", "empirical")
GAUSSIAN, BERNOULLI, EMPIRICAL = range(3)
SIGNALS = ("global", "regret", "local")
GLOBAL, REGRET, LOCAL = range(3)
ROUND, BROADCAST_ROUND = range(2)


class World(NamedTuple):
    """B runs side by side, each of N agents and M arms."""

    distribution: int
    noise: float
    sync_period: int
    warm_start: bool
    signal: int
    samples: Floats  # observed rewards, grouped by cell
    sample_starts: Ints  # (N * M + 1) where each cell's group starts
    arm_order: Ints  # (B, M)
    local_means: Floats  # (B, N, M)
    gaps: Floats  # (B, N, M) on each agent's objective
    best_means: Floats  # (B, N)
    keys: Ints  # (B, N, M) of each cell's stream of rewards
    clock: Ints  # (B, 2) indexed by ROUND, BROADCAST_ROUND
    counts: Ints  # (B, N, M)
    means: Floats  # (B, N, M)
    last_arm: Ints  # (B, N)
    last_reward: Floats  # (B, N)
    time: Ints  # (B, N)
    signals: Floats  # (B, N) each agent's share of the training signal
    broadcast_counts: Ints  # (B, M)
    broadcast_means: Floats  # (B, M)
    pulled: Bools  # (B, M) since the last broadcast


@rare_kernel
def _sample_gaussian(
    keys: Ints, counts: Ints, local_means: Floats, noise: float, actions: Ints, rewards: Floats
) -> None:
    never_inline()
    for agent in range(len(actions)):
        cell = unsigned(agent * keys.shape[1] + actions[agent])
        deviation = to_normal(draw(int(keys.flat[cell]), int(counts.flat[cell])))
        rewards[agent] = local_means.flat[cell] + noise * deviation


@rare_kernel
def _sample_discrete(world: World, run: int, actions: Ints) -> None:
    for agent in range(len(actions)):
        arm = unsigned(actions[agent])
        chance = to_uniform(draw(world.keys[run, agent, arm], world.counts[run, agent, arm]))
        if world.distribution == BERNOULLI:
            world.last_reward[run, agent] = chance < world.local_means[run, agent, arm]
        else:
            group = agent * world.counts.shape[2] + world.arm_order[run, arm]
            start, stop = world.sample_starts[group], world.sample_starts[group + 1]
            world.last_reward[run, agent] = world.samples[start + int(chance * (stop - start))]


@rare_kernel
def _learn(
    counts: Ints, means: Floats, actions: Ints, rewards: Floats, last_arm: Ints, pulled: Bools
) -> None:
    never_inline()
    for agent in range(len(actions)):
        arm = unsigned(actions[agent])
        cell = unsigned(agent * counts.shape[1] + arm)
        count, mean = counts.flat[cell] + 1, means.flat[cell]
        counts.flat[cell], means.flat[cell] = count, mean + (rewards[agent] - mean) / count
        last_arm[agent], pulled[arm] = arm, True


@kernel
def _pull(world: World, run: int, actions: Ints) -> None:
    """A cell's k-th reward comes from the k-th draw of its stream."""
    counts, rewards = world.counts[run], world.last_reward[run]
    if world.distribution == GAUSSIAN:
        _sample_gaussian(
            world.keys[run], counts, world.local_means[run], world.noise, actions, rewards
        )
    else:
        _sample_discrete(world, run, actions)
    _learn(counts, world.means[run], actions, rewards, world.last_arm[run], world.pulled[run])


@kernel
def _broadcast(world: World, run: int) -> None:
    _, n_agents, n_arms = world.counts.shape
    for arm in range(n_arms):
        if world.pulled[run, arm]:
            largest, total = 0, 0.0
            for agent in range(n_agents):
                largest = max(largest, world.counts[run, agent, arm])
                total += world.means[run, agent, arm]
            world.broadcast_counts[run, arm] = largest
            world.broadcast_means[run, arm] = total / n_agents
            world.pulled[run, arm] = False
    world.clock[run, BROADCAST_ROUND] = world.clock[run, ROUND]


@rare_kernel
def start_run(world: World, run: int, key: int) -> None:
    _, n_agents, n_arms = world.counts.shape
    world.clock[run, ROUND] = 0
    for agent in range(n_agents):
        for arm in range(n_arms):
            world.counts[run, agent, arm], world.means[run, agent, arm] = 0, 0.0
            world.keys[run, agent, arm] = draw(key, agent * n_arms + arm)
    for arm in range(n_arms if world.warm_start else 0):
        world.last_arm[run][:] = arm
        _pull(world, run, world.last_arm[run])
    for agent in range(n_agents):
        world.last_arm[run, agent], world.last_reward[run, agent] = -1, 0.0
        world.time[run, agent], world.signals[run, agent] = 0, 0.0
    world.pulled[run][:] = True
    _broadcast(world, run)


@kernel
def all_in_range(actions: Ints, n_arms: int) -> bool:
    outside = 0
    for agent in range(len(actions)):
        outside |= actions[agent] | (n_arms - 1 - actions[agent])  # negative if out of range
    return outside >= 0


@kernel
def play_round(world: World, run: int, actions: Ints, broadcasts: bool) -> None:
    """Each agent pulls its arm, which must be in range; then the server speaks if it is due."""
    _pull(world, run, actions)
    world.clock[run, ROUND] += 1
    due = world.clock[run, BROADCAST_ROUND] + world.sync_period
    if broadcasts and world.clock[run, ROUND] == due:
        _broadcast(world, run)


@kernel
def repeat_silently(world: World, run: int, actions: Ints, rounds: int) -> None:
    """Count further pulls whose rewards nobody will look at."""
    for agent in range(len(actions)):
        world.counts[run, agent, actions[agent]] += rounds
    world.clock[run, ROUND] += rounds


@kernel
def step_runs(world: World, actions: Ints) -> float:
    """Play a round of every run and return the summed signal; NaN, unplayed, on a bad arm."""
    n_runs, n_agents, n_arms = world.counts.shape
    for run in range(n_runs):
        if not all_in_range(actions[run], n_arms):
            return float("nan")
    total = 0.0
    for run in range(n_runs):
        play_round(world, run, actions[run], True)
        for agent in range(n_agents):
            world.time[run, agent] = world.clock[run, ROUND]
            world.signals[run, agent] = _signal(world, run, agent, actions[run, agent])
            total += world.signals[run, agent]
    return total


@kernel
def _signal(world: World, run: int, agent: int, arm: int) -> float:
    signal: float = world.last_reward[run, agent]
    if world.signal == REGRET:
        signal = 0.0 - world.gaps[run, agent, arm]
    elif world.signal == GLOBAL:
        objective = world.best_means[run, agent] - world.gaps[run, agent, arm]
        signal += objective - world.local_means[run, agent, arm]
    return signal


@kernel
def tally_regret(world: World, run: int, by_agent: Floats) -> float:
    """sum over agents and arms of paid pulls x gap; each agent's share goes into `by_agent`."""
    _, n_agents, n_arms = world.counts.shape
    free_pulls = 1 if world.warm_start else 0
    total = 0.0
    for agent in range(n_agents):
        regret = 0.0
        for arm in range(n_arms):
            regret += (world.counts[run, agent, arm] - free_pulls) * world.gaps[run, agent, arm]
        by_agent[agent] = regret
        total += regret
    return total
