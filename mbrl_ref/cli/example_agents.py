"""A course file for `mbrl-ref demo`. DynaAgent is sound; PrioritizedSweepingAgent has a common fault."""

import heapq
import random

import numpy as np


class ModelBasedAgent:
    def __init__(self, n_states: int, n_actions: int, learning_rate: float, gamma: float) -> None:
        self.learning_rate, self.gamma = learning_rate, gamma
        self.Q_sa = np.zeros((n_states, n_actions))
        self.n = np.zeros((n_states, n_actions, n_states))
        self.R_sum = np.zeros((n_states, n_actions, n_states))

    def select_action(self, s: int, epsilon: float) -> int:
        if random.random() < epsilon:
            return random.randrange(len(self.Q_sa[s]))
        return int(np.argmax(self.Q_sa[s]))

    def observe(self, s: int, a: int, r: float, s_next: int) -> None:
        self.n[s, a, s_next] += 1
        self.R_sum[s, a, s_next] += r

    def error(self, s: int, a: int, r: float, s_next: int) -> float:
        return float(r + self.gamma * self.Q_sa[s_next].max() - self.Q_sa[s, a])

    def mean_reward(self, s: int, a: int, s_next: int) -> float:
        return float(self.R_sum[s, a, s_next] / self.n[s, a, s_next])

    def plan(self, s: int, a: int) -> None:
        [s_next] = random.choices(range(len(self.n)), self.n[s, a].tolist())
        self.Q_sa[s, a] += self.learning_rate * self.error(s, a, self.mean_reward(s, a, s_next), s_next)


class DynaAgent(ModelBasedAgent):
    def update(self, s: int, a: int, r: float, done: bool, s_next: int, n_planning_updates: int) -> None:
        self.observe(s, a, r, s_next)
        self.Q_sa[s, a] += self.learning_rate * self.error(s, a, r, s_next)
        taken = self.n.sum(axis=2)
        for _ in range(n_planning_updates):
            s = random.choice(np.flatnonzero(taken.sum(axis=1)).tolist())
            self.plan(s, random.choice(np.flatnonzero(taken[s]).tolist()))


class PrioritizedSweepingAgent(ModelBasedAgent):
    def __init__(
        self, n_states: int, n_actions: int, learning_rate: float, gamma: float, priority_cutoff: float = 0.01
    ) -> None:
        super().__init__(n_states, n_actions, learning_rate, gamma)
        self.priority_cutoff = priority_cutoff
        self.queue: list[tuple[float, int, int]] = []

    def update(self, s: int, a: int, r: float, done: bool, s_next: int, n_planning_updates: int) -> None:
        self.observe(s, a, r, s_next)
        self.insert(s, a, abs(self.error(s, a, r, s_next)))
        for _ in range(n_planning_updates):
            if not self.queue:
                break
            _, s, a = heapq.heappop(self.queue)
            self.plan(s, a)
            for s_bar, a_bar in np.argwhere(self.n[:, :, s]).tolist():
                priority = abs(self.error(s_bar, a_bar, self.mean_reward(s_bar, a_bar, s), s))
                self.insert(s, a, priority)  # The fault: this should queue (s_bar, a_bar).

    def insert(self, s: int, a: int, priority: float) -> None:
        if priority > self.priority_cutoff:
            heapq.heappush(self.queue, (-priority, s, a))
