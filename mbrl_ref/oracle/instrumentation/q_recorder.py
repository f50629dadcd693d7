"""Records a candidate's writes to its Q table."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral, Real
from types import CodeType, FrameLocalsProxyType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, SupportsIndex

import attrs
import numpy as np
from numpy.typing import NDArray

from mbrl_ref.formats.protocol import Table
from mbrl_ref.oracle.instrumentation.guards import find_guard
from mbrl_ref.oracle.instrumentation.scope import NAMESPACE_TYPES
from mbrl_ref.oracle.instrumentation.source_locations import (
    is_library_file,
    locate_statement,
)
from mbrl_ref.oracle.reporting.findings import Source

if TYPE_CHECKING:
    from _typeshed import TraceFunction

type Assignment = tuple[int, int, float]
"""(state, action, new value)"""

MAX_LOCATED_WRITES = 600
MAX_WRITES_PER_STATEMENT = 8


class QRecorder:
    """Observes the Q table of one agent.

    Args:
        agent: The object whose attributes refer to the table.
        get_table: Returns the agent's table as it stores it.
    """

    def __init__(self, agent: object, get_table: Callable[[], object]) -> None:
        self._agent, self._get_table = agent, get_table
        self._log: list[Assignment] = []
        self._undo_actions: list[Callable[[], object]] = []

    def start(self) -> None:
        """Replace an array or a list of lists by an equal table that logs each assignment."""
        table = self._get_table()
        if type(table) is np.ndarray and table.ndim >= 2:
            view = table.view(_RecordingArray).attach(
                self._log, np.arange(table.size).reshape(table.shape), table.shape[-1]
            )
            for attributes, name in list(_find_references(self._agent, table, 2)):
                attributes[name] = view
                self._undo_actions.append(partial(_restore_attribute, attributes, name, view, table))
        elif type(table) is list and all(type(row) is list for row in table):
            table[:] = [_RecordingRow(row, state, self._log) for state, row in enumerate(table)]
            self._undo_actions.append(lambda: table.__setitem__(slice(None), [list(row) for row in table]))

    def follow_table(self) -> None:
        """Go on recording if the agent has replaced its array by a new one."""
        if self._undo_actions and type(self._get_table()) is np.ndarray:
            self.stop()
            self.start()

    def take_writes(self) -> list[Assignment] | None:
        """Return the assignments since the last call, or None if they are not being recorded."""
        writes, self._log[:] = self._log[:], []
        return writes if self._undo_actions else None

    def stop(self) -> None:
        """Restore the agent's table."""
        while self._undo_actions:
            self._undo_actions.pop()()

    def locate_writes(
        self, call: Callable[[], object], copy_table: Callable[[], Table], table_name: str
    ) -> LocatedWrites:
        """Run `call` line by line, and attribute each change of Q to a statement. This works for any table.

        Args:
            call: Makes the agent learn one step.
            copy_table: Returns a copy of the table as an array.
            table_name: The table's name in the user's code.
        """
        writes: list[LocatedWrite] = []
        executed_lines: dict[CodeType, set[int]] = {}
        write_stack: list[tuple[CodeType, int]] = []
        previous_table = copy_table()

        def enter_frame(frame: FrameType, _event: str, _value: object) -> TraceFunction | None:
            if is_library_file(frame.f_code.co_filename) or frame.f_code.co_name.startswith("<"):
                return None
            lines, current_line = executed_lines.setdefault(frame.f_code, set()), 0

            def trace_event(frame: FrameType, event: str, _value: object) -> TraceFunction:
                nonlocal previous_table, write_stack, current_line
                if current_line and len(writes) < MAX_LOCATED_WRITES:
                    table = copy_table()
                    for state, action in np.argwhere(table != previous_table)[
                        :MAX_WRITES_PER_STATEMENT
                    ].tolist():
                        source = locate_statement(frame, current_line)
                        callers = traceback.walk_stack(frame.f_back)
                        write_stack = [
                            (frame.f_code, current_line),
                            *((caller.f_code, line) for caller, line in callers),
                        ]
                        writes.append(LocatedWrite((state, action), float(table[state, action]), source))
                    previous_table = table
                if event == "line":
                    current_line = frame.f_lineno
                    lines.add(current_line)
                return trace_event

            return trace_event

        previous_tracer = sys.gettrace()
        sys.settrace(enter_frame)
        try:
            call()
        finally:
            sys.settrace(previous_tracer)
        return LocatedWrites(writes, find_guard(executed_lines, write_stack, table_name))


class LocatedWrite(NamedTuple):
    pair: tuple[int, int]
    value: float
    source: Source


class LocatedWrites(NamedTuple):
    """The changes of Q in one step, each with its statement."""

    writes: Sequence[LocatedWrite]
    fallback_source: Source | None
    """The statement to show if a write is missing: the condition or the loop that guards it."""

    def to_json(self) -> object:
        writes = [(*write.pair, write.value, attrs.astuple(write.source)) for write in self.writes]
        return writes, self.fallback_source and attrs.astuple(self.fallback_source)

    @classmethod
    def from_json(cls, value: Any) -> LocatedWrites:
        writes, fallback_source = value
        return cls(
            [
                LocatedWrite((state, action), value, Source(*source))
                for state, action, value, source in writes
            ],
            fallback_source and Source(*fallback_source),
        )


def _restore_attribute(
    attributes: dict[str, object], name: str, replacement: object, original: object
) -> None:
    if attributes.get(name) is replacement:
        attributes[name] = original


def _find_references(owner: object, table: object, depth: int) -> Iterator[tuple[dict[str, object], str]]:
    attributes: Any = owner if type(owner) is FrameLocalsProxyType else getattr(owner, "__dict__", None)
    if type(attributes) in NAMESPACE_TYPES and not callable(owner):
        for name, value in attributes.items():
            if value is table:
                yield attributes, name
            elif depth:
                yield from _find_references(value, table, depth - 1)


class _RecordingArray(np.ndarray[Any, Any]):
    _recording: tuple[list[Assignment], NDArray[np.int_], int] | None = None
    """The log, each cell's flat index in the whole table, and that table's width. A copy has none."""

    def attach(self, log: list[Assignment], flat_indexes: NDArray[np.int_], width: int) -> Self:
        self._recording = log, flat_indexes, width
        return self

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        if type(item) is _RecordingArray and self._recording is not None:
            log, flat_indexes, width = self._recording
            item.attach(log, flat_indexes[key], width)
        return item

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        if self._recording is not None:
            log, flat_indexes, width = self._recording
            if isinstance(index := flat_indexes[key], np.integer):
                log.append((*divmod(int(index), width), float(super().__getitem__(key))))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """A result computed from the table is a plain array or number."""
        return array[()] if return_scalar else array if array is self else np.asarray(array)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


class _RecordingRow(list[Any]):
    def __init__(self, row: list[Any], state: int, log: list[Assignment]) -> None:
        super().__init__(row)
        self._state, self._log = state, log

    def __setitem__(self, action: Any, value: Any) -> None:
        super().__setitem__(action, value)
        if isinstance(action, Integral) and isinstance(value, Real):
            self._log.append((self._state, int(action) % len(self), float(value)))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return list, (list(self),)
