"""Opening a user's file: unpacking it within the size limit, and decoding its text.

A reader describes the file that it wants in a `File`, and `unpack_file` returns a copy with the
contents and the format filled in. The name alone says how a file is packed and in what format, so
"trial.csv.gz" is unpacked with gzip and gets the suffix ".csv".
"""

import codecs
import re
import shlex
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any, Literal

import webencodings

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym._utils.specs import parse_value

# A file is unpacked in blocks of this size, and the limit is checked after each.
BLOCK_SIZE = 2**22
# These formats hold a bare array of numbers, with no labels.
ARRAY_SUFFIXES = (".npy", ".mat")

# Reading a table takes about this many bytes of memory for each byte of its file.
_MEMORY_PER_BYTE = 6
# In UTF-16 each digit has a zero byte, so at least one in this many of a table's bytes is zero.
_UTF_16_BYTES_PER_ZERO = 10

_SUFFIX_ALIASES = {".xlsm": ".xlsx", ".pq": ".parquet", ".parq": ".parquet", ".ndjson": ".jsonl"}
_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".tab", ".txt", ".dat", ".json", ".jsonl")

# This finds the members of an archive that only accompany its table.
_NOT_A_TABLE = re.compile(
    r"""
    /$                                        # a folder
    | (^|/) (\.|__MACOSX/|readme|licen[sc]e)  # a hidden file, macOS's metadata or a notice
    | \.(md|pdf)$                             # a document
    """,
    re.IGNORECASE | re.VERBOSE,
)


def quoted(label: str) -> str:
    """Return a label in single quotes, so that advice can be pasted into a shell."""
    escaped = label.replace("'", "'\\''")
    return f"'{escaped}'"


@dataclass(frozen=True)
class File:
    """A user's file, with the options that say how to read it.

    Attributes:
        path: Where the file is.
        sheet: The part that the user chose: a workbook's sheet, an archive's file or a MATLAB
            variable.
        encoding: The encoding that the user named. The default is UTF-8.
        options_are: How the user gives options for this file, which decides how advice is
            written: as "flags" (--sheet 'x'), as "pairs" after the name (,sheet=x), or None if
            the file takes no options.
        suffix: The format of what the file unpacks to, such as ".csv". `unpack_file` sets it.
        data: The unpacked contents. `unpack_file` sets them.
        is_picked_from_archive: Whether the sheet option was used up in picking this file from an
            archive, and so cannot pick a part of it too.
    """

    path: Path
    sheet: Any = None
    encoding: str | None = None
    options_are: Literal["flags", "pairs"] | None = "flags"
    suffix: str = ""
    data: bytes = b""
    is_picked_from_archive: bool = False

    def choose_part(self, kind: str, likely: list[str], names: Iterable[str]) -> str:
        """Return the name of the part to read: the user's choice, or else the only likely one.

        Args:
            kind: What messages call a part, such as "sheet".
            likely: The parts that may hold the table.
            names: All the parts, any of which the user may choose.
        """
        if self.sheet is not None:
            return validate.choice(kind, str(self.sheet), list(names))
        if not likely:
            raise FMABError(f"{self.path} holds no {kind}")
        if len(likely) > 1:
            raise FMABError(
                f"{self.path} has more than one {kind} ({shortlist(likely)}): "
                f"{self._how_to_choose(likely)}"
            )
        return likely[0]

    def text(self) -> str:
        """Return the decoded contents, with no byte-order mark and with line feeds as line ends."""
        name = str(self.encoding or "UTF-8")
        try:
            # A byte-order mark, if there is one, overrides this encoding.
            encoding = webencodings.Encoding(name, codecs.lookup(name))
            text: str = webencodings.decode(self.data, encoding, errors="strict")[0]
        except (ValueError, LookupError, TypeError) as error:
            raise FMABError(
                f"{self.path} is not {name} text ({error}). {self._how_to_decode()}"
            ) from error
        if "\0" in text:
            raise FMABError(
                f"{self.path} is not {name} text, as it has zero bytes. {self._how_to_decode()}"
            )
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def _format_option(self, name: str, value: str) -> str:
        """Return an option as this file's user would type it."""
        if self.options_are == "pairs":
            return f",{name}={value}"
        return f"--{name} {quoted(value)}"

    def _how_to_choose(self, names: list[str]) -> str:
        """Return the advice for choosing one of a file's parts, with an example that works."""
        if self.is_picked_from_archive:
            return "take the file out of the archive, and then choose one"
        if self.options_are != "pairs":
            return f"choose one, as with {self._format_option('sheet', names[0])}"

        # A pair's value ends at a comma, and one such as 01 is read as a number.
        usable = [name for name in names if "," not in name and str(parse_value(name)) == name]
        if not usable:
            return "give the one that you mean a name of letters only, and then choose it"
        advice = f"choose one, as with {self._format_option('sheet', usable[0])}"
        if shlex.quote(usable[0]) != usable[0]:
            advice += " (in a shell, inside quotes)"
        return advice

    def _how_to_decode(self) -> str:
        """Return the advice for a file that is not text in the encoding that was tried."""
        if not self.options_are:
            return "Save it as UTF-8"

        hint = "on Windows, cp1252 is Western, cp1251 Cyrillic and cp1253 Greek"
        if b"\0" in self.data:
            if self.suffix not in _TEXT_SUFFIXES:
                return f"A {self.suffix} file cannot be read for this option: save it as CSV"
            if _UTF_16_BYTES_PER_ZERO * self.data.count(0) < len(self.data):
                return "Remove its zero bytes, or save it again as CSV in UTF-8"
            hint = "zero bytes suggest utf-16-le or utf-16-be"
        option = self._format_option("encoding", "NAME")
        return f"Name its encoding with {option} ({hint}), or save it as CSV in UTF-8"


def unpack_file(file: File) -> File:
    """Return a copy of `file` with its unpacked `data`, and the `suffix` of their format."""
    from pandas.io.common import get_handle, infer_compression

    path = file.path.expanduser()
    if not path.is_file():
        raise FMABError(f"{path} is not a file" if path.exists() else f"no such file: {path}")
    check_bytes(path, path.stat().st_size)
    file = replace(file, path=path)

    compression = infer_compression(path, "infer")
    with reading(path, "a compressed file" if compression else "a file"):
        if compression == "zip":
            # pandas refuses an archive with a second file, such as a README.
            file = _with_zip_member(file)
        elif compression:
            with get_handle(path, "rb", compression=compression, is_text=False) as handles:
                data = _read_within_limit(handles.handle, path)
            file = replace(file, suffix=_format_of(path.with_suffix("")), data=data)
        else:
            file = replace(file, suffix=_format_of(path), data=path.read_bytes())

    if file.sheet is not None and file.suffix not in (".xlsx", ".mat"):
        raise FMABError(f"sheet applies only to .xlsx, .zip and .mat files, and {path} is not one")
    return file


def _with_zip_member(file: File) -> File:
    """Return a copy of `file` with the contents of the table in its zip archive.

    The sheet option picks a member, by its full name or by the last part of that. But if it names
    none and the archive has only one table, it is left to pick a sheet of that table.
    """
    archive = zipfile.ZipFile(file.path)
    members = archive.namelist()
    tables = [member for member in members if not _NOT_A_TABLE.search(member)]
    member_by_last_part = {PurePath(member).name: member for member in members}
    requested = member_by_last_part.get(file.sheet, file.sheet)

    if requested in members or len(tables) != 1:
        member = replace(file, sheet=requested).choose_part("file", tables, members)
        file = replace(file, sheet=None, is_picked_from_archive=True)
    else:
        member = tables[0]

    data = _read_within_limit(archive.open(member), file.path)
    return replace(file, suffix=_format_of(PurePath(member)), data=data)


def _format_of(name: PurePath) -> str:
    """Return the usual suffix of the format that a file's name states."""
    suffix = name.suffix.lower()
    return _SUFFIX_ALIASES.get(suffix, suffix)


@contextmanager
def reading(path: Path, format_name: str) -> Iterator[None]:
    """Turn any error in the block into an `FMABError` that names the file and its format.

    This catches so widely because the libraries' errors for a damaged file share no base class.
    """
    try:
        yield
    except (FMABError, MemoryError):
        raise
    except Exception as error:
        raise FMABError(f"cannot read {path} as {format_name}: {error}") from error


def check_bytes(path: Path, size: int) -> None:
    """Raise if a file of `size` bytes is past the limit, or too large for the free memory."""
    if size > limits.MAX_FILE_BYTES:
        raise FMABError(
            f"{path} holds {size / 1e9:,.1f} GB or more, "
            f"past the limit of {limits.MAX_FILE_BYTES / 1e9:g} GB"
        )
    limits.check_memory(_MEMORY_PER_BYTE * size, f"reading {path}", "use a smaller file")


def within_limit(path: Path, parts: Iterable[Any]) -> Iterator[Any]:
    """Yield the parts that a file unpacks to, and raise once their total size is too large.

    A part is either bytes or an Arrow batch.
    """
    size = 0
    for part in parts:
        size += len(part) if isinstance(part, bytes) else part.nbytes
        check_bytes(path, size)
        yield part


def _read_within_limit(stream: Any, path: Path) -> bytes:
    """Read a stream to its end and close it. Raise as soon as it has given too many bytes."""
    with stream:
        blocks = iter(partial(stream.read, BLOCK_SIZE), b"")
        return b"".join(within_limit(path, blocks))
