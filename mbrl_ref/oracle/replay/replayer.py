"""Advances one hypothesis through a run, by searching the reference's branches for those that match each step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import cast

import attrs

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.backup import td_error
from mbrl_ref.algorithms.prioritized_sweeping import PrioritizedSweeping
from mbrl_ref.errors import LimitError
from mbrl_ref.formats.trace import Writes
from mbrl_ref.oracle.errors import SetupError
from mbrl_ref.oracle.instrumentation.source_locations import describe_exception
from mbrl_ref.oracle.replay.config import ReplayConfig
from mbrl_ref.oracle.replay.enumerator import BranchEnumerator, BranchPruned, TieRule
from mbrl_ref.oracle.replay.hypotheses import Hypothesis
from mbrl_ref.oracle.replay.observed_step import ObservedStep
from mbrl_ref.oracle.replay.queues import UnconstrainedQueue, UnorderedQueue
from mbrl_ref.oracle.replay.recorded_writes import WriteEnumerator
from mbrl_ref.oracle.statistics.observations import Match
from mbrl_ref.tables.checks import MAX_COUNT
from mbrl_ref.tables.copying import replace_unchecked
from mbrl_ref.tables.experience import Pair
from mbrl_ref.tables.transition import Transition

INCOMPLETE_BRANCHES_PER_STEP = 1000
"""What a search may still spend after it has become unable to refute, so that its time stays linear."""
MAX_MUTATED_BRANCHES = 600
MAX_MUTATED_STATES = 30
"""With mutations the verdict is already known, so a search gets less effort."""
MIN_TRUSTED_WRITES = 20
"""After this many writes that were each one backup, all writes are assumed to be."""

Observer = Callable[[Transition, Sequence[Match] | None], None]
"""Gets each step with all of its matches, or with None if they were not enumerated."""


@attrs.define
class Replayer:
    """One hypothesis on one run."""

    hypothesis: Hypothesis
    config: ReplayConfig
    possible_states: list[tuple[Agent, int]]
    """The agents that the candidate could be now, each with its flipped comparisons so far, fewest first."""
    observer: Observer | None = None
    is_complete: bool = True
    """Whether no possibility has been dropped, so that a failure to match is a proof."""
    explained_step_count: int = 0
    stopped_at: ObservedStep | None = None
    replayed_write_count: int = 0
    branch_count: int = 0
    _incomplete_branch_count: int = 0
    _has_uncertain_priorities: bool = False

    @property
    def is_refuted(self) -> bool:
        return self.stopped_at is not None and self.is_complete

    @property
    def _has_many_branches(self) -> bool:
        return self.branch_count > 3 * self.explained_step_count

    def advance(self, step: ObservedStep) -> None:
        if step.k != self.possible_states[0][0].planning_updates:
            self.possible_states = [(_with_k(agent, step.k), flips) for agent, flips in self.possible_states]
        if (alpha := step.event.alpha) is not None:
            self.possible_states = [
                (replace_unchecked(agent, {"alpha": alpha}), flips) for agent, flips in self.possible_states
            ]
        if self.hypothesis.predecessor_requeue:
            self.possible_states = [
                (_start_queue_step(agent), flips) for agent, flips in self.possible_states
            ]
        matches = self._find_matches(step)
        if matches:
            self.possible_states = self._merge_states(matches, step)
        if matches and (self.is_complete or not self._must_stop()):
            self.explained_step_count += 1
        else:
            self.stopped_at = step

    def enumerate_results(
        self, agent: Agent, step: ObservedStep, chance: BranchEnumerator, limit: int
    ) -> Iterator[Agent]:
        """Yield `agent` after `step`, on each branch of `chance`."""
        learn = self.create_learn_call(agent, step, chance)
        spec = self.hypothesis.spec
        chance.records_choices = spec.has_own_picks
        if spec.has_queue or spec.variant or self.hypothesis.mutations or not self._has_many_branches:
            return chance.enumerate_results(learn, limit)
        # Dyna makes no choice before it plans, so its branches can share everything up to there.
        k, learned = agent.planning_updates, _with_k(agent, 0).learn(step.event.step, chance)
        return chance.enumerate_results(partial(_with_k(learned, k).plan, k, chance), limit)

    def create_learn_call(
        self, agent: Agent, step: ObservedStep, chance: BranchEnumerator
    ) -> Callable[[], Agent]:
        real = step.event.step
        if self.hypothesis.mutations:
            return partial(chance.run_learn, agent, real)
        if self.hypothesis.spec.variant:
            return partial(_run_variant, agent, real, chance)
        return partial(agent.learn, real, chance)

    def _must_stop(self) -> bool:
        allowance = self.config.max_branches + INCOMPLETE_BRANCHES_PER_STEP * self.explained_step_count
        return (
            self.config.stops_if_incomplete
            or bool(self.hypothesis.mutations)
            or self._incomplete_branch_count > allowance
        )

    def _find_matches(self, step: ObservedStep) -> list[Match]:
        """Return the branches to continue from: all of them if some state is hidden, and otherwise one."""
        has_queue = self.hypothesis.spec.has_queue
        if has_queue and not step.is_deterministic and self.hypothesis.readings["model"] == "last-outcome":
            return self._match_in_any_order(step)
        if self.config.tie_rule is not None:
            self.is_complete = False
            return (
                self._search_branches(step, tie_rule=self.config.tie_rule) or self._search_branches(step)
            )[:1]
        # The branches of a step with a large K cost more each.
        is_cheap = step.is_enumerable and step.k < 10 and not has_queue and not self.replayed_write_count
        is_cheap = is_cheap and not self.config.requires_writes
        if not self.config.uses_writes or step.writes is None or is_cheap:
            return self._match_by_search(step)
        if matches := self._match_by_writes(step, step.writes):
            if self.observer is not None:
                self.observer(step.event.step, matches)
            return matches
        if self.config.requires_writes:
            self.is_complete = not self._has_uncertain_priorities
            return []
        self.observer = None  # From here on, the observed steps would be a biased sample.
        was_complete = self.is_complete
        if matches := self._match_by_search(step):
            return matches
        trusts_writes = self.replayed_write_count >= MIN_TRUSTED_WRITES or self.config.trusts_writes
        if trusts_writes and not self._has_uncertain_priorities:
            self.is_complete = was_complete
        elif has_queue and self.replayed_write_count:
            self.is_complete = False
        return []

    def _match_by_search(self, step: ObservedStep) -> list[Match]:
        has_hidden_state = (
            (step.event.q is None and step.event.planned is None)
            or self.hypothesis.spec.has_queue
            or self.hypothesis.spec.overrides("learn", "plan")
        )
        finds_all = has_hidden_state or (self.observer is not None and step.is_enumerable)
        matches: list[Match] = []
        if not has_hidden_state and not step.is_enumerable and step.changed_pairs is not None:
            matches = self._search_branches(step, focus=_choose_focus(self.possible_states[0][0], step))
            if not self.is_complete:  # The unfocused tree is larger still.
                return matches
        matches = matches or self._search_branches(step, finds_all=finds_all)
        if matches and self.observer is not None:
            self.observer(step.event.step, matches if finds_all else None)
        return matches if has_hidden_state else matches[:1]

    def _match_by_writes(self, step: ObservedStep, writes: Writes) -> list[Match]:
        agent, real_write_count = self.possible_states[0][0], int(self.hypothesis.backs_up_real_step)
        count = len(writes) - real_write_count
        if self.hypothesis.writes_other_pairs and not self.hypothesis.spec.has_queue:
            return self._match_each_write(step, writes) if count == step.k else []
        if self.hypothesis.mutations:  # It may change the number of updates, or omit the real backup.
            for real_count in dict.fromkeys([real_write_count, 0]):
                chance = WriteEnumerator(step.tolerance, writes, real_count, agent)
                with suppress(LimitError):
                    for result in self.enumerate_results(agent, step, chance, 64):
                        if len(chance.picks) == len(writes) - real_count and step.is_produced_by(
                            result, chance.picks
                        ):
                            return [Match(result, chance.picks, chance.draws, 0)]
            return []
        if count != step.k and not (isinstance(agent, PrioritizedSweeping) and 0 <= count < step.k):
            return []
        chance = WriteEnumerator(step.tolerance, writes, real_write_count, agent)
        with suppress(LimitError):
            for result in self.enumerate_results(_with_k(agent, count), step, chance, 64):
                if len(chance.picks) != count or not step.is_produced_by(result, chance.picks):
                    continue
                if isinstance(result, PrioritizedSweeping):
                    # Under this rule, an uncertain insertion may have lowered a priority that the candidate kept.
                    self._has_uncertain_priorities |= (
                        result.requeue == "replace" and chance.flipped_comparisons > 0
                    )
                    if count < step.k:
                        if not cast(UnorderedQueue, result.queue).may_be_empty(
                            result.theta, chance.rounding()
                        ):
                            continue
                        result = replace_unchecked(
                            result, {"queue": cast(UnorderedQueue, result.queue).clear()}
                        )
                self.replayed_write_count += count
                return [Match(_with_k(result, step.k), chance.picks, chance.draws, 0, chance.choices)]
        return []

    def _match_each_write(self, step: ObservedStep, writes: Writes) -> list[Match]:
        """The writes do not name the picks, so search for each planning update alone."""
        agent, chance = _with_k(self.possible_states[0][0], 0), BranchEnumerator(0.0, 0)
        try:
            agent = chance.run_learn(agent, step.event.step)
        except BranchPruned:  # Another mutation plans although K is 0.
            return []
        for state, action, value in writes[1:]:
            picker = BranchEnumerator(0.0, 1)
            picker.real, picker.updates = chance.real, step.k
            results = picker.enumerate_results(partial(agent.plan, 1, picker), MAX_COUNT)
            expected_q = agent.q.set(state, action, value)
            for agent in results:
                if abs(agent.q.get(state, action) - value) <= step.tolerance:
                    break
            else:
                return []
            agent = replace_unchecked(agent, {"q": expected_q})
        is_match = step.is_produced_by(agent, (), compares_all=True)
        return [Match(_with_k(agent, step.k), [], [], 0)] * is_match

    def _match_in_any_order(self, step: ObservedStep) -> list[Match]:
        """The book's sweeping assumes a deterministic environment. In any other, only its backups are checked."""
        real, matches = step.event.step, list[Match]()
        real_pair = real.state, real.action
        required = (step.changed_pairs or frozenset()) - {real_pair}
        for agent, _ in self.possible_states:
            known = {record[:2] for record in agent.model.seen.list_records()} | {real_pair}
            pairs = sorted(known if step.changed_pairs is None else known & {*step.changed_pairs, real_pair})
            # A real step with a large error is queued, so it is backed up unless other pairs use all K updates.
            # Any unchanged pair may have used one, and a mutation may keep the step out of the queue.
            threshold = cast(PrioritizedSweeping, agent).theta + 2 * step.tolerance
            is_queued = (
                abs(td_error(agent.q, real, agent.gamma)) > threshold and step.changed_pairs is not None
            )
            is_queued = is_queued and len(pairs) == len(known) and not self.hypothesis.mutations
            planned = step.event.planned
            if planned is None and self.config.uses_writes and step.writes is not None:
                planned = tuple(
                    (*write[:2], None) for write in step.writes[self.hypothesis.backs_up_real_step :]
                )
                pairs = sorted(known)
            max_picks = self.hypothesis.get_max_picks(step.k)
            for k in range(len(required), step.k + 1) if planned is None else [min(len(planned), max_picks)]:
                queued = {real_pair} if is_queued and k < step.k else set()
                chance = BranchEnumerator(0.0, k, required | queued, planned)
                unconstrained = replace_unchecked(
                    agent, {"queue": UnconstrainedQueue(pairs), "planning_updates": k}
                )
                try:
                    for result in self.enumerate_results(unconstrained, step, chance, 300):
                        is_complete = queued <= set(chance.picks) and (planned is None or len(planned) == k)
                        if is_complete and step.is_produced_by(result, chance.picks):
                            matches.append(Match(_with_k(result, step.k), chance.picks, [], 0))
                            if step.reported_q is not None:
                                return matches
                except LimitError:
                    self.is_complete = False
                    return matches
        return matches

    def _search_branches(
        self,
        step: ObservedStep,
        *,
        finds_all: bool = False,
        focus: Sequence[Pair] | None = None,
        tie_rule: TieRule | None = None,
    ) -> list[Match]:
        real, config, writes_other_pairs = step.event.step, self.config, self.hypothesis.writes_other_pairs
        required = (
            frozenset()
            if writes_other_pairs
            else (step.changed_pairs or frozenset()) - {(real.state, real.action)}
        )
        max_picks = self.hypothesis.get_max_picks(step.k)
        max_branches = (
            min(config.max_branches, MAX_MUTATED_BRANCHES)
            if self.hypothesis.mutations
            else config.max_branches
        )
        limit = max(max_branches // (len(self.possible_states) * max(max_picks // 5, 1)), 20)
        tolerance = 0.0 if config.is_exact or tie_rule else 2 * step.tolerance
        matches: list[Match] = []
        for agent, flips in self.possible_states:
            chance = BranchEnumerator(
                tolerance, max_picks, required, step.event.planned, focus, config.free_decision, tie_rule
            )
            try:
                for result in self.enumerate_results(agent, step, chance, limit):
                    if step.is_produced_by(result, chance.picks, compares_all=writes_other_pairs):
                        matches.append(
                            Match(
                                result,
                                chance.picks,
                                chance.draws,
                                flips + chance.flipped_comparisons,
                                chance.choices,
                            )
                        )
                        if not finds_all:
                            return matches
            except LimitError:
                self.is_complete = False
                break
            finally:
                self._incomplete_branch_count += 0 if self.is_complete else chance.branch_count
                self.branch_count += chance.branch_count
        return matches

    def _merge_states(self, matches: Sequence[Match], step: ObservedStep) -> list[tuple[Agent, int]]:
        if len(matches) > 1:
            distinct: dict[object, Match] = {}
            variant = self.hypothesis.spec.variant
            for match in sorted(matches, key=lambda match: match.flipped_comparisons):
                agent = match.agent
                queue = sorted(agent.queue.entries) if isinstance(agent, PrioritizedSweeping) else []
                extras = [repr(getattr(agent, name)) for name in variant.extra_fields] if variant else []
                distinct.setdefault((agent.q if step.reported_q is None else None, *queue, *extras), match)
            max_states = (
                min(self.config.max_states, MAX_MUTATED_STATES)
                if self.hypothesis.mutations
                else self.config.max_states
            )
            self.is_complete &= len(distinct) <= max_states
            matches = list(distinct.values())[:max_states]
        changes: dict[str, object] = {} if step.reported_q is None else {"q": step.reported_q}
        return [(replace_unchecked(match.agent, changes), match.flipped_comparisons) for match in matches]


def _with_k(agent: Agent, k: int) -> Agent:
    return replace_unchecked(agent, {"planning_updates": k})


def _start_queue_step(agent: Agent) -> Agent:
    queue: object = cast(PrioritizedSweeping, agent).queue
    return (
        replace_unchecked(agent, {"queue": queue.start_step()})
        if isinstance(queue, UnorderedQueue)
        else agent
    )


def _choose_focus(agent: Agent, step: ObservedStep) -> list[Pair]:
    """Return the pairs to try first in a large tree: those that changed, and one whose backup changes nothing."""
    assert step.changed_pairs is not None and step.reported_q is not None
    real, tables = step.event.step, (agent.q, step.reported_q)
    known_steps = (Transition(*record[:5]) for record in agent.model.seen.list_records())
    converged_pairs = (
        (known.state, known.action)
        for known in known_steps
        if (known.state, known.action) not in step.changed_pairs
        and all(abs(agent.alpha * td_error(q, known, agent.gamma)) <= step.tolerance / 2 for q in tables)
    )
    return [next(converged_pairs, (real.state, real.action)), *sorted(step.changed_pairs)]


def _run_variant(agent: Agent, real: Transition, chance: BranchEnumerator) -> Agent:
    """Run a user's reference. An exception in it is no fault of the candidate."""
    try:
        return agent.learn(real, chance)
    except BranchPruned, LimitError:
        raise
    except Exception as error:
        raise SetupError(f"On {real}, the reference raised {describe_exception(error)}") from None
