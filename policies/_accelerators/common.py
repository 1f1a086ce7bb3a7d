"""The accelerators' base class, and kernels that make an agent's choices for it.

An accelerator must draw exactly as its definition does. The draw behind an `Agent`'s `argmax`,
`pick` and `shared_index` is the one in a kernel's slot 0, and the other slots are the same for
both. The `argmax` of policies.kernels settles ties by another draw, so it is replaced here.
"""

from typing import Any

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from fmab_gym.streams import draw
from policies.interface.compiled import CompiledPolicy
from policies.interface.draws import kernel_argmax
from policies.kernels import View, uniform


class Accelerator(CompiledPolicy):
    """A team kernel that stands in for a zoo policy.

    Args:
        agent: One agent of the definition, just reset, from which the kernel takes its constants.
    """

    _is_in_harness = True  # The zoo policy that it stands in for has checked the problem.

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        # These are class variables, which the instance overrides to match its definition.
        vars(self).update(
            communication=agent.communication, needs_warm_start=agent.needs_warm_start
        )


@inner_kernel
def argmax(view: View, agent: int, scores: Floats) -> int:
    """Return what `Agent.argmax` would, whose ties go by the draw in a kernel's slot 0."""
    return kernel_argmax(scores, draw(view.agents_key, agent))


@inner_kernel
def shared_argmax(view: View, scores: Floats) -> int:
    """Return what `Agent.shared_argmax` would, whose ties go by the shared draw in slot 0."""
    return kernel_argmax(scores, view.shared_key)


@inner_kernel
def random_arm_below(view: View, agent: int, floors: Ints, margin: int) -> int:
    """Return the arm that `Agent.pick` would, of those with count + margin < floor, or else -1."""
    counts = view.counts[agent]
    n_below = 0
    for arm in range(len(counts)):
        if counts[arm] + margin < floors[arm]:
            n_below += 1
    if n_below == 0:
        return -1

    n_to_skip = int(uniform(view, agent, 0) * n_below)
    for arm in range(len(counts)):
        if counts[arm] + margin < floors[arm]:
            if n_to_skip == 0:
                return arm
            n_to_skip -= 1
    return -1


@inner_kernel
def n_changed_arms(view: View) -> int:
    """Return how many of each agent's arms have a new sample: all at first, and after that one."""
    return int(view.counts.shape[1]) if view.first else 1


@inner_kernel
def changed_arm(view: View, position: int, agent: int) -> int:
    """Return one of an agent's arms with a new sample, for a position below `n_changed_arms`."""
    return position if view.first else int(view.last_arm[agent])
