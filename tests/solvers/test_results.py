"""The arguments and results of `solve`, `evaluate` and `compare`."""

import math
import pickle
from fractions import Fraction as F

import gymnasium as gym
import numpy as np
import pytest

import mbrl_ref as mb
from mbrl_ref import MDP, InputError, solve
from mbrl_ref.solvers import PairError, WrongChoice, compare, evaluate

# Take 1 now, or walk on for 4. At γ = 1/2: Q(near) = 1, 2 and Q(far) = 4, 0.
ROWS = [(0, 0, 1, 2, 1, True), (0, 1, 1, 1, 0, False), (1, 0, 1, 2, 4, True), (1, 1, 1, 2, 0, True)]
FORK = MDP.from_outcomes(ROWS, state_labels=["near", "far", "end"], action_labels=["take", "walk"])


@pytest.mark.parametrize("exact", [False, True])
def test_a_solution_is_an_immutable_value(exact):
    best = solve(FORK, np.float32(0.5), exact=exact)
    assert best.q.tolist() == [[1, 2], [4, 0], [-math.inf, -math.inf]]
    assert (best.v.tolist(), best.policy, best.states[1]) == ([2, 4, 0], (1, 0, None), "far")
    assert {type(value) for value in best.v.tolist()} == {F if exact else float}
    for same in (pickle.loads(pickle.dumps(best)), solve(FORK, "1/2", exact=exact)):
        assert (same, hash(same)) == (best, hash(best))
    for array in (best.q, best.v, best.available, best.optimal):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_the_best_action_depends_on_the_steps_left():
    best = solve(FORK, 1, horizon=2)
    assert (best.v[0], best.policy_at(0)[0], best.policy_at(1)[0]) == (4, 1, 0)
    with pytest.raises(InputError, match="step must be"):
        best.policy_at(2)


def test_actions_past_127_fit_in_a_policy():
    assert solve(MDP.from_outcomes([(0, a, 1, 0, a, True) for a in range(129)]), 1).policy == (128,)


@pytest.mark.parametrize("gamma", [0.5, 1])
@pytest.mark.parametrize("settings", [{}, {"exact": True}, {"horizon": 2}])
def test_a_model_that_has_seen_nothing(gamma, settings):
    best = solve(mb.CountModel(2, 2).to_mdp(untried="unavailable"), gamma, **settings)
    assert (best.v.tolist(), best.policy) == ([0, 0], (None, None))


def test_any_distribution_model_will_do():
    model = mb.CountModel(2, 1).observe(
        [mb.Transition(0, 0, 1, 0, False)] * 2 + [mb.Transition(0, 0, 1, 1, True)]
    )
    assert solve(model, 1, exact=True).v[0] == 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        *((lambda g=g: solve(FORK, g), "gamma must be") for g in (-0.1, 1.01, math.nan, "0,9", None, True)),
        (lambda: solve(FORK, "0.99999999999999999999"), "too near 1"),
        (lambda: solve(FORK, 0.5, horizon=0), "horizon must be"),
        (lambda: solve(FORK, 0.5, tolerance=0), "tolerance must be"),
        (lambda: solve(FORK, 0.5).optimal_actions(-1), "state must be"),
        (lambda: evaluate(FORK, [0, 0], 0.5), "shape"),
        (lambda: evaluate(FORK, [0, 2, 0], 0.5), "state 'far': the policy takes 2"),
        (lambda: evaluate(FORK, [None, 0, 0], 0.5), "state 'near': the policy takes None"),
        (lambda: evaluate(FORK, [[1, 0], [0.5, 0.4], [0, 0]], 0.5), "state 'far'"),
        (lambda: evaluate(FORK, [[2, -1], [1, 0], [0, 0]], 0.5), "state 'near'"),
        (lambda: compare(FORK, np.zeros((2, 3)), 0.5), "shape"),
        (lambda: compare(FORK, [[0, 0], [math.nan, 0], [0, 0]], 0.5), "state 'far', action 'take'"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_policy_that_never_leaves():
    mdp = MDP.from_outcomes([(0, 0, 1, 0, -1, False), (0, 1, 1, 0, -1, True)])
    assert evaluate(mdp, [0], 1).q.tolist() == [[-math.inf, -1]]
    assert evaluate(mdp, [[0.75, 0.25]], 1, exact=True).q.tolist() == [[-5, -1]]
    assert evaluate(mdp, [0], 1, horizon=3).v[0] == -3
    assert compare(mdp, [[0, -1]], 1).start_loss == math.inf


@pytest.mark.parametrize("exact", [False, True])
def test_a_comparison_names_errors_wrong_choices_and_the_loss(exact):
    result = compare(FORK, [[1, 2.5], [0, 1], [math.nan, 9]], 0.5, exact=exact)
    assert result.largest_errors[:2] == (PairError("far", "take", 0, 4, 4), PairError("far", "walk", 1, 0, 1))
    assert result.wrong_choices == (WrongChoice("far", "walk", ("take",), 4),)
    assert (result.max_error, result.largest_loss, result.largest_loss_state, result.start_loss) == (
        4,
        4,
        "far",
        2,
    )


@pytest.mark.parametrize(("ties", "loss"), [("first", 1), ("random", 2 - (1 + 1) / 2)])
def test_ties_in_the_users_table(ties, loss):
    result = compare(FORK, np.zeros((3, 2)), 0.5, ties=ties)
    assert result.start_loss == loss
    assert len(result.wrong_choices) == (1 if ties == "first" else 2)


def test_states_where_no_agent_acts_are_not_held_against_it():
    cliff = MDP.from_gymnasium(gym.make("CliffWalking-v1"))
    q = solve(cliff, 0.99).q.copy()
    q[37:] = 0  # The cliff and the goal.
    result = compare(cliff, q, 0.99)
    assert (result.compared_states, result.max_error, result.wrong_choices, result.largest_loss) == (
        37,
        0,
        (),
        0,
    )


def test_at_gamma_one_the_first_argmax_of_the_truth_can_lose_everything():
    lake = MDP.from_gymnasium(gym.make("FrozenLake8x8-v1"))
    result = compare(lake, solve(lake, 1, exact=True).q, 1)
    assert (result.wrong_choices, result.start_loss) == ((), pytest.approx(1))
