"""Reading Excel, NumPy, Parquet, Stata and MATLAB files.

None of these readers unpickles anything. Where a format is compressed, the size of what it unpacks
to is checked, so that a small file cannot fill the memory.
"""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from fmab_gym._utils.errors import FMABError
from fmab_gym._utils.lazy import require_extra
from fmab_gym.arrays import Array
from fmab_gym.data.casting import as_cells
from fmab_gym.data.cells import is_number
from fmab_gym.data.opening import BLOCK_SIZE, File, check_bytes, reading, within_limit

# These are NumPy's kinds of booleans, signed and unsigned integers, and floats.
_NUMERIC_KINDS = "biuf"

# A MATLAB 5 file has a header, whose last two bytes show the byte order, and then its elements.
# Each element starts with a tag of two 32-bit integers, which are its type and its size in bytes.
_MATLAB_HEADER_BYTES = 128
_MATLAB_BYTE_ORDERS = {b"IM": "<", b"MI": ">"}
_MATLAB_TAG_BYTES = 8
_MATLAB_COMPRESSED_TYPE = 15


def read_sheet(file: File) -> pd.DataFrame:
    """Return the cells of the workbook's chosen or only likely sheet, with rows numbered from 1.

    This uses openpyxl directly, since pandas shows neither which sheets are hidden nor which
    error, such as #N/A, a cell holds.
    """
    require_extra("excel", "openpyxl")
    from openpyxl import load_workbook

    sheets = {}
    visible = []
    with reading(file.path, "an Excel workbook"):
        parts = zipfile.ZipFile(io.BytesIO(file.data)).infolist()
        check_bytes(file.path, sum(part.file_size for part in parts))

        for sheet in load_workbook(io.BytesIO(file.data), read_only=True, data_only=True):
            sheet.reset_dimensions()  # Some programs write the dimensions wrongly.
            padded_columns = list(zip_longest(*sheet.values))
            cells = pd.DataFrame(padded_columns, dtype=object).T
            if not cells.notna().any(axis=None):
                continue
            sheets[sheet.title] = as_cells(cells.to_numpy().ravel()).reshape(cells.shape)
            if sheet.sheet_state == "visible":
                visible.append(sheet.title)

    # A sheet with no numbers is likely to hold only notes.
    with_numbers = [name for name in visible if _has_number(sheets[name])]
    likely = with_numbers if with_numbers else visible
    chosen = sheets[file.choose_part("sheet", likely, sheets)]
    return pd.DataFrame(chosen, index=range(1, len(chosen) + 1), dtype=object)


def _has_number(cells: Array) -> bool:
    return any(is_number(str(cell)) for cell in cells.flat)


def read_array(file: File) -> Array:
    """Return the array of numbers in a .npy or .mat file."""
    if file.suffix == ".mat":
        return _matlab_matrix(file)

    with reading(file.path, "an array of numbers (pickles are never opened)"):
        array: Array = np.lib.format.read_array(io.BytesIO(file.data), allow_pickle=False)
    if array.dtype.kind not in _NUMERIC_KINDS:
        raise FMABError(f"{file.path} must hold numbers, not {array.dtype}")
    return array


def parquet_frame(file: File) -> pd.DataFrame:
    """Return a Parquet file's table, without its nested columns."""
    require_extra("parquet", "pyarrow")
    import pyarrow
    from pyarrow.parquet import ParquetFile

    with reading(file.path, "a Parquet file"):
        metadata = ParquetFile(pyarrow.BufferReader(file.data)).metadata
        row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        check_bytes(file.path, sum(group.total_byte_size for group in row_groups))

        as_dictionaries = _dictionary_columns(metadata, row_groups)
        parquet = ParquetFile(pyarrow.BufferReader(file.data), read_dictionary=as_dictionaries)
        stored_schema = parquet.schema_arrow
        flat_fields = [field for field in stored_schema if not pyarrow.types.is_nested(field.type)]

        rows_per_batch = 1 + BLOCK_SIZE // metadata.num_columns
        flat_names = [field.name for field in flat_fields]
        batches = parquet.iter_batches(rows_per_batch, columns=flat_names)
        schema = pyarrow.schema(flat_fields, stored_schema.metadata)
        table = pyarrow.Table.from_batches(within_limit(file.path, batches), schema)
        return table.to_pandas()


def _dictionary_columns(metadata: Any, row_groups: list[Any]) -> list[str]:
    """Return the names of a Parquet file's text columns that can be read as dictionaries.

    A dictionary holds a long label only once, however many rows repeat it. Arrow cannot read a
    column with a delta encoding in that way.
    """
    names = []
    for position, column in enumerate(metadata.schema):
        if column.physical_type != "BYTE_ARRAY":
            continue
        if not any("DELTA" in str(group.column(position).encodings) for group in row_groups):
            names.append(column.path)
    return names


def stata_frame(file: File) -> pd.DataFrame:
    """Return a Stata file's table, with numbers in place of their value labels."""
    with reading(file.path, "a Stata file"):
        return pd.read_stata(io.BytesIO(file.data), convert_categoricals=False)


def with_value_labels(file: File, numbers: pd.Series) -> pd.Series:
    """Return a column of a Stata file with its value labels, as Stata shows it.

    If two of its values have the same label, the numbers are returned as they are.
    """
    try:
        labelled = pd.read_stata(io.BytesIO(file.data), columns=[numbers.name])
    except ValueError:
        return numbers
    return labelled.iloc[:, 0].astype(object).set_axis(numbers.index)


def matlab_frame(file: File) -> pd.DataFrame:
    """Return the long table in a MATLAB file.

    Its columns are the longest vectors among the fields of a struct or, if the file has no struct,
    among its variables. An array of structs has a row in each.
    """
    variables = _matlab_variables(file, simplify_cells=True)
    structs = [name for name, value in variables.items() if _is_struct(value)]
    if structs:
        struct_value = variables[file.choose_part("struct", likely=structs, names=structs)]
        if isinstance(struct_value, list):
            return pd.DataFrame(struct_value)
        variables = struct_value

    vectors = {name: value for name, value in variables.items() if np.ndim(value) == 1}
    if not vectors:
        raise FMABError(
            f"{file.path} has no vectors for the columns. Save a MATLAB table with writetable; "
            "a matrix of means goes in --means"
        )
    n_rows = max(map(len, vectors.values()))
    return pd.DataFrame({name: vector for name, vector in vectors.items() if len(vector) == n_rows})


def _is_struct(value: Any) -> bool:
    """Return whether a MATLAB variable is a struct, which SciPy makes a dict, or a list of them."""
    if isinstance(value, list) and value:
        return isinstance(value[0], dict)
    return isinstance(value, dict)


def _matlab_matrix(file: File) -> Array:
    """Return the chosen or only likely matrix of numbers in a MATLAB file."""
    arrays = {}
    for name, value in _matlab_variables(file, simplify_cells=False).items():
        if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC_KINDS and value.ndim == 2:
            arrays[name] = value

    # MATLAB stores scalars and vectors with two dimensions too, so true matrices are preferred.
    matrices = [name for name, array in arrays.items() if min(array.shape) > 1]
    likely = matrices if matrices else list(arrays)
    return arrays[file.choose_part("matrix of numbers", likely, arrays)]


def _matlab_variables(file: File, simplify_cells: bool) -> dict[str, Any]:
    """Return a MATLAB file's variables by name. `simplify_cells` is SciPy's option."""
    from scipy.io import loadmat

    with reading(file.path, "a MATLAB file, saved with -v7 or earlier"):
        # SciPy sets no limit on what it unpacks, so the file is first unpacked just to measure it.
        for _ in within_limit(file.path, _decompressed_blocks(file.data)):
            pass
        variables = loadmat(io.BytesIO(file.data), simplify_cells=simplify_cells)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _decompressed_blocks(data: bytes) -> Iterator[bytes]:
    """Yield what a MATLAB 5 file's compressed variables unpack to, a block at a time."""
    byte_order = _MATLAB_BYTE_ORDERS.get(data[_MATLAB_HEADER_BYTES - 2 : _MATLAB_HEADER_BYTES])
    if byte_order is None:
        return

    offset = _MATLAB_HEADER_BYTES
    while offset + _MATLAB_TAG_BYTES <= len(data):
        element_type, size = struct.unpack_from(f"{byte_order}II", data, offset)
        start = offset + _MATLAB_TAG_BYTES
        offset = start + size
        if element_type != _MATLAB_COMPRESSED_TYPE:
            continue

        decompressor = zlib.decompressobj()
        compressed = data[start:offset]
        while block := decompressor.decompress(compressed, BLOCK_SIZE):
            compressed = decompressor.unconsumed_tail
            yield block
