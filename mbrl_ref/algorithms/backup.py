"""The one-step Q-learning backup, which every listing shares."""

from typing import Any

from mbrl_ref.tables.q_table import QTable
from mbrl_ref.tables.transition import Transition


def target(q: QTable, step: Transition[Any], gamma: float) -> float:
    """r + γ max_a' Q(s', a'). Nothing follows a terminal step."""
    return step.reward if step.terminal else step.reward + gamma * q.max(step.next_state)


def td_error(q: QTable, step: Transition[Any], gamma: float) -> float:
    """r + γ max_a' Q(s', a') − Q(s, a)"""
    return target(q, step, gamma) - q.get(step.state, step.action)


def backup(q: QTable, step: Transition[Any], alpha: float, gamma: float, bonus: float = 0.0) -> QTable:
    """The table after Q(s, a) ← Q(s, a) + α [r + γ max_a' Q(s', a') − Q(s, a)]. Dyna-Q+ adds a bonus to r."""
    s, a = step.state, step.action
    value = q.get(s, a)
    return q.set(s, a, value + alpha * (target(q, step, gamma) - value + bonus))
