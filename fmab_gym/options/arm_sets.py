"""The option `arm_sets`: which arms each agent holds, and so may pull."""

from typing import Any, NamedTuple

import numpy as np

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Bools, read_only
from fmab_gym.problem.sources import Source


class RandomSets(NamedTuple):
    """Arm sets that are drawn anew for each instance.

    Attributes:
        size: How many arms each agent holds.
    """

    size: int

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Bools:
        """Return an agents x arms mask in which each agent holds `size` arms at random."""
        n_arms = shape[1]
        holds_first_arms = np.broadcast_to(np.arange(n_arms) < self.size, shape)
        return read_only(rng.permuted(holds_first_arms, axis=1))


def resolve_arm_sets(option: Any, source: Source) -> Bools | RandomSets | None:
    """Return the mask of the arms that each agent holds, or the rule for drawing one.

    A cell that the source's data lacks is never held. The result is None if every agent holds
    every arm.

    Args:
        option: None, a spec such as "random,size=3", or an agents x arms mask.
        source: The source of the means.
    """
    if isinstance(option, str):
        return _random_sets(option, source)
    if option is None and source.observed is None:
        return None

    held = np.ones(source.means.shape, bool) if option is None else _as_mask(option, source)
    if source.observed is not None:
        held &= source.observed

    holds_any = held.any(axis=1)
    if not holds_any.all():
        raise FMABError(
            f"arm_sets leaves agent {holds_any.argmin()} with no arm: give each agent at least one"
        )
    return None if held.all() else read_only(held)


def _random_sets(spec: str, source: Source) -> RandomSets | None:
    """Return the rule that a spec names, or None if it gives every agent every arm."""
    if source.observed is not None:
        raise FMABError(
            "arm sets cannot be drawn, since the data's empty cells give them: leave arm_sets out, "
            "or give it as a mask"
        )
    n_arms = source.means.shape[1]

    # The spec's pairs are checked against this function's parameters.
    def of_size(size: int) -> RandomSets | None:
        size = validate.whole("the size of the arm sets", size, most=n_arms)
        return RandomSets(size) if size < n_arms else None

    return validate.named("kind of arm sets", spec, {"random": of_size})


def _as_mask(option: Any, source: Source) -> Bools:
    """Return the user's mask as booleans. A DataFrame's labels must be those of the source."""
    n_agents, n_arms = source.means.shape
    mask = np.array(option, object)
    if mask.shape != (n_agents, n_arms) or not np.isin(mask, (0, 1)).all():
        raise FMABError(
            f"arm_sets must be random,size=K or a mask of {n_agents} agents x {n_arms} arms, "
            f"with true or 1 where an agent holds an arm, not {option!r:.60}"
        )

    if hasattr(option, "columns"):
        for axis_name, labels in (("index", source.agent_labels), ("columns", source.arm_labels)):
            if labels and tuple(map(str, getattr(option, axis_name))) != labels:
                raise FMABError(
                    f"the {axis_name} of arm_sets must be the instance's labels, in their order"
                )
    return mask.astype(bool)
