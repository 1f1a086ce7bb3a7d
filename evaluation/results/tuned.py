"""How an entry was tuned, and the rules that a tuned suite applies to it.

A tuned suite gives every policy the same budget for tuning. The facts of an entry's tuning are
stored with it, so that the rules also hold on a board that is merged from several stores.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from evaluation.results.entry import Entry

# These tags end a policy's name across scenarios.
TUNED = ", tuned"
UNTUNED = ", untuned"


class Budget(NamedTuple):
    """What each entry may spend on tuning, on each scenario.

    Attributes:
        points: The number of parameter settings to try.
        runs: The runs that each point starts with. The better points get more.
    """

    points: int
    runs: int

    def __str__(self) -> str:
        return f"{self.points} points of {self.runs:,} runs"

    def exceeds(self, allowed: "Budget") -> bool:
        """Return whether either number is above the allowed one."""
        return self.points > allowed.points or self.runs > allowed.runs


class TuningFacts(NamedTuple):
    """What is kept with an entry, so that any board that it joins can judge its tuning.

    Attributes:
        in_tuned_suite: Whether the entry was played as part of a tuned suite.
        allowed: That suite's budget, if it states one.
        was_tuned: Whether a search chose the entry's parameters.
        spent: The budget that this search had, if it is known.
        is_tunable: False only for a zoo policy that has nothing to tune.
    """

    in_tuned_suite: bool = False
    allowed: Budget | None = None
    was_tuned: bool = False
    spent: Budget | None = None
    is_tunable: bool = True

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "TuningFacts":
        """Rebuild the facts from their JSON form, in which tuples have become lists."""
        in_tuned_suite, allowed, was_tuned, spent, is_tunable = stored
        return cls(
            in_tuned_suite=in_tuned_suite,
            allowed=Budget(*allowed) if allowed else None,
            was_tuned=was_tuned,
            spent=Budget(*spent) if spent else None,
            is_tunable=is_tunable,
        )


def untagged(name: str) -> str:
    """Return a policy's name across scenarios without its ", tuned" or ", untuned"."""
    return name.removesuffix(TUNED).removesuffix(UNTUNED)


def apply_suite_rules(entries: Sequence["Entry"]) -> None:
    """Apply a tuned suite's rules to all entries on its scenarios, wherever each was played.

    An entry that was not tuned is labelled so, and one that had more than the budget is unranked.
    Entries on other scenarios lose their disclosures.

    Args:
        entries: The entries, which are changed in place. They must go from the earliest request to
            the latest, since the latest one gives a scenario its budget.
    """
    tuned_scenarios = set()
    budgets = {}
    for entry in entries:
        if entry.tuning.in_tuned_suite:
            tuned_scenarios.add(entry.scenario.label)
        if entry.tuning.allowed:
            budgets[entry.scenario.label] = entry.tuning.allowed

    for entry in entries:
        if entry.scenario.label not in tuned_scenarios:
            entry.disclosures = ()
        elif entry.tuning.was_tuned:
            _enforce_budget(entry, budgets.get(entry.scenario.label))
        elif entry.tuning.is_tunable:
            entry.contender = entry.name + UNTUNED
            entry.disclosures = ("played untuned", *entry.disclosures)


def _enforce_budget(entry: "Entry", allowed: Budget | None) -> None:
    """Disclose a budget that differs from the suite's, and unrank the entry if it was larger."""
    spent = entry.tuning.spent
    if spent is None or allowed is None or spent == allowed:
        return

    disclosure = f"tuned on {spent}, where the suite has {allowed}"
    if spent.exceeds(allowed):
        entry.ranked = False
        disclosure = f"unranked, as it was {disclosure}"
    entry.disclosures = (*entry.disclosures, disclosure)
