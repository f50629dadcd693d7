"""Arrays and policies as other toolboxes keep them. Action 0 stays, and action 1 goes to state 1."""

import numpy as np
import pytest
from scipy import sparse

import mbrl_ref as mb

P = np.array([[[1.0, 0], [0, 1]], [[0, 1], [0, 1]]])
R = np.array([[0, 1.0], [0, 0]])
BOXED = np.empty(2, dtype=object)
BOXED[:] = [sparse.csr_matrix(one) for one in P]


@pytest.mark.parametrize(
    ("p", "r", "values"),
    [
        (BOXED, R, [1, 0]),
        (P, [1, 0], [2, 0]),
        (P.reshape(4, 2), [0, 0, 1, 0], [1, 0]),
        (P, [[0, 1], [0, -np.inf]], [1, 0]),
        (P, [[-1, -np.inf], [0, 0]], [-2, 0]),
    ],
)
def test_ordinary_arrays(p, r, values):
    assert mb.solve(mb.MDP.from_arrays(p, r, layout="ASS"), gamma=0.5).v == pytest.approx(values)


def test_a_state_with_every_action_barred_is_not_taken_for_an_end():
    with pytest.raises(mb.InputError, match="state 1"):
        mb.MDP.from_arrays(P, [[0, 1], [-np.inf, -np.inf]], layout="ASS")


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("policy", [[[0, 1.0], [0, 0]], [[0, 1], [np.nan] * 2], [1, None], [1, -1]])
def test_a_policy_need_not_act_in_a_terminal_state(policy, exact):
    ending = mb.MDP.from_arrays(P, R, layout="ASS", terminal=[False, True])
    assert list(mb.evaluate(ending, policy, gamma=1, exact=exact).v) == [1, 0]
    with pytest.raises(mb.InputError, match="state 1"):
        mb.evaluate(mb.MDP.from_arrays(P, R, layout="ASS"), policy, gamma=1)
