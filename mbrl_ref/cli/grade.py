"""`mbrl-ref grade`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.text import Text

from mbrl_ref.cli.experimenting import destination
from mbrl_ref.cli.reporting import add_judging_arguments, add_probing_arguments, keywords, publish
from mbrl_ref.formats.output import terminal_safe, whole_file
from mbrl_ref.oracle.grading import destination as results
from mbrl_ref.oracle.grading.course import Course
from mbrl_ref.oracle.grading.grades import SEVERITY, Grade, Gradebook
from mbrl_ref.oracle.grading.pages import format_gradescope_failure, gradescope, problems
from mbrl_ref.oracle.grading.running import get_output_directory, grade
from mbrl_ref.oracle.reporting.junit import write_junit


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="EXPORT", help="a directory or an archive with the submissions")
    parser.add_argument(
        "-o",
        "--out",
        "--output",
        metavar="DIR",
        help="the output directory (default: EXPORT-report, beside it)",
    )
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="submissions at a time (default: one for each core)"
    )
    parser.add_argument("--rubric", metavar="FILE.toml", help="points for parts, lines and departures")
    parser.add_argument(
        "--gradescope", type=destination(".json"), metavar="FILE",
        help="grade EXPORT as one student's upload, and write an autograder's results.json",
    )  # fmt: skip
    parser.add_argument(
        "--brightspace", nargs=2, metavar=("CLASS_LIST.csv", "ITEM"),
        help="also write the points as a file to import into this grade item",
    )  # fmt: skip
    course = parser.add_argument_group("another course than Leiden's")
    course.add_argument(
        "--file", default=Course().file, metavar="NAME", help="the agents' script or notebook"
    )
    course.add_argument(
        "--class", dest="classes", action="append", default=[], metavar="CLASS=ALGORITHM",
        help="a class to check, such as Agent=dyna-q",
    )  # fmt: skip
    course.add_argument(
        "--adapter", type=Path, metavar="FILE.py", help="your own file that holds those classes"
    )
    add_judging_arguments(parser)
    add_probing_arguments(parser)


def main(args: Namespace) -> int:
    for output in filter(None, (args.junit, args.gradescope)):
        results.require_outside(output, Path(args.folder))

    def write_gradescope_results(text: str) -> None:
        if args.gradescope:
            with whole_file(args.gradescope) as draft:
                draft.write_text(text, encoding="utf-8")

    # Gradescope needs the file even if it kills this process.
    write_gradescope_results(format_gradescope_failure("grading was stopped before it finished"))
    try:
        book = _grade_with_progress(args)
    except KeyboardInterrupt:
        out = get_output_directory(args.folder, args.out)
        directory = out / results.UNFINISHED if (out / results.UNFINISHED).is_dir() else out
        print(terminal_safe(f"The reports that were finished are in {directory}"), file=sys.stderr)
        raise
    except Exception as error:
        write_gradescope_results(format_gradescope_failure(str(error)))
        raise
    write_gradescope_results(gradescope(book.grades[0]))
    print(terminal_safe(_summary(book), keep_lines=True), file=sys.stderr if args.json else sys.stdout)
    if args.json:
        return publish(book.reports, args)
    if args.junit:
        write_junit(book.reports, args.junit)
    return book.exit_code


def _grade_with_progress(args: Namespace) -> Gradebook:
    console = Console(stderr=True)
    columns = "Grading", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def show(result: Grade | None, total: int) -> None:
            bar.update(task, total=total, advance=result is not None)
            if result is not None and not console.is_terminal:  # A log has no bar to watch.
                done = f"{bar.tasks[task].completed:.0f}/{total}"
                console.print(Text(f"{done} {terminal_safe(result.name)}"), soft_wrap=True)

        classes = {
            name.strip(): algorithm.strip()
            for name, _, algorithm in (option.partition("=") for option in args.classes)
        }
        course = Course(args.file, classes or Course().classes, args.adapter)
        marking = {
            "rubric": args.rubric,
            "brightspace": args.brightspace,
            "single_submission": bool(args.gradescope),
        }
        return grade(
            args.folder, args.out, course=course, jobs=args.jobs, progress=show, **marking, **keywords(args)
        )


def _summary(book: Gradebook) -> str:
    lines = []
    for result in book.grades:
        unchecked = [f"{name} not checked" for name, side in result.sides if side.status == "not-checked"]
        suffix = f" ({', '.join(unchecked)})" if unchecked and result.verdict != "error" else ""
        lines.append(f"{result.verdict:<9} {terminal_safe(result.name)}{suffix}")
        lines += [f"{'':<12}{terminal_safe(line)}" for line in (*problems(result), *result.notes)]
    verdicts = Counter(result.verdict for result in book.grades)
    counts = ", ".join(f"{verdict} {verdicts[verdict]}" for verdict in SEVERITY if verdicts[verdict])
    outputs = {"Gradebook": results.GRADEBOOK, "Overview": results.OVERVIEW, "Feedback": results.FEEDBACK}
    outputs |= {"To import": results.BRIGHTSPACE} if (book.folder / results.BRIGHTSPACE).exists() else {}
    lines += ["", *map(terminal_safe, book.notes), f"Graded {len(book.grades)}: {counts}"]
    return "\n".join([*lines, *(f"{label:<10} {book.folder / name}" for label, name in outputs.items())])
