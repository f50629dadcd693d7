"""The small MDPs that planners and searches are given."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import attrs
import numpy as np

from mbrl_ref.formats.protocol import Message, Table
from mbrl_ref.mdp import MDP
from mbrl_ref.oracle.errors import CandidateError, ExcludedCheck
from mbrl_ref.oracle.reporting.formatting import format_number, format_step
from mbrl_ref.tables.transition import Transition

Outcome = tuple[int, int, float, int, float, bool]
"""(state, action, probability, next_state, reward, terminal)"""


def _convert_rows(rows: Iterable[Outcome]) -> tuple[Outcome, ...]:
    return tuple(
        (state, action, float(p), successor, float(reward), terminal)
        for state, action, p, successor, reward, terminal in rows
    )


@attrs.frozen
class Problem:
    rows: tuple[Outcome, ...] = attrs.field(converter=_convert_rows)
    description: str = ""
    """The MDP in words, if its rows are too many to read."""
    start: int = 0
    is_optional: bool = False
    """Whether a crash on it shows only that the candidate needs every action in every state."""

    @cached_property
    def shape(self) -> tuple[int, int]:
        return 1 + max(max(row[0], row[3]) for row in self.rows), 1 + max(row[1] for row in self.rows)

    @cached_property
    def mdp(self) -> MDP:
        return MDP.from_outcomes(self.rows, self.start, n_states=self.shape[0], n_actions=self.shape[1])

    @cached_property
    def pairs(self) -> Counter[tuple[int, int]]:
        """The number of outcomes of each available pair."""
        return Counter((row[0], row[1]) for row in self.rows)

    @cached_property
    def max_episode_steps(self) -> float:
        """Infinite if the MDP has a cycle."""
        states, step_count = {self.start}, 0
        while states and step_count <= self.shape[0]:
            states, step_count = (
                {row[3] for row in self.rows if row[0] in states and not row[5]},
                step_count + 1,
            )
        return math.inf if states else step_count

    def scale_rewards(self, factor: float) -> Problem:
        rows = [(*row[:4], row[4] * factor, row[5]) for row in self.rows]
        return attrs.evolve(
            self, rows=rows, description=f"{self}\nAll rewards are multiplied by {format_number(factor)}."
        )

    def to_message(self) -> Message:
        """Return the protocol's `mdp`, as a copy that the candidate may modify."""
        return {"n_states": self.shape[0], "n_actions": self.shape[1], "outcomes": [*map(list, self.rows)]}

    def list_actions(self, state: int) -> list[int]:
        return [action for action in range(self.shape[1]) if (state, action) in self.pairs]

    def mask_table(self, q: Table) -> Table:
        """Return `q` with 0 for the unavailable pairs, which may hold anything."""
        masked, index = np.zeros(self.shape), tuple(np.transpose(list(self.pairs)))
        masked[index] = q[index]
        return masked

    def is_in_scope(self, scope: Iterable[str]) -> bool:
        properties = {
            "deterministic": len(self.pairs) == len(self.rows),
            "end-rewards": all(terminal or not reward for *_, reward, terminal in self.rows),
            "win-loss": all(
                reward in ((-1, 0, 1) if terminal else (0,)) for *_, reward, terminal in self.rows
            ),
        }
        return all(properties[name] for name in scope)

    def convert_error(self, error: CandidateError, settings: tuple[tuple[str, float], ...]) -> Exception:
        """Return what to raise when the candidate fails on this problem."""
        if self.is_optional and error.finding.kind in ("exception", "exit"):
            return ExcludedCheck("the candidate crashes where a state has only some of the actions")
        return error.add_context(str(self), settings)

    def __str__(self) -> str:
        return self.description or "The MDP:\n" + "\n".join(
            f"  {format_step(Transition(state, action, reward, successor, terminal))}"
            + (f", with probability {format_number(p)}" if p < 1 else "")
            for state, action, p, successor, reward, terminal in self.rows
        )
