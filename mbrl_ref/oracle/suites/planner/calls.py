"""Replays the calls of a planner with the reference, which takes over the reported Q after each call."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import attrs
import numpy as np

from mbrl_ref.algorithms.q_planning import QPlanning
from mbrl_ref.errors import InputError
from mbrl_ref.formats.protocol import Table, table
from mbrl_ref.oracle.errors import ExcludedCheck
from mbrl_ref.oracle.execution.client import CandidateClient, create_protocol_error
from mbrl_ref.oracle.execution.replies import is_unsupported, read_finite_table
from mbrl_ref.oracle.execution.requests import Plan, Request, StartPlanner
from mbrl_ref.oracle.replay.enumerator import BranchEnumerator
from mbrl_ref.oracle.statistics.observations import Draw
from mbrl_ref.oracle.suites.problems import Problem
from mbrl_ref.oracle.tolerance import compute_tolerance, find_differing_pairs
from mbrl_ref.tables.branching import MAX_BRANCHES
from mbrl_ref.tables.experience import Pair


@attrs.frozen
class PlannerProbe:
    problem: Problem
    update_counts: tuple[int, ...]
    """The number of updates that each call of `plan` asks for."""
    alpha: float = 0.5
    gamma: float = 0.5

    @property
    def settings(self) -> tuple[tuple[str, float], ...]:
        return ("alpha", self.alpha), ("gamma", self.gamma)


class Branch(NamedTuple):
    table: Table
    picks: list[Pair]
    draws: list[Draw]


@attrs.frozen(eq=False)
class PlanCall:
    """One call of `plan`, with the table before and after it."""

    probe: PlannerProbe
    index: int
    before: Table
    after: Table

    @property
    def updates(self) -> int:
        return self.probe.update_counts[self.index]

    @cached_property
    def tolerance(self) -> float:
        scale = max(np.abs(self.before).max(), *(abs(row[4]) for row in self.probe.problem.rows))
        return compute_tolerance(float(scale), self.updates)

    @cached_property
    def changed_pairs(self) -> frozenset[Pair]:
        return find_differing_pairs(self.after, self.before, self.tolerance)

    def create_reference(self) -> QPlanning:
        probe, (n_states, n_actions) = self.probe, self.before.shape
        available = probe.problem.mdp.available
        return QPlanning(
            n_states=n_states,
            n_actions=n_actions,
            alpha=probe.alpha,
            gamma=probe.gamma,
            available=available,
            q=self.before,
        )

    def list_branches(
        self, required_picks: frozenset[Pair] = frozenset(), *, is_expected_update: bool = False
    ) -> list[Branch]:
        """Return the legal results that back up all of `required_picks`.

        In a stochastic MDP, `is_expected_update` requires a call with one update.
        """
        problem, reference = self.probe.problem, self.create_reference()
        chance = BranchEnumerator(0.0, self.updates, required_picks)
        branches = [
            Branch(problem.mask_table(np.asarray(result.q)), chance.picks, chance.draws)
            for result in chance.enumerate_results(
                lambda: reference.plan(problem.mdp, self.updates, chance), MAX_BRANCHES
            )
        ]
        return (
            _average_branches(branches)
            if is_expected_update and any(branch.draws for branch in branches)
            else branches
        )

    def find_matches(self, *, is_expected_update: bool = False) -> list[Branch]:
        branches = self.list_branches(self.changed_pairs, is_expected_update=is_expected_update)
        return [
            branch
            for branch in branches
            if not find_differing_pairs(branch.table, self.after, self.tolerance)
        ]


def _average_branches(branches: Sequence[Branch]) -> list[Branch]:
    """A backup is linear in its target, so an expected update is the mean of the sampled ones."""
    means: dict[Pair, Table] = {}
    for result, [pick], draws in branches:
        probability = draws[0].probabilities[draws[0].drawn_index] if draws else 1.0
        means[pick] = means.get(pick, 0.0) + probability * result
    return [Branch(mean, [pick], []) for pick, mean in means.items()]


def run_planner_probe(client: CandidateClient, probe: PlannerProbe, seed: int) -> list[PlanCall]:
    """Return each call of `probe`, or raise `CandidateError` or `SkipCheck`."""
    problem = probe.problem
    start = StartPlanner(*problem.shape, probe.alpha, probe.gamma, seed, problem.to_message())
    requests: list[Request] = [start, *map(Plan, probe.update_counts)]
    replies, error = client.send_requests(requests)
    tables = []
    for request, reply in zip(requests, replies, strict=False):
        if is_unsupported(reply):
            raise ExcludedCheck(
                f"the candidate does not support {'these hyperparameters' if request is start else 'plan'}"
            )
        try:
            tables.append(
                read_finite_table(problem.mask_table(table(reply.get("q"), problem.shape)), problem.shape)
            )
        except InputError as invalid_reply:
            error = create_protocol_error(str(invalid_reply), request)
            break
    if error is not None:
        raise problem.convert_error(error, probe.settings)
    return [PlanCall(probe, index, before, after) for index, (before, after) in enumerate(pairwise(tables))]
