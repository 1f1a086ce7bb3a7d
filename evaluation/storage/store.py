"""The store: one SQLite file of runs. The format is described in docs/results.md."""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evaluation.records import MEASURES, Run
from evaluation.results import RUNS_PER_ROOT, Entry, FixedInstance, ScenarioRecord
from evaluation.storage.errors import StoreError, damaged, explained
from evaluation.storage.locking import require_record_locks, sole_writer

FORMAT = 1
FILE_NAME = "results.sqlite"
_APPLICATION_ID = int.from_bytes(b"FMAB")

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, asked INTEGER NOT NULL, scenario TEXT NOT NULL, policy TEXT NOT NULL,
    scenario_key TEXT NOT NULL, policy_key TEXT NOT NULL, root INTEGER NOT NULL,
    details TEXT NOT NULL, checksum INTEGER NOT NULL,
    UNIQUE (scenario, policy, scenario_key, policy_key, root));
CREATE TABLE instances (
    scenario_key TEXT PRIMARY KEY, instance TEXT NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE runs (
    scenario_key TEXT NOT NULL, policy_key TEXT NOT NULL, seed INTEGER NOT NULL,
    regret REAL NOT NULL, data BLOB NOT NULL, checksum INTEGER NOT NULL,
    PRIMARY KEY (scenario_key, policy_key, seed));
"""
_CHECKED_COLUMNS = {
    "entries": "asked, scenario, policy, scenario_key, policy_key, root, details",
    "instances": "scenario_key, instance",
    "runs": "scenario_key, policy_key, seed, regret, data",
}


class Keys(NamedTuple):
    scenario: str
    policy: str


class Listing(NamedTuple):
    """A stored entry, without its runs."""

    asked: int  # larger for a later request
    scenario: str
    policy: str
    keys: Keys
    root: int
    details: dict[str, Any]


class Store:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path

    @classmethod
    @contextmanager
    def for_reading(cls, folder: Path) -> Iterator["Store"]:
        path = folder if folder.is_file() else folder / FILE_NAME
        if not path.is_file():
            raise StoreError(f"{folder} holds no {FILE_NAME}: make one with fmab run --out")
        require_record_locks(path.parent)
        with explained(path):
            # A path, since SQLite takes no URI with a server in it. It opens for writing where it
            # can, so that it can roll back what a killed process left half done.
            connection = sqlite3.connect(path.absolute(), timeout=60)
        with closing(connection):
            store = cls(connection, path)
            store._verify()
            yield store

    @classmethod
    @contextmanager
    def for_writing(cls, folder: Path) -> Iterator["Store"]:
        path = folder / FILE_NAME
        with explained(path):
            folder.mkdir(parents=True, exist_ok=True)
        require_record_locks(folder)
        with sole_writer(folder):
            with explained(path):
                if not path.exists():
                    _create(path)
            with cls.for_reading(folder) as store:
                yield store

    def enter(self, entry: Entry, keys: Keys, root: int, policy_details: dict[str, Any]) -> None:
        """Record that this entry was asked for, which makes it the one that its labels mean."""
        scenario = entry.scenario
        names = scenario.label, entry.policy, *keys, root
        details = {
            "settings": scenario.settings,
            "rounds": scenario.rounds.tolist(),
            "policy": policy_details,
            "contender": entry.contender,
            "ranked": entry.ranked,
            "checked": entry.checked,
            "notes": entry.notes,
            "runs": len(entry.seeds),
            "command": entry.command,
            "versions": entry.versions,
        }
        with explained(self._path), self._connection as connection:
            earlier = connection.execute(
                "SELECT id, details FROM entries WHERE scenario = ? AND policy = ? "
                "AND scenario_key = ? AND policy_key = ? AND root = ?",
                names,
            ).fetchone()
            if earlier and (old := json.loads(earlier[1]))["runs"] >= len(entry.seeds):
                details |= {key: old[key] for key in ("runs", "command", "versions")}
            (asked,) = connection.execute(
                "SELECT 1 + coalesce(max(asked), 0) FROM entries"
            ).fetchone()
            connection.execute(
                "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (earlier and earlier[0], *_sealed(asked, *names, json.dumps(details))),
            )
            if scenario.instance:
                instance = scenario.instance._asdict() | {"means": scenario.instance.means.tolist()}
                connection.execute(
                    "INSERT OR IGNORE INTO instances VALUES (?, ?, ?)",
                    _sealed(keys.scenario, json.dumps(instance)),
                )

    def add_runs(self, keys: Keys, runs: Sequence[Run], scenario: ScenarioRecord) -> None:
        rows = [
            _sealed(*keys, run.seed, float(run.curve[-1, 0]) + 0.0, _encode(run, scenario))
            for run in runs
        ]
        with explained(self._path), self._connection as connection:
            connection.executemany("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?)", rows)

    def restore(self, entry: Entry, keys: Keys) -> list[int]:
        """Fill in the entry's stored runs, and return their seeds."""
        wanted, found = set(entry.seeds.tolist()), []
        for seed, data in self._runs(
            "seed, data", keys, min(wanted, default=0), max(wanted, default=-1)
        ):
            if seed in wanted:
                entry.keep([_decode(seed, data, entry.scenario)])
                found.append(seed)
        return found

    def regrets(self, keys: Keys, root: int) -> dict[int, float]:
        """The final regret of each of a root's stored runs, by seed."""
        first = root * RUNS_PER_ROOT
        return dict(self._runs("seed, regret", keys, first, first + RUNS_PER_ROOT - 1))

    def run(self, keys: Keys, seed: int, scenario: ScenarioRecord) -> Run:
        ((data,),) = self._runs("data", keys, seed, seed)
        return _decode(seed, data, scenario)

    def listings(self) -> list[Listing]:
        """Every entry, in the order in which they were first asked for."""
        rows = self._rows(f"SELECT {_CHECKED_COLUMNS['entries']} FROM entries ORDER BY id")
        return [
            Listing(asked, scenario, policy, Keys(*keys), root, json.loads(details))
            for asked, scenario, policy, *keys, root, details in rows
        ]

    def instance(self, keys: Keys) -> FixedInstance | None:
        query = "SELECT instance FROM instances WHERE scenario_key = ?"
        for (text,) in self._rows(query, keys.scenario):
            stored = json.loads(text)
            return FixedInstance(np.array(stored["means"]), stored["agents"], stored["arms"])
        return None

    def _runs(self, columns: str, keys: Keys, first: int, last: int) -> Iterator[Any]:
        where = "scenario_key = ? AND policy_key = ? AND seed BETWEEN ? AND ?"
        query = f"SELECT {columns} FROM runs WHERE {where} ORDER BY seed"
        return self._rows(query, *keys, first, last)

    def _rows(self, query: str, *parameters: Any) -> Iterator[Any]:
        with explained(self._path):
            yield from self._connection.execute(query, parameters)

    def _verify(self) -> None:
        def pragma(name: str) -> Any:
            return next(row[0] for row in list(self._rows(f"PRAGMA {name}")))

        if pragma("application_id") != _APPLICATION_ID:
            raise damaged(self._path, "it is empty or not an fmab-gym store")
        if (version := pragma("user_version")) > FORMAT:
            raise StoreError(
                f"{self._path} has the newer format {version}, and this fmab-gym reads up to "
                f"{FORMAT}: upgrade fmab-gym. The file was left untouched"
            )
        if version < 1 or pragma("integrity_check") != "ok":
            raise damaged(self._path, "SQLite's integrity check failed")
        for table, columns in _CHECKED_COLUMNS.items():
            for row in self._rows(f"SELECT {columns}, checksum FROM {table}"):
                if _sealed(*row[:-1]) != row:
                    raise damaged(self._path, f"a row of {table} fails its checksum")


def _create(path: Path) -> None:
    # Built aside and renamed, so that an interruption never leaves half a schema.
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as connection:
        connection.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {_SCHEMA} COMMIT;")
    draft.replace(path)


def _sealed(*values: Any) -> tuple[Any, ...]:
    checksum = 0
    for value in values:
        checksum = zlib.crc32(value if isinstance(value, bytes) else str(value).encode(), checksum)
    return *values, checksum


def _stored_measures(scenario: ScenarioRecord) -> int:
    """The dynamic regret, which comes last, is stored only where it is not the static one."""
    return len(MEASURES) - (not scenario.changes)


def _encode(run: Run, scenario: ScenarioRecord) -> bytes:
    curve = run.curve.T[: _stored_measures(scenario)]
    values = np.concatenate([curve.ravel(), run.agent_regret, run.global_gaps])
    return zlib.compress(values.astype("<f8").tobytes(), 1)


def _decode(seed: int, data: bytes, scenario: ScenarioRecord) -> Run:
    values = np.frombuffer(zlib.decompress(data), "<f8")
    curve_end = len(scenario.rounds) * _stored_measures(scenario)
    curve, by_agent, gaps = np.split(values, [curve_end, curve_end + scenario.settings["n_agents"]])
    return Run(seed, np.resize(curve, (len(MEASURES), len(scenario.rounds))).T, by_agent, gaps)
