"""Agents that keep their hyperparameters, sizes and states in their own ways."""

import pytest
from candidates.sources import AGENT, NO_HYPERPARAMETERS, check_source, edit_source, list_faulty_lines
from tiers import sample_cases

from mbrl_ref.oracle import check

pytestmark = pytest.mark.heavy

NAMES = ("alpha", "gamma", "epsilon", "planning_steps")
CONSTANTS = (
    *NO_HYPERPARAMETERS,
    *((f"self.{name}", name.upper()) for name in NAMES),
    ("\nclass", "ALPHA, GAMMA, EPSILON, PLANNING_STEPS = 0.1, 0.95, 0.1, 5\nclass"),
)
LITERALS = (
    *NO_HYPERPARAMETERS[:1],
    (NO_HYPERPARAMETERS[1][0], "self.epsilon = 0.1"),
    ("self.alpha", "0.1"),
    ("self.gamma", "0.95"),
    ("self.planning_steps", "5"),
)
GRID = (
    ("n_states, n_actions, alpha", "alpha"),
    ("(n_states, n_actions)", "(3, 5, 4)"),
    ("self.q[state]", "self.q[state[0], state[1]]"),
)
CORRECT_VARIANTS = {
    "configuration": (
        (", alpha, gamma, epsilon, planning_steps):", ", config):"),
        (NO_HYPERPARAMETERS[1][0], "self.config = config"),
        *((f"self.{name}", f"self.config['{name}']") for name in NAMES),
    ),
    "action with a flag": (
        ("[state].argmax())", "[state].argmax()), False"),
        ("shape[-1])", "shape[-1]), True"),
    ),
    "spare row": (("(n_states, n_actions)", "(n_states + 1, n_actions)"),),
    "coordinates": GRID,
    "rebound table": (*LITERALS, ("self.q[s][a])\n", "self.q[s][a])\n        self.q = np.array(self.q)\n")),
    "decay": (
        ("        for _ in", "        self.epsilon = max(0.01, self.epsilon * 0.99)\n        for _ in"),
    ),
    "greedy probability": (
        ("gamma, epsilon, planning_steps):", "gamma, planning_steps, epsilon=0.9):"),
        ("< self.epsilon", "> self.epsilon"),
    ),
    "named actions": (
        ("n_states, n_actions, alpha", "n_states, alpha"),
        (
            "self.q = np.zeros((n_states, n_actions))",
            (
                "self.actions = ['left', 'right']\n        self.q = "
                "{s: dict.fromkeys(self.actions, 0.0) for s in range(n_states)}"
            ),
        ),
        ("random.randrange(self.q.shape[-1])", "random.choice(self.actions)"),
        ("int(self.q[state].argmax())", "max(self.actions, key=self.q[state].get)"),
        ("self.q[next_state].max()", "max(self.q[next_state].values())"),
        ("self.q[successor].max()", "max(self.q[successor].values())"),
    ),
}


@pytest.mark.parametrize("name", sample_cases(CORRECT_VARIANTS, 2))
def test_a_correct_variant_conforms(tmp_path, name):
    report = check_source(tmp_path, AGENT, *CORRECT_VARIANTS[name])
    assert report.verdict == "conforms", str(report)


def test_module_constants_are_set_during_the_check_and_restored():
    namespace = {"__name__": "candidate"}
    exec(edit_source(AGENT, *CONSTANTS), namespace)
    report = check(namespace["DynaQ"])
    assert (report.verdict, report.limits) == ("conforms", ())
    assert [namespace[name.upper()] for name in NAMES] == [0.1, 0.95, 0.1, 5]


def test_literals_are_read_off_the_writes(tmp_path):
    report = check_source(tmp_path, AGENT, *LITERALS)
    assert report.verdict == "conforms", str(report)
    assert [limit.split()[-1] for limit in report.limits] == ["5", "0.1", "0.95"]


def test_a_constant_that_the_backups_omit_is_a_fault(tmp_path):
    report = check_source(tmp_path, AGENT, *CONSTANTS, ("GAMMA * ", ""))
    assert list_faulty_lines(report) == ["A2.6"]


def test_an_agent_that_knows_its_own_grid_is_not_failed_on_ours(tmp_path):
    shaping = (
        "        self.q[state[0], state[1]][action] +=",
        "        reward += 3 * (next_state == (0, 1))\n        self.q[state[0], state[1]][action] +=",
    )
    assert check_source(tmp_path, AGENT, *GRID, shaping).verdict == "inconclusive"
