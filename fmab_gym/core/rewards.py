"""Rewards, compiled. A cell's k-th reward comes from the k-th draw of its stream."""

import math

from fmab_gym.arrays import Floats, Ints
from fmab_gym.compiled.jit import inner_kernel, rare_kernel
from fmab_gym.compiled.streams import draw, to_normal, to_uniform
from fmab_gym.core.world import World
from fmab_gym.problem.noise import BERNOULLI, EMPIRICAL, PARETO, STUDENT_T


@inner_kernel
def sample_gaussian(world: World, actions: Ints) -> None:
    keys, counts, local_means = world.keys, world.counts, world.local_means
    noise, present, rewards = world.noise, world.present, world.last_reward
    for agent in range(len(actions)):
        if present[agent]:
            cell = agent * keys.shape[1] + actions[agent]
            deviation = to_normal(draw(int(keys.flat[cell]), int(counts.flat[cell])))
            rewards[agent] = local_means.flat[cell] + noise[agent] * deviation


@rare_kernel
def sample_other(world: World, actions: Ints) -> None:
    for agent in range(len(actions)):
        if not world.present[agent]:
            continue
        arm = actions[agent]
        bits = draw(world.keys[agent, arm], world.counts[agent, arm])
        if world.family == BERNOULLI:
            reward = 1.0 if to_uniform(bits) < world.local_means[agent, arm] else 0.0
        elif world.family == EMPIRICAL:
            group = agent * len(world.arm_order) + world.arm_order[arm]
            start, stop = world.sample_starts[group], world.sample_starts[group + 1]
            reward = world.samples[start + int(to_uniform(bits) * (stop - start))]
            if len(world.shifts):
                reward += world.shifts[agent, arm]
        else:
            reward = world.local_means[agent, arm] + world.noise[agent] * _deviation(world, bits)
        world.last_reward[agent] = reward


@inner_kernel
def _deviation(world: World, bits: int) -> float:
    chance, shape = to_uniform(bits), world.shape
    if world.family == STUDENT_T:  # Bailey's polar method (1994)
        radius = math.sqrt((shape - 2) * math.expm1(-2 * math.log1p(-chance) / shape))
        return radius * math.cos(2 * math.pi * to_uniform(draw(bits, 0)))
    if world.family == PARETO:
        excess = math.expm1(-math.log1p(-chance) / shape)
        return ((shape - 1) * excess - 1) * math.sqrt((shape - 2) / shape)
    return _quantile(world.quantiles[0], world.quantiles[1], chance)


@inner_kernel
def _quantile(chances: Floats, values: Floats, chance: float) -> float:
    low, high = 0, len(chances) - 1
    if not chances[low] <= chance < chances[high]:
        return float(values[low if chance < chances[low] else high])
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if chances[middle] <= chance else (low, middle)
    share = (chance - chances[low]) / (chances[high] - chances[low])
    return float(values[low] + share * (values[high] - values[low]))
