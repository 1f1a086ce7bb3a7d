"""The `data` option: a table with a row for each observation, or for each group of them."""

from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import listed
from fmab_gym.data import aggregates, binary, selecting
from fmab_gym.data.cells import NumberReader, is_text
from fmab_gym.data.columns import Chunk, Wanted, file_columns, frame_columns, stacked
from fmab_gym.data.gaps import with_gaps
from fmab_gym.data.grid import open_grid
from fmab_gym.data.json_files import JSON, as_frame, read_json
from fmab_gym.data.notes import AGENTS, ARMS, ROLES, Notes
from fmab_gym.data.opening import File, opened
from fmab_gym.data.outcomes import ValueColumn
from fmab_gym.data.rows import collect
from fmab_gym.problem.sources import Source

_FRAME_READERS: dict[str, Callable[[File], pd.DataFrame]] = {
    ".parquet": binary.parquet_frame,
    ".dta": binary.stata_frame,
    ".mat": binary.matlab_frame,
    **dict.fromkeys(JSON, lambda file: as_frame(read_json(file), file.path)),
}


def read_observations(
    given: Any,
    success: Any = None,
    min_samples: int | None = None,
    max_agents: int | None = None,
    ignore: Any = None,
    ignore_agent: Any = None,
    ignore_arm: Any = None,
    keep: Any = None,
    allows_gaps: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Source:
    """Agents and arms come sorted by label and rewards by value, so row order changes nothing."""
    named = {
        key.removesuffix("_column"): list(map(str, listed(options.pop(key))))
        for key in list(options)
        if key.endswith("_column")
    }
    roles = aggregates.value_roles(named.keys() - set(ROLES))
    wanted = {role: named.get(role) or [role] for role in (*ROLES, *roles)}
    lengths = {len(wanted[role]) for role in roles}
    if is_wide := lengths != {1}:
        del wanted["arm"]
        if "arm" in named or len(lengths) > 1:
            flags = " and ".join(f"--{role}-column" for role in roles)
            raise FMABError(
                f"for a table with columns for each arm, give {flags} once for each arm, in the "
                "same order, and no --arm-column"
            )
    if success is not None and roles != ["reward"]:
        raise FMABError("success names an outcome in reward_column, and this table has none")
    min_samples = None if min_samples is None else validate.whole("min_samples", min_samples)
    max_agents = None if max_agents is None else validate.whole("max_agents", max_agents)

    if is_frame := isinstance(given, pd.DataFrame):
        name, where = "data", "the DataFrame"
        chunks, delimiter = frame_columns(given, wanted, where), None
    elif isinstance(given, str | PathLike):
        path = Path(given).expanduser()
        name, where = path.name, str(path)
        chunks, delimiter = _columns_of(
            opened(File(path, sheet, encoding)), wanted, success, **options
        )
    else:
        raise FMABError(f"data must be a file or a DataFrame, not {type(given).__name__}")
    notes = Notes(name, ignore, ignore_agent, ignore_arm, keep)
    columns = {}
    for role in roles:
        numbers = NumberReader(decimal, delimiter, counts=role in ("successes", "trials", "count"))
        columns[role] = ValueColumn(numbers, success, role)
    rows = collect(stacked(chunks, notes) if is_wide else chunks, columns, where, notes)
    for axis in () if is_frame else (AGENTS, ARMS):  # a DataFrame is taken as it is given
        rows = selecting.join_case_twins(rows, axis, notes)
    rows = aggregates.usable(rows, where, notes)
    if not is_frame:
        rows = selecting.without_summaries(rows, notes)
    if max_agents is not None:
        rows = selecting.with_most_data(rows, max_agents, notes)
    if allows_gaps:
        rows = selecting.with_full_cells(rows, min_samples or 1, where, notes)
    else:
        rows = selecting.with_complete_arms(rows, min_samples, max_agents is not None, where, notes)
    means, fields = aggregates.rewards_of(rows, notes)
    has_sizes = bool(rows.values.keys() & {"reward", "count"})
    return Source(
        name,
        **with_gaps(means, notes),
        agent_labels=tuple(rows.sides[0].labels),
        arm_labels=tuple(rows.sides[1].labels),
        sizes=rows.observations().sum(axis=1) if has_sizes else None,
        **fields,
        **notes.finish(),
    )


def _columns_of(
    file: File, wanted: Wanted, success: Any, **grid_options: Any
) -> tuple[Iterator[Chunk], str | None]:
    """The columns, and the delimiter."""
    if file.suffix == ".npy":
        raise FMABError(
            f"{file.path} is an array with no names for its columns: give it as --means"
        )
    if file.suffix not in _FRAME_READERS:
        grid = open_grid(file, **grid_options)
        return file_columns(grid, wanted, file.path), grid.delimiter
    frame = _FRAME_READERS[file.suffix](file)
    if not any(frame.index.names):
        frame.index = pd.RangeIndex(1, len(frame) + 1)
    (chunk,) = frame_columns(frame, wanted, str(file.path))
    for role in chunk if file.suffix == ".dta" else ():
        chunk[role] = [_stata_column(file, role, numbers, success) for numbers in chunk[role]]
    return iter([chunk]), None


def _stata_column(file: File, role: str, numbers: pd.Series, success: Any) -> pd.Series:
    """Value labels name agents, arms and two outcomes. Anywhere else the numbers count."""
    if role in ROLES or (role == "reward" and success is not None and is_text(str(success))):
        return binary.with_value_labels(file, numbers)
    codes = set(numbers.dropna().unique())
    if role == "reward" and success is None and len(codes) == 2 and codes != {0, 1}:
        named = binary.with_value_labels(file, numbers)  # such as 1 for yes and 2 for no
        return named if all(isinstance(each, str) for each in named.dropna()) else numbers
    return numbers
