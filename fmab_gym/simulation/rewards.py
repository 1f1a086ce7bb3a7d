"""Drawing rewards, in compiled code.

Each cell has a stream of draws, and its k-th reward comes from the k-th draw. The cell's count of
pulls is therefore the index of its next draw, and all policies face the same rewards.
"""

import math

from fmab_gym._jit.jit import inner_kernel, rare_kernel
from fmab_gym.arrays import Floats
from fmab_gym.problem.noise import BERNOULLI, EMPIRICAL, GAUSSIAN, PARETO, STUDENT_T
from fmab_gym.simulation.world import World
from fmab_gym.streams import draw, to_normal, to_uniform


@inner_kernel
def gaussian_reward(world: World, agent: int, cell: int) -> float:
    """Return a cell's next reward, if the noise is Gaussian with one scale for each agent."""
    bits = draw(int(world.keys.flat[cell]), int(world.counts.flat[cell]))
    deviation = to_normal(bits)
    return float(world.local_means.flat[cell] + world.noise.flat[agent] * deviation)


@inner_kernel
def any_reward(world: World, agent: int, arm: int) -> float:
    """Return an agent's next reward from an arm, whatever the distribution."""
    bits = draw(world.keys[agent, arm], world.counts[agent, arm])
    mean = world.local_means[agent, arm]
    if world.family == BERNOULLI:
        return 1.0 if to_uniform(bits) < mean else 0.0

    if world.family == EMPIRICAL:
        # The observations are grouped by the cells of the user's table, whose arms are unshuffled.
        group = agent * len(world.arm_order) + world.arm_order[arm]
        start = world.sample_starts[group]
        n_samples = world.sample_starts[group + 1] - start
        sample = world.samples[start + int(to_uniform(bits) * n_samples)]
        if len(world.shifts):
            return float(sample + world.shifts[agent, arm])
        return float(sample)

    deviation = to_normal(bits) if world.family == GAUSSIAN else _non_gaussian_noise(world, bits)
    if world.cell_noise.size:
        return float(mean + world.cell_noise[agent, world.arm_order[arm]] * deviation)
    return float(mean + world.noise[agent] * deviation)


@rare_kernel
def _non_gaussian_noise(world: World, bits: int) -> float:
    """Turn a draw into Student's t, Pareto or tabulated noise with mean 0 and variance 1."""
    uniform = to_uniform(bits)
    shape = world.shape

    if world.family == STUDENT_T:
        # This is Bailey's polar method (1994), with df - 2 in place of df to give variance 1:
        # sqrt((df - 2) (U^(-2 / df) - 1)) cos(2 pi V).
        radius = math.sqrt((shape - 2) * math.expm1(-2 * math.log1p(-uniform) / shape))
        return radius * math.cos(2 * math.pi * to_uniform(draw(bits, 0)))

    if world.family == PARETO:
        # With shape a, the excess U^(-1 / a) - 1 has mean 1 / (a - 1) and variance
        # a / ((a - 1)^2 (a - 2)).
        excess = math.expm1(-math.log1p(-uniform) / shape)
        return ((shape - 1) * excess - 1) * math.sqrt((shape - 2) / shape)

    return _interpolate_quantile(world.quantiles[0], world.quantiles[1], uniform)


@inner_kernel
def _interpolate_quantile(probabilities: Floats, values: Floats, probability: float) -> float:
    """Interpolate linearly in a table of quantiles. Beyond an end, return that end's value."""
    low = 0
    high = len(probabilities) - 1
    if probability < probabilities[low]:
        return float(values[low])
    if probability >= probabilities[high]:
        return float(values[high])

    while high - low > 1:
        middle = (low + high) // 2
        if probabilities[middle] <= probability:
            low = middle
        else:
            high = middle
    fraction = (probability - probabilities[low]) / (probabilities[high] - probabilities[low])
    return float(values[low] + fraction * (values[high] - values[low]))
