"""What a team kernel is written with. See docs/writing-policies.md."""

from fmab_gym._jit.jit import inner_kernel, kernel
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats
from fmab_gym.streams import draw
from policies.interface.compiled import View
from policies.interface.draws import kernel_argmax, normal_in, spare_key, uniform_in

__all__ = [
    "View",
    "argmax",
    "commit",
    "kernel",
    "shared_argmax",
    "shared_normal",
    "shared_uniform",
    "uniform",
]


@inner_kernel
def uniform(view: View, agent: int, slot: int = 0) -> float:
    """An agent's own draw for this round: `policy.uniform(k)[agent, slot]` in plain Python."""
    return uniform_in(_key_of(view, agent), slot)


@inner_kernel
def shared_uniform(view: View, slot: int = 0) -> float:
    """A draw for this round that all agents share. Use each slot for one purpose."""
    return uniform_in(view.shared_key, slot)


@inner_kernel
def shared_normal(view: View, slot: int = 0) -> float:
    """The same, standard normal."""
    return normal_in(view.shared_key, slot)


@inner_kernel
def commit(view: View) -> None:
    """Keep this round's actions, in silence, to the horizon. The kernel is not called again."""
    view.committed[0] = True


@inner_kernel
def argmax(view: View, agent: int, scores: Floats) -> int:
    """Return the best score's position. Ties go by a draw of the agent's that no slot reaches."""
    return kernel_argmax(scores, spare_key(_key_of(view, agent)))


@inner_kernel
def shared_argmax(view: View, scores: Floats) -> int:
    """Return the best score's position. Ties go by a shared draw that no slot reaches."""
    return kernel_argmax(scores, spare_key(view.shared_key))


@inner_kernel
def _key_of(view: View, agent: int) -> int:
    if not 0 <= agent < len(view.counts):
        raise FMABError("agent must be from 0 to n_agents - 1")
    return draw(view.agents_key, agent)
