"""Divides a staged export into submissions. Each file belongs to one submission, or is listed as unassigned."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import attrs

from mbrl_ref.oracle.grading.course import Course
from mbrl_ref.oracle.grading.names import find_files_named
from mbrl_ref.oracle.grading.staging import OMITTED_SUFFIX, StagingNotes
from mbrl_ref.oracle.grading.uploads import SOURCE_SUFFIXES, group_uploads

MAX_LISTED_FILES = 6
COMPONENT_DIRECTORY = re.compile(
    r"(code|src|source|test|report|doc|plot|fig|figure|img|image|result|output|data|log)s?", re.IGNORECASE
)
"""Conventional names of the directories inside one submission."""
OUTPUT_SUFFIXES = {".png", ".jpg", ".svg", ".npy", ".npz", ".csv"}


@attrs.frozen
class Submission:
    """One row of the gradebook."""

    name: str
    path: Path
    """Its directory in the staged export, or a file that is in no submission's directory."""
    agent_file: str | None
    """Relative to `path`."""
    notes: tuple[str, ...] = ()
    id: str = ""
    excluded_paths: frozenset[Path] = frozenset()
    """The paths under `path` that belong to other rows."""

    def list_files(self) -> list[Path]:
        """Return the files that belong to this submission."""
        if self.path.is_file():
            return [self.path]
        files: list[Path] = []
        for directory, subdirectories, names in self.path.walk():
            subdirectories[:] = [
                name for name in subdirectories if directory / name not in self.excluded_paths
            ]
            files += [directory / name for name in names if directory / name not in self.excluded_paths]
        return sorted(files)


def find_submissions(
    root: Path, staging_notes: StagingNotes, course: Course
) -> tuple[list[Submission], list[str]]:
    """Divide an export into submissions. Each agent file gets a row, so that none is chosen silently.

    Args:
        root: The staged export. Uploads are moved inside it.
        staging_notes: What staging omitted.
        course: Names the agent file and its classes.

    Returns:
        The submissions in order, and the notes on the whole export.
    """
    owners = group_uploads(root, staging_notes, course)
    rows = list(_split_directory(root, root, owners, course, may_be_group=True))
    top = _skip_wrappers(root, owners, course) if len(rows) > 1 or owners else root

    def get_name(path: Path) -> str:
        names = [
            owners[part].name if part in owners else part.name
            for part in (path, *path.parents)
            if top in part.parents
        ]
        return "/".join(reversed(names)) or top.name

    agent_files: defaultdict[Path, list[Path | None]] = defaultdict(list)
    for path, agent_file in rows:
        agent_files[path].append(agent_file)
    notes = [f"The submissions were found inside {top.relative_to(root).as_posix()}."] * (top != root)
    if ambiguous := [
        path
        for path in agent_files
        if path.is_dir() and path not in owners and _may_contain_students(path, course)
    ]:
        names = ", ".join(map(get_name, ambiguous))
        notes.append(
            f"Each of these was graded as one submission, though it has several directories: {names}."
        )

    def find_row(path: Path) -> Path | None:
        return next((parent for parent in (path, *path.parents) if parent in agent_files), None)

    row_notes: defaultdict[Path | None, list[str]] = defaultdict(list)
    for path, staging_note in staging_notes:
        row_path = find_row(path)
        row_notes[row_path].append(_format_staging_note(path, staging_note, row_path or root))
    notes += row_notes[None]
    platform_indexes = {directory.parent / "index.html" for directory in owners}  # Brightspace adds one.
    if unassigned := [
        file.relative_to(root).as_posix()
        for file in sorted(root.rglob("*"))
        if file.is_file() and file not in platform_indexes and find_row(file) is None
    ]:
        notes.append(f"These files belong to no submission: {', '.join(unassigned)}.")
    nested_rows: defaultdict[Path | None, set[Path]] = defaultdict(set)
    for path in agent_files:
        nested_rows[find_row(path.parent)].add(path)

    submissions = []
    for path, agent_file in rows:
        other_versions = {file for file in agent_files[path] if file not in (None, agent_file) and file}
        submission = Submission(
            name=get_name(agent_file if agent_file and other_versions else path),
            path=path,
            agent_file=agent_file.relative_to(path).as_posix() if agent_file else None,
            notes=tuple(row_notes[path]),
            id=owners[path].id if path in owners else "",
            excluded_paths=frozenset(nested_rows[path] | other_versions),
        )
        submissions.append(submission if agent_file else _choose_agent_file(submission, course))
    if groups := sorted({row.name.partition("/")[0] for row in submissions if "/" in row.name}):
        notes.append(f"Each agent file has a separate row in: {', '.join(groups)}.")
    return submissions, notes


def read_single_submission(root: Path, staging_notes: StagingNotes, course: Course) -> Submission:
    """Return all of `root` as one student's submission."""
    notes = tuple(_format_staging_note(path, staging_note, root) for path, staging_note in staging_notes)
    return _choose_agent_file(Submission(root.name, root, None, notes), course)


def format_paths(files: Sequence[Path], directory: Path) -> str:
    """Return the first `MAX_LISTED_FILES` of `files`, relative to `directory`."""
    names = ", ".join(file.relative_to(directory).as_posix() for file in files[:MAX_LISTED_FILES])
    return f"{names} and {len(files) - MAX_LISTED_FILES} more" if len(files) > MAX_LISTED_FILES else names


def _format_staging_note(path: Path, staging_note: str, directory: Path) -> str:
    name = path.name if path == directory else path.relative_to(directory).as_posix()
    return f"{name.removesuffix(OMITTED_SUFFIX)} {staging_note}."


def _choose_agent_file(submission: Submission, course: Course) -> Submission:
    """Choose the shallowest file that has the course's name, or else that defines its classes, if it is unique."""
    files = submission.list_files() if submission.path.is_dir() else []
    if any(file.name.casefold() == (course.file + OMITTED_SUFFIX).casefold() for file in files):
        return submission
    candidates = [file for file in files if file.name.casefold() == course.file.casefold()]
    for suffix in SOURCE_SUFFIXES:
        candidates = candidates or [
            file for file in files if file.suffix == suffix and course.defines_agents(file)
        ]
    min_depth = min((len(file.parts) for file in candidates), default=0)
    shallowest = [file for file in candidates if len(file.parts) == min_depth]
    notes = list(submission.notes)
    if len({file.read_bytes() for file in shallowest}) != 1:
        notes += [f"The agent file could be any of {format_paths(shallowest, submission.path)}."] * bool(
            shallowest
        )
        return attrs.evolve(submission, notes=tuple(notes))
    agent_file = shallowest[0].relative_to(submission.path).as_posix()
    if shallowest[0].name.casefold() != course.file.casefold():
        notes.append(f"{agent_file} was graded as {course.file}, since it defines the agents.")
    if ignored := [file for file in candidates if file != shallowest[0]]:
        notes.append(f"{agent_file} was graded, and not {format_paths(ignored, submission.path)}.")
    return attrs.evolve(submission, agent_file=agent_file, notes=tuple(notes))


def _skip_wrappers(directory: Path, owners: Collection[Path], course: Course) -> Path:
    """Return the innermost directory that holds all submissions."""
    entries = _list_entries(directory, course)
    is_wrapper = len(entries) == 1 and entries[0] not in owners and not _list_agent_files(directory, course)
    return _skip_wrappers(entries[0], owners, course) if is_wrapper and entries[0].is_dir() else directory


def _split_directory(
    directory: Path, root: Path, owners: Collection[Path], course: Course, may_be_group: bool
) -> Iterator[tuple[Path, Path | None]]:
    """Yield the path and the agent file of each row in `directory`."""
    files = find_files_named(course.file, directory)
    if directory in owners:  # The members of a team may each upload the same file.
        by_sibling_count = sorted(files, key=lambda file: len(list(file.parent.iterdir())))
        versions = {file.read_bytes(): file for file in by_sibling_count}
        yield from ((directory, file) for file in (sorted(versions.values()) if versions else [None]))
        return
    top_files, entries = _list_agent_files(directory, course), _list_entries(directory, course)
    if directory == root:
        is_group = not top_files or bool(owners) or _has_student_directories(entries, course)
    else:
        is_group = any(directory in owner.parents for owner in owners)
    if len(files) < 2 and not (is_group or (may_be_group and _may_contain_students(directory, course))):
        yield directory, next(iter(files), None)
        return
    yield from ((directory, file) for file in top_files)  # Several only if their names differ in letter case.
    file_counts = {entry: len(find_files_named(course.file, entry)) for entry in entries}
    # Beside an agent file and one backup of it, the other directories are components of that submission.
    splits_all = not top_files or directory == root or sum(map(bool, file_counts.values())) > 1
    section_file_count = sum(
        count for entry, count in file_counts.items() if count > 1 and not _list_agent_files(entry, course)
    )
    may_hold_groups = len(entries) == 1 or 2 * section_file_count > len(files)
    for entry, count in file_counts.items():
        if entry.is_file():
            yield from [(entry, None)] * splits_all
        elif count or directory == root or (splits_all and not COMPONENT_DIRECTORY.fullmatch(entry.name)):
            yield from _split_directory(entry, root, owners, course, may_hold_groups)


def _has_student_directories(entries: Sequence[Path], course: Course) -> bool:
    """Return whether the directories beside a top-level agent file are submissions, and not its components."""
    directories = _exclude_components(entries)
    return len(directories) > 1 or any(
        course.defines_agents(file) for entry in directories for file in entry.rglob("*")
    )


def _may_contain_students(directory: Path, course: Course) -> bool:
    """Return whether the subdirectories could be several students' submissions."""
    if _list_agent_files(directory, course):
        return False
    subdirectories = [entry for entry in directory.iterdir() if entry.is_dir()]
    if len(subdirectories) == 1:
        return _may_contain_students(subdirectories[0], course)
    return len(_exclude_components(subdirectories)) > 1


def _exclude_components(entries: Sequence[Path]) -> list[Path]:
    return [
        entry
        for entry in entries
        if entry.is_dir() and not COMPONENT_DIRECTORY.fullmatch(entry.name) and not _has_only_outputs(entry)
    ]


def _has_only_outputs(directory: Path) -> bool:
    suffixes = {file.suffix.lower() for file in directory.rglob("*") if file.is_file()}
    return bool(suffixes) and suffixes <= OUTPUT_SUFFIXES


def _list_agent_files(directory: Path, course: Course) -> list[Path]:
    """Return the agent files directly in `directory`."""
    return sorted(
        file
        for file in directory.iterdir()
        if file.name.casefold() == course.file.casefold() and file.is_file()
    )


def _list_entries(directory: Path, course: Course) -> list[Path]:
    """Return the possible submissions: directories, and files whose name contains that of the agent file."""
    stem, agent_files = Path(course.file).stem.casefold(), _list_agent_files(directory, course)
    return [
        entry
        for entry in sorted(directory.iterdir(), key=lambda entry: (entry.name.casefold(), entry.name))
        if entry.is_dir() or (stem in entry.name.casefold() and entry not in agent_files)
    ]
