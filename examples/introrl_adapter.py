"""The agents of the PyPI package `introrl`, which own their loop.

mbrl-ref check examples/introrl_adapter.py:dyna_q --algorithm dyna-q
"""

import random
from collections.abc import Callable
from typing import Any

from introrl.agents.dyna_q_agent import DynaQAgent
from introrl.agents.dyna_qplus_agent import DynaQPlusAgent
from introrl.agents.priority_sweep_agent import PrioritySweepAgent

Table = list[list[float]]


class World:
    """A Gymnasium environment, as introrl wants to see it."""

    name = "mbrl-ref"

    def __init__(self, env: Any) -> None:
        self.env, self.states, self.actions = env, range(env.observation_space.n), range(env.action_space.n)
        self.terminal_set: set[int] = set()

    def iter_all_states(self) -> range:
        return self.states

    def get_state_legal_action_list(self, state: int) -> list[int]:
        return [] if state in self.terminal_set else list(self.actions)

    def get_action_snext_reward(self, state: int, action: int) -> tuple[int, float]:
        next_state, reward, terminated, _, _ = self.env.step(action)
        if terminated:
            self.terminal_set.add(next_state)
        return next_state, reward


def train(build: Callable[..., Any], env: Any, given: dict[str, Any], **own: float) -> Table:
    random.seed(given["seed"])
    world, usual = World(env), {name: given[name] for name in ("alpha", "gamma", "epsilon")}
    agent = build(world, do_summ_print=False, show_banner=False, **usual, **own)
    for _ in range(given["episodes"]):
        agent.run_episode(env.reset()[0], Nplanning_loops=given["planning_updates"])
    return [[agent.action_value_coll.get_val(s, a) for a in world.actions] for s in world.states]


def dyna_q(env: Any, **given: Any) -> Table:
    return train(DynaQAgent, env, given)


def dyna_q_plus(env: Any, **given: Any) -> Table:
    return train(DynaQPlusAgent, env, given, qplus_factor=given["kappa"])


def sweeping(env: Any, **given: Any) -> Table:
    return train(PrioritySweepAgent, env, given, priority_threshold=given["theta"])
