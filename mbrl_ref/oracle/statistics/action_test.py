"""Tests a candidate's actions against the Q table that it reported."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple, cast, get_args

import attrs

from mbrl_ref.algorithms.epsilon_greedy import EpsilonGreedy
from mbrl_ref.algorithms.inputs import Exploration, Ties
from mbrl_ref.formats.protocol import Table
from mbrl_ref.formats.trace import Acted, Learned, Run
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.oracle.reporting.report import OTHER
from mbrl_ref.oracle.statistics.e_process import EProcess, Rejection
from mbrl_ref.oracle.tolerance import compute_tolerance
from mbrl_ref.tables.branching import outcomes

MIN_TIED_ACTIONS = 100
"""With fewer tied actions than this, a tie rule without a name cannot be excluded."""


class ActionContext(NamedTuple):
    epsilon: float
    n_actions: int
    greedy_actions: tuple[int, ...]


type ActionCounts = Counter[tuple[ActionContext, int | None, int]]
"""By context, previous action in that context, and action."""


@attrs.frozen
class ActionViolation:
    """A fault in acting, with the run and the number of real steps that show it."""

    run: Run
    step_count: int
    message: str
    statistical: bool = True


class ActionTest:
    """Accumulates the evidence on a candidate's rules for exploration and ties."""

    def __init__(self, required_readings: Mapping[str, str]) -> None:
        self._required_ties = required_readings.get("ties")
        self._explorations: list[Exploration] = [
            rule for rule in get_args(Exploration) if required_readings.get("exploration", rule) == rule
        ]
        self._tie_rules: list[Ties] = list(get_args(Ties))
        self.tied_action_count = 0
        self.informative_action_count = 0
        """The number of actions in states where another action would have been wrong, or less likely."""

    def get_readings(self) -> dict[str, list[str]]:
        """Return the rules that fit all actions so far."""
        if not self.informative_action_count:
            return {}
        is_open = not self._tie_rules or self.tied_action_count < MIN_TIED_ACTIONS
        readings: dict[str, list[str]] = {
            "ties": [*self._tie_rules, *[OTHER] * is_open],
            "exploration": [*self._explorations],
        }
        if self._required_ties is not None and not self.tied_action_count:
            del readings["ties"]
        return readings

    def add_runs(self, runs: Iterable[Run], significance: float) -> ActionViolation | None:
        """Test the pooled actions of `runs`. `significance` is spent once on exploration, and once on ties."""
        counts: ActionCounts = Counter()
        for run in runs:
            if (violation := self._count_actions(run, counts)) is not None:
                return violation
        untied = Counter({key: count for key, count in counts.items() if len(key[0].greedy_actions) == 1})
        rejections = {
            rule: _find_rejection(untied, "first", rule, significance) for rule in self._explorations
        }
        if all(rejections.values()):
            rejection = next(filter(None, rejections.values()))
            epsilon, event = rejection.key
            message = (
                f"With ε = {format_number(epsilon)} it took {event} in {rejection.hits} of {rejection.trials} tries, "
                f"where ε-greedy gives {rejection.expected_hits:.0f}."
            )
            return ActionViolation(run, len(run.history), message)
        self._explorations = [rule for rule, rejection in rejections.items() if rejection is None]
        # Correct agents combine ties and exploration in different ways, so ties are named from ε = 0 alone.
        greedy = Counter({key: count for key, count in counts.items() if not key[0].epsilon})
        self.tied_action_count += sum(
            count for key, count in greedy.items() if len(key[0].greedy_actions) > 1
        )
        self._tie_rules = [
            rule
            for rule in self._tie_rules
            if _find_rejection(greedy, rule, "all-actions", significance) is None
        ]
        if self._required_ties not in [*self._tie_rules, OTHER, None]:
            self._tie_rules, actual = list(get_args(Ties)), " or ".join(self._tie_rules or [OTHER])
            message = f"It breaks ties by the rule {actual}, but {self._required_ties} is required."
            return ActionViolation(run, len(run.history), message)
        return None

    def _count_actions(self, run: Run, counts: ActionCounts) -> ActionViolation | None:
        table: Table | None = run.first_table()
        greedy_actions: dict[int, tuple[tuple[int, ...], tuple[int, ...]]] = {}
        previous_actions: dict[ActionContext, int] = {}
        step_count = 0
        for event in run.events:
            if isinstance(event, Learned):
                table, greedy_actions, step_count = event.q, {}, step_count + 1
            elif table is not None and event.epsilon is not None:
                actions = list(
                    range(run.settings.n_actions) if run.available is None else run.available[event.state]
                )
                if run.available is not None:
                    event = attrs.evolve(event, action=actions.index(event.action))
                if event.state not in greedy_actions:
                    greedy_actions[event.state] = _find_greedy_actions(table[event.state, actions].tolist())
                exact, approximate = greedy_actions[event.state]
                if event.epsilon == 0 and event.action not in approximate:
                    message = _describe_non_greedy_action(
                        event, table[event.state, actions].tolist(), approximate
                    )
                    return ActionViolation(run, step_count, message, statistical=False)
                if exact == approximate:
                    context = ActionContext(cast(float, event.epsilon), len(actions), exact)
                    counts[context, previous_actions.get(context), event.action] += 1
                    previous_actions[context] = event.action
                    self.informative_action_count += len(exact) == 1 or (
                        not event.epsilon and len(exact) < context.n_actions
                    )
        return None


def _find_greedy_actions(row: list[float]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the actions with the highest value, and those within rounding distance of it."""
    bounds = max(row), max(row) - compute_tolerance(max(map(abs, row)))
    exact, approximate = (
        tuple(action for action, value in enumerate(row) if value >= bound) for bound in bounds
    )
    return exact, approximate


def _describe_non_greedy_action(event: Acted, row: list[float], greedy_actions: tuple[int, ...]) -> str:
    return (
        f"With ε = 0 it took action {event.action} in state {event.state}, where its own Q is "
        f"[{', '.join(map(format_number, row))}].\nOnly action {' or '.join(map(str, greedy_actions))} is greedy."
    )


@cache
def _compute_distribution(context: ActionContext, ties: Ties, exploration: Exploration) -> dict[int, float]:
    policy = EpsilonGreedy(context.epsilon, ties=ties, exploration=exploration)
    return outcomes(
        lambda chance: policy.choose(tuple(range(context.n_actions)), context.greedy_actions, chance)
    )


def _find_rejection(
    counts: ActionCounts, ties: Ties, exploration: Exploration, significance: float
) -> Rejection[tuple[float, str]] | None:
    process: EProcess[tuple[float, str]] = EProcess()
    for (context, previous_action, action), count in counts.items():
        probabilities = _compute_distribution(context, ties, exploration)
        epsilon = float(f"{context.epsilon:.1g}")  # The values of a schedule share tests.
        events = {
            "the greedy action": context.greedy_actions[0],
            "the same action as before": previous_action,
        }
        events |= {f"action {index}": index for index in range(context.n_actions)}
        for name, event_action in events.items():
            if event_action is not None:
                probability = min(probabilities.get(event_action, 0.0), 1.0)
                process.add_trial((epsilon, name), probability, action == event_action, count)
    return process.find_rejection(significance)
