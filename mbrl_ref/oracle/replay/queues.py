"""Substitutes for the reference's priority queue."""

from bisect import insort
from collections.abc import Sequence

import attrs

from mbrl_ref.tables.chance import Chance
from mbrl_ref.tables.experience import Pair


@attrs.frozen(eq=False)
class UnorderedQueue:
    """A priority queue that keeps no order among equal priorities, so that ties do not slow down a pop."""

    requeue: str
    _priorities: dict[Pair, list[float]] = attrs.Factory(dict)
    """In ascending order."""
    predecessor_requeue: str | None = None
    """The rule after a step's first pop, if it differs."""
    _has_popped: bool = False

    def start_step(self) -> UnorderedQueue:
        return UnorderedQueue(self.requeue, self._priorities, self.predecessor_requeue)

    def clear(self) -> UnorderedQueue:
        return UnorderedQueue(self.requeue, {}, self.predecessor_requeue)

    def insert(self, state: int, action: int, priority: float) -> UnorderedQueue:
        old = self._priorities.get((state, action), [])
        rule = (self._has_popped and self.predecessor_requeue) or self.requeue
        if rule == "keep-higher" and old and old[-1] >= priority:
            return self
        new = old.copy() if rule == "keep-all" else []
        insort(new, priority)
        return UnorderedQueue(
            self.requeue,
            {**self._priorities, (state, action): new},
            self.predecessor_requeue,
            self._has_popped,
        )

    def pop(self, chance: Chance) -> tuple[int, int, UnorderedQueue]:
        bound = self._get_max_priority() - chance.rounding()
        pair = chance.any_of(
            [pair for pair, priorities in self._priorities.items() if priorities[-1] >= bound], "pop"
        )
        remaining = {**self._priorities, pair: self._priorities[pair][:-1]}
        if not remaining[pair]:
            del remaining[pair]
        return *pair, UnorderedQueue(self.requeue, remaining, self.predecessor_requeue, True)

    def may_be_empty(self, theta: float, tolerance: float) -> bool:
        """Return whether the candidate may have rounded all remaining priorities to θ or below."""
        return self._get_max_priority() <= theta + tolerance

    @property
    def entries(self) -> tuple[tuple[int, int, float], ...]:
        return tuple(
            (*pair, priority) for pair, priorities in self._priorities.items() for priority in priorities
        )

    def _get_max_priority(self) -> float:
        return max([priorities[-1] for priorities in self._priorities.values()], default=0.0)

    def __bool__(self) -> bool:
        return bool(self._priorities)


@attrs.frozen
class UnconstrainedQueue:
    """Always offers `pairs`, in any order."""

    pairs: Sequence[Pair]
    entries: tuple[()] = ()

    def insert(self, state: int, action: int, priority: float) -> UnconstrainedQueue:
        return self

    def pop(self, chance: Chance) -> tuple[int, int, UnconstrainedQueue]:
        return *chance.any_of(self.pairs, "pop"), self
