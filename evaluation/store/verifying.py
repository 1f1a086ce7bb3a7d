"""Verifying a store, by playing a sample of its runs again and comparing the results.

A store may come from someone else, so no code or file that it names is ever loaded. A zoo policy
on a built-in scenario, or on stored means, is rebuilt from the stored details. The caller must
supply any other policy or scenario, or else its entries are reported as not checked.
"""

import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evaluation.results.entry import RUNS_PER_ROOT, Entry, ScenarioRecord
from evaluation.results.measures import WhatToMeasure
from evaluation.results.run import ROUNDING, Run, runs_agree
from evaluation.results.tuned import Budget
from evaluation.run.check import known_eligibility
from evaluation.run.loop import PolicyError, play_alone
from evaluation.run.scenario_record import describe_scenario
from evaluation.store.database import Store
from evaluation.store.entries import StoredEntry
from evaluation.store.identity import PolicyIdentity, policy_identity, scenario_key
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

HOLDS = "holds"
FAILS = "fails"
UNCHECKED = "not checked"


class Check(NamedTuple):
    """The result of verifying one entry. The fields are the columns of `fmab verify`.

    Attributes:
        scenario: The scenario's label.
        policy: The policy's label.
        verdict: `HOLDS`, `FAILS` or `UNCHECKED`.
        evidence: What was found, or what the user must supply for the entry to be checked.
    """

    scenario: str
    policy: str
    verdict: str
    evidence: str


class _Finding(NamedTuple):
    """A `Check` without its labels."""

    verdict: str
    evidence: str


def verify(
    folder: Path,
    policies: Sequence[tuple[str, Policy]],
    settings: Sequence[Setting],
    runs: int,
    budget: Budget | None = None,
) -> Iterator[Check]:
    """Replay some runs of each current entry in a store, and yield a verdict on each entry.

    Args:
        folder: The store's folder.
        policies: Labels and policies, for the entries whose policies are not in the zoo.
        settings: Settings for the entries whose scenarios cannot be rebuilt from the store.
        runs: The most runs to replay of each entry.
        budget: An entry on one of those settings fails if its tuning had more than this.
    """
    runs = validate.whole("runs", runs)
    settings_by_key = {key: setting for setting in settings for key in _possible_keys(setting)}

    with Store.for_reading(folder) as store:
        for stored in store.stored_entries():
            regrets = store.regrets(stored.keys, stored.root)
            if not (stored.is_current and regrets):
                continue

            spent = stored.tuning.spent
            is_on_given_setting = stored.keys.scenario in settings_by_key
            if is_on_given_setting and spent and budget and spent.exceeds(budget):
                finding = _Finding(FAILS, f"it was tuned on {spent}, where the suite has {budget}")
            else:
                finding = _verify_entry(store, stored, regrets, policies, settings_by_key, runs)
            yield Check(stored.scenario, stored.policy, finding.verdict, finding.evidence)


def _possible_keys(setting: Setting) -> set[str]:
    """Return the keys under which this release, or an earlier one, stored a setting's runs."""
    return {scenario_key(setting), scenario_key(setting, exact=True)}


def _verify_entry(
    store: Store,
    stored: StoredEntry,
    regrets: Mapping[int, float],
    policies: Sequence[tuple[str, Policy]],
    settings_by_key: Mapping[str, Setting],
    runs: int,
) -> _Finding:
    """Find an entry's setting and policy and, if both can be had, replay some of its runs."""
    entry = empty_entry(store, stored, sorted(regrets))
    description = stored.details["policy"]

    setting = settings_by_key.get(stored.keys.scenario)
    if setting is None:
        setting = _rebuild_setting(entry.scenario, stored.keys.scenario)
    if setting is None:
        return _Finding(
            UNCHECKED,
            "give its scenario, with the flags or the --suite that made it, or run it again if "
            "the changelog lists a correction to it",
        )

    if entry.algorithm and description["revision"] != ZOO[entry.algorithm].revision:
        return _Finding(UNCHECKED, "the policy has been corrected since: run it again")
    policy = _find_policy(stored, policies)
    if policy is None:
        return _Finding(UNCHECKED, f"give {description['name']} with --policy")

    if not _shows_true_settings(entry.scenario, setting):
        return _Finding(FAILS, "its runs were not made with the settings that it shows")
    return _replay_sample(store, stored, entry, policy, setting, _sample_seeds(regrets, runs))


def _sample_seeds(regrets: Mapping[int, float], runs: int) -> list[int]:
    """Return the seeds of up to `runs` runs: the best one, and others at random."""
    best_first = sorted(regrets, key=regrets.__getitem__)
    # The sample is not seeded, so that nobody can know it ahead.
    drawn = random.sample(best_first, min(runs, len(best_first)))
    return list(dict.fromkeys([best_first[0], *drawn]))[:runs]


def _replay_sample(
    store: Store,
    stored: StoredEntry,
    entry: Entry,
    policy: Policy,
    setting: Setting,
    sample: list[int],
) -> _Finding:
    """Replay the sampled runs, and check that the entry is complete and may have its rank."""
    eligibility = known_eligibility(policy)
    for seed in sample:
        # A policy that needs the policy check has it on the first replay.
        wanted = WhatToMeasure(entry.scenario.rounds, measures={}, eligibility=eligibility is None)
        try:
            replayed = play_alone(stored.policy, policy, setting, wanted, seed)
        except PolicyError as error:
            return _Finding(FAILS, str(error))
        if eligibility is None:
            eligibility = replayed.eligibility

        original = store.run(stored.keys, seed, entry)
        if not runs_agree(replayed, original):
            difference = _describe_difference(replayed, original)
            return _Finding(FAILS, f"a replay of seed {seed} has {difference}")

    # The last seed shows how many runs there should be, even if the stored count was lowered.
    n_stored = len(entry.seeds)
    last_run_number = int(entry.seeds[-1]) % RUNS_PER_ROOT
    n_asked = max(stored.details["runs"], last_run_number + 1)
    if n_stored < n_asked:
        return _Finding(FAILS, f"it has only {n_stored:,} of its {n_asked:,} runs: finish it")
    if entry.ranked and eligibility and not eligibility.ranked:
        return _Finding(FAILS, f"it is stored as ranked, but is {eligibility.note}")

    evidence = f"{len(sample):,} of {n_stored:,} runs replayed alike"
    if entry.tuning.spent:
        evidence += f"; tuned on {entry.tuning.spent}"
    return _Finding(HOLDS, evidence)


def _describe_difference(replayed: Run, original: Run) -> str:
    """Return a phrase for what a replay has that the original run does not."""
    new_regret = replayed.curve[-1, 0]
    old_regret = original.curve[-1, 0]
    if new_regret != old_regret:
        return f"regret {new_regret:.9g}, not {old_regret:.9g}"
    return "other curves or counts"


def _shows_true_settings(record: ScenarioRecord, setting: Setting) -> bool:
    """Return whether the options in a stored record, apart from the graph, are this setting's."""
    true_values = describe_scenario(record.label, setting).settings
    options = [option for option in DEFAULTS if option != "graph"]
    return all(_is_same(record.settings.get(option), true_values.get(option)) for option in options)


def _is_same(stored: Any, rebuilt: Any) -> bool:
    """Return whether two values of an option agree. Another processor may have rounded one."""
    if not (isinstance(stored, float | list) and isinstance(rebuilt, float | list)):
        return bool(stored == rebuilt)
    if np.shape(stored) != np.shape(rebuilt):
        return False
    return np.allclose(stored, rebuilt, rtol=ROUNDING, atol=0)


def _find_policy(stored: StoredEntry, policies: Sequence[tuple[str, Policy]]) -> Policy | None:
    """Return the policy that made an entry, from those that were supplied or from the zoo."""
    name = stored.details["policy"]["name"]
    params = stored.details["policy"]["params"]
    candidates = [(policy_identity(policy), policy) for _, policy in policies]

    for identity, policy in candidates:
        if identity.may_have_made(stored.keys.policy):
            return policy
    if name in ZOO and params.get("weights") is None:
        return make_policy(name, **params)

    # Another Python gives another digest, and one class may have been run at several values. So a
    # policy with the right name is tried even though its key differs.
    for identity, policy in candidates:
        if identity.details["name"] == name:
            return _with_stored_params(policy, identity, params)
    return None


def _with_stored_params(
    policy: Policy, identity: PolicyIdentity, stored_params: Mapping[str, Any]
) -> Policy:
    """Return a supplied policy, built again if an entry was stored with other parameters.

    Of a zoo policy, which here has a file of weights, only `sync_period` is taken from the store.
    """
    # Any policy may be given a period, though its constructor need not take one.
    present_params = {"sync_period": None}
    if not zoo_name(policy):
        present_params |= identity.details["params"]

    changes = {
        name: stored_params[name]
        for name, value in present_params.items()
        if stored_params.get(name, value) != value
    }
    if not changes:
        return policy
    return with_params(policy, changes, identity.details["name"])


def _rebuild_setting(record: ScenarioRecord, stored_key: str) -> Setting | None:
    """Return the setting that a stored record describes, if it can be made and has the stored key.

    It cannot be made if the record names a graph or a scenario from outside this project, unless
    the scenario's means are stored.
    """
    settings = record.settings
    options = {option: settings[option] for option in DEFAULTS if option in settings}
    options |= own_values(settings)

    with suppress(FMABError), warnings.catch_warnings(action="ignore"):
        graph_name, _ = parse_spec(settings["graph"])
        if graph_name not in TOPOLOGIES:
            return None
        for source_options in _possible_sources(record):
            setting = _with_stored_fields(make_setting(**(options | source_options)), record)
            if stored_key in _possible_keys(setting):
                return setting
    return None


def _possible_sources(record: ScenarioRecord) -> list[dict[str, Any]]:
    """Return each set of env options by which the record's means may have been given."""
    name = record.settings["source"].partition(",")[0]
    if name in SCENARIOS:
        return [{"scenario": format_spec(name, record.settings["source_params"])}]
    if record.instance is None:
        return []

    # The key covers the labels of agents and arms, and the store does not say if there were any.
    means, agents, arms = record.instance
    labelled_means = pd.DataFrame(means, index=agents, columns=arms)
    return [
        {"means": means, "missing": "unavailable"},
        {"means": labelled_means, "missing": "unavailable"},
    ]


def _with_stored_fields(setting: Setting, record: ScenarioRecord) -> Setting:
    """Return the setting with the record's weights and `lower_is_better` put straight in."""
    # The stored weights already sum to 1, and scaling them again would round them.
    weights = None
    if "weights" in record.settings:
        weights = read_only(np.array(record.settings["weights"]))
    problem = replace(setting.problem, weights=weights, lower_is_better=record.lower_is_better)
    return replace(setting, problem=problem)
