"""Reading a board back from one store, or from several."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from evaluation.board import Board
from evaluation.results.entry import Entry, ScenarioRecord
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import apply_suite_rules
from evaluation.store.database import Store
from evaluation.store.entries import StoredEntry, marked_as_earlier
from evaluation.store.merging import merge_into
from evaluation.store.rivals import rivals_of_stored, sort_by_scenario
from evaluation.store.versions import version_ages
from fmab_gym._utils.errors import FMABError
from policies.zoo.catalogue import ZOO


def load(
    folder: str | Path | Sequence[str | Path],
    *,
    superseded: bool = False,
    rank_by: str | None = None,
) -> Board:
    """Return the board of the runs that are stored in a folder, without playing anything.

    The board has whatever runs have finished, and its `notes` say if some are missing. A store can
    be read while another process writes to it.

    A label stands for what it stood for when it was last asked for. If a scenario's setting, the
    seed or a policy's code has changed, the earlier runs are kept but not shown. On a suite whose
    runs ship with the package, the published entries stand beside the stored ones.

    Args:
        folder: A folder that was given as `out` to `evaluate`, or a list of such folders. Several
            are joined, with each run counted once, and none of them is changed.
        superseded: Whether to list the entries that later requests have replaced too. Those of an
            earlier setting or version of a policy are marked "[earlier N]".
        rank_by: The measure to rank on, lowest first, or highest first with a leading "-". The
            default is each scenario's usual one, as in `evaluate`.

    Returns:
        A board with the store's entries, grouped by scenario.

    Raises:
        ValueError: If a folder holds no store, or one that is damaged or has a newer format. Also
            if the list of folders is empty, their stores conflict, or `rank_by` is no measure.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> from evaluation import evaluate, load
        >>> from policies import Agent
        >>> class Greedy(Agent):
        ...     def act(self, obs, info):
        ...         return obs["means"].argmax()
        >>> with TemporaryDirectory() as folder:
        ...     _ = evaluate(Greedy, means=[[0, 1]], horizon=20, runs=3, out=folder)
        ...     board = load(folder)
        >>> for row in board.summary().itertuples():
        ...     print(row.policy, row.runs)
        Greedy 3
    """
    with _open_as_one(folder) as store:
        stored_entries = store.stored_entries()
        loaded, notes = _read_entries(store, stored_entries, superseded)

    # The suite's rules take the entries from the earliest request to the latest.
    apply_suite_rules([loaded[serial] for serial in sorted(loaded)])
    for serial, age in version_ages(stored_entries).items():
        if age > 0 and serial in loaded:
            _mark_as_earlier_version(loaded[serial], age)

    current = [stored for stored in stored_entries if stored.is_current and not stored.is_trial]
    rivals = rivals_of_stored(current)
    scenario_labels = [entry.scenario.label for entry in loaded.values()]
    scenario_labels += [stored.scenario for stored in current]
    entries = sort_by_scenario([*loaded.values(), *rivals.entries], scenario_labels)
    return Board(entries, notes + rivals.notes, rank_by)


def empty_entry(
    store: Store, stored: StoredEntry, seeds: list[int], record: ScenarioRecord | None = None
) -> Entry:
    """Return a stored entry as a board has it, with room for the runs with these seeds.

    `record` is its scenario's record, if another entry on that scenario has one already.
    """
    details = stored.details
    if record is None:
        record = stored.scenario_record(store.instance(stored.keys))
    notes = details["notes"]
    if stored.is_renamed:
        notes = ["unranked, as these runs now have another name", *notes]
    policy_name = details["policy"]["name"]

    return Entry(
        scenario=record,
        policy=stored.shown_policy,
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
        suite=details.get("suite"),
        unfinished_runs=max(0, details["runs"] - len(seeds)),
        algorithm=policy_name if policy_name in ZOO else None,
        measure_keys=details["measures"],
    )


class _Loaded(NamedTuple):
    """What is read from a store for a board.

    Attributes:
        entries: The entries that have runs, by their serial numbers and in the store's order.
        notes: Remarks on the entries that were skipped, are unfinished or are not shown.
    """

    entries: dict[int, Entry]
    notes: list[str]


def _read_entries(store: Store, stored_entries: list[StoredEntry], superseded: bool) -> _Loaded:
    """Read the runs of the current entries, and of the others too if `superseded` is true."""
    entries: dict[int, Entry] = {}
    notes = []
    records: dict[str, ScenarioRecord] = {}
    n_hidden = 0
    for stored in stored_entries:
        if stored.is_trial:
            continue
        seeds = list(store.regrets(stored.keys, stored.root))
        if not (superseded or stored.is_current):
            # A renamed entry's runs are not hidden, since they are shown under their new name.
            if seeds and not stored.is_renamed:
                n_hidden += 1
            continue

        notes += _notes_on_missing_runs(stored, len(seeds))
        if seeds:
            entry = empty_entry(store, stored, seeds, records.get(stored.shown_scenario))
            store.restore(entry, stored.keys)
            entries[stored.serial] = entry
            records[stored.shown_scenario] = entry.scenario

    if n_hidden:
        noun = "entry" if n_hidden == 1 else "entries"
        notes.append(
            f"the store also keeps {n_hidden} superseded {noun}, from an earlier setting, seed or "
            "policy source: see fmab report --superseded"
        )
    return _Loaded(entries, notes)


def _notes_on_missing_runs(stored: StoredEntry, n_finished: int) -> list[str]:
    """Return the board's notes on an entry that was skipped or is unfinished, and else none."""
    n_asked = stored.details["runs"]
    if not n_asked:
        # The entry was skipped, and its own notes say why.
        return list(stored.details["notes"])
    if n_finished < n_asked:
        return [
            f"partial: {stored.shown_policy} on {stored.shown_scenario} has "
            f"{n_finished:,} of {n_asked:,} runs"
        ]
    return []


def _mark_as_earlier_version(entry: Entry, age: int) -> None:
    """Give an entry a row of its own in tables, since its policy has changed on other scenarios."""
    entry.contender = marked_as_earlier(entry.name, age)
    entry.notes = [
        *entry.notes,
        "it may be an earlier version of the policy than on other scenarios: run it again here",
    ]


@contextmanager
def _open_as_one(folders: Any) -> Iterator[Store]:
    """Give the store in one folder, or a temporary store into which several have been merged."""
    folders = [folders] if isinstance(folders, str | PathLike) else list(folders)
    if not folders:
        raise FMABError("the list of folders is empty: give at least one")

    with ExitStack() as stack:
        stores = [stack.enter_context(Store.for_reading(Path(folder))) for folder in folders]
        if len(stores) == 1:
            yield stores[0]
            return

        scratch = Path(stack.enter_context(TemporaryDirectory()))
        joined = stack.enter_context(Store.for_writing(scratch))
        merge_into(joined, stores)
        yield joined
