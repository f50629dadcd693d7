"""Ground truth: optimal values, the values of a policy, and how far a Q table is from them."""

from mbrl_ref.solvers.comparison import Comparison, PairError, WrongChoice, compare
from mbrl_ref.solvers.results import PrecisionWarning, Solution, Values
from mbrl_ref.solvers.solving import evaluate, solve

__all__ = [
    "Comparison",
    "PairError",
    "PrecisionWarning",
    "Solution",
    "Values",
    "WrongChoice",
    "compare",
    "evaluate",
    "solve",
]
