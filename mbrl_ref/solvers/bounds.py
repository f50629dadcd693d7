"""Sound bounds on the distance from a plan's values to V*. The proofs are in specs/solver.md."""

import math

import numpy as np
from attrs import evolve

from mbrl_ref.errors import LimitError
from mbrl_ref.solvers.iteration import Plan, optimise
from mbrl_ref.solvers.problem import ULP, Problem, norm


def value_error(problem: Problem, plan: Plan, tolerance: float) -> float:
    """In floats, a bound on |v - V*| and on |v - the value of the plan's policy|; infinite if none is found."""
    gain = max(norm(problem.choices.max(plan.q) - plan.v), norm(plan.q[plan.policy] - plan.v))
    slack = (gain + problem.rounding(plan.v)) * (1 + 4 * problem.precision)
    shrinking = 1 - float(problem.gamma) - 5 * ULP
    bound = slack / shrinking if shrinking > 0 else math.inf
    if bound <= tolerance or not problem.exits.any():
        return bound
    return min(bound, _bracket(problem, plan, slack))


def _bracket(problem: Problem, plan: Plan, slack: float) -> float:
    """Finds e with backup(v + e) ≤ v + e, and the policy's backup(v - e) ≥ v - e.

    Such an e is the optimal value when each pair pays its advantage and a little more. It grows with the length
    of good episodes, where the contraction bound grows with 1 / (1 - γ).
    """
    slack = max(slack, 1e-250)
    advantage = plan.q - plan.v[problem.choices.state]
    advantage += 4 * problem.precision * abs(advantage)
    padded = evolve(problem, reward=np.maximum(advantage / slack, -1e30) + 3, cancelled=0.0)
    try:
        cover = optimise(padded, lambda _: 0.5, floor=0.0)
    except LimitError:
        return math.inf
    excess = (padded.choices.max(cover.q) - cover.v).max() + padded.rounding(cover.v)
    return slack * norm(cover.v) if excess <= 0.9 and cover.v.min() >= 0 else math.inf
