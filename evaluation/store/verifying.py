"""Replaying a sample of a store's runs. No code that a store names is ever loaded."""

import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evaluation.results.entry import RUNS_PER_ROOT, Entry
from evaluation.results.measures import Wanted
from evaluation.results.run import ROUNDING, agree
from evaluation.results.tuned import Budget
from evaluation.run.check import known_eligibility
from evaluation.run.loop import PolicyError, play_alone
from evaluation.run.plan import PlannedScenario
from evaluation.store.database import Store
from evaluation.store.entries import StoredEntry
from evaluation.store.identity import policy_identity, scenario_key
from evaluation.store.loading import empty_entry
from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import format_spec, parse_spec
from fmab_gym.arrays import read_only
from fmab_gym.options.setting import DEFAULTS, Setting, make_setting, own_values
from fmab_gym.options.topologies import TOPOLOGIES
from fmab_gym.problem.scenarios import SCENARIOS
from policies.factory import make_policy, with_params, zoo_name
from policies.interface.policy import Policy
from policies.zoo.catalogue import ZOO

HOLDS, FAILS, UNCHECKED = "holds", "fails", "not checked"


class Check(NamedTuple):
    scenario: str
    policy: str
    verdict: str
    evidence: str


def verify(
    folder: Path,
    policies: Sequence[tuple[str, Policy]],
    settings: Sequence[Setting],
    runs: int,
    budget: Budget | None = None,
) -> Iterator[Check]:
    """Replay up to `runs` runs of each current entry in a store, and yield a verdict on each.

    `policies` and `settings` are for the entries that the zoo and the store cannot rebuild. An
    entry on one of those settings fails if its tuning had more than `budget`.
    """
    runs = validate.whole("runs", runs)
    given = {key: setting for setting in settings for key in _keys_of(setting)}
    with Store.for_reading(folder) as store:
        for each in store.stored_entries():
            regrets = store.regrets(each.keys, each.root)
            if not (each.is_current and regrets):
                continue
            spent = each.tuning.spent
            if spent and budget and spent.exceeds(budget) and each.keys.scenario in given:
                verdict = FAILS, f"it was tuned on {spent}, where the suite has {budget}"
            else:
                verdict = _judge(store, each, regrets, policies, given, runs)
            yield Check(each.scenario, each.policy, *verdict)


def _keys_of(setting: Setting) -> set[str]:
    """Return the keys under which this release, or an earlier one, stored a setting's runs."""
    return {scenario_key(setting), scenario_key(setting, exact=True)}


def _judge(
    store: Store,
    stored_entry: StoredEntry,
    regrets: dict[int, float],
    policies: Sequence[tuple[str, Policy]],
    settings: dict[str, Setting],
    runs: int,
) -> tuple[str, str]:
    seeds = sorted(regrets, key=regrets.__getitem__)
    entry, made_by = empty_entry(store, stored_entry, sorted(seeds)), stored_entry.details["policy"]
    setting = settings.get(stored_entry.keys.scenario) or _rebuilt(entry, stored_entry)
    if setting is None:
        return UNCHECKED, (
            "give its scenario, with the flags or the --suite that made it, or run it again if "
            "the changelog lists a correction to it"
        )
    if entry.algorithm and made_by["revision"] != ZOO[entry.algorithm].revision:
        return UNCHECKED, "the policy has been corrected since: run it again"
    policy = _policy_of(stored_entry, policies)
    if policy is None:
        return UNCHECKED, f"give {made_by['name']} with --policy"
    rebuilt = PlannedScenario(stored_entry.scenario, {}, setting)
    shown = {key: rebuilt.record.settings.get(key) for key in DEFAULTS if key != "graph"}
    if not all(_is_same(entry.scenario.settings.get(key), value) for key, value in shown.items()):
        return FAILS, "its runs were not made with the settings that it shows"

    # The sample is not seeded, so that nobody can know it ahead.
    sample = list(dict.fromkeys([seeds[0], *random.sample(seeds, min(runs, len(seeds)))]))[:runs]
    eligibility = known_eligibility(policy)
    for seed in sample:
        wanted = Wanted(entry.scenario.rounds, {}, eligibility=eligibility is None)
        try:
            run = play_alone(stored_entry.policy, policy, setting, wanted, seed)
            eligibility = eligibility or run.eligibility
        except PolicyError as error:
            return FAILS, str(error)
        stored = store.run(stored_entry.keys, seed, entry)
        if not agree(run, stored):
            was, now = stored.curve[-1, 0], run.curve[-1, 0]
            how = f"regret {now:.9g}, not {was:.9g}" if now != was else "other curves or counts"
            return FAILS, f"a replay of seed {seed} has {how}"
    asked = max(stored_entry.details["runs"], 1 + max(seeds) % RUNS_PER_ROOT)
    if len(seeds) < asked:
        return FAILS, f"it has only {len(seeds):,} of its {asked:,} runs: finish it"
    if entry.ranked and eligibility and not eligibility.ranked:
        return FAILS, f"it is stored as ranked, but is {eligibility.note}"
    evidence = f"{len(sample):,} of {len(seeds):,} runs replayed alike"
    if entry.tuning.spent:
        evidence += f"; tuned on {entry.tuning.spent}"
    return HOLDS, evidence


def _is_same(stored: Any, rebuilt: Any) -> bool:
    """Compare two settings' values, which a scenario may have computed on another processor."""
    if not (isinstance(stored, float | list) and isinstance(rebuilt, float | list)):
        return bool(stored == rebuilt)
    return np.shape(stored) == np.shape(rebuilt) and np.allclose(stored, rebuilt, ROUNDING, 0)


def _policy_of(stored_entry: StoredEntry, policies: Sequence[tuple[str, Policy]]) -> Policy | None:
    made_by = stored_entry.details["policy"]
    name, params = made_by["name"], made_by["params"]
    identities = [(policy_identity(policy), policy) for _, policy in policies]
    for identity, policy in identities:
        if identity.may_have_made(stored_entry.keys.policy):
            return policy
    if name in ZOO and params.get("weights") is None:
        return make_policy(name, **params)
    # Another Python gives another digest, and one class may have been run at several values.
    for identity, policy in identities:
        if identity.details["name"] == name:
            own = {} if zoo_name(policy) else identity.details["params"]
            own = {"sync_period": None} | own  # which no constructor needs to take
            changed = {key: params[key] for key in own if params.get(key, own[key]) != own[key]}
            return with_params(policy, changed, name) if changed else policy
    return None


def _rebuilt(entry: Entry, stored_entry: StoredEntry) -> Setting | None:
    """From the stored settings, if they name nothing outside this project and give the key."""
    stored, instance = entry.scenario.settings, entry.scenario.instance
    options = {key: stored[key] for key in DEFAULTS if key in stored}
    options |= own_values(stored)
    sources: list[dict[str, Any]] = []
    with suppress(FMABError), warnings.catch_warnings(action="ignore"):
        if parse_spec(stored["graph"])[0] not in TOPOLOGIES:
            return None
        if (name := stored["source"].partition(",")[0]) in SCENARIOS:
            sources.append({"scenario": format_spec(name, stored["source_params"])})
        elif instance:
            forms = instance.means, pd.DataFrame(*instance)
            sources += [{"means": each, "missing": "unavailable"} for each in forms]
        for source in sources:
            setting = make_setting(**options | source)
            # The stored weights already sum to 1, and scaling them again would round them.
            weights = read_only(np.array(stored["weights"])) if "weights" in stored else None
            lower_is_better = entry.scenario.lower_is_better
            problem = replace(setting.problem, weights=weights, lower_is_better=lower_is_better)
            setting = replace(setting, problem=problem)
            if stored_entry.keys.scenario in _keys_of(setting):
                return setting
    return None
