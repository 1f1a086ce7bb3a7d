"""Noticing a torch network that a policy has left in training mode."""

import sys
from typing import Any

EVAL_ADVICE = "If it has dropout or batch norm, call .eval() on its network"


def training_mode_concerns(owner: Any) -> list[str]:
    """Return a concern for each of the owner's torch networks that still behaves as in training."""
    if "torch" not in sys.modules:
        return []
    return [
        f"self.{name} has dropout or batch norm in training mode, so its choices depend on torch's "
        f"generator or on other rows: call self.{name}.eval()"
        for name, value in vars(owner).items()
        if isinstance(value, sys.modules["torch"].nn.Module)
        and any(_acts_as_in_training(layer) for layer in value.modules())
    ]


def _acts_as_in_training(layer: Any) -> bool:
    """Return whether a layer drops units at random, or normalises over its batch."""
    kind = type(layer).__name__
    # Recurrent and attention layers have their rate in `dropout`, and the others in `p`.
    rate = getattr(layer, "p" if "Dropout" in kind else "dropout", 0)
    drops_units = isinstance(rate, float) and rate > 0
    return bool(layer.training) and (drops_units or "BatchNorm" in kind)
