"""The store's tables, and how a file of an earlier format gets those that it lacks.

docs/reference/store.md describes the columns. A format only ever adds tables, so migrating rewrites
no row. Each row ends with a checksum of its other columns, which is checked whenever a store is
opened.
"""

import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

FORMAT = 3  # A file has its format in `PRAGMA user_version`.
APPLICATION_ID = int.from_bytes(b"FMAB")  # This marks an SQLite file as a store.

# Each script adds one format's tables to those of the format before.
_STEPS = (
    f"""
    PRAGMA application_id = {APPLICATION_ID};
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY, asked INTEGER NOT NULL, scenario TEXT NOT NULL,
        policy TEXT NOT NULL, scenario_key TEXT NOT NULL, policy_key TEXT NOT NULL,
        root INTEGER NOT NULL, details TEXT NOT NULL, checksum INTEGER NOT NULL,
        UNIQUE (scenario, policy, scenario_key, policy_key, root));
    CREATE TABLE instances (
        scenario_key TEXT PRIMARY KEY, instance TEXT NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE runs (
        scenario_key TEXT NOT NULL, policy_key TEXT NOT NULL, seed INTEGER NOT NULL,
        regret REAL NOT NULL, data BLOB NOT NULL, checksum INTEGER NOT NULL,
        PRIMARY KEY (scenario_key, policy_key, seed));
    """,
    """
    CREATE TABLE measures (
        scenario_key TEXT NOT NULL, policy_key TEXT NOT NULL, seed INTEGER NOT NULL,
        finals TEXT NOT NULL, checksum INTEGER NOT NULL,
        PRIMARY KEY (scenario_key, policy_key, seed)) WITHOUT ROWID;
    """,
    """
    CREATE TABLE curves (
        scenario_key TEXT NOT NULL, policy_key TEXT NOT NULL, seed INTEGER NOT NULL,
        names TEXT NOT NULL, more BLOB NOT NULL, checksum INTEGER NOT NULL,
        PRIMARY KEY (scenario_key, policy_key, seed));
    """,
)
# A row's checksum covers these columns, in this order.
CHECKED_COLUMNS = {
    "entries": "asked, scenario, policy, scenario_key, policy_key, root, details",
    "instances": "scenario_key, instance",
    "runs": "scenario_key, policy_key, seed, regret, data",
    "measures": "scenario_key, policy_key, seed, finals",
    "curves": "scenario_key, policy_key, seed, names, more",
}


def create(path: Path) -> None:
    """Make an empty store of the present format."""
    # The file is built aside and then renamed, so that an interruption never leaves half a schema.
    draft = path.with_name(".fmab-draft")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as connection:
        connection.execute("PRAGMA journal_mode = OFF")
        migrate(connection, version=0)
    draft.replace(path)


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Bring a file from format `version` to the present one.

    This is one transaction, so a process that is killed leaves either the old format or the new.
    """
    if version < FORMAT:
        steps = "".join(_STEPS[version:])
        connection.executescript(f"BEGIN; {steps} PRAGMA user_version = {FORMAT}; COMMIT;")


def add_temporary_tables(connection: sqlite3.Connection, version: int) -> None:
    """Let a file of format `version` be read as the present format, without touching it.

    Empty tables in memory stand in for those that the file lacks.
    """
    steps = "".join(_STEPS[version:]).replace("CREATE TABLE", "CREATE TEMP TABLE")
    script = f"PRAGMA temp_store = MEMORY; {steps}" if steps else ""
    connection.executescript(script)


def tables_of(version: int) -> list[str]:
    """Return the names of the tables that a file of this format has."""
    steps = "".join(_STEPS[:version])
    return [table for table in CHECKED_COLUMNS if f"TABLE {table} " in steps]


def with_checksum(*values: Any) -> tuple[Any, ...]:
    """Return a row's values, followed by the CRC-32 of their text or bytes."""
    checksum = 0
    for value in values:
        data = value if isinstance(value, bytes) else str(value).encode()
        checksum = zlib.crc32(data, checksum)
    return (*values, checksum)
