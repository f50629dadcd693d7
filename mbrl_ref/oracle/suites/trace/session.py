"""The checks of a trace file."""

from collections.abc import Sequence

from mbrl_ref.formats.protocol import not_finite
from mbrl_ref.formats.trace import Acted, Run
from mbrl_ref.mdp import MDP
from mbrl_ref.oracle.diagnosis.findings import (
    attach_evidence,
    create_action_finding,
    create_initial_q_finding,
)
from mbrl_ref.oracle.errors import ExcludedCheck, SetupError, SkipCheck, UndecidedCheck
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.replay.frequencies import FAMILY_BUDGET, FrequencyEvidence
from mbrl_ref.oracle.replay.hypothesis_set import HypothesisSet
from mbrl_ref.oracle.replay.readings import collect_readings, create_action_test, rank_hypotheses
from mbrl_ref.oracle.replay.references import get_spec
from mbrl_ref.oracle.reporting.builder import SuiteResult
from mbrl_ref.oracle.reporting.findings import Finding, create_runtime_finding
from mbrl_ref.oracle.statistics.budget import SignificanceBudget
from mbrl_ref.oracle.suites.registry import AGENT_SUITES
from mbrl_ref.oracle.suites.session import CheckSpec, Session, list_labels
from mbrl_ref.oracle.suites.trace.impossible_steps import find_impossible_step
from mbrl_ref.oracle.suites.trace.learning import RECORD_WRITES, LearningResult, Progress, replay_pools

NOT_REPLAYED = "the steps could not all be replayed"


class TraceSession(Session):
    """Runs the trace's checks.

    Args:
        runs: The runs of one algorithm.
        phases: The MDPs in which each step must be possible, if any.
        options: The allowed departures and required readings.
        progress: Called periodically with the number of the line reached.
    """

    def __init__(
        self, runs: Sequence[Run], phases: Sequence[MDP], options: Options, progress: Progress | None
    ) -> None:
        self._runs, self._pools, self._phases, self._progress = runs, _pool_runs(runs), phases, progress
        self._spec = spec = get_spec(runs[0].settings.algorithm, options.reference)
        self._labels = list_labels(AGENT_SUITES[spec.name]().checks)
        self._learning = LearningResult(
            HypothesisSet.create(spec, options), FrequencyEvidence(), SignificanceBudget(FAMILY_BUDGET), {}
        )
        self._action_test = create_action_test(self._learning.hypotheses)
        self._is_replayed = False
        super().__init__(self._list_checks(), spec.name, options, None)

    def _list_checks(self) -> list[CheckSpec[TraceSession]]:
        spec, cls = self._spec, TraceSession
        acting, outcomes = [spec.get_label("acting")], [spec.get_label("outcomes")]
        picks = [] if spec.has_queue else [spec.get_label("picks"), spec.get_label("action")]
        has_planning = any(run.settings.planning_updates for run in self._runs)
        unexercised = acting + outcomes + picks if has_planning else [*acting, *spec.planning_lines]
        learning = [label for label in self._labels if label not in unexercised]
        checks = [
            CheckSpec("environment", "", (), cls._check_environment),
            CheckSpec("tables", "", (), cls._check_tables),
            CheckSpec("learning", "", learning, cls._check_learning),
            CheckSpec("outcomes", "how often each outcome is drawn", outcomes, cls._check_frequencies),
            *[CheckSpec("picks", "how often each pair is planned on", picks, cls._check_frequencies)]
            * bool(picks),
            CheckSpec("acting", "", acting, cls._check_acting),
        ]
        return checks + [CheckSpec("ties", "", (), cls._check_ties)] * (
            "ties" in self._learning.hypotheses.required_readings
        )

    def _has_failed(self, check_name: str) -> bool:
        return self.results[check_name].check.status == "failed"

    def _check_environment(self) -> Finding | None:
        if not self._phases:
            raise ExcludedCheck("no environment was named")
        return find_impossible_step(self._runs, self._phases)

    def _check_tables(self) -> Finding | None:
        for run in self._runs:
            if ("initial_q", "zero") in self.options.require and run.first_table().any():
                return create_initial_q_finding(run)
            tables = [(run.q, "the start line"), *((event.q, f"line {event.line}") for event in run.learned)]
            for step_count, (q, location) in enumerate(tables):
                if q is not None and (entry := not_finite(q)):
                    finding = create_runtime_finding("protocol", f"{entry} on {location}.")
                    return attach_evidence(finding, run.settings, run.history[:step_count])
        if all(event.q is None for run in self._runs for event in run.learned):
            raise ExcludedCheck("no learn line has q")
        return None

    def _check_learning(self) -> Finding | None:
        if self._has_failed("tables"):
            raise SkipCheck(NOT_REPLAYED)
        try:
            self._learning = replay_pools(self._pools, self._spec, self.options, self._progress)
        except SetupError as error:
            raise UndecidedCheck(str(error)) from None
        self._is_replayed = "learning" not in self._learning.findings
        if not any(run.learned for run in self._runs):
            raise SkipCheck("there is no learn line")
        return self._learning.findings.get("learning")

    def _check_frequencies(self) -> Finding | None:
        subject = self.current_check.name
        if not self._is_replayed:
            raise SkipCheck(NOT_REPLAYED)
        if subject not in self._learning.findings and subject not in self._learning.evidence.tested:
            noun = "draws" if subject == "outcomes" else "picks"
            hypothesis = rank_hypotheses(self._learning.hypotheses, self._learning.evidence)[0]
            if self._learning.evidence.is_unreadable and (subject == "picks" or hypothesis.draws_outcomes):
                raise UndecidedCheck(f"too few {noun} could be read", RECORD_WRITES)
            raise ExcludedCheck(f"the trace has no {noun} that could have gone another way")
        return self._learning.findings.get(subject)

    def _check_acting(self) -> Finding | None:
        for pool in () if self._has_failed("tables") else self._pools:
            has_actions = any(isinstance(event, Acted) for run in pool for event in run.events)
            if has_actions and (
                violation := self._action_test.add_runs(pool, self._learning.budget.allocate())
            ):
                return create_action_finding(self._spec, violation)
        if not self._action_test.informative_action_count:
            raise ExcludedCheck("no act line with a known ε and Q had a best action")
        return None

    def _check_ties(self) -> None:
        if not self._action_test.tied_action_count:
            raise ExcludedCheck("no act line with ε = 0 had a tie")

    def require_evidence(self) -> None:
        if self.findings:
            return
        if not any(
            result.check or result.skip_kind == "undecided"
            for name, result in self.results.items()
            if name != "tables"
        ):
            raise SetupError(
                "Nothing in this trace can be checked: it has no learn line, and no informative action."
            )

    def conclude(self) -> SuiteResult:
        hypotheses, evidence, _, _ = self._learning
        if self._has_failed("acting"):  # A required tie rule is tested there.
            self.results.pop("ties", None)
        return self.create_result(
            labels=self._labels,
            readings=collect_readings(hypotheses, evidence, self._action_test),
            departures=rank_hypotheses(hypotheses, evidence)[0].departures,
            notes=[_describe_pools(self._runs, self._pools)] * (len(self._runs) > 1),
        )


def _pool_runs(runs: Sequence[Run]) -> list[list[Run]]:
    """Pool the first run of each seed. Every other run is alone, since it may repeat another's draws."""
    first_runs: dict[int, Run] = {}
    for run in runs:
        if run.settings.seed is not None:
            first_runs.setdefault(run.settings.seed, run)
    single_runs = [
        [run] for run in runs if run.settings.seed is None or first_runs[run.settings.seed] is not run
    ]
    return [list(first_runs.values()), *single_runs] if first_runs else single_runs


def _describe_pools(runs: Sequence[Run], pools: Sequence[Sequence[Run]]) -> str:
    pooled_count = len(pools[0]) if len(pools[0]) > 1 else 0
    parts = [f"{pooled_count} runs with different seed fields were pooled"] * bool(pooled_count)
    parts += [f"{len(runs) - pooled_count} runs without a distinct seed field were tested one by one"] * (
        pooled_count < len(runs)
    )
    return f"For frequencies, {'; '.join(parts)}."
