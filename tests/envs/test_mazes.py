import pickle
from collections import deque

import numpy as np
import pytest

import mbrl_ref as mb
from mbrl_ref import envs

UP, RIGHT, DOWN, LEFT = range(4)


def shortest_path(mdp):
    queue, seen = deque([(mdp.start, 0)]), {mdp.start}
    while True:
        state, steps = queue.popleft()
        for action in mdp.actions(state):
            [(_, step)] = mdp.distribution(state, action)
            if step.terminal:
                return steps + 1
            if step.next_state not in seen:
                seen.add(step.next_state)
                queue.append((step.next_state, steps + 1))


def after(mdp, state, action):
    [(_, step)] = mdp.distribution(state, action)
    return step.next_state, step.reward, step.terminal


@pytest.mark.parametrize(
    ("name", "start", "paths", "changes"),
    [
        ("dyna-maze", 18, [14], ()),
        ("blocking-maze", 48, [10, 16], (1000,)),
        ("shortcut-maze", 48, [16, 10], (3000,)),
    ],
)
def test_the_books_mazes(name, start, paths, changes):
    maze = envs.make(name)
    assert (maze.n_states, maze.n_actions, maze.mdp.start, maze.changes) == (54, 4, start, changes)
    assert [shortest_path(phase) for phase in envs.make_phases(name)] == paths
    assert envs.make_mdp(name) == maze.mdp
    assert envs.make_mdp(name, phase=len(paths) - 1) == maze.phases[-1]


def test_moves_bumps_and_the_goal():
    mdp = envs.make_mdp("dyna-maze")
    assert [after(mdp, 18, action)[0] for action in (UP, RIGHT, DOWN, LEFT)] == [9, 19, 27, 18]
    assert after(mdp, 19, RIGHT) == (19, 0.0, False)
    assert after(mdp, 17, UP) == (8, 1.0, True)
    assert [state for state in range(54) if not mdp.actions(state)] == [7, 8, 11, 16, 20, 25, 29, 41]


@pytest.mark.parametrize("scale", [2, 3])
def test_scaling_makes_blocks(scale):
    mdp, width = envs.make_mdp("dyna-maze", scale=scale), 9 * scale
    assert (mdp.n_states, mdp.start) == (54 * scale**2, 2 * scale * width)
    assert sum(map(bool, mdp.available)) == 46 * scale**2
    goals = {outcome.next_state for outcome in mdp if outcome.terminal}
    assert goals == {(scale - 1) * width + column for column in range(8 * scale, width)}
    # Down 2k to pass the first wall, up 1 to pass the second, right 8k, and up from row 4k - 1 to row k - 1.
    assert shortest_path(mdp) == 13 * scale + 1


def test_the_walls_change_after_the_stated_step_even_mid_episode():
    maze, chance = envs.make("blocking-maze", change_at=7), mb.Seeded(0)
    maze.reset(chance)
    for action in [RIGHT] * 5 + [UP, UP]:
        real, _ = maze.step(action, chance)
    assert real.next_state == 35  # The seventh step still went through the gap, which is now a wall.
    assert maze.grid.rows[3] == ".########"
    assert maze.step(DOWN, chance)[0].next_state == 44
    assert maze.step(UP, chance)[0].next_state == 44


def test_a_world_pickles_where_it_stands_and_fresh_starts_over():
    maze, chance = envs.make("shortcut-maze", change_at=1), mb.Seeded(0)
    maze.reset(chance)
    maze.step(RIGHT, chance)
    twin = pickle.loads(pickle.dumps(maze))
    assert twin.mdp == maze.phases[1]
    assert twin.step(RIGHT, chance)[0] == mb.Transition(49, RIGHT, 0.0, 50)
    assert maze.fresh().mdp == maze.held_at(0).mdp == maze.phases[0]
    assert maze.held_at(1).phases == maze.phases[1:]


def test_a_world_is_an_environment_and_no_model():
    maze, chance = envs.from_text("SG"), mb.Seeded(0)
    assert isinstance(maze, mb.Environment)
    with pytest.raises(mb.InputError, match="sample model"):
        mb.MCTS(simulations=1, horizon=1, gamma=1).search(maze, 0, chance)
    maze.reset(chance)
    assert maze.step(np.int64(RIGHT), chance) == (mb.Transition(0, RIGHT, 1.0, 1, True), False)
    with pytest.raises(mb.InputError, match="reset"):
        maze.step(RIGHT, chance)


def test_text_with_several_starts_and_its_own_rewards():
    mdp = envs.from_text("S.G\nS#.", step_reward=-1, goal_reward=5).mdp
    assert mdp.start_distribution == ((0, 0.5), (3, 0.5))
    assert [after(mdp, 0, RIGHT), after(mdp, 1, RIGHT)] == [(1, -1.0, False), (2, 5.0, True)]


def test_a_file_as_an_editor_saves_it(tmp_path):
    path = tmp_path / "maze.TXT"
    path.write_bytes("\r\n S . G \r\n\t. # .\r\n\r\n".encode("utf-8-sig"))
    assert envs.make_mdp(str(path), scale=2) == envs.from_text("S.G\n.#.", scale=2).mdp
    path.write_bytes("S.G".encode("utf-16"))
    with pytest.raises(mb.InputError, match="UTF-8"):
        envs.load(str(path))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: envs.from_text("S.G\n.x."), "line 2 .* 'x'"),
        (lambda: envs.from_text("S.G\n.."), "line 2 .* 2 cells"),
        (lambda: envs.from_text("..G"), "no start"),
        (lambda: envs.from_text(""), "no start"),
        (lambda: envs.from_text(["SG"]), "must be text"),
        (lambda: envs.from_text("SG", "S.G", changes=[5]), "same size"),
        (lambda: envs.from_text("S.G", ".SG"), "steps of change"),
        (lambda: envs.from_text("S.G", ".SG", changes=5), "changes must list"),
        (lambda: envs.from_text("S.G", "SG.", changes=[5]), "goals"),
        (lambda: envs.from_text("SG", goal_reward=float("nan")), "goal_reward"),
        (lambda: envs.make("dyna-maze", scale=0), "scale"),
        (lambda: envs.make("dyna-maze", scale=10**6), "limit"),
        (lambda: envs.make("dyna-maze", wind=1), "no option 'wind', only scale"),
        (lambda: envs.make("dyna_maze"), "dyna-maze, blocking-maze"),
        (lambda: envs.make_mdp("dyna-maze", phase=1), "phase"),
        (lambda: envs.World(envs.make_mdp("dyna-maze").starting_at(None)), "no start"),
        (lambda: envs.World(envs.make_mdp("dyna-maze").starting_at(8)), "state 8"),
        (
            lambda: envs.World([envs.make_mdp("dyna-maze"), envs.make_mdp("blocking-maze")], [5]),
            "same states",
        ),
    ],
)
def test_bad_input_is_named(build, cause):
    with pytest.raises(mb.InputError, match=cause):
        build()
