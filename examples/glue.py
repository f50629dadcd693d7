"""Adapters for a model, a planner and a training loop. Put your own code where each says so."""

from collections.abc import Mapping
from typing import Any

import gymnasium

import mbrl_ref as mb


class Model:
    """mbrl-ref check examples/glue.py:Model --algorithm model"""

    def __init__(self, n_states: int, n_actions: int) -> None:
        self.mine = mb.CountModel(n_states, n_actions)  # yours here

    def learn(self, state: int, action: int, reward: float, next_state: int, terminal: bool) -> None:
        self.mine = self.mine.update(mb.Transition(state, action, reward, next_state, terminal))

    def p(self, state: int, action: int) -> Mapping[int, float]:
        """The probability of each next state."""
        return self.mine.p(state, action)

    def r(self, state: int, action: int, next_state: int) -> float:
        return self.mine.r(state, action, next_state)

    def reverse(self, state: int) -> Mapping[tuple[int, int], float]:
        """The probability of each pair that leads here. A model need not have this method."""
        return self.mine.reverse(state)


class Planner:
    """mbrl-ref check examples/glue.py:Planner --algorithm q-planning"""

    def __init__(
        self, n_states: int, n_actions: int, mdp: Any, alpha: float, gamma: float, seed: int
    ) -> None:
        self.model = mb.MDP.from_outcomes(mdp["outcomes"], None, n_states=n_states, n_actions=n_actions)
        self.mine = mb.QPlanning(
            n_states=n_states, n_actions=n_actions, alpha=alpha, gamma=gamma
        )  # yours here
        self.chance = mb.Seeded(seed)

    def plan(self, updates: int) -> None:
        self.mine = self.mine.plan(self.model, updates, self.chance)

    @property
    def q(self) -> mb.QTable:
        return self.mine.q


def train(
    env: gymnasium.Env[int, int], n_states: int, n_actions: int, planning_updates: int,
    epsilon: float, alpha: float, gamma: float, seed: int, episodes: int,
) -> mb.QTable:  # fmt: skip
    """mbrl-ref check examples/glue.py:train --algorithm dyna-q"""
    agent = mb.DynaQ(  # yours here
        n_states=n_states, n_actions=n_actions, planning_updates=planning_updates,
        epsilon=epsilon, alpha=alpha, gamma=gamma,
    )  # fmt: skip
    chance = mb.Seeded(seed)
    for _ in range(episodes):
        state, _ = env.reset()
        done = False
        while not done:
            action = agent.act(state, chance)
            next_state, reward, terminated, truncated, _ = env.step(action)
            agent = agent.learn(mb.Transition(state, action, float(reward), next_state, terminated), chance)
            state, done = next_state, terminated or truncated
    return agent.q
