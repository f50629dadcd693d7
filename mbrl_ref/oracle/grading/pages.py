"""Grades as a gradebook's CSV, an overview for the teacher, and a page for each student."""

import csv
import io
import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import attrs
import jinja2
from markupsafe import Markup

from mbrl_ref.formats.output import spreadsheet_safe, terminal_safe
from mbrl_ref.oracle.grading.course import Course
from mbrl_ref.oracle.grading.grades import SEVERITY, Grade, Mark
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.reporting.formatting import DEPARTURES
from mbrl_ref.oracle.reporting.lines import LINES
from mbrl_ref.oracle.reporting.report import FALSE_POSITIVE_BUDGET
from mbrl_ref.oracle.reporting.text import format_evidence

PARTS = {
    "dyna-q": "Dyna",
    "prioritized-sweeping": "Sweeping",
    "dyna-q-plus": "Dyna-Q+",
    "environment": "Environment",
    "experiment": "Experiment",
}
USUAL_PARTS = Course().parts
LATER_COLUMNS = ("problems", "file", "notes", "feedback", "id", "points", "to-review", "out-of")
UNFINISHED = "not-graded"


def _as_text(value: object) -> object:
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return terminal_safe(str(value), keep_lines=True) if plain else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
)
_TEMPLATES.globals.update(
    evidence=format_evidence,
    lines=LINES,
    departures=DEPARTURES,
    budget=FALSE_POSITIVE_BUDGET,
    headings=PARTS,
)


@attrs.frozen
class Entry:
    """One submission as the outputs show it."""

    name: str
    page: str = ""
    verdict: str = UNFINISHED
    results: Mapping[str, str] = attrs.Factory(dict)
    """By part."""
    problems: tuple[str, ...] = ()
    file: str = ""
    notes: tuple[str, ...] = ()
    feedback: str = ""
    id: str = ""
    total: Mark | None = None
    faults: frozenset[tuple[str, str]] = frozenset()
    """Each fault's line with its title, and what is known of the mistake."""

    @classmethod
    def of(cls, grade: Grade, page: str) -> Entry:
        results: dict[str, str] = {part: report.verdict for part, report in grade.by_algorithm.items()}
        results |= {part: side.status for part, side in grade.sides}
        feedback = Markup(_TEMPLATES.get_template("feedback.html").render(grade=grade))
        faults = frozenset(_fault(finding) for report in grade.agents for finding in report.findings)
        return cls(
            grade.name, page, grade.verdict, results, problems(grade), grade.file or "", grade.notes, feedback,
            grade.id, grade.total, faults,
        )  # fmt: skip


def _fault(finding: Finding) -> tuple[str, str]:
    heading = f"{finding.line}: {finding.title}" if finding.line else finding.title.capitalize()
    return heading, finding.mistake or "The line is a guess." * finding.is_guess


def problems(grade: Grade) -> tuple[str, ...]:
    """A line for each part that does not conform."""
    lines = []
    for report in grade.agents:
        if report.verdict == "error":
            # Python's marks under a line of code mean nothing once the text is one line.
            gist = re.sub(r"\n *[~^]+(?=\n|$)", "", str(report.error).partition("\n\n")[0])
            lines.append(textwrap.shorten(gist, 200, placeholder=" ..."))
        elif report.verdict == "inconclusive":
            lines.append(f"{report.format_headline()}: {report.unverified[0].cause}")
        elif report.verdict != "conforms":
            lines.append(report.format_headline() + "".join(f" ({name})" for name in report.departures))
    lines += [f"The {name} fails: {side.summary}" for name, side in grade.sides if side.finding]
    lines += [
        f"The {name} was not checked: {side.summary}" for name, side in grade.sides if side.status == "error"
    ]
    return tuple(lines)


def gradebook(rows: Sequence[Entry], parts: Sequence[str] = USUAL_PARTS) -> bytes:
    table = [["submission", "verdict", *parts, *LATER_COLUMNS]]
    for row in rows:
        cells = [row.name, row.verdict, *(row.results.get(part, "") for part in parts)]
        cells += [" | ".join(row.problems), row.file, " ".join(row.notes), row.page, row.id]
        cells += [f"{points:g}" for points in attrs.astuple(row.total)[1:]] if row.total else ["", "", ""]
        table.append(cells)
    return as_csv(table, "utf-8-sig")  # Without the mark, Excel garbles accented names.


def as_csv(rows: Iterable[Sequence[str]], encoding: str) -> bytes:
    text = io.StringIO()
    # Where ";" separates cells, one that is not quoted would start a cell.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerows([spreadsheet_safe(terminal_safe(cell)) for cell in row] for row in rows)
    return text.getvalue().encode(encoding)


def overview(
    title: str, rows: Sequence[Entry], notes: Sequence[str], parts: Sequence[str] = USUAL_PARTS
) -> bytes:
    verdicts = Counter(row.verdict for row in rows)
    counts = {verdict: verdicts[verdict] for verdict in (*SEVERITY, UNFINISHED) if verdicts[verdict]}
    lines = Counter(line for row in rows for line in sorted(dict(row.faults)))
    mistakes = Counter(fault for row in rows for fault in sorted(row.faults)).most_common()
    faults = [
        (
            line,
            count,
            [
                (description, bug_count)
                for (label, description), bug_count in mistakes
                if label == line and description
            ],
        )
        for line, count in lines.most_common()
    ]
    page = _TEMPLATES.get_template("overview.html")
    return page.render(
        title=title, rows=rows, notes=notes, counts=counts, parts=parts, faults=faults
    ).encode()


def gradescope(grade: Grade) -> str:
    """An autograder's results.json, with a test for each part. Its output is marked as plain text."""
    outputs = {part: str(report) for part, report in grade.by_algorithm.items()}
    outputs |= {
        part: format_evidence(side.finding) if side.finding else side.summary for part, side in grade.sides
    }
    tests = [
        {
            "name": PARTS[mark.part],
            "score": mark.earned,
            "max_score": mark.out_of,
            "output": outputs[mark.part]
            + f"\n\nThe teacher decides on {mark.to_review:g} more points." * bool(mark.to_review),
            "output_format": "text",
        }
        for mark in grade.marks
    ]
    results = {
        "score": grade.total.earned,
        "output": "\n".join(grade.notes),
        "output_format": "text",
        "tests": tests,
    }
    return json.dumps(results, indent=2) + "\n"


def format_gradescope_failure(cause: str) -> str:
    """Return a results.json that tells the student why there is no grade."""
    output = f"This submission was not graded: {cause}. Please tell your teacher."
    return json.dumps({"score": 0, "output": output, "output_format": "text", "tests": []}, indent=2) + "\n"


def student_page(row: Entry) -> bytes:
    return _TEMPLATES.get_template("student.html").render(title=row.name, row=row).encode()
