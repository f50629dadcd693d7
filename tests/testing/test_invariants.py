"""The shipped invariants hold for the reference, and each fails for a fault of its kind."""

import heapq
import threading
from contextlib import nullcontext

import numpy as np
import pytest

import mbrl_ref as mb
from mbrl_ref.testing import assert_invariant, invariants


def queue_with(requeue):
    class Queue:
        queue = mb.PriorityQueue(4, requeue)

        def push(self, item, priority):
            self.queue = self.queue.insert(*item, priority)

        def pop(self):
            *item, self.queue = self.queue.pop(mb.Chance())
            return tuple(item)

        def __len__(self):
            return len(self.queue)

    return Queue


def reference_solver(p, r, gamma):
    return mb.solve(mb.MDP.from_arrays(p, r, layout="SAS"), gamma).q


class Averaging(mb.DynaQ):
    def step_size(self, model, step):
        return 1 / model.visits(step.state, step.action)


test_count_model = invariants(mb.CountModel, "model")
test_last_outcome_model = invariants(mb.LastOutcomeModel, "model", scope="deterministic")
test_keep_higher = invariants(queue_with("keep-higher"), "queue")
test_keep_all = invariants(queue_with("keep-all"), "queue")
test_replace = invariants(queue_with("replace"), "queue")
test_dyna_q = invariants(mb.DynaQ, "agent")
test_tabular_dyna_q = invariants(mb.TabularDynaQ, "agent", scope="deterministic")
test_dyna_q_plus = invariants(mb.DynaQPlus, "agent", scope="deterministic")
test_sweeping = invariants(mb.PrioritizedSweeping, "agent")
test_solve = invariants(reference_solver, "solver", undiscounted=True)


class TestInAClass:
    test_a_decaying_step_size = invariants(Averaging, "agent")


class Unnormalised(mb.CountModel):
    def p(self, state, action):
        return {to: n / (self.visits(state, action) + 1) for to, n in self.n(state, action).items()}


class NoWayBack(mb.CountModel):
    def reverse(self, next_state):
        return dict.fromkeys(list(super().reverse(next_state))[:1], 1.0)


class EvenlyBack(mb.CountModel):
    def reverse(self, next_state):
        pairs = super().reverse(next_state)
        return dict.fromkeys(pairs, 1 / len(pairs))


class Likeliest(mb.CountModel):
    def sample(self, state, action, chance):
        return max(self.distribution(state, action), key=lambda outcome: outcome[0])[1]


class LeadsNowhere(mb.CountModel):
    def sample(self, state, action, chance):
        return mb.Transition(state, action, super().sample(state, action, chance).reward, state, True)


class Heap:
    sign, room = -1, None

    def __init__(self):
        self.entries = []

    def push(self, item, priority):
        if len(self.entries) != self.room:
            heapq.heappush(self.entries, (self.sign * priority, item))

    def pop(self):
        return heapq.heappop(self.entries)[1]

    def __len__(self):
        return len(self.entries)


class KeepsTheFirst(Heap):
    def push(self, item, priority):
        if all(item != other for _, other in self.entries):
            super().push(item, priority)


class Overshoots(mb.DynaQ):
    def step_size(self, model, step):
        return 2.5 * self.alpha


class Restless(mb.DynaQ):
    def act(self, state, chance):
        return chance.among(self.q.actions(state))


class NeverExplores(mb.DynaQ):
    def act(self, state, chance):
        return chance.among(self.q.best(state))


def sweeps(count):
    def solver(p, r, gamma):
        v = np.zeros(len(r))
        for _ in range(count):
            v = (r + gamma * p @ v).max(axis=1)
        return v

    return solver


def likeliest_planner(n_states, n_actions, planning_updates, epsilon, alpha, gamma):
    settings = {"planning_updates": planning_updates, "epsilon": epsilon, "alpha": alpha, "gamma": gamma}
    return mb.DynaQ(n_states=n_states, n_actions=n_actions, **settings, model=Likeliest(n_states, n_actions))


@pytest.mark.parametrize(
    ("target", "kind", "name"),
    [
        (Unnormalised, "model", "probabilities-sum-to-1"),
        (NoWayBack, "model", "reverse-has-the-forward-edges"),
        (EvenlyBack, "model", "reverse-follows-bayes"),
        (mb.LastOutcomeModel, "model", "estimates-approach-a-random-mdp"),
        (Likeliest, "model", "sample-follows-p-and-r"),
        (type("Bounded", (Heap,), {"room": 200}), "queue", "nothing-is-lost-or-invented"),
        (type("Lowest", (Heap,), {"sign": 1}), "queue", "pop-returns-a-highest-priority"),
        (KeepsTheFirst, "queue", "repeats-follow-one-rule"),
        (Overshoots, "agent", "q-stays-within-bounds"),
        (NeverExplores, "agent", "explores-at-high-epsilon"),
        (Restless, "agent", "acts-greedily-at-epsilon-0"),
        (
            mb.PrioritizedSweeping(
                n_states=1,
                n_actions=1,
                planning_updates=1,
                epsilon=0,
                alpha=1,
                gamma=0,
                model=LeadsNowhere(1, 1),
            ),
            "agent",
            "converges-in-a-deterministic-world",
        ),
        (likeliest_planner, "agent", "converges-in-a-random-world"),
        (sweeps(5), "solver", "satisfies-the-bellman-equation"),
        (sweeps(5), "solver", "matches-the-optimum"),
        (sweeps(5000), "solver", "has-no-iteration-cap"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_breaks_its_invariant_and_prints_code_that_shows_it(target, kind, name):
    with pytest.raises(AssertionError) as failure:
        invariants(target, kind)(name)
    code = str(failure.value).rpartition("To see it again:")[2]
    with pytest.raises(AssertionError, match="To see it again"):
        exec(code, {getattr(target, "__name__", "target"): target})
    assert len(code.splitlines()) < 12


@pytest.mark.parametrize(
    ("kind", "name", "method"),
    [
        ("model", "probabilities-sum-to-1", "def p("),
        ("queue", "repeats-follow-one-rule", "def push("),
        ("agent", "q-stays-within-bounds", "def act("),
        ("solver", "matches-the-optimum", "(p, r, gamma)"),
    ],
)
def test_the_wrong_shape_gets_the_adapter_of_its_own_kind(kind, name, method):
    with pytest.raises(TypeError) as error:
        invariants(type("Empty", (), {}), kind)(name)
    assert method in str(error.value)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: invariants(Heap, "heap"), "kind must be"),
        (lambda: invariants(Heap, "queue", scope="deterministic"), "scope"),
        (lambda: invariants(Heap, "queue", tolerance=0.1), "for a solver"),
        (lambda: invariants(Heap, "queue", known_failures={"x": ""}), "no invariant 'x'"),
        (lambda: assert_invariant(Heap, "queue", "x"), "no invariant 'x'"),
    ],
)
def test_an_option_is_obeyed_or_refused(call, cause):
    with pytest.raises(mb.InputError, match=cause):
        call()


def test_arrays_have_the_values_of_their_mdp():
    mdp = mb.MDP.from_outcomes([(0, 0, 0.5, 0, 2, True), (0, 0, 0.5, 1, 4, False), (1, 1, 1, 2, 8, True)])
    p, r = mdp.to_arrays()
    assert (p.shape, r[0].tolist(), p[0, 0].tolist()) == ((4, 2, 4), [3, -np.inf], [0, 0.5, 0, 0.5])
    assert mb.solve(mb.MDP.from_arrays(p, r, layout="SAS"), 0.5).v[0] == pytest.approx(3 + 0.25 * 8)


def test_a_solver_that_refuses_an_edge_of_the_domain_is_skipped_there():
    def solver(p, r, gamma):
        if gamma == 0:
            raise ValueError("gamma must be positive")
        return reference_solver(p, r, gamma)

    invariants(solver, "solver")("matches-the-optimum")
    with pytest.raises(pytest.skip.Exception, match="gamma must be positive"):
        invariants(solver, "solver")("copes-with-gamma-0")


def test_a_solver_in_float32_is_allowed_its_rounding_error():
    def solver(p, r, gamma):
        p, r, v = p.astype(np.float32), r.astype(np.float32), np.zeros(len(r), np.float32)
        while (v != (v := (r + gamma * (p @ v)).max(axis=1))).any():
            pass
        return v

    invariants(solver, "solver")("has-no-iteration-cap")


def test_a_call_that_blocks_fails_with_its_example():
    class BlockingQueue(Heap):
        def push(self, item, priority):
            if len(self) == 2:
                threading.Event().wait(30)
            super().push(item, priority)

    with pytest.raises(AssertionError, match=r"(?s)push.*timeout of 0\.3 s.*assert_invariant"):
        invariants(BlockingQueue, "queue", timeout=0.3)("nothing-is-lost-or-invented")


@pytest.mark.parametrize("reads_flag", [True, False])
def test_the_terminal_flag_of_gymnasiums_table_must_be_read(reads_flag):
    def solver(table, gamma):
        v = [0.0] * len(table)
        for _ in range(300):
            v = [
                max(
                    sum(p * (r + gamma * v[to] * (not (done and reads_flag))) for p, to, r, done in outcomes)
                    for outcomes in table[state].values()
                )
                for state in table
            ]
        return v

    with nullcontext() if reads_flag else pytest.raises(AssertionError):
        invariants(solver, "solver", layout="gymnasium")("respects-the-terminal-flag")


@pytest.mark.parametrize("choose", [np.argmax, np.argmin])
def test_a_returned_policy_must_be_optimal(choose):
    def solver(p, r, gamma):
        q = np.nan_to_num(reference_solver(p, r, gamma))
        return choose(q, axis=1), q.max(axis=1)

    with nullcontext() if choose is np.argmax else pytest.raises(AssertionError, match="policy"):
        invariants(solver, "solver")("tells-states-from-actions")
