"""What an env leaves on a Stable-Baselines3 model, so that a board can play it as it was trained.

It goes in three places, all of which `model.save` keeps:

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
    """The timing of a training. It is plain data, since torch loads nothing else."""

    hold: int | str
    sync_periods: list[int | str]  # There are several if they were drawn for each episode.
    horizons: list[int]  # These are the shortest and the longest.
    started_at: int  # This identifies the training. It stays when a later `learn` continues it.


class Sample(NamedTuple):
    """An observation as the env gave it, and the first row of the batch that the model then saw."""

    given: Observation
    seen: Observation
    normalisation: Normalisation | None  # This is how VecNormalize's statistics stood then.
    env_steps: int  # The env took this many steps for the model's last action.


class Progress(NamedTuple):
    """How far a model has come: when its last call of `learn` began, and its count of steps."""

    start_time: int
    timesteps: int


@dataclass
class TrainingRecord:
    """What an env saw of a model's last training."""

    settings: TrainingSettings
    view: dict[str, Any]  # This has `sb3_vec_env`'s features, hold and N. Other views have none.
    n_envs: int
    wrappers: tuple[str, ...]
    progress: Progress  # The model had come this far when the env last saw it.
    normalisation: Normalisation | None = None  # It is live, so a zip gets the newest statistics.
    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=_SAMPLES_KEPT))


def label_space(space: Any, problem: Problem, hold: int | str = 1) -> None:
    """Put a problem's settings on the observation space, which a model is saved with."""
    vars(space)[SETTINGS] = _settings_of(problem, hold, started_at=0)


def start_recording(
    learner: Learner, problem: Problem, observation: Any, view: dict[str, Any] | None = None
) -> "Recorder | None":
    """Give the model a new record, and return the recorder that will keep it up to date.

    `observation` is the one that the env's reset is about to give.

    Where a model trains on several envs, the first has the first rows of its batch and does the
    recording. The others only add their settings, and get None.
    """
    model = learner.model
    record: TrainingRecord | None = getattr(model, RECORD, None)
    if record and record.settings["started_at"] == model.start_time:
        _add_problem(record.settings, problem)
        return None
    view = view or {}
    settings = _settings_of(problem, view.get("hold", 1), model.start_time)
    progress = Progress(model.start_time, model.num_timesteps)
    record = TrainingRecord(settings, view, model.n_envs, learner.wrappers, progress)
    setattr(model, RECORD, record)
    parameter_group(model)[SETTINGS] = settings
    recorder = Recorder(model, record)
    recorder.note(observation, is_step=False)
    return recorder


def parameter_group(model: Any) -> dict[str, Any]:
    """Return the first parameter group of the model's optimizer, or else a spare dict.

    The policies of SAC and ARS have no such optimizer. No board plays them, but they may train.
    """
    optimizer = getattr(model.policy, "optimizer", None)
    group: dict[str, Any] = getattr(optimizer, "param_groups", [{}])[0]
    return group


class Recorder:
    """Pairs the observations that an env gives with what its model sees of them."""

    def __init__(self, model: Any, record: TrainingRecord) -> None:
        self._record = record
        self._model = weakref.ref(model)
        self._training_env = weakref.ref(model.env)
        self._last_given: Observation = {}
        self._last_seen = model._last_obs
        self._env_steps = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Have a copy of the env get None for its recorder, since no model trains on the copy."""
        return type(None), ()

    def note_episode(self, problem: Problem) -> None:
        """Add the settings of an episode whose options were drawn."""
        _add_problem(self._record.settings, problem)

    def note(self, observation: Any, is_step: bool) -> None:
        """Take the observation that the env is about to give, after a step or else a reset."""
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
        self._env_steps += is_step
        self._record.progress = Progress(model.start_time, model.num_timesteps)
        self._last_seen = model._last_obs
        # A wrapper may change the env's arrays in place.
        self._last_given = {key: part.copy() for key, part in as_parts(observation).items()}

    def _take_sample(self, model: Any) -> None:
        seen = {key: np.array(rows[0]) for key, rows in as_parts(model._last_obs).items()}
        normalisation = normalisation_of(model.get_vec_normalize_env())
        self._record.normalisation = normalisation
        if normalisation:
            normalisation.mark_origin()
            normalisation = normalisation.snapshot()
        self._record.samples.append(Sample(self._last_given, seen, normalisation, self._env_steps))


def _settings_of(problem: Problem, hold: int | str, started_at: int) -> TrainingSettings:
    return TrainingSettings(
        hold=hold,
        sync_periods=[problem.sync_period],
        horizons=[problem.horizon, problem.horizon],
        started_at=started_at,
    )


def _add_problem(settings: TrainingSettings, problem: Problem) -> None:
    if problem.sync_period not in settings["sync_periods"]:
        settings["sync_periods"].append(problem.sync_period)
    horizons = [*settings["horizons"], problem.horizon]
    settings["horizons"] = [min(horizons), max(horizons)]
