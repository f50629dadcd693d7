"""How time and memory grow with the job."""

import gc
import math
import random
import tempfile
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import psutil
from learning import agent_for, open_grid
from racing import race

import mbrl_ref as mb
from mbrl_ref.oracle import record, verify

SETTINGS = {"n_actions": 4, "planning_updates": 5, "epsilon": 0.1, "alpha": 0.1, "gamma": 0.95}


def random_steps(n_states: int, count: int, seed: int) -> list[mb.Transition]:
    """Each pair has one successor, and its own reward."""
    rng = random.Random(seed)
    pairs = (divmod(rng.randrange(4 * n_states), 4) for _ in range(count))
    return [mb.Transition(s, a, (s + a) % 7 - 3.5, (7919 * s + 104_729 * a + 1) % n_states) for s, a in pairs]


def walk(n_states: int, count: int, seed: int) -> list[mb.Transition]:
    """A random walk on a square grid that wraps around, at -1 a step."""
    rng, side, steps, state = random.Random(seed), math.isqrt(n_states), [], 0
    for action in rng.choices(range(4), k=count):
        steps.append(mb.Transition(state, action, -1.0, (state + (-side, 1, side, -1)[action]) % n_states))
        state = steps[-1].next_state
    return steps


def fold(agent: mb.Agent, steps: list[mb.Transition]) -> mb.Agent:
    chance = mb.Seeded(0)
    for step in steps:
        agent = agent.learn(step, chance)
    return agent


def cost_of_learn(
    kind: type[mb.Agent], title: str, history: Callable[..., list[mb.Transition]], seen: int, **own: float
) -> None:
    """20,000 steps, one at a time, on an agent whose model has already seen so many."""
    sides = {}
    for n_states in (10**2, 10**4):
        model = mb.CountModel(n_states, 4).observe(history(n_states, seen, 0))
        agent = fold(kind(n_states=n_states, model=model, **SETTINGS, **own), history(n_states, 1, 1))
        sides[str(n_states)] = partial(fold, agent, history(n_states, 20_000, 2))
    small, large = (seconds / 20_000 * 1e6 for seconds in race(sides)[0].values())
    print(
        f"learn, {kind.__name__}, {title}: {small:.1f} µs at 10^2 states, {large:.1f} µs at 10^4: {large / small:.1f}×"
    )


def memory(kind: type[mb.Agent]) -> str:
    """Run in a process of its own. The figures are the whole process's resident memory."""
    rng, n, chance = random.Random(0), 10**4, mb.Seeded(0)
    seen = (mb.Transition(state, rng.randrange(4), rng.random(), rng.randrange(n)) for state in range(n))
    agents = [kind(n_states=n, model=mb.CountModel(n, 4).observe(seen), **SETTINGS)]
    agents[0] = fold(agents[0], random_steps(n, 50_000, 1))
    gc.collect()
    alone = psutil.Process().memory_info().rss
    for step in random_steps(n, 10_000, 2):
        agents.append(agents[-1].learn(step, chance))
    more = psutil.Process().memory_info().rss - alone
    return f"memory, {kind.__name__}, 10^4 states and transitions: {alone / 1e6:.0f} MB; 10,000 successive agents add {more / 1e6:.0f} MB"


def kept(kind: type[mb.Agent]) -> None:
    agents, chance = [fold(kind(n_states=100, **SETTINGS), random_steps(100, 5000, 0))], mb.Seeded(0)
    steps = random_steps(100, 10_000, 1)
    tracemalloc.start()
    for step in steps:
        agents.append(agents[-1].learn(step, chance))
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    print(f"memory, {kind.__name__}, 10^2 states: 10,000 successive agents add {size / 1e6:.0f} MB")


def tenfold(title: str, job: Callable[[int], Callable[[], object]], size: int) -> None:
    times, _ = race({"small": job(size), "large": job(10 * size)})
    print(
        f"{title:44} {size:>8,} → {10 * size:<10,} {times['small']:.3f} s → {times['large']:.3f} s: {times['large'] / times['small']:.1f}×"
    )


def running(side: int, steps: int) -> Callable[[], object]:
    mdp = open_grid(side)
    return lambda: mb.run(agent_for(mb.DynaQ, mdp, 5), mdp, steps=steps, seed=0)


def fan(kind: type[mb.Agent], width: int, outward: bool) -> Callable[[], object]:
    """Five visits to each successor of one pair, or from each predecessor of one state."""
    ends = random.Random(0).sample(range(1, width + 1), width) * 5
    steps = [
        mb.Transition(0, 0, end % 5, end) if outward else mb.Transition(end, 0, end % 5, 0) for end in ends
    ]
    return lambda: fold(kind(n_states=width + 1, **SETTINGS), steps)


class Recordable:
    """The reference as a user's agent that tells its picks."""

    def __init__(self, agent: mb.Agent) -> None:
        self.agent, self.planned, self.chance = agent, [], mb.Seeded(0)

    def learn(self, *step: float) -> None:
        outer = self

        class Telling(mb.Chance):
            def decide(self, what, options, probabilities):
                position = outer.chance.decide(what, options, probabilities)
                if what == "outcome":
                    outer.planned.append(
                        (options[position].state, options[position].action, options[position].next_state)
                    )
                return position

        self.planned = []
        self.agent = self.agent.learn(mb.Transition(*step), Telling())

    @property
    def q(self) -> mb.QTable:
        return self.agent.q


def verifying(folder: str, kind: type[mb.Agent], steps: int) -> Callable[[], object]:
    world, chance, path = mb.envs.make("windy-gridworld"), mb.Seeded(1), Path(folder, f"{steps}.jsonl")
    own = (
        {"algorithm": "dyna-q"} if kind is mb.DynaQ else {"algorithm": "prioritized-sweeping", "theta": 0.01}
    )
    user = Recordable(kind(n_states=70, **SETTINGS))
    with record(path) as recorder:
        agent = recorder.wrap(user, planning_updates=5, alpha=0.1, gamma=0.95, q_every=20, **own)
        state = world.reset(chance)
        for _ in range(steps):
            real, _ = world.step(user.agent.act(state, chance), chance)
            agent.learn(*real.astuple())
            state = world.reset(chance) if real.terminal else real.next_state

    def job() -> None:
        if (report := verify(path)).verdict != "conforms":
            raise SystemExit(str(report))

    return job


def main() -> None:
    for kind, own in ((mb.DynaQ, {}), (mb.DynaQPlus, {"kappa": 1e-3}), (mb.PrioritizedSweeping, {})):
        cost_of_learn(kind, "a walk on a grid", walk, 0, **own)
        cost_of_learn(kind, "steps scattered over all states", random_steps, 0, **own)
        cost_of_learn(kind, "the same after 10^4 such steps", random_steps, 10**4, **own)
    for kind in (mb.DynaQ, mb.PrioritizedSweeping):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(memory, kind).result())
        kept(kind)
        tenfold(f"{kind.__name__}, successors of one pair", lambda n, kind=kind: fan(kind, n, True), 1000)
        tenfold(f"{kind.__name__}, predecessors of one state", lambda n, kind=kind: fan(kind, n, False), 1000)
        with tempfile.TemporaryDirectory() as folder:
            tenfold(
                f"verify, {kind.__name__}, trace length",
                lambda n, kind=kind: verifying(folder, kind, n),
                1000,
            )
    tenfold("run, steps", lambda n: running(30, n), 50_000)
    tenfold("run, states (200,000 steps)", lambda n: running(math.isqrt(n), 200_000), 10_000)
