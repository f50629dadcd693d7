"""The suite of a planner."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import pairwise

from mbrl_ref.oracle.errors import ExcludedCheck, SkipCheck
from mbrl_ref.oracle.reporting.findings import Allowed, Finding
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.oracle.reporting.report import FALSE_POSITIVE_BUDGET, OTHER
from mbrl_ref.oracle.statistics.e_process import MIN_PROBABILITY_RATIO, EProcess
from mbrl_ref.oracle.statistics.outcome_test import OutcomeTest, describe_outcome_rejection
from mbrl_ref.oracle.suites.planner import probes
from mbrl_ref.oracle.suites.planner.calls import PlanCall, PlannerProbe
from mbrl_ref.oracle.suites.planner.mismatch import create_planner_finding
from mbrl_ref.oracle.suites.planner.session import PlannerSession
from mbrl_ref.oracle.suites.problems import Problem
from mbrl_ref.oracle.suites.session import CheckSpec, Suite
from mbrl_ref.oracle.tolerance import find_differing_pairs
from mbrl_ref.solvers import solve
from mbrl_ref.tables.experience import Pair

SIGNIFICANCE = FALSE_POSITIVE_BUDGET / 5
"""For each of outcomes, starvation, the two long runs, and a required rule."""


def _check_probes(
    generate_probes: Callable[[random.Random], Iterable[PlannerProbe]], session: PlannerSession
) -> None:
    for probe in generate_probes(session.rng):
        session.replay_probe(probe)


def _check_outcome_frequencies(session: PlannerSession) -> Finding | None:
    problem = Problem([(0, 0, 0.3, 0, 1, False), (0, 0, 0.6, 1, 9, True), (0, 0, 0.1, 2, -23, True)])
    probe, test = PlannerProbe(problem, (1,) * 600), OutcomeTest()
    for matches in session.replay_probe(probe):
        test.add_draws([match.draws for match in matches])
    if session.makes_expected_updates:
        raise ExcludedCheck("the candidate draws no outcomes")
    if (rejection := test.process.find_rejection(SIGNIFICANCE)) is None:
        return None
    return create_planner_finding("QP.2", probe, describe_outcome_rejection(rejection), statistical=True)


def _check_pick_frequencies(session: PlannerSession) -> Finding | None:
    probe = PlannerProbe(probes.THREE_STATES, (1,) * 1600, probes.SMALL_ALPHA)
    min_probability = MIN_PROBABILITY_RATIO / len(probe.problem.pairs)
    counts = Counter(
        pair for matches in session.replay_probe(probe) for pair in {match.picks[0] for match in matches}
    )
    process: EProcess[Pair] = EProcess(one_sided=True)
    for pair in probe.problem.pairs:
        process.add_trial(pair, min_probability, True, counts[pair])
        process.add_trial(pair, min_probability, False, len(probe.update_counts) - counts[pair])
    if (rejection := process.find_rejection(SIGNIFICANCE)) is None:
        return None
    message = (
        f"Every value is possible, but it picked ({rejection.key[0]},{rejection.key[1]}) "
        f"in {rejection.hits} of {rejection.trials} calls of plan(1).\n"
        f"Any rule must give each pair a tenth of the uniform probability: {rejection.expected_hits:.0f} calls or more."
    )
    return create_planner_finding("QP.1", probe, message, statistical=True)


def _check_long_calls(session: PlannerSession) -> Finding | None:
    """Picks and draws must also vary within one call."""
    if session.root_cause is not None:
        raise SkipCheck("single calls already fail")
    # With α = 1, three rounds of backups make this problem's Q exact (QP.I1).
    problem, round_count, pair_count = probes.THREE_STATES, 3, len(probes.THREE_STATES.pairs)
    updates = round_count * math.ceil(
        math.log(round_count * pair_count / SIGNIFICANCE) * pair_count / MIN_PROBABILITY_RATIO
    )
    [call] = session.run_probe(PlannerProbe(problem, (updates,), 1.0))
    optimum = problem.mask_table(solve(problem.mdp, call.probe.gamma).q)
    if pair := max(find_differing_pairs(optimum, call.after, call.tolerance), default=None):
        return _create_convergence_finding("QP.1", call, pair, Allowed(optimum[pair]), "the optimum,")
    # The noise of a constant α is bounded (QP.I2), and the initial value decays.
    problem, alpha = probes.BERNOULLI_REWARD, probes.SMALL_ALPHA
    [call] = session.run_probe(PlannerProbe(problem, (8000,), alpha))
    noise = math.sqrt(alpha * math.log(2 / SIGNIFICANCE) / (2 * (2 - alpha)))
    mean = float(solve(problem.mdp, call.probe.gamma).q[0, 0])
    bias = abs(call.before[0, 0] - mean) * (1 - alpha) ** call.updates
    if abs(call.after[0, 0] - mean) > noise + bias + call.tolerance:
        return _create_convergence_finding("QP.2", call, (0, 0), Allowed(mean), f"within {noise:.2f} of")
    return None


def _create_convergence_finding(
    line: str, call: PlanCall, pair: Pair, allowed: Allowed, relation: str
) -> Finding:
    actual = float(call.after[pair])
    message = (
        f"After plan({call.updates}), Q({pair[0]},{pair[1]}) should be {relation} {allowed}, "
        f"but is {format_number(actual)}\nEach update makes its own pick and its own draw, and reads the latest Q."
    )
    return create_planner_finding(line, call.probe, message, allowed=(allowed,), got=actual, statistical=True)


def _check_readings(session: PlannerSession) -> Finding | None:
    probe = PlannerProbe(probes.UNEVEN_ACTIONS, (1,) * 400, probes.SMALL_ALPHA)
    picks = [matches[0].picks[0] for matches in session.replay_probe(probe) if len(matches) == 1]
    pairs = probe.problem.pairs
    action_counts = Counter(state for state, _ in pairs)
    rules = {
        "state-then-action": {pair: 1 / (len(action_counts) * action_counts[pair[0]]) for pair in pairs},
        "uniform-pair": dict.fromkeys(pairs, 1 / len(pairs)),
    }
    session.record_reading(
        "planning_sample", [rule for rule in rules if _fits_rule(picks, rules[rule])] or [OTHER]
    )
    for name, value in session.required_readings.items():
        if value not in (*session.readings[name], OTHER, "reported"):
            message = f"It behaves as {name}={' or '.join(session.readings[name])}, but {value} is required."
            return create_planner_finding("QP.1" if name == "planning_sample" else "QP.0", probe, message)
    return None


def _fits_rule(picks: list[Pair], probabilities: Mapping[Pair, float]) -> bool:
    process: EProcess[Pair | None] = EProcess()
    for previous, pick in pairwise(picks):
        process.add_trial(None, probabilities[previous], pick == previous)
        for pair, probability in probabilities.items():
            process.add_trial(pair, probability, pick == pair)
    return process.find_rejection(SIGNIFICANCE) is None


PLANNER_SUITE = Suite(
    [
        CheckSpec("backup", "", ["QP.3"], partial(_check_probes, probes.generate_backup_probes)),
        CheckSpec("updates", "", ["QP.0"], partial(_check_probes, probes.generate_update_count_probes)),
        CheckSpec("model", "", ["QP.2"], partial(_check_probes, probes.generate_stochastic_probes)),
        CheckSpec(
            "available-actions",
            "states that lack some actions",
            (),
            partial(_check_probes, probes.generate_restricted_probes),
        ),
        CheckSpec("generated", "random problems", (), partial(_check_probes, probes.generate_random_probes)),
        CheckSpec(
            "outcome-frequencies", "how often each outcome is drawn", ["QP.2"], _check_outcome_frequencies
        ),
        CheckSpec(
            "planning-frequencies", "how often each pair is planned on", ["QP.1"], _check_pick_frequencies
        ),
        CheckSpec("long-run", "long runs", (), _check_long_calls),
        CheckSpec("readings", "which readings it follows", (), _check_readings),
    ],
    PlannerSession,
)
