from pathlib import Path

import numpy as np
import pytest
from candidates import catalogue
from tiers import sample_cases

from mbrl_ref.oracle import check, check_file
from mbrl_ref.oracle.binding.rl_glue import drive

pytestmark = pytest.mark.heavy

EXAMPLE = Path(__file__).parents[3] / "examples" / "introrl_adapter.py"
FAULTS = {(fault.algorithm, fault.name): fault for fault in catalogue.FAULTS}


def trainer(algorithm, loop_bug=None, **switches):
    def train(env, episodes, steps, **settings):
        agent = catalogue.adapter(algorithm, **switches)(**settings)
        for episode in range(episodes):
            if episode and loop_bug == "model-cleared-each-episode":
                agent.agent.outcomes.clear()
            (state, _), done = env.reset(), False
            while not done:
                action = agent.act(state)
                next_state, reward, terminated, truncated, _ = env.step(action)
                done = terminated or truncated
                if loop_bug == "rewards-clipped":
                    reward = max(-1.0, min(reward, 1.0))
                agent.learn(
                    state,
                    action,
                    reward,
                    next_state,
                    done if loop_bug == "truncated-is-terminal" else terminated,
                )
                state = state if loop_bug == "state-never-advances" else next_state
        return agent.q

    return train


class Stepwise:
    """Picks its next action before it learns, and is never told where an episode ended."""

    def __init__(self, agent):
        self.agent = agent

    def start(self, state):
        self.last = state, self.agent.act(state)
        return self.last[1]

    def step(self, reward, state):
        last, action = self.last, self.start(state)
        self.agent.learn(*last, reward, state, False)
        return action

    def end(self, reward):
        self.agent.learn(*self.last, reward, -1, True)


@pytest.mark.parametrize("algorithm", catalogue.AGENTS)
@pytest.mark.parametrize("row", [0, 1])
def test_a_sound_agent_conforms(algorithm, row):
    switches = catalogue.SOUND[algorithm][row]
    report = check(trainer(algorithm, **switches), algorithm)
    assert report.verdict == "conforms", report
    for name, value in catalogue.expected_readings(algorithm, switches).items():
        if name != "planning_sample":  # The last Q does not show it.
            assert str(value) in report.readings[name]


@pytest.mark.parametrize("ties", ["random", "first"])
def test_an_agent_that_picks_its_next_action_conforms(ties):
    def train(env, episodes, steps, **settings):
        agent = Stepwise(catalogue.adapter("dyna-q", ties=ties)(**settings))
        drive(env, episodes, agent.start, agent.step, agent.end)
        return agent.agent.q

    report = check(train, "dyna-q")
    assert report.verdict == "conforms", report
    assert {"acting", "truncation"} <= {one.name for one in report.checks if one.status == "passed"}


def test_a_departure_is_named():
    report = check(trainer("prioritized-sweeping", departures=["direct-update"]), "prioritized-sweeping")
    assert (report.verdict, report.departures) == ("departs", ("direct-update",))


@pytest.mark.parametrize(
    "key",
    sample_cases(
        [
            ("dyna-q", "terminal-dropped"),
            ("dyna-q", "untaken-action-planned"),
            ("dyna-q", "most-frequent-successor"),
            ("dyna-q", "only-latest-pair-planned"),
            ("dyna-q", "epsilon-halved"),
            ("dyna-q-plus", "stamp-never-renewed"),
            ("prioritized-sweeping", "popped-pair-requeued"),
            ("prioritized-sweeping", "uniform-successor"),
            ("prioritized-sweeping", "state-0-means-unseen"),
        ],
        3,
        " ".join,
    ),
)
def test_a_fault_is_caught_with_its_area(key):
    fault = FAULTS[key]
    assert check(trainer(fault.algorithm, **fault.switches), fault.algorithm).findings[0].area in fault.areas


@pytest.mark.parametrize(
    "loop_bug",
    ["truncated-is-terminal", "state-never-advances", "model-cleared-each-episode", "rewards-clipped"],
)
def test_a_fault_in_the_loop_is_caught(loop_bug):
    assert check(trainer("dyna-q", loop_bug), "dyna-q", diagnose=False).verdict == "fails"


def evaluates(env, episodes, **settings):
    return trainer("dyna-q")(env, episodes + bool(episodes), **settings)


def idles(env, n_states, n_actions, **_):
    return np.zeros((n_states, n_actions))


def starts_anywhere(env, n_states, n_actions, **_):
    return np.random.default_rng().random((n_states, n_actions))


@pytest.mark.parametrize(
    ("train", "cause"),
    [(evaluates, "more steps"), (idles, "took 0 steps"), (starts_anywhere, "initial Q is unknown")],
)
def test_glue_that_cannot_be_judged_is_an_error(train, cause):
    report = check(train, "dyna-q")
    assert report.verdict == "error"
    assert cause in report.error


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [("dyna_q", "dyna-q"), ("dyna_q_plus", "dyna-q-plus"), ("sweeping", "prioritized-sweeping")],
)
def test_introrl_is_right_in_deterministic_worlds(name, algorithm):
    pytest.importorskip("introrl")
    assert check_file(EXAMPLE, name, algorithm, scope=["deterministic"])[0].verdict == "conforms"


def test_introrl_keeps_the_last_successor_but_the_mean_reward():
    pytest.importorskip("introrl")
    assert check_file(EXAMPLE, "dyna_q", "dyna-q")[0].findings[0].area == "model"
