"""Points for a grade, by a rubric that the teacher may write in TOML."""

import math
import os
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple, Self, get_args

import attrs

from mbrl_ref.errors import InputError, LimitError
from mbrl_ref.oracle.grading.course import SIDES, Course
from mbrl_ref.oracle.grading.grades import Grade, Mark
from mbrl_ref.oracle.options import Departure
from mbrl_ref.oracle.reporting.report import SCORE_CAPS, Report
from mbrl_ref.oracle.suites.registry import AGENT_SUITES
from mbrl_ref.oracle.suites.session import list_labels

AGENT_POINTS, SIDE_POINTS = 4.0, 1.0
MAX_RUBRIC_BYTES = 20_000


class _Fractions(NamedTuple):
    right: float
    untold: float


@attrs.frozen
class Rubric:
    points: Mapping[str, float]
    """For each algorithm, the environment and the experiment."""
    lines: Mapping[str, float] = attrs.Factory(dict)
    """Each line's weight within its algorithm, where that is not 1."""
    departures: Mapping[str, float] = attrs.Factory(dict)
    """The points that a departure costs, unless it is allowed."""
    caps: Mapping[str, float] = SCORE_CAPS
    """The highest fraction of an agent's points, by its report's `convergence`."""

    @classmethod
    def usual(cls, course: Course) -> Self:
        return cls({part: SIDE_POINTS if part in SIDES else AGENT_POINTS for part in course.parts})

    @classmethod
    def read(cls, path: str | os.PathLike[str], course: Course) -> Self:
        if (size := Path(path).stat().st_size) > MAX_RUBRIC_BYTES:
            raise LimitError(f"the rubric {path} has {size:,} bytes, past the limit of {MAX_RUBRIC_BYTES:,}")
        try:
            return cls._from_entries(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")), course)
        except RecursionError:
            raise LimitError(f"the rubric {path} is nested too deeply; it needs at most 3 levels") from None
        except UnicodeDecodeError:
            raise InputError(f"the rubric {path} is not UTF-8 text: save it as that") from None
        except (tomllib.TOMLDecodeError, InputError) as error:
            raise InputError(f"the rubric {path}: {error}") from None

    @classmethod
    def _from_entries(cls, entries: dict[str, object], course: Course) -> Self:
        if unknown := entries.keys() - {"total", "points", "lines", "departures", "caps"}:
            raise InputError(f"{min(unknown)!r} is none of total, points, lines, departures and caps")
        labels = {
            algorithm: sorted(list_labels(AGENT_SUITES[algorithm]().checks))
            for algorithm in course.classes.values()
        }
        rubric = cls(
            _read_numbers(entries, "points", course.parts),
            _read_numbers(
                entries,
                "lines",
                [label for algorithm_labels in labels.values() for label in algorithm_labels],
            ),
            _read_numbers(entries, "departures", get_args(Departure)),
            {**SCORE_CAPS, **_read_numbers(entries, "caps", SCORE_CAPS)},
        )
        if not rubric.caps["no-progress"] <= rubric.caps["improves"] <= 1:
            raise InputError(
                f"caps must satisfy no-progress <= improves <= 1, but they are {dict(rubric.caps)}"
            )
        if not entries.get("total"):
            raise InputError("it needs a total above 0, such as total = 10, above its first section")
        total, given = _read_number("total", entries["total"]), math.fsum(rubric.points.values())
        if not math.isclose(total, given):
            raise InputError(f"total is {total:g}, but the points add up to {given:g}")
        for algorithm, algorithm_labels in labels.items():
            if not any(rubric.lines.get(label, 1) for label in algorithm_labels):
                raise InputError(f"lines gives no weight to any line of {algorithm}")
        return rubric

    def marks(self, grade: Grade) -> tuple[Mark, ...]:
        """What could not be told is left to the teacher: it is neither earned nor lost."""
        marks = []
        for part, points in self.points.items():
            if part in SIDES:
                status = dict(grade.sides)[part].status
                fractions, cost = _Fractions(status == "passed", status in ("not-checked", "error")), 0.0
            else:
                report = grade.by_algorithm[part]
                refused = set(report.departures) - set(report.allowed)
                fractions, cost = (
                    self._compute_fractions(report),
                    sum(self.departures.get(name, 0) for name in refused),
                )
            earned = max(0.0, points * fractions.right - cost)
            marks.append(Mark(part, round(earned, 2), round(points * fractions.untold, 2), points))
        return tuple(marks)

    def _compute_fractions(self, report: Report) -> _Fractions:
        if not report.lines:
            return _Fractions(0, 1)
        weights = {"right": 0.0, "wrong": 0.0, "untold": 0.0}
        for label, status in report.lines:
            weights[status] += self.lines.get(label, 1)
        total, cap = sum(weights.values()), self.caps.get(str(report.convergence), 1.0)
        right = min(weights["right"] / total, cap)
        return _Fractions(right, min(weights["untold"] / total, cap - right))


def _read_numbers(entries: Mapping[str, object], section: str, known: Collection[str]) -> dict[str, float]:
    table = entries.get(section, {})
    if not isinstance(table, dict):
        raise InputError(f"{section} must be a section, headed [{section}]")
    found = {}
    for key, value in table.items():
        # Without quotes, TOML reads A3.13 as the entry 13 of a table A3.
        inner = {f"{key}.{rest}": value[rest] for rest in value} if isinstance(value, dict) else {key: value}
        for name, number in inner.items():
            if name not in known:
                raise InputError(f"{section} has no entry {name!r}, only {', '.join(known)}")
            found[name] = _read_number(f"{section}.{name}", number)
    return found


def _read_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise InputError(f"{name} must be a number, and not negative: it is {value!r}")
    return float(value)
