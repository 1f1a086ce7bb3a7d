"""A colour, dashes and a marker for each policy. No two share a colour, and each keeps its own."""

import zlib
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from evaluation.results.tuned import TUNED, UNTUNED, untagged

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
}
_OTHER_COLOURS = "#AA4499 #7F3C8D #11A579 #E73F74 #80BA5A #3969AC #CF1C90 #A5763B #4B4B8F".split()
# For lines that are not policies: arms, instances, alphas.
SERIES_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00")
_DASHES = ("-", "--", "-.", (0, (4, 1, 1, 1, 1, 1)))
_MARKERS = "osD^vP*X<>ph"


class Look(NamedTuple):
    colour: str
    dashes: Any
    marker: str


_given = dict(_ZOO_COLOURS)  # so far in this process


def looks_for(policies: Iterable[str]) -> dict[str, Look]:
    """A tuned policy has the colour of the untuned one, and dashes if both are shown."""
    labels, looks = list(dict.fromkeys(policies)), {}
    for label in labels:
        own = untagged(label)
        number = zlib.crc32(own.encode(errors="replace"))
        if own not in _given:
            _given[own] = _spare_colour(number)
        has_twin = label.endswith(TUNED) and (own in labels or own + UNTUNED in labels)
        dashes = "--" if has_twin else _DASHES[number % 4 * ("," in own)]
        place = list(_ZOO_COLOURS).index(own) if own in _ZOO_COLOURS else number
        looks[label] = Look(_given[own], dashes, _MARKERS[place % len(_MARKERS)])
    return looks


def _spare_colour(number: int) -> str:
    """By the label's number, so that other processes mostly agree."""
    first = number % len(_OTHER_COLOURS)
    for colour in (*_OTHER_COLOURS[first:], *_OTHER_COLOURS[:first]):
        if colour not in _given.values():
            return colour
    choices = np.array([c for c in product(np.linspace(0.1, 0.9, 12), repeat=3) if c[1] < 0.75])
    used = np.array([to_rgb(each) for each in _given.values()])
    distances = np.linalg.norm(choices[:, None] - used, axis=2).min(axis=1)
    return str(to_hex(tuple(choices[distances.argmax()]))).upper()
