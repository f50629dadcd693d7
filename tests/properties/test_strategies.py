import itertools

import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import mbrl_ref as mb
from mbrl_ref.testing.strategies import agents, histories, mdps, models, trained_agents


@given(histories(mdps(action_sets=True), min_steps=2, max_steps=9))
def test_a_history_is_one_that_its_mdp_can_produce(history):
    steps = history.steps
    assert 2 <= len(steps) <= 9
    assert steps[0].state == 0
    for step, following in itertools.pairwise(steps):
        assert following.state == (0 if step.terminal else step.next_state)
    for step in steps:
        assert step in [outcome for _, outcome in history.mdp.distribution(step.state, step.action)]
        assert step.terminal == (not history.mdp.actions(step.next_state))


@given(mdps(max_states=3, max_actions=2, max_outcomes=1, rewards=st.just(7.0)))
def test_mdps_keep_to_their_limits(mdp):
    assert mdp.n_states <= 3
    assert mdp.n_actions <= 2
    assert {(row.probability, row.reward) for row in mdp} == {(1, 7)}


@given(trained_agents(listings=[mb.DynaQPlus], kappa=3, alpha=st.floats(0.1, 0.2)))
def test_keywords_fix_or_draw_an_agents_settings(agent):
    assert (type(agent), agent.kappa) == (mb.DynaQPlus, 3)
    assert 0.1 <= agent.alpha <= 0.2
    assert agent.clock.now > 0


@pytest.mark.parametrize(
    ("strategy", "wanted"),
    [
        (histories(), lambda history: any(step.terminal for step in history.steps[:-1])),
        (mdps(action_sets=True), lambda mdp: len(mdp.actions(0)) < mdp.n_actions),
        (models(), lambda model: len(model.p(0, model.actions(0)[0])) > 1),
        (mdps().flatmap(agents), lambda agent: getattr(agent, "requeue", None) == "replace"),
    ],
    ids=["episodes", "action sets", "stochastic", "readings"],
)
def test_the_strategies_reach_the_interesting_cases(strategy, wanted):
    assert wanted(find(strategy, wanted, settings=settings(max_examples=500, phases=[Phase.generate])))


@pytest.mark.parametrize(
    ("strategy", "cause"),
    [
        (histories(mb.MDP.from_outcomes([(0, 0, 1, 0, 0, False)], start=None)), "starts in"),
        (models(kind="count"), "'count'"),
        (mdps(max_states=0), "max_states"),
    ],
    ids=["start", "kind", "size"],
)
def test_a_bad_argument_is_named(strategy, cause):
    with pytest.raises(mb.InputError, match=cause):
        find(strategy, bool)
