"""What a release pickled still opens, whole, and goes on working."""

import json
import pickle
from pathlib import Path

import attrs
import pytest

import mbrl_ref as mb

HERE = Path(__file__).parent
HELD = json.loads((HERE / "0.1.1.json").read_text("utf-8"))


@pytest.fixture
def values():
    return pickle.loads((HERE / "0.1.1.pickle").read_bytes())


@pytest.mark.parametrize("name", ["dyna-q", "tabular-dyna-q", "dyna-q-plus", "prioritized-sweeping"])
def test_an_agent_holds_what_it_learned_and_learns_on(values, name):
    agent, held = values[name], HELD[name]
    assert [list(row) for row in agent.q] == held["q"]
    counts = [
        [state, action, *outcome]
        for state in range(agent.n_states)
        for action in agent.model.actions(state)
        for outcome in agent.model.n(state, action).items()
    ]
    assert counts == held["n"]
    assert len(getattr(agent, "queue", ())) == held.get("queue_length", 0)
    assert pickle.loads(pickle.dumps(agent)) == agent == attrs.evolve(agent)
    later = agent.learn(mb.Transition(3, 1, 500.0, 52, True), mb.Seeded(0))
    assert later.model.visits(3, 1) == agent.model.visits(3, 1) + 1
    assert later.q != agent.q


def test_a_tree_a_result_and_a_step(values):
    tree = values["tree"]
    assert {"visits": list(tree.visits), "values": list(tree.values), "size": tree.size} == HELD["tree"]
    assert sum(values["result"].rewards) == HELD["result"]["total_reward"]
    assert values["step"] == mb.Transition(0, 1, 2.5, 3, True)


EXPECTED = json.loads((HERE / "0.2.0.json").read_text("utf-8"))


@pytest.fixture
def values_0_2_0():
    return pickle.loads((HERE / "0.2.0.pickle").read_bytes())


@pytest.mark.parametrize("name", [name for name in EXPECTED if "outcomes" in EXPECTED[name]])
def test_an_agent_of_0_2_0_is_whole_and_learns_as_it_did(values_0_2_0, name):
    agent, expected = values_0_2_0[name], EXPECTED[name]
    assert [list(row) for row in agent.q] == expected["q"]
    outcomes = [
        [state, action, next_state, n, agent.model.r(state, action, next_state)]
        for state in agent.model.states()
        for action in agent.model.actions(state)
        for next_state, n in agent.model.n(state, action).items()
    ]
    assert outcomes == expected["outcomes"]
    assert pickle.loads(pickle.dumps(agent)) == agent == attrs.evolve(agent)
    later = agent.learn(mb.Transition(3, 1, 5.0, 10), mb.Seeded(0))
    assert sum(map(sum, later.q)) == pytest.approx(expected["q_sum_after_learn"], abs=1e-9)


def test_the_other_values_of_0_2_0(values_0_2_0):
    search, result = values_0_2_0["search"], values_0_2_0["result"]
    actual = {
        "search": {"simulations": search.simulations, "c": search.tree_policy.c},
        "result": {
            "rewards": list(result.rewards),
            "evaluation_steps": [score.step for score in result.evaluations],
        },
        "solution": {"v": values_0_2_0["solution"].v.tolist()},
        "mdp": {"outcome_count": len(list(values_0_2_0["mdp"]))},
        "world": {"outcome_count": len(list(values_0_2_0["world"].fresh().mdp))},
        "chance": {"next_choice": values_0_2_0["chance"].among(range(10**6))},
    }
    for name in "tree", "game-tree":
        tree = values_0_2_0[name]
        actual[name] = {"visits": list(tree.visits), "values": list(tree.values), "size": tree.size}
    assert actual == {name: EXPECTED[name] for name in actual}


def test_a_report_and_the_result_of_a_users_agent_of_0_2_0_are_whole():
    stored = pickle.loads((HERE / "0.2.0-oracle.pickle").read_bytes())
    [report], [expected] = stored["reports"], stored["json"]
    actual = report.to_json()
    for finding in actual["findings"]:
        assert finding.pop("observed_steps") == []  # A key that 0.2.0 did not have.
    assert {key: actual[key] for key in expected} == expected
    assert report.findings[0].line == "A3.13" and "A3.13" in str(report)
    result = stored["result"]
    rerun = mb.run(result.agent, mb.envs.make("dyna-maze"), steps=30, seed=0)
    assert (len(result.rewards), list(rerun.rewards), rerun.agent.q) == (
        30,
        list(result.rewards),
        result.agent.q,
    )
