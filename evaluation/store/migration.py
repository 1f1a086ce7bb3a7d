"""The entries that earlier releases wrote, as this one has them. No stored row is changed."""

import re
from collections import defaultdict
from functools import cache

from evaluation.results.tuned import TUNED, Budget, TuningFacts, untagged
from evaluation.store.entries import TRIAL_MARK, Keys, StoredEntry
from evaluation.store.identity import key_suffix, unnumbered, zoo_key
from evaluation.suites.reading import load_suite
from fmab_gym._utils.specs import parse_spec
from policies.zoo.catalogue import ZOO


def upgraded(rows: list[StoredEntry]) -> list[StoredEntry]:
    """Return a store's entries with the keys and details that this release would have written."""
    entries = [_with_format_2_details(row) for row in rows]
    sharing_runs: dict[tuple[Keys, int], list[StoredEntry]] = defaultdict(list)
    for entry in entries:
        sharing_runs[entry.keys, entry.root].append(entry)
    for group in sharing_runs.values():
        _unrank_if_confused(group)
    return [_with_key_suffix(_with_tuning(entry)) for entry in entries]


def _is_earlier(entry: StoredEntry) -> bool:
    """Return whether release 0.2.0, or one before it, wrote the entry."""
    return "tuning" not in entry.details


def _unrank_if_confused(group: list[StoredEntry]) -> None:
    """Unrank earlier entries that share one set of runs, if their settings call for two.

    Any outside policy may depend on either option. In the zoo, reports on demand go another way
    with no server, and a range of rewards is turned round with `lower_is_better`.
    """
    made_by = group[0].details["policy"]
    zoo_entry = ZOO.get(made_by["name"])
    may_depend_on = {
        "server": zoo_entry is None or zoo_entry.reports,
        "lower_is_better": zoo_entry is None or "low" in made_by["params"],
    }
    for option, matters in may_depend_on.items():
        if matters and len({entry.details["settings"].get(option) for entry in group}) > 1:
            for entry in filter(_is_earlier, group):
                note = (
                    f"unranked, as its runs may be those of a scenario that differs in {option}: "
                    "run it again"
                )
                entry.details.update(ranked=False, notes=[note, *entry.details["notes"]])


def _with_format_2_details(entry: StoredEntry) -> StoredEntry:
    """Upgrade format 1, which knew a zoo policy by a digest and a doubtful check by a note."""
    details = entry.details
    made_by = details["policy"]
    doubts = [note for note in details["notes"] if note.startswith(("inconclusive", "not checked"))]
    defaults = {"request": details["command"], "checked": not doubts, "measures": {}}
    defaults |= dict.fromkeys(["contender", "series", "eligibility"])
    if made_by["name"] in ZOO and "revision" not in made_by:
        details = details | {"policy": made_by | {"revision": 1}}
    key = entry.keys.policy
    if made_by["name"] in ZOO and "@" not in key and not made_by["params"].get("weights"):
        key = zoo_key(made_by["name"], 1, made_by["params"])
    return entry._replace(keys=Keys(entry.keys.scenario, key), details=defaults | details)


def _with_tuning(entry: StoredEntry) -> StoredEntry:
    """Upgrade release 0.2.0, which kept an entry's suite and budget in its command alone."""
    details = entry.details
    if not _is_earlier(entry):
        return entry
    made_by = details["policy"]
    is_zoo = made_by["name"] in ZOO
    was_tuned = (details["contender"] or "").endswith(TUNED)
    in_tuned_v0 = re.search(r"suite[ =]\S*tuned-v0(?![\w-])", details["command"]) is not None
    # That release stored disclosures only in a tuned suite.
    in_tuned_suite = in_tuned_v0 or bool(details.get("disclosures"))
    facts = TuningFacts(
        in_tuned_suite=in_tuned_suite,
        allowed=_tuned_v0_budget() if in_tuned_v0 else None,
        was_tuned=was_tuned,
        # Within a suite, the entry was held to the budget when it was stored.
        spent=_budget_in(details["command"]) if was_tuned and not in_tuned_suite else None,
        is_tunable=not is_zoo or bool(made_by["params"].keys() - {"weights"}),
    )
    untuned_key = _key_before_tuning(entry) if was_tuned else unnumbered(entry.keys.policy)
    added = {"tuning": list(facts), "untuned_key": untuned_key, "asked_at": 0.0}
    return entry._replace(details=details | added)


@cache
def _tuned_v0_budget() -> Budget | None:
    """Read the suite's file once, since a store can hold thousands of its trials."""
    return load_suite("tuned-v0").budget


def _key_before_tuning(entry: StoredEntry) -> str:
    """Return the key of the policy that a search varied or, outside the zoo, its class's name."""
    made_by = entry.details["policy"]
    name = str(made_by["name"])
    if name not in ZOO:
        return name
    label = untagged(entry.name)
    given = parse_spec(label)[1] if label.startswith(f"{name},") else {}
    return zoo_key(name, made_by["revision"], given)


def _budget_in(command: str) -> Budget | None:
    found = re.search(r"budget[ =](\d+),? (?:--tuning-runs |tuning_runs=)(\d+)", command)
    return Budget(*map(int, found.groups())) if found else None


def _with_key_suffix(entry: StoredEntry) -> StoredEntry:
    """Upgrade releases up to 0.2.0, whose scenario keys had no `key_suffix`."""
    settings = entry.details["settings"]
    suffix = key_suffix(settings.get("server", True), settings.get("lower_is_better", False))
    digest = entry.keys.scenario.partition("/")[0]
    key = digest + suffix + (TRIAL_MARK if entry.is_trial else "")
    return entry._replace(keys=Keys(key, entry.keys.policy))
