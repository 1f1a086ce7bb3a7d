"""The functions that make the views which need an optional dependency.

This module imports without PettingZoo and Stable-Baselines3. If one is missing, the function that
needs it says which extra to install.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from fmab_gym._utils.lazy import require_extra

if TYPE_CHECKING:
    from fmab_gym.envs.parallel import FMABParallelEnv
    from fmab_gym.envs.sb3 import AgentSlotsVecEnv


def parallel_env(**options: Any) -> "FMABParallelEnv":
    """Make FMAB-v0 as a PettingZoo parallel env.

    Agent `agent_i` gets row i of FMAB-v0's observation, in which a scalar has shape (1,), and its
    own share of the reward. It acts in `Discrete(M)` or, with reports on demand, in
    `MultiDiscrete([M, 2])`. Its info has the newest `broadcast` that has reached it, and its last
    info also has its own shares of `regret`, `uploads` and `total_regret`.

    Args:
        **options: The options of FMAB-v0. See `help("fmab_gym.envs.single.FMABEnv")`.

    Returns:
        The env, which has not been reset yet.

    Raises:
        FMABError: If an option is unknown or invalid, or the `pettingzoo` extra is not installed.

    Examples:
        >>> import fmab_gym
        >>> env = fmab_gym.parallel_env(n_agents=2, n_arms=3)
        >>> observations, infos = env.reset(seed=0)
        >>> observations, rewards, *_ = env.step({"agent_0": 0, "agent_1": 2})
        >>> observations["agent_1"]["counts"].tolist()
        [1, 1, 2]
    """
    require_extra("pettingzoo", "pettingzoo")
    from fmab_gym.envs.parallel import FMABParallelEnv

    return FMABParallelEnv(**options)


def sb3_vec_env(
    n_envs: int = 1,
    *,
    seed: int | None = None,
    hold: int | str = 1,
    reward_scale: float = 1.0,
    stagger: bool = False,
    critic_truth: bool = False,
    features: Any = None,
    options: Callable[[Any], Mapping[str, Any]] | None = None,
    **env_options: Any,
) -> "AgentSlotsVecEnv":
    """Make a Stable-Baselines3 `VecEnv` in which one network learns to play every agent.

    It has a slot for each agent of each env, and Stable-Baselines3 takes each slot for an env. Slot
    `env * N + agent` observes that agent's features, and picks its arm from `Discrete(M)`. With
    reports on demand it picks from `MultiDiscrete([M, 2])`: also whether to report when the hold
    ends. Its reward is the agent's own share of `signal`, summed over the rounds of the step. Its
    last info has the agent's shares of `regret`, `uploads` and `total_regret`.

    Args:
        n_envs: The number of envs, each of which has N slots.
        seed: The seed from which the episodes' seeds are drawn. A model's own `seed` also sets it.
        hold: The number of rounds that an action lasts, which must divide the horizon. With
            "growing" it is a quarter of the arm's count, and at least 1. A step then lasts until an
            env's first hold ends, and the actions of slots that still hold are ignored.
        reward_scale: A factor by which every reward is multiplied.
        stagger: Whether to cut the first episodes short, so that later ones end at different times.
        critic_truth: Whether to make the observation a Dict of `arms` (the features) and `truth`
            (each arm's true gap, and the share of time left). Only a critic may read `truth`, which
            is zero on a board.
        features: 1 or 2, for that version of `arm_features`, or a `function(rows, problem)` that
            returns an array for each row. The default is 2 with growing holds or reports on demand,
            and otherwise 1.
        options: A function from a NumPy generator to a dict of env options, which is called for
            each episode. Its options override `env_options`, but must not change N or M.
        **env_options: The options of FMAB-v0. See `help("fmab_gym.envs.single.FMABEnv")`.

    Returns:
        A `VecEnv` with `n_envs * N` slots.

    Raises:
        FMABError: If an argument or an option is invalid, if the agents would get no broadcast, or
            if the `sb3` extra is not installed.

    Examples:
        >>> import fmab_gym
        >>> env = fmab_gym.sb3_vec_env(2, n_agents=3, n_arms=4, seed=0)
        >>> env.reset().shape  # There are 6 slots, 4 arms and 7 features.
        (6, 4, 7)
    """
    require_extra("sb3", "stable_baselines3")
    from fmab_gym.envs.sb3 import AgentSlotsVecEnv

    return AgentSlotsVecEnv(
        n_envs=n_envs,
        seed=seed,
        hold=hold,
        reward_scale=reward_scale,
        stagger=stagger,
        critic_truth=critic_truth,
        features=features,
        draw_options=options,
        options=env_options,
    )
