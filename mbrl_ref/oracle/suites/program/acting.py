"""Tests the actions of an observed run against its own Q, under each value that may be its ε."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import attrs
import numpy as np

from mbrl_ref.formats.protocol import Table
from mbrl_ref.formats.trace import Acted, Learned, Run
from mbrl_ref.oracle.errors import UndecidedCheck
from mbrl_ref.oracle.statistics.action_test import ActionTest, ActionViolation
from mbrl_ref.oracle.suites.agent.runner import list_best_actions
from mbrl_ref.oracle.suites.program.hyperparameters import Value, list_named_values, list_values
from mbrl_ref.oracle.suites.program.interpretation import Interpretation
from mbrl_ref.oracle.suites.program.learning import SIGNIFICANCE

MIN_INFORMATIVE_ACTIONS = 40
CONFIRMATION_SIGNIFICANCE = 1e-3
"""A known bug must fit the actions at this level."""


class ActingBug(NamedTuple):
    description: str
    change_table: Callable[[Table], Table]
    change_epsilon: Callable[[float], float]


ACTING_BUGS = (
    ActingBug("It takes the action of lowest value, not of highest.", np.negative, lambda epsilon: epsilon),
    ActingBug("It explores with probability 1 − ε.", np.asarray, lambda epsilon: 1 - epsilon),
    ActingBug("It never explores.", np.asarray, lambda _: 0.0),
    ActingBug("It always explores.", np.asarray, lambda _: 1.0),
)


class ActingResult(NamedTuple):
    test: ActionTest
    epsilon: Value
    violation: ActionViolation | None = None
    bug: str = ""


def check_actions(interpretation: Interpretation, required_readings: Mapping[str, str]) -> ActingResult:
    """Return the ε that fits the actions, or the known bug that fits them if none does.

    Raises:
        UndecidedCheck: Neither fits, or Q seldom preferred one action.
    """
    observed, run = interpretation.observed, interpretation.cases[-1].run
    followed = list_named_values(observed, "epsilon")
    local = list_named_values(
        attrs.evolve(observed, variables={}, constants=observed.acting_constants), "epsilon"
    )[:1]
    # The acting function's own variable decides, unless it is the first value of a schedule.
    is_shadowed = local and all(float(local[0]) not in value.values for value in followed)
    named = [
        value
        for value in ([*local, *followed] if is_shadowed else followed)
        if ((value.values >= 0) & (value.values <= 1)).all()
    ]
    # Some authors write the probability of the greedy action.
    complements = [
        Value(f":1 - {value}", 1 - value.values)
        for value in named
        if value.is_constant and 0.5 < float(value) < 1
    ]
    literals = [value for value in list_values(observed, "epsilon") if float(value) <= 0.5]
    violations = []
    for epsilon in [*named, *complements] or literals:
        test = ActionTest(required_readings)
        violations.append(violation := test.add_runs([_add_actions(run, epsilon)], SIGNIFICANCE))
        if violation is None and test.informative_action_count < MIN_INFORMATIVE_ACTIONS:
            raise UndecidedCheck(
                "its Q seldom preferred one action to another", "Let it train for more episodes."
            )
        if violation is None:
            return ActingResult(test, epsilon)
    for epsilon, violation in zip(named[:1] or literals, violations, strict=False):
        for bug in ACTING_BUGS if named else ACTING_BUGS[:1]:
            test = ActionTest({})
            if (
                test.add_runs([_add_actions(run, epsilon, bug)], CONFIRMATION_SIGNIFICANCE) is None
                and test.informative_action_count >= MIN_INFORMATIVE_ACTIONS // 2
            ):
                return ActingResult(test, epsilon, violation, bug.description)
    cause = (
        f"its actions fit neither ε = {named[0]} nor a known bug" if named else "no value in scope is its ε"
    )
    raise UndecidedCheck(cause, "Keep the probability of a random action in a variable named epsilon.")


def _add_actions(run: Run, epsilon: Value, bug: ActingBug | None = None) -> Run:
    """An action may have been chosen before the last step was learned, so it counts only if that made no difference."""
    events: list[Learned | Acted] = []
    previous = table = run.first_table()
    for event in run.learned:
        state, value = event.step.state, epsilon.values.item(event.line)
        if list_best_actions(previous[state]) == list_best_actions(table[state]):
            events.append(Acted(state, event.step.action, bug.change_epsilon(value) if bug else value))
        previous, table = table, np.asarray(event.q)
        events.append(attrs.evolve(event, q=bug.change_table(table)) if bug else event)
    return attrs.evolve(run, q=bug.change_table(run.first_table()) if bug else run.q, events=tuple(events))
