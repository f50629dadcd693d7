"""Rare branches of the listings, each worked by hand."""

import attrs
import pytest

import mbrl_ref as mb
from mbrl_ref.tables.simulator import Simulator

SETTINGS = {"n_states": 3, "n_actions": 2, "planning_updates": 0, "epsilon": 0, "alpha": 1, "gamma": 0.5}


def test_an_agent_with_no_planning_of_its_own_says_so():
    class Idle(mb.Agent):
        def learn(self, real, chance):
            return self

    with pytest.raises(NotImplementedError, match="Idle"):
        Idle(**SETTINGS).plan(1, mb.Seeded(0))


def test_a_long_rollout_counts_every_step():
    loop = mb.MDP.from_outcomes([(0, 0, 1, 0, 1, False)])
    assert mb.MCTS(simulations=1, horizon=70_000, gamma=1).search(loop, 0, mb.Seeded(0)).values == (70_000,)


def test_a_models_states_follow_its_own_actions():
    class Forgetful(mb.CountModel):
        def actions(self, state):
            return super().actions(state) if state else ()

    model = Forgetful(3, 2).observe([mb.Transition(0, 0, 0, 1), mb.Transition(1, 0, 0, 2)])
    assert tuple(model.states()) == (1,)


def test_a_weighted_rule_weighs_all_pairs_alike_unless_told_otherwise():
    assert mb.WeightedRule(Simulator(mb.CountModel(3, 2))).weight(0, 1) == 1


def test_sweeping_refuses_a_model_with_no_reverse():
    @attrs.frozen
    class Forward:
        n_states: int = 3
        n_actions: int = 2

        def update(self, real): ...
        def actions(self, state): ...
        def sample(self, state, action, chance): ...

    with pytest.raises(mb.InputError, match="reverse"):
        mb.PrioritizedSweeping(**SETTINGS, model=Forward())


def test_value_change_sweeping_backs_up_the_mean_and_queues_only_large_changes():
    agent = mb.ValueChangeSweeping(**SETTINGS, theta=3, direct_update=True, expected_update=True)
    for step in (0, 0, 0, 1), (1, 0, 2, 2, True), (1, 0, 4, 2, True):
        agent = agent.learn(mb.Transition(*step), mb.Seeded(0))
    assert (agent.q[1, 0], len(agent.queue)) == (3, 0)  # V(1) rose by 2, and then by 1.
