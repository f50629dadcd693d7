"""Runs a whole program in a sandboxed worker, until enough of it has been observed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mbrl_ref.oracle.binding.observed import ObservedRun
from mbrl_ref.oracle.errors import SetupError
from mbrl_ref.oracle.execution.client import STARTUP_TIMEOUT_FACTOR, format_stderr
from mbrl_ref.oracle.execution.sandbox import Sandbox, describe_denied_writes
from mbrl_ref.oracle.execution.signals import complete_cleanup
from mbrl_ref.oracle.execution.worker import PythonWorker, WorkerStartError
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.reporting.findings import Source

POLLS_PER_TIMEOUT = 20
MIN_REPLY_TIMEOUT_SECONDS = 30.0


class Observation(NamedTuple):
    runs: Sequence[ObservedRun]
    sources: Sequence[Source]
    site_names: Sequence[str]
    table_names: Sequence[str]
    """The containers to which the program wrote what may be values."""
    step_count: int
    mentioned_algorithms: Sequence[str]
    """Those other than Dyna-Q that the names in its code refer to."""
    errors: Sequence[str]
    has_finished: bool
    has_shortened_loop: bool
    has_denied_write: bool


def observe_program(
    path: Path,
    options: Options,
    progress: Callable[[int], object] | None,
    *,
    shortens_loops: bool = True,
    uses_scratch_paths: bool = False,
) -> Observation:
    """Run the program for `options.timeout` seconds, or for longer until each of its algorithms has been seen.

    Args:
        path: A script or a notebook.
        options: The seed, the limits, and the program's arguments.
        progress: Called periodically with the number of steps so far.
        shortens_loops: Whether to end repetitions and episodes of which enough has been seen.
        uses_scratch_paths: Whether each module's `__file__` lies in the scratch mirror, where it may write.

    Raises:
        SetupError: The process died or stopped replying.
    """
    sandbox = Sandbox(path)
    worker = PythonWorker(
        f"{__package__}.observer", sandbox.working_directory, sandbox.environment, options.memory
    )

    def send_request(**request: object) -> Any:
        replies, failure = worker.send_requests([request], max(options.timeout, MIN_REPLY_TIMEOUT_SECONDS))
        if failure is not None:
            outcome = "did not respond" if failure == "timeout" else worker.describe_exit()
            raise SetupError(f"The process of {path.name} {outcome}.{format_stderr(worker.close())}")
        if "error" in replies[0]:
            raise SetupError(f"Observing {path.name} failed: {replies[0]['error']}")
        return replies[0]

    try:
        send_request(
            op="start",
            path=str(path.absolute()),
            arguments=options.arguments,
            seed=options.seed % 2**32,
            shortens_loops=shortens_loops,
            uses_scratch_paths=uses_scratch_paths,
        )
        for poll_number in range(1, POLLS_PER_TIMEOUT * STARTUP_TIMEOUT_FACTOR + 1):
            status = send_request(op="wait", seconds=options.timeout / POLLS_PER_TIMEOUT)
            if progress is not None:
                progress(status["step_count"])
            is_making_steps = (
                status["step_count"] and not status["has_planned"] and not status["has_shortened_loop"]
            )
            needs_more_time = is_making_steps or status["awaits_algorithm"]
            if status["finished"] or (poll_number >= POLLS_PER_TIMEOUT and not needs_more_time):
                break
        reply = send_request(op="finish")
        if denied_paths := sandbox.list_denied_writes():
            reply["errors"].append(describe_denied_writes(denied_paths))
    except WorkerStartError as error:
        raise SetupError(f"Observing {path.name} failed: {error}") from None
    finally:
        try:
            complete_cleanup(worker.close)
        finally:
            complete_cleanup(sandbox.__exit__)
    runs, sources = (
        [ObservedRun(**fields) for fields in reply["runs"]],
        [Source(*fields) for fields in reply["sources"]],
    )
    return Observation(**{**reply, "runs": runs, "sources": sources}, has_denied_write=bool(denied_paths))
