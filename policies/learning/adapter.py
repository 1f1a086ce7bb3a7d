"""One adapter for any Stable-Baselines3 model that was trained on one of our views."""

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
from fmab_gym.envs.features import GROWING, N_FEATURES, encode, facts_of, growing_hold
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


class SB3Policy(Policy):
    """Runs a Stable-Baselines3 model, or its zip. A zip is a pickle: trust its source.

    A model from `sb3_vec_env` or from the PettingZoo view is run for each agent apart. One from the
    plain env sees all agents' rows, so it is centralised and not ranked. It keeps the schedule and
    the hold of its training, and is refused if it would get other observations than it did there.

    Args:
        model: a PPO, A2C, DQN, MaskablePPO or RecurrentPPO model, or the path of its zip.
        vec_normalize: the `VecNormalize` used in training, its saved file, or False if it left
            observations alone. Only a model that does not carry its own statistics needs it.
        deterministic: whether to take the best-scored action, or to sample with the run's draws.
        features: the function that `sb3_vec_env` was given, or "file.py:function".
        sync_period: a schedule for the broadcast, in place of the one that it was trained with.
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
        from fmab_gym.envs.sb3 import require_steps_of_its_own
        from policies.learning import sb3_files, sb3_training

        loaded = sb3_files.load_model(model)
        self._view = _view_of(loaded.space, loaded.module.action_space)
        self._choices = _choices_of(self._view, loaded.space, loaded.module.action_space)
        training = sb3_training.training_of(loaded)
        self._features = _features_of(training.features, features)
        self._wrappers = training.wrappers

        self._network, doubt = sb3_training.network_as_trained(loaded, vec_normalize)
        if self._network.is_recurrent:
            require_steps_of_its_own(training.hold, training.n_agents)
        self._training = LearnedFacts(
            hold=training.hold,
            trained_periods=training.sync_periods,
            trained_horizons=training.horizons,
            can_sample=not self._network.is_dqn,
            doubt=doubt,
        )

        self._reads_truth = self._network.actor_reads_truth(self._reports)
        self._hears = self._view == "features" or "broadcast_means" in loaded.space.spaces
        silent = "central" if self._view == "joint" else "none"
        vars(self)["communication"] = "broadcast" if self._hears or self._reports else silent
        vars(self)["handles_arm_sets"] = "action_mask" in getattr(loaded.space, "spaces", ())
        # Only features of the user's own could mix rows, which the policy check looks for.
        self._needs_no_check = not callable(self._features)
        self._set_options(deterministic, sync_period)
        # A live model holds its env and logger, which can be neither copied nor sent to workers.
        args, kwargs = self._arguments
        self._arguments = tuple(map(_named, args)), {k: _named(v) for k, v in kwargs.items()}

    def _set_options(self, deterministic: bool, sync_period: Any) -> None:
        """Check and keep the two arguments that can change without loading the model again."""
        self.deterministic = validate.flag("deterministic", deterministic)
        if self._network.is_dqn and not deterministic:
            raise FMABError("a DQN has no distribution to sample from: leave deterministic true")
        trained = self._training.trained_periods
        if sync_period is not None:
            self.sync_period = checked_period(sync_period)
        elif self._reports:
            self.sync_period = ON_DEMAND
        else:
            # One that was trained on several periods takes the scenario's.
            self.sync_period = trained[0] if self._hears and len(trained) == 1 else None
        if self.sync_period and self.communication != "broadcast":
            raise FMABError("sync_period is the broadcast's, which this model does not observe")
        if self.sync_period == ON_DEMAND and not self._reports:
            raise FMABError("this model has no action that reports: give it a number of rounds")

    def _copy_with(self, params: dict[str, Any]) -> Policy | None:
        # The arguments keep only the names of a live model and its statistics.
        if params.keys() - {"deterministic", "sync_period"}:
            return None
        copied = copy.copy(self)
        copied._arguments = (), constructor_arguments(self, defaults=False) | params
        vars(copied).pop("params", None)
        copied._set_options(copied.params["deterministic"], copied.params["sync_period"])
        return copied

    @property
    def _learned(self) -> LearnedFacts:
        return self._training._replace(is_sampled=not self.deterministic)

    @property
    def _sees_all_agents(self) -> bool:
        return self._view == "joint"

    @property
    def _reports(self) -> bool:
        """Whether the model's action includes whether to report."""
        return len(self._choices) > 1

    def _defining_values(self) -> dict[str, Any]:
        # A network also holds hook numbers and generators, which differ each time that it loads.
        module = self._network.module
        weights = list(module.state_dict().items())
        normalisation = self._network.normalisation
        statistics = normalisation and (normalisation.moments(), normalisation.clip)
        return vars(self) | {"_network": (repr(module), weights, statistics)}

    def concerns(self, problem: Problem) -> list[str]:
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
        if self._view == "joint" and (faults := link_faults(problem, "broadcast")):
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
        network = self._network
        if self._view == "features" or not network.normalisation:
            return False
        return any(network.space[key].dtype.kind == "i" for key in network.normalisation.running)

    def reset(self, problem: Problem, seed: int | None = None) -> None:
        super().reset(problem, seed)
        self._memory = self._network.new_memory(self.n_rows // self._rows_per_input)
        self._held = np.zeros((self.n_rows, 2), np.int64)  # the arm, and whether to report after
        self._hold_ends = np.zeros(self.n_rows, np.int64)

    @property
    def _rows_per_input(self) -> int:
        """How many rows the network sees at once: one, or for a centralised model a whole team."""
        return self.problem.n_agents if self._view == "joint" else 1

    def act(self, obs: Observation, info: Info) -> Ints:
        played = int(obs["time"][0, 0])
        free = np.flatnonzero(self._hold_ends <= played)
        if len(free):
            rows = obs if len(free) == self.n_rows else {key: obs[key][free] for key in obs}
            self._start_holds(rows, free, played)
        if period_of(self.problem):
            return self._held[:, 0].copy()
        reports = self._held[:, 1] * (self._hold_ends == played + 1)
        return np.column_stack([self._held[:, 0], reports])

    def _start_holds(self, rows: Observation, free: Ints, played: int) -> None:
        """Choose the next arm of each free row, how long it lasts, and whether a report follows."""
        inputs = self._network.inputs(self._parts(rows))
        memory_rows = free[:: self._rows_per_input] // self._rows_per_input
        scores = self._network.scores(inputs, self._reports, self._memory, memory_rows)
        arms = self._pick_arms(scores, rows, free)
        self._held[free, 0] = arms
        each = np.arange(len(free))
        if scores.reporting is not None:
            logits = np.broadcast_to(scores.reporting, scores.arms.shape)[each, arms]
            self._held[free, 1] = self._pick(np.column_stack([0 * logits, logits]), free)
        hold: Any = self._training.hold
        rounds = growing_hold(rows["counts"][each, arms]) if hold == GROWING else hold
        self._hold_ends[free] = played + rounds

    def _pick_arms(self, scores: "Scores", rows: Observation, free: Ints) -> Ints:
        """Return an arm that its agent holds for each row, in the way of the model's training."""
        if "action_mask" not in rows:
            return self._pick(scores.arms, free)
        held = rows["action_mask"][:, : self.problem.n_arms] > 0
        # An earlier release recorded no period. Its env replaced no arm, so a model needed a mask.
        is_of_earlier_release = not self._training.trained_periods
        if self._network.masks_arms or is_of_earlier_release:
            return self._pick(np.where(held, scores.arms, -np.inf), free)
        return next_held(self._pick(scores.arms, free), held)

    def _pick(self, scores: Floats, rows: Ints) -> Ints:
        if not np.isfinite(scores.max(axis=-1)).all():
            raise FMABError("the model's output is not finite")
        if not self.deterministic:
            return sample_from_logits(scores, self.uniform()[rows])
        # Arms that look alike differ only by rounding, which must not decide between them.
        near_best = scores >= scores.max(axis=-1, keepdims=True) - 1e-9
        return np.asarray(near_best.argmax(axis=-1))

    def _parts(self, rows: Observation) -> Observation:
        """Return what the model's view would give for these rows.

        Where the problem has no absences or no arm sets, all agents are present and hold every arm.
        """
        shape = rows["counts"].shape
        if self._view != "features":
            return {"present": np.ones_like(rows["time"]), "action_mask": np.ones(shape)} | rows
        if callable(self._features):
            arms = apply_features(self._features, rows, self.problem)
        else:
            arms = encode(rows, facts_of(self.problem), self._features)
        held = rows.get("action_mask", np.ones(shape))[:, : shape[1]]
        return {"arms": arms, "truth": np.zeros((*shape, 2)), "action_mask": held}

    def _require_fit(self, problem: Problem) -> None:
        space, n_arms = self._network.space, self._choices[0]
        if self._view == "features":
            any_arms = self._network.scores_any_arms and not self._network.normalisation
            trained, fits = f"{n_arms} arms", any_arms or n_arms == problem.n_arms
        else:
            wanted = observation_space(problem, self._hears, per_agent=self._view == "agent")
            fits = all(
                wanted[key].shape == box.shape
                if key in wanted.spaces
                else key in ("present", "action_mask")
                for key, box in space.items()
            )
            trained = " agents x ".join(map(str, space["counts"].shape)) + " arms"
            if n_arms > space["counts"].shape[-1]:
                trained, fits = f"{trained} and the objective identify", False
            if "broadcast_heard" in space.spaces and period_of(problem):
                trained = f"{trained}, on demand"
        if not fits:
            raise MisfitError(
                f"the model's spaces don't fit: it was trained for {trained}, and this problem has "
                f"{problem.n_agents} agents x {problem.n_arms} arms"
            )


def _view_of(space: Any, actions: Any) -> str:
    if isinstance(actions, spaces.Discrete | spaces.MultiDiscrete):
        if hasattr(space, "fmab_view"):
            return "features"
        if isinstance(space, spaces.Dict) and {"counts", "means"} <= space.spaces.keys():
            return "agent" if len(space["counts"].shape or ()) == 1 else "joint"
    raise FMABError(
        f"the model's spaces don't fit: it observes {type(space).__name__} {space.shape or ''} and "
        f"acts in {actions}. Train it on FMAB-v0, sb3_vec_env or parallel_env, without "
        "wrappers that reshape observations"
    )


def _choices_of(view: str, space: Any, actions: Any) -> list[int]:
    """How many an agent has: of arms and, on demand, of whether to report."""
    sizes = actions.nvec if isinstance(actions, spaces.MultiDiscrete) else [actions.n]
    return list(map(int, sizes[:: space["counts"].shape[0] if view == "joint" else 1]))


def _features_of(trained: Any, given: Any) -> Any:
    """A version of ours, the user's function, or None for the env's own observation."""
    if not isinstance(trained, Signature):
        if given not in (None, trained):
            raise FMABError("the model was not trained on these features: leave features out")
        if trained not in (None, *N_FEATURES):
            raise FMABError(
                "the model was trained on a newer fmab-gym's features: upgrade to use it"
            )
        return trained
    if isinstance(given, str) and ":" in given:
        given = load_attribute(*given.rsplit(":", 1))
    if not callable(given):
        raise FMABError(
            "the model was trained on features of your own: give the same function, as "
            "features=function or features=file.py:function"
        )
    if not trained.is_of(given):
        raise FMABError("this features function gives other values than the one used in training")
    return given


def _named(argument: Any) -> Any:
    """Return an argument as it is if it is plain data, and otherwise the name of its class."""
    is_plain = isinstance(argument, str | PathLike | Integral | np.bool_ | None)
    return argument if is_plain else type(argument).__name__
