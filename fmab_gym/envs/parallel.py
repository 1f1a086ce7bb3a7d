"""The PettingZoo view."""

from typing import Any

import numpy as np
from gymnasium.spaces import flatten, flatten_space
from pettingzoo import ParallelEnv

from fmab_gym._utils.errors import ActionError, shortlist
from fmab_gym.arrays import Info, Observation
from fmab_gym.envs.single import FMABEnv
from fmab_gym.envs.spaces import action_space, observation_space
from fmab_gym.problem.definition import Problem, period_of
from fmab_gym.problem.faults import has_broadcast


class FMABParallelEnv(ParallelEnv):  # type: ignore[misc]
    """Agent `agent_i` gets row i of the observation, its own share of the signal, and its own
    newest broadcast in its info. Its last info also has its own shares of `regret`, `uploads` and
    `total_regret`."""

    metadata = FMABEnv.metadata | {"name": "fmab_v0"}

    def __init__(self, **options: Any) -> None:
        self._env = FMABEnv(**options)
        self.render_mode = self._env.render_mode
        self.possible_agents = [f"agent_{agent}" for agent in range(self.problem.n_agents)]
        self.agents: list[str] = []
        setting = self._env._simulation.setting
        self.state_space = flatten_space(self._env.observation_space)
        self.observation_spaces = {
            agent: observation_space(self.problem, setting.shows_broadcast, True, setting.obs_dtype)
            for agent in self.possible_agents
        }
        self.action_spaces = {
            agent: action_space(self.problem, per_agent=True) for agent in self.possible_agents
        }

    @property
    def problem(self) -> Problem:
        return self._env.problem

    @property
    def regret(self) -> float:
        return self._env.regret

    @property
    def dynamic_regret(self) -> float:
        return self._env.dynamic_regret

    @property
    def local_means(self) -> Any:
        return self._env.local_means

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], dict[str, Info]]:
        # PettingZoo's API requires that unknown options are accepted.
        observation, _ = self._env.reset(seed=seed)
        self.agents = list(self.possible_agents)
        return self._split(observation)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        if self.agents and (odd := set(actions) ^ set(self.agents)):
            raise ActionError(f"give one action per agent; check {shortlist(sorted(odd, key=str))}")
        joint: Any = [actions[agent] for agent in self.agents]
        if self.agents and not period_of(self.problem):
            if any(np.shape(each) != (2,) for each in joint):
                raise ActionError("on demand, an agent's action is an arm and whether it reports")
            joint = np.transpose(joint).ravel()
        observation, _, ended, _, _ = self._env.step(joint)
        agents, self.agents = self.agents, [] if ended else self.agents
        observations, infos = self._split(observation)
        if ended:
            for agent, totals in zip(agents, self._env._simulation.totals_by_agent(), strict=True):
                infos[agent] |= totals
        rewards = dict(zip(agents, self._env._simulation.world.signals[0].tolist(), strict=True))
        truncations = dict.fromkeys(agents, False)
        return observations, rewards, dict.fromkeys(agents, ended), truncations, infos

    def state(self) -> Any:
        """All agents' observations, flattened, for a centralised critic. It holds no true mean."""
        self._env._require_reset()
        return flatten(self._env.observation_space, self._env._observe()[0])

    def render(self) -> Any:
        return self._env.render()

    def _split(self, observation: Observation) -> tuple[dict[str, Observation], dict[str, Info]]:
        observations, infos = {}, {}
        for row, agent in enumerate(self.possible_agents):
            # Copies, because a view's `base` would hold the other agents' rows.
            observations[agent] = {key: v[row].flatten() for key, v in observation.items()}
            heard = self._env._simulation.broadcast_of(row)
            infos[agent] = {"broadcast": heard} if has_broadcast(self.problem) else {}
        return observations, infos
