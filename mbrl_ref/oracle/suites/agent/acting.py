"""The check that an agent acts ε-greedily on its own Q."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import attrs

from mbrl_ref.oracle.diagnosis.findings import create_action_finding
from mbrl_ref.oracle.errors import ExcludedCheck, SkipCheck
from mbrl_ref.oracle.replay.probes import HyperparameterChange, Probe
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.suites.agent.common_checks import COURSE_STEP_COUNT, NEGATIVE_ROW_STEPS
from mbrl_ref.oracle.suites.agent.factory import ProbeFactory
from mbrl_ref.oracle.suites.agent.session import AgentSession
from mbrl_ref.oracle.suites.session import CheckSpec
from mbrl_ref.oracle.suites.trajectories import END, ProbeStep


def create_acting_check(label: str) -> CheckSpec[AgentSession]:
    return CheckSpec("acting", "", [label], _check_acting)


def _check_acting(session: AgentSession) -> Finding | None:
    def get_earlier_finding() -> Finding | None:
        return next((finding for finding in session.findings if finding.check == "acting"), None)

    own_action_probes = (
        _generate_own_action_probes(session.factory) if session.capabilities.action_source != "given" else ()
    )
    repeated_action_probes = (
        _generate_probes(session.factory) if session.capabilities.action_source != "loop" else ()
    )
    probes = session.fit_probes(chain(repeated_action_probes, own_action_probes))
    if finding := get_earlier_finding():
        return finding
    if session.capabilities.undriven_act:
        raise SkipCheck(
            session.capabilities.undriven_act, "Give the agent a method act(state) that explores."
        )
    if session.capabilities.action_mode == "silent":
        raise ExcludedCheck("the candidate does not support act")
    if session.capabilities.is_unknown("epsilon"):
        raise SkipCheck("the candidate's ε could not be set", "Give the constructor a parameter epsilon.")
    for probe in probes:
        result = session.run_probe(probe)
        if (violation := session.action_test.add_runs([result.run], session.budget.allocate())) is not None:
            return create_action_finding(session.spec, violation)
        if result.error is not None:
            return session.create_failure_finding(result)
        checks_learning = (
            probe.action_mode == "own" and probe.target_role is None and not session.diagnosis.has_failed
        )
        if finding := (session.evaluate_result(result) if checks_learning else None) or get_earlier_finding():
            return finding
    require_informative_actions(session)
    return None


def require_informative_actions(session: AgentSession) -> None:
    if not session.action_test.informative_action_count:
        raise SkipCheck("the candidate's Q never preferred one action to another")


def _generate_probes(factory: ProbeFactory) -> Iterator[Probe]:
    create = partial(factory.create_probe, "acting", 1)
    clear_best: list[ProbeStep] = [(0, 1, 4, END), (0, 2, 1, END)]
    yield create(0, *clear_best, *[0] * 30, (0, 3, 20, END), *[0] * 10, epsilon=0.0)
    yield create((0, 1, 1, END), (2, 0, 1, END), *[2, 0] * 10, epsilon=0.0)
    yield create(*NEGATIVE_ROW_STEPS, *[1] * 20, epsilon=0.0)
    yield create((0, 1, 100, END), (0, 2, 100.1, END), *[0] * 20, epsilon=0.0, alpha=1.0)
    yield create((0, 1, 0.02, END), (0, 2, 0.0202, END), *[0] * 20, epsilon=0.0, alpha=1.0)
    yield create(*[3] * 150, (0, 0, -1, END), *[0] * 150, epsilon=0.0)
    for epsilon, count in (0.4, 2000), (1.0, 200), (0.05, 300):
        yield create(*clear_best, *[0] * count, epsilon=epsilon)
    yield create((0, 5, 4, END), *[0] * 400, epsilon=0.8, n_actions=6)
    trained = factory.create_probe("acting", factory.min_k, *clear_best * 75, *[0] * 300, epsilon=1.0)
    yield trained
    yield attrs.evolve(trained, events=trained.events[148:], idle_step_count=COURSE_STEP_COUNT)
    greedy, exploring = HyperparameterChange("epsilon", 0.0), HyperparameterChange("epsilon", 0.8)
    yield create(*clear_best, 0, greedy, *[0] * 20, exploring, *[0] * 150, greedy, 0, 0, epsilon=0.9)
    # As in training, acting must follow what planning did to Q.
    for length in [6] * 12 + [25] * 4:
        yield factory.create_random_probe(length).with_settings(epsilon=0.0)


def _generate_own_action_probes(factory: ProbeFactory) -> Iterator[Probe]:
    """For an agent that chooses its next action itself. The states do not depend on its choices."""
    for length, epsilon in [(4, 0.7)] * 12 + [(20, 0.0), (20, 0.5)] * 3:
        yield attrs.evolve(
            factory.create_random_probe(length).with_settings(epsilon=epsilon), action_mode="own"
        )
    # After the first step, each action comes from the method that learns, which may have its own code for it.
    for epsilon, count in (0.0, 30), (0.5, 400), (1.0, 100):
        steps: list[ProbeStep] = [(0, 1, -1, 1), (1, 1, -1, 0)] * count
        probe = factory.create_probe("acting", factory.min_k, *steps, epsilon=epsilon, alpha=1.0, gamma=0.0)
        yield attrs.evolve(probe, action_mode="own", ranks_actions=True)
