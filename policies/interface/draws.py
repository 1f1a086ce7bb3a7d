"""Random draws addressed by round, agent and slot, and the choices that they settle.

A draw is a pure function of a key and a slot, so it does not depend on what was drawn before it.
An agent's key for a round is derived from the run's key, the round and the agent's index. For
example, agent 3's slot 2 in round 7 is `uniform_in(own_key(run_key, 7, 3), 2)`.

A choice such as `best_position` uses its key's first draw, which is slot 0. A policy's own slot 0
must not get that same draw. For an agent, slot 0 therefore moves to a spare key, in `key_for_slot`.
For a team kernel, the choices move to the spare key instead, in policies/kernels.py.
"""

import numpy as np

from fmab_gym._jit.jit import entry_kernel, inner_kernel, own_kernel
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Floats, Ints
from fmab_gym.streams import draw, to_normal, to_uniform


@entry_kernel
def own_key(key: int, round_: int, agent: int) -> int:
    """Return the key of an agent's private draws in a round, given the run's key."""
    return draw(draw(key, round_), agent)


@inner_kernel
def spare_key(key: int) -> int:
    """Return a key whose draws no slot of `key` reaches."""
    return draw(key, -1)


@entry_kernel
def key_for_slot(key: int, slot: int) -> int:
    """Return the key from which an agent or a server draws this slot."""
    return spare_key(key) if slot == 0 else key


@entry_kernel
def uniform_in(key: int, slot: int) -> float:
    """Return the draw in a key's slot as a number from [0, 1)."""
    return to_uniform(draw(key, _checked_slot(slot)))


@entry_kernel
def normal_in(key: int, slot: int) -> float:
    """Return the draw in a key's slot as a standard normal number."""
    return to_normal(draw(key, _checked_slot(slot)))


@inner_kernel
def _checked_slot(slot: int) -> int:
    """Return a user's slot as an integer, or raise if it is negative or has a fraction."""
    if slot < 0 or slot != int(slot):
        raise FMABError("slot must be a whole number of at least 0")
    return int(slot)


@entry_kernel
def fill_uniform(key: int, round_: int, first_slot: int, draws: Floats) -> None:
    """Fill each agent's row of `draws` with its private draws, from `first_slot` onwards."""
    for agent in range(draws.shape[0]):
        agent_key = own_key(key, round_, agent)
        for column in range(draws.shape[1]):
            draws[agent, column] = uniform_in(agent_key, first_slot + column)


def sample_from_logits(logits: Floats, uniforms: Floats) -> Ints:
    """Return the index along the logits' last axis that each uniform draw selects."""
    largest = logits.max(axis=-1, keepdims=True)
    if not np.isfinite(largest).all():
        raise FMABError("logits must be numbers or minus infinity, and not all minus infinity")

    # This inverts the cumulative distribution, which is left unnormalised.
    cumulative = np.exp(logits - largest).cumsum(axis=-1)
    thresholds = uniforms * cumulative[..., -1]
    choices: Ints = (cumulative[..., :-1] <= thresholds[..., None]).sum(axis=-1)
    return choices


@entry_kernel
def best_position(scores: Array, key: int) -> int:
    """Return the position of the best score, and break ties by the key's first draw.

    NaN is below any number, and ties with NaN.
    """
    if scores.ndim != 1:
        raise FMABError("argmax takes a flat array of scores")

    last_best, n_best = _find_best(scores)
    if n_best == 1:
        return last_best
    return _break_tie(scores, last_best, n_best, key)


@inner_kernel
def kernel_argmax(scores: Floats, key: int) -> int:
    """Return the position of the best score for a team kernel, which must give at least one number.

    Ties are broken by the key's first draw.
    """
    last_best, n_best = _find_best(scores)
    if n_best == 0:
        raise FMABError("argmax needs a score that is a number, but got none, or only NaN")
    if n_best == 1:
        return last_best
    return best_position(scores, key)


@inner_kernel
def _find_best(scores: Array) -> tuple[int, int]:
    """Return the last position of the best score, and how many positions have that score.

    The result is (-1, 0) if no score is a number.
    """
    # Two passes, which compile without branches, beat one whose branches cannot be predicted.
    best_score = -np.inf
    for position in range(len(scores)):
        best_score = scores[position] if scores[position] > best_score else best_score

    last_best = -1
    n_best = 0
    for position in range(len(scores)):
        if scores[position] == best_score:
            last_best = position
            n_best += 1
    return last_best, n_best


@own_kernel(inline=False)
def _break_tie(scores: Array, last_best: int, n_best: int, key: int) -> int:
    """Return one of the positions that have the best score, chosen by the key's first draw."""
    if len(scores) == 0:
        raise FMABError("argmax needs at least one score")

    # If every score is NaN then all positions tie, and the loop below is empty. Returning early in
    # that case was measured to slow a small kernel by a third, even when it had no ties.
    n_tied = n_best if n_best > 0 else len(scores)
    n_to_skip = int(uniform_in(key, 0) * n_tied)
    for position in range(last_best):
        if scores[position] == scores[last_best]:
            if n_to_skip == 0:
                return position
            n_to_skip -= 1
    return last_best if n_best > 0 else n_to_skip


@entry_kernel
def random_member(mask: Array, key: int) -> int:
    """Return one of the positions at which the mask is true, chosen by the key's first draw."""
    if mask.ndim != 1:
        raise FMABError("pick takes a flat mask")

    n_members = 0
    for position in range(len(mask)):
        if mask[position] != 0:
            n_members += 1

    n_to_skip = int(uniform_in(key, 0) * n_members)
    if n_members > 0 and n_members == len(mask):
        # The search below would give the same. Skipping it was measured to speed up `random`.
        return n_to_skip

    for position in range(len(mask)):
        if mask[position] != 0:
            n_to_skip -= 1
        if n_to_skip < 0:
            return position
    raise FMABError("pick needs a mask that is true somewhere")
