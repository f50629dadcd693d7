"""Replays an observed run, and searches for the mutations that explain it if the reference cannot."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs

from mbrl_ref.oracle.diagnosis.mutation_search import MutationSearch
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.replay.algorithm_specs import ALGORITHM_SPECS
from mbrl_ref.oracle.replay.config import ReplayCase
from mbrl_ref.oracle.replay.frequencies import (
    FAMILY_BUDGET,
    FrequencyEvidence,
    FrequencyViolation,
    filter_by_frequencies,
)
from mbrl_ref.oracle.replay.hypotheses import Hypothesis
from mbrl_ref.oracle.replay.hypothesis_set import HypothesisSet
from mbrl_ref.oracle.replay.readings import rank_hypotheses
from mbrl_ref.oracle.replay.traces import Counterexample, replay_trace
from mbrl_ref.oracle.suites.program.interpretation import Interpretation

MAX_CHECKED_RUNS = 8
SIGNIFICANCE = FAMILY_BUDGET / MAX_CHECKED_RUNS
"""For each family of tests on one run."""
SEARCH_STEPS, CONFIRMATION_STEPS = 6, 250
"""How many steps beyond the first mismatch serve to find mutations, and how many they must then explain."""
MAX_ROUNDS = 3


class Replay(NamedTuple):
    interpretation: Interpretation
    hypotheses: HypothesisSet
    evidence: FrequencyEvidence
    failure: Counterexample | FrequencyViolation | None
    is_decided: bool
    """Whether every step was explained."""
    explanation: Hypothesis | None = None
    """For a counterexample: the mutated reference that explains the run."""

    @property
    def explained_step_count(self) -> int:
        if not isinstance(self.failure, Counterexample):
            return 0
        return len(self.failure.run.prelude) + self.failure.replayers[0].explained_step_count


def find_best_replay(interpretations: Iterable[Interpretation], options: Options) -> Replay | None:
    """Return the first replay that explains all values; or else the one that explains the most, with its diagnosis."""
    replays: list[Replay] = []
    for interpretation in interpretations:
        if (replay := _replay(interpretation, options)).is_decided:
            return replay
        replays.append(replay)
    # Mutations can turn one algorithm into another, so the likeliest is diagnosed unless another explains more.
    candidates = [max(replays, key=lambda replay: replay.explained_step_count)] if replays else []
    candidates += [replay for replay in replays[:1] if replay is not candidates[0]]
    for replay in candidates:
        if not isinstance(replay.failure, Counterexample):
            return replay
        if (explanation := _find_explanation(replay, replay.failure)) is not None:
            return replay._replace(explanation=explanation)
    return next(iter(candidates), None)


def _replay(interpretation: Interpretation, options: Options) -> Replay:
    spec = ALGORITHM_SPECS[interpretation.algorithm]
    required = {name: value for name, value in options.require if name in spec.readings}
    hypotheses = HypothesisSet.create(spec, attrs.evolve(options, require=required))
    hypotheses, evidence, failure = filter_by_frequencies(
        hypotheses, FrequencyEvidence(), interpretation.cases, SIGNIFICANCE
    )
    is_decided = isinstance(failure, FrequencyViolation) or (
        failure is None and rank_hypotheses(hypotheses, evidence)[0] not in hypotheses.undecided
    )
    return Replay(interpretation, hypotheses, evidence, failure, is_decided)


def _find_explanation(replay: Replay, counterexample: Counterexample) -> Hypothesis | None:
    main_case = replay.interpretation.cases[-1]
    failing_case = next(case for case in replay.interpretation.cases if case.run is counterexample.run)
    step_count = len(counterexample.history)
    search_cases = [
        _shorten_case(failing_case, step_count),
        _shorten_case(failing_case, step_count + SEARCH_STEPS),
    ]
    confirmation_case = _shorten_case(main_case, step_count + CONFIRMATION_STEPS)
    for _ in range(MAX_ROUNDS):
        search = MutationSearch(replay.hypotheses, search_cases)
        explanation = search.find_best()
        if explanation.refuting_indexes or not explanation.mutations:
            return None
        hypotheses: Sequence[Hypothesis] = [
            base.with_mutations(explanation.mutations) for base in search.base_hypotheses
        ]
        explained_count = 0
        for hypothesis in dict.fromkeys([explanation.hypothesis, *hypotheses]):
            [replayer] = replay_trace(confirmation_case.run, [hypothesis], confirmation_case.config)
            if replayer.stopped_at is None:
                return hypothesis
            explained_count = max(explained_count, replayer.explained_step_count)
        search_cases.append(_shorten_case(main_case, explained_count + 1))
    return None


def _shorten_case(case: ReplayCase, step_count: int) -> ReplayCase:
    """In a deterministic environment, a repeated step of the prelude changes only the counts, or the clock."""
    run = case.run.beginning(step_count)
    distinct = tuple(dict.fromkeys(run.prelude))
    is_deterministic = len(distinct) == len({(step.state, step.action) for step in distinct})
    return ReplayCase(
        attrs.evolve(run, prelude=distinct) if is_deterministic and run.settings.kappa is None else run,
        case.config,
    )
