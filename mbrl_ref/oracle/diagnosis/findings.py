"""Turns the evidence against an agent into findings."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

import attrs

from mbrl_ref.formats.trace import Run, Settings
from mbrl_ref.oracle.diagnosis.mismatch import describe_mismatch
from mbrl_ref.oracle.instrumentation.q_recorder import LocatedWrite, LocatedWrites
from mbrl_ref.oracle.instrumentation.reference_tracer import Write
from mbrl_ref.oracle.replay.algorithm_specs import AlgorithmSpec
from mbrl_ref.oracle.replay.traces import Counterexample
from mbrl_ref.oracle.reporting.findings import Finding, Source, create_runtime_finding
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.oracle.reporting.lines import create_finding
from mbrl_ref.oracle.statistics.action_test import ActionViolation
from mbrl_ref.tables.transition import Transition

MAX_SHOWN_WRITES = 6
GUESS_NOTE = "These values cannot be right. No known bug explains them, so the line is a guess."


def attach_evidence(finding: Finding, settings: Settings, history: Iterable[Transition]) -> Finding:
    """Return `finding` with the hyperparameters and the trajectory that show it."""
    names = ("alpha", "gamma", "planning_updates", "theta", "kappa", "n_states", "n_actions")
    values = tuple((name, getattr(settings, name)) for name in names if getattr(settings, name) is not None)
    return attrs.evolve(finding, settings=values, history=tuple(history))


def create_statistical_finding(line: str, message: str, run: Run) -> Finding:
    return attach_evidence(
        attrs.evolve(create_finding(line, message), statistical=True), run.settings, run.history
    )


def create_action_finding(spec: AlgorithmSpec, violation: ActionViolation) -> Finding:
    finding = attrs.evolve(
        create_finding(spec.get_label("acting"), violation.message), statistical=violation.statistical
    )
    run = violation.run
    return attach_evidence(finding, run.settings, (*run.prelude, *run.history[: violation.step_count]))


def create_initial_q_finding(run: Run) -> Finding:
    table = run.first_table()
    value = float(table[table.nonzero()][0])
    message = f"The initial table holds {value:g}. The Leiden algorithms start from Q = 0."
    return attach_evidence(create_runtime_finding("initial-q", message, got=value), run.settings, ())


def create_counterexample_finding(
    line: str, counterexample: Counterexample, note: str = "", located_writes: LocatedWrites | None = None
) -> Finding:
    """Return a finding at `line`. With the last step's `located_writes`, it sets them beside the reference's."""
    mismatch = describe_mismatch(
        counterexample, [write.pair for write in located_writes.writes] if located_writes else ()
    )
    comparison, source, step = "", None, counterexample.replayers[0].stopped_at
    assert step is not None
    if located_writes is not None and mismatch.pair is not None:
        comparison, source = _compare_writes(mismatch.writes, located_writes.writes, step.tolerance)
        comparison += "\n\nThe first wrong value is written here. Its cause may lie earlier:" * bool(source)
        is_missing = len(located_writes.writes) < len(mismatch.writes)
        source = source or (located_writes.fallback_source if is_missing else None)
    run = counterexample.run
    k_note = f"In the last step it was given K = {step.k}." * (step.k != run.settings.planning_updates)
    message = "\n\n".join(
        filter(None, ["\n".join(filter(None, [mismatch.message, k_note, note])), comparison])
    )
    finding = attrs.evolve(
        create_finding(line, message), allowed=mismatch.allowed, got=mismatch.actual, source=source
    )
    return attach_evidence(finding, run.settings, (*run.prelude, *counterexample.history))


def create_guessed_finding(
    line: str, counterexample: Counterexample, note: str = "", located_writes: LocatedWrites | None = None
) -> Finding:
    """Return a finding whose `line` no mutation confirms."""
    finding = create_counterexample_finding(
        line, counterexample, f"{note}\n{GUESS_NOTE}".strip(), located_writes
    )
    return attrs.evolve(finding, is_guess=True)


def _compare_writes(
    expected_writes: Sequence[Write], actual_writes: Sequence[LocatedWrite], tolerance: float
) -> tuple[str, Source | None]:
    """Return a table of both, and the statement of the first write that differs, unless that write is missing."""
    rows, differences = [], []
    for number, (expected, actual) in enumerate(zip_longest(expected_writes, actual_writes), 1):
        if (
            expected is None
            or actual is None
            or expected.pair != actual.pair
            or abs(expected.value - actual.value) > tolerance
        ):
            differences.append((number, actual.source if actual else None))
        left = "nothing" if expected is None else _format_write(expected)
        right = "nothing" if actual is None else f"{_format_write(actual):<24}{actual.source.location}"
        rows.append(f"backup {number:<4}{left:<24}{right}")
    number, source = differences[0] if differences else (1, None)
    start = max(number - MAX_SHOWN_WRITES + 1, 0)
    header = f"{'last step':<11}{'the pseudocode':<24}your agent"
    return "\n".join([header, *rows[start : start + MAX_SHOWN_WRITES]]) if rows else "", source


def _format_write(write: Write | LocatedWrite) -> str:
    return f"Q({write.pair[0]},{write.pair[1]}) = {format_number(write.value)}"
