"""Reading the entries that earlier releases wrote, as this release would have written them.

The upgrade happens in memory whenever the entries are read, and no stored row is changed. Each step
leaves alone an entry that does not need it:

1. Format 1 lacked several details, and knew a zoo policy by a digest.
2. Up to release 0.2.0, two scenarios that differed only in `server` or `lower_is_better` had the
   same key, so one may have reused the other's runs. Such entries are unranked.
3. Up to release 0.2.0, an entry's suite and budget were stored only in the text of its command.
4. Those scenario keys gain the suffix that now tells the two options apart.
"""

import re
from collections import defaultdict
from functools import cache
from typing import Any

from evaluation.results.tuned import TUNED, Budget, TuningFacts, untagged
from evaluation.store.entries import TRIAL_MARK, Keys, StoredEntry
from evaluation.store.identity import key_suffix, without_version, zoo_key
from evaluation.suites.reading import load_suite
from fmab_gym._utils.specs import parse_spec
from policies.zoo.catalogue import ZOO

# In format 1, a note that starts with one of these was the only sign of a doubtful check.
_DOUBTFUL_NOTES = ("inconclusive", "not checked")
_FIRST_REVISION = 1

# A stored command is either a shell command or a Python call, and these patterns match both.
_TUNED_V0_IN_COMMAND = re.compile(r"suite[ =]\S*tuned-v0(?![\w-])")
_BUDGET_IN_COMMAND = re.compile(r"budget[ =](\d+),? (?:--tuning-runs |tuning_runs=)(\d+)")


def upgrade_entries(as_written: list[StoredEntry]) -> list[StoredEntry]:
    """Return a store's entries with the keys and details that this release would have written."""
    entries = [_with_format_2_details(entry) for entry in as_written]

    sharing_runs: dict[tuple[Keys, int], list[StoredEntry]] = defaultdict(list)
    for entry in entries:
        sharing_runs[entry.keys, entry.root].append(entry)
    for group in sharing_runs.values():
        _unrank_if_runs_were_mixed(group)

    entries = [_with_tuning_facts(entry) for entry in entries]
    return [_with_key_suffix(entry) for entry in entries]


def _is_from_old_release(entry: StoredEntry) -> bool:
    """Return whether release 0.2.0, or one before it, wrote the entry."""
    return "tuning" not in entry.details


def _with_format_2_details(entry: StoredEntry) -> StoredEntry:
    """Return a copy of an entry with the details and the zoo's key that format 1 lacked."""
    has_doubt = any(note.startswith(_DOUBTFUL_NOTES) for note in entry.details["notes"])
    defaults: dict[str, Any] = {
        "request": entry.details["command"],
        "checked": not has_doubt,
        "measures": {},
        "contender": None,
        "series": None,
        "eligibility": None,
    }
    details = defaults | entry.details

    policy = entry.details["policy"]
    policy_key = entry.keys.policy
    if policy["name"] in ZOO:
        if "revision" not in policy:
            details["policy"] = policy | {"revision": _FIRST_REVISION}
        is_digest = "@" not in policy_key
        # The key of a policy with weights depends on their file, so it cannot be rebuilt here.
        if is_digest and not policy["params"].get("weights"):
            policy_key = zoo_key(policy["name"], _FIRST_REVISION, policy["params"])
    return entry._replace(keys=Keys(entry.keys.scenario, policy_key), details=details)


def _unrank_if_runs_were_mixed(group: list[StoredEntry]) -> None:
    """Unrank the old entries among some that share one set of runs, if their settings call for two.

    Any outside policy may depend on either option. In the zoo, reports on demand go another way
    with no server, and a range of rewards is turned round with `lower_is_better`.
    """
    policy = group[0].details["policy"]
    zoo_entry = ZOO.get(policy["name"])
    may_depend_on = {
        "server": zoo_entry is None or zoo_entry.reports,
        "lower_is_better": zoo_entry is None or "low" in policy["params"],
    }

    for option, may_depend in may_depend_on.items():
        values = {entry.details["settings"].get(option) for entry in group}
        if not may_depend or len(values) == 1:
            continue
        note = (
            f"unranked, as its runs may be those of a scenario that differs in {option}: "
            "run it again"
        )
        for entry in group:
            if _is_from_old_release(entry):
                entry.details["ranked"] = False
                entry.details["notes"] = [note, *entry.details["notes"]]


def _with_tuning_facts(entry: StoredEntry) -> StoredEntry:
    """Return the entry with how it was tuned, which for an old one is read from its command."""
    if not _is_from_old_release(entry):
        return entry

    details = entry.details
    policy = details["policy"]
    was_tuned = (details["contender"] or "").endswith(TUNED)
    in_tuned_v0 = _TUNED_V0_IN_COMMAND.search(details["command"]) is not None
    # Release 0.2.0 stored disclosures only in a tuned suite.
    in_tuned_suite = in_tuned_v0 or bool(details.get("disclosures"))

    # Within a suite, the entry was held to the budget when it was stored.
    spent = None
    if was_tuned and not in_tuned_suite:
        spent = _budget_in(details["command"])

    has_params_to_tune = bool(policy["params"].keys() - {"weights"})
    facts = TuningFacts(
        in_tuned_suite=in_tuned_suite,
        allowed=_tuned_v0_budget() if in_tuned_v0 else None,
        was_tuned=was_tuned,
        spent=spent,
        is_tunable=policy["name"] not in ZOO or has_params_to_tune,
    )
    untuned_key = _key_before_tuning(entry) if was_tuned else without_version(entry.keys.policy)
    added = {"tuning": list(facts), "untuned_key": untuned_key, "asked_at": 0.0}
    return entry._replace(details=details | added)


@cache
def _tuned_v0_budget() -> Budget | None:
    """Return that suite's budget. It is cached, since a store can hold thousands of its trials."""
    return load_suite("tuned-v0").budget


def _key_before_tuning(entry: StoredEntry) -> str:
    """Return the key of the policy that a search varied or, outside the zoo, its class's name."""
    policy = entry.details["policy"]
    name = str(policy["name"])
    if name not in ZOO:
        return name

    # The search started from any parameters that are in the policy's label.
    label = untagged(entry.name)
    params = parse_spec(label)[1] if label.startswith(f"{name},") else {}
    return zoo_key(name, policy["revision"], params)


def _budget_in(command: str) -> Budget | None:
    """Return the budget that a stored command gave its search, if it states one."""
    match = _BUDGET_IN_COMMAND.search(command)
    if match is None:
        return None
    points, runs = match.groups()
    return Budget(int(points), int(runs))


def _with_key_suffix(entry: StoredEntry) -> StoredEntry:
    """Return the entry with its scenario key's suffix, which releases up to 0.2.0 left out."""
    settings = entry.details["settings"]
    suffix = key_suffix(
        server=settings.get("server", True),
        lower_is_better=settings.get("lower_is_better", False),
    )
    if entry.is_trial:
        suffix += TRIAL_MARK
    digest = entry.keys.scenario.partition("/")[0]
    return entry._replace(keys=Keys(digest + suffix, entry.keys.policy))
