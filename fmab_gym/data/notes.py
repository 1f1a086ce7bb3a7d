"""What the user asks to leave out of a table or to keep in it, and is told or asked in turn."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

from fmab_gym._utils.errors import FMABError, shortlist, unknown_name
from fmab_gym._utils.specs import listed
from fmab_gym.data.cells import clean_labels
from fmab_gym.data.opening import quoted

ROLES = ("agent", "arm")
AGENTS, ARMS = range(2)
WIDE_TABLE = (
    "A table with several columns for each arm goes in --data, with --agent-column and, for each "
    "arm, a --mean-column, --sd-column and --count-column, or a --successes-column and "
    "--trials-column"
)


class Notes:
    """Each option is a label or a list of them."""

    def __init__(
        self, name: str, ignore: Any, ignore_agent: Any, ignore_arm: Any, keep: Any
    ) -> None:
        self.name = name
        self.keep = _labels(keep)
        self._own = (_labels(ignore_agent), _labels(ignore_arm))
        # An option for one axis settles which is meant, so it overrides the one for either.
        settled = {*self._own[AGENTS], *self._own[ARMS]}
        self._either = [label for label in _labels(ignore) if label not in settled]
        self.left_out: list[str] = []
        self.unlabelled: list[int] = []  # The lines of these axes are known by their positions.
        self.may_suit_data = False  # It is True for a matrix that --data could read instead.
        self._shared: set[str] = set()  # labels that are both an agent and an arm
        self._texts: list[str] = []

    @property
    def ignored(self) -> list[list[str]]:
        """The labels of the agents to leave out, and those of the arms."""
        return [[*self._either, *own] for own in self._own]

    def check_ignored(self, agents: Collection[str], arms: Collection[str]) -> None:
        """Match the user's labels to the table's, and refuse one that is unknown or ambiguous."""
        self._shared = set(agents) & set(arms)
        every = {*agents, *arms}
        self.keep += [f"{label}.0" for label in self.keep if f"{label}.0" in every]
        self._either = _as_spelt(self._either, every)
        self._own = (_as_spelt(self._own[AGENTS], agents), _as_spelt(self._own[ARMS], arms))
        for kind, given, known in [
            ("label", self._either, dict.fromkeys([*agents, *arms])),
            ("agent", self._own[AGENTS], agents),
            ("arm", self._own[ARMS], arms),
        ]:
            for label in given:
                if label not in known:
                    raise unknown_name(f"{kind} to ignore", label, known, f"in {self.name}")
                if kind == "label" and label in self._shared:
                    raise FMABError(
                        f"in {self.name}, {label!r} is both an agent and an arm: say which to "
                        f"leave out, with {self.ignoring([label], AGENTS)} or "
                        f"{self.ignoring([label], ARMS)}"
                    )
                self.left_out.append(label)

    def ignoring(self, labels: Sequence[str], axis: int) -> str:
        """The flags that leave these out."""
        which = f"-{ROLES[axis]}" * (not self._shared.isdisjoint(labels))
        return " ".join(f"--ignore{which} {quoted(label)}" for label in labels)

    def doubt(self, doubted: list[str], labels: Sequence[str], axis: int, why: str) -> FMABError:
        """Build the question about some of an axis's `labels`. `why` is said of the first."""
        subject = repr(doubted[0])
        if axis in self.unlabelled:
            subject = f"{ROLES[axis]} {doubted[0]} (counting from 0)"
        if len(doubted) > 1:
            why += f". Also in doubt: {shortlist(map(repr, doubted[1:]))}"
        may_suit_data = axis == ARMS and self.may_suit_data
        advice = f"Take it as it is with {' '.join(f'--keep {quoted(each)}' for each in doubted)}"
        if len(labels) - len(doubted) > (axis == ARMS):
            advice += f", or leave it out with {self.ignoring(doubted, axis)}"
        elif may_suit_data:
            advice += ". A table with a row for each agent and arm goes in --data"
        if may_suit_data and len(doubted) > 1:
            advice += f". {WIDE_TABLE}"
        return FMABError(f"in {self.name}, {subject} {why}. {advice}")

    def add(self, text: str) -> None:
        if text not in self._texts:
            self._texts.append(text)

    def leave_out(self, labels: Sequence[str], why: str) -> None:
        self.left_out += labels
        if labels:
            self.add(f"left out {shortlist(map(repr, labels))}, {why}")

    def finish(self) -> dict[str, Any]:
        """Warn of each, and return a source's fields."""
        for text in self._texts:
            warnings.warn(f"{self.name}: {text}", stacklevel=3)
        return {"notes": tuple(self._texts), "left_out": tuple(self.left_out)}


def _as_spelt(labels: list[str], known: Collection[str]) -> list[str]:
    """Give back to labels the ".0" that a table keeps where it has 1.0 beside 1.5."""
    return [
        f"{label}.0" if label not in known and f"{label}.0" in known else label for label in labels
    ]


def _labels(given: Any) -> list[str]:
    return [] if given is None else [clean_labels([each])[0] for each in listed(given)]
