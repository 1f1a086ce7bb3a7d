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
from typing import Any

import numpy as np

from evaluation.results.entry import RUNS_PER_ROOT, Entry, ScenarioRecord
from evaluation.results.measures import RANDOM_REGRET
from evaluation.results.published import AGENTS, RATE, SMALLEST_GAP, PublishedEntry
from evaluation.results.tracks import TrackFacts
from evaluation.results.tuned import TuningFacts
from evaluation.suites import built_in_suites
from fmab_gym._utils.atomic import write_atomically
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats, read_only
from fmab_gym.network.ledger import ALL_COUNTS

PUBLISHED_SUITE = "tuned-v1"  # This one is the leaderboard.

# Paired tests take numbers that agree to nine digits as equal, so this rounding separates no pair.
_FINAL_BITS = 32
_BAND_BITS = 12  # A mean curve keeps three to four digits before its last round.
_PLAIN_FIELDS = (
    *("policy", "ranked", "notes", "command", "versions", "contender", "checked", "algorithm"),
    *("disclosures", "sync_period"),
)


def archive_path(suite: str, track: str) -> Path:
    return built_in_suites()[suite].with_suffix("") / f"{track}.zip"


def has_archive(suite: str, track: str) -> bool:
    """Return whether the suite is built in, and ships the runs of this track."""
    return suite in built_in_suites() and archive_path(suite, track).is_file()


def write_archive(path: Path, entries: Mapping[Entry, tuple[str, str]]) -> None:
    """Write one track's file. Each entry comes with the keys of its scenario and its policy."""
    arrays = _Arrays()
    scenarios = {}
    described = []
    for entry, (scenario_key, policy_key) in entries.items():
        scenario = entry.scenario
        scenarios[scenario.label] = {
            "key": scenario_key,
            "settings": scenario.settings,
            "rounds": scenario.rounds.tolist(),
        }
        described.append(
            {name: getattr(entry, name) for name in _PLAIN_FIELDS}
            | {
                "scenario": scenario.label,
                "policy_key": policy_key,
                "root": int(entry.seeds[0]) // RUNS_PER_ROOT,
                "tuning": entry.tuning,
                "role": entry.role,
                "per_run": arrays.add_all(final_measures(entry)),
                "summaries": arrays.add_all(_summaries(entry)),
            }
        )
    members = {
        "index.json": json.dumps({"scenarios": scenarios, "entries": described}).encode(),
        "numbers": arrays.as_bytes(),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            # A ZipInfo has a fixed date, so equal runs give an equal file.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_LZMA)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, buffer.getvalue())


def read_archive(suite: str, track: str) -> list[PublishedEntry]:
    """Return a track's published entries, scenario by scenario."""
    path = archive_path(suite, track)
    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read("index.json"))
            planes = np.frombuffer(archive.read("numbers"), np.uint8).reshape(8, -1)
    except (OSError, zipfile.BadZipFile, lzma.LZMAError) as error:
        raise FMABError(
            f"cannot read the published runs in {path} ({error}): install fmab-gym again"
        ) from error
    numbers = read_only(planes.T.copy().view("<f8").ravel())

    def arrays_at(places: Mapping[str, Any]) -> dict[str, Floats]:
        return {
            name: numbers[start : start + math.prod(shape)].reshape(shape)
            for name, (start, shape) in places.items()
        }

    records = {
        label: ScenarioRecord(label, each["settings"], np.array(each["rounds"]), None)
        for label, each in index["scenarios"].items()
    }
    entries = []
    for each in index["entries"]:
        per_run = arrays_at(each["per_run"])
        entries.append(
            PublishedEntry(
                scenario=records[each["scenario"]],
                seeds=each["root"] * RUNS_PER_ROOT + np.arange(len(per_run["regret"])),
                tuning=TuningFacts.from_json(each["tuning"]),
                role=TrackFacts.from_json(each["role"]),
                scenario_key=index["scenarios"][each["scenario"]]["key"],
                policy_key=each["policy_key"],
                per_run=per_run,
                summaries=arrays_at(each["summaries"]),
                **{name: each[name] for name in _PLAIN_FIELDS},
            )
        )
    return entries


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
    if (rate := entry.asymptotic_rate()) is not None:
        summaries[RATE] = _rounded(rate, _BAND_BITS)
    return summaries


def _rounded(values: Floats, bits: int) -> Floats:
    """Round each number to that many significant bits, so that the rest compress to nothing."""
    fractions, exponents = np.frexp(values)
    rounded: Floats = np.ldexp(np.rint(np.ldexp(fractions, bits)), exponents - bits)
    return rounded


class _Arrays:
    """Arrays laid end to end. One that is already there, as a scenario's gaps are, is kept once."""

    def __init__(self) -> None:
        self._starts: dict[bytes, int] = {}
        self._size = 0

    def add_all(self, arrays: Mapping[str, Floats]) -> dict[str, tuple[int, Sequence[int]]]:
        """Add the arrays, and return the start and the shape of each."""
        places = {}
        for name, array in arrays.items():
            content = array.astype("<f8").tobytes()
            if content not in self._starts:
                self._starts[content] = self._size
                self._size += array.size
            places[name] = self._starts[content], array.shape
        return dict(places)

    def as_bytes(self) -> bytes:
        return np.frombuffer(b"".join(self._starts), np.uint8).reshape(-1, 8).T.tobytes()
