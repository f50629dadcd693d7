"""The suite of a training function: that of its algorithm, with tests that need only the last Q of a run."""

import random
from functools import partial

import attrs
import numpy as np

from mbrl_ref.formats.trace import Acted, Run
from mbrl_ref.oracle.diagnosis.findings import (
    attach_evidence,
    create_action_finding,
    create_counterexample_finding,
    create_statistical_finding,
)
from mbrl_ref.oracle.errors import ExcludedCheck, SetupError, SkipCheck
from mbrl_ref.oracle.replay.algorithm_specs import AlgorithmSpec
from mbrl_ref.oracle.replay.probes import ProbeResult
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.oracle.statistics.e_process import EProcess
from mbrl_ref.oracle.suites.agent.acting import require_informative_actions
from mbrl_ref.oracle.suites.agent.frequency_checks import check_required_placeholders
from mbrl_ref.oracle.suites.agent.session import NEEDS_CORRECT_BACKUPS, AgentSession, AgentSuite
from mbrl_ref.oracle.suites.loop.session import LoopSession
from mbrl_ref.oracle.suites.session import CheckSpec, Suite
from mbrl_ref.tables.transition import Transition

PAIR_COUNT, EARLY_PAIR_COUNT = 300, 100
RARE_STATE, COMMON_STATE, IDLE_STATE = PAIR_COUNT, PAIR_COUNT + 1, PAIR_COUNT + 2
MIN_REDRAW_PROBABILITY = 0.2
"""Any permitted rule returns to 6 in 10 of the early pairs, and 3 in 8 draws differ from the last real step."""
ACTION_REWARDS = (-3, -1, -4, -2)
ACTING_RUNS = ((0.0, 60), (0.4, 2000), (1.0, 200))
"""ε, and the number of episodes."""


def create_loop_suite(agent_suite: AgentSuite) -> Suite:
    replacements = {
        "outcome-frequencies": check_outcomes,
        "planning-frequencies": check_picks,
        "acting": check_acting,
    }
    checks = [
        attrs.evolve(check, run=replacements.get(check.name, check.run)) for check in agent_suite.checks
    ]
    return Suite(
        [*checks, CheckSpec("truncation", "", (), check_truncation)],
        partial(LoopSession, agent_suite.factory_type),
    )


def create_driven_suite(agent_suite: AgentSuite) -> Suite:
    """Return the suite of a training loop that is driven step by step."""
    return attrs.evolve(
        agent_suite, checks=[*agent_suite.checks, CheckSpec("truncation", "", (), check_driven_truncation)]
    )


def check_driven_truncation(session: AgentSession) -> Finding | None:
    if session.has_value_fault:
        raise SkipCheck(NEEDS_CORRECT_BACKUPS)
    steps = Transition(1, 0, 8, 2, True), Transition(0, 0, 1, 1)
    [probe] = session.fit_probes(
        [session.factory.create_probe(None, session.factory.min_k, *steps, epsilon=0.0)]
    )
    try:
        return _evaluate_truncation(
            session, session.runner.run_probe(attrs.evolve(probe, is_truncated=True), session.capabilities)
        )
    except ExcludedCheck:
        raise ExcludedCheck("its environment does not tell a truncated step from a terminal one") from None


def check_outcomes(session: LoopSession) -> Finding | None:
    """With α = 1, each pair's last Q is one draw, which is the rare outcome with probability 1/4."""
    if session.options.scope:
        raise ExcludedCheck("the scope is deterministic")
    session.require_control()
    if not all(hypothesis.draws_outcomes for hypothesis in session.hypotheses.consistent):
        raise ExcludedCheck("the candidate's planning draws no outcomes")
    successors = [_draw_successor_order(session.rng, session.spec) for _ in range(PAIR_COUNT)]
    steps = [
        Transition(state, 0, 4 * (successor == RARE_STATE), successor, True)
        for state in range(PAIR_COUNT)
        for successor in successors[state]
    ]
    steps += [Transition(IDLE_STATE, 0, 0, COMMON_STATE, True)] * 100
    run, q = session.train(
        session.factory.create_probe(
            None, 8, *steps, n_states=IDLE_STATE + 1, n_actions=1, alpha=1.0, epsilon=0.0
        )
    )
    is_rare, is_common = (np.isclose(q[:PAIR_COUNT, 0], value, atol=1e-4).tolist() for value in (4, 0))
    if sum(is_rare) + sum(is_common) < PAIR_COUNT:
        raise SkipCheck("the candidate's draws could not be read off its Q")
    frequency_test: EProcess[str] = EProcess()
    redraw_test: EProcess[str] = EProcess(one_sided=True)
    for state in range(PAIR_COUNT):
        frequency_test.add_trial("rare", 0.25, is_rare[state])
        if state < EARLY_PAIR_COUNT:
            redraw_test.add_trial(
                "redrawn", MIN_REDRAW_PROBABILITY, is_rare[state] != (successors[state][-1] == RARE_STATE)
            )
    if frequency_test.find_rejection(session.budget.allocate()) is not None:
        evidence = f"about {PAIR_COUNT // 4} of them should end at 4, but {sum(is_rare)} do"
    elif (rejection := redraw_test.find_rejection(session.budget.allocate())) is not None:
        evidence = (
            f"{rejection.expected_hits:.0f} or more of the first {EARLY_PAIR_COUNT} should end apart from their last "
            f"real reward, but {rejection.hits} do"
        )
    else:
        return None
    message = (
        f"Each of {PAIR_COUNT} pairs gave reward 4 once and 0 three times, in different terminal states.\n"
        f"With alpha 1 the last draw sets Q, so {evidence}."
    )
    return create_statistical_finding(session.spec.get_label("outcomes"), message, run)


def _draw_successor_order(rng: random.Random, spec: AlgorithmSpec) -> list[int]:
    """Sweeping draws only after a large error. In Dyna the last real step may remain, so it must be a fair draw."""
    successors = [COMMON_STATE, COMMON_STATE, COMMON_STATE, RARE_STATE]
    return successors if spec.has_queue else rng.sample(successors, len(successors))


def check_picks(session: LoopSession) -> Finding | None:
    """Any permitted rule picks the first pair at least 1 time in 30, so it misses it with probability 1e-14."""
    session.require_control()
    steps = Transition(0, 0, 0, 1), Transition(1, 0, 8, 2, True)
    run, q = session.train(
        session.factory.create_probe(None, 1000, *steps, n_states=3, n_actions=1, alpha=1.0, epsilon=0.0)
    )
    expected = run.settings.gamma * q[1, 0]
    if np.isclose(q[0, 0], expected, rtol=1e-4):
        return check_required_placeholders(session)
    message = (
        f"Q(0,0) should be {format_number(expected)} = 0 + {format_number(run.settings.gamma)} "
        f"* {format_number(q[1, 0])}, "
        f"but is {format_number(q[0, 0])}\nIn so many updates, planning must return to every observed pair."
    )
    return create_statistical_finding(session.spec.get_label("picks"), message, run)


def check_acting(session: LoopSession) -> Finding | None:
    """With α = 1 and γ = 0, Q is constant once each action has been tried, so the last Q is the one acted on."""
    session.require_control("epsilon")
    one_step = [Transition(1, 0, 0, 0, True)]
    # Each state has a different best action, and Q changes within the episode.
    long_episode = [Transition(1 + step % 3, 0, 0, 1 + (step + 1) % 3) for step in range(89)] + [
        Transition(3, 0, 0, 0, True)
    ]
    for epsilon, steps in [
        *((epsilon, one_step * count) for epsilon, count in ACTING_RUNS),
        (0.0, long_episode),
    ]:
        probe = session.factory.create_probe(
            "acting", 1, *steps, n_states=4, alpha=1.0, gamma=0.0, epsilon=epsilon
        )
        run, q = session.train(
            probe, action_reward=lambda state, action: ACTION_REWARDS[(state + action - 1) % 4]
        )
        pairs = [(step.state, step.action) for step in run.history]
        if len(set(pairs)) < 4 * len({state for state, _ in pairs}) and run.first_table().any():
            continue  # Planning may have changed an untried action's value at any time.
        # The next action may be chosen before the last step is learned.
        start = max(map(pairs.index, set(pairs))) + 2
        actions = tuple(Acted(*pair, epsilon) for pair in pairs[start:])
        if (
            violation := session.action_test.add_runs(
                [Run(run.settings, q, actions)], session.budget.allocate()
            )
        ) is not None:
            return attach_evidence(
                create_action_finding(session.spec, violation), run.settings, run.history[:start]
            )
    require_informative_actions(session)
    return None


def check_truncation(session: LoopSession) -> Finding | None:
    session.require_control()
    steps = Transition(1, 0, 8, 2, True), Transition(0, 0, 1, 1)
    probe = session.factory.create_probe(
        None, session.factory.min_k, *steps, n_states=3, n_actions=1, epsilon=0.0
    )
    try:
        result = session.runner.run_probe(probe, session.capabilities)
    except SetupError:
        raise SkipCheck("the function steps on after an episode is truncated") from None
    return _evaluate_truncation(session, result)


def _evaluate_truncation(session: AgentSession, result: ProbeResult) -> Finding | None:
    if result.error is not None:
        raise result.error
    if (counterexample := session.filter_hypotheses(result)) is None:
        return None
    note = "The last step was truncated, not terminal, so its target still counts the next state."
    return create_counterexample_finding(
        session.spec.get_label("backup" if session.spec.has_queue else "real"), counterexample, note
    )
