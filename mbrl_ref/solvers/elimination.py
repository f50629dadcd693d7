"""A policy's value in fractions: states are eliminated one by one from v(s) = paid[s] + Σ onward[s][t] v(t)."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np

from mbrl_ref.mdp.numbers import Numbers
from mbrl_ref.solvers.budget import Budget
from mbrl_ref.solvers.problem import Problem


def exact_values(chain: Problem) -> Numbers:
    """For an exact problem with one pair in each state."""
    assert chain.exact
    budget = chain.exact.budget
    paid: list[Fraction] = list(chain.reward)
    onward: list[defaultdict[int, Fraction]] = [defaultdict(Fraction) for _ in paid]
    moves = zip(chain.move_pair.tolist(), chain.moves.indices.tolist(), chain.exact.probability, strict=True)
    for state, successor, p in moves:
        onward[state][successor] += chain.gamma * p

    schedule = list(_schedule(onward, budget))
    done, total, spent_before = 0, sum(operations for *_, operations in schedule), budget.spent
    for state, users, operations in schedule:
        row = onward[state]
        leaving = 1 - row.pop(state, Fraction(0))
        budget.spend(
            operations, [leaving, paid[state], *row.values(), *(onward[user][state] for user in users)]
        )
        done += operations
        budget.foresee((budget.spent - spent_before) * (total - done) / done)  # The rest will be no cheaper.
        paid[state] /= leaving
        for successor in row:
            row[successor] /= leaving
        for user in users:
            share = onward[user].pop(state)
            paid[user] += share * paid[state]
            for successor, p in row.items():
                onward[user][successor] += share * p
    for state, *_ in reversed(schedule):
        budget.spend(2 * len(onward[state]), [paid[successor] for successor in onward[state]])
        paid[state] += sum(p * paid[successor] for successor, p in onward[state].items())
    return np.array(paid)


def _schedule(
    onward: Sequence[Mapping[int, Fraction]], budget: Budget
) -> Iterator[tuple[int, set[int], int]]:
    """Each state, the least connected first, with the states whose equations then use it, and the work.

    This dry run lets a hopeless problem be refused before much of it is done.
    """
    successors = [set(row) - {state} for state, row in enumerate(onward)]
    users: list[set[int]] = [set() for _ in onward]
    for state, row in enumerate(successors):
        for successor in row:
            users[successor].add(state)
    work = 0

    def fill(state: int) -> int:
        return len(users[state]) * len(successors[state])

    waiting = sorted((fill(state), state) for state in range(len(onward)))
    while waiting:
        expected, state = heapq.heappop(waiting)
        if fill(state) > expected:
            heapq.heappush(waiting, (fill(state), state))
            continue
        operations = (2 * len(users[state]) + 3) * (len(successors[state]) + 1)
        yield state, users[state], operations
        work += operations
        budget.foresee(work)
        for successor in successors[state]:
            users[successor] |= users[state]
            users[successor] -= {state, successor}
        for user in users[state]:
            successors[user] |= successors[state]
            successors[user] -= {state, user}
