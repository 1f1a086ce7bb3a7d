"""Random draws addressed by round, agent and slot, and the choices that they settle.

A key gives one draw for each slot, and a choice such as `best_position` uses the first of them. A
policy's own slot 0 must not get that same draw. For an agent, slot 0 therefore moves to a spare
key, in `key_for_slot`. For a team kernel, the choices do, in policies/kernels.py.
"""

import numpy as np

from fmab_gym._jit.jit import entry_kernel, inner_kernel, own_kernel
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Array, Floats, Ints
from fmab_gym.streams import draw, to_normal, to_uniform


@entry_kernel
def own_key(key: int, round_: int, agent: int) -> int:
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
    return to_uniform(draw(key, _checked_slot(slot)))


@entry_kernel
def normal_in(key: int, slot: int) -> float:
    return to_normal(draw(key, _checked_slot(slot)))


@inner_kernel
def _checked_slot(slot: int) -> int:
    if slot < 0 or slot != int(slot):
        raise FMABError("slot must be a whole number of at least 0")
    return int(slot)


@entry_kernel
def fill_uniform(key: int, round_: int, first_slot: int, draws: Floats) -> None:
    for agent in range(draws.shape[0]):
        for slot in range(draws.shape[1]):
            draws[agent, slot] = uniform_in(own_key(key, round_, agent), first_slot + slot)


def sample_from_logits(logits: Floats, uniforms: Floats) -> Ints:
    """Return the index along the logits' last axis that each uniform draw selects."""
    largest = logits.max(axis=-1, keepdims=True)
    if not np.isfinite(largest).all():
        raise FMABError("logits must be numbers or minus infinity, and not all minus infinity")
    cumulative = np.exp(logits - largest).cumsum(axis=-1)
    cuts = uniforms * cumulative[..., -1]
    choices: Ints = (cumulative[..., :-1] <= cuts[..., None]).sum(axis=-1)
    return choices


@inner_kernel
def best_and_ties(scores: Array) -> tuple[int, int]:
    """The last position of the best score, and how many have it: none if all are NaN."""
    # Two passes without branches beat one pass whose branches cannot be predicted.
    top = -np.inf
    for position in range(len(scores)):
        top = scores[position] if scores[position] > top else top
    best, ties = -1, 0
    for position in range(len(scores)):
        is_top = scores[position] == top
        best = position if is_top else best
        ties += is_top
    return best, ties


@entry_kernel
def best_position(scores: Array, key: int) -> int:
    """Ties go by the key's first draw. NaN is below any number, and ties with NaN."""
    if scores.ndim != 1:
        raise FMABError("argmax takes a flat array of scores")
    best, ties = best_and_ties(scores)
    return best if ties == 1 else _settle_tie(scores, best, ties, key)


@inner_kernel
def kernel_argmax(scores: Floats, key: int) -> int:
    """Return `best_position` for a team kernel, which must give at least one number."""
    best, ties = best_and_ties(scores)
    if ties == 0:
        raise FMABError("argmax needs a score that is a number, but got none, or only NaN")
    return best if ties == 1 else best_position(scores, key)


@own_kernel(inline=False)
def _settle_tie(scores: Array, best: int, ties: int, key: int) -> int:
    if len(scores) == 0:
        raise FMABError("argmax needs at least one score")
    skip = int(uniform_in(key, 0) * (ties or len(scores)))
    for position in range(best):
        if scores[position] == scores[best]:
            if skip == 0:
                return position
            skip -= 1
    return best if ties else skip


@entry_kernel
def random_member(mask: Array, key: int) -> int:
    """A position at which the mask is true, by the key's first draw."""
    if mask.ndim != 1:
        raise FMABError("pick takes a flat mask")
    members = 0
    for position in range(len(mask)):
        members += mask[position] != 0
    skip = int(uniform_in(key, 0) * members)
    for position in range(len(mask)):
        skip -= mask[position] != 0
        if skip < 0:
            return position
    raise FMABError("pick needs a mask that is true somewhere")
