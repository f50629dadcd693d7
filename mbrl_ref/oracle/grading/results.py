"""Writes a class's results as they come."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from mbrl_ref.oracle.grading import pages
from mbrl_ref.oracle.grading.brightspace import BrightspaceImport
from mbrl_ref.oracle.grading.destination import (
    BRIGHTSPACE,
    GRADEBOOK,
    OVERVIEW,
    REVIEW,
    Destination,
    page_names,
)
from mbrl_ref.oracle.grading.grades import Grade
from mbrl_ref.oracle.grading.review import list_review_rows
from mbrl_ref.oracle.grading.submissions import Submission

SUMMARY_SHARE = 0.02
"""The most of the time that goes into rewriting the CSV and the overview, which grow with the class."""


class Results:
    def __init__(
        self, directory: Path, title: str, submissions: Sequence[Submission], notes: Sequence[str],
        parts: Sequence[str], upload: BrightspaceImport | None,
    ) -> None:  # fmt: skip
        self._grades: dict[int, Grade] = {}
        self._title, self._notes, self._parts, self._upload = title, notes, parts, upload
        names = [submission.name for submission in submissions]
        self._pages, self._owners = page_names(names), upload.match_students(names) if upload else {}
        self._entries = [pages.Entry(submission.name, id=submission.id) for submission in submissions]
        self.destination = Destination(directory, [*self._pages, *[BRIGHTSPACE] * bool(upload)])
        self._next_summary = 0.0

    def add(self, index: int, grade: Grade) -> None:
        entry = pages.Entry.of(grade, self._pages[index])
        self.destination.write(entry.page, pages.student_page(entry))
        self._grades[index], self._entries[index] = grade, entry
        if time.monotonic() >= self._next_summary:
            self.summarise()

    def in_order(self) -> tuple[Grade, ...]:
        return tuple(self._grades[index] for index in sorted(self._grades))

    def notes(self) -> Iterator[str]:
        yield from self._notes
        if undecided := [grade.name for grade in self.in_order() if grade.total.to_review]:
            yield (
                f"These have points to review{f', and no row in {BRIGHTSPACE}' * bool(self._upload)}: "
                f"{'; '.join(undecided)}. Fill in the column awarded of {REVIEW}, and run the same command again."
            )
        if self._upload is None:
            return
        if unknown := [entry.name for entry in self._entries if entry.name not in self._owners]:
            yield f"{BRIGHTSPACE} leaves out these, which fit no one student of the class list: {'; '.join(unknown)}."
        present = set(self._owners.values())
        if absent := [student.name for student in self._upload.students if student not in present]:
            yield f"These students of the class list have no submission that is surely theirs: {'; '.join(absent)}."

    def summarise(self) -> None:
        began, write = time.monotonic(), self.destination.write
        write(GRADEBOOK, pages.gradebook(self._entries, self._parts))
        write(OVERVIEW, pages.overview(self._title, self._entries, list(self.notes()), self._parts))
        if self._upload is not None:
            write(BRIGHTSPACE, pages.as_csv(self._upload.list_rows(self._owners, self.in_order()), "utf-8"))
        self._next_summary = began + (time.monotonic() - began) / SUMMARY_SHARE

    def finish(self) -> None:
        """Replace the earlier report by the complete new one."""
        self.destination.finish()
        self.destination.write_review(pages.as_csv(list_review_rows(self.in_order()), "utf-8-sig"))
