"""An independent port conforms to each variant of the manual, and the plain algorithm does not."""

import math
import random
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import mbrl_ref as mb
from mbrl_ref.cli.main import main
from mbrl_ref.oracle import check, check_command, record, verify

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[3]
MANUAL_SOURCE = "\n".join(
    re.findall("```python\n(.*?)```", (ROOT / "docs/variants.md").read_text("utf-8"), re.S)[:6]
)
MANUAL = {"__name__": __name__}
exec(MANUAL_SOURCE, MANUAL)


class Dyna:
    def __init__(self, n_states, n_actions, planning_updates, epsilon, alpha, gamma, seed, theta=0.0):
        self.q = [[0.0] * n_actions for _ in range(n_states)]
        self.k, self.epsilon, self.alpha, self.gamma, self.theta = (
            planning_updates,
            epsilon,
            alpha,
            gamma,
            theta,
        )
        self.rng, self.counts, self.rewards, self.terminals = (
            random.Random(seed),
            defaultdict(Counter),
            Counter(),
            {},
        )

    def act(self, state):
        row = self.q[state]
        explores = self.rng.random() < self.epsilon
        return self.rng.choice([action for action, value in enumerate(row) if explores or value == max(row)])

    def learn(self, state, action, reward, next_state, terminal):
        self.counts[state, action][next_state] += 1
        self.rewards[state, action, next_state] += reward
        self.terminals[state, action, next_state] = terminal
        self.train(state, action, reward, next_state, terminal)

    def train(self, *step):
        self.back_up(*step)
        for _ in range(self.k):
            self.back_up(*self.sample(*self.pick_pair()))

    def pick_pair(self):
        state = self.rng.choice(list({state for state, _ in self.counts}))
        return self.rng.choice([pair for pair in self.counts if pair[0] == state])

    def sample(self, state, action):
        return self.get_step(state, action, self.rng.choice(list(self.counts[state, action].elements())))

    def get_step(self, state, action, next_state):
        edge, count = (state, action, next_state), self.counts[state, action][next_state]
        return state, action, self.rewards[edge] / max(count, 1), next_state, self.terminals.get(edge, False)

    def compute_error(self, state, action, reward, next_state, terminal):
        return reward + self.gamma * (0 if terminal else max(self.q[next_state])) - self.q[state][action]

    def get_step_size(self, state, action):
        return self.alpha

    def back_up(self, state, action, *outcome):
        self.q[state][action] += self.get_step_size(state, action) * self.compute_error(
            state, action, *outcome
        )


class AveragingPort(Dyna):
    def get_step_size(self, state, action):
        return 1 / self.counts[state, action].total()


class DirichletPort(Dyna):
    def sample(self, state, action):
        next_states = [*self.counts[state, action].elements(), *range(len(self.q))]
        return self.get_step(state, action, self.rng.choice(next_states))


class BoltzmannPort(Dyna):
    def act(self, state):
        row = self.q[state]
        return self.rng.choices(range(len(row)), [math.exp(value - max(row)) for value in row])[0]


class RareFirstPort(Dyna):
    def pick_pair(self):
        return self.rng.choices(list(self.counts), [1 / counts.total() for counts in self.counts.values()])[0]


class Sweeping(Dyna):
    def train(self, *step):
        queue = self.__dict__.setdefault("queue", {})
        self.insert(step)
        for _ in range(self.k):
            if queue:
                del queue[pair := max(queue, key=queue.get)]
                self.back_up(*self.sample(*pair))
                for predecessor, counts in self.counts.items():
                    if counts[pair[0]]:
                        self.insert(self.get_step(*predecessor, pair[0]))

    def insert(self, step):
        if (priority := self.compute_priority(step)) > self.theta:
            self.queue[step[:2]] = max(priority, self.queue.get(step[:2], 0))

    def compute_priority(self, step):
        return abs(self.compute_error(*step))


class GoodNewsPort(Sweeping):
    def compute_priority(self, step):
        return max(self.compute_error(*step), 0)


VARIANTS = {
    "Averaging": (AveragingPort, Dyna),
    "with_prior": (DirichletPort, Dyna),
    "Boltzmann": (BoltzmannPort, Dyna),
    "GoodNewsOnly": (GoodNewsPort, Sweeping),
    "RareFirst": (RareFirstPort, Dyna),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_port_conforms_to_its_variant_and_the_plain_algorithm_fails(name):
    port, plain = VARIANTS[name]
    report = check(port, reference=MANUAL[name])
    assert report.verdict == "conforms", str(report)
    assert check(plain, reference=MANUAL[name]).verdict == "fails"


def test_a_port_in_another_language_is_checked_against_a_variant(tmp_path):
    source = (ROOT / "examples/adapter.js").read_text("utf-8")
    (tmp_path / "port.js").write_text(source.replace("this.settings.alpha *", "1 / pair.visits *"), "utf-8")
    report = check_command(["node", str(tmp_path / "port.js")], "dyna-q", reference=MANUAL["Averaging"])
    assert report.verdict == "conforms", str(report)


def test_a_trace_is_verified_against_a_variant(tmp_path):
    settings = {"planning_updates": 1, "epsilon": 0, "alpha": 0.5, "gamma": 0.5}
    with record(tmp_path / "trace.jsonl") as recorder:
        agent = recorder.wrap(AveragingPort(2, 1, **settings, seed=0), algorithm="dyna-q", **settings)
        for reward in 1, 2, 6:
            agent.learn(0, 0, reward, 1, True)
    (tmp_path / "variants.py").write_text(MANUAL_SOURCE, "utf-8")
    assert verify(tmp_path / "trace.jsonl").verdict == "fails"
    assert (
        main(["verify", "--reference", f"{tmp_path}/variants.py:Averaging", str(tmp_path / "trace.jsonl")])
        == 0
    )


class UsesGlobalGenerator(mb.DynaQ):
    def step_size(self, model, step):
        return random.random()


class FailsOnNegativeRewards(mb.DynaQ):
    def step_size(self, model, step):
        return self.alpha + 0 * math.sqrt(step.reward)


def test_an_exception_in_the_reference_is_an_error_and_no_fault_of_the_port():
    report = check(Dyna, reference=FailsOnNegativeRewards)
    assert report.verdict == "error" and "ValueError" in report.error


class HasManyBranches(mb.DynaQ):
    def learn(self, real, chance):
        chance.among(range(10_000))
        return super().learn(real, chance)


@pytest.mark.parametrize(
    ("reference", "algorithm", "cause"),
    [
        (UsesGlobalGenerator, None, "Chance"),
        (HasManyBranches, None, "branches"),
        (Dyna, None, "subclass"),
        (mb.PrioritizedSweeping, "dyna-q", "prioritized-sweeping"),
        ("missing.py:Variant", None, "missing.py"),
    ],
)
def test_an_unusable_reference_is_refused_with_the_cause(reference, algorithm, cause):
    with pytest.raises(mb.InputError, match=cause):
        check(Dyna, algorithm, reference=reference)


def test_sweeping_may_requeue_by_one_rule_for_the_real_step_and_another_for_predecessors():
    class MixedRequeue(Sweeping):
        def train(self, *step):
            if self.compute_priority(step) > self.theta:
                self.__dict__.setdefault("queue", {}).pop(step[:2], None)  # The real step replaces its entry.
            super().train(*step)

    report = check(MixedRequeue, "prioritized-sweeping")
    assert report.verdict == "conforms", str(report)
