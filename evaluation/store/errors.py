"""Turning the errors of SQLite and the file system into ones that give a cause and a remedy."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import Timeout

from fmab_gym._utils.errors import FMABError

# One of these in an error's name or message means that the file's contents are wrong.
_SIGNS_OF_DAMAGE = ("CORRUPT", "NOTADB", "no such table", "no such column", "decode")
_ERRNOS_WITHOUT_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class StoreError(FMABError):
    """A store cannot be read or written."""


def damage_error(path: Path, cause: str) -> StoreError:
    """Return the error for a store whose contents are wrong."""
    return StoreError(
        f"{path} is damaged ({cause}) and was left untouched: restore it, or use another folder"
    )


@contextmanager
def explaining_errors(path: Path) -> Iterator[None]:
    """Raise a `StoreError` in place of any error from locking, reading or writing this store."""
    try:
        yield
    except Timeout:
        raise StoreError(
            f"another process is writing to {path.parent}: wait, or use another folder"
        ) from None
    except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
        if _is_damage(error):
            raise damage_error(path, str(error)) from error
        raise StoreError(
            f"cannot use {path} ({error}): {_remedy_for(error)}. Finished runs are kept, and the "
            "same command resumes"
        ) from error


def _is_damage(error: Exception) -> bool:
    if isinstance(error, OSError):
        return False
    return any(sign in _name_and_message(error) for sign in _SIGNS_OF_DAMAGE)


def _remedy_for(error: Exception) -> str:
    """Return what to do about an error that has left the store intact."""
    text = _name_and_message(error)
    if "BUSY" in text or "LOCK" in text:
        return "close the program that has it locked, or use a folder on a local disk"
    if getattr(error, "errno", None) in _ERRNOS_WITHOUT_LOCKS:
        return "its file system has no locks, so use a folder on a local disk and copy it later"
    return "free some disk space, or check the folder's permissions"


def _name_and_message(error: Exception) -> str:
    """Return an error's message, after SQLite's name for it, such as SQLITE_BUSY, if it has one."""
    return f"{getattr(error, 'sqlite_errorname', '')} {error}"
