import math

import numpy as np
import pytest

import mbrl_ref as mb
from mbrl_ref import Transition as T

AGENT = {"n_states": 3, "n_actions": 2, "alpha": 0.5, "gamma": 0.5, "epsilon": 0.1, "planning_updates": 1}
GOOD = {
    mb.DynaQ: AGENT,
    mb.TabularDynaQ: AGENT,
    mb.DynaQPlus: AGENT | {"kappa": 0.1},
    mb.PrioritizedSweeping: AGENT,
    mb.MCTS: {"simulations": 1, "horizon": 1, "gamma": 1},
    mb.UCT: {},
}
AGENTS = list(GOOD)[:4]
BAD = [
    (mb.DynaQ, "n_states", [0, -1, 2.5, "3", None], "integer from 1"),
    (mb.DynaQ, "n_actions", [0, True, 2**21], "integer from 1"),
    (mb.DynaQ, "alpha", [0, -0.1, 1.1, math.nan, "0.5", True], "(0, 1]"),
    (mb.DynaQ, "gamma", [-0.1, 1.1, math.nan], "[0, 1]"),
    (mb.DynaQ, "epsilon", [-0.1, 1.1, math.nan], "[0, 1]"),
    (mb.DynaQ, "planning_updates", [-1, 1.5, math.nan], "integer from 0"),
    (mb.DynaQ, "ties", ["last", None], "'random', 'first'"),
    (mb.DynaQ, "exploration", ["all"], "'all-actions', 'non-greedy'"),
    (mb.DynaQ, "planning_sample", ["uniform"], "'uniform-pair'"),
    (mb.DynaQ, "expected_update", ["False", 2], "True or False"),
    (mb.DynaQ, "model", ["count", None, mb.CountModel(2, 2)], "'counts', 'last-outcome'"),
    (mb.DynaQ, "q", ["high", [[0], [0, 0]], 10**400], "array of numbers"),
    (mb.DynaQ, "available", [3, [0, 1, 1]], "actions of each state"),
    (mb.DynaQPlus, "kappa", [-1, math.inf, math.nan], "[0, inf)"),
    (mb.DynaQPlus, "untried", ["zero"], "'planned', 'ignored'"),
    (mb.DynaQPlus, "placeholders", ["none"], "'acted', 'reached', 'all'"),
    (mb.DynaQPlus, "tau_taken", [2, 0.5], "0, 1"),
    (mb.DynaQPlus, "untried_stamp", [2], "0, 1, -1"),
    (mb.PrioritizedSweeping, "theta", [-1, math.nan], "[0, inf)"),
    (mb.PrioritizedSweeping, "requeue", ["keep"], "'keep-all'"),
    (mb.MCTS, "simulations", [0], "integer from 1"),
    (mb.MCTS, "horizon", [0, None, math.inf], "integer from 1"),
    (mb.MCTS, "gamma", [2], "[0, 1]"),
    (mb.MCTS, "tree_policy", ["uct"], "UCT"),
    (mb.MCTS, "final_action", ["max"], "'mean', 'visits'"),
    (mb.UCT, "c", [-1, math.nan], "[0, inf)"),
]


@pytest.mark.parametrize(("kind", "name", "values", "allowed"), BAD, ids=[case[1] for case in BAD])
def test_a_bad_setting_is_named_with_what_is_allowed(kind, name, values, allowed):
    for value in values:
        with pytest.raises(mb.InputError, match=f"^{name} must") as caught:
            kind(**GOOD[kind] | {name: value})
        assert allowed in str(caught.value)
        assert repr(value) in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"q": np.zeros((2, 3))}, r"shape \(3, 2\), not shape \(2, 3\)"),
        ({"q": [[0, 0], [0, math.nan], [0, 0]]}, "finite.*nan"),
        ({"available": [[0], [1]]}, "3 states, not 2"),
        ({"available": [[0], [2], []]}, "0 to 1, not 2"),
        ({"available": [[0], [-1], []]}, "not -1"),
        ({"available": [[1, 1], [0, 1], [1, 0]]}, "True and False"),
        ({"available": np.array([[1, 0], [0, 1], [1, 0]])}, "dtype bool"),
    ],
)
def test_a_bad_table_is_refused(settings, cause):
    with pytest.raises(mb.InputError, match=cause):
        mb.DynaQ(**AGENT, **settings)


def test_a_mask_and_lists_give_the_same_action_sets():
    mask = np.array([[True, True], [False, True], [False, False]])
    assert mb.DynaQ(**AGENT, available=mask) == mb.DynaQ(**AGENT, available=[[1, 0], np.array([1]), ()])


@pytest.mark.parametrize("kind", AGENTS)
def test_a_step_or_state_out_of_range_is_named(kind):
    agent, chance = kind(**GOOD[kind], available=[[0, 1], [1], []]), mb.Seeded(0)
    for step, cause in [
        (T(3, 0, 0, 0), "^state.*0 to 2, not 3"),
        (T(0, 2, 0, 0), "^action.*0 to 1, not 2"),
        (T(0, 0, 0, 3, True), "^next_state.*0 to 2, not 3"),
        (T(1, 0, 0, 0), "action 0 is not available in state 1"),
    ]:
        with pytest.raises(mb.InputError, match=cause):
            agent.learn(step, chance)
    for state, cause in [(-1, "0 to 2, not -1"), (3, "0 to 2, not 3"), (2, "no action")]:
        with pytest.raises(mb.InputError, match=cause):
            agent.act(state, chance)


@pytest.mark.parametrize(
    ("kind", "readings"),
    [
        (mb.DynaQ, {"expected_update": True, "planning_sample": "by-visits"}),
        (mb.DynaQPlus, {"tau_taken": 1, "untried_stamp": -1}),
        (mb.PrioritizedSweeping, {"expected_priority": True, "requeue": "replace"}),
    ],
)
def test_numpy_scalars_are_as_good_as_python_ones(kind, readings):
    settings = GOOD[kind] | readings
    plain, scalars = kind(**settings), kind(**{name: np.array(value)[()] for name, value in settings.items()})
    assert repr(scalars) == repr(plain)
    assert scalars.learn(T(0, 0, 1, 0), mb.Seeded(0)) == plain.learn(T(0, 0, 1, 0), mb.Seeded(0))


def test_a_numpy_generator_is_not_a_chance():
    agent = mb.DynaQ(n_states=1, n_actions=1, planning_updates=0, epsilon=0, alpha=1, gamma=1)
    with pytest.raises(mb.InputError, match=r"mb\.Seeded"):
        agent.act(0, np.random.default_rng(0))
