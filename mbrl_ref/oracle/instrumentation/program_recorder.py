"""Receives the calls that `ast_hooks` inserts, and keeps a log for each table that may be Q."""

import dis
import math
import re
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sized
from enum import Enum
from types import CodeType, FrameType
from typing import Any

import numpy as np

from mbrl_ref.oracle.instrumentation import scope
from mbrl_ref.oracle.instrumentation.ast_hooks import Q_NAME, Site
from mbrl_ref.oracle.instrumentation.table_log import (
    ALL,
    Access,
    Context,
    Numbers,
    StepEvent,
    TableLog,
    flatten_keys,
    freeze_value,
)

MIN_CHANGES, MIN_STEPS_AFTER_CHANGE = 400, 600
"""A log is complete after this many writes that changed an entry, and this many steps after the first."""
MAX_WRITES_AFTER_CHANGE = 30_000
MAX_IDLE_STEPS = 20_000
MAX_EVENTS = 1_000_000
MAX_READS_PER_STEP = 64
SIGNATURE_STEPS = 30
MODE_NAME = re.compile("type|mode$|algo|method|variant", re.IGNORECASE)
"""A variable that may select the algorithm."""
MAX_RUNS_PER_SIGNATURE, MAX_LOGS = 3, 60
MIN_SHORTENED_LENGTH = 5
"""A shorter counting loop may go over configurations."""
GRACE_SECONDS = 1.0
"""How long a run may go on after its log is complete. To end its loops early may break the code that follows."""


class _Keys:
    def __getitem__(self, key: object) -> object:
        return key


class _WriteTracker:
    """Stands for a container in an assignment. Its key is the tuple of the keys of a chain of subscripts."""

    __slots__ = ("_recorder", "_root", "_site")

    def __init__(self, recorder: ProgramRecorder, site: int, root: Any) -> None:
        self._recorder, self._site, self._root = recorder, site, root

    def __getitem__(self, keys: tuple[Any, ...]) -> Any:
        return self._recorder.read_item(self._site, self._root, keys, 2)

    def __setitem__(self, keys: tuple[Any, ...], value: Any) -> None:
        row = _get_item(self._root, keys[:-1])
        if not isinstance(value, float | int | np.number):
            row[keys[-1]] = value
            return
        old = row.get(keys[-1]) if isinstance(row, dict) else row[keys[-1]]
        row[keys[-1]] = value
        if old is None or scope.is_number(old):
            self._recorder.record_write(self._site, self._root, keys, old, row[keys[-1]], sys._getframe(1))


class ProgramRecorder:
    """Observes one execution of a program.

    Args:
        is_followed: Says by its name whether a variable is read at each step.
        is_distinctive: Says by its name whether a variable tells one configuration from another.
        shortens_loops: Whether to end repetitions and episodes of which enough has been seen.
    """

    keys = _Keys()

    def __init__(
        self, is_followed: Callable[[str], bool], is_distinctive: Callable[[str], bool], shortens_loops: bool
    ) -> None:
        self._is_followed, self._is_distinctive, self._shortens_loops = (
            is_followed,
            is_distinctive,
            shortens_loops,
        )
        self.sites: list[Site] = []
        self.logs: list[TableLog] = []
        self.step_count = 0
        self.has_shortened_loop = False
        self._is_stopped = False
        self._logs_by_id: dict[int, TableLog] = {}
        self._current_log: TableLog | None = None
        self._has_named_table = False
        self._table_count = 0
        self._row_owners: dict[int, tuple[Any, tuple[Any, tuple[Any, ...], str] | None]] = {}
        self._followed: dict[Hashable, list[tuple[str, scope.Location]]] = {}
        self._loop_states: dict[int, tuple[int, TableLog | None]] = {}
        self._arguments: list[Any] = []
        self._recent_steps: deque[StepEvent] = deque(maxlen=50)
        self._last_access_step = 0
        """The step count when a table with the name of Q was last used. Later steps belong to the next run."""
        self._last_read_site: int | None = None
        self._run_counts: Counter[Hashable] = Counter()
        self._completed_signatures: set[Hashable] = set()

    @property
    def has_complete_planning_log(self) -> bool:
        """Return whether enough was seen of a run that does more than one backup for each step."""
        return any(log.closed_at is not None and log.has_planned and log.events for log in self.logs)

    def stop(self) -> None:
        """Close all logs. The program blocks at its next step."""
        self._is_stopped = True
        for log in self.logs:
            log.close(time.monotonic())

    # What the instrumented program calls.

    def record_argument(self, value: Any) -> Any:
        self._arguments.append(freeze_value(value))
        return value

    def record_step(self, site: int, argument_count: int, result: Any) -> Any:
        if self._is_stopped:
            threading.Event().wait()
        self.step_count += 1
        arguments = tuple(self._arguments.pop() for _ in range(argument_count))[::-1]
        log = self._current_log
        if log is not None and log.last_changed_path is not None and log.closed_at is None:
            self._close_if_reset(log)
        # After a complete log, this may be the first step of the next run.
        results = tuple(map(freeze_value, result if isinstance(result, tuple | list) else [result]))
        numbers = self._read_followed(site, sys._getframe(1)) if log is None or log.closed_at is None else {}
        self._recent_steps.append(StepEvent(site, results, arguments, numbers, self._last_read_site))
        return result

    def read_item(self, site: int, root: Any, keys: tuple[Any, ...], depth: int = 1) -> Any:
        value = root
        for key in keys:
            value = value[key]
        self._record_read(site, root, keys, value, depth + 1)
        return value

    def look_up_item(self, site: int, root: Any, keys: tuple[Any, ...], method: str, *arguments: Any) -> Any:
        value = getattr(_get_item(root, keys), method)(*arguments)
        self._record_read(site, root, (*keys, arguments[0]), value, 2)
        return value

    def track_write(self, site: int, root: Any) -> _WriteTracker:
        return _WriteTracker(self, site, root)

    def shorten_loop(self, loop: Iterable[Any]) -> Iterable[Any]:
        is_long = self._shortens_loops and isinstance(loop, Sized) and len(loop) >= MIN_SHORTENED_LENGTH
        return self._iterate_until_redundant(loop) if is_long else loop

    def shorten_while_loop(self, site: int, condition: object) -> object:
        """End a loop that counts episodes or steps, once it has gone on for long after a complete log."""
        log, previous = self._current_log, self._loop_states.get(site)
        self._loop_states[site] = self.step_count, log
        is_redundant = (
            self._shortens_loops
            and previous is not None
            and log is not None
            and log.closed_at is not None
            and previous[0] < self.step_count
            and previous[1] is log
            and time.monotonic() - log.closed_at > GRACE_SECONDS
        )
        self.has_shortened_loop |= is_redundant
        if is_redundant or not condition:
            del self._loop_states[site]
            return False
        return True

    def record_write(
        self, site: int, root: Any, keys: tuple[Any, ...], old: Any, new: Any, frame: FrameType
    ) -> None:
        name = self.sites[site].name
        if len(keys) == 1 and not isinstance(keys[0], tuple):
            if (owner := self._find_owner(root, frame)) is None:
                return
            root, keys, name = owner[0], (*owner[1], *keys), owner[2]
        if (log := self._get_open_log(root, name)) is None:
            return
        path, context, new = flatten_keys(keys), _get_context(site, frame), float(new)
        if path not in log.written_values:
            log.initial_values[path] = log.initial_values.get(path, 0.0) if old is None else float(old)
        old = log.written_values.get(path, log.initial_values[path]) if old is None else float(old)
        if context not in log.write_contexts:
            log.write_contexts.add(context)
            _read_constants(log, frame)
        numbers = {} if log.has_written else self._read_followed(context, frame)
        log.events.append(Access(context, path, True, numbers, old, new))
        log.has_planned |= log.has_written or len(log.write_contexts) > 1
        log.written_values[path], log.has_written = new, True
        log.write_count += bool(log.change_count) or new != old
        if new != old:
            log.first_change_step = log.first_change_step or log.step_count
            log.change_count, log.last_changed_path, log.last_changed_keys = log.change_count + 1, path, keys

    def _record_read(self, site: int, root: Any, keys: tuple[Any, ...], value: Any, depth: int) -> None:
        log = self._logs_by_id.get(id(root))
        if log is not None and log.closed_at is not None:
            self._last_access_step = self.step_count
            return
        is_entry = isinstance(value, float | int | np.number)
        if log is None and is_entry and len(keys) == 1 and not isinstance(keys[0], tuple):
            return  # An entry of a row or of a list.
        if (log := self._get_open_log(root, self.sites[site].name)) is None:
            return
        self._last_read_site = site
        if site not in log.reader_constants:  # The function that chooses actions may have its own ε.
            frames = scope.list_user_frames(sys._getframe(depth))[:2]
            log.reader_constants[site] = _list_numbers(frames)
            # A helper that computes the error may hold α and γ as literals.
            log.constants |= _list_literals(sys._getframe(depth).f_code, float)
        if not log.has_written and log.read_count < MAX_READS_PER_STEP:
            frame, path = sys._getframe(depth), flatten_keys(keys)
            context = _get_context(site, frame)
            numbers = {} if log.read_count else self._read_followed(context, frame)
            log.events.append(Access(context, path, is_entry and ALL not in path, numbers))
            log.read_count += 1
            if is_entry:
                log.initial_values.setdefault(path, float(value))

    def _get_open_log(self, table: Any, name: str) -> TableLog | None:
        if (log := self._logs_by_id.get(id(table))) is None:
            is_named = Q_NAME.fullmatch(name) is not None
            if not isinstance(table, np.ndarray | dict | list) or (self._has_named_table and not is_named):
                return None
            self._has_named_table |= is_named
            log = self._logs_by_id[id(table)] = TableLog(table, name, last_access_step=self._last_access_step)
            self.logs.append(log)
            self._table_count += 1
            self._drop_idle_logs()
        if log.closed_at is not None or (self._has_named_table and not Q_NAME.fullmatch(log.name)):
            return None
        self._current_log = log
        self._last_access_step = self.step_count if self._has_named_table else 0
        if count := min(self.step_count - log.last_access_step, len(self._recent_steps)):
            log.events += [self._recent_steps[index] for index in range(-count, 0)]
            log.step_count, log.last_access_step = log.step_count + count, self.step_count
            log.read_count, log.has_written = 0, False
            self._close_if_complete(log)
        return log

    def _drop_idle_logs(self) -> None:
        """Repetitions and temporary containers must not fill the memory."""
        if len(self.logs) > MAX_LOGS:
            newest = self.logs[-MAX_LOGS // 4 :]
            kept = [log for log in self.logs[: -len(newest)] if log.write_contexts and log.events]
            self.logs = [*kept[: MAX_LOGS // 2], *newest]
            self._logs_by_id = {id(log.table): log for log in self.logs}

    def _close_if_complete(self, log: TableLog) -> None:
        if log.signature is None and log.step_count >= SIGNATURE_STEPS and log.write_contexts:
            values = {name: value for name, value in log.constants.items() if self._is_distinctive(name)}
            log.signature = frozenset(log.write_contexts), tuple(log.owner_names), frozenset(values.items())
            self._run_counts[log.signature] += 1
            if (
                log.signature in self._completed_signatures
                or self._run_counts[log.signature] > MAX_RUNS_PER_SIGNATURE
            ):
                log.events, log.write_count = [], 0
                log.close(time.monotonic())
        has_enough = (
            log.change_count >= MIN_CHANGES
            and log.step_count - log.first_change_step >= MIN_STEPS_AFTER_CHANGE * self._count_step_sites(log)
        )
        is_idle = not log.write_contexts and log.step_count > MAX_IDLE_STEPS
        if has_enough or is_idle or log.write_count > MAX_WRITES_AFTER_CHANGE or len(log.events) > MAX_EVENTS:
            self._completed_signatures.add(log.signature)
            log.close(time.monotonic())

    def _count_step_sites(self, log: TableLog) -> float:
        """Return how many recorded statements run for each real step. The rarest frequent one is taken for that."""
        if log.step_count < log.next_test_step:
            return math.inf
        log.next_test_step = log.step_count + 100
        counts = Counter(event.site for event in log.events[-3000:] if isinstance(event, StepEvent))
        frequent = [count for count in counts.values() if 100 * count > counts.total()]
        return counts.total() / min(frequent, default=1)

    def _close_if_reset(self, log: TableLog) -> None:
        """A program may refill its table for the next run."""
        assert log.last_changed_path is not None
        row = _get_item(log.table, log.last_changed_keys[:-1], is_safe=True)
        value = _get_item(row, log.last_changed_keys[-1:], is_safe=True)
        if value != log.written_values[log.last_changed_path] and value == value:
            log.close(time.monotonic())
            self._logs_by_id.pop(id(log.table), None)
            self._current_log = None

    def _iterate_until_redundant(self, loop: Iterable[Any]) -> Iterator[Any]:
        for item in loop:
            step_count, table_count, signature_count = (
                self.step_count,
                self._table_count,
                len(self._run_counts),
            )
            yield item
            log = self._current_log
            if self.step_count == step_count or log is None or log.closed_at is None:
                continue
            is_repetition = self._table_count > table_count
            if (
                len(self._run_counts) == signature_count
                if is_repetition
                else time.monotonic() - log.closed_at > GRACE_SECONDS
            ):
                self.has_shortened_loop = True
                return

    def _find_owner(self, row: Any, frame: FrameType) -> tuple[Any, tuple[Any, ...], str] | None:
        log = self._current_log
        if isinstance(row, np.ndarray) and log is not None and (keys := scope.find_row_keys(log.table, row)):
            return log.table, keys, log.name
        if id(row) not in self._row_owners:
            if len(self._row_owners) > 10**4:
                return None
            self._row_owners[id(row)] = row, scope.find_owner(row, scope.list_user_frames(frame))
        return self._row_owners[id(row)][1]

    def _read_followed(self, key: Hashable, frame: FrameType) -> Numbers:
        frames = scope.list_user_frames(frame)
        # A variable may be bound only in later iterations, so the search is repeated once.
        key = key, self.step_count > SIGNATURE_STEPS, len(frames)
        if key not in self._followed:
            self._followed[key] = [
                (scope.format_location(frames, location), location)
                for location, value in scope.walk_scope(frames)
                if scope.is_number(value) and self._is_followed(location[1][-1])
            ]
        values = ((name, scope.read_location(frames, location)) for name, location in self._followed[key])
        return {name: float(value) for name, value in values if isinstance(value, float | int | np.number)}


def _get_item(root: Any, keys: tuple[Any, ...], *, is_safe: bool = False) -> Any:
    """With `is_safe`, a missing key gives None, and is not added to a defaultdict."""
    for key in keys:
        root = (
            root.get(key)
            if is_safe and isinstance(root, Mapping)
            else None
            if root is None and is_safe
            else root[key]
        )
    return root


def _get_context(site: int, frame: FrameType) -> Context:
    caller = frame.f_back or frame
    return site, caller.f_lasti, (caller.f_back or caller).f_lasti


def _list_numbers(frames: list[FrameType]) -> dict[str, float]:
    numbers = ((location, value) for location, value in scope.walk_scope(frames) if scope.is_number(value))
    return {scope.format_location(frames, location): float(value) for location, value in numbers}


def _read_constants(log: TableLog, frame: FrameType) -> None:
    frames = scope.list_user_frames(frame)
    log.constants |= _list_numbers(frames) | log.constants
    for location, value in scope.walk_scope(frames):
        is_own = location[0] == 0 and (len(location[1]) == 1 or location[1][0] == "self")
        if is_own and isinstance(value, str | Enum) and MODE_NAME.search(location[1][-1]):
            mode = re.sub(r"\W", "_", str(getattr(value, "name", value)).replace("+", "plus"))
            log.constants[f"{scope.format_location(frames, location)}={mode}"] = 1.0
    for user_frame in frames:
        owner = user_frame.f_locals.get("self")
        log.owner_names |= dict.fromkeys(
            [*[type(owner).__name__] * (owner is not None), user_frame.f_code.co_name]
        )
        methods = [*vars(type(owner)).values()] if owner is not None else []
        for code in [
            user_frame.f_code,
            *(method.__code__ for method in methods if hasattr(method, "__code__")),
        ]:
            log.constants |= _list_literals(code, float)
    for user_frame in frames[:2]:  # K may be a literal of the planning loop.
        log.constants |= _list_literals(user_frame.f_code, int)


def _list_literals(code: CodeType, number_type: type[float]) -> dict[str, float]:
    """Small integers are operands of instructions, and not among a code object's constants."""
    values = [
        instruction.argval for instruction in dis.get_instructions(code) if "LOAD_" in instruction.opname
    ]
    return {
        f"{value}": value
        for value in values
        if type(value) is number_type and (number_type is float or 1 < value < 10**6)
    }
