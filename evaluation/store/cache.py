"""Reusing the runs in a store, and adding new ones to it.

A stored run is reused if its keys are those of the request. But no key sees every edit: a policy
may read a file that has changed, for example. So before any run is reused, a few are played again
and compared with the stored ones.

If they differ, the stored runs are left alone, and the new ones go under a new *version* of the
policy's key, "KEY#1". A later request tries the newest few versions, so that undoing the edit
brings the old runs back.
"""

import uuid
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from evaluation.results.entry import Entry
from evaluation.results.measures import WhatToMeasure
from evaluation.results.run import Eligibility, Run, runs_agree
from evaluation.run.loop import PolicyError, play_alone
from evaluation.run.plan import Plan, PlannedEntry, PlannedScenario
from evaluation.run.repeats import seeds_to_repeat
from evaluation.store.database import Store
from evaluation.store.entries import TRIAL_MARK, Keys, StoredEntry, newest_first
from evaluation.store.identity import VERSION_MARK, PolicyIdentity, policy_identity, scenario_key
from fmab_gym.arrays import Ints

_MOST_VERSIONS_TRIED = 3


class RunCache:
    """Fills a plan's entries from a store, and keeps new runs in both.

    Call `restore` on an entry before giving it to any other method.

    Args:
        store: The store. With None nothing is reused, and new runs go only into the entries.
        plan: The plan that is being played.

    Attributes:
        notes: A remark for the board on each entry whose stored runs were superseded.
    """

    def __init__(self, store: Store | None, plan: Plan) -> None:
        self.notes: list[str] = []
        self._store = store
        self._plan = plan
        self._request_id = uuid.uuid4().hex
        ranked_on = (plan.rank_by or "").removeprefix("-")
        self._requested_measures = {*plan.measures, ranked_on}
        self._keys: dict[PlannedEntry, Keys] = {}
        # Where a replay differed, this has the times between which something must have changed.
        self._changed_between: dict[PlannedEntry, tuple[float, float]] = {}

        self._identities: dict[int, PolicyIdentity] = {}
        self._scenario_keys: dict[PlannedScenario, str] = {}
        self._stored_entries: list[StoredEntry] = []
        if store is not None:
            # The keys are computed now, since playing a policy may change globals that they cover.
            self._identities = _identities_by_id(plan)
            self._scenario_keys = _scenario_keys(plan)
            self._stored_entries = newest_first(store.stored_entries())

    def restore(self, planned: PlannedEntry, entry: Entry) -> Ints:
        """Fill in the entry's reusable runs, and return the seeds that are still to be played."""
        if self._store is None:
            return entry.seeds

        keys = self._choose_version(self._store, planned, entry)
        self._keys[planned] = keys
        restored = self._store.restore(entry, keys, self._needed_measures(entry))
        return np.setdiff1d(entry.seeds, restored).astype(np.int64)

    def store_details(self, entries: Mapping[PlannedEntry, Entry]) -> None:
        """Write each entry's labels, verdict and notes to the store, as they now are."""
        if self._store is None:
            return

        with self._store.transaction():
            for planned, entry in entries.items():
                untuned = planned.policy if planned.tuned_from is None else planned.tuned_from
                details: dict[str, Any] = {
                    "request": self._request_id,
                    "asked_at": self._plan.asked_at,
                    "policy": self._identities[id(planned.policy)].details,
                    "untuned_key": self._identities[id(untuned)].key,
                }
                if planned in self._changed_between:
                    details["changed_between"] = self._changed_between[planned]
                self._store.record_request(entry, self._keys[planned], self._plan.root, details)

    def stored_eligibility(self, planned: PlannedEntry) -> Eligibility | None:
        """Return the newest verdict on this very policy, if its stored runs were checked."""
        for stored in self._stored_entries:
            if stored.keys == self._keys[planned] and stored.root == self._plan.root:
                verdict = stored.details["eligibility"]
                return Eligibility(*verdict) if verdict else None
        return None

    def keep(self, planned: PlannedEntry, entry: Entry, runs: list[Run]) -> None:
        """Put newly played runs into their entry, and commit them to the store."""
        entry.keep(runs)
        if self._store is not None:
            self._store.add_runs(self._keys[planned], runs, entry)

    def _needed_measures(self, entry: Entry) -> set[str]:
        """Return the measures that a stored run must have, or else be played again."""
        # Playing a run again can add a final measure, or the uploads that early formats lacked.
        may_be_missing = {*entry.finals, "uploads"}
        return self._requested_measures & may_be_missing

    def _choose_version(self, store: Store, planned: PlannedEntry, entry: Entry) -> Keys:
        """Return the keys of the newest stored version that replays alike, or else of a new one."""
        scenario = self._scenario_keys[planned.scenario]
        identity = self._identities[id(planned.policy)]
        versions = self._stored_versions(store, scenario, identity)

        for age, keys in enumerate(list(versions)[:_MOST_VERSIONS_TRIED]):
            seed = self._seed_that_differs(store, keys, planned, entry)
            if seed is None:
                return keys
            if age == 0:
                self._note_change(planned, seed, last_asked_at=versions[keys])
        return _first_unused_version(scenario, identity.key, versions)

    def _stored_versions(
        self, store: Store, scenario: str, identity: PolicyIdentity
    ) -> dict[Keys, float]:
        """Return the keys of a policy's stored versions on the scenario with this key.

        They come newest first, each with the time when it was last asked for.
        """
        versions: dict[Keys, float] = {}
        for stored in self._stored_entries:
            # An earlier release's runs lie under the keys that it wrote. Those may now mean this
            # scenario, so they must be tried too, and must not be given to a new version.
            for keys in (stored.keys, store.keys_in_file(stored.keys)):
                is_same_scenario = keys.scenario == scenario and stored.root == self._plan.root
                if is_same_scenario and identity.may_have_made(keys.policy):
                    versions.setdefault(keys, stored.details["asked_at"])
        return versions

    def _seed_that_differs(
        self, store: Store, keys: Keys, planned: PlannedEntry, entry: Entry
    ) -> int | None:
        """Replay a few whole stored runs, and return the seed of the first that differs, if any."""
        is_skipped = not len(entry.seeds)
        if is_skipped:
            return None

        setting = planned.scenario.setting
        for seed in seeds_to_repeat(planned.policy, store.regrets(keys, self._plan.root)):
            stored = store.run(keys, seed, entry)
            stored_measures = {
                name: measure
                for name, measure in self._plan.measures.items()
                if name in stored.finals
            }
            wanted = WhatToMeasure(entry.scenario.rounds, stored_measures)
            try:
                replayed = play_alone(planned.label, planned.policy, setting, wanted, seed)
            except PolicyError:
                # This run once finished, so it differs. Playing afresh will report the fault.
                return seed
            if not runs_agree(replayed, stored):
                return seed
        return None

    def _note_change(self, planned: PlannedEntry, seed: int, last_asked_at: float) -> None:
        """Record and warn that an entry's newest stored runs no longer replay alike."""
        self._changed_between[planned] = (last_asked_at, self._plan.asked_at)
        note = (
            f"the stored runs of {planned.label} on {planned.scenario.label} are superseded: a "
            f"replay of seed {seed} gave another result, so something that they depend on has "
            "changed"
        )
        self.notes.append(note)
        warnings.warn(note, stacklevel=2)


def _identities_by_id(plan: Plan) -> dict[int, PolicyIdentity]:
    """Return the identity of each policy that a plan plays or was tuned from, by its `id`."""
    identities = {}
    for planned in plan.entries:
        for policy in (planned.policy, planned.tuned_from):
            if policy is not None and id(policy) not in identities:
                identities[id(policy)] = policy_identity(policy)
    return identities


def _scenario_keys(plan: Plan) -> dict[PlannedScenario, str]:
    """Return the key under which the plan's runs on each of its scenarios are stored."""
    suffix = TRIAL_MARK if plan.is_trial else ""
    scenarios = {planned.scenario for planned in plan.entries}
    return {scenario: scenario_key(scenario.setting) + suffix for scenario in scenarios}


def _first_unused_version(scenario: str, policy_key: str, used: Collection[Keys]) -> Keys:
    """Return keys with the first of "KEY", "KEY#1", "KEY#2" and so on that is not in use."""
    keys = Keys(scenario, policy_key)
    number = 0
    while keys in used:
        number += 1
        keys = Keys(scenario, f"{policy_key}{VERSION_MARK}{number}")
    return keys
