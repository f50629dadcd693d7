"""Tempting claims that are false. specs/counterexamples.md lists them for users."""

import math

import numpy as np
import pytest
from properties.naive import learned

import mbrl_ref as mb
from mbrl_ref import Transition as T

SETTINGS = {"n_states": 3, "n_actions": 1, "alpha": 0.5, "gamma": 0.5, "epsilon": 0, "planning_updates": 100}
FLIPS = [T(0, 0, 1, 1, True), T(0, 0, -1, 2, True)]


def sweeping(**settings):
    return mb.PrioritizedSweeping(**SETTINGS | settings)


@pytest.mark.parametrize("updates", [1, 4, 10])
def test_a_constant_alpha_never_settles_on_a_coin(updates):
    coin, alpha = mb.CountModel(3, 1).observe(FLIPS), 0.5
    planner = mb.QPlanning(n_states=3, n_actions=1, alpha=alpha, gamma=0.5)
    values = mb.outcomes(lambda chance: planner.plan(coin, updates, chance).q[0, 0])
    deviation = math.sqrt(sum(p * value**2 for value, p in values.items()))
    # Q* is 0, and the deviation from it rises to √(α / (2 − α)).
    assert deviation == pytest.approx(math.sqrt(alpha / (2 - alpha) * (1 - (1 - alpha) ** (2 * updates))))


def test_an_empty_queue_does_not_mean_the_optimum():
    def endings(agent, steps):
        return {(end.q[0, 0], len(end.queue)) for end in mb.outcomes(lambda c: learned(agent, steps, c))}

    assert endings(sweeping(), FLIPS[:1]) == {(0.5, 0)}
    assert endings(sweeping(alpha=1), FLIPS) == {(1, 0), (-1, 0)}


def test_popped_priorities_can_rise():
    second = T(1, 0, 1, 2)
    start = sweeping(planning_updates=2).learn(T(0, 0, 4, 1), mb.Seeded(0))
    assert (start.queue.entries, abs(mb.td_error(start.q, second, 0.5))) == ((), 1)
    # Stopping after the first pop shows what the second would take.
    halfway = sweeping(planning_updates=1, q=start.q, model=start.model).learn(second, mb.Seeded(0))
    assert halfway.queue.entries == ((0, 0, 2.25),)


def test_theta_zero_need_not_drain_the_queue():
    agent = sweeping(theta=0, planning_updates=5000).learn(T(0, 0, 1, 0), mb.Seeded(0))
    [(_, _, priority)] = agent.queue.entries
    assert agent.q.backups == 5000
    assert 0 < priority < 1e-15


def test_online_dyna_q_plus_saws_for_ever():
    agent = mb.DynaQPlus(**SETTINGS | {"n_actions": 2, "alpha": 1, "planning_updates": 20}, kappa=0.25)
    bandit = mb.MDP.from_outcomes([(0, 0, 1, 1, 1, True), (0, 1, 1, 1, 0, True)])
    chance, worse = mb.Seeded(0), []
    for _ in range(400):
        agent = agent.learn(bandit.sample(0, agent.act(0, chance), chance), chance)
        worse.append(agent.q[0, 1])
    # It climbs as κ√τ until it rivals the better action's 1, is taken, and falls back.
    assert min(worse[-50:]) == 0
    assert max(worse[-50:]) >= 1


@pytest.mark.heavy
def test_epsilon_greedy_search_does_not_find_the_optimum():
    mdp = mb.MDP.from_outcomes(
        [(0, 0, 1, 2, 0.97, True), (0, 1, 1, 1, 0, False), (1, 0, 1, 2, 1, True), (1, 1, 1, 2, 0, True)]
    )
    search = mb.MCTS(simulations=100_000, horizon=2, gamma=1, tree_policy=mb.EpsilonGreedy(0.1))
    for seed in range(3):
        tree = search.search(mdp, 0, mb.Seeded(seed))
        # Exploring costs ε / 2 of the 1 on offer. About 5,000 visits put 0.015 at five standard errors.
        assert (tree.action, tree.values) == (0, (0.97, pytest.approx(0.95, abs=0.015)))


@pytest.mark.heavy
def test_correct_sweeping_does_not_always_learn_the_windy_gridworld():
    agent = mb.PrioritizedSweeping(
        n_states=70, n_actions=4, alpha=0.2, gamma=1, epsilon=0.1, planning_updates=3
    )

    def reaches_the_goal(wind, seed):
        mdp = mb.envs.make_mdp("windy-gridworld", wind=wind)
        greedy = np.asarray(mb.run(agent, mdp, steps=10_001, seed=seed).agent.q).argmax(axis=1)
        reachable = {mdp.start}
        for _ in range(mdp.n_states):
            steps = [step for state in reachable for _, step in mdp.distribution(state, greedy[state])]
            if any(step.terminal for step in steps):
                return True
            reachable |= {step.next_state for step in steps}
        return False

    assert {reaches_the_goal(0.9, seed) for seed in range(10)} == {True, False}
    assert all(reaches_the_goal(1.0, seed) for seed in range(10))


@pytest.mark.heavy
def test_dyna_q_keeps_to_a_stale_model_that_the_bonus_corrects():
    settings = {
        "n_states": 54,
        "n_actions": 4,
        "alpha": 1,
        "gamma": 0.95,
        "epsilon": 0.1,
        "planning_updates": 50,
    }
    agents = mb.TabularDynaQ(**settings), mb.DynaQPlus(**settings, kappa=1e-3)
    plain, curious = (mb.run(agent, mb.envs.make("shortcut-maze"), steps=6000) for agent in agents)
    # The way to the goal takes 16 steps, and 10 once the shortcut has opened.
    assert (min(plain.episode_lengths), min(curious.episode_lengths)) == (16, 10)
