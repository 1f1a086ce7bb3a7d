"""The part of a board that a figure or a table shows, and what it calls things."""

from collections.abc import Mapping
from typing import Any

from evaluation.results.entry import Entry
from evaluation.results.frames import Results
from evaluation.results.tuned import untagged
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError


class Selection:
    """`whole` is the board, and `part` the chosen policies on the chosen scenarios, in order."""

    def __init__(
        self,
        board: Results,
        scenarios: Any = None,
        policies: Any = None,
        names: Any = None,
        colors: Any = None,
    ) -> None:
        if not isinstance(names, Mapping | None):
            raise FMABError(f"names must be a dict from labels to names, not {names!r:.60}")
        if not isinstance(colors, Mapping | None):
            raise FMABError(f"colors must be a dict from policies to colours, not {colors!r:.60}")
        self.whole = self.part = board
        self.colors = dict(colors or {})
        self.names: dict[str, str] = {str(key): str(name) for key, name in (names or {}).items()}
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
        self.part = Results(entries, (), board.rank_by, board.own_measures)

    def name(self, label: str) -> str:
        return self.names.get(label, label)

    def name_of(self, entry: Entry, otherwise: str | None = None) -> str:
        given = (self.names[alias] for alias in aliases(entry) if alias in self.names)
        if entry.series and entry.policy not in self.names:  # the swept value tells them apart
            return self.name(entry.series) + entry.policy.removeprefix(entry.series)
        return next(given, otherwise or entry.policy)


def aliases(entry: Entry) -> list[str]:
    """A tuned or swept entry also answers to the label that it was given."""
    return [entry.policy, entry.name, untagged(entry.name), entry.series or entry.policy]


def _chosen(kind: str, given: Any, known: list[str]) -> list[str]:
    listed = known if given is None else [given] if isinstance(given, str) else list(given)
    if not listed:
        raise FMABError(f"no {kind} was chosen")
    return list(dict.fromkeys(validate.choice(kind, each, known) for each in listed))
