"""Are these curves right? A user's agents on the Leiden assignment, beside the reference under their readings."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import cycle, islice, product
from statistics import fmean
from typing import Any, NamedTuple, cast

import attrs
lazy from IPython.display import display  # type: ignore[import-not-found, unused-ignore]

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.prioritized_sweeping import PrioritizedSweeping
from mbrl_ref.errors import InputError
from mbrl_ref.experiments import figures
from mbrl_ref.experiments.curves import Panels
from mbrl_ref.experiments.outside import DEFAULTS, OutsideAgent, UsersAgent
from mbrl_ref.experiments.panel_data import Chart, Curve
from mbrl_ref.experiments.result import AnyPlayer, Result
from mbrl_ref.experiments.running import run
from mbrl_ref.experiments.seeds import Progress, in_parallel
from mbrl_ref.experiments.user_agents import resolve_agent_path, runnable
from mbrl_ref.formats.trace import settings_of
from mbrl_ref.oracle.api import check, check_file
from mbrl_ref.oracle.binding.interfaces import Interface
from mbrl_ref.oracle.options import Algorithm, file_and_name
from mbrl_ref.oracle.queue_order import first_to_leave
from mbrl_ref.oracle.replay.algorithm_specs import ALGORITHM_SPECS
from mbrl_ref.oracle.reporting.findings import EXECUTION_FAILURES
from mbrl_ref.oracle.reporting.report import OTHER, Report
from mbrl_ref.tables.checks import require_integer
from mbrl_ref.tables.queue import FIRSTS, First, PriorityQueue
lazy from mbrl_ref.libraries import scipy

FALSE_POSITIVE_RATE = 0.01
"""How often, at most, an agent that learns just as the reference does is said to differ."""
MIN_RUNS = 5
"""With fewer, hardly any difference could reach that level."""
AGREEMENT = {
    "agrees": "its curves agree with the reference's",
    "differs": "its curves differ from the reference's",
    "undecided": "its curves cannot be judged",
}
SETTINGS = list(product(figures.COURSE_WINDS, figures.COURSE_BUDGETS))


class Timed(NamedTuple):
    result: Result[AnyPlayer]
    seconds: float


@attrs.frozen
class RunGroup:
    """One side's runs at one wind and K."""

    curve: Curve
    returns: tuple[float, ...]
    """Each run's mean over all its evaluations."""
    seconds: float
    """For one run, with its evaluations."""

    @classmethod
    def of(cls, label: str, runs: Sequence[Timed]) -> RunGroup:
        results = [timed.result for timed in runs]
        returns = tuple(fmean(score.mean_return for score in result.evaluations) for result in results)
        return cls(Curve.of(label, results, "evaluation"), returns, fmean(timed.seconds for timed in runs))


@attrs.frozen
class Case:
    wind: float
    planning_updates: int
    own: RunGroup
    reference: RunGroup
    idle_returns: tuple[float, ...]
    """The returns of as many runs as `own` has, of an agent whose Q stays 0."""

    def compute_p_value(self, side: str) -> float:
        """How likely the reference's own runs would be to rank so far to this side: "less" or "greater"."""
        if len({*self.own.returns, *self.reference.returns}) == 1:
            return 1.0
        return float(
            scipy.stats.mannwhitneyu(
                self.own.returns, self.reference.returns, alternative=cast(Any, side)
            ).pvalue
        )

    @property
    def differs(self) -> bool:
        return min(map(self.compute_p_value, ("less", "greater"))) < FALSE_POSITIVE_RATE / (4 * len(SETTINGS))

    def __str__(self) -> str:
        own, reference = self.own, self.reference
        return (
            f"{self.wind:4} {self.planning_updates:2} {fmean(own.returns):7.1f} {fmean(reference.returns):10.1f}"
            f" {own.seconds:8.2f} {reference.seconds:10.2f}{'  differs' * self.differs}"
        )


@attrs.frozen
class AgentCurves:
    """One agent on every setting. It is true if its curves agree with the reference's."""

    report: Report
    cases: tuple[Case, ...]
    firsts: tuple[First, ...] = ()
    """For sweeping: which of equal priorities left the reference's queue first. Its runs take these in turn."""

    def __bool__(self) -> bool:
        return self.verdict == "agrees"

    @cached_property
    def verdict(self) -> str:
        return (
            "undecided"
            if self._find_undecided_reason()
            else "agrees"
            if self._has_no_difference()
            else "differs"
        )

    def _find_undecided_reason(self) -> str | None:
        if not self._has_no_difference():
            is_order_unknown = len(self.firsts) > 1
            return (
                "The reference could not follow its order of equal priorities." if is_order_unknown else None
            )
        idle_cases = tuple(
            attrs.evolve(case, own=attrs.evolve(case.own, returns=case.idle_returns)) for case in self.cases
        )
        if attrs.evolve(self, cases=idle_cases)._has_no_difference():
            return (
                "These runs could not tell the reference from an agent that learns nothing. Use more steps."
            )
        return None

    def _has_no_difference(self) -> bool:
        """Half of the false alarms go to single settings. The other half finds a small gap that they all share."""
        shared = (
            scipy.stats.combine_pvalues([case.compute_p_value(side) for case in self.cases])
            for side in ("less", "greater")
        )
        return not any(case.differs for case in self.cases) and all(
            test.pvalue >= FALSE_POSITIVE_RATE / 4 for test in shared
        )

    def charts(self) -> list[Chart]:
        charts = []
        verdict = "fails its check" if self.report.findings else self.verdict
        for wind in figures.COURSE_WINDS:
            cases = [case for case in self.cases if case.wind == wind]
            title = f"{self.report.target} {verdict}: wind {wind}\n{self._describe_readings()}"
            chart = figures.course_chart(title, wind, [case.own.curve for case in cases])
            bands = [case.reference.curve.foreseeing(len(case.own.returns)) for case in cases]
            charts.append(attrs.evolve(chart, references=bands))
        return charts

    def _describe_readings(self) -> str:
        named = [f"{name}={value}" for name, value in _select_readings(self.report).items()]
        named += [f"first={self.firsts[0] if len(self.firsts) == 1 else 'mixed'}"] if self.firsts else []
        return ", ".join([*named, *self.report.departures]) or "the default readings"

    def __str__(self) -> str:
        agreement = AGREEMENT[self.verdict]
        lines = [
            f"{self.report.target}: {'it fails its check, and ' * bool(self.report.findings)}{agreement}",
            f"The reference ran under {self._describe_readings()}.",
            "          mean return        seconds a run",
            "wind  K   yours  reference    yours  reference",
            *map(str, self.cases),
        ]
        lines += filter(None, [self._find_undecided_reason()])
        if self.report.findings:
            lines.append(f"Curves cannot clear faulty code. See the fault with: {self.report.rerun}")
        elif self.verdict == "differs":
            lines.append(
                "Its code is correct. The gap comes from a choice that has no name here, or from chance."
            )
        return "\n  ".join(lines)


class CurveReport(tuple[AgentCurves, ...]):
    """It is true when all curves agree with the reference's, and no agent fails its check."""

    def __bool__(self) -> bool:
        return all(curves and not curves.report.findings for curves in self)

    @property
    def panels(self) -> Panels[Chart]:
        return Panels(chart for curves in self for chart in curves.charts())

    def __str__(self) -> str:
        return "\n\n".join(map(str, self))

    def _ipython_display_(self) -> None:
        print(self)
        cast(Any, display)(self.panels)


def compare_curves(
    agent: UsersAgent,
    algorithm: Algorithm | None = None,
    *,
    runs: int = MIN_RUNS,
    steps: int = figures.COURSE_STEPS,
    interface: Interface | str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> CurveReport:
    """Trains a class, or each agent of `FILE[:NAME]`, on the assignment's settings, and the reference likewise."""
    runs, steps = (
        require_integer("runs", runs, MIN_RUNS),
        require_integer("steps", steps, figures.COURSE_EVALUATION.every),
    )
    checked, reference_runs = _check_agents(agent, algorithm, interface), max(runs, figures.COURSE_RUNS)
    players: list[tuple[AnyPlayer, float]] = []
    orders = []
    for target, report in checked:
        own = partial(
            runnable,
            target,
            cast(Algorithm, report.algorithm),
            interface=interface,
            **figures.COURSE_SETTINGS,
        )
        orders.append(firsts := _find_queue_orders(own(planning_updates=1), report))
        with own().start(70, 4, 0) as (_, hyperparameters):  # The reference takes the agent's own θ or κ.
            extras = {name: hyperparameters[name] for name in ("theta", "kappa") if name in hyperparameters}
        for wind, k in SETTINGS:
            references = [_create_reference(report, k, first, extras) for first in firsts or [None]]
            players += [(attrs.evolve(own(planning_updates=k), ties=references[0].ties), wind)] * runs
            players += [(reference, wind) for reference in islice(cycle(references), reference_runs)]
            idle = PrioritizedSweeping(
                n_states=70,
                n_actions=4,
                planning_updates=0,
                epsilon=0.1,
                alpha=1,
                gamma=1,
                theta=1e9,
                ties=references[0].ties,
            )
            players += [(idle, wind)] * runs * (k == figures.COURSE_BUDGETS[0])
    # Each run has a seed of its own, since the tests take all runs to be independent.
    tasks = [partial(_run_timed, player, wind, steps, seed) for seed, (player, wind) in enumerate(players)]
    done = in_parallel(tasks, jobs, progress)

    def collect_cases() -> Iterator[Case]:
        for wind, k in SETTINGS:
            own, reference = (
                RunGroup.of(f"K = {k}", list(islice(done, count))) for count in (runs, reference_runs)
            )
            if k == figures.COURSE_BUDGETS[0]:
                idle_returns = RunGroup.of("", list(islice(done, runs))).returns
            yield Case(wind, k, own, reference, idle_returns)

    return CurveReport(
        AgentCurves(report, tuple(collect_cases()), firsts)
        for (_, report), firsts in zip(checked, orders, strict=True)
    )


def _check_agents(
    agent: UsersAgent, algorithm: Algorithm | None, interface: Interface | str | None
) -> list[tuple[UsersAgent, Report]]:
    """Each agent with its report. Training has no limits on time, so one that crashes or hangs is refused here."""
    checked: list[tuple[UsersAgent, Report]]
    if callable(agent):
        checked = [(agent, check(agent, algorithm, interface=interface))]
    else:
        file, name = file_and_name(resolve_agent_path(agent))
        reports = check_file(file, name, algorithm, interface=interface)
        checked = [(f"{file}:{report.target}", report) for report in reports]
    for _, report in checked:
        if report.verdict == "error" or report.algorithm not in ALGORITHM_SPECS:
            raise InputError(report.error or f"{report.target} is not an agent")
        if any(finding.kind in EXECUTION_FAILURES for finding in report.findings):
            raise InputError(f"it cannot be trained until this is fixed:\n\n{report}")
    return checked


def _select_readings(report: Report) -> dict[str, str]:
    """The likeliest value of each reading that is a field of the listing."""
    seen = {name: values[0] for name, values in report.readings.items() if values and name != "initial_q"}
    return {name: value for name, value in seen.items() if value != OTHER}


def _find_queue_orders(agent: OutsideAgent, report: Report) -> tuple[First, ...]:
    """Its own order of equal priorities, or all of them if that has no name. None without a queue."""
    if not ALGORITHM_SPECS[str(report.algorithm)].has_queue:
        return ()
    with agent.start(70, 4, 0) as (learner, _):
        if callable(learner):
            return ()
        first = first_to_leave(learner)
    return FIRSTS if first is None else (first,)


def _create_reference(
    report: Report, planning_updates: int, first: First | None, extras: Mapping[str, float]
) -> Agent:
    spec = ALGORITHM_SPECS[str(report.algorithm)]
    reference_class: Callable[..., Agent] = spec.reference_class
    values = {str(value): value for options in spec.options.values() for value in options}
    fields: dict[str, Any] = {
        name: DEFAULTS[name] for name in ("theta", "kappa") if name in settings_of(spec.name)
    } | figures.COURSE_SETTINGS
    fields |= extras
    fields |= {"n_states": 70, "n_actions": 4, "planning_updates": planning_updates, "model": "counts"}
    fields |= {name: values.get(text, text) for name, text in _select_readings(report).items()}
    for group in spec.departure_groups:
        if departure := next((other for other in group if other.name in report.departures), None):
            fields, reference_class = (
                fields | departure.change_fields(fields),
                departure.reference_class or reference_class,
            )
    if first is not None:
        fields["queue"] = PriorityQueue(4, fields.get("requeue", "keep-higher"), first)
    return reference_class(**fields)


def _run_timed(player: AnyPlayer, wind: float, steps: int, seed: int) -> Timed:
    world, began = figures.course_world(wind), time.process_time()
    result = run(player, world, steps=steps, evaluation=figures.COURSE_EVALUATION, seed=seed)
    return Timed(result, time.process_time() - began)
