"""Plain, mutable agents in the shape of the Leiden course file, written apart from the reference.

Every class attribute is a switch, which a constructor keyword overrides. The defaults are sound.
"""

import heapq
import math
import queue
import random

import numpy as np


class Switchable:
    dtype = "float64"  # or float32
    fixed_seed = False  # True: the same draws after every construction
    fault = None

    def set_up(self, seed, switches):
        for name, value in switches.items():
            if not hasattr(type(self), name):
                raise TypeError(f"{type(self).__name__} has no switch {name!r}")
            setattr(self, name, value)
        if self.fixed_seed:
            seed = 42
        elif seed is None:
            seed = np.random.randint(2**31)  # course code follows numpy's global generator
        self.rng = random.Random(int(seed))
        self.number = np.float32 if self.dtype == "float32" else float


class QTable(Switchable):
    initial_q = 0.0  # any number, or "varied"
    ignore_done = False  # True: rely on the rows of terminal states staying 0
    arithmetic = "increment"  # or blend
    departures = ()  # any of direct-update (sweeping only) and expected-update

    def make_table(self, n_states, n_actions, learning_rate, gamma):
        self.n_states = n_states
        self.n_actions = n_actions
        self.learning_rate = 0.2 if self.fault == "alpha-ignored" else learning_rate
        self.gamma = 1.0 if self.fault == "gamma-ignored" else gamma
        self.Q_sa = np.zeros((n_states, n_actions), dtype=self.dtype)
        if self.initial_q == "varied":
            self.Q_sa += (np.arange(self.Q_sa.size).reshape(self.Q_sa.shape) * 5 % 7 - 3) / 4
        else:
            self.Q_sa += self.initial_q

    def value(self, s):
        row = self.Q_sa[s]
        return row.mean() if self.fault == "mean-instead-of-max" else row[row.argmax()]

    def target(self, r, done, s_next):
        if done and not self.ignore_done:
            return r
        return r + self.gamma * self.value(s_next)

    def move_towards(self, s, a, target):
        if self.arithmetic == "blend":
            self.Q_sa[s, a] = (1 - self.learning_rate) * self.Q_sa[s, a] + self.learning_rate * target
        else:
            self.Q_sa[s, a] += self.learning_rate * (target - self.Q_sa[s, a])


class ModelBased(QTable):
    """Acting and model learning.

    `script` replaces the generator: {"planned": [[state, action, next_state], ...], "explore": [bool, ...],
    "actions": [action, ...]}. Each list is consumed from the front, so a caller may append between steps.
    Acting takes one entry of "explore" and one of "actions". An impossible choice raises ValueError.
    """

    model = "counts"  # or last-outcome
    ties = "random"  # or first; other rules: last, rotating
    exploration = "all-actions"  # or non-greedy: any action but the one that the tie rule chose
    script = None

    def __init__(self, n_states, n_actions, learning_rate, gamma, *, seed=None, **switches):
        self.set_up(seed, switches)
        self.make_table(n_states, n_actions, learning_rate, gamma)
        self.outcomes = {}  # (s, a) -> {s_next: [count, reward sum, done]}
        self.predecessors = {}  # s_next -> {(s, a): None}, in the order first seen
        self.probabilities = {}
        self.actions_selected = 0
        if self.fault == "sizes-built-in":
            self.seen = np.zeros((70, 4, 70), dtype=bool)

    def select_action(self, s, epsilon):
        if self.fault == "epsilon-ignored":
            epsilon = 0.1
        elif self.fault == "epsilon-inverted":
            epsilon = 1 - epsilon
        elif self.fault == "never-explores":
            epsilon = 0
        elif self.fault == "epsilon-halved":
            epsilon /= 2
        row = self.Q_sa[0 if self.fault == "acts-on-state-0" else s].tolist()
        if self.fault == "greedy-by-magnitude":
            row = [abs(value) for value in row]
        top = min(row) if self.fault == "greedy-takes-the-worst" else max(row)
        best = [a for a in range(self.n_actions) if row[a] == top]
        self.actions_selected += 1
        if self.script is not None:
            return self.scripted_action(best)
        greedy = self.rng.choice(self.tie_winners(best))
        if self.rng.random() < epsilon:
            return self.rng.choice(self.exploring_actions(greedy))
        return greedy

    def tie_winners(self, best):
        if self.ties == "random":
            return best
        return [best[{"first": 0, "last": -1, "rotating": self.actions_selected % len(best)}[self.ties]]]

    def exploring_actions(self, greedy):
        actions = list(range(self.n_actions))
        if self.fault == "last-action-never-explored":
            actions.pop()
        if self.exploration == "non-greedy":
            actions = [a for a in actions if a != greedy]
        return actions or [greedy]

    def scripted_action(self, best):
        explore, action = self.script["explore"].pop(0), self.script["actions"].pop(0)
        allowed = self.tie_winners(best)
        if explore:
            allowed = [a for greedy in allowed for a in self.exploring_actions(greedy)]
        if action not in allowed:
            raise ValueError(f"the script takes action {action}, but only {allowed} can be taken")
        return action

    def update_model(self, s, a, r, done, s_next):
        if self.fault == "sizes-built-in":
            self.seen[s, a, s_next] = True
        elif self.fault == "successors-in-8-bits":
            s_next = int(np.uint8(int(s_next)))
        elif self.fault == "successors-wrap-at-256":
            s_next %= 256
        elif self.fault == "rewards-stored-as-integers":
            r = int(r)
        row = self.outcomes.setdefault((s, a), {})
        if self.model == "last-outcome":
            for old in row:
                del self.predecessors[old][s, a]
            row.clear()
        outcome = row.setdefault(s_next, [0, self.number(0), done])
        outcome[0] += 1
        outcome[1] += self.number(r)
        self.predecessors.setdefault(s_next, {})[s, a] = None
        if self.fault == "one-probability-refreshed":
            self.probabilities.setdefault((s, a), {})[s_next] = outcome[0] / self.visits(s, a)

    def visits(self, s, a):
        return sum(outcome[0] for outcome in self.outcomes[s, a].values())

    def mean_reward(self, s, a, s_next):
        count, total, _ = self.outcomes[s, a][s_next]
        if self.fault == "reward-sum-over-pair-count":
            return total / self.visits(s, a)
        if self.fault == "reward-sum-not-divided":
            return total
        return total / count

    def sample_successor(self, s, a):
        row = self.outcomes[s, a]
        successors = list(row)
        if self.fault == "state-0-means-unseen":
            return self.rng.choice([s_next for s_next in successors if s_next != 0])
        if self.fault == "most-frequent-successor":
            return max(successors, key=lambda s_next: row[s_next][0])
        if self.fault == "uniform-successor":
            return self.rng.choice(successors)
        if self.fault == "one-probability-refreshed":
            generator = np.random.default_rng(self.rng.getrandbits(32))
            return int(generator.choice(successors, p=list(self.probabilities[s, a].values())))
        if len(successors) == 1:
            return successors[0]
        return self.rng.choices(successors, [outcome[0] for outcome in row.values()])[0]

    def simulated_target(self, s, a, s_next=None, bonus=0.0):
        """The target of one planning update; `s_next` is given only by a script."""
        row = self.outcomes[s, a]

        def target_for(successor):
            return self.target(self.mean_reward(s, a, successor) + bonus, row[successor][2], successor)

        if "expected-update" in self.departures:
            return sum(row[successor][0] * target_for(successor) for successor in row) / self.visits(s, a)
        if s_next is None:
            s_next = self.sample_successor(s, a)
        elif s_next not in row:
            raise ValueError(f"the script leads ({s}, {a}) to {s_next}, but the model has {list(row)}")
        return target_for(s_next)

    def planning_budget(self, n_planning_updates):
        if self.fault == "planning-updates-ignored":
            return 3
        return n_planning_updates - 1 if self.fault == "one-planning-update-short" else n_planning_updates


class DynaAgent(ModelBased):
    # Or uniform-pair, uniform-transition, by-visits; other rules: round-robin, half-latest.
    planning_sample = "state-then-action"

    def __init__(self, n_states, n_actions, learning_rate, gamma, **switches):
        super().__init__(n_states, n_actions, learning_rate, gamma, **switches)
        self.states = []
        self.actions_in = {}
        self.pairs = []
        self.times_taken = {}
        self.cursor = -1

    def update(self, s, a, r, done, s_next, n_planning_updates):
        if done and self.fault == "terminal-dropped":
            return
        self.update_model(s, a, r, done, s_next)
        self.allow_planning(s, a)
        self.times_taken[s, a] = self.times_taken.get((s, a), 0) + 1
        if self.fault != "no-real-update":
            self.move_towards(s, a, self.target(r, done, s_next))
        if done and self.fault == "no-planning-on-last-step":
            return
        weights = self.pair_weights()
        for _ in range(self.planning_budget(n_planning_updates)):
            if self.script is None:
                self.plan(*self.pick_pair((s, a), weights))
            else:
                state, action, successor = self.script["planned"].pop(0)
                if action not in self.actions_in.get(state, ()):
                    raise ValueError(f"the script plans ({state}, {action}), which cannot be picked")
                self.plan(state, action, successor)

    def allow_planning(self, s, a):
        if s not in self.actions_in:
            self.states.append(s)
            self.actions_in[s] = []
        if a not in self.actions_in[s]:
            self.actions_in[s].append(a)
            self.pairs.append((s, a))

    def pair_weights(self):
        """Cumulative weights of the two weighted rules. A pair without outcomes (a placeholder) weighs 1."""
        if self.planning_sample == "uniform-transition":
            return np.cumsum([len(self.outcomes.get(pair, ())) or 1 for pair in self.pairs]).tolist()
        if self.planning_sample == "by-visits":
            return np.cumsum([self.times_taken.get(pair, 1) for pair in self.pairs]).tolist()
        return None

    def pick_pair(self, latest, weights):
        if self.fault == "only-latest-pair-planned":
            return latest
        if self.fault in ("untaken-action-planned", "untaken-action-wastes-an-update"):
            return self.rng.choice(self.states), self.rng.randrange(self.n_actions)
        if self.planning_sample == "state-then-action":
            s = self.rng.choice(self.states)
            return s, self.rng.choice(self.actions_in[s])
        if self.planning_sample == "round-robin":
            self.cursor = (self.cursor + 1) % len(self.pairs)
            return self.pairs[self.cursor]
        if self.planning_sample == "half-latest" and self.rng.random() < 0.5:
            return latest
        return self.rng.choices(self.pairs, cum_weights=weights)[0]

    def plan(self, s, a, s_next=None):
        if (s, a) in self.outcomes:
            self.move_towards(s, a, self.simulated_target(s, a, s_next))
        elif self.fault == "untaken-action-planned":
            self.move_towards(s, a, self.target(0.0, False, 0))  # what an empty row of the model says


class PrioritizedSweepingAgent(ModelBased):
    requeue = "keep-higher"  # or keep-all, replace
    equal_priorities = "fifo"  # or lifo, lowest-pair, highest-pair, random
    predecessor_order = "ascending"  # or first-seen

    def __init__(
        self, n_states, n_actions, learning_rate, gamma, max_queue_size=200, priority_cutoff=0.01, **switches
    ):
        super().__init__(n_states, n_actions, learning_rate, gamma, **switches)
        self.priority_cutoff = 0.01 if self.fault == "theta-ignored" else priority_cutoff
        self.heap = []  # (-priority, rank among equals, insertion number, pair)
        self.newest = {}  # pair -> its entry; unless all are kept, any other entry of the pair is stale
        self.insertions = 0
        if self.fault == "bounded-queue-blocks":
            self.slots = queue.Queue(max_queue_size)

    def update(self, s, a, r, done, s_next, n_planning_updates):
        if done and self.fault == "terminal-dropped":
            return
        self.update_model(s, a, r, done, s_next)
        if self.fault == "priority-after-direct-update":
            self.move_towards(s, a, self.target(r, done, s_next))
        error = self.target(r, done, s_next) - self.Q_sa[s, a]
        self.insert((s, a), error if self.fault == "priority-without-abs" else abs(error))
        if "direct-update" in self.departures:
            self.move_towards(s, a, self.target(r, done, s_next))
        for _ in range(self.planning_budget(n_planning_updates)):
            while self.heap and not self.is_live(self.heap[0]):
                heapq.heappop(self.heap)
            if not self.heap:
                break
            self.sweep_once()
        if self.fault == "queue-cleared-each-step":
            self.heap.clear()
            self.newest.clear()

    def sweep_once(self):
        s_next = None
        if self.script is not None:
            s, a, s_next = self.script["planned"].pop(0)
            self.bring_to_front((s, a))
        priority, (s, a) = self.pop()
        if self.fault == "priority-as-td-error":
            self.Q_sa[s, a] += self.learning_rate * priority
        else:
            self.move_towards(s, a, self.simulated_target(s, a, s_next))
        scored_against = s
        if self.fault == "predecessors-scored-against-wrong-state":
            scored_against = self.sample_successor(s, a)
        for pair in self.predecessors_of(s):
            r = 0.0 if self.fault == "predecessor-reward-left-out" else self.mean_reward(*pair, s)
            error = self.target(r, self.outcomes[pair][s][2], scored_against) - self.Q_sa[pair]
            self.insert(
                (s, a) if self.fault == "popped-pair-requeued" else pair,
                error if self.fault == "predecessor-priority-without-abs" else abs(error),
            )

    def predecessors_of(self, s):
        pairs = list(self.predecessors.get(s, ()))
        if self.predecessor_order == "ascending":
            pairs.sort()
        if self.fault == "only-nearby-predecessors":
            return [pair for pair in pairs if abs(pair[0] - s) <= 10]
        return pairs[:1] if self.fault == "only-one-predecessor" else pairs

    def insert(self, pair, priority):
        if not priority > self.priority_cutoff:
            return
        key = float(priority if self.fault == "lowest-priority-first" else -priority)
        if self.requeue == "keep-higher" and pair in self.newest and self.newest[pair][0] <= key:
            return
        if self.fault == "bounded-queue-blocks":
            self.slots.put(pair)
        self.insertions += 1
        self.newest[pair] = entry = (key, self.rank(pair), self.insertions, pair)
        heapq.heappush(self.heap, entry)

    def rank(self, pair):
        if self.equal_priorities == "random":
            return self.rng.random()
        index = pair[0] * self.n_actions + pair[1]
        ranks = {"fifo": 0, "lifo": -self.insertions, "lowest-pair": index, "highest-pair": -index}
        return ranks[self.equal_priorities]

    def is_live(self, entry):
        return self.requeue == "keep-all" or self.newest.get(entry[3]) is entry

    def pop(self):
        key, _, _, pair = self.heap[0]
        if self.fault != "queue-never-popped":
            heapq.heappop(self.heap)
            self.newest.pop(pair, None)
        if self.fault == "bounded-queue-blocks":
            self.slots.get()
        return abs(key), pair

    def bring_to_front(self, pair):
        """A script may take any pair whose priority is the highest, up to rounding."""
        top = self.heap[0][0]
        tied = [e for e in self.heap if e[3] == pair and self.is_live(e) and math.isclose(e[0], top)]
        if not tied:
            raise ValueError(f"the script pops {pair}, but {self.heap[0][3]} has a higher priority")
        self.heap.remove(min(tied))
        self.newest[pair] = entry = (top, -math.inf, 0, pair)
        self.heap.append(entry)
        heapq.heapify(self.heap)


class DynaQPlusAgent(DynaAgent):
    """After t real steps, τ is t - (the step at which the pair was last taken) + tau_taken.

    For an untried pair it is t - untried_stamp, whatever tau_taken is.
    """

    model = "last-outcome"
    untried = "planned"  # or ignored
    tau_taken = 0  # or 1
    untried_stamp = 0  # or 1, or first-visit
    placeholders = "acted"  # or reached (terminal states too), all

    def __init__(self, n_states, n_actions, learning_rate, gamma, kappa=0.001, **switches):
        super().__init__(n_states, n_actions, learning_rate, gamma, **switches)
        self.kappa = 0.001 if self.fault == "kappa-ignored" else kappa
        self.time = 0
        self.last_taken, self.first_visit = {}, {}
        if self.placeholders == "all":
            for s in range(n_states):
                self.add_placeholders(s)

    def add_placeholders(self, s):
        if self.untried == "planned":
            for a in range(self.n_actions):
                self.allow_planning(s, a)

    def update(self, s, a, r, done, s_next, n_planning_updates):
        self.time += 1
        self.first_visit.setdefault(s, self.time)
        if self.fault == "bonus-on-real-step":
            r += self.bonus(s, a)
        if self.fault != "stamp-never-renewed" or (s, a) not in self.last_taken:
            self.last_taken[s, a] = self.time
        if self.fault == "other-actions-forgotten":
            for other in range(self.n_actions):
                if other != a:
                    self.outcomes.pop((s, other), None)
                    self.last_taken.pop((s, other), None)
        self.add_placeholders(s)
        if self.placeholders == "reached":
            self.add_placeholders(s_next)
        super().update(s, a, r, done, s_next, n_planning_updates)
        if done and self.fault == "clock-restarts-each-episode":
            self.time = 0

    def bonus(self, s, a):
        if (s, a) in self.last_taken:
            tau = self.time - self.last_taken[s, a] + self.tau_taken
        else:
            first = self.untried_stamp == "first-visit"
            tau = self.time - (
                self.first_visit.get(s, self.time) - self.tau_taken if first else self.untried_stamp
            )
        if self.fault == "bonus-without-root":
            return self.kappa * tau
        return self.kappa * (math.sqrt(tau) if tau >= 0 else math.nan)  # as np.sqrt, without its warning

    def plan(self, s, a, s_next=None):
        bonus = self.bonus(s, a)
        if (s, a) in self.outcomes:
            self.move_towards(s, a, self.simulated_target(s, a, s_next, bonus))
        elif s_next in (None, s):
            self.move_towards(s, a, self.target(bonus, False, s))
        else:
            raise ValueError(f"the script leads the untried ({s}, {a}) to {s_next}, but it is a self-loop")
        if self.fault == "clock-counts-planning":
            self.time += 1
