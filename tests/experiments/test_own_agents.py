"""Users' own agents in runs and curves, and values in notebooks."""

import json
import pickle
import signal
import sys
from functools import partial

import numpy as np
import pytest
from candidates import catalogue, course

import mbrl_ref as mb
from mbrl_ref.cli.example_agents import DynaAgent
from mbrl_ref.cli.main import main
from mbrl_ref.experiments import figures, maps
from mbrl_ref.experiments.curves import Curve
from mbrl_ref.oracle import Report, compare_curves, runnable
from mbrl_ref.oracle.curves import AgentCurves, Case, RunGroup
from mbrl_ref.oracle.queue_order import first_to_leave

CORRIDOR = [("a", "go", 1, "b", 0, False), ("b", "go", 1, "end", 1, True)]


def test_a_class_runs_and_learns_the_true_values():
    agent = runnable(course.DynaAgent, planning_updates=5, alpha=1.0, gamma=0.5)
    result = mb.run(agent, mb.MDP.from_outcomes(CORRIDOR), episodes=3)
    assert np.asarray(result.agent.q)[:, 0].tolist() == [0.5, 1, 0]


def test_run_takes_a_class_as_it_is():
    # With the usual α = 0.1 and K = 5, the only pair is backed up six times.
    result = mb.run(course.DynaAgent, mb.MDP.from_outcomes([(0, 0, 1, 1, 1, True)]), steps=1)
    assert result.agent.q[0, 0] == pytest.approx(1 - 0.9**6)


def train(env, n_states, alpha, gamma, episodes):
    q = np.zeros((n_states, 1))
    for _ in range(episodes):
        (s, _), done = env.reset(), False
        while not done:
            s_next, r, done, _, _ = env.step(0)
            q[s] += alpha * (r + gamma * q[s_next] - q[s])
            s = s_next
    return q


def test_an_agent_that_owns_its_loop_runs_for_the_episodes_that_it_counts():
    agent, corridor = runnable(train, alpha=1, gamma=0.5), mb.MDP.from_outcomes(CORRIDOR)
    result = mb.run(agent, corridor, episodes=2)
    assert (result.episode_lengths, result.rewards) == ((2, 2), (0, 1, 0, 1))
    assert np.asarray(result.agent.q)[:, 0].tolist() == [0.5, 1, 0]
    with pytest.raises(mb.InputError, match="does not count steps"):
        mb.run(agent, corridor, steps=4)
    with pytest.raises(mb.InputError, match="only at the end"):
        mb.run(agent, corridor, episodes=2, evaluation=mb.Evaluation(1))
    with pytest.raises(mb.LimitError, match="step limit"):
        mb.run(agent, mb.MDP.from_outcomes([(0, 0, 1, 0, 0, False)]), episodes=1, step_limit=9)


@pytest.mark.parametrize("setting", ["kappa", "epsilon", "lr"])
def test_a_setting_that_would_have_no_effect_is_refused(setting):
    class Fixed(course.DynaAgent):
        def select_action(self, s):
            return 0

    with pytest.raises(mb.InputError, match=setting):
        mb.run(runnable(Fixed, **{setting: 0.5}), mb.MDP.from_outcomes(CORRIDOR), steps=1)


def test_running_a_file_leaves_ctrl_c_and_the_arguments_alone(tmp_path):
    before = signal.getsignal(signal.SIGINT), list(sys.argv)
    mb.run(f"{catalogue.course_file(tmp_path)}:DynaAgent", mb.MDP.from_outcomes(CORRIDOR), steps=1)
    assert (signal.getsignal(signal.SIGINT), sys.argv) == before


def test_a_file_that_was_edited_runs_as_it_is_now(tmp_path):
    file, corridor = catalogue.course_file(tmp_path), mb.MDP.from_outcomes(CORRIDOR)
    agent = runnable(f"{file}:DynaAgent", planning_updates=0, alpha=1.0)
    assert mb.run(agent, corridor, episodes=1).agent.q[1, 0] == 1
    file.write_text(f"{file.read_text()}\nDynaAgent.update = lambda self, s, a, r, done, s_next, k: None\n")
    assert mb.run(agent, corridor, episodes=1).agent.q[1, 0] == 0


def test_the_command_runs_a_class_of_a_file(tmp_path, capsys):
    file = catalogue.course_file(tmp_path)
    assert main(["run", "dyna-maze", "--agent", str(file), "--steps", "9"]) == 2
    assert "several agents" in capsys.readouterr().err
    assert main(["run", "dyna-maze", "--agent", f"{file}:DynaAgent", "--steps", "9", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["runs"][0]["rewards"]) == 9


class Idle(course.DynaAgent):
    def update(self, s, a, r, done, s_next, n_planning_updates):
        pass


@pytest.mark.heavy
@pytest.mark.parametrize(("agent", "agrees"), [(course.DynaAgent, True), (Idle, False)])
def test_curves_are_held_against_the_reference(agent, agrees):
    [curves] = report = compare_curves(agent, steps=3000)
    assert bool(curves) == bool(report) == agrees, str(report)
    assert report.panels._repr_png_().startswith(b"\x89PNG")


def test_curves_refuses_an_agent_that_crashes(tmp_path):
    file = catalogue.course_file(tmp_path)
    file.write_text(f"{file.read_text()}\nDynaAgent.update = lambda self, s, a, r, done, s_next, k: 1 / 0\n")
    with pytest.raises(mb.InputError, match="ZeroDivisionError"):
        compare_curves(f"{file}:DynaAgent")


def test_names_are_numbered_as_they_first_appear():
    mdp = mb.MDP.from_outcomes(CORRIDOR, start="b")
    assert (list(mdp.state_labels), mdp.start) == (["a", "b", "end"], 1)
    with pytest.raises(mb.InputError, match="among names"):
        mb.MDP.from_outcomes([("a", 0, 1, 1, 0, True)])


def test_a_sweep_spreads_back_from_the_goal():
    world, chance = mb.envs.from_text("S..G"), mb.Seeded(0)
    agent = mb.PrioritizedSweeping(n_states=4, n_actions=4, planning_updates=5, epsilon=0, alpha=1, gamma=0.5)
    for state in 0, 1:
        agent = agent.learn(mb.Transition(state, 1, 0, state + 1), chance)
    [picture] = maps.sweep_order(world, agent, mb.Transition(2, 1, 1, 3, True))
    assert picture.values[:3] == (3, 2, 1)


def test_frozen_lakes_arrows_point_the_way_it_moves():
    lake = pytest.importorskip("gymnasium").make("FrozenLake-v1", is_slippery=False)
    [picture] = maps.optimal_values(lake, 0.5)
    assert (picture.values[14], picture.best[14]) == (1, (1,))  # Right, into the goal.


def test_q_is_looked_up_by_a_tuple_observation():
    cards = pytest.importorskip("gymnasium").make("Blackjack-v1")
    assert mb.envs.state_of(cards, (14, 10, 1)) == (14 * 11 + 10) * 2 + 1


def test_large_values_stay_small_in_a_notebook_and_labels_stay_text():
    maze = mb.envs.make("dyna-maze", scale=4)
    settings = {"planning_updates": 1, "epsilon": 1, "alpha": 0.5, "gamma": 0.9}
    agent = mb.run(
        mb.PrioritizedSweeping(n_states=maze.n_states, n_actions=4, **settings), maze, steps=999
    ).agent
    tree = mb.MCTS(simulations=99, horizon=9, gamma=0.9).search(maze.mdp, maze.mdp.start, mb.Seeded(0))
    for value in agent.q, agent.model, agent.queue, mb.solve(maze.mdp, 0.9), tree:
        assert 50 < len(value._repr_html_()) < 4000
    assert "<b>" not in mb.solve(mb.MDP.from_outcomes([("<b>", "go", 1, "x", 0, True)]), 0.5)._repr_html_()


def test_a_band_for_new_runs_is_the_prediction_interval():
    # Two samples 0 and 2 have s = √2, and t = 12.706. The margin for a mean of 2 more is t s √(1/2 + 1/2).
    band = Curve.over("", [1], [[0], [2]]).foreseeing(2)
    assert band.margin == pytest.approx([12.706 * 2**0.5], rel=1e-4)


def test_a_result_holds_the_trained_object_and_still_pickles():
    result = mb.run(DynaAgent, mb.envs.make("windy-gridworld"), steps=50)
    assert result.agent.instance.n.sum() == 50
    assert pickle.loads(pickle.dumps(result)).agent.q == result.agent.q


@pytest.mark.parametrize("call", [partial(compare_curves, DynaAgent), figures.figure_8_4])
def test_an_unknown_keyword_is_refused(call):
    with pytest.raises(TypeError, match="learning_rate"):
        call(learning_rate=0.9)


@pytest.mark.parametrize(
    "call", [compare_curves, runnable, partial(maps.learned_values, mb.envs.make("dyna-maze"))]
)
def test_an_instance_is_refused_by_name(call):
    with pytest.raises(mb.InputError, match="DynaAgent"):
        call(DynaAgent(54, 4, 0.1, 0.9))


@pytest.mark.parametrize("departures", [(), ("direct-update",)])
@pytest.mark.parametrize(
    ("equal", "first"),
    [("fifo", "oldest"), ("lifo", "newest"), ("lowest-pair",) * 2, ("highest-pair",) * 2, ("random", None)],
)
def test_the_order_of_equal_priorities_is_found(equal, first, departures):
    adapter = catalogue.adapter("prioritized-sweeping", equal_priorities=equal, departures=departures)
    agent = runnable(adapter, "prioritized-sweeping", planning_updates=1, alpha=0.2, gamma=1)
    with agent.start(70, 4, 0) as (learner, _):
        assert first_to_leave(learner) == first


@pytest.mark.parametrize(
    ("first", "states"),
    [
        ("oldest", [0, 2, 1, 3]),
        ("newest", [0, 3, 1, 2]),
        ("lowest-pair", [0, 1, 2, 3]),
        ("highest-pair", [0, 3, 2, 1]),
    ],
)
def test_a_queue_keeps_its_order_of_equal_priorities_through_a_pickle(first, states):
    queue = mb.PriorityQueue(1, "keep-all", first).insert(2, 0, 1).insert(0, 0, 5).insert(1, 0, 1)
    queue = pickle.loads(pickle.dumps(queue)).insert(3, 0, 1)
    assert [state for state, _, _ in queue.entries] == states


@pytest.mark.parametrize(
    ("firsts", "verdict"), [(("oldest",), "differs"), (("oldest", "newest"), "undecided")]
)
def test_a_gap_counts_only_under_the_agents_own_order_of_equal_priorities(firsts, verdict):
    own, reference = (
        RunGroup(Curve.over("", [0], [[0]]), tuple(range(low, low + 20)), 0) for low in (0, 100)
    )
    curves = AgentCurves(
        Report(algorithm="prioritized-sweeping"), (Case(1.0, 1, own, reference, own.returns),), firsts
    )
    assert (curves.verdict, bool(curves)) == (verdict, False)


@pytest.mark.parametrize(("idle_start", "verdict"), [(-100, "agrees"), (0, "undecided")])
def test_curves_agree_only_if_an_agent_that_learns_nothing_would_differ(idle_start, verdict):
    runs = RunGroup(Curve.over("", [0], [[0]]), tuple(range(20)), 0)
    case = Case(1.0, 1, runs, runs, tuple(range(idle_start, idle_start + 20)))
    assert AgentCurves(Report(algorithm="dyna-q"), (case,)).verdict == verdict
