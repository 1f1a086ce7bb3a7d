"""Taking the network and the normalisation out of a Stable-Baselines3 model or its saved files."""

import copy
import pickle
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize

from fmab_gym._utils.errors import FMABError, describe_error
from fmab_gym.envs.normalisation import Normalisation, normalisation_of
from fmab_gym.envs.training_record import SETTINGS, TrainingSettings, parameter_group


class LoadedModel(NamedTuple):
    """What a board needs of a model, whether it is live or saved.

    Attributes:
        module: A private float64 copy of its network. In float64, rounding that varies with the
            batch is too small to change a choice.
        attributes: The model's attributes, by name. A zip has most of them.
        settings_of_weights: The training settings that came with its optimizer, if any.
    """

    module: Any
    attributes: dict[str, Any]
    settings_of_weights: TrainingSettings | None

    @property
    def space(self) -> Any:
        """The observation space, which is that of the model's first env."""
        return self.attributes["observation_space"]


def load_model(model: Any) -> LoadedModel:
    """Read a live model, which is left unchanged, or the zip at a path."""
    if isinstance(model, str | PathLike):
        return _load_zip(model)
    if not hasattr(model, "policy_class"):
        raise FMABError(
            f"expected a Stable-Baselines3 model or its path, not {type(model).__name__}"
        )

    attributes = vars(model)
    module = _build_network(attributes, copy.deepcopy(model.policy.state_dict()))
    return LoadedModel(module, attributes, parameter_group(model).get(SETTINGS))


def _load_zip(path: str | PathLike[str]) -> LoadedModel:
    """Read a saved model, whose path may leave out ".zip".

    This avoids the algorithm's own `load`, which reseeds NumPy and torch for the whole process.
    """
    if not (Path(path).is_file() or Path(f"{path}.zip").is_file()):
        raise FMABError(f"no such file: {path}")
    try:
        attributes, parameters, _ = load_from_zip_file(Path(path), device="cpu")
        assert attributes is not None
        module = _build_network(attributes, parameters["policy"])
        optimizer_state: Any = parameters.get("policy.optimizer", {})
        first_group = optimizer_state.get("param_groups", [{}])[0]
    except Exception as error:
        raise FMABError(f"cannot load the model {path}: {describe_error(error)}") from error
    return LoadedModel(module, attributes, first_group.get(SETTINGS))


def _build_network(attributes: dict[str, Any], state_dict: Any) -> Any:
    """Return a new float64 network of the model's class with these weights, for inference only."""
    # The constructor draws initial weights, which must not move the user's generator.
    with torch.random.fork_rng(devices=[]):
        network = attributes["policy_class"](
            attributes["observation_space"],
            attributes["action_space"],
            lambda _: 0.0,  # This is the schedule of the learning rate.
            **attributes["policy_kwargs"],
        )
    network.load_state_dict(state_dict)
    network.optimizer = None

    # Stable-Baselines3 casts observations to float32 just before its features extractors.
    for module in network.modules():
        if isinstance(module, BaseFeaturesExtractor):
            module.register_forward_pre_hook(_to_float64)
    return network.double().eval().requires_grad_(False)


def _to_float64(module: Any, inputs: tuple[Any]) -> Any:
    """Return a module's one input, a tensor or a dict of them, as float64. This is a torch hook."""
    (observation,) = inputs
    if isinstance(observation, dict):
        return {key: part.double() for key, part in observation.items()}
    return observation.double()


def load_normalisation(source: Any, space: Any) -> Normalisation | None:
    """Return the statistics of a VecNormalize or of its saved file.

    Args:
        source: The VecNormalize or its path. None and False mean that there is none.
        space: The model's observation space, which the statistics must be for.

    Returns:
        The statistics, or None if there is no VecNormalize or it leaves observations alone.
    """
    if source is None or source is False:
        return None

    wrapper = source
    if isinstance(source, str | PathLike):
        try:
            wrapper = pickle.loads(Path(source).read_bytes())
        except Exception as error:
            raise FMABError(
                f"cannot load VecNormalize from {source}: {describe_error(error)}"
            ) from error

    if not isinstance(wrapper, VecNormalize):
        raise FMABError("vec_normalize must be a VecNormalize or the file that it saved")
    if wrapper.observation_space != space:
        raise FMABError(
            "the VecNormalize statistics are for other observations than the model's: give those "
            "that it was trained with"
        )
    return normalisation_of(wrapper)
