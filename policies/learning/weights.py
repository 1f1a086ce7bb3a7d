"""The plain weights file that `fmab train` writes: a NumPy .npz of numbers and text, no pickles.

Beside an array for each field of `Layers`, it has these items:

    format         The version of this layout.
    features       The version of the features that the network takes.
    hold           The number of rounds that an action lasts, or 0 for growing holds.
    trained_with   The JSON list [sync_period, made_for]. Format 1 lacks it.
    provenance     A JSON object that says how the network was trained.
"""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils.atomic import write_atomically
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats
from fmab_gym.envs.features import N_FEATURES
from fmab_gym.problem.definition import ON_DEMAND

FORMAT = 2
GROWING_HOLD = 0  # A file has this `hold` if its holds grow.
_FEATURES_VERSION = 2  # `fmab train` uses this version.

# A file that is absent, cut short or of another kind causes one of these.
_READ_ERRORS = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


class Layers(NamedTuple):
    """The parameters of the arm network, which has H hidden units in each layer.

    With f_m the features of arm m, it computes:

        h_m = relu(f_m W1 + b1),    outputs_m = relu(h_m W2 + mean_m(h_m) C + b2) . w

    Attributes:
        first: W1, of shape (features, H).
        first_bias: b1, of shape (H,).
        second: W2, of shape (H, H).
        context: C, of shape (H, H).
        second_bias: b2, of shape (H,).
        head: w, of shape (outputs, H). The outputs are the arm's score and, with reports on demand,
            the logit for reporting.
    """

    first: Floats
    first_bias: Floats
    second: Floats
    context: Floats
    second_bias: Floats
    head: Floats

    def __deepcopy__(self, memo: Any) -> "Layers":
        # Nothing writes to the layers, so all agents can share one copy.
        return self


class Weights(NamedTuple):
    """The contents of a weights file.

    Attributes:
        layers: The network's parameters.
        hold: The number of rounds that an action lasts, or 0 for growing holds.
        provenance: How it was trained, such as the command, the seed and the libraries' versions.
        sync_period: The period that it was trained with, or None if it plays with any.
        made_for: The names of the faults that it was trained under, as in an agent's `made_for`.
    """

    layers: Layers
    hold: int
    provenance: dict[str, Any]
    sync_period: int | str | None
    made_for: tuple[str, ...]


def save_weights(path: Path, weights: Weights) -> None:
    """Write a weights file atomically, with the layers as float32."""
    arrays: dict[str, Any] = {
        name: layer.astype(np.float32) for name, layer in weights.layers._asdict().items()
    }
    buffer = io.BytesIO()
    np.savez(
        buffer,
        format=FORMAT,
        features=_FEATURES_VERSION,
        hold=weights.hold,
        trained_with=json.dumps([weights.sync_period, weights.made_for]),
        provenance=json.dumps(weights.provenance),
        **arrays,
    )
    write_atomically(path, buffer.getvalue())


def load_weights(path: Path) -> Weights:
    """Read a weights file that `fmab train` wrote. It holds no pickle, so this runs no code.

    Args:
        path: The file.

    Returns:
        A named tuple of `layers` (for `ArmNetwork`), `hold` (the rounds that an action lasts, or 0
        for growing holds), `provenance` (a dict that says how it was trained), `sync_period`
        (that of its training, or None for any) and `made_for` (the faults that it met).

    Raises:
        FMABError: If the file cannot be read, is damaged, or is from a newer release.
    """
    try:
        with np.load(path, allow_pickle=False) as saved:
            if saved["format"] > FORMAT or int(saved["features"]) not in N_FEATURES:
                raise FMABError(f"{path} was written by a newer fmab-gym: upgrade to use it")
            n_features = N_FEATURES[int(saved["features"])]
            weights = _weights_in(saved)
    except FMABError:
        raise  # It is a ValueError, which the next clause would otherwise catch.
    except _READ_ERRORS as error:
        raise FMABError(f"cannot read weights from {path}: {error}") from error

    if not _is_intact(weights, n_features):
        raise FMABError(f"the weights in {path} are damaged: train them again")
    return weights


def _weights_in(saved: Any) -> Weights:
    """Return the contents of an open .npz file of any format, with the layers as float64."""
    layers = Layers(*(np.ascontiguousarray(saved[name], np.float64) for name in Layers._fields))
    # In format 1 the head is a vector, since there was only one output.
    layers = layers._replace(head=np.atleast_2d(layers.head))
    sync_period, made_for = json.loads(str(saved.get("trained_with", "[null, []]")))
    provenance = json.loads(str(saved["provenance"]))
    return Weights(layers, int(saved["hold"]), provenance, sync_period, tuple(made_for))


def _is_intact(weights: Weights, n_features: int) -> bool:
    """Return whether the layers are finite and fit each other, and the hold is not negative."""
    layers = weights.layers
    width = layers.first_bias.size
    n_outputs = 2 if weights.sync_period == ON_DEMAND else 1
    expected_shapes = {
        "first": (n_features, width),
        "first_bias": (width,),
        "second": (width, width),
        "context": (width, width),
        "second_bias": (width,),
        "head": (n_outputs, width),
    }
    shapes = {name: layer.shape for name, layer in layers._asdict().items()}
    is_finite = all(np.isfinite(layer).all() for layer in layers)
    return shapes == expected_shapes and is_finite and weights.hold >= 0
