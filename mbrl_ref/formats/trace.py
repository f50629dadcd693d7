"""Traces: recorded runs of an agent, one protocol request and its reply on each line."""

import json
import math
import os
from typing import Literal, SupportsFloat, SupportsIndex, cast, get_args

import attrs
import numpy as np

from mbrl_ref.algorithms import inputs
from mbrl_ref.errors import InputError, LimitError
from mbrl_ref.formats.protocol import (
    MAX_LINE_BYTES,
    MAX_TABLE_VALUES,
    STEP,
    VERSION,
    Message,
    Table,
    decode,
    excerpt,
    table,
)
from mbrl_ref.tables.checks import require_bool, require_finite, require_integer
from mbrl_ref.tables.transition import Transition

AgentAlgorithm = Literal["dyna-q", "dyna-q-plus", "prioritized-sweeping"]
Planned = tuple[tuple[int, int, int | None], ...]
Writes = tuple[tuple[int, int, float], ...]

MAX_TRACE_K = 100_000
OWN_SETTING = {"prioritized-sweeping": "theta", "dyna-q-plus": "kappa"}


def settings_of(algorithm: str) -> tuple[str, ...]:
    own = filter(None, [OWN_SETTING.get(algorithm)])
    return "n_states", "n_actions", "planning_updates", "epsilon", "alpha", "gamma", *own


@attrs.frozen(kw_only=True)
class Settings:
    """The fields of `start`."""

    algorithm: AgentAlgorithm
    n_states: int = attrs.field(converter=inputs.n_states)
    n_actions: int = attrs.field(converter=inputs.n_actions)
    planning_updates: int = attrs.field(converter=inputs.planning_updates)
    epsilon: float | None = attrs.field(default=None, converter=attrs.converters.optional(inputs.epsilon))
    alpha: float = attrs.field(converter=inputs.alpha)
    gamma: float = attrs.field(converter=inputs.gamma)
    theta: float | None = attrs.field(default=None, converter=attrs.converters.optional(inputs.theta))
    kappa: float | None = attrs.field(default=None, converter=attrs.converters.optional(inputs.kappa))
    seed: int | None = None

    def __attrs_post_init__(self) -> None:
        if self.algorithm not in get_args(AgentAlgorithm):
            raise InputError(
                f"a trace is of {' or '.join(get_args(AgentAlgorithm))}, not {excerpt(self.algorithm)}"
            )
        own = OWN_SETTING.get(self.algorithm)
        if own is not None and getattr(self, own) is None:
            raise InputError(f"{self.algorithm} needs {own}")
        if self.n_states * self.n_actions > MAX_TABLE_VALUES:
            raise LimitError(
                f"a table may have {MAX_TABLE_VALUES:,} values, not {self.n_states * self.n_actions:,}"
            )

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_states, self.n_actions

    def request(self) -> Message:
        given = {name: value for name, value in attrs.asdict(self).items() if value is not None}
        return {"op": "start", "version": VERSION, **given}


@attrs.frozen(eq=False)
class Learned:
    step: Transition
    q: Table | None
    planned: Planned | None = None
    line: int = 0
    writes: Writes | None = None
    """Each assignment to Q in this step, if the table was watched."""
    planning_updates: int | None = None
    """K, if it is not the run's."""
    alpha: float | None = None
    """α, if it follows a schedule."""


@attrs.frozen
class Acted:
    state: int
    action: int
    epsilon: float | None
    line: int = 0


@attrs.frozen(eq=False)
class Run:
    settings: Settings
    q: Table | None
    """The fresh agent's table; None stands for zeros."""
    events: tuple[Learned | Acted, ...]
    prelude: tuple[Transition, ...] = ()
    """Steps that pay 0 and came first. Then `q` is the table after them."""
    available: tuple[tuple[int, ...], ...] | None = None
    """The actions of each state, unless all states have all."""

    @property
    def learned(self) -> list[Learned]:
        return [event for event in self.events if isinstance(event, Learned)]

    @property
    def history(self) -> tuple[Transition, ...]:
        return tuple(event.step for event in self.learned)

    def beginning(self, count: int) -> Run:
        """Only its first so many learned steps."""
        return attrs.evolve(self, events=tuple(self.learned[:count]))

    def first_table(self) -> Table:
        return np.zeros(self.settings.shape) if self.q is None else self.q


def learn_request(step: Transition) -> Message:
    return {"op": "learn", **dict(zip(STEP, step.astuple(), strict=True))}


def read_trace(path: str | os.PathLike[str]) -> list[Run]:
    """The runs of a trace file. An error names the line and the cause."""
    reader = _Reader()
    with open(path, "rb") as binary:
        encoding = json.detect_encoding(binary.read(4))
    with open(path, encoding=encoding, errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), ""), 1):
            try:
                if line.strip():
                    reader.take(decode(line.strip() if len(line) <= MAX_LINE_BYTES else line), number)
            except InputError as error:
                raise type(error)(f"line {number}: {error}") from None
    if not any(events for _, _, events in reader.runs):
        raise InputError("the trace holds no learn or act line")
    return [Run(settings, q, tuple(events)) for settings, q, events in reader.runs]


class _Reader:
    def __init__(self) -> None:
        self.runs: list[tuple[Settings, Table | None, list[Learned | Acted]]] = []
        self._position: int | None = None  # Where the next step must start; None after an episode.

    def take(self, message: Message, line: int) -> None:
        op = _field(message, "op")
        if op not in ("start", "learn", "act"):
            raise InputError(f"op must be start, learn or act, not {excerpt(op)}")
        if message.get("error") is not None:
            raise InputError(f"the agent replied with an error: {excerpt(message['error'])}")
        if op == "start":
            self._start(message)
        elif not self.runs:
            raise InputError(f"a {op} line comes before any start line")
        elif op == "learn":
            self.runs[-1][2].append(self._learned(message, self.runs[-1][0], line))
        elif not message.get("unsupported"):
            settings = self.runs[-1][0]
            given = message.get("epsilon")
            epsilon = settings.epsilon if given is None else inputs.epsilon(cast(SupportsFloat, given))
            state = _index("state", _field(message, "state"), settings.n_states)
            action = _index("action", _field(message, "action"), settings.n_actions)
            self.runs[-1][2].append(Acted(state, action, epsilon, line))

    def _start(self, message: Message) -> None:
        if _field(message, "version") != VERSION:
            raise InputError(f"this release reads version {VERSION}, not {excerpt(message['version'])}")
        algorithm = cast(AgentAlgorithm, _field(message, "algorithm"))
        own = OWN_SETTING.get(str(algorithm))
        seed = _integer(message.get("seed"))
        if not isinstance(seed, int | None):
            raise InputError(f"seed must be an integer, not {excerpt(seed)}")
        settings = Settings(
            algorithm=algorithm,
            n_states=_integer(_field(message, "n_states")),
            n_actions=_integer(_field(message, "n_actions")),
            planning_updates=_integer(_field(message, "planning_updates")),
            epsilon=cast("float | None", message.get("epsilon")),
            alpha=cast(float, _field(message, "alpha")),
            gamma=cast(float, _field(message, "gamma")),
            theta=cast(float, _field(message, own)) if own == "theta" else None,
            kappa=cast(float, _field(message, own)) if own == "kappa" else None,
            seed=seed,
        )
        if settings.planning_updates > MAX_TRACE_K:
            raise LimitError(
                f"planning_updates is {settings.planning_updates:,}, past the limit of {MAX_TRACE_K:,}"
            )
        if self.runs and self.runs[0][0].algorithm != algorithm:
            raise InputError(
                f"a trace is of one implementation, and this one began as {self.runs[0][0].algorithm}"
            )
        self.runs.append((settings, _table(message, settings), []))
        self._position = None

    def _learned(self, message: Message, settings: Settings, line: int) -> Learned:
        step = Transition(
            _index("state", _field(message, "state"), settings.n_states),
            _index("action", _field(message, "action"), settings.n_actions),
            require_finite("reward", cast(SupportsFloat, _field(message, "reward"))),
            _index("next_state", _field(message, "next_state"), settings.n_states),
            require_bool("terminal", _field(message, "terminal")),
        )
        if self._position not in (None, step.state):
            raise InputError(
                f"the step starts in state {step.state}, but the last one ended in state {self._position}. "
                f'If the environment was reset there, give that step "truncated":true'
            )
        self._position = (
            None
            if step.terminal or require_bool("truncated", message.get("truncated") or False)
            else step.next_state
        )
        q, planned = _table(message, settings), _planned(message.get("planned"), settings)
        if q is None and planned is None:
            raise InputError("a learn line needs q, or planned")
        return Learned(step, q, planned, line, writes_in(message, settings))


def _field(message: Message, name: str) -> object:
    if message.get(name) is None:
        raise InputError(f"the field {name} is missing")
    return message[name]


def _integer(value: object) -> SupportsIndex:
    """Some languages write 3 as 3.0. Anything else is left for the range check to refuse."""
    return int(value) if isinstance(value, float) and value.is_integer() else cast(SupportsIndex, value)


def _index(name: str, value: object, count: int) -> int:
    return require_integer(name, _integer(value), 0, count - 1)


def _table(message: Message, settings: Settings) -> Table | None:
    return None if message.get("q") is None else table(message["q"], settings.shape)


def _planned(picks: object, settings: Settings) -> Planned | None:
    if picks is None:
        return None
    if not isinstance(picks, list) or not all(isinstance(pick, list) and len(pick) == 3 for pick in picks):
        raise InputError(f"planned must be a list of [state, action, next_state], not {excerpt(picks)}")
    return tuple(
        (
            _index("a planned state", state, settings.n_states),
            _index("a planned action", action, settings.n_actions),
            None if successor is None else _index("a planned next state", successor, settings.n_states),
        )
        for state, action, successor in picks
    )


def writes_in(message: Message, settings: Settings) -> Writes | None:
    writes = message.get("writes")
    if writes is None:
        return None
    if not isinstance(writes, list) or not all(
        isinstance(one, list | tuple) and len(one) == 3 for one in writes
    ):
        raise InputError(f"writes must be a list of [state, action, value], not {excerpt(writes)}")
    return tuple(
        (
            _index("a written state", state, settings.n_states),
            _index("a written action", action, settings.n_actions),
            float(value) if isinstance(value, int | float) else math.nan,
        )
        for state, action, value in writes
    )
