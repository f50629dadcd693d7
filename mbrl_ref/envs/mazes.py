"""Mazes drawn as text, and those of Sutton and Barto's chapter 8."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import SupportsFloat, SupportsIndex

import numpy as np

from mbrl_ref.envs.grid import GOAL, MOVES, OPEN, START, WALL, Grid
from mbrl_ref.envs.world import World
from mbrl_ref.errors import InputError, LimitError
from mbrl_ref.mdp import MDP
from mbrl_ref.mdp.numbers import Column, Indices
from mbrl_ref.mdp.table import Rows, from_probabilities
from mbrl_ref.tables.checks import require_finite, require_integer

MAX_CELLS = 10**6
DYNA_MAZE = """
    .......#G
    ..#....#.
    S.#....#.
    ..#......
    .....#...
    .........
"""
BARRIER_MAZE = """
    ........G
    .........
    .........
    {}
    .........
    ...S.....
"""


def dyna_maze(*, scale: SupportsIndex = 1) -> World:
    """The maze of Figure 8.2. As in Example 8.4, `scale` turns each cell into that many squared."""
    return from_text(DYNA_MAZE, scale=scale)


def blocking_maze(*, change_at: SupportsIndex = 1000) -> World:
    """Figure 8.4: the short way closes, and a longer one opens."""
    return from_text(*map(BARRIER_MAZE.format, ("########.", ".########")), changes=[change_at])


def shortcut_maze(*, change_at: SupportsIndex = 3000) -> World:
    """Figure 8.5: the long way stays, and a shorter one opens."""
    return from_text(*map(BARRIER_MAZE.format, (".########", ".#######.")), changes=[change_at])


def from_text(
    *pictures: str,
    changes: Sequence[SupportsIndex] = (),
    scale: SupportsIndex = 1,
    step_reward: SupportsFloat = 0.0,
    goal_reward: SupportsFloat = 1.0,
) -> World:
    """A maze of `.` (open), `#` (wall), `S` (a start) and `G` (a goal), with an ASCII map for each phase.

    State = width × row + column. The actions are up, right, down and left. Entering a goal ends the episode
    and pays `goal_reward`; any other step pays `step_reward`.
    """
    if not isinstance(changes, Sequence):
        raise InputError(
            f"changes must list the step at which each later picture takes over, not {changes!r}"
        )
    rewards = require_finite("step_reward", step_reward), require_finite("goal_reward", goal_reward)
    grids = [_scaled(_parsed(picture), require_integer("scale", scale, 1)) for picture in pictures]
    if len({grid.shape for grid in grids}) != 1:
        raise InputError("a maze needs one picture, or several of the same size")
    if len({grid.states(GOAL).tobytes() for grid in grids}) != 1:
        raise InputError("the pictures of a maze must all have the same goals")
    # An agent may stand where a wall has just appeared, and can walk off it.
    standing = reduce(np.union1d, [grid.states(OPEN + START) for grid in grids])
    return World([_mdp(grid, standing, *rewards) for grid in grids], changes, grids)


def _parsed(picture: str) -> Grid:
    if not isinstance(picture, str):
        raise InputError(f"a maze's picture must be text, not {picture!r}")
    lines = {number: "".join(line.split()) for number, line in enumerate(picture.splitlines(), 1)}
    rows = [line for line in lines.values() if line]
    for number, line in lines.items():
        if unknown := line.strip(OPEN + WALL + START + GOAL):
            raise InputError(f"line {number} of the maze holds {unknown[0]!r}, but a cell is one of . # S G")
        if line and len(line) != len(rows[0]):
            raise InputError(
                f"line {number} of the maze has {len(line)} cells, but the first has {len(rows[0])}"
            )
    if not any(START in row for row in rows):
        raise InputError("the maze has no start: mark a cell with S")
    return Grid(rows)


def _scaled(grid: Grid, scale: int) -> Grid:
    """Each cell as a block. A start stays one cell: its block's top left."""
    if (cell_count := math.prod(grid.shape) * scale**2) > MAX_CELLS:
        raise LimitError(
            f"at scale={scale} the maze has {cell_count:,} cells, past the limit of {MAX_CELLS:,}"
        )
    rows: list[str] = []
    for row in grid.rows:
        top = "".join(mark + mark.replace(START, OPEN) * (scale - 1) for mark in row)
        rows += [top] + [top.replace(START, OPEN)] * (scale - 1)
    return Grid(rows)


def _mdp(grid: Grid, standing: Indices, step_reward: float, goal_reward: float) -> MDP:
    reached = np.column_stack([grid.moved(*move)[standing] for move in MOVES]).ravel()
    ends = np.isin(reached, grid.states(GOAL))
    outcomes = Rows(
        states=range(math.prod(grid.shape)),
        actions=range(len(MOVES)),
        state=standing.repeat(len(MOVES)),
        action=np.tile(np.arange(len(MOVES)), len(standing)),
        weight=Column.of(np.ones(len(reached))),
        next_state=reached,
        reward=Column.of(np.where(ends, goal_reward, step_reward)),
        terminal=ends,
    )
    starts = grid.states(START).tolist()
    return MDP(from_probabilities(outcomes)).starting_at(dict.fromkeys(starts, 1 / len(starts)))
