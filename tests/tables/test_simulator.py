import random

import pytest

import mbrl_ref as mb
from mbrl_ref import Transition as T


class Relayed:
    """An MDP behind the general interface, so that none of its answers is remembered."""

    def __init__(self, mdp):
        self.actions, self.sample, self.n_actions = mdp.actions, mdp.sample, mdp.n_actions


class Fixed:
    def __init__(self, step=None, offered=(0,)):
        self.step, self.offered = step, offered

    def actions(self, state):
        return self.offered if state == 0 else ()

    def sample(self, state, action, chance):
        return self.step


@pytest.mark.parametrize("seed", range(6))
def test_remembering_a_models_answers_changes_no_search(seed):
    rng, rows = random.Random(seed), []
    for state in range(8):
        for action in rng.sample(range(3), rng.randint(1, 3)):
            ways = rng.choice([1, 1, 1, 2])
            rows += [
                (state, action, 1 / ways, to, rng.random(), to == 8) for to in rng.sample(range(9), ways)
            ]
    mdp, mcts = mb.MDP.from_outcomes(rows), mb.MCTS(simulations=30, horizon=8, gamma=0.5)
    assert mcts.search(mdp, 0, mb.Seeded(0)) == mcts.search(Relayed(mdp), 0, mb.Seeded(0))


@pytest.mark.parametrize("shape", [(2, 2), (4, 2), (3, 1), (3, 3)])
def test_a_planner_of_another_shape_is_refused(shape):
    planner = mb.QPlanning(n_states=shape[0], n_actions=shape[1], alpha=1, gamma=1)
    with pytest.raises(mb.InputError, match="3 states and 2 actions"):
        planner.plan(mb.CountModel(3, 2).update(T(0, 0, 0, 0)), 1, mb.Seeded(0))


@pytest.mark.parametrize("pair", [(0, 1), (2, 1), (1, 0), (1, 2)])
def test_a_users_sample_must_be_of_the_pair_asked_for(pair):
    with pytest.raises(mb.InputError, match="asked for action 1 in state 1"):
        mb.Simulator(Fixed(T(*pair, 0, 0))).sample(1, 1, mb.Seeded(0))


@pytest.mark.parametrize("action", [-1, 2])
def test_a_users_actions_must_be_in_the_planners_range(action):
    planner = mb.QPlanning(n_states=2, n_actions=2, alpha=1, gamma=1)
    with pytest.raises(mb.InputError, match=f"action must be .* not {action}"):
        planner.plan(Fixed(offered=[action]), 0, mb.Seeded(0))


def test_a_rollout_earns_nothing_in_a_users_end_state():
    mcts = mb.MCTS(simulations=1, horizon=5, gamma=1)
    assert mcts.search(Fixed(T(0, 0, 3, 1)), 0, mb.Seeded(0)).values == (3,)
