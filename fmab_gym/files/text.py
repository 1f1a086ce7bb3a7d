"""Opening a user's file: its size, its encoding and its line ends."""

import codecs
from pathlib import Path

from fmab_gym.support import limits
from fmab_gym.support.errors import FMABError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_MEMORY_PER_BYTE = 6


def check_file(path: Path) -> None:
    if not path.is_file():
        raise FMABError(f"{path} is not a file" if path.exists() else f"no such file: {path}")
    check_bytes(path, path.stat().st_size)


def check_bytes(path: Path, size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise FMABError(
            f"{path} holds {size / 1e9:,.1f} GB, "
            f"past the limit of {limits.MAX_FILE_BYTES / 1e9:g} GB"
        )
    limits.check_memory(_MEMORY_PER_BYTE * size, f"reading {path}", "use a smaller file")


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, with no byte-order mark and with every line ending in a line feed."""
    check_file(path)
    try:
        raw = path.read_bytes()
        text = raw.decode(encoding) if encoding else _decode(raw)
    except OSError as error:
        raise FMABError(f"cannot read {path}: {error.strerror}") from error
    except (UnicodeError, LookupError) as error:
        raise FMABError(
            f"cannot decode {path} ({error}): is it text? If so, give --encoding"
        ) from error
    if "\0" in text:
        raise FMABError(f"{path} is not a text file: save it as CSV. Pickles are never opened")
    text = text.lstrip("\ufeff").rstrip("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _decode(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return raw.decode(encoding)
    start = raw[:200]
    for half, encoding in ((start[1::2], "utf-16-le"), (start[::2], "utf-16-be")):
        if half.count(0) > 0.8 * len(half):
            return raw.decode(encoding)
    try:
        return raw.decode("utf-8")
    except UnicodeDecodeError:
        return raw.decode("cp1252")
