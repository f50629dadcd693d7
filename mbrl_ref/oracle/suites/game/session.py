"""The state of the checks of one two-player search."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

import attrs

from mbrl_ref.errors import InputError
from mbrl_ref.oracle.errors import CandidateError, ExcludedCheck, SkipCheck
from mbrl_ref.oracle.execution.client import CandidateClient, create_protocol_error
from mbrl_ref.oracle.execution.replies import is_unsupported, read_action
from mbrl_ref.oracle.execution.requests import Search
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.reporting.builder import SuiteResult
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.reporting.lines import create_finding
from mbrl_ref.oracle.reporting.report import FALSE_POSITIVE_BUDGET
from mbrl_ref.oracle.statistics.budget import SignificanceBudget
from mbrl_ref.oracle.statistics.error_rate import describe_error_premise, find_excess_errors
from mbrl_ref.oracle.suites.game.games import Game, create_budget_control, create_forced_game
from mbrl_ref.oracle.suites.search.session import POLICY_SETTINGS
from mbrl_ref.oracle.suites.session import CheckSpec, Session

MAX_ERROR_RATE = 0.15
CONTROL_SEARCHES, MAX_CONTROL_LOSSES = 20, 3
"""A search with enough simulations still loses the control game at times. A random choice passes once in 800."""
SURVEY_SIZE = 10
"""This many searches of each game help to name a fault that is already proved."""

Cause = tuple[str, str]
"""The faulty line, and a sentence."""


class GameSession(Session):
    supported_scopes = ("two-player", "deterministic", "end-rewards", "win-loss")
    has_tree_policy = True

    def __init__(
        self, checks: Sequence[CheckSpec[Any]], algorithm: str, options: Options, client: CandidateClient
    ) -> None:
        super().__init__(checks, algorithm, options, client)
        if options.require:
            raise InputError(
                "a two-player search is judged by its moves alone, which show no reading to require"
            )
        self.client, self.capabilities = client, client.read_capabilities(algorithm)
        self._budget = SignificanceBudget(FALSE_POSITIVE_BUDGET)

    @property
    def has_fixed_budget(self) -> bool:
        """Whether it has a hard-coded number of simulations, or a time limit."""
        return "simulations" in self.capabilities.unsupported

    @cached_property
    def solves_budget_control(self) -> bool:
        losses = (
            number
            for number in range(CONTROL_SEARCHES)
            if not self._finds_winning_move(create_budget_control(number % 2))
        )
        return next(islice(losses, MAX_CONTROL_LOSSES, None), None) is None

    def get_scored_label(self, label: str) -> str:
        return label.rstrip("abc")

    def run_check(self, check: CheckSpec[Any]) -> Finding | None:
        if self.root_cause is not None:
            raise SkipCheck("these games depend on a check that failed")
        return check.run(self)

    def conclude(self) -> SuiteResult:
        limits = self.capabilities.describe_limits(["simulations"])
        if not self.findings and self._assumes_last_mover_wins():
            limits.append("the search assumes that no player loses by their own move")
        return self.create_result(premises=[describe_error_premise(MAX_ERROR_RATE)], limits=limits)

    def check_games(self, games: Iterable[Game], find_cause: Callable[[], Cause]) -> Finding | None:
        """Return a finding for the first game that is lost too often. Raise `SkipCheck` if one is undecided."""
        undecided_reason = None
        for game in games:
            try:
                if (finding := self.check_random_games(partial(attrs.evolve, game), find_cause)) is not None:
                    return finding
            except SkipCheck as reason:
                undecided_reason = reason
        if undecided_reason is not None:
            raise undecided_reason
        return None

    def check_random_games(
        self, draw_game: Callable[[], Game], find_cause: Callable[[], Cause]
    ) -> Finding | None:
        count = find_excess_errors(
            lambda: self._finds_winning_move(draw_game()), MAX_ERROR_RATE, self._budget.allocate()
        )
        if count is None:
            return None
        game, (line, sentence) = draw_game(), find_cause()
        message = f"{game.description}\nIt took a worse move in {count.errors} of {count.rounds} searches.\n{sentence}"
        return attrs.evolve(
            create_finding(line, message), settings=(("simulations", game.simulations),), statistical=True
        )

    def measure_loss_rate(self, game: Game) -> float:
        return sum(not self._finds_winning_move(game) for _ in range(SURVEY_SIZE)) / SURVEY_SIZE

    def _assumes_last_mover_wins(self) -> bool:
        game = attrs.evolve(create_forced_game(0, 0, 200), loser_may_move_last=True)
        try:
            return not all(self._finds_winning_move(game) for _ in range(SURVEY_SIZE))
        except CandidateError, SkipCheck:
            return True

    def _finds_winning_move(self, game: Game) -> bool:
        (positions, move_values), policy, seed = (
            game.to_message(self.rng),
            self.options.tree_policy,
            self.rng.getrandbits(31),
        )
        settings: dict[str, float] = {
            "simulations": game.simulations + self.rng.randrange(game.simulations // 4)
        }
        settings.update([POLICY_SETTINGS[policy]] if policy else [])
        request = Search("game", positions, 0, settings, policy, seed)
        try:
            reply = self.client.send_request(request)
            if is_unsupported(reply):
                raise ExcludedCheck("the candidate does not support these searches")
            return move_values[read_action(reply, len(move_values))] == max(move_values)
        except InputError as error:
            raise create_protocol_error(str(error), request).add_context(game.description) from None
        except CandidateError as error:
            raise error.add_context(game.description) from None
