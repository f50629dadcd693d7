"""The learners beside introrl and the tight loops. The answer compared is the mean of the Q values that moved."""

import contextlib
import io
import math
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tight_loops
from racing import compare

import mbrl_ref as mb

Side = Callable[..., tuple[int, float]]

ALPHA, GAMMA, THETA = 0.5, 0.95, 1e-4


def open_grid(side: int) -> mb.MDP:
    """-1 a step, from one corner to the opposite one, so that every backup has work to do."""
    rows = []
    for state in range(side * side - 1):
        row, column = divmod(state, side)
        for action, (down, right) in enumerate(((-1, 0), (0, 1), (1, 0), (0, -1))):
            reached = min(max(row + down, 0), side - 1) * side + min(max(column + right, 0), side - 1)
            rows.append((state, action, 1.0, reached, -1.0, reached == side * side - 1))
    return mb.MDP.from_outcomes(rows, start=0)


def answer(q: Any) -> float:
    values = np.asarray(q)
    return float(values[values != 0].mean())


def agent_for(kind: type[mb.Agent], mdp: mb.MDP, k: int, **own: Any) -> mb.Agent:
    return kind(
        n_states=mdp.n_states, n_actions=4, planning_updates=k, epsilon=0.1, alpha=ALPHA, gamma=GAMMA, **own
    )


def by_run(agent: mb.Agent, mdp: mb.MDP, steps: int, seed: int = 0) -> tuple[int, float]:
    result = mb.run(agent, mdp, steps=steps, seed=seed)
    return result.updates, answer(result.agent.q)


def by_learn(agent: mb.Agent, mdp: mb.MDP, steps: int, seed: int = 0) -> tuple[int, float]:
    chance, state = mb.Seeded(seed), mdp.start
    for _ in range(steps):
        real = mdp.sample(state, agent.act(state, chance), chance)
        agent, state = agent.learn(real, chance), mdp.start if real.terminal else real.next_state
    return agent.q.backups, answer(agent.q)


def introrl(mdp: mb.MDP, steps: int, k: int, sweeps: bool) -> Side:
    """On the Dyna maze that it ships, or on an open grid written in the same way."""
    from introrl.agents.dyna_q_agent import DynaQAgent
    from introrl.agents.priority_sweep_agent import PrioritySweepAgent
    from introrl.environments.env_baseline import EnvBaseline
    from introrl.mdp_data.sutton_dyna_grid import get_gridworld

    if mdp.n_states == 54:
        env, start = get_gridworld(), (2, 0)
    else:
        side_length = math.isqrt(mdp.n_states)
        env, start = EnvBaseline(name="grid"), divmod(mdp.start, side_length)
        for state, action, _, next_state, reward, _ in mdp:
            cell, move = divmod(state, side_length), "URDL"[action]
            env.add_action(cell, move, a_prob=1.0)
            env.add_transition(cell, move, divmod(next_state, side_length), t_prob=1.0, reward_obj=reward)
        env.define_env_states_actions()
    build = partial(PrioritySweepAgent, priority_threshold=THETA) if sweeps else DynaQAgent
    step = env.get_action_snext_reward

    def side(seed: int = 0) -> tuple[int, float]:
        random.seed(seed)
        made = [0]

        def counted(state: object, action: object) -> object:
            made[0] += 1
            return step(state, action)

        env.get_action_snext_reward = counted
        with contextlib.redirect_stdout(io.StringIO()):
            agent = build(env, do_summ_print=False, show_banner=False, gamma=GAMMA, epsilon=0.1, alpha=ALPHA)
            while made[0] < steps:
                agent.max_episode_steps = steps - made[0]
                agent.run_episode(start, Nplanning_loops=k)
        return agent.num_updates, answer(
            [q for row in agent.action_value_coll.QsaD.values() for q in row.values()]
        )

    return side


def dyna(title: str, mdp: mb.MDP, k: int, steps: int, *, peer: bool = False, kappa: float = 0.0) -> None:
    table = tight_loops.table_of(mdp)
    agent = (
        agent_for(mb.DynaQPlus, mdp, k, kappa=kappa, model="counts") if kappa else agent_for(mb.DynaQ, mdp, k)
    )

    def loop() -> tuple[int, float]:
        return steps * (k + 1), answer(tight_loops.dyna(table, mdp.start, steps, k, ALPHA, GAMMA, kappa))

    peers = {"tight loop": loop} | ({"introrl": introrl(mdp, steps, k, False)} if peer else {})
    compare(title, "backup", {"ours": partial(by_run, agent, mdp, steps), **peers}, 0.15)
    compare(
        "  the same by act and learn",
        "backup",
        {"ours": partial(by_learn, agent, mdp, steps), "tight loop": loop},
        0.15,
    )


def sweeping(title: str, mdp: mb.MDP, steps: int, *, peer: bool, runs: int = 1, k: int = 5) -> None:
    """How many backups a run makes depends on its luck, so a short one is repeated."""
    table, agent = tight_loops.table_of(mdp), agent_for(mb.PrioritizedSweeping, mdp, k, theta=THETA)

    def loop(seed: int) -> tuple[int, float]:
        backups, q = tight_loops.sweeping(table, mdp.start, steps, k, ALPHA, GAMMA, THETA, seed)
        return backups, answer(q)

    def repeated(side: Side) -> Side:
        return lambda: tuple(np.sum([side(seed) for seed in range(runs)], axis=0))

    sides = {"ours": partial(by_run, agent, mdp, steps), "tight loop": loop}
    sides |= {"introrl": introrl(mdp, steps, k, True)} if peer else {}
    compare(title, "backup", {name: repeated(side) for name, side in sides.items()}, 0.15, rounds=3)
    stepwise = {"ours": repeated(partial(by_learn, agent, mdp, steps)), "tight loop": repeated(loop)}
    compare("  the same by act and learn", "backup", stepwise, 0.15, rounds=3)


def q_planning(title: str, mdp: mb.MDP, updates: int) -> None:
    table = tight_loops.table_of(mdp)
    planner = mb.QPlanning(n_states=mdp.n_states, n_actions=4, alpha=ALPHA, gamma=GAMMA)
    sides: dict[str, Side] = {
        "ours": lambda: (updates, answer(planner.plan(mdp, updates, mb.Seeded(0)).q)),
        "tight loop": lambda: (updates, answer(tight_loops.q_planning(table, updates, ALPHA, GAMMA))),
    }
    compare(title, "backup", sides, 0.05)


def main() -> None:
    maze, windy, large = mb.envs.make_mdp("dyna-maze"), mb.envs.make_mdp("windy-gridworld"), open_grid(100)
    dyna("Dyna-Q, Dyna maze, K 50", maze, 50, 4000, peer=True)
    dyna("Dyna-Q, Dyna maze, K 5", maze, 5, 20_000, peer=True)
    dyna("Dyna-Q, 10,000 states, K 50", large, 50, 20_000)
    dyna("Dyna-Q, 10,000 states, K 5", large, 5, 100_000)
    dyna("Dyna-Q, windy gridworld, K 5", windy, 5, 20_000)
    dyna("Dyna-Q+, Dyna maze, K 50", maze, 50, 4000, kappa=1e-3)
    sweeping("Sweeping, Dyna maze, K 50", maze, 6000, peer=True, runs=8, k=50)
    sweeping("Sweeping, Dyna maze, K 5", maze, 6000, peer=True, runs=20)
    sweeping("Sweeping, 900 states, K 5", open_grid(30), 8000, peer=True)
    sweeping("Sweeping, windy gridworld, K 5", windy, 20_000, peer=False)
    q_planning("Q-planning, windy gridworld", windy, 200_000)
    q_planning("Q-planning, 10,000 states", large, 500_000)
