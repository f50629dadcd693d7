import enum
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

import mbrl_ref as mb

FIELDS = {"state": 0, "action": 1, "reward": 0.5, "next_state": 2, "terminal": True}


def test_numpy_scalars_and_enums_become_plain_values():
    Move = enum.IntEnum("Move", "UP")
    step = mb.Transition(np.uint8(0), Move.UP, np.float32(0.5), np.int64(2), np.True_)
    assert step == mb.Transition(**FIELDS) == pickle.loads(pickle.dumps(step))
    assert hash(step) == hash(mb.Transition(**FIELDS))
    assert [type(getattr(step, name)) for name in FIELDS] == [int, int, float, int, bool]


@pytest.mark.parametrize("name", FIELDS)
def test_each_field_is_read_only_and_counts_in_equality(name):
    step = mb.Transition(**FIELDS)
    assert step != mb.Transition(**FIELDS | {name: 0 if FIELDS[name] else 1})
    with pytest.raises(AttributeError):
        setattr(step, name, FIELDS[name])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("state", [1]), ("action", -1), ("action", 1.0), ("next_state", {})],
        *[("reward", math.nan), ("reward", -math.inf), ("reward", "1"), ("reward", None)],
        pytest.param("reward", 10**400, id="huge integer"),
        pytest.param("reward", Fraction(10**400), id="huge fraction"),
        *[("terminal", "False"), ("terminal", 2)],
    ],
)
def test_a_bad_field_is_named(name, value):
    with pytest.raises(mb.InputError, match=f"^{name} must be") as caught:
        mb.Transition(**FIELDS | {name: value})
    assert repr(value) in str(caught.value)


@pytest.mark.parametrize("name", ["state", "action", "next_state"])
@pytest.mark.parametrize("value", [3, 4])
def test_a_field_at_or_past_a_tables_size_is_named(name, value):
    with pytest.raises(mb.InputError, match=f"^{name} must be an integer from 0 to 2, not {value}"):
        mb.CountModel(3, 3).update(mb.Transition(**FIELDS | {name: value}))


@pytest.mark.parametrize("name", ["state", "next_state"])
@pytest.mark.parametrize("value", [-1, 1.0, True, 2**70, (0, 1), "a"])
@pytest.mark.parametrize("listing", [mb.DynaQ, mb.TabularDynaQ, mb.PrioritizedSweeping])
def test_an_agent_takes_only_its_own_numbered_states(listing, name, value):
    agent = listing(n_states=3, n_actions=3, alpha=0.5, gamma=0.5, epsilon=0, planning_updates=1)
    trained = agent.learn(mb.Transition(1, 1, 1, 1), mb.Seeded(0))
    for one in agent, trained:
        with pytest.raises(mb.InputError, match="state must be an integer from 0 to 2"):
            one.learn(mb.Transition(**FIELDS | {"state": 1, "next_state": 1, name: value}), mb.Seeded(0))
