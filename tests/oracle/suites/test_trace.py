"""Traces: those of real course submissions, and those that the recorder makes."""

import copy
import json
from pathlib import Path

import pytest
from candidates import course

import mbrl_ref as mb
from mbrl_ref.oracle import record, verify

RECORDED = {path.name[:2]: path for path in sorted(Path(__file__).with_name("recorded").glob("*.jsonl"))}


def rewritten(tmp_path, lines):
    path = tmp_path / "trace.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("number", [f"{number:02}" for number in range(1, 12)])
def test_a_recorded_trace_gets_the_verdict_in_its_name(number):
    assert verify(RECORDED[number]).verdict == RECORDED[number].name.split(".")[1]


@pytest.mark.parametrize(
    ("number", "rule"),
    [("01", "state-then-action"), ("02", "uniform-pair"), ("03", "uniform-transition"), ("04", "by-visits")],
)
def test_the_likeliest_planning_rule_is_the_true_one(number, rule):
    assert verify(RECORDED[number]).readings["planning_sample"][0] == rule


@pytest.mark.parametrize("number", ["07", "08", "09"])
def test_only_keep_all_explains_the_course_queues(number):
    assert verify(RECORDED[number]).readings["requeue"] == ("keep-all",)
    assert verify(RECORDED[number], require={"requeue": "replace"}).verdict == "fails"


def test_an_allowed_departure_conforms():
    report = verify(RECORDED["09"], allow=["direct-update"])
    assert (report.verdict, report.departures) == ("conforms", ("direct-update",))


@pytest.mark.parametrize("seed", [None, 7])
def test_runs_are_pooled_only_if_their_seeds_differ(tmp_path, seed):
    lines = [line | {"seed": seed} if line["op"] == "start" else line for line in lines_of(RECORDED["06"])]
    report = verify(rewritten(tmp_path, lines))
    assert report.verdict == "conforms"
    assert "one by one" in report.notes[0]


@pytest.mark.parametrize(
    ("line", "change", "cause"),
    [
        (1, {"version": 2}, "version 1"),
        (1, {"alpha": 1.5}, "alpha must be a number in (0, 1], not 1.5"),
        (1, {"theta": None}, "theta is missing"),
        (1, {"algorithm": "sarsa"}, "'sarsa'"),
        (1, {"n_states": 10**9}, "may have 10,000,000 values"),
        (2, {"op": "dream"}, "'dream'"),
        (2, {"state": -1}, "state must be an integer from 0 to 3, not -1"),
        (2, {"reward": "1"}, "reward must be a finite number"),
        (2, {"terminal": "false"}, "terminal must be True or False"),
        (2, {"q": [[0, 0], [0]]}, "shape (4, 4)"),
        (2, {"q": None}, "needs q, or planned"),
        (2, {"planned": [[0, 1]]}, "planned must be a list"),
        (3, {"state": 1}, "truncated"),
    ],
)
def test_a_broken_trace_gets_its_line_and_the_cause(tmp_path, line, change, cause):
    lines = lines_of(RECORDED["07"])
    lines[line - 1] |= change
    report = verify(rewritten(tmp_path, lines))
    assert report.verdict == "error"
    assert report.error.startswith(f"line {line}: ")
    assert cause in report.error


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_trace_as_windows_saves_it_gives_the_same_result(tmp_path, encoding):
    path = tmp_path / "trace.jsonl"
    text = RECORDED["09"].read_text().replace('"state":2', '"state":2.0').replace("\n", "\r\n\r\n")
    path.write_bytes(text.encode(encoding))
    assert (verify(path).verdict, verify(path).readings) == ("departs", verify(RECORDED["09"]).readings)


START = {
    "op": "start",
    "version": 1,
    "algorithm": "dyna-q",
    "n_states": 3,
    "n_actions": 2,
    "alpha": 0.5,
    "gamma": 0.5,
}


def learn(state, action, reward, next_state, terminal=False, **more):
    return {"op": "learn", **locals(), **more}


@pytest.mark.parametrize(
    ("planned", "value", "verdict"),
    [
        ([[0, 0, 1]] * 3, 0.9375, "conforms"),
        ([[0, 0, 1]] * 3, 0.875, "fails"),
        ([[0, 0, 1]] * 2, 0.875, "fails"),
        ([[0, 0, 1]] * 4, 0.96875, "fails"),
        ([[0, 0, 1], [0, 1, 1], [0, 0, 1]], 0.875, "fails"),
        ([[0, 0, 1], [0, 0, 2], [0, 0, 1]], 0.9375, "fails"),
    ],
)
def test_planned_picks_must_be_possible_and_give_the_table(tmp_path, planned, value, verdict):
    lines = [
        START | {"planning_updates": 3},
        learn(0, 0, 1, 1, planned=planned, q=[[value, 0], [0, 0], [0, 0]]),
    ]
    assert verify(rewritten(tmp_path, lines)).verdict == verdict


def test_a_step_too_branched_to_decide_is_inconclusive(tmp_path):
    agent, lines = (
        course.DynaAgent(3, 2, 0.01, 0.5, seed=0),
        [START | {"planning_updates": 40, "alpha": 0.01}],
    )
    for step in [(0, 0, 1.0, 1), (1, 1, 2.0, 0)]:
        agent.update(*step[:3], False, step[3], 40)
        lines.append(learn(*step, q=agent.Q_sa.tolist()))
    report = verify(rewritten(tmp_path, lines))
    assert report.verdict == "inconclusive"
    assert "line 3" in str(report) and "branches" in str(report)


def test_a_run_that_acts_in_a_terminal_state_proves_no_fault(tmp_path):
    lines = [
        START | {"planning_updates": 0},
        learn(1, 0, 4, 0, q=[[0, 0], [2, 0], [0, 0]]),
        learn(0, 0, 1, 1, True, q=[[1, 0], [2, 0], [0, 0]]),
    ]
    assert verify(rewritten(tmp_path, lines)).verdict == "inconclusive"


def test_actions_in_a_trace_are_judged(tmp_path):
    lines = [START | {"planning_updates": 0, "epsilon": 0}, learn(0, 1, 4, 0, q=[[0, 2], [0, 0], [0, 0]])]
    verdicts = [
        verify(rewritten(tmp_path, [*lines, {"op": "act", "state": 0, "action": a}])).verdict for a in (0, 1)
    ]
    assert verdicts == ["fails", "conforms"]


def train(agent, steps, k, evaluate_on_it=False):
    env, chance = mb.envs.make("windy-gridworld", wind=0.9), mb.Seeded(1)
    state = env.reset(chance)
    for count in range(steps):
        action = agent.select_action(state, 0.1)
        if evaluate_on_it and count == 40:
            env.reset(chance)
        step, _ = env.step(action, chance)
        agent.update(state, action, step.reward, step.terminal, step.next_state, k)
        state = env.reset(chance) if step.terminal or count % 100 == 99 else step.next_state
    return env.mdp


class Telling(course.DynaAgent):
    def update(self, *step):
        self.planned = []
        super().update(*step)

    def sample_successor(self, s, a):
        self.planned.append((s, a, super().sample_successor(s, a)))
        return self.planned[-1][2]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("build", "k", "switches", "verdict"),
    [
        (course.DynaAgent, 3, {}, "conforms"),
        *[
            (
                course.PrioritizedSweepingAgent,
                5,
                {"requeue": "keep-all", "equal_priorities": order},
                "conforms",
            )
            for order in ("fifo", "lowest-pair", "highest-pair")
        ],
        (course.PrioritizedSweepingAgent, 5, {"equal_priorities": "lifo"}, "conforms"),
        (course.PrioritizedSweepingAgent, 5, {"dtype": "float32"}, "conforms"),
        (course.PrioritizedSweepingAgent, 5, {"fault": "only-one-predecessor"}, "fails"),
        (Telling, 30, {"dtype": "float32"}, "conforms"),
        (Telling, 30, {"fault": "uniform-successor"}, "fails"),
    ],
)
def test_real_training_is_recorded_and_judged(tmp_path, build, k, switches, verdict):
    own = (
        {"algorithm": "dyna-q"}
        if issubclass(build, course.DynaAgent)
        else {"algorithm": "prioritized-sweeping", "theta": 0.01}
    )
    with record(tmp_path / "run.jsonl") as recorder:
        agent = build(70, 4, 0.2, 1.0, seed=0, **switches)
        mdp = train(recorder.wrap(agent, planning_updates=k, alpha=0.2, gamma=1.0, q_every=25, **own), 600, k)
    report = verify(tmp_path / "run.jsonl", env=mdp)
    assert report.verdict == verdict, str(report)


def test_evaluating_on_the_training_environment_is_caught(tmp_path):
    with record(tmp_path / "run.jsonl") as recorder:
        agent = recorder.wrap(
            course.DynaAgent(70, 4, 0.2, 1.0, seed=0),
            algorithm="dyna-q",
            planning_updates=0,
            alpha=0.2,
            gamma=1,
        )
        mdp = train(agent, 60, 0, evaluate_on_it=True)
    assert verify(tmp_path / "run.jsonl").verdict == "conforms"
    assert [finding.line for finding in verify(tmp_path / "run.jsonl", env=mdp).findings] == ["A2.4"]


def test_a_crash_in_training_keeps_the_steps_so_far(tmp_path):
    with pytest.raises(ZeroDivisionError), record(tmp_path / "run.jsonl") as recorder:
        agent = recorder.wrap(
            course.DynaAgent(3, 2, 0.5, 0.5), algorithm="dyna-q", planning_updates=1, alpha=0.5, gamma=0.5
        )
        agent.update(0, 0, 1.0, False, 1, 1)
        agent.update(0, 0, 1 / 0, False, 1, 1)
    assert [line.get("q")[0][0] for line in lines_of(tmp_path / "run.jsonl")] == [0, 0.75]


def test_a_copy_made_for_evaluation_stays_out_of_the_trace(tmp_path):
    with record(tmp_path / "run.jsonl") as recorder:
        agent = recorder.wrap(
            course.DynaAgent(3, 2, 0.5, 0.5), algorithm="dyna-q", planning_updates=1, alpha=0.5, gamma=0.5
        )
        copy.deepcopy(agent).update(0, 0, 4.0, False, 1, 1)
        agent.update(0, 0, 1.0, False, 1, 1)
    assert [line.get("q")[0][0] for line in lines_of(tmp_path / "run.jsonl")] == [0, 0.75]


def test_a_required_tie_rule_that_no_action_tests_is_not_checked(tmp_path):
    lines = [START | {"planning_updates": 0, "epsilon": 0.1}, learn(0, 1, 4, 0, q=[[0, 2], [0, 0], [0, 0]])]
    acts = [{"op": "act", "state": 0, "action": 1}, {"op": "act", "state": 1, "action": 0}]
    report = verify(rewritten(tmp_path, lines + acts), require={"ties": "random"})
    assert "ties" not in report.readings
    assert {one.name: one.status for one in report.checks}["ties"] == "not-checked"


@pytest.mark.parametrize(("value", "verdict"), [(0, "conforms"), (0.5, "conforms"), (0.25, "fails")])
def test_a_priority_that_equals_theta_may_show_a_step_later_to_have_been_queued(tmp_path, value, verdict):
    start = START | {"algorithm": "prioritized-sweeping", "planning_updates": 1, "theta": 1}
    lines = [
        start,
        learn(0, 0, 0, 1, q=[[0, 0], [0, 0], [0, 0]]),
        learn(1, 0, 4, 2, True, q=[[0, 0], [2, 0], [0, 0]]),  # The predecessor's priority is 0.5 * 2.
        learn(1, 1, 0, 2, True, q=[[value, 0], [2, 0], [0, 0]]),
    ]
    assert verify(rewritten(tmp_path, lines)).verdict == verdict
