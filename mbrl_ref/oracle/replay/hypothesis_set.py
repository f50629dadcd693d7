"""The hypotheses that explain all runs of one candidate so far."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby

import attrs

from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.replay.algorithm_specs import AlgorithmSpec
from mbrl_ref.oracle.replay.config import ReplayCase, ReplayConfig
from mbrl_ref.oracle.replay.hypotheses import Hypothesis, find_wider_hypotheses, list_hypotheses
from mbrl_ref.oracle.replay.mutations import Mutation
from mbrl_ref.oracle.replay.replayer import MIN_TRUSTED_WRITES, Observer, Replayer
from mbrl_ref.oracle.replay.traces import Counterexample, replay_trace


@attrs.frozen(kw_only=True)
class HypothesisSet:
    """An immutable summary of the evidence. Each function that takes a run returns a new set."""

    spec: AlgorithmSpec
    required_readings: Mapping[str, str]
    allowed_departures: Collection[str]
    permitted: Sequence[Hypothesis]
    """The hypotheses without mutations that satisfy `required_readings`, by number of departures."""
    consistent: Sequence[Hypothesis]
    """Those that explain all of `cases`. They share their mutations."""
    cases: tuple[ReplayCase, ...] = ()
    undecided: Mapping[Hypothesis, int] = frozendict()
    """The hypotheses whose search was abandoned, and so not refuted, each with the line of the trace."""
    planned_run_count: int = 0
    """The number of runs with planning that some hypothesis has explained to their end."""
    trusts_writes: bool = False

    @classmethod
    def create(
        cls, spec: AlgorithmSpec, options: Options, assumed_departures: Collection[str] = ()
    ) -> HypothesisSet:
        """Return the set before any run. Departures beyond `assumed_departures` are tried only when all else fails.

        Raises:
            InputError: `options` requires a reading that the algorithm does not have.
        """
        required_readings = options.get_required_readings(spec.readings)
        permitted = [
            hypothesis for hypothesis in list_hypotheses(spec) if hypothesis.satisfies(required_readings)
        ]
        consistent = [hypothesis for hypothesis in permitted if hypothesis.assumes_only(assumed_departures)]
        return cls(
            spec=spec,
            required_readings=required_readings,
            allowed_departures=options.allow,
            permitted=permitted,
            consistent=consistent,
        )

    @property
    def mutations(self) -> tuple[Mutation, ...]:
        return self.consistent[0].mutations

    @property
    def baseline(self) -> list[Hypothesis]:
        """The permitted hypotheses without departures."""
        return [hypothesis for hypothesis in self.permitted if not hypothesis.departure_specs]

    def with_consistent(self, hypotheses: Sequence[Hypothesis]) -> HypothesisSet:
        return attrs.evolve(self, consistent=hypotheses)

    def configure(self, config: ReplayConfig) -> ReplayConfig:
        """Return `config` with what has been learned about the candidate's writes."""
        return attrs.evolve(config, trusts_writes=True) if self.trusts_writes else config


def filter_hypotheses(
    hypotheses: HypothesisSet, case: ReplayCase
) -> tuple[HypothesisSet, Counterexample | None]:
    """Remove the hypotheses that `case` refutes. If that is all of them, turn to those with the fewest departures.

    Returns:
        The new set, and None; or a set with the same consistent hypotheses, and the counterexample.
    """
    hypotheses, consistent, replayers = _test_hypotheses(hypotheses, hypotheses.consistent, case)
    if not consistent:
        hypotheses, consistent = find_departures(hypotheses, case)
    if not consistent:
        return hypotheses, Counterexample.from_replayers(case.run, replayers)
    return attrs.evolve(hypotheses, consistent=consistent, cases=(*hypotheses.cases, case)), None


def select_consistent(
    hypotheses: HypothesisSet, candidates: Sequence[Hypothesis], cases: Iterable[ReplayCase]
) -> Sequence[Hypothesis]:
    """Return those of `candidates` that none of `cases` refutes."""
    return _test_on_cases(hypotheses, candidates, cases)[1]


def explains_case(hypotheses: HypothesisSet, candidates: Sequence[Hypothesis], case: ReplayCase) -> bool:
    """Return whether any of `candidates` explains `case`. It is most often the first."""
    return any(select_consistent(hypotheses, group, [case]) for group in (candidates[:1], candidates[1:]))


def is_explained_without_mutations(hypotheses: HypothesisSet, case: ReplayCase) -> bool:
    """Return whether the unmutated reference explains `case`, which the consistent hypotheses do.

    Placeholders multiply the branches, so they are assumed only in the states where the candidate has shown them.
    """
    max_scope = max(1, min(hypothesis.placeholder_scope for hypothesis in hypotheses.consistent))
    current_options = {hypothesis.options for hypothesis in hypotheses.consistent}
    bases = [base for base in hypotheses.baseline if base.placeholder_scope <= max_scope]
    return explains_case(
        hypotheses, sorted(bases, key=lambda base: base.options not in current_options), case
    )


def find_departures(
    hypotheses: HypothesisSet, case: ReplayCase
) -> tuple[HypothesisSet, Sequence[Hypothesis]]:
    """Return the other hypotheses with the fewest departures that explain `case` and all earlier cases."""
    cases = sorted(
        [case, *hypotheses.cases],
        key=lambda other: min(len(other.run.events), 12 if other is case else 10**9),
    )
    refuted = set(hypotheses.consistent)
    for _, tier in groupby(hypotheses.permitted, lambda hypothesis: len(hypothesis.departure_specs)):
        departing = (
            hypothesis.with_mutations(hypotheses.mutations)
            for hypothesis in tier
            if hypothesis.departure_specs
        )
        hypotheses, consistent = _test_on_cases(
            hypotheses, [hypothesis for hypothesis in departing if hypothesis not in refuted], cases
        )
        if consistent:
            return hypotheses, consistent
    return hypotheses, []


def run_narrowest_first(
    hypotheses: HypothesisSet,
    candidates: Sequence[Hypothesis],
    run_test: Callable[[HypothesisSet, list[Hypothesis]], tuple[HypothesisSet, list[Hypothesis]]],
) -> tuple[HypothesisSet, list[Hypothesis]]:
    """Return the candidates that pass `run_test`. One that is wider than a passing candidate is not tested."""
    passing: set[Hypothesis] = set()
    pending = candidates
    while pending:
        deferred = {wider for hypothesis in pending for wider in find_wider_hypotheses(hypothesis)}
        hypotheses, passed = run_test(
            hypotheses, [hypothesis for hypothesis in pending if hypothesis not in deferred]
        )
        for hypothesis in passed:
            passing |= (
                {hypothesis}
                if hypothesis in hypotheses.undecided
                else {hypothesis, *find_wider_hypotheses(hypothesis)}
            )
        deferred -= passing
        pending = [hypothesis for hypothesis in pending if hypothesis in deferred]
    return hypotheses, [hypothesis for hypothesis in candidates if hypothesis in passing]


def replay_case(
    hypotheses: HypothesisSet,
    candidates: Iterable[Hypothesis],
    case: ReplayCase,
    observers: Mapping[Hypothesis, Observer] = frozendict(),
) -> tuple[HypothesisSet, list[Replayer]]:
    """Replay `case` under `candidates`, and record which searches were abandoned and whether writes can be trusted."""
    replayers = replay_trace(case.run, candidates, hypotheses.configure(case.config), observers)
    if case.run.settings.planning_updates > 0 and any(replayer.stopped_at is None for replayer in replayers):
        hypotheses = attrs.evolve(hypotheses, planned_run_count=hypotheses.planned_run_count + 1)
    if not hypotheses.trusts_writes and any(
        replayer.replayed_write_count >= MIN_TRUSTED_WRITES for replayer in replayers
    ):
        hypotheses = attrs.evolve(hypotheses, trusts_writes=True)
        # The writes may now refute a hypothesis whose search was abandoned.
        retries = replay_trace(case.run, _find_undecided(replayers), hypotheses.configure(case.config))
        refuted = {retry.hypothesis: retry for retry in retries if retry.is_refuted}
        replayers = [refuted.get(replayer.hypothesis, replayer) for replayer in replayers]
    if undecided := _find_undecided(replayers):
        hypotheses = attrs.evolve(hypotheses, undecided={**undecided, **hypotheses.undecided})
    return hypotheses, replayers


def _find_undecided(replayers: Iterable[Replayer]) -> dict[Hypothesis, int]:
    return {
        replayer.hypothesis: replayer.stopped_at.event.line
        for replayer in replayers
        if replayer.stopped_at is not None and not replayer.is_complete
    }


def _test_hypotheses(
    hypotheses: HypothesisSet, candidates: Sequence[Hypothesis], case: ReplayCase
) -> tuple[HypothesisSet, Sequence[Hypothesis], list[Replayer]]:
    all_replayers: list[Replayer] = []

    def run_test(
        hypotheses: HypothesisSet, group: list[Hypothesis]
    ) -> tuple[HypothesisSet, list[Hypothesis]]:
        hypotheses, replayers = replay_case(hypotheses, group, case)
        all_replayers.extend(replayers)
        return hypotheses, [replayer.hypothesis for replayer in replayers if not replayer.is_refuted]

    return *run_narrowest_first(hypotheses, candidates, run_test), all_replayers


def _test_on_cases(
    hypotheses: HypothesisSet, candidates: Sequence[Hypothesis], cases: Iterable[ReplayCase]
) -> tuple[HypothesisSet, Sequence[Hypothesis]]:
    for case in cases:
        if not candidates:
            break
        hypotheses, candidates, _ = _test_hypotheses(hypotheses, candidates, case)
    return hypotheses, candidates
