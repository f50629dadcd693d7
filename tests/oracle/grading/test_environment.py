import pytest
from oracle.grading.coursework import ENVIRONMENT, UNTIL_2023, WIND_FIRST, edited

from mbrl_ref.oracle.grading.environment import check_environment
from mbrl_ref.oracle.options import Options

# Written apart from the other: plain integers, its own generator with a fixed seed, and a print on import.
PLAIN = """\
import random

class WindyGridworld:
    __slots__ = ("_x", "_y", "_p", "_rng")

    def __init__(self, wind_proportion=1):
        self._p, self._rng = wind_proportion, random.Random(1)

    def reset(self):
        self._x, self._y = 0, 3
        return 3

    def step(self, action):
        self._x = max(0, min(9, self._x + (action == 1) - (action == 3)))
        self._y = max(0, min(6, self._y + (action == 0) - (action == 2)))
        if self._rng.random() >= 1 - self._p:
            self._y = min(6, self._y + int("0001112210"[self._x]))
        state = 7 * self._x + self._y
        return [state, -1 + 101 * (state == 52), int(state == 52)]

print("hello")
"""


def checked(tmp_path, edits=(), source=ENVIRONMENT):
    path = tmp_path / "MBRLEnvironment.py"
    path.write_text(edited(source, edits))
    return check_environment(path, Options())


@pytest.mark.parametrize("source", [ENVIRONMENT, PLAIN], ids=["arrays", "plain"])
def test_a_sound_environment_passes_on_every_pair(tmp_path, source):
    side = checked(tmp_path, source=source)
    assert side.status == "passed"
    assert "276 pairs" in side.summary  # 69 states that are not the goal, and 4 actions


def test_the_task_until_2023_is_right_too(tmp_path):
    assert checked(tmp_path, UNTIL_2023).status == "passed"


def test_wind_before_the_move_is_shown_by_the_shortest_walk(tmp_path):
    finding = checked(tmp_path, WIND_FIRST).finding
    assert [step.astuple()[:2] for step in finding.history] == [(3, 1), (10, 1)]
    assert "From state 17, action 1 (right) gave state 24" in finding.message
    assert "only give state 25" in finding.message


FAULTS = {
    "start": (["(0, 3))", "(0, 4))"], "starts"),
    "far corner": (["self.move(a)", "self.move(0 if self.state() == 42 and a == 3 else a)"], "step"),
    "goal pays the step too": (["100 if", "99 if"], "step"),
    "goal does not end": (["-1.0, done", "-1.0, False"], "step"),
    "proportion ignored": (["= wind_proportion", "= 1.0"], "wind"),
    "proportion rounded": (["= wind_proportion", "= round(wind_proportion * 4) / 4"], "wind"),
    "no wind until 2023": ([*UNTIL_2023, "= 1.0", "= 0.0"], "wind"),
}


@pytest.mark.parametrize(("edits", "word"), FAULTS.values(), ids=FAULTS)
def test_faults(tmp_path, edits, word):
    side = checked(tmp_path, edits)
    assert (side.status, side.finding.area) == ("failed", "model")
    assert word in side.finding.title


UNREADABLE = {
    "another name": (["class WindyGridworld", "class Grid"], "defines no WindyGridworld"),
    "another parameter": (["wind_proportion", "p"], "should take wind_proportion"),
    "Gymnasium's shape": (["-1.0, done", "-1.0, done, False, {}"], "step should return"),
    "crash": (["self.move(a)", "self.move({0: 0}[a])"], "KeyError"),
    "exit": (["import numpy", "import os; os._exit(3); import numpy"], "code 3"),
}


@pytest.mark.parametrize(("edits", "reason"), UNREADABLE.values(), ids=UNREADABLE)
def test_what_cannot_be_run_is_not_checked(tmp_path, edits, reason):
    side = checked(tmp_path, edits)
    assert side.status == "not-checked"
    assert reason in side.summary
