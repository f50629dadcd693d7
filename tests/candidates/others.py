"""Plain models, Q-planning and MCTS, written apart from the reference. Switches work as in course.py."""

import math
import random

import numpy as np
from candidates.course import QTable, Switchable


class Model(Switchable):
    model = "counts"  # or last-outcome, where each current predecessor counts once
    layout = "dict"  # or dense
    has_reverse = True

    def __init__(self, n_states, n_actions, seed=None, **switches):
        self.set_up(seed, switches)
        self.n_states = n_states
        self.n_actions = n_actions
        self.counts = {}  # (s, a) -> {s_next: count}
        self.arrivals = {}  # s_next -> {(s, a): count}
        self.reward_sums = {}
        self.stale = {}
        self.starts = {}
        self.continues_from = None
        if self.has_reverse:
            self.reverse = self.reverse_row

    def learn(self, state, action, reward, next_state, terminal):
        if state != self.continues_from:
            self.starts[state] = self.starts.get(state, 0) + 1
        self.continues_from = None if terminal else next_state
        if terminal and self.fault == "terminal-dropped":
            return
        if next_state == 0 and self.fault == "state-0-means-unseen":
            return
        if self.fault == "successors-wrap-at-256":
            next_state %= 256
        if self.fault == "rewards-stored-as-integers":
            reward = int(reward)
        pair, key = (state, action), (state, action, next_state)
        row = self.counts.setdefault(pair, {})
        if self.model == "last-outcome":
            for old in row:
                del self.reward_sums[state, action, old]
                if self.fault != "old-reverse-edge-kept":
                    del self.arrivals[old][pair]
            row.clear()
        row[next_state] = row.get(next_state, 1 if self.fault == "counts-start-at-one" else 0) + 1
        self.arrivals.setdefault(next_state, {})[pair] = row[next_state]
        self.reward_sums[key] = self.reward_sums.get(key, 0) + self.number(reward)
        if self.fault == "last-reward-kept":
            self.reward_sums[key] = reward * row[next_state]
        if self.fault == "one-probability-refreshed":
            self.stale.setdefault(pair, {})[next_state] = row[next_state] / sum(row.values())

    def p(self, state, action):
        row = self.counts.get((state, action), {})
        if self.fault == "one-probability-refreshed":
            return self.laid_out(self.stale.get((state, action), {}), 1, self.n_states)
        if self.fault == "uniform-successor":
            row = dict.fromkeys(row, 1)
        return self.laid_out(row, sum(row.values()), self.n_states)

    def r(self, state, action, next_state):
        row = self.counts[state, action]
        total = self.reward_sums[state, action, next_state]
        if self.fault == "reward-sum-over-pair-count":
            return total / sum(row.values())
        if self.fault == "one-reward-for-each-pair":
            return sum(self.reward_sums[state, action, successor] for successor in row) / sum(row.values())
        return total / row[next_state]

    def reverse_row(self, next_state):
        row = self.arrivals.get(next_state, {})
        if self.fault == "reverse-from-forward-probabilities":
            row = {pair: count / sum(self.counts[pair].values()) for pair, count in row.items()}
        total = sum(row.values())
        if self.fault == "reverse-counts-episode-starts":
            total += self.starts.get(next_state, 0)
        return self.laid_out(row, total, (self.n_states, self.n_actions))

    def laid_out(self, counts, total, shape):
        shares = {key: self.number(count) / total for key, count in counts.items()}
        if self.layout == "dict":
            return shares
        dense = np.zeros(shape, dtype=self.dtype)
        for key, share in shares.items():
            dense[key] = share
        return dense


class Simulator:
    """Samples the outcome rows of an `mdp` dict."""

    def __init__(self, mdp, rng, fault):
        self.rng = rng
        self.fault = fault
        self.rows = {}  # (s, a) -> [(next_state, reward, terminal)]
        self.weights = {}
        self.available = {}
        self.kept = {}
        for s, a, probability, s_next, reward, terminal in mdp["outcomes"]:
            if probability > 0:
                self.rows.setdefault((s, a), []).append((s_next, reward, terminal))
                self.weights.setdefault((s, a), []).append(probability)
        for s, a in sorted(self.rows):
            self.available.setdefault(s, []).append(a)

    def step(self, s, a):
        rows, weights = self.rows[s, a], self.weights[s, a]
        if len(rows) == 1:
            return rows[0]
        if self.fault == "most-frequent-successor":
            return rows[weights.index(max(weights))]
        outcome = self.rng.choices(rows, None if self.fault == "uniform-successor" else weights)[0]
        return self.kept.setdefault((s, a), outcome) if self.fault == "first-outcome-kept" else outcome


class QPlanning(QTable):
    planning_sample = "state-then-action"  # or uniform-pair; another rule: round-robin

    def __init__(self, n_states, n_actions, mdp, alpha, gamma, seed=None, **switches):
        self.set_up(seed, switches)
        self.make_table(n_states, n_actions, alpha, gamma)
        self.q = self.Q_sa
        self.world = Simulator(mdp, self.rng, self.fault)
        self.pairs = sorted(self.world.rows)
        self.states = list(self.world.available)
        if self.fault == "last-state-never-planned":
            self.states = self.states[:-1] or self.states
        self.picks = 0

    def value(self, s):
        if self.fault == "max-over-unavailable-actions":
            return self.q[s].max()
        values = [self.q[s, a] for a in self.world.available.get(s, ())] or [0.0]
        return sum(values) / len(values) if self.fault == "mean-instead-of-max" else max(values)

    def pick_pair(self):
        self.picks += 1
        if self.planning_sample == "round-robin":
            return self.pairs[(self.picks - 1) % len(self.pairs)]
        if self.planning_sample == "uniform-pair":
            return self.rng.choice(self.pairs)
        s = self.rng.choice(self.states)
        if self.fault == "only-greedy-action-planned":
            return s, max(self.world.available[s], key=lambda a: self.q[s, a])
        return s, self.rng.choice(self.world.available[s])

    def plan(self, updates):
        if self.fault == "table-reset-on-each-call":
            self.q[:] = 0
        for _ in range(updates - 1 if self.fault == "one-planning-update-short" else updates):
            s, a = self.pick_pair()
            if "expected-update" in self.departures:
                outcomes = zip(self.world.weights[s, a], self.world.rows[s, a], strict=True)
                target = sum(p * self.target(r, done, s_next) for p, (s_next, r, done) in outcomes)
            else:
                s_next, r, done = self.world.step(s, a)
                if done and self.fault == "terminal-dropped":
                    continue
                target = self.target(r, done, s if self.fault == "bootstraps-from-own-state" else s_next)
            self.move_towards(s, a, target)


class Node:
    def __init__(self, actions):
        self.visits = dict.fromkeys(actions, 0)
        self.totals = dict.fromkeys(actions, 0.0)
        self.children = {}  # (action, next_state) -> Node
        self.kept = {}

    def mean(self, action):
        return self.totals[action] / max(1, self.visits[action])


class MCTS(Switchable):
    tree_policy = "uct"  # or epsilon-greedy; a `c` or an `epsilon` given to the search decides instead
    untried_first = True  # False: an untried action competes with the value 0
    root_simulation = False  # True: the first simulation is a rollout from the root, which no edge counts
    final_action = "mean"  # or visits
    rollout_depth = "shared"  # or own
    reports = "all"  # or values, visits, action
    expand = "one"  # or all: a leaf gets all its children, and the rollout starts from one of them
    scope = "any"  # or deterministic, end-rewards: right only on such problems

    def __init__(self, mdp, horizon, gamma, seed=None, c=None, epsilon=None, **switches):
        self.set_up(seed, switches)
        if c is not None or epsilon is not None:
            self.tree_policy = "uct" if c is not None else "epsilon-greedy"
        self.c = math.sqrt(2) if c is None else c
        self.epsilon = 0.2 if epsilon is None else epsilon
        if self.fault == "no-exploration":
            self.c = self.epsilon = 0
        self.n_actions = mdp["n_actions"]
        self.horizon = horizon - 1 if self.fault == "horizon-one-short" else horizon
        self.gamma = 1.0 if self.fault == "undiscounted" else gamma
        self.keeps_outcomes = self.fault == "first-outcome-kept" or self.scope == "deterministic"
        self.world_seed = self.rng.getrandbits(64)
        # The tree keeps outcomes node by node, so the simulator must not keep them as well.
        world_fault = None if self.keeps_outcomes else self.fault
        self.world = Simulator(mdp, random.Random(self.world_seed), world_fault)

    def search(self, state, simulations):
        self.root = root = Node(self.world.available[state])
        for number in range(simulations):
            if self.fault == "generator-copied":
                self.world.rng.seed(self.world_seed)
            if number == 0 and self.root_simulation:
                self.rollout(state, self.horizon)
            else:
                self.simulate(state)
        tried = [a for a in root.visits if root.visits[a]] or list(root.visits)
        choose = min if self.fault == "worst-action-returned" else max
        if self.final_action == "mean":
            reply = {"action": choose(tried, key=lambda a: (root.mean(a), root.visits[a]))}
        else:
            reply = {"action": choose(tried, key=lambda a: (root.visits[a], root.mean(a)))}
        actions = range(self.n_actions)
        if self.reports in ("all", "values"):
            value = root.totals.get if self.fault == "returns-summed-not-averaged" else root.mean
            reply["values"] = [float(value(a)) if root.visits.get(a) else None for a in actions]
        if self.reports in ("all", "visits"):
            reply["visits"] = [root.visits.get(a, 0) for a in actions]
        return reply

    def simulate(self, state):
        node, path, ended = self.root, [], False
        new_nodes_left = 2 if self.expand == "all" else 1
        while not ended and new_nodes_left and len(path) < self.horizon:
            action = self.select(node)
            outcome = self.step(state, action)
            state, reward, ended = node.kept.setdefault(action, outcome) if self.keeps_outcomes else outcome
            path.append((node, action, reward))
            if (action, state) not in node.children:
                node.children[action, state] = Node(self.world.available.get(state, ()))
                new_nodes_left -= 1
            node = node.children[action, state]
        result, spent = 0.0, 0 if self.rollout_depth == "own" else len(path)
        if not ended and self.fault != "no-rollout":
            result = self.rollout(state, self.horizon - spent + (self.fault == "horizon-one-over"))
        for node, action, reward in reversed(path):
            if self.fault == "tree-rewards-dropped":
                reward = 0.0
            result = reward + self.gamma * (-result if self.fault == "sign-flips-each-level" else result)
            node.visits[action] += 1
            node.totals[action] += self.number(result)
            if self.fault == "last-return-kept":
                node.totals[action] = result * node.visits[action]

    def step(self, state, action):
        next_state, reward, terminal = self.world.step(state, action)
        ended = terminal or next_state not in self.world.available
        return next_state, reward if ended or self.scope != "end-rewards" else 0.0, ended

    def select(self, node):
        untried = [a for a, visits in node.visits.items() if visits == 0]
        if untried and self.untried_first:
            return self.rng.choice(untried)
        sign = -1 if self.fault == "selection-minimises" else 1
        scores = {a: sign * node.mean(a) for a in node.visits}
        if self.tree_policy == "uct":
            extra = 0 if self.untried_first else 1
            log_visits = math.log(sum(node.visits.values()) + extra)
            for a in scores:
                scores[a] += self.c * math.sqrt(log_visits / (node.visits[a] + extra))
        elif self.rng.random() < self.epsilon:
            return self.rng.choice(list(scores))
        top = max(scores.values())
        return self.rng.choice([a for a in scores if scores[a] == top])

    def rollout(self, state, steps):
        result, discount = 0.0, 1.0
        for _ in range(steps):
            state, reward, ended = self.step(state, self.rng.choice(self.world.available[state]))
            result += discount * reward
            if self.fault != "rollout-undiscounted":
                discount *= self.gamma
            if ended:
                break
        return result
