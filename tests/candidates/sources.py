"""Writes variants of a user's file."""

import json

from mbrl_ref.oracle import check_file

AGENT = """\
import random

import numpy as np


class DynaQ:
    def __init__(self, n_states, n_actions, alpha, gamma, epsilon, planning_steps):
        self.alpha, self.gamma, self.epsilon, self.planning_steps = alpha, gamma, epsilon, planning_steps
        self.q = np.zeros((n_states, n_actions))
        self.model = {}

    def choose_action(self, state):
        if random.random() < self.epsilon:
            return random.randrange(self.q.shape[-1])
        return int(self.q[state].argmax())

    def update(self, state, action, reward, next_state, done):
        self.q[state][action] += self.alpha * (reward + self.gamma * self.q[next_state].max() - self.q[state][action])
        self.model[state, action] = reward, next_state
        for _ in range(self.planning_steps):
            (s, a), (r, successor) = random.choice(list(self.model.items()))
            self.q[s][a] += self.alpha * (r + self.gamma * self.q[successor].max() - self.q[s][a])
"""
NO_HYPERPARAMETERS = (
    (", alpha, gamma, epsilon, planning_steps):", "):"),
    (
        "self.alpha, self.gamma, self.epsilon, self.planning_steps = alpha, gamma, epsilon, planning_steps",
        "pass",
    ),
)


def edit_source(source, *edits):
    """Apply each (old, new), of which `old` must occur."""
    for old, new in edits:
        assert old in source, old
        source = source.replace(old, new)
    return source


def check_source(directory, source, *edits, file_name="agent.py", **options):
    """Return the only report on the edited source."""
    (directory / file_name).write_text(edit_source(source, *edits), encoding="utf-8")
    [report] = check_file(directory / file_name, **options)
    return report


def format_notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})


def list_faulty_lines(report):
    return [finding.line for finding in report.findings]
