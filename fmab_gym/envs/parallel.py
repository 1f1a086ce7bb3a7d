"""The PettingZoo view, which splits FMAB-v0's arrays into a dict with an item for each agent."""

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
    """FMAB-v0 as a PettingZoo parallel env. Make it with `fmab_gym.parallel_env`.

    Agent `agent_i` gets row i of FMAB-v0's observation, in which a scalar has shape (1,), and its
    own share of the reward. Its info has the newest `broadcast` that has reached it. Its last info
    also has its own shares of `regret`, `uploads` and `total_regret`.

    Args:
        **options: The options of FMAB-v0. See `help("fmab_gym.envs.single.FMABEnv")`.

    Attributes:
        possible_agents: The agents' names, from "agent_0" upwards.
        agents: The names of all agents during an episode, and an empty list outside one.
        observation_spaces: Each agent's observation space, by its name.
        action_spaces: Each agent's action space, by its name.
        state_space: The space of `state()`.
        render_mode: The mode that the env was made with.
        metadata: FMAB-v0's metadata and the env's name, for PettingZoo.

    Raises:
        FMABError: If an option is unknown or invalid.
    """

    metadata = FMABEnv.metadata | {"name": "fmab_v0"}

    def __init__(self, **options: Any) -> None:
        self._env = FMABEnv(**options)
        self.render_mode = self._env.render_mode
        self.possible_agents = [f"agent_{agent}" for agent in range(self.problem.n_agents)]
        self.agents: list[str] = []

        setting = self._env._simulation.setting
        self.state_space = flatten_space(self._env.observation_space)
        self.observation_spaces = {}
        self.action_spaces = {}
        for agent in self.possible_agents:
            self.observation_spaces[agent] = observation_space(
                self.problem, setting.shows_broadcast, per_agent=True, obs_dtype=setting.obs_dtype
            )
            self.action_spaces[agent] = action_space(self.problem, per_agent=True)

    @property
    def problem(self) -> Problem:
        """What a policy may know of the episode. Read it after `reset`."""
        return self._env.problem

    @property
    def regret(self) -> float:
        """The static regret so far, summed over the agents. Policies must not read it."""
        return self._env.regret

    @property
    def dynamic_regret(self) -> float:
        """The regret so far against each round's best arm. Policies must not read it."""
        return self._env.dynamic_regret

    @property
    def local_means(self) -> Any:
        """The true N x M means of the coming round's rewards. Policies must not read them."""
        return self._env.local_means

    def observation_space(self, agent: str) -> Any:
        """Return an agent's observation space.

        Args:
            agent: The agent's name.

        Returns:
            The space of one row of FMAB-v0's observation.
        """
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """Return an agent's action space.

        Args:
            agent: The agent's name.

        Returns:
            `Discrete(M)` or, with reports on demand, `MultiDiscrete([M, 2])`.
        """
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], dict[str, Info]]:
        """Start an episode.

        Args:
            seed: The seed of the instance, the graph, the rewards and the faults, or None.
            options: They are ignored, since PettingZoo requires that unknown options are accepted.

        Returns:
            The observations and the infos, each by the agent's name.

        Raises:
            FMABError: If the seed is invalid.
        """
        observation, _ = self._env.reset(seed=seed)
        self.agents = list(self.possible_agents)
        return self._split_by_agent(observation)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        """Play one round.

        Args:
            actions: Each agent's action, by its name: an arm or, with reports on demand, an arm and
                whether it reports.

        Returns:
            The observations, rewards, terminations, truncations and infos, each by agent's name.

        Raises:
            FMABError: If an action is missing or invalid, or if no episode is in progress.
        """
        agents = self.agents
        simulation = self._env._simulation
        observation, _, terminated, _, _ = self._env.step(self._joint_action(actions))

        observations, infos = self._split_by_agent(observation)
        if terminated:
            self.agents = []
            for agent, totals in zip(agents, simulation.totals_by_agent(), strict=True):
                infos[agent] |= totals

        rewards = dict(zip(agents, simulation.world.signals[0].tolist(), strict=True))
        terminations = dict.fromkeys(agents, terminated)
        truncations = dict.fromkeys(agents, False)
        return observations, rewards, terminations, truncations, infos

    def state(self) -> Any:
        """Return the state for a centralised critic.

        Returns:
            All agents' observations, flattened into one array. It holds no true mean.

        Raises:
            FMABError: If no episode has started.
        """
        self._env._require_reset()
        observation, _ = self._env._observe()
        return flatten(self._env.observation_space, observation)

    def render(self) -> Any:
        """Draw the pull counts and the regret so far.

        Returns:
            An image or a string, as `render_mode` says, or None if there is no mode.

        Raises:
            FMABError: If there is a render mode and no episode has started.
        """
        return self._env.render()

    def _joint_action(self, actions: dict[str, Any]) -> Any:
        """Return the agents' actions as FMAB-v0's one action."""
        if not self.agents:
            return []  # No episode is in progress, and FMAB-v0 will raise the error that says so.

        missing_or_unknown = set(actions) ^ set(self.agents)
        if missing_or_unknown:
            names = shortlist(sorted(missing_or_unknown, key=str))
            raise ActionError(f"some agents are missing or unknown ({names}): give one action each")

        ordered = [actions[agent] for agent in self.agents]
        if period_of(self.problem):
            return ordered
        if any(np.shape(action) != (2,) for action in ordered):
            raise ActionError(
                'with sync_period="on-demand", an agent\'s action must be a pair: an arm and '
                "whether it reports"
            )
        # FMAB-v0 takes all of the arms first, and then all of the reports.
        return np.transpose(ordered).ravel()

    def _split_by_agent(
        self, observation: Observation
    ) -> tuple[dict[str, Observation], dict[str, Info]]:
        """Return each agent's row of FMAB-v0's observation, and each agent's info."""
        observations = {}
        infos = {}
        for row, agent in enumerate(self.possible_agents):
            # `flatten` copies the row. A view's `base` would expose the other agents' rows.
            observations[agent] = {key: part[row].flatten() for key, part in observation.items()}
            broadcast = self._env._simulation.broadcast_of(row)
            infos[agent] = {"broadcast": broadcast} if has_broadcast(self.problem) else {}
        return observations, infos
