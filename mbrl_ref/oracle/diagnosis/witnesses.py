"""Finds a short counterexample for each mutation of a diagnosis, and makes it a finding."""

from collections.abc import Sequence
from functools import partial

import attrs

from mbrl_ref.oracle.diagnosis.diagnosis import Diagnosis, FaultPredicate, ProbeRunner
from mbrl_ref.oracle.diagnosis.findings import create_counterexample_finding, create_guessed_finding
from mbrl_ref.oracle.diagnosis.guessing import guess_line
from mbrl_ref.oracle.diagnosis.mutation_search import remove_mutation
from mbrl_ref.oracle.replay.config import ReplayCase
from mbrl_ref.oracle.replay.hypotheses import Hypothesis
from mbrl_ref.oracle.replay.hypothesis_set import HypothesisSet, select_consistent
from mbrl_ref.oracle.replay.mutations import Mutation
from mbrl_ref.oracle.replay.probes import ProbeResult
from mbrl_ref.oracle.replay.replayer import Replayer
from mbrl_ref.oracle.replay.traces import Counterexample, replay_trace
from mbrl_ref.oracle.reporting.findings import Finding

NOT_REPRODUCED = (
    "This trajectory did not fail again in a new process: instances may share state, or the fault is rare."
)
MIN_SUPPORTING_CASES = 3
"""A mutation that does not explain every run is reported only if this many runs need it."""


@attrs.frozen
class WitnessSearch:
    """Turns a finished diagnosis into findings. It reruns the agent to shrink their trajectories."""

    runner: ProbeRunner
    diagnosis: Diagnosis
    hypotheses: HypothesisSet

    def create_findings(self) -> list[Finding]:
        """Return a finding for each mutation, and a guess for a run that the mutations do not explain."""
        diagnosis = self.diagnosis
        mutations = self._list_supported_mutations() if diagnosis.has_failed else self.hypotheses.mutations
        findings = [
            finding
            for mutation in mutations
            if (finding := self._create_mutation_finding(mutation, mutations))
        ]
        if diagnosis.unexplained_result is not None:
            guess = self._create_guess(mutations)
            return findings + [guess] * all(finding.line != guess.line for finding in findings)
        if mutations and not findings:
            # Each trajectory alone may fit some reading, while no single reading fits them all.
            unmutated = [hypothesis.with_mutations(()) for hypothesis in self.hypotheses.consistent]
            if any(self._find_counterexample(case, unmutated) for case in diagnosis.cases):
                return [self._create_guess((), mutations[0].line)]
        return findings

    def _apply_mutations(self, mutations: Sequence[Mutation]) -> list[Hypothesis]:
        return [
            base.with_mutations(mutations)
            for base in self.diagnosis.base_hypotheses or self.hypotheses.baseline
        ]

    def _list_supported_mutations(self) -> tuple[Mutation, ...]:
        mutations, cases = self.diagnosis.partial_mutations, self.diagnosis.cases
        return tuple(
            mutation
            for mutation in mutations
            if sum(
                self._count_steps_to_mutation(mutation, remove_mutation(mutations, mutation), False, case)
                is not None
                for case in cases
            )
            >= MIN_SUPPORTING_CASES
        )

    def _count_steps_to_mutation(
        self, mutation: Mutation, others: Sequence[Mutation], is_isolated: bool, case: ReplayCase
    ) -> int | None:
        """Return after how many steps `case` needs `mutation` in addition to `others`, or None if it does not.

        If `is_isolated`, no departure may be needed before that step either.
        """
        counterexample = self._find_counterexample(case, self._apply_mutations(others))
        if counterexample is None:
            return None
        step_count = len(counterexample.history)
        baseline = self._find_counterexample(case, self.hypotheses.baseline)
        if baseline is None or (is_isolated and len(baseline.history) != step_count):
            return None
        run, config = counterexample.shortest_run, self.hypotheses.configure(case.config)
        first, *rest = self._apply_mutations([*others, mutation])
        for group in [first], rest:
            if any(
                replayer.explained_step_count >= step_count for replayer in replay_trace(run, group, config)
            ):
                return step_count
        return None

    def _create_mutation_finding(self, mutation: Mutation, mutations: Sequence[Mutation]) -> Finding | None:
        attempts = [(True, ()), (False, remove_mutation(mutations, mutation))]
        # To read a terminal state's row is harmless unless another fault writes there.
        for is_isolated, others in attempts[
            : 1 if mutation.reads_terminal_rows and len(mutations) > 1 else 2
        ]:
            if (
                witness := self._find_witness(
                    partial(self._count_steps_to_mutation, mutation, others, is_isolated)
                )
            ) is None:
                continue
            result, note = witness
            counterexample = self._find_counterexample(
                result, self.hypotheses.baseline if is_isolated else self._apply_mutations(others)
            )
            assert counterexample is not None
            note += "The pseudocode's values here include the agent's other faults." * bool(others)
            if self.diagnosis.has_failed and not self._is_confirmed_without_planning(mutation, mutations):
                return create_guessed_finding(mutation.line, counterexample, note, result.located_writes)
            finding = create_counterexample_finding(
                mutation.line, counterexample, note, result.located_writes
            )
            return attrs.evolve(finding, mistake=mutation.description)
        return None

    def _is_confirmed_without_planning(self, mutation: Mutation, mutations: Sequence[Mutation]) -> bool:
        cases = [case for case in self.diagnosis.cases if not case.run.settings.planning_updates]
        return any(self._count_steps_to_mutation(mutation, (), True, case) for case in cases) and bool(
            select_consistent(self.hypotheses, self._apply_mutations(mutations), cases)
        )

    def _find_witness(self, predicate: FaultPredicate) -> tuple[ProbeResult, str] | None:
        """Return the shortest result that satisfies `predicate`, and a note. A result without planning is preferred."""

        def has_planning(case: ProbeResult) -> bool:
            return case.run.settings.planning_updates > 0 and not self.hypotheses.spec.has_queue

        best: ProbeResult | None = None
        for case in sorted(
            self.diagnosis.cases, key=lambda case: (has_planning(case), case.run.settings.planning_updates)
        ):
            if best is not None and (has_planning(case) > has_planning(best) or len(best.run.history) == 1):
                break
            if (
                step_count := predicate(case if best is None else case.truncate(len(best.run.history) - 1))
            ) is not None:
                best = case.truncate(step_count)
        if best is None:
            return None
        result, is_reproduced = self.runner.minimize_result(best, predicate)
        return result, "" if is_reproduced else NOT_REPRODUCED

    def _create_guess(self, mutations: Sequence[Mutation], likely_line: str | None = None) -> Finding:
        """Prefer a trajectory that no reading explains, since that needs no other run as evidence."""
        baseline, consistent = self.hypotheses.baseline, self.hypotheses.consistent
        mutated = [hypothesis.with_mutations(mutations) for hypothesis in consistent]
        all_readings = [*self._apply_mutations(mutations), *baseline]
        for candidates in all_readings, [*mutated, baseline[0]], mutated, consistent:
            if (witness := self._find_witness(partial(self._count_steps_to_refutation, candidates))) is None:
                continue
            result, note = witness
            counterexample = self._find_counterexample(result, candidates)
            assert counterexample is not None
            if candidates is not all_readings:
                note += (
                    "Alone, this trajectory fits another reading, but the agent's other runs rule that out."
                )
            if self.diagnosis.unmet_requirement is not None:
                line, message = self.diagnosis.unmet_requirement
                return create_counterexample_finding(
                    line, counterexample, f"{note}\n{message}".strip(), result.located_writes
                )
            line = likely_line or guess_line(counterexample, result.probe.target_role)
            return create_guessed_finding(line, counterexample, note, result.located_writes)
        raise AssertionError("the diagnosis failed, but none of its cases refutes the consistent hypotheses")

    def _find_counterexample(
        self, case: ReplayCase, candidates: Sequence[Hypothesis]
    ) -> Counterexample | None:
        replayers: list[Replayer] = []
        first, *rest = dict.fromkeys(candidates)
        for group in [first], rest:  # One consistent hypothesis is enough, and it is most often the first.
            replayers += replay_trace(case.run, group, self.hypotheses.configure(case.config))
            if not all(replayer.is_refuted for replayer in replayers):
                return None
        return Counterexample.from_replayers(case.run, replayers)

    def _count_steps_to_refutation(self, candidates: Sequence[Hypothesis], case: ReplayCase) -> int | None:
        counterexample = self._find_counterexample(case, candidates)
        return None if counterexample is None else len(counterexample.history)
