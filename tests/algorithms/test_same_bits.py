"""One seed gives the same bits in the pure and the compiled build, both of which run this file.

The literals come from the naive algorithms on NumPy's own PCG64 stream, and are checked against them too.
"""

import itertools
import math

import numpy as np
import pytest
from properties.naive import NaiveAgent, naive_search

import mbrl_ref as mb

SEED = 2024
RING = mb.MDP.from_outcomes(
    (state, action, probability, (state + move) % 5, (state - 2 * action) / 7 + move / 3, False)
    for state in range(5)
    for action in range(3)
    for probability, move in ((0.7, action), (0.3, 4))
)
SETTINGS = {"n_states": 5, "n_actions": 3, "alpha": 0.1, "gamma": 0.95, "epsilon": 0.3, "planning_updates": 3}


def numpy_chooser():
    """Inverts the distribution at the stream's next number. A forced choice uses none."""
    stream = np.random.Generator(np.random.PCG64(np.random.SeedSequence(SEED).spawn(1)[0]))

    def choose(what, weights):
        point = stream.random() * sum(weights.values()) if len(weights) > 1 else 0
        ends = itertools.accumulate(weights.values())
        return next(option for option, end in zip(weights, ends, strict=True) if point < end)

    return choose


def bits(numbers):
    return math.fsum(numbers).hex()


@pytest.mark.parametrize(
    ("agent", "pin"),
    [
        (mb.DynaQ(**SETTINGS), "0x1.5d5300450e2aap+6"),
        (mb.TabularDynaQ(**SETTINGS), "0x1.d65a266a6162cp+6"),
        (mb.DynaQPlus(**SETTINGS, kappa=0.01), "0x1.9c6191973c453p+6"),
        (mb.PrioritizedSweeping(**SETTINGS), "0x1.2c114113adb70p+6"),
    ],
    ids=["DynaQ", "TabularDynaQ", "DynaQPlus", "PrioritizedSweeping"],
)
def test_an_agents_bits(agent, pin):
    naive, choose, state = NaiveAgent(agent), numpy_chooser(), 0
    for _ in range(300):
        step = choose("outcome", {step: p for p, step in RING.distribution(state, naive.act(state, choose))})
        naive.learn(step, choose)
        state = step.next_state
    assert bits(itertools.chain(*naive.q)) == pin

    chance, state = mb.Seeded(SEED), 0
    for _ in range(300):
        step = RING.sample(state, agent.act(state, chance), chance)
        agent, state = agent.learn(step, chance), step.next_state
    assert np.asarray(agent.q).tolist() == naive.q


@pytest.mark.parametrize(
    ("policy", "pin"),
    [(mb.UCT(2), "0x1.7019c028d9605p+3"), (mb.EpsilonGreedy(0.3), "0x1.71e569e2d752ep+3")],
    ids=["UCT", "ε"],
)
def test_a_searchs_bits(policy, pin):
    search = mb.MCTS(simulations=300, horizon=8, gamma=0.95, tree_policy=policy)
    means = tuple(naive_search(search, RING, 0, numpy_chooser()).means.values())
    assert bits(means) == pin
    assert search.search(RING, 0, mb.Seeded(SEED)).values == means
