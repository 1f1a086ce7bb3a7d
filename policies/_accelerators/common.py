"""What the accelerators share.

They must draw as their definitions do. The draw behind an `Agent`'s `argmax`, `pick` and
`shared_index` is the one in a kernel's slot 0, and the other slots are the same for both.
"""

from typing import Any

from fmab_gym._jit.jit import inner_kernel
from fmab_gym.arrays import Floats, Ints
from fmab_gym.streams import draw
from policies.interface.compiled import CompiledPolicy
from policies.interface.draws import kernel_argmax
from policies.kernels import View, uniform


class Accelerator(CompiledPolicy):
    """It takes its constants from one agent of the definition, just reset."""

    _is_in_harness = True  # The zoo policy that it stands in for has checked the problem.

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        vars(self).update(
            communication=agent.communication, needs_warm_start=agent.needs_warm_start
        )


@inner_kernel
def argmax(view: View, agent: int, scores: Floats) -> int:
    """Return what `Agent.argmax` would, whose ties go by the draw in a kernel's slot 0."""
    return kernel_argmax(scores, draw(view.agents_key, agent))


@inner_kernel
def shared_argmax(view: View, scores: Floats) -> int:
    """Return what `Agent.shared_argmax` would."""
    return kernel_argmax(scores, view.shared_key)


@inner_kernel
def random_arm_below(view: View, agent: int, floors: Ints, margin: int) -> int:
    """Return the arm that `Agent.pick` would, of those with count + margin < floor; else -1."""
    counts = view.counts[agent]
    members = 0
    for arm in range(len(counts)):
        members += counts[arm] + margin < floors[arm]
    if members:
        skip = int(uniform(view, agent, 0) * members)
        for arm in range(len(counts)):
            if counts[arm] + margin < floors[arm]:
                if skip == 0:
                    return arm
                skip -= 1
    return -1


@inner_kernel
def news_batches(view: View) -> int:
    """How many arms have news for each agent: all at first, then the one that it last pulled."""
    return int(view.counts.shape[1]) if view.first else 1


@inner_kernel
def news_arm(view: View, batch: int, agent: int) -> int:
    return batch if view.first else int(view.last_arm[agent])
