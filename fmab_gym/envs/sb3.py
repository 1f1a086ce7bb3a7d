"""The Stable-Baselines3 view, in which one network plays every agent.

Each agent of each env is a slot, which Stable-Baselines3 takes for an env of its own. An action
starts a hold: the slot pulls that arm for some rounds. A step plays each env until the first of its
holds ends, so with growing holds the envs are at different rounds, and some slots are in mid-hold.

For example, two agents of an env start holds of 2 and 5 rounds. The step plays rounds 1 and 2. In
the next step the first agent starts a new hold, while the second agent's action is ignored.

Each env has its own `Simulation`, since `options` may give each episode a different setting.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.seeding import check_seed, unlisted_seed
from fmab_gym.arrays import Array, Observation
from fmab_gym.envs.features import (
    FEATURE_BOUND,
    GROWING,
    HORIZON_COLUMN,
    N_FEATURES,
    TRUTH_WIDTH,
    UNIT_COLUMN,
    encode,
    facts_of,
    growing_hold,
)
from fmab_gym.envs.learners import Learner, calling_learner
from fmab_gym.envs.own_features import apply_features, signature_of
from fmab_gym.envs.rows import as_rows
from fmab_gym.envs.single import EpisodeError
from fmab_gym.envs.slots import HoldPlayer, Slots
from fmab_gym.envs.training_record import Recorder, label_space, start_recording
from fmab_gym.options.setting import Setting, make_setting
from fmab_gym.problem.definition import Problem, period_of
from fmab_gym.problem.faults import has_broadcast
from fmab_gym.simulation.actions import ArmSubstitution, check_actions, split_reports
from fmab_gym.simulation.simulation import Simulation

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class AgentSlotsVecEnv(VecEnv):
    """A `VecEnv` with a slot for each agent of each env. Make it with `fmab_gym.sb3_vec_env`.

    That function describes the arguments. Its `options` is `draw_options` here, and its
    `env_options` is `options`.

    Attributes:
        problem: The envs' problem. If options are drawn for each episode, it is only an example.
        hold: The number of rounds that an action lasts, or "growing".
        episode_seeds: The seed of each env's current episode.
        render_mode: It is always None.
    """

    def __init__(
        self,
        n_envs: int,
        seed: int | None,
        hold: int | str,
        reward_scale: float,
        stagger: bool,
        critic_truth: bool,
        features: Any,
        draw_options: Callable[[np.random.Generator], Mapping[str, Any]] | None,
        options: dict[str, Any],
    ) -> None:
        if draw_options is not None and not callable(draw_options):
            raise FMABError("options must be a function from a generator to a dict of env options")
        self._env_options = options
        self._draw_options = draw_options
        self._example_setting = self._draw_setting(np.random.default_rng(0))
        problem = self._example_setting.problem

        self.problem = problem
        self.render_mode = None
        self.hold: Any = self._checked_hold(hold)
        self._features = self._checked_features(features)
        self._reward_scale = validate.positive("reward_scale", reward_scale)
        self._stagger = stagger
        self._critic_truth = critic_truth

        n_envs = validate.whole("n_envs", n_envs)
        self._simulations = [Simulation(self._example_setting) for _ in range(n_envs)]
        self._slots = Slots(n_envs, problem.n_agents, problem.n_arms)
        self._player = HoldPlayer(self._slots)
        # This is the last round of each env's episode. It is 0 until the first reset.
        self._episode_ends = np.zeros(n_envs, np.int64)
        self.episode_seeds = [0] * n_envs
        self.seed(seed)

        self._substitution = ArmSubstitution()
        self._recorder: Recorder | None = None  # There is one once a model trains here.

        self._view = self._describe_view()
        observation_space = self._make_observation_space()
        # A saved model keeps its space, so this tells a board which view the model is for.
        vars(observation_space)["fmab_view"] = self._view
        label_space(observation_space, problem, self.hold)
        super().__init__(n_envs * problem.n_agents, observation_space, _slot_action_space(problem))

    def _draw_setting(self, rng: np.random.Generator) -> Setting:
        """Return an episode's setting: the fixed options, overridden by any that are drawn."""
        drawn = self._draw_options(rng) if self._draw_options else {}
        if not isinstance(drawn, Mapping):
            raise FMABError(f"options must return a dict of env options, not {drawn!r:.60}")
        options = self._env_options | dict(drawn)
        setting = make_setting(**options)
        if not has_broadcast(setting.problem):
            raise FMABError(
                "with no server there is no periodic broadcast for the slots to observe: give "
                'sync_period="on-demand", so that reports pass between neighbours'
            )
        return setting

    def _checked_hold(self, hold: int | str) -> int | str:
        """Return the `hold` argument, or raise if it is invalid."""
        if isinstance(hold, str):
            validate.choice("hold", hold, [GROWING])
            return hold
        rounds = validate.whole("hold", hold)
        horizon = self.problem.horizon
        if horizon % rounds != 0 and not self._draw_options:
            raise FMABError(f"hold={hold} must divide horizon={horizon}")
        return rounds

    def _checked_features(self, features: Any) -> Any:
        """Return the user's function or a version of the built-in features, or raise."""
        if not features:
            is_on_demand = not period_of(self.problem)
            return 2 if self.hold == GROWING or is_on_demand else 1
        if not callable(features) and features not in N_FEATURES:
            raise FMABError(f"features must be 1, 2 or a function, not {features!r:.60}")
        return features

    def _describe_view(self) -> dict[str, Any]:
        """Return what a board and `ArmPolicy` need to know of this env. Saved models keep it."""
        view = {"features": self._features, "hold": self.hold, "n_agents": self.problem.n_agents}
        if callable(self._features):
            view["features"] = signature_of(self._features, self._example_setting)
        # In this case ArmPolicy's critic can compute a value from the true gaps, given the scale.
        if self._critic_truth and self._features == 2 and self._example_setting.signal == "regret":
            view["reward_per_unit"] = self._reward_scale * facts_of(self.problem).unit
        return view

    def _make_observation_space(self) -> spaces.Space[Any]:
        """Return a slot's observation space: a Box of features, or a Dict if there is more."""
        n_arms = self.problem.n_arms
        if callable(self._features):
            signature = self._view["features"]
            arms = spaces.Box(-_FLOAT32_MAX, _FLOAT32_MAX, signature.values.shape[1:])
        else:
            arms = spaces.Box(-FEATURE_BOUND, FEATURE_BOUND, (n_arms, N_FEATURES[self._features]))

        parts: dict[str, spaces.Space[Any]] = {"arms": arms}
        if self._critic_truth:
            parts["truth"] = spaces.Box(0, FEATURE_BOUND, (n_arms, TRUTH_WIDTH))
        if self.problem.arm_sets is not None:
            parts["action_mask"] = spaces.Box(0, 1, (n_arms,))
        return spaces.Dict(parts) if len(parts) > 1 else arms

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the generator that draws the episodes' seeds and options.

        Args:
            seed: The seed, or None for an unpredictable one.

        Returns:
            That seed, once for each slot.

        Raises:
            FMABError: If the seed is invalid.
        """
        self._rng = np.random.default_rng(None if seed is None else check_seed(seed))
        n_slots = self._slots.arms.size
        return [seed] * n_slots

    def reset(self) -> Any:
        """Start an episode in every env.

        Returns:
            The observations, with a first axis for the slot.

        Raises:
            FMABError: If the drawn options are invalid, or if a recurrent model starts to learn
                with growing holds and several agents.
        """
        for env in range(len(self._simulations)):
            self._restart(env)
        if self._stagger:
            self._cut_episodes_short()
        observation = self._observe()

        if self._recorder:
            self._recorder.note_observation(_copy_of_slot(observation, slot=0), is_step=False)
        learner = calling_learner()
        if learner:
            self._start_recording(learner, _copy_of_slot(observation, slot=0))
        return observation

    def _cut_episodes_short(self) -> None:
        """Make each env's episode end after a random number of steps."""
        rounds_per_step = 1 if self.hold == GROWING else self.hold
        most_steps = np.maximum(1, self._episode_ends // rounds_per_step)
        steps = self._rng.integers(1, most_steps + 1)
        self._episode_ends = np.minimum(self._episode_ends, rounds_per_step * steps)

    def _start_recording(self, learner: Learner, observation: Any) -> None:
        """Begin the record of a model's training, or raise if no board could play that model."""
        is_recurrent = hasattr(learner.model.policy, "lstm_actor")
        if is_recurrent:
            check_recurrent_hold(self.hold, self.problem.n_agents)

        problems = [simulation.setting.problem for simulation in self._simulations]
        self._recorder = start_recording(learner, problems[0], observation, self._view)
        if self._recorder:
            for problem in problems:
                self._recorder.note_episode(problem)

    def step_async(self, actions: Array) -> None:
        """Start a new hold in each slot whose last hold has ended.

        Args:
            actions: An arm for each slot or, with reports on demand, an arm and whether to report.
                The actions of slots that still hold are ignored.

        Raises:
            FMABError: If an action is invalid, or if no episode has started.
        """
        if not self._episode_ends.all():
            raise EpisodeError("no episode has started: call reset first")
        slots = self._slots
        slots_shape = slots.arms.shape

        reports: Any = False
        if not period_of(self.problem):
            # A slot's action has the layout of a team of one agent.
            arm_column, report_column = split_reports(actions, (self.num_envs, 1))
            actions = arm_column[:, 0]
            reports = report_column.reshape(slots_shape)
        arms = check_actions(actions, (self.num_envs,), self.problem.n_arms).reshape(slots_shape)

        is_free = slots.hold_ends <= slots.time
        if self.problem.arm_sets is not None:
            arms = self._substitution(arms, slots.held, is_free)

        hold_lengths = self.hold
        if self.hold == GROWING:
            counts_of_arms = np.take_along_axis(slots.counts, arms[..., None], axis=-1)[..., 0]
            hold_lengths = growing_hold(counts_of_arms)

        np.copyto(slots.arms, arms, where=is_free)
        np.copyto(slots.reports, reports, where=is_free)
        np.copyto(slots.hold_ends, slots.time + hold_lengths, where=is_free)

    def step_wait(self) -> tuple[Any, Array, Array, list[dict[str, Any]]]:
        """Play each env until its first hold ends, and restart the envs whose episodes end.

        Returns:
            The slots' observations, their rewards, whether their episodes ended, and their infos.

        Raises:
            FMABError: If the options that are drawn for a new episode are invalid.
        """
        slots = self._slots
        slots.rewards[:] = 0
        last_rounds = np.minimum(slots.hold_ends.min(axis=1), self._episode_ends)
        for env, last_round in enumerate(last_rounds.tolist()):
            self._player.play(env, self._simulations[env], last_round)

        observation = self._observe()
        rewards = (self._reward_scale * slots.rewards.ravel()).astype(np.float32)
        ended = last_rounds >= self._episode_ends

        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for env in np.flatnonzero(ended).tolist():
            self._write_last_infos(env, observation, infos)
            self._restart(env)
            if self._recorder:
                self._recorder.note_episode(self._simulations[env].setting.problem)
        if ended.any():
            observation = self._observe()

        if self._recorder:
            self._recorder.note_observation(_copy_of_slot(observation, slot=0), is_step=True)
        return observation, rewards, ended.repeat(self.problem.n_agents), infos

    def _write_last_infos(self, env: int, observation: Any, infos: list[dict[str, Any]]) -> None:
        """Fill in the infos of the slots of an env whose episode has just ended."""
        simulation = self._simulations[env]
        was_cut_short = bool(self._episode_ends[env] < simulation.setting.problem.horizon)
        for agent, totals in enumerate(simulation.totals_by_agent()):
            slot = env * self.problem.n_agents + agent
            infos[slot] = totals | {
                "terminal_observation": _copy_of_slot(observation, slot),
                "TimeLimit.truncated": was_cut_short,
            }

    def _restart(self, env: int) -> None:
        """Start a new episode in one env, with new options if they are drawn."""
        if self._draw_options:
            setting = self._draw_setting(self._rng)
            if not _have_same_spaces(setting.problem, self.problem):
                raise FMABError(
                    "options must give every episode the same numbers of agents and arms, and "
                    "arm sets or reports on demand to all or to none"
                )
            self._simulations[env] = Simulation(setting)

        simulation = self._simulations[env]
        self.episode_seeds[env] = unlisted_seed(self._rng)
        instance = simulation.start(self.episode_seeds[env])
        self._episode_ends[env] = instance.problem.horizon
        self._player.load_episode(env, simulation)

    def _observe(self) -> Any:
        """Return all slots' observations, in the form of the observation space."""
        action_mask = self._slots.held.reshape(self.num_envs, -1).astype(np.float32)
        if callable(self._features):
            arms = self._users_features()
        else:
            arms = self._built_in_features(action_mask)

        space = self.observation_space
        if not isinstance(space, spaces.Dict):
            return arms
        parts: Observation = {"arms": arms, "action_mask": action_mask}
        if self._critic_truth:
            parts["truth"] = self._truth()
        return {key: parts[key] for key in space}

    def _built_in_features(self, action_mask: Array) -> Array:
        """Return the built-in features of all slots, in shape (slots, M, features)."""
        slots = self._slots
        n_slots = self.num_envs
        rows: Observation = {
            "counts": slots.counts.reshape(n_slots, -1),
            "broadcast_counts": slots.broadcast_counts.reshape(n_slots, -1),
            "broadcast_means": slots.broadcast_means.reshape(n_slots, -1),
            "time": slots.time.reshape(n_slots, -1),
            "action_mask": action_mask,
        }
        return encode(rows, slots.facts.reshape(n_slots, -1), version=self._features)

    def _users_features(self) -> Array:
        """Return the user's features of all slots. Each env has its own problem, and so a call."""
        features_by_env = []
        for simulation in self._simulations:
            rows = as_rows(*simulation.observe())
            problem = simulation.instances[0].problem
            features_by_env.append(apply_features(self._features, rows, problem))
        return np.concatenate(features_by_env)

    def _truth(self) -> Array:
        """Return what only a critic may see, in shape (slots, M, 2)."""
        slots = self._slots
        unit = slots.facts[..., UNIT_COLUMN, None]
        horizon = slots.facts[..., HORIZON_COLUMN, None]
        truth = np.empty((*slots.gaps.shape, TRUTH_WIDTH), np.float32)

        # log(1 + gap / u), where u is the features' unit, or 1 if there is no noise
        log_gaps = np.log1p(slots.gaps / np.where(unit > 0, unit, 1))
        truth[..., 0] = np.minimum(log_gaps, FEATURE_BOUND)
        # 1 - t / T
        truth[..., 1] = 1 - slots.time[..., None] / horizon
        return truth.reshape(self.num_envs, -1, TRUTH_WIDTH)

    def action_masks(self) -> Array:
        """Return which values each part of each slot's action may take, for MaskablePPO.

        Returns:
            A boolean row for each slot: the arms that its agent holds and then, with reports on
            demand, two true values.
        """
        held = self._slots.held.reshape(self.num_envs, -1)
        n_report_choices = 0 if period_of(self.problem) else 2
        report_masks = np.ones((self.num_envs, n_report_choices), bool)
        return np.concatenate([held, report_masks], axis=1)

    # `VecEnv` requires the remaining methods, which assume that each slot is an env object.

    def close(self) -> None:
        """Do nothing, since there is nothing to release."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return this object's own attribute, once for each of the given slots."""
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Raise `FMABError`, since a slot has no attributes of its own."""
        raise FMABError(
            "the slots are not separate envs, so they have no attributes to set: give options to "
            "sb3_vec_env instead"
        )

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Return the given slots' `action_masks`, or raise `FMABError` for any other method."""
        if method_name != "action_masks":
            raise FMABError(
                "the slots are not separate envs, so env_method can call only action_masks"
            )
        masks = self.action_masks()
        slots = list(self._get_indices(indices))
        return list(masks[slots])

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Return False for each of the given slots, since a slot cannot be wrapped."""
        return [False for _ in self._get_indices(indices)]


def check_recurrent_hold(hold: int | str, n_agents: int) -> None:
    """Raise if a recurrent model's steps, and so its memory, would depend on other agents."""
    if hold == GROWING and n_agents > 1:
        raise FMABError(
            'under hold="growing" a recurrent model steps whenever another agent\'s hold ends, '
            "which no agent can know: train it with holds of one length, or with one agent"
        )


def _slot_action_space(problem: Problem) -> spaces.Space[Any]:
    """Return the space of an arm or, with reports on demand, of an arm and whether to report."""
    if period_of(problem):
        return spaces.Discrete(problem.n_arms)
    return spaces.MultiDiscrete([problem.n_arms, 2])


def _have_same_spaces(first: Problem, second: Problem) -> bool:
    """Return whether a slot has the same observation and action spaces in both problems."""
    return (
        first.n_agents == second.n_agents
        and first.n_arms == second.n_arms
        and (first.arm_sets is None) == (second.arm_sets is None)
        and (period_of(first) == 0) == (period_of(second) == 0)
    )


def _copy_of_slot(observation: Any, slot: int) -> Any:
    """Return a copy of one slot's part of the observations."""
    if isinstance(observation, dict):
        return {key: values[slot].copy() for key, values in observation.items()}
    return observation[slot].copy()
