import math
from decimal import Decimal
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mbrl_ref.errors import LimitError
from mbrl_ref.mdp.numbers import run_sums, stable_order, to_fraction


@pytest.mark.parametrize(
    ("number", "exact"),
    [
        (0.33333333333333337, F(1, 3)),
        (0.1 + 0.2, F(3, 10)),
        (-0.95, F(-19, 20)),
        (1e17, 10**17),
        (1 - 2**-53, 1),
        (np.int64(7), 7),
        ("0.33333333333333337", F(33333333333333337, 10**17)),
        (" 2/6 ", F(1, 3)),
        (Decimal("1e-30"), F(1, 10**30)),
    ],
)
def test_exact_values(number, exact):
    assert to_fraction(number) == exact


@given(st.floats(-1e12, 1e12).filter(lambda x: abs(x) > 1e-300))
def test_a_float_becomes_the_simplest_fraction_within_four_ulps(number):
    exact, reach = to_fraction(number), 4 * F(math.ulp(number))
    assert abs(exact - F(number)) <= reach
    if exact.denominator > 1:
        assert abs(F(number).limit_denominator(exact.denominator - 1) - F(number)) > reach


@pytest.mark.parametrize("text", ["1e-999999999", "0." + "1" * 5000])
def test_endless_numbers_are_refused(text):
    with pytest.raises(LimitError):
        to_fraction(text)


def test_long_runs_are_summed_apart():
    assert run_sums(np.arange(1000.0), np.array([0, 1, 256, 900, 1000])).tolist() == [
        0, sum(range(1, 256)), sum(range(256, 900)), sum(range(900, 1000)),
    ]  # fmt: skip


@given(st.lists(st.sampled_from([0, 1, 5, 2**40, 2**61])))
def test_equal_keys_stay_in_order(keys):
    assert stable_order(np.array(keys, dtype=np.intp)).tolist() == sorted(
        range(len(keys)), key=keys.__getitem__
    )
