"""Whole programs: those that are observed as they run, and training loops that are driven."""

from pathlib import Path

import pytest
from candidates.sources import check_source, edit_source, format_notebook, list_faulty_lines

from mbrl_ref.oracle import check, check_file

pytestmark = pytest.mark.heavy

FAULTY_MAZE = (Path(__file__).parents[3] / "examples/dyna_maze.py").read_text()
MAZE = edit_source(FAULTY_MAZE, ("(r + GAMMA * Q[next_state]", "(r + GAMMA * Q[s_next]"))
STEP = "        next_state, reward = take_step(state, action)\n"
SWEEPING = """\
import heapq, random
from collections import defaultdict
import matplotlib.pyplot as plt
from tqdm import trange

ACTIONS, THETA = ("left", "right"), 1e-4

def move(position, action):
    position = max(0, position + (1 if action == "right" else -1))
    return position, -1.0, position == 9

def run_sweeping(alpha=0.5, gamma=0.9, epsilon=0.2, n=4):
    q, model, queue = defaultdict(float), {}, []
    def compute_error(s, a):
        r, successor, is_last = model[s, a]
        return r + (0 if is_last else gamma * max(q[successor, b] for b in ACTIONS)) - q[s, a]
    def enqueue(s, a):
        if (priority := abs(compute_error(s, a))) > THETA:
            heapq.heappush(queue, (-priority, s, a))
    for _ in trange(80):
        state, done = 0, False
        while not done:
            action = random.choice(ACTIONS) if random.random() < epsilon else max(ACTIONS, key=lambda b: q[state, b])
            next_state, reward, done = move(state, action)
            model[state, action] = reward, next_state, done
            enqueue(state, action)
            for _ in range(n):
                if queue:
                    _, s, a = heapq.heappop(queue)
                    q[s, a] += alpha * compute_error(s, a)
                    for pair in [pair for pair in model if model[pair][1] == s]:
                        enqueue(*pair)
            state = next_state

figure, (left, right) = plt.subplots(1, 2)
run_sweeping()
plt.show()
"""
TUPLE_ACTIONS = """\
import random

MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
Q = {(y, x): dict.fromkeys(MOVES, 0.0) for y in range(4) for x in range(4)}
model, epsilon = {}, 0.3


def take_step(state, move):
    next_state = tuple(min(max(sum(pair), 0), 3) for pair in zip(state, move))
    return next_state, float(next_state == (3, 3))


def compute_change(state, move, next_state, reward):
    return 0.2 * (reward + 0.8 * max(Q[next_state].values()) - Q[state][move])


for _ in range(100):
    state = 0, 0
    while state != (3, 3):
        explores, best = random.random() < epsilon, max(Q[state].values())
        move = random.choice([move for move in MOVES if explores or Q[state][move] == best])
        next_state, reward = take_step(state, move)
        Q[state][move] += compute_change(state, move, next_state, reward)
        model[state, move] = next_state, reward
        for (s, a), outcome in random.choices(list(model.items()), k=3):
            Q[s][a] += compute_change(s, a, *outcome)
        state = next_state
"""
CORRECT_PROGRAMS = {
    "script": (MAZE,),
    "sweeping with a dict of pairs": (SWEEPING,),
    "shaped reward and schedules": (
        MAZE,
        (STEP, f"{STEP}        reward -= 0.5 * (next_state == state)\n"),
        ("    state = START\n", "    state = START\n    ALPHA, EPSILON = ALPHA * 0.995, EPSILON * 0.995\n"),
    ),
    "literals": (
        MAZE,
        ("ALPHA * ", "0.3 * "),
        ("GAMMA * ", "0.8 * "),
        ("ALPHA, GAMMA, EPSILON, PLANNING_STEPS = 0.1, 0.95,", "EPSILON, PLANNING_STEPS ="),
    ),
    "tuple actions and a helper with literals": (TUPLE_ACTIONS,),
    "row alias": (
        MAZE,
        ("        Q[state][action] += ALPHA", "        row = Q[state]\n        row[action] += ALPHA"),
    ),
    "a file beside the script": (
        MAZE,
        ("model = {}", "model = {}\nopen(__import__('os').path.dirname(__file__) + '/log.txt', 'w')"),
    ),
    "files and sleep": (
        MAZE,
        ("model = {}", "model = {}\nopen('log.txt', 'w').write('x')\n__import__('time').sleep(60)"),
    ),
}
REQUEUE = "if (p := abs(compute_error(*pair))) > THETA: heapq.heappush(queue, (-p, s, a))"
FAULTS = {
    "planning uses the real next state": ("A2.11", FAULTY_MAZE),
    "one update too few": ("A2.7", MAZE, ("range(PLANNING_STEPS)", "range(1, PLANNING_STEPS)")),
    "one update too few of n": (
        "A2.7", MAZE, ("range(PLANNING_STEPS)", "range(1, n)"),
        ("PLANNING_STEPS = 0.1, 0.95, 0.1, 5", "n = 0.1, 0.95, 0.1, 12"),
    ),
    "K times K updates": ("A2.7", MAZE, ("range(PLANNING_STEPS)", "range(PLANNING_STEPS**2)")),
    "planning in the current state": (
        "A2.8", MAZE, ("list(model.items())", "[item for item in model.items() if item[0][0] == state]"),
    ),
    "inverted test of epsilon": ("A2.3", MAZE, ("random() < EPSILON", "random() > EPSILON")),
    "popped pair requeued": ("A3.17", SWEEPING, ("enqueue(*pair)", REQUEUE)),
    "real backup without gamma": ("A2.6", MAZE, ("reward + GAMMA * ", "reward + ")),
    "planning writes to the real pair": ("A2.11", MAZE, ("Q[s][a]", "Q[state][action]")),
    "planning on the latest pair": (
        "A2.8", MAZE, ("random.choice(list(model.items()))", "(k := (state, action)), model[k]"),
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CORRECT_PROGRAMS)
def test_a_correct_program_conforms_and_its_directory_is_unchanged(tmp_path, name):
    report = check_source(tmp_path, *CORRECT_PROGRAMS[name])
    assert report.verdict == "conforms", str(report)
    assert [path.name for path in tmp_path.iterdir()] == ["agent.py"]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gives_one_finding_at_its_line(tmp_path, name):
    line, *program = FAULTS[name]
    report = check_source(tmp_path, *program)
    assert list_faulty_lines(report) == [line], str(report)


def test_a_finding_shows_the_authors_statement_and_states(tmp_path):
    definitions, _, loop = FAULTY_MAZE.partition("Q = np")
    [finding] = check_source(
        tmp_path, format_notebook(definitions, f"Q = np{loop}"), file_name="maze.ipynb"
    ).findings
    assert (finding.source.cell, finding.source.code) == (
        2,
        "Q[s][a] += ALPHA * (r + GAMMA * Q[next_state].max() - Q[s][a])",
    )
    assert 0 < len(finding.observed_steps) <= 4
    assert all("state (" in step for step in finding.observed_steps)


def test_an_unknown_variant_is_inconclusive(tmp_path):
    assert check_source(tmp_path, MAZE, ("(r + GAMMA", "(r - 0.37 * a + GAMMA")).verdict == "inconclusive"


def test_a_baseline_and_later_repetitions_do_not_hide_the_run_that_plans(tmp_path):
    definitions, _, loop = FAULTY_MAZE.partition("Q = np")
    body = "".join(f"    {line}\n" for line in f"Q = np{loop}".splitlines())
    (tmp_path / "learning.py").write_text(f"{definitions}def train(PLANNING_STEPS):\n{body}")
    script = (
        "import sys, learning\nfor k in 0, int(sys.argv[1]):\n    for _ in "
        "range(10**6):\n        learning.train(k)"
    )
    report = check_source(tmp_path, script, arguments=["5"])
    assert (list_faulty_lines(report), report.findings[0].source.file) == (["A2.11"], "learning.py")


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("input()", "EOFError"),
        ("open('maze.txt')", "maze.txt"),
        ("import absent_package; absent_package.start()", "absent_package"),
        ("while True: pass", "timeout"),
        ("__import__('subprocess').run(['true'])", "subprocess"),
        ("raise SystemExit", "no environment step"),
    ],
)
def test_a_program_that_cannot_train_gets_the_cause(tmp_path, statement, cause):
    report = check_source(tmp_path, MAZE, ("model = {}", f"model = {{}}\n{statement}"), timeout=2)
    assert (report.verdict, cause in report.error) == ("error", True), str(report)


LOOP = """\
import random
import numpy as np

def dyna_q(env, num_episodes=50, lr=0.1, eps=0.1, n_planning=5):
    discount = 0.9
    Q, model, returns = np.zeros((env.observation_space.n, env.action_space.n)), {}, []
    for _ in range(num_episodes):
        state, done = env.reset()[0], False
        eps = max(0.01, 0.99 * eps)
        while not done:
            action = env.action_space.sample() if random.random() < eps else Q[state].argmax()
            next_state, reward, terminated, truncated, _ = env.step(action)
            model[state, action] = reward, next_state, terminated
            for pair in [(state, action), *random.choices(list(model), k=n_planning)]:
                r, successor, is_last = model[pair]
                Q[pair] += lr * (r + discount * (not is_last) * Q[successor].max() - Q[pair])
            state, done = next_state, terminated or truncated
    return returns
"""
THREE_RESULTS = (
    ("next_state, reward, terminated, truncated, _ =", "reward, next_state, terminated ="),
    (" or truncated", ""),
)


@pytest.mark.parametrize(
    ("edits", "lines"),
    [
        ((), []),
        pytest.param(THREE_RESULTS, [], marks=pytest.mark.exhaustive),
        ((("argmax", "argmin"),), ["A2.3"]),
        ((("k=n_planning", "k=0"),), ["A2.7"]),
        ((("reward, next_state, terminated\n", "reward, next_state, terminated or truncated\n"),), ["A2.6"]),
    ],
)
def test_a_training_function_is_driven(edits, lines):
    namespace = {"__name__": "candidate"}
    exec(edit_source(LOOP, *edits), namespace)
    report = check(namespace["dyna_q"])
    assert (report.verdict, list_faulty_lines(report)) == ("fails" if lines else "conforms", lines), str(
        report
    )


def test_a_program_for_the_old_gym_runs_on_gymnasium(tmp_path):
    edits = (
        ("def dyna_q(env, ", "import gym\ndef dyna_q("),
        ("    discount =", "    env = gym.make('Taxi-v1')\n    discount ="),
        ("env.reset()[0]", "env.reset()"),
        ("terminated, truncated, _ =", "terminated, _ ="),
        (" or truncated", ""),
        ("    return returns\n", "dyna_q()"),
    )
    (tmp_path / "taxi.py").write_text(edit_source(LOOP, *edits))
    assert [report.verdict for report in check_file(tmp_path / "taxi.py")] == ["conforms"]


def test_a_baseline_whose_k_has_an_unknown_name_is_not_said_never_to_plan(tmp_path):
    definitions, _, loop = MAZE.replace("range(PLANNING_STEPS)", "range(steps)").partition("Q = np")
    definitions = definitions.replace(", PLANNING_STEPS =", " =").replace("0.95, 0.1, 5", "0.95, 0.1")
    body = "".join(f"    {line}\n" for line in f"Q = np{loop}".splitlines())
    source = f"{definitions}def run_dyna(steps):\n{body}run_dyna(0)\n"
    assert check_source(tmp_path, source).verdict == "inconclusive"
    assert check_source(tmp_path, f"{source}run_dyna(5)\n").verdict == "conforms"


def test_a_data_file_is_found_from_the_projects_root(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "alpha.txt").write_text("0.25")
    report = check_source(
        tmp_path / "src", MAZE, ("model = {}", "model, ALPHA = {}, float(open('alpha.txt').read())")
    )
    assert report.verdict == "conforms", str(report)
