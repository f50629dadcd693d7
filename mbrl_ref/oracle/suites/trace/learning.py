"""Replays recorded runs with searches of increasing cost, and locates the fault if they fail."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

import attrs

from mbrl_ref.formats.trace import Learned, Run
from mbrl_ref.oracle.diagnosis.diagnosis import find_unmet_requirement
from mbrl_ref.oracle.diagnosis.findings import create_counterexample_finding, create_statistical_finding
from mbrl_ref.oracle.diagnosis.guessing import guess_line
from mbrl_ref.oracle.diagnosis.mutation_search import MutationSearch
from mbrl_ref.oracle.errors import SetupError, UndecidedCheck
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.replay.algorithm_specs import AlgorithmSpec
from mbrl_ref.oracle.replay.config import ReplayCase, ReplayConfig
from mbrl_ref.oracle.replay.enumerator import TieRule
from mbrl_ref.oracle.replay.frequencies import (
    FAMILY_BUDGET,
    FrequencyEvidence,
    FrequencyViolation,
    filter_by_frequencies,
)
from mbrl_ref.oracle.replay.hypothesis_set import HypothesisSet
from mbrl_ref.oracle.replay.readings import rank_hypotheses
from mbrl_ref.oracle.replay.traces import Counterexample, replay_trace
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.statistics.budget import SignificanceBudget
from mbrl_ref.oracle.tolerance import FLOAT32_EPSILON

Progress = Callable[[int], object]

FLOAT64_CONFIG = ReplayConfig(unit=2.0**-40, max_branches=3000, max_states=4)
FLOAT32_CONFIG = ReplayConfig(max_branches=3000, max_states=4)
EXHAUSTIVE_CONFIG = ReplayConfig(max_branches=50_000)
TIE_RULES: tuple[TieRule, ...] = (min, itemgetter(0), max, itemgetter(-1))
"""How queues are usually built: of tuples or with a counter, in either direction."""
COMMON_DEPARTURES = ("direct-update", "expected-update")
"""These are tried from the start, since a long run may have too many branches to refute the pseudocode first."""
MAX_DIAGNOSED_STEPS = 60
RECORD_WRITES = 'Record each step\'s "writes" or "planned", as `record` does, or use fewer planning updates.'


class LearningResult(NamedTuple):
    hypotheses: HypothesisSet
    evidence: FrequencyEvidence
    budget: SignificanceBudget
    findings: Mapping[str, Finding]
    """By the name of the check: learning, outcomes or picks."""


def replay_pools(
    pools: Sequence[Sequence[Run]], spec: AlgorithmSpec, options: Options, progress: Progress | None
) -> LearningResult:
    """Decide whether the reference can produce all runs, and their frequencies.

    Raises:
        UndecidedCheck: No search could decide a step.
    """
    runs = [run for pool in pools for run in pool]
    for config in _list_configs(spec, any(event.writes for run in runs for event in run.learned)):
        hypotheses, evidence = HypothesisSet.create(spec, options, COMMON_DEPARTURES), FrequencyEvidence()
        budget = SignificanceBudget(FAMILY_BUDGET)
        for pool in pools:
            cases = [ReplayCase(run, attrs.evolve(config, progress=progress)) for run in pool]
            hypotheses, evidence, failure = filter_by_frequencies(
                hypotheses, evidence, cases, budget.allocate()
            )
            if failure is not None:
                break
        best = rank_hypotheses(hypotheses, evidence)[0]
        # A search with a tighter tolerance may have taken rounding for a departure.
        is_conclusive = config is EXHAUSTIVE_CONFIG or (config.uses_writes and config.unit == FLOAT32_EPSILON)
        if (
            failure is None
            and best not in hypotheses.undecided
            and (is_conclusive or set(best.departures) <= set(options.allow))
        ):
            return LearningResult(hypotheses, evidence, budget, {})
        if isinstance(failure, FrequencyViolation):
            shortest_run = min(pool, key=lambda run: len(run.events))
            finding = create_statistical_finding(
                spec.get_label(failure.subject), failure.message, shortest_run
            )
            return LearningResult(hypotheses, evidence, budget, {failure.subject: finding})
        if failure is not None and is_conclusive:
            return LearningResult(
                hypotheses, evidence, budget, {"learning": _locate_fault(failure, runs, hypotheses)}
            )
    raise UndecidedCheck(
        f"the step on line {hypotheses.undecided[best]} has too many branches", RECORD_WRITES
    )


def _list_configs(spec: AlgorithmSpec, has_writes: bool) -> Iterator[ReplayConfig]:
    """Any explanation suffices, so cheap searches come first. Only a search in float32 can refute."""
    if has_writes:
        yield from (
            attrs.evolve(config, uses_writes=True, stops_if_incomplete=True)
            for config in (FLOAT64_CONFIG, FLOAT32_CONFIG)
        )
    for config in (FLOAT64_CONFIG, FLOAT32_CONFIG) if spec.has_queue else ():
        yield attrs.evolve(config, stops_if_incomplete=True)
        yield from (attrs.evolve(config, tie_rule=rule) for rule in TIE_RULES)
    yield from (FLOAT64_CONFIG, FLOAT32_CONFIG, EXHAUSTIVE_CONFIG)


def _locate_fault(first: Counterexample, runs: Sequence[Run], hypotheses: HypothesisSet) -> Finding:
    """Return the finding from the run that fails earliest, and under every reading if one does."""
    best, max_steps, config = (
        first,
        len(first.history) + 6,
        attrs.evolve(FLOAT32_CONFIG, stops_if_incomplete=True),
    )
    for run in [first.run, *runs]:
        prefix = run.beginning(max_steps)
        if (
            counterexample := Counterexample.from_replayers(
                prefix, replay_trace(prefix, hypotheses.permitted, config)
            )
        ) is not None:
            best, max_steps = counterexample, len(counterexample.history) - 1
    events = best.run.learned[: len(best.history)]
    _require_terminal_rows_unused(events)
    cases = [ReplayCase(run.beginning(MAX_DIAGNOSED_STEPS), config) for run in [best.run, *runs[:20]]]
    location = f"That step is on line {events[-1].line} of the trace."
    if (
        requirement := find_unmet_requirement(hypotheses, [ReplayCase(best.run, config), *cases])
    ) is not None:
        return create_counterexample_finding(requirement[0], best, f"{location}\n{requirement[1]}")
    # A trace cannot provide fresh trajectories, so a mutation that fits it names only the line.
    mutations = (
        MutationSearch(hypotheses, cases).find_best().mutations if len(events) <= MAX_DIAGNOSED_STEPS else ()
    )
    note = f"{location}\nThese values cannot be right. The line is a guess, which `check` can confirm."
    finding = create_counterexample_finding(
        mutations[0].line if mutations else guess_line(best, None), best, note
    )
    return attrs.evolve(finding, is_guess=True)


def _require_terminal_rows_unused(events: Sequence[Learned]) -> None:
    """A correct agent may rely on the rows of terminal states staying 0, so a run that acts there proves nothing."""
    terminal_states = {event.step.next_state for event in events if event.step.terminal}
    for event in events:
        if event.step.state in terminal_states:
            raise SetupError(
                f"line {event.line}: it acts in state {event.step.state}, which also ends an episode, and line "
                f"{events[-1].line} does not fit. A step at a time limit is truncated, not terminal."
            )
