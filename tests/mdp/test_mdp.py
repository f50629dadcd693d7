import math
import pickle
import subprocess
import sys
from fractions import Fraction as F

import attrs
import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

import mbrl_ref as mb
from mbrl_ref import MDP, InputError, LimitError, Transition

ROWS = [
    (0, 0, 0.25, 0, 1.0, False),
    (0, 0, 0.75, 1, 2.0, False),
    (0, 2, 1.0, 2, 3.0, False),
    (1, 1, 1.0, 0, 4.0, True),
]
P = np.array([[[0.5, 0.5], [0.0, 1.0]], [[1.0, 0.0], [0.25, 0.75]]])
R = np.array([[1.0, 2.0], [0.0, 4.0]])
FROM_P = MDP.from_outcomes([(s, a, P[s, a, t], t, R[s, a], False) for s, a, t in np.ndindex(2, 2, 2)])


def test_rows_give_action_sets_and_end_states():
    mdp = MDP.from_outcomes(reversed(ROWS))
    assert (mdp.n_states, mdp.n_actions, mdp.start) == (3, 3, 0)
    assert mdp.available == ((0, 2), (1,), ()) == tuple(map(mdp.actions, range(3)))
    assert mdp.distribution(0, 0) == (
        (0.25, Transition(0, 0, 1, 0, False)),
        (0.75, Transition(0, 0, 2, 1, False)),
    )
    assert list(mdp) == [*ROWS[:2], (0, 2, 1.0, 2, 3.0, True), ROWS[3]]
    assert mb.outcomes(lambda chance: mdp.sample(0, 0, chance).next_state) == {0: 0.25, 1: 0.75}
    assert isinstance(mdp, mb.DistributionModel)
    with pytest.raises(InputError, match="action 1 in state 0"):
        mdp.distribution(0, 1)


def test_it_is_a_value():
    mdp = MDP.from_outcomes(ROWS)
    mdp.sample(0, 0, mb.Seeded(0))
    for same in (pickle.loads(pickle.dumps(mdp)), MDP.from_outcomes(mdp), MDP.from_outcomes(np.array(ROWS))):
        assert (same, hash(same)) == (mdp, hash(mdp))
    assert mdp != mdp.starting_at(1)
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        mdp.start_distribution = ()


def test_equal_floats_that_stand_for_different_fractions_differ():
    paying = [MDP.from_outcomes([(0, 0, 1, 0, r, True)]) for r in (1 / 3, "1/3", F(1, 3), repr(1 / 3))]
    assert paying[0] == paying[1] == paying[2] != paying[3]


def test_later_changes_to_the_arrays_do_not_reach_it():
    p, r = P.copy(), R.copy()
    mdp = MDP.from_arrays(p, r, layout="SAS")
    p[:], r[:] = 0, 0
    assert mdp == FROM_P


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ((1, 1, 0.9, 0, 0, False), "sum to 0.9"),
        ((1, 1, 0.999, 0, 0, False), "sum to 0.999"),
        ((1, 1, 0, 0, 0, False), "sum to 0,"),
        ((1, 1, -1, 0, 0, False), "negative"),
        ((1, 1, math.nan, 0, 0, False), "probability is nan"),
        ((1, 1, 1, 0, math.nan, False), "reward is nan"),
        ((1, 1, 1, 0, -math.inf, False), "reward is -inf"),
        ((1, 1, 1, 0, None, False), "reward is None"),
        ((1, 1, 1, 2, 0, False), "next state is 2, but must be from 0 to 1"),
        ((1, 1, 1, -1, 0, False), "next state is -1"),
        ((1, 1, 1, 0.5, 0, False), "next state is 0.5"),
        ((1, 1, 1, 0, 0, "False"), "terminal flag is 'False'"),
        ((1, 1, 1, 0, 0, -1), "terminal flag is -1"),
    ],
)
def test_a_bad_row_is_refused_by_its_pair(row, cause):
    with pytest.raises(InputError, match=f"state 1, action 1: .*{cause}"):
        MDP.from_outcomes([(0, 0, 1, 0, 0, False), row], n_states=2)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: MDP.from_outcomes([]), "no outcomes"),
        (lambda: MDP.from_outcomes([(0, 0, 1, 0, 0)]), "is not \\(state, action"),
        (lambda: MDP.from_outcomes([(-1, 0, 1, 0, 0, True)]), "the state is -1"),
        (lambda: MDP.from_outcomes(ROWS, start=3), "start state is 3"),
        (lambda: MDP.from_outcomes(ROWS, start={0: 0.5}), "sum to 0.5"),
        (lambda: MDP.from_outcomes(ROWS, start=[0, 1]), "each of 3 states"),
        (lambda: MDP.from_outcomes(ROWS, state_labels="aab"), "distinct label"),
        (lambda: MDP.from_outcomes(ROWS, None).draw_start(mb.Seeded(0)), "no start"),
        (lambda: MDP.from_arrays(P, R, layout="SSA"), "layout must be"),
        (lambda: MDP.from_arrays(np.ones((2, 3, 3)) / 3, R, layout="SAS"), "shape \\(2, 3, 3\\)"),
        (lambda: MDP.from_arrays(P, np.zeros(7), layout="SAS"), "r has shape"),
        (lambda: MDP.from_arrays(P, R, layout="SAS", terminal=[2, 0]), "terminal must"),
        (
            lambda: MDP.from_arrays(P * [[[1], [1]], [[2], [1]]], R, layout="ASS"),
            "state 0, action 1: .* sum to 2",
        ),
        (lambda: MDP.from_gymnasium(gym.make("CartPole-v1")), "no table"),
        (lambda: MDP.from_gymnasium({0: {0: [(1.0, 0, 0)]}}), "state 0, action 0"),
        (lambda: MDP.from_counts(1, 1, [(0, 0, 0, 0, 1, True)], untried="zero"), "count must be above 0"),
        (lambda: MDP.from_counts(1, 1, [], untried="none"), "untried must be"),
        (lambda: mb.solve(gym.make("FrozenLake-v1"), 0.9), "MDP.from_gymnasium for a Gymnasium"),
    ],
)
def test_other_bad_input_names_its_cause(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


@pytest.mark.parametrize("row", [(10**12, 0, 1, 0, 0, True), (10**5, 10**5, 1, 0, 0, True)])
def test_a_table_past_the_limit_is_refused_before_it_is_made(row):
    with pytest.raises(LimitError, match="100,000,000 pairs"):
        MDP.from_outcomes([row])


def test_filling_in_too_many_untried_pairs_is_refused():
    with pytest.raises(LimitError, match="20,000,000 pairs"):
        MDP.from_counts(9000, 9000, [], untried="zero")


BY_ACTION, R_LIKE_P = P.transpose(1, 0, 2), np.repeat(R[:, :, None], 2, axis=2)


@pytest.mark.parametrize(
    ("p", "r", "layout"),
    [
        (P, R, "SAS"),
        (P.astype(np.float32), R.astype(int), "SAS"),
        (P.tolist(), R.tolist(), "SAS"),
        (P, R_LIKE_P, "SAS"),
        (BY_ACTION, R, "ASS"),
        (BY_ACTION, R_LIKE_P.transpose(1, 0, 2), "ASS"),
        (sparse.csr_array(P.reshape(4, 2)), R, "SAS"),
        (sparse.csc_matrix(BY_ACTION.reshape(4, 2)), sparse.csr_array(R), "ASS"),
        (
            [sparse.csr_matrix(m) for m in BY_ACTION],
            [sparse.csr_matrix(R_LIKE_P[:, a]) for a in (0, 1)],
            "ASS",
        ),
    ],
)
def test_every_form_of_array_gives_the_same_mdp(p, r, layout):
    assert MDP.from_arrays(p, r, layout=layout) == FROM_P


def test_the_layout_is_the_callers_to_name():
    assert MDP.from_arrays(P, R, layout="ASS") != FROM_P
    with pytest.raises(TypeError, match="layout"):
        MDP.from_arrays(P, R)


def test_arrays_mark_unavailable_actions_and_terminal_states():
    mdp = MDP.from_arrays(P * [[[1], [0]], [[1], [1]]], R, layout="SAS", terminal=[False, True])
    assert mdp.available == ((0,), (0, 1))
    assert all(outcome.terminal == (outcome.next_state == 1) for outcome in mdp)


def test_taxi_starts_in_any_of_300_states():
    env = gym.make(next(name for name in gym.registry if name.startswith("Taxi")))
    drawn = mb.outcomes(MDP.from_gymnasium(env).draw_start)
    assert drawn == pytest.approx(dict.fromkeys(np.flatnonzero(env.unwrapped.initial_state_distrib), 1 / 300))


@pytest.mark.parametrize(("untried", "q"), [("zero", [F(-1, 3), 0]), ("unavailable", [F(-2, 3), -math.inf])])
def test_counts_stay_exact(untried, q):
    mdp = MDP.from_counts(2, 2, [(0, 0, 3, 0, -1.0, False)], untried=untried)
    assert mb.solve(mdp, 0.5, exact=True).q[0].tolist() == q
    assert mdp.actions(1) == ((0, 1) if untried == "zero" else ())


def test_rows_are_divided_by_their_sum():
    mdp = MDP.from_outcomes([(0, 0, "0.333333", 0, reward, True) for reward in (1, 0, 0)])
    assert mb.solve(mdp, 0, exact=True).v[0] == F(1, 3)
    assert mb.solve(mdp, 0).v[0] == pytest.approx(1 / 3, abs=1e-15)


def test_importing_it_leaves_scipy_alone():
    code = "import sys, mbrl_ref.mdp, mbrl_ref.formats.output; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
