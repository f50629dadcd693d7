"""Chooses which runs of an observed program to judge, and keeps one result for each algorithm."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import attrs

from mbrl_ref.oracle.binding.observed import ObservedRun
from mbrl_ref.oracle.execution.observation import Observation
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.reporting.builder import build_report
from mbrl_ref.oracle.reporting.report import Report
from mbrl_ref.oracle.suites.program.hyperparameters import (
    choose_backup_values,
    create_constant,
    get_variable,
    list_named_values,
)
from mbrl_ref.oracle.suites.program.interpretation import (
    Interpretation,
    find_claim,
    list_algorithms,
    list_interpretations,
)
from mbrl_ref.oracle.suites.program.learning import MAX_CHECKED_RUNS, find_best_replay
from mbrl_ref.oracle.suites.program.session import ProgramSession

COUNT_NAME = re.compile(r"(steps|iterations|updates|simulations)$", re.IGNORECASE)
SEVERITY = ("conforms", "departs", "inconclusive", "fails")


def check_observation(observation: Observation, claim: str | None, options: Options) -> list[Report]:
    """Return the worst report of each algorithm that the program ran. Q-learning counts only if nothing plans.

    Args:
        observation: What the program did.
        claim: The algorithm that the user named, if any.
        options: The allowed departures and required readings.
    """
    runs = [run for run in observation.runs if is_planning(run) or _claims_planning(run, observation, claim)]
    if claim == "q-learning" or not runs:
        runs = [run for run in observation.runs if not is_planning(run)] or runs
    if claim is not None:
        runs = [run for run in runs if find_claim(run) == claim] or runs
    reports: dict[Hashable, Report] = {}
    for run in sorted(runs, key=lambda run: -len(run.states))[:MAX_CHECKED_RUNS]:
        key = _get_configuration(run)
        is_open = key not in reports or reports[key].verdict == "inconclusive"
        if is_open and (report := _check_run(run, observation, claim, options)) is not None:
            reports[key] = report
    by_severity = sorted(reports.values(), key=lambda report: SEVERITY.index(report.verdict))
    worst = {report.algorithm: report for report in by_severity}
    return [worst[algorithm] for algorithm in sorted(worst, key=str)]


def is_planning(run: ObservedRun) -> bool:
    """Return whether any step backs up another pair than its own, or several."""
    return any(
        len(writes) > 1 or any(tuple(write[:2]) != pair for write in writes)
        for writes, pair in zip(run.writes, zip(run.states, run.actions, strict=True), strict=True)
    )


def _claims_planning(run: ObservedRun, observation: Observation, claim: str | None) -> bool:
    """Return whether `run` is meant to plan. One with a K of 0 is a baseline."""
    counts = list_named_values(run, "planning_updates")
    is_named = claim not in (None, "q-learning") or find_claim(run) is not None
    if not counts:  # Its K may be 0 under another name.
        has_planned = any(
            is_planning(other) and other.owner_names == run.owner_names for other in observation.runs
        )
        has_zero_count = any(
            COUNT_NAME.search(source) and not value for source, value in run.constants.items()
        )
        return is_named and not has_planned and not has_zero_count
    has_explicit_count = any(re.search("plan|dyna", get_variable(count.source).lower()) for count in counts)
    return (is_named or has_explicit_count) and all(map(float, counts))


def _get_configuration(run: ObservedRun) -> Hashable:
    """Runs that differ only in K or α execute the same code."""
    switches = {
        source: bool(value)
        for source, value in run.constants.items()
        if re.search("plus|kappa|=", get_variable(source).lower())
    }
    extras = tuple(
        bool(float(value)) for name in ("kappa", "theta") for value in list_named_values(run, name)
    )
    sites = frozenset(write[3] for writes in run.writes for write in writes)
    return tuple(run.owner_names), sites, frozenset(switches.items()), extras


def _check_run(
    run: ObservedRun, observation: Observation, claim: str | None, options: Options
) -> Report | None:
    if (backup := choose_backup_values(run)) is None:
        return None
    algorithms: Sequence[Any] = (
        list_algorithms(run) if claim is None else ["dyna-q" if claim == "q-learning" else claim]
    )
    if not is_planning(run):
        algorithms = algorithms[:1]
    interpretations = (
        interpretation
        for algorithm in algorithms
        for interpretation in list_interpretations(run, algorithm, backup)
    )
    if claim == "q-learning" or not is_planning(run):
        must_plan = claim != "q-learning" and _claims_planning(run, observation, claim)
        interpretations = (_with_count(interpretation, must_plan) for interpretation in interpretations)
    if (replay := find_best_replay(interpretations, options)) is not None:
        owner = next(
            (name for name in run.owner_names if re.search("dyna|sweep|priorit", name.lower())),
            run.owner_names[0],
        )
        return attrs.evolve(
            build_report(ProgramSession(replay, observation, options).run_checks()), target=owner
        )
    return None


def _with_count(interpretation: Interpretation, must_plan: bool) -> Interpretation:
    """Return `interpretation` with a K above 0 if the code must plan, and otherwise with K = 0."""
    count = interpretation.hyperparameters["planning_updates"]
    if bool(float(count)) != must_plan:
        count = create_constant(interpretation.observed, str(int(must_plan)), must_plan)
    return attrs.evolve(
        interpretation, hyperparameters={**interpretation.hyperparameters, "planning_updates": count}
    )
