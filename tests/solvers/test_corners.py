"""Where a solver could be wrong unnoticed: rounding that adds up, work that is counted, and the order of reports."""

from fractions import Fraction as F

import numpy as np
import pytest

from mbrl_ref import MDP, CountModel, InputError, LimitError, Transition, solve
from mbrl_ref.solvers import WrongChoice, compare, evaluate
from mbrl_ref.solvers.bounds import value_error
from mbrl_ref.solvers.budget import Budget, check_exact_size
from mbrl_ref.solvers.iteration import Plan
from mbrl_ref.solvers.linear import FloatSolver
from mbrl_ref.solvers.optimum import Optimum
from mbrl_ref.solvers.problem import problem_of
from mbrl_ref.solvers.sweeps import OrderedSweeps, mixing_sweeps

# State s may end for s + 1 with action 0, or for nothing with action 1. Only state 0 has action 2.
CHOICES = MDP.from_outcomes(
    [(s, a, 1, 6, (s + 1) * (a == 0), True) for s in range(6) for a in range(3 if s == 0 else 2)], start=None
)


def problem(rows, gamma):
    return problem_of(MDP.from_outcomes(rows)._table, F(gamma), False)


def test_rounding_adds_up_over_a_long_horizon_and_the_bound_keeps_pace():
    best = solve(MDP.from_outcomes([(0, 0, 1, 0, 0.1, False)]), 1, horizon=5000)
    assert 1e-11 < abs(best.v[0] - 500) <= best.error_bound


def test_rewards_that_cancel_leave_their_rounding_in_the_bound():
    mdp = MDP.from_outcomes([(0, 0, 0.1, 0, 9000.1, False), (0, 0, 0.9, 0, -1000, False)])
    best = solve(mdp, 0.99)
    assert abs(F(best.v[0]) - 1) <= best.error_bound


@pytest.mark.parametrize("gamma", [F(1, 2), F(999, 1000), 1])
@pytest.mark.parametrize("offset", [1e-3, -1e-3])
def test_the_bound_covers_values_that_are_off_and_is_not_far_above(gamma, offset):
    # Pays 1 a step and ends 1 time in 10, so V = 1 / (1 - 0.9γ).
    loop = problem([(0, 0, 0.9, 0, 1, False), (0, 0, 0.1, 0, 1, True)], gamma)
    v = np.array([1 / (1 - 0.9 * float(gamma)) + offset])
    assert 1e-3 <= value_error(loop, Plan(v, loop.backup(v), np.array([0])), 0.0) <= 5e-3


def test_the_first_policy_takes_a_long_shot_over_standing_still():
    rows = [(0, 0, 1, 0, -1, True), (2, 0, 1, 1, -1, False), (3, 0, 1, 2, -1, False), (1, 0, 1, 1, -1, False)]
    rows += [(1, 1, 0.1, 0, -1, False), (1, 1, 0.9, 3, -1, False)]
    # V(1) = -1 + 0.1 * -1 + 0.9 * (-2 + V(1))
    assert solve(MDP.from_outcomes(rows), 1).v[1] == pytest.approx(-29)


@pytest.mark.parametrize(
    "rewards", [(0.1, 0.2, -0.3), (0.3, -0.1, -0.2), (0.7, 0.1, -0.8), (0.8, -0.7, -0.1)]
)
def test_a_cycle_of_decimals_that_cancel_is_refused_in_floats_too(rewards):
    rows = [(s, 0, 1, (s + 1) % 3, reward, False) for s, reward in enumerate(rewards)]
    with pytest.raises(InputError, match="undefined"):
        solve(MDP.from_outcomes([*rows, (0, 1, 1, 0, 0, True)]), 1)


def test_a_cycle_that_loses_less_than_rounding_is_solved_exactly():
    rows = [(0, 0, 1, 1, 1, False), (1, 0, 1, 0, -1 - F(1, 10**20), False), (1, 1, 1, 0, 0, True)]
    assert solve(MDP.from_outcomes(rows), 1, exact=True).v.tolist() == [1, 0]


@pytest.mark.parametrize("size", [1, 200])
def test_an_exit_too_rare_for_floats_is_refused(size):
    rows = [(s, 0, p, s, -1, end) for s in range(size) for p, end in ((1 - 1e-30, False), (1e-30, True))]
    chain = problem(rows, 1)
    with pytest.raises(LimitError, match="solve exactly"):
        FloatSolver().values(chain, np.zeros(size), lambda v: 1e-9)


@pytest.mark.parametrize("ending", [0, 0.1])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_quick_methods_get_there_without_the_safety_net(ending, sign):
    rng = np.random.default_rng(0)
    p, r, v = rng.dirichlet(np.ones(12), (12, 5)), sign * rng.uniform(1, 2, (12, 5)), np.zeros(12)
    for _ in range(400):
        v = (r + 0.9 * (1 - ending) * p @ v).max(axis=1)
    rows = [
        (s, a, share * p[s, a, to], to, r[s, a], end)
        for s, a, to in np.ndindex(p.shape)
        for share, end in ((1 - ending, False), (ending, True))
        if share
    ]
    dense = problem(rows, F(9, 10))
    assert mixing_sweeps(dense, lambda v: 1e-9) == pytest.approx(v, abs=1e-7)
    assert OrderedSweeps(dense, np.arange(12)).improve(np.zeros(12), 400, lambda v: 1e-9) == pytest.approx(
        v, abs=1e-7
    )


def test_exact_work_is_charged_by_the_length_of_the_fractions_and_adds_up():
    budget = Budget()
    budget.spend(10, [F(2**1399), F(1, 2**1399)])  # Each costs 1 + 1400 / 200 + (1400 / 700)² = 12.
    budget.spend(2, [F(2**2799)])  # And here 1 + 14 + 16.
    assert (budget.last, budget.spent) == (62, 182)
    budget.foresee(10**7 - 182)
    with pytest.raises(LimitError, match="10,000,000"):
        budget.foresee(10**7 - 181)


def test_the_stated_limits_are_the_real_ones():
    check_exact_size(100_000)
    with pytest.raises(LimitError, match="100,001"):
        check_exact_size(100_001)
    wide = MDP.from_outcomes([(0, action, 1, 0, 1, False) for action in range(2001)])
    with pytest.raises(LimitError, match="2,000,000,000 for steps times outcomes"):
        solve(wide, 1, horizon=10**6)


def test_a_tolerance_out_of_reach_is_told_with_the_bound_that_was_reached():
    with pytest.raises(LimitError, match=r"the error bound is 2\.2e-16"):
        solve(MDP.from_outcomes([(0, 0, 1, 0, 1, True)]), 0.5, tolerance=1e-30)


def test_a_small_exact_answer_is_rounded_to_its_own_precision():
    best = solve(MDP.from_outcomes([(0, 0, 1, 0, 2**-20, True)]), 0.5, tolerance=2**-72)
    assert (best.v[0], best.error_bound) == (2**-20, 2**-72)


def test_the_policy_is_that_of_the_first_step():
    best = solve(MDP.from_outcomes([(0, 0, 1, 0, 2, True), (0, 1, 1, 0, 1, False)]), 1, horizon=2)
    assert (best.policy, best.policy_at(1)) == ((1,), (0,))
    with pytest.raises(InputError, match="0 to 1, not -1"):
        best.policy_at(-1)


def test_a_solution_prints_no_tables_and_holds_no_negative_zero():
    assert repr(solve(CHOICES, 0.5, exact=True)) == "Solution(error_bound=0.0, horizon=None)"
    assert not np.signbit(solve(MDP.from_outcomes([(0, 0, 1, 0, -0.0, True)]), 0).q).any()


def test_a_bad_policy_is_told_its_states_own_actions():
    with pytest.raises(InputError, match=r"state 1: .* are \[0, 1\]$"):
        evaluate(CHOICES, [0, 2, 0, 0, 0, 0, 0], 0.5)
    with pytest.raises(InputError, match="state 0: "):
        evaluate(CHOICES, [[1.5, -0.5, 0], *[[1, 0, 0]] * 6], 0.5)


def test_a_comparison_ignores_unavailable_actions_and_lists_the_costliest_first():
    result = compare(CHOICES, [[0, 1, 0], *[[0, 1, 99]] * 6], 0.5)
    assert result.wrong_choices == tuple(WrongChoice(s, 1, (0,), s + 1) for s in reversed(range(6)))
    assert [entry.error for entry in result.largest_errors] == [6, 5, 4, 3, 2, 1, 1, 1, 1, 1]
    assert (result.compared_states, result.largest_loss, result.largest_loss_state) == (6, 6, 5)


def test_an_optimal_table_loses_exactly_nothing():
    rng = np.random.default_rng(0)
    mdp = MDP.from_arrays(rng.dirichlet(np.ones(20), (20, 3)), rng.random((20, 3)), layout="SAS")
    result = compare(mdp, solve(mdp, 0.99).q, 0.99)
    assert (result.largest_loss, result.wrong_choices) == (0, ())


def test_a_tie_that_rounding_breaks_is_still_a_tie_and_within_the_bound():
    rows = [(0, 0, 1, 1, 0.1, False), (1, 0, 1, 1, 0.2, True), (0, 1, 1, 1, 0.3, True)]
    best = solve(MDP.from_outcomes(rows), 1, horizon=2)
    assert (best.optimal_actions(0), best.q[0, 0] > best.q[0, 1]) == ((0, 1), True)


def test_the_bound_of_one_step_covers_large_values_and_the_rounding_of_each_backup():
    # One outcome with one successor: 1 + 1 + 32 roundings, each of half a unit in the last place.
    loop, unit = problem([(0, 0, 1, 0, 8, False)], 1), 34 * 2**-53
    assert [loop.rounding(np.array([size])) / unit for size in (1.0, 100.0)] == [2 + 1, 8 + 100]
    best = Optimum(np.array([100.0]), np.array([False]), 0.0, (), np.array([108.0]))
    assert best.error_bound(loop) == 108 * unit


def test_a_mean_reward_near_0_is_worked_out_from_the_counts():
    steps = [Transition(0, 0, reward, to, True) for to, reward in enumerate([1, -1, 3e-20], 1)]
    mdp = CountModel(4, 1).observe(steps).to_mdp(untried="unavailable")
    assert solve(mdp, 1).v[0] == pytest.approx(1e-20, rel=1e-9, abs=0)
