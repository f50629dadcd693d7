"""Runs a training loop on a thread, behind an environment that blocks, so that it acts and learns on request."""

import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from mbrl_ref.formats.protocol import STEP
from mbrl_ref.oracle.binding.names import TABLE_NAME, find_meaning, normalize_name
from mbrl_ref.oracle.binding.stubs import EnvironmentStub, Space
from mbrl_ref.oracle.binding.unpacking import find_unpacked_names, is_indexed
from mbrl_ref.oracle.errors import BindingError
from mbrl_ref.oracle.instrumentation import scope
lazy from mbrl_ref.libraries import gymnasium

GYMNASIUM_RESULTS = ("next_state", "reward", "terminal", "truncated", "info")
MAX_CALLS = 10**5


class _Abandoned(BaseException):
    """Ends the thread of a loop that is no longer needed."""


class _Pause(NamedTuple):
    """Where the loop waits: in `reset`, in `step`, or after it has ended."""

    call: str
    value: Any
    """The action, or the exception that ended the loop."""
    frames: list[FrameType]
    result_count: int = len(GYMNASIUM_RESULTS)


class _BlockingEnvironment(EnvironmentStub):
    """Returns what its caller unpacks: the results of Gymnasium, of the old `gym`, or three named ones."""

    def __init__(self, n_states: int, n_actions: int, seed: int) -> None:
        spaces: Any = [Space(range(n_states)), Space(range(n_actions))]
        if "gymnasium" in sys.modules:
            spaces = [gymnasium.spaces.Discrete(size, seed=seed) for size in (n_states, n_actions)]
        super().__init__(
            n_states=n_states, n_actions=n_actions, states=Space(range(n_states)), actions=Space(range(n_actions)),
            observation_space=spaces[0], action_space=spaces[1], unwrapped=self, np_random=np.random.default_rng(seed),
            pauses=SimpleQueue(), replies=SimpleQueue(), one=1, grid_shape=(1, n_states),
        )  # fmt: skip

    def reset(self, *_: object, **__: object) -> Any:
        caller = sys._getframe(1)
        state = self._pause("reset", None, caller)
        return (state, {}) if find_unpacked_names(caller) is not None or is_indexed(caller) else state

    def step(self, action: object, /) -> tuple[Any, ...]:
        caller = sys._getframe(1)
        names = find_unpacked_names(caller) or GYMNASIUM_RESULTS
        if not 3 <= len(names) <= len(GYMNASIUM_RESULTS):
            raise BindingError(
                f"It expects {len(names)} results of step; the oracle's environment has 3 to 5."
            )
        values = {**self._pause("step", action, caller, len(names)), "info": {}}
        order: tuple[str, ...] = (
            GYMNASIUM_RESULTS if len(names) == len(GYMNASIUM_RESULTS) else (*GYMNASIUM_RESULTS[:3], "info")
        )
        if find_meaning(names[0], STEP) == "reward":
            order = ("reward", "next_state", *order[2:])
        return tuple(values[name] for name in order[: len(names)])

    def close(self, *_: object, **__: object) -> None:
        pass

    render = seed = close

    def _pause(self, call: str, value: object, caller: FrameType, result_count: int = 0) -> Any:
        """The requesting thread's tracer and profiler apply until the next pause."""
        sys.settrace(None)
        sys.setprofile(None)
        frames = scope.list_user_frames(caller)
        self.pauses.put(_Pause(call, value, frames, result_count))
        if (reply := self.replies.get()) is None:
            raise _Abandoned
        result, tracer, profiler = reply
        for frame in frames:
            frame.f_trace = tracer and tracer(frame, "call", None)
        sys.settrace(tracer)
        sys.setprofile(profiler)
        return result


class DrivenLoop:
    """A training loop in the shape of an agent that takes its own actions.

    Args:
        prepare: Takes the environment, builds what the loop needs, and returns the call that trains. If that
            returns, as after one episode, it is called again.
        n_states: The size of the environment.
        n_actions: Likewise.
        seed: Seeds the environment's generators.
    """

    def __init__(
        self, prepare: Callable[[Any], Callable[[], object]], n_states: int, n_actions: int, seed: int
    ) -> None:
        self._environment = environment = _BlockingEnvironment(n_states, n_actions, seed)
        weakref.finalize(self, environment.replies.put, None)
        threading.Thread(target=_run_loop, args=(prepare, environment), daemon=True).start()
        self._state: int | None = None
        self._entry_frame: FrameType | None = None
        self.locals: Mapping[str, Any] = {}
        """The variables of the outermost function of the loop. Assigning to one takes effect."""
        self._wait()
        while self._pause.call == "reset" and self._find_table() is None and self._state is None:
            self._resume(self._set_state(0))  # A constructor may reset the environment.
        if (location := self._find_table()) is None:
            raise BindingError("It is not clear which variable of the training loop is its Q table.")
        self._table_location = location

    @property
    def q(self) -> Any:
        assert self._entry_frame is not None
        return scope.read_location([self._entry_frame], self._table_location)

    @property
    def table_name(self) -> str:
        return ".".join(self._table_location[1])

    @property
    def can_truncate(self) -> bool:
        return self._pause.result_count == len(GYMNASIUM_RESULTS)

    def act(self, state: int) -> object:
        for _ in range(3):  # It may reset more than once.
            if self._pause.call == "reset":
                self._resume(self._set_state(state))
        if self._pause.call != "step" or self._state != state:
            raise BindingError("The training loop does not reset its environment once for each episode.")
        return self._pause.value

    def learn(self, reward: float, next_state: int, terminal: bool, truncated: bool) -> None:
        table, entry_frame = self.q, self._entry_frame
        self._state = None if terminal or truncated else next_state
        self._resume(
            {"next_state": next_state, "reward": reward, "terminal": terminal, "truncated": truncated}
        )
        if self._entry_frame is not entry_frame and self.q is not table:
            raise BindingError(
                "The training loop starts again after a number of episodes that could not be set."
            )

    def _set_state(self, state: int) -> int:
        self._state = state
        return state

    def _resume(self, result: object) -> None:
        self._environment.replies.put((result, sys.gettrace(), sys.getprofile()))
        self._wait()

    def _wait(self) -> None:
        self._pause: _Pause = self._environment.pauses.get()
        if self._pause.call == "end":
            raise self._pause.value
        self._entry_frame = self._pause.frames[-1]
        self.locals = self._entry_frame.f_locals

    def _find_table(self) -> scope.Location | None:
        tables = {
            id(value): location
            for location, value in reversed(list(scope.walk_scope(self._pause.frames[-1:])))
            if TABLE_NAME.fullmatch(normalize_name(location[1][-1]))
            and (isinstance(value, dict) or (isinstance(value, np.ndarray | list) and np.ndim(value) == 2))
        }
        local_tables = [location for location in tables.values() if location[0] >= 0] or list(tables.values())
        return local_tables[0] if len(local_tables) == 1 else None


def _run_loop(prepare: Callable[[Any], Callable[[], object]], environment: _BlockingEnvironment) -> None:
    try:
        train = prepare(environment)
        for _ in range(MAX_CALLS):
            train()
        raise BindingError("The training loop returns without using its environment.")
    except BaseException as error:
        sys.settrace(None)
        environment.pauses.put(_Pause("end", error, []))
