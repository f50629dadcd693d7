"""Searches for the fewest mutations with which the reference explains everything that an agent did."""

from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np

from mbrl_ref.oracle.diagnosis.catalog import get_mutation_catalog
from mbrl_ref.oracle.replay.config import ReplayCase
from mbrl_ref.oracle.replay.hypotheses import Hypothesis, find_wider_hypotheses
from mbrl_ref.oracle.replay.hypothesis_set import HypothesisSet
from mbrl_ref.oracle.replay.mutations import Mutation, can_combine
from mbrl_ref.oracle.replay.replayer import Replayer
from mbrl_ref.oracle.replay.traces import replay_trace

MAX_MUTATIONS = 4
BEAM_WIDTH = 2
"""The number of partial explanations of each size that are extended."""
BRANCH_BUDGET = 80_000
"""The branches that all searches for one agent may run, which take a few seconds."""
MAX_SCREENING_CASES = 5
"""A mutation is tried on all cases only if it helps with one of this many."""


@attrs.frozen
class Explanation:
    """A set of mutations, under the readings with which it explains the most."""

    hypothesis: Hypothesis
    explained_step_counts: tuple[int, ...]
    refuting_indexes: tuple[int, ...]
    """The indexes of the cases that refute it."""

    @property
    def mutations(self) -> tuple[Mutation, ...]:
        return self.hypothesis.mutations

    def get_score(self) -> tuple[bool, int]:
        return not self.refuting_indexes, sum(self.explained_step_counts) - 3 * len(self.refuting_indexes)


class MutationSearch:
    """A beam search over the mutation catalog.

    Args:
        hypotheses: Gives the permitted readings, and the mutations found so far.
        cases: The runs to explain.
        branch_budget: The number of branches after which no further mutation is tried.
    """

    def __init__(
        self, hypotheses: HypothesisSet, cases: Sequence[ReplayCase], branch_budget: int = BRANCH_BUDGET
    ) -> None:
        self._known_mutations, self._catalog = (
            hypotheses.mutations,
            get_mutation_catalog(hypotheses.spec),
        )
        self.remaining_branches = branch_budget
        self._cases = [
            ReplayCase(
                case.run,
                attrs.evolve(
                    hypotheses.configure(case.config),
                    max_branches=300,
                    max_states=30,
                    stops_if_incomplete=True,
                ),
            )
            for case in cases
        ]
        likely_departures = {"direct-update", *hypotheses.allowed_departures}
        likely_departures.update(
            spec.name for hypothesis in hypotheses.consistent for spec in hypothesis.departure_specs
        )
        self.base_hypotheses = [
            hypothesis for hypothesis in hypotheses.permitted if hypothesis.assumes_only(likely_departures)
        ]
        """The hypotheses to which mutations are added."""
        # Placeholders in states never acted in multiply the branches, so they are assumed only if such a row changed.
        allows_all_scopes = any(map(_changes_unvisited_rows, cases))
        bases = [
            base
            for base in self.base_hypotheses
            if allows_all_scopes or base.readings.get("placeholders", "acted") == "acted"
        ] or self.base_hypotheses
        self._widest_bases = [base for base in bases if find_wider_hypotheses(base).isdisjoint(bases)]

    def find_best(self) -> Explanation:
        """Return an explanation of all cases if there is one, and otherwise the one with the highest score."""
        beam = [best := self._evaluate((), self._widest_bases)]
        if self._known_mutations:  # The earlier diagnosis is usually still right, or nearly so.
            beam.insert(0, self._evaluate(self._known_mutations, self._widest_bases))
            best = max([best, *self._replace_each_mutation(beam[0])], key=Explanation.get_score)
        while best.refuting_indexes and beam:
            extensions: dict[frozenset[Mutation], Explanation] = {}
            for explanation in beam:
                is_solved = not all(extension.refuting_indexes for extension in extensions.values())
                if len(explanation.mutations) < MAX_MUTATIONS and not is_solved:
                    extensions |= {
                        frozenset(extension.mutations): extension for extension in self._extend(explanation)
                    }
            leaders = sorted(extensions.values(), key=Explanation.get_score, reverse=True)[:BEAM_WIDTH]
            beam = [self._evaluate(leader.mutations, self._widest_bases) for leader in leaders]
            best = max([best, *beam], key=Explanation.get_score)
        for mutation in best.mutations:
            reduced = self._evaluate(remove_mutation(best.mutations, mutation), self._widest_bases)
            best = reduced if reduced.get_score() >= best.get_score() else best
        return best

    def _replay(self, case: ReplayCase, hypotheses: Sequence[Hypothesis]) -> list[Replayer]:
        replayers = replay_trace(case.run, hypotheses, case.config)
        self.remaining_branches -= sum(replayer.branch_count for replayer in replayers)
        return replayers

    def _evaluate(self, mutations: tuple[Mutation, ...], bases: Sequence[Hypothesis]) -> Explanation:
        hypotheses = [base.with_mutations(mutations) for base in bases]
        rows = [self._replay(case, hypotheses) for case in self._cases]
        explanations = [
            Explanation(
                hypothesis,
                tuple(row[column].explained_step_count for row in rows),
                tuple(index for index, row in enumerate(rows) if row[column].is_refuted),
            )
            for column, hypothesis in enumerate(hypotheses)
        ]
        return max(explanations, key=Explanation.get_score)

    def _replace_each_mutation(self, explanation: Explanation) -> Iterator[Explanation]:
        """Yield the complete explanations in which one mutation is replaced by another of its line."""
        for mutation in explanation.mutations if explanation.refuting_indexes else ():
            hypothesis = explanation.hypothesis.with_mutations(
                remove_mutation(explanation.mutations, mutation)
            )
            extensions = self._extend(attrs.evolve(explanation, hypothesis=hypothesis), mutation.line)
            yield from (extension for extension in extensions if not extension.refuting_indexes)

    def _extend(self, explanation: Explanation, line: str | None = None) -> list[Explanation]:
        """Return the better explanations with one more mutation, which may be restricted to `line`."""
        screening_cases, extensions = self._choose_screening_cases(explanation), []
        # A replay that follows recorded writes is cheap enough to try every stamp of untried pairs.
        readings = ["model", "tau_taken", *["untried_stamp"] * self._cases[0].config.requires_writes]
        bases = _select_distinct([explanation.hypothesis.with_mutations(()), *self._widest_bases], readings)
        for mutation in self._catalog:
            if (
                self.remaining_branches <= 0
                or line not in (None, mutation.line)
                or not can_combine(explanation.mutations, mutation)
            ):
                continue
            mutations = (*explanation.mutations, mutation)
            hypotheses = [base.with_mutations(mutations) for base in bases]
            rows = [
                [replayer.stopped_at is None for replayer in self._replay(case, hypotheses)]
                for case in screening_cases
            ]
            counts = [sum(column) for column in zip(*rows, strict=True)]
            if any(counts):
                best_bases = [base for base, count in zip(bases, counts, strict=True) if count == max(counts)]
                extensions.append(self._evaluate(mutations, best_bases))
                if not extensions[-1].refuting_indexes:
                    break
        return [extension for extension in extensions if extension.get_score() > explanation.get_score()]

    def _choose_screening_cases(self, explanation: Explanation) -> list[ReplayCase]:
        """Return refuting cases that are short and dissimilar, each truncated after its refuting step."""
        chosen: dict[object, ReplayCase] = {}
        for index in sorted(explanation.refuting_indexes, key=explanation.explained_step_counts.__getitem__):
            case, step_count = self._cases[index], explanation.explained_step_counts[index] + 1
            key = min(case.run.settings.planning_updates, 2), step_count
            chosen.setdefault(key, ReplayCase(case.run.beginning(step_count), case.config))
        return list(chosen.values())[:MAX_SCREENING_CASES]


def remove_mutation(mutations: Iterable[Mutation], removed: Mutation) -> tuple[Mutation, ...]:
    return tuple(mutation for mutation in mutations if mutation is not removed)


def _changes_unvisited_rows(case: ReplayCase) -> bool:
    final_table = case.run.learned[-1].q
    changed_states = (
        () if final_table is None else np.flatnonzero((final_table != case.run.first_table()).any(axis=1))
    )
    return not set(changed_states) <= {step.state for step in case.run.history}


def _select_distinct(hypotheses: Sequence[Hypothesis], readings: Sequence[str]) -> list[Hypothesis]:
    """Return the first of each group of hypotheses that agree in their departures and in `readings`."""
    chosen: dict[object, Hypothesis] = {}
    for hypothesis in hypotheses:
        key = hypothesis.departure_specs, *map(hypothesis.readings.get, readings)
        chosen.setdefault(key, hypothesis)
    return list(chosen.values())
