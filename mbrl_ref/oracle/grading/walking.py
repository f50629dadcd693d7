"""Learns what a course environment does by walking in it, through `reset` and `step` alone."""

import heapq
import operator
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from mbrl_ref.formats.protocol import excerpt

ACTIONS = range(4)
LONGEST_WALK = 60

Outcome = tuple[int, float, bool]


class Unreadable(Exception):
    """The environment does not answer in the course's way."""


def read_state(returned: Any) -> int:
    try:
        return operator.index(returned)
    except TypeError:
        raise Unreadable(f"a state should be a whole number, not {excerpt(returned)}") from None


def read_outcome(returned: Any) -> Outcome:
    try:
        state, reward, done = returned
        if not isinstance(reward, bool | np.bool_) and done in (False, True):
            return read_state(state), float(reward), bool(done)
    except TypeError, ValueError:
        pass
    raise Unreadable(f"step should return (s_next, r, done), not {excerpt(returned)}")


class Walker:
    def __init__(self, env: Any) -> None:
        self.seen: defaultdict[tuple[int, int], Counter[Outcome]] = defaultdict(Counter)
        self.starts: set[int] = set()
        self._env = env
        self._steps_left = 0
        self._nonterminal_states: set[int] = set()
        self._state = self._reset()

    def survey(self, tries: int, steps: int) -> None:
        """Takes each action so many times in every state that it can get to, while the steps last."""
        self._steps_left = steps
        while self._steps_left > 0:
            target_states = {
                state
                for state in self._nonterminal_states
                if self._count_visits(state, self._find_rarest_action(state)) < tries
            }
            if not target_states:
                return
            if self._approach(self._find_route(target_states)):
                while (
                    self._count_visits(self._state, action := self._find_rarest_action(self._state)) < tries
                    and self._steps_left > 0
                ):
                    self._step(action)

    def successors(self, state: int, action: int, tries: int, steps: int) -> set[int] | None:
        """Where so many tries of the pair lead, or None if the steps run out before that."""
        self._steps_left, route = steps, self._find_route({state})
        while self._count_visits(state, action) < tries:
            if self._steps_left <= 0 or state not in self._nonterminal_states:
                return None
            if self._approach(route):
                self._step(action)
        return {reached for reached, _, _ in self.seen[state, action]}

    def _count_visits(self, state: int, action: int) -> int:
        return self.seen[state, action].total() if (state, action) in self.seen else 0

    def _find_rarest_action(self, state: int) -> int:
        return min(ACTIONS, key=lambda action: self._count_visits(state, action))

    def _find_route(self, goals: Collection[int]) -> dict[int, int | None]:
        """The action to take in each state from which a goal has been reached, by way of likely outcomes."""
        sources = defaultdict(list)
        for (state, action), outcomes in self.seen.items():
            total = outcomes.total()
            for (reached, _, done), count in outcomes.items():
                if not done:
                    sources[reached].append(((total / count) ** 2, state, action))
        route: dict[int, int | None] = dict.fromkeys(goals)
        frontier = sorted(edge for goal in goals for edge in sources[goal])
        while frontier:
            cost, state, action = heapq.heappop(frontier)
            if state not in route:
                route[state] = action
                for more, *pair in sources[state]:
                    heapq.heappush(frontier, (cost + more, pair[0], pair[1]))
        return route

    def _approach(self, route: dict[int, int | None]) -> bool:
        """Whether a goal was reached. If not, the next attempt begins at the start."""
        for _ in range(LONGEST_WALK):
            if self._state not in route:
                break
            if (action := route[self._state]) is None:
                return True
            self._step(action)
        self._state = self._reset()
        return False

    def _step(self, action: int) -> None:
        reached, _, done = outcome = read_outcome(self._env.step(action))
        self.seen[self._state, action][outcome] += 1
        self._steps_left -= 1
        self._state = self._reset() if done else reached
        self._nonterminal_states.add(self._state)

    def _reset(self) -> int:
        state = read_state(self._env.reset())
        self._steps_left -= 1
        self.starts.add(state)
        self._nonterminal_states.add(state)
        return state
