"""A store's entries, and the labels under which a board shows them.

A store tells two kinds of name apart. A *label*, such as "Mine", is what the user called a policy
or a scenario. A *key* is computed from what was really played, and the runs are kept under it. An
entry records that, in some request, a scenario's label and a policy's label stood for two keys.
Entries are never deleted, so over time one label can stand for several keys, and one key can have
several labels.

The rule is that the latest request decides. Suppose that a user plays a policy, edits it and plays
it again, and then plays the edited policy under a new name. The store has three entries:

    serial  label   key   shown as          state
    1       Mine    aaa   Mine [earlier 1]  superseded, since "Mine" later stood for another key
    2       Mine    bbb   Mine              renamed, since its runs later got another label
    3       Better  bbb   Better            current

A board has only the current entries, unless the others are asked for. The last two columns are not
stored. `with_shown_labels` works them out whenever the entries are read.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from evaluation.results.entry import FixedInstance, ScenarioRecord
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import TUNED, TuningFacts

# This is the suffix of the scenario's key in tuning's trials, which are stored without curves.
TRIAL_MARK = "/trial"


class Keys(NamedTuple):
    """What a set of runs is stored under. `identity.py` computes both keys.

    Attributes:
        scenario: The key of the scenario's setting.
        policy: The key of the policy.
    """

    scenario: str
    policy: str


class StoredEntry(NamedTuple):
    """One policy on one scenario as a store records it, without its runs.

    Attributes:
        serial: A number that is larger for an entry that was asked for later. No two entries of a
            store share one. It is the column `asked` in the file.
        scenario: The scenario's label in the request.
        policy: The policy's label in the request.
        keys: The keys of its runs.
        root: The root seed of its runs.
        details: All else that is stored, such as the settings, the notes and the check's verdict.
            `Store.record_request` and `RunCache.store_details` list the items.
        shown_scenario: The scenario's label on a board. It ends in "[earlier N]" if the label has
            since stood for N other settings or root seeds. It is empty for a trial.
        shown_policy: The policy's label on a board. It ends in "[earlier N]" if the label has since
            stood for N other policies on this scenario, or if later tunings chose N other winners.
            It is empty for a trial.
        is_renamed: Whether a later request gave the same runs another label.
    """

    serial: int
    scenario: str
    policy: str
    keys: Keys
    root: int
    details: dict[str, Any]
    shown_scenario: str = ""
    shown_policy: str = ""
    is_renamed: bool = False

    @property
    def is_trial(self) -> bool:
        """Whether its runs are tuning's trials, which no board shows."""
        return self.keys.scenario.endswith(TRIAL_MARK)

    @property
    def is_current(self) -> bool:
        """Whether it is on the store's board, because no later request has replaced it."""
        keeps_labels = self.shown_scenario == self.scenario and self.shown_policy == self.policy
        return keeps_labels and not self.is_renamed

    @property
    def name(self) -> str:
        """The policy's name on all scenarios. A tuned policy's label differs between them."""
        return str(self.details["contender"] or self.policy)

    @property
    def tuning(self) -> TuningFacts:
        """How it was tuned, and what its suite allowed."""
        return TuningFacts.from_json(self.details["tuning"])

    @property
    def role(self) -> TrackFacts:
        """Its part in a track. An entry that release 0.2.0 stored has none."""
        return TrackFacts.from_json(self.details.get("role", ()))

    @property
    def sync_period(self) -> Any:
        """The broadcast's period in its runs, or None if it did not use the broadcast."""
        if "sync_period" in self.details:
            return self.details["sync_period"]

        # Release 0.2.0 and earlier ones stored only a period that was given as a parameter.
        policy = self.details["policy"]
        if policy["communication"] != "broadcast":
            return None
        return policy["params"].get("sync_period") or self.details["settings"]["sync_period"]

    def scenario_record(self, instance: FixedInstance | None = None) -> ScenarioRecord:
        """Return its scenario's record. A store keeps the `instance` apart from the entries."""
        rounds = np.array(self.details["rounds"])
        return ScenarioRecord(self.shown_scenario, self.details["settings"], rounds, instance)


def oldest_first(entries: Iterable[StoredEntry]) -> list[StoredEntry]:
    """Return the entries in the order in which each was last asked for."""
    return sorted(entries, key=attrgetter("serial"))


def newest_first(entries: Iterable[StoredEntry]) -> list[StoredEntry]:
    """Return the entries, starting from the one that was asked for last."""
    return sorted(entries, key=attrgetter("serial"), reverse=True)


def marked_as_earlier(label: str, age: int) -> str:
    """Return a label with "[earlier N]" for its age, or as it is if the age is 0."""
    return f"{label} [earlier {age}]" if age else label


class History:
    """Numbers the distinct meanings of each name, from 0. Call `age_of` with the newest first.

    Examples:
        >>> from evaluation.store.entries import History
        >>> history = History()
        >>> [history.age_of("Mine", key) for key in ["bbb", "aaa", "bbb"]]
        [0, 1, 0]
    """

    def __init__(self) -> None:
        self._meanings: dict[Hashable, list[object]] = defaultdict(list)

    def age_of(self, name: Hashable, meaning: object) -> int:
        """Note that `name` stood for `meaning`, and return how many newer meanings it has."""
        meanings = self._meanings[name]
        if meaning not in meanings:
            meanings.append(meaning)
        return meanings.index(meaning)


def with_shown_labels(entries: list[StoredEntry]) -> list[StoredEntry]:
    """Return the entries, in the same order, with their shown labels and `is_renamed` filled in.

    Tuning's trials are never shown, so they are left as they are.
    """
    scenario_labels = History()
    policy_labels = History()
    tuned_names = History()
    latest_requests: dict[tuple[str, Keys], str] = {}

    labelled: dict[int, StoredEntry] = {}
    for entry in newest_first(entries):
        if entry.is_trial:
            continue

        # A scenario's label stands for a setting and a root seed.
        scenario_age = scenario_labels.age_of(entry.scenario, (entry.keys.scenario, entry.root))
        scenario = marked_as_earlier(entry.scenario, scenario_age)

        # On each scenario, a policy's label stands for a policy's key.
        policy_age = policy_labels.age_of((scenario, entry.policy), entry.keys.policy)

        # Each search gives its winner a new label, such as "pf-ucb,confidence_scale=0.2", but the
        # same name, "pf-ucb, tuned". Only the latest tuning counts, since otherwise a user could
        # tune again and again until one winner led the board by luck.
        contender = entry.details["contender"] or ""
        if policy_age == 0 and contender.endswith(TUNED):
            policy_age = tuned_names.age_of((scenario, contender), entry.policy)

        # One request may give the same runs several labels, and only a later one renames them.
        request = entry.details["request"]
        latest_request = latest_requests.setdefault((scenario, entry.keys), request)

        labelled[entry.serial] = entry._replace(
            shown_scenario=scenario,
            shown_policy=marked_as_earlier(entry.policy, policy_age),
            is_renamed=request != latest_request,
        )
    return [labelled.get(entry.serial, entry) for entry in entries]
