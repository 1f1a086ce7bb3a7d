"""How a Stable-Baselines3 model was trained, and whether a board would show it the same.

The env leaves a record on the model (fmab_gym/envs/training_record.py). It pairs observations that
the env gave with what the model saw of them. `network_as_trained` puts the former through the
board's own pipeline, and compares the result with the latter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils.errors import FMABError
from fmab_gym.envs.normalisation import as_parts
from fmab_gym.envs.training_record import RECORD, SETTINGS, Sample, TrainingRecord
from policies.learning.sb3_files import LoadedModel, load_normalisation
from policies.learning.sb3_network import SB3Network


class Training(NamedTuple):
    """The settings of a model's last training. Those that its file does not say are empty."""

    features: Any  # This is a version of ours, a `Signature`, or None for the env's observation.
    n_agents: int
    hold: int | str
    sync_periods: Sequence[int | str]
    horizons: Sequence[int]
    wrappers: Sequence[str]


def training_of(model: LoadedModel) -> Training:
    """Return the settings with which the model's weights were last trained."""
    record: TrainingRecord | None = model.attributes.get(RECORD)
    view = record.view if record else _view_without_a_record(model.attributes)
    of_the_env = record.settings if record else getattr(model.space, SETTINGS, None)
    # The weights' own settings differ from the env's after `set_parameters`. A model of an earlier
    # release has neither, and its view has only the hold.
    settings: Any = model.settings_of_weights or of_the_env or view
    return Training(
        features=view.get("features"),
        n_agents=view.get("n_agents", 1),
        hold=settings.get("hold", 1),
        sync_periods=tuple(settings.get("sync_periods", ())),
        horizons=tuple(settings.get("horizons", ())),
        wrappers=_wrappers_in(record) if record else (),
    )


def _wrappers_in(record: TrainingRecord) -> tuple[str, ...]:
    """Return the wrappers' names or, if there are none, a frame skip that other code made."""
    env_steps = min((sample.env_steps for sample in record.samples), default=1)
    if record.wrappers or env_steps <= 1:
        return record.wrappers
    return (f"a frame skip of {env_steps}",)


def _view_without_a_record(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return what `sb3_vec_env` was given, or nothing for the other views.

    A model keeps the space of its first env. Earlier releases therefore also put the view into the
    dtype of each observation, since a saved model has the last observation that it saw.
    """
    for name in ("_last_obs", "_last_original_obs"):
        arms = as_parts(attributes.get(name)).get("arms")
        metadata = None if arms is None else arms.dtype.metadata
        if metadata and "fmab_view" in metadata:
            return dict(metadata["fmab_view"])
    return dict(getattr(attributes["observation_space"], "fmab_view", {}))


def network_as_trained(model: LoadedModel, vec_normalize: Any) -> tuple[SB3Network, str | None]:
    """Return the model's network with its normalisation, or refuse if a board would mislead it.

    Args:
        model: the model.
        vec_normalize: what the user gave `SB3Policy` under this name.

    Returns:
        The network, and the reason why the comparison could not be made, or None if it passed.
    """
    if doubt := _why_no_evidence(model):
        return _network_without_evidence(model, vec_normalize, doubt)
    record: TrainingRecord = model.attributes[RECORD]
    if not all(_is_reproduced(sample, model) for sample in record.samples):
        named = f" ({', '.join(record.wrappers)})" if record.wrappers else ""
        raise FMABError(
            "the model's last observations are not those that the env gave, so it was trained "
            f"under a wrapper{named}, which a board does not have. Give sb3_vec_env and SB3Policy "
            "your change as features=function, or normalise with VecNormalize"
        )
    own = record.normalisation
    if not _steps_since(record, model):  # The env has been used since, which moves its statistics.
        own = record.samples[-1].normalisation
    if vec_normalize is not None:
        given = load_normalisation(vec_normalize, model.space)
        agree = given.has_origin_of(own) if given and own else given is own
        if not agree:
            held = "its own VecNormalize statistics" if own else "no VecNormalize statistics"
            raise FMABError(
                f"vec_normalize is not what the model was trained with: it has {held}, so leave "
                "vec_normalize out"
            )
    return SB3Network(model.module, own), None


def _is_reproduced(sample: Sample, model: LoadedModel) -> bool:
    """Return whether the board's pipeline turns what the env gave into what the model saw."""
    try:
        on_board = as_parts(SB3Network(model.module, sample.normalisation).inputs(sample.given))
    except (KeyError, ValueError):  # A wrapper added a part, or reshaped one.
        return False
    # PettingZoo's view gives a row for each agent, and the model saw one of them.
    matches = [
        np.isclose(rows, sample.seen[key], rtol=1e-5, atol=0).reshape(len(rows), -1).all(axis=1)
        for key, rows in on_board.items()
    ]
    return bool(np.all(matches, axis=0).any())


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
    of_weights = model.settings_of_weights
    if not of_weights or of_weights["started_at"] != record.settings["started_at"]:
        return "its weights are from another training. Give SB3Policy the zip that has them"
    return None


def _steps_since(record: TrainingRecord, model: LoadedModel) -> int:
    """Return the steps that the model has counted, over all envs, since the env last saw it."""
    return int(model.attributes["num_timesteps"] - record.progress.timesteps)


def _network_without_evidence(
    model: LoadedModel, vec_normalize: Any, doubt: str
) -> tuple[SB3Network, str | None]:
    """Return the network with the statistics that were given, and what remains of the doubt."""
    attributes = model.attributes
    if vec_normalize is None:
        vec_normalize = attributes.get("_vec_normalize_env")  # Only a live model has it.
    network = SB3Network(model.module, load_normalisation(vec_normalize, model.space))
    if not network.normalisation and _is_vouched_for_by_checksums(model):
        return network, None
    # An on-policy model keeps this only under VecNormalize, but an off-policy one always does.
    if vec_normalize is None and attributes.get("_last_original_obs") is not None:
        remedy = "add vec_normalize=FILE, or vec_normalize=false if it left observations alone"
        is_on_policy = "learning_starts" not in attributes
        if is_on_policy:
            raise FMABError(
                f"this model was trained under VecNormalize, whose statistics it lacks: {remedy}"
            )
        doubt += f". If it was trained under VecNormalize, {remedy}"
    return network, doubt


def _is_vouched_for_by_checksums(model: LoadedModel) -> bool:
    """Return whether release 0.2.0 saved it with a checksum of a row of its last observation."""
    witness = getattr(model.space, "fmab_witness", None)
    last = model.attributes.get("_last_obs")
    if witness is None or last is None or RECORD in model.attributes:
        return False
    parts = as_parts(last)
    rows = zip(*parts.values(), strict=True)
    return any(witness.has_seen(dict(zip(parts, row, strict=True))) for row in rows)
