from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mbrl_ref as mb
from mbrl_ref.testing.strategies import histories, models

either_model = models() | models(kind="last-outcome")


def pairs(model):
    return [(state, action) for state in range(model.n_states) for action in model.actions(state)]


def counted(history, steps=None):
    return mb.CountModel(history.mdp.n_states, history.mdp.n_actions).observe(steps or history.steps)


@given(either_model)
def test_forward_and_reverse_rows_sum_to_one(model):
    for pair in pairs(model):
        assert sum(model.p(*pair).values()) == pytest.approx(1, abs=1e-11)
        assert sum(probability for probability, _ in model.distribution(*pair)) == pytest.approx(1, abs=1e-11)
        for next_state in model.p(*pair):
            assert sum(model.reverse(next_state).values()) == pytest.approx(1, abs=1e-11)


@given(histories())
def test_the_reverse_model_agrees_with_the_counts_and_the_forward_model(history):
    model = counted(history)
    n = Counter((step.state, step.action, step.next_state) for step in history.steps)
    taken = Counter((step.state, step.action) for step in history.steps)
    arrivals = Counter(step.next_state for step in history.steps)
    assert {(*pair, to): count for pair in pairs(model) for to, count in model.n(*pair).items()} == n
    assert {(*pair, to) for to in range(model.n_states) for pair in model.reverse(to)} == n.keys()
    for (state, action, to), count in n.items():
        assert model.p(state, action)[to] * taken[state, action] == pytest.approx(count, abs=1e-11)
        assert model.reverse(to)[state, action] * arrivals[to] == pytest.approx(count, abs=1e-11)


@given(histories())
def test_the_reward_estimate_is_the_mean_of_that_transition(history):
    model = counted(history)
    for step in history.steps:
        key = step.state, step.action, step.next_state
        rewards = [s.reward for s in history.steps if (s.state, s.action, s.next_state) == key]
        assert model.r(*key) == sum(rewards) / len(rewards)


@given(histories(), st.data())
def test_the_order_of_observations_changes_no_estimate_and_no_draw(history, data):
    model, shuffled = counted(history), counted(history, data.draw(st.permutations(history.steps)))
    assert model == shuffled
    assert hash(model) == hash(shuffled)
    for seed, pair in enumerate(pairs(model)):
        assert model.sample(*pair, mb.Seeded(seed)) == shuffled.sample(*pair, mb.Seeded(seed))


@given(either_model)
def test_sampling_follows_the_estimates(model):
    for pair in pairs(model):
        drawn = mb.outcomes(lambda chance, pair=pair: model.sample(*pair, chance))
        assert {step.next_state: p for step, p in drawn.items()} == pytest.approx(model.p(*pair))
        assert all(step.reward == model.r(*pair, step.next_state) for step in drawn)


@given(histories())
def test_the_last_outcome_model_holds_only_the_last_outcome_in_both_directions(history):
    model, last = mb.LastOutcomeModel(history.mdp.n_states, history.mdp.n_actions), {}
    for step in history.steps:
        model, last[step.state, step.action] = model.update(step), step
        assert {pair: model.distribution(*pair) for pair in pairs(model)} == {
            pair: ((1.0, outcome),) for pair, outcome in last.items()
        }
        assert {(pair, to) for to in range(model.n_states) for pair in model.reverse(to)} == {
            (pair, outcome.next_state) for pair, outcome in last.items()
        }


@given(either_model)
def test_a_models_mdp_has_its_estimates(model):
    mdp = model.to_mdp(untried="unavailable")
    assert pairs(mdp) == pairs(model)
    for pair in pairs(model):
        outcomes = mdp.distribution(*pair)
        assert {step.next_state: p for p, step in outcomes} == pytest.approx(model.p(*pair))
        assert all(step.reward == pytest.approx(model.r(*pair, step.next_state)) for _, step in outcomes)
