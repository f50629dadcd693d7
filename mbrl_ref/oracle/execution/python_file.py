"""A client for a script or a notebook, which `host` serves in a sandboxed worker."""

from binascii import a2b_base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import attrs
import numpy as np

from mbrl_ref.formats.protocol import Message
from mbrl_ref.oracle.errors import CandidateError, SetupError
from mbrl_ref.oracle.execution.client import CandidateClient, Exchange, format_stderr
from mbrl_ref.oracle.execution.requests import Request
from mbrl_ref.oracle.execution.sandbox import Sandbox, describe_denied_writes
from mbrl_ref.oracle.execution.signals import complete_cleanup
from mbrl_ref.oracle.execution.worker import PythonWorker, WorkerStartError
from mbrl_ref.oracle.options import Algorithm, Options
from mbrl_ref.oracle.reporting.report import Report


class Target(NamedTuple):
    """A class or a function of a file that can be checked."""

    name: str
    algorithm: Algorithm | None
    """What it claims to implement."""


class PythonFileClient(CandidateClient):
    """Starts its worker on the first request, and again after it has exited. Use it in a `with` block."""

    is_python = True

    def __init__(self, path: Path, name: str | None, algorithm: Algorithm | None, options: Options) -> None:
        super().__init__(options.timeout)
        self._path, self._options = path, options
        self._load_request = {
            "path": str(path.absolute()),
            "name": name,
            "algorithm": algorithm,
            "interface": options.interface,
        }
        self._sandbox = Sandbox(path)
        self._worker: PythonWorker | None = None
        self._import_denial_count: int | None = None
        self._omissions: list[str] = []
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        try:
            complete_cleanup(self._stop_worker)
        finally:
            complete_cleanup(self._sandbox.__exit__)

    def load_file(self) -> tuple[list[Target], tuple[str, ...]]:
        """Import the file in a new worker, which then serves the first target.

        Returns:
            The file's targets, and notes on them.

        Raises:
            SetupError: The file could not be imported, or has no target.
        """
        if self._is_closed:  # Another thread was interrupted, and has cleaned up.
            raise SetupError("The check was stopped.")
        sandbox = self._sandbox
        self._worker = PythonWorker(
            f"{__package__}.host", sandbox.working_directory, sandbox.environment, self._options.memory
        )
        try:
            reply: Any = self._worker.send_load_request(self._load_request, self._options)
        except (SetupError, WorkerStartError) as error:
            raise SetupError(
                f"Importing {self._path.name} failed: it {error}.{self._stop_worker()}"
            ) from None
        if "error" in reply:
            self._stop_worker()
            raise SetupError(reply["error"], reply.get("advice", ""))
        if self._import_denial_count is None:
            self._import_denial_count = len(sandbox.list_denied_writes())
        self._is_training_function, self._omissions = reply["owns_loop"], reply["omissions"]
        return [Target(*target) for target in reply["targets"]], tuple(reply["notes"])

    def restart(self) -> None:
        self._stop_worker()

    def send_requests(self, requests: Sequence[Request]) -> Exchange:
        if self._worker is None:
            self.load_file()
        worker = cast(PythonWorker, self._worker)
        messages, failure = worker.send_requests([request.to_message() for request in requests], self.timeout)
        replies = [_decode_table(message) if "q_shape" in message else message for message in messages]
        exchange = self._create_exchange(requests, replies)
        if failure is None or exchange.error is not None:
            return exchange
        request = requests[len(replies)]
        if failure == "timeout":
            return Exchange(replies, self._record_timeout(request, self.timeout, self._stop_worker()))
        message = (
            f"The process {worker.describe_exit()}.\n{self._describe_request(request)}{self._stop_worker()}"
        )
        return Exchange(replies, CandidateError.create("exit", message))

    def report_omissions(self, report: Report) -> Report:
        """Return an `error` in place of a crash, if a statement that the candidate may depend on did not complete."""
        crash = next((finding for finding in report.findings if finding.kind == "exception"), None)
        if crash is None or not self._omissions:
            return report
        error = f"{self._omissions[0]}\n\nThat may be why the candidate then raised {crash.message}"
        return Report(target=report.target, algorithm=report.algorithm, error=error)

    def report_denied_writes(self, report: Report) -> Report:
        """Return `report` with a note on the denied writes, or an `error` if they may have caused its findings."""
        paths = self._sandbox.list_denied_writes()
        if not paths:
            return report
        note = describe_denied_writes(paths)
        has_crashed = any(finding.area == "runs" for finding in report.findings)
        if has_crashed or (report.findings and len(paths) != self._import_denial_count):
            return Report(target=report.target, algorithm=report.algorithm, error=note)
        return attrs.evolve(report, notes=(*report.notes, note))

    def _stop_worker(self) -> str:
        """End the worker, and return a paragraph with the end of its standard error."""
        worker = self._worker
        stderr = "" if worker is None else worker.close()
        self._worker = None
        return format_stderr(stderr)


def _decode_table(message: Any) -> Message:
    return {**message, "q": np.frombuffer(a2b_base64(message["q"])).reshape(message["q_shape"])}
