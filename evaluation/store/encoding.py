"""Turning a run into the values that a store's rows hold, and back.

Arrays are stored as zlib-compressed little-endian float64. A run's main array holds each measure's
curve in turn, then each agent's regret, and then the sorted global gaps. The scenario's record
gives the lengths of those parts, so a run cannot be decoded without it.
"""

import json
import zlib
from typing import NamedTuple

import numpy as np

from evaluation.results.entry import Entry, ScenarioRecord
from evaluation.results.run import MEASURES, Run
from fmab_gym.arrays import Floats

_FLOAT_TYPE = "<f8"


class StoredRun(NamedTuple):
    """One run as the tables `runs`, `measures` and `curves` hold it.

    Attributes:
        seed: The run's seed.
        regret: Its final regret, which can be read without decoding anything.
        data: Its main array, compressed.
        finals: The measures that have no curve. The user's own are under their keys.
        more_names: The names of its further curves, in JSON. It is None before format 3.
        more_data: Those curves, compressed. It is None before format 3.
    """

    seed: int
    regret: float
    data: bytes
    finals: dict[str, float]
    more_names: str | None
    more_data: bytes | None


def encode_run(run: Run, entry: Entry) -> StoredRun:
    """Return one of an entry's runs in the form in which it is stored."""
    curves = run.curve.T[: _count_stored_curves(entry.scenario)]
    values = np.concatenate([curves.ravel(), run.agent_regret, run.global_gaps])
    more_curves = np.array(list(run.more_curves.values()))
    finals = {entry.measure_keys.get(name, name): value for name, value in run.finals.items()}
    # Adding 0 turns -0.0 into 0.0, as SQLite would after the row's checksum had been computed.
    regret = float(run.curve[-1, 0]) + 0.0
    return StoredRun(
        seed=run.seed,
        regret=regret,
        data=_compress(values),
        finals=finals,
        more_names=json.dumps(list(run.more_curves)),
        more_data=_compress(more_curves),
    )


def decode_run(stored: StoredRun, scenario: ScenarioRecord) -> Run:
    """Return a stored run with all its measures. The user's own stay under their keys."""
    n_checkpoints = len(scenario.rounds)
    curves_end = n_checkpoints * _count_stored_curves(scenario)
    agents_end = curves_end + scenario.settings["n_agents"]
    curves, agent_regret, global_gaps = np.split(_decompress(stored.data), [curves_end, agents_end])

    # `np.resize` starts again from the beginning if it runs out of values. So where the dynamic
    # regret was not stored, it becomes a copy of the first curve, which is the static regret.
    curve = np.resize(curves, (len(MEASURES), n_checkpoints)).T

    # Format 1 did not store this measure. It had no liars, so every agent counts.
    finals = {"worst_agent_regret": float(agent_regret.max())} | stored.finals

    more_curves = {}
    if stored.more_names and stored.more_data:
        names = json.loads(stored.more_names)
        rows = _decompress(stored.more_data).reshape(-1, n_checkpoints)
        more_curves = dict(zip(names, rows, strict=True))
    return Run(stored.seed, curve, agent_regret, global_gaps, finals, more_curves)


def decode_for_entry(stored: StoredRun, entry: Entry) -> Run:
    """Return a stored run with only the measures that the entry has, under the entry's names."""
    run = decode_run(stored, entry.scenario)
    finals = {}
    for name in entry.finals:
        key = entry.measure_keys.get(name, name)
        if key in run.finals:
            finals[name] = run.finals[key]
    return run._replace(finals=finals)


def _count_stored_curves(scenario: ScenarioRecord) -> int:
    """Return how many of the MEASURES have their curves stored.

    The last is the dynamic regret, which differs from the static one only if the means change.
    """
    return len(MEASURES) if scenario.changes else len(MEASURES) - 1


def _compress(values: Floats) -> bytes:
    return zlib.compress(values.astype(_FLOAT_TYPE).tobytes(), level=1)


def _decompress(data: bytes) -> Floats:
    return np.frombuffer(zlib.decompress(data), _FLOAT_TYPE)
