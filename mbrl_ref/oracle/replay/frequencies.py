"""Filters hypotheses by the frequencies of a candidate's picks and outcomes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import attrs

from mbrl_ref.oracle.replay.config import ReplayCase
from mbrl_ref.oracle.replay.hypotheses import Hypothesis, find_wider_hypotheses
from mbrl_ref.oracle.replay.hypothesis_set import (
    HypothesisSet,
    find_departures,
    replay_case,
    run_narrowest_first,
)
from mbrl_ref.oracle.replay.replayer import Replayer
from mbrl_ref.oracle.replay.traces import Counterexample
from mbrl_ref.oracle.reporting.report import FALSE_POSITIVE_BUDGET, OTHER
from mbrl_ref.oracle.statistics.e_process import EProcess
from mbrl_ref.oracle.statistics.observations import PLANNING_RULES, Match
from mbrl_ref.oracle.statistics.outcome_test import OutcomeTest, describe_outcome_rejection
from mbrl_ref.oracle.statistics.pick_test import PickTest
from mbrl_ref.oracle.statistics.variant_tests import ChoiceTest
from mbrl_ref.tables.transition import Transition

Subject = Literal["outcomes", "picks"]

FAMILY_BUDGET = FALSE_POSITIVE_BUDGET / 6
"""For each of outcomes, starvation, planning rules, exploration and ties. The last sixth is the environment's."""
SCREENING_SIGNIFICANCE = 0.5
"""Frequencies that are rejected at this level prove nothing, but justify a longer run."""
UNUSED_PLACEHOLDER_PENALTY = 0.3
"""The log-likelihood that a wider hypothesis loses for each pick that needed none of its extra placeholders."""


@attrs.frozen
class FrequencyViolation:
    """Frequencies that no hypothesis explains."""

    subject: Subject
    message: str


@attrs.frozen
class FrequencyEvidence:
    """What the frequency tests of one candidate have established."""

    tested: frozenset[Subject] = frozenset()
    suspicious: frozenset[Subject] = frozenset()
    """The subjects that failed the screening in the last pool."""
    is_unreadable: bool = False
    """Whether most steps of some pool had too many branches for their draws to be read."""
    has_outcome_violation: bool = False
    """Whether a violation in the outcomes has been reported, so that later tests ignore them."""
    log_likelihoods: Mapping[tuple[Hypothesis, str], float] = frozendict()
    """By hypothesis and planning rule."""
    rejected_rules: frozenset[tuple[Hypothesis, str]] = frozenset()
    replaced_hypotheses: frozenset[Hypothesis] = frozenset()
    """The hypotheses that a departure has replaced, which must not be tried again."""

    def get_log_likelihood(self, hypothesis: Hypothesis) -> float:
        """Return the log-likelihood of the picks under the best planning rule."""
        return max(self.log_likelihoods.get((hypothesis, rule), 0.0) for rule in PLANNING_RULES)

    def list_fitting_rules(self, hypothesis: Hypothesis) -> list[str]:
        """Return the planning rules that were not rejected, likeliest first."""
        rules: list[str] = [rule for rule in PLANNING_RULES if (hypothesis, rule) not in self.rejected_rules]
        return sorted(rules, key=lambda rule: -self.log_likelihoods.get((hypothesis, rule), 0.0)) or [OTHER]


class PoolResult(NamedTuple):
    hypotheses: HypothesisSet
    evidence: FrequencyEvidence
    failure: Counterexample | FrequencyViolation | None


class FrequencyObserver:
    """Feeds the matches of one hypothesis to the frequency tests."""

    def __init__(self, hypothesis: Hypothesis, outcomes: OutcomeTest, picks: PickTest) -> None:
        self.outcomes, self.picks = outcomes, picks
        self._picks_at_random = hypothesis.picks_at_random
        self.enumerated_step_count = 0

    def start_run(self) -> None:
        self.outcomes.start_run()
        self.picks.start_run()

    def __call__(self, real: Transition, matches: Sequence[Match] | None) -> None:
        self.enumerated_step_count += matches is not None
        self.outcomes.add_real_step(real)
        self.outcomes.add_draws([match.draws for match in matches or ()])
        if self._picks_at_random:
            self.picks.add_step(real, matches)


def filter_by_frequencies(
    hypotheses: HypothesisSet, evidence: FrequencyEvidence, cases: Sequence[ReplayCase], significance: float
) -> PoolResult:
    """Replay a pool of runs, and test their frequencies together.

    Args:
        hypotheses: The set to filter.
        evidence: The results of earlier pools.
        cases: Runs whose random draws are independent.
        significance: The level of each family of tests.

    Returns:
        The new set and evidence. After a failure, the set's consistent hypotheses are those that failed last.
    """
    while True:
        hypotheses, evidence, failure = _test_pool(hypotheses, evidence, cases, significance)
        if failure is None:
            return PoolResult(attrs.evolve(hypotheses, cases=(*hypotheses.cases, *cases)), evidence, None)
        if isinstance(failure, FrequencyViolation):
            return PoolResult(hypotheses, evidence, failure)
        hypotheses, departing = find_departures(
            hypotheses, next(case for case in cases if case.run is failure.run)
        )
        replaced = evidence.replaced_hypotheses.union(hypotheses.consistent)
        if replaced.issuperset(departing):
            return PoolResult(hypotheses, evidence, failure)
        hypotheses, evidence = (
            hypotheses.with_consistent(departing),
            attrs.evolve(evidence, replaced_hypotheses=replaced),
        )


def _test_pool(
    hypotheses: HypothesisSet, evidence: FrequencyEvidence, cases: Sequence[ReplayCase], significance: float
) -> PoolResult:
    refuted_by_case: list[list[Replayer]] = [[] for _ in cases]
    violations: dict[Hypothesis, FrequencyViolation] = {}
    step_count = sum(len(case.run.learned) for case in cases)
    evidence = attrs.evolve(evidence, suspicious=frozenset())

    def run_test(
        hypotheses: HypothesisSet, group: list[Hypothesis]
    ) -> tuple[HypothesisSet, list[Hypothesis]]:
        nonlocal evidence
        observers = {
            hypothesis: FrequencyObserver(
                hypothesis, OutcomeTest(), ChoiceTest() if hypothesis.spec.has_own_picks else PickTest()
            )
            for hypothesis in group
        }
        incomplete: set[Hypothesis] = set()
        for case, refuted in zip(cases, refuted_by_case, strict=True):
            for observer in observers.values():
                observer.start_run()
            hypotheses, replayers = replay_case(hypotheses, list(observers), case, observers)
            incomplete.update(replayer.hypothesis for replayer in replayers if not replayer.is_complete)
            for replayer in replayers:
                if replayer.is_refuted:
                    refuted.append(replayer)
                    del observers[replayer.hypothesis]
        required_rule = hypotheses.required_readings.get("planning_sample")
        for hypothesis, observer in observers.items():
            if hypothesis not in incomplete:
                evidence, violation = _evaluate_tests(
                    evidence, hypothesis, observer, significance, step_count, required_rule
                )
                violations.update({hypothesis: violation} if violation else {})
        return hypotheses, [hypothesis for hypothesis in observers if hypothesis not in violations]

    hypotheses, consistent = run_narrowest_first(hypotheses, hypotheses.consistent, run_test)
    if consistent:
        return PoolResult(hypotheses.with_consistent(consistent), evidence, None)
    if violations:
        return PoolResult(
            hypotheses.with_consistent(list(violations)), evidence, next(iter(violations.values()))
        )
    case, refuted = next(item for item in reversed([*zip(cases, refuted_by_case, strict=True)]) if item[1])
    last_refuted = hypotheses.with_consistent([replayer.hypothesis for replayer in refuted])
    return PoolResult(last_refuted, evidence, Counterexample.from_replayers(case.run, refuted))


def _evaluate_tests(
    evidence: FrequencyEvidence,
    hypothesis: Hypothesis,
    observer: FrequencyObserver,
    significance: float,
    step_count: int,
    required_rule: str | None,
) -> tuple[FrequencyEvidence, FrequencyViolation | None]:
    outcomes, picks = observer.outcomes, observer.picks
    processes: dict[Subject, EProcess[str]] = {"outcomes": outcomes.process, "picks": picks.starvation}
    tested = {
        subject
        for subject, process in processes.items()
        if process and 2 * observer.enumerated_step_count >= step_count
    }
    suspicious = {
        subject for subject, process in processes.items() if process.find_rejection(SCREENING_SIGNIFICANCE)
    }
    evidence = attrs.evolve(
        evidence,
        tested=evidence.tested | tested,
        suspicious=evidence.suspicious | suspicious,
        is_unreadable=evidence.is_unreadable or 2 * observer.enumerated_step_count < step_count,
    )
    if not evidence.has_outcome_violation and (rejection := outcomes.process.find_rejection(significance)):
        return evidence, FrequencyViolation("outcomes", describe_outcome_rejection(rejection))
    if rejection := picks.starvation.find_rejection(significance):
        return evidence, FrequencyViolation("picks", picks.describe_rejection(rejection))
    log_likelihoods = defaultdict(float, evidence.log_likelihoods)
    for other in {hypothesis, *find_wider_hypotheses(hypothesis)}:
        penalty = 0.0 if other == hypothesis else UNUSED_PLACEHOLDER_PENALTY * picks.pick_count
        for rule in PLANNING_RULES:
            log_likelihoods[other, rule] += picks.log_likelihoods[rule] - penalty
    rejected = picks.find_rejected_rules(significance)
    rejected_rules = evidence.rejected_rules | {(hypothesis, rule) for rule in rejected}
    evidence = attrs.evolve(
        evidence, log_likelihoods=frozendict(log_likelihoods), rejected_rules=rejected_rules
    )
    # The likelihoods depend on the draws.
    if required_rule in rejected and not evidence.has_outcome_violation:
        actual = " or ".join(evidence.list_fitting_rules(hypothesis))
        return evidence, FrequencyViolation(
            "picks", f"Its picks follow the rule {actual}, but {required_rule} is required."
        )
    return evidence, None
