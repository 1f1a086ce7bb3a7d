"""The rules of the game, in compiled code: pulls, direct broadcasts, signals and regret.

In a round, each active agent pulls an arm and updates its count and mean. The clock then advances,
the next round's absences are drawn, and a direct broadcast follows if one is due. A broadcast that
goes over a network is the caller's to carry.

Three functions play rounds, from the most general to the fastest:

- `step` plays one round and works out the training signals. The environments use it.
- `play_rounds` repeats the same actions for some rounds, with no signals. The harness uses it.
- `repeat_silently` only adds to the counts, once no policy will look at a reward again.
"""

from typing import NamedTuple

from fmab_gym._jit.jit import entry_kernel, inner_kernel, own_kernel, rare_kernel
from fmab_gym.arrays import Floats, Ints
from fmab_gym.network.broadcast import charge_broadcast, summarise_arm
from fmab_gym.network.faults import draw_presence
from fmab_gym.network.ledger import PLAYED, SEGMENT, SPOKEN
from fmab_gym.network.relay import FULL_BITS
from fmab_gym.problem.definition import IDLE
from fmab_gym.problem.noise import GAUSSIAN
from fmab_gym.problem.objective import SIGNALS
from fmab_gym.simulation.rewards import any_reward, gaussian_reward
from fmab_gym.simulation.world import ABSENCE_KEY, ACTIVITY_KEY, Runs, World
from fmab_gym.streams import draw, to_normal

_GLOBAL_SIGNAL = SIGNALS.index("global")
_REGRET_SIGNAL = SIGNALS.index("regret")
_NO_ARM_YET = -1


@entry_kernel
def start_run(runs: Runs, run: int, key: int) -> None:
    """Put a run before its first round, with its rewards drawn from `key`.

    The true means must be in its world already, because the warm start pulls from them.
    """
    world = runs.worlds[run]
    n_agents, n_arms = world.counts.shape
    world.clock[PLAYED] = 0
    for cell in range(n_agents * n_arms):
        world.counts.flat[cell] = 0
        world.means.flat[cell] = 0.0
        world.keys.flat[cell] = draw(key, cell)

    # The warm start has the holders of each arm pull it once. `last_arm` serves as their actions.
    for arm in range(n_arms):
        world.pulled[arm] = True  # This has the first broadcast recompute every arm.
        for agent in range(n_agents):
            world.last_arm[agent] = arm
            world.active[agent] = world.held[agent, arm]
        if world.warm_start:
            _pull(world, world.last_arm)

    for agent in range(n_agents):
        world.last_arm[agent] = _NO_ARM_YET
        world.last_reward[agent] = 0.0
        world.time[agent] = 0
        world.signals[agent] = 0.0
        world.present[agent] = True
        world.active[agent] = True
        world.reports[agent] = False
    _update_broadcast(world)
    _draw_attendance(world)


@inner_kernel
def are_allowed(world: World, actions: Ints) -> bool:
    """Return whether every action is in range, and every active agent holds the arm it chose."""
    least_action = world.least_action
    last_arm = len(world.pulled) - 1
    for agent in range(len(actions)):
        if not least_action <= actions[agent] <= last_arm:
            return False

    if world.has_arm_sets:
        for agent in range(len(actions)):
            arm = actions[agent]
            if arm != IDLE and world.active[agent] and not world.held[agent, arm]:
                return False
    return True


@entry_kernel
def step_runs(runs: Runs, actions: Ints) -> float:
    """Play a round of every run, and return the sum of all the agents' signals.

    If any action is not allowed, play nothing and return NaN.
    """
    n_runs, n_agents = actions.shape
    for run in range(n_runs):
        if not are_allowed(runs.worlds[run], actions[run]):
            return float("nan")

    total = 0.0
    for run in range(n_runs):
        world = runs.worlds[run]
        step(world, actions[run])
        for agent in range(n_agents):
            total += world.signals[agent]
    return total


@inner_kernel
def step(world: World, actions: Ints) -> None:
    """Play one round of allowed actions, and fill in each agent's time and training signal."""
    _pull(world, actions)

    round_ = world.clock[PLAYED] + 1
    # Every agent makes one upload for a direct broadcast.
    upload_cost = world.upload_cost if round_ == _next_direct_broadcast(world) else 0.0
    for agent in range(len(actions)):
        world.time[agent] = round_
        world.signals[agent] = _signal(world, agent, actions[agent]) - upload_cost
    _end_round(world)


@inner_kernel
def play_rounds(world: World, actions: Ints, rounds: int) -> None:
    """Play the same allowed actions for some rounds. The signals are not filled in."""
    if rounds > 1 and _has_fast_path(world):
        # The last round is played in full, since it sets the last arm and reward. So is a round
        # that a broadcast follows.
        quiet_rounds = rounds - 1
        if world.direct_period:
            rounds_to_broadcast = _next_direct_broadcast(world) - world.clock[PLAYED]
            quiet_rounds = min(quiet_rounds, rounds_to_broadcast - 1)
        _pull_repeatedly(world, actions, quiet_rounds)
        rounds -= quiet_rounds

    for _ in range(rounds):
        _pull(world, actions)
        _end_round(world)


@entry_kernel
def repeat_silently(runs: Runs, actions: Ints, rounds: int) -> None:
    """Repeat actions in the first run in closed form, by counting pulls and drawing no rewards.

    Regret and communication stay exact, but the means go stale. It is valid only if no agent ever
    skips a round.
    """
    world = runs.worlds[0]
    for agent in range(len(actions)):
        if actions[agent] != IDLE:
            world.counts[agent, actions[agent]] += rounds
    world.clock[PLAYED] += rounds

    if world.direct_period:
        n_broadcasts = (world.clock[PLAYED] - world.clock[SPOKEN]) // world.direct_period
        world.clock[SPOKEN] += n_broadcasts * world.direct_period
        last = world.clock[SPOKEN]
        n_agents, n_arms = world.counts.shape
        charge_broadcast(world.ledger, last, n_broadcasts, n_agents, n_agents, n_arms, FULL_BITS)


@own_kernel(from_python=True, inline=False)
def tally_regret(runs: Runs, run: int, by_agent: Floats) -> tuple[float, float]:
    """Return a run's static and dynamic regret, and write each agent's static one to `by_agent`.

    The dynamic regret is against the best arm of each round. An agent's static regret is its
    dynamic one, less that of its best fixed arm over the same rounds. The two are equal until the
    means first change.
    """
    world = runs.worlds[run]
    counts = world.counts
    gaps = world.gaps
    n_agents, n_arms = counts.shape
    free_pulls = 1 if world.warm_start else 0

    static = 0.0
    dynamic = 0.0
    for agent in range(n_agents):
        if world.clock[SEGMENT] == 0:
            agent_regret = 0.0
            for arm in range(n_arms):
                agent_regret += (counts[agent, arm] - free_pulls) * gaps[agent, arm]
            best_fixed_regret = 0.0
        else:
            agent_regret = world.settled_regret[agent]
            pulls_in_segment = 0
            for arm in range(n_arms):
                pulls = counts[agent, arm] - world.settled_counts[agent, arm]
                agent_regret += pulls * gaps[agent, arm]
                pulls_in_segment += pulls

            best_fixed_regret = float("inf")
            for arm in range(n_arms):
                if world.held[agent, arm]:
                    loss = world.settled_losses[agent, arm] + pulls_in_segment * gaps[agent, arm]
                    best_fixed_regret = min(best_fixed_regret, loss)

        by_agent[agent] = agent_regret - best_fixed_regret
        static += by_agent[agent]
        dynamic += agent_regret
    return static, dynamic


@inner_kernel
def _has_fast_path(world: World) -> bool:
    """Return whether every agent pulls in every round, and has Gaussian noise of one scale."""
    may_not_pull = world.skips_rounds or world.least_action == IDLE
    return world.family == GAUSSIAN and world.cell_noise.size == 0 and not may_not_pull


@rare_kernel
def _pull(world: World, actions: Ints) -> None:
    """Draw each active agent's reward, and update its count and mean."""
    # In the warm start, an agent that does not hold the arm is inactive.
    may_be_uneven_start = world.has_arm_sets and world.clock[PLAYED] == 0
    if _has_fast_path(world) and not may_be_uneven_start:
        # The fast path is two tight loops, which test nothing about each agent.
        for agent in range(len(actions)):
            cell = agent * len(world.pulled) + actions[agent]
            world.last_reward[agent] = gaussian_reward(world, agent, cell)
        for agent in range(len(actions)):
            _record_pull(world, agent, actions[agent], world.last_reward[agent])
        return

    for agent in range(len(actions)):
        if not world.active[agent]:
            continue
        if actions[agent] == IDLE:
            world.last_arm[agent] = IDLE
            world.last_reward[agent] = 0.0
        else:
            world.last_reward[agent] = any_reward(world, agent, actions[agent])
            _record_pull(world, agent, actions[agent], world.last_reward[agent])


@inner_kernel
def _record_pull(world: World, agent: int, arm: int, reward: float) -> None:
    """Add a reward to an agent's count and running mean of an arm."""
    cell = agent * len(world.pulled) + arm
    count = world.counts.flat[cell] + 1
    mean = world.means.flat[cell]
    world.counts.flat[cell] = count
    world.means.flat[cell] = mean + (reward - mean) / count
    world.last_arm[agent] = arm
    world.pulled.flat[arm] = True


@inner_kernel
def _signal(world: World, agent: int, arm: int) -> float:
    """Return an agent's training signal for the pull that it has just made, before any costs."""
    signal: float = world.last_reward[agent]
    if arm == IDLE or not (world.active[agent] and world.is_honest[agent]):
        signal = 0.0
    elif world.signal == _REGRET_SIGNAL:
        signal = 0.0 - world.gaps[agent, arm]  # Unlike a minus sign, this never gives -0.0.
    elif world.signal == _GLOBAL_SIGNAL:
        # The reward keeps its noise, but is moved from the local mean to the objective's.
        objective_mean = world.best_means[agent] - world.gaps[agent, arm]
        signal += objective_mean - world.local_means[agent, arm]
    return signal


@inner_kernel
def _end_round(world: World) -> None:
    """Advance the clock, draw the next round's attendance, and broadcast if that is due."""
    world.clock[PLAYED] += 1
    played = world.clock[PLAYED]
    _draw_attendance(world)
    if played == _next_direct_broadcast(world):
        _update_broadcast(world)
        n_agents, n_arms = world.counts.shape
        n_broadcasts = 1
        charge_broadcast(world.ledger, played, n_broadcasts, n_agents, n_agents, n_arms, FULL_BITS)


@inner_kernel
def _next_direct_broadcast(world: World) -> int:
    """Return the round that the next direct broadcast follows, or a past round if there is none."""
    return int(world.clock[SPOKEN] + world.direct_period)


@rare_kernel
def _update_broadcast(world: World) -> None:
    """Broadcast directly, recomputing only the arms that were pulled since the last time."""
    for arm in range(len(world.pulled)):
        if world.pulled[arm]:
            count, mean = summarise_arm(world.counts, world.means, arm, world.holders[arm])
            world.broadcast_counts[arm] = count
            world.broadcast_means[arm] = mean
            world.pulled[arm] = False
    world.clock[SPOKEN] = world.clock[PLAYED]


@inner_kernel
def _draw_attendance(world: World) -> None:
    """Draw which agents are present in the coming round, and which of those get to pull."""
    if not world.skips_rounds:
        return
    played = world.clock[PLAYED]
    keys = world.attendance_keys
    if played % world.outage == 0:
        draw_presence(keys[ABSENCE_KEY], world.absence, played // world.outage, world.present)
    draw_presence(keys[ACTIVITY_KEY], world.inactivity, played, world.active)
    for agent in range(len(world.active)):
        world.active[agent] &= world.present[agent]


class _Cell(NamedTuple):
    """All that pulling a cell reads and writes, as numbers that can stay in registers.

    Attributes:
        flat_index: The cell's place in the world's N x M arrays.
        key: The key of its stream of rewards.
        true_mean: The mean of its rewards.
        noise: Their standard deviation.
        n_pulls: Its count so far.
        sample_mean: The mean of its rewards so far.
    """

    flat_index: int
    key: int
    true_mean: float
    noise: float
    n_pulls: int
    sample_mean: float


@rare_kernel
def _pull_repeatedly(world: World, actions: Ints, rounds: int) -> None:
    """Play rounds in which only the counts, the means and the clock change. Needs the fast path.

    Each update of a running mean has to wait for the division in the one before. The updates of
    different agents can overlap in the processor, so four agents are played at a time. If the last
    group has fewer, it repeats the last agent, whose copies all get the same result.
    """
    last_agent = len(actions) - 1
    for first_agent in range(0, len(actions), 4):
        a = _load_cell(world, actions, first_agent)
        b = _load_cell(world, actions, min(first_agent + 1, last_agent))
        c = _load_cell(world, actions, min(first_agent + 2, last_agent))
        d = _load_cell(world, actions, min(first_agent + 3, last_agent))
        for _ in range(rounds):
            a = _after_pull(a)
            b = _after_pull(b)
            c = _after_pull(c)
            d = _after_pull(d)
        for cell in (a, b, c, d):
            world.counts.flat[cell.flat_index] = cell.n_pulls
            world.means.flat[cell.flat_index] = cell.sample_mean
    world.clock[PLAYED] += rounds


@inner_kernel
def _load_cell(world: World, actions: Ints, agent: int) -> _Cell:
    """Return the state of the cell that an agent's action pulls."""
    flat_index = agent * len(world.pulled) + actions[agent]
    return _Cell(
        flat_index,
        int(world.keys.flat[flat_index]),
        world.local_means.flat[flat_index],
        world.noise[agent],
        int(world.counts.flat[flat_index]),
        world.means.flat[flat_index],
    )


@inner_kernel
def _after_pull(cell: _Cell) -> _Cell:
    """Return a cell's state after one more pull."""
    reward = cell.true_mean + cell.noise * to_normal(draw(cell.key, cell.n_pulls))
    n_pulls = cell.n_pulls + 1
    sample_mean = cell.sample_mean + (reward - cell.sample_mean) / n_pulls
    return _Cell(cell.flat_index, cell.key, cell.true_mean, cell.noise, n_pulls, sample_mean)
