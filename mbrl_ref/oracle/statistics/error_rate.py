"""Tests whether a search chooses the wrong action too often, by repeating it."""

from collections.abc import Callable
from typing import NamedTuple

from mbrl_ref.oracle.errors import UndecidedCheck
from mbrl_ref.oracle.statistics.e_process import EProcess

MAX_ROUNDS = 160


class ErrorCount(NamedTuple):
    errors: int
    rounds: int


def find_excess_errors(
    is_correct: Callable[[], bool], max_error_rate: float, significance: float
) -> ErrorCount | None:
    """Repeat `is_correct` until it is clearly reliable, or significantly wrong more often than `max_error_rate`.

    Returns:
        The counts if it is wrong too often, and None if it is reliable.

    Raises:
        UndecidedCheck: Neither holds after `MAX_ROUNDS` rounds.
    """
    process: EProcess[str] = EProcess(one_sided=True)
    errors = 0
    for rounds in range(1, MAX_ROUNDS + 1):
        correct = is_correct()
        errors += not correct
        process.add_trial("correct", 1 - max_error_rate, correct)
        if rounds >= 8 + 5 * errors:
            return None
        if process.find_rejection(significance) is not None:
            return ErrorCount(errors, rounds)
    raise UndecidedCheck(
        "the choice of action was neither clearly right nor significantly wrong",
        "Let its adapter take `simulations`, and return `values` if it searches MDPs.",
    )


def describe_error_premise(max_error_rate: float, subject: str = "") -> str:
    action = f"the worse {subject}" if subject else "the clearly worse action"
    return f"a correct search takes {action} at most {max_error_rate:.0%} of the time"
