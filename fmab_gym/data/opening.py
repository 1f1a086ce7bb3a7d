"""Opening a user's file: unpacking it within the size limit, and decoding its text."""

import codecs
import re
import shlex
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, Literal

import webencodings

from fmab_gym._utils import limits, validate
from fmab_gym._utils.errors import FMABError, shortlist
from fmab_gym._utils.specs import parse_value

BLOCK = 2**22
_MEMORY_PER_BYTE = 6
_SAME_FORMAT = {".xlsm": ".xlsx", ".pq": ".parquet", ".parq": ".parquet", ".ndjson": ".jsonl"}
_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".tab", ".txt", ".dat", ".json", ".jsonl")
_BESIDE_THE_TABLE = re.compile(r"(?i)/$|(^|/)(\.|__MACOSX/|readme|licen[sc]e)|\.(md|pdf)$")


def quoted(label: str) -> str:
    """For a shell."""
    return "'" + label.replace("'", "'\\''") + "'"


@dataclass(frozen=True)
class File:
    path: Path
    sheet: Any = None  # a workbook's sheet, an archive's file or a MATLAB variable
    encoding: str | None = None
    options_are: Literal["flags", "pairs"] | None = "flags"  # how its user can settle a doubt
    suffix: str = ""  # of what it unpacks to
    data: bytes = b""
    is_picked: bool = False  # The sheet option was used up to pick this file from an archive.

    def option(self, name: str, value: str) -> str:
        return f",{name}={value}" if self.options_are == "pairs" else f"--{name} {quoted(value)}"

    def chosen(self, what: str, likely: list[str], names: Iterable[str]) -> str:
        if self.sheet is not None:
            return validate.choice(what, str(self.sheet), list(names))
        if not likely:
            raise FMABError(f"{self.path} holds no {what}")
        if len(likely) > 1:
            raise FMABError(
                f"{self.path} has more than one {what} ({shortlist(likely)}): "
                f"{self._how_to_choose(likely)}"
            )
        return likely[0]

    def _how_to_choose(self, names: list[str]) -> str:
        """Return the advice for choosing one of a file's parts, with an example that works."""
        if self.is_picked:
            return "take the file out of the archive, and then choose one"
        if self.options_are != "pairs":
            return f"choose one, as with {self.option('sheet', names[0])}"
        # A pair's value ends at a comma, and one such as 01 is read as a number.
        usable = [name for name in names if "," not in name and str(parse_value(name)) == name]
        if not usable:
            return "give the one that you mean a name of letters only, and then choose it"
        advice = f"choose one, as with {self.option('sheet', usable[0])}"
        if shlex.quote(usable[0]) != usable[0]:
            advice += " (in a shell, inside quotes)"
        return advice

    def text(self) -> str:
        """With no byte-order mark, and with every line ending in a line feed."""
        mend = self._how_to_decode()
        name = str(self.encoding or "UTF-8")
        try:
            codec = webencodings.Encoding(name, codecs.lookup(name))
            text: str = webencodings.decode(self.data, codec, "strict")[0]
        except (ValueError, LookupError, TypeError) as error:
            raise FMABError(f"{self.path} is not {name} text ({error}). {mend}") from error
        if "\0" in text:
            raise FMABError(f"{self.path} is not {name} text, as it has zero bytes. {mend}")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def _how_to_decode(self) -> str:
        """Return the advice for a file that is not text in the encoding that was tried."""
        if not self.options_are:
            return "Save it as UTF-8"
        likely = "on Windows, cp1252 is Western, cp1251 Cyrillic and cp1253 Greek"
        if b"\0" in self.data:
            if self.suffix not in _TEXT_SUFFIXES:
                return f"A {self.suffix} file cannot be read for this option: save it as CSV"
            if 10 * self.data.count(0) < len(self.data):  # In UTF-16, each digit has a zero byte.
                return "Remove its zero bytes, or save it again as CSV in UTF-8"
            likely = "zero bytes suggest utf-16-le or utf-16-be"
        option = self.option("encoding", "NAME")
        return f"Name its encoding with {option} ({likely}), or save it as CSV in UTF-8"


def opened(file: File) -> File:
    """With its data. The name says how it is packed, and what its format is."""
    from pandas.io.common import get_handle, infer_compression

    file = replace(file, path=file.path.expanduser())
    path, name = file.path, PurePath(file.path)
    if not path.is_file():
        raise FMABError(f"{path} is not a file" if path.exists() else f"no such file: {path}")
    check_bytes(path, path.stat().st_size)
    packing = infer_compression(path, "infer")
    with reading(path, "a compressed file" if packing else "a file"):
        if packing == "zip":  # pandas takes no archive with a second file, such as a README
            archive = zipfile.ZipFile(path)
            members = {PurePath(each).name: each for each in archive.namelist()}
            tables = [each for each in archive.namelist() if not _BESIDE_THE_TABLE.search(each)]
            member = members.get(file.sheet, file.sheet)
            picks_a_file = member in archive.namelist() or len(tables) != 1
            member = replace(file, sheet=member if picks_a_file else None).chosen(
                "file", tables, archive.namelist()
            )
            name, data = PurePath(member), _drained(archive.open(member), path)
            file = replace(file, sheet=None, is_picked=True) if picks_a_file else file
        elif packing:
            with get_handle(path, "rb", compression=packing, is_text=False) as handles:
                data = _drained(handles.handle, path)
            name = name.with_suffix("")
        else:
            data = path.read_bytes()
    suffix = _SAME_FORMAT.get(name.suffix.lower(), name.suffix.lower())
    if file.sheet is not None and suffix not in (".xlsx", ".mat"):
        raise FMABError(f"sheet applies only to .xlsx, .zip and .mat files, and {path} is not one")
    return replace(file, suffix=suffix, data=data)


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """The libraries' errors on a damaged file share no base class."""
    try:
        yield
    except (FMABError, MemoryError):
        raise
    except Exception as error:
        raise FMABError(f"cannot read {path} as {what}: {error}") from error


def check_bytes(path: Path, size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise FMABError(
            f"{path} holds {size / 1e9:,.1f} GB or more, "
            f"past the limit of {limits.MAX_FILE_BYTES / 1e9:g} GB"
        )
    limits.check_memory(_MEMORY_PER_BYTE * size, f"reading {path}", "use a smaller file")


def within_limit(path: Path, parts: Iterable[Any]) -> Iterator[Any]:
    """The parts of what a file unpacks to, for as long as their sum is within the limit."""
    size = 0
    for part in parts:
        size += len(part) if isinstance(part, bytes) else part.nbytes
        check_bytes(path, size)
        yield part


def _drained(stream: Any, path: Path) -> bytes:
    with stream:
        return b"".join(within_limit(path, iter(lambda: stream.read(BLOCK), b"")))
