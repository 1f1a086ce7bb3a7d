"""The exchange with the user about one table.

The user says which labels to ignore and which to keep. The readers add notes on what they left out,
and ask questions about lines that they cannot judge. One `Notes` object goes through all the steps
of a reading, and collects all of this.
"""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

from fmab_gym._utils.errors import FMABError, shortlist, unknown_name
from fmab_gym._utils.specs import as_list
from fmab_gym.data.cells import clean_label
from fmab_gym.data.opening import quoted

# These are the two axes of a matrix of means, and what a line along each is called.
AGENTS = 0
ARMS = 1
ROLES = ("agent", "arm")

_WIDE_TABLE_ADVICE = (
    "A table with several columns for each arm goes in --data, with --agent-column and, for each "
    "arm, a --mean-column, --sd-column and --count-column, or a --successes-column and "
    "--trials-column"
)


class Notes:
    """What the user chose to ignore or keep in a table, and what they will be told about it.

    Each of the four options is a label, a list of labels, or None.

    Args:
        name: What messages call the table, which is usually its file's name.
        ignore: The labels to leave out, whether they are agents or arms.
        ignore_agent: The agents to leave out.
        ignore_arm: The arms to leave out.
        keep: The labels to take as they are, whatever they look like.

    Attributes:
        name: What messages call the table.
        keep: The labels that are never left out or asked about.
        messages: The notes so far, each of which will be shown as a warning.
        left_out: The labels that were left out so far, by the user or by a reader.
        unlabelled_axes: The axes of a matrix whose lines are known only by their positions.
        may_suit_data: Whether the table is a matrix that --data could read instead.
    """

    def __init__(
        self, name: str, ignore: Any, ignore_agent: Any, ignore_arm: Any, keep: Any
    ) -> None:
        self.name = name
        self.keep = _as_labels(keep)
        self.messages: list[str] = []
        self.left_out: list[str] = []
        self.unlabelled_axes: list[int] = []
        self.may_suit_data = False

        self._ignored_agents = _as_labels(ignore_agent)
        self._ignored_arms = _as_labels(ignore_arm)
        # An option for one axis settles which is meant, so it overrides the one for either.
        settled = {*self._ignored_agents, *self._ignored_arms}
        self._ignored_on_either = [label for label in _as_labels(ignore) if label not in settled]
        self._labels_on_both_axes: set[str] = set()

    @property
    def ignores_any(self) -> bool:
        """Whether the user asked to leave anything out."""
        return bool(self._ignored_on_either or self._ignored_agents or self._ignored_arms)

    def ignored(self, axis: int) -> list[str]:
        """Return the labels that the user asked to leave out of an axis."""
        on_this_axis = self._ignored_agents if axis == AGENTS else self._ignored_arms
        return [*self._ignored_on_either, *on_this_axis]

    def match_labels(self, agents: Collection[str], arms: Collection[str]) -> None:
        """Match the user's labels to the table's, and record the ignored ones as left out.

        Raises:
            FMABError: If a label to ignore is not in the table, or is both an agent and an arm.
        """
        all_labels = dict.fromkeys([*agents, *arms])
        self._labels_on_both_axes = set(agents) & set(arms)

        self.keep += [f"{label}.0" for label in self.keep if f"{label}.0" in all_labels]
        self._ignored_on_either = _as_spelt_in(all_labels, self._ignored_on_either)
        self._ignored_agents = _as_spelt_in(agents, self._ignored_agents)
        self._ignored_arms = _as_spelt_in(arms, self._ignored_arms)

        for label in self._ignored_on_either:
            self._record_ignored("label", label, all_labels)
            if label in self._labels_on_both_axes:
                raise FMABError(
                    f"in {self.name}, {label!r} is both an agent and an arm: say which to "
                    f"leave out, with {self.ignore_flags([label], AGENTS)} or "
                    f"{self.ignore_flags([label], ARMS)}"
                )
        for label in self._ignored_agents:
            self._record_ignored("agent", label, agents)
        for label in self._ignored_arms:
            self._record_ignored("arm", label, arms)

    def _record_ignored(self, kind: str, label: str, known: Collection[str]) -> None:
        if label not in known:
            raise unknown_name(f"{kind} to ignore", label, known, f"in {self.name}")
        self.left_out.append(label)

    def ignore_flags(self, labels: Sequence[str], axis: int) -> str:
        """Return the flags that leave these labels out, such as "--ignore 'a' --ignore 'b'"."""
        is_unambiguous = self._labels_on_both_axes.isdisjoint(labels)
        flag = "--ignore" if is_unambiguous else f"--ignore-{ROLES[axis]}"
        return " ".join(f"{flag} {quoted(label)}" for label in labels)

    def question(
        self, doubted: list[str], labels: Sequence[str], axis: int, reason: str
    ) -> FMABError:
        """Return the error that asks the user whether to keep some lines or to leave them out.

        Args:
            doubted: The labels of the lines in doubt.
            labels: All the labels of their axis.
            axis: `AGENTS` or `ARMS`.
            reason: Why the first of them is in doubt, as the rest of a sentence about it.
        """
        subject = repr(doubted[0])
        if axis in self.unlabelled_axes:
            subject = f"{ROLES[axis]} {doubted[0]} (counting from 0)"
        if len(doubted) > 1:
            reason += f". Also in doubt: {shortlist(map(repr, doubted[1:]))}"

        keep_flags = " ".join(f"--keep {quoted(label)}" for label in doubted)
        advice = f"Take it as it is with {keep_flags}"
        # Ignoring is advised only if it leaves a problem to solve.
        fewest_left = 2 if axis == ARMS else 1
        may_suit_data = axis == ARMS and self.may_suit_data
        if len(labels) - len(doubted) >= fewest_left:
            advice += f", or leave it out with {self.ignore_flags(doubted, axis)}"
        elif may_suit_data:
            advice += ". A table with a row for each agent and arm goes in --data"
        if may_suit_data and len(doubted) > 1:
            advice += f". {_WIDE_TABLE_ADVICE}"

        return FMABError(f"in {self.name}, {subject} {reason}. {advice}")

    def add(self, message: str) -> None:
        """Add a note, unless it is there already."""
        if message not in self.messages:
            self.messages.append(message)

    def record_left_out(self, labels: Sequence[str], reason: str) -> None:
        """Record that a reader left these labels out, and add a note that says why."""
        if labels:
            self.left_out += labels
            self.add(f"left out {shortlist(map(repr, labels))}, {reason}")

    def warn(self) -> None:
        """Show each note as a warning. A reader calls this once it has accepted the table."""
        for message in self.messages:
            warnings.warn(f"{self.name}: {message}", stacklevel=3)


def counted(number: int, noun: str) -> str:
    """Return a positive number with its noun, as in "1 row" and "1,200 rows"."""
    ending = "s" if number > 1 else ""
    return f"{number:,} {noun}{ending}"


def _as_labels(option: Any) -> list[str]:
    """Return an option that is a label, a list of labels or None as a list of clean labels."""
    if option is None:
        return []
    return [clean_label(value) for value in as_list(option)]


def _as_spelt_in(known: Collection[str], labels: list[str]) -> list[str]:
    """Return the user's labels as the table spells them.

    The user's "1.0" was cleaned to "1", but a table keeps the ".0" where it has 1.0 beside 1.5.
    """
    spellings = []
    for label in labels:
        needs_decimal = label not in known and f"{label}.0" in known
        spellings.append(f"{label}.0" if needs_decimal else label)
    return spellings
