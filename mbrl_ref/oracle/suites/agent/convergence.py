"""Tests whether an agent's Q reaches Q*, whatever its design."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

import attrs
import numpy as np

from mbrl_ref.algorithms.count_model import CountModel
from mbrl_ref.formats.protocol import Table
from mbrl_ref.mdp import MDP
from mbrl_ref.tables.chance import Seeded
from mbrl_ref.tables.transition import Transition

Teach = Callable[[Sequence[Sequence[Transition]]], Sequence[Table]]
"""Feeds an agent each of these chunks of steps, and returns its Q after each."""
Train = Callable[[int], tuple[Iterable[Transition], Sequence[Table]]]
"""Lets an agent learn from this many chunks of steps. It returns the steps, and Q after each chunk."""

GAMMA = 0.5
MAX_EPISODE_STEPS = 6
"""Episodes are truncated, so that every state is visited."""
STEPS_PER_CHUNK = 25
MARGINS = {True: 0.05, False: 0.12}
"""For deterministic and stochastic MDPs: the error allowed, as a fraction of the largest reward or value.

A constant α leaves a far smaller error in a deterministic MDP. The remainder allows for decaying step sizes, for
priors, and for the maximization bias.
"""
ALPHAS = {True: 0.5, False: 0.08}

DETERMINISTIC_MDP = MDP.from_outcomes(
    [(0, 0, 1, 1, -1, False), (0, 1, 1, 0, -3, False), (1, 0, 1, 0, -4, False), (1, 1, 1, 2, 4, True)]
)
STOCHASTIC_MDP = MDP.from_outcomes([
    (0, 0, 0.75, 1, 1, False), (0, 0, 0.25, 2, -4, True), (0, 1, 0.3, 0, 4, False), (0, 1, 0.7, 2, -4, True),
    (1, 0, 0.9, 2, 4, True), (1, 0, 0.1, 0, -4, False), (1, 1, 1, 1, -2, False),
])  # fmt: skip


@attrs.frozen
class Gap:
    """The entry of Q that stayed furthest from the optimum."""

    pair: tuple[int, int]
    actual: float
    optimum: float
    margin: float
    step_count: int
    q: Table
    optimal_values: Mapping[tuple[int, int], float]

    def compute_total_error(self, q: Table) -> float:
        return sum(abs(q.item(pair) - value) for pair, value in self.optimal_values.items())


def is_deterministic(mdp: MDP) -> bool:
    return len(list(mdp)) == len({(row.state, row.action) for row in mdp})


def teach_random_walk(
    teach: Teach, mdp: MDP, seed: int, max_episode_steps: int | None = MAX_EPISODE_STEPS
) -> Train:
    """Return the training of an agent that learns from the actions that it is given."""
    walk = _generate_random_walk(mdp, seed, max_episode_steps)

    def train(chunk_count: int) -> tuple[Iterable[Transition], Sequence[Table]]:
        chunks = [list(islice(walk, STEPS_PER_CHUNK)) for _ in range(chunk_count)]
        return chain.from_iterable(chunks), teach(chunks)

    return train


def follow_own_actions(
    act: Callable[[int], int], learn: Callable[[Transition], Table], mdp: MDP, seed: int
) -> Train:
    """Return the training of an agent that takes its own actions. Every state of `mdp` must recur under them."""
    chance, state = Seeded(seed), 0

    def train(chunk_count: int) -> tuple[Iterable[Transition], Sequence[Table]]:
        nonlocal state
        steps, tables = [], []
        for _ in range(chunk_count * STEPS_PER_CHUNK):
            steps.append(step := mdp.sample(state, act(state), chance))
            tables.append(learn(step))
            state = 0 if step.terminal else step.next_state
        return steps, tables

    return train


def find_gap(train: Train, mdp: MDP, *, max_rounds: int = 7, gamma: float = GAMMA) -> Gap | None:
    """Return None once two consecutive rounds end within the margin. Each round is twice as long as the last.

    The optimum is that of the counts so far. Q is averaged over the round, so the noise of a constant α cancels.
    """
    pairs = sorted({(row.state, row.action) for row in mdp})
    model = CountModel(mdp.n_states, mdp.n_actions)
    errors: list[float] = []
    step_count = 0
    for round_index in range(max_rounds):
        chunk_count = 2 * len(pairs) * 2**round_index
        steps, tables = train(chunk_count)
        q, model = np.mean(tables, axis=0), model.observe(steps)
        step_count += STEPS_PER_CHUNK * chunk_count
        optimum = _compute_optimal_q(model.to_mdp(untried="zero"), gamma)
        scale = max(1.0, *(abs(row.reward) for row in mdp), *(abs(optimum[pair]) for pair in pairs))
        margin = MARGINS[is_deterministic(mdp)] * scale
        pair = max(pairs, key=lambda pair: abs(q[pair] - optimum[pair]) if np.isfinite(q[pair]) else np.inf)
        errors.append(abs(q[pair] - optimum[pair]) / margin)
        if len(errors) > 1 and all(error <= 1 for error in errors[-2:]):
            return None
        has_stalled = round_index >= 3 and not errors[-1] < max(2.0, 0.9 * errors[-3])
        if has_stalled or not np.isfinite(errors[-1]):
            break
    return (
        None
        if errors[-1] <= 1
        else Gap(
            pair,
            float(q[pair]),
            float(optimum[pair]),
            float(margin),
            step_count,
            q,
            {pair: optimum.item(pair) for pair in pairs},
        )
    )


def _compute_optimal_q(mdp: MDP, gamma: float) -> Table:
    """Dense policy iteration, for γ < 1. `solve` would import SciPy, which takes a tenth of a check's time."""
    p, r = mdp.to_arrays()
    states, policy = np.arange(len(r)), r.argmax(axis=1)
    while True:
        v = np.linalg.solve(np.eye(len(r)) - gamma * p[states, policy], r[states, policy])
        q: Table = r + gamma * p @ v
        if np.allclose(q.max(axis=1), v, rtol=1e-9):
            return q
        policy = q.argmax(axis=1)


def _generate_random_walk(mdp: MDP, seed: int, max_episode_steps: int | None) -> Iterator[Transition]:
    """Yield steps with random actions. Each episode starts in a random state."""
    rng, chance = random.Random(seed), Seeded(seed)
    start_states = [state for state in range(mdp.n_states) if mdp.actions(state)]
    while True:
        state = rng.choice(start_states)
        for _ in islice(itertools.count(), max_episode_steps):
            yield (step := mdp.sample(state, rng.choice(mdp.actions(state)), chance))
            if step.terminal:
                break
            state = step.next_state
