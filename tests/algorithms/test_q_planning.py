import numpy as np
import pytest

import mbrl_ref as mb
from mbrl_ref import Transition as T

FORK = mb.MDP.from_outcomes(
    [(0, 0, 1, 1, 1, False), (0, 1, 1, 2, 2, True), (1, 1, "1/4", 2, -4, True), (1, 1, "3/4", 2, -8, True)]
)
PLANNER = mb.QPlanning(n_states=3, n_actions=2, alpha=1, gamma=0.5)


def test_one_update_draws_a_state_then_one_of_its_actions_then_an_outcome():
    totals = mb.outcomes(lambda chance: np.sum(np.asarray(PLANNER.plan(FORK, 1, chance).q)))
    assert totals == {1: 1 / 4, 2: 1 / 4, -4: 1 / 8, -8: 3 / 8}


def test_an_action_that_an_mdp_lacks_counts_in_no_max_but_an_untried_one_does():
    last = T(1, 1, -4, 2, True)
    model = mb.CountModel(3, 2).observe([T(0, 0, 1, 1), last])
    script = [1, 1, last, 0, 0, 1]
    assert PLANNER.plan(FORK, 2, mb.Scripted(script)).q[0, 0] == -1
    assert PLANNER.plan(model, 2, mb.Scripted(script)).q[0, 0] == 1


def test_planning_can_be_continued():
    chance = mb.Seeded(0)
    in_parts = PLANNER.plan(FORK, 7, chance).plan(FORK, 0, chance).plan(FORK, np.int64(5), chance)
    assert in_parts == PLANNER.plan(FORK, 12, mb.Seeded(0))
    assert (in_parts.q.backups, PLANNER.q.backups) == (12, 0)


@pytest.mark.parametrize(
    ("model", "updates", "cause"),
    [(FORK, -1, "updates.*-1"), (mb.CountModel(4, 2), 1, "4 states"), (mb.CountModel(3, 2), 1, "no action")],
)
def test_bad_input_is_named(model, updates, cause):
    with pytest.raises(mb.InputError, match=cause):
        PLANNER.plan(model, updates, mb.Seeded(0))
