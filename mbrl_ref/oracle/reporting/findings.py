"""The parts of a report: findings with their evidence, and the status of each check."""

from collections.abc import Mapping
from typing import Any, Literal

import attrs

from mbrl_ref.formats.output import json_number
from mbrl_ref.formats.protocol import STEP
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.tables.transition import Transition
from mbrl_ref.tables.value import restore_with_defaults

LineStatus = Literal["right", "wrong", "untold"]
Status = Literal["passed", "failed", "not-checked"]
SkipKind = Literal["beyond-limits", "excluded", "undecided"]
Area = Literal[
    "runs", "acting", "real-update", "model", "planning", "priority", "sweep", "bonus",
    "selection", "expansion", "simulation", "backup",
]  # fmt: skip
FindingKind = Literal["line", "exception", "exit", "timeout", "protocol", "initial-q", "shared-state"]
"""A fault at a line of the pseudocode, or one of the faults in the area `runs`."""

RUNTIME_TITLES: Mapping[FindingKind, str] = {
    "exception": "it crashes",
    "exit": "it dies",
    "timeout": "it hangs",
    "protocol": "its reply makes no sense",
    "initial-q": "Q starts at 0",
    "shared-state": "instances share what they learn",
}
EXECUTION_FAILURES: tuple[FindingKind, ...] = ("exception", "exit", "timeout", "protocol")


@attrs.frozen
class Allowed:
    """A value that the reference can produce."""

    value: float
    arithmetic: str = ""

    def __str__(self) -> str:
        return format_number(self.value) + (f" = {self.arithmetic}" if self.arithmetic else "")


@attrs.frozen
class Source:
    """A statement in the user's code."""

    file: str
    line: int
    code: str = ""
    cell: int | None = None
    """In a notebook, the number of the cell, from 1. `line` then counts within the cell."""
    remark: str = ""
    """The values of the statement's variables, or the reason why it is shown."""

    @property
    def location(self) -> str:
        return (
            f"{self.file}:{self.line}"
            if self.cell is None
            else f"{self.file}, cell {self.cell}, line {self.line}"
        )

    def __str__(self) -> str:
        return f"{self.location}\n  {self.line} | {self.code}" + (f"\n  {self.remark}" if self.remark else "")

    def to_json(self) -> dict[str, object]:
        return {"file": self.file, "line": self.line} | ({} if self.cell is None else {"cell": self.cell})


@attrs.frozen(kw_only=True)
class Finding:
    """One fault, with its evidence."""

    area: Area
    line: str | None
    """The label of the line of pseudocode, or None if the fault belongs to no line."""
    title: str
    """What that line does, or what went wrong."""
    message: str
    """The evidence, as sentences."""
    check: str = ""
    """The name of the check that found it."""
    settings: tuple[tuple[str, float], ...] = ()
    history: tuple[Transition, ...] = ()
    """The shortest trajectory found that shows it."""
    allowed: tuple[Allowed, ...] = ()
    got: float | None = None
    mistake: str = ""
    """What the line does instead, if a known bug was confirmed on fresh trajectories."""
    source: Source | None = None
    statistical: bool = False
    """Whether it rests on frequencies, and not on an impossible value."""
    kind: FindingKind = "line"
    is_guess: bool = False
    """Whether no known bug explains the values, so that `line` is uncertain."""
    observed_steps: tuple[str, ...] = ()
    """For an observed program: each step of `history` as text, with the program's own states and actions."""

    __setstate__ = restore_with_defaults

    def to_json(self) -> dict[str, object]:
        return {
            "area": self.area,
            "line": self.line,
            "title": self.title,
            "message": self.message,
            "check": self.check,
            "settings": dict(self.settings),
            "history": [dict(zip(STEP, step.astuple(), strict=True)) for step in self.history],
            "allowed": [
                {"value": json_number(allowed.value), "arithmetic": allowed.arithmetic}
                for allowed in self.allowed
            ],
            "observed_steps": list(self.observed_steps),
            "got": None if self.got is None else json_number(self.got),
            "mistake": self.mistake or None,
            "source": None if self.source is None else self.source.to_json(),
        }


def create_runtime_finding(kind: FindingKind, message: str, **evidence: Any) -> Finding:
    """Return a finding in the area `runs`. `evidence` holds further fields of `Finding`."""
    return Finding(area="runs", line=None, kind=kind, title=RUNTIME_TITLES[kind], message=message, **evidence)


@attrs.frozen
class UnverifiedLines:
    """Lines that the candidate implements, and that no check could verify."""

    lines: tuple[str, ...]
    cause: str
    remedy: str = ""
    """The smallest change that would decide them."""

    def __str__(self) -> str:
        return f"Not verified: {', '.join(self.lines)}, because {self.cause}.\n{self.remedy}".strip()

    def to_json(self) -> dict[str, object]:
        return {"lines": list(self.lines), "cause": self.cause, "remedy": self.remedy}


@attrs.frozen
class Check:
    """The status of one named group of probes. A skipped check never counts as a pass."""

    name: str
    status: Status
    reason: str = ""
    description: str = attrs.field(default="", eq=False, repr=False)
    """What it examines, if its name does not say."""

    __setstate__ = restore_with_defaults

    def __bool__(self) -> bool:
        return self.status == "passed"

    def to_json(self) -> dict[str, object]:
        return {"name": self.name, "status": self.status, "reason": self.reason}
