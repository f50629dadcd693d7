"""The limits of exact solving. Fractions grow as they are combined, so work is counted as it is done."""

from collections.abc import Iterable
from fractions import Fraction

from attrs import define

from mbrl_ref.errors import LimitError

MAX_EXACT_OUTCOMES = 100_000
MAX_EXACT_WORK = 10**7  # In operations on small fractions.


def check_exact_size(n_outcomes: int) -> None:
    if n_outcomes > MAX_EXACT_OUTCOMES:
        raise LimitError(
            f"exact solving is limited to {MAX_EXACT_OUTCOMES:,} outcomes, and this MDP has {n_outcomes:,}; "
            "solve it in floats, which gives an error bound"
        )


def _work_at(bits: float) -> float:
    """Of one operation on fractions this long. Python's gcd is about linear at first, and then quadratic."""
    return 1 + bits / 200 + (bits / 700) ** 2


@define
class Budget:
    spent: float = 0.0
    last: float = 0.0
    """The latest charge."""

    def spend(self, operations: int, operands: Iterable[Fraction | float]) -> None:
        """Charges for so many operations on numbers like these."""
        ratios = [number.as_integer_ratio() for number in operands]
        costs = [_work_at(max(top.bit_length(), bottom.bit_length())) for top, bottom in ratios]
        self.last = operations * sum(costs) / max(len(costs), 1)
        self.foresee(self.last)
        self.spent += self.last

    def foresee(self, work: float) -> None:
        """Refuses now if this much more would be too much."""
        if self.spent + work > MAX_EXACT_WORK:
            raise LimitError(
                f"the fractions grow too long: exact solving is limited to the work of {MAX_EXACT_WORK:,} "
                "operations on small fractions; solve in floats, which gives an error bound"
            )
