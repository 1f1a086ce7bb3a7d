"""The part of a board that a figure or a table shows, and the names that it shows."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any

from evaluation.report.tables import Cell
from evaluation.report.text import in_words, printable
from evaluation.results.entry import Entry
from evaluation.results.frames import Results
from evaluation.results.measures import BUILT_IN
from evaluation.results.names import aliases, all_aliases
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError


class Selection:
    """Some of a board's policies on some of its scenarios, with the user's names and colours.

    The constructor checks these arguments of `Board.plot` and `Board.latex`.

    Args:
        board: The board to select from.
        scenarios: A scenario's label or a list of them, in the order to show. None means all.
        policies: A policy's name or a list of them, in the order to show. None means all.
        names: New names for policies, scenarios and measures, by their labels.
        colors: Colours for policies, by their labels or their new names.
        other_labels: Further labels that `names` may rename. A study's figure shows some beside the
            board's own, such as the name of a swept parameter.

    Attributes:
        whole: The board that was selected from.
        part: A board of only the selected entries, in order. They are ranked among themselves.
        names: The user's new names, by label.
        colors: The user's colours, by policy.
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

        self.whole = board
        self.colors = dict(colors or {})
        self.names: dict[str, str] = {str(key): str(name) for key, name in (names or {}).items()}
        self._check_keys(other_labels)

        if scenarios is None and policies is None:
            self.part = board
        else:
            self.part = self._board_of(_select_entries(board, scenarios, policies))

    def _board_of(self, entries: Sequence[Entry]) -> Results:
        """Return a board of these entries, with the whole board's criterion and names."""
        board = self.whole
        return Results(
            entries, rank_by=board.rank_by, own_measures=board.own_measures, names=board.names
        )

    def _check_keys(self, other_labels: Iterable[str]) -> None:
        """Raise for a key of `names` or `colors` that would have no effect on this board."""
        board = self.whole
        policies = all_aliases(board.entries)
        measures = [*BUILT_IN, *board.own_measures]
        labels = dict.fromkeys([*policies, *board.by_scenario, *other_labels, *measures])
        for key in self.names:
            validate.choice("key of names", key, labels)

        new_policy_names = [name for key, name in self.names.items() if key in policies]
        for key in self.colors:
            validate.choice("policy of colors", key, dict.fromkeys([*policies, *new_policy_names]))

    def name(self, label: str) -> str:
        """Return the user's name for a label, or else the label itself."""
        return self.names.get(label, label)

    def measure_name(self, measure: str) -> str:
        """Return the user's name for a measure, or else its own name in words."""
        return self.names.get(measure, in_words(measure))

    def name_of(self, entry: Entry) -> str:
        """Return what to call an entry, which is the same on every scenario."""
        if entry.series and entry.policy not in self.names:
            # The entries of a swept policy keep the swept value, which tells them apart.
            swept_value = entry.policy.removeprefix(entry.series)
            return self.name(entry.series) + swept_value

        for alias in aliases(entry):
            if alias in self.names:
                return self.names[alias]
        return self.whole.names[entry]

    def cell(self, name: str) -> Cell:
        """Return a name as a table's cell, which may hold TeX maths if the user gave the name."""
        is_from_user = any(name.startswith(user_name) for user_name in self.names.values())
        return Cell(printable(name), may_hold_maths=is_from_user)

    def part_including(self, policy: str) -> Results:
        """Return the selected part of the board, with this policy on its scenarios too."""
        added = [
            entry
            for entry in self.whole.entries_of(policy)
            if entry.scenario.label in self.part.by_scenario and entry not in self.part.entries
        ]
        if not added:
            return self.part
        return self._board_of([*self.part.entries, *added])

    def with_entries(self, entries: Sequence[Entry]) -> "Selection":
        """Return a selection of these entries, with the same names and colours."""
        selection = copy(self)
        selection.part = self._board_of(entries)
        return selection


def _select_entries(board: Results, scenarios: Any, policies: Any) -> list[Entry]:
    """Return the chosen entries, in the order of the scenarios and then of the policies."""
    labels = _check_choices("scenario", scenarios, list(board.by_scenario))
    entries = []
    for label in labels:
        entries += board.by_scenario[label]
    if policies is None:
        return entries

    wanted_names = _check_choices("policy", policies, all_aliases(entries))
    selected = []
    for label in labels:
        for name in wanted_names:
            selected += [entry for entry in board.by_scenario[label] if name in aliases(entry)]
    # An entry that several of the names select takes the place of the first.
    return list(dict.fromkeys(selected))


def _check_choices(kind: str, choices: Any, known: list[str]) -> list[str]:
    """Return one name, a list of them or None (for all) as a list, or raise if one is unknown."""
    if choices is None:
        names = known
    elif isinstance(choices, str):
        names = [choices]
    else:
        names = list(choices)
    if not names:
        raise FMABError(f"no {kind} was chosen: name at least one that the board has")

    for name in names:
        validate.choice(kind, name, known)
    return list(dict.fromkeys(names))
