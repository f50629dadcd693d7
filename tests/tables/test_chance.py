import itertools
import math
import pickle

import numpy as np
import pytest

import mbrl_ref as mb
from mbrl_ref import Transition as T
from mbrl_ref.tables import COMPILED, branching


def test_a_seeded_stream_is_pcg64s_across_refills():
    expected = np.random.Generator(np.random.PCG64(np.random.SeedSequence(7).spawn(3)[2])).random(13_000)
    chance = mb.Seeded(np.int64(7), stream=2)
    assert [chance.uniform() for _ in expected] == expected.tolist()


@pytest.mark.parametrize("used", [0, 1, 64, 200])
def test_a_pickled_stream_goes_on_from_where_it_was(used):
    chance = mb.Seeded(2**70, stream=1)
    for _ in range(used):
        chance.uniform()
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(chance))))
    assert [copy.uniform() for _ in range(300)] == [chance.uniform() for _ in range(300)]


@pytest.mark.parametrize("seed", [-1, 0.5, None, True, "1"])
def test_a_bad_seed_is_named(seed):
    with pytest.raises(mb.InputError, match=f"seed.*0 or more.*{seed}"):
        mb.Seeded(seed)


@pytest.mark.parametrize("weights", [[1], [0, 0], [2, -1], [1, math.nan], [1, math.inf]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(mb.InputError, match="weight"):
        mb.Seeded(0).choose("ab", weights)


def test_outcomes_merges_equal_results_and_follows_branches_of_any_depth():
    def heads_in_a_row(chance):
        return len(list(itertools.takewhile(lambda _: chance.flip(0.25, "coin"), range(2))))

    assert mb.outcomes(heads_in_a_row) == {0: 3 / 4, 1: 3 / 16, 2: 1 / 16}
    assert mb.outcomes(lambda chance: chance.choose((0, 1)) + chance.choose((0, 1))) == {
        0: 0.25,
        1: 0.5,
        2: 0.25,
    }
    assert mb.outcomes(lambda chance: chance.flip(0.0, "never")) == {False: 1}
    assert mb.outcomes(lambda chance: "no choice") == {"no choice": 1}


def test_outcomes_stops_at_its_limit():
    assert len(mb.outcomes(lambda chance: chance.choose(range(8)), limit=8)) == 8
    with pytest.raises(mb.LimitError, match="7 branches"):
        mb.outcomes(lambda chance: chance.choose(range(8)), limit=7)


def test_outcomes_refuses_a_function_that_changes_between_runs():
    widths = itertools.count(2)
    with pytest.raises(mb.InputError, match="rerun"):
        mb.outcomes(lambda chance: chance.choose(range(next(widths))))


def test_a_script_names_values():
    chance = mb.Scripted(["b", 5, [1, 0], "unused"])
    assert chance.choose("ab") == "b"
    assert chance.choose([T(0, 0, 0, 4), T(0, 0, 1, 5)]) == T(0, 0, 1, 5)
    assert chance.any_of([(0, 0), (1, 0)], "pop") == (1, 0)
    assert chance.remaining == ("unused",)


@pytest.mark.parametrize(("script", "cause"), [([], "ended"), ([9], "impossible"), ([1], "ambiguous")])
def test_a_script_that_does_not_fit_says_why(script, cause):
    with pytest.raises(mb.InputError, match=cause):
        mb.Scripted(script).choose([T(0, 0, 0, 1), T(0, 0, 5, 1)])


def test_a_threshold_is_strict_unless_chance_allows_for_rounding():
    class Lenient(mb.Scripted):
        def rounding(self):
            return 0.01

    assert [mb.Scripted([]).exceeds(value, 1.0) for value in (0.999, 1.0, 1.001)] == [False, False, True]
    assert [Lenient([]).exceeds(value, 1.0) for value in (0.9, 1.1)] == [False, True]
    assert [Lenient([answer]).exceeds(1.001, 1.0) for answer in (False, True)] == [False, True]


def test_more_weights_than_options_are_refused():
    with pytest.raises(mb.InputError, match="for 2 options"):
        mb.Seeded(0).choose("ab", [1, 1, 1])


def test_a_negative_stream_is_named():
    with pytest.raises(mb.InputError, match=r"stream.*not -1"):
        mb.Seeded(0, stream=-1)


def test_a_bare_chance_takes_the_first_of_equal_options_and_decides_nothing():
    chance = mb.Chance()
    assert (chance.any_of("abc", "tie"), chance.wants_ties()) == ("a", False)
    with pytest.raises(NotImplementedError):
        chance.decide("choice", "ab", [0.5, 0.5])


@pytest.mark.parametrize("size", [2, 1000, 2**20 + 1, 10**12])
def test_a_position_is_the_streams_next_number_scaled(size):
    numbers = np.random.Generator(np.random.PCG64(np.random.SeedSequence(0).spawn(1)[0])).random(200)
    chance = mb.Seeded(0)
    assert [chance.among(range(size)) for _ in numbers] == [math.floor(number * size) for number in numbers]


def test_what_rounding_leaves_over_goes_to_the_last_option():
    position = mb.Seeded(0).decide("choice", "abc", [1e-9] * 3)
    assert "abc"[position] == "c"


def test_outcomes_refuses_a_function_that_narrows_between_runs():
    widths = itertools.count(9, -1)
    with pytest.raises(mb.InputError, match="rerun"):
        mb.outcomes(lambda chance: chance.choose(range(next(widths))))


@pytest.mark.skipif(COMPILED, reason="compiled code holds its limits as constants")
def test_outcomes_stops_at_its_limit_on_choices(monkeypatch):
    monkeypatch.setattr(branching, "MAX_CHOICES", 5)
    assert mb.outcomes(lambda chance: sum(chance.choose([1]) for _ in range(5))) == {5: 1}
    with pytest.raises(mb.LimitError, match="5 choices"):
        mb.outcomes(lambda chance: sum(chance.choose([1]) for _ in range(6)))


def test_a_script_counts_its_choices_from_1():
    chance = mb.Scripted(["a"])
    chance.choose("ab")
    with pytest.raises(mb.InputError, match=r"choice 2 \(tie\)"):
        chance.choose("ab", None, "tie")
