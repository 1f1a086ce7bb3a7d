"""What the kernel of a `CompiledPolicy` is written with.

A team kernel is a function `(state, view, actions)` that is marked with `@kernel`. It reads the
round's `View`, and writes an arm for each agent to `actions`. The other functions here can be
called only from inside a kernel. See docs/reference/team-policies.md.

Examples:
    >>> from policies import CompiledPolicy
    >>> from policies.kernels import argmax, kernel, uniform
    >>> @kernel
    ... def epsilon_greedy(state, view, actions):
    ...     n_agents, n_arms = view.means.shape
    ...     for agent in range(n_agents):
    ...         if uniform(view, agent, 0) < 0.1:
    ...             actions[agent] = int(uniform(view, agent, 1) * n_arms)
    ...         else:
    ...             actions[agent] = argmax(view, agent, view.means[agent])
    >>> class EpsilonGreedy(CompiledPolicy):
    ...     communication = "none"
    ...     choose = epsilon_greedy
"""

from fmab_gym._jit.jit import inner_kernel, kernel
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats
from fmab_gym.streams import draw
from policies.interface.compiled import HAS_COMMITTED, View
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
    """Return an agent's private uniform draw for this round.

    It is the number that a plain `Policy` gets as `self.uniform(k)[agent, slot]`.

    Args:
        view: The kernel's view.
        agent: The agent's index.
        slot: Which of the round's draws to return. A slot gives the same number throughout the
            round, so use each slot for one purpose.

    Returns:
        A number from [0, 1).

    Raises:
        FMABError: If there is no such agent, or `slot` is not a whole number of at least 0.
    """
    return uniform_in(_agent_key(view, agent), slot)


@inner_kernel
def shared_uniform(view: View, slot: int = 0) -> float:
    """Return a uniform draw for this round that all agents share.

    Args:
        view: The kernel's view.
        slot: Which of the round's shared draws to return. A slot gives the same number throughout
            the round, so use each slot for one purpose.

    Returns:
        A number from [0, 1).

    Raises:
        FMABError: If `slot` is not a whole number of at least 0.
    """
    return uniform_in(view.shared_key, slot)


@inner_kernel
def shared_normal(view: View, slot: int = 0) -> float:
    """Return a standard normal draw for this round that all agents share.

    Args:
        view: The kernel's view.
        slot: Which of the round's shared draws to return. These are the slots of `shared_uniform`
            too, so use each slot for one purpose.

    Returns:
        A number from the normal distribution with mean 0 and variance 1.

    Raises:
        FMABError: If `slot` is not a whole number of at least 0.
    """
    return normal_in(view.shared_key, slot)


@inner_kernel
def commit(view: View) -> None:
    """Keep this round's actions, in silence, to the horizon. The kernel is not called again.

    Args:
        view: The kernel's view.
    """
    view.committed[HAS_COMMITTED] = True


@inner_kernel
def argmax(view: View, agent: int, scores: Floats) -> int:
    """Return the position of the best score, and break ties by a private draw of the agent's.

    No slot of `uniform` gives that draw.

    Args:
        view: The kernel's view.
        agent: The agent's index.
        scores: A flat array of scores. NaN counts as the worst score.

    Returns:
        The position of a highest score.

    Raises:
        FMABError: If there is no such agent, or no score is a number.
    """
    return kernel_argmax(scores, spare_key(_agent_key(view, agent)))


@inner_kernel
def shared_argmax(view: View, scores: Floats) -> int:
    """Return the position of the best score, and break ties by a draw that all agents share.

    No slot of `shared_uniform` or `shared_normal` gives that draw.

    Args:
        view: The kernel's view.
        scores: A flat array of scores. NaN counts as the worst score.

    Returns:
        The position of a highest score.

    Raises:
        FMABError: If no score is a number.
    """
    return kernel_argmax(scores, spare_key(view.shared_key))


@inner_kernel
def _agent_key(view: View, agent: int) -> int:
    """Return the key of an agent's private draws in this round."""
    if not 0 <= agent < len(view.counts):
        raise FMABError("agent must be from 0 to n_agents - 1")
    return draw(view.agents_key, agent)
