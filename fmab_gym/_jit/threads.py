"""Running compiled code away from the main thread, so that Ctrl-C still works.

Python handles Ctrl-C only on the main thread, and only between two of its own instructions. If that
thread is in compiled code, nothing happens until the code returns, and a user's `while True:` never
does. So compiled code runs on other threads, while the main thread waits in short steps:

    result = interruptibly(lambda: play(policy))
"""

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
# Every wait is made of steps of this many seconds, since on Windows Ctrl-C does not end a wait.
_WAIT_STEP = 0.2

# A thread that outlasts the wait may be compiling, and to exit in mid-compile could crash. Taking
# numba's lock waits for that compile to end, and keeps another from starting.
atexit.register(global_compiler_lock.acquire)


class Background:
    """Starts threads, and waits for them to end.

    Attributes:
        threads: The threads that it has started, less some that have ended.
    """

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

        self.threads = [thread for thread in self.threads if thread.is_alive()]
        new_thread = threading.Thread(target=run, daemon=True)
        new_thread.start()
        self.threads.append(new_thread)
        return future

    def join(self, seconds: float) -> None:
        """Wait until all the threads have ended, or this many seconds have passed."""
        deadline = time.monotonic() + seconds
        for thread in self.threads:
            while thread.is_alive() and time.monotonic() < deadline:
                thread.join(_WAIT_STEP)


@contextmanager
def background_threads() -> Iterator[Background]:
    """Yield a `Background`, and wait for its threads when the block ends, after an error too.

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
    """Return the result of `work`, which runs on another thread so that Ctrl-C still works.

    After Ctrl-C, the work stops when it next comes back to Python, if it ever does.
    """
    with background_threads() as background:
        future = background.start(work)
        try:
            while not future.done():
                wait([future], timeout=_WAIT_STEP)
        except BaseException:
            (thread,) = background.threads
            _ask_to_stop(thread)
            raise
    return future.result()


def _ask_to_stop(thread: threading.Thread) -> None:
    """Make a thread raise `SystemExit` when it next runs Python code."""
    thread_id = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(SystemExit))
