"""A clean scratch copy of an export: archives unpacked, clutter and links left out."""

import filecmp
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast

from mbrl_ref.errors import InputError, LimitError
from mbrl_ref.oracle.grading.names import find_files_named

MAX_FILE_MB = 16
MAX_ARCHIVE_MB = 1024
MAX_MEMBERS = 100_000
MAX_DEPTH = 100
MAX_NESTED_ARCHIVES = 3
OMITTED_SUFFIX = ".omitted"
"""Marks the empty placeholder of a file that was not copied, so that its owner still gets a row."""

ARCHIVES = (".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".rar", ".7z")
IGNORED_NAMES = {
    "__macosx", "__pycache__", ".ds_store", "thumbs.db", "desktop.ini", ".ipynb_checkpoints", ".git", ".hg",
    ".svn", ".idea", ".vscode", ".vs", ".history", ".spyproject", ".mypy_cache", ".pytest_cache",
    ".ruff_cache", ".trash", ".venv", "venv", "site-packages", "node_modules",
}  # fmt: skip
VIRTUALENV_MARKS = {"pyvenv.cfg", "conda-meta"}
VIRTUALENV_PARTS = {"bin", "include", "lib", "lib64", "library", "scripts", "share", "conda-meta"}

StagingNotes = list[tuple[Path, str]]
"""What was left out or renamed, by its place in the copy."""
Member = tuple[str, int, Callable[[], IO[bytes]]]


def stage(source: Path, copy: Path, agent_file: str) -> StagingNotes:
    """Copies a folder, or an archive's contents, to the new folder `copy`. `agent_file` names the agents' file."""
    staging_notes: StagingNotes = []
    if source.is_dir():
        _copy_directory(source, copy, staging_notes, 0)
    else:
        copy.mkdir()
        if (error_message := _unpack(source, copy, staging_notes)) is not None:
            raise InputError(f"{source} is not a folder, and {error_message}")
    _unpack_all(copy, staging_notes, MAX_NESTED_ARCHIVES, copy, agent_file)
    return staging_notes


def _is_ignored(name: str) -> bool:
    return name.casefold() in IGNORED_NAMES or name.startswith("._")


def _copy_directory(source: Path, copy: Path, staging_notes: StagingNotes, depth: int) -> None:
    copy.mkdir()
    entries = sorted(source.iterdir())
    skipped = VIRTUALENV_PARTS if any(entry.name in VIRTUALENV_MARKS for entry in entries) else set()
    for entry in entries:
        if _is_ignored(entry.name) or entry.name.casefold() in skipped:
            continue
        try:
            _copy_entry(entry, copy / entry.name, staging_notes, depth)
        except (OSError, LimitError) as error:
            _omit_file(copy / entry.name, getattr(error, "strerror", None) or str(error), staging_notes)


def _omit_file(copy: Path, reason: str, staging_notes: StagingNotes) -> None:
    """Replace a missing or partial copy by a placeholder."""
    if copy.is_dir():
        shutil.rmtree(copy)
        copy.mkdir()
    else:
        copy.unlink(missing_ok=True)
        # The file system may refuse the longer name, or be full.
        with suppress(OSError):
            copy.with_name(copy.name + OMITTED_SUFFIX).touch()
            copy = copy.with_name(copy.name + OMITTED_SUFFIX)
    staging_notes.append((copy, f"was left out: {reason}"))


def _copy_entry(entry: Path, copy: Path, staging_notes: StagingNotes, depth: int) -> None:
    # Only whoever assembled the class can have made a link at the top.
    trusted = depth == 0 and entry.is_dir() and not entry.parent.resolve().is_relative_to(entry.resolve())
    if entry.is_symlink() and not entry.is_file() and not trusted:
        copy.mkdir()
        raise LimitError("it is a link, and was not followed")
    if entry.is_dir():
        if depth == MAX_DEPTH:
            raise LimitError(f"it lies more than {MAX_DEPTH} folders deep")
        _copy_directory(entry, copy, staging_notes, depth + 1)
    elif entry.is_file():
        _admit(entry.name, entry.stat().st_size)
        shutil.copyfile(entry, copy)


def _admit(name: str, size: int) -> None:
    if size > MAX_FILE_MB * 2**20 and archive_stem(name) is None:
        raise LimitError(f"it is larger than {MAX_FILE_MB} MiB")


def archive_stem(name: str) -> str | None:
    """The name without its ending, if it is an archive's."""
    return next((name[: -len(ending)] for ending in ARCHIVES if name.lower().endswith(ending)), None)


def _unpack_all(
    directory: Path, staging_notes: StagingNotes, levels: int, root: Path, agent_file: str
) -> None:
    """Turns each archive into a folder of the same name, unless someone has unpacked it already."""
    for archive in sorted(directory.rglob("*")):
        stem = archive_stem(archive.name)
        if stem is None or not archive.is_file():
            continue
        packed = archive.rename(archive.with_name("._packed"))
        archive.mkdir()
        error_message = (
            _unpack(packed, archive, staging_notes) if levels else "lies inside too many other archives"
        )
        packed.unlink()
        if error_message is not None:
            staging_notes.append((archive, error_message))
            continue
        _unpack_all(archive, staging_notes, levels - 1, root, agent_file)
        if (twin := _unpacked_into(archive, archive.parent / stem, root, agent_file)) is not None:
            _drop_copies(archive, twin)
            staging_notes.append((twin / archive.name, "had been unpacked already"))


def _unpacked_into(contents: Path, namesake: Path, root: Path, agent_file: str) -> Path | None:
    """The folder that holds its agent files already: the one named after it, or the one that it lies in."""
    files, around = find_files_named(agent_file, contents), contents.parent
    if (
        namesake != around
        and namesake.is_dir()
        and all(_has_copy(file, find_files_named(agent_file, namesake)) for file in files)
    ):
        return namesake
    beside = all(_has_copy(file, [around / file.relative_to(contents)]) for file in files)
    # Among other submissions, a copy of one agent file is a partner's submission.
    among_others = around == root or len(find_files_named(agent_file, around)) > 2 * len(files)
    return around if files and beside and not (among_others and len(files) == 1) else None


def _has_copy(file: Path, others: list[Path]) -> bool:
    return any(other.is_file() and filecmp.cmp(file, other, shallow=False) for other in others)


def _drop_copies(contents: Path, twin: Path) -> None:
    """Whatever only the archive holds stays with the submission."""
    unpacked = [file for file in twin.rglob("*") if not file.is_relative_to(contents)]
    for file in list(contents.rglob("*")):
        if file.is_file() and _has_copy(file, [other for other in unpacked if other.name == file.name]):
            file.unlink()
    if not any(file.is_file() for file in contents.rglob("*")):
        shutil.rmtree(contents)
    elif twin != contents.parent:
        shutil.move(contents, twin / f"{contents.name} (the rest)")


def _unpack(archive: Path, directory: Path, staging_notes: StagingNotes) -> str | None:
    """Fills the empty folder, or leaves it empty and says why."""
    try:
        _extract(archive, directory, staging_notes)
    except Exception as error:  # Each format and compression has its own ways to be damaged.
        shutil.rmtree(directory)
        directory.mkdir()
        return f"could not be unpacked: {getattr(error, 'strerror', None) or error}"
    return None


def _extract(archive: Path, directory: Path, staging_notes: StagingNotes) -> None:
    total = 0
    for count, (name, size, contents) in enumerate(_members(archive), 1):
        total += size
        if total > MAX_ARCHIVE_MB * 2**20 or count > MAX_MEMBERS:
            raise LimitError(f"it holds more than {MAX_ARCHIVE_MB} MiB or {MAX_MEMBERS} files")
        parts = PurePosixPath(name.replace("\\", "/").lstrip("/")).parts
        if ".." in parts or len(parts) > MAX_DEPTH:
            raise LimitError(f"it holds the path {name[:200]}")
        if any(map(_is_ignored, parts)):
            continue
        file = directory.joinpath(*parts)
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            _admit(name, size)
        except LimitError as error:
            _omit_file(file, str(error), staging_notes)
            continue
        with contents() as source, file.open("wb") as copy:
            shutil.copyfileobj(source, copy)


def _members(archive: Path) -> Iterator[Member]:
    """The regular files alone: a link could lead out of the copy."""
    if tarfile.is_tarfile(archive):  # First, since a zip at the end of a tar makes that look like a zip.
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.isfile():
                    yield (
                        member.name,
                        member.size,
                        cast("Callable[[], IO[bytes]]", partial(tar.extractfile, member)),
                    )
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                if not info.filename.endswith(("/", "\\")):
                    yield info.filename, info.file_size, partial(zipped.open, info)
    else:
        raise LimitError("only whole zip and tar archives can be read")
