"""The oracle against independent course-style agents."""

import random

import pytest
from candidates import catalogue
from tiers import sample_cases

from mbrl_ref import InputError
from mbrl_ref.oracle import check

AGENTS = tuple(catalogue.AGENTS)
SOUND = [(algorithm, switches) for algorithm in AGENTS for switches in catalogue.SOUND[algorithm]]
DEPARTING = [case for case in catalogue.DEPARTING if case[0] in AGENTS]
FAULTS = [fault for fault in catalogue.FAULTS if fault.algorithm in AGENTS]
LOST_LINES = {
    ("dyna-q", "most-frequent-successor"): ["A2.10"],
    ("dyna-q", "rewards-stored-as-integers"): ["A2.5"],
    ("dyna-q", "successors-in-8-bits"): ["other"],
    ("prioritized-sweeping", "theta-ignored"): ["A3.7", "A3.16"],
}
"""All lines that are wrong or unverified, for the faults where the listing determines them."""
SKIPS_TWO_LINES = "dyna-q-plus", "terminal-dropped"
"""This fault skips a whole step, which includes both its backup and its time stamp."""


@pytest.mark.heavy
@pytest.mark.parametrize(("algorithm", "switches"), SOUND)
def test_a_sound_agent_conforms_and_its_readings_are_named(algorithm, switches):
    report = check(catalogue.adapter(algorithm, **switches), algorithm)
    assert report.verdict == "conforms", str(report)
    for name, value in catalogue.expected_readings(algorithm, switches).items():
        assert str(value) in report.readings[name], name
    for name in {"model", "requeue", "exploration"} & set(switches):
        assert report.readings[name] == (switches[name],)


@pytest.mark.heavy
@pytest.mark.parametrize("algorithm", ["dyna-q", "prioritized-sweeping"])
@pytest.mark.parametrize("seed", sample_cases(range(1, 6), 3))
def test_combinations_of_readings_conform_under_any_seed(algorithm, seed):
    switches = random.Random(seed).choice(catalogue.all_sound(algorithm))
    report = check(catalogue.adapter(algorithm, **switches), algorithm, seed=seed)
    assert report.verdict == "conforms", (switches, str(report))


@pytest.mark.heavy
@pytest.mark.parametrize(("algorithm", "switches"), DEPARTING)
def test_a_departure_is_named(algorithm, switches):
    adapter = catalogue.adapter(algorithm, **switches)
    report = check(adapter, algorithm)
    assert (report.verdict, report.exit_code, report.findings) == ("departs", 1, ())
    assert sorted(report.departures) == sorted(switches["departures"])


@pytest.mark.heavy
@pytest.mark.parametrize("case", sample_cases(DEPARTING, 6))
def test_an_allowed_departure_conforms(case):
    algorithm, switches = case
    assert check(catalogue.adapter(algorithm, **switches), algorithm, allow=switches["departures"])


def get_fault_id(fault):
    return f"{fault.algorithm}-{fault.name}"


@pytest.mark.heavy
@pytest.mark.parametrize("fault", FAULTS, ids=get_fault_id)
def test_a_fault_fails(fault):
    adapter = catalogue.adapter(fault.algorithm, **fault.switches)
    assert check(adapter, fault.algorithm, timeout=2, diagnose=False).verdict == "fails"


@pytest.mark.heavy
@pytest.mark.parametrize("fault", sample_cases(FAULTS, 6, get_fault_id))
def test_a_fault_fails_in_its_area_with_a_short_history(fault):
    report = check(catalogue.adapter(fault.algorithm, **fault.switches), fault.algorithm, timeout=2)
    assert report.verdict == "fails"
    assert report.findings[0].area in fault.areas, str(report)
    if (fault.shortest or 0) <= 6:
        assert len(report.findings[0].history) <= 6
    # Each fault is one edit, so it costs one line. A crash is scored separately, as "other".
    wrong_labels = [label for label, status in report.lines if status == "wrong"]
    assert wrong_labels
    if (fault.algorithm, fault.name) != SKIPS_TWO_LINES:
        assert len(set(wrong_labels) - {"other"}) <= 1
    if expected_labels := LOST_LINES.get((fault.algorithm, fault.name)):
        assert [label for label, status in report.lines if status != "right"] == expected_labels


def test_a_finding_shows_the_arithmetic_of_the_chain():
    adapter = catalogue.adapter("prioritized-sweeping", fault="popped-pair-requeued")
    report = check(adapter, "prioritized-sweeping")
    finding = report.findings[0]
    alpha, gamma, reward = (
        dict(finding.settings)["alpha"],
        dict(finding.settings)["gamma"],
        finding.history[1].reward,
    )
    assert (finding.line, finding.got, len(finding.history)) == ("A3.17", 0, 2)
    assert [one.value for one in finding.allowed] == pytest.approx([alpha * gamma * alpha * reward])
    assert finding.allowed[0].arithmetic.startswith(f"0 + {alpha} * (0 + {gamma} * ")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("algorithm", "name", "has", "lacks", "area"),
    [
        ("prioritized-sweeping", "requeue", "keep-all", "keep-higher", "priority"),
        ("dyna-q", "model", "last-outcome", "counts", "model"),
        ("dyna-q", "planning_sample", "uniform-pair", "state-then-action", "planning"),
        ("dyna-q", "ties", "first", "random", "acting"),
        ("dyna-q", "exploration", "non-greedy", "all-actions", "acting"),
    ],
)
def test_a_required_reading_is_held_to(algorithm, name, has, lacks, area):
    adapter = catalogue.adapter(algorithm, **{name: has})
    assert check(adapter, algorithm, require={name: has}).readings[name] == (has,)
    assert check(adapter, algorithm, require={name: lacks}).findings[0].area == area


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"require": {"requeue": "keep-all"}}, "no reading 'requeue'"),
        ({"require": {"ties": "coin"}}, "'coin'"),
        ({"allow": ["anything"]}, "'anything'"),
        ({"timeout": 0}, "timeout"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_refused(keywords, cause):
    with pytest.raises(InputError, match=cause):
        check(catalogue.adapter("dyna-q"), "dyna-q", **keywords)


def spied(algorithm, runs, **switches):
    build = catalogue.adapter(algorithm, **switches)

    def adapter(**settings):
        agent, steps = build(**settings), []
        runs.append((settings, steps))
        learn = agent.learn
        agent.learn = lambda *step: (steps.append(step), learn(*step))
        return agent

    return adapter


@pytest.mark.heavy
@pytest.mark.parametrize("algorithm", AGENTS)
@pytest.mark.parametrize("fault", sample_cases([None, "reward-sum-over-pair-count"], 2))
def test_only_histories_that_an_mdp_could_produce_are_fed(algorithm, fault):
    runs = []
    check(spied(algorithm, runs, fault=fault, model="counts"), algorithm)
    assert len(runs) > 50
    for _, steps in runs:
        ends = {next_state for *_, next_state, terminal in steps if terminal}
        for (*_, reached, terminal), (state, *_) in zip(steps, steps[1:], strict=False):  # noqa: RUF007
            assert terminal or reached == state
        assert all(state not in ends and (to in ends) == terminal for state, _, _, to, terminal in steps)


@pytest.mark.heavy
def test_a_seed_fixes_the_probes():
    first, again, other = [], [], []
    for runs, seed in ((first, 3), (again, 3), (other, 4)):
        check(spied("prioritized-sweeping", runs), "prioritized-sweeping", seed=seed)
    assert first == again != other
