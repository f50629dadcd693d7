"""A check is a `CheckSpec`, and a `Session` runs a suite's checks on one candidate."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import attrs

from mbrl_ref.errors import InputError
from mbrl_ref.oracle.errors import CandidateError, SetupError, SkipCheck, UndecidedCheck
from mbrl_ref.oracle.execution.client import CandidateClient
from mbrl_ref.oracle.options import Algorithm, Options
from mbrl_ref.oracle.reporting.builder import CheckResult, SuiteResult
from mbrl_ref.oracle.reporting.findings import Check, Finding, Status
from mbrl_ref.oracle.reporting.report import OTHER
from mbrl_ref.oracle.reporting.text import format_evidence


@attrs.frozen
class CheckSpec[SessionType]:
    """One named check. Its name seeds its probes, so renaming it changes them."""

    name: str
    description: str
    """What it examines, for reports. If it is empty, they show the name."""
    labels: Sequence[str]
    """The lines of the pseudocode that it verifies if it passes."""
    run: Callable[[SessionType], Finding | None]
    """Returns the fault, or None. It may raise `SkipCheck`, `CheckFailure`, `ConsequentFailure` or `CandidateError`."""


class CheckFailure(Exception):
    """Ends a check with a finding, from any depth of its calls."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class ConsequentFailure(Exception):
    """A check saw wrong values that another finding may explain, so it names no line itself."""


class Session(ABC):
    """The state of one suite on one candidate. Checks run in order, so that a root cause is found first."""

    supported_scopes: ClassVar[tuple[str, ...]] = ()
    has_tree_policy: ClassVar[bool] = False

    def __init__(
        self,
        checks: Sequence[CheckSpec[Any]],
        algorithm: str,
        options: Options,
        client: CandidateClient | None,
    ) -> None:
        for scope in set(options.scope) - set(self.supported_scopes):
            alternatives = f", only {' and '.join(self.supported_scopes)}" if self.supported_scopes else ""
            raise InputError(f"{algorithm} has no scope {scope}{alternatives}")
        if options.tree_policy is not None and not self.has_tree_policy:
            raise InputError(f"{algorithm} has no tree policy to declare")
        self.checks, self.algorithm, self.options, self._client = checks, algorithm, options, client
        self.rng = random.Random()
        self.findings: list[Finding] = []
        self.results: dict[str, CheckResult] = {}
        self.current_check = checks[0]
        self.stop_reason: SkipCheck | None = None
        """Why the remaining checks are skipped."""
        self.root_cause: Finding | None = None
        """The first finding that can explain wrong values in later checks."""

    def run_checks(self) -> SuiteResult:
        """Run all checks, and then whatever is needed to complete their findings.

        Raises:
            SetupError: The candidate could not be run, or no check could be made.
        """
        for check in self.checks:
            self.current_check = check
            # One check's outcome does not affect the next's probes.
            self.rng.seed(f"{self.options.seed} {check.name}")
            self.results[check.name] = self._get_check_result(check)
        self.require_evidence()
        return self.conclude()

    def require_evidence(self) -> None:
        """Raise `SetupError` if the results support no verdict."""
        if all(result.skip_kind in ("excluded", "beyond-limits") for result in self.results.values()):
            reason = self.results[self.checks[0].name].check.reason
            raise SetupError(f"Nothing could be checked as {self.algorithm}: {reason}.")

    @abstractmethod
    def conclude(self) -> SuiteResult:
        """Return `create_result` with the suite's readings, notes and limits."""

    def run_check(self, check: CheckSpec[Any]) -> Finding | None:
        return check.run(self)

    def get_scored_label(self, label: str) -> str:
        """Return the line whose score a finding at `label` costs."""
        return label

    def has_passed(self, check_name: str) -> bool:
        return bool(self.results[check_name].check)

    def add_finding(self, finding: Finding, check_name: str) -> None:
        """Record `finding`, unless an earlier one has the same line and kind."""
        if finding.area not in ("runs", "acting"):
            self.root_cause = self.root_cause or finding
        if all((finding.line, finding.kind) != (earlier.line, earlier.kind) for earlier in self.findings):
            self.findings.append(attrs.evolve(finding, check=check_name))

    def create_result(self, **fields: Any) -> SuiteResult:
        """Return the findings and the check results, with further `fields` of `SuiteResult`."""
        labels = list_labels(self.checks)
        scored_labels = {self.get_scored_label(finding.line or "") for finding in self.findings}
        # A fault that belongs to none of the lines, such as a crash, costs as much as one line.
        other = [OTHER] * (not scored_labels <= set(labels))
        defaults: dict[str, Any] = {"labels": labels + other, "faulty_labels": scored_labels.union(other)}
        return SuiteResult(
            algorithm=self.algorithm,
            check_results=list(self.results.values()),
            findings=tuple(self.findings),
            allowed_departures=self.options.allow,
            **defaults | fields,
        )

    def _get_check_result(self, check: CheckSpec[Any]) -> CheckResult:
        def create(status: Status, reason: str = "", **fields: Any) -> CheckResult:
            return CheckResult(Check(check.name, status, reason, check.description), check.labels, **fields)

        try:
            if self.findings and not self.options.diagnose:
                raise SkipCheck("the verdict is known")
            if self.stop_reason is not None:
                raise self.stop_reason
            finding = self.run_check(check)
        except SkipCheck as skip:
            return create("not-checked", str(skip), skip_kind=skip.kind, remedy=skip.remedy)
        except ConsequentFailure:
            cause = f"{self.root_cause.line}: {self.root_cause.title}" if self.root_cause else "another line"
            return create("failed", f"perhaps only because of the fault at {cause}", is_consequence=True)
        except (CheckFailure, CandidateError) as error:
            finding = error.finding
        if self._client is not None and self._client.has_timed_out:
            self.stop_reason = SkipCheck("the candidate timed out")
        if finding is None:
            return create("passed")
        self.add_finding(finding, check.name)
        return create("failed", f"{finding.line or finding.area}: {finding.title}")


@attrs.frozen
class Suite:
    """The checks of one kind of candidate."""

    checks: Sequence[CheckSpec[Any]]
    create_session: Callable[[Sequence[CheckSpec[Any]], Algorithm, Options, CandidateClient], Session]

    def run(self, client: CandidateClient, algorithm: Algorithm, options: Options) -> SuiteResult:
        return self.create_session(self.checks, algorithm, options, client).run_checks()


def list_labels(checks: Iterable[CheckSpec[Any]]) -> list[str]:
    """Return the lines that `checks` can verify, in order of first occurrence."""
    return list(dict.fromkeys(label for check in checks for label in check.labels))


def is_unconfirmed(finding: Finding) -> bool:
    """Return whether a wrong binding could have caused `finding`."""
    return finding.is_guess or finding.kind != "line"


def withdraw_findings(result: SuiteResult, reason: UndecidedCheck) -> SuiteResult:
    """Return `result` without findings, in which each failed check is undecided for `reason`."""
    labels = [label for label in result.labels if label != OTHER]
    finding = result.findings[0]
    remedy = f"{reason.remedy}\n\nThe first mismatch:\n{format_evidence(finding)}"
    check_results = [
        CheckResult(
            attrs.evolve(item.check, status="not-checked", reason=str(reason)),
            item.labels or labels,
            skip_kind=reason.kind,
            remedy=remedy,
        )
        if item.check.status != "passed" and item.skip_kind != "excluded"
        else item
        for item in result.check_results
    ]
    return attrs.evolve(
        result,
        check_results=check_results,
        findings=(),
        labels=labels,
        faulty_labels=(),
        readings={},
        departures=(),
        convergence=None,
    )
