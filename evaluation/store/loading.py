"""Reading a board back from one store, or from several."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from evaluation.board import Board
from evaluation.results.entry import Entry, ScenarioRecord
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import apply_suite_rules
from evaluation.store.database import Store
from evaluation.store.entries import StoredEntry
from evaluation.store.merging import absorb
from evaluation.store.rivals import in_order, rivals_of_stored
from evaluation.store.versions import version_ages
from fmab_gym._utils.errors import FMABError
from policies.zoo.catalogue import ZOO


def load(
    folder: str | Path | Sequence[str | Path],
    *,
    superseded: bool = False,
    rank_by: str | None = None,
) -> Board:
    """The board in a folder, or in a list of them joined, with whatever runs have finished.

    A label means what it meant when it was last asked for. Runs of an earlier setting or an earlier
    version of a policy are kept, and `superseded=True` lists them too, marked "[earlier N]".
    On a suite that ships its runs, the published entries stand beside the stored ones.
    """
    loaded: dict[int, Entry] = {}  # by `asked`
    notes = []
    hidden = 0
    records: dict[str, ScenarioRecord] = {}
    with _opened(folder) as store:
        stored_entries = store.stored_entries()
        for stored in (each for each in stored_entries if not each.is_trial):
            scenario, policy = stored.shown
            details = stored.details
            seeds = list(store.regrets(stored.keys, stored.root))
            if not (superseded or stored.is_current):
                hidden += bool(seeds) and not stored.is_renamed
                continue
            if not details["runs"]:
                notes += details["notes"]  # why it was skipped
            elif len(seeds) < details["runs"]:
                notes.append(
                    f"partial: {policy} on {scenario} has "
                    f"{len(seeds):,} of {details['runs']:,} runs"
                )
            if seeds:
                entry = empty_entry(store, stored, seeds, records.get(scenario))
                store.restore(entry, stored.keys)
                loaded[stored.asked] = entry
                records[scenario] = entry.scenario
    apply_suite_rules([loaded[asked] for asked in sorted(loaded)])
    for asked, age in version_ages(stored_entries).items():
        if age and asked in loaded:
            _mark_as_earlier(loaded[asked], age)
    if hidden:
        notes.append(
            f"the store also keeps {hidden} superseded entr{'y' if hidden == 1 else 'ies'}, "
            "from an earlier setting, seed or policy source: see fmab report --superseded"
        )
    current = [each for each in stored_entries if each.is_current and not each.is_trial]
    published, remarks = rivals_of_stored(current)
    order = [*records, *(each.scenario for each in current)]
    return Board(in_order([*loaded.values(), *published], order), notes + remarks, rank_by)


def _mark_as_earlier(entry: Entry, age: int) -> None:
    """Give an entry a row of its own in tables, since its policy has changed on other scenarios."""
    entry.contender = f"{entry.name} [earlier {age}]"
    entry.notes = [
        *entry.notes,
        "it may be an earlier version of the policy than on other scenarios: run it again here",
    ]


@contextmanager
def _opened(folders: Any) -> Iterator[Store]:
    folders = [folders] if isinstance(folders, str | PathLike) else list(folders)
    if not folders:
        raise FMABError("the list of folders is empty")
    with ExitStack() as stack:
        stores = [stack.enter_context(Store.for_reading(Path(each))) for each in folders]
        if len(stores) == 1:
            yield stores[0]
            return
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        joined = stack.enter_context(Store.for_writing(scratch))
        absorb(joined, stores)
        yield joined


def empty_entry(
    store: Store, stored: StoredEntry, seeds: list[int], record: ScenarioRecord | None = None
) -> Entry:
    """Return a stored entry as a board has it, with room for these runs."""
    details = stored.details
    if record is None:
        record = stored.scenario_record(store.instance(stored.keys))
    notes, name = details["notes"], details["policy"]["name"]
    if stored.is_renamed:
        notes = ["unranked, as these runs now have another name", *notes]
    return Entry(
        scenario=record,
        policy=stored.shown[1],
        ranked=details["ranked"] and not stored.is_renamed,
        notes=notes,
        command=details["command"],
        versions=details["versions"],
        seeds=np.array(seeds),
        contender=details["contender"] if stored.is_current else None,
        checked=details["checked"],
        series=details["series"],
        sync_period=stored.sync_period,
        disclosures=details.get("disclosures", ()),
        tuning=stored.tuning,
        role=stored.role if stored.is_current else TrackFacts(),
        unfinished_runs=max(0, details["runs"] - len(seeds)),
        algorithm=name if name in ZOO else None,
        measure_keys=details["measures"],
    )
