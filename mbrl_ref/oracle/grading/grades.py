"""What grading concludes about one submission, and about a class."""

from pathlib import Path
from typing import Literal

import attrs

from mbrl_ref.oracle.reporting.findings import Check, Finding, Status
from mbrl_ref.oracle.reporting.report import EXIT_CODES, Report, Verdict
from mbrl_ref.tables.value import restore_with_defaults

SEVERITY: tuple[Verdict, ...] = ("conforms", "departs", "inconclusive", "fails", "error")


NOT_ASKED = Report(algorithm=None, error="The course does not ask for this agent.")


@attrs.frozen
class Mark:
    """The points of one part."""

    part: str
    earned: float
    to_review: float
    """For what could not be told. The teacher decides."""
    out_of: float


@attrs.frozen
class Side:
    """The check of the environment or of the experiment script."""

    status: Status | Literal["error"]
    """An `error` is a failure of the checker itself."""
    summary: str
    """What was seen, or why nothing could be."""
    finding: Finding | None = None

    def __bool__(self) -> bool:
        return self.status == "passed"

    @classmethod
    def failed(cls, finding: Finding) -> Side:
        return cls("failed", finding.title, finding)


@attrs.frozen(kw_only=True)
class Grade:
    """The results of one submission."""

    name: str
    file: str | None
    """Where in the submission its agent file lies."""
    dyna: Report
    sweeping: Report
    """Where the whole file could not be checked, the same report as `dyna`."""
    environment: Side
    experiment: Side
    notes: tuple[str, ...] = ()
    dyna_plus: Report = NOT_ASKED
    parts: tuple[str, ...] = ("dyna-q", "prioritized-sweeping", "environment", "experiment")
    """Those that the course asks for. No other counts."""
    id: str = ""
    """The student's id in the platform's export, if it carries one."""
    marks: tuple[Mark, ...] = ()

    __setstate__ = restore_with_defaults

    @classmethod
    def unchecked(cls, name: str, file: str | None, why: str, notes: tuple[str, ...]) -> Grade:
        report = Report(algorithm=None, error=why)
        side = Side("not-checked", "the submission could not be run")
        return cls(
            name=name, file=file, dyna=report, sweeping=report, dyna_plus=report,
            environment=side, experiment=side, notes=notes,
        )  # fmt: skip

    @property
    def by_algorithm(self) -> dict[str, Report]:
        reports = {"dyna-q": self.dyna, "prioritized-sweeping": self.sweeping, "dyna-q-plus": self.dyna_plus}
        return {part: reports[part] for part in self.parts if part in reports}

    @property
    def agents(self) -> tuple[Report, ...]:
        return tuple(dict.fromkeys(self.by_algorithm.values()))

    @property
    def sides(self) -> tuple[tuple[str, Side], ...]:
        sides = {"environment": self.environment, "experiment": self.experiment}
        return tuple((part, sides[part]) for part in self.parts if part in sides)

    @property
    def total(self) -> Mark:
        earned = sum(mark.earned for mark in self.marks)
        to_review = sum(mark.to_review for mark in self.marks)
        return Mark("total", round(earned, 2), round(to_review, 2), sum(mark.out_of for mark in self.marks))

    @property
    def reports(self) -> tuple[Report, ...]:
        """Their targets are `NAME:PART`. A side that went wrong has a report, any other a check in the agents'."""
        checks: list[Check] = []
        own: list[Report] = []
        for name, side in self.sides:
            if side.status == "error":
                own.append(Report(target=name, algorithm=None, error=side.summary))
            elif side.finding:
                finding = attrs.evolve(side.finding, check=name)
                check = Check(name, side.status, side.summary)
                own.append(Report(target=name, algorithm=None, findings=(finding,), checks=(check,)))
            else:
                checks.append(Check(name, side.status, side.summary))
        reports = [
            *(
                attrs.evolve(report, checks=(*report.checks, *checks), notes=(*report.notes, *self.notes))
                for report in self.agents
            ),
            *own,
        ]
        return tuple(
            attrs.evolve(report, target=f"{self.name}:{report.target}" if report.target else self.name)
            for report in reports
        )

    @property
    def verdict(self) -> Verdict:
        """The worst of its reports."""
        return max((report.verdict for report in self.reports), key=SEVERITY.index)

    def __bool__(self) -> bool:
        return self.verdict == "conforms"


@attrs.frozen
class Gradebook:
    """The results of a class."""

    grades: tuple[Grade, ...]
    folder: Path
    """Where the CSV and the pages were written."""
    notes: tuple[str, ...] = ()
    """About the export as a whole."""

    @property
    def reports(self) -> tuple[Report, ...]:
        return tuple(report for grade in self.grades for report in grade.reports)

    @property
    def exit_code(self) -> int:
        return max(EXIT_CODES[grade.verdict] for grade in self.grades)

    def __bool__(self) -> bool:
        """Whether every submission conforms."""
        return all(self.grades)
