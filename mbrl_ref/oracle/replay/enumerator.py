"""The `Chance` under which the oracle runs the reference: it takes every legal branch, and records its picks."""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal, cast

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.errors import LimitError
from mbrl_ref.formats.trace import Planned
from mbrl_ref.oracle.statistics.observations import Choice, Draw
from mbrl_ref.tables.branching import Branching
from mbrl_ref.tables.categorical import CategoricalDistribution
from mbrl_ref.tables.experience import Pair
from mbrl_ref.tables.transition import Transition

FreeDecision = Literal["order", "predecessor", "real"]
"""A decision of sweeping that may go either way, to test whether that decision alone explains a fault."""
TieRule = Callable[[Sequence[Pair]], Pair]
"""Chooses among pairs of equal priority, which are listed in order of insertion."""


class BranchPruned(Exception):
    """This branch cannot produce the observation."""


class BranchEnumerator(Branching):
    """Enumerates the branches of one step, and prunes those that cannot match.

    Args:
        tolerance: How close to θ a priority must be for the comparison to go both ways.
        max_picks: The number of planning updates.
        required_picks: The pairs that a branch must pick.
        planned: The only picks, and optionally their successors, that a branch may make.
        focus: The only other pairs that a branch may pick.
        free_decision: A decision that goes both ways regardless of the values.
        tie_rule: Follow only this order of equal priorities.
    """

    def __init__(
        self,
        tolerance: float,
        max_picks: int,
        required_picks: Collection[Pair] = (),
        planned: Planned | None = None,
        focus: Sequence[Pair] | None = None,
        free_decision: FreeDecision | None = None,
        tie_rule: TieRule | None = None,
    ) -> None:
        super().__init__()
        self._tolerance, self._max_picks, self._required_picks = tolerance, max_picks, required_picks
        self._planned, self._focus, self._free_decision, self._tie_rule = (
            planned,
            focus,
            free_decision,
            tie_rule,
        )
        self.branch_count, self.records_choices = 0, False
        self._start_branch()

    def _start_branch(self) -> None:
        self.picks: list[Pair] = []
        self.draws: list[Draw] = []
        self.choices: list[Choice] = []
        """Those other than outcomes, if they are recorded."""
        self.flipped_comparisons = 0
        """How many comparisons with θ went against the reference's arithmetic."""
        self.accepted_pick_count = 0
        """The number of complete picks when the last choice was requested."""
        self._missing_picks = set(self._required_picks)
        self._state = self._comparison_count = 0

    def run_learn(self, agent: Agent, real: Transition) -> Agent:
        """Run a mutated `agent.learn`. Its edits can read the step and K as `chance.real` and `chance.updates`."""
        self.real, self.updates = real, agent.planning_updates
        try:
            return agent.learn(real, self)
        except ValueError, ArithmeticError, LookupError, UnboundLocalError:
            # A candidate with these mutations would have crashed, and it did not.
            raise BranchPruned from None

    def enumerate_results[T](self, function: Callable[[], T], limit: int) -> Iterator[T]:
        """Yield the result of `function` on each branch, while this object still describes that branch.

        Raises:
            LimitError: There are more than `limit` branches.
        """
        for _ in range(limit):
            self.branch_count += 1
            try:
                result = function()
            except BranchPruned:
                pass
            else:
                yield result
            if not self.advance():
                return
            self._start_branch()
        raise LimitError(f"enumeration is for small inputs: this has over {limit:,} branches")

    def among[T](self, options: Sequence[T], what: str = "choice") -> T:
        if self.records_choices:
            return options[self.decide(what, options, [1 / len(options)] * len(options))]
        return self._pick(options, what)

    def _pick[T](self, options: Sequence[T], what: str) -> T:
        if what not in ("state", "action"):
            return self._choose_option(options)
        numbers: Any = options
        allowed = self._list_allowed_picks()
        if what == "action":
            state = self._state
            if allowed is not None:
                numbers = [action for other, action in allowed if other == state and action in numbers]
            number = self._choose_option(numbers)
            self._record_pick((state, number))
        else:
            # Looking up the few allowed states makes the cost independent of the table's size.
            if allowed is not None:
                numbers = [state for state in dict(allowed) if _contains(numbers, state)]
            number = self._state = self._choose_option(numbers)
        return cast("T", number)

    def sure[T](self, only: T, what: str) -> T:
        return (
            only
            if self._planned is None and what == "outcome"
            else self.draw(CategoricalDistribution([(1.0, only)]), what)
        )

    def decide(self, what: str, options: Sequence[object], probabilities: Sequence[float]) -> int:
        if what != "outcome":
            index = (
                options.index(self._pick(options, what))
                if what in ("state", "action")
                else self._pick(range(len(options)), what)
            )
            self.choices.append(Choice(what, probabilities, index))
            return index
        outcomes = cast("Sequence[Transition]", options)
        successor = None if self._planned is None else self._planned[len(self.picks) - 1][2]
        index = self._choose_option(
            range(len(outcomes))
            if successor is None
            else [index for index, outcome in enumerate(outcomes) if outcome.next_state == successor]
        )
        if len(outcomes) > 1:
            self.draws.append(Draw(outcomes, probabilities, index))
        return index

    def any_of[T](self, options: Sequence[T], what: str) -> T:
        pairs = cast("Sequence[Pair]", options)
        if self._tie_rule is not None:
            pairs = [self._tie_rule(pairs)]
        allowed = self._list_allowed_picks()
        pair = self._choose_option(pairs if allowed is None else [pair for pair in allowed if pair in pairs])
        self._record_pick(pair)
        return cast("T", pair)

    def wants_ties(self) -> bool:
        return True

    def rounding(self) -> float:
        return math.inf if self._free_decision == "order" else self._tolerance

    def exceeds(self, value: float, threshold: float) -> bool:
        self._comparison_count += 1
        is_free = self._free_decision == ("real" if self._comparison_count == 1 else "predecessor")
        is_flipped = (is_free or abs(value - threshold) < self._tolerance) and self.fork(2) == 1
        self.flipped_comparisons += is_flipped
        return (value > threshold) != is_flipped

    def _list_allowed_picks(self) -> Sequence[Pair] | None:
        """Return the pairs that the next pick may be, or None if it may be any."""
        count = self.accepted_pick_count = len(self.picks)
        if self._planned is not None:
            return [pick[:2] for pick in self._planned[count : count + 1]]
        spare_picks = self._max_picks - count - len(self._missing_picks)
        if spare_picks <= 0:
            return sorted(self._missing_picks) if spare_picks == 0 else []
        return (
            None if self._focus is None else list(dict.fromkeys([*sorted(self._missing_picks), *self._focus]))
        )

    def _record_pick(self, pair: Pair) -> None:
        self.picks.append(pair)
        self._missing_picks.discard(pair)

    def _choose_option[T](self, options: Sequence[T]) -> T:
        if not (count := len(options)):
            raise BranchPruned
        return options[self.fork(count) if count > 1 else 0]


def _contains(ascending: Sequence[int], number: int) -> bool:
    index = bisect_left(ascending, number)
    return index < len(ascending) and ascending[index] == number
