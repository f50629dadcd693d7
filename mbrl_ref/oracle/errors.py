"""The exceptions that cross the oracle's layers."""

from typing import ClassVar

import attrs

from mbrl_ref.oracle.reporting.findings import Finding, FindingKind, SkipKind, create_runtime_finding


class AdvisedError(Exception):
    """An error with optional advice on writing an adapter, which students' feedback omits."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(f"{reason}\n\n{advice}" if advice else reason)
        self.reason, self.advice = reason, advice


class SetupError(AdvisedError):
    """The candidate could not be loaded or run, so the verdict is `error`."""


class BindingError(AdvisedError):
    """The candidate does not have the interface by which it was called. This is not a fault of its algorithm."""


class MissingDependencyError(AttributeError):
    """The candidate used something that is unavailable, such as a package that is not installed."""


class SkipCheck(Exception):
    """A check's probes are beyond the candidate's limits. Its lines are unverified unless another check passes.

    Args:
        reason: Why the check was not made.
        remedy: The smallest change that would let it be made.
    """

    kind: ClassVar[SkipKind] = "beyond-limits"

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy


class ExcludedCheck(SkipCheck):
    """The user excluded the part that a check examines, or the candidate lacks it. This does not block `conforms`."""

    kind = "excluded"


class UndecidedCheck(SkipCheck):
    """A check could not decide a part that exists. Its lines are unverified, whatever other checks show."""

    kind = "undecided"


class CandidateError(Exception):
    """The candidate raised an exception, exited, timed out or sent an invalid reply.

    Attributes:
        finding: The fault, normally in the area `runs`.
        exception_type: The name of the exception that a Python candidate raised, or "".
    """

    def __init__(self, finding: Finding, exception_type: str = "") -> None:
        super().__init__(finding.message)
        self.finding, self.exception_type = finding, exception_type

    @classmethod
    def create(cls, kind: FindingKind, message: str) -> CandidateError:
        return cls(create_runtime_finding(kind, message))

    def add_context(self, context: str, settings: tuple[tuple[str, float], ...] = ()) -> CandidateError:
        """Return this error with `context` before its message, and with `settings`."""
        message = f"{context}\n{self.finding.message}"
        return CandidateError(
            attrs.evolve(self.finding, message=message, settings=settings), self.exception_type
        )
