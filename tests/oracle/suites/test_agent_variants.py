"""The oracle against agents and slips that were written without sight of its probes."""

import pytest
from candidates.unseen import (
    AgePlus,
    BookDyna,
    DenseDyna,
    DictDyna,
    HeapSweeping,
    QueueSweeping,
    ReplayDyna,
    RoundRobinDyna,
    SlidePlus,
    StampPlus,
    TableDyna,
    edited,
)  # fmt: skip
from tiers import sample_cases

from mbrl_ref.oracle import check

pytestmark = pytest.mark.heavy

GREEDY = "return np.argmax(self.q[s])"
REAL = "self.backup(s, a, r, s2)"
COUNT = "self.count(s, a, r, s2)"
REMEMBER = "self.model[s][a] = r, s2, self.time"
REACHED = f"{REMEMBER}; done or self.model.setdefault(s2, dict.fromkeys(range(self.n_actions), (0, s2, %d)))"

# fmt: off
# Each is a class, and the `old, new` of each edit.
SOUND = {
    "round-robin": (RoundRobinDyna,),
    "float32-tables-and-own-seed": (TableDyna,),
    "lazy-deletion": (HeapSweeping,),
    "untried-ignored": (SlidePlus,),
    "placeholders-where-it-goes-on": (StampPlus, REMEMBER, REACHED % 1),
    "optimist-who-zeroes-terminal-rows": (
        BookDyna, "self.model = {}", "self.model = {}; self.q += 5", REAL, f"self.q[s2] *= not done; {REAL}"),
}

# Each starts with the areas that may be blamed, and the longest history that may be shown.
FAULTS = {
    "epsilon-decays-by-episode": ("acting", 150, DenseDyna, COUNT, f"{COUNT}; self.epsilon *= 0.99**done"),
    "policy-stale-after-planning": (
        "acting", 6, DenseDyna, GREEDY, "return vars(self).get(s, 0)", REAL,
        f"{REAL}; vars(self)[s] = self.q[s].argmax()"),
    "acting-moves-the-clock": ("acting bonus", 6, StampPlus, GREEDY, f"self.time += 1; {GREEDY}"),
    "bonus-in-acting": (
        "acting", 6, SlidePlus, "np.argmax(self.q[s])",
        "np.argmax([q + self.kappa * (self.time - self.last.get((s, a), 0))**0.5 for a, q in enumerate(self.q[s])])"),

    "max-skips-last-action": ("real-update", 6, DenseDyna, "self.q[s2].max()", "self.q[s2, :-1].max()"),
    "alpha-decays-late": ("real-update", 101, DenseDyna, COUNT, f"{COUNT}; self.alpha *= 0.99 ** (self.n.sum() > 100)"),
    "error-clipped": (
        "real-update", 6, DenseDyna, "* self.error(s, a, r, s2)", "* np.clip(self.error(s, a, r, s2), -50, 50)"),
    "decays-before-it-reads-the-target": (
        "real-update", 6, DictDyna, "target = r", "self.q[s, a] *= 1 - self.alpha; target = r", "(1 - self.alpha) * ",
        ""),
    "float16": ("real-update", 6, DenseDyna, "np.float64", "np.float16"),

    "zero-reward-not-averaged": ("model", 6, DictDyna, "+= (r", "+= bool(r) * (r"),
    "weights-one-too-high": ("model", 1680, DictDyna, "list(seen.values())", "[n + 1 for n in seen.values()]"),
    "weights-squared": ("model", 6, DictDyna, "list(seen.values())", "[n * n for n in seen.values()]"),
    "weights-misaligned": ("model", 6, DictDyna, "list(seen), list", "sorted(seen), list"),
    "only-two-successors": (
        "model", 6, DictDyna, "seen = self.counts[s, a]", "seen = dict([*self.counts[s, a].items()][:2])"),
    "probabilities-stale": ("model", 6, TableDyna, "self.p[s, a] = ", "if self.n[s, a, s2] == 1: self.p[s, a] = "),
    "keys-collide": (
        "model planning", 6, ReplayDyna, *["self.rewards[s, a, s2]", "self.rewards[f'{s}{a}{s2}']"] * 2),
    "one-draw-for-all-k": (
        "model planning", 6, ReplayDyna, "self.random.choices(self.memory, k=self.k)",
        "[self.random.choice(self.memory)] * self.k"),

    "model-cleared-each-episode": (
        "model planning", 6, BookDyna, "*self.model[s][a])", "*self.model[s][a])\n        if done: self.model = {}"),
    "plans-in-the-current-state": (
        "planning", 6, DenseDyna, "self.rng.choice(np.flatnonzero(self.n.sum(axis=(1, 2))))", "s"),
    "plans-the-commonest-action": (
        "planning", 6, DenseDyna, "self.rng.choice(np.flatnonzero(self.n[ps].sum(axis=1)))",
        "self.n[ps].sum(axis=1).argmax()"),
    "plans-the-32-newest-pairs": ("planning", 900, DictDyna, "choice(self.pairs)", "choice(self.pairs[-32:])"),
    "never-plans-the-newest-pair": (
        "planning", 6, DictDyna, "choice(self.pairs)", "choice(self.pairs[:-1] or self.pairs)"),

    "eight-predecessors": ("sweep", 18, QueueSweeping, ".tolist()", ".tolist()[:8]"),
    "priority-from-mean-reward": (
        "priority", 6, QueueSweeping, "abs(self.error(s, a, r,",
        "abs(self.error(s, a, self.r_sum[s, a, s2] / self.n[s, a, s2],"),
    "theta-0-means-default": ("priority", 6, QueueSweeping, "gamma, theta, kappa\n", "gamma, theta or 0.01, kappa\n"),
    "stale-entry-ends-the-sweep": (
        "sweep priority", 6, HeapSweeping, "return pair\n", "return pair\n            break\n"),
    "sweeps-without-alpha": ("planning", 6, QueueSweeping, "self.alpha * self.error", "self.error"),

    "clock-counts-planning": ("bonus", 6, StampPlus, "stamp), ps2)", "stamp), ps2); self.time += 1"),
    "stamp-never-renewed": (
        "bonus", 6, SlidePlus, "self.last[s, a] = self.time", "self.last.setdefault((s, a), self.time)"),
    "two-stamps-for-untried-pairs": ("bonus", 6, StampPlus, REMEMBER, REACHED % 0),
}
# fmt: on


def check_variant(agent, *edits, **options):
    name = agent.__name__
    algorithm = "dyna-q-plus" if "Plus" in name else "prioritized-sweeping" if "Sweep" in name else "dyna-q"
    return check(edited(agent, *edits), algorithm, **options)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_agent_conforms(name):
    report = check_variant(*SOUND[name])
    assert report.verdict == "conforms", str(report)


@pytest.mark.parametrize("name", FAULTS)
def test_a_bug_fails(name):
    assert check_variant(*FAULTS[name][2:], diagnose=False).verdict == "fails"


@pytest.mark.parametrize("name", sample_cases(FAULTS, 8))
def test_a_bug_fails_in_its_area(name):
    areas, longest, *agent = FAULTS[name]
    report = check_variant(*agent)
    assert report.verdict == "fails"
    assert report.findings[0].area in areas.split(), str(report)
    assert len(report.findings[0].history) <= longest


@pytest.mark.exhaustive
def test_a_bonus_that_leaks_out_of_terminal_states_is_named_as_that():
    assert "value of a terminal state" in check_variant(AgePlus).findings[0].mistake


def test_one_mean_reward_for_each_pair_is_a_departure():
    report = check_variant(
        DenseDyna, "self.r_sum[s, a, s2] / self.n[s, a, s2]", "self.r_sum[s, a].sum() / self.n[s, a].sum()"
    )
    assert (report.verdict, report.departures) == ("departs", ("pair-mean-reward",))
