"""One adapter that plays any Stable-Baselines3 model that was trained on one of our views.

`SB3Policy` is a batched policy, so it is given rows, each of which is one agent of one run. From
the model's spaces it works out which view the model was trained on, and it rebuilds that view's
observation from the rows:

    View         Trained on      The network's input
    "features"   sb3_vec_env     The features of one row
    "agent"      parallel_env    One row
    "joint"      FMAB-v0         The N rows of one run

A board calls `act` in every round, whereas a model's action may last for a hold of several rounds.
So the policy keeps each row's action, and runs the network only on the rows whose holds have ended.

A store recognises the policy by the names, the order and the values of its attributes. The modules
that need torch are imported only when a model is loaded, so this one imports without the extra.
"""

import copy
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.lazy import require_extra
from fmab_gym._utils.user_modules import load_attribute
from fmab_gym.arrays import Floats, Info, Ints, Observation
from fmab_gym.envs.features import GROWING, N_FEATURES, TRUTH_WIDTH, encode, facts_of, growing_hold
from fmab_gym.envs.own_features import Signature, apply_features
from fmab_gym.envs.spaces import observation_space
from fmab_gym.options.setting import checked_period
from fmab_gym.problem.definition import ON_DEMAND, Problem, period_of
from fmab_gym.problem.faults import link_faults
from fmab_gym.problem.objective import is_personal
from fmab_gym.simulation.actions import next_held
from policies.interface.arguments import constructor_arguments
from policies.interface.draws import sample_from_logits
from policies.interface.learned import LearnedFacts
from policies.interface.policy import MisfitError, Policy

if TYPE_CHECKING:
    from policies.learning.sb3_network import Scores

_FEATURES_VIEW = "features"
_AGENT_VIEW = "agent"
_JOINT_VIEW = "joint"

_ARM, _REPORT = range(2)  # These are the columns of a row's action.
# Arms that look alike differ only by rounding, which must not decide between them. So scores that
# are this close count as a tie, which the first arm wins.
_TIE_TOLERANCE = 1e-9
# A model may expect these parts where the problem has none. They are then filled with ones.
_PARTS_WITH_DEFAULTS = ("present", "action_mask")


class SB3Policy(Policy):
    """Plays a Stable-Baselines3 model, or its saved zip, as a policy.

    A zip is a pickle, and loading it runs whatever code it holds. Load only files that you trust.

    A model from `sb3_vec_env` or from the PettingZoo view is run for each agent apart. One from the
    plain env sees all agents' rows, so it is centralised and not ranked. The model keeps the
    schedule and the hold of its training, and is refused if it would get other observations than it
    did there. The policy plays a copy of the weights, which further training does not change.

    Args:
        model: A PPO, A2C, DQN, MaskablePPO or RecurrentPPO model, or the path of its zip.
        vec_normalize: The `VecNormalize` used in training, its saved file, or False if it left
            observations alone. Only a model that does not carry its own statistics needs it.
        deterministic: Whether to take the best-scored action. If not, actions are sampled with the
            run's own draws.
        features: The function that `sb3_vec_env` was given, if any, or "file.py:function".
        sync_period: A schedule for the broadcast, in place of the one that it was trained with.

    Attributes:
        deterministic: Whether it takes the best-scored action.
        sync_period: The schedule that it plays with, or None if it takes the scenario's.
        batched: It is True, since the network runs on the rows of many runs at once.

    Raises:
        FMABError: If the model cannot be loaded, if it was not trained on one of our views, if a
            wrapper changed its observations, if an argument does not agree with its training, or if
            the `sb3` extra is not installed.
    """

    batched = True

    def __init__(
        self,
        model: Any,
        vec_normalize: Any = None,
        deterministic: bool = True,
        features: Any = None,
        sync_period: int | str | None = None,
    ) -> None:
        require_extra("sb3", "stable_baselines3")
        from fmab_gym.envs.sb3 import check_recurrent_hold
        from policies.learning import sb3_files, sb3_training

        loaded = sb3_files.load_model(model)
        self._view = _view_of(loaded.space, loaded.module.action_space)
        self._choices = _choices_of_one_agent(self._view, loaded.space, loaded.module.action_space)
        training = sb3_training.training_of(loaded)
        self._features = _checked_features(training.features, features)
        self._wrappers = training.wrappers

        self._network, doubt = sb3_training.network_as_trained(loaded, vec_normalize)
        if self._network.is_recurrent:
            check_recurrent_hold(training.hold, training.n_agents)
        self._training = LearnedFacts(
            hold=training.hold,
            trained_periods=training.sync_periods,
            trained_horizons=training.horizons,
            can_sample=not self._network.is_dqn,
            doubt=doubt,
        )

        self._reads_truth = self._network.actor_reads_truth(self._has_reports)
        # A model hears the broadcast if its observation depends on it.
        self._hears = self._view == _FEATURES_VIEW or "broadcast_means" in loaded.space.spaces
        # `Policy` declares these two for the class, but here they depend on the model.
        vars(self)["communication"] = self._kind_of_communication()
        vars(self)["handles_arm_sets"] = "action_mask" in getattr(loaded.space, "spaces", ())
        # Only features of the user's own could mix rows, which the policy check looks for.
        self._needs_no_check = not callable(self._features)
        self._set_options(deterministic, sync_period)

        # A live model holds its env and logger, which can be neither copied nor sent to workers. So
        # the record of the constructor's arguments keeps only the names of such objects.
        args, kwargs = self._arguments
        plain_args = tuple(_plain_or_class_name(value) for value in args)
        plain_kwargs = {name: _plain_or_class_name(value) for name, value in kwargs.items()}
        self._arguments = (plain_args, plain_kwargs)

    def _kind_of_communication(self) -> str:
        """Return the policy's `communication`."""
        if self._hears or self._has_reports:
            return "broadcast"
        if self._view == _JOINT_VIEW:
            return "central"
        return "none"

    def _set_options(self, deterministic: bool, sync_period: Any) -> None:
        """Check and keep the two arguments that can change without loading the model again."""
        self.deterministic = validate.flag("deterministic", deterministic)
        if self._network.is_dqn and not deterministic:
            raise FMABError("a DQN has no distribution to sample from: leave deterministic true")

        trained_periods = self._training.trained_periods
        if sync_period is not None:
            self.sync_period = checked_period(sync_period)
        elif self._has_reports:
            self.sync_period = ON_DEMAND
        elif self._hears and len(trained_periods) == 1:
            self.sync_period = trained_periods[0]
        else:
            # A model that was trained on several periods, or on none, takes the scenario's.
            self.sync_period = None

        if self.sync_period and self.communication != "broadcast":
            raise FMABError(
                "this model does not observe the broadcast, so sync_period would have no effect: "
                "leave it out"
            )
        if self.sync_period == ON_DEMAND and not self._has_reports:
            raise FMABError(
                "this model has no action that reports, so it cannot play on demand: give it a "
                "sync_period that is a number of rounds"
            )

    def _copy_with(self, params: dict[str, Any]) -> Policy | None:
        """Return a copy with a new `deterministic` or `sync_period`, or None for other changes.

        The policy cannot simply be constructed again, since its recorded arguments keep only the
        names of a live model and its statistics.
        """
        if params.keys() - {"deterministic", "sync_period"}:
            return None
        copied = copy.copy(self)
        kwargs = constructor_arguments(self, defaults=False) | params
        copied._arguments = ((), kwargs)
        vars(copied).pop("params", None)  # The cached property is now out of date.
        copied._set_options(copied.params["deterministic"], copied.params["sync_period"])
        return copied

    @property
    def _learned(self) -> LearnedFacts:
        """How the model plays and was trained, for the board's notes."""
        return self._training._replace(is_sampled=not self.deterministic)

    @property
    def _sees_all_agents(self) -> bool:
        """Whether the model is centralised, even if it also uses the broadcast."""
        return self._view == _JOINT_VIEW

    @property
    def _has_reports(self) -> bool:
        """Whether the model's action includes whether to report."""
        return len(self._choices) > 1

    @property
    def _rows_per_input(self) -> int:
        """How many rows the network sees at once: one, or for a centralised model a whole team."""
        return self.problem.n_agents if self._view == _JOINT_VIEW else 1

    def _defining_values(self) -> dict[str, Any]:
        """Return the attributes by which a store recognises this policy.

        The network is replaced by its structure, its weights and its statistics, since it also
        holds hook numbers and generators, which differ each time that it loads.
        """
        module = self._network.module
        weights = list(module.state_dict().items())
        normalisation = self._network.normalisation
        statistics = (normalisation.moments(), normalisation.clip) if normalisation else None
        return vars(self) | {"_network": (repr(module), weights, statistics)}

    def concerns(self, problem: Problem) -> list[str]:
        """Return the ways in which the model, or its training, does not suit a problem.

        Args:
            problem: The problem that it is about to play.

        Returns:
            A sentence for each concern.

        Raises:
            MisfitError: If the model's spaces do not fit the problem. A board then skips it.
        """
        self._require_fit(problem)
        concerns = []
        if self._wrappers:
            concerns.append(
                f"it was trained under {' and '.join(self._wrappers)}, which a board leaves out"
            )
        if self._reads_truth:
            concerns.append(
                "its actor reads the `truth` of critic_truth, which is zero on a board: train "
                "ArmPolicy, or leave critic_truth out"
            )
        if self._view == _JOINT_VIEW:
            faults = link_faults(problem, "broadcast")
            if faults:
                concerns.append(f"it sees every agent at once, in spite of {' and '.join(faults)}")
        if self._features in N_FEATURES and is_personal(problem):
            concerns.append(
                "its features hold no local means, which the objective needs at alpha > 0 "
                "or with a matrix of weights"
            )
        if self._normalises_integers():
            concerns.append(
                "it was trained under VecNormalize on integer observations, which SB3 "
                'stores truncated (0.32 becomes 0): train it with obs_dtype="float32"'
            )
        return concerns

    def _normalises_integers(self) -> bool:
        """Return whether VecNormalize normalised a part of the observation that has integers."""
        network = self._network
        if self._view == _FEATURES_VIEW or not network.normalisation:
            return False
        return any(network.space[key].dtype.kind == "i" for key in network.normalisation.running)

    def _require_fit(self, problem: Problem) -> None:
        """Raise `MisfitError` if the model's spaces do not fit the problem."""
        if not self._fits(problem):
            raise MisfitError(
                f"the model's spaces don't fit: it was trained for {self._trained_for(problem)}, "
                f"and this problem has {problem.n_agents} agents x {problem.n_arms} arms"
            )

    def _fits(self, problem: Problem) -> bool:
        """Return whether the model can observe the problem, and its actions are valid there."""
        network = self._network
        if self._view == _FEATURES_VIEW:
            # VecNormalize has statistics for each arm, which fixes their number.
            takes_any_arms = network.scores_any_arms and not network.normalisation
            return takes_any_arms or self._choices[_ARM] == problem.n_arms

        available = observation_space(problem, self._hears, per_agent=self._view == _AGENT_VIEW)
        for key, box in network.space.items():
            if key in available.spaces:
                if available[key].shape != box.shape:
                    return False
            elif key not in _PARTS_WITH_DEFAULTS:
                return False
        return not self._may_idle()

    def _may_idle(self) -> bool:
        """Return whether a model of the agent or joint view has the objective identify's IDLE."""
        n_arms: int = self._network.space["counts"].shape[-1]
        return self._choices[_ARM] > n_arms

    def _trained_for(self, problem: Problem) -> str:
        """Describe what the model's spaces are for, to say why they do not fit the problem."""
        if self._view == _FEATURES_VIEW:
            return f"{self._choices[_ARM]} arms"

        space = self._network.space
        sizes = [str(size) for size in space["counts"].shape]  # They are [M] or [N, M].
        description = " agents x ".join(sizes) + " arms"
        if self._may_idle():
            description += " and the objective identify"
        if "broadcast_heard" in space.spaces and period_of(problem):
            description += ", on demand"
        return description

    def reset(self, problem: Problem, seed: int | None = None) -> None:
        """Start a run, with a fresh recurrent state and no hold in progress.

        Args:
            problem: The env's `problem`, or a vector env's `problems`.
            seed: The run's seed, from which sampled actions are drawn.

        Raises:
            FMABError: If the model does not fit the problem, or the env has another `sync_period`.
        """
        super().reset(problem, seed)
        self._memory = self._network.new_memory(self.n_rows // self._rows_per_input)
        # Each row has the arm that it is holding, and whether it reports when the hold ends.
        self._held = np.zeros((self.n_rows, 2), np.int64)
        self._hold_ends = np.zeros(self.n_rows, np.int64)

    def act(self, obs: Observation, info: Info) -> Ints:
        """Return each row's action for the coming round.

        Args:
            obs: The rows, each of which is one agent of one run. A caller may also pass a view's
                own observation, and then gets the action that the view's `step` takes.
            info: The view's info. The rows already hold the broadcast.

        Returns:
            An arm for each row or, with reports on demand, an arm and whether to report.

        Raises:
            FMABError: If the model's output is not finite.
        """
        rounds_played = int(obs["time"][0, 0])
        free = np.flatnonzero(self._hold_ends <= rounds_played)
        if len(free) == self.n_rows:
            self._start_holds(obs, free, rounds_played)
        elif len(free) > 0:
            free_rows = {key: obs[key][free] for key in obs}
            self._start_holds(free_rows, free, rounds_played)

        arms = self._held[:, _ARM]
        if period_of(self.problem):
            return arms.copy()
        is_end_of_hold = self._hold_ends == rounds_played + 1
        reports = np.where(is_end_of_hold, self._held[:, _REPORT], 0)
        return np.column_stack([arms, reports])

    def _start_holds(self, rows: Observation, free: Ints, rounds_played: int) -> None:
        """Choose the next arm of each free row, how long it lasts, and whether a report follows.

        Args:
            rows: The observations of the free rows alone.
            free: The indexes of those rows among all rows.
            rounds_played: The number of rounds played so far.
        """
        inputs = self._network.inputs(self._as_in_training(rows))
        # A centralised model has one input, and so one row of memory, for each whole team.
        memory_rows = free[:: self._rows_per_input] // self._rows_per_input
        scores = self._network.scores(inputs, self._has_reports, self._memory, memory_rows)

        arms = self._pick_arms(scores, rows, free)
        self._held[free, _ARM] = arms

        positions = np.arange(len(free))
        if scores.reporting is not None:
            logits_by_arm = np.broadcast_to(scores.reporting, scores.arms.shape)
            report_logits = logits_by_arm[positions, arms]
            # Silence has the logit 0. As a product it is NaN where the report's logit is not
            # finite, which `_pick` then refuses.
            silence_logits = 0 * report_logits
            choice_logits = np.column_stack([silence_logits, report_logits])
            self._held[free, _REPORT] = self._pick(choice_logits, free)

        hold_lengths: Any = self._training.hold
        if self._training.hold == GROWING:
            hold_lengths = growing_hold(rows["counts"][positions, arms])
        self._hold_ends[free] = rounds_played + hold_lengths

    def _as_in_training(self, rows: Observation) -> Observation:
        """Return the parts of the observation that the model's view would give for these rows.

        Where the problem has no absences or no arm sets, all agents are present and hold every arm.
        """
        n_rows, n_arms = rows["counts"].shape
        all_arms = np.ones((n_rows, n_arms))
        if self._view != _FEATURES_VIEW:
            defaults = {"present": np.ones_like(rows["time"]), "action_mask": all_arms}
            return defaults | rows

        if callable(self._features):
            features = apply_features(self._features, rows, self.problem)
        else:
            features = encode(rows, facts_of(self.problem), version=self._features)
        return {
            "arms": features,
            "truth": np.zeros((n_rows, n_arms, TRUTH_WIDTH)),
            "action_mask": rows.get("action_mask", all_arms)[:, :n_arms],
        }

    def _pick_arms(self, scores: "Scores", rows: Observation, free: Ints) -> Ints:
        """Return an arm for each row that its agent holds, enforced as it was in training."""
        if "action_mask" not in rows:
            return self._pick(scores.arms, free)

        in_arm_set = rows["action_mask"][:, : self.problem.n_arms] > 0
        # An earlier release recorded no period. Its env replaced no arm, so a model needed a mask.
        is_of_earlier_release = not self._training.trained_periods
        if self._network.masks_arms or is_of_earlier_release:
            masked_scores = np.where(in_arm_set, scores.arms, -np.inf)
            return self._pick(masked_scores, free)
        return next_held(self._pick(scores.arms, free), in_arm_set)

    def _pick(self, scores: Floats, free: Ints) -> Ints:
        """Return the best choice of each free row, or else a sample with that row's own draw."""
        best_scores = scores.max(axis=-1, keepdims=True)
        if not np.isfinite(best_scores).all():
            raise FMABError(
                "the model's output is not finite: check its weights and its features for NaN"
            )
        if not self.deterministic:
            return sample_from_logits(scores, self.uniform()[free])
        is_near_best = scores >= best_scores - _TIE_TOLERANCE
        return np.asarray(is_near_best.argmax(axis=-1))


def _view_of(space: Any, action_space: Any) -> str:
    """Return the view that a model with these spaces was trained on, or raise if it is none."""
    if isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete):
        if hasattr(space, "fmab_view"):
            return _FEATURES_VIEW
        if isinstance(space, spaces.Dict) and {"counts", "means"} <= space.spaces.keys():
            counts_shape = space["counts"].shape or ()
            return _AGENT_VIEW if len(counts_shape) == 1 else _JOINT_VIEW
    raise FMABError(
        f"the model's spaces don't fit: it observes {type(space).__name__} {space.shape or ''} and "
        f"acts in {action_space}. Train it on FMAB-v0, sb3_vec_env or parallel_env, without "
        "wrappers that reshape observations"
    )


def _choices_of_one_agent(view: str, space: Any, action_space: Any) -> list[int]:
    """Return the size of each part of one agent's action: [M], or [M, 2] with reports on demand."""
    is_multi = isinstance(action_space, spaces.MultiDiscrete)
    sizes = action_space.nvec if is_multi else [action_space.n]
    if view == _JOINT_VIEW:
        # A team's action has N arms and then any N reports, so this picks agent 0's.
        n_agents = space["counts"].shape[0]
        sizes = sizes[::n_agents]
    return [int(size) for size in sizes]


def _checked_features(trained: Any, argument: Any) -> Any:
    """Return the features to play with, or raise if the user's argument is not the training's.

    Args:
        trained: A version of the built-in features, the `Signature` of a user's function, or None
            if the model saw the env's own observation.
        argument: What the user gave `SB3Policy` as `features`.

    Returns:
        The version, the user's function, or None.
    """
    if not isinstance(trained, Signature):
        if argument not in (None, trained):
            raise FMABError("the model was not trained on these features: leave features out")
        if trained not in (None, *N_FEATURES):
            raise FMABError(
                "the model was trained on a newer fmab-gym's features: upgrade to use it"
            )
        return trained

    function = argument
    if isinstance(argument, str) and ":" in argument:
        file, name = argument.rsplit(":", maxsplit=1)
        function = load_attribute(file, name)
    if not callable(function):
        raise FMABError(
            "the model was trained on features of your own: give the same function, as "
            "features=function or features=file.py:function"
        )
    if not trained.is_of(function):
        raise FMABError(
            "this features function gives other values than the one used in training: give the "
            "function that sb3_vec_env was given"
        )
    return function


def _plain_or_class_name(argument: Any) -> Any:
    """Return an argument as it is if it is plain data, and otherwise the name of its class."""
    is_plain = isinstance(argument, str | PathLike | Integral | np.bool_ | None)
    return argument if is_plain else type(argument).__name__
