"""Taking the network and the normalisation out of what Stable-Baselines3 saves."""

import copy
import pickle
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize

from fmab_gym._utils.errors import FMABError, describe
from fmab_gym.envs.normalisation import Normalisation, normalisation_of
from fmab_gym.envs.training_record import SETTINGS, TrainingSettings, parameter_group


class LoadedModel(NamedTuple):
    """What a board needs of a model, whether it is live or saved."""

    module: Any  # This is a private float64 copy of its network.
    attributes: dict[str, Any]
    settings_of_weights: TrainingSettings | None  # These came with its optimizer.

    @property
    def space(self) -> Any:
        """The observation space, which is that of the model's first env."""
        return self.attributes["observation_space"]


def load_model(model: Any) -> LoadedModel:
    """Read a model, or the zip at a path, and leave it unchanged.

    The algorithm's own `load` is avoided: it reseeds NumPy and torch for the whole process. In
    float64, rounding that varies with the batch is too small to change a choice.
    """
    if isinstance(model, str | PathLike):
        if not (Path(model).is_file() or Path(f"{model}.zip").is_file()):
            raise FMABError(f"no such file: {model}")
        try:
            data, parameters, _ = load_from_zip_file(Path(model), device="cpu")
            assert data is not None
            network = _build(data, parameters["policy"])
            optimizer: Any = parameters.get("policy.optimizer", {})
            group = optimizer.get("param_groups", [{}])[0]
        except Exception as error:
            raise FMABError(f"cannot load the model {model}: {describe(error)}") from error
    elif hasattr(model, "policy_class"):
        data = vars(model)
        network = _build(data, copy.deepcopy(model.policy.state_dict()))
        group = parameter_group(model)
    else:
        raise FMABError(
            f"expected a Stable-Baselines3 model or its path, not {type(model).__name__}"
        )
    return LoadedModel(network, data, group.get(SETTINGS))


def _build(data: dict[str, Any], parameters: Any) -> Any:
    with torch.random.fork_rng(devices=[]):
        spaces = data["observation_space"], data["action_space"]
        network = data["policy_class"](*spaces, lambda _: 0.0, **data["policy_kwargs"])
    network.load_state_dict(parameters)
    network.optimizer = None
    for module in network.modules():
        if isinstance(module, BaseFeaturesExtractor):
            module.register_forward_pre_hook(_to_float64)
    return network.double().eval().requires_grad_(False)


def _to_float64(module: Any, inputs: tuple[Any]) -> Any:
    (values,) = inputs
    return (
        {k: v.double() for k, v in values.items()} if isinstance(values, dict) else values.double()
    )


def load_normalisation(source: Any, space: Any) -> Normalisation | None:
    """Read a VecNormalize or its file. Return None for none, or if it leaves observations alone."""
    if source is None or source is False:
        return None
    wrapper = source
    if isinstance(source, str | PathLike):
        try:
            wrapper = pickle.loads(Path(source).read_bytes())
        except Exception as error:
            raise FMABError(f"cannot load VecNormalize from {source}: {describe(error)}") from error
    if not isinstance(wrapper, VecNormalize):
        raise FMABError("vec_normalize must be a VecNormalize or the file that it saved")
    if wrapper.observation_space != space:
        raise FMABError("the VecNormalize statistics are for other observations than the model's")
    return normalisation_of(wrapper)
