"""Checking the actions that an environment is given, and explaining what is wrong with them."""

import warnings
from typing import Any

import numpy as np

from fmab_gym._utils.errors import ActionError, shortlist
from fmab_gym.arrays import Array, Bools, Ints
from fmab_gym.problem.definition import IDLE, Problem

NOT_PROBABILITIES = (
    "actions must be choices, and these look like probabilities or scores: take their argmax, or "
    "sample from them. A Policy samples with self.sample(logits)"
)


def least_action(problem: Problem) -> int:
    """Return the lowest valid action, which is IDLE if agents may idle and arm 0 otherwise."""
    return IDLE if problem.objective == "identify" else 0


def check_actions(actions: Any, shape: tuple[int, ...], n_arms: int, least: int = 0) -> Ints:
    """Return the actions as int64, or raise an `ActionError` that names the first bad one.

    Args:
        actions: What the environment was given.
        shape: The shape that they must have: (N,), or (n_envs, N) for a vector environment.
        n_arms: The number of arms.
        least: The lowest valid action.
    """
    arms = _as_numeric_array(actions, shape, n_arms)
    for is_bad, fault in (
        (arms != np.floor(arms), "is not an integer"),
        (arms < least, "is negative"),
        (arms >= n_arms, "is out of range"),
    ):
        if is_bad.any():
            raise _bad_arm_error(arms, is_bad, fault, n_arms)
    return arms.astype(np.int64)


def _as_numeric_array(actions: Any, shape: tuple[int, ...], n_arms: int) -> Array:
    """Return the actions as an array, or raise unless they are numbers of the right shape."""
    try:
        arms = np.asarray(actions)
    except (ValueError, TypeError) as error:
        raise ActionError(f"actions must be an array of shape {shape}: {error}") from None
    if arms.dtype.kind == "f" and arms.shape == (*shape, n_arms):
        raise ActionError(NOT_PROBABILITIES)
    if arms.shape != shape:
        actual = "None" if actions is None else f"shape {arms.shape}"
        raise ActionError(f"actions must have shape {shape}, one arm per agent, but got {actual}")
    if arms.dtype.kind not in "iuf":
        raise ActionError(f"actions must be integers, not {arms.dtype.name}")
    return arms


def _bad_arm_error(arms: Array, is_bad: Bools, fault: str, n_arms: int) -> ActionError:
    """Build the error for the first of the actions that `is_bad` marks."""
    index = tuple(np.argwhere(is_bad)[0])
    culprit = f"agent {index[-1]}"
    if arms.ndim > 1 and len(arms) > 1:
        culprit += f" in env {index[0]}"

    message = (
        f"the action of {culprit}, arm {arms[index]}, {fault}: "
        f"arms are the whole numbers 0 to {n_arms - 1}"
    )
    if arms[index] == IDLE:
        message += f" ({IDLE} is IDLE, which needs objective=identify)"
    return ActionError(message)


def has_fractions(values: Array) -> bool:
    """Return whether some of the values are floats that are not whole numbers."""
    return values.dtype.kind == "f" and bool((values % 1 > 0).any())


def require_held(arms: Ints, held: Bools, active: Bools) -> None:
    """Raise an `ActionError` if an active agent has chosen an arm that it does not hold."""
    if fault := _describe_unheld_choice(arms, held, active):
        raise ActionError(fault)


def _describe_unheld_choice(arms: Ints, held: Bools, active: Bools) -> str | None:
    """Describe the first active agent's choice of an arm that it does not hold, if there is one."""
    is_held = np.take_along_axis(held, arms[..., None], axis=-1)[..., 0]
    is_wrong = ~is_held & active & (arms != IDLE)
    if not is_wrong.any():
        return None
    index = tuple(np.argwhere(is_wrong)[0])
    return (
        f"agent {index[-1]} does not hold arm {arms[index]}: its arms, by problem.arm_sets or "
        f"the action_mask, are {shortlist(np.flatnonzero(held[index]))}"
    )


def next_held(arms: Ints, held: Bools) -> Ints:
    """Replace each arm that is not held by the next one that is, wrapping around after the last."""
    n_arms = held.shape[-1]
    distances = (np.arange(n_arms) - arms[..., None]) % n_arms
    nearest = np.where(held, distances, n_arms).argmin(axis=-1)
    return np.where(arms == IDLE, IDLE, nearest)


class ArmSubstitution:
    """Turns an env's actions into arms that the agents hold, and warns the first time it has to.

    Gymnasium's tools expect an env to accept every member of its action space, which cannot follow
    the arm sets from one episode to the next.
    """

    def __init__(self) -> None:
        self._has_warned = False

    def __call__(self, arms: Ints, held: Bools, active: Bools) -> Ints:
        """Return the arms, with each that is not held replaced by the next one that is."""
        if not self._has_warned:
            self._warn_if_unheld(arms, held, active)
        return next_held(arms, held)

    def _warn_if_unheld(self, arms: Ints, held: Bools, active: Bools) -> None:
        fault = _describe_unheld_choice(arms, held, active)
        if fault is None:
            return
        warnings.warn(
            f"{fault}. In this env an agent then pulls the next arm that it does hold, which "
            "last_arm shows. On a board such a choice is an error",
            stacklevel=3,
        )
        # This comes last, so that a warning that is made an error is raised each time.
        self._has_warned = True


def split_reports(actions: Any, shape: tuple[int, ...]) -> tuple[Any, Bools]:
    """Split on-demand actions into the arms, which are not checked, and a mask of who reports.

    The N arms are followed by N flags, so `[2, 0, 1, 0]` has two agents pull arms 2 and 0, and the
    first of them report. `shape` is that of each half.
    """
    try:
        arms, reports = np.split(np.asarray(actions), 2, axis=-1)
    except (ValueError, TypeError, IndexError):
        # The check of the shape below explains this.
        arms = reports = np.empty(0)

    if reports.shape == shape and has_fractions(reports):
        raise ActionError(f"a report must be 1 or 0: {NOT_PROBABILITIES}")
    if reports.shape != shape or not ((reports == 0) | (reports == 1)).all():
        full_shape = (*shape[:-1], 2 * shape[-1])
        raise ActionError(
            f'with sync_period="on-demand", actions must have shape {full_shape}: an arm for each '
            "agent, and then 1 for each that reports and 0 for each that does not"
        )
    return arms, reports == 1
