"""The checks of one observed run."""

from collections.abc import Sequence

import attrs

from mbrl_ref.oracle.errors import ExcludedCheck, UndecidedCheck
from mbrl_ref.oracle.execution.observation import Observation
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.replay.frequencies import FrequencyViolation
from mbrl_ref.oracle.replay.mutations import Mutation
from mbrl_ref.oracle.replay.readings import collect_readings, rank_hypotheses
from mbrl_ref.oracle.replay.traces import Counterexample, replay_trace
from mbrl_ref.oracle.reporting.builder import SuiteResult
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.reporting.formatting import SHORT_NAMES
from mbrl_ref.oracle.reporting.lines import create_finding
from mbrl_ref.oracle.reporting.text import format_evidence
from mbrl_ref.oracle.statistics.action_test import ActionTest
from mbrl_ref.oracle.suites.agent.session import FIRST_TIE_NOTE
from mbrl_ref.oracle.suites.program.acting import ACTING_BUGS, ActingResult, check_actions
from mbrl_ref.oracle.suites.program.evidence import attach_steps, create_write_finding
from mbrl_ref.oracle.suites.program.hyperparameters import get_variable
from mbrl_ref.oracle.suites.program.learning import Replay
from mbrl_ref.oracle.suites.registry import AGENT_SUITES
from mbrl_ref.oracle.suites.session import CheckSpec, Session, list_labels

MIN_CHANGED_WRITES = 30
NOT_REPLAYED = "its backups were not verified"


class ProgramSession(Session):
    """Turns the replay of a run into the results of checks.

    Args:
        replay: The best replay of the run.
        observation: The execution that the run is part of.
        options: The allowed departures and required readings.
    """

    supported_scopes = ("deterministic",)

    def __init__(self, replay: Replay, observation: Observation, options: Options) -> None:
        self._replay, self._observation, self._interpretation = replay, observation, replay.interpretation
        self._spec = spec = replay.hypotheses.spec
        self._acting: ActingResult | None = None
        self._plans = bool(self._interpretation.cases[-1].run.settings.planning_updates)
        algorithm = spec.name if self._plans or spec.has_queue else "q-learning"
        acting, outcomes = [spec.get_label("acting")], [spec.get_label("outcomes")]
        picks = [] if spec.has_queue else [spec.get_label("picks"), spec.get_label("action")]
        learning = [label for label in list_labels(AGENT_SUITES[algorithm]().checks) if label not in acting]
        cls = ProgramSession
        frequency_checks = [
            CheckSpec("outcomes", "how often each outcome is drawn", outcomes, cls._check_frequencies),
            CheckSpec("picks", "how often each pair is planned on", picks, cls._check_frequencies),
        ]
        checks = [
            CheckSpec("learning", "every backup", learning, cls._check_learning),
            *(check for check in frequency_checks if self._plans and check.labels),
            CheckSpec("acting", "", acting, cls._check_acting),
        ]
        super().__init__(checks, algorithm, options, None)

    @property
    def _mutations(self) -> Sequence[Mutation]:
        return self._replay.explanation.mutations if self._replay.explanation else ()

    def get_scored_label(self, label: str) -> str:
        return self._spec.get_label("model") if label.startswith("A1.") else label

    def require_evidence(self) -> None:
        """A run without evidence is inconclusive."""

    def _check_learning(self) -> Finding | None:
        failure, sources = self._replay.failure, self._observation.sources
        if isinstance(failure, Counterexample):
            findings = [self._create_mutation_finding(mutation, failure) for mutation in self._mutations]
            for finding in findings:
                self.add_finding(finding, "learning")
            if findings:
                return findings[0]
            mismatch = create_write_finding(
                self._spec.get_label("backup"), self._interpretation, failure, sources
            )
            raise UndecidedCheck(
                "neither the pseudocode nor a known bug explains the run, so the binding may be wrong",
                f"Look at the first mismatch, or write an adapter to have it probed.\n\n{format_evidence(mismatch)}",
            )
        if not self._replay.is_decided:
            raise UndecidedCheck(
                "the run could not be replayed to its end", "Write an adapter to have it probed."
            )
        if self._count_changed_writes() < MIN_CHANGED_WRITES:
            raise UndecidedCheck(
                "too few of its backups changed Q", "Let it train until it has had more rewards."
            )
        return None

    def _create_mutation_finding(self, mutation: Mutation, first_failure: Counterexample) -> Finding:
        """The evidence is the first step that the other mutations do not explain."""
        explanation, failure = self._replay.explanation, None
        assert explanation is not None
        if others := [other for other in explanation.mutations if other is not mutation]:
            for case in self._interpretation.cases:
                replayers = replay_trace(case.run, [explanation.with_mutations(others)], case.config)
                failure = failure or Counterexample.from_replayers(case.run, replayers)
        finding = create_write_finding(
            mutation.line, self._interpretation, failure or first_failure, self._observation.sources
        )
        return attrs.evolve(finding, mistake=mutation.description)

    def _count_changed_writes(self) -> int:
        """Count those of planning, if the run plans."""
        run = self._interpretation.cases[-1].run
        values: dict[tuple[int, int], float] = {}
        initial_q, count = run.first_table(), 0
        for event in run.learned:
            for number, (state, action, value) in enumerate(event.writes or ()):
                is_counted = number > 0 or self._spec.has_queue or not self._plans
                count += is_counted and value != values.get((state, action), initial_q.item(state, action))
                values[state, action] = value
        return count

    def _check_frequencies(self) -> Finding | None:
        subject, failure = self.current_check.name, self._replay.failure
        if not self.has_passed("learning"):
            raise ExcludedCheck(NOT_REPLAYED)
        if isinstance(failure, FrequencyViolation) and failure.subject == subject:
            finding = attrs.evolve(
                create_finding(self._spec.get_label(subject), failure.message), statistical=True
            )
            return attach_steps(finding, self._interpretation, ())
        if subject not in self._replay.evidence.tested:
            raise ExcludedCheck("the run had no draw that could have gone another way")
        return None

    def _check_acting(self) -> Finding | None:
        if not self._replay.is_decided and not self._mutations:
            raise ExcludedCheck(NOT_REPLAYED)  # The actions may have been misread too.
        self._acting = result = check_actions(self._interpretation, self._replay.hypotheses.required_readings)
        if result.violation is None:
            return None
        site = self._interpretation.observed.acting_site
        finding = attrs.evolve(
            create_finding(self._spec.get_label("acting"), result.violation.message),
            mistake=result.bug,
            statistical=True,
            source=None
            if site is None or result.bug != ACTING_BUGS[0].description
            else self._observation.sources[site],
        )
        return attach_steps(finding, self._interpretation, ())

    def conclude(self) -> SuiteResult:
        hypotheses, evidence = self._replay.hypotheses, self._replay.evidence
        readings = collect_readings(
            hypotheses, evidence, self._acting.test if self._acting else ActionTest({})
        )
        history = self._interpretation.history
        is_deterministic = len(set(history)) == len({(step.state, step.action) for step in history})
        environment = "deterministic" if is_deterministic else "stochastic"
        is_verified = self.has_passed("learning")
        result = self.create_result(
            readings={
                name: values
                for name, values in readings.items()
                if is_verified and (self._plans or name != "model")
            },
            departures=rank_hypotheses(hypotheses, evidence)[0].departures if is_verified else (),
            limits=[
                f"it was observed for {len(history):,} steps, and only in its own {environment} environment"
            ],
            notes=[self._describe_binding(), *[FIRST_TIE_NOTE] * (readings.get("ties") == ["first"])],
            verified_labels=self.checks[0].labels if self._mutations else (),
        )
        absent_lines = (line for mutation in self._mutations for line in mutation.absent_lines)
        return attrs.evolve(result, faulty_labels={*result.faulty_labels, *absent_lines})

    def _describe_binding(self) -> str:
        observed, backup = self._interpretation.observed, self._interpretation.backup
        values = {"alpha": backup.alpha, "gamma": backup.gamma, **self._interpretation.hyperparameters}
        values |= {"epsilon": self._acting.epsilon} if self._acting else {}
        step = (
            f"{self._observation.site_names[observed.step_site]} at "
            f"{self._observation.sources[observed.step_site].location}"
        )
        parts = [
            f"Q is {observed.table_name}",
            f"the step is {step}",
            f"the reward is {get_variable(backup.reward.source)}",
        ]
        parts += [f"{SHORT_NAMES.get(name, name)} is {value}" for name, value in values.items()]
        return f"Observed as a whole program: {'; '.join(parts)}."
