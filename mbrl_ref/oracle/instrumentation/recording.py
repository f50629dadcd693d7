"""Writes a trace of a user's own training, for `verify`."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, SupportsFloat, SupportsIndex, cast

import numpy as np

from mbrl_ref.errors import InputError
from mbrl_ref.formats.output import whole_file
from mbrl_ref.formats.protocol import Table, encode
from mbrl_ref.formats.trace import AgentAlgorithm, Settings, learn_request
from mbrl_ref.oracle.instrumentation.q_recorder import QRecorder
from mbrl_ref.tables.checks import require_integer
from mbrl_ref.tables.transition import Transition


@contextmanager
def record(path: str | os.PathLike[str]) -> Iterator[Recorder]:
    """The trace appears at `path` when the block ends. If training raises, it holds the steps up to there."""
    failure: BaseException | None = None
    with whole_file(path) as draft, draft.open("wb") as file:
        recorder = Recorder(file)
        try:
            yield recorder
        except BaseException as error:
            if recorder._current is None:  # Nothing worth replacing an earlier trace with.
                raise
            failure = error
        recorder._finish_run()
    if failure is not None:
        raise failure


class Recorder:
    """Writes the runs of wrapped agents to a trace."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._current: _RecordedAgent | None = None
        # The last learn line and the actions since: only the next step shows whether it was truncated.
        self._pending_lines: list[dict[str, object]] = []

    def wrap[A](
        self,
        agent: A,
        *,
        algorithm: AgentAlgorithm,
        planning_updates: int,
        alpha: float,
        gamma: float,
        epsilon: float | None = None,
        theta: float | None = None,
        kappa: float | None = None,
        seed: int | None = None,
        q_every: int = 1,
    ) -> A:
        """Starts a run, and returns a stand-in for a fresh `agent` to train with.

        It has an adapter's `learn`, `act` and `q`, or the course's `update`, `select_action` and `Q_sa`.
        If its table is an array or a list of lists, each write to it is recorded, so that any K can be decided.
        If instead it keeps the last step's simulated [state, action, next_state] in a list `planned`, those are
        recorded too, and Q need only be on every `q_every`th line.
        """
        q = _copy_table(agent)
        settings = Settings(
            algorithm=algorithm, n_states=q.shape[0], n_actions=q.shape[1], planning_updates=planning_updates,
            epsilon=epsilon, alpha=alpha, gamma=gamma, theta=theta, kappa=kappa, seed=seed,
        )  # fmt: skip
        self._finish_run()
        self._file.write(encode({**settings.request(), "q": q}))
        self._current = _RecordedAgent(agent, self, settings, require_integer("q_every", q_every, 1))
        return cast(A, self._current)

    def _add_line(self, source: _RecordedAgent, line: dict[str, object]) -> None:
        if source is not self._current:
            raise InputError(
                "a trace holds one run at a time, and a later agent has been wrapped since this one"
            )
        if line["op"] == "learn":
            last = self._pending_lines[0] if self._pending_lines else {}
            if last.get("terminal") is False and last["next_state"] != line["state"]:
                last["truncated"] = True
            self._flush_lines()
        self._pending_lines.append(line)

    def _finish_run(self) -> None:
        self._flush_lines()
        if self._current is not None:
            self._current._q_recorder.stop()

    def _flush_lines(self) -> None:
        self._file.writelines(map(encode, self._pending_lines))
        self._pending_lines = []


class _RecordedAgent:
    """Passes everything on to the agent, and notes the calls that a trace holds."""

    def __init__(self, agent: Any, recorder: Recorder, settings: Settings, q_every: int) -> None:
        vars(self).update(_agent=agent, _recorder=recorder, _settings=settings, _q_every=q_every, _steps=0)
        vars(self)["_q_recorder"] = QRecorder(agent, partial(_get_table, agent))
        self._q_recorder.start()

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, tuple[object, ...]]:
        """A copy or a pickle is of the agent alone: what it goes on to do is no part of this run."""
        return copy.copy, (self._agent,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._agent, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._agent, name, value)

    def learn(
        self,
        state: SupportsIndex,
        action: SupportsIndex,
        reward: SupportsFloat,
        next_state: SupportsIndex,
        terminal: bool,
    ) -> object:
        result = self._agent.learn(state, action, reward, next_state, terminal)
        self._record_step(Transition(state, action, reward, next_state, terminal))
        return result

    def update(
        self,
        s: SupportsIndex,
        a: SupportsIndex,
        r: SupportsFloat,
        done: bool,
        s_next: SupportsIndex,
        n_planning_updates: int,
    ) -> object:
        if n_planning_updates != self._settings.planning_updates:
            raise InputError(
                f"this run has {self._settings.planning_updates} planning updates, not {n_planning_updates}"
            )
        result = self._agent.update(s, a, r, done, s_next, n_planning_updates)
        self._record_step(Transition(s, a, r, s_next, done))
        return result

    def act(self, state: SupportsIndex) -> object:
        action = self._agent.act(state)
        self._recorder._add_line(self, {"op": "act", "state": state, "action": action})
        return action

    def select_action(self, s: SupportsIndex, epsilon: float) -> object:
        action = self._agent.select_action(s, epsilon)
        self._recorder._add_line(self, {"op": "act", "state": s, "epsilon": epsilon, "action": action})
        return action

    def _record_step(self, step: Transition) -> None:
        vars(self)["_steps"] += 1
        line = dict(learn_request(step))
        planned: Iterable[Iterable[object]] | None = getattr(self._agent, "planned", None)
        if planned is not None:
            line["planned"] = [list(pick) for pick in planned]
        if planned is None or self._steps % self._q_every == 0:
            line["q"] = _copy_table(self._agent)
        if (writes := self._q_recorder.take_writes()) is not None and planned is None:
            line["writes"] = writes
        self._q_recorder.follow_table()
        self._recorder._add_line(self, line)


def _get_table(agent: Any) -> object:
    q = agent.Q_sa if hasattr(agent, "Q_sa") else getattr(agent, "q", None)
    return q() if callable(q) else q


def _copy_table(agent: Any) -> Table:
    q = _get_table(agent)
    table = np.zeros(0) if isinstance(q, Mapping) else np.array(q, dtype=np.float64)
    if table.ndim != 2:
        raise InputError(f"{type(agent).__name__} needs a table q or Q_sa, with a row for each state")
    return table
