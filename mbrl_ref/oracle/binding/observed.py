"""Finds the real steps in the log of a table: which statement is the step, and which accesses give s, a and s'."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, takewhile
from typing import Any, NamedTuple, cast

import attrs

from mbrl_ref.oracle.instrumentation.table_log import (
    ALL,
    Access,
    Path,
    StepEvent,
    TableLog,
    flatten_keys,
)

MIN_STEPS = 20
MIN_CONTINUITY = 0.5
"""At least this fraction of steps must start where the last one ended. The others start an episode."""
MIN_USED_FRACTION = 0.6
MAX_SEARCHED_STEPS = 400
GYMNASIUM_RESULT_COUNT = 5


@attrs.frozen(kw_only=True)
class ObservedRun:
    """The steps of one run, in lists of equal length, with states and actions as indexes. It is plain JSON data."""

    table_name: str
    step_site: int
    owner_names: list[str]
    constants: dict[str, float]
    state_labels: list[str]
    action_labels: list[str]
    initial_q: list[list[float]]
    available: list[list[int]]
    """For each state, the actions whose entries were read or exist. All, if its row was read as a whole."""
    states: list[int]
    actions: list[int]
    next_states: list[int]
    terminal_options: list[list[bool]]
    """Each way to tell which steps were terminal, the likeliest first."""
    writes: list[list[tuple[int, int, float, int]]]
    """For each step, each write's state, action, new value and site."""
    variables: dict[str, list[float | None]]
    """The step's numeric results, and the followed variables."""
    acting_site: int | None
    acting_constants: dict[str, float]
    """The numbers in scope at `acting_site`, the innermost first."""


class _Segment(NamedTuple):
    """A step, and what followed up to the next."""

    step: StepEvent
    first_accesses: Mapping[Hashable, Access]
    """By context, up to the first write."""
    writes: Sequence[Access]
    numbers: Mapping[str, float]


class _Layout(NamedTuple):
    length: int
    action_axis: int
    action_length: int = 1
    """The number of items of a path that an action takes, such as 2 for (dx, dy)."""

    def get_action(self, path: Path) -> Hashable:
        return path[self.action_axis] if self.action_length == 1 else path[-self.action_length :]

    def get_state(self, path: Path) -> Path | None:
        """Return the state of an entry or a row."""
        if len(path) == self.length:
            state = path[1:] if self.action_axis == 0 else path[: -self.action_length]
        else:
            state = (
                path if len(path) == self.length - self.action_length and self.action_axis != 0 else (ALL,)
            )
        return None if ALL in state else state


class _StepBinding(NamedTuple):
    continuity: float
    segments: Sequence[_Segment]
    layout: _Layout
    pairs: Sequence[Path | None]
    next_states: Sequence[Path | None]


def bind_log(log: TableLog) -> ObservedRun | None:
    """Return the run in `log`, or None if no statement separates it into a connected trajectory."""
    lengths = Counter(len(path) for path in log.written_values)
    if not lengths or (length := lengths.most_common(1)[0][0]) < 2:
        return None
    counts = Counter(event.site for event in log.events if isinstance(event, StepEvent))
    # A statement that first runs after a write contains the learning, and is not the environment's step.
    opening = takewhile(lambda event: isinstance(event, StepEvent) or event.new is None, log.events)
    opening_sites = {event.site for event in opening if isinstance(event, StepEvent)}
    splits = [
        _split_events(log.events, site)
        for site, count in counts.items()
        if count >= MIN_STEPS and site in opening_sites
    ]

    def bind_layouts(*layouts: _Layout) -> list[_StepBinding]:
        return [
            binding
            for segments in splits
            for layout in layouts
            if (binding := _bind_segments(segments, layout))
        ]

    bindings = bind_layouts(_Layout(length, -1), _Layout(length, 0))
    if not bindings and length > 2:
        bindings = bind_layouts(_Layout(length, -1, 2))
    if not bindings:
        return None
    # Several statements may run once in each step. The environment's takes the action, and has the most results.
    bindings = [binding for binding in bindings if binding.segments[0].step.arguments] or bindings
    best = max(binding.continuity for binding in bindings)
    binding = max(
        (binding for binding in bindings if binding.continuity >= 0.9 * best),
        key=lambda binding: (len(binding.segments[0].step.results), len(binding.segments)),
    )
    return _create_run(log, _remove_other_flags(binding))


def _remove_other_flags(binding: _StepBinding) -> _StepBinding:
    """A flag after which the trajectory goes on means something else, such as a collision."""
    continued: Counter[int] = Counter()
    raised: Counter[int] = Counter()
    for segment, next_state, following in zip(
        binding.segments, binding.next_states, binding.pairs[1:], strict=False
    ):
        indexes = [index for index, result in enumerate(segment.step.results) if result is True]
        raised.update(indexes)
        continued.update(indexes if following and next_state == binding.layout.get_state(following) else ())
    others = {index for index in raised if 2 * continued[index] > raised[index]}

    def remove_flags(segment: _Segment) -> _Segment:
        results = tuple(
            None if index in others else result for index, result in enumerate(segment.step.results)
        )
        return segment._replace(step=segment.step._replace(results=results))

    return binding._replace(segments=list(map(remove_flags, binding.segments))) if others else binding


def _split_events(events: Iterable[StepEvent | Access], site: int) -> list[_Segment]:
    """The last step is dropped, since the log may end in its middle."""
    segments: list[_Segment] = []
    first_accesses: dict[Hashable, Access] = {}
    writes: list[Access] = []
    numbers: dict[str, float] = {}
    for event in events:
        if isinstance(event, StepEvent):
            if event.site == site:
                first_accesses, writes = {}, []
                numbers = {f"step {name}": value for name, value in event.numbers.items()}
                segments.append(_Segment(event, first_accesses, writes, numbers))
            continue
        if not writes:
            phase = "read" if event.new is None else "write"
            first_accesses.setdefault((event.context, phase), event)
            for name, value in event.numbers.items():
                numbers.setdefault(f"{phase} {name}", value)
        if event.new is not None:
            writes.append(event)
    # Many steps that never touch the table are another agent's.
    used = [segment for segment in segments[:-1] if segment.first_accesses]
    return used if len(used) < MIN_USED_FRACTION * len(segments) else segments[:-1]


def _bind_segments(segments: Sequence[_Segment], layout: _Layout) -> _StepBinding | None:
    """Choose the access that names the pair, and the one that names the next state, by the steps' continuity."""
    sample = [segment for segment in segments if segment.first_accesses][:MAX_SEARCHED_STEPS]
    positions: defaultdict[Hashable, list[int]] = defaultdict(list)
    for segment in sample:
        for position, key in enumerate(segment.first_accesses):
            positions[key].append(position)
    keys = sorted(
        (key for key in positions if len(positions[key]) >= MIN_CONTINUITY * len(sample)),
        key=lambda key: (len(positions[key]) < 0.93 * len(sample), sum(positions[key]) / len(positions[key])),
    )
    result_indexes = range(min((len(segment.step.results) for segment in sample), default=0))
    pair_keys = [key for key in keys if _names_action(sample, _list_pairs(sample, key, layout), layout)]
    # Without an argument to confirm the action, a backup is the best evidence of the pair.
    pair_keys.sort(key=lambda key: not sample[0].step.arguments and cast(Any, key)[1] == "read")
    for next_key in [*keys, *result_indexes, None]:
        next_states = _list_next_states(sample, next_key, layout)
        for pair_key in pair_keys:
            states = [pair and layout.get_state(pair) for pair in _list_pairs(sample, pair_key, layout)]
            moves = [
                next_state == following
                for (state, following), next_state in zip(pairwise(states), next_states, strict=False)
                if state != following and following is not None
            ]
            # Without any access to the next state, only the environment's flags show where an episode ends.
            is_flagged = next_key is None and any(_list_flags(segment.step) for segment in sample)
            if len(moves) >= MIN_STEPS // 2 and (sum(moves) >= MIN_CONTINUITY * len(moves) or is_flagged):
                pairs, next_states = (
                    _list_pairs(segments, pair_key, layout),
                    _list_next_states(segments, next_key, layout),
                )
                return _StepBinding(sum(moves) / len(moves), segments, layout, pairs, next_states)
    return None


def _list_pairs(segments: Sequence[_Segment], key: Hashable, layout: _Layout) -> list[Path | None]:
    accesses = (segment.first_accesses.get(key) for segment in segments)
    return [
        access.path if access and access.is_entry and len(access.path) == layout.length else None
        for access in accesses
    ]


def _list_next_states(segments: Sequence[_Segment], key: Hashable, layout: _Layout) -> list[Path | None]:
    """`key` is a context, or the index of one of the step's results."""
    if isinstance(key, int):
        return [flatten_keys(segment.step.results[key : key + 1]) for segment in segments]
    accesses = (segment.first_accesses.get(key) for segment in segments)
    return [access and layout.get_state(access.path) for access in accesses]


def _names_action(segments: Sequence[_Segment], pairs: Sequence[Path | None], layout: _Layout) -> bool:
    """Return whether the pairs' actions vary, and correspond to an argument of the step if it has any."""
    rows = [(pair, segment.step.arguments) for pair, segment in zip(pairs, segments, strict=True) if pair]
    if len(rows) < MIN_CONTINUITY * len(segments) or len({layout.get_action(pair) for pair, _ in rows}) < 2:
        return False
    argument_count = min(len(arguments) for _, arguments in rows)
    return not argument_count or _find_action_argument(rows, argument_count, layout) is not None


def _find_action_argument(
    rows: Sequence[tuple[Path, Sequence[Hashable]]], count: int, layout: _Layout
) -> int | None:
    pair_count = len({pair for pair, _ in rows})
    for index in range(count):
        taken = {(layout.get_state(pair), arguments[index]) for pair, arguments in rows}
        if len(taken) == pair_count == len({(pair, arguments[index]) for pair, arguments in rows}):
            return index
    return None


def _list_flags(step: StepEvent) -> list[bool]:
    return [result for result in step.results if isinstance(result, bool)]


class _RealStep(NamedTuple):
    segment: _Segment
    state: Path
    action: Hashable
    next_state: Path | None


def _list_real_steps(binding: _StepBinding) -> Iterator[_RealStep]:
    """A step without learning is one of evaluation, unless it ends an episode in which the program learned."""
    layout, previous = binding.layout, None
    rows = [
        (pair, segment.step.arguments)
        for pair, segment in zip(binding.pairs, binding.segments, strict=True)
        if pair
    ]
    index = _find_action_argument(rows, min(len(arguments) for _, arguments in rows), layout)
    actions = {} if index is None else {arguments[index]: layout.get_action(pair) for pair, arguments in rows}
    following_pairs = [*binding.pairs[1:], None]
    for segment, pair, next_state, following in zip(
        binding.segments, binding.pairs, binding.next_states, following_pairs, strict=True
    ):
        step, has_ended = None, any(_list_flags(segment.step)) or not _list_flags(segment.step)
        if pair is not None and (state := layout.get_state(pair)) is not None:
            if next_state is None and not has_ended and following is not None:
                next_state = layout.get_state(following)
            step = _RealStep(segment, state, layout.get_action(pair), next_state)
        elif index is not None and previous and previous.next_state and following:
            action = actions.get(segment.step.arguments[index])
            if action is not None and not any(_list_flags(previous.segment.step)):
                step = _RealStep(
                    segment, previous.next_state, action, None if has_ended else layout.get_state(following)
                )
        if step is not None:
            yield step
        previous = step


def _create_run(log: TableLog, binding: _StepBinding) -> ObservedRun:
    layout, steps = binding.layout, list(_list_real_steps(binding))
    accesses = [event for event in log.events if isinstance(event, Access)]
    # A next state that the program never looks up is terminal, and known only by the step's result.
    next_states = [step.next_state or ("terminal", *step.segment.step.results[:1]) for step in steps]
    written_states = (layout.get_state(write.path) for step in steps for write in step.segment.writes)
    states = _number_items([*(step.state for step in steps), *next_states, *written_states])
    entries = {path: value for path, value in log.initial_values.items() if len(path) == layout.length}
    action_keys = [layout.get_action(path) for path in entries]
    if all(type(key) is int and key >= 0 for key in action_keys):
        shape = getattr(log.table, "shape", None)
        action_keys = list(
            range(shape[layout.action_axis] if shape else 1 + max(cast("list[int]", action_keys)))
        )
    actions = _number_items(action_keys)
    initial_q = [[0.0] * len(actions) for _ in states]
    available: list[set[int]] = [set() for _ in states]
    for path, value in entries.items():
        if (state := states.get(layout.get_state(path))) is not None:
            initial_q[state][actions[layout.get_action(path)]] = value
            available[state].add(actions[layout.get_action(path)])
    if not isinstance(log.table, dict):
        for access in (access for access in accesses if not access.is_entry):
            if (state := states.get(layout.get_state(access.path))) is not None:
                available[state] = set(actions.values())
    columns = [dict(step.segment.numbers) | _name_results(step.segment.step) for step in steps]
    acting_sites = Counter(step.segment.step.last_read_site for step in steps)
    write_sites = {context[0] for context in log.write_contexts}
    acting_site = next((site for site, _ in acting_sites.most_common() if site not in write_sites), None)
    return ObservedRun(
        table_name=log.name,
        step_site=steps[0].segment.step.site,
        owner_names=list(log.owner_names),
        constants=log.constants,
        state_labels=[_format_state(state) for state in states],
        action_labels=[repr(action) for action in actions],
        initial_q=initial_q,
        available=[sorted(row) or list(actions.values()) for row in available],
        states=[states[step.state] for step in steps],
        actions=[actions[step.action] for step in steps],
        next_states=[states[state] for state in next_states],
        terminal_options=_list_terminal_options(steps),
        writes=[
            [
                (
                    states[layout.get_state(write.path)],
                    actions[layout.get_action(write.path)],
                    cast(float, write.new),
                    write.context[0],
                )
                for write in step.segment.writes
                if len(write.path) == layout.length
            ]
            for step in steps
        ],
        variables={
            name: [row.get(name) for row in columns]
            for name in _number_items(name for row in columns for name in row)
        },
        acting_site=acting_site,
        acting_constants={} if acting_site is None else log.reader_constants.get(acting_site, {}),
    )


def _list_terminal_options(steps: Sequence[_RealStep]) -> list[list[bool]]:
    """A single flag may also stand for a time limit, which shows in a state that is not always terminal."""
    flags = [_list_flags(step.segment.step) for step in steps]
    is_unread = [step.next_state is None for step in steps]
    if not all(flags):
        return [is_unread]
    options = [[step_flags[0] for step_flags in flags]]
    if len(steps[0].segment.step.results) < GYMNASIUM_RESULT_COUNT:
        continuing = {
            step.segment.step.results[0] for step, row in zip(steps, flags, strict=True) if not row[0]
        }
        options.append(
            [
                row[0] and step.segment.step.results[0] not in continuing
                for step, row in zip(steps, flags, strict=True)
            ]
        )
    return [option for index, option in enumerate(options) if option not in options[:index]]


def _name_results(step: StepEvent) -> dict[str, float]:
    return {
        f"result {index}": float(result)
        for index, result in enumerate(step.results)
        if isinstance(result, int | float) and not isinstance(result, bool)
    }


def _number_items[T](items: Iterable[T]) -> dict[T, int]:
    return {item: index for index, item in enumerate(dict.fromkeys(items))}


def _format_state(state: Any) -> str:
    if state[0] == "terminal":
        return "the end" if state[1:] in ((), (None,)) else repr(state[1])
    return repr(state[0] if len(state) == 1 else state)
