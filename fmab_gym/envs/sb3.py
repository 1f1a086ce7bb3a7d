"""The Stable-Baselines3 view, in which one network plays every agent."""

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
from fmab_gym.envs import features as built_in
from fmab_gym.envs.features import GROWING
from fmab_gym.envs.learners import Learner, calling_learner
from fmab_gym.envs.own_features import apply_features, signature_of
from fmab_gym.envs.rows import as_rows
from fmab_gym.envs.single import EpisodeError
from fmab_gym.envs.slots import Player, Slots
from fmab_gym.envs.training_record import Recorder, label_space, start_recording
from fmab_gym.options.setting import Setting, make_setting
from fmab_gym.problem.definition import Problem, period_of
from fmab_gym.problem.faults import has_broadcast
from fmab_gym.simulation.actions import ArmSubstitution, check_actions, split_reports
from fmab_gym.simulation.simulation import Simulation

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class AgentSlotsVecEnv(VecEnv):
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
        if not (draw_options is None or callable(draw_options)):
            raise FMABError("options must be a function from a generator to a dict of env options")
        self._env_options, self._draw_options, self.render_mode = options, draw_options, None
        self._setting = setting = self._drawn_setting(np.random.default_rng(0))
        self.problem = problem = setting.problem  # an example, if options are drawn
        self.hold: Any = hold
        if isinstance(hold, str):
            validate.choice("hold", hold, [GROWING])
        else:
            self.hold = validate.whole("hold", hold)
            if problem.horizon % self.hold and not draw_options:
                raise FMABError(f"hold={hold} must divide horizon={problem.horizon}")
        self._features: Any = features or (2 if hold == GROWING or not period_of(problem) else 1)
        if not callable(self._features) and self._features not in built_in.N_FEATURES:
            raise FMABError(f"features must be 1, 2 or a function, not {features!r:.60}")
        self._reward_scale = validate.positive("reward_scale", reward_scale)
        self._stagger, self._critic_truth = stagger, critic_truth
        n_envs = validate.whole("n_envs", n_envs)
        self._simulations = [Simulation(setting) for _ in range(n_envs)]
        self._player = Player(Slots(n_envs, problem.n_agents, problem.n_arms))
        self._slots, self._ends = self._player.slots, np.zeros(n_envs, np.int64)
        self.episode_seeds = [0] * n_envs
        self.seed(seed)

        self._substitution = ArmSubstitution()
        self._recorder: Recorder | None = None  # There is one once a model trains here.

        space, self._view = self._space_and_view()
        # A saved model keeps its space, so this tells a board which view the model is for.
        vars(space)["fmab_view"] = self._view
        label_space(space, problem, self.hold)
        actions: Any = spaces.Discrete(problem.n_arms)
        actions = actions if period_of(problem) else spaces.MultiDiscrete([problem.n_arms, 2])
        super().__init__(n_envs * problem.n_agents, space, actions)

    def _space_and_view(self) -> tuple[spaces.Space[Any], dict[str, Any]]:
        problem, bound = self.problem, built_in.FEATURE_BOUND
        view = {"features": self._features, "hold": self.hold, "n_agents": problem.n_agents}
        if callable(self._features):
            view["features"] = signature = signature_of(self._features, self._setting)
            parts = {"arms": spaces.Box(-_FLOAT32_MAX, _FLOAT32_MAX, signature.values.shape[1:])}
        else:
            shape = problem.n_arms, built_in.N_FEATURES[self._features]
            parts = {"arms": spaces.Box(-bound, bound, shape)}
        if self._critic_truth:
            parts["truth"] = spaces.Box(0, bound, (problem.n_arms, 2))
            if self._features == 2 and self._setting.signal == "regret":
                view["reward_per_unit"] = self._reward_scale * built_in.facts_of(problem).unit
        if problem.arm_sets is not None:
            parts["action_mask"] = spaces.Box(0, 1, (problem.n_arms,))
        return spaces.Dict(dict(parts)) if len(parts) > 1 else parts["arms"], view

    def _drawn_setting(self, rng: np.random.Generator) -> Setting:
        drawn = self._draw_options(rng) if self._draw_options else {}
        if not isinstance(drawn, Mapping):
            raise FMABError(f"options must return a dict of env options, not {drawn!r:.60}")
        setting = make_setting(**self._env_options | dict(drawn))
        if not has_broadcast(setting.problem):
            raise FMABError('with no server the slots hear nothing, unless sync_period="on-demand"')
        return setting

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._rng = np.random.default_rng(None if seed is None else check_seed(seed))
        return [seed] * self._slots.arms.size

    def reset(self) -> Any:
        for env in range(len(self._ends)):
            self._restart(env)
        if self._stagger:
            rounds = 1 if self.hold == GROWING else self.hold
            steps = self._rng.integers(1, np.maximum(1, self._ends // rounds) + 1)
            self._ends = np.minimum(self._ends, rounds * steps)
        observation = self._observe()
        if self._recorder:
            self._recorder.note(_slot_of(observation, 0), is_step=False)
        if learner := calling_learner():
            self._start_recording(learner, _slot_of(observation, 0))
        return observation

    def _start_recording(self, learner: Learner, observation: Any) -> None:
        """Begin the record of a model's training, unless no board could play that model."""
        if hasattr(learner.model.policy, "lstm_actor"):
            require_steps_of_its_own(self.hold, self.problem.n_agents)
        problems = [simulation.setting.problem for simulation in self._simulations]
        self._recorder = start_recording(learner, problems[0], observation, self._view)
        if self._recorder:
            for problem in problems:
                self._recorder.note_episode(problem)

    def step_async(self, actions: Array) -> None:
        if not self._ends.all():
            raise EpisodeError("no episode has started: call reset first")
        slots = self._slots
        reports: Any = False
        if not period_of(self.problem):
            actions, reports = (part[:, 0] for part in split_reports(actions, (self.num_envs, 1)))
            reports = reports.reshape(slots.arms.shape)
        arms = check_actions(actions, (self.num_envs,), self.problem.n_arms).reshape(
            slots.arms.shape
        )
        is_free = slots.hold_ends <= slots.time  # the others' actions are ignored
        if self.problem.arm_sets is not None:
            arms = self._substitution(arms, slots.held, is_free)
        counts = np.take_along_axis(slots.counts, arms[..., None], -1)[..., 0]
        rounds = built_in.growing_hold(counts) if self.hold == GROWING else self.hold
        for kept, new in (
            (slots.arms, arms),
            (slots.reports, reports),
            (slots.hold_ends, slots.time + rounds),
        ):
            np.copyto(kept, new, where=is_free)

    def step_wait(self) -> tuple[Any, Array, Array, list[dict[str, Any]]]:
        slots, n_agents = self._slots, self.problem.n_agents
        slots.rewards[:], stops = 0, np.minimum(slots.hold_ends.min(axis=1), self._ends)
        for env, stop in enumerate(stops.tolist()):
            self._player.play(env, self._simulations[env], stop)
        observation, ended = self._observe(), stops >= self._ends
        rewards = (self._reward_scale * slots.rewards.ravel()).astype(np.float32)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for env in np.flatnonzero(ended).tolist():
            simulation = self._simulations[env]
            for agent, totals in enumerate(simulation.totals_by_agent()):
                slot = env * n_agents + agent
                infos[slot] = totals | {
                    "terminal_observation": _slot_of(observation, slot),
                    "TimeLimit.truncated": bool(stops[env] < simulation.setting.problem.horizon),
                }
            self._restart(env)
            if self._recorder:
                self._recorder.note_episode(self._simulations[env].setting.problem)
        observation = self._observe() if ended.any() else observation
        if self._recorder:
            self._recorder.note(_slot_of(observation, 0), is_step=True)
        return observation, rewards, ended.repeat(n_agents), infos

    def _restart(self, env: int) -> None:
        if self._draw_options:
            setting = self._drawn_setting(self._rng)
            if _spaces_of(setting.problem) != _spaces_of(self.problem):
                raise FMABError(
                    "options must give every episode the same numbers of agents and arms, and "
                    "arm sets or reports on demand to all or to none"
                )
            self._simulations[env] = Simulation(setting)
        simulation, self.episode_seeds[env] = self._simulations[env], unlisted_seed(self._rng)
        self._ends[env] = simulation.start(self.episode_seeds[env]).problem.horizon
        self._player.seat(env, simulation)

    def _observe(self) -> Any:
        slots, n_rows = self._slots, self._slots.arms.size
        parts: Observation = {"action_mask": slots.held.reshape(n_rows, -1).astype(np.float32)}
        if callable(self._features):
            arms = np.concatenate([self._own_features(each) for each in self._simulations])
        else:
            keys = "counts", "broadcast_counts", "broadcast_means", "time"
            rows: Observation = {key: getattr(slots, key).reshape(n_rows, -1) for key in keys}
            arms = built_in.encode(rows | parts, slots.facts.reshape(n_rows, -1), self._features)
        parts["arms"] = arms
        if self._critic_truth:
            unit, horizon = slots.facts[..., :1], slots.facts[..., 1:2]
            truth = np.empty((*slots.gaps.shape, 2), np.float32)
            gaps = np.log1p(slots.gaps / np.where(unit > 0, unit, 1))
            truth[..., 0] = np.minimum(gaps, built_in.FEATURE_BOUND)
            truth[..., 1] = 1 - slots.time[..., None] / horizon
            parts["truth"] = truth.reshape(n_rows, -1, 2)
        space = self.observation_space
        return (
            {key: parts[key] for key in space} if isinstance(space, spaces.Dict) else parts["arms"]
        )

    def _own_features(self, simulation: Simulation) -> Array:
        return apply_features(
            self._features, as_rows(*simulation.observe()), simulation.instances[0].problem
        )

    def action_masks(self) -> Array:
        """As sb3-contrib's MaskablePPO takes them."""
        held = self._slots.held.reshape(self.num_envs, -1)
        return np.pad(
            held, ((0, 0), (0, 0 if period_of(self.problem) else 2)), constant_values=True
        )

    def close(self) -> None:
        """There is nothing to release."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise FMABError("the slots are no envs of their own: give options to sb3_vec_env instead")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name != "action_masks":
            raise FMABError("the slots are no envs of their own, and have only action_masks")
        return list(self.action_masks()[list(self._get_indices(indices))])

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def require_steps_of_its_own(hold: int | str, n_agents: int) -> None:
    """Raise an error if a recurrent model's steps, and so its memory, would depend on others."""
    if hold == GROWING and n_agents > 1:
        raise FMABError(
            'under hold="growing" a recurrent model steps whenever another agent\'s hold ends, '
            "which no agent can know: train it with holds of one length, or with one agent"
        )


def _spaces_of(problem: Problem) -> tuple[Any, ...]:
    return problem.n_agents, problem.n_arms, problem.arm_sets is None, period_of(problem) == 0


def _slot_of(observation: Any, slot: int) -> Any:
    if isinstance(observation, dict):
        return {key: value[slot].copy() for key, value in observation.items()}
    return observation[slot].copy()
