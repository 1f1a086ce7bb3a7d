"""The part of a board that a figure or a table shows, and what it calls things."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any

from evaluation.report.tables import Cell
from evaluation.report.text import printable
from evaluation.results.entry import Entry
from evaluation.results.frames import Results
from evaluation.results.measures import BUILT_IN
from evaluation.results.names import aliases
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError


class Selection:
    """`whole` is the board, and `part` the chosen policies on the chosen scenarios, in order.

    `other_labels` are what a study's figure shows beside the board's own, and `names` may rename.
    """

    def __init__(
        self,
        board: Results,
        scenarios: Any = None,
        policies: Any = None,
        names: Any = None,
        colors: Any = None,
        other_labels: Iterable[str] = (),
    ) -> None:
        if not isinstance(names, Mapping | None):
            raise FMABError(f"names must be a dict from labels to names, not {names!r:.60}")
        if not isinstance(colors, Mapping | None):
            raise FMABError(f"colors must be a dict from policies to colours, not {colors!r:.60}")
        self.whole = self.part = board
        self.colors = dict(colors or {})
        self.names: dict[str, str] = {str(key): str(name) for key, name in (names or {}).items()}
        self._check_keys(other_labels)
        if scenarios is None and policies is None:
            return
        labels = _chosen("scenario", scenarios, list(board.by_scenario))
        entries = [entry for label in labels for entry in board.by_scenario[label]]
        if policies is not None:
            known = list(dict.fromkeys(alias for entry in entries for alias in aliases(entry)))
            wanted = _chosen("policy", policies, known)
            order = {alias: position for position, alias in enumerate(wanted)}
            places = {e: [order[a] for a in aliases(e) if a in order] for e in entries}
            entries = sorted(
                (entry for entry in entries if places[entry]),
                key=lambda entry: (labels.index(entry.scenario.label), min(places[entry])),
            )
        self.part = self._part_with(entries)

    def _part_with(self, entries: Sequence[Entry]) -> Results:
        """Return a board of these entries, which is ranked and named as the whole one is."""
        board = self.whole
        return Results(entries, (), board.rank_by, board.own_measures, board.names)

    def _check_keys(self, other_labels: Iterable[str]) -> None:
        """Raise for a key of `names` or `colors` that would have no effect on this board."""
        board = self.whole
        policies = dict.fromkeys(alias for entry in board.entries for alias in aliases(entry))
        measures = *BUILT_IN, *board.own_measures
        labels = dict.fromkeys([*policies, *board.by_scenario, *other_labels, *measures])
        for key in self.names:
            validate.choice("key of names", key, labels)
        renamed = [name for key, name in self.names.items() if key in policies]
        for key in self.colors:
            validate.choice("policy of colors", key, dict.fromkeys([*policies, *renamed]))

    def name(self, label: str) -> str:
        return self.names.get(label, label)

    def cell(self, name: str) -> Cell:
        """Return a name as a table's cell, which may hold TeX maths if the user gave the name."""
        is_given = any(name.startswith(given) for given in self.names.values())
        return Cell(printable(name), may_hold_maths=is_given)

    def including(self, policy: str) -> Results:
        """Return the chosen part of the board, with this policy on its scenarios too."""
        own = self.whole.entries_of(policy)
        added = [
            entry
            for entry in own
            if entry.scenario.label in self.part.by_scenario and entry not in self.part.entries
        ]
        return self._part_with([*self.part.entries, *added]) if added else self.part

    def of(self, entries: Sequence[Entry]) -> "Selection":
        """Return a selection of these entries, with the same names and colours."""
        other = copy(self)
        other.part = self._part_with(entries)
        return other

    def name_of(self, entry: Entry) -> str:
        """Return what to call the entry, which is the same on every scenario."""
        if entry.series and entry.policy not in self.names:  # the swept value tells them apart
            return self.name(entry.series) + entry.policy.removeprefix(entry.series)
        given = (self.names[alias] for alias in aliases(entry) if alias in self.names)
        return next(given, self.whole.names[entry])


def _chosen(kind: str, given: Any, known: list[str]) -> list[str]:
    listed = known if given is None else [given] if isinstance(given, str) else list(given)
    if not listed:
        raise FMABError(f"no {kind} was chosen")
    return list(dict.fromkeys(validate.choice(kind, each, known) for each in listed))
