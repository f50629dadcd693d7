"""The process that grades one submission after another, each on a scratch copy of its own."""

import base64
import contextlib
import pickle
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from mbrl_ref.formats.protocol import Message
from mbrl_ref.oracle.api import Keywords, check_file, select_requirements
from mbrl_ref.oracle.execution.channel import Channel
from mbrl_ref.oracle.execution.sandbox import (
    describe_denied_writes,
    isolate_submission,
    list_submission_denied_writes,
)
from mbrl_ref.oracle.execution.worker import WorkerStartError
from mbrl_ref.oracle.grading.course import Course
from mbrl_ref.oracle.grading.environment import check_environment
from mbrl_ref.oracle.grading.experiment import check_experiment
from mbrl_ref.oracle.grading.grades import NOT_ASKED, Grade, Side
from mbrl_ref.oracle.grading.names import ENVIRONMENT, EXPERIMENT, find_files_named
from mbrl_ref.oracle.grading.staging import OMITTED_SUFFIX
from mbrl_ref.oracle.grading.submissions import Submission, format_paths
from mbrl_ref.oracle.grading.uploads import SOURCE_SUFFIXES
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.replay.algorithm_specs import ALGORITHM_SPECS
from mbrl_ref.oracle.reporting.report import Report


def main() -> None:
    Channel().serve(_handle_request)


def _handle_request(request: Message) -> Message:
    with isolate_submission(Path.cwd()) as root:
        return pickle_message(grade_submission(root, *unpickle_message(request)))


def grade_submission(root: Path, submission: Submission, course: Course, keywords: Keywords) -> Grade:
    """Grade a copy of `submission` inside the private directory tree `root`."""
    if submission.agent_file is None:
        return Grade.unchecked(
            submission.name, None, _describe_missing_file(submission, course), submission.notes
        )
    copy = root / "class" / "submission"  # A script may write to "../..".
    shutil.copytree(
        submission.path,
        copy,
        ignore=lambda directory, names: [
            name for name in names if Path(directory, name) in submission.excluded_paths
        ],
    )
    agent_file, notes = copy / submission.agent_file, list(submission.notes)
    directory = agent_file.parent
    missing_reasons = {
        name: _copy_beside_agents(name, directory, copy, notes)
        for name in (course.file, ENVIRONMENT, EXPERIMENT)
    }

    def check_side(file_name: str, check: Callable[[Path, Options], Side]) -> Side:
        reason = (
            missing_reasons[file_name] if "environment" in course.parts else "the course does not ask for it"
        )
        try:
            side = (
                Side("not-checked", reason) if reason else check(directory / file_name, Options(**keywords))
            )
        except WorkerStartError as failure:
            side = Side("error", f"mbrl-ref itself failed, with {failure}")
        return attrs.evolve(side, summary=side.summary.replace(f"{directory}/", ""))

    if agent_file.read_bytes().strip():
        with contextlib.chdir(directory):  # The reports then name the file as its author would.
            reports = _check_agents(
                agent_file.name, directory, course, {**keywords, "suggest_adapter": False}
            )
    else:
        error = f"{agent_file.name} is empty. It must define {' and '.join(course.classes)}."
        reports = dict.fromkeys(
            course.classes.values(), Report(target=agent_file.name, algorithm=None, error=error)
        )
    environment, experiment = (
        check_side(ENVIRONMENT, check_environment),
        check_side(EXPERIMENT, check_experiment),
    )
    if denied_paths := list_submission_denied_writes():
        notes.append(describe_denied_writes(denied_paths))
        reports = {
            algorithm: attrs.evolve(report, notes=tuple(note for note in report.notes if note != notes[-1]))
            for algorithm, report in reports.items()
        }
    return Grade(
        name=submission.name,
        file=submission.agent_file,
        dyna=reports.get("dyna-q", NOT_ASKED),
        sweeping=reports.get("prioritized-sweeping", NOT_ASKED),
        dyna_plus=reports.get("dyna-q-plus", NOT_ASKED),
        environment=environment,
        experiment=experiment,
        notes=tuple(notes),
    )


def _check_agents(file: str, directory: Path, course: Course, keywords: Keywords) -> dict[str, Report]:
    """By algorithm."""
    if course.adapter is not None:
        file = Path(shutil.copy(course.adapter, directory)).name
    # Students read these, and have neither our scratch directory nor the teacher's own.
    interface = str(keywords.get("interface") or "")
    reports = [
        attrs.evolve(
            report,
            error=report.error and report.error.replace(f"{directory}/", ""),
            rerun=report.rerun.replace(interface, Path(interface).name),
        )
        for report in _check_classes(file, course, keywords)
    ]
    if reports[0].algorithm is None or (
        len(reports) > 1 and all(report.error and report.error == reports[0].error for report in reports)
    ):
        return dict.fromkeys(course.classes.values(), attrs.evolve(reports[0], target=file, algorithm=None))
    found = {report.target.rpartition(":")[2]: report for report in reports}
    return {
        algorithm: found.get(
            name, Report(target=name, algorithm=algorithm, error=f"{file} defines no {name}.")
        )
        for name, algorithm in course.classes.items()
    }


def _check_classes(file: str, course: Course, keywords: Keywords) -> list[Report]:
    if course.classes == Course().classes:  # `check_file` knows these, and judges them side by side.
        return list(check_file(file, **keywords))
    reports: list[Report] = []
    for name, algorithm in course.classes.items():
        class_keywords: Keywords = {
            **keywords,
            "require": select_requirements(Options(**keywords), ALGORITHM_SPECS[algorithm].name),
        }
        reports += check_file(file, name, ALGORITHM_SPECS[algorithm].name, **class_keywords)
    return reports


def _copy_beside_agents(file_name: str, directory: Path, copy: Path, notes: list[str]) -> str | None:
    """Make a course file importable from `directory` under `file_name`. Return the reason if that fails."""
    files = find_files_named(file_name, copy)
    if directory / file_name in files:
        return None
    files = [file for file in files if file.parent == directory] or files
    if len(files) != 1:
        return f"it could be any of {format_paths(files, copy)}" if files else f"there is no {file_name}"
    notes.append(f"{format_paths(files, copy)} was taken as {file_name}.")
    with contextlib.suppress(shutil.SameFileError):  # Where the file system ignores letter case.
        shutil.copyfile(files[0], directory / file_name)
    return None


def _describe_missing_file(submission: Submission, course: Course) -> str:
    if submission.path.is_file():
        return f"This file is in no submission's directory. Put it in a separate directory, as {course.file}."
    files = [file for file in submission.list_files() if file.suffix != OMITTED_SUFFIX]
    files.sort(key=lambda file: file.suffix.lower() not in SOURCE_SUFFIXES)
    contents = f" The submission has {format_paths(files, submission.path)}." if files else ""
    instruction = f"Submit one {course.file} that defines {' and '.join(course.classes)}."
    return f"There is no {course.file} to grade.{contents} {instruction}"


def pickle_message(value: object) -> Message:
    """Return `value` as a message between the grader and its worker. No submission's process can write one."""
    return {"pickle": base64.b64encode(pickle.dumps(value)).decode()}


def unpickle_message(message: Message) -> Any:
    return pickle.loads(base64.b64decode(str(message["pickle"])))
