"""Turns the results of a suite into a report."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import attrs

from mbrl_ref.oracle.reporting.findings import Check, Finding, LineStatus, SkipKind, UnverifiedLines
from mbrl_ref.oracle.reporting.report import Convergence, Report


@attrs.frozen
class CheckResult:
    check: Check
    labels: Sequence[str]
    """The lines that the check verifies if it passes."""
    is_consequence: bool = False
    """Whether it failed only on values that another finding may explain."""
    skip_kind: SkipKind | None = None
    remedy: str = ""
    """The smallest change that would let a skipped check be made."""


@attrs.frozen(kw_only=True)
class SuiteResult:
    """Everything that running a suite established."""

    algorithm: str
    check_results: Sequence[CheckResult]
    findings: Sequence[Finding]
    labels: Sequence[str]
    """The lines that are scored, in order."""
    faulty_labels: Collection[str]
    verified_labels: Collection[str] = ()
    """Lines that the diagnosis verified, although a check of them failed."""
    readings: Mapping[str, Iterable[str]] = frozendict()
    departures: Sequence[str] = ()
    allowed_departures: Sequence[str] = ()
    notes: Sequence[str] = ()
    limits: Sequence[str] = ()
    premises: Sequence[str] = ()
    convergence: Convergence | None = None
    never_plans: bool = False


def get_line_status(result: SuiteResult, label: str) -> LineStatus:
    """A line is right if a check of it passed and none failed or was undecided, or if the diagnosis verified it."""
    if label in result.faulty_labels:
        return "wrong"
    items = [item for item in result.check_results if label in item.labels]
    is_open = any(item.check.status == "failed" or item.skip_kind == "undecided" for item in items)
    is_verified = any(item.check for item in items) and not is_open
    return "right" if is_verified or label in result.verified_labels else "untold"


def list_unverified_lines(result: SuiteResult) -> list[UnverifiedLines]:
    """Return the lines that block `conforms`, grouped by cause."""
    groups: dict[tuple[str, str], dict[str, None]] = {}
    for item in result.check_results:
        if item.skip_kind in ("beyond-limits", "undecided"):
            for label in item.labels:
                if get_line_status(result, label) == "untold":
                    groups.setdefault((item.check.reason, item.remedy), {})[label] = None
    return [UnverifiedLines(tuple(labels), *key) for key, labels in groups.items()]


def build_report(result: SuiteResult) -> Report:
    """Return the report on `result`, without any I/O. It has readings and departures only if it has no finding."""
    return Report(
        algorithm=result.algorithm,
        readings={} if result.findings else result.readings,
        departures=() if result.findings else tuple(result.departures),
        allowed=tuple(result.allowed_departures),
        findings=tuple(result.findings),
        checks=tuple(item.check for item in result.check_results),
        lines=tuple((label, get_line_status(result, label)) for label in result.labels),
        notes=tuple(result.notes),
        limits=tuple(result.limits),
        premises=tuple(result.premises),
        unverified=() if result.findings else tuple(list_unverified_lines(result)),
        convergence=result.convergence,
    )
