"""Joining stores. The same run is kept once, and a conflict changes nothing.

Two stores conflict if they have different results for one run, or if a current label stands for
different things in them. Within one store the later request would settle the second case. Between
stores that would silently hide someone's results, so it is an error.
"""

import heapq
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from evaluation.results.run import runs_agree
from evaluation.results.tuned import TUNED
from evaluation.store.database import FILE_NAME, Store
from evaluation.store.encoding import StoredRun, decode_run
from evaluation.store.entries import StoredEntry, oldest_first
from evaluation.store.errors import StoreError


def merge(folders: Sequence[Path], out: Path) -> None:
    """Add the stores in `folders` to the one in `out`, which is made if it is not there."""
    sources = [folder for folder in folders if _store_folder(folder) != out.resolve()]
    with ExitStack() as stack:
        stores = [stack.enter_context(Store.for_reading(folder)) for folder in sources]

        if not (out / FILE_NAME).exists():
            # The merge is tried elsewhere first, so that a conflict leaves no empty store behind.
            scratch = stack.enter_context(TemporaryDirectory())
            with Store.for_writing(Path(scratch)) as draft:
                merge_into(draft, stores)

        with Store.for_writing(out) as target:
            merge_into(target, stores)


def merge_into(target: Store, sources: Sequence[Store]) -> None:
    """Add all the sources' entries and runs to the target, or nothing if there is a conflict."""
    with target.transaction():
        for source in sources:
            _merge_one(target, source)


def _store_folder(path: Path) -> Path:
    """Return the absolute path of a store's folder, given that folder or the store's file."""
    return path.resolve().parent if path.name == FILE_NAME else path.resolve()


def _merge_one(target: Store, source: Store) -> None:
    """Copy one store's runs and entries into another, or raise if the two conflict."""
    source_entries = source.stored_entries()
    current_in_target = [entry for entry in target.stored_entries() if entry.is_current]
    current_in_source = [entry for entry in source_entries if entry.is_current]
    for entry in current_in_source:
        _check_labels(entry, current_in_target, source)

    # Entries with the same keys share their runs, which need to be copied only once.
    entries_by_keys = {entry.keys: entry for entry in source_entries}
    for entry in entries_by_keys.values():
        _copy_runs(target, source, entry)

    # Writing an entry makes it the newest, but only the first writing fixes its place on the
    # board. So the first pass gives new entries their places, and the second restores their ages.
    for entry in source_entries:
        target.put_entry(entry)
    for entry in oldest_first(source_entries):
        target.put_entry(entry)

    # The last pass makes the current entries of both stores newer than all superseded ones. The
    # clock orders the requests of different stores, and the serial numbers those within a store.
    timelines = [oldest_first(current_in_target), oldest_first(current_in_source)]
    for entry in heapq.merge(*timelines, key=_time_of_request):
        target.put_entry(entry)


def _time_of_request(entry: StoredEntry) -> float:
    asked_at: float = entry.details["asked_at"]
    return asked_at


def _copy_runs(target: Store, source: Store, entry: StoredEntry) -> None:
    """Copy an entry's instance and runs, and raise if the target has another result for a run."""
    keys = entry.keys
    target.put_instance(keys, source.instance(keys))
    for run in source.stored_runs(keys):
        same_seed = target.stored_runs(keys, first=run.seed, last=run.seed)
        if any(_runs_differ(run, other, entry) for other in same_seed):
            raise _conflict_error(
                source,
                f"its run of {entry.policy} on {entry.scenario} with seed {run.seed} has "
                "another result than the same run in an earlier store",
                "fmab verify shows which of them holds",
            )
        target.put_runs(keys, [run])


def _check_labels(entry: StoredEntry, current_in_target: list[StoredEntry], source: Store) -> None:
    """Raise if one of the entry's labels already stands for something else in the target."""
    for other in current_in_target:
        if other.scenario == entry.scenario:
            _require_same_scenario(entry, other, source)
            _require_same_policy_if_named_alike(entry, other, source)


def _require_same_scenario(entry: StoredEntry, other: StoredEntry, source: Store) -> None:
    """Raise unless two entries have the same setting, root seed and budget for tuning."""
    if other.keys.scenario != entry.keys.scenario or other.root != entry.root:
        difference = "other settings" if other.root == entry.root else "another root seed"
        raise _conflict_error(
            source,
            f"its scenario {entry.scenario!r} has {difference} than that of an earlier store",
            "run both alike, or give one of them another name",
        )

    stated_budgets = {entry.tuning.allowed, other.tuning.allowed} - {None}
    if len(stated_budgets) > 1:
        raise _conflict_error(
            source,
            f"its scenario {entry.scenario!r} has another budget for tuning than that of an "
            "earlier store",
            "tune both with the same suite",
        )


def _require_same_policy_if_named_alike(
    entry: StoredEntry, other: StoredEntry, source: Store
) -> None:
    """Raise if two entries on one scenario have the same label or tuned name, but other keys."""
    shares_label = other.policy == entry.policy
    # Two searches of one policy share a name, whichever settings won them.
    shares_tuned_name = other.name == entry.name and entry.name.endswith(TUNED)
    if (shares_label or shares_tuned_name) and other.keys != entry.keys:
        raise _conflict_error(
            source,
            f"its {entry.name!r} on {entry.scenario} is another policy, version or search than "
            "an earlier store's",
            "merge only one of them, or give one another name first, as in "
            "evaluate({'other name': policy}, out=its_folder)",
        )


def _runs_differ(one: StoredRun, other: StoredRun, entry: StoredEntry) -> bool:
    """Return whether two copies of a run disagree by more than rounding."""
    if one == other:
        return False
    scenario = entry.scenario_record()
    return not runs_agree(decode_run(one, scenario), decode_run(other, scenario))


def _conflict_error(source: Store, cause: str, remedy: str) -> StoreError:
    return StoreError(f"cannot merge {source.path}: {cause}. Nothing was changed; {remedy}")
