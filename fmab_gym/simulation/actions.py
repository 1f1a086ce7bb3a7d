"""Validation of actions."""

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
    return IDLE if problem.objective == "identify" else 0


def check_actions(actions: Any, shape: tuple[int, ...], n_arms: int, least: int = 0) -> Ints:
    """Return the actions as int64, or raise an error that names the first bad one."""
    try:
        arms = np.asarray(actions)
    except (ValueError, TypeError) as error:
        raise ActionError(f"actions must be an array of shape {shape}: {error}") from None
    if arms.dtype.kind == "f" and arms.shape == (*shape, n_arms):
        raise ActionError(NOT_PROBABILITIES)
    if arms.shape != shape:
        got = "None" if actions is None else f"shape {arms.shape}"
        raise ActionError(f"actions must have shape {shape}, one arm per agent, but got {got}")
    if arms.dtype.kind not in "iuf":
        raise ActionError(f"actions must be integers, not {arms.dtype.name}")
    for bad, problem in (
        (arms != np.floor(arms), "is not an integer"),
        (arms < least, "is negative"),
        (arms >= n_arms, "is out of range"),
    ):
        if bad.any():
            where = tuple(np.argwhere(bad)[0])
            env = f" in env {where[0]}" if len(where) > 1 and shape[0] > 1 else ""
            raise ActionError(
                f"the action of agent {where[-1]}{env}, arm {arms[where]}, {problem}: "
                f"arms are the whole numbers 0 to {n_arms - 1}"
                + f" ({IDLE} is IDLE, which needs objective=identify)"
                * bool(arms[where] == IDLE)
            )
    return arms.astype(np.int64)


def has_fractions(values: Array) -> bool:
    """Return whether some of the values are floats that are not whole numbers."""
    return values.dtype.kind == "f" and bool((values % 1 > 0).any())


def require_held(arms: Ints, held: Bools, active: Bools) -> None:
    """Raise an error if an active agent has chosen an arm that it does not hold."""
    if fault := _first_unheld(arms, held, active):
        raise ActionError(fault)


def _first_unheld(arms: Ints, held: Bools, active: Bools) -> str | None:
    """Describe the first active agent's choice of an arm that it does not hold, if there is one."""
    is_held = np.take_along_axis(held, arms[..., None], -1)[..., 0]
    is_wrong = ~is_held & active & (arms != IDLE)
    if not is_wrong.any():
        return None
    where = tuple(np.argwhere(is_wrong)[0])
    return (
        f"agent {where[-1]} does not hold arm {arms[where]}: its arms, by problem.arm_sets or "
        f"the action_mask, are {shortlist(np.flatnonzero(held[where]))}"
    )


def next_held(arms: Ints, held: Bools) -> Ints:
    """Replace each arm that is not held by the next one that is, going round after the last."""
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
        if not self._has_warned and (fault := _first_unheld(arms, held, active)):
            warnings.warn(
                f"{fault}. In this env an agent then pulls the next arm that it does hold, which "
                "last_arm shows. On a board such a choice is an error",
                stacklevel=2,
            )
            # This comes last, so that a warning that is made an error is raised each time.
            self._has_warned = True
        return next_held(arms, held)


def split_reports(actions: Any, shape: tuple[int, ...]) -> tuple[Any, Bools]:
    """On demand, the N arms are followed by whether each agent reports."""
    wanted = (*shape[:-1], 2 * shape[-1])
    try:
        arms, reports = np.split(np.asarray(actions), 2, axis=-1)
    except (ValueError, TypeError, IndexError):
        arms = reports = np.empty(0)
    if reports.shape == shape and has_fractions(reports):
        raise ActionError(f"a report is 1 or 0: {NOT_PROBABILITIES}")
    if reports.shape != shape or not ((reports == 0) | (reports == 1)).all():
        raise ActionError(
            f'with sync_period="on-demand", actions must have shape {wanted}: an arm for each '
            "agent, and then 1 for each that reports and 0 for each that does not"
        )
    return arms, reports == 1
