"""The native vector env behind `gym.make_vec("FMAB-v0")`."""

from collections.abc import Sequence
from typing import Any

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


class FMABVectorEnv(VectorEnv[Observation, Array, Array]):
    """Copies of FMAB-v0 stepped in one compiled call, with `SyncVectorEnv`'s trajectories.

    `autoreset_mode` is one of Gymnasium's. By default the step after an env's episode has ended
    ignores its actions and resets it. With `AutoresetMode.SAME_STEP` the episode's last step resets
    the env, and its info has `final_obs` and `final_info`.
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
            validate.choice("autoreset_mode", autoreset_mode, [m.value for m in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        setting = make_setting(**options)
        self.num_envs = validate.whole("num_envs", num_envs)
        self._time_limit = np.inf
        if max_episode_steps not in (None, -1):  # gym.make's two ways to say "no limit"
            self._time_limit = validate.whole("max_episode_steps", max_episode_steps)
        self._simulation = Simulation(setting, self.num_envs, substitution=ArmSubstitution())
        self.problems = [setting.problem] * self.num_envs
        self.single_observation_space = spaces.observation_space(
            setting.problem, setting.shows_broadcast, obs_dtype=setting.obs_dtype
        )
        self.single_action_space = spaces.action_space(setting.problem)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._generators = [np_random() for _ in range(self.num_envs)]  # each with its seed
        self._ended: Bools | None = None

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(seed for _, seed in self._generators)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, Info]:
        """`options={"reset_mask": mask}` resets only some of the envs."""
        options = dict(options or {})
        chosen = self._mask(options.pop("reset_mask", None))
        refuse_reset_options(options)
        self._restart(chosen, self._seeds(seed))
        self._ended = ~chosen if self._ended is None else self._ended & ~chosen
        observation, info = self._observe()
        return observation, _vector_info(info, chosen)

    def step(self, actions: Array) -> tuple[Observation, Array, Array, Array, Info]:
        if self._ended is None:
            raise EpisodeError("no episode has started: call reset first")
        simulation, ended = self._simulation, self._ended
        if ended.any() and self.autoreset_mode == AutoresetMode.DISABLED:
            raise EpisodeError(
                f"the episode of env {ended.argmax()} has ended, and autoreset is disabled: call "
                'reset with options={"reset_mask": mask}'
            )
        if not ended.all():
            if ended.any() and np.shape(actions) == self.action_space.shape:
                actions, agents = np.array(actions), slice(self.problems[0].n_agents)
                actions[ended], actions[ended, agents] = (
                    0,
                    simulation.world.held[ended].argmax(axis=2),
                )
            simulation.step_all(spaces.as_arms(actions, self.problems[0]))
        self._restart(ended, [None] * self.num_envs)
        terminated = simulation.rounds >= self.problems[0].horizon
        truncated = simulation.rounds >= self._time_limit
        self._ended = terminated | truncated
        # Summed in agent order, as the single env does, so that the two agree to the last bit.
        rewards = simulation.world.signals.cumsum(axis=1)[:, -1]
        ending = self._totals(terminated)
        if self.autoreset_mode == AutoresetMode.SAME_STEP and self._ended.any():
            observation, info = self._reset_in_same_step(self._ended, ending)
        else:
            observation, info = self._observe()
            info = _vector_info(info, np.ones(self.num_envs, bool)) | ending
        return observation, rewards, terminated, truncated, info

    def action_masks(self) -> Array:
        """Return FMAB-v0's `action_masks()` for each env."""
        return spaces.flat_action_mask(self._simulation.world.held, self.problems[0])

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        runs = range(self.num_envs)
        return tuple(render_run(self._simulation, self.render_mode, run) for run in runs)

    @property
    def local_means(self) -> Floats:
        return read_only(self._simulation.world.local_means.copy())

    @property
    def regret(self) -> Floats:
        return np.array([self._simulation.regret(env).static for env in range(self.num_envs)])

    @property
    def dynamic_regret(self) -> Floats:
        return np.array([self._simulation.regret(env).dynamic for env in range(self.num_envs)])

    def _seeds(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if np.ndim(seed) == 0:
            return [check_seed(seed) + env for env in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise FMABError(f"got {len(seed)} seeds for {self.num_envs} envs")
        return [None if each is None else check_seed(each) for each in seed]

    def _mask(self, mask: Any) -> Bools:
        if mask is None:
            return np.ones(self.num_envs, bool)
        chosen: Bools = np.asarray(mask)
        if chosen.dtype != bool or chosen.shape != (self.num_envs,) or not chosen.any():
            raise FMABError(
                f"reset_mask must be {self.num_envs} booleans, at least one of them true"
            )
        if self._ended is None and not chosen.all():
            raise EpisodeError("no episode has started: the first reset must take every env")
        return chosen

    def _restart(self, chosen: Bools, seeds: Sequence[int | None]) -> None:
        for env in np.flatnonzero(chosen).tolist():
            if (seed := seeds[env]) is None:
                seed = unlisted_seed(self._generators[env][0])
            else:
                self._generators[env] = np_random(seed)
            self.problems[env] = self._simulation.start(seed, env).problem

    def _totals(self, terminated: Bools) -> Info:
        """Return what the last infos of the episodes that have reached the horizon have."""
        if not terminated.any():
            return {}
        totals = [self._simulation.totals(env) for env in range(self.num_envs)]
        columns = {key: np.array([each[key] for each in totals]) for key in totals[0]}
        return _vector_info(columns, terminated)

    def _reset_in_same_step(self, ended: Bools, totals: Info) -> tuple[Observation, Info]:
        """Reset the envs that have ended, and put their last observations and infos aside."""
        last_observation, last_info = self._observe()
        final_obs = np.full(self.num_envs, None)
        for env in np.flatnonzero(ended):
            final_obs[env] = {key: values[env] for key, values in last_observation.items()}
        self._restart(ended, [None] * self.num_envs)
        self._ended = np.zeros(self.num_envs, bool)
        observation, info = self._observe()
        # The reset has set these to 0, but like the team's reward they belong to the step.
        info["agent_rewards"] = last_info["agent_rewards"].copy()
        return observation, _vector_info(info, np.ones(self.num_envs, bool)) | {
            "final_obs": final_obs,
            "_final_obs": ended.copy(),
            "final_info": _vector_info(last_info, ended) | totals,
            "_final_info": ended.copy(),
        }

    def _observe(self) -> tuple[Observation, Info]:
        observation, info = self._simulation.observe_all()
        info["agent_rewards"] = self._simulation.world.signals.copy()
        return spaces.cast(observation, self._simulation.setting.obs_dtype), info


def _vector_info(info: Info, given: Bools) -> Info:
    """Gymnasium's layout: `_key` marks the envs that have `key`, and the others hold zeros."""
    laid_out: Info = {}
    for key, value in info.items():
        if isinstance(value, dict):
            value = _vector_info(value, given)
        else:
            value[~given] = 0
        laid_out |= {key: value, f"_{key}": given.copy()}
    return laid_out
