"""Agents as people write them: other interfaces, notebooks, limits, and several faults at once."""

import json
import textwrap
from pathlib import Path

import numpy as np
import pytest
from candidates import catalogue

import mbrl_ref as mb
from mbrl_ref.cli import example_agents
from mbrl_ref.cli.main import main
from mbrl_ref.oracle import Interface, check, check_file, record, verify

pytestmark = pytest.mark.heavy

AGENT = """
import random
import numpy as np

class Dyna:
    def __init__(self, num_states, num_actions, lr=0.1, discount=0.9, eps=0.1, n_planning=5):
        self.table = np.zeros((num_states, num_actions))
        self.lr, self.discount, self.eps, self.n, self.model = lr, discount, eps, n_planning, {}

    def choose_action(self, s):
        row = list(self.table[s])
        return random.randrange(len(row)) if random.random() < self.eps else row.index(max(row))

    def update(self, s, a, r, s_next):
        self.table[s][a] += self.lr * (r + self.discount * max(self.table[s_next]) - self.table[s][a])
        self.model[s, a] = r, s_next
        for _ in range(self.n):
            (s, a), (r, s_next) = random.choice(list(self.model.items()))
            self.table[s][a] += self.lr * (r + self.discount * max(self.table[s_next]) - self.table[s][a])
"""
PLANNED = "            self.table[s][a] += self.lr * ("
DRAW = "(s, a), (r, s_next) = random.choice(list(self.model.items()))"


def judged(tmp_path, *edits, source=AGENT, name="agent.py", **keywords):
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    (tmp_path / name).write_text(source, encoding="utf-8")
    [report] = check_file(tmp_path / name, **keywords)
    return report


def test_one_slip_costs_one_line_and_an_agent_that_does_not_learn_scores_near_0(tmp_path):
    assert judged(tmp_path).score == 1
    slip = judged(
        tmp_path,
        "self.discount * max(self.table[s_next]) - self.table[s][a])\n        self.model",
        "max(self.table[s_next]) - self.table[s][a])\n        self.model",
    )
    assert [label for label, status in slip.lines if status != "right"] == ["A2.6"]
    assert judged(tmp_path, "s, a, r, s_next):\n", "s, a, r, s_next):\n        return\n").score == 0


SOUND = {
    "as it is": ((), ""),
    "a dict of rows": (
        (
            "np.zeros((num_states, num_actions))",
            "defaultdict(lambda: [0] * num_actions)",
            "import random",
            "import random; from collections import defaultdict",
        ),
        "",
    ),
    "planning called by the loop": (("        for _ in", "    def planning(self):\n        for _ in"), ""),
    "a missing import and an experiment": (
        ("import random", "import random, not_installed\nwhile input(): pass"),
        "",
    ),
    "no gamma": (
        (", discount=0.9", "", "= lr, discount,", "= lr, None,", "self.discount *", "0.95 *"),
        "0.95",
    ),
    "no K": ((", n_planning=5", "", "n_planning, {}", "None, {}", "range(self.n)", "range(25)"), "25"),
    "a refused epsilon": (
        ("        self.table = ", "        assert eps > 0\n        self.table = "),
        "epsilon",
    ),
    "four decimals": (("= r, s_next", "= round(r / 3, 4) * 3 if abs(r) < 0.1 else r, s_next"), "decimals"),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_class_conforms_with_no_glue_and_its_limit_is_named(tmp_path, name):
    edits, limit = SOUND[name]
    report = judged(tmp_path, *edits)
    assert report.verdict == "conforms", str(report)
    assert [limit in text for text in report.limits] == ([True] if limit else [])


def test_three_faults_are_three_findings_and_each_points_at_its_statement(tmp_path):
    report = judged(
        tmp_path,
        *("s_next):\n        self.table[s][a] += self.lr * (", "s_next):\n        self.table[s][a] += ("),
        *(f"{PLANNED}r + self.discount * ", f"{PLANNED}r + "),
        *("randrange(len(row))", "randrange(max(len(row) - 1, 1))"),
    )
    assert [(one.line, one.source and one.source.line) for one in report.findings] == [
        ("A2.6", 15),
        ("A2.11", 19),
        ("A2.3", None),
    ]
    assert [bool(one.mistake) for one in report.findings] == [True, True, False]
    assert report.to_json()["findings"][0]["source"] == {"file": "agent.py", "line": 15}
    assert (
        report.score == 0.6
    )  # Five lines of eight are right, and the cap for an agent that learns suboptimally applies.


def test_an_agent_that_learns_nothing_scores_nothing(tmp_path):
    assert (
        judged(tmp_path, "s_next):\n", "s_next):\n        self.choose_action(s)\n        return\n").score == 0
    )


def test_a_pair_drawn_once_for_all_k_updates_fails(tmp_path):
    edits = (
        "        for _ in range(self.n):\n            " + DRAW,
        f"        {DRAW}\n        for _ in range(self.n):",
    )
    assert [one.line for one in judged(tmp_path, *edits).findings] == ["A2.8"]


def test_a_schedule_for_epsilon_is_held_constant(tmp_path):
    report = judged(
        tmp_path, "        self.model[s, a]", "        self.eps *= 0.9999\n        self.model[s, a]"
    )
    assert report.verdict == "conforms" and dict(report.lines)["A2.3"] == "right"


def test_instances_that_share_a_model_are_told_so(tmp_path):
    [finding] = judged(
        tmp_path, "n_planning, {}", "n_planning, Dyna.shared", "class Dyna:", "class Dyna:\n    shared = {}"
    ).findings
    assert "share" in finding.title


def test_a_crash_inside_a_library_is_placed_in_the_users_file(tmp_path):
    finding = judged(
        tmp_path,
        "        self.model[s, a]",
        "        r < 0 and np.random.choice(2, p=[1, 1])\n        self.model[s, a]",
    ).findings[0]
    assert (finding.source.file, finding.source.line) == ("agent.py", 16)


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        (("import numpy as np", "import not_installed as np"), "not_installed"),
        (("s, a, r, s_next):", "x, y, r, a, z):"), "self.agent.update("),
    ],
)
def test_what_cannot_be_driven_is_an_error(tmp_path, edits, cause):
    report = judged(tmp_path, *edits)
    assert (report.verdict, cause in report.error) == ("error", True), str(report)


LEARNER = """
import random

class Learner:
    def __init__(self, num_states, num_actions, alpha, gamma, rar, radr=0.9, dyna=0):
        self.rewards, self.values = ([[0.0] * num_actions for _ in range(num_states)] for _ in range(2))
        self.alpha, self.gamma, self.rar, self.radr, self.dyna, self.log = alpha, gamma, rar, radr, dyna, []

    def querysetstate(self, s):
        row = self.values[s]
        self.s, self.a = s, random.randrange(len(row)) if random.random() < self.rar else row.index(max(row))
        return self.a

    def query(self, s_prime, r):
        self.log.append((self.s, self.a, r, s_prime))
        for s, a, r, to in [self.log[-1], *random.choices(self.log, k=self.dyna)]:
            self.values[s][a] += self.alpha * (r + self.gamma * max(self.values[to]) - self.values[s][a])
        self.rar *= self.radr
        return self.querysetstate(s_prime)
"""


def test_an_agent_that_picks_its_next_action_is_driven_both_ways(tmp_path):
    report = judged(tmp_path, source=LEARNER)
    assert (report.verdict, report.departures) == ("conforms", ("replay",))
    forgets = judged(
        tmp_path,
        "        return self.a\n",
        "        chosen, self.a = self.a, 0\n        return chosen\n",
        source=LEARNER,
    )
    assert [one.line for one in forgets.findings] == ["A2.3"]


def test_a_teacher_declares_an_interface(tmp_path):
    declaration = """Interface(name="ours", start="begin", step="onward", last_state="s", last_action="a",
        parameters={"rar": "epsilon"}, constants={"radr": 1}, allows="replay")"""
    (tmp_path / "course.py").write_text(f"from mbrl_ref.oracle import Interface\nOURS = {declaration}")
    edits = "querysetstate", "begin", "query(", "onward("
    assert judged(tmp_path, *edits, source=LEARNER, interface=f"{tmp_path / 'course.py'}:OURS")
    assert Interface(name="x", learn="a b").learn == ("a", "b")


def test_a_notebook_is_checked_by_its_definitions_and_cited_by_cell(tmp_path):
    head, _, method = AGENT.replace(f"{PLANNED}r + self.discount * ", f"{PLANNED}r + ").partition(
        "    def update"
    )
    cells = [
        "%matplotlib inline\n!pip install jdc\nimport jdc",
        head,
        "Dyna(1, 1).update(0, 0, 0, 0)  # Run out of order.",
        "%%add_to Dyna\n" + textwrap.dedent("    def update" + method),
        "%%bash\nexit 1",
        "while True:\n    %time Dyna(1, 1)",
    ]
    notebook = {
        "cells": [
            {"cell_type": "markdown", "source": "# Übung"},
            *({"cell_type": "code", "source": cell.splitlines(True)} for cell in cells),
        ]
    }
    [finding] = judged(tmp_path, source=json.dumps(notebook), name="work.ipynb").findings
    assert (finding.line, finding.source.cell, finding.source.line) == ("A2.11", 5, 7)


@pytest.mark.parametrize(
    ("target", "departures"),
    [
        (mb.DynaQ, ()),
        (mb.CountModel, ()),
        (mb.ValueChangeSweeping, ("value-change-priority",)),
        (
            mb.DynaQ(
                n_states=1,
                n_actions=1,
                planning_updates=0,
                epsilon=0,
                alpha=1,
                gamma=1,
                model="pair-mean-reward",
            ),
            ("pair-mean-reward",),
        ),
    ],
    ids=["class", "model", "sweeping", "instance"],
)
def test_the_librarys_own_values_need_no_adapter(target, departures):
    report = check(target, None if isinstance(target, type) else "dyna-q", allow=departures)
    assert (report.verdict, report.departures) == ("conforms", departures), str(report)


def test_a_scope_is_obeyed_or_refused_and_a_failure_says_where_it_is_right():
    adapter = catalogue.adapter("dyna-q", fault="most-frequent-successor")
    assert check(adapter, "dyna-q", scope=["deterministic"])
    assert any("--scope deterministic" in note for note in check(adapter, "dyna-q").notes)
    for keywords in {"scope": ["win-loss"]}, {"tree_policy": "uct"}:
        with pytest.raises(mb.InputError, match="dyna-q has no"):
            check(adapter, "dyna-q", **keywords)


def test_a_required_reading_that_is_never_seen_fails():
    report = check(
        catalogue.adapter("dyna-q-plus", untried="ignored"), "dyna-q-plus", require={"untried": "planned"}
    )
    assert [one.line for one in report.findings] == ["DQP.7"]


@pytest.mark.parametrize(
    ("algorithm", "switches", "line"),
    [
        ("dyna-q", {}, None),
        ("prioritized-sweeping", {"dtype": "float32", "requeue": "keep-all"}, None),
        ("dyna-q", {"fault": "only-latest-pair-planned"}, "A2.8"),
        ("prioritized-sweeping", {"fault": "most-frequent-successor"}, "A3.11"),
    ],
)
def test_a_recorded_run_is_decided_at_a_large_k(tmp_path, algorithm, switches, line):
    settings = {"planning_updates": 12, "alpha": 0.2, "gamma": 1.0, "epsilon": 0.1, "seed": 0}
    agent = catalogue.adapter(algorithm, **switches)(70, 4, **settings)
    world, chance = mb.envs.make("windy-gridworld", wind=0.7), mb.Seeded(0)
    with record(tmp_path / "run.jsonl") as recorder:
        own = {"theta": 0.01} if "sweeping" in algorithm else {}
        watched, state = recorder.wrap(agent, algorithm=algorithm, **settings, **own), world.reset(chance)
        for _ in range(1000):
            step, _ = world.step(watched.act(state), chance)
            watched.learn(*step.astuple())
            state = world.reset(chance) if step.terminal else step.next_state
    report = verify(tmp_path / "run.jsonl")
    assert type(agent.q) is np.ndarray
    assert [one.line for one in report.findings] == [line] * bool(line), str(report)
    assert line or {one.name for one in report.checks if one} >= {"learning", "outcomes"}


def test_an_agent_that_hangs_is_waited_for_only_once(tmp_path):
    log = tmp_path / "hangs.txt"
    # The sandbox would deny open().
    hang = f"def update(*_):\n    import os; os.system('printf x >> {log}')\n    while True: pass\n"
    source = Path(example_agents.__file__).read_text()
    (tmp_path / "MBRLAgents.py").write_text(f"{source}{hang}DynaAgent.update = update\n")
    [report] = check_file(tmp_path / "MBRLAgents.py", "DynaAgent", timeout=1)
    assert (report.verdict, log.read_text()) == ("fails", "x")


BOOKS_SWEEPING = """
import heapq
import numpy as np

class Sweeping:
    def __init__(self, n_states, n_actions, alpha, gamma, n_planning, theta):
        self.q, self.model, self.heap = np.zeros((n_states, n_actions)), {}, []
        self.alpha, self.gamma, self.n, self.theta = alpha, gamma, n_planning, theta

    def choose_action(self, s):
        return self.q[s].argmax()

    def error(self, s, a):
        r, s_next = self.model[s, a]
        return r + self.gamma * self.q[s_next].max() - self.q[s, a]

    def push(self, p, s, a):
        if p > self.theta:
            heapq.heappush(self.heap, (-p, s, a))

    def update(self, s, a, r, s_next):
        self.model[s, a] = r, s_next
        self.push(self.error(s, a), s, a)
        for _ in range(self.n):
            if self.heap:
                _, s, a = heapq.heappop(self.heap)
                self.q[s, a] += self.alpha * self.error(s, a)
                for pair in [pair for pair, (_, to) in self.model.items() if to == s]:
                    self.push(abs(self.error(*pair)), *pair)
"""


def test_a_signed_priority_with_a_last_outcome_model_is_one_known_mistake(tmp_path):
    report = judged(tmp_path, source=BOOKS_SWEEPING)
    assert [(one.line, bool(one.mistake)) for one in report.findings] == [("A3.6", True)]
    assert report.score > 0.7


def test_a_class_in_hand_takes_an_interface_as_it_is_or_by_name(tmp_path):
    names = {}
    exec(AGENT.replace("def update", "def absorb"), names)
    (tmp_path / "course.py").write_text(
        "from mbrl_ref.oracle import Interface\nOURS = Interface(name='ours', learn='absorb')"
    )
    for interface in Interface(name="ours", learn="absorb"), f"{tmp_path / 'course.py'}:OURS":
        assert check(names["Dyna"], "dyna-q", interface=interface)


def test_the_reports_explain_command_gives_the_value_that_it_wants(capsys):
    report = check(example_agents.PrioritizedSweepingAgent)
    [words] = [
        line.partition("mbrl-ref")[2].split() for line in str(report).splitlines() if "ref explain" in line
    ]
    assert main(words) == 0
    assert f"{report.findings[0].allowed[0].value:.7g}" in capsys.readouterr().out
