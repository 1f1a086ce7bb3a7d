"""Reusing stored runs. No digest sees every edit, so some of them are replayed first."""

import uuid
import warnings
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np

from evaluation.results.entry import Entry
from evaluation.results.measures import Measure, Wanted
from evaluation.results.run import Eligibility, Run, agree
from evaluation.run.loop import PolicyError, play_alone
from evaluation.run.plan import Plan, PlannedEntry
from evaluation.run.repeats import seeds_to_repeat
from evaluation.store.database import Store
from evaluation.store.entries import TRIAL_MARK, Keys
from evaluation.store.identity import VERSION_MARK, PolicyIdentity, policy_identity, scenario_key
from fmab_gym.arrays import Ints

_MOST_VERSIONS_TRIED = 3


class RunCache:
    """Fills entries from a store and keeps new runs in both. With no store, only the entries."""

    def __init__(self, store: Store | None, plan: Plan) -> None:
        self.notes: list[str] = []
        self._store = store
        self._root = plan.root
        self._request = uuid.uuid4().hex
        # A run that lacks one of these is played again.
        self._needed = {*plan.measures, (plan.rank_by or "").removeprefix("-")}
        self._keys: dict[PlannedEntry, Keys] = {}
        self._asked_at = plan.asked_at
        self._changed_between: dict[PlannedEntry, tuple[float, float]] = {}
        self._measures = plan.measures
        # Identities come first: running a policy may change globals that they cover.
        self._identities: dict[int, PolicyIdentity] = {}
        for planned in plan.entries if store else ():
            for policy in (planned.policy, planned.tuned_from):
                if policy is not None and id(policy) not in self._identities:
                    self._identities[id(policy)] = policy_identity(policy)
        scenarios = {planned.scenario for planned in plan.entries if store}
        self._scenario_keys = {
            each: scenario_key(each.setting) + TRIAL_MARK * plan.is_trial for each in scenarios
        }
        self._stored_entries = sorted(
            store.stored_entries() if store else [], key=lambda each: -each.asked
        )

    def restore(self, planned: PlannedEntry, entry: Entry) -> Ints:
        """Fill in the entry's reusable runs, and return the seeds still to be played.

        The other methods are for entries that have been through this one.
        """
        if self._store is None:
            return entry.seeds
        keys = self._keys[planned] = self._version(self._store, planned, entry)
        found = self._store.restore(entry, keys, self._needed & {*entry.finals, "uploads"})
        return np.setdiff1d(entry.seeds, found).astype(np.int64)

    def store_details(self, entries: Mapping[PlannedEntry, Entry]) -> None:
        """Write each entry's labels, verdict and notes to the store, as they now are."""
        if self._store is None:
            return
        with self._store.transaction():
            for planned, entry in entries.items():
                untuned = planned.policy if planned.tuned_from is None else planned.tuned_from
                details: dict[str, Any] = {
                    "request": self._request,
                    "asked_at": self._asked_at,
                    "policy": self._identities[id(planned.policy)].details,
                    "untuned_key": self._identities[id(untuned)].key,
                }
                if planned in self._changed_between:
                    details["changed_between"] = self._changed_between[planned]
                self._store.enter(entry, self._keys[planned], self._root, details)

    def stored_eligibility(self, planned: PlannedEntry) -> Eligibility | None:
        """Return the newest verdict on this very policy, if its stored runs were checked."""
        for each in self._stored_entries:
            if each.keys == self._keys[planned] and each.root == self._root:
                verdict = each.details["eligibility"]
                return Eligibility(*verdict) if verdict else None
        return None

    def keep(self, planned: PlannedEntry, entry: Entry, runs: list[Run]) -> None:
        entry.keep(runs)
        if self._store:
            self._store.add_runs(self._keys[planned], runs, entry)

    def _version(self, store: Store, planned: PlannedEntry, entry: Entry) -> Keys:
        """The keys of the newest stored version that replays alike, or else of a new one."""
        scenario = self._scenario_keys[planned.scenario]
        identity = self._identities[id(planned.policy)]
        # Runs that an earlier release stored lie under its keys, which now may mean this scenario.
        versions: dict[Keys, float] = {}  # Each has the time when it was last asked for.
        for each in self._stored_entries:
            for keys in (each.keys, store.stored_keys(each.keys)):
                is_here = keys.scenario == scenario and each.root == self._root
                if is_here and identity.may_have_made(keys.policy):
                    versions.setdefault(keys, each.details["asked_at"])
        for age, keys in enumerate(list(versions)[:_MOST_VERSIONS_TRIED]):
            seed = _seed_that_differs(store, keys, self._root, planned, entry, self._measures)
            if seed is None:
                return keys
            if age == 0:
                self._changed_between[planned] = versions[keys], self._asked_at
                self.notes.append(
                    f"the stored runs of {planned.label} on {planned.scenario.label} are "
                    f"superseded: a replay of seed {seed} gave another result, so something that "
                    "they depend on has changed"
                )
                warnings.warn(self.notes[-1], stacklevel=2)
        names = (f"{identity.key}{VERSION_MARK}{n}" if n else identity.key for n in count())
        return next(keys for name in names if (keys := Keys(scenario, name)) not in versions)


def _seed_that_differs(
    store: Store,
    keys: Keys,
    root: int,
    planned: PlannedEntry,
    entry: Entry,
    measures: Mapping[str, Measure],
) -> int | None:
    """Replay a few whole stored runs, and return the seed of the first that comes out otherwise."""
    regrets = store.regrets(keys, root) if len(entry.seeds) else {}
    for seed in seeds_to_repeat(planned.policy, regrets):
        stored = store.run(keys, seed, entry)
        stored_measures = {name: each for name, each in measures.items() if name in stored.finals}
        wanted = Wanted(entry.scenario.rounds, stored_measures)
        try:
            replayed = play_alone(
                planned.label, planned.policy, planned.scenario.setting, wanted, seed
            )
        except PolicyError:  # It once finished. Playing afresh will report the fault.
            return seed
        if not agree(replayed, stored):
            return seed
    return None
