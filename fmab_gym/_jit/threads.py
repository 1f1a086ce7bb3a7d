"""Running compiled code away from the main thread, which alone can hear Ctrl-C."""

import atexit
import ctypes
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from numba.core.compiler_lock import global_compiler_lock

Result = TypeVar("Result")

# A thread that has been told to stop does so when it next returns to Python. A user's compiled code
# may loop for ever, so the wait for that has a limit, in seconds.
_LONGEST_WAIT = 30.0
_LONGEST_WAIT_AFTER_CTRL_C = 1.0

# A thread that outlasts the wait may be compiling, and to exit in mid-compile could crash.
atexit.register(global_compiler_lock.acquire)


class Background:
    """Starts threads, and waits for them to end."""

    def __init__(self) -> None:
        self.threads: list[threading.Thread] = []

    def start(self, work: Callable[[], Result]) -> "Future[Result]":
        """Call `work` on a new thread, and return the future of its result."""
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        thread = threading.Thread(target=run, daemon=True)
        self.threads = [each for each in self.threads if each.is_alive()]
        thread.start()
        self.threads.append(thread)
        return future

    def join(self, seconds: float) -> None:
        """Wait until all the threads have ended, or this many seconds have passed."""
        deadline = time.monotonic() + seconds
        for thread in self.threads:
            while thread.is_alive() and time.monotonic() < deadline:
                thread.join(0.2)  # On Windows, Ctrl-C is heard only between such waits.


@contextmanager
def background_threads() -> Iterator[Background]:
    """Give a way to start threads, and wait for them on leaving, after an error too.

    Python can abort if it exits while a thread is in compiled code.
    """
    background = Background()
    longest_wait = _LONGEST_WAIT
    try:
        yield background
    except KeyboardInterrupt:
        longest_wait = _LONGEST_WAIT_AFTER_CTRL_C
        raise
    finally:
        background.join(longest_wait)


def interruptibly(work: Callable[[], Result]) -> Result:
    """Return the result of `work`, which runs on another thread so that Ctrl-C is heard.

    After Ctrl-C, the work stops when it next comes back to Python, if it ever does.
    """
    with background_threads() as background:
        future = background.start(work)
        try:
            while not future.done():
                wait([future], timeout=0.2)
        except BaseException:
            (thread,) = background.threads
            stop = ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), stop)
            raise
    return future.result()
