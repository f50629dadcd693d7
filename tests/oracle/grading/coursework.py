"""Environments and experiment scripts as students write them, and submissions made of them.

Each variant is a list of edits to a sound original.
"""

import sys
from pathlib import Path

from candidates.catalogue import course_file

ENVIRONMENT = """\
import numpy as np


class WindyGridworld:
    def __init__(self, wind_proportion=0.95):
        self.width, self.height = 10, 7
        self.shape = (self.width, self.height)
        self.n_states, self.n_actions = 70, 4
        self.effects = {0: (0, 1), 1: (1, 0), 2: (0, -1), 3: (-1, 0)}
        self.winds = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)
        self.wind_proportion = wind_proportion
        self.reset()

    def reset(self):
        self.location = np.array((0, 3))
        return self.state()

    def state(self):
        return np.ravel_multi_index(self.location, self.shape)

    def clip(self):
        self.location = np.minimum(np.maximum(self.location, 0), (self.width - 1, self.height - 1))

    def move(self, a):
        self.location = self.location + self.effects[a]
        self.clip()

    def blow(self):
        if np.random.uniform() < self.wind_proportion:
            self.location[1] += self.winds[self.location[0]]
        self.clip()

    def step(self, a):
        self.move(a)
        self.blow()
        done = self.state() == 52
        return self.state(), 100 if done else -1.0, done

    def render(self, Q_sa=None, step_pause=0.5):
        import matplotlib.pyplot as plt

        plt.figure()
        plt.pause(step_pause)
"""
UNTIL_2023 = ["self, wind_proportion=0.95", "self", "= wind_proportion", "= 1.0", "100 if", "20 if"]
WIND_FIRST = ["self.move(a)\n        self.blow()", "self.blow()\n        self.move(a)"]

SCRIPT = """\
import numpy as np
from MBRLAgents import DynaAgent, PrioritizedSweepingAgent
from MBRLEnvironment import WindyGridworld

N_TIMESTEPS, N_REPETITIONS, EVAL_INTERVAL = 1001, 20, 250


def evaluate(agent, env, episodes=30, length=100):
    returns = []
    for _ in range(episodes):
        s, total = env.reset(), 0
        for _ in range(length):
            s, r, done = env.step(np.argmax(agent.Q_sa[s]))
            total += r
            if done:
                break
        returns.append(total)
    return np.mean(returns)


def run_repetitions(Agent, wind, k):
    curves = np.zeros((N_REPETITIONS, N_TIMESTEPS // EVAL_INTERVAL + 1))
    for repetition in range(N_REPETITIONS):
        env = WindyGridworld(wind_proportion=wind)
        eval_env = WindyGridworld(wind_proportion=wind)
        agent = Agent(env.n_states, env.n_actions, 0.2, 1.0)
        curve = []
        s = env.reset()
        for t in range(N_TIMESTEPS):
            a = agent.select_action(s, 0.1)
            s_next, r, done = env.step(a)
            agent.update(s, a, r, done, s_next, k)
            if t % EVAL_INTERVAL == 0:
                curve.append(evaluate(agent, eval_env))
            s = env.reset() if done else s_next
        curves[repetition] = curve
    return curves.mean(axis=0)


def experiment():
    for Agent in (DynaAgent, PrioritizedSweepingAgent):
        for wind in (0.9, 1.0):
            curves = [run_repetitions(Agent, wind, k) for k in (1, 3)]
            np.save(f"{__file__}.{Agent.__name__}.{wind}.npy", curves)


if __name__ == "__main__":
    experiment()
"""
ONE_ENVIRONMENT = ["evaluate(agent, eval_env)", "evaluate(agent, env)"]


def edited(source, edits):
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source, old
        source = source.replace(old, new)
    return source


def submit(folder, environment=(), script=(), more="", **switches):
    """Writes the three files. None leaves one out, and `more` is appended to the agent file."""
    agents = course_file(folder, **switches)
    agents.write_text(agents.read_text(encoding="utf-8") + more, encoding="utf-8")
    for name, source, edits in ("Environment", ENVIRONMENT, environment), ("Experiment", SCRIPT, script):
        if edits is not None:
            (folder / f"MBRL{name}.py").write_text(edited(source, edits), encoding="utf-8")
    return folder


POOL = "__import__('multiprocessing').Pool(1).starmap(run_repetitions, [(Agent, wind, 1)])"
POOLED = [*ONE_ENVIRONMENT, "[run_repetitions(Agent, wind, k) for k in (1, 3)]", POOL]

if __name__ == "__main__":  # `.ci/installs` grades this submission on each Python.
    submit(Path(sys.argv[1]), script=POOLED)
