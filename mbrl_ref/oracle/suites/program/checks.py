"""Observes a whole program, and says what was missing if it cannot be judged."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import attrs

from mbrl_ref.oracle.errors import SetupError
from mbrl_ref.oracle.execution.observation import Observation, observe_program
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.reporting.findings import LineStatus, UnverifiedLines
from mbrl_ref.oracle.reporting.report import Report
from mbrl_ref.oracle.suites.program.interpretation import find_claim
from mbrl_ref.oracle.suites.program.runs import check_observation, is_planning
from mbrl_ref.oracle.suites.registry import AGENT_SUITES
from mbrl_ref.oracle.suites.session import list_labels


def check_program(
    path: Path,
    name: str | None,
    algorithm: str | None,
    options: Options,
    progress: Callable[[int], object] | None,
) -> list[Report]:
    """Run a script or a notebook, and return a report for each algorithm that it trains.

    Args:
        path: The program.
        name: Judge only the runs of this class or function.
        algorithm: What it implements, if its names do not say.
        options: As for any check.
        progress: Called periodically with the number of steps so far.

    Raises:
        SetupError: No run was observed.
    """
    observe = partial(observe_program, path, options, progress)
    if (observation := observe()).has_denied_write:  # It may have built the path from `__file__`.
        observe = partial(observe, uses_scratch_paths=True)
        observation = observe()
    # A shortened loop may have broken what follows it, or left an agent that never ends its evaluation.
    is_incomplete = observation.errors or not observation.has_finished
    if is_incomplete and observation.has_shortened_loop and not any(map(is_planning, observation.runs)):
        observation = observe(shortens_loops=False)
    runs = [run for run in observation.runs if name is None or name in run.owner_names]
    reports = check_observation(observation._replace(runs=runs), algorithm, options)
    if not reports or (observation.errors and algorithm is None and not any(map(is_planning, runs))):
        raise SetupError(_describe_missing_run(path, observation))
    notes = (
        []
        if observation.has_finished
        else ["The program was stopped before its end. Raise --timeout to see more."]
    )
    if observation.errors and not observation.has_shortened_loop:
        notes.append(f"Part of the program did not run: {observation.errors[0]}")
    may_plan = (
        not observation.has_finished
        or observation.errors
        or "dyna" in path.stem.lower()
        or any(map(find_claim, runs))
    )
    if may_plan if algorithm is None else algorithm != "q-learning":
        reports = [_require_planning(report) for report in reports]
    if algorithm is None and name is None and (observation.errors or not observation.has_finished):
        judged = {report.algorithm for report in reports}
        reports += [
            _create_unobserved_report(other)
            for other in observation.mentioned_algorithms
            if other not in judged
        ]
    return [
        attrs.evolve(
            report,
            target=path.name + f":{report.target}" * (report.target != "<module>"),
            notes=(*report.notes, *notes),
        )
        for report in reports
    ]


def _create_unobserved_report(algorithm: str) -> Report:
    unverified = UnverifiedLines(
        tuple(list_labels(AGENT_SUITES[algorithm]().checks)),
        "its code mentions that algorithm, and it ended before any run of it",
        "Raise --timeout, or name the algorithm to check with --algorithm.",
    )
    lines: tuple[tuple[str, LineStatus], ...] = tuple((line, "untold") for line in unverified.lines)
    return Report(target="<module>", algorithm=algorithm, unverified=(unverified,), lines=lines)


def _require_planning(report: Report) -> Report:
    """Q-learning may be only the baseline of a program that is meant to plan."""
    if report.algorithm != "q-learning" or not report:
        return report
    unverified = UnverifiedLines(
        ("A2.7", "A2.8", "A2.9", "A2.10", "A2.11"),
        "no run that plans was observed",
        "Run it with K above 0, or pass --algorithm q-learning.",
    )
    return attrs.evolve(
        report,
        algorithm="dyna-q",
        unverified=(unverified,),
        lines=(*report.lines, *((line, "untold") for line in unverified.lines)),
    )


def _describe_missing_run(path: Path, observation: Observation) -> str:
    if observation.errors:
        return f"Running {path.name} failed: {observation.errors[0]}"
    if not observation.step_count and observation.has_finished:
        return f"Running {path.name} made no environment step. If another script trains its agent, check that script."
    if not observation.step_count:
        return f"Running {path.name} made no environment step within the timeout. If it is only slow, raise --timeout."
    if not observation.table_names:
        return (
            f"Running {path.name} made environment steps, but assigned to no entry of an array, a list or a dict. "
            "Q must be one of those."
        )
    return (
        f"Running {path.name} made environment steps and wrote to {', '.join(observation.table_names[:3])}, but those "
        "writes did not follow a trajectory. Take each step in one statement, such as "
        "`next_state, reward, done = env.step(action)`, or train for more steps."
    )
