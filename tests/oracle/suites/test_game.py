"""The oracle against a two-player search that is written apart from the reference."""

import copy
import math
import os
import random
import sys
from pathlib import Path

import attrs
import pytest

import mbrl_ref as mb
from mbrl_ref.oracle import check, check_command, check_file

pytestmark = pytest.mark.heavy
EXAMPLES = Path(__file__).parents[3] / "examples"


def searcher(results=(-1, 1), flips_in="backup", c=1.4, fault=None, leaf=False):
    def adapter(position, simulations, seed, evaluate):
        rng, nodes, me = random.Random(seed), {}, position.player

        def result(winner, mover, depth, length):
            views = {
                "never-flipped": me,
                "first-player": 0,
                "inverted": 1 - mover,
                "wrong-level": (mover + length) % 2,
            }
            view = views.get(fault, me if flips_in == "selection" else mover)
            draw_result = results[0] if fault == "draw-is-a-loss" else sum(results) / 2
            return draw_result if winner is None else results[winner == view]

        def score(path, move):
            n, total = nodes[(*path, move)]
            sign = -1 if flips_in == "selection" and len(path) % 2 else 1
            return sign * total / n + c * math.sqrt(math.log(nodes[path][0]) / n)

        for _ in range(simulations):
            at, path = position, ()
            while at.moves() and (path in nodes or not path) and not (fault == "never-grows" and path):
                moves = at.moves()[:-1] or at.moves() if fault == "last-move-skipped" else at.moves()
                new = [move for move in moves if (*path, move) not in nodes]
                move = rng.choice(new) if new else max(moves, key=lambda one: score(path, one))
                at, path = at.after(move), (*path, move)
            while at.moves() and not leaf and fault != "no-rollout":
                at = at.after(0 if fault == "first-move-rollout" else rng.choice(at.moves()))
            winner = {1: at.player, -1: 1 - at.player, 0: None}[evaluate(at)] if leaf else at.winner
            for depth in range(len(path) + 1):
                n, total = nodes.get(path[:depth], (0, 0))
                nodes[path[:depth]] = n + 1, total + result(winner, (me + depth + 1) % 2, depth, len(path))
        return {"action": max(position.moves(), key=lambda move: nodes.get((move,), (0,))[0])}

    return adapter


SOUND = [
    {},
    {"results": (0, 1)},
    {"flips_in": "selection"},
    {"c": 0.3},
    {"results": (0, 1), "c": 2.8},
    {"leaf": True},
]


@pytest.mark.parametrize("switches", SOUND, ids=str)
def test_a_sound_search_conforms(switches):
    report = check(searcher(**switches), "mcts")
    assert (report.verdict, report.score) == ("conforms", 1), str(report)


@pytest.mark.parametrize(
    ("fault", "line", "words"),
    [
        ("never-flipped", "GM.2", "never flipped"),
        ("first-player", "GM.2", "first player's"),
        ("inverted", "GM.2", "wholly inverted"),
        ("wrong-level", "GM.2", "wrong level"),
        ("draw-is-a-loss", "GM.2", "draw"),
        ("never-grows", "MC.1", "does not grow"),
        ("no-rollout", "MC.3", "rollouts are missing"),
        ("first-move-rollout", "MC.3a", "each move anew"),
    ],
)
def test_a_fault_is_named_once_in_plain_words(fault, line, words):
    [finding] = check(searcher(fault=fault), "mcts").findings
    assert (finding.line, words in finding.message) == (line, True), finding.message


@pytest.mark.parametrize(
    ("simulations", "fault", "verdict"),
    [(1000, None, "conforms"), (1000, "never-flipped", "fails"), (60, None, "inconclusive")],
)
def test_a_search_with_a_fixed_budget_is_judged_only_if_the_budget_suffices(simulations, fault, verdict):
    def adapter(position, seed):
        return searcher(fault=fault)(position, simulations, seed, None)

    assert check(adapter, "mcts").verdict == verdict


def test_a_search_may_assume_that_the_last_mover_does_not_lose():
    @attrs.frozen
    class LastMoverWins:
        position: object
        mover: int | None = None

        player = property(lambda self: self.position.player)
        winner = property(lambda self: None if self.position.winner is None else self.mover)

        def moves(self):
            return self.position.moves()

        def after(self, move):
            return LastMoverWins(self.position.after(move), self.player)

    def adapter(position, simulations, seed):
        return searcher()(LastMoverWins(position), simulations, seed, None)

    report = check(adapter, "mcts")
    assert (report.verdict, len(report.limits)) == ("conforms", 1), str(report)


def test_the_reference_conforms_under_puct_with_a_leaf_value():
    def adapter(position, simulations, seed, evaluate, c):
        search = mb.GameMCTS(
            simulations=simulations, tree_policy=mb.PUCT(c), leaf_value=evaluate, untried_first=False
        )
        return {"action": search.analyse(position, mb.Seeded(seed)).action}

    assert check(adapter, "mcts", tree_policy="puct")


def test_a_program_plays_over_the_protocol():
    perfect = """
import json, sys
for line in sys.stdin:
    rows = json.loads(line)["game"]["positions"]
    values = [%s rows[after]["value"] for after in rows[0]["moves"]]
    print(json.dumps({"action": values.index(max(values))}), flush=True)
"""
    verdicts = [
        check_command([sys.executable, "-c", perfect % sign], "mcts", scope=["two-player"]).verdict
        for sign in "-+"
    ]
    assert verdicts == ["conforms", "fails"]


def test_the_mcts_package_never_changes_perspective():
    [report] = check_file(EXAMPLES / "mcts_adapter.py", "game", "mcts")
    assert "never flipped" in report.findings[0].message


@pytest.mark.skipif("OPEN_SPIEL_PYTHON" not in os.environ, reason="OPEN_SPIEL_PYTHON is not set")
def test_open_spiels_bot_conforms():
    command = [os.environ["OPEN_SPIEL_PYTHON"], str(EXAMPLES / "open_spiel_adapter.py")]
    assert check_command(command, scope=["two-player"], algorithm="mcts")


def reference(change=lambda **settings: settings):
    def adapter(mdp, state, simulations, horizon, gamma, seed, c, evaluate):
        model = mb.MDP.from_outcomes(
            mdp["outcomes"], state, n_states=mdp["n_states"], n_actions=mdp["n_actions"]
        )
        settings = change(
            simulations=simulations, horizon=horizon, gamma=gamma, tree_policy=mb.UCT(c), leaf_value=evaluate
        )
        tree = mb.MCTS(**settings).search(model, state, mb.Seeded(seed))
        return {"action": tree.action, "values": tree.values, "visits": tree.visits}

    return adapter


@pytest.mark.parametrize(
    ("changes", "line"),
    [
        ({}, None),
        ({"tree_policy": mb.UCT(0.1)}, None),
        ({"tree_policy": mb.UCT(8)}, None),
        ({"tree_policy": mb.UCT(0)}, "MC.1a"),
        ({"leaf_value": lambda _: 0.0}, "MC.3"),
    ],
)
def test_a_search_of_mdps_with_a_leaf_value_and_a_constant_of_its_own(changes, line):
    report = check(reference(lambda **settings: settings | changes), "mcts", tree_policy="uct")
    assert [finding.line for finding in report.findings] == [line] * bool(line), str(report)


@pytest.mark.parametrize(("restores", "line"), [(True, None), (False, "MC.1")])
def test_an_environment_that_is_not_restored_is_not_the_backups_fault(restores, line):
    def flat(env, simulations, gamma, seed):
        rng, returns = random.Random(seed), [[] for _ in range(env.action_space.n)]
        for count in range(simulations):
            own, action = copy.deepcopy(env) if restores else env, count % len(returns)
            earned, weight, over, move = 0.0, 1.0, False, action
            while not over:
                _, reward, terminated, truncated, _ = own.step(move)
                earned, weight, over = earned + weight * reward, weight * gamma, terminated or truncated
                move = rng.randrange(len(returns))
            returns[action].append(earned)
        means = [sum(one) / len(one) if one else None for one in returns]
        return {"action": means.index(max(one for one in means if one is not None)), "values": means}

    report = check(flat, "mcts", scope=["deterministic"])
    assert [finding.line for finding in report.findings] == [line] * bool(line), str(report)
