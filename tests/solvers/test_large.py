"""The methods that only large problems reach, against a plain linear solve of the policy found."""

import math
import warnings
from fractions import Fraction as F

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from mbrl_ref import MDP, InputError, LimitError, solve
from mbrl_ref.solvers import PrecisionWarning, evaluate


def from_successors(successor, probability, reward, ending):
    n, actions, _ = successor.shape
    state, action, _ = np.indices(successor.shape)
    entries = (
        np.broadcast_to(probability, successor.shape).ravel(),
        ((state * actions + action).ravel(), successor.ravel()),
    )
    return MDP.from_arrays(
        sparse.coo_array(entries, shape=(n * actions, n)), reward, layout="SAS", terminal=ending
    )


def grid(side, slip, walls=0.0, ends=True, pays=False):
    rng, n = np.random.default_rng(side), side * side
    row, column = np.divmod(np.arange(n), side)
    blocked = (rng.random(n) < walls) & (row > 1)
    moved = [
        np.clip(row + i, 0, side - 1) * side + np.clip(column + j, 0, side - 1)
        for i, j in ((1, 0), (0, 1), (-1, 0), (0, -1))
    ]
    moved = [np.where(blocked[to], np.arange(n), to) for to in moved]
    successor = np.array([[moved[a], moved[a - 1], moved[a - 3]] for a in range(4)]).transpose(2, 0, 1)
    reward = np.outer(np.arange(n) == 1, np.ones(4)) if pays else -rng.uniform(1, 1.5, (n, 4))
    return from_successors(successor, [1 - 2 * slip, slip, slip], reward, (np.arange(n) == 0) & ends)


def random_mdp(n, actions, width, ending=0.0, usual=0.0):
    rng = np.random.default_rng(n)
    successor, probability = (
        rng.integers(n, size=(n, actions, width)),
        rng.dirichlet(np.ones(width), (n, actions)),
    )
    probability = probability * (1 - usual) + usual * (np.arange(width) == 0)
    return from_successors(successor, probability, -rng.random((n, actions)), rng.random(n) < ending)


def walk(n, reward):
    return MDP.from_outcomes(
        [(s, 0, 0.5, t, reward, t in (0, n)) for s in range(1, n) for t in (s - 1, s + 1)]
    )


def corridor(n):
    """Rewards grow along it, so that news of the far end must travel the whole way."""
    return MDP.from_outcomes(
        [
            (s, a, 1, min(max(s + 2 * a - 1, 0), n - 1), (s % 7 == 0) * s / n, False)
            for s in range(n)
            for a in (0, 1)
        ]
    )


CASES = {
    "grid": (lambda: grid(35, 0.1), (0.9, 0.999, 1)),
    "icy maze": (lambda: grid(35, 0.3, walls=0.15), (0.99, 0.9999)),
    "endless grid": (lambda: grid(20, 0.1, ends=False, pays=True), (0.5, 0.999)),
    "random": (lambda: random_mdp(400, 4, 5), (0, 0.9, 0.9999)),
    "many actions": (lambda: random_mdp(200, 20, 2), (0.99,)),
    "deterministic": (lambda: random_mdp(2000, 3, 1), (0.9, 0.999)),
    "leaky": (lambda: random_mdp(1200, 2, 2, ending=0.01), (0.9, 0.999, 1)),
    "nearly deterministic": (lambda: random_mdp(1500, 2, 3, usual=0.999), (0.99999,)),
    "corridor": (lambda: corridor(3000), (0.9999,)),
}


@pytest.mark.parametrize(
    ("name", "gamma"), [(name, g) for name, (_, gammas) in CASES.items() for g in gammas]
)
def test_the_policy_earns_the_values_and_nothing_earns_more(name, gamma):
    mdp = CASES[name][0]()
    best, (n, actions) = solve(mdp, gamma), (mdp.n_states, mdp.n_actions)
    state, action, probability, after, reward, terminal = map(np.array, zip(*mdp, strict=True))
    p = sparse.csr_array(
        (gamma * probability * ~terminal, (state * actions + action, after)), shape=(n * actions, n)
    )
    r = np.bincount(state * actions + action, probability * reward)
    chosen = np.arange(n) * actions + best.policy
    earned = spsolve(sparse.csc_array(sparse.eye_array(n) - p[chosen]), r[chosen])
    q = (r + p @ earned).reshape(n, actions)
    assert abs(q - best.q).max() <= best.error_bound <= 1e-8 * max(1, abs(q).max())
    assert (q.max(axis=1) - earned).max() <= 2 * best.error_bound
    followed = evaluate(mdp, best.policy, gamma)
    assert abs(followed.v - earned).max() <= followed.error_bound


@pytest.mark.parametrize("gamma", [0.9, 0.999])
@pytest.mark.parametrize("tolerance", [1.0, 1e-3])
def test_a_loose_tolerance_still_has_a_sound_bound(gamma, tolerance):
    for mdp in (grid(35, 0.1), random_mdp(400, 4, 5)):
        loose, tight = solve(mdp, gamma, tolerance=tolerance), solve(mdp, gamma)
        assert abs(loose.q - tight.q).max() <= loose.error_bound + tight.error_bound
        assert loose.error_bound <= tolerance


def test_a_long_walk_lasts_k_times_n_minus_k_steps():
    n = 300
    best = solve(walk(n, -1), 1)
    assert abs(best.v + np.arange(n + 1) * np.arange(n, -1, -1)).max() <= best.error_bound < 1e-8 * n * n / 4


def test_a_pair_with_very_many_rewards():
    rewards = np.random.default_rng(0).integers(1000, size=30_000).tolist()
    mdp = MDP.from_counts(1, 1, [(0, 0, 1, 0, reward, False) for reward in rewards], untried="zero")
    best = solve(mdp, 0.999)
    assert abs(F(best.v[0]) - F(sum(rewards), 30)) <= best.error_bound < 1e-9 * best.v[0]


def test_a_large_cycle_that_gains_is_refused():
    ring = [(s, 0, 1, (s + 1) % 400, 400 if s == 7 else -1, False) for s in range(400)]
    with pytest.raises(InputError, match="unbounded: state 7"):
        solve(MDP.from_outcomes(ring), 1)


def test_where_floats_cannot_vouch_the_exact_answer_is_rounded():
    best = solve(MDP.from_outcomes([(0, 0, 1, 0, 1, False)]), "0.999999999999")
    assert (best.v.dtype, best.v[0], best.error_bound) == (np.float64, 1e12, math.ulp(1e12))


def test_a_cycle_that_costs_less_than_rounding_is_still_left():
    best = solve(MDP.from_outcomes([(0, 0, 1, 0, -1e-20, False), (0, 1, 1, 0, -1, True)]), 1)
    assert (best.v[0], best.policy) == (-1, (1,))
    assert best.error_bound < 1e-8


def test_a_tolerance_out_of_reach_is_never_missed_silently():
    mdp = random_mdp(6000, 4, 5)
    with pytest.raises(LimitError, match="tolerance of 1e-15 out of reach"):
        solve(mdp, 0.9, tolerance=1e-15)
    with pytest.warns(PrecisionWarning, match="out of reach"):
        assert solve(mdp, 1 - 1e-9).error_bound > 1
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        solve(mdp, 1 - 1e-5)


@pytest.mark.parametrize(
    ("mdp", "settings", "limit"),
    [
        (lambda: random_mdp(6000, 4, 5), {"exact": True}, "100,000 outcomes"),
        (lambda: random_mdp(1500, 1, 4), {"exact": True}, "fractions grow too long"),
        (lambda: grid(4, 0.1), {"exact": True, "horizon": 10**6}, "fractions grow too long"),
        (lambda: walk(3, 1), {"horizon": 10**7}, "horizon"),
        (lambda: walk(3, 1e200), {}, "state 1, action 0: rewards past"),
    ],
)
def test_limits(mdp, settings, limit):
    with pytest.raises(LimitError, match=limit):
        solve(mdp(), 0.9, **settings)
