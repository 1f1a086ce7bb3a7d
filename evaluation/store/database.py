"""The store: one SQLite file of runs."""

import json
import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from evaluation.results.entry import RUNS_PER_ROOT, Entry, FixedInstance, ScenarioRecord
from evaluation.results.run import MEASURES, Run
from evaluation.store import schema
from evaluation.store.entries import Keys, StoredEntry, with_meanings
from evaluation.store.errors import StoreError, damaged, explained
from evaluation.store.migration import upgraded
from evaluation.store.schema import CHECKED_COLUMNS, FORMAT, sealed
from fmab_gym.arrays import Floats

FILE_NAME = "results.sqlite"

_ONE_RUN = "scenario_key = ? AND policy_key = ? AND seed = ?"
_ONE_ENTRY = "scenario = ? AND policy = ? AND scenario_key = ? AND policy_key = ? AND root = ?"


class StoredRun(NamedTuple):
    seed: int
    regret: float
    data: bytes
    finals: dict[str, float]  # by the measures' keys
    names: str | None  # of the further curves, in JSON; None before format 3
    more: bytes | None


class Store:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self.path = connection, path
        self._stored_as: dict[Keys, Keys] = {}  # where the migration has given another key

    @classmethod
    @contextmanager
    def for_reading(cls, folder: Path, migrates: bool = False) -> Iterator["Store"]:
        path = folder if folder.is_file() else folder / FILE_NAME
        if not path.is_file():
            raise StoreError(f"{folder} holds no {FILE_NAME}: make one with fmab run --out")
        with explained(path):
            # A path, since SQLite takes no URI with a server in it. It opens for writing where it
            # can, so that it can roll back what a killed process left half done.
            connection = sqlite3.connect(path.absolute(), timeout=60)
        with closing(connection):
            store = cls(connection, path)
            version = store._checked_format()
            with explained(path):
                (schema.migrate if migrates else schema.read_as_present)(connection, version)
            store.stored_entries()
            yield store

    @classmethod
    @contextmanager
    def for_writing(cls, folder: Path) -> Iterator["Store"]:
        path = folder / FILE_NAME
        with ExitStack() as stack:
            with explained(path):
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(folder / ".fmab-lock", 0.2, fallback_to_soft=False))
                if not path.exists():
                    schema.create(path)
            yield stack.enter_context(cls.for_reading(folder, migrates=True))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with explained(self.path), self._connection:
            yield

    def stored_keys(self, keys: Keys) -> Keys:
        """Return the keys in the file, which differ where an earlier release wrote them."""
        return self._stored_as.get(keys, keys)

    def enter(self, entry: Entry, keys: Keys, root: int, more_details: dict[str, Any]) -> None:
        """Record that this entry was asked for, which makes it the one that its labels mean.

        This and the `put` methods belong inside a transaction.
        """
        scenario = entry.scenario
        details = more_details | {
            "settings": scenario.settings,
            "rounds": scenario.rounds.tolist(),
            "contender": entry.contender,
            "disclosures": entry.disclosures,
            "tuning": entry.tuning,
            "role": entry.role,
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
        self.put_entry(StoredEntry(0, scenario.label, entry.policy, keys, root, details))
        self.put_instance(keys, scenario.instance)

    def add_runs(self, keys: Keys, runs: Sequence[Run], entry: Entry) -> None:
        with self.transaction():
            self.put_runs(keys, (_encode(run, entry) for run in runs))

    def put_entry(self, stored_entry: StoredEntry) -> None:
        """Write an entry as the newest, in place of any with the same labels and keys."""
        keys = self.stored_keys(stored_entry.keys)
        names, details = (stored_entry.scenario, stored_entry.policy, *keys, stored_entry.root), {}
        execute, row = self._connection.execute, None
        if earlier := execute(
            f"SELECT id, details FROM entries WHERE {_ONE_ENTRY}", names
        ).fetchone():
            row, old = earlier[0], json.loads(earlier[1])
            details["measures"] = old.get("measures", {}) | stored_entry.details["measures"]
            if "changed_between" in old and "changed_between" not in stored_entry.details:
                details["changed_between"] = old["changed_between"]
            if old["runs"] >= stored_entry.details["runs"]:
                details |= {key: old[key] for key in ("runs", "command", "versions")}
        (asked,) = execute("SELECT 1 + coalesce(max(asked), 0) FROM entries").fetchone()
        execute(
            "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (row, *sealed(asked, *names, json.dumps(stored_entry.details | details))),
        )

    def put_instance(self, keys: Keys, instance: FixedInstance | None) -> None:
        if instance:
            text = json.dumps(instance._asdict() | {"means": instance.means.tolist()})
            query = "INSERT OR IGNORE INTO instances VALUES (?, ?, ?)"
            keys = self.stored_keys(keys)
            self._connection.execute(query, sealed(keys.scenario, text))

    def put_runs(self, keys: Keys, runs: Iterable[StoredRun]) -> None:
        """A run that is there already only gains the measures that it lacked."""
        execute, keys = self._connection.execute, self.stored_keys(keys)
        for seed, regret, data, finals, names, more in runs:
            row = sealed(*keys, seed, regret, data)
            execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?)", row)
            if names:
                row = sealed(*keys, seed, names, more)
                execute("INSERT OR IGNORE INTO curves VALUES (?, ?, ?, ?, ?, ?)", row)
            old = execute(f"SELECT finals FROM measures WHERE {_ONE_RUN}", (*keys, seed)).fetchone()
            row = sealed(*keys, seed, json.dumps(finals | json.loads(old[0] if old else "{}")))
            execute("INSERT OR REPLACE INTO measures VALUES (?, ?, ?, ?, ?)", row)

    def restore(self, entry: Entry, keys: Keys, needed: Collection[str] = ()) -> list[int]:
        """Fill in the entry's stored runs that have the `needed` measures; return their seeds."""
        wanted, found = set(entry.seeds.tolist()), []
        for stored in self.stored_runs(keys, min(wanted, default=0), max(wanted, default=-1)):
            run = _decode(stored, entry)
            if run.seed in wanted and set(needed) <= {*run.finals, *run.more_curves}:
                entry.keep([run])
                found.append(run.seed)
        return found

    def regrets(self, keys: Keys, root: int) -> dict[int, float]:
        """The final regret of each of a root's stored runs, by seed."""
        first = root * RUNS_PER_ROOT
        return dict(self._runs("seed, regret FROM runs", keys, first, first + RUNS_PER_ROOT - 1))

    def run(self, keys: Keys, seed: int, entry: Entry) -> Run:
        (stored,) = self.stored_runs(keys, seed, seed)
        return _decode(stored, entry)

    def stored_runs(self, keys: Keys, first: int = 0, last: int = 2**63 - 1) -> Iterator[StoredRun]:
        joins = (
            f"LEFT JOIN {each} USING (scenario_key, policy_key, seed)"
            for each in ("measures", "curves")
        )
        selection = f"seed, regret, data, finals, names, more FROM runs {' '.join(joins)}"
        for seed, regret, data, finals, *more in self._runs(selection, keys, first, last):
            yield StoredRun(seed, regret, data, json.loads(finals or "{}"), *more)

    def stored_entries(self) -> list[StoredEntry]:
        """Every entry, in the order in which they were first asked for."""
        query = f"SELECT {CHECKED_COLUMNS['entries']} FROM entries ORDER BY id"
        rows = [
            StoredEntry(asked, scenario, policy, Keys(*keys), root, json.loads(details))
            for asked, scenario, policy, *keys, root, details in self._rows(query)
        ]
        entries = {entry.asked: entry for entry in upgraded(rows)}
        taken = {row.keys for row in rows}
        # Upgraded keys can stand for only one set of stored runs, so the newest entry gets them.
        for row in sorted(rows, key=attrgetter("asked"), reverse=True):
            keys = entries[row.asked].keys
            if keys in taken or self._stored_as.setdefault(keys, row.keys) != row.keys:
                entries[row.asked] = entries[row.asked]._replace(keys=row.keys)
        return with_meanings(list(entries.values()))

    def instance(self, keys: Keys) -> FixedInstance | None:
        query = "SELECT instance FROM instances WHERE scenario_key = ?"
        keys = self.stored_keys(keys)
        for (text,) in self._rows(query, keys.scenario):
            stored = json.loads(text)
            return FixedInstance(np.array(stored["means"]), stored["agents"], stored["arms"])
        return None

    def _runs(self, selection: str, keys: Keys, first: int, last: int) -> Iterator[Any]:
        where = "scenario_key = ? AND policy_key = ? AND seed BETWEEN ? AND ?"
        keys = self.stored_keys(keys)
        return self._rows(f"SELECT {selection} WHERE {where} ORDER BY seed", *keys, first, last)

    def _rows(self, query: str, *parameters: Any) -> Iterator[Any]:
        with explained(self.path):
            yield from self._connection.execute(query, parameters)

    def _checked_format(self) -> int:
        def pragma(name: str) -> Any:
            return next(row[0] for row in list(self._rows(f"PRAGMA {name}")))

        if pragma("application_id") != schema.APPLICATION_ID:
            raise damaged(self.path, "it is empty or not an fmab-gym store")
        if (version := int(pragma("user_version"))) > FORMAT:
            raise StoreError(
                f"{self.path} has the newer format {version}, and this fmab-gym reads up to "
                f"{FORMAT}: upgrade fmab-gym. The file was left untouched"
            )
        if version < 1 or pragma("integrity_check") != "ok":
            raise damaged(self.path, "SQLite's integrity check failed")
        for table in schema.tables_of(version):
            for row in self._rows(f"SELECT {CHECKED_COLUMNS[table]}, checksum FROM {table}"):
                if sealed(*row[:-1]) != row:
                    raise damaged(self.path, f"a row of {table} fails its checksum")
        return version


def _stored_curves(scenario: ScenarioRecord) -> int:
    """The dynamic regret, which comes last, is stored only where it is not the static one."""
    return len(MEASURES) - (not scenario.changes)


def _encode(run: Run, entry: Entry) -> StoredRun:
    curve = run.curve.T[: _stored_curves(entry.scenario)]
    values = np.concatenate([curve.ravel(), run.agent_regret, run.global_gaps])
    more = json.dumps(list(run.more_curves)), _packed(np.array(list(run.more_curves.values())))
    finals = {entry.measure_keys.get(name, name): value for name, value in run.finals.items()}
    return StoredRun(run.seed, float(run.curve[-1, 0]) + 0.0, _packed(values), finals, *more)


def _decode(stored: StoredRun, entry: Entry) -> Run:
    """Return a stored run with the measures that the entry has, under the entry's names."""
    run = unpacked_run(stored, entry.scenario)
    keys = {name: entry.measure_keys.get(name, name) for name in entry.finals}
    finals = {name: run.finals[key] for name, key in keys.items() if key in run.finals}
    return run._replace(finals=finals)


def unpacked_run(stored: StoredRun, scenario: ScenarioRecord) -> Run:
    """Return a stored run with all its measures, under their keys."""
    values = _unpacked(stored.data)
    curve_end = len(scenario.rounds) * _stored_curves(scenario)
    curve, by_agent, gaps = np.split(values, [curve_end, curve_end + scenario.settings["n_agents"]])
    finals = {"worst_agent_regret": float(by_agent.max())} | stored.finals  # format 1 had no liars
    curve = np.resize(curve, (len(MEASURES), len(scenario.rounds))).T
    more = _unpacked(stored.more).reshape(-1, len(curve)) if stored.more else ()
    more_curves = dict(zip(json.loads(stored.names or "[]"), more, strict=True))
    return Run(stored.seed, curve, by_agent, gaps, finals, more_curves)


def _packed(values: Floats) -> bytes:
    return zlib.compress(values.astype("<f8").tobytes(), 1)


def _unpacked(data: bytes) -> Floats:
    return np.frombuffer(zlib.decompress(data), "<f8")
