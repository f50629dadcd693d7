import copy
import math
import random
import sys
from pathlib import Path

import pytest
from candidates import catalogue, others

import mbrl_ref as mb
from mbrl_ref.oracle import check, check_command, check_file
from mbrl_ref.oracle.suites.search.problems import create_layered_problem

pytestmark = pytest.mark.heavy

SERVER = [sys.executable, str(Path(catalogue.__file__).with_name("server.py")), "mcts"]
FAULTS = [fault for fault in catalogue.FAULTS if fault.algorithm == "mcts"]
EXAMPLE = Path(__file__).parents[3] / "examples" / "mcts_adapter.py"


def statuses(report):
    return {one.name: one.status for one in report.checks}


def adapter_of(cls, **switches):
    def search(mdp, state, simulations, horizon, gamma, seed, c=None, epsilon=None):
        return cls(mdp, horizon, gamma, seed, c, epsilon, **switches).search(state, simulations)

    return search


def reference(mdp, state, simulations, horizon, gamma, seed, c):
    search = mb.MCTS(simulations=simulations, horizon=horizon, gamma=gamma, tree_policy=mb.UCT(c))
    model = mb.MDP.from_outcomes(mdp["outcomes"], state, n_states=mdp["n_states"], n_actions=mdp["n_actions"])
    tree = search.search(model, state, mb.Seeded(seed))
    return {"action": tree.action, "values": tree.values, "visits": tree.visits}


class Batches(others.MCTS):
    """Five rollouts a leaf, each counted as a visit and as a simulation."""

    def search(self, state, simulations):
        reply = super().search(state, max(simulations // 5, 1))
        return reply | {"visits": [5 * count for count in reply["visits"]]}

    def rollout(self, state, steps):
        return sum(others.MCTS.rollout(self, state, steps) for _ in range(5)) / 5


class Transpositions(others.MCTS):
    """One node for each state, at whatever depth."""

    def simulate(self, state):
        nodes = self.__dict__.setdefault("nodes", {state: self.root})
        path, ended, result = [], False, 0.0
        while not ended and len(path) < self.horizon:
            if state not in nodes:
                nodes[state] = others.Node(self.world.available[state])
                result = self.rollout(state, self.horizon - len(path))
                break
            node, action = nodes[state], self.select(nodes[state])
            state, reward, ended = self.step(state, action)
            path.append((node, action, reward))
        for node, action, reward in reversed(path):
            result = reward + self.gamma * result
            node.visits[action] += 1
            node.totals[action] += result


class Aimless(others.MCTS):
    def select(self, node):
        return self.rng.choice(list(node.visits))


class Stubborn(others.MCTS):
    def select(self, node):
        return min(node.visits)


class GreedyRollouts(others.MCTS):
    def rollout(self, state, steps):
        result, discount = 0.0, 1.0
        for _ in range(steps):
            action = max(self.world.available[state], key=lambda a: self.world.rows[state, a][0][1])
            state, reward, ended = self.step(state, action)
            result, discount = result + discount * reward, discount * self.gamma
            if ended:
                break
        return result


STRANGERS = [
    (Batches, {}, "uct"),
    (Batches, {}, "epsilon-greedy"),
    (Transpositions, {}, "uct"),
    (GreedyRollouts, {}, None),
    (Aimless, {"final_action": "mean", "fixed_seed": True}, None),
]


class OneActionARollout(others.MCTS):
    def rollout(self, state, steps):
        available, pick = self.world.available, self.rng.random()
        result, discount = 0.0, 1.0
        for _ in range(steps):
            state, reward, ended = self.step(state, available[state][int(pick * len(available[state]))])
            result, discount = result + discount * reward, discount * self.gamma
            if ended:
                break
        return result


class DiscountsFirstRolloutStep(others.MCTS):
    def rollout(self, state, steps):
        return self.gamma * super().rollout(state, steps)


class RecommendsByBonus(others.MCTS):
    def search(self, state, simulations):
        return super().search(state, simulations) | {"action": self.select(self.root)}


class BonusWithoutRoot(others.MCTS):
    def select(self, node):
        if 0 in node.visits.values():
            return super().select(node)
        log = math.log(sum(node.visits.values()))
        return max(node.visits, key=lambda a: node.mean(a) + self.c * log / node.visits[a])


class RolloutCapped(others.MCTS):
    def rollout(self, state, steps):
        return super().rollout(state, min(steps, 200))


class TerminalFlagIgnored(others.MCTS):
    def step(self, state, action):
        next_state, reward, _ = super().step(state, action)
        return next_state, reward, next_state not in self.world.available


class TreeNeverGrows(others.MCTS):
    def simulate(self, state):
        self.root.children.clear()
        super().simulate(state)


class RolloutsOnACopy(others.MCTS):
    """Rollouts run on a copy of the world, generator and all."""

    def rollout(self, state, steps):
        world, self.world = self.world, copy.copy(self.world)
        self.world.rng = random.Random(self.world_seed)
        result = super().rollout(state, steps)
        self.world = world
        return result


INVENTED = [
    (OneActionARollout, "MC.3a"),
    (DiscountsFirstRolloutStep, "MC.3b"),
    (RecommendsByBonus, "MC.5"),
    (BonusWithoutRoot, "MC.1a"),
    (RolloutCapped, "MC.3"),
    (TerminalFlagIgnored, "MC.3"),
    (TreeNeverGrows, "MC.1a"),
    (RolloutsOnACopy, "MC.3a"),
]


@pytest.mark.parametrize("switches", catalogue.SOUND["mcts"])
def test_a_sound_search_conforms_with_its_tree_policy_declared(switches):
    report = check(catalogue.adapter("mcts", **switches), "mcts", tree_policy=switches["tree_policy"])
    assert report.verdict == "conforms", report
    assert statuses(report)["decisions"] == statuses(report)["rollout"] == "passed"
    for name, values in report.readings.items():
        assert str({"bonus_for_endings": True, "rollout_depth": "shared", **switches}[name]) in values


def test_the_listing_passes_every_check():
    report = check(reference, "mcts", tree_policy="uct")
    assert list(statuses(report).values()) == ["passed"] * 16


@pytest.mark.parametrize(("cls", "switches", "policy"), STRANGERS)
def test_other_sound_designs_conform(cls, switches, policy):
    report = check(adapter_of(cls, **switches), "mcts", tree_policy=policy)
    assert report.verdict == "conforms", report


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_fault_is_caught_with_its_area(fault):
    policy = "uct" if fault.name in catalogue.NEEDS_TREE_POLICY else None
    report = check(catalogue.adapter("mcts", **fault.switches), "mcts", tree_policy=policy)
    assert report.findings[0].area == fault.areas[0], report


@pytest.mark.parametrize(("cls", "line"), INVENTED)
def test_a_fault_outside_the_catalogue_is_caught(cls, line):
    report = check(adapter_of(cls), "mcts", tree_policy="uct")
    assert [finding.line for finding in report.findings[:1]] == [line], report


@pytest.mark.parametrize("name", ["no-rollout", "rollout-undiscounted", "first-outcome-kept"])
def test_a_search_that_returns_only_an_action_is_caught_by_its_choices(name):
    [fault] = [fault for fault in FAULTS if fault.name == name]
    report = check(catalogue.adapter("mcts", fault=name, reports="action"), "mcts")
    assert report.findings[0].area == fault.areas[0]


@pytest.mark.parametrize("name", sorted(catalogue.NEEDS_TREE_POLICY))
def test_exploration_is_not_checked_unless_a_policy_is_declared(name):
    report = check(catalogue.adapter("mcts", fault=name), "mcts")
    assert report.verdict == "conforms"
    assert statuses(report)["exploration"] == statuses(report)["decisions"] == "not-checked"


def test_a_search_that_is_not_given_c_is_not_accused():
    def search(mdp, state, simulations, horizon, gamma, seed):
        return others.MCTS(mdp, horizon, gamma, seed).search(state, simulations)

    report = check(search, "mcts", tree_policy="uct")
    assert (report.verdict, statuses(report)["exploration"]) == ("conforms", "passed")


@pytest.mark.parametrize("switches", catalogue.SCOPED)
def test_a_narrow_search_conforms_only_within_its_scope(switches):
    adapter = catalogue.adapter("mcts", **switches)
    assert check(adapter, "mcts", scope=[switches["scope"]]).verdict == "conforms"
    assert check(adapter, "mcts").verdict == "fails"


def test_a_finding_shows_the_problem_and_the_arithmetic():
    [finding, *_] = check(catalogue.adapter("mcts", fault="no-rollout"), "mcts").findings
    assert "1, 0 (5 times), 4" in finding.message
    assert (finding.allowed[0].value, finding.allowed[0].arithmetic, finding.got) == (5, "1 + 4", 1)


def test_a_required_reading_is_enforced():
    report = check(
        catalogue.adapter("mcts", root_simulation=True), "mcts", require={"root_simulation": "False"}
    )
    assert [finding.line for finding in report.findings] == ["MC.0"]


def choose_first_action(mdp, state):
    return {"action": min(row[1] for row in mdp["outcomes"] if row[0] == state)}


@pytest.mark.parametrize(
    "search",
    [choose_first_action, adapter_of(Stubborn), adapter_of(Aimless, final_action="visits", fixed_seed=True)],
)
def test_a_search_that_cannot_choose_between_two_immediate_rewards_fails(search):
    assert check(search, "mcts").verdict == "fails"


def test_nothing_checked_is_an_error():
    assert check(lambda: {"unsupported": True}, "mcts").verdict == "error"


@pytest.mark.parametrize(
    "reply", [{}, {"action": 9}, {"action": 0, "values": [1.0]}, {"action": 0, "visits": [-1, math.nan]}]
)
def test_nonsense_is_a_fault_in_running(reply):
    assert check(lambda: reply, "mcts").findings[0].area == "runs"


@pytest.mark.parametrize(
    ("switches", "areas"), [("{}", []), ('{"fault": "first-outcome-kept"}', ["expansion"])]
)
def test_over_the_protocol(switches, areas):
    report = check_command([*SERVER, switches], "mcts", tree_policy="epsilon-greedy")
    assert report.error is None
    assert [finding.area for finding in report.findings[:1]] == areas


@pytest.mark.parametrize("end_rewards", [False, True])
def test_every_path_of_a_generated_problem_has_the_stated_return(end_rewards):
    for seed in range(10):
        problem, returns = create_layered_problem(
            random.Random(seed), 4, 0.9, stochastic=True, end_rewards=end_rewards, restricted=seed % 2
        )
        lost = mb.MDP.from_outcomes([(*row[:4], -row[4], row[5]) for row in problem.rows], problem.start)
        best, worst = mb.solve(problem.mdp, 0.9).q[problem.start], -mb.solve(lost, 0.9).q[problem.start]
        for action, value in returns.items():
            assert (best[action], worst[action]) == pytest.approx((value, value), abs=1e-6)


def test_the_mcts_package_serves_only_deterministic_problems():
    pytest.importorskip("mcts")
    [report] = check_file(EXAMPLE, algorithm="mcts")
    assert [finding.line for finding in report.findings] == ["MC.1b"]
    [report] = check_file(EXAMPLE, algorithm="mcts", scope=["deterministic"], tree_policy="uct")
    assert report.verdict == "conforms"


def test_a_search_with_a_large_c_of_its_own_is_not_accused_of_its_decisions():
    def search(mdp, state, simulations, horizon, gamma, seed):
        return others.MCTS(mdp, horizon, gamma, seed, c=100.0).search(state, simulations)

    report = check(search, "mcts", tree_policy="uct")
    assert (report.verdict, statuses(report)["decisions"]) == ("conforms", "passed")


class MeetsTheBestActionLate(others.MCTS):
    """ε-greedy among the actions tried, where exploring misses action 1 for 250 visits: odds of 0.95^250 > 1e-6."""

    def select(self, node):
        early = self.epsilon == 0.15 and sum(node.visits.values()) < 250
        tried = [action for action in node.visits if node.visits[action]]
        if tried and self.rng.random() >= self.epsilon:
            return max(tried, key=node.mean)
        return self.rng.choice([action for action in node.visits if action != 1 or not early])


def test_epsilon_greedy_may_be_slow_to_meet_the_best_action():
    report = check(adapter_of(MeetsTheBestActionLate), "mcts", tree_policy="epsilon-greedy")
    assert statuses(report)["exploration"] == "passed", report


def test_the_report_names_the_margin_that_its_bound_rests_on():
    report = check(reference, "mcts", tree_policy="uct")
    premises = report.to_json()["false_alarm_premises"]
    assert (
        "15%" in str(premises)
        and "3%" in str(premises)
        and all(premise in str(report) for premise in premises)
    )


class NeedsEveryAction(others.MCTS):
    def select(self, node):
        return super().select(node) if len(node.visits) == self.n_actions else 1 / 0


class RollsOutUnavailableActions(others.MCTS):
    def rollout(self, state, steps):
        if steps:
            self.step(state, self.rng.randrange(self.n_actions))
        return super().rollout(state, steps)


@pytest.mark.parametrize(
    ("cls", "status"), [(NeedsEveryAction, "not-checked"), (RollsOutUnavailableActions, "failed")]
)
def test_a_crash_on_an_unavailable_action_is_a_fault_once_the_root_may_lack_one(cls, status):
    found = statuses(check(adapter_of(cls), "mcts"))
    assert (found["generated"], found["available-actions"]) == ("passed", status)
