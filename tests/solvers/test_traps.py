"""Known answers on which real solvers have gone wrong."""

import math
from fractions import Fraction as F

import gymnasium as gym
import numpy as np
import pytest

from mbrl_ref.errors import InputError
from mbrl_ref.mdp import MDP
from mbrl_ref.solvers import evaluate, solve


def gambler(goal, heads):
    return [
        (capital, stake, p, after, int(after == goal), after in (0, goal))
        for capital in range(1, goal)
        for stake in range(1, min(capital, goal - capital) + 1)
        for p, after in ((heads, capital + stake), (1 - heads, capital - stake))
    ]


STICKY = [(s, 0, p, t, 2 - s, False) for s in (0, 1) for p, t in ((0.75, s), (0.25, 1 - s))]
KNOWN = {
    "slow to converge": ([(0, 0, 1, 0, 1, False)], 0.999, [1000]),
    "early stop": (STICKY, 0.9, [F(175, 11), F(155, 11)]),
    "equal rewards": ([(0, 0, 1, 1, 1, False), (1, 0, 1, 0, 1, False)], 0.9, [10, 10]),
    "no future": (STICKY, 0, [2, 1]),
    "stay or leave": ([(0, 0, 1, 0, -1, False), (0, 1, 1, 0, -1, True)], 1, [-1]),
    "a gain that must be paid back": (
        [(0, 0, 1, 0, 0, False), (0, 1, 1, 1, 1, False), (1, 0, 1, 2, -1, True)], 1, [0, -1, 0],
    ),
    "a cycle that loses overall": (
        [(0, 0, 1, 1, 1, False), (1, 0, 1, 0, -2, False), (1, 1, 1, 1, 0, True)], 1, [1, 0],
    ),
    "a loop whose mean is 0 only in decimals": (
        [(0, 0, 0.1, 0, 7, False), (0, 0, 0.7, 0, -1, False), (0, 0, 0.2, 0, 0, False), (0, 1, 1, 0, -3, True)], 1, [0],
    ),
    "a terminal step into a live state": ([(0, 0, 1, 1, 1, True), (1, 0, 1, 1, 1, False)], 0.5, [1, 2]),
    "a huge penalty beside small values": (
        [(0, 0, 1, 0, 1, False), (0, 1, 1, 0, -1e30, False)], 0.5, [2],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("rows", "gamma", "v"), KNOWN.values(), ids=KNOWN)
def test_known_values(rows, gamma, v):
    mdp = MDP.from_outcomes(rows)
    best = solve(mdp, gamma)
    assert list(solve(mdp, gamma, exact=True).v) == v
    assert max(abs(F(got) - true) for got, true in zip(best.v, v, strict=True)) <= min(best.error_bound, 1e-9)
    assert best.error_bound <= 1e-8 * max(1, abs(best.q[best.available]).max())
    assert list(evaluate(mdp, best.policy, gamma, exact=True).v) == v


def test_a_huge_penalty_does_not_blur_ties():
    mdp = MDP.from_outcomes([(0, 0, 1, 0, 1, False), (0, 1, 1, 0, 0.999, False), (0, 2, 1, 0, -1e30, False)])
    assert solve(mdp, 0.5).optimal_actions(0) == (0,)


@pytest.mark.parametrize("exact", [False, True])
def test_the_gambler_has_two_optimal_stakes(exact):
    best = solve(MDP.from_outcomes(gambler(8, 0.4), start=3), 1, exact=exact)
    assert abs(F(best.v[3]) - F(32, 125)) <= best.error_bound
    assert best.optimal_actions(3) == (1, 3)
    assert best.optimal_actions(0) == ()
    assert best.policy[0] is None


@pytest.mark.parametrize(
    ("name", "options", "gamma", "state", "value", "digits"),
    [
        ("CliffWalking-v1", {}, 0.99, 36, -12.2479, 4),
        ("CliffWalking-v1", {}, 1, 36, -13, 9),
        ("CliffWalking-v1", {"is_slippery": True}, 0.99, 36, -46.3527, 4),
        ("FrozenLake-v1", {}, 0.99, 0, 0.542026, 6),
        ("FrozenLake-v1", {}, 1, 0, 14 / 17, 9),
        ("FrozenLake8x8-v1", {}, 1, 0, 1, 9),
    ],
)
def test_gymnasium_tables(name, options, gamma, state, value, digits):
    mdp = MDP.from_gymnasium(gym.make(name, **options))
    best, exact = solve(mdp, gamma), solve(mdp, gamma, exact=True)
    assert round(best.v[state], digits) == round(value, digits)
    assert abs(best.q - exact.q.astype(float)).max() <= best.error_bound <= 1e-8 * abs(best.q).max()
    assert np.array_equal(best.optimal, exact.optimal)


def test_frozen_lake_is_exactly_14_in_17():
    assert solve(MDP.from_gymnasium(gym.make("FrozenLake-v1")), 1, exact=True).v[0] == F(14, 17)


def test_both_rewards_of_one_successor_count():
    env = gym.make("CliffWalking-v1", is_slippery=True)
    best = solve(MDP.from_gymnasium(env), 0.99)
    for action, outcomes in env.unwrapped.P[36].items():
        assert best.q[36, action] == pytest.approx(sum(p * (r + 0.99 * best.v[t]) for p, t, r, _ in outcomes))


@pytest.mark.parametrize("exact", [False, True])
def test_the_policy_really_crosses_the_large_lake(exact):
    env = gym.make("FrozenLake8x8-v1").unwrapped
    policy = solve(MDP.from_gymnasium(env), 1, exact=exact).policy
    for seed in range(30):
        (state, _), reward, ended = env.reset(seed=seed), 0, False
        for _ in range(5000):
            if not ended:
                state, reward, ended, _, _ = env.step(policy[state])
        assert reward == 1


@pytest.mark.parametrize("exact", [False, True])
def test_states_that_cannot_surely_end_are_worth_minus_infinity(exact):
    rows = [(0, 0, 0.5, 1, 5, False), (0, 0, 0.5, 0, 5, True), (0, 1, 1, 0, 1, True), (1, 0, 1, 1, -1, False)]
    best = solve(MDP.from_outcomes(rows), 1, exact=exact)
    assert best.q.tolist() == [[-math.inf, 1], [-math.inf, -math.inf]]
    assert best.available.tolist() == [[True, True], [True, False]]
    assert (best.policy, best.optimal_actions(1)) == ((1, 0), (0,))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("there", "back", "kind"),
    [(1, 0, "unbounded"), (3, -2, "unbounded"), (1, -1, "undefined"), (0.3, -0.3, "undefined")],
)
@pytest.mark.parametrize("way_out", [[], [(2, 1, 1, 0, 0, True)]])
def test_paying_cycles_are_refused_with_a_state_on_them(there, back, kind, way_out, exact):
    rows = [(0, 0, 1, 1, 9, False), (1, 0, 1, 2, there, False), (2, 0, 1, 1, back, False), *way_out]
    with pytest.raises(InputError, match=f"{kind}: state 'b', action 0"):
        solve(MDP.from_outcomes(rows, state_labels="abc"), 1, exact=exact)


def test_a_gaining_cycle_is_refused_however_rarely_it_is_left():
    rare = 1e-17
    rows = [(0, 0, 1, 1, -1, False), (1, 0, 1 - rare, 1, 0.2, False), (1, 0, rare, 2, -0.3, False)]
    with pytest.raises(InputError, match="unbounded"):
        solve(MDP.from_outcomes([*rows, (2, 0, 1, 0, 0, False)]), 1)


@pytest.mark.filterwarnings("error")
def test_an_outcome_too_rare_for_a_float_still_dooms_its_pair():
    rare = F(1, 10**350)
    rows = [
        (0, 0, 1 - rare, 0, 5, True),
        (0, 0, rare, 1, 0, False),
        (0, 1, 1, 0, 1, True),
        (1, 0, 1, 1, -1, False),
    ]
    assert solve(MDP.from_outcomes(rows), 1).v[0] == 1
