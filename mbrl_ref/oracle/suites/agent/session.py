"""The state of the checks of one agent. After a fault they continue with a mutated reference, to find the next."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, ClassVar

import attrs
import numpy as np

from mbrl_ref.errors import InputError
from mbrl_ref.oracle.binding.capabilities import ActionMode
from mbrl_ref.oracle.diagnosis.diagnosis import (
    Diagnosis,
    FaultPredicate,
    confirm_diagnosis,
    diagnose_failure,
    find_resembling_fault,
    is_line_verified,
)
from mbrl_ref.oracle.diagnosis.findings import (
    attach_evidence,
    create_counterexample_finding,
    create_guessed_finding,
    create_initial_q_finding,
)
from mbrl_ref.oracle.diagnosis.guessing import guess_line
from mbrl_ref.oracle.diagnosis.witnesses import NOT_REPRODUCED, WitnessSearch
from mbrl_ref.oracle.errors import CandidateError, ExcludedCheck, SetupError, SkipCheck, UndecidedCheck
from mbrl_ref.oracle.execution.client import CandidateClient
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.replay.config import ReplayCase
from mbrl_ref.oracle.replay.frequencies import FAMILY_BUDGET, FrequencyEvidence
from mbrl_ref.oracle.replay.hypotheses import MODEL_LABELS
from mbrl_ref.oracle.replay.hypothesis_set import (
    HypothesisSet,
    explains_case,
    filter_hypotheses,
    is_explained_without_mutations,
)
from mbrl_ref.oracle.replay.probes import Probe, ProbeResult
from mbrl_ref.oracle.replay.readings import collect_readings, create_action_test, rank_hypotheses
from mbrl_ref.oracle.replay.references import get_spec
from mbrl_ref.oracle.replay.traces import Counterexample
from mbrl_ref.oracle.reporting.builder import SuiteResult, get_line_status
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.reporting.lines import create_finding
from mbrl_ref.oracle.reporting.report import Convergence
from mbrl_ref.oracle.statistics.budget import SignificanceBudget
from mbrl_ref.oracle.suites.agent.calibration import calibrate_candidate
from mbrl_ref.oracle.suites.agent.convergence import DETERMINISTIC_MDP, STOCHASTIC_MDP
from mbrl_ref.oracle.suites.agent.factory import ProbeFactory
from mbrl_ref.oracle.suites.agent.minimization import minimize_result
from mbrl_ref.oracle.suites.agent.recalibration import is_correct_in_mode
from mbrl_ref.oracle.suites.agent.runner import AgentRunner
from mbrl_ref.oracle.suites.agent.severity import DESCRIPTIONS, is_stochastic, measure_convergence
from mbrl_ref.oracle.suites.agent.shared_state import find_shared_state
from mbrl_ref.oracle.suites.session import (
    CheckSpec,
    ConsequentFailure,
    Session,
    Suite,
    is_unconfirmed,
    list_labels,
    withdraw_findings,
)
from mbrl_ref.oracle.tolerance import FOUR_DECIMALS

MAX_STEPS_AFTER_FAULT = 100
"""Once the verdict is known, longer probes of values are not worth their time."""
NEEDS_CORRECT_BACKUPS = "a backup failed, and this check depends on it"
FIRST_TIE_NOTE = (
    "Ties go to the first action. That is allowed, but with sparse "
    "rewards such an agent may never find the goal."
)
UNCONFIRMED_BINDING = UndecidedCheck(
    "neither the pseudocode nor a known bug explains the agent's runs, and its sizes, states or hyperparameters "
    "had to be guessed",
    "Give the constructor parameters for the sizes and the hyperparameters, or write an adapter.",
)

ProbeGenerator = Callable[[ProbeFactory], Iterable[Probe]]


class AgentSession(Session):
    """Holds the current immutable `capabilities`, `hypotheses`, `evidence` and `diagnosis`, and alone replaces them."""

    supported_scopes = ("deterministic",)
    runner_type: ClassVar[type[AgentRunner]] = AgentRunner

    def __init__(
        self,
        factory_type: type[ProbeFactory],
        checks: Sequence[CheckSpec[Any]],
        algorithm: str,
        options: Options,
        client: CandidateClient,
    ) -> None:
        capabilities = client.read_capabilities(factory_type.spec.name)
        allow = tuple(dict.fromkeys([*options.allow, *capabilities.allowed_departures]))
        options = attrs.evolve(
            options, allow=allow, require={**capabilities.required_readings, **dict(options.require)}
        )
        super().__init__(checks, algorithm, options, client)
        self.client, self.factory = client, factory_type(self.rng)
        self.spec = get_spec(factory_type.spec.name, options.reference)
        self.runner = self.runner_type(client, self.factory)
        unsupported = [
            name
            for name in capabilities.unsupported
            if (self.factory.plans or name != "planning_updates")
            and (name != "epsilon" or not self.spec.overrides("act"))
        ]
        self.capabilities = attrs.evolve(
            capabilities, is_deterministic_only=bool(options.scope), unsupported=unsupported
        )
        self.hypotheses, self.evidence = HypothesisSet.create(self.spec, options), FrequencyEvidence()
        self.diagnosis = Diagnosis()
        self.action_test, self.budget = (
            create_action_test(self.hypotheses),
            SignificanceBudget(FAMILY_BUDGET),
        )
        self._notes = [capabilities.binding_description] if capabilities.binding_description else []
        self._notes += [f"The reference is {self.spec.reference_class.__name__}."] * bool(self.spec.variant)
        self._has_stub = False
        self._refuting_checks: list[str] = []
        """The checks in which the unmutated reference was refuted."""

    @property
    def has_value_fault(self) -> bool:
        return bool(self.hypotheses.mutations) or self.diagnosis.has_failed

    def get_scored_label(self, label: str) -> str:
        return self.spec.get_label("model") if label in MODEL_LABELS else label

    def run_check(self, check: CheckSpec[Any]) -> Finding | None:
        if not self.results and (finding := self.calibrate()) is not None:
            return finding
        if self.capabilities.never_plans and (label := self.spec.get_label("repeat")) in check.labels:
            return create_finding(label, "It has no parameter for K, and no step made a planning update.")
        planned_run_count = self.hypotheses.planned_run_count
        if (finding := check.run(self)) is not None:
            return finding
        if check.name in self._refuting_checks:
            raise ConsequentFailure
        verifies_planning = set(check.labels) - {self.spec.get_label("acting"), self.spec.get_label("real")}
        if (
            verifies_planning
            and self.capabilities.records_writes
            and self.hypotheses.planned_run_count == planned_run_count
        ):
            raise UndecidedCheck(
                "at its hard-coded K, the agent's planning has too many branches to replay",
                "Give the constructor a parameter planning_updates.",
            )
        return None

    def calibrate(self) -> Finding | None:
        """Find the agent's limits, and whether its instances share state. The first check does this."""
        try:
            self.capabilities, error = calibrate_candidate(self.runner, self.capabilities)
        except UndecidedCheck as reason:
            self.stop_reason = reason
            raise
        if error is not None:
            raise error
        finding = None if self.client.owns_loop else find_shared_state(self.runner, self.capabilities)
        if finding is not None:
            self.stop_reason = SkipCheck("each run is affected by the previous runs")
        return finding

    # What checks call.

    def fit_probes(self, probes: Iterable[Probe]) -> list[Probe]:
        """Return the probes that the agent can run, or raise `SkipCheck` if there are none."""
        if not (fitted := list(self.runner.fit_probes(list(probes), self.capabilities))):
            skip = ExcludedCheck if self.options.scope else SkipCheck
            raise skip(
                "no probe of this check is within the agent's limits",
                "Give the constructor a parameter n_states.",
            )
        return fitted

    def check_probes(self, generate_probes: ProbeGenerator) -> Finding | None:
        """Replay each probe's run. This is all that most checks do."""
        return self.check_each_probe(self.fit_probes(generate_probes(self.factory)))

    def check_each_probe(self, probes: Iterable[Probe]) -> Finding | None:
        has_run = False
        for probe in probes:
            if self.has_value_fault and (probe.idle_step_count or len(probe.events) > MAX_STEPS_AFTER_FAULT):
                continue
            has_run = True
            finding = self.evaluate_result(self.run_probe(probe))
            if finding is not None or (
                self.current_check.name in self._refuting_checks and self.diagnosis.has_failed
            ):
                return finding
        if not has_run:
            raise SkipCheck(NEEDS_CORRECT_BACKUPS)
        return None

    def run_probe(self, probe: Probe) -> ProbeResult:
        """Run `probe`. If the agent crashes in `act`, that is one finding, and its learning is still checked."""
        result = self.runner.run_probe(probe, self.capabilities)
        is_recoverable = (
            self.capabilities.action_mode == "given"
            and probe.target_role != "acting"
            and not self.client.has_timed_out
        )
        if result.failed_in_act and is_recoverable:
            self.add_finding(self.create_failure_finding(result), "acting")
            self._set_action_mode("silent")
            return self.runner.run_probe(probe, self.capabilities)
        if result.lacks_act:
            self._set_action_mode("silent")
        return result

    def evaluate_result(self, result: ProbeResult) -> Finding | None:
        """Filter the hypotheses by `result`, and diagnose a counterexample.

        Returns:
            The finding if the agent crashed. Findings on values are made from the diagnosis, after the last check.
        """
        while True:
            run = result.run
            if (
                self.hypotheses.required_readings.get("initial_q") == "zero"
                and np.any(run.q)
                and not run.prelude
            ):
                self.add_finding(create_initial_q_finding(run), self.checks[0].name)
            counterexample = self.filter_hypotheses(result)
            if counterexample is None and result.error is None:
                is_new_check = (
                    self.hypotheses.mutations and self.current_check.name not in self._refuting_checks
                )
                if is_new_check and not is_explained_without_mutations(self.hypotheses, result):
                    self._refuting_checks.append(self.current_check.name)
                return None
            if (
                self.client.has_timed_out
                or self.diagnosis.has_failed
                or not self._recalibrate(result, counterexample)
            ):
                break
            if result.probe.action_mode == "own":
                return None
            result = self.runner.run_probe(result.probe, self.capabilities)
        if counterexample is not None:
            if not self.options.diagnose:
                return create_guessed_finding(
                    guess_line(counterexample, result.probe.target_role), counterexample
                )
            self._refuting_checks.append(self.current_check.name)
            if not self.diagnosis.has_failed:
                self.diagnosis, self.hypotheses = diagnose_failure(
                    self, self.diagnosis, self.hypotheses, result
                )
        return None if result.error is None else self.create_failure_finding(result)

    def filter_hypotheses(self, result: ProbeResult) -> Counterexample | None:
        self.hypotheses, counterexample = filter_hypotheses(self.hypotheses, result)
        return counterexample

    def update_evidence(self, hypotheses: HypothesisSet, evidence: FrequencyEvidence) -> None:
        self.hypotheses, self.evidence = hypotheses, evidence

    def create_failure_finding(self, result: ProbeResult) -> Finding:
        """Return the finding of `result.error`, with a minimized trajectory if it is the first of its kind."""
        assert result.error is not None
        self._has_stub |= result.error.exception_type == "NotImplementedError" and not result.failed_in_act
        key, note = (result.error.finding.line, result.error.finding.kind), ""

        def count_steps_to_failure(rerun: ProbeResult) -> int | None:
            return (
                len(rerun.history)
                if rerun.error and (rerun.error.finding.line, rerun.error.finding.kind) == key
                else None
            )

        if self.options.diagnose and all((finding.line, finding.kind) != key for finding in self.findings):
            result, is_reproduced = self.minimize_result(result, count_steps_to_failure)
            note = "" if is_reproduced else f"\n{NOT_REPRODUCED}"
        assert result.error is not None
        finding = attrs.evolve(result.error.finding, message=result.error.finding.message + note)
        return attach_evidence(finding, result.run.settings, (*result.run.prelude, *result.history))

    # What the diagnosis calls.

    def run_fresh_probes(self) -> list[ProbeResult]:
        probes = self.runner.fit_probes(self.factory.generate_diagnostic_probes(), self.capabilities)
        return [
            result
            for probe in probes
            if (result := self.runner.run_probe(probe, self.capabilities)).run.history
        ]

    def minimize_result(self, result: ProbeResult, predicate: FaultPredicate) -> tuple[ProbeResult, bool]:
        return minimize_result(self.runner, self.capabilities, result, predicate)

    # Recalibration.

    def _set_action_mode(self, action_mode: ActionMode) -> None:
        self.capabilities = attrs.evolve(self.capabilities, action_mode=action_mode)

    def _recalibrate(self, result: ProbeResult, counterexample: Counterexample | None) -> bool:
        """Return whether rounding or another action mode accounts for the failure. If so, update `capabilities`."""
        capabilities, hypotheses = self.capabilities, self.hypotheses
        rounded = ReplayCase(result.run, attrs.evolve(result.config, rounding=FOUR_DECIMALS))
        if (
            counterexample
            and not capabilities.rounding
            and explains_case(hypotheses, hypotheses.consistent, rounded)
        ):
            self.capabilities = attrs.evolve(capabilities, rounding=FOUR_DECIMALS)
            return True
        if not self.client.is_python or self.client.owns_loop or capabilities.action_mode != "given":
            return False
        is_correct = partial(is_correct_in_mode, self.runner, capabilities, hypotheses)
        acting_label = self.spec.get_label("acting")
        if (
            result.probe.action_mode == "own"
            and counterexample
            and is_correct(attrs.evolve(result.probe, events=result.history), "given")
        ):
            note = "It is right when it is told the pair. So it learns about another pair than the one that it chose."
            self.add_finding(create_counterexample_finding(acting_label, counterexample, note), "acting")
            return True
        if capabilities.action_source != "given" or hypotheses.mutations or self.findings:
            return False
        if is_correct(result.probe, "own"):
            self._set_action_mode("own")
            self._notes.append(
                "It relies on learning from the action that it chose, so it was driven that way."
            )
        elif counterexample and is_correct(result.probe, "silent"):
            note = "If it is not asked for actions, the values are right: acting must change nothing."
            self.add_finding(create_counterexample_finding(acting_label, counterexample, note), "acting")
            self._set_action_mode("silent")
        return self.capabilities.action_mode != "given"

    # After the last check.

    def conclude(self) -> SuiteResult:
        self.rng.seed(f"{self.options.seed} diagnosis")
        if (
            not self.diagnosis.has_failed
            and not self.client.has_timed_out
            and (resembling := find_resembling_fault(self.hypotheses))
        ):
            cases = tuple(case for case in self.hypotheses.cases if isinstance(case, ProbeResult))
            bases = [hypothesis.with_mutations(()) for hypothesis in resembling]
            self.diagnosis = attrs.evolve(
                self.diagnosis, cases=(*self.run_fresh_probes(), *cases), base_hypotheses=bases
            )
            self.hypotheses = self.hypotheses.with_consistent(resembling)
            self._refuting_checks.append("model")
        if self._refuting_checks:
            if not self.client.has_timed_out:
                self.diagnosis, self.hypotheses = confirm_diagnosis(self, self.diagnosis, self.hypotheses)
            self._add_diagnosed_findings(
                WitnessSearch(self, self.diagnosis, self.hypotheses).create_findings()
            )
        convergence = None
        if self.findings and self.options.diagnose and self.stop_reason is None:
            with suppress(CandidateError, SkipCheck, InputError, SetupError):
                convergence = self._measure_severity()
        # In a faulty agent, a difference below four decimals may be the fault itself.
        capabilities = attrs.evolve(self.capabilities, rounding=0.0) if self.findings else self.capabilities
        readings = collect_readings(self.hypotheses, self.evidence, self.action_test)
        result = self.create_result(
            readings={
                name: values for name, values in readings.items() if self.factory.plans or name != "model"
            },
            departures=rank_hypotheses(self.hypotheses, self.evidence)[0].departures,
            limits=capabilities.describe_limits(),
            notes=[
                *self._notes,
                *[FIRST_TIE_NOTE] * (readings.get("ties") == ["first"] and not self.findings),
            ],
            convergence=convergence,
        )
        is_assumed = self.capabilities.is_binding_assumed and self.spec.variant is None
        if is_assumed and self.findings and all(map(is_unconfirmed, self.findings)):
            return withdraw_findings(result, UNCONFIRMED_BINDING)
        absent_lines = self._list_absent_lines()
        return attrs.evolve(
            result,
            verified_labels=self._find_verified_labels(result),
            faulty_labels={*result.faulty_labels, *absent_lines},
            never_plans=self.spec.get_label("backup") in absent_lines and not self.spec.has_queue,
        )

    def _list_absent_lines(self) -> Collection[str]:
        """Code that is missing is wrong, and not merely unverified."""
        if self._has_stub:
            return [label for label in list_labels(self.checks) if label != self.spec.get_label("acting")]
        if self.capabilities.never_plans:
            return self.spec.planning_lines
        return {line for mutation in self.hypotheses.mutations for line in mutation.absent_lines}

    def _add_diagnosed_findings(self, findings: list[Finding]) -> None:
        def get_order(finding: Finding) -> tuple[bool, int, str]:
            label = self.get_scored_label(str(finding.line))
            return not finding.mistake, len(label), label

        findings = sorted(findings, key=get_order)
        # Nothing shows that two guesses are two faults, so only the one with the shortest trajectory is kept.
        guesses = sorted(
            (finding for finding in findings if not finding.mistake), key=lambda finding: len(finding.history)
        )
        findings = [finding for finding in findings if finding not in guesses[1:]]
        check_name = next(
            (name for name, result in self.results.items() if result.is_consequence), "generated"
        )
        self.findings += [attrs.evolve(finding, check=check_name) for finding in findings]
        self.findings.sort(key=lambda finding: list(self.results).index(finding.check))
        reason = (
            f"because of the fault at {', '.join(dict.fromkeys(str(finding.line) for finding in findings))}"
        )
        for name, result in self.results.items():
            if result.is_consequence or name == check_name:
                self.results[name] = attrs.evolve(
                    result, check=attrs.evolve(result.check, status="failed", reason=reason)
                )
        if not self.diagnosis.has_failed and all(finding.mistake for finding in self.findings):
            lines = " and ".join(dict.fromkeys(str(finding.line) for finding in self.findings))
            self._notes.insert(
                0,
                f"With {lines} changed, the pseudocode explains all that it did, on fresh trajectories too.",
            )

    def _measure_severity(self) -> Convergence | None:
        """Return the convergence in a deterministic MDP, and add notes on what the faults affect."""
        if self.client.owns_loop or all(finding.area == "acting" for finding in self.findings):
            return None
        mdps = {"deterministic": DETERMINISTIC_MDP} | (
            {} if self.options.scope else {"stochastic": STOCHASTIC_MDP}
        )
        results = {
            name: measure_convergence(self.runner, self.capabilities, mdp, self.options.seed)
            for name, mdp in mdps.items()
        }
        self._notes += [
            f"In a small {name} MDP, Q {DESCRIPTIONS[result]}." for name, result in results.items()
        ]
        if (
            results["deterministic"] == "converges"
            and not self.options.scope
            and all(is_stochastic(finding.history) for finding in self.findings)
        ):
            options = attrs.evolve(self.options, scope=["deterministic"], diagnose=False)
            if (
                not type(self)(type(self.factory), self.checks, self.algorithm, options, self.client)
                .run_checks()
                .findings
            ):
                self._notes.append(
                    "It is right in deterministic environments: --scope deterministic checks it only there."
                )
        return results["deterministic"]

    def _find_verified_labels(self, result: SuiteResult) -> list[str]:
        """Return the lines whose checks failed only because of the diagnosed mutations, and that are right."""
        has_crashed = any(finding.line is None and finding.kind != "initial-q" for finding in self.findings)
        if (
            not (self.diagnosis.is_corner_case if self.diagnosis.has_failed else self.hypotheses.mutations)
            or self.stop_reason is not None
            or has_crashed
        ):
            return []
        get_label, is_verified = (
            self.spec.get_label,
            cache(partial(is_line_verified, self.diagnosis, self.hypotheses)),
        )
        subjects = {
            get_label("picks"): "picks",
            get_label("action"): "picks",
            get_label("outcomes"): "outcomes",
        }
        return [
            label
            for label in result.labels
            if get_line_status(result, label) == "untold"
            and label != get_label("acting")
            and (
                is_verified(label)
                or (
                    subjects.get(label) in self.evidence.tested
                    and (is_verified(get_label("repeat")) or is_verified(get_label("backup")))
                )
            )
        ]


@attrs.frozen
class AgentSuite(Suite):
    factory_type: type[ProbeFactory]


def create_agent_suite(
    factory_type: type[ProbeFactory], checks: Sequence[CheckSpec[AgentSession]]
) -> AgentSuite:
    return AgentSuite(checks, partial(AgentSession, factory_type), factory_type)


def create_probe_check(
    name: str, description: str, labels: Sequence[str], generate_probes: ProbeGenerator
) -> CheckSpec[AgentSession]:
    """Return a check that replays the agent's run on each probe of `generate_probes`."""
    return CheckSpec(name, description, labels, lambda session: session.check_probes(generate_probes))
