"""How closely a replay must match, and how much effort it spends."""

from collections.abc import Callable

import attrs

from mbrl_ref.formats.trace import Run
from mbrl_ref.oracle.replay.enumerator import FreeDecision, TieRule
from mbrl_ref.oracle.tolerance import FLOAT32_EPSILON, compute_tolerance


@attrs.frozen(kw_only=True)
class ReplayConfig:
    unit: float = FLOAT32_EPSILON
    """The relative size of one rounding error."""
    rounding: float = 0.0
    """The absolute error by which the candidate rounds each number."""
    max_branches: int = 20_000
    """For one step under one hypothesis. The limit is lower where K makes branches long."""
    max_states: int = 200
    """The number of possible hidden states, such as queues, that are kept."""
    stops_if_incomplete: bool = False
    """Whether to stop as soon as a possibility has to be dropped."""
    tie_rule: TieRule | None = None
    """A guess at the order of equal priorities. It follows a single queue, so it can explain but not refute."""
    is_exact: bool = False
    """Whether the trajectory's numbers are exact in any arithmetic, so that p > θ has one answer."""
    free_decision: FreeDecision | None = None
    uses_writes: bool = False
    """Whether to replay a step from its recorded writes, where it has them."""
    trusts_writes: bool = False
    """Whether each write is known to be one backup, so that writes that do not match refute."""
    requires_writes: bool = False
    """Whether the writes are the only evidence, so that no search follows if they do not match."""
    progress: Callable[[int], object] | None = None
    """Called periodically with the number of the trace's line that was reached."""

    def compute_tolerance(self, scale: float, backups: int, terms: float) -> float:
        return compute_tolerance(scale, backups, terms, self.unit) + self.rounding * (2 + backups)


@attrs.frozen(eq=False)
class ReplayCase:
    """A run, with the configuration for replaying it."""

    run: Run
    config: ReplayConfig
