"""How an entry was tuned, and what a tuned suite's board makes of that."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from evaluation.results.entry import Entry

# These end a policy's name across scenarios.
TUNED = ", tuned"
UNTUNED = ", untuned"


class Budget(NamedTuple):
    """What each entry may spend on tuning, on each scenario."""

    points: int
    runs: int  # Each point starts with this many, and the better ones get more.

    def __str__(self) -> str:
        return f"{self.points} points of {self.runs:,} runs"

    def exceeds(self, allowed: "Budget") -> bool:
        """Return whether either number is above the allowed one."""
        return self.points > allowed.points or self.runs > allowed.runs


class TuningFacts(NamedTuple):
    """What is kept with an entry, so that any board it joins can judge its tuning."""

    in_tuned_suite: bool = False  # It was played as part of one.
    allowed: Budget | None = None  # That suite's budget, if it states one.
    was_tuned: bool = False
    spent: Budget | None = None  # What its own search had, if that is known.
    is_tunable: bool = True  # This is false only for a zoo policy that has nothing to tune.

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "TuningFacts":
        in_tuned_suite, allowed, was_tuned, spent, is_tunable = stored
        return cls(
            in_tuned_suite,
            Budget(*allowed) if allowed else None,
            was_tuned,
            Budget(*spent) if spent else None,
            is_tunable,
        )


def untagged(name: str) -> str:
    """Return a policy's name across scenarios without its ", tuned" or ", untuned"."""
    return name.removesuffix(TUNED).removesuffix(UNTUNED)


def apply_suite_rules(entries: Sequence["Entry"]) -> None:
    """Hold all entries on a tuned suite's scenarios to its rules, wherever each was played.

    An entry that was not tuned is labelled so, and one that had more than the budget is unranked.
    Other scenarios show no disclosures. `entries` go from the earliest request to the latest,
    since the latest one gives a scenario its budget.
    """
    tuned_scenarios = {entry.scenario.label for entry in entries if entry.tuning.in_tuned_suite}
    budgets = {e.scenario.label: e.tuning.allowed for e in entries if e.tuning.allowed}
    for entry in entries:
        if entry.scenario.label not in tuned_scenarios:
            entry.disclosures = ()
        elif entry.tuning.was_tuned:
            _hold_to_budget(entry, budgets.get(entry.scenario.label))
        elif entry.tuning.is_tunable:
            entry.contender = entry.name + UNTUNED
            entry.disclosures = ("played untuned", *entry.disclosures)


def _hold_to_budget(entry: "Entry", allowed: Budget | None) -> None:
    spent = entry.tuning.spent
    if spent is None or allowed is None or spent == allowed:
        return
    disclosure = f"tuned on {spent}, where the suite has {allowed}"
    if spent.exceeds(allowed):
        entry.ranked = False
        disclosure = f"unranked, as it was {disclosure}"
    entry.disclosures = (*entry.disclosures, disclosure)
