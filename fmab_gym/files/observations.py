"""The `data` option: a table with one observation a row, whose cells are resampled."""

import warnings
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym.arrays import Floats, Ints
from fmab_gym.files.cells import MISSING, NumberReader, clean_labels, natural_order
from fmab_gym.files.columns import file_columns, frame_columns
from fmab_gym.files.grid import open_grid
from fmab_gym.files.json_files import as_frame, read_json
from fmab_gym.problem.sources import Source
from fmab_gym.support import limits, validate
from fmab_gym.support.errors import FMABError, shortlist


def read_observations(
    given: Any,
    agent_column: str = "agent",
    arm_column: str = "arm",
    reward_column: str = "reward",
    min_samples: int | None = None,
    decimal: str | None = None,
    **file_options: Any,
) -> Source:
    """Agents and arms come sorted by label and rewards by value, so row order changes nothing."""
    wanted = {"agent": str(agent_column), "arm": str(arm_column), "reward": str(reward_column)}
    min_samples = None if min_samples is None else validate.whole("min_samples", min_samples)
    name, where, delimiter = "data", "the DataFrame", None
    if isinstance(given, pd.DataFrame):
        chunks = frame_columns(given, wanted, where)
    elif isinstance(given, str | PathLike):
        path = Path(given).expanduser()
        name, where = path.name, str(path)
        if path.suffix.lower() in (".json", ".jsonl"):
            frame = as_frame(read_json(path, file_options.get("encoding")), path)
            chunks = frame_columns(frame.set_axis(range(1, len(frame) + 1)), wanted, where)
        else:
            grid = open_grid(path, **file_options)
            chunks, delimiter = file_columns(grid, wanted, path), grid.delimiter
    else:
        raise FMABError(f"data must be a file or a DataFrame, not {type(given).__name__}")

    agents, arms, rewards = _collect(chunks, wanted, where, NumberReader(decimal, delimiter))
    observed = ~np.isnan(rewards)
    if not observed.any():
        raise FMABError(f"{where} has no row with a reward")
    notes = [*agents.doubts(), *arms.doubts()]
    if skipped := int((~observed).sum()):
        notes.append(f"skipped {skipped:,} row{'s' * (skipped > 1)} with no reward")
    n_agents, n_arms = len(agents.labels), len(arms.labels)
    limits.check_size(n_agents, n_arms)
    cells, rewards = (agents.codes * n_arms + arms.codes)[observed], rewards[observed]
    counts = np.bincount(cells, minlength=n_agents * n_arms).reshape(n_agents, n_arms)

    kept = counts.min(axis=0) >= (min_samples or 1)
    if not kept.any() or (min_samples is None and not kept.all()):
        raise _gap_error(counts, min_samples, agents.labels, arms.labels, where)
    if min_samples is not None:
        notes.append(
            f"dropped {(~kept).sum():,} of {n_arms:,} arms, keeping the {kept.sum():,} with "
            f"at least {min_samples:,} observation{'s' * (min_samples > 1)} at every agent"
        )
    for note in notes:
        warnings.warn(f"{name}: {note}", stacklevel=2)

    used = kept[cells % n_arms]
    samples = _sorted_by_cell(cells[used], rewards[used])
    counts = counts[:, kept]
    starts = np.concatenate([[0], counts.cumsum()])
    means = np.add.reduceat(samples, starts[:-1]) / counts.ravel()
    return Source(
        name,
        means.reshape(counts.shape),
        options={"distribution": "empirical", "noise": _pooled_deviation(samples, means, counts)},
        agent_labels=tuple(agents.labels),
        arm_labels=tuple(label for label, keep in zip(arms.labels, kept, strict=True) if keep),
        samples=samples,
        sample_starts=starts,
        notes=tuple(notes),
    )


class _LabelColumn:
    """A column of labels, kept as a code per row."""

    def __init__(self, role: str) -> None:
        self._role = role
        self._code_of: dict[str, int] = {}
        self._chunks: list[Ints] = []

    def add(self, cells: Any) -> Any:
        """Take a chunk, and return which of its rows have no label."""
        codes, distinct = pd.factorize(cells)
        known = [self._code_of.setdefault(cell, len(self._code_of)) for cell in distinct]
        self._chunks.append(np.array(known, np.int64)[codes])
        return np.array([not cell.strip() for cell in distinct], bool)[codes]

    def finish(self, labelled: Any) -> None:
        """Merge the spellings of each label and sort them. Rows not `labelled` add none."""
        codes, spellings = np.concatenate(self._chunks), list(self._code_of)
        used = np.flatnonzero(np.bincount(codes[labelled], minlength=len(spellings)))
        cleaned = clean_labels(spellings[code] for code in used)
        self.labels = sorted(set(cleaned), key=natural_order)
        position = {label: at for at, label in enumerate(self.labels)}
        recoded = np.zeros(len(spellings), np.int64)
        recoded[used] = [position[label] for label in cleaned]
        self.codes = recoded[codes]

    def doubts(self) -> Iterator[str]:
        for one, other in zip(self.labels, self.labels[1:], strict=False):
            if one.casefold() == other.casefold():
                yield f"{one!r} and {other!r} differ only in case, and count as two {self._role}s"


def _collect(
    chunks: Iterator[pd.DataFrame], wanted: dict[str, str], where: str, numbers: NumberReader
) -> tuple[_LabelColumn, _LabelColumn, Floats]:
    columns = {role: _LabelColumn(role) for role in ("agent", "arm")}
    labelled = []
    for chunk in chunks:

        def place(position: int, role: str = "reward", rows: Any = chunk.index) -> str:
            return f"{where}, row {rows[position]}, column {wanted[role]!r}"

        numbers.add(chunk["reward"].to_numpy(), place)
        blank = {role: column.add(chunk[role].to_numpy()) for role, column in columns.items()}
        for role, mask in blank.items():
            for position in np.flatnonzero(mask).tolist():
                if chunk["reward"].iloc[position].strip().lower() not in MISSING:
                    raise FMABError(f"{place(position, role)}: this reward has no {role}")
        labelled.append(~(blank["agent"] | blank["arm"]))
    for column in columns.values():
        column.finish(np.concatenate(labelled))
    return columns["agent"], columns["arm"], numbers.finish()


def _sorted_by_cell(cells: Ints, rewards: Floats) -> Floats:
    by_value = np.argsort(rewards)
    return rewards[by_value[np.argsort(cells[by_value], kind="stable")]]


def _pooled_deviation(samples: Floats, means: Floats, counts: Ints) -> float | None:
    freedom = len(samples) - len(means)
    residuals = samples - means.repeat(counts.ravel())
    return float(np.sqrt((residuals**2).sum() / freedom)) if freedom else None


def _gap_error(
    counts: Ints, min_samples: int | None, agents: list[str], arms: list[str], where: str
) -> FMABError:
    most = int(counts.min(axis=0).max())
    if most and min_samples is not None:
        return FMABError(
            f"in {where}, no arm has {min_samples:,} observations at every agent: "
            f"lower --min-samples to {most:,} or less"
        )
    patchy = np.flatnonzero(counts.min(axis=0) == 0)
    gaps = "; ".join(
        f"{arms[arm]} at {shortlist((agents[i] for i in np.flatnonzero(counts[:, arm] == 0)), 4)}"
        for arm in patchy[:5]
    )
    mend = (
        "--min-samples K (min_samples) keeps the arms with at least K observations at every agent; "
        f"K=1 keeps {len(arms) - len(patchy):,}"
        if most
        else "No arm is at every agent, so --min-samples cannot help: remove the sparsest agents"
    )
    return FMABError(
        f"in {where}, {len(patchy):,} of {len(arms):,} arms were never observed by some agent: "
        f"{gaps}{'; and more' if len(patchy) > 5 else ''}. {mend}"
    )
