from fractions import Fraction

import pytest

import mbrl_ref as mb
from mbrl_ref import envs


def successors(mdp, state, action):
    return {step.next_state: probability for probability, step in mdp.distribution(state, action)}


@pytest.mark.parametrize(
    ("options", "gamma", "value"),
    [
        ({"wind": 1.0}, 1.0, 84.0),
        ({}, 1.0, 83.8448),
        ({"wind": 0.9}, 1.0, 83.6784),
        ({"wind": 1, "goal_reward": 20}, 0.99, 2.1749),
    ],
)
def test_the_optimal_value_of_the_start(options, gamma, value):
    assert mb.solve(envs.make_mdp("windy-gridworld", **options), gamma).v[3] == pytest.approx(value, abs=5e-5)


def test_the_wind_is_that_of_the_column_arrived_in():
    mdp = envs.make_mdp("windy-gridworld")
    assert (mdp.n_states, mdp.start, mdp.actions(52), sum(map(len, mdp.available))) == (70, 3, (), 276)
    assert successors(mdp, 10, 1) == {17: 1.0}
    assert successors(mdp, 17, 1) == pytest.approx({24: 0.05, 25: 0.95})
    assert successors(mdp, 24, 3) == {17: 1.0}
    assert successors(mdp, 48, 0) == {48: 1.0}


def test_only_ending_on_the_goal_pays():
    outcomes = envs.make_mdp("windy-gridworld").distribution(45, 1)
    assert [step.astuple()[2:] for _, step in outcomes] == [(100.0, 52, True), (-1.0, 54, False)]


def test_the_probabilities_are_exact():
    best = mb.solve(envs.make_mdp("windy-gridworld"), 0, exact=True)
    assert best.q[45, 1] == Fraction(1, 20) * 100 - Fraction(19, 20)


def test_wind_is_a_probability():
    with pytest.raises(mb.InputError, match=r"wind must be a number in \[0, 1\], not 95"):
        envs.make("windy-gridworld", wind=95)
