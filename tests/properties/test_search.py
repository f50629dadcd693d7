import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from properties.naive import Recorder, naive_search, optimum, outcomes_of

import mbrl_ref as mb
from mbrl_ref.testing.strategies import chances, mdps, models

policies = st.builds(mb.UCT, st.floats(0, 4)) | st.builds(
    mb.EpsilonGreedy,
    st.floats(0, 1),
    ties=st.sampled_from(["random", "first"]),
    exploration=st.sampled_from(["all-actions", "non-greedy"]),
)
searches = st.builds(
    mb.MCTS,
    simulations=st.integers(2, 60),
    horizon=st.integers(1, 6),
    gamma=st.floats(0, 1),
    tree_policy=policies,
    untried_first=st.booleans(),
    root_simulation=st.booleans(),
    final_action=st.sampled_from(["mean", "visits"]),
)
worlds = mdps() | mdps(action_sets=True) | models()


@settings(max_examples=2 * settings().max_examples)
@given(searches, worlds, st.integers())
def test_every_choice_and_value_matches_a_naive_search(search, model, seed):
    chance = Recorder(seed)
    tree = search.search(model, 0, chance)
    naive_search(search, model, 0, chance.replay).assert_is(tree)
    assert not chance.log


@given(searches, worlds, chances())
def test_each_simulation_adds_one_root_visit_and_at_most_one_node(search, model, chance):
    tree = search.search(model, 0, chance)
    assert sum(tree.visits) == search.simulations - search.root_simulation
    below = sum(child.size for action in tree.actions for child in tree.children(action))
    assert tree.size == 1 + below <= sum(tree.visits) + 1


@given(searches, mdps(max_outcomes=1, action_sets=True), chances())
def test_on_a_deterministic_model_no_root_value_exceeds_the_optimum(search, mdp, chance):
    best, _ = optimum(outcomes_of(mdp), mdp.available, search.gamma, sweeps=search.horizon)
    for action, value in enumerate(search.search(mdp, 0, chance).values):
        assert value is None or value <= best[0, action] + 1e-11


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("policy", "epsilon"), [(mb.UCT(1), 0), (mb.EpsilonGreedy(0.3), 0.3)], ids=["UCT", "ε"]
)
@settings(max_examples=30, derandomize=True)  # The tolerance is empirical, so the cases are pinned.
@given(mdp=mdps(max_actions=2, rewards=st.integers(0, 100).map(lambda percent: percent / 100)))
def test_the_best_root_value_tends_to_the_tree_policys_optimum(policy, epsilon, mdp):
    best, _ = optimum(outcomes_of(mdp), mdp.available, 0.9, sweeps=3, epsilon=epsilon)
    tree = mb.MCTS(simulations=30_000, horizon=3, gamma=0.9, tree_policy=policy).search(mdp, 0, mb.Seeded(0))
    assert max(tree.values) == pytest.approx(max(best[0, action] for action in tree.actions), abs=0.02)
