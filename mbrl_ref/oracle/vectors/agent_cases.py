"""The cases of acting, Dyna and sweeping. A Dyna step ends with the state, action and outcome planned."""

from typing import get_args

from mbrl_ref.algorithms.inputs import ModelName, Placeholders, Untried
from mbrl_ref.algorithms.planning_rules import PlanningSample
from mbrl_ref.oracle.vectors.case import Case, act, end, go, reading
from mbrl_ref.tables.queue import Requeue
from mbrl_ref.tables.transition import Transition

ACTING_Q = [[1, 0, 1], [-3, -1, -2]]
INITIAL_Q = [[1, -1], [0.5, 2], [3, 1], [0, 0]]

# Pair (0, 0) ends up with a share of 1/4, 1/3, 2/4 or 3/5, depending on the planning rule.
MIXED = [
    go(0, 0, 1, 1, 0, 0),
    end(1, 0, 2, 2, 0, 0),
    end(0, 0, -1, 2, 0, 0, 1),
    go(0, 1, 0.5, 0, 1, 0),
    go(0, 0, 3, 1, 0, 0, 2),
]
UNTRIED = [go(0, 0, 1, 1, 0, 1), go(1, 0, 2, 0, 0, 1), go(0, 1, -1, 1, 1, 1), go(1, 0, 0, 0, 0, 1)]
# The fourth step queues both predecessors of state 2, with errors of 1 and -0.5.
FORK = [go(0, 0, 1, 2), end(2, 0, 0, 3), go(1, 1, -2, 2), end(2, 0, 4, 3)]
CHAIN = [go(0, 0, 0, 1), end(1, 0, 1, 2)]
IDLE = end(0, 1, 0, 3)
SLIPPERY = [go(0, 0, 1, 1), end(1, 0, 2, 2), end(0, 0, -1, 2, 1), go(0, 0, 3, 1, 2), end(1, 0, 4, 2)]

# fmt: off
EPSILON_GREEDY = (
    Case("greedy", "EG.4", "greedy-by-magnitude",
         "The greedy action has the highest value in the given state, also when all are negative.",
         [act(1, False)]),
    Case("never-explores", "EG.2", "epsilon-ignored",
         "With epsilon 0 the action is always greedy.", [act(1)], {"epsilon": 0}),
    Case("always-explores", "EG.2", "epsilon-inverted",
         "With epsilon 1 the action is always random.", [act(1, 0)], {"epsilon": 1}),
    Case("last-action", "EG.3", "last-action-never-explored",
         "Exploring can reach the last action.", [act(1, True, 2)]),
    reading("ties", "random", "EG.1", [act(0, 2, False), act(0, 0, False)]),
    reading("ties", "first", "EG.1", [act(0, False)]),
    reading("exploration", "all-actions", "EG.3", [act(1, True, 1)]),
    reading("exploration", "non-greedy", "EG.3", [act(1, True, 0)]),
)

DYNA_Q = (
    Case("terminal-step", "A2.5", "terminal-dropped",
         "An episode's last step is learned from, and planned on.", [end(0, 0, 1, 1, 0, 0)]),
    Case("state-0", "A2.5", "state-0-means-unseen",
         "State 0 is a successor like any other.", [go(1, 0, 1, 0, 1, 0)]),
    Case("successor-300", "A2.5", "successors-wrap-at-256", "A state's number need not fit in 8 bits.",
         [go(0, 0, 0, 300, 0, 0), end(300, 0, 1, 1, 0, 0)], {"n_states": 301, "n_actions": 1}),
    Case("q-learning", "A2.6", "mean-instead-of-max", "Without planning, Dyna-Q is Q-learning.",
         [go(0, 0, 1, 1), go(1, 1, -2, 0), go(0, 1, 0.5, 0), end(0, 0, 1, 2)],
         {"planning_updates": 0, "alpha": 0.25, "gamma": 0.75}),
    Case("initial-q", "A2.6", "terminal-bootstraps",
         "Untried actions count in the max, and a terminal outcome's target is its reward alone.",
         [go(0, 0, 1, 1, 0, 0), end(1, 0, 1, 2, 1, 0)], {"q": INITIAL_Q}),
    Case("three-updates", "A2.7", "one-planning-update-short",
         "Each of the K updates sees the result of the one before.",
         [go(0, 0, 1, 0, 0, 0, 0, 0, 0, 0)], {"planning_updates": 3}),
    Case("earlier-episode", "A2.8", "only-latest-pair-planned", "The model outlives an episode.",
         [go(0, 0, 0, 1, 0, 0), end(1, 0, 1, 2, 1, 0), end(3, 0, 0, 2, 0, 0)]),
    Case("taken-actions", "A2.9", "untaken-action-planned",
         "Only an action that was taken is planned on: here it has probability 1.", [go(0, 1, 1, 1, 0, 1)]),
    Case("frequencies", "A2.10", "uniform-successor", "A successor is drawn in proportion to its count.",
         [*[end(0, 0, 0, 1, 0, 0)] * 3, end(0, 0, 4, 2, 0, 0, 2)], {"alpha": 1}),
    Case("mean-reward", "A2.10", "reward-sum-over-pair-count",
         "A simulated step pays the mean reward of its own successor.",
         [end(0, 0, 4, 1, 0, 0), end(0, 0, 0.5, 1, 0, 0), end(0, 0, 4, 2, 0, 0, 1)], {"alpha": 1}),
    *(reading("model", value, "A2.5", MIXED) for value in get_args(ModelName)),
    *(reading("planning_sample", value, "A2.8", MIXED) for value in get_args(PlanningSample)),
    *(reading("expected_update", value, "A2.10", MIXED) for value in (False, True)),
)

TABULAR = (
    Case("real-step", "DQ.d", "no-real-update", "The real step is backed up before planning.",
         [go(0, 0, 1, 1, 0, 0), end(1, 1, 2, 2, 0, 0)]),
    Case("last-step", "DQ.f", "no-planning-on-last-step", "An episode's last step is followed by n updates.",
         [go(0, 0, 0, 1, 0, 0, 0, 0), end(1, 0, 1, 2, 1, 0, 0, 0)], {"planning_updates": 2}),
    *(reading("model", value, "DQ.e", MIXED) for value in get_args(ModelName)),
)

DYNA_Q_PLUS = (
    Case("real-step", "DQP.1", "bonus-on-real-step", "The real step earns no bonus.",
         [go(0, 0, 1, 1), go(1, 0, 0, 0), end(0, 0, 1, 2)], {"planning_updates": 0}),
    Case("other-actions", "DQP.4", "other-actions-forgotten",
         "A visit leaves what is known of the state's other actions as it was.",
         [end(0, 0, 1, 1, 0, 0), end(0, 1, 0, 1, 0, 0)]),
    Case("episodes", "DQP.3", "clock-restarts-each-episode", "The clock outlives an episode.",
         [go(0, 0, 0, 1, 0, 0), end(1, 0, 1, 2, 0, 0), go(0, 0, 0, 1, 1, 0)]),
    Case("taken-again", "DQP.9", "stamp-never-renewed",
         "Tau counts from the last time that the pair was taken.",
         [go(0, 0, 1, 0, 0, 0), go(0, 0, 1, 0, 0, 0), go(0, 1, 0, 0, 0, 0)]),
    Case("real-time", "DQP.9", "clock-counts-planning", "Planning takes no time.",
         [go(0, 0, 1, 1, 0, 0, 0, 0)], {"planning_updates": 2}),
    Case("square-root", "DQP.10", "bonus-without-root", "The bonus is kappa times the square root of tau.",
         [go(0, 0, 0, 1, 0, 0), *[go(1, 0, 0, 1, 0, 0)] * 4]),
    *(reading("model", value, "DQP.2", MIXED) for value in get_args(ModelName)),
    *(reading("untried", value, "DQP.4", MIXED) for value in get_args(Untried)),
    *(reading("placeholders", value, "DQP.4", UNTRIED) for value in get_args(Placeholders)),
    *(reading("planning_sample", value, "DQP.6", MIXED, model="counts", untried="ignored")
      for value in get_args(PlanningSample)),
    *(reading("expected_update", value, "DQP.8", MIXED, model="counts") for value in (False, True)),
    *(reading("tau_taken", value, "DQP.9", MIXED) for value in (0, 1)),
    *(reading("untried_stamp", value, "DQP.9", UNTRIED) for value in (0, 1, -1)),
    reading("untried_stamp", "first-visit", "DQP.9", UNTRIED),
)

SWEEPING = (
    Case("terminal-step", "A3.5", "terminal-dropped",
         "An episode's last step enters the model and the queue.", [end(0, 0, 1, 1)]),
    Case("state-0", "A3.5", "state-0-means-unseen",
         "State 0 is a successor like any other.", [go(1, 0, 1, 0)]),
    Case("successor-300", "A3.13", "only-nearby-predecessors", "A predecessor may have any number.",
         [go(0, 0, 0, 300), end(300, 0, 1, 1)],
         {"n_states": 301, "n_actions": 1, "alpha": 1, "planning_updates": 2}),
    Case("negative-error", "A3.6", "priority-without-abs",
         "A negative error has a positive priority, and lowers Q.", [end(0, 0, -1, 1)]),
    Case("threshold", "A3.7", "theta-ignored", "A priority must exceed theta: equal is not enough.",
         [end(0, 0, 1, 1), end(0, 1, 2, 1), end(2, 0, 3, 1)], {"alpha": 1, "theta": 2}),
    Case("no-planning", "A3.9", "planning-updates-ignored",
         "With K = 0 the queue grows and Q stays as it was.",
         [go(0, 0, 1, 1), end(1, 0, 2, 2)], {"planning_updates": 0}),
    Case("highest-first", "A3.10", "lowest-priority-first",
         "Every predecessor is queued; the queue outlives the step, and the highest priority leaves first.",
         [*FORK, IDLE, IDLE]),
    Case("equal-priorities", "A3.10", "equal-priority-lost",
         "Pairs of equal priority all leave, in any order.",
         [go(1, 0, 0, 2), end(2, 0, 0, 3), go(0, 0, 0, 2), end(2, 0, 4, 3), IDLE, IDLE]),
    Case("frequencies", "A3.11", "most-frequent-successor",
         "A successor is drawn in proportion to its count.",
         [*[end(0, 0, 0, 1)] * 3, end(0, 0, 4, 2, 2)], {"alpha": 1}),
    Case("fresh-error", "A3.12", "priority-as-td-error",
         "The backup uses the model's mean reward and the present Q, not the priority.",
         [end(0, 0, 1.5, 1), end(0, 0, -4, 1)]),
    Case("initial-q", "A3.12", "terminal-bootstraps",
         "Untried actions count in the max, and a terminal outcome's target is its reward alone.",
         [go(0, 0, 1, 1), end(1, 0, 1, 2)], {"q": INITIAL_Q, "planning_updates": 2}),
    Case("chain", "A3.17", "popped-pair-requeued", "The predecessor is queued, not the pair that was popped.",
         CHAIN, {"planning_updates": 2}),
    *(reading("model", value, "A3.5", SLIPPERY) for value in get_args(ModelName)),
    *(reading("direct_update", value, "A3.6", CHAIN, planning_updates=2) for value in (False, True)),
    *(reading("expected_priority", value, "A3.6", SLIPPERY, expected_update=True) for value in (False, True)),
    *(reading("requeue", value, "A3.8", [*FORK, go(0, 0, 0.25, 2), end(2, 1, 0, 3), IDLE])
      for value in get_args(Requeue)),
    *(reading("expected_update", value, "A3.11", SLIPPERY) for value in (False, True)),
)

# The last step plans on next state 1, which paid 4 twice. Next state 2 paid 1.
REWARD_MODELS = (
    *(reading("model", value, "A2.10", [end(0, 0, 1, 2, 0, 0), *[end(0, 0, 4, 1, 0, 0, 1)] * 2])
      for value in ("pair-mean-reward", "smoothed-reward")),
    Case("model=replay", "A2.10", "another-reading", "Each stored step is replayed with its own reward.",
         [end(0, 0, 1, 1, 0, 0), end(0, 0, 5, 1, 0, 0, Transition(0, 0, 1, 1, True))], {"model": "replay"}),
)

VALUE_CHANGE = tuple(
    reading("direct_update", value, "A3.15", [end(0, 0, 0, 2), go(0, 0, 0, 1), end(1, 0, 8, 2, *[1] * value)])
    for value in (False, True)
)
