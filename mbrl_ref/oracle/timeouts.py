"""Timeouts that do not count the time for which this process was suspended."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future

POLLS_PER_TIMEOUT = 8


def wait_until(poll: Callable[[float], object], timeout: float) -> bool:
    """Return whether `poll` returns a true value within `timeout` seconds.

    Args:
        poll: Waits for at most the given number of seconds. A suspension, however long, uses up only one call.
        timeout: The sum of those waits.
    """
    return any(poll(timeout / POLLS_PER_TIMEOUT) for _ in range(POLLS_PER_TIMEOUT))


class _StopThread(SystemExit):
    """Ends a thread silently. The user's `except Exception` does not catch it."""


def run_on_thread(work: Callable[[], object], timeout: float, get_progress: Callable[[], object]) -> bool:
    """Run `work`, and abandon it if `get_progress()` stays the same for `timeout` seconds.

    Returns:
        Whether it finished. If not, a busy loop is stopped, and a blocked thread stays blocked without using the CPU.
    """
    thread = threading.Thread(target=work, daemon=True)

    def has_finished(seconds: float) -> bool:
        thread.join(seconds)
        return not thread.is_alive()

    thread.start()
    try:
        while True:
            progress = get_progress()
            if not wait_until(lambda seconds: has_finished(seconds) or get_progress() != progress, timeout):  # noqa: B023
                return False
            if not thread.is_alive():
                return True
    finally:
        if thread.is_alive():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_StopThread)
            )


def resolve_future[T](future: Future[T], function: Callable[[], T]) -> None:
    """Give `future` the result of `function`, or whatever it raises, for another thread to read."""
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)
