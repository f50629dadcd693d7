"""The folder of results. It remembers what it wrote, and replaces nothing else."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from mbrl_ref.errors import InputError
from mbrl_ref.formats.output import whole_file

GRADEBOOK = "grades.csv"
OVERVIEW = "index.html"
BRIGHTSPACE = "brightspace.csv"
REVIEW = "review.csv"
LOCK = ".mbrl-ref-lock"
FEEDBACK = "feedback"
UNFINISHED = "unfinished"
DIGEST_FILE = ".mbrl-ref-digests"
LONGEST_NAME = 60


def require_outside(output: str | os.PathLike[str], directory: Path) -> None:
    """Refuses an output that would land in the class's folder, or in a submission that is linked from it."""
    real = Path(os.path.realpath(output))
    for path in (directory, *directory.glob("*")):
        if real.is_relative_to(os.path.realpath(path)):
            raise InputError(f"{output} lies among the submissions in {directory}: write it elsewhere")


@contextmanager
def lock_output_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and keep other processes from grading into it during the block.

    Raises:
        InputError: Another process holds the lock.
    """
    created = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory / LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"another grade command is writing to {directory}: wait for it, or change --out"
        ) from None
    try:
        yield
    finally:
        lock.release()
        if created and set(os.listdir(directory)) <= {LOCK}:  # The input was refused.
            (directory / LOCK).unlink(missing_ok=True)
            with suppress(OSError):
                for path in created:
                    path.rmdir()


def page_names(names: Sequence[str]) -> list[str]:
    """A file for each submission's feedback, distinct even where letter case is ignored."""
    pages: dict[str, str] = {}
    for name in names:
        stem = (
            re.sub(r"\W+", "-", unicodedata.normalize("NFC", name)).strip("-")[:LONGEST_NAME] or "submission"
        )
        page, copy = stem, 1
        while page.casefold() in pages:
            copy += 1
            page = f"{stem}-{copy}"
        pages[page.casefold()] = f"{FEEDBACK}/{page}.html"
    return list(pages.values())


class Destination:
    """An earlier report stays as it is until `finish`. Meanwhile the new one grows in a folder of its own."""

    def __init__(self, directory: Path, names: Sequence[str]) -> None:
        self._directory, self._digest_file = directory, directory / DIGEST_FILE
        self._names = (*names, GRADEBOOK, OVERVIEW)
        self.current_directory = (
            directory / UNFINISHED if self._find_replaceable_files(directory) else directory
        )
        for file in self._find_replaceable_files(directory / UNFINISHED):
            file.unlink()
        (self.current_directory / FEEDBACK).mkdir(parents=True, exist_ok=True)

    def write(self, name: str, contents: bytes) -> None:
        self._write_file(self.current_directory / name, contents)

    def has_edited_review(self) -> bool:
        """Return whether the teacher has changed `REVIEW` since it was written."""
        path = self._directory / REVIEW
        return path.is_file() and _digest(path.read_bytes()) not in self._read_digests()

    def write_review(self, contents: bytes) -> None:
        """Write `REVIEW`, unless it holds the teacher's decisions."""
        if not self.has_edited_review():
            self._write_file(self._directory / REVIEW, contents)

    def _write_file(self, path: Path, contents: bytes) -> None:
        # The ledger comes first, so that an interruption leaves no file unaccounted for.
        with self._digest_file.open("a") as digests:
            digests.write(f"{_digest(contents)}\n")
        with whole_file(path) as draft:
            draft.write_bytes(contents)

    def _read_digests(self) -> set[str]:
        return set(self._digest_file.read_text().split()) if self._digest_file.is_file() else set()

    def finish(self) -> None:
        """Puts the new report, which must be whole, in the place of the earlier one."""
        if self.current_directory != self._directory:
            outdated = self._find_replaceable_files(self._directory) - {
                self._directory / name for name in self._names
            }
            (self._directory / FEEDBACK).mkdir(exist_ok=True)
            for name in self._names:
                (self.current_directory / name).replace(self._directory / name)
            for file in outdated:
                file.unlink()
        with suppress(OSError):  # It stays if someone has put files there.
            (self._directory / UNFINISHED / FEEDBACK).rmdir()
            (self._directory / UNFINISHED).rmdir()

    def _find_replaceable_files(self, directory: Path) -> set[Path]:
        """The files that an earlier run wrote there. Refuses if any other is in the way."""
        digests = self._read_digests()
        files = [
            directory / GRADEBOOK,
            directory / OVERVIEW,
            directory / BRIGHTSPACE,
            *(directory / FEEDBACK).glob("*.html"),
        ]
        earlier = {file for file in files if file.is_file() and _digest(file.read_bytes()) in digests}
        for file in (directory / name for name in self._names):
            if os.path.lexists(file) and file not in earlier:
                raise InputError(
                    f"{file} is not as an earlier report left it, so it was not replaced: "
                    "move it away, or choose another folder with --out"
                )
        return earlier


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
