"""What the user asks to leave out of a table or to keep in it, and is told of how it was read."""

import logging
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from fmab_gym.files.cells import clean_labels
from fmab_gym.support.errors import shortlist, unknown_name

LOG = logging.getLogger("fmab_gym.files")


class Notes:
    """`ignore` and `keep` are a label or a list of them."""

    def __init__(self, name: str, ignore: Any = None, keep: Any = None) -> None:
        self.name, self.ignore, self.keep = name, _labels(ignore), _labels(keep)
        self.left_out: list[str] = []
        self._texts: list[str] = []

    def add(self, text: str) -> None:
        if text not in self._texts:
            self._texts.append(text)

    def leave_out(self, labels: Sequence[str], why: str) -> None:
        self.left_out += labels
        if labels:
            self.add(f"left out {shortlist(map(repr, labels))}, {why}")

    def leave_out_summaries(self, labels: Sequence[str]) -> None:
        self.leave_out(labels, "as a summary of the others (--keep takes a label as it is)")

    def check_ignored(self, known: Iterable[str]) -> None:
        labels = dict.fromkeys(known)
        for label in self.ignore:
            if label not in labels:
                raise unknown_name("label to ignore", label, labels, f"in {self.name}")
        self.left_out += self.ignore

    def finish(self) -> dict[str, Any]:
        """Warn of each, and return a source's fields."""
        for text in self._texts:
            warnings.warn(f"{self.name}: {text}", stacklevel=3)
        return {"notes": tuple(self._texts), "left_out": tuple(self.left_out)}


def listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _labels(given: Any) -> list[str]:
    return [label for each in listed(given) for label in clean_labels([each])]
