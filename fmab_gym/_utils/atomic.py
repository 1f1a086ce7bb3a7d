"""Writing a file so that a failure leaves the old one whole.

The content goes into a temporary file in the same folder, which is then renamed over the target.
"""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fmab_gym._utils.errors import LockedFileError


def write_atomically(path: Path, content: bytes) -> None:
    """Create or replace a file in one step. If that fails, nothing on the disk has changed."""
    # A symbolic link stays a link, and the file that it points to is replaced.
    target = path.resolve()
    temporary = target.with_name(f".fmab-{uuid.uuid4().hex}")
    try:
        # A rename would succeed even on a read-only file.
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

        with suppress(FileNotFoundError):
            shutil.copymode(target, temporary)
        with explaining_locks(path):
            temporary.replace(target)
    except LockedFileError:
        raise
    except OSError as error:
        # The error should name the user's file, and not the temporary one.
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def require_unlocked(path: Path) -> None:
    """Raise if another program has locked the file, so that long work can fail before it starts."""
    if path.is_file() and os.access(path, os.W_OK):
        with explaining_locks(path):
            path.open("r+b").close()


@contextmanager
def explaining_locks(path: Path) -> Iterator[None]:
    """Turn a `PermissionError`, on a file that is to be replaced, into an error with a remedy.

    Windows gives the same error for a file that is open elsewhere as for a lack of rights, so the
    message cannot be certain of the cause.
    """
    try:
        yield
    except PermissionError as error:
        raise LockedFileError(
            f"cannot replace {path} ({error.strerror}), so it is unchanged. If it is open in "
            "another program, such as Excel or a PDF viewer, close it and repeat the command"
        ) from None
