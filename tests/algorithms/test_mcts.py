import pickle

import pytest

import mbrl_ref as mb
from mbrl_ref import Transition as T

LOOP = mb.MDP.from_outcomes([(0, 0, 1, 0, 1, False)])


def chain(*rewards):
    return mb.MDP.from_outcomes([(s, 0, 1, s + 1, r, s == len(rewards) - 1) for s, r in enumerate(rewards)])


def arms(*rewards):
    return mb.MDP.from_outcomes([(0, action, 1, 1, reward, True) for action, reward in enumerate(rewards)])


def search(model, simulations, chance=None, **settings):
    mcts = mb.MCTS(**{"simulations": simulations, "horizon": 10, "gamma": 1} | settings)
    return mcts.search(model, 0, chance or mb.Seeded(0))


def test_the_rollout_counts():
    assert search(chain(0, 1), 1).values == (1,)


@pytest.mark.parametrize("simulations", [1, 2, 9])
def test_the_horizon_spans_tree_and_rollout(simulations):
    assert search(LOOP, simulations, horizon=2).values == (2,)


def test_outcomes_are_drawn_anew_with_a_child_for_each():
    mdp = mb.MDP.from_outcomes([(0, 0, 1, 1, 0.6, True), (0, 1, 0.5, 2, 1, True), (0, 1, 0.5, 1, 0, True)])
    tree = search(mdp, 4000, tree_policy=mb.EpsilonGreedy(1))
    # Hoeffding: 1,800 fair flips miss a half by 0.08 with probability under 1e-9.
    assert tree.visits[1] > 1800
    assert tree.values == (0.6, pytest.approx(0.5, abs=0.08))
    assert (tree.action, [child.state for child in tree.children(1)]) == (0, [1, 2])


@pytest.mark.parametrize("policy", [mb.UCT(0), mb.EpsilonGreedy(0)])
def test_two_simulations_try_each_of_two_arms_once(policy):
    assert mb.outcomes(lambda chance: search(arms(9, 0), 2, chance, tree_policy=policy).visits) == {(1, 1): 1}


@pytest.mark.parametrize(("gamma", "returns"), [(0.5, [3, 4, 4]), (1, [7, 6, 4])])
def test_each_edge_holds_the_return_from_that_edge_on(gamma, returns):
    node = search(chain(1, 2, 4), 5, gamma=gamma)
    for depth, expected in enumerate(returns):
        assert (node.state, node.values, node.visits, node.size) == (
            depth,
            (expected,),
            (5 - depth,),
            4 - depth,
        )
        [node] = node.children(0)
    assert (node.actions, node.values) == ((), (None,))
    with pytest.raises(mb.UnvisitedError, match="state 3"):
        _ = node.action


def test_uct_returns_to_the_worse_arm_when_its_bound_is_higher():
    # At visits (3, 1), 1 + 2√(ln 4 / 3) = 2.360 beats 2√(ln 4) = 2.355; at (4, 1), 2.269 loses to 2.537.
    assert [search(arms(1, 0), n).visits for n in (4, 5, 6)] == [(3, 1), (4, 1), (4, 2)]


def test_without_untried_first_an_untried_action_is_worth_zero():
    greedy = {"tree_policy": mb.UCT(0), "untried_first": False}
    assert search(arms(1, 9), 5, **greedy).values == (1, None)
    assert search(arms(-1, 9), 5, **greedy).visits == (1, 4)


def test_a_simulation_may_be_spent_on_the_root():
    assert search(LOOP, 5, root_simulation=True).visits == (4,)
    with pytest.raises(mb.InputError, match="2 or more"):
        search(LOOP, 1, root_simulation=True)


@pytest.mark.parametrize(
    ("rewards", "taken", "by_mean", "by_visits"),
    [((1, 2), (0, 0, 1), 1, 0), ((1, 1), (0, 1, 1), 1, 1), ((1, 2), (0, 1), 1, 1), ((1, 1), (1, 0), 0, 0)],
)
def test_the_final_action(rewards, taken, by_mean, by_visits):
    explorer = {"tree_policy": mb.EpsilonGreedy(1, ties="first"), "untried_first": False}
    script = [choice for action in taken for choice in (True, action, 1)]
    for rule, expected in ("mean", by_mean), ("visits", by_visits):
        tree = search(arms(*rewards), len(taken), mb.Scripted(script), final_action=rule, **explorer)
        assert tree.action == expected


def test_a_horizon_of_ten_thousand():
    assert search(LOOP, 2, horizon=10_000).values == (10_000,)


@pytest.mark.heavy
def test_a_tree_deeper_than_the_recursion_limit_compares_and_pickles():
    tree = search(LOOP, 1500, horizon=10_000)
    copy = pickle.loads(pickle.dumps(tree))
    assert (copy, hash(copy), copy.size, copy.values) == (tree, hash(tree), 1501, (10_000,))


def test_a_learned_model_offers_only_the_actions_taken():
    tree = search(mb.CountModel(3, 3).observe([T(0, 1, -1, 1), T(1, 0, -2, 2)]), 6)
    assert (tree.action, tree.values, tree.visits) == (1, (None, -3, None), (0, 6, 0))
    assert tree.children(0) == ()


def test_acting_step_by_step_forgoes_a_small_reward_for_a_later_one():
    mdp = mb.MDP.from_outcomes(
        [(s, 0, 1, 3, 1, True) for s in range(3)] + [(s, 1, 1, s + 1, 2 * (s == 2), s == 2) for s in range(3)]
    )
    mcts, chance = mb.MCTS(simulations=200, horizon=5, gamma=1), mb.Seeded(0)
    assert [mcts.act(mdp, state, chance) for state in range(3)] == [1, 1, 1]


def test_different_trees_differ():
    assert search(LOOP, 2) != search(LOOP, 3) != "a tree"


@pytest.mark.parametrize(("state", "cause"), [(1, "no action"), (2, "0 to 1, not 2"), (-1, "0 to 1, not -1")])
def test_a_bad_root_is_named(state, cause):
    with pytest.raises(mb.InputError, match=cause):
        mb.MCTS(simulations=1, horizon=1, gamma=1).search(arms(1), state, mb.Seeded(0))


def test_returns_that_overflow_are_refused():
    class Rich:
        def actions(self, state):
            return (0,)

        def sample(self, state, action, chance):
            return mb.Transition(0, 0, 1e308, 0)

    with pytest.raises(mb.InputError, match="a mean return must be a finite number"):
        mb.MCTS(simulations=1, horizon=2, gamma=1).search(Rich(), 0, mb.Seeded(0))
