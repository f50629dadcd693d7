"""The invariants of a priority queue. It runs beside a plain list, through any sequence of pushes and pops."""

import random
from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st

from mbrl_ref.oracle.binding.server import require_method
from mbrl_ref.oracle.errors import BindingError
from mbrl_ref.tables.queue import RULES
from mbrl_ref.testing.kinds.invariant import (
    Example,
    Invariant,
    InvariantViolation,
    SystemUnderTest,
    UserCodeError,
)

Item = tuple[int, int]
Entries = list[tuple[Item, float]]
Move = tuple[Item, float] | None
"""An item to push with its priority, or None to pop."""


def _insert_entry(entries: Entries, rule: str, item: Item, priority: float) -> Entries:
    earlier = [old for other, old in entries if other == item]
    if rule == "keep-all" or not earlier:
        return [*entries, (item, priority)]
    kept = max(*earlier, priority) if rule == "keep-higher" else priority
    return [*(entry for entry in entries if entry[0] != item), (item, kept)]


def _run_moves(system: SystemUnderTest, moves: Sequence[Move], rule: str, *, checks_order: bool) -> None:
    """Make the moves, and then pop all that is left."""
    queue: Any = system.call(f"{system.name}()", system.target)
    require_method(queue, "push", "item", "priority")
    require_method(queue, "pop")
    if not hasattr(queue, "__len__"):
        raise BindingError(f"{type(queue).__name__} needs a length.")
    entries: Entries = []
    for number, move in enumerate([*moves, *[None] * len(moves)], 1):
        if move is not None:
            system.call(f"push{move}, at move {number},", queue.push, *move)
            entries = _insert_entry(entries, rule, *move)
        elif entries:
            item = system.call(f"pop(), at move {number},", queue.pop)
            popped = max((entry for entry in entries if entry[0] == item), default=None)
            if popped is None:
                raise InvariantViolation(f"pop() returned {item!r}, which was not queued, at move {number}.")
            best = max(entries, key=lambda entry: entry[1])
            if checks_order and popped[1] < best[1]:
                raise InvariantViolation(
                    f"pop() returned {item} with priority {popped[1]} while {best[0]} with priority {best[1]} was "
                    f"queued, at move {number}."
                )
            entries.remove(popped)
        if (length := system.call(f"len(), after move {number},", len, queue)) != len(entries):
            raise InvariantViolation(f"len() returned {length} after move {number}; expected {len(entries)}.")


def check_conservation(system: SystemUnderTest, moves: Sequence[Move]) -> None:
    """Each item pushed is popped once, nothing else is, and the length is the number still held."""
    _run_moves(system, _remove_repeats(moves), "keep-all", checks_order=False)


def check_order(system: SystemUnderTest, moves: Sequence[Move]) -> None:
    """A pop returns an item of the highest priority."""
    _run_moves(system, _remove_repeats(moves), "keep-all", checks_order=True)


def _remove_repeats(moves: Sequence[Move]) -> list[Move]:
    first_indexes = {move[0]: index for index, move in reversed(list(enumerate(moves))) if move is not None}
    return [move for index, move in enumerate(moves) if move is None or first_indexes[move[0]] == index]


def check_repeats(system: SystemUnderTest, moves: Sequence[Move]) -> None:
    """Pushing an item that is queued always keeps the higher priority, always keeps both, or always replaces."""
    first, second = (0, 0), (1, 0)
    distinguishing: list[Sequence[Move]] = [
        [(first, 3.0), (second, 2.0), (first, 1.0)],
        [(first, 1.0), (second, 2.0), (first, 3.0)],
    ]
    reasons = []
    for rule in RULES:
        try:
            for sequence in distinguishing:
                _run_moves(system, sequence, rule, checks_order=True)
        except UserCodeError:
            raise
        except InvariantViolation as violation:
            reasons.append(f"As {rule}, on {sequence}: {violation}")
        else:
            return _run_moves(system, moves, rule, checks_order=True)
    raise InvariantViolation("\n".join(reasons))


def _generate_moves(n_states: int) -> st.SearchStrategy[Example]:
    items = st.tuples(st.integers(0, n_states - 1), st.integers(0, 1))
    # Quarters are exact in any precision, so two priorities clearly tie or differ.
    pushes = st.tuples(items, st.integers(1, 24).map(lambda quarters: quarters / 4))
    return st.fixed_dictionaries(
        {"moves": st.lists(st.one_of(pushes, pushes, st.none()), min_size=2, max_size=40)}
    )


def _create_long_example(seed: int, n_states: int, pop_probability: float) -> Example:
    """Many heap bugs need a tree of several levels."""
    rng = random.Random(seed)
    pushes = (((rng.randrange(n_states), 0), rng.randint(1, 400) / 4) for _ in range(200))
    return {"moves": [None if rng.random() < pop_probability else push for push in pushes]}


FULL_TABLE = {"moves": [((index // 4, index % 4), 1 + index * 37 % 280 / 256) for index in range(280)]}
PUSH_AFTER_POP = {"moves": [((0, 0), 3.0), ((1, 0), 2.0), ((0, 0), 4.0), None, ((0, 0), 1.0), ((2, 0), 1.5)]}
DISTINCT_EXAMPLES = [FULL_TABLE, *(_create_long_example(seed, 300, 0.3) for seed in range(10))]
REPEATING_EXAMPLES = [_create_long_example(seed, 20 + seed, seed % 3 / 8) for seed in range(40)]

INVARIANTS = {
    "nothing-is-lost-or-invented": Invariant(
        check_conservation, lambda _: _generate_moves(30), example_count=150, large_examples=DISTINCT_EXAMPLES
    ),
    "pop-returns-a-highest-priority": Invariant(
        check_order, lambda _: _generate_moves(30), example_count=150, large_examples=DISTINCT_EXAMPLES
    ),
    "repeats-follow-one-rule": Invariant(
        check_repeats, lambda _: _generate_moves(3), [PUSH_AFTER_POP], 300, large_examples=REPEATING_EXAMPLES
    ),
}
