"""The suite of a search. A check tests the values if the search reports them, and otherwise its choice of action."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from mbrl_ref.oracle.errors import ExcludedCheck, SkipCheck
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.reporting.lines import create_finding
from mbrl_ref.oracle.reporting.report import OTHER
from mbrl_ref.oracle.suites.search import action_choices, values, visits
from mbrl_ref.oracle.suites.search.action_choices import ActionChoiceProbe
from mbrl_ref.oracle.suites.search.session import SearchSession
from mbrl_ref.oracle.suites.search.values import ValueProbe
from mbrl_ref.oracle.suites.session import CheckSpec, Suite

READING_LINES = {
    "untried_first": "MC.1a",
    "root_simulation": "MC.0",
    "final_action": "MC.5",
    "rollout_depth": "MC.3",
    "bonus_for_endings": "MC.1a",
}

SearchProbeGenerator = Callable[[SearchSession], Iterable[ValueProbe | ActionChoiceProbe]]


def _check_probes(generate_probes: SearchProbeGenerator, session: SearchSession) -> Finding | None:
    """Probes outside the search's scope are left out. An undecided one makes the whole check undecided."""
    skip_reason, undecided_reason, has_passed = None, None, False
    for probe in generate_probes(session):
        search_count = len(session.searches)
        try:
            if (finding := probe.run(session)) is not None:
                return finding
            has_passed = True
        except SkipCheck as reason:
            skip_reason = reason
            if isinstance(probe, ActionChoiceProbe) and len(session.searches) > search_count:
                undecided_reason = reason
    if undecided_reason is not None:
        raise undecided_reason
    if skip_reason is not None and not has_passed:
        raise skip_reason
    return None


def _check_values_and_choices(
    generate_values: SearchProbeGenerator, generate_choices: SearchProbeGenerator, session: SearchSession
) -> Finding | None:
    if not any(result.values for _, result in session.searches):
        if not session.has_passed("recommendation"):
            raise SkipCheck(
                "the search reports no values, and does not reliably choose the better of two rewards",
                "Let its adapter return `values` too.",
            )
        return _check_probes(generate_choices, session)
    finding = _check_probes(generate_values, session)
    if finding is None and session.has_passed("recommendation") and session.root_cause is None:
        with suppress(SkipCheck):  # Right values at the root do not show that the search acts on them.
            return _check_probes(generate_choices, session)
    return finding


def _check_exploration(session: SearchSession) -> Finding | None:
    _require_tree_policy(session)
    return visits.check_exploration(session)


def _check_decisions(session: SearchSession) -> Finding | None:
    _require_tree_policy(session)
    if session.capabilities.has_fixed_exploration and session.options.tree_policy == "epsilon-greedy":
        raise SkipCheck(
            "with a hard-coded ε, the search may need more simulations", "Let its adapter take `epsilon`."
        )
    return _check_probes(action_choices.generate_decision_probes, session)


def _require_tree_policy(session: SearchSession) -> None:
    if session.options.tree_policy is None:
        raise ExcludedCheck("no tree policy was declared")


def _check_readings(session: SearchSession) -> Finding | None:
    if (finding := visits.find_dominated_action(session)) is not None:
        return finding
    readings = session.readings
    for name, value in session.required_readings.items():
        if name in readings and value not in readings[name]:
            actual = " or ".join(readings[name] or [OTHER])
            return create_finding(
                READING_LINES[name], f"It behaves as {name}={actual}, but {value} is required."
            )
    if not readings or not session.required_readings.keys() <= readings.keys():
        raise ExcludedCheck("the readings can be distinguished only with values and visits")
    return None


def _create_check(
    name: str,
    description: str,
    label: str | None,
    generate_probes: SearchProbeGenerator,
    generate_choices: SearchProbeGenerator | None = None,
) -> CheckSpec[SearchSession]:
    run = (
        partial(_check_probes, generate_probes)
        if generate_choices is None
        else partial(_check_values_and_choices, generate_probes, generate_choices)
    )
    return CheckSpec(name, description, [label] if label else [], run)


SEARCH_SUITE = Suite(
    [
        _create_check("one-step", "one-step problems", "MC.4", values.generate_one_step_probes),
        _create_check("recommendation", "", "MC.5", action_choices.generate_recommendation_probes),
        _create_check(
            "every-action", "that every action is tried", "MC.2", action_choices.generate_expansion_probes
        ),
        CheckSpec("simulations", "", ["MC.0"], visits.check_simulation_count),
        _create_check(
            "backup", "", "MC.4", values.generate_backup_probes, action_choices.generate_backup_probes
        ),
        _create_check(
            "rollout", "", "MC.3", values.generate_rollout_probes, action_choices.generate_rollout_probes
        ),
        _create_check(
            "discounting",
            "",
            "MC.4",
            values.generate_discounting_probes,
            action_choices.generate_discounting_probes,
        ),
        _create_check(
            "horizon", "", "MC.3", values.generate_horizon_probes, action_choices.generate_horizon_probes
        ),
        _create_check("episode-ends", "the ends of episodes", "MC.1", values.generate_episode_end_probes),
        _create_check(
            "rollout-policy", "the rollout's actions", "MC.3", lambda _: [values.RolloutPolicyProbe()]
        ),
        _create_check(
            "fresh-outcomes",
            "fresh draws of outcomes",
            "MC.2",
            values.generate_outcome_probes,
            action_choices.generate_outcome_probes,
        ),
        _create_check("generated", "random problems", None, values.generate_random_probes),
        _create_check(
            "available-actions", "states that lack some actions", None, values.generate_restricted_probes
        ),
        CheckSpec("exploration", "", ["MC.1"], _check_exploration),
        CheckSpec("decisions", "decisions that need a tree", ["MC.2"], _check_decisions),
        CheckSpec("readings", "which readings it follows", (), _check_readings),
    ],
    SearchSession,
)
