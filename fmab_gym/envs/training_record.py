"""What an env leaves on a Stable-Baselines3 model, so that a board can play it as it was trained.

When `learn` resets the env, the env finds the model (see `learners.py`) and calls
`start_recording`. From then on it shows each observation to a `Recorder`, which pairs the last few
with what the model saw of them after all wrappers. `policies/learning/sb3_training.py` reads them.

The information goes in three places, all of which `model.save` keeps:

- The model gets a `TrainingRecord`, as an attribute.
- Its optimizer gets the `TrainingSettings`, since `set_parameters` copies the optimizer's state
  along with the weights, and nothing else.
- The observation space has the settings too, for a model whose env ran in another process and could
  not reach it.

Saved models name this module and its classes, so keep their names and their fields.
"""

import weakref
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np

from fmab_gym.arrays import Observation
from fmab_gym.envs.learners import Learner
from fmab_gym.envs.normalisation import Normalisation, as_parts, normalisation_of
from fmab_gym.problem.definition import Problem

RECORD = "fmab_training"  # This names the model's attribute.
SETTINGS = "fmab_settings"  # This names the optimizer's key, and the space's attribute.
_SAMPLES_KEPT = 4


class TrainingSettings(TypedDict):
    """The timing of a training. It is plain data, since torch loads nothing else.

    Attributes:
        hold: The number of rounds that an action lasted, or "growing".
        sync_periods: The periods of the broadcast. There are several if episodes drew their own.
        horizons: The shortest horizon and the longest.
        started_at: The model's `start_time` when the training began, which identifies the training.
            It stays when a later `learn` continues it.
    """

    hold: int | str
    sync_periods: list[int | str]
    horizons: list[int]
    started_at: int


class Sample(NamedTuple):
    """One observation, before and after the wrappers between the env and the model.

    Attributes:
        given: The observation as the env gave it.
        seen: The first row of the batch that the model then saw.
        normalisation: VecNormalize's statistics as they stood then, if there were any.
        env_steps: How many steps the env took for the model's last action. More than one reveals a
            frame skip.
    """

    given: Observation
    seen: Observation
    normalisation: Normalisation | None
    env_steps: int


class Progress(NamedTuple):
    """How far a model's training has come.

    Attributes:
        start_time: When its last call of `learn` began.
        timesteps: Its count of steps, over all envs.
    """

    start_time: int
    timesteps: int


@dataclass
class TrainingRecord:
    """What an env saw of a model's last training.

    Attributes:
        settings: The hold, the periods and the horizons.
        view: The `features`, `hold` and `n_agents` of `sb3_vec_env`. It is empty for other views.
        n_envs: The number of envs, or slots, in the model's batch.
        wrappers: The names of the wrappers that may change how the model plays.
        progress: How far the model had come when the env last saw it.
        normalisation: VecNormalize's live statistics, so that a saved zip gets the newest ones.
        samples: The last few observations, each with what the model saw of it.
    """

    settings: TrainingSettings
    view: dict[str, Any]
    n_envs: int
    wrappers: tuple[str, ...]
    progress: Progress
    normalisation: Normalisation | None = None
    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=_SAMPLES_KEPT))


def label_space(space: Any, problem: Problem, hold: int | str = 1) -> None:
    """Put a problem's settings on the observation space, which a model is saved with."""
    vars(space)[SETTINGS] = _settings_of(problem, hold, started_at=0)


def start_recording(
    learner: Learner, problem: Problem, observation: Any, view: dict[str, Any] | None = None
) -> "Recorder | None":
    """Give the model a new record, and return the recorder that will keep it up to date.

    Where a model trains on several envs, the first has the first rows of its batch and does the
    recording. The others only add their settings, and get None.

    Args:
        learner: The model whose `learn` is resetting the env.
        problem: The env's problem.
        observation: The observation that the env's reset is about to give.
        view: The record's `view`, if the env is from `sb3_vec_env`.
    """
    model = learner.model
    existing: TrainingRecord | None = getattr(model, RECORD, None)
    if existing and existing.settings["started_at"] == model.start_time:
        _add_problem(existing.settings, problem)
        return None

    view = view or {}
    settings = _settings_of(problem, hold=view.get("hold", 1), started_at=model.start_time)
    progress = Progress(model.start_time, model.num_timesteps)
    record = TrainingRecord(settings, view, model.n_envs, learner.wrappers, progress)
    setattr(model, RECORD, record)
    parameter_group(model)[SETTINGS] = settings

    recorder = Recorder(model, record)
    recorder.note_observation(observation, is_step=False)
    return recorder


def parameter_group(model: Any) -> dict[str, Any]:
    """Return the first parameter group of the model's optimizer, or else a throwaway dict.

    The policies of SAC and ARS have no such optimizer. No board plays them, but they may train.
    """
    optimizer = getattr(model.policy, "optimizer", None)
    groups: list[dict[str, Any]] = getattr(optimizer, "param_groups", [{}])
    return groups[0]


class Recorder:
    """Pairs the observations that an env gives with what its model sees of them.

    The model sees an observation only after the env has returned it. So each call of
    `note_observation` completes the sample of the call before, from the model's `_last_obs`.
    """

    def __init__(self, model: Any, record: TrainingRecord) -> None:
        self._record = record
        self._model = weakref.ref(model)
        self._training_env = weakref.ref(model.env)
        self._last_given: Observation = {}
        self._last_seen = model._last_obs
        self._env_steps = 0  # The env has taken this many steps since the model last counted one.

    def __reduce__(self) -> tuple[Any, ...]:
        """Give a copy of the env None for its recorder, since no model trains on the copy."""
        return type(None), ()

    def note_episode(self, problem: Problem) -> None:
        """Add the settings of an episode whose options were drawn."""
        _add_problem(self._record.settings, problem)

    def note_observation(self, observation: Any, is_step: bool) -> None:
        """Record the observation that the env is about to give, after a step or else a reset."""
        model = self._model()
        if model is None or model.env is not self._training_env():
            return

        # If the model has both counted a step and taken a new observation since the last call, then
        # that observation came from the last one given. Otherwise the env is resetting itself, or
        # is being used for something else, such as an evaluation.
        has_stepped = model.num_timesteps != self._record.progress.timesteps
        has_observed = model._last_obs is not None and model._last_obs is not self._last_seen
        if has_stepped and has_observed:
            self._take_sample(model)

        if has_stepped:
            self._env_steps = 0
        if is_step:
            self._env_steps += 1

        self._record.progress = Progress(model.start_time, model.num_timesteps)
        self._last_seen = model._last_obs
        # The arrays are copied, because a wrapper may change them in place.
        self._last_given = {key: part.copy() for key, part in as_parts(observation).items()}

    def _take_sample(self, model: Any) -> None:
        """Add the last observation given, and what the model saw of it, to the record."""
        seen = {key: np.array(rows[0]) for key, rows in as_parts(model._last_obs).items()}

        live_normalisation = normalisation_of(model.get_vec_normalize_env())
        self._record.normalisation = live_normalisation
        snapshot = None
        if live_normalisation:
            live_normalisation.mark_origin()
            snapshot = live_normalisation.snapshot()

        self._record.samples.append(Sample(self._last_given, seen, snapshot, self._env_steps))


def _settings_of(problem: Problem, hold: int | str, started_at: int) -> TrainingSettings:
    """Return the settings of a training that has met only this problem."""
    return TrainingSettings(
        hold=hold,
        sync_periods=[problem.sync_period],
        horizons=[problem.horizon, problem.horizon],
        started_at=started_at,
    )


def _add_problem(settings: TrainingSettings, problem: Problem) -> None:
    """Widen the settings, in place, to cover the problem's period and horizon."""
    if problem.sync_period not in settings["sync_periods"]:
        settings["sync_periods"].append(problem.sync_period)
    horizons = [*settings["horizons"], problem.horizon]
    settings["horizons"] = [min(horizons), max(horizons)]
