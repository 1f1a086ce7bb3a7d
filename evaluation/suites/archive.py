"""The runs that ship with a suite: one file for each track, in a folder named after the suite.

A file is a zip. Its `index.json` describes the scenarios and the entries, and gives each array's
place and shape. Its `numbers` holds all arrays as little-endian float64, with the first bytes of
all numbers first, then the second bytes, and so on, which compresses far better.
"""

import io
import json
import lzma
import math
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evaluation.results.entry import RUNS_PER_ROOT, Entry, ScenarioRecord
from evaluation.results.measures import RANDOM_REGRET
from evaluation.results.published import AGENTS, RATE, SMALLEST_GAP, PublishedEntry
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import TuningFacts
from evaluation.suites.reading import built_in_suites
from fmab_gym._utils.atomic import write_atomically
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats, read_only
from fmab_gym.network.ledger import ALL_COUNTS

PUBLISHED_SUITE = "tuned-v1"  # This suite is the leaderboard.

# Paired tests take numbers that agree to nine digits as equal, so this rounding separates no pair.
_FINAL_BITS = 32
_BAND_BITS = 12  # A mean curve keeps three to four digits before its last round.
_NUMBER = np.dtype("<f8")
# These attributes of an entry go into the index as they are.
_PLAIN_FIELDS = (
    "policy",
    "ranked",
    "notes",
    "command",
    "versions",
    "contender",
    "checked",
    "algorithm",
    "disclosures",
    "sync_period",
)


class StoreKeys(NamedTuple):
    """The keys by which a store would know an entry's scenario and its policy."""

    scenario: str
    policy: str


def archive_path(suite: str, track: str) -> Path:
    """Return the path of the file that holds the runs of a built-in suite's track."""
    return built_in_suites()[suite].with_suffix("") / f"{track}.zip"


def has_archive(suite: str, track: str) -> bool:
    """Return whether the suite is built in, and ships the runs of this track."""
    return suite in built_in_suites() and archive_path(suite, track).is_file()


def write_archive(path: Path, entries: Mapping[Entry, StoreKeys]) -> None:
    """Write one track's file."""
    arrays = _PackedArrays()
    scenarios = {}
    descriptions = []
    for entry, keys in entries.items():
        scenarios[entry.scenario.label] = {
            "key": keys.scenario,
            "settings": entry.scenario.settings,
            "rounds": entry.scenario.rounds.tolist(),
        }
        descriptions.append(_describe_entry(entry, keys, arrays))
    index = json.dumps({"scenarios": scenarios, "entries": descriptions})

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A ZipInfo has a fixed date, so equal runs give an equal file.
        archive.writestr(zipfile.ZipInfo("index.json"), index.encode(), zipfile.ZIP_LZMA)
        archive.writestr(zipfile.ZipInfo("numbers"), arrays.as_bytes(), zipfile.ZIP_LZMA)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, buffer.getvalue())


def _describe_entry(entry: Entry, keys: StoreKeys, arrays: "_PackedArrays") -> dict[str, Any]:
    """Add an entry's arrays to `arrays`, and return what the index says of the entry."""
    plain_fields = {name: getattr(entry, name) for name in _PLAIN_FIELDS}
    return plain_fields | {
        "scenario": entry.scenario.label,
        "policy_key": keys.policy,
        "root": int(entry.seeds[0]) // RUNS_PER_ROOT,
        "tuning": entry.tuning,
        "role": entry.role,
        "per_run": arrays.add_all(final_measures(entry)),
        "summaries": arrays.add_all(_summaries(entry)),
    }


def read_archive(suite: str, track: str) -> list[PublishedEntry]:
    """Return a track's published entries, scenario by scenario."""
    index, numbers = _read_members(archive_path(suite, track))
    scenarios = index["scenarios"]
    records = {
        label: ScenarioRecord(label, scenario["settings"], np.array(scenario["rounds"]), None)
        for label, scenario in scenarios.items()
    }

    entries = []
    for description in index["entries"]:
        label = description["scenario"]
        per_run = _arrays_at(numbers, description["per_run"])
        n_runs = len(per_run["regret"])
        entry = PublishedEntry(
            scenario=records[label],
            seeds=description["root"] * RUNS_PER_ROOT + np.arange(n_runs),
            tuning=TuningFacts.from_json(description["tuning"]),
            role=TrackFacts.from_json(description["role"]),
            suite=suite,
            scenario_key=scenarios[label]["key"],
            policy_key=description["policy_key"],
            per_run=per_run,
            summaries=_arrays_at(numbers, description["summaries"]),
            **{name: description[name] for name in _PLAIN_FIELDS},
        )
        entries.append(entry)
    return entries


def _read_members(path: Path) -> tuple[dict[str, Any], Floats]:
    """Return a file's index, and all its numbers as one flat array."""
    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read("index.json"))
            content = archive.read("numbers")
    except (OSError, zipfile.BadZipFile, lzma.LZMAError) as error:
        raise FMABError(
            f"cannot read the published runs in {path} ({error}): install fmab-gym again"
        ) from error

    # Row k holds byte k of every number, so transposing brings each number's bytes together.
    byte_rows = np.frombuffer(content, np.uint8).reshape(_NUMBER.itemsize, -1)
    numbers = byte_rows.T.copy().view(_NUMBER).ravel()
    return index, read_only(numbers)


def _arrays_at(numbers: Floats, places: Mapping[str, Any]) -> dict[str, Floats]:
    """Return views of the named arrays, given the start and the shape of each."""
    arrays = {}
    for name, (start, shape) in places.items():
        end = start + math.prod(shape)
        arrays[name] = numbers[start:end].reshape(shape)
    return arrays


def final_measures(entry: Entry) -> dict[str, Floats]:
    """Return each run's final measures. Counts are exact, and the rest keep over nine digits."""
    # The downlink's bits follow from the other counts.
    values = {name: entry.final(name) for name in ALL_COUNTS if name != "downlink_bits"}
    for name in ("regret", entry.scenario.regret, *entry.scenario.finals, RANDOM_REGRET):
        if name not in ALL_COUNTS:
            values[name] = _rounded(entry.final(name), _FINAL_BITS)
    values[SMALLEST_GAP] = _rounded(entry.smallest_gaps(), _FINAL_BITS)
    return values


def _summaries(entry: Entry) -> dict[str, Floats]:
    """Return the band of each of the entry's curves, and of its agents' regrets."""
    scenario = entry.scenario
    summaries = {AGENTS: entry.agent_band()}
    for name in dict.fromkeys(["regret", scenario.regret, scenario.scored_regret, *ALL_COUNTS]):
        band = entry.band(name)
        # The last round keeps its digits, so that a curve ends at the table's number.
        band[:, :-1] = _rounded(band[:, :-1], _BAND_BITS)
        summaries[name] = band

    rate = entry.asymptotic_rate()
    if rate is not None:
        summaries[RATE] = _rounded(rate, _BAND_BITS)
    return summaries


def _rounded(values: Floats, bits: int) -> Floats:
    """Round each number to that many significant bits, so that the rest compress to nothing."""
    fractions, exponents = np.frexp(values)
    significands = np.rint(np.ldexp(fractions, bits))
    rounded: Floats = np.ldexp(significands, exponents - bits)
    return rounded


class _PackedArrays:
    """Arrays laid end to end.

    Equal arrays are stored once. For example, all entries on a scenario have the same gaps.
    """

    def __init__(self) -> None:
        # This maps each array's bytes to the position of its first number.
        self._starts: dict[bytes, int] = {}
        self._size = 0

    def add_all(self, arrays: Mapping[str, Floats]) -> dict[str, tuple[int, Sequence[int]]]:
        """Add the arrays, and return the start and the shape of each."""
        places = {}
        for name, array in arrays.items():
            content = array.astype(_NUMBER).tobytes()
            if content not in self._starts:
                self._starts[content] = self._size
                self._size += array.size
            places[name] = self._starts[content], array.shape
        return dict(places)

    def as_bytes(self) -> bytes:
        """Return the first byte of every number, then the second byte of each, and so on."""
        content = np.frombuffer(b"".join(self._starts), np.uint8)
        return content.reshape(-1, _NUMBER.itemsize).T.tobytes()
