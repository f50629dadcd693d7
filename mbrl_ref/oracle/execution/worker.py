"""The parent's side of a child process that runs one of this package's modules."""

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, cast

from mbrl_ref.formats.protocol import Message, decode, encode
from mbrl_ref.oracle.errors import SetupError
from mbrl_ref.oracle.execution.child import ChildProcess
from mbrl_ref.oracle.execution.client import STARTUP_TIMEOUT_FACTOR
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.timeouts import wait_until

HEADLESS_VARIABLES = {
    "MPLBACKEND": "Agg",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONIOENCODING": "utf-8:replace",
} | {f"{library}_NUM_THREADS": "1" for library in ("OPENBLAS", "OMP", "MKL")}
STARTUP_TIMEOUT_SECONDS = 60.0
MIN_IMPORT_TIMEOUT_SECONDS = 10.0
# The child imports the same copy of the package as its parent.
LAUNCHER = (
    "import sys; sys.path.insert(0, sys.argv.pop()); import mbrl_ref; "
    "sys.path.pop(0); from {} import main; main()"
)


class WorkerStartError(Exception):
    """A worker failed before it ran any of the user's code. This is a failure of mbrl-ref or its installation."""


class WorkerReplies(NamedTuple):
    replies: list[Message]
    failure: Literal["timeout", "exit"] | None
    """Why the request after the last reply has none."""


class PythonWorker:
    """Runs `main()` of `module`, which must serve a `channel.Channel`.

    A batch of requests is one message. The child appends each reply to a file, and signals only the end of the
    batch. So the parent wakes once for each batch, and still knows on which request the child hung or exited.
    """

    def __init__(self, module: str, directory: Path, environment: Mapping[str, str], memory_mb: int) -> None:
        descriptor, self._reply_path = tempfile.mkstemp(prefix="mbrl-ref-replies-")
        self._reply_file = os.fdopen(descriptor, "rb", buffering=0)
        command = [sys.executable, "-P", "-c", LAUNCHER.format(module), str(Path(__file__).parents[3])]
        self._process = ChildProcess(command, directory, memory_mb, {**environment, **HEADLESS_VARIABLES})
        self._process.send_line(encode({"reply_path": self._reply_path}))
        self._is_ready = False

    def send_requests(self, requests: Sequence[Message], timeout: float) -> WorkerReplies:
        """Return the replies, up to the first with an `error`. Each may take `timeout` seconds.

        Raises:
            WorkerStartError: The worker did not start.
        """
        if not self._is_ready and not self._process.receive_line(STARTUP_TIMEOUT_SECONDS):
            raise WorkerStartError("".join(self.close().splitlines()[-1:]) or "its process did not start")
        self._is_ready = True
        self._process.send_line(encode({"requests": requests}))
        data, end_marker = b"", cast("bytes | None", None)

        def poll(seconds: float) -> bool:
            nonlocal data, end_marker
            end_marker = self._process.receive_line(seconds)
            new_data = b"" if self._reply_file.closed else self._reply_file.readall()
            data += new_data
            return bool(new_data) or end_marker is not None

        while end_marker is None and wait_until(poll, timeout):
            pass
        replies = [decode(line) for line in data.split(b"\n")[:-1]]
        if end_marker or len(replies) == len(requests):
            return WorkerReplies(replies, None)
        return WorkerReplies(replies, "timeout" if end_marker is None else "exit")

    def send_load_request(self, request: Message, options: Options) -> Message:
        """Return the reply to a request that makes the worker import or run a user's file.

        Raises:
            SetupError: There was no reply. The message is a predicate, such as "took over 30 s".
        """
        timeout = max(options.timeout * STARTUP_TIMEOUT_FACTOR, MIN_IMPORT_TIMEOUT_SECONDS)
        replies, failure = self.send_requests([{**request, "timeout": options.timeout / 2}], timeout)
        if failure == "timeout":
            raise SetupError(f"took over {timeout:g} s")
        if failure == "exit":
            raise SetupError(f"ended the process, which {self.describe_exit()}")
        return replies[0]

    def describe_exit(self) -> str:
        return self._process.describe_exit()

    def close(self) -> str:
        """Kill the process and its descendants, and return the end of its standard error."""
        stderr = self._process.close()
        self._reply_file.close()
        with suppress(OSError):
            os.unlink(self._reply_path)
        return stderr
