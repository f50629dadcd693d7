"""Interrupts the main thread after a timeout, on every operating system."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mbrl_ref.oracle.timeouts import wait_until

REPEAT_SECONDS = 0.5


@contextmanager
def set_alarm(seconds: float, handler: Callable[[], None]) -> Iterator[None]:
    """Call `handler` in the main thread after `seconds`, and then every `REPEAT_SECONDS`, until the block ends.

    Windows has no SIGALRM, so a thread sends SIGINT. Outside the main thread, which alone receives signals, this
    does nothing.
    """
    finished = threading.Event()

    def send_signals() -> None:
        delay = seconds
        while not wait_until(finished.wait, delay):
            delay = REPEAT_SECONDS
            if hasattr(signal, "pthread_kill"):  # This also wakes a blocked main thread.
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            else:
                signal.raise_signal(signal.SIGINT)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGINT, lambda *_: None if finished.is_set() else handler())
    timer = threading.Thread(target=send_signals, daemon=True)
    timer.start()
    try:
        yield
    finally:
        finished.set()
        timer.join()  # A last signal must not reach the restored handler.
        signal.signal(signal.SIGINT, previous_handler)
