"""Mutates the reference until it explains a live agent, so that later checks can find further faults."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Protocol

import attrs

from mbrl_ref.oracle.diagnosis.catalog import get_mutation_catalog
from mbrl_ref.oracle.diagnosis.mutation_search import BRANCH_BUDGET, MutationSearch
from mbrl_ref.oracle.replay.config import ReplayCase
from mbrl_ref.oracle.replay.hypotheses import MODEL_LABELS, Hypothesis, list_hypotheses
from mbrl_ref.oracle.replay.hypothesis_set import HypothesisSet, filter_hypotheses, select_consistent
from mbrl_ref.oracle.replay.mutations import Mutation, can_combine
from mbrl_ref.oracle.replay.probes import ProbeResult

MAX_SEARCH_CASE_STEPS = 40
MAX_ROUNDS = 4
"""How often the search is repeated when its result does not explain the other runs."""

FaultPredicate = Callable[[ProbeResult], int | None]
"""Returns the number of steps after which a result shows a certain fault, or None."""


class ProbeRunner(Protocol):
    """What a diagnosis needs from a live agent."""

    def run_fresh_probes(self) -> list[ProbeResult]:
        """Return the results of new short probes."""
        ...

    def minimize_result(self, result: ProbeResult, predicate: FaultPredicate) -> tuple[ProbeResult, bool]:
        """Return the simplest result found that satisfies `predicate`, and whether a new process reproduced it."""
        ...


@attrs.frozen
class Diagnosis:
    """The state of the search for an agent's mutations. Those found are in the `HypothesisSet`."""

    cases: tuple[ProbeResult, ...] = ()
    base_hypotheses: Sequence[Hypothesis] = ()
    """The hypotheses to which the last search added mutations."""
    partial_mutations: tuple[Mutation, ...] = ()
    """The best result of the last search."""
    unexplained_result: ProbeResult | None = None
    unmet_requirement: tuple[str, str] | None = None
    """The line and a message, if the agent follows another reading than a required one."""
    remaining_branches: int = BRANCH_BUDGET
    is_corner_case: bool = False
    """Whether the hypotheses explain all of `cases` except `unexplained_result`."""

    @property
    def has_failed(self) -> bool:
        """Whether there is a run that no mutations explain."""
        return self.unexplained_result is not None


def diagnose_failure(
    runner: ProbeRunner, diagnosis: Diagnosis, hypotheses: HypothesisSet, result: ProbeResult
) -> tuple[Diagnosis, HypothesisSet]:
    """Search for the mutations that explain `result` and all earlier runs.

    Args:
        runner: Provides further runs.
        diagnosis: The state after earlier failures.
        hypotheses: A set that `result` refutes.
        result: The failing probe.

    Returns:
        The new state, and the set with the mutations found. If none are found, the state `has_failed`.
    """
    diagnosis = attrs.evolve(diagnosis, cases=(*(diagnosis.cases or runner.run_fresh_probes()), result))
    if (requirement := find_unmet_requirement(hypotheses, [result, *diagnosis.cases])) is not None:
        diagnosis = attrs.evolve(
            diagnosis, unexplained_result=result, unmet_requirement=requirement, partial_mutations=()
        )
        return diagnosis, hypotheses.with_consistent(hypotheses.baseline)
    for _ in range(MAX_ROUNDS):
        short_cases = [
            case
            for case in diagnosis.cases
            if len(case.run.learned) <= MAX_SEARCH_CASE_STEPS and not case.run.prelude
        ]
        search = MutationSearch(hypotheses, short_cases, diagnosis.remaining_branches)
        explanation = search.find_best()
        diagnosis = attrs.evolve(
            diagnosis,
            base_hypotheses=search.base_hypotheses,
            partial_mutations=explanation.mutations,
            remaining_branches=search.remaining_branches,
        )
        if explanation.refuting_indexes or not explanation.mutations:
            break
        consistent: Sequence[Hypothesis] = [
            base.with_mutations(explanation.mutations) for base in search.base_hypotheses
        ]
        for case in dict.fromkeys([result, *diagnosis.cases, *hypotheses.cases]):
            if not (consistent := select_consistent(hypotheses, consistent, [case])):
                break
        else:
            return diagnosis, hypotheses.with_consistent(consistent)
        if case in diagnosis.cases or not isinstance(case, ProbeResult):
            break
        diagnosis = attrs.evolve(diagnosis, cases=(*diagnosis.cases, case))
    other_cases = (case for case in diagnosis.cases if case is not result)
    is_corner_case = bool(select_consistent(hypotheses, hypotheses.consistent, other_cases))
    return attrs.evolve(diagnosis, unexplained_result=result, is_corner_case=is_corner_case), hypotheses


def find_resembling_fault(hypotheses: HypothesisSet) -> Sequence[Hypothesis]:
    """Return hypotheses that explain all runs by a bug in the model, in place of a departure."""
    cases = sorted(
        hypotheses.cases, key=lambda case: (not case.run.settings.planning_updates, len(case.run.events))
    )
    for departing in hypotheses.consistent[:1]:
        for departure in (departure for departure in departing.departure_specs if departure.needs_counts):
            remaining = tuple(other for other in departing.departure_specs if other is not departure)
            for mutation in get_mutation_catalog(hypotheses.spec):
                if mutation.line in MODEL_LABELS and can_combine(hypotheses.mutations, mutation):
                    mutated = Hypothesis(
                        departing.spec, departing.options, remaining, (*hypotheses.mutations, mutation)
                    )
                    if select_consistent(hypotheses, [mutated], cases):
                        return [mutated]
    return []


def confirm_diagnosis(
    runner: ProbeRunner, diagnosis: Diagnosis, hypotheses: HypothesisSet
) -> tuple[Diagnosis, HypothesisSet]:
    """Test the mutations on trajectories that had no part in finding them, and revise them if they fail."""
    for _ in range(MAX_ROUNDS):
        if not hypotheses.mutations or diagnosis.has_failed:
            return diagnosis, hypotheses
        for result in (results := runner.run_fresh_probes()):
            hypotheses, counterexample = filter_hypotheses(hypotheses, result)
            if counterexample is not None:
                break
        else:
            return diagnosis, hypotheses
        diagnosis = attrs.evolve(diagnosis, cases=(*diagnosis.cases, *results))
        diagnosis, hypotheses = diagnose_failure(runner, diagnosis, hypotheses, result)
    if hypotheses.mutations and not diagnosis.has_failed:
        diagnosis = attrs.evolve(diagnosis, unexplained_result=diagnosis.cases[-1])
    return diagnosis, hypotheses


def list_equivalent_hypotheses(
    diagnosis: Diagnosis, hypotheses: HypothesisSet
) -> Iterator[Sequence[Hypothesis]]:
    """Yield the consistent hypotheses with a mutation of the model replaced by another that gives the same values."""
    for old in (mutation for mutation in hypotheses.mutations if mutation.line in MODEL_LABELS):
        for new in get_mutation_catalog(hypotheses.spec):
            if new.line in MODEL_LABELS and new is not old:
                mutations = [new if mutation is old else mutation for mutation in hypotheses.mutations]
                candidates = [hypothesis.with_mutations(mutations) for hypothesis in hypotheses.consistent]
                if consistent := select_consistent(hypotheses, candidates, diagnosis.cases):
                    yield consistent


def is_line_verified(diagnosis: Diagnosis, hypotheses: HypothesisSet, line: str) -> bool:
    """Return whether a mutation of `line` would have been detected, despite the agent's own mutations."""
    cases = [
        case
        for case in diagnosis.cases
        if len(case.run.learned) <= 12 and case is not diagnosis.unexplained_result
    ]
    mutations = (
        mutation
        for mutation in get_mutation_catalog(hypotheses.spec)
        if mutation.line == line and can_combine(hypotheses.mutations, mutation)
    )
    return any(
        not select_consistent(
            hypotheses, [hypotheses.consistent[0].with_mutations((*hypotheses.mutations, mutation))], cases
        )
        for mutation in islice(mutations, 3)
    )


def find_unmet_requirement(hypotheses: HypothesisSet, cases: Sequence[ReplayCase]) -> tuple[str, str] | None:
    """Return a line and a message if a reading other than a required one explains all of `cases`."""
    required, departures = (
        hypotheses.required_readings,
        {(), *(hypothesis.departures for hypothesis in hypotheses.consistent)},
    )
    excluded = [
        hypothesis
        for hypothesis in list_hypotheses(hypotheses.spec)
        if not hypothesis.satisfies(required) and hypothesis.departures in departures
    ]
    for hypothesis in select_consistent(hypotheses, excluded, cases):
        name, value = next(item for item in hypothesis.readings.items() if required.get(*item) != item[1])
        return hypotheses.spec.get_label(
            name
        ), f"It behaves as {name}={value}, but {required[name]} is required."
    return None
