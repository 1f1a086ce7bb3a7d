"""How a Stable-Baselines3 model was trained, and whether a board would give it the same inputs.

The env leaves a record on the model (fmab_gym/envs/training_record.py). It pairs observations that
the env gave with what the model saw of them. `network_as_trained` puts the former through the
board's own pipeline, and compares the result with the latter. There are three outcomes:

- They agree, and the model plays.
- They differ, so a wrapper changed the observations in training, and the model is refused.
- There is no usable record. The model plays with a *doubt*: a sentence that says why it could not
  be checked, which the board shows in a note.

A doubt, like a wrapper's name, is part of the fingerprint by which a store recognises the model. So
rewording one makes stores play such models again.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils.errors import FMABError
from fmab_gym.envs.normalisation import Normalisation, as_parts
from fmab_gym.envs.training_record import RECORD, SETTINGS, Sample, TrainingRecord
from policies.learning.sb3_files import LoadedModel, load_normalisation
from policies.learning.sb3_network import SB3Network


class Training(NamedTuple):
    """The settings of a model's last training. Those that its file does not say are empty.

    Attributes:
        features: A version of the built-in features, the `Signature` of a user's function, or None
            if the model saw the env's own observation.
        n_agents: The number of agents in `sb3_vec_env`. It is 1 for the other views, which are the
            Gymnasium and PettingZoo envs.
        hold: The number of rounds that an action lasted, or "growing".
        sync_periods: The periods of the broadcast that it met.
        horizons: The shortest horizon that it met, and the longest.
        wrappers: The names of the wrappers that may have changed how it plays.
    """

    features: Any
    n_agents: int
    hold: int | str
    sync_periods: Sequence[int | str]
    horizons: Sequence[int]
    wrappers: Sequence[str]


class CheckedNetwork(NamedTuple):
    """A model's network, ready for a board.

    Attributes:
        network: The network, with the normalisation that it was trained under.
        doubt: Why its inputs could not be compared with its training's, or None if they agreed.
    """

    network: SB3Network
    doubt: str | None


def training_of(model: LoadedModel) -> Training:
    """Return the settings with which the model's weights were last trained."""
    record: TrainingRecord | None = model.attributes.get(RECORD)
    settings_of_env: Any
    if record:
        view = record.view
        settings_of_env = record.settings
        wrappers = _wrappers_in(record)
    else:
        view = _view_without_a_record(model.attributes)
        settings_of_env = getattr(model.space, SETTINGS, None)
        wrappers = ()

    # The settings that were saved with the weights come first, since `set_parameters` can load
    # weights that were trained elsewhere. A model of an earlier release has no settings, so its
    # `view` is used, which gives only `hold`.
    settings: Any = model.settings_of_weights or settings_of_env or view
    return Training(
        features=view.get("features"),
        n_agents=view.get("n_agents", 1),
        hold=settings.get("hold", 1),
        sync_periods=tuple(settings.get("sync_periods", ())),
        horizons=tuple(settings.get("horizons", ())),
        wrappers=wrappers,
    )


def _wrappers_in(record: TrainingRecord) -> tuple[str, ...]:
    """Return the wrappers' names. If there are none, name any frame skip that the samples show."""
    if record.wrappers:
        return record.wrappers
    env_steps_per_action = min((sample.env_steps for sample in record.samples), default=1)
    if env_steps_per_action > 1:
        return (f"a frame skip of {env_steps_per_action}",)
    return ()


def _view_without_a_record(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return what `sb3_vec_env` was given, or an empty dict for the other views.

    A model keeps the space of its first env. Earlier releases therefore also put the view into the
    dtype of each observation, since a saved model has the last observation that it saw.
    """
    for name in ("_last_obs", "_last_original_obs"):
        arms = as_parts(attributes.get(name)).get("arms")
        metadata = None if arms is None else arms.dtype.metadata
        if metadata and "fmab_view" in metadata:
            return dict(metadata["fmab_view"])
    return dict(getattr(attributes["observation_space"], "fmab_view", {}))


def network_as_trained(model: LoadedModel, vec_normalize: Any) -> CheckedNetwork:
    """Return the model's network, or raise if a board would give it other inputs than in training.

    Args:
        model: The model.
        vec_normalize: What the user gave `SB3Policy` under this name.
    """
    doubt = _why_no_evidence(model)
    if doubt:
        return _network_without_evidence(model, vec_normalize, doubt)

    record: TrainingRecord = model.attributes[RECORD]
    if not all(_is_reproduced(sample, model) for sample in record.samples):
        wrapper_names = f" ({', '.join(record.wrappers)})" if record.wrappers else ""
        raise FMABError(
            "the model's last observations are not those that the env gave, so it was trained "
            f"under a wrapper{wrapper_names}, which a board does not have. Give sb3_vec_env and "
            "SB3Policy your change as features=function, or normalise with VecNormalize"
        )

    normalisation = _normalisation_after_training(record, model)
    if vec_normalize is not None:
        _require_same_normalisation(load_normalisation(vec_normalize, model.space), normalisation)
    return CheckedNetwork(SB3Network(model.module, normalisation), doubt=None)


def _normalisation_after_training(
    record: TrainingRecord, model: LoadedModel
) -> Normalisation | None:
    """Return VecNormalize's statistics as the training left them, or None if there were none."""
    if _steps_since(record, model) == 0:
        # Training leaves the record one step behind the model. With no such lag, the env was used
        # afterwards, which changed the live statistics. The last sample's copy is then the nearest.
        return record.samples[-1].normalisation
    return record.normalisation


def _require_same_normalisation(
    from_user: Normalisation | None, from_record: Normalisation | None
) -> None:
    """Raise unless both are None, or both are states of the same VecNormalize's statistics."""
    if from_user is None and from_record is None:
        return
    if from_user and from_record and from_user.has_origin_of(from_record):
        return
    statistics = "its own VecNormalize statistics" if from_record else "no VecNormalize statistics"
    raise FMABError(
        f"vec_normalize is not what the model was trained with: it has {statistics}, so leave "
        "vec_normalize out"
    )


def _is_reproduced(sample: Sample, model: LoadedModel) -> bool:
    """Return whether the board's pipeline turns what the env gave into what the model saw."""
    try:
        network = SB3Network(model.module, sample.normalisation)
        on_board = as_parts(network.inputs(sample.given))
    except (KeyError, ValueError):  # A wrapper added a part, or reshaped one.
        return False

    # PettingZoo's view gives a row for each agent, and the model saw one of them. So some one row
    # must match in every part.
    matches_by_part = []
    for key, rows in on_board.items():
        is_close = np.isclose(rows, sample.seen[key], rtol=1e-5, atol=0)
        matches_by_part.append(is_close.reshape(len(rows), -1).all(axis=1))
    matching_rows = np.all(matches_by_part, axis=0)
    return bool(matching_rows.any())


def _why_no_evidence(model: LoadedModel) -> str | None:
    """Return why the model has no record of how its weights were trained, or None if it has one."""
    attributes = model.attributes
    if not attributes["num_timesteps"]:
        return "this model has not been trained itself. Give SB3Policy the zip with its weights"

    record: TrainingRecord | None = attributes.get(RECORD)
    if record is None or not record.samples:
        return "it has no record. Earlier releases left none, nor does an env in another process"

    # The env sees a step only when it is next called, so a record may be one step behind.
    is_behind = _steps_since(record, model) > record.n_envs
    if is_behind or attributes["start_time"] != record.progress.start_time:
        return "its last training left no record. That needs an env in this process, and its reset"

    weights_settings = model.settings_of_weights
    if not weights_settings or weights_settings["started_at"] != record.settings["started_at"]:
        return "its weights are from another training. Give SB3Policy the zip that has them"
    return None


def _steps_since(record: TrainingRecord, model: LoadedModel) -> int:
    """Return the steps that the model has counted, over all envs, since the env last saw it."""
    return int(model.attributes["num_timesteps"] - record.progress.timesteps)


def _network_without_evidence(model: LoadedModel, vec_normalize: Any, doubt: str) -> CheckedNetwork:
    """Return the network of a model with no usable record, with the statistics that were given.

    Release 0.2.0's checksums can still clear the doubt. Raise if the model is sure to need
    statistics, and has none.
    """
    attributes = model.attributes
    if vec_normalize is None:
        vec_normalize = attributes.get("_vec_normalize_env")  # Only a live model has it.
    network = SB3Network(model.module, load_normalisation(vec_normalize, model.space))
    if not network.normalisation and _matches_old_checksums(model):
        return CheckedNetwork(network, doubt=None)

    # SB3 sets `_last_original_obs` on every off-policy model, but on an on-policy one only under
    # VecNormalize.
    has_original_obs = attributes.get("_last_original_obs") is not None
    if vec_normalize is None and has_original_obs:
        remedy = "add vec_normalize=FILE, or vec_normalize=false if it left observations alone"
        is_on_policy = "learning_starts" not in attributes
        if is_on_policy:
            raise FMABError(
                f"this model was trained under VecNormalize, whose statistics it lacks: {remedy}"
            )
        doubt += f". If it was trained under VecNormalize, {remedy}"
    return CheckedNetwork(network, doubt)


def _matches_old_checksums(model: LoadedModel) -> bool:
    """Return whether a row of the model's last observation matches release 0.2.0's checksum."""
    witness = getattr(model.space, "fmab_witness", None)
    last_observation = model.attributes.get("_last_obs")
    if witness is None or last_observation is None or RECORD in model.attributes:
        return False

    parts = as_parts(last_observation)
    for values_of_row in zip(*parts.values(), strict=True):
        row = dict(zip(parts, values_of_row, strict=True))
        if witness.has_seen(row):
            return True
    return False
