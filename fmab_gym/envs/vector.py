"""The native vector env behind `gym.make_vec("FMAB-v0")`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from fmab_gym import validate
from fmab_gym.arrays import Array, Floats, Info, Observation, read_only
from fmab_gym.core.simulation import Simulation
from fmab_gym.envs import spaces
from fmab_gym.envs.rendering import RENDER_MODES, render_run
from fmab_gym.envs.single import EpisodeError, FMABEnv, refuse_reset_options
from fmab_gym.errors import FMABError
from fmab_gym.seeding import check_seed, unlisted_seed
from fmab_gym.setting import make_setting


class FMABVectorEnv(VectorEnv[Observation, Array, Array]):
    """Copies of FMAB-v0 stepped in one compiled call, with `SyncVectorEnv`'s trajectories.

    All episodes end together. The step after the end ignores its actions and resets.
    """

    metadata = FMABEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **options: Any) -> None:
        if render_mode is not None:
            self.render_mode = validate.choice("render_mode", render_mode, RENDER_MODES)
        setting = make_setting(**options)
        self.num_envs = validate.whole("num_envs", num_envs)
        self._simulation = Simulation(setting, self.num_envs)
        self.problems = [setting.problem] * self.num_envs
        self.single_observation_space = spaces.observation_space(
            setting.problem, setting.observe_broadcast
        )
        self.single_action_space = spaces.action_space(setting.problem)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._rngs = [np_random()[0] for _ in range(self.num_envs)]
        self._rounds_left: int | None = None

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, Info]:
        refuse_reset_options(options)
        for env, env_seed in enumerate(self._seeds(seed)):
            if env_seed is None:
                env_seed = unlisted_seed(self._rngs[env])
            else:
                self._rngs[env] = np_random(env_seed)[0]
            self.problems[env] = self._simulation.start(env_seed, env).problem
        self._rounds_left = self.problems[0].horizon
        return self._observe()

    def step(self, actions: Array) -> tuple[Observation, Array, Array, Array, Info]:
        if self._rounds_left is None:
            raise EpisodeError("no episode has started: call reset first")
        if self._rounds_left:
            self._simulation.step_all(actions)
            self._rounds_left -= 1
            observation, info = self._observe()
        else:
            observation, info = self.reset()
        terminated = np.full(self.num_envs, not self._rounds_left)
        if not self._rounds_left:
            info |= {"regret": self.regret, "_regret": terminated.copy()}
        # Summed in agent order, as the single env does, so that the two agree to the last bit.
        rewards = self._simulation.world.signals.cumsum(axis=1)[:, -1]
        return observation, rewards, terminated, np.zeros(self.num_envs, bool), info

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
        return np.array([self._simulation.regret(env)[0] for env in range(self.num_envs)])

    def _seeds(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if np.ndim(seed) == 0:
            return [check_seed(seed) + env for env in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise FMABError(f"got {len(seed)} seeds for {self.num_envs} envs")
        return [None if each is None else check_seed(each) for each in seed]

    def _observe(self) -> tuple[Observation, Info]:
        observation, info = self._simulation.observe_all()
        for level in (info["broadcast"], info):
            level.update({f"_{key}": np.ones(self.num_envs, bool) for key in level})
        return observation, info
