"""Noticing a torch network that a policy has left in training mode.

In that mode, dropout draws from torch's global generator and batch norm mixes the rows of a batch.
Either would fail the policy check, so the user is told of the cause beforehand.
"""

import sys
from typing import Any

EVAL_ADVICE = "If it has dropout or batch norm, call .eval() on its network"


def training_mode_concerns(owner: Any) -> list[str]:
    """Return a concern for each of the owner's torch networks that still behaves as in training."""
    if "torch" not in sys.modules:  # Then there is no network, and importing torch is slow.
        return []

    concerns = []
    for name, value in vars(owner).items():
        is_network = isinstance(value, sys.modules["torch"].nn.Module)
        if is_network and any(_acts_as_in_training(layer) for layer in value.modules()):
            concerns.append(
                f"self.{name} has dropout or batch norm in training mode, so its choices depend on "
                f"torch's generator or on other rows: call self.{name}.eval()"
            )
    return concerns


def _acts_as_in_training(layer: Any) -> bool:
    """Return whether a layer drops units at random, or normalises over its batch."""
    class_name = type(layer).__name__
    # Recurrent and attention layers have their rate in `dropout`, and the others in `p`.
    rate_attribute = "p" if "Dropout" in class_name else "dropout"
    rate = getattr(layer, rate_attribute, 0)
    drops_units = isinstance(rate, float) and rate > 0
    return bool(layer.training) and (drops_units or "BatchNorm" in class_name)
