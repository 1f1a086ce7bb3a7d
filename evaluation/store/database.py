"""The store: one SQLite file of entries and runs.

`Store` has all the SQL that reads and writes rows. `schema.py` has the tables, `entries.py` says
what an entry is, and `encoding.py` packs a run's arrays.

An earlier release may have stored runs under other keys than this one computes for them. Those rows
are never rewritten. Instead `stored_entries` gives each entry its present keys, and every method
that takes keys translates them back with `keys_in_file`.
"""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from evaluation.results.entry import RUNS_PER_ROOT, Entry, FixedInstance
from evaluation.results.run import Run
from evaluation.store import schema
from evaluation.store.encoding import StoredRun, decode_for_entry, encode_run
from evaluation.store.entries import Keys, StoredEntry, newest_first, with_shown_labels
from evaluation.store.errors import StoreError, damage_error, explaining_errors
from evaluation.store.migration import upgrade_entries
from evaluation.store.schema import CHECKED_COLUMNS, FORMAT, with_checksum

FILE_NAME = "results.sqlite"

_LOCK_NAME = ".fmab-lock"
_LOCK_SECONDS = 0.2  # A second writer is refused after this long.
_BUSY_SECONDS = 60  # SQLite waits this long for another connection's transaction.
_LARGEST_SEED = 2**63 - 1

_ONE_RUN = "scenario_key = ? AND policy_key = ? AND seed = ?"
_ONE_ENTRY = "scenario = ? AND policy = ? AND scenario_key = ? AND policy_key = ? AND root = ?"
_WHOLE_RUNS = (
    "SELECT seed, regret, data, finals, names, more FROM runs "
    "LEFT JOIN measures USING (scenario_key, policy_key, seed) "
    "LEFT JOIN curves USING (scenario_key, policy_key, seed)"
)


class Store:
    """An open store. Get one from `Store.for_reading` or `Store.for_writing`.

    Attributes:
        path: The SQLite file.
    """

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self.path = path
        self._connection = connection
        # This maps present keys to the file's, where an earlier release wrote other ones.
        self._keys_in_file: dict[Keys, Keys] = {}

    @classmethod
    @contextmanager
    def for_reading(cls, folder: Path, migrate: bool = False) -> Iterator["Store"]:
        """Open the store in a folder, and check all of it for damage. No lock is taken.

        Args:
            folder: The store's folder, or its file.
            migrate: Whether to bring a file of an earlier format to the present one. Otherwise it
                is read as it is.
        """
        path = folder if folder.is_file() else folder / FILE_NAME
        if not path.is_file():
            raise StoreError(f"{folder} holds no {FILE_NAME}: make one with fmab run --out")

        with explaining_errors(path):
            # A read-only connection would need a URI, and SQLite takes none with a server in it.
            # Given a path, it opens the file for writing where it can, which also lets it roll
            # back what a killed process left half done.
            connection = sqlite3.connect(path.absolute(), timeout=_BUSY_SECONDS)

        with closing(connection):
            store = cls(connection, path)
            version = store._check_file()
            with explaining_errors(path):
                if migrate:
                    schema.migrate(connection, version)
                else:
                    schema.add_temporary_tables(connection, version)
            # Reading the entries finds out which keys `keys_in_file` has to translate.
            store.stored_entries()
            yield store

    @classmethod
    @contextmanager
    def for_writing(cls, folder: Path) -> Iterator["Store"]:
        """Lock a folder against other writers, and open its store, which is made if need be."""
        path = folder / FILE_NAME
        with ExitStack() as stack:
            with explaining_errors(path):
                folder.mkdir(parents=True, exist_ok=True)
                lock = FileLock(folder / _LOCK_NAME, timeout=_LOCK_SECONDS, fallback_to_soft=False)
                stack.enter_context(lock)
                if not path.exists():
                    schema.create(path)
            yield stack.enter_context(cls.for_reading(folder, migrate=True))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all the writes in the context together, or none of them if it raises.

        `record_request` and the `put_` methods must be called inside one.
        """
        with explaining_errors(self.path), self._connection:
            yield

    def keys_in_file(self, keys: Keys) -> Keys:
        """Return the keys in the file, which differ where an earlier release wrote them."""
        return self._keys_in_file.get(keys, keys)

    def record_request(
        self, entry: Entry, keys: Keys, root: int, more_details: dict[str, Any]
    ) -> None:
        """Record that this entry was asked for, so that its labels now stand for these keys."""
        scenario = entry.scenario
        details = more_details | {
            "settings": scenario.settings,
            "rounds": scenario.rounds.tolist(),
            "contender": entry.contender,
            "disclosures": entry.disclosures,
            "tuning": entry.tuning,
            "role": entry.role,
            "suite": entry.suite,
            "series": entry.series,
            "sync_period": entry.sync_period,
            "measures": entry.measure_keys,
            "ranked": entry.ranked,
            "checked": entry.checked,
            "eligibility": entry.eligibility,
            "notes": entry.notes,
            "runs": len(entry.seeds),
            "command": entry.command,
            "versions": entry.versions,
        }
        unnumbered = 0  # `put_entry` gives the entry its serial number.
        self.put_entry(StoredEntry(unnumbered, scenario.label, entry.policy, keys, root, details))
        self.put_instance(keys, scenario.instance)

    def add_runs(self, keys: Keys, runs: Sequence[Run], entry: Entry) -> None:
        """Write and commit some of an entry's runs."""
        with self.transaction():
            self.put_runs(keys, (encode_run(run, entry) for run in runs))

    def put_entry(self, entry: StoredEntry) -> None:
        """Write an entry as the newest, in place of any with the same labels, keys and root.

        An entry that is replaced keeps its row's `id`, and so its place on the board.
        """
        execute = self._connection.execute
        identity = (entry.scenario, entry.policy, *self.keys_in_file(entry.keys), entry.root)
        old_row = execute(
            f"SELECT id, details FROM entries WHERE {_ONE_ENTRY}", identity
        ).fetchone()
        if old_row is None:
            row_id = None
            details = entry.details
        else:
            row_id, old_details = old_row
            details = _updated_details(json.loads(old_details), entry.details)

        (serial,) = execute("SELECT 1 + coalesce(max(asked), 0) FROM entries").fetchone()
        row = with_checksum(serial, *identity, json.dumps(details))
        execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (row_id, *row))

    def put_instance(self, keys: Keys, instance: FixedInstance | None) -> None:
        """Write a scenario's fixed instance, if it has one that is not stored yet."""
        if instance is None:
            return
        text = json.dumps(instance._asdict() | {"means": instance.means.tolist()})
        row = with_checksum(self.keys_in_file(keys).scenario, text)
        self._connection.execute("INSERT OR IGNORE INTO instances VALUES (?, ?, ?)", row)

    def put_runs(self, keys: Keys, runs: Iterable[StoredRun]) -> None:
        """Write runs. One that is there already only gains the measures that it lacked."""
        execute = self._connection.execute
        keys = self.keys_in_file(keys)
        for run in runs:
            identity = (*keys, run.seed)
            row = with_checksum(*identity, run.regret, run.data)
            execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?)", row)

            if run.more_names:
                row = with_checksum(*identity, run.more_names, run.more_data)
                execute("INSERT OR IGNORE INTO curves VALUES (?, ?, ?, ?, ?, ?)", row)

            old_row = execute(f"SELECT finals FROM measures WHERE {_ONE_RUN}", identity).fetchone()
            old_finals = json.loads(old_row[0]) if old_row else {}
            row = with_checksum(*identity, json.dumps(run.finals | old_finals))
            execute("INSERT OR REPLACE INTO measures VALUES (?, ?, ?, ?, ?)", row)

    def restore(self, entry: Entry, keys: Keys, needed: Collection[str] = ()) -> list[int]:
        """Fill in the entry's stored runs that have the `needed` measures. Return their seeds."""
        seeds = set(entry.seeds.tolist())
        if not seeds:
            return []

        restored = []
        for stored in self.stored_runs(keys, first=min(seeds), last=max(seeds)):
            run = decode_for_entry(stored, entry)
            has_needed = set(needed) <= {*run.finals, *run.more_curves}
            if run.seed in seeds and has_needed:
                entry.keep([run])
                restored.append(run.seed)
        return restored

    def regrets(self, keys: Keys, root: int) -> dict[int, float]:
        """Return the final regret of each stored run of a root seed, by seed and in their order."""
        first = root * RUNS_PER_ROOT
        last = first + RUNS_PER_ROOT - 1
        return dict(self._select_runs("SELECT seed, regret FROM runs", keys, first, last))

    def run(self, keys: Keys, seed: int, entry: Entry) -> Run:
        """Return one run that is known to be stored, with the measures that the entry has."""
        (stored,) = self.stored_runs(keys, first=seed, last=seed)
        return decode_for_entry(stored, entry)

    def stored_runs(
        self, keys: Keys, first: int = 0, last: int = _LARGEST_SEED
    ) -> Iterator[StoredRun]:
        """Yield the runs whose seeds are from `first` to `last` inclusive, in order."""
        rows = self._select_runs(_WHOLE_RUNS, keys, first, last)
        for seed, regret, data, finals_text, more_names, more_data in rows:
            finals = json.loads(finals_text) if finals_text else {}
            yield StoredRun(seed, regret, data, finals, more_names, more_data)

    def stored_entries(self) -> list[StoredEntry]:
        """Return every entry, in the order in which they were first asked for.

        Each has the keys and details that this release would have written, and its shown labels.
        """
        query = f"SELECT {CHECKED_COLUMNS['entries']} FROM entries ORDER BY id"
        as_written = []
        for serial, scenario, policy, scenario_key, policy_key, root, text in self._select(query):
            keys = Keys(scenario_key, policy_key)
            as_written.append(StoredEntry(serial, scenario, policy, keys, root, json.loads(text)))
        return with_shown_labels(self._upgrade(as_written))

    def instance(self, keys: Keys) -> FixedInstance | None:
        """Return the fixed instance of the scenario with these keys, if it has one."""
        query = "SELECT instance FROM instances WHERE scenario_key = ?"
        row = next(self._select(query, self.keys_in_file(keys).scenario), None)
        if row is None:
            return None
        stored = json.loads(row[0])
        return FixedInstance(np.array(stored["means"]), stored["agents"], stored["arms"])

    def _upgrade(self, as_written: list[StoredEntry]) -> list[StoredEntry]:
        """Return the entries as this release has them, and note which keys that has changed.

        A pair of keys can stand for only one set of stored runs. So an entry keeps its old keys if
        the file already uses the new ones, or if a newer entry with other runs has taken them.
        """
        upgraded = {entry.serial: entry for entry in upgrade_entries(as_written)}
        written_keys = {entry.keys for entry in as_written}

        for old in newest_first(as_written):
            new = upgraded[old.serial]
            is_taken = new.keys in written_keys
            if not is_taken:
                holder = self._keys_in_file.setdefault(new.keys, old.keys)
                is_taken = holder != old.keys
            if is_taken:
                upgraded[old.serial] = new._replace(keys=old.keys)
        return list(upgraded.values())

    def _select_runs(self, query: str, keys: Keys, first: int, last: int) -> Iterator[Any]:
        """Yield a query's rows for the runs with these keys and seeds, ordered by seed."""
        where = "WHERE scenario_key = ? AND policy_key = ? AND seed BETWEEN ? AND ?"
        return self._select(f"{query} {where} ORDER BY seed", *self.keys_in_file(keys), first, last)

    def _select(self, query: str, *parameters: Any) -> Iterator[Any]:
        with explaining_errors(self.path):
            yield from self._connection.execute(query, parameters)

    def _pragma(self, name: str) -> Any:
        """Return the first value that a PRAGMA gives."""
        rows = list(self._select(f"PRAGMA {name}"))
        return rows[0][0]

    def _check_file(self) -> int:
        """Return the file's format, or raise unless it is an intact store that we can read."""
        if self._pragma("application_id") != schema.APPLICATION_ID:
            raise damage_error(self.path, "it is empty or not an fmab-gym store")

        version = int(self._pragma("user_version"))
        if version > FORMAT:
            raise StoreError(
                f"{self.path} has the newer format {version}, and this fmab-gym reads up to "
                f"{FORMAT}: upgrade fmab-gym. The file was left untouched"
            )
        if version < 1 or self._pragma("integrity_check") != "ok":
            raise damage_error(self.path, "SQLite's integrity check failed")

        for table in schema.tables_of(version):
            for row in self._select(f"SELECT {CHECKED_COLUMNS[table]}, checksum FROM {table}"):
                if with_checksum(*row[:-1]) != row:
                    raise damage_error(self.path, f"a row of {table} fails its checksum")
        return version


def _updated_details(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Return the details of an entry that is asked for again, with the old ones that still hold."""
    details = dict(new)
    # The runs still have the measures that earlier requests added.
    details["measures"] = old.get("measures", {}) | new["measures"]
    if "changed_between" in old and "changed_between" not in new:
        details["changed_between"] = old["changed_between"]
    # A request that adds no runs leaves the record of the one that made them.
    if old["runs"] >= new["runs"]:
        for name in ("runs", "command", "versions"):
            details[name] = old[name]
    return details
