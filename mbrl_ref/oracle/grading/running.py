"""`grade`: from a directory of submissions to a directory of results."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Unpack

import attrs

from mbrl_ref.errors import InputError
from mbrl_ref.oracle.api import Keywords
from mbrl_ref.oracle.execution.signals import interrupt_on_termination
from mbrl_ref.oracle.grading.brightspace import BrightspaceImport
from mbrl_ref.oracle.grading.course import Course
from mbrl_ref.oracle.grading.destination import REVIEW, lock_output_directory, require_outside
from mbrl_ref.oracle.grading.grades import Grade, Gradebook
from mbrl_ref.oracle.grading.pool import Pool
from mbrl_ref.oracle.grading.results import Results
from mbrl_ref.oracle.grading.review import apply_decision, read_decisions
from mbrl_ref.oracle.grading.rubric import Rubric
from mbrl_ref.oracle.grading.staging import stage
from mbrl_ref.oracle.grading.submissions import find_submissions, read_single_submission
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.replay.algorithm_specs import ALGORITHM_SPECS
from mbrl_ref.tables.checks import require_integer


def grade(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    course: Course | None = None,
    rubric: str | os.PathLike[str] | None = None,
    brightspace: tuple[str | os.PathLike[str], str] | None = None,
    single_submission: bool = False,
    jobs: int | None = None,
    progress: Callable[[Grade | None, int], None] | None = None,
    **keywords: Unpack[Keywords],
) -> Gradebook:
    """Check each submission of an export, and write the results as they become available.

    Args:
        folder: The export, as a directory or an archive.
        out: The output directory. The default is `FOLDER-report`, beside the export.
        course: The agent file and its classes. The default is the Leiden assignment.
        rubric: A TOML file of points.
        brightspace: A class list and the name of a grade item, for which an import file is written.
        single_submission: Whether all of `folder` is one student's upload.
        jobs: The number of submissions graded at a time. The default is one for each core.
        progress: Called with None and the number of submissions, and then with each grade and that number.
        **keywords: The options of `check`.

    Returns:
        The grades, the output directory and the notes on the export.

    Raises:
        InputError: An argument or a file is invalid, or another process is writing to `out`.
    """
    options, source = Options(**keywords), Path(os.path.abspath(folder))
    course = course or Course()
    course = attrs.evolve(course, adapter=course.adapter and course.adapter.absolute())
    marking = Rubric.usual(course) if rubric is None else Rubric.read(rubric, course)
    upload = None if brightspace is None else BrightspaceImport.read(*brightspace)
    kinds = [ALGORITHM_SPECS[algorithm] for algorithm in course.classes.values()]
    pins = options.get_required_readings(
        {name: values for kind in kinds for name, values in kind.readings.items()}
    )
    # Plain values, for workers that run in other folders.
    settled: Keywords = {**keywords, "allow": options.allow, "require": pins, "interface": options.interface}
    workers = (os.process_cpu_count() or 1) if jobs is None else require_integer("jobs", jobs, 1, 1024)
    target = get_output_directory(folder, out)
    with (
        interrupt_on_termination(),
        lock_output_directory(target),
        tempfile.TemporaryDirectory(prefix="mbrl-ref-", ignore_cleanup_errors=True) as scratch,
    ):
        require_outside(scratch, source)
        copy = Path(scratch, source.name)
        staging_notes = stage(source, copy, course.file)
        if single_submission:
            submissions, notes = [read_single_submission(copy, staging_notes, course)], list[str]()
        else:
            submissions, notes = find_submissions(copy, staging_notes, course)
        if not submissions:
            raise InputError(
                " ".join([f"{folder} holds no submissions: each needs a directory or an archive.", *notes])
            )
        review_path, names = target / REVIEW, [submission.name for submission in submissions]
        decisions = read_decisions(review_path, names) if review_path.is_file() else {}
        results = Results(target, source.name, submissions, notes, course.parts, upload)
        notify = progress or (lambda *_: None)
        notify(None, len(submissions))
        try:
            with Pool(Path(scratch), course, settled) as pool:
                for index, checked in pool.grade_all(submissions, workers):
                    result = attrs.evolve(checked, parts=course.parts, id=submissions[index].id)
                    result = apply_decision(attrs.evolve(result, marks=marking.marks(result)), decisions)
                    results.add(index, result)
                    notify(result, len(submissions))
        finally:
            results.summarise()
        results.finish()
    return Gradebook(results.in_order(), target, tuple(results.notes()))


def get_output_directory(export: str | os.PathLike[str], out: str | os.PathLike[str] | None) -> Path:
    source = Path(os.path.abspath(export))
    if not source.exists():
        raise InputError(f"{export} is not there")
    name = source.name if source.is_dir() else source.stem
    target = source.parent / f"{name}-report" if out is None else Path(out)
    require_outside(target, source)
    return target
