"""The baselines: what a careful programmer writes for speed in plain Python, with lists and no checks.

A table is `table[state][action]`: a list of (cumulative probability, next_state, reward, terminal).
"""

import random
from heapq import heappop, heappush
from math import log, sqrt

import mbrl_ref as mb

Outcome = tuple[float, int, float, bool]
Table = list[list[list[Outcome]]]
Q = list[list[float]]


def table_of(mdp: mb.MDP) -> Table:
    table: Table = [[[] for _ in mdp.actions(state)] for state in range(mdp.n_states)]
    for state, action, probability, next_state, reward, terminal in mdp:
        outcomes = table[state][action]
        outcomes.append(((outcomes[-1][0] if outcomes else 0.0) + probability, next_state, reward, terminal))
    return table


def dyna(table: Table, start: int, steps: int, k: int, alpha: float, gamma: float, kappa: float = 0.0) -> Q:
    """Dyna-Q with counts. With `kappa`, Dyna-Q+ whose untried actions are self-loops."""
    rand = random.Random(0).random
    q = [[0.0] * 4 for _ in table]
    model: list[list[list[list[float]]]] = [[[] for _ in range(4)] for _ in table]
    visits, stamps = [[0] * 4 for _ in table], [[0] * 4 for _ in table]
    states: list[int] = []
    taken: list[list[int]] = [[] for _ in table]
    s = start
    for now in range(1, steps + 1):
        row = q[s]
        if rand() < 0.1:
            a = int(rand() * 4)
        else:
            top = max(row)
            best = [action for action in range(4) if row[action] == top]
            a = best[int(rand() * len(best))]
        point = rand()
        for edge, s2, r, done in table[s][a]:  # noqa: B007
            if point < edge:
                break
        if not taken[s]:
            states.append(s)
            taken[s] = [0, 1, 2, 3] if kappa else []
        if not visits[s][a] and not kappa:
            taken[s].append(a)
        visits[s][a] += 1
        stamps[s][a] = now
        for entry in model[s][a]:
            if entry[0] == s2:
                entry[1] += 1
                entry[2] += r
                break
        else:
            model[s][a].append([s2, 1, r, done])
        row[a] += alpha * ((r if done else r + gamma * max(q[s2])) - row[a])
        n_states = len(states)
        for _ in range(k):
            ps = states[int(rand() * n_states)]
            actions = taken[ps]
            pa = actions[int(rand() * len(actions))]
            point = rand() * visits[ps][pa]
            for to, n, total, ends in model[ps][pa]:  # noqa: B007
                point -= n
                if point < 0:
                    break
            else:
                to, n, total, ends = ps, 1, 0.0, False
            target = total / n if ends else total / n + gamma * max(q[to])
            if kappa:
                target += kappa * sqrt(now - stamps[ps][pa])
            row = q[ps]
            row[pa] += alpha * (target - row[pa])
        s = start if done else s2
    return q


def sweeping(
    table: Table, start: int, steps: int, k: int, alpha: float, gamma: float, theta: float, seed: int
) -> tuple[int, Q]:
    """Prioritized sweeping with counts and a lazy heap that keeps the higher priority."""
    rand = random.Random(seed).random
    q = [[0.0] * 4 for _ in table]
    model: list[list[list[list[float]]]] = [[[] for _ in range(4)] for _ in table]
    visits, queued = [[0] * 4 for _ in table], [[0.0] * 4 for _ in table]
    sources: list[list[tuple[int, int, list[float]]]] = [[] for _ in table]
    heap: list[tuple[float, int, int, int]] = []
    s, arrivals, backups = start, 0, 0
    for _ in range(steps):
        row = q[s]
        if rand() < 0.1:
            a = int(rand() * 4)
        else:
            top = max(row)
            best = [action for action in range(4) if row[action] == top]
            a = best[int(rand() * len(best))]
        point = rand()
        for edge, s2, r, done in table[s][a]:  # noqa: B007
            if point < edge:
                break
        visits[s][a] += 1
        for entry in model[s][a]:
            if entry[0] == s2:
                entry[1] += 1
                entry[2] += r
                break
        else:
            model[s][a].append([s2, 1, r, done])
            sources[s2].append((s, a, model[s][a][-1]))
        p = abs((r if done else r + gamma * max(q[s2])) - row[a])
        if p > theta and p > queued[s][a]:
            queued[s][a], arrivals = p, arrivals + 1
            heappush(heap, (-p, arrivals, s, a))
        left = k
        while left and heap:
            negated, _, ps, pa = heappop(heap)
            if queued[ps][pa] != -negated:
                continue
            queued[ps][pa], left, backups = 0.0, left - 1, backups + 1
            point = rand() * visits[ps][pa]
            for to, n, total, ends in model[ps][pa]:  # noqa: B007
                point -= n
                if point < 0:
                    break
            row = q[ps]
            row[pa] += alpha * ((total / n if ends else total / n + gamma * max(q[to])) - row[pa])
            future = gamma * max(row)
            for bs, ba, entry in sources[ps]:
                p = abs(entry[2] / entry[1] + future - q[bs][ba])
                if p > theta and p > queued[bs][ba]:
                    queued[bs][ba], arrivals = p, arrivals + 1
                    heappush(heap, (-p, arrivals, bs, ba))
        s = start if done else s2
    return backups, q


def q_planning(table: Table, updates: int, alpha: float, gamma: float) -> Q:
    rand = random.Random(0).random
    q = [[0.0] * 4 for _ in table]
    states = [state for state, row in enumerate(table) if row]
    for _ in range(updates):
        s, a, point = states[int(rand() * len(states))], int(rand() * 4), rand()
        for edge, s2, r, done in table[s][a]:  # noqa: B007
            if point < edge:
                break
        row = q[s]
        row[a] += alpha * ((r if done else r + gamma * max(q[s2])) - row[a])
    return q


def uct(table: Table, root: int, simulations: int, horizon: int, c: float) -> float:
    """The mean return at the root, with γ = 1. A node is [visits, totals, children]."""
    rand = random.Random(0).random
    top: list[list] = [[0] * len(table[root]), [0.0] * len(table[root]), {}]
    for _ in range(simulations):
        node, s, path, done = top, root, [], False
        while node is not None and not done and len(path) < horizon:
            visits, totals, children = node
            if 0 in visits:
                a = visits.index(0)
            else:
                scale = c * sqrt(log(sum(visits)))
                scores = [total / n + scale / sqrt(n) for total, n in zip(totals, visits, strict=False)]
                a = scores.index(max(scores))
            point = rand()
            for edge, s2, r, done in table[s][a]:  # noqa: B007
                if point < edge:
                    break
            path.append((visits, totals, a, r))
            s, node = s2, children.get((a, s2))
            if node is None:
                children[a, s2] = [[0] * len(table[s]), [0.0] * len(table[s]), {}]
        earned = 0.0
        for _ in range(0 if done else horizon - len(path)):
            actions, point = table[s], rand()
            for edge, s, r, done in actions[int(rand() * len(actions))]:  # noqa: B007
                if point < edge:
                    break
            earned += r
            if done:
                break
        for visits, totals, a, r in reversed(path):
            earned += r
            visits[a] += 1
            totals[a] += earned
    return sum(top[1]) / simulations
