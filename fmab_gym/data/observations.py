"""The `data` option: a long table, with a row for each observation or for each group of them."""

from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fmab_gym._utils import validate
from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.specs import as_list
from fmab_gym.data import aggregates, binary, selecting
from fmab_gym.data.cells import is_text
from fmab_gym.data.collecting import collect_rows
from fmab_gym.data.columns import Chunk, Wanted, frame_columns, grid_columns, wide_to_long
from fmab_gym.data.gaps import fill_gaps
from fmab_gym.data.grid import open_grid
from fmab_gym.data.json_files import JSON_SUFFIXES, json_frame
from fmab_gym.data.notes import AGENTS, ARMS, ROLES, Notes
from fmab_gym.data.number_reader import NumberReader
from fmab_gym.data.opening import File, unpack_file
from fmab_gym.data.outcomes import ValueColumn
from fmab_gym.data.rows import Rows
from fmab_gym.problem.sources import Source, check_means

# These formats are read whole, as a DataFrame. Any other is read as a grid.
_FRAME_READERS: dict[str, Callable[[File], pd.DataFrame]] = {
    ".parquet": binary.parquet_frame,
    ".dta": binary.stata_frame,
    ".mat": binary.matlab_frame,
    **dict.fromkeys(JSON_SUFFIXES, json_frame),
}
_COUNTING_ROLES = ("successes", "trials", "count")


class _Table(NamedTuple):
    """A long table that is ready to be read.

    Attributes:
        name: What notes call it.
        where: How errors refer to it.
        chunks: Its wanted columns, a few rows at a time.
        delimiter: The file's delimiter, or None if the table is not delimited text.
    """

    name: str
    where: str
    chunks: Iterator[Chunk]
    delimiter: str | None = None


def read_observations(
    data: Any,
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
    """Return the source of a long table.

    Agents and arms come sorted by label, and rewards by value, so the order of the rows changes
    nothing. Only a file is searched for summaries and for labels that differ only in case. A
    DataFrame is taken as it is.

    Args:
        data: A path or a DataFrame.
        success: The good one of the two outcomes in the column of rewards.
        min_samples: The fewest observations that a cell needs.
        max_agents: How many agents to keep, of those with the most observations.
        ignore: The labels to leave out, whether they are agents or arms.
        ignore_agent: The agents to leave out.
        ignore_arm: The arms to leave out.
        keep: The labels to take as they are, whatever they look like.
        allows_gaps: Whether a cell with too few observations is an arm that its agent does not
            hold. If not, it is an error, or with `min_samples` its arm is dropped.
        decimal: The decimal mark. None leaves it to be detected.
        sheet: The sheet, archive member or MATLAB variable to read.
        encoding: The encoding of a text file.
        **options: The columns' names, as `agent_column` and the like, and `delimiter` and
            `skip_rows` for `open_grid`.
    """
    column_options = {key: value for key, value in options.items() if key.endswith("_column")}
    grid_options = {key: value for key, value in options.items() if key not in column_options}
    wanted = _wanted_columns(column_options)
    value_roles = [role for role in wanted if role not in ROLES]
    if success is not None and value_roles != ["reward"]:
        raise FMABError(
            "success names an outcome in reward_column, and this table has none: leave success out"
        )
    if min_samples is not None:
        min_samples = validate.whole("min_samples", min_samples)
    if max_agents is not None:
        max_agents = validate.whole("max_agents", max_agents)

    is_file = isinstance(data, str | PathLike)
    if is_file:
        file = unpack_file(File(Path(data), sheet=sheet, encoding=encoding))
        table = _file_table(file, wanted, success, **grid_options)
    elif isinstance(data, pd.DataFrame):
        table = _Table("data", "the DataFrame", frame_columns(data, wanted, "the DataFrame"))
    else:
        raise FMABError(f"data must be a file or a DataFrame, not {type(data).__name__}")
    where = table.where
    notes = Notes(table.name, ignore, ignore_agent, ignore_arm, keep)

    value_columns = {}
    for role in value_roles:
        numbers = NumberReader(decimal, table.delimiter, are_counts=role in _COUNTING_ROLES)
        value_columns[role] = ValueColumn(numbers, success, role)
    chunks = table.chunks if "arm" in wanted else wide_to_long(table.chunks, notes)
    rows = collect_rows(chunks, value_columns, where, notes)

    if is_file:
        rows = selecting.join_case_variants(rows, AGENTS, notes)
        rows = selecting.join_case_variants(rows, ARMS, notes)
    rows = aggregates.usable_rows(rows, where, notes)
    if is_file:
        rows = selecting.without_summaries(rows, notes)

    if max_agents is not None:
        rows = selecting.with_largest_agents(rows, max_agents, notes)
    if allows_gaps:
        rows = selecting.with_full_cells(rows, min_samples or 1, where, notes)
    else:
        has_max_agents = max_agents is not None
        rows = selecting.with_complete_arms(rows, min_samples, has_max_agents, where, notes)
    return _as_source(rows, notes)


def _wanted_columns(column_options: dict[str, Any]) -> Wanted:
    """Return the names of the columns to read, by role. A wide table has no role "arm".

    A role that is needed and was not named is read from the column that has the role's own name.
    """
    named = {}
    for option, names in column_options.items():
        named[option.removesuffix("_column")] = [str(name) for name in as_list(names)]
    value_roles = aggregates.value_roles(named.keys() - set(ROLES))
    wanted = {role: named.get(role) or [role] for role in (*ROLES, *value_roles)}

    # In a wide table, each kind of value has a column for each arm.
    n_columns = [len(wanted[role]) for role in value_roles]
    if max(n_columns) > 1:
        if "arm" in named or min(n_columns) != max(n_columns):
            flags = " and ".join(f"--{role}-column" for role in value_roles)
            raise FMABError(
                f"for a table with columns for each arm, give {flags} once for each arm, in the "
                "same order, and no --arm-column"
            )
        del wanted["arm"]
    return wanted


def _file_table(file: File, wanted: Wanted, success: Any, **grid_options: Any) -> _Table:
    """Return the wanted columns of an opened file, in the way that suits its format."""
    name = file.path.name
    where = str(file.path)
    if file.suffix == ".npy":
        raise FMABError(f"{where} is an array with no names for its columns: give it as --means")
    if file.suffix not in _FRAME_READERS:
        grid = open_grid(file, **grid_options)
        return _Table(name, where, grid_columns(grid, wanted, file.path), grid.delimiter)

    frame = _FRAME_READERS[file.suffix](file)
    if not any(frame.index.names):
        frame.index = pd.RangeIndex(1, len(frame) + 1)  # Errors count a file's rows from 1.
    (chunk,) = frame_columns(frame, wanted, where)
    if file.suffix == ".dta":
        for role, columns in chunk.items():
            chunk[role] = [_stata_column(file, role, numbers, success) for numbers in columns]
    return _Table(name, where, iter([chunk]))


def _stata_column(file: File, role: str, numbers: pd.Series, success: Any) -> pd.Series:
    """Return a Stata column with its value labels if they name agents, arms or two outcomes.

    Anywhere else it is the numbers that count, and they are returned as they are.
    """
    if role in ROLES:
        return binary.with_value_labels(file, numbers)
    if role != "reward":
        return numbers
    if success is not None:
        return binary.with_value_labels(file, numbers) if is_text(str(success)) else numbers

    # Two codes other than 0 and 1 may be outcomes, such as 1 for yes and 2 for no.
    codes = set(numbers.dropna().unique())
    if len(codes) == 2 and codes != {0, 1}:
        labelled = binary.with_value_labels(file, numbers)
        if all(isinstance(value, str) for value in labelled.dropna()):
            return labelled
    return numbers


def _as_source(rows: Rows, notes: Notes) -> Source:
    """Return the source of the rows that take part, and show the notes."""
    rewards = aggregates.rewards_of(rows, notes)
    filled = fill_gaps(rewards.means, notes)
    means = check_means(filled.means)

    sizes = None
    if "reward" in rows.values or "count" in rows.values:
        sizes = rows.observation_counts().sum(axis=1)

    notes.warn()
    return Source(
        notes.name,
        means,
        options=rewards.options,
        agent_labels=tuple(rows.agents.labels),
        arm_labels=tuple(rows.arms.labels),
        samples=rewards.samples,
        sample_starts=rewards.sample_starts,
        deviations=rewards.deviations,
        sizes=sizes,
        observed=filled.observed,
        left_out=tuple(notes.left_out),
        notes=tuple(notes.messages),
    )
