import io
import json

import numpy as np
import pytest

from mbrl_ref.cli.main import main

LOG = "state,action,reward,next_state,done\nhall,wait,1,hall,0\nhall,go,0,=attic,0\n=attic,go,5,out,1\n"


@pytest.fixture
def solve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(LOG)

    def run(words, code=0):
        assert main(["solve", *words.split()]) == code
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out) if "--json" in words else printed.out

    return run


def test_json_carries_labels_nulls_and_fractions(solve):
    assert solve("log.csv --gamma 0.5 --exact --json") == {
        "states": ["=attic", "hall", "out"],
        "actions": ["go", "wait"],
        "q": [["5/1", None], ["5/2", "9/4"], [None, None]],
        "v": ["5/1", "5/2", "0/1"],
        "policy": ["go", "go", None],
        "error_bound": 0,
        "optimal_actions": [["go"], ["go"], []],
        "log": {"transitions": 3, "untried": "unavailable", "untried_pairs": 1, "never_acted_in": ["out"]},
    }
    assert solve("log.csv --gamma 1/2 --untried zero --json")["q"] == [[5, 0], [2.5, 2.25], [0, 0]]
    assert solve("log.csv --gamma 1 --horizon 3 --json")["v"] == [5, 6, 0]


def test_minus_infinity_is_text(solve, tmp_path):
    (tmp_path / "stuck.csv").write_text("s,a,r,sp\n1,1,-1,1\n")
    result = solve("stuck.csv --gamma 1 --json")
    assert (result["q"], result["v"], result["policy"]) == ([["-inf"]], ["-inf"], [1])


def test_the_text_says_what_the_log_left_out_and_shows_labels_as_text(solve, tmp_path):
    (tmp_path / "log.csv").write_text(LOG.replace("out", "\x1b[2Jout"))
    text = solve("log.csv --gamma 0.5")
    assert "untried pairs in the states acted in: 1," in text
    assert "worth 0: \\x1b[2Jout" in text
    assert "\x1b" not in text
    assert ["hall", "2.5", "go", "go", "2.5", "2.25"] in [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(
    ("words", "state", "value"),
    [
        ("windy-gridworld --gamma 1 --option wind=0.9", 3, 83.6784),
        ("dyna-maze --gamma 0.95", 18, 0.95**13),
        ("FrozenLake-v1 --gamma 1", 0, 14 / 17),
        ("CliffWalking-v1 --gamma 0.99 --option is_slippery=True", 36, -46.3527),
        ("maze.txt --gamma 0.5", 0, 0.5),
    ],
)
def test_environments(solve, tmp_path, words, state, value):
    (tmp_path / "maze.txt").write_text("S.G\n")
    assert solve(f"{words} --json")["v"][state] == pytest.approx(value, abs=5e-5)


def test_a_label_that_the_terminal_cannot_show_is_spelled_out(solve, tmp_path, monkeypatch):
    (tmp_path / "log.csv").write_text(LOG.replace("out", "café"), encoding="utf-8")
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(screen := io.BytesIO(), "ascii", write_through=True))
    solve("log.csv --gamma 0.5")
    assert b"caf\\xe9" in screen.getvalue()


def test_compare(solve):
    np.save("q.npy", [[5, 0], [2, 2.25], [0, 0]])
    comparison = solve("log.csv --gamma 0.5 --compare q.npy --json")["comparison"]
    assert comparison["largest_errors"][0] == {
        "state": "hall",
        "action": "go",
        "given": 2,
        "truth": 2.5,
        "error": 0.5,
    }
    assert comparison["wrong_choices"] == [
        {"state": "hall", "action": "wait", "optimal": ["go"], "regret": 0.25}
    ]
    assert "loses at most 0.5, from state hall" in solve("log.csv --gamma 0.5 --compare q.npy")


def test_output_holds_no_formula_and_compares_clean(solve, tmp_path):
    solve("log.csv --gamma 0.5 --output q.csv")
    assert (tmp_path / "q.csv").read_text().splitlines()[1] == "'=attic,go,5.0,True,True"
    assert "loses nothing" in solve("log.csv --gamma 0.5 --compare q.csv")
    assert solve("log.csv --gamma 0.5 --output q.json --json") == json.loads(
        (tmp_path / "q.json").read_text()
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("lgo.csv --gamma 0.5", "lgo.csv: No such file"),
        ("log.csv --gamma 1.5", "gamma must be"),
        ("log.csv --gamma 1", "unbounded: state 'hall', action 'wait'"),
        ("log.csv --gamma 0.5 --column reward=pay", "called 'pay'"),
        ("log.csv --gamma 0.5 --column colour=red", "not a role"),
        ("log.csv --gamma 0.5 --output log.csv", "would overwrite"),
        ("log.csv --gamma 0.5 --option wind=1", "does not apply"),
        ("dyna-maze --gamma 0.5 --untried zero", "does not apply"),
        ("no-such-maze --gamma 0.5", "not a built-in"),
    ],
)
def test_bad_usage_exits_2_and_loses_nothing(solve, tmp_path, words, cause):
    assert cause in solve(words, code=2)
    assert (tmp_path / "log.csv").read_text() == LOG
