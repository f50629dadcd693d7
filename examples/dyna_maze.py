"""Dyna-Q in a small maze, with one bug. `mbrl-ref check dyna_maze.py` finds it."""

import random

import numpy as np

ALPHA, GAMMA, EPSILON, PLANNING_STEPS = 0.1, 0.95, 0.1, 5
START, GOAL = (2, 0), (0, 3)
MOVES = [(-1, 0), (1, 0), (0, -1), (0, 1)]


def take_step(state: tuple[int, int], action: int) -> tuple[tuple[int, int], float]:
    row, column = state[0] + MOVES[action][0], state[1] + MOVES[action][1]
    next_state = (row, column) if 0 <= row < 3 and 0 <= column < 4 else state
    return next_state, float(next_state == GOAL)


Q = np.zeros((3, 4, len(MOVES)))
model = {}
for _ in range(200):
    state = START
    while state != GOAL:
        best_actions = np.flatnonzero(Q[state] == Q[state].max())
        action = random.randrange(4) if random.random() < EPSILON else int(random.choice(best_actions))
        next_state, reward = take_step(state, action)
        Q[state][action] += ALPHA * (reward + GAMMA * Q[next_state].max() - Q[state][action])
        model[state, action] = reward, next_state
        for _ in range(PLANNING_STEPS):
            (s, a), (r, s_next) = random.choice(list(model.items()))
            Q[s][a] += ALPHA * (r + GAMMA * Q[next_state].max() - Q[s][a])
        state = next_state
