"""The verdict on one candidate, with its evidence."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import attrs

from mbrl_ref.formats.output import terminal_safe
from mbrl_ref.oracle.reporting.findings import Check, Finding, LineStatus, UnverifiedLines
from mbrl_ref.oracle.reporting.formatting import DEPARTURES
from mbrl_ref.oracle.reporting.text import (
    format_checks,
    format_explain_command,
    format_findings,
    format_location,
)
from mbrl_ref.tables.value import restore_with_defaults

Verdict = Literal["conforms", "departs", "fails", "inconclusive", "error"]

REPORT_VERSION = 1
FALSE_POSITIVE_BUDGET = 1e-6
"""The probability, at most, that any statistical test of one report rejects a correct candidate."""
OTHER = "other"
"""A permitted reading that has no name, or the line of a fault that has none."""

EXIT_CODES: Mapping[Verdict, int] = {"conforms": 0, "departs": 1, "fails": 1, "inconclusive": 2, "error": 2}
Convergence = Literal["converges", "improves", "no-progress"]
"""In a small deterministic MDP: Q reaches Q*; it comes nearer; or it diverges or ends no nearer than it began."""
SCORE_CAPS: Mapping[str, float] = frozendict({"no-progress": 0.25, "improves": 0.6})
"""The highest score, by convergence."""

Readings = tuple[tuple[str, tuple[str, ...]], ...]


def _convert_readings(readings: Mapping[str, Iterable[str]] | Readings) -> Readings:
    return tuple((name, tuple(values)) for name, values in dict(readings).items())


@attrs.frozen(kw_only=True)
class Report:
    """The verdict on one target, with its evidence. It is true only when that conforms."""

    target: str = ""
    algorithm: str | None
    """None if the target could not be opened far enough to tell."""
    _readings: Readings = attrs.field(default=(), converter=_convert_readings)
    departures: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()
    """The departures that the user accepts."""
    findings: tuple[Finding, ...] = ()
    """The root cause first."""
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    premises: tuple[str, ...] = ()
    """What the false-positive budget assumes about correct code, without proof."""
    error: str | None = None
    """Why it could not be checked."""
    rerun: str = ""
    """How to make the same probes again."""
    limits: tuple[str, ...] = ()
    """Where the candidate could not be tried, such as at a setting that it does not take."""
    lines: tuple[tuple[str, LineStatus], ...] = ()
    """For each line of the pseudocode: whether it was shown right, shown wrong, or could not be told."""
    unverified: tuple[UnverifiedLines, ...] = ()
    """What makes the verdict `inconclusive`."""
    convergence: Convergence | None = None
    """Measured only for an agent with a fault in its learning."""

    __setstate__ = restore_with_defaults

    @property
    def score(self) -> float:
        """The fraction of the lines that were verified, capped by `convergence`. It is 1 for a correct candidate."""
        if self.verdict in ("conforms", "departs"):
            return 1.0
        fraction = sum(status == "right" for _, status in self.lines) / (len(self.lines) or 1)
        return min(fraction, SCORE_CAPS.get(str(self.convergence), 1.0))

    @property
    def false_alarm_budget(self) -> float:
        return FALSE_POSITIVE_BUDGET

    @property
    def readings(self) -> Mapping[str, tuple[str, ...]]:
        """For each open choice, the values that explain everything seen, likeliest first."""
        return dict(self._readings)

    @property
    def verdict(self) -> Verdict:
        if self.findings:
            return "fails"
        if self.error is not None:
            return "error"
        if self.unverified:
            return "inconclusive"
        return "conforms" if set(self.departures) <= set(self.allowed) else "departs"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def __bool__(self) -> bool:
        """Whether it conforms, so that `assert check(...)` means what it says."""
        return self.verdict == "conforms"

    def to_json(self) -> dict[str, object]:
        return {
            "target": self.target,
            "algorithm": self.algorithm,
            "verdict": self.verdict,
            "readings": {name: list(values) for name, values in self._readings},
            "departures": list(self.departures),
            "findings": [finding.to_json() | {"rerun": self.rerun} for finding in self.findings],
            "checks": [check.to_json() for check in self.checks],
            "notes": list(self.notes),
            "limits": list(self.limits),
            "score": self.score,
            "lines": dict(self.lines),
            "unverified": [lines.to_json() for lines in self.unverified],
            "convergence": self.convergence,
            "error": self.error,
            "false_alarm_budget": FALSE_POSITIVE_BUDGET,
            "false_alarm_premises": list(self.premises),
        }

    def __str__(self) -> str:
        """Return the report as text. What came from the candidate cannot control the terminal."""
        sections = [*format_findings(self.findings), self._format_summary(), self._format_coverage()]
        if self.findings and self.rerun:
            command = format_explain_command(self.findings[0], str(self.algorithm))
            sections.append(f"{command}\nRerun: {self.rerun}".strip())
        text = "\n\n".join(
            [self.format_headline(), *(textwrap.indent(section, "  ") for section in sections if section)]
        )
        return terminal_safe(text, keep_lines=True)

    def format_headline(self) -> str:
        """Return the target and the verdict, on one line."""
        target, count = terminal_safe(self.target), len(self.findings)
        if count:
            return (
                f"{target} fails {format_location(self.findings[0])}"
                if count == 1
                else f"{target} fails, with {count} faults"
            )
        if self.verdict == "error":
            return f"{target} could not be checked (error)"
        if self.verdict == "inconclusive":
            return f"{target} could not be fully checked as {self.algorithm} (inconclusive)"
        return f"{target} {'conforms to' if self.verdict == 'conforms' else 'departs from'} {self.algorithm}"

    def _format_summary(self) -> str:
        if self.error is not None:
            return self.error
        lines = [f"{unverified}\n" for unverified in self.unverified]
        lines += [f"{name}: {' or '.join(values)}" for name, values in self._readings]
        for name in self.departures:
            advice = (
                "Allowed." if name in self.allowed else f"That is correct too: --allow {name} accepts it."
            )
            lines.append(f"Departure {name}: {DEPARTURES[name]}. {advice}")
        return "\n".join(lines).strip()

    def _format_coverage(self) -> str:
        """A failing report does not list the failed checks, since one fault fails many."""
        lines = format_checks(self.checks, show_passed=not self.findings)
        lines += [*(f"Limit: {limit}." for limit in self.limits), *self.notes]
        if any(finding.statistical for finding in self.findings):
            lines.append(
                f"The probability of a false positive from frequencies is at most {FALSE_POSITIVE_BUDGET:g}."
            )
        if self.premises:
            lines.append(f"Measured, not proved: {'; '.join(self.premises)}.")
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """A notebook shows what the terminal would."""
        printer.text(str(self))


class Reports(tuple[Report, ...]):
    """Several reports. They are true only when there are some, and all conform."""

    def __bool__(self) -> bool:
        return len(self) > 0 and all(self)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self))

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


def reports_to_json(reports: Iterable[Report]) -> dict[str, object]:
    return {"version": REPORT_VERSION, "reports": [report.to_json() for report in reports]}
