"""Sound agents in many people's styles, written from the lectures alone, and slips to edit into them."""

import heapq
import inspect
import itertools
import math
import random
from collections import Counter, defaultdict
from queue import PriorityQueue

import numpy as np


class Agent:
    """An adapter, with the course's usual way of acting."""

    dtype = np.float64

    def __init__(self, n_states, n_actions, planning_updates, epsilon, alpha, gamma, seed, theta=0, kappa=0):
        self.n_states, self.n_actions, self.k = n_states, n_actions, planning_updates
        self.epsilon, self.alpha, self.gamma, self.theta, self.kappa = epsilon, alpha, gamma, theta, kappa
        self.rng, self.random = np.random.default_rng(seed), random.Random(seed)
        self.q = np.zeros((n_states, n_actions), self.dtype)
        self.setup()

    def act(self, s):
        if self.random.random() < self.epsilon:
            return self.random.randrange(self.n_actions)
        return np.argmax(self.q[s])

    def error(self, s, a, r, s2):
        return r + self.gamma * self.q[s2].max() - self.q[s, a]

    def backup(self, s, a, r, s2):
        self.q[s, a] += self.alpha * self.error(s, a, r, s2)


class Dense(Agent):
    def setup(self):
        self.n = np.zeros((self.n_states, self.n_actions, self.n_states))
        self.r_sum = np.zeros_like(self.n)

    def count(self, s, a, r, s2):
        self.n[s, a, s2] += 1
        self.r_sum[s, a, s2] += r

    def simulate(self, s, a):
        s2 = self.rng.choice(self.n_states, p=self.n[s, a] / self.n[s, a].sum())
        return self.r_sum[s, a, s2] / self.n[s, a, s2], s2


class DenseDyna(Dense):
    def learn(self, s, a, r, s2, done):
        self.count(s, a, r, s2)
        self.backup(s, a, r, s2)
        for _ in range(self.k):
            ps = self.rng.choice(np.flatnonzero(self.n.sum(axis=(1, 2))))
            pa = self.rng.choice(np.flatnonzero(self.n[ps].sum(axis=1)))
            pr, ps2 = self.simulate(ps, pa)
            self.backup(ps, pa, pr, ps2)


class DictDyna(Agent):
    """Running means, terminal flags and a list of pairs."""

    def setup(self):
        self.counts, self.means, self.ends, self.pairs = defaultdict(Counter), defaultdict(float), {}, []

    def act(self, s):
        best = np.flatnonzero(self.q[s] == self.q[s].max())
        p = np.full(self.n_actions, self.epsilon / self.n_actions)
        p[best] += (1 - self.epsilon) / len(best)
        return self.rng.choice(self.n_actions, p=p / p.sum())

    def learn(self, s, a, r, s2, done):
        if (s, a) not in self.counts:
            self.pairs.append((s, a))
        self.counts[s, a][s2] += 1
        self.means[s, a, s2] += (r - self.means[s, a, s2]) / self.counts[s, a][s2]
        self.ends[s, a, s2] = done
        self.blend(s, a, r, s2, done)
        for _ in range(self.k):
            s, a = self.pick()
            seen = self.counts[s, a]
            (s2,) = self.random.choices(list(seen), list(seen.values()))
            self.blend(s, a, self.means[s, a, s2], s2, self.ends[s, a, s2])

    def pick(self):
        return self.random.choice(self.pairs)

    def blend(self, s, a, r, s2, done):
        target = r if done else r + self.gamma * max(self.q[s2])
        self.q[s, a] = (1 - self.alpha) * self.q[s, a] + self.alpha * target


class RoundRobinDyna(DictDyna):
    turn = 0

    def pick(self):
        self.turn += 1
        return self.pairs[self.turn % len(self.pairs)]


class TableDyna(Agent):
    """Stored estimates in float32, rejection sampling, and the same seed every time."""

    dtype = np.float32

    def setup(self):
        self.rng, self.random = np.random.RandomState(42), random.Random(42)
        shape = (self.n_states, self.n_actions, self.n_states)
        self.n, self.total, self.p, self.r = (np.zeros(shape, np.float32) for _ in range(4))
        self.states = []

    def act(self, s):
        best = self.n_actions - 1 - np.argmax(self.q[s, ::-1])
        others = [a for a in range(self.n_actions) if a != best]
        return self.random.choice(others) if others and self.random.random() < self.epsilon else best

    def learn(self, s, a, r, s2, done):
        self.backup(s, a, r, s2)
        self.n[s, a, s2] += 1
        self.total[s, a, s2] += r
        self.p[s, a] = self.n[s, a] / self.n[s, a].sum()
        self.r[s, a, s2] = self.total[s, a, s2] / self.n[s, a, s2]
        if s not in self.states:
            self.states.append(s)
        for _ in range(self.k):
            s, a = self.random.choice(self.states), self.rng.randint(self.n_actions)
            while not self.p[s, a].any():
                a = self.rng.randint(self.n_actions)
            edges = np.cumsum(self.p[s, a], dtype=float)
            s2 = np.searchsorted(edges, self.rng.rand() * edges[-1], side="right")
            self.backup(s, a, self.r[s, a, s2], s2)


class ReplayDyna(Agent):
    """Draws all K from a list of every step, and looks up the mean reward."""

    def setup(self):
        self.memory, self.rewards = [], defaultdict(list)

    def learn(self, s, a, r, s2, done):
        self.memory.append((s, a, s2))
        self.rewards[s, a, s2].append(r)
        self.backup(s, a, r, s2)
        for s, a, s2 in self.random.choices(self.memory, k=self.k):
            paid = self.rewards[s, a, s2]
            self.backup(s, a, sum(paid) / len(paid), s2)


class BookDyna(Agent):
    def setup(self):
        self.model = {}

    def learn(self, s, a, r, s2, done):
        self.backup(s, a, r, s2)
        self.model.setdefault(s, {})[a] = r, s2
        for _ in range(self.k):
            s = self.random.choice(list(self.model))
            a = self.random.choice(list(self.model[s]))
            self.backup(s, a, *self.model[s][a])


class QueueSweeping(Dense):
    def setup(self):
        super().setup()
        self.queue = PriorityQueue()

    def learn(self, s, a, r, s2, done):
        self.count(s, a, r, s2)
        p = abs(self.error(s, a, r, s2))
        if p > self.theta:
            self.queue.put((-p, (s, a)))
        for _ in range(self.k):
            if self.queue.empty():
                break
            _, (s, a) = self.queue.get()
            r, s2 = self.simulate(s, a)
            self.backup(s, a, r, s2)
            for sb, ab in np.argwhere(self.n[:, :, s] > 0).tolist():
                rb = self.r_sum[sb, ab, s] / self.n[sb, ab, s]
                pb = abs(self.error(sb, ab, rb, s))
                if pb > self.theta:
                    self.queue.put((-pb, (sb, ab)))


class Sparse(Agent):
    """Sweeping over dicts, for subclasses that bring a queue."""

    def setup(self):
        self.next, self.paid, self.before = defaultdict(list), defaultdict(float), defaultdict(set)
        self.entries, self.live, self.ticket = [], {}, itertools.count()

    def mean(self, s, a, s2):
        return self.paid[s, a, s2] / self.next[s, a].count(s2)

    def consider(self, s, a, r, s2):
        p = abs(self.error(s, a, r, s2))
        if p > self.theta:
            self.push((s, a), p)

    def learn(self, s, a, r, s2, done):
        self.next[s, a].append(s2)
        self.paid[s, a, s2] += r
        self.before[s2].add((s, a))
        self.consider(s, a, r, s2)
        for _ in range(self.k):
            pair = self.pop()
            if pair is None:
                break
            s, a = pair
            s2 = self.random.choice(self.next[pair])
            self.backup(s, a, self.mean(s, a, s2), s2)
            for sb, ab in self.before[s]:
                self.consider(sb, ab, self.mean(sb, ab, s), s)


class HeapSweeping(Sparse):
    """Keeps the higher priority, skips stale entries, and takes the newest of equals."""

    def push(self, pair, p):
        if p > self.live.get(pair, 0):
            self.live[pair] = p
            heapq.heappush(self.entries, (-p, -next(self.ticket), pair))

    def pop(self):
        while self.entries:
            p, _, pair = heapq.heappop(self.entries)
            if self.live.get(pair) == -p:
                del self.live[pair]
                return pair
        return None


class StampPlus(Agent):
    def setup(self):
        self.model, self.time = {}, 0

    def learn(self, s, a, r, s2, done):
        self.time += 1
        self.backup(s, a, r, s2)
        if s not in self.model:
            self.model[s] = dict.fromkeys(range(self.n_actions), (0, s, 1))
        self.model[s][a] = r, s2, self.time
        for _ in range(self.k):
            ps = self.random.choice(list(self.model))
            pa = self.random.choice(list(self.model[ps]))
            pr, ps2, stamp = self.model[ps][pa]
            self.backup(ps, pa, pr + self.kappa * math.sqrt(self.time - stamp), ps2)


class AgePlus(Agent):
    """An array of ages, and a model that starts full of self-loops."""

    dtype = np.float32

    def setup(self):
        self.age, self.reward = np.zeros(self.q.shape, int), np.zeros_like(self.q)
        self.next = np.repeat(np.arange(self.n_states)[:, None], self.n_actions, axis=1)

    def learn(self, s, a, r, s2, done):
        self.backup(s, a, r, s2)
        self.reward[s, a], self.next[s, a] = r, s2
        self.age += 1
        self.age[s, a] = 0
        for _ in range(self.k):
            s, a = self.random.randrange(self.n_states), self.random.randrange(self.n_actions)
            self.backup(s, a, self.reward[s, a] + self.kappa * np.sqrt(self.age[s, a]), self.next[s, a])


class SlidePlus(Dense):
    """Counts, no untried actions, and a clock that moves before planning."""

    def setup(self):
        super().setup()
        self.last, self.time = {}, 0

    def learn(self, s, a, r, s2, done):
        self.count(s, a, r, s2)
        self.backup(s, a, r, s2)
        self.last[s, a] = self.time
        self.time += 1
        for _ in range(self.k):
            s, a = self.random.choice(list(self.last))
            r, s2 = self.simulate(s, a)
            self.backup(s, a, r + self.kappa * (self.time - self.last[s, a]) ** 0.5, s2)


def edited(agent, *edits):
    """The class, after each `old, new` is replaced in the nearest class of its line that holds `old`."""
    sources = [inspect.getsource(one) for one in agent.__mro__[:-1]]
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        at = next(i for i, source in enumerate(sources) if old in source)
        sources[at] = sources[at].replace(old, new, 1)
    names = dict(globals())
    exec("\n".join(reversed(sources)), names)
    return names[agent.__name__]
