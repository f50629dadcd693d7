"""Replays a step from its recorded writes to Q, which name each pick. That takes one branch for any K."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, cast

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.backup import target
from mbrl_ref.formats.trace import Writes
from mbrl_ref.oracle.replay.enumerator import BranchEnumerator
from mbrl_ref.oracle.statistics.observations import Draw
from mbrl_ref.tables.q_table import QTable
from mbrl_ref.tables.transition import Transition


class WriteEnumerator(BranchEnumerator):
    """Makes the picks of `writes`, and draws the outcome that gives each value written.

    A priority within rounding distance of θ counts as above it: see `UnorderedQueue.may_be_empty`.
    """

    def __init__(self, tolerance: float, writes: Writes, real_write_count: int, agent: Agent) -> None:
        planned = tuple((state, action, None) for state, action, _ in writes[real_write_count:])
        super().__init__(2 * tolerance, len(writes), planned=planned)
        self._writes, self._real_write_count, self._agent = writes, real_write_count, agent
        self._tables: list[QTable] = []

    def sure(self, only: Any, what: str) -> Any:
        return only

    def decide(self, what: str, options: Sequence[object], probabilities: Sequence[float]) -> int:
        if what != "outcome":
            return super().decide(what, options, probabilities)
        agent, outcomes = self._agent, cast("Sequence[Transition]", options)
        self._tables = self._tables or list(
            accumulate(self._writes, lambda q, write: q.set(*write), initial=agent.q)
        )
        write_index = self._real_write_count + len(self.picks) - 1
        (state, action, written), q = self._writes[write_index], self._tables[write_index]
        old = q.get(state, action)
        values = [old + agent.alpha * (target(q, outcome, agent.gamma) - old) for outcome in outcomes]
        nearest = min(range(len(values)), key=lambda index: abs(values[index] - written))
        if abs(values[nearest] - written) > self._tolerance:  # The value includes a bonus or a mutation.
            return self.fork(len(outcomes))
        # Whether the outcomes are distinguishable does not depend on which was drawn, so the sample is unbiased.
        if len(values) > 1 and all(
            high - low > 2 * self._tolerance for low, high in pairwise(sorted(values))
        ):
            self.draws.append(Draw(outcomes, probabilities, nearest))
        return nearest

    def exceeds(self, value: float, threshold: float) -> bool:
        self.flipped_comparisons += abs(value - threshold) < self._tolerance
        return value > threshold - self._tolerance
