import pickle
import tracemalloc

import numpy as np
import pytest

import mbrl_ref as mb
from mbrl_ref import Transition as T

STEPS = [T(0, 0, 1, 1), T(1, 1, 0, 0), T(0, 0, 2, 1), T(1, 0, 5, 2, True), T(0, 0, 4, 2, True)]


def learned(kind, steps=STEPS):
    model = kind(3, 2)
    for step in steps:
        model = model.update(step)
    return model


def test_count_estimates_by_hand():
    model = learned(mb.CountModel)
    assert model == mb.CountModel(3, 2).observe(iter(STEPS))
    assert (model.n(0, 0), model.p(0, 0)) == ({1: 2, 2: 1}, {1: 2 / 3, 2: 1 / 3})
    assert (model.r(0, 0, 1), model.r(0, 0, 2)) == (1.5, 4)
    assert model.distribution(0, 0) == ((2 / 3, T(0, 0, 1.5, 1)), (1 / 3, T(0, 0, 4, 2, True)))
    assert model.reverse(2) == {(0, 0): 0.5, (1, 0): 0.5}
    assert [model.actions(state) for state in range(3)] == [(0,), (0, 1), ()]


def test_starting_an_episode_is_no_arrival():
    assert learned(mb.CountModel).reverse(0) == {(1, 1): 1}
    assert learned(mb.CountModel, STEPS[:1]).reverse(0) == {}


def test_the_terminal_flag_is_stored_with_the_outcome():
    model = learned(mb.CountModel, [T(0, 0, 1, 0), T(0, 0, 3, 0, True)])
    # A1.6 has one mean reward for each (s, a, s').
    assert model.distribution(0, 0) == ((0.5, T(0, 0, 2, 0)), (0.5, T(0, 0, 2, 0, True)))
    assert (model.p(0, 0), model.r(0, 0, 0), model.reverse(0)) == ({0: 1}, 2, {(0, 0): 1})


def test_last_outcome_estimates_by_hand():
    model = learned(mb.LastOutcomeModel)
    assert (model.p(0, 0), model.r(0, 0, 2), model.n(0, 0)) == ({2: 1}, 4, {2: 3})
    assert (model.reverse(1), model.reverse(2)) == ({}, {(0, 0): 0.5, (1, 0): 0.5})


@pytest.mark.parametrize(("kind", "mean"), [(mb.CountModel, 7 / 3), (mb.LastOutcomeModel, 4)])
def test_a_model_becomes_an_mdp(kind, mean):
    model = learned(kind)
    known = model.to_mdp(untried="unavailable")
    assert sum(p * step.reward for p, step in known.distribution(0, 0)) == pytest.approx(mean)
    assert (known.actions(0), model.to_mdp(untried="zero").actions(0)) == ((0,), (0, 1))


@pytest.mark.parametrize("kind", [mb.CountModel, mb.LastOutcomeModel])
class TestEitherModel:
    def test_what_was_never_seen_raises(self, kind):
        model = learned(kind)
        for query in model.p, model.n, model.distribution, lambda *pair: model.sample(*pair, mb.Seeded(0)):
            with pytest.raises(mb.UnvisitedError, match="action 1 in state 0"):
                query(0, 1)
        with pytest.raises(mb.UnvisitedError, match="has not led to state 0"):
            model.r(0, 0, 0)

    def test_numbers_out_of_range_are_named(self, kind):
        model = learned(kind)
        for call, cause in [
            (lambda: model.p(-1, 0), "state.*0 to 2, not -1"),
            (lambda: model.p(0, 2), "action.*0 to 1, not 2"),
            (lambda: model.r(0, 0, 3), "next_state.*0 to 2, not 3"),
            (lambda: model.reverse(-1), "state.*0 to 2, not -1"),
            (lambda: model.update(T(3, 0, 0, 0)), "state.*0 to 2, not 3"),
            (lambda: kind(0, 1), "n_states.*not 0"),
            (lambda: kind(4, 2, seen=model.seen), r"shape \(3, 2\)"),
        ]:
            with pytest.raises(mb.InputError, match=cause):
                call()

    def test_numpy_indices_work_and_answers_are_copies(self, kind):
        model = learned(kind)
        for answer in model.p(np.int8(1), np.uint64(0)), model.n(1, 0), model.reverse(np.int32(2)):
            answer.clear()
        assert model == learned(kind)
        assert (model.p(1, 0), len(model.reverse(2))) == ({2: 1}, 2)


def test_thousands_of_successors_and_predecessors():
    size = 1500
    steps = [step for s in range(size, 0, -1) for step in (T(0, 0, s, s), T(s, 1, 0, 0))]
    model = mb.CountModel(size + 1, 2).observe(steps)
    assert model.p(0, 0) == dict.fromkeys(range(1, size + 1), 1 / size)
    assert list(model.reverse(0)) == [(s, 1) for s in range(1, size + 1)]
    assert pickle.loads(pickle.dumps(model)) == model


def test_memory_follows_the_transitions_seen():
    size, chance = 10**12, mb.Seeded(0)
    settings = {
        "n_states": size,
        "n_actions": 4,
        "alpha": 1,
        "gamma": 0.5,
        "epsilon": 0,
        "planning_updates": 2,
    }
    agents = mb.DynaQ(**settings), mb.DynaQPlus(**settings, kappa=0), mb.PrioritizedSweeping(**settings)
    tracemalloc.start()
    try:
        values = [agent.learn(T(size - 1, 3, 1, size // 2), chance).q[size - 1, 3] for agent in agents]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert values == [1, 1, 1]
    assert peak < 10**6
