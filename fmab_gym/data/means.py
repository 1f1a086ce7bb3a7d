"""The `means` option: an agents x arms matrix from a file, a DataFrame or an array.

Every form of the option comes through `read_means`. A plain array needs only to be checked, and
pandas is slow to import, so the modules that need pandas are imported only for a file or a table.
"""

import sys
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError
from fmab_gym.arrays import Floats
from fmab_gym.data.gaps import fill_gaps
from fmab_gym.data.notes import Notes
from fmab_gym.data.opening import ARRAY_SUFFIXES, File, unpack_file
from fmab_gym.problem.sources import Source, check_means


def read_means(
    means: Any,
    header: bool | None = None,
    row_labels: bool | None = None,
    transpose: bool | None = None,
    ignore: Any = None,
    ignore_agent: Any = None,
    ignore_arm: Any = None,
    keep: Any = None,
    allows_gaps: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **grid_options: Any,
) -> Source:
    """Return the source of a fixed matrix of means.

    Only a table in a file is searched for lines that are neither agents nor arms. An array or a
    DataFrame is taken as it is, and so is the array in a .npy or .mat file.

    Args:
        means: A path, a pandas table, or anything that NumPy can make an array of.
        header: Whether the first row holds labels. None leaves that to be detected.
        row_labels: Whether the first column holds labels. None leaves that to be detected.
        transpose: Whether the rows are the arms. None takes them as agents, but asks or warns if
            the table's corner says otherwise.
        ignore: The labels to leave out, whether they are agents or arms.
        ignore_agent: The agents to leave out.
        ignore_arm: The arms to leave out.
        keep: The labels to take as they are, whatever they look like.
        allows_gaps: Whether an empty cell is an arm that its agent does not hold, or an error.
        decimal: The decimal mark. None leaves it to be detected.
        sheet: The sheet, archive member or MATLAB variable to read.
        encoding: The encoding of a text file.
        **grid_options: `delimiter` and `skip_rows`, for `open_grid`.
    """
    for option, value in (("header", header), ("row_labels", row_labels), ("transpose", transpose)):
        if value is not None:
            validate.flag(option, value)

    name = "means"
    where = "the DataFrame"
    if isinstance(means, str | PathLike):
        means = unpack_file(File(Path(means), sheet=sheet, encoding=encoding))
        name = means.path.name
        where = str(means.path)
    notes = Notes(name, ignore, ignore_agent, ignore_arm, keep)

    if isinstance(means, File) and means.suffix in ARRAY_SUFFIXES:
        from fmab_gym.data.binary import read_array

        means = read_array(means)

    is_file = isinstance(means, File)
    if not is_file and not _is_table(means):
        means = check_means(means, allows_nan=allows_gaps)
        if not notes.ignores_any:
            return _array_source(means, notes, transpose=bool(transpose))
        # To have lines ignored, an array goes on as a table whose labels are positions.
        if means.ndim > 2:
            raise FMABError("ignore does not apply to a stack of means: slice the array")

    from fmab_gym.data.matrices import load_matrix, matrix_source

    matrix = load_matrix(means, where, header=header, row_labels=row_labels, **grid_options)
    return matrix_source(
        matrix,
        where,
        notes,
        is_file=is_file,
        transpose=transpose,
        allows_gaps=allows_gaps,
        decimal=decimal,
    )


def _is_table(means: Any) -> bool:
    """Return whether this has columns or is a pandas Series, without importing pandas."""
    if hasattr(means, "columns"):
        return True
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(means, pandas.Series)


def _array_source(means: Floats, notes: Notes, transpose: bool) -> Source:
    """Return the source of a matrix, or a stack of them, that `check_means` has passed."""
    if transpose:
        means = np.ascontiguousarray(means.swapaxes(-1, -2))
    filled = fill_gaps(means, notes)
    if transpose:
        limits.check_size(*means.shape[-2:])  # Agents and arms have different limits.

    notes.warn()
    return Source(notes.name, filled.means, observed=filled.observed, notes=tuple(notes.messages))
