"""The interface through which the suites call a candidate, wherever it runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, cast

import attrs

from mbrl_ref.formats.protocol import Message
from mbrl_ref.oracle.binding.capabilities import Capabilities
from mbrl_ref.oracle.errors import CandidateError, SetupError
from mbrl_ref.oracle.execution.requests import ReadCapabilities, Request
from mbrl_ref.oracle.reporting.findings import Source, create_runtime_finding

STARTUP_TIMEOUT_FACTOR = 3
"""The first reply may take this many timeouts, for imports and compilers."""


class Exchange(NamedTuple):
    replies: list[Message]
    error: CandidateError | None = None
    """The failure on the request after the last reply, if there was one."""


class CandidateClient(ABC):
    """Sends requests to one candidate. After a failure, it can be used again from a start or a search request."""

    is_python: ClassVar[bool] = False
    """Whether `binding.server.Server` serves it, so that it takes the extensions of the protocol."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.has_timed_out = False
        self._is_training_function = self._is_driven = False

    @property
    def owns_loop(self) -> bool:
        """Whether it is a training function that shows Q only on return, and so takes `Train`."""
        return self._is_training_function and not self._is_driven

    @abstractmethod
    def send_requests(self, requests: Sequence[Request]) -> Exchange:
        """Return the replies in order, up to the first failure.

        Raises:
            SetupError: The candidate could not be loaded or bound.
        """

    def send_request(self, request: Request) -> Message:
        """Return the reply, or raise the `CandidateError`."""
        replies, error = self.send_requests([request])
        if error is not None:
            raise error
        return replies[0]

    def read_capabilities(self, algorithm: str) -> Capabilities:
        """Return what the candidate's interface shows. If it crashes here, it will crash again in a check."""
        replies = self.send_requests([ReadCapabilities(algorithm)]).replies if self.is_python else []
        capabilities = Capabilities(**cast("dict[str, Any]", replies[0])) if replies else Capabilities()
        self._is_driven = capabilities.action_source == "loop"
        return attrs.evolve(
            capabilities, action_mode="own" if capabilities.action_source in ("own", "loop") else "given"
        )

    def restart(self) -> None:  # noqa: B027
        """Send the next request to a new process, if the candidate has a process."""

    def _describe_request(self, request: Request) -> str:
        return _describe_activity(request)

    def _create_exchange(self, requests: Sequence[Request], replies: list[Message]) -> Exchange:
        """Return `replies`, of which only the last can be an error."""
        reply: Any = replies[-1] if replies else {}
        if reply.get("error") is None:
            return Exchange(replies)
        if reply.get("uncheckable") is True:
            raise SetupError(str(reply["error"]), str(reply.get("advice", "")))
        message = f"{str(reply['error'])[-2000:]}\n{self._describe_request(requests[len(replies) - 1])}"
        source = Source(**reply["source"]) if self.is_python and reply.get("source") else None
        finding = create_runtime_finding("exception", message, source=source)
        return Exchange(replies[:-1], CandidateError(finding, str(reply.get("exception_type", ""))))

    def _record_timeout(self, request: Request, seconds: float, details: str = "") -> CandidateError:
        self.has_timed_out = True
        message = f"No reply within {seconds:g} s. If the candidate is only slow, raise the timeout."
        return CandidateError.create("timeout", f"{message}\n{self._describe_request(request)}{details}")


def create_protocol_error(message: str, request: Request) -> CandidateError:
    """Return the error for an invalid reply to `request`."""
    return CandidateError.create("protocol", f"{message}\n{_describe_activity(request)}")


def format_stderr(text: str) -> str:
    return f"\nStandard error ended with:\n{text}" if text else ""


def _describe_activity(request: Request) -> str:
    return f"The candidate was {request.describe_activity()}."
