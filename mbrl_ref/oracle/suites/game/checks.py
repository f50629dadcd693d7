"""The suite of a two-player search."""

from functools import partial
from itertools import product

from mbrl_ref.oracle.errors import ExcludedCheck, SkipCheck, UndecidedCheck
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.suites.game import games
from mbrl_ref.oracle.suites.game.session import Cause, GameSession
from mbrl_ref.oracle.suites.session import CheckSpec, Suite

PLAYERS = (0, 1)
FEW_SIMULATIONS, MANY_SIMULATIONS = 24, 200


def _check_forced_lines(session: GameSession) -> Finding | None:
    variants = (
        product((0, 1, 2, 13), PLAYERS, [MANY_SIMULATIONS])
        if session.has_fixed_budget
        else product((0, 1, 2, 3, 4, 7, 8, 13, 14), PLAYERS, (MANY_SIMULATIONS, FEW_SIMULATIONS))
    )
    return session.check_games(
        (games.create_forced_game(*variant) for variant in variants), partial(_diagnose_perspective, session)
    )


def _check_draws(session: GameSession) -> Finding | None:
    if "win-loss" in session.options.scope:
        raise ExcludedCheck("the scope is win-loss")
    cause = "GM.2", "A draw must rank between a loss and a win, for both players."
    variants = product((1, 2), PLAYERS, ((games.DRAW, games.LOSS), (games.WIN, games.DRAW)))
    return session.check_games(
        (
            games.create_forced_game(depth, player, MANY_SIMULATIONS, *results)
            for depth, player, results in variants
        ),
        lambda: cause,
    )


def _check_every_move(session: GameSession) -> Finding | None:
    cause = "MC.2", "Every move must get a node, and be selected."
    return session.check_games(
        (games.create_wide_game(index, index % 2) for index in (0, 4, 1)), lambda: cause
    )


def _check_rollout_policy(session: GameSession) -> Finding | None:
    if session.has_fixed_budget:
        raise SkipCheck("with its own budget, the search's tree may reach the end of these games")
    cause = "MC.3a", "A rollout draws each move anew, from all of them."
    return session.check_games(
        (games.create_deep_choice(index, index % 2) for index in (0, 3)), lambda: cause
    )


def _check_traps(session: GameSession) -> Finding | None:
    _require_simulations(session)
    variants = [
        games.create_trap(0, index=3),
        games.create_trap(1, index=0),
        *(games.create_trap(player, delay=2) for player in PLAYERS),
    ]
    cause = "MC.1a", "It sees the same trap elsewhere. Selection must reach every move, at every depth."
    finding = session.check_games(map(games.create_trap, PLAYERS), partial(_diagnose_trap, session))
    no_minimum = "GM.2", "The opponent must choose by its own results, and not at random."
    finding = finding or session.check_games(map(games.create_refutation_game, PLAYERS), lambda: no_minimum)
    return finding or session.check_games(variants, lambda: cause)


def _check_random_games(session: GameSession) -> Finding | None:
    _require_simulations(session)
    cause = "MC.1a", "It finds simpler wins, so its tree policy does not balance exploring and exploiting."
    return session.check_random_games(
        lambda: games.create_random_game(session.rng, session.rng.choice(PLAYERS)), lambda: cause
    )


def _require_simulations(session: GameSession) -> None:
    if session.has_fixed_budget and not session.solves_budget_control:
        raise UndecidedCheck(
            "the search's own budget is too small for a game that needs a tree",
            "Let its adapter take `simulations`.",
        )


def _diagnose_perspective(session: GameSession) -> Cause:
    """Infer the fault from which forced lines are lost: for which player, and at which depths."""
    depths = 0, 1, 2, 3, 13, 14
    loss_rates = {
        (player, depth): session.measure_loss_rate(
            games.create_forced_game(depth, player, MANY_SIMULATIONS if depth < 9 else FEW_SIMULATIONS)
        )
        for player, depth in product(PLAYERS, depths)
    }
    always_loses = {player: all(loss_rates[player, depth] >= 0.8 for depth in depths) for player in PLAYERS}
    never_loses = {player: all(loss_rates[player, depth] <= 0.2 for depth in depths) for player in PLAYERS}
    if all(always_loses.values()):
        return "GM.2", (
            "Its results are wholly inverted: it prefers to lose, for either player and at every depth.\n"
            "Each move is credited with the other player's result, or the worst move is recommended."
        )
    for player, ordinal in enumerate(("first", "second")):
        if never_loses[player] and always_loses[1 - player]:
            return (
                "GM.2",
                f"Results are always the {ordinal} player's: it plays for player {player}, whoever is to move.",
            )
    if all(rate <= 0.2 for (_, depth), rate in loss_rates.items() if depth < 9):
        if any(rate >= 0.9 for rate in loss_rates.values()):
            return (
                "MC.3",
                "Only the tree is right: the rollout's result, or the leaf value, is the wrong player's.",
            )
        has_evaluate = "evaluate" in session.capabilities.search_parameters
        advice = "" if has_evaluate else " If it uses a leaf value instead, let its adapter take `evaluate`."
        return "MC.3", (
            "It is right only once the tree reaches the end. Its rollouts are missing, truncated,\n"
            f"or counted for the wrong player at some depths.{advice}"
        )
    if max(loss_rates.values()) >= 0.8 and min(loss_rates.values()) <= 0.2:
        return "GM.2", (
            "Results are flipped at the wrong level: it wins at some depths, and loses at others.\n"
            "The sign must follow who made each move, and change once from each level to the next."
        )
    return (
        "MC.5",
        "It does no better than chance: results do not reach the root, or its recommendation ignores them.",
    )


def _diagnose_trap(session: GameSession) -> Cause:
    if max(session.measure_loss_rate(games.create_follow_up_game(player)) for player in PLAYERS) <= 0.3:
        return "GM.2", (
            "Results are never flipped: it finds its own best moves, but expects the opponent to help.\n"
            "Flip the result from each level to the next, in the backup or in selection."
        )
    return "MC.1", "It misses its own winning follow-up too: the tree does not grow, or is not explored."


GAME_SUITE = Suite(
    [
        CheckSpec(
            "forced-lines", "games whose winner is forced", ["GM.2", "MC.3", "MC.5"], _check_forced_lines
        ),
        CheckSpec("every-move", "that every move is tried", ["MC.2"], _check_every_move),
        CheckSpec("draws", "games that can be drawn", ["GM.2"], _check_draws),
        CheckSpec("rollout-policy", "the rollout's actions", ["MC.3"], _check_rollout_policy),
        CheckSpec("traps", "games that punish a careless move", ["GM.2", "MC.1"], _check_traps),
        CheckSpec("generated", "random problems", ["MC.1"], _check_random_games),
    ],
    GameSession,
)
