"""Hand calculations. Most are the right values in cases that real implementations got wrong."""

import math

import attrs
import numpy as np
import pytest
from properties.naive import learned

import mbrl_ref as mb
from mbrl_ref import Transition as T

SETTINGS = {"n_states": 301, "n_actions": 2, "alpha": 0.5, "gamma": 0.5, "epsilon": 0, "planning_updates": 1}
CHAIN = [T(0, 0, 0, 1), T(1, 0, 1, 2)]
RARELY_FOUR = [*[T(0, 0, 0, 1, True)] * 3, T(0, 0, 4, 2, True)]
Dyna, Sweeping = mb.DynaQ, mb.PrioritizedSweeping


def make(listing, **settings):
    return listing(**SETTINGS | settings)


def values(agent, steps, pair=None):
    """The exact distribution of one pair's value; by default that of the first step."""
    pair = pair or (steps[0].state, steps[0].action)
    return mb.outcomes(lambda chance: learned(agent, steps, chance).q[pair])


CASES = {
    "a terminal step is planned on": (Dyna, {}, [T(0, 0, 1, 1, True)], {0.75: 1}),
    "only taken actions are planned on": (Dyna, {}, [T(0, 0, 1, 1)], {0.75: 1}),
    "state 0 is a successor like any other": (Dyna, {}, [T(1, 0, 1, 0)], {0.75: 1}),
    "a successor beyond 8 bits": (Dyna, {}, [T(0, 0, 1, 300)], {0.75: 1}),
    "successors are drawn by their counts": (Dyna, {"alpha": 1}, RARELY_FOUR, {4: 0.25, 0: 0.75}),
    "rewards are averaged by transition": (Dyna, {"alpha": 1}, [T(0, 0, 4, 1, True), T(0, 0, 4, 2)], {4: 1}),
    "an expected update": (Dyna, {"alpha": 1, "expected_update": True}, RARELY_FOUR, {1: 1}),
    "the slides keep the last outcome": (mb.TabularDynaQ, {"alpha": 1}, RARELY_FOUR, {4: 1}),
    "theta is respected": (Sweeping, {"alpha": 1, "theta": 2}, [T(0, 0, 1, 1)], {0: 1}),
    "theta is strict": (Sweeping, {"theta": 1}, [T(0, 0, 1, 1)], {0: 1}),
    "theta is strict for predecessors": (Sweeping, {"theta": 0.25, "planning_updates": 2}, CHAIN, {0: 1}),
    "a whole row is re-estimated": (Sweeping, {}, [T(0, 0, 1, 1, True), T(0, 0, 1, 2)], {0.75: 1}),
    "sweeping draws by the counts": (Sweeping, {"alpha": 1}, RARELY_FOUR, {4: 0.25, 0: 0.75}),
    "a change reaches the predecessor": (Sweeping, {"planning_updates": 2}, CHAIN, {0.125: 1}),
    "a predecessor with a distant number": (
        Sweeping,
        {"alpha": 1, "planning_updates": 2},
        [T(0, 0, 0, 20), T(20, 0, 1, 21)],
        {0.5: 1},
    ),
    "a priority is absolute and is not the error": (Sweeping, {}, [T(0, 0, -1, 1)], {-0.5: 1}),
    "priority comes before a direct update": (
        Sweeping,
        {"alpha": 1, "planning_updates": 2, "direct_update": True},
        CHAIN,
        {0.5: 1},
    ),
    "no direct update by default": (Sweeping, {"alpha": 1, "planning_updates": 2}, CHAIN, {0.5: 1}),
    "a direct update": (Sweeping, {"direct_update": True}, [T(0, 0, 1, 1)], {0.75: 1}),
    "an unvisited pair counts in the max": (Dyna, {"planning_updates": 0}, [T(0, 0, -2, 0)] * 2, {-1.5: 1}),
    "any initial Q": (mb.TabularDynaQ, {"q": 4}, [T(0, 0, 1, 1)], {3.25: 1}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_exact_distribution_of_q(case):
    listing, settings, steps, expected = CASES[case]
    assert values(make(listing, **settings), steps) == expected


@pytest.mark.parametrize(("requeue", "length"), [("keep-higher", 1), ("keep-all", 201), ("replace", 1)])
def test_the_queue_has_no_bound_and_outlives_episodes(requeue, length):
    agent = make(Sweeping, planning_updates=0, requeue=requeue)
    assert len(learned(agent, [T(0, 0, 1, 1, True)] * 201, mb.Seeded(0)).queue) == length


def test_changing_the_requeue_rule_keeps_what_is_queued():
    agent = make(Sweeping, planning_updates=0, requeue="keep-all")
    agent = learned(agent, [T(0, 0, 1, 1, True), T(0, 0, 2, 1, True)], mb.Seeded(0))
    queue = attrs.evolve(agent, requeue="keep-higher").queue
    assert (queue.requeue, queue.entries) == ("keep-higher", ((0, 0, 2),))


@pytest.mark.parametrize(
    ("rule", "shares"),
    [
        ("state-then-action", [1 / 4, 1 / 4, 1 / 2]),
        ("uniform-pair", [1 / 3, 1 / 3, 1 / 3]),
        ("uniform-transition", [2 / 4, 1 / 4, 1 / 4]),
        ("by-visits", [3 / 5, 1 / 5, 1 / 5]),
    ],
)
def test_each_planning_rule_gives_its_shares(rule, shares):
    model = mb.CountModel(301, 2).observe([T(0, 0, 1, 0), T(0, 0, 1, 0), T(0, 1, 1, 0), T(0, 0, 1, 1)])
    agent, step = make(Dyna, gamma=0, model=model, planning_sample=rule), T(1, 0, 1, 2)
    planned = [((0, 0), 0.5), ((0, 1), 0.5), ((1, 0), 0.75)]
    assert [values(agent, [step], pair)[value] for pair, value in planned] == pytest.approx(shares)


@pytest.mark.parametrize(
    ("ties", "exploration", "shares"),
    [
        ("random", "all-actions", {0: 0.1, 1: 0.45, 2: 0.45}),
        ("first", "all-actions", {0: 0.1, 1: 0.8, 2: 0.1}),
        ("random", "non-greedy", {0: 0.15, 1: 0.425, 2: 0.425}),
        ("first", "non-greedy", {0: 0.15, 1: 0.7, 2: 0.15}),
    ],
)
def test_each_reading_of_acting_gives_its_shares(ties, exploration, shares):
    table = {"n_states": 2, "n_actions": 4, "q": [[-2, -1, -1, 9], [0] * 4], "available": [[0, 1, 2], [3]]}
    agent = make(Dyna, **table, epsilon=0.3, ties=ties, exploration=exploration)
    assert mb.outcomes(lambda chance: agent.act(0, chance)) == pytest.approx(shares)
    assert mb.outcomes(lambda chance: agent.act(np.int64(1), chance)) == pytest.approx({3: 1})


class TestDynaQPlus:
    EPISODES = (T(0, 0, 1, 1), T(1, 0, 0, 2, True), T(0, 1, 0, 2, True), T(0, 1, 0, 2, True))

    def planned_value(self, state, action, next_state, **settings):
        """What one planning update after the last step writes, which is r + √τ."""
        agent = make(mb.DynaQPlus, n_states=4, alpha=1, gamma=0, kappa=1, planning_updates=0, **settings)
        agent = attrs.evolve(learned(agent, self.EPISODES[:-1], mb.Scripted([])), planning_updates=1)
        return agent.learn(self.EPISODES[-1], mb.Scripted([state, action, next_state])).q[state, action]

    def test_the_clock_and_a_states_other_actions_outlive_episodes(self):
        assert self.planned_value(0, 0, 1) == 1 + math.sqrt(3)

    @pytest.mark.parametrize("tau_taken", [0, 1])
    def test_tau_of_a_taken_pair(self, tau_taken):
        assert self.planned_value(0, 1, 2, tau_taken=tau_taken) == tau_taken
        assert self.planned_value(1, 0, 2, tau_taken=tau_taken) == math.sqrt(2 + tau_taken)

    @pytest.mark.parametrize(("stamp", "tau"), [(0, 4), (1, 3), (-1, 5)])
    @pytest.mark.parametrize("tau_taken", [0, 1])
    def test_tau_of_an_untried_pair_is_now_less_its_stamp(self, stamp, tau, tau_taken):
        assert self.planned_value(1, 1, 1, untried_stamp=stamp, tau_taken=tau_taken) == math.sqrt(tau)

    @pytest.mark.parametrize(
        ("settings", "pairs"),
        [
            ({"untried": "ignored", "placeholders": "all"}, set()),
            ({}, {(0, 1)}),
            ({"placeholders": "reached"}, {(0, 1), (1, 0), (1, 1)}),
            ({"placeholders": "all"}, {(0, 1), (1, 0), (1, 1), (2, 0), (2, 1)}),
            ({"placeholders": "all", "available": [[0], [1], []]}, {(1, 1)}),
        ],
    )
    def test_which_untried_pairs_earn_a_bonus(self, settings, pairs):
        agent = make(mb.DynaQPlus, n_states=3, kappa=1, **settings)
        results = mb.outcomes(lambda chance: agent.learn(T(0, 0, 0, 1), chance))
        assert {tuple(pair) for result in results for pair in np.argwhere(result.q)} == pairs
        assert {result.model for result in results} == {mb.LastOutcomeModel(3, 2).update(T(0, 0, 0, 1))}
