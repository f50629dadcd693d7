"""The state of the checks of one search: its replies so far, and what they show about its readings."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import attrs
import numpy as np

from mbrl_ref.errors import InputError
from mbrl_ref.formats.protocol import Message, excerpt
from mbrl_ref.oracle.errors import CandidateError, ExcludedCheck, SkipCheck
from mbrl_ref.oracle.execution.client import CandidateClient, create_protocol_error
from mbrl_ref.oracle.execution.replies import is_unsupported, read_action
from mbrl_ref.oracle.execution.requests import Search
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.reporting.builder import SuiteResult
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.reporting.lines import create_finding
from mbrl_ref.oracle.reporting.report import FALSE_POSITIVE_BUDGET, OTHER
from mbrl_ref.oracle.statistics.budget import SignificanceBudget
from mbrl_ref.oracle.suites.problems import Problem
from mbrl_ref.oracle.suites.search.problems import create_path
from mbrl_ref.oracle.suites.session import CheckSpec, ConsequentFailure, Session
from mbrl_ref.oracle.tolerance import compute_tolerance

SEARCH_READINGS = {
    "untried_first": ("True", "False"),
    "root_simulation": ("False", "True"),
    "final_action": ("mean", "visits"),
    "rollout_depth": ("shared", "own"),
    "bonus_for_endings": ("True", "False"),
}
POLICY_SETTINGS = {"uct": ("c", 1.4), "puct": ("c", 1.4), "epsilon-greedy": ("epsilon", 0.3)}
"""Each tree policy's hyperparameter, with its default."""
MIN_ASSUMED_HORIZON = 20
"""A search without a horizon parameter may have a hard-coded limit, but hardly one below this."""
MAX_ASSUMED_SIMULATIONS = 400


@attrs.frozen
class SearchTask:
    problem: Problem
    simulations: int
    horizon: int
    gamma: float = 1.0
    exploration: float | None = None
    """The declared policy's c or ε, if it is not the default."""


@attrs.frozen
class SearchResult:
    action: int
    values: dict[int, float] | None
    """Of the actions that were tried."""
    visits: list[float] | None


class SearchSession(Session):
    supported_scopes = ("deterministic", "end-rewards", "win-loss")
    has_tree_policy = True

    def __init__(
        self, checks: Sequence[CheckSpec[Any]], algorithm: str, options: Options, client: CandidateClient
    ) -> None:
        super().__init__(checks, algorithm, options, client)
        self.client, self.capabilities = client, client.read_capabilities(algorithm)
        self.required_readings = options.get_required_readings(SEARCH_READINGS)
        self.budget = SignificanceBudget(FALSE_POSITIVE_BUDGET)
        self.readings: dict[str, list[str]] = {}
        self.searches: list[tuple[SearchTask, SearchResult]] = []
        self._premises: set[str] = set()
        if (
            options.tree_policy is not None
            and POLICY_SETTINGS[options.tree_policy][0] in self.capabilities.unsupported
        ):
            self.record_fixed_exploration()

    @property
    def fixed_gamma(self) -> float | None:
        """The hard-coded γ of a search that has no such parameter, if its values show it."""
        return self.capabilities.fixed_values.get("gamma")

    def get_scored_label(self, label: str) -> str:
        return label.rstrip("abc")

    def run_check(self, check: CheckSpec[Any]) -> Finding | None:
        if not self.results and "gamma" in self.capabilities.unsupported:
            self._infer_gamma()
        finding = check.run(self)
        if finding is not None and self.root_cause is not None:
            raise ConsequentFailure
        return finding

    def conclude(self) -> SuiteResult:
        return self.create_result(
            readings={name: values or [OTHER] for name, values in self.readings.items()},
            premises=sorted(self._premises),
            limits=self.capabilities.describe_limits(("simulations", "horizon", "gamma")),
        )

    def run_search(self, task: SearchTask) -> SearchResult:
        """Return the search's reply.

        Raises:
            SkipCheck: The task is outside the search's scope or limits.
            CandidateError: The search failed.
        """
        problem, settings = task.problem, self._get_settings(task)
        self._require_within_limits(task)
        request = Search(
            "mdp",
            problem.to_message(),
            problem.start,
            dict(settings),
            self.options.tree_policy,
            self.rng.getrandbits(31),
        )
        try:
            result = _read_result(self.client.send_request(request), request, problem)
        except CandidateError as error:
            raise problem.convert_error(error, settings) from None
        self.searches.append((task, result))
        self._update_readings(task, result)
        return result

    def create_finding(self, line: str, task: SearchTask, message: str) -> Finding:
        return attrs.evolve(
            create_finding(line, f"{task.problem}\n{message}"), settings=self._get_settings(task)
        )

    def filter_reading(self, name: str, is_consistent: Mapping[str, bool]) -> None:
        self.readings[name] = [
            value for value in self.readings.get(name, SEARCH_READINGS[name]) if is_consistent[value]
        ]

    def record_fixed_exploration(self) -> None:
        self.capabilities = attrs.evolve(self.capabilities, has_fixed_exploration=True)

    def record_premise(self, premise: str) -> None:
        self._premises.add(premise)

    def _infer_gamma(self) -> None:
        """Measure what a reward one step later is worth."""
        values = (self.run_search(SearchTask(create_path([0, 1]), 400, 5)).values or {}).values()
        gamma = round(max(values, default=0.0), 4)
        # A tree without rollouts gives slightly less than 1, which a later check reports.
        if 0.3 < gamma <= 1 and len({round(value, 4) for value in values}) == 1 and gamma == round(gamma, 3):
            self.capabilities = self.capabilities.with_fixed_value("gamma", gamma)

    def _require_within_limits(self, task: SearchTask) -> None:
        scope, problem, length = self.options.scope, task.problem, task.problem.max_episode_steps
        unsupported, parameters = self.capabilities.unsupported, self.capabilities.search_parameters
        if not problem.is_in_scope(scope) or ("win-loss" in scope and task.gamma != 1):
            raise ExcludedCheck(f"the scope is {' and '.join(scope)}")
        if "gamma" in unsupported and length > 1 and task.gamma != (self.fixed_gamma or 1.0):
            raise ExcludedCheck("the search has no gamma parameter")
        if "horizon" in unsupported and length > min(task.horizon, MIN_ASSUMED_HORIZON):
            raise ExcludedCheck("the search has no horizon parameter")
        if "evaluate" in parameters and length > task.horizon:
            raise ExcludedCheck("a leaf value looks beyond the horizon")
        if "env" in parameters and len(problem.list_actions(problem.start)) < problem.shape[1]:
            raise ExcludedCheck("an environment offers every action")
        if "simulations" in unsupported and task.simulations > MAX_ASSUMED_SIMULATIONS:
            raise SkipCheck("the search has no simulations parameter", "Let its adapter take `simulations`.")

    def _get_settings(self, task: SearchTask) -> tuple[tuple[str, float], ...]:
        settings = ("simulations", task.simulations), ("horizon", task.horizon), ("gamma", task.gamma)
        if self.options.tree_policy is None:
            return settings
        name, default = POLICY_SETTINGS[self.options.tree_policy]
        return (*settings, (name, default if task.exploration is None else task.exploration))

    def _update_readings(self, task: SearchTask, result: SearchResult) -> None:
        values, visits, action_count = (
            result.values,
            result.visits,
            len(task.problem.list_actions(task.problem.start)),
        )
        if values is not None and task.simulations > action_count:
            self.filter_reading("untried_first", {"True": len(values) == action_count, "False": True})
        if visits is not None and "simulations" not in self.capabilities.unsupported:
            uncounted = task.simulations - sum(visits)
            self.filter_reading("root_simulation", {"False": uncounted == 0, "True": uncounted == 1})
        if values is not None and visits is not None and result.action in values:
            has_best_mean = values[result.action] >= max(values.values()) - compute_mean_tolerance(
                values.values()
            )
            self.filter_reading(
                "final_action", {"mean": has_best_mean, "visits": visits[result.action] == max(visits)}
            )


def compute_mean_tolerance(returns: Iterable[float], simulations: int = 0) -> float:
    """Return the rounding error allowed in a mean of returns of this size."""
    return compute_tolerance(max(map(abs, returns)), 0, simulations)


def _read_result(reply: Message, request: Search, problem: Problem) -> SearchResult:
    if is_unsupported(reply):
        raise ExcludedCheck("the candidate does not support these searches")
    n_actions, available = problem.shape[1], problem.list_actions(problem.start)
    try:
        recommended = read_action(reply, n_actions)
        values, counts = (_read_numbers(reply, field, n_actions) for field in ("values", "visits"))
        if recommended not in available:
            raise InputError(
                f"it recommends action {recommended}, which state {problem.start} does not offer"
            )
        visits = None if counts is None else [count or 0.0 for count in counts]
        if visits is not None and not all(0 <= count < math.inf for count in visits):
            raise InputError(f"visits must be counts, not {excerpt(visits)}")
    except InputError as error:
        raise create_protocol_error(str(error), request) from None
    if values is None:
        return SearchResult(recommended, None, visits)
    tried_values = {}
    for action in available:
        # For an untried action, many searches return their table's initial value, and not null.
        is_initial = values[action] == 0 or not math.isfinite(values[action] or 0)
        is_untried = not visits[action] if visits and any(visits) else is_initial and action != recommended
        if (value := values[action]) is not None and not is_untried:
            tried_values[action] = value
    return SearchResult(recommended, tried_values, visits)


def _read_numbers(reply: Message, field: str, count: int) -> list[float | None] | None:
    values = reply.get(field)
    if values is None:
        return None
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if not (
        isinstance(values, list | tuple)
        and len(values) == count
        and all(value is None or isinstance(value, Real) for value in values)
    ):
        raise InputError(
            f"{field} must list a number or null for each of {count} actions, not {excerpt(values)}"
        )
    return [None if value is None else float(value) for value in values]
