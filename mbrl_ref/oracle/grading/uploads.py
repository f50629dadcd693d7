"""Groups the uploads of a staged export into one directory for each student or team."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from mbrl_ref.oracle.grading.course import Course
from mbrl_ref.oracle.grading.names import find_files_named, is_named
from mbrl_ref.oracle.grading.platforms import (
    PLATFORM_PARSERS,
    Upload,
    parse_name_prefixes,
    parse_time,
    remove_resubmission_suffix,
)
from mbrl_ref.oracle.grading.staging import OMITTED_SUFFIX, StagingNotes

SOURCE_SUFFIXES = (".py", ".ipynb")


class Owner(NamedTuple):
    name: str
    id: str


def group_uploads(root: Path, staging_notes: StagingNotes, course: Course) -> dict[Path, Owner]:
    """Move each owner's uploads into a new directory.

    Args:
        root: The staged export.
        staging_notes: Extended with each file that is superseded or renamed, and updated for the moves.
        course: Names the agent file and its classes.

    Returns:
        The new directories, with their owners.
    """
    owners: dict[Path, Owner] = {}
    for export_directory, uploads in _find_exports(root, course, is_outermost=True):
        groups: defaultdict[str, list[Upload]] = defaultdict(list)
        for upload in uploads:
            groups[upload.key].append(upload)
        first_uploads = sorted(
            (group[0] for group in groups.values()), key=lambda upload: upload.name.casefold()
        )
        name_counts = Counter(upload.name for upload in first_uploads)
        id_counts = Counter(upload.id for upload in first_uploads)
        for index, upload in enumerate(first_uploads):
            directory = export_directory / f"._{index:06}"  # Staging omits all names with this prefix.
            _merge_uploads(groups[upload.key], directory, staging_notes, course)
            owner_id = upload.key if upload.id and id_counts[upload.id] > 1 else upload.id
            suffix = f" ({owner_id or upload.key})" * (name_counts[upload.name] > 1)
            owners[directory] = Owner(upload.name + suffix, owner_id)
    return owners


def _find_exports(directory: Path, course: Course, is_outermost: bool) -> Iterator[tuple[Path, list[Upload]]]:
    """Yield the directories that a platform filled. A student's own file names can match a pattern by accident."""
    entries = sorted(directory.iterdir())
    has_agent_file = any(is_named(entry.name, course.file) for entry in entries)
    for parse in (*PLATFORM_PARSERS, parse_name_prefixes):
        uploads = parse(entries, course)
        if uploads and parse is not parse_name_prefixes:
            parsed_paths = {upload.path for upload in uploads}
            uploads += parse_name_prefixes([entry for entry in entries if entry not in parsed_paths], course)
        agent_owner_count = len({upload.key for upload in uploads if _has_agent_file(upload, course)})
        is_majority = 2 * len(uploads) >= len(entries) > 0
        if has_agent_file:  # The directory is a submission, or the teacher left a template in the export.
            is_export = is_outermost and agent_owner_count > 1 and parse is not parse_name_prefixes
        else:
            is_export = agent_owner_count > 1 or (is_majority and (is_outermost or agent_owner_count > 0))
        if is_export:
            yield directory, uploads
            return
    subdirectories = [entry for entry in entries if entry.is_dir()]
    if is_outermost or not has_agent_file:
        for subdirectory in subdirectories:
            yield from _find_exports(
                subdirectory, course, is_outermost and len(subdirectories) == 1 and not has_agent_file
            )


def _has_agent_file(upload: Upload, course: Course) -> bool:
    file_name = remove_resubmission_suffix(upload.file, course)
    return is_named(file_name, course.file) or bool(find_files_named(course.file, upload.path))


def _merge_uploads(
    uploads: Sequence[Upload], directory: Path, staging_notes: StagingNotes, course: Course
) -> None:
    """A later upload supersedes the source files of the same name. If the order is unknown, all are kept."""
    directory.mkdir()
    times = {upload.time: parse_time(upload.time) for upload in uploads}
    is_ordered = None not in times.values()
    for time in sorted(times, key=lambda time: times[time] or datetime.min):
        moves = [move for upload in uploads if upload.time == time for move in _list_moves(upload, course)]
        new_names = {name for _, name in moves} | {
            file.name for source, _ in moves for file in source.rglob("*")
        }
        superseded_names = {name.removesuffix(OMITTED_SUFFIX).casefold() for name in new_names if is_ordered}
        for file in sorted(directory.rglob("*")):
            if file.suffix in SOURCE_SUFFIXES and file.name.casefold() in superseded_names and file.is_file():
                file.unlink()
                staging_notes.append((file, f"was superseded by the upload of {time}"))
        for source, name in moves:
            target = directory / name
            if target.exists():
                target = directory / f"upload {len(list(directory.iterdir()))}" / name
                target.parent.mkdir(exist_ok=True)
            source.rename(target)
            _move_staging_notes(staging_notes, source, target)
    for upload in uploads:
        shutil.rmtree(upload.path, ignore_errors=True)  # The platform's directory, which is empty now.
        _move_staging_notes(staging_notes, upload.path, directory)
    if uploads[0].file_prefix:
        _remove_file_prefix(uploads[0].file_prefix, directory, staging_notes)


def _list_moves(upload: Upload, course: Course) -> list[tuple[Path, str]]:
    """Return each uploaded file or directory with its original name."""
    if upload.file:
        return [(upload.path, remove_resubmission_suffix(upload.file, course))]
    return [(entry, entry.name) for entry in sorted(upload.path.iterdir())]


def _remove_file_prefix(prefix: str, directory: Path, staging_notes: StagingNotes) -> None:
    """Rename the source files that have the prefix. If the name is taken, both versions are kept."""
    for file in sorted(directory.rglob("*")):
        if file.suffix in SOURCE_SUFFIXES and (match := re.fullmatch(f"({prefix})(.+)", file.name)):
            target = file.with_name(match[2])
            if target.exists():
                target = file.parent / match[1].strip(" -.") / match[2]
                target.parent.mkdir(exist_ok=True)
            if not target.exists():
                staging_notes.append((target, f"was uploaded as {file.name}"))
                file.rename(target)


def _move_staging_notes(staging_notes: StagingNotes, source: Path, target: Path) -> None:
    prefix, length = source.parts, len(source.parts)
    for index, (path, staging_note) in enumerate(staging_notes):
        if path.parts[:length] == prefix:
            staging_notes[index] = target.joinpath(*path.parts[length:]), staging_note
