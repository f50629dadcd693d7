import csv
import json
import sys

import numpy as np
import pytest

import mbrl_ref as mb
from mbrl_ref.cli.main import main

DEFAULTS = {
    "n_states": 70,
    "n_actions": 4,
    "planning_updates": 5,
    "epsilon": 0.1,
    "alpha": 0.1,
    "gamma": 0.95,
}
EPISODES = "seed,episode,steps,return,truncated"
SEARCH = {"simulations": 9, "horizon": 50, "gamma": 0.95}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "line.txt").write_text("S.G\n")


def command(line):
    try:
        return main(["run", *line.split()])
    except SystemExit as stop:
        return stop.code


def rows(path):
    with open(path, newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    ("flags", "agent"),
    [
        ("", mb.DynaQ(**DEFAULTS)),
        ("--algorithm tabular-dyna-q -K 1", mb.TabularDynaQ(**DEFAULTS | {"planning_updates": 1})),
        ("--algorithm dyna-q-plus --kappa 0.5", mb.DynaQPlus(**DEFAULTS, kappa=0.5)),
        (
            "--algorithm prioritized-sweeping --theta 0 "
            "--reading direct-update=True --reading requeue=keep-all",
            mb.PrioritizedSweeping(**DEFAULTS, theta=0, direct_update=True, requeue="keep-all"),
        ),
        ("--algorithm mcts --simulations 9 --c 1", mb.MCTS(**SEARCH, tree_policy=mb.UCT(1))),
        (
            "--algorithm mcts --simulations 9 --epsilon 0.5",
            mb.MCTS(**SEARCH, tree_policy=mb.EpsilonGreedy(0.5)),
        ),
    ],
)
def test_json_holds_the_librarys_result(flags, agent, capsys):
    assert command(f"windy-gridworld --option wind=0.5 --steps 60 --seed 7 --json -o out.JSON {flags}") == 0
    printed = json.loads(capsys.readouterr().out)
    expected = mb.run(agent, mb.envs.make("windy-gridworld", wind=0.5), steps=60, seed=7)
    [run] = printed["runs"]
    assert (run["seed"], tuple(run["rewards"]), run["updates"]) == (7, expected.rewards, expected.updates)
    assert run["q"] == (None if isinstance(agent, mb.MCTS) else np.asarray(expected.agent.q).tolist())
    with open("out.JSON") as file:
        assert json.load(file) == printed


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--steps 3", ["seed,step,episode,reward", "0,1,1,0.0", "0,2,1,1.0", "0,3,2,0.0"]),
        ("--episodes 1 --runs 2 --seed 4 --jobs 1", [EPISODES, "4,1,2,1.0,False", "5,1,2,1.0,False"]),
        ("--steps 1 --max-episode-steps 1 --by episodes", [EPISODES, "0,1,1,0.0,True"]),
        (
            "--steps 3 --evaluate-every 2 --evaluate-episodes 1",
            ["seed,step,mean_return", "0,0,1.0", "0,2,1.0"],
        ),
        ("--steps 1 --by episodes", [EPISODES]),
    ],
)
def test_csv_and_plot_of_a_search_that_walks_straight(flags, expected, tmp_path):
    assert (
        command(
            f"line.txt --algorithm mcts --gamma 0.5 --c 0.5 --horizon 3 -o out.csv --plot out.png {flags}"
        )
        == 0
    )
    assert [",".join(row) for row in rows("out.csv")] == expected
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_a_gymnasium_id_with_a_false_option(capsys):
    flags = "--algorithm mcts --simulations 500 --horizon 12 --c 0.5 --episodes 2 --json"
    assert command(f"FrozenLake-v1 --option is_slippery=False {flags}") == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["options"], printed["runs"][0]["episode_returns"]) == ({"is_slippery": False}, [1, 1])


@pytest.mark.parametrize(
    ("flags", "shown"), [("--steps 20", "20/20"), ("--steps 20 --runs 3 --jobs 1", "3/3")]
)
def test_progress_goes_to_a_terminal_only(flags, shown, capsys, monkeypatch):
    assert command(f"dyna-maze {flags}") == 0
    quiet = capsys.readouterr()
    assert (quiet.err, quiet.out.splitlines()[4].split()) == ("", ["Q", "backups", "120"])
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert command(f"dyna-maze {flags}") == 0
    watched = capsys.readouterr()
    assert shown in watched.err
    assert watched.out == quiet.out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (
            "dyna-maze --episodes 1 --step-limit 99 --reading ties=first --epsilon 0",
            "99 steps, the step limit",
        ),
        ("maze", "dyna-maze, blocking-maze"),
        ("absent.txt", "absent.txt"),
        ("CartPole-v1", "discrete observation space"),
        ("dyna-maze --alpha 2", "alpha must be"),
        ("dyna-maze --theta 1", "--theta does not apply to dyna-q"),
        ("dyna-maze --algorithm mcts --epsilon 0.1 --c 1", "--c does not apply"),
        ("dyna-maze --reading requeue=replace", "no reading 'requeue'"),
        ("dyna-maze --option scale", "NAME=VALUE"),
        ("dyna-maze --option scale=big", "scale must be"),
        ("dyna-maze --runs 0", "--runs"),
        ("dyna-maze --jobs 0", "--jobs"),
        ("dyna-maze --by evaluations", "--evaluate-every"),
        ("dyna-maze --evaluate-episodes 3", "--evaluate-every"),
        ("dyna-maze --plot plot.xlsx", ".png"),
        ("dyna-maze --plot absent/plot.png", "folder"),
    ],
)
def test_bad_input_exits_2_and_keeps_the_old_file(line, cause, capsys, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    assert command(f"{line} -o out.csv") == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "old"
