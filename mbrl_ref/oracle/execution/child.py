"""A child process with limits, whose output is read by line, and which leaves nothing behind."""

import os
import queue
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from mbrl_ref.formats.protocol import MAX_LINE_BYTES
from mbrl_ref.oracle.timeouts import wait_until

MARKER_VARIABLE = "MBRL_REF_CHILD"
MAX_STDERR_BYTES = 1500
PROCESS_ERRORS = (psutil.Error, OSError, SystemError)
"""On macOS, psutil lets the last two through for processes that may not be looked at."""


class ChildProcess:
    """Threads move the bytes, so that no pipe can block the checker."""

    def __init__(
        self, command: Sequence[str], directory: Path | None, memory_mb: int, env: Mapping[str, str]
    ) -> None:
        self._marker, self._earlier_pids = uuid.uuid4().hex, _list_pids()
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=directory,
            env={
                **env,
                MARKER_VARIABLE: os.environ.get(MARKER_VARIABLE, "") + self._marker,
            },  # Its ancestors' too.
            start_new_session=True,
        )
        if sys.platform == "linux":
            # Not the address space: JavaScript and Java runtimes reserve far more of it than they use.
            with suppress(psutil.Error, OSError):
                psutil.Process(self._process.pid).rlimit(psutil.RLIMIT_DATA, (memory_mb * 2**20,) * 2)
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._expected = threading.Semaphore(0)  # Reading only what was asked for bounds a flood.
        self._stderr = b""
        self._is_closed = False
        _start_pipe_thread(self._write_input, self._process.stdin)
        _start_pipe_thread(self._read_output, self._process.stdout)
        self._stderr_thread = _start_pipe_thread(self._read_stderr, self._process.stderr)

    def send_line(self, line: bytes) -> None:
        """Write `line`, to which the process must reply with one line."""
        self._outgoing.put(line)
        self._expected.release()

    def receive_line(self, timeout: float) -> bytes | None:
        """Return the next line: empty if the output has ended, None if none came in time."""
        lines: list[bytes] = []

        def poll(seconds: float) -> list[bytes]:
            with suppress(queue.Empty):
                lines.append(self._lines.get(timeout=seconds))
            return lines

        if wait_until(poll, timeout):
            return lines[0]
        # A process that it started may hold the pipe open after its own death.
        return None if self._process.poll() is None else b""

    def describe_exit(self) -> str:
        """Return how the process ended, after its output has."""
        with suppress(subprocess.TimeoutExpired):
            code = self._process.wait(1.0)
            return f"exited with code {code}" if code >= 0 else f"was killed ({signal.strsignal(-code)})"
        return "closed its standard output"

    def close(self) -> str:
        """Kill the process and its descendants. Return the end of its standard error."""
        self._is_closed = True
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._kill_descendants()
        self._outgoing.put(b"")
        self._expected.release()
        self._stderr_thread.join(1.0)
        return self._stderr.decode(errors="replace").strip()

    def _kill_descendants(self) -> None:
        """Those that left its process group still have its marker. Only processes newer than it are examined."""
        for pid in _list_pids() - self._earlier_pids:
            with suppress(*PROCESS_ERRORS):
                process = psutil.Process(pid)
                if self._marker in process.environ().get(MARKER_VARIABLE, ""):
                    process.kill()

    def _write_input(self, pipe: IO[bytes]) -> None:
        while data := self._outgoing.get():
            pipe.write(data)
            pipe.flush()

    def _read_output(self, pipe: IO[bytes]) -> None:
        while self._expected.acquire() and not self._is_closed:
            self._lines.put(pipe.readline(MAX_LINE_BYTES + 1))

    def _read_stderr(self, pipe: IO[bytes]) -> None:
        while chunk := os.read(pipe.fileno(), 2**16):
            self._stderr = (self._stderr + chunk)[-MAX_STDERR_BYTES:]


def _list_pids() -> set[int]:
    with suppress(*PROCESS_ERRORS):
        return set(psutil.pids())
    return set()


def _start_pipe_thread(transfer: Callable[[IO[bytes]], None], pipe: IO[bytes] | None) -> threading.Thread:
    def run() -> None:
        assert pipe is not None
        with suppress(OSError), pipe:
            transfer(pipe)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
