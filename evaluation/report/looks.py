"""A colour, dashes and a marker for each policy. No two share a colour, and each keeps its own."""

import re
import zlib
from collections.abc import Collection, Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from evaluation.results.tuned import TUNED, untagged

# Okabe and Ito's and Paul Tol's colour-blind safe colours. Dashes and markers differ as well.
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
# For lines that are not policies: arms, instances, alphas.
SERIES_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00")
_DASHES = ("-", "--", "-.", (0, (4, 1, 1, 1, 1, 1)))
_MARKERS = "osD^vP*X<>ph"


class Look(NamedTuple):
    colour: str
    dashes: Any
    marker: str


_given: dict[str, str] = {}  # This has the colours of other policies, so far in this process.


def looks_for(policies: Iterable[str]) -> dict[str, Look]:
    """Return a look for each policy of one figure.

    A policy has one colour whether it is tuned or not. If both are shown, one of them is dashed.
    """
    labels = list(dict.fromkeys(policies))
    names = [untagged(label) for label in labels]
    colours = {name: _ZOO_COLOURS[name] for name in names if name in _ZOO_COLOURS}
    # Those that have a colour already choose first, and a variant chooses after plain policies.
    for name in sorted(names, key=lambda each: (_short(each) not in _given, "," in each)):
        if name not in colours:
            colours[name] = _colour_for(_short(name), colours.values())
    looks = {}
    for label, name in zip(labels, names, strict=True):
        number = _number(_short(name))
        dashes = _DASHES[number % len(_DASHES)] if "," in name else "-"
        if label != name and names.count(name) > 1:
            dashes = "--" if name in labels or label.endswith(TUNED) else dashes
        place = list(_ZOO_COLOURS).index(name) if name in _ZOO_COLOURS else number
        looks[label] = Look(colours[name], dashes, _MARKERS[place % len(_MARKERS)])
    return looks


def _short(name: str) -> str:
    """Leave out a spec's file or module, so that `mine.py:Mine` looks like the class `Mine`."""
    return re.sub(r"^[^,]*:", "", name)


def _number(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))


def _colour_for(name: str, in_figure: Collection[str]) -> str:
    """Return the colour that the policy has had, or else a new one. Neither is in the figure."""
    if name in _given and _given[name] not in in_figure:
        return _given[name]
    # The name decides where to start, so that other processes mostly agree.
    first = _number(name) % len(_VIVID_COLOURS)
    palette = *_VIVID_COLOURS[first:], *_VIVID_COLOURS[:first], *_SPARE_COLOURS
    free = [colour for colour in palette if colour not in in_figure]
    never_given = [colour for colour in free if colour not in _given.values()]
    if never_given or free:
        colour = (never_given or free)[0]
    else:
        colour = _farthest_from([*in_figure, *_ZOO_COLOURS.values()])
    _given.setdefault(name, colour)
    return colour


def _farthest_from(colours: Iterable[str]) -> str:
    """Return the colour, dark enough to see on white, that is least like any of these."""
    choices = np.array([c for c in product(np.linspace(0.1, 0.9, 12), repeat=3) if c[1] < 0.75])
    used = np.array([to_rgb(each) for each in colours])
    distances = np.linalg.norm(choices[:, None] - used, axis=2).min(axis=1)
    return str(to_hex(tuple(choices[distances.argmax()]))).upper()
