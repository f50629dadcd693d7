"""The checks of how often an agent's planning picks each pair and draws each outcome."""

import math
from collections.abc import Iterable, Iterator
from functools import partial

import attrs
import numpy as np

from mbrl_ref.oracle.diagnosis.diagnosis import list_equivalent_hypotheses
from mbrl_ref.oracle.diagnosis.findings import create_statistical_finding
from mbrl_ref.oracle.errors import ExcludedCheck, SkipCheck, UndecidedCheck
from mbrl_ref.oracle.replay.frequencies import (
    FrequencyEvidence,
    FrequencyViolation,
    Subject,
    filter_by_frequencies,
)
from mbrl_ref.oracle.replay.hypothesis_set import HypothesisSet
from mbrl_ref.oracle.replay.probes import Probe, ProbeResult
from mbrl_ref.oracle.replay.traces import Counterexample
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.statistics.e_process import MIN_PROBABILITY_RATIO
from mbrl_ref.oracle.suites.agent.factory import ProbeFactory
from mbrl_ref.oracle.suites.agent.fitting import fit_probe
from mbrl_ref.oracle.suites.agent.session import NEEDS_CORRECT_BACKUPS, AgentSession, ProbeGenerator
from mbrl_ref.oracle.suites.session import CheckSpec
from mbrl_ref.oracle.suites.trajectories import END, ProbeStep
from mbrl_ref.tables.transition import Transition

ILLUSTRATION_RUNS = 300
PLACEHOLDER_UPDATES = 3000
GROWTH_STATES, GROWTH_K, MAX_GROWTH_STEPS = 96, 20, 1500


def create_outcome_check(label: str) -> CheckSpec[AgentSession]:
    run = partial(_check_frequencies, "outcomes", _generate_outcome_probes)
    return CheckSpec("outcome-frequencies", "how often each outcome is drawn", [label], run)


def create_pick_check(*labels: str) -> CheckSpec[AgentSession]:
    def run(session: AgentSession) -> Finding | None:
        return (
            _check_frequencies("picks", _generate_pick_probes, session)
            or _check_model_growth(session)
            or check_required_placeholders(session)
        )

    return CheckSpec("planning-frequencies", "how often each pair is planned on", labels, run)


def _check_frequencies(
    subject: Subject, generate_probes: ProbeGenerator, session: AgentSession
) -> Finding | None:
    if session.capabilities.never_plans:
        raise SkipCheck("the candidate never plans")
    probes, hypotheses = session.fit_probes(generate_probes(session.factory)), session.hypotheses
    if subject == "outcomes" and not any(hypothesis.draws_outcomes for hypothesis in hypotheses.consistent):
        raise ExcludedCheck("the candidate's planning draws no outcomes")
    if session.diagnosis.has_failed and not session.diagnosis.is_corner_case:
        raise SkipCheck(NEEDS_CORRECT_BACKUPS)
    if subject == "picks" and not hypotheses.consistent[0].picks_at_random:
        raise SkipCheck("the candidate plans on the wrong pairs")
    # They may leave many readings open. The widest of each model represents the rest.
    if hypotheses.mutations:
        widest = {
            (
                hypothesis.departure_specs,
                hypothesis.readings["model"],
                hypothesis.readings.get("untried"),
            ): hypothesis
            for hypothesis in hypotheses.consistent
        }
        hypotheses = hypotheses.with_consistent(list(widest.values()))
    # Each reward is an outcome.
    if any("replay" in hypothesis.departures for hypothesis in hypotheses.consistent):
        probes = [attrs.evolve(probe, events=tuple(map(_quantize_reward, probe.history))) for probe in probes]
    session.update_evidence(
        hypotheses, attrs.evolve(session.evidence, tested=session.evidence.tested - {subject})
    )
    for probe in _screen_probes(session, probes, subject):
        # Each run is tested alone, since an agent that seeds itself repeats its draws in every run.
        result = session.run_probe(probe)
        failure = _test_run(session, session.hypotheses, result)
        if isinstance(failure, FrequencyViolation) and not _switch_to_equivalent_mutation(session, result):
            has_outcome_violation = session.evidence.has_outcome_violation or failure.subject == "outcomes"
            session.update_evidence(
                session.hypotheses,
                attrs.evolve(session.evidence, has_outcome_violation=has_outcome_violation),
            )
            line = session.spec.get_label(
                (probe.target_role if failure.subject == subject else None) or failure.subject
            )
            illustration = (
                _illustrate_violation(session, failure.subject, line) if session.options.diagnose else None
            )
            return illustration or create_statistical_finding(line, failure.message, result.run)
        if isinstance(failure, Counterexample) or result.error is not None:
            finding = session.evaluate_result(
                attrs.evolve(result, probe=attrs.evolve(probe, target_role=None))
            )
            if finding is not None or session.diagnosis.has_failed:
                return finding
    if subject not in session.evidence.tested:
        raise UndecidedCheck(
            "the candidate's draws could not be read off its Q",
            "Give the constructor the parameters planning_updates and alpha.",
        )
    return None


def _screen_probes(session: AgentSession, probes: Iterable[Probe], subject: Subject) -> Iterator[Probe]:
    """Yield the start of each probe, and the whole probe only if the start's frequencies were suspicious."""
    for probe in probes:
        yield attrs.evolve(probe, events=probe.events[: probe.screening_length])
        if probe.screening_length is not None and subject in session.evidence.suspicious:
            yield probe


def _test_run(
    session: AgentSession, hypotheses: HypothesisSet, result: ProbeResult
) -> Counterexample | FrequencyViolation | None:
    hypotheses, evidence, failure = filter_by_frequencies(
        hypotheses, session.evidence, [result], session.budget.allocate()
    )
    session.update_evidence(hypotheses, evidence)
    return failure


def _switch_to_equivalent_mutation(session: AgentSession, result: ProbeResult) -> bool:
    """Return whether another mutation with the same values explains the frequencies. If so, it is adopted."""
    original = session.hypotheses.consistent
    for equivalent in list(list_equivalent_hypotheses(session.diagnosis, session.hypotheses)):
        if _test_run(session, session.hypotheses.with_consistent(equivalent), result) is None:
            return True
    session.update_evidence(session.hypotheses.with_consistent(original), session.evidence)
    return False


def _illustrate_violation(session: AgentSession, subject: Subject, line: str) -> Finding | None:
    """Return a finding with a short trajectory that shows, over many runs, what one long run has proved."""
    runner, capabilities = session.runner, session.capabilities
    hypotheses = attrs.evolve(
        session.hypotheses, consistent=session.hypotheses.consistent[:1], permitted=[], cases=()
    )
    for probe in runner.fit_probes(_generate_illustrations(session.factory, subject), capabilities):
        results = [
            runner.run_probe(probe, capabilities)
            for _ in range(ILLUSTRATION_RUNS)
            if not session.client.has_timed_out
        ]
        failure = filter_by_frequencies(hypotheses, FrequencyEvidence(), results, 0.01).failure
        if isinstance(failure, FrequencyViolation) and failure.subject == subject:
            message = (
                f"This trajectory was run {ILLUSTRATION_RUNS} times.\n{failure.message}\nOne "
                "long run shows the same."
            )
            return create_statistical_finding(line, message, results[0].run)
    return None


def _check_model_growth(session: AgentSession) -> Finding | None:
    """Act once in each of many states. The newest lead to a hub, whose later reward only planning can carry back."""
    capabilities = session.capabilities
    n_states = min(capabilities.fixed_shape[0] or GROWTH_STATES, GROWTH_STATES)
    k, hub, end = int(capabilities.fixed_values.get("planning_updates", GROWTH_K)), 0, n_states - 1
    newest = range(end - n_states // 4, end)
    steps = [Transition(state, 0, 0, end, True) for state in range(1, newest.start)]
    steps += [
        step for state in newest for step in (Transition(state, 0, 0, hub), Transition(hub, 0, 0, end, True))
    ]
    fill_count, table_size = (
        len(steps),
        (capabilities.fixed_shape[0] or n_states) * (capabilities.fixed_shape[1] or 2),
    )
    # Under each named rule, a pair has at least one share in the number of steps, or in the size of the table.
    log_miss_probability, log_significance = 0.0, math.log(session.budget.allocate())
    while log_miss_probability > log_significance and len(steps) < MAX_GROWTH_STEPS:
        steps.append(Transition(hub, 1, 8, end, True))
        share_count = max(len(steps), table_size * session.spec.has_placeholders)
        log_miss_probability -= k * MIN_PROBABILITY_RATIO * len(newest) / share_count
    if log_miss_probability > log_significance or session.has_value_fault or session.spec.has_own_picks:
        return None
    # One more step, since planning may precede the real backup.
    probe = session.factory.create_probe(
        None, k, *steps, steps[-1], n_states=n_states, n_actions=2, epsilon=0.0
    )
    [probe] = session.fit_probes([probe])
    if (result := session.run_probe(probe)).error is not None:
        return session.create_failure_finding(result)
    before, after = (np.asarray(result.run.learned[index].q) for index in (fill_count - 1, -1))
    if (
        (before[newest] != after[newest]).any()
        or not result.run.settings.gamma
        or after[hub].max() <= before[hub].max()
    ):
        return None
    message = (
        f"It acted in {end} states, and then made {k * (len(steps) + 1 - fill_count)} planning updates.\n"
        f"None was in the last {len(newest)} of those states, so the model may have stopped growing."
    )
    return create_statistical_finding(session.spec.get_label("model"), message, result.run)


def check_required_placeholders(session: AgentSession) -> Finding | None:
    """Planning may miss any placeholder by chance, so only very many updates show that one is never picked."""
    required = session.hypotheses.required_readings
    if required.get("untried") != "planned" and "placeholders" not in required:
        return None
    steps = (0, 0, 8, END), (2, 0, 8, END), (0, 0, 8, END if session.client.owns_loop else 1)
    probe = session.factory.create_probe(
        None, PLACEHOLDER_UPDATES, *steps, kappa=0.25, n_actions=2, epsilon=0.0
    )
    probe = fit_probe(probe, session.capabilities) or probe
    result = session.runner.run_probe(probe, session.capabilities)
    if result.error is not None or probe.settings.planning_updates < PLACEHOLDER_UPDATES:
        raise SkipCheck(
            "the candidate could not be made to plan long enough to show the required placeholders"
        )
    is_changed = np.asarray(result.run.learned[-1].q) != result.run.first_table()
    for step in result.run.history:
        is_changed[step.state, step.action] = False
    states = {"reached": [1], "all": [3]}.get(required.get("placeholders", ""), [0, 2])
    if is_changed[states].any():
        return None
    name = "placeholders" if "placeholders" in required else "untried"
    message = f"It never planned on an untried action of state {states[0]}, but {name}={required[name]} is required."
    return create_statistical_finding(session.spec.get_label(name), message, result.run)


def _quantize_reward(step: Transition) -> Transition:
    return Transition(step.state, step.action, 5 * round(step.reward / 5) + 1, step.next_state, step.terminal)


def _generate_outcome_probes(factory: ProbeFactory) -> Iterator[Probe]:
    rng, create = factory.rng, partial(factory.create_probe, "outcomes")
    # One pair whose outcome probabilities drift. Every draw can be read off Q.
    rewards = {0: 1.0, 1: 9.0, 2: -23.0}
    phases = ((1, 2, 7), 25), ((8, 1, 1), 45), ((0, 9, 1), 120), ((1, 6, 2), 500)
    successors = [
        2,
        0,
        1,
        *(state for weights, count in phases for state in rng.choices(range(3), weights, k=count)),
    ]
    drifting = (Transition(0, 0, rewards[state], state, state != 0) for state in successors)
    yield attrs.evolve(create(2, *drifting, n_states=3, n_actions=factory.few_actions), screening_length=190)
    # One reward for all outcomes, as a model with a reward for each pair needs. The next states differ in value.
    episodes: list[list[ProbeStep]] = [[(0, 0, 1, 1), (1, 0, 40, END)], [(0, 0, 1, 2), (2, 0, 8, END)]]
    rows = [row for episode in (*episodes, *rng.choices(episodes, (1, 2), k=400)) for row in episode]
    yield attrs.evolve(create(1, *rows, n_actions=2), screening_length=160)
    # Many pairs, each with outcomes seen once and one seen often. An off-by-one count matters here.
    unbalanced = (
        Transition(pair // 4, pair % 4, 4.0 * (successor - 23.5), successor, True)
        for pair in range(80)
        for terminal_states in [rng.sample(range(20, 26), 6)]
        for successor in [*terminal_states, *[rng.choice(terminal_states)] * 15]
    )
    yield attrs.evolve(create(1, *unbalanced, n_states=26), screening_length=300)
    # An outcome as rare as a step without wind in the course. Noisy rewards keep a queue from emptying.
    rare = (
        Transition(0, 0, round(rng.uniform(-2, 2), 2) + 30 * is_rare, 1 + is_rare, True)
        for is_rare in (step % 22 == 5 for step in range(1500))
    )
    yield attrs.evolve(create(1, *rare, n_states=3, n_actions=2), screening_length=220)


def _generate_pick_probes(factory: ProbeFactory) -> Iterator[Probe]:
    rng = factory.rng
    # Each of a step's K picks is drawn anew. Noisy rewards keep every backup visible.
    for role, pairs in ("picks", [(state, 0) for state in range(4)]), ("action", [(0, 0), (0, 1), (0, 2)]):
        rows = [(*pair, round(rng.uniform(-9, 9), 2), END) for pair in rng.choices(pairs, k=700)]
        probe = factory.create_probe(role, 2, *rows, n_actions=max(pairs[-1][1] + 1, 2), alpha=0.125)
        yield attrs.evolve(probe, screening_length=170)
    # Three pairs whose probabilities differ under each rule.
    episodes: list[list[ProbeStep]] = [
        [(0, 0, 8, 2)],
        [(0, 0, 4, 3)],
        [(0, 1, -4, 1), (1, 0, 2, 2)],
        [(1, 0, 2, 2)],
    ]
    rows = [row for episode in rng.choices(episodes, [1, 1, 3, 0.5], k=800) for row in episode]
    steps = (
        Transition(state, action, reward + round(rng.uniform(-2, 2), 2), successor, successor > 1)
        for state, action, reward, successor in rows
    )
    bonus = dict.fromkeys(factory.extra_settings, 0.25)  # It makes a placeholder's backup visible.
    yield factory.create_probe(
        "picks", 1, *steps, n_states=5, n_actions=factory.few_actions, alpha=0.25, **bonus
    )
    # New pairs throughout, and none is taken again: only planning can return to them.
    steps = (
        Transition(state, action, round(rng.uniform(2, 9), 2), 72, True)
        for state in range(72)
        for action in (*rng.sample(range(8), 8), *[state % 8] * 2)
    )
    probe = factory.create_probe("picks", 1, *steps, n_states=73, n_actions=8, alpha=0.125, **bonus)
    yield attrs.evolve(probe, screening_length=350)


def _generate_illustrations(factory: ProbeFactory, subject: Subject) -> Iterator[Probe]:
    create = partial(factory.create_probe, subject)
    if subject == "outcomes":
        yield create(1, *[(0, 0, 0, END)] * 3, (0, 0, 4, 1), alpha=1.0, n_actions=factory.few_actions)
        yield create(2, (0, 0, 1, END), (0, 0, 9, 1), n_actions=factory.few_actions)
        yield create(1, (0, 0, 1, 0), (0, 0, -4, END), (0, 0, 9, 1))
    else:
        yield create(1, (0, 0, 8, END), (1, 0, 2, END))
        yield create(1, (0, 0, 8, END), (0, 1, 2, END))
        yield create(1, (0, 0, 8, END), (0, 1, -4, 1), (1, 0, 2, END))
