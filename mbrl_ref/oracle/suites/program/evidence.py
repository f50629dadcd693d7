"""Describes the first wrong write of an observed run, in its author's own states and actions."""

from collections.abc import Sequence
from itertools import zip_longest

import attrs

from mbrl_ref.oracle.diagnosis.mismatch import describe_mismatch
from mbrl_ref.oracle.instrumentation.reference_tracer import Write
from mbrl_ref.oracle.replay.traces import Counterexample
from mbrl_ref.oracle.reporting.findings import Finding, Source
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.oracle.reporting.lines import create_finding
from mbrl_ref.oracle.suites.program.interpretation import Interpretation
from mbrl_ref.tables.experience import Pair


def create_write_finding(
    line: str, interpretation: Interpretation, counterexample: Counterexample, sources: Sequence[Source]
) -> Finding:
    """Return a finding at `line` with the failing step, and the steps that gave the wrong pair its outcomes."""
    step = counterexample.replayers[0].stopped_at
    assert step is not None
    index = step.event.line
    message, pair, site = _describe_first_difference(interpretation, counterexample)
    outcomes = {
        earlier: number
        for number, earlier in enumerate(interpretation.history[:index])
        if (earlier.state, earlier.action) == pair and earlier != step.event.step
    }
    indexes = [*sorted(outcomes.values())[-3:], index]
    return attach_steps(
        attrs.evolve(create_finding(line, message), source=None if site is None else sources[site]),
        interpretation,
        indexes,
    )


def attach_steps(finding: Finding, interpretation: Interpretation, indexes: Sequence[int]) -> Finding:
    states, actions = interpretation.observed.state_labels, interpretation.observed.action_labels
    history = tuple(interpretation.history[index] for index in indexes)
    texts = tuple(
        f"step {index + 1:<5} state {states[step.state]}, action {actions[step.action]} -> "
        f"state {states[step.next_state]}, reward {format_number(step.reward)}{', terminal' * step.terminal}"
        for index, step in zip(indexes, history, strict=True)
    )
    settings = interpretation.cases[-1].run.settings
    names = ("alpha", "gamma", *interpretation.hyperparameters)
    return attrs.evolve(
        finding,
        settings=tuple((name, getattr(settings, name)) for name in names),
        history=history,
        observed_steps=texts,
    )


def _describe_first_difference(
    interpretation: Interpretation, counterexample: Counterexample
) -> tuple[str, Pair | None, int | None]:
    """Return the message, the pair that it is about, and the site of the write to show."""
    observed, replayer = interpretation.observed, counterexample.replayers[0]
    step = replayer.stopped_at
    assert step is not None
    writes = observed.writes[step.event.line]

    def format_entry(pair: Pair) -> str:
        return f"Q[{observed.state_labels[pair[0]]}, {observed.action_labels[pair[1]]}]"

    def format_write(write: Write) -> str:
        return format_number(write.value) + f" = {write.arithmetic}" * bool(write.arithmetic)

    if not replayer.hypothesis.spec.has_queue:
        if len(writes) != step.k + 1:
            count = f"{len(writes)} backup{'s' * (len(writes) != 1)}"
            message = f"The last step made {count}. The pseudocode makes 1 real and {step.k} simulated."
            return message, None, None
        taken = {(real.state, real.action) for real in interpretation.history[: step.event.line + 1]}
        for state, action, _, site in () if replayer.hypothesis.spec.has_placeholders else writes:
            if (state, action) not in taken:
                return (
                    f"The last step backed up {format_entry((state, action))}, which was never taken.",
                    None,
                    site,
                )
    q, values, changes = replayer.possible_states[0][0].q, dict[Pair, float](), []
    for state, action, value, site in writes:
        if value != values.get((state, action), q.get(state, action)):
            changes.append(((state, action), value, site))
        values[state, action] = value
    # A queue determines the picks, so the reference is not held to those of the program.
    for expected_step in step, attrs.evolve(step, writes=None):
        replayers = [attrs.evolve(replayer, stopped_at=attrs.evolve(expected_step, is_enumerable=False))]
        if (
            mismatch := describe_mismatch(
                Counterexample(counterexample.run, replayers), [change[0] for change in changes]
            )
        ).pair:
            break
    for expected, change in zip_longest(mismatch.writes, changes):
        if change is None:
            sites = (write[3] for write in writes if tuple(write[:2]) == expected.pair)
            entry, old_value = format_entry(expected.pair), format_number(q.get(*expected.pair))
            return (
                f"{entry} should be {format_write(expected)}, but is {old_value}",
                expected.pair,
                next(sites, None),
            )
        pair, value, site = change
        actual = f"The last step set {format_entry(pair)} to {format_number(value)}"
        if expected is None:
            return f"{actual}, where the pseudocode leaves it unchanged.", pair, site
        if expected.pair != pair:
            is_missed = any(tuple(write[:2]) == expected.pair for write in writes)
            site = (
                next(write[3] for write in writes if tuple(write[:2]) == expected.pair) if is_missed else site
            )
            return (
                f"{actual}. The pseudocode first sets {format_entry(expected.pair)} to {format_write(expected)}.",
                expected.pair,
                site,
            )
        if abs(expected.value - value) > step.tolerance:
            return (
                f"{format_entry(pair)} should be {format_write(expected)}, but is {format_number(value)}",
                pair,
                site,
            )
    return "No branch of the pseudocode makes the backups of the last step.", None, None
