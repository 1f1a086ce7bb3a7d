"""A stored entry, and what its labels mean now."""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from evaluation.results.entry import FixedInstance, ScenarioRecord
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import TUNED, TuningFacts

TRIAL_MARK = "/trial"  # ends the scenario key of tuning's runs, which have no curves


class Keys(NamedTuple):
    scenario: str
    policy: str


class StoredEntry(NamedTuple):
    """An entry without its runs."""

    asked: int  # larger for a later request
    scenario: str
    policy: str
    keys: Keys
    root: int
    details: dict[str, Any]
    shown: tuple[str, str] = ("", "")  # the labels, with "[earlier N]" if they mean another now
    is_renamed: bool = False  # a later request gave the same runs another name

    @property
    def is_trial(self) -> bool:
        return self.keys.scenario.endswith(TRIAL_MARK)

    @property
    def is_current(self) -> bool:
        return not self.is_renamed and self.shown == (self.scenario, self.policy)

    @property
    def name(self) -> str:
        """What it is called across scenarios, on each of which it may have been tuned apart."""
        return str(self.details["contender"] or self.policy)

    @property
    def tuning(self) -> TuningFacts:
        return TuningFacts.from_json(self.details["tuning"])

    @property
    def role(self) -> TrackFacts:
        """Its part in a track. An entry that release 0.2.0 stored has none."""
        return TrackFacts.from_json(self.details.get("role", ()))

    @property
    def sync_period(self) -> Any:
        """The broadcast's period in its runs, or None if it did not use the broadcast.

        Release 0.2.0 and earlier ones stored only a period that was given as a parameter.
        """
        if "sync_period" in self.details:
            return self.details["sync_period"]
        policy = self.details["policy"]
        if policy["communication"] != "broadcast":
            return None
        return policy["params"].get("sync_period") or self.details["settings"]["sync_period"]

    def scenario_record(self, instance: FixedInstance | None = None) -> ScenarioRecord:
        rounds = np.array(self.details["rounds"])
        return ScenarioRecord(self.shown[0], self.details["settings"], rounds, instance)


def with_meanings(stored_entries: list[StoredEntry]) -> list[StoredEntry]:
    """A label means what it meant when it was last asked for. Trials are never shown.

    So does a tuned policy's name, or each new search would add one more chance to lead.
    """
    meanings: dict[tuple[str, ...], list[object]] = {}
    namers: dict[object, str] = {}

    def marked(label: str, within: tuple[str, ...], meaning: object) -> str:
        known = meanings.setdefault((*within, label), [])
        if meaning not in known:
            known.append(meaning)
        return f"{label} [earlier {age}]" if (age := known.index(meaning)) else label

    found = {}
    for each in sorted(stored_entries, key=attrgetter("asked"), reverse=True):
        if not each.is_trial:
            scenario = marked(each.scenario, (), (each.keys.scenario, each.root))
            policy, request = (
                marked(each.policy, (scenario,), each.keys.policy),
                each.details["request"],
            )
            if policy == each.policy and (name := each.details["contender"] or "").endswith(TUNED):
                policy += marked(name, (scenario, TUNED), each.policy).removeprefix(name)
            namer = namers.setdefault((scenario, each.keys), request)
            found[each.asked] = each._replace(shown=(scenario, policy), is_renamed=namer != request)
    return [found.get(each.asked, each) for each in stored_entries]
