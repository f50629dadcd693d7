"""Tests by which rule Dyna's planning picks its pairs, and whether it starves any."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from mbrl_ref.algorithms import planning_rules
from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.oracle.statistics.e_process import MIN_PROBABILITY_RATIO, EProcess, Rejection, Trial
from mbrl_ref.oracle.statistics.observations import PLANNING_RULES, Match, get_planning_model
from mbrl_ref.tables.experience import Pair
from mbrl_ref.tables.transition import Transition

MAX_TESTED_PAIRS = 16
"""This many pairs get individual tests. With more pairs, only some steps are examined, to keep the cost linear."""
RECENT_STEPS, STALE_STEPS = 20, 100
MAX_VARIETY_BOUND = 0.4
"""Leaves room for rules whose picks within a step are not independent, such as round-robin."""

Probabilities = Mapping[Pair, float]
PickEvent = tuple[object, Pair, bool]
"""The key of a test, the pair that it is about, and whether that pair was picked."""


class PickTest:
    def __init__(self, starvation: EProcess[str] | None = None) -> None:
        self.starvation: EProcess[str] = EProcess(one_sided=True) if starvation is None else starvation
        self.log_likelihoods: dict[str, float] = dict.fromkeys(PLANNING_RULES, 0.0)
        self.pick_count = 0
        """The number of picks in `log_likelihoods`."""
        self._rule_tests: dict[str, EProcess[object]] = {rule: EProcess() for rule in PLANNING_RULES}
        self.start_run()

    def start_run(self) -> None:
        self._visits: Counter[Pair] = Counter()  # In order of first visit.
        self._last_visits: dict[Pair, int] = {}
        self._step_count = self._last_examined_step = 0
        self._groups: dict[str, list[Pair]] = {}
        # Each pick since the last examined step, and whether its pair had just been taken. None if unknown.
        self._recent_picks: set[tuple[Pair, bool]] | None = set()
        self._previous_pick: Pair | None = None

    def add_step(self, real: Transition, matches: Sequence[Match] | None) -> None:
        """Add a real step with all branches that explain it, or with None if they were not enumerated."""
        latest = real.state, real.action
        self._step_count += 1
        self._visits[latest] += 1
        self._last_visits[latest] = self._step_count
        if matches is None:
            self._recent_picks = None
            return
        if self._recent_picks is not None:
            self._recent_picks.update((pair, pair == latest) for match in matches for pair in match.picks)
        if matches[0].picks and (self._step_count - self._last_examined_step) * MAX_TESTED_PAIRS >= len(
            self._visits
        ):
            probabilities = _compute_pick_probabilities(matches[0].agent)
            rules = probabilities.values()
            bounds = {
                pair: MIN_PROBABILITY_RATIO * min([rule[pair] for rule in rules]) for pair in self._visits
            }
            if self._recent_picks is not None:
                self._test_starvation(latest, bounds, self._recent_picks)
            self._test_variety(real.state, bounds, matches)
            self._test_rules(probabilities, matches, latest)
            self._recent_picks, self._last_examined_step, self._groups = (
                set(),
                self._step_count,
                self._list_groups(),
            )
        if len(matches) == 1 and matches[0].picks:
            self._previous_pick = matches[0].picks[-1]

    def find_rejected_rules(self, significance: float) -> set[str]:
        """Return the named rules that do not fit. The true rule is among them with probability ≤ `significance`."""
        mixture = _log_sum_exp(list(self.log_likelihoods.values())) - math.log(len(PLANNING_RULES))
        return {
            rule
            for rule, log_likelihood in self.log_likelihoods.items()
            if mixture - log_likelihood > math.log(2 / significance)
            or self._rule_tests[rule].find_rejection(significance / 2)
        }

    def describe_rejection(self, rejection: Rejection[str]) -> str:
        return (
            f"Every value is possible, but planning starves some pairs: it picked {rejection.key}\n"
            f"in {rejection.hits} of {rejection.trials} samples, where a tenth of the smallest probability under the "
            f"named rules gives {rejection.expected_hits:.0f}."
        )

    def _list_groups(self) -> dict[str, list[Pair]]:
        """Return the groups of pairs that a faulty rule is likely to starve."""
        pairs, now, last_visits = list(self._visits), self._step_count, self._last_visits
        half, median_visits = (len(pairs) + 1) // 2, statistics.median_low(self._visits.values())
        # A round-robin rule cannot reach new pairs while they arrive as fast as it picks.
        is_steady = now >= 4 * len(pairs)
        return {
            f"a pair not taken for {STALE_STEPS} steps": [
                pair for pair in pairs if now - last_visits[pair] >= STALE_STEPS
            ],
            "a pair taken seldom, and not recently": [
                pair
                for pair in pairs
                if self._visits[pair] <= median_visits and now - last_visits[pair] >= RECENT_STEPS
            ],
            "one of the older half of the pairs": pairs[:half],
            "one of the newer half of the pairs": pairs[-half:] if is_steady else [],
        }

    def _test_starvation(self, latest: Pair, bounds: Probabilities, picks: set[tuple[Pair, bool]]) -> None:
        interval = self._step_count - self._last_examined_step
        revisited = {pair for pair, was_latest in picks if not was_latest}

        def compute_interval_bound(group: Iterable[Pair]) -> float:
            """While a pair is not taken its probability only falls, so its bound held on each step of the interval."""
            bound = sum(
                [bounds[pair] for pair in group if self._last_visits[pair] <= self._last_examined_step]
            )
            return 1 - (1 - bound) ** interval

        for name, group in self._groups.items():
            self._add_bound(name, compute_interval_bound(group), not revisited.isdisjoint(group))
        bound = max(sum(bounds.values()) - bounds[latest], compute_interval_bound(bounds))
        self._add_bound("a pair other than the one just taken", bound, bool(revisited))
        for pair in islice(self._visits, MAX_TESTED_PAIRS):
            self._add_bound(
                f"({pair[0]},{pair[1]})", bounds[pair], pair in revisited or (pair, True) in picks
            )

    def _test_variety(self, real_state: int, bounds: Probabilities, matches: Sequence[Match]) -> None:
        """Whatever a step's earlier picks were, each pair keeps its lower bound for the next."""
        pick_count = len(matches[0].picks)

        def add_bound(name: str, bound: float, trial_count: int, hit: bool) -> None:
            self._add_bound(name, min(1 - (1 - bound) ** trial_count, MAX_VARIETY_BOUND), hit)

        add_bound(
            "a state other than the one just left",
            sum([bound for pair, bound in bounds.items() if pair[0] != real_state]),
            pick_count,
            any(pick[0] != real_state for match in matches for pick in match.picks),
        )
        for index, name in enumerate(("states", "actions")):
            sums: defaultdict[int, float] = defaultdict(float)
            for pair, bound in bounds.items():
                sums[pair[index]] += bound
            is_varied = any(len({pick[index] for pick in match.picks}) > 1 for match in matches)
            bound = sum(sums.values()) - max(sums.values())
            add_bound(f"two different {name} in one step", bound, pick_count - 1, is_varied)

    def _add_bound(self, name: str, bound: float, hit: bool) -> None:
        if bound > 0:
            # A lower bound stays valid when it is rounded down, and equal trials are then counted together.
            self.starvation.add_trial(name, 2 ** (math.floor(8 * math.log2(bound)) / 8), hit)

    def _test_rules(
        self, probabilities: Mapping[str, Probabilities], matches: Sequence[Match], latest: Pair
    ) -> None:
        self.pick_count += len(matches[0].picks)
        draw_logs = [
            sum([math.log(draw.probabilities[draw.drawn_index]) for draw in match.draws]) for match in matches
        ]
        events = [self._list_events(match.picks, latest) for match in matches]
        for rule, distribution in probabilities.items():
            self.log_likelihoods[rule] += _log_sum_exp(
                [
                    draw_log + sum([math.log(distribution[pair]) for pair in match.picks])
                    for match, draw_log in zip(matches, draw_logs, strict=True)
                ]
            )
            process = self._rule_tests[rule]
            if len(events) == 1:
                for key, pair, hit in events[0]:
                    process.add_trial(key, distribution[pair], hit)
            else:
                process.add_alternatives([_group_trials(explanation, distribution) for explanation in events])

    def _list_events(self, picks: Sequence[Pair], latest: Pair) -> list[PickEvent]:
        tested = [*((pair, pair) for pair in islice(self._visits, 4)), ("latest", latest)]
        return [
            (key, pair, pick == pair)
            for previous, pick in zip([self._previous_pick, *picks], picks, strict=False)
            for key, pair in (*tested, ("repeat", previous))
            if pair is not None
        ]


def _compute_pick_probabilities(agent: Agent) -> dict[str, Probabilities]:
    model = get_planning_model(agent)
    actions = {state: model.actions(state) for state in model.states()}
    pairs = [(state, action) for state in actions for action in actions[state]]
    probabilities: dict[str, Probabilities] = {}
    for rule in PLANNING_RULES:
        if (get_weight := planning_rules.PAIR_WEIGHTS[rule]) is not None:
            weights = [float(get_weight(model, *pair)) for pair in pairs]
        else:
            weights = [1 / len(actions[state]) for state, _ in pairs]
        total = sum(weights)
        probabilities[rule] = {pair: weight / total for pair, weight in zip(pairs, weights, strict=True)}
    return probabilities


def _group_trials(events: Sequence[PickEvent], probabilities: Probabilities) -> dict[object, list[Trial]]:
    trials: defaultdict[object, list[Trial]] = defaultdict(list)
    for key, pair, hit in events:
        trials[key].append((probabilities[pair], hit))
    return trials


def _log_sum_exp(logs: Sequence[float]) -> float:
    largest = max(logs)
    return largest + math.log(sum([math.exp(log - largest) for log in logs]))
