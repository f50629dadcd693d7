"""Judges a search by the action that it recommends, where one of two is clearly better.

The actions are renumbered at random for every search, and the two arms make the same draws. So a search that
ignores its values is wrong half of the time, even if it seeds itself, and one that favours higher values
less often. Each worse arm is made to look the better one to a faulty search, which is then wrong more often.
No return is above 0, so an untried action that counts as 0 is still selected.
"""

import random
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from mbrl_ref.oracle.errors import ExcludedCheck, SkipCheck
from mbrl_ref.oracle.reporting.findings import Allowed, Finding
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.oracle.statistics.error_rate import describe_error_premise, find_excess_errors
from mbrl_ref.oracle.suites.problems import Outcome, Problem
from mbrl_ref.oracle.suites.search.problems import (
    RewardDistribution,
    format_distribution,
    format_rewards,
    list_path_rows,
)
from mbrl_ref.oracle.suites.search.session import SearchSession, SearchTask
from mbrl_ref.oracle.suites.search.values import NO_ROLLOUT
from mbrl_ref.solvers import solve

MAX_ERROR_RATE = 0.55
MAX_DECLARED_POLICY_ERROR_RATE = 0.15
"""Not theorems, so the report names them. With these gaps and budgets, UCT and ε-greedy are seldom wrong."""
ACTION_COUNT = 3
SCALES = (1.0, 0.2, 0.04, 5.0, 25.0, 125.0)
"""To multiply the rewards by is to divide c by. One of these suits any c from about 0.03 to 400."""


@attrs.frozen
class ActionChoiceProbe:
    line: str
    task: SearchTask
    note: str = ""
    needs_exploration: bool = False
    max_error_rate: float | None = None
    """For a problem so easy that the tree policy does not matter."""

    def run(self, session: SearchSession) -> Finding | None:
        """A search with a constant of its own need only be right at one scale of the rewards."""
        is_scaled = self.needs_exploration and (
            session.capabilities.has_fixed_exploration or session.options.tree_policy == "puct"
        )
        if not is_scaled:
            return self._run_on_problem(session, self.task.problem)
        findings, skip_reason = [], None
        for scale in SCALES:
            try:
                findings.append(
                    self._run_on_problem(
                        session, self.task.problem.scale_rewards(scale) if scale != 1 else self.task.problem
                    )
                )
            except SkipCheck as reason:
                skip_reason = reason
            if None in findings:
                return None
        if skip_reason is not None or findings[0] is None:
            raise skip_reason or ExcludedCheck("no scale of the rewards is within its scope")
        scales = ", ".join(map(format_number, SCALES[1:]))
        return attrs.evolve(
            findings[0],
            message=f"{findings[0].message}\nIt is as wrong with all rewards times {scales}: c is not the cause.",
        )

    def _run_on_problem(self, session: SearchSession, problem: Problem) -> Finding | None:
        task = attrs.evolve(self.task, problem=problem, gamma=session.fixed_gamma or self.task.gamma)
        values = self._solve_root_values(task, task.gamma)
        has_unknown_gamma = "gamma" in session.capabilities.unsupported and session.fixed_gamma is None
        if max(values) - sorted(values)[-2] < 1e-3 * max(map(abs, values)) or (
            has_unknown_gamma and np.argmax(values) != np.argmax(self._solve_root_values(task, 0.8))
        ):
            raise ExcludedCheck("the search has no gamma parameter")
        max_error_rate = MAX_DECLARED_POLICY_ERROR_RATE if session.options.tree_policy else MAX_ERROR_RATE
        max_error_rate = self.max_error_rate or max_error_rate
        chosen = []

        def is_correct() -> bool:
            renumbered, originals = _shuffle_actions(problem, session.rng)
            simulations = task.simulations + session.rng.randrange(task.simulations // 4)
            chosen.append(
                values[
                    originals[
                        session.run_search(
                            SearchTask(renumbered, simulations, task.horizon, task.gamma)
                        ).action
                    ]
                ]
            )
            subject = "of two immediate rewards" if self.max_error_rate else ""
            session.record_premise(describe_error_premise(max_error_rate, subject))
            return chosen[-1] == max(values)

        if (count := find_excess_errors(is_correct, max_error_rate, session.budget.allocate())) is None:
            return None
        message = (
            f"The best action is worth {format_number(max(values))}, but in "
            f"{count.errors} of {count.rounds} searches it "
            f"recommended one worth {format_number(min(chosen))}\n{self.note}"
        )
        finding = session.create_finding(self.line, task, message.strip())
        return attrs.evolve(finding, allowed=(Allowed(max(values)),), got=min(chosen), statistical=True)

    @staticmethod
    def _solve_root_values(task: SearchTask, gamma: float) -> list[float]:
        values: list[float] = (
            solve(task.problem.mdp, gamma, horizon=task.horizon).q[task.problem.start].tolist()
        )
        return values


def _shuffle_actions(problem: Problem, rng: random.Random) -> tuple[Problem, list[int]]:
    """The problem with each state's actions in a new order, and the old number of each root action."""
    n_states, n_actions = problem.shape
    orders = [rng.sample(range(n_actions), n_actions) for _ in range(n_states)]
    rows = [(row[0], orders[row[0]].index(row[1]), *row[2:]) for row in problem.rows]
    return attrs.evolve(problem, rows=sorted(rows, key=lambda row: row[:2])), orders[problem.start]


def _create_path_choice(
    line: str, arms: Sequence[Sequence[float]], horizon: int, gamma: float, note: str
) -> ActionChoiceProbe:
    rows: list[Outcome] = []
    for action, (first, *rest) in enumerate(arms):
        state = 1 + sum(map(len, arms[:action]))
        rows += [(0, action, 1, state, first, not rest), *list_path_rows(rest, state)]
    description = (
        f"One action starts a path that gives {format_rewards(arms[0])}; the "
        f"other, one that gives {format_rewards(arms[1])}."
    )
    return ActionChoiceProbe(line, SearchTask(Problem(rows, description), 80, horizon, gamma), note)


def _create_stochastic_choice(
    distribution: RewardDistribution, fixed_reward: float, note: str
) -> ActionChoiceProbe:
    rows = [
        (0, action, p, state, fixed_reward if action else reward, True)
        for action in (0, 1)
        for state, (p, reward) in enumerate(distribution, 1)
    ]
    description = (
        f"One action gives {format_number(fixed_reward)} deterministically; the "
        f"other, {format_distribution(distribution)}."
    )
    return ActionChoiceProbe("MC.1b", SearchTask(Problem(rows, description), 600, 3), note)


def _create_two_step_choice(line: str, branch_count: int, note: str) -> ActionChoiceProbe:
    """Only a search that learns a second choice, in each of `branch_count` states, finds the better first one."""
    end = branch_count + 1
    rows: list[Outcome] = [(0, 0, 1 / branch_count, state, 0, False) for state in range(1, end)]
    rows += [(0, action, 1, end, -0.6, True) for action in range(1, ACTION_COUNT)]
    rows += [
        (state, action, 1, end, -float(action != state - 1), True)
        for state in range(1, end)
        for action in range(ACTION_COUNT)
    ]
    where = "a state" if branch_count == 1 else f"one of {branch_count} states at random"
    description = (
        f"One action leads to {where}, where one of {ACTION_COUNT} actions gives 0 and the rest -1.\n"
        "The others end the episode, for -0.6."
    )
    return ActionChoiceProbe(
        line,
        SearchTask(Problem(rows, description), 500 + 500 * branch_count, 3),
        note,
        needs_exploration=True,
    )


def _create_sequence_choice(
    depth: int, final_reward: float, other_reward: float, note: str
) -> ActionChoiceProbe:
    """Only `depth` right choices in a row win the prize. Other root actions give `other_reward` four steps on."""
    end, idle = depth + 1, depth + 2
    rows: list[Outcome] = [(0, action, 1, idle if action else 1, 0, False) for action in range(ACTION_COUNT)]
    for state in range(1, end):
        rows.append((state, 0, 1, state + 1, final_reward * (state == depth), state == depth))
        rows += [(state, action, 1, end, -1, True) for action in range(1, ACTION_COUNT)]
    rows += list_path_rows([0, 0, 0, other_reward], idle, range(ACTION_COUNT))
    description = (
        f"One action leads to {depth} choices in a row, each among {ACTION_COUNT}. "
        f"If all are right it gives {format_number(final_reward)}, "
        f"and otherwise -1.\nThe others give {format_number(other_reward)}, four steps later."
    )
    return ActionChoiceProbe(
        "MC.1a", SearchTask(Problem(rows, description), 2500, 8), note, needs_exploration=True
    )


def generate_recommendation_probes(session: SearchSession) -> Iterator[ActionChoiceProbe]:
    yield _create_path_choice("MC.5", [[-1], [-2]], 5, 1.0, "")
    yield _create_path_choice("MC.5", [[0], [-1]], 5, 1.0, "")


def generate_expansion_probes(session: SearchSession) -> Iterator[ActionChoiceProbe]:
    """The worse reward is below any usual initial value, so even a greedy search tries the other action."""
    probe = _create_path_choice("MC.2", [[0], [-1]], 5, 1.0, "Every action must get one node, and be tried.")
    yield from [attrs.evolve(probe, max_error_rate=0.03)] * 3


def generate_backup_probes(session: SearchSession) -> Iterator[ActionChoiceProbe]:
    note = "A return is the sum of all rewards from that edge on."
    yield _create_path_choice("MC.4a", [[0, -1], [0, -3]], 5, 1.0, note)
    yield _create_path_choice("MC.4a", [[-1, -2], [-5, 0]], 5, 1.0, note)
    yield _create_path_choice("MC.4a", [[-2, 0], [0, -5]], 5, 1.0, note)
    yield _create_path_choice(
        "MC.4a", [[1, 0, -4], [0, 3, -4]], 5, 1.0, "A small reward now must lose to a larger one later."
    )
    yield _create_path_choice("MC.4a", [[0, 0], [0, -1]], 5, 1.0, note)


def generate_rollout_probes(session: SearchSession) -> Iterator[ActionChoiceProbe]:
    note, idle = NO_ROLLOUT, [0] * 38
    yield _create_path_choice("MC.3", [[*idle[:15], 0], [*idle[:15], -1]], 45, 1.0, note)
    yield _create_path_choice("MC.3", [[-1, *idle, 0], [0, *idle, -3]], 45, 1.0, note)
    yield _create_path_choice("MC.3", [[0, *idle, -1], [0, *idle, -3]], 45, 1.0, note)
    yield _create_path_choice(
        "MC.3b", [[0, *idle, -1], [*idle[:20], -3, *idle[:19]]], 45, 1.0, "Every step's reward counts."
    )


def generate_discounting_probes(session: SearchSession) -> Iterator[ActionChoiceProbe]:
    note, idle = "Each step later, a reward is worth γ times as much.", [0] * 18
    yield _create_path_choice("MC.4a", [[0, -2], [-1.6, 0]], 5, 0.5, note)
    yield _create_path_choice("MC.4a", [[-3, 0], [0, -8]], 5, 0.5, note)
    yield _create_path_choice("MC.3b", [[0, *idle, -50_000], [-1, *idle, 0]], 25, 0.5, note)
    if session.options.tree_policy:  # Arms of unequal length make unequal draws.
        yield _create_path_choice("MC.3b", [[0, *idle, -50_000], [-1]], 25, 0.5, note)


def generate_horizon_probes(session: SearchSession) -> Iterator[ActionChoiceProbe]:
    note = "It must see to the horizon, and at most twice as far."
    yield _create_path_choice("MC.3", [[-1, *[0] * 5, -90], [-2, *[0] * 6]], 3, 1.0, note)
    yield _create_path_choice("MC.3", [[-2, 0, 0, 0], [-1, 0, -3, 0]], 3, 1.0, note)
    if session.options.tree_policy:
        yield _create_path_choice("MC.3", [[*[0] * 6, -90], [0, 0, -1]], 3, 1.0, note)


def generate_outcome_probes(session: SearchSession) -> Iterator[ActionChoiceProbe]:
    yield _create_stochastic_choice(
        [(0.9, -1), (0.1, -1000)], -2, "It acts as if the rare outcome never came."
    )
    rare = [(0.002, 0)] * 15
    yield _create_stochastic_choice(
        [*rare, (0.97, -3)], -2, "It acts as if all 16 outcome rows were equally likely."
    )


def generate_decision_probes(session: SearchSession) -> Iterator[ActionChoiceProbe]:
    yield _create_two_step_choice(
        "MC.1a", 1, "The tree must grow, and its policy explore and exploit at every depth."
    )
    yield _create_two_step_choice(
        "MC.1c", 3, "Each outcome needs a child of its own, with its own choice of action."
    )
    # Its own exploring makes a long line worth too little.
    if session.options.tree_policy != "epsilon-greedy":
        note = "Each node must explore by its own counts, and the tree must grow as deep as the choices."
        yield _create_sequence_choice(2, 0, -0.6, note)
        yield _create_sequence_choice(1, 1, 0, note)
