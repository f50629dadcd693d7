"""Holds the values that a search reports to what they must be under any tree policy."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import attrs

from mbrl_ref.oracle.errors import CandidateError, ExcludedCheck, SkipCheck
from mbrl_ref.oracle.reporting.findings import Allowed, Finding
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.oracle.suites.problems import Problem
from mbrl_ref.oracle.suites.search import problems
from mbrl_ref.oracle.suites.search.problems import RewardDistribution
from mbrl_ref.oracle.suites.search.session import SearchSession, SearchTask, compute_mean_tolerance

FEW_SIMULATIONS, MANY_SIMULATIONS = 3, 60
"""Even the few are enough to try each of two actions, after one has been spent on the root."""
MAX_BATCH_SIZE = 8
"""A search may count up to this many rollouts from one leaf as so many simulations."""
SCREENING_SIMULATIONS, TEST_SIMULATIONS = 300, 6000
ALTERNATING_LENGTH, MAX_TREE_DEPTH = 120, 20
NOT_RESTORED = (
    "The first simulation is right. Each later one must start from the root again: restore or copy the state."
)
NO_ROLLOUT = (
    "The tree cannot reach that far yet: the rest of the return must come from the rollout.\n"
    "If the search uses a leaf value instead, let its adapter take `evaluate`."
)


@attrs.frozen
class ExactValueProbe:
    """Every simulation through a root action has the same return, so that is the action's value."""

    line: str
    task: SearchTask
    returns: Mapping[int, Allowed]
    note: str = ""
    slack: float = 0.0
    """If not 0, only one action need come this near: the rest is for a later probe to blame."""

    def run(self, session: SearchSession) -> Finding | None:
        sizes = [row[4] for row in self.task.problem.rows] + [
            allowed.value for allowed in self.returns.values()
        ]
        tolerance = self.slack + compute_mean_tolerance(sizes, self.task.simulations + 8 * self.task.horizon)
        values = _search_values(session, self.task)
        wrong = [
            action for action, got in values.items() if not abs(got - self.returns[action].value) <= tolerance
        ]
        if not wrong or (self.slack and len(wrong) < len(values)):
            return None
        right, got = self.returns[wrong[0]], values[wrong[0]]
        message = f"The value of action {wrong[0]} should be {right}, but is {format_number(got)}"
        line, note = (
            ("MC.1", NOT_RESTORED) if self._is_not_restored(session, tolerance) else (self.line, self.note)
        )
        finding = session.create_finding(line, self.task, f"{message}\n{note}".strip())
        return attrs.evolve(finding, allowed=(right,), got=got)

    def _is_not_restored(self, session: SearchSession, tolerance: float) -> bool:
        """Whether the first simulation is right, and a second one wrong though it takes another action."""
        with suppress(SkipCheck, CandidateError):
            first, second = (
                _search_values(session, attrs.evolve(self.task, simulations=count)) for count in (1, 2)
            )
            right = [
                [abs(got - self.returns[action].value) <= tolerance for action, got in values.items()]
                for values in (first, second)
            ]
            # An environment that has ended pays 0, which looks like an action that was not tried.
            looks_untried = right[1] == [True] and "env" in session.capabilities.search_parameters
            return right[0] == [True] and (sorted(right[1]) == [False, True] or looks_untried)
        return False


@attrs.frozen
class StochasticRewardProbe:
    """Each simulation's return is a fresh draw of 0 or 1, whatever its actions."""

    problem: Problem
    mean: float
    horizon: int
    line: str = "MC.1b"
    note: str = ""

    def run(self, session: SearchSession) -> Finding | None:
        screening_values = _search_values(
            session, SearchTask(self.problem, SCREENING_SIMULATIONS, self.horizon)
        ).values()
        if any(abs(value - self.mean) < 0.04 for value in screening_values):
            return None
        task = SearchTask(self.problem, TEST_SIMULATIONS, self.horizon)
        values = _search_values(session, task)
        action = min(values, key=lambda action: abs(values[action] - self.mean))
        got = values[action]
        # One of the two actions had half of the draws. Chernoff's bound holds for all later means at once.
        if TEST_SIMULATIONS / (2 * MAX_BATCH_SIZE) * _compute_kl_divergence(got, self.mean) <= math.log(
            4 / session.budget.allocate()
        ):
            return None
        line, note = self.line, self.note
        if got in (0, 1) and _reports_one_return(session):
            line, note = "MC.4b", "Even where nothing is left to chance, it reports one return, not a mean."
        elif got in (0, 1):
            note = "Every pass had the same outcome: one is kept, or a copied generator repeats its draws."
        message = (
            f"The action tried most should be worth about {format_number(self.mean)}, but the nearest value, that of "
            f"action {action}, is {format_number(got)}\n{note}"
        )
        allowed = Allowed(self.mean, f"{format_number(self.mean)} * 1 + {format_number(1 - self.mean)} * 0")
        return attrs.evolve(
            session.create_finding(line, task, message.strip()), allowed=(allowed,), got=got, statistical=True
        )


@attrs.frozen
class RolloutPolicyProbe:
    """Beyond the reach of a few simulations' tree, a rollout must earn no less than random actions would."""

    def run(self, session: SearchSession) -> Finding | None:
        task, trial_count = (
            SearchTask(problems.create_alternating_path(ALTERNATING_LENGTH), 4, ALTERNATING_LENGTH),
            ALTERNATING_LENGTH - MAX_TREE_DEPTH,
        )
        action, got = min(_search_values(session, task).items(), key=lambda item: item[1])
        log_ratio = trial_count * _compute_kl_divergence(min(got / trial_count, 0.5), 0.5)
        if log_ratio <= math.log(4 * MAX_BATCH_SIZE / session.budget.allocate()):
            return None
        message = (
            f"Random actions earn about {ALTERNATING_LENGTH // 2} = {ALTERNATING_LENGTH} * 0.5, "
            f"but the value of action {action} is {format_number(got)}\n"
            "A rollout draws a new action at each step, from all of them."
        )
        allowed = Allowed(ALTERNATING_LENGTH / 2, f"{ALTERNATING_LENGTH} * 0.5")
        return attrs.evolve(
            session.create_finding("MC.3a", task, message), allowed=(allowed,), got=got, statistical=True
        )


ValueProbe = ExactValueProbe | StochasticRewardProbe | RolloutPolicyProbe


def _search_values(session: SearchSession, task: SearchTask) -> dict[int, float]:
    values = session.run_search(task).values
    if not values:
        raise ExcludedCheck("the search reports no values")
    return values


def _compute_kl_divergence(frequency: float, p: float) -> float:
    """Kullback and Leibler's, between two coins."""
    frequency = 0.0 if math.isnan(frequency) else min(max(frequency, 0.0), 1.0)
    return sum(x * math.log(x / y) for x, y in ((frequency, p), (1 - frequency, 1 - p)) if x)


def _reports_one_return(session: SearchSession) -> bool:
    """Only picks the line to blame: returns are whole numbers here, and their means seldom are."""
    with suppress(SkipCheck):
        tasks = [
            SearchTask(problems.create_alternating_path(length), MANY_SIMULATIONS, length)
            for length in range(30, 34)
        ]
        return all(value.is_integer() for task in tasks for value in _search_values(session, task).values())
    return False


def _delay_reward(steps: int, reward: float) -> list[float]:
    return [0.0] * (steps - 1) + [reward]


def _create_path_probe(
    session: SearchSession,
    line: str,
    rewards: Sequence[float],
    simulations: int,
    *,
    horizon: int | None = None,
    gamma: float = 1.0,
    problem: Problem | None = None,
    note: str = "",
    slack: float = 0.0,
) -> ExactValueProbe:
    counted, gamma = rewards[:horizon], session.fixed_gamma or gamma
    terms = [
        (f"{format_number(gamma)}^{step} * " if step and gamma != 1 else "") + format_number(reward)
        for step, reward in enumerate(counted)
        if reward
    ]
    shown = terms if len(terms) <= 8 else [*terms[:3], "...", terms[-1]]
    value = math.fsum(gamma**step * reward for step, reward in enumerate(counted))
    right = Allowed(value, " + ".join(shown) if shown != [format_number(value)] else "")
    task = SearchTask(
        problem or problems.create_path(rewards), simulations, horizon or len(rewards) + 5, gamma
    )
    return ExactValueProbe(line, task, dict.fromkeys(problems.BOTH_ACTIONS, right), note, slack)


def generate_one_step_probes(session: SearchSession) -> Iterator[ValueProbe]:
    for rewards in ((1, 3), (-1, 1, 0), (0.75, -1.5, 2.25), (-3, -70_000, -0.001, -2, -5)):
        returns = {action: Allowed(reward) for action, reward in enumerate(rewards)}
        for line, simulations in (("MC.4a", len(rewards) + 1), ("MC.4b", MANY_SIMULATIONS)):
            yield ExactValueProbe(line, SearchTask(problems.create_bandit(rewards), simulations, 5), returns)
    yield ExactValueProbe(
        "MC.4a",
        SearchTask(problems.create_bandit((1, 3)), MANY_SIMULATIONS, 5, 0.5),
        {0: Allowed(1), 1: Allowed(3)},
    )


def generate_backup_probes(session: SearchSession) -> Iterator[ValueProbe]:
    note = "With so many simulations the whole path is in the tree, so the rollout is not the cause."
    for gamma in (1.0, 0.5):
        for rewards in ([1, 2, 8], _delay_reward(2, 8), _delay_reward(3, -8)):
            yield _create_path_probe(session, "MC.4a", rewards, 400, gamma=gamma, note=note, slack=0.4)


def generate_rollout_probes(session: SearchSession) -> Iterator[ValueProbe]:
    for rewards in (
        [1, 0, 0, 0, 0, 0, 4],
        _delay_reward(7, 4),
        _delay_reward(7, -1),
        [1, 2, -4, 8, 0.25, 32, 64],
    ):
        yield _create_path_probe(session, "MC.3", rewards, FEW_SIMULATIONS, note=NO_ROLLOUT)
    for rewards in ([1, 2], [1, 2, -4, 8, 0.25, 32, 64], _delay_reward(2, 1), _delay_reward(7, -4)):
        yield _create_path_probe(session, "MC.4a", rewards, MANY_SIMULATIONS)


def generate_discounting_probes(session: SearchSession) -> Iterator[ValueProbe]:
    for line, simulations in (("MC.3b", FEW_SIMULATIONS), ("MC.4a", MANY_SIMULATIONS)):
        for gamma in (0.5, 0.9, 0.0):
            for rewards in ([1, 2, 4, 8, 16], _delay_reward(5, 16)):
                yield _create_path_probe(session, line, rewards, simulations, gamma=gamma)
    yield _create_path_probe(session, "MC.3b", [1, *_delay_reward(13, 8192)], FEW_SIMULATIONS, gamma=0.5)


def generate_horizon_probes(session: SearchSession) -> Iterator[ValueProbe]:
    has_separate_depth = _has_separate_rollout_depth(
        session,
    )
    session.filter_reading("rollout_depth", {"shared": not has_separate_depth, "own": has_separate_depth})
    if has_separate_depth:
        note = "Its rollout has a depth of its own, so tree and rollout together may take twice the horizon."
        for line, simulations in ("MC.3", FEW_SIMULATIONS), ("MC.1", 400):
            for horizon in 1, 2:
                problem = problems.create_path(_delay_reward(2 * horizon + 1, 1))
                yield _create_path_probe(
                    session, line, [0], simulations, horizon=horizon, problem=problem, note=note
                )
        return
    for line, simulations, horizons, note in (
        (
            "MC.3",
            FEW_SIMULATIONS,
            (2, 5, 3),
            "The rollout takes the steps that the tree has left of the horizon.",
        ),
        (
            "MC.1",
            MANY_SIMULATIONS,
            (2, 1, 3, 5),
            "With few simulations it keeps to the horizon: the tree must stop there too.",
        ),
    ):
        for horizon in horizons:
            for rewards in ([1] * (3 * horizon), _delay_reward(horizon, 1), _delay_reward(horizon + 1, 1)):
                yield _create_path_probe(session, line, rewards, simulations, horizon=horizon, note=note)
    for rewards in ([1] * 270, _delay_reward(260, 1)):
        yield _create_path_probe(
            session,
            "MC.3",
            rewards,
            FEW_SIMULATIONS,
            horizon=260,
            note="The horizon is the only limit on a rollout.",
        )
    yield _create_path_probe(
        session, "MC.1", [2, 1, 1, 1], MANY_SIMULATIONS, horizon=4, problem=problems.create_cycle(2, 1)
    )


def _has_separate_rollout_depth(session: SearchSession) -> bool:
    """Then even the first simulation gets beyond the horizon, and later ones get further as the tree grows."""
    gamma = session.fixed_gamma or 1.0
    tasks = (
        SearchTask(problems.create_path(_delay_reward(6, 1)), FEW_SIMULATIONS, 5, gamma),
        SearchTask(problems.create_path(_delay_reward(8, 1)), MANY_SIMULATIONS, 5, gamma),
    )
    return all(any(_search_values(session, task).values()) for task in tasks)


def generate_episode_end_probes(session: SearchSession) -> Iterator[ValueProbe]:
    for line, rewards, simulations in (
        ("MC.3", [1], FEW_SIMULATIONS),
        ("MC.3", _delay_reward(5, 1), FEW_SIMULATIONS),
        ("MC.1", [0, 1], MANY_SIMULATIONS),
    ):
        problem = problems.create_path_past_terminal(rewards)
        yield _create_path_probe(
            session,
            line,
            rewards,
            simulations,
            problem=problem,
            note="Nothing counts after a terminal outcome.",
        )


def generate_outcome_probes(session: SearchSession) -> Iterator[ValueProbe]:
    fair: RewardDistribution = [(0.5, 0), (0.5, 1)]
    uneven = "Outcomes must be drawn with the model's probabilities."
    yield StochasticRewardProbe(problems.create_stochastic_path(fair), 0.5, 3)
    yield StochasticRewardProbe(
        problems.create_stochastic_path(fair, delayed=True),
        0.5,
        4,
        "MC.1c",
        "Each outcome needs a child of its own.",
    )
    yield StochasticRewardProbe(problems.create_stochastic_path(fair, 1), 0.5, 4)
    yield StochasticRewardProbe(problems.create_stochastic_path([(0.8, 1), (0.2, 0)]), 0.8, 3, note=uneven)
    yield StochasticRewardProbe(
        problems.create_stochastic_path([(0.1, 0), (0.15, 0), (0.7, 1), (0.05, 0)]), 0.7, 3, note=uneven
    )
    yield StochasticRewardProbe(problems.create_stochastic_path(fair, one_state=True), 0.5, 3)
    yield StochasticRewardProbe(
        problems.create_stochastic_path([(0.75, 0), (0.25, 1)], 15), 0.25, 18, "MC.3a", uneven
    )


def generate_random_probes(session: SearchSession, *, restricted: bool = False) -> Iterator[ValueProbe]:
    rng, scope = session.rng, session.options.scope
    for index in range(8 if restricted else 24):
        depth, gamma = rng.randint(2, 6), session.fixed_gamma or rng.choice([1.0, 0.9, 0.5])
        stochastic = index >= 4 and "deterministic" not in scope
        problem, returns = problems.create_layered_problem(
            rng,
            depth,
            gamma,
            stochastic=stochastic,
            end_rewards="end-rewards" in scope,
            restricted=restricted,
        )
        task = SearchTask(
            problem,
            rng.choice([problem.shape[1] + 1, 10, MANY_SIMULATIONS]),
            depth + rng.choice([0, 3]),
            gamma,
        )
        right = {action: Allowed(value) for action, value in returns.items()}
        if stochastic:
            yield ExactValueProbe(
                "MC.1c",
                task,
                right,
                "Each pass must go on from the outcome that it drew, with its reward.",
            )
        else:
            yield ExactValueProbe("MC.4a", task, right)


def generate_restricted_probes(session: SearchSession) -> Iterator[ValueProbe]:
    """One that cannot do without an action at the root is not checked. Any other must cope below it too."""
    session.run_search(SearchTask(problems.MISSING_ROOT_ACTION, MANY_SIMULATIONS, 5))
    yield from generate_random_probes(session, restricted=True)
