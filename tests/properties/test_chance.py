"""One listing, three kinds of chance."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties.naive import Recorder, learned
from scipy.stats import binom

import mbrl_ref as mb
from mbrl_ref.testing.strategies import agents, histories, mdps

small = histories(mdps(max_states=3, max_actions=2), min_steps=3, max_steps=10)


def assert_frequencies_match(function, draws):
    exact = mb.outcomes(function)
    assert sum(exact.values()) == pytest.approx(1, abs=1e-11)
    chance = mb.Seeded(0)
    counts = Counter(function(chance) for _ in range(draws))
    assert counts.keys() <= exact.keys()
    for result, probability in exact.items():
        low, high = binom.interval(1 - 1e-10, draws, min(probability, 1))
        assert low <= counts[result] <= high


@pytest.mark.heavy
@given(small, st.data())
def test_enumerated_probabilities_sum_to_one_and_match_seeded_frequencies(history, data):
    agent = data.draw(agents(history.mdp, planning_updates=st.integers(1, 2)))
    *earlier, last = history.steps
    agent = learned(agent, earlier, mb.Seeded(1))
    assert_frequencies_match(lambda chance: agent.learn(last, chance).q, 2000)
    assert_frequencies_match(lambda chance: agent.act(last.state, chance), 2000)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=6).filter(any))
def test_a_weighted_choice_follows_its_weights(weights):
    def choice(chance):
        return chance.choose(range(len(weights)), weights)

    assert mb.outcomes(choice) == {option: w / sum(weights) for option, w in enumerate(weights) if w}
    assert_frequencies_match(choice, 1000)


@given(histories(), st.integers(), st.data())
def test_a_script_of_the_choices_made_replays_a_run(history, seed, data):
    agent = data.draw(agents(history.mdp, [mb.DynaQ, mb.TabularDynaQ, mb.DynaQPlus]))
    recorder = Recorder(seed)
    original = learned(agent, history.steps, recorder)
    script = mb.Scripted(chosen for *_, chosen in recorder.log)
    assert learned(agent, history.steps, script) == original
    assert script.remaining == ()
