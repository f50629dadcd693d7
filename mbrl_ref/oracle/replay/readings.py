"""Names the readings and the departures that the evidence supports."""

import numpy as np

from mbrl_ref.oracle.replay.frequencies import FrequencyEvidence
from mbrl_ref.oracle.replay.hypotheses import Hypothesis
from mbrl_ref.oracle.replay.hypothesis_set import HypothesisSet
from mbrl_ref.oracle.statistics.action_test import ActionTest
from mbrl_ref.oracle.statistics.variant_tests import PolicyTest

MAX_LOG_LIKELIHOOD_GAP = 30.0
"""A hypothesis whose log-likelihood is this far below the best is not reported."""


def create_action_test(hypotheses: HypothesisSet) -> ActionTest:
    if hypotheses.spec.overrides("act"):
        return PolicyTest(hypotheses.permitted[0].create_agent)
    return ActionTest(hypotheses.required_readings)


def rank_hypotheses(hypotheses: HypothesisSet, evidence: FrequencyEvidence) -> list[Hypothesis]:
    """Return the consistent hypotheses with the fewest departures, likeliest first."""

    def get_group(hypothesis: Hypothesis) -> tuple[tuple[str, ...], bool]:
        return hypothesis.departures, hypothesis in hypotheses.undecided

    best_group = min(
        map(get_group, hypotheses.consistent),
        key=lambda group: (len(set(group[0]) - set(hypotheses.allowed_departures)), len(group[0]), group[1]),
    )
    scores = {
        hypothesis: evidence.get_log_likelihood(hypothesis)
        for hypothesis in hypotheses.consistent
        if get_group(hypothesis) == best_group
    }
    min_score = max(scores.values()) - MAX_LOG_LIKELIHOOD_GAP
    return sorted(
        (hypothesis for hypothesis in scores if scores[hypothesis] > min_score),
        key=lambda hypothesis: -round(scores[hypothesis], 6),
    )


def collect_readings(
    hypotheses: HypothesisSet, evidence: FrequencyEvidence, action_test: ActionTest
) -> dict[str, list[str]]:
    """Return, for each reading that was observed, the values that explain all runs, likeliest first."""
    readings: dict[str, list[str]] = {name: [] for name in hypotheses.spec.readings}
    for hypothesis in rank_hypotheses(hypotheses, evidence):
        for name, value in hypothesis.readings.items():
            readings[name].append(value)
        if "planning_sample" in readings and "picks" in evidence.tested and not hypotheses.spec.has_own_picks:
            readings["planning_sample"] += evidence.list_fitting_rules(hypothesis)
    readings |= action_test.get_readings()
    starts_at_zero = all(case.run.prelude or not np.any(case.run.first_table()) for case in hypotheses.cases)
    readings["initial_q"] = ["zero" if starts_at_zero else "reported"]
    required = hypotheses.required_readings
    return {
        name: [required[name]] if required.get(name) in values else list(dict.fromkeys(values))
        for name, values in readings.items()
        if values
    }
