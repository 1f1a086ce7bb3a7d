"""A colour, dashes and a marker for each policy.

No two policies in a figure share a colour, and each keeps its colour from one figure to the next.
The zoo's policies have fixed colours. Any other policy is given a spare one when it is first drawn,
and this module remembers that for the rest of the process.
"""

import re
import zlib
from collections.abc import Collection, Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from evaluation.results.tuned import TUNED, untagged

# These are Okabe and Ito's and Paul Tol's colour-blind safe colours. Policies differ in their
# dashes and markers as well.
_ZOO_COLOURS = {
    "fed-ucb-ue": "#0072B2",
    "gossip-ucb": "#E69F00",
    "pf-ucb": "#009E73",
    "frugal-ucb": "#D55E00",
    "fed-thompson": "#CC79A7",
    "ppo": "#56B4E9",
    "fed1-ucb": "#332288",
    "drrb": "#999933",
    "private-gossip-ucb": "#882255",
    "frugal-graph": "#EE3377",
    "frugal-personal": "#CC3311",
    "frugal-private": "#AA3377",
    "frugal-robust": "#EE7733",
    "frugal-drift": "#994400",
    "gse": "#44AA99",
    "dducb": "#117733",
    "coop-ucb2": "#88CCEE",
    "fed-mom-ucb": "#661100",
    "resilient-ucb": "#6699CC",
    "fed-exp3": "#DDCC77",
    "fed-elim": "#004488",
    "w-cpe": "#997700",
    "ucb-odc": "#33BBEE",
    "gosine": "#225555",
    "ppo-talk": "#8C4FD6",
    "random": "#BBBBBB",
    "greedy": "#888888",
    "local-ucb": "#555555",
    "central-ucb": "#000000",
    "drfed-ucb": "#AA4499",
}
# Other policies get these. In CIELAB, each is over 30 units from the zoo's and from the rest.
_VIVID_COLOURS = ("#0000FF", "#FF00FF", "#00CC00")
_SPARE_COLOURS = ("#444400", "#EE9988", "#4488FF", "#FF88FF")
# These are for lines that are not policies, such as arms, instances or values of alpha.
SERIES_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00")
_DASHES = ("-", "--", "-.", (0, (4, 1, 1, 1, 1, 1)))
_MARKERS = "osD^vP*X<>ph"
# A colour with more green than this is too light to see on white.
_MAX_GREEN = 0.75

# This has the colour that each policy from outside the zoo was first given in this process.
_assigned_colours: dict[str, str] = {}


class Look(NamedTuple):
    """How a policy's line is drawn.

    Attributes:
        colour: The colour, as a hex string.
        dashes: Matplotlib's line style, or "" for no line.
        marker: Matplotlib's marker, or "" for none.
    """

    colour: str
    dashes: Any
    marker: str


def looks_for(policies: Iterable[str]) -> dict[str, Look]:
    """Return a look for each policy of one figure, by its label.

    A policy has one colour whether it is tuned or not. If both are shown, one of them is dashed.
    """
    labels = list(dict.fromkeys(policies))
    names = [untagged(label) for label in labels]
    colours = _choose_colours(names)

    looks = {}
    for label, name in zip(labels, names, strict=True):
        name_hash = _stable_hash(_without_source(name))
        dashes = _DASHES[name_hash % len(_DASHES)] if _is_variant(name) else "-"

        # Of several labels for one policy, the plain one keeps its line. If none is plain, the
        # untuned one does.
        is_tagged_twin = label != name and names.count(name) > 1
        if is_tagged_twin and (name in labels or label.endswith(TUNED)):
            dashes = "--"

        marker_index = list(_ZOO_COLOURS).index(name) if name in _ZOO_COLOURS else name_hash
        looks[label] = Look(colours[name], dashes, _MARKERS[marker_index % len(_MARKERS)])
    return looks


def _choose_colours(names: list[str]) -> dict[str, str]:
    """Return a different colour for each of the policies in one figure."""

    def turn_to_choose(name: str) -> tuple[bool, bool]:
        # Policies that have a colour already choose first, and variants choose after plain ones.
        is_new = _without_source(name) not in _assigned_colours
        return is_new, _is_variant(name)

    colours = {name: _ZOO_COLOURS[name] for name in names if name in _ZOO_COLOURS}
    for name in sorted(names, key=turn_to_choose):
        if name not in colours:
            colours[name] = _assign_colour(_without_source(name), in_figure=colours.values())
    return colours


def _is_variant(name: str) -> bool:
    """Return whether a policy's name has parameters, as `pf-ucb,enhanced=true` has."""
    return "," in name


def _without_source(name: str) -> str:
    """Leave out a spec's file or module, so that `mine.py:Mine` looks like the class `Mine`."""
    return re.sub(r"^[^,]*:", "", name)


def _stable_hash(name: str) -> int:
    """Return a hash of a name that, unlike Python's own, is the same in every process."""
    return zlib.crc32(name.encode(errors="replace"))


def _assign_colour(name: str, in_figure: Collection[str]) -> str:
    """Return a colour that the figure does not have yet: the policy's usual one, or else a new one.

    The first colour that a policy gets is remembered as its usual one.
    """
    if name in _assigned_colours and _assigned_colours[name] not in in_figure:
        return _assigned_colours[name]

    # The name decides where to start, so that other processes mostly agree.
    first = _stable_hash(name) % len(_VIVID_COLOURS)
    palette = [*_VIVID_COLOURS[first:], *_VIVID_COLOURS[:first], *_SPARE_COLOURS]
    available = [colour for colour in palette if colour not in in_figure]
    never_assigned = [colour for colour in available if colour not in _assigned_colours.values()]

    if never_assigned:
        colour = never_assigned[0]
    elif available:
        colour = available[0]
    else:
        colour = _farthest_from([*in_figure, *_ZOO_COLOURS.values()])
    _assigned_colours.setdefault(name, colour)
    return colour


def _farthest_from(colours: Iterable[str]) -> str:
    """Return the colour, dark enough to see on white, that is least like any of these."""
    levels = np.linspace(0.1, 0.9, 12)
    grid = np.array(list(product(levels, repeat=3)))
    candidates = grid[grid[:, 1] < _MAX_GREEN]

    used = np.array([to_rgb(colour) for colour in colours])
    distances_to_nearest = np.linalg.norm(candidates[:, None] - used, axis=2).min(axis=1)
    farthest = candidates[distances_to_nearest.argmax()]
    return str(to_hex(tuple(farthest))).upper()
