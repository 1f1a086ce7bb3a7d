"""Joining stores. The same run is kept once, and a conflict changes nothing."""

import heapq
from collections.abc import Sequence
from contextlib import ExitStack
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from evaluation.results.run import agree
from evaluation.results.tuned import TUNED
from evaluation.store.database import FILE_NAME, Store, StoredRun, unpacked_run
from evaluation.store.entries import StoredEntry
from evaluation.store.errors import StoreError


def merge(folders: Sequence[Path], out: Path) -> None:
    """Add the stores in `folders` to the one in `out`, which is made if it is not there."""
    sources = [each for each in folders if out.resolve() not in _places(each)]
    with ExitStack() as stack:
        stores = [stack.enter_context(Store.for_reading(folder)) for folder in sources]
        if not (out / FILE_NAME).exists():  # so that a conflict leaves no empty store behind
            scratch = stack.enter_context(TemporaryDirectory())
            with Store.for_writing(Path(scratch)) as draft:
                absorb(draft, stores)
        with Store.for_writing(out) as target:
            absorb(target, stores)


def _places(folder: Path) -> tuple[Path, ...]:
    return (folder.resolve().parent,) if folder.name == FILE_NAME else (folder.resolve(),)


def absorb(target: Store, sources: Sequence[Store]) -> None:
    with target.transaction():
        for source in sources:
            _absorb(target, source)


def _absorb(target: Store, source: Store) -> None:
    entries = source.stored_entries()
    meant = [each for each in target.stored_entries() if each.is_current]
    brought = [each for each in entries if each.is_current]
    for entry in brought:
        _check_labels(entry, meant, source)
    for entry in {each.keys: each for each in entries}.values():
        keys = entry.keys
        target.put_instance(keys, source.instance(entry.keys))
        for run in source.stored_runs(entry.keys):
            twins = target.stored_runs(keys, run.seed, run.seed)
            if any(_differ(run, twin, entry) for twin in twins):
                raise _conflict(
                    source,
                    f"its run of {entry.policy} on {entry.scenario} with seed {run.seed} has "
                    "another result than the same run in an earlier store",
                    "fmab verify shows which of them holds",
                )
            target.put_runs(keys, [run])
    # The first pass gives new entries their rows, whose order is the board's. The second restores
    # their ages. The last puts the current entries of both stores on top of all superseded ones.
    for entry in entries:
        target.put_entry(entry)
    for entry in sorted(entries, key=attrgetter("asked")):
        target.put_entry(entry)
    # The clock orders the requests of different stores. Within a store, `asked` does.
    timelines = [sorted(group, key=attrgetter("asked")) for group in (meant, brought)]
    for entry in heapq.merge(*timelines, key=lambda each: each.details["asked_at"]):
        target.put_entry(entry)


def _check_labels(entry: StoredEntry, meant: list[StoredEntry], source: Store) -> None:
    """Raise if one of the entry's labels already means something else in the target."""
    for other in (each for each in meant if each.scenario == entry.scenario):
        if (other.keys.scenario, other.root) != (entry.keys.scenario, entry.root):
            what = "other settings" if other.root == entry.root else "another root seed"
            raise _conflict(
                source,
                f"its scenario {entry.scenario!r} has {what} than that of an earlier store",
                "run both alike, or give one of them another name",
            )
        budgets = {entry.tuning.allowed, other.tuning.allowed}
        if len(budgets - {None}) > 1:
            raise _conflict(
                source,
                f"its scenario {entry.scenario!r} has another budget for tuning than that of an "
                "earlier store",
                "tune both with the same suite",
            )
        # Two searches of one policy share a name, whichever settings won them.
        shares_name = other.name == entry.name and entry.name.endswith(TUNED)
        if (other.policy == entry.policy or shares_name) and other.keys != entry.keys:
            raise _conflict(
                source,
                f"its {entry.name!r} on {entry.scenario} is another policy, version or search than "
                "an earlier store's",
                "merge only one of them, or give one another name first, as in "
                "evaluate({'other name': policy}, out=its_folder)",
            )


def _differ(one: StoredRun, other: StoredRun, entry: StoredEntry) -> bool:
    if one == other:
        return False
    scenario = entry.scenario_record()
    return not agree(unpacked_run(one, scenario), unpacked_run(other, scenario))


def _conflict(source: Store, cause: str, mend: str) -> StoreError:
    return StoreError(f"cannot merge {source.path}: {cause}. Nothing was changed; {mend}")
