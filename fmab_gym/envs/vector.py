"""The native vector env behind `gym.make_vec("FMAB-v0")`.

One `Simulation` holds a run for each env, and one compiled call steps them all. This module adds
what Gymnasium's `SyncVectorEnv` would do around copies of FMAB-v0: it seeds each env, resets those
whose episodes have ended, and lays out the infos.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.seeding import check_seed, unlisted_seed
from fmab_gym.arrays import Array, Bools, Floats, Info, Observation, read_only
from fmab_gym.envs import spaces
from fmab_gym.envs.rendering import RENDER_MODES, render_run
from fmab_gym.envs.single import EpisodeError, FMABEnv, refuse_reset_options
from fmab_gym.options.setting import make_setting
from fmab_gym.simulation.actions import ArmSubstitution
from fmab_gym.simulation.simulation import Simulation

_NO_TIME_LIMIT = (None, -1)  # `gym.make` takes either of these for `max_episode_steps`.


class _SeededGenerator(NamedTuple):
    """The source of the seeds of one env's unseeded episodes.

    Attributes:
        rng: The generator.
        seed: The seed that the generator was made from.
    """

    rng: np.random.Generator
    seed: int


class FMABVectorEnv(VectorEnv[Observation, Array, Array]):
    """Copies of FMAB-v0 that are stepped in one compiled call, with `SyncVectorEnv`'s trajectories.

    Make it with `gym.make_vec("FMAB-v0", num_envs, **options)`. Actions, observations, rewards and
    infos are those of `FMABEnv`, with a first axis for the env. As in Gymnasium's own vector envs,
    `info["_key"]` marks the envs that have `info["key"]`.

    Args:
        num_envs: The number of envs.
        render_mode: What `render` returns for each env: "rgb_array", "ansi" or None.
        max_episode_steps: The number of rounds after which an episode is truncated. None and -1
            mean no limit.
        autoreset_mode: When an env whose episode has ended is reset. With "NextStep", the next step
            ignores its action and resets it. With "SameStep", the episode's last step resets it,
            and puts its last observation and info in `info["final_obs"]` and `info["final_info"]`.
            With "Disabled", you reset it. Gymnasium's `AutoresetMode` is accepted too.
        **options: The options of FMAB-v0. See `help("fmab_gym.envs.single.FMABEnv")`.

    Attributes:
        num_envs: The number of envs.
        problems: What a policy may know of each env's episode. Resets update this list in place.
        single_observation_space: The observation space of one env.
        single_action_space: The action space of one env.
        observation_space: The observation space of all envs together.
        action_space: The action space of all envs together.
        autoreset_mode: The mode, as an `AutoresetMode`.
        render_mode: The mode that the env was made with.
        metadata: FMAB-v0's metadata and the autoreset mode, for Gymnasium.

    Raises:
        FMABError: If an argument or an option is unknown or invalid.

    Examples:
        >>> import gymnasium as gym
        >>> import fmab_gym
        >>> envs = gym.make_vec("FMAB-v0", 8, n_agents=3, n_arms=4)
        >>> obs, info = envs.reset(seed=0)
        >>> obs, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
        >>> obs["counts"].shape, rewards.shape
        ((8, 3, 4), (8,))
    """

    metadata = FMABEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        if render_mode is not None:
            self.render_mode = validate.choice("render_mode", render_mode, RENDER_MODES)
        if not isinstance(autoreset_mode, AutoresetMode):
            mode_names = [mode.value for mode in AutoresetMode]
            validate.choice("autoreset_mode", autoreset_mode, mode_names)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}

        setting = make_setting(**options)
        self.num_envs = validate.whole("num_envs", num_envs)
        self._time_limit = np.inf
        if max_episode_steps not in _NO_TIME_LIMIT:
            self._time_limit = validate.whole("max_episode_steps", max_episode_steps)
        self._simulation = Simulation(setting, self.num_envs, substitution=ArmSubstitution())
        self.problems = [setting.problem] * self.num_envs

        self.single_observation_space = spaces.observation_space(
            setting.problem, setting.shows_broadcast, obs_dtype=setting.obs_dtype
        )
        self.single_action_space = spaces.action_space(setting.problem)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

        self._generators = [_SeededGenerator(*np_random()) for _ in range(self.num_envs)]
        # This marks the envs that are waiting to be reset. It is None until the first reset.
        self._ended: Bools | None = None

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        """The seed of each env's generator, which draws the seeds of its later episodes."""
        return tuple(generator.seed for generator in self._generators)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, Info]:
        """Start an episode in every env, or in some of them.

        Args:
            seed: A seed for each env, or one number, in which case env i gets `seed + i`. An env
                with None draws its seed from 2^63 upwards, where no board's seed lies.
            options: `{"reset_mask": mask}` resets only the envs that the boolean mask marks. The
                first reset must take them all.

        Returns:
            The observations of all envs, and the infos of those that were reset.

        Raises:
            FMABError: If a seed or the mask is invalid, or there is any other option.
        """
        options = dict(options or {})
        to_reset = self._checked_reset_mask(options.pop("reset_mask", None))
        refuse_reset_options(options)

        self._restart(to_reset, self._checked_seeds(seed))
        if self._ended is None:
            self._ended = ~to_reset
        else:
            self._ended = self._ended & ~to_reset

        observation, info = self._observe()
        return observation, _vector_info(info, to_reset)

    def step(self, actions: Array) -> tuple[Observation, Array, Array, Array, Info]:
        """Play one round in every env, and reset envs as `autoreset_mode` says.

        Args:
            actions: FMAB-v0's action for each env, in shape (envs, N), or (envs, 2 N) with reports
                on demand.

        Returns:
            The observations, the rewards, which envs have reached the horizon, which have reached
            `max_episode_steps`, and the infos.

        Raises:
            FMABError: If an action is invalid, if no episode has started, or if an episode has
                ended and autoreset is disabled.
        """
        if self._ended is None:
            raise EpisodeError("no episode has started: call reset first")
        simulation = self._simulation
        ended_before = self._ended
        if ended_before.any() and self.autoreset_mode == AutoresetMode.DISABLED:
            raise EpisodeError(
                f"the episode of env {ended_before.argmax()} has ended, and autoreset is disabled: "
                'call reset with options={"reset_mask": mask}'
            )

        # The compiled call steps every env. One that had ended is then reset, which undoes that.
        if not ended_before.all():
            if ended_before.any():
                actions = self._with_placeholder_actions(actions, ended_before)
            simulation.step_all(spaces.translate_idle(actions, self.problems[0]))
        self._restart(ended_before, seeds=[None] * self.num_envs)

        terminated = simulation.rounds >= self.problems[0].horizon
        truncated = simulation.rounds >= self._time_limit
        self._ended = terminated | truncated
        # The shares are summed in agent order, as in FMAB-v0, so the two agree to the last bit.
        rewards = simulation.world.signals.cumsum(axis=1)[:, -1]
        totals = self._totals(terminated)

        if self.autoreset_mode == AutoresetMode.SAME_STEP and self._ended.any():
            observation, info = self._reset_in_same_step(self._ended, totals)
        else:
            observation, info = self._observe()
            all_envs = np.ones(self.num_envs, bool)
            info = _vector_info(info, all_envs) | totals
        return observation, rewards, terminated, truncated, info

    def action_masks(self) -> Array:
        """Return which values each part of each env's action may take.

        Returns:
            A boolean array with a row for each env, which is that env's `FMABEnv.action_masks()`.
        """
        return spaces.flat_action_mask(self._simulation.world.held, self.problems[0])

    def render(self) -> tuple[Any, ...] | None:
        """Draw each env's pull counts and regret so far.

        Returns:
            An image or a string for each env, as `render_mode` says, or None if there is no mode.
        """
        if self.render_mode is None:
            return None
        envs = range(self.num_envs)
        return tuple(render_run(self._simulation, self.render_mode, env) for env in envs)

    @property
    def local_means(self) -> Floats:
        """The coming round's true means, in shape (envs, N, M). Policies must not read them."""
        return read_only(self._simulation.world.local_means.copy())

    @property
    def regret(self) -> Floats:
        """Each env's static regret so far, summed over its agents. Policies must not read it."""
        return np.array([self._simulation.regret(env).static for env in range(self.num_envs)])

    @property
    def dynamic_regret(self) -> Floats:
        """Each env's regret so far against each round's best arm. Policies must not read it."""
        return np.array([self._simulation.regret(env).dynamic for env in range(self.num_envs)])

    def _checked_seeds(self, seed: Any) -> list[int | None]:
        """Return a seed, or None, for each env, from the `seed` that `reset` was given."""
        if seed is None:
            return [None] * self.num_envs
        if np.ndim(seed) == 0:
            return [check_seed(seed) + env for env in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise FMABError(
                f"got {len(seed)} seeds for {self.num_envs} envs: give one seed, or one for each"
            )
        return [None if env_seed is None else check_seed(env_seed) for env_seed in seed]

    def _checked_reset_mask(self, mask: Any) -> Bools:
        """Return which envs to reset: those that the user's mask marks, or all if there is none."""
        if mask is None:
            return np.ones(self.num_envs, bool)
        to_reset: Bools = np.asarray(mask)
        if to_reset.dtype != bool or to_reset.shape != (self.num_envs,) or not to_reset.any():
            raise FMABError(
                f"reset_mask must be {self.num_envs} booleans, at least one of them true"
            )
        if self._ended is None and not to_reset.all():
            raise EpisodeError("no episode has started: the first reset must take every env")
        return to_reset

    def _with_placeholder_actions(self, actions: Array, ended: Bools) -> Array:
        """Return the actions with a valid one for each ended env, whose own action is ignored."""
        if np.shape(actions) != self.action_space.shape:
            return actions  # The simulation will raise the error that describes them.
        n_agents = self.problems[0].n_agents
        first_held_arms = self._simulation.world.held[ended].argmax(axis=2)
        actions = np.array(actions)
        actions[ended, :n_agents] = first_held_arms
        actions[ended, n_agents:] = 0  # On demand, nobody reports.
        return actions

    def _restart(self, to_reset: Bools, seeds: Sequence[int | None]) -> None:
        """Start an episode in each marked env. One whose seed is None draws a seed for it."""
        for env in np.flatnonzero(to_reset).tolist():
            seed = seeds[env]
            if seed is None:
                seed = unlisted_seed(self._generators[env].rng)
            else:
                self._generators[env] = _SeededGenerator(*np_random(seed))
            self.problems[env] = self._simulation.start(seed, env).problem

    def _totals(self, terminated: Bools) -> Info:
        """Return the regrets and uploads of the envs that have reached the horizon, as an info."""
        if not terminated.any():
            return {}
        totals_by_env = [self._simulation.totals(env) for env in range(self.num_envs)]
        columns = {}
        for key in totals_by_env[0]:
            columns[key] = np.array([totals[key] for totals in totals_by_env])
        return _vector_info(columns, terminated)

    def _reset_in_same_step(self, ended: Bools, totals: Info) -> tuple[Observation, Info]:
        """Reset the envs that have ended, and return the step's observation and info.

        Their last observations and infos go into the info, as `final_obs` and `final_info`.
        """
        last_observation, last_info = self._observe()
        final_obs = np.full(self.num_envs, None)
        for env in np.flatnonzero(ended):
            final_obs[env] = {key: values[env] for key, values in last_observation.items()}

        self._restart(ended, seeds=[None] * self.num_envs)
        self._ended = np.zeros(self.num_envs, bool)
        observation, info = self._observe()
        # The reset has set these to 0, but like the team's reward they belong to the step.
        info["agent_rewards"] = last_info["agent_rewards"].copy()

        all_envs = np.ones(self.num_envs, bool)
        info = _vector_info(info, all_envs)
        info["final_obs"] = final_obs
        info["_final_obs"] = ended.copy()
        info["final_info"] = _vector_info(last_info, ended) | totals
        info["_final_info"] = ended.copy()
        return observation, info

    def _observe(self) -> tuple[Observation, Info]:
        """Return all envs' observations and infos in new arrays, with no `_key` masks yet."""
        observation, info = self._simulation.observe_all()
        info["agent_rewards"] = self._simulation.world.signals.copy()
        return spaces.cast(observation, self._simulation.setting.obs_dtype), info


def _vector_info(info: Info, has_info: Bools) -> Info:
    """Return an info in Gymnasium's layout, in which `_key` marks the envs that have `key`.

    The values of the other envs are set to zero, in place.
    """
    laid_out: Info = {}
    for key, value in info.items():
        if isinstance(value, dict):
            laid_out[key] = _vector_info(value, has_info)
        else:
            value[~has_info] = 0
            laid_out[key] = value
        laid_out[f"_{key}"] = has_info.copy()
    return laid_out
