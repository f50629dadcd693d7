"""Verdicts follow from what was verified, and scores from what the faults do."""

import os
import subprocess
import sys
import time
from xml.etree import ElementTree

import attrs
import psutil
import pytest
from candidates.sources import AGENT, check_source, list_faulty_lines

from mbrl_ref.oracle import Report
from mbrl_ref.oracle.grading.course import Course
from mbrl_ref.oracle.grading.grades import Grade
from mbrl_ref.oracle.grading.rubric import Rubric
from mbrl_ref.oracle.reporting.junit import write_junit

pytestmark = pytest.mark.heavy

LOOP = "range(self.planning_steps)"
NO_PLANNING = (
    (", planning_steps):", "):"),
    (", self.planning_steps = alpha, gamma, epsilon, planning_steps", " = alpha, gamma, epsilon"),
    (LOOP, "()"),
)
WRONG_SIGN, ARGMIN = ("+= self.alpha", "-= self.alpha"), ("argmax", "argmin")


def test_an_action_method_that_cannot_be_driven_makes_the_verdict_inconclusive(tmp_path):
    report = check_source(
        tmp_path, AGENT, ("choose_action(self, state):", "choose_action(self):\n        state = self.state")
    )
    assert (report.verdict, report.exit_code, bool(report)) == ("inconclusive", 2, False)
    assert [unverified.lines for unverified in report.unverified] == [("A2.3",)]
    assert report.score == 7 / 8
    write_junit([report], tmp_path / "report.xml")
    assert ElementTree.parse(tmp_path / "report.xml").getroot().get("errors") == "1"


def test_an_agent_without_an_action_method_conforms_with_a_full_score(tmp_path):
    report = check_source(tmp_path, AGENT, ("def choose_action", "def unused"), name="DynaQ")
    assert (report.verdict, report.score, dict(report.lines)["A2.3"]) == ("conforms", 1, "untold")


def test_an_action_method_with_a_mode_is_checked(tmp_path):
    edits = (
        ("(self, state):", "(self, state, training):"),
        ("if random.random() <", "if training and random.random() >"),
    )
    assert list_faulty_lines(check_source(tmp_path, AGENT, *edits)) == ["A2.3"]


def test_an_agent_that_never_plans_is_held_to_its_claim(tmp_path):
    report = check_source(tmp_path, AGENT, *NO_PLANNING)
    assert (list_faulty_lines(report), any("q-learning" in note for note in report.notes)) == (["A2.7"], True)
    assert [label for label, status in report.lines if status == "wrong"] == [
        "A2.7",
        "A2.11",
        "A2.10",
        "A2.8",
        "A2.9",
    ]
    unnamed = check_source(tmp_path, AGENT, *NO_PLANNING, ("DynaQ", "Agent"))
    assert (unnamed.algorithm, unnamed.verdict) == ("q-learning", "conforms")


def test_a_model_that_stops_growing_fails(tmp_path):
    edit = (
        "        self.model[state, action] =",
        "        if len(self.model) < 60 or (state, action) in self.model:\n            self.model[state, action] =",
    )
    assert check_source(tmp_path, AGENT, edit, diagnose=False).verdict == "fails"


@pytest.mark.parametrize(
    ("edit", "convergence", "score"),
    [
        (WRONG_SIGN, "no-progress", 0.25),
        (("self.gamma * ", "0 * "), "improves", 0.6),
        ((LOOP, "range(min(self.planning_steps, 50))"), "converges", 7 / 8),
    ],
)
def test_a_score_is_capped_by_convergence(tmp_path, edit, convergence, score):
    report = check_source(tmp_path, AGENT, edit)
    assert (report.convergence, report.score) == (convergence, score)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "edit", [WRONG_SIGN, (LOOP, "range(1, self.planning_steps)"), ("r + self.gamma", "r + 1")]
)
def test_a_further_fault_does_not_raise_the_score(tmp_path, edit):
    assert check_source(tmp_path, AGENT, edit, ARGMIN).score <= check_source(tmp_path, AGENT, edit).score


@pytest.mark.parametrize(("caps", "earned"), [("", 2.5), ("[caps]\nno-progress = 0.1", 1.0)])
def test_a_rubric_sets_the_caps(tmp_path, caps, earned):
    (tmp_path / "rubric.toml").write_text(f"total = 10\n[points]\ndyna-q = 10\n{caps}")
    report = Report(
        algorithm="dyna-q",
        lines=(("A2.3", "right"), ("A2.5", "untold"), ("A2.6", "wrong")),
        convergence="no-progress",
    )
    grade = attrs.evolve(Grade.unchecked("student", None, "", ()), dyna=report)
    [mark] = Rubric.read(tmp_path / "rubric.toml", Course()).marks(grade)
    assert (mark.earned, mark.to_review) == (earned, 0)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGSTOP")
def test_a_suspended_check_reports_no_hang(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    command = [sys.executable, "-m", "mbrl_ref", "check", "agent.py", "--timeout", "2"]
    process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    time.sleep(1.5)
    processes = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
    for suspended in processes:
        suspended.suspend()
    time.sleep(3)
    for suspended in processes:
        suspended.resume()
        time.sleep(0.1)
    assert (process.communicate()[0].split()[1], process.returncode) == ("conforms", 0)
