"""Replays a recorded run with the reference, under each hypothesis, until none can produce the reported Q.

After each step the reference takes over the reported Q, so rounding errors do not accumulate. Hidden state, which is
the queue or an unreported Q, is kept as a set of possibilities.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import attrs
import numpy as np

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.prioritized_sweeping import PrioritizedSweeping
from mbrl_ref.formats.protocol import Table
from mbrl_ref.formats.trace import Learned, Run
from mbrl_ref.oracle.replay.config import ReplayConfig
from mbrl_ref.oracle.replay.enumerator import BranchEnumerator, BranchPruned
from mbrl_ref.oracle.replay.hypotheses import Hypothesis
from mbrl_ref.oracle.replay.observed_step import ObservedStep
from mbrl_ref.oracle.replay.queues import UnorderedQueue
from mbrl_ref.oracle.replay.replayer import Observer, Replayer
from mbrl_ref.tables.copying import replace_unchecked, to_persistent, to_transient
from mbrl_ref.tables.experience import Pair
from mbrl_ref.tables.q_table import QTable, restrict_actions
from mbrl_ref.tables.transition import Transition

MAX_ENUMERABLE_SEQUENCES = 5000
"""Up to this many sequences of picks, all that match a step are listed, as frequency tests require."""


@attrs.frozen(eq=False)
class Counterexample:
    """A run that refutes the hypothesis of each of `replayers`. The one that explained the most steps is first."""

    run: Run
    replayers: Sequence[Replayer]

    @classmethod
    def from_replayers(cls, run: Run, replayers: Sequence[Replayer]) -> Counterexample | None:
        """Return None unless all of `replayers` were refuted."""
        if not all(replayer.is_refuted for replayer in replayers):
            return None
        return cls(run, sorted(replayers, key=lambda replayer: -replayer.explained_step_count))

    @property
    def history(self) -> tuple[Transition, ...]:
        """The steps up to and including the first that no hypothesis explains."""
        return self.run.history[: self.replayers[0].explained_step_count + 1]

    @property
    def shortest_run(self) -> Run:
        return self.run.beginning(len(self.history))


def replay_trace(
    run: Run,
    hypotheses: Iterable[Hypothesis],
    config: ReplayConfig,
    observers: Mapping[Hypothesis, Observer] = frozendict(),
) -> list[Replayer]:
    """Replay `run` under each hypothesis.

    Args:
        run: The recorded steps and tables.
        hypotheses: Hypotheses of one algorithm.
        config: The tolerance and the limits of the search.
        observers: For some hypotheses, a function that gets each step's matches.

    Returns:
        A replayer for each hypothesis, at the end of the run or stopped at the step that it cannot explain.
    """
    settings, previous_table = run.settings, run.first_table()
    initial_q = restrict_actions(QTable(previous_table), run.available)
    replayers = active = [
        Replayer(
            hypothesis,
            config,
            [(_create_initial_state(hypothesis, run, initial_q, config), 0)],
            observers.get(hypothesis),
        )
        for hypothesis in hypotheses
    ]
    scale, unreported_count = float(np.abs(previous_table).max()), 0
    reward_sums: defaultdict[tuple[int, int, int], float] = defaultdict(float)
    prelude_steps = set(run.prelude)
    successors = {(real.state, real.action): real.next_state for real in prelude_steps}
    max_reward_sum, terminal_states, is_deterministic = 0.0, set(), len(successors) == len(prelude_steps)
    for event in run.events:
        if not active:
            break
        if not isinstance(event, Learned):
            continue
        if config.progress is not None and event.line % 256 < 2:
            config.progress(event.line)
        real, q = event.step, active[0].possible_states[0][0].q
        k = settings.planning_updates if event.planning_updates is None else event.planning_updates
        transition = real.state, real.action, real.next_state
        reward_sums[transition] += abs(real.reward)
        max_reward_sum = max(max_reward_sum, reward_sums[transition])
        is_deterministic &= successors.setdefault(transition[:2], real.next_state) == real.next_state
        if real.terminal:
            terminal_states.add(real.next_state)
        scale = max(scale, abs(real.reward), abs(q.get(real.state, real.action)))
        changes = None if unreported_count or event.q is None else _list_changes(previous_table, event.q)
        if changes is not None:
            scale = max([scale, *map(abs, changes.values())])
        elif event.q is not None:
            scale = max(scale, float(np.abs(event.q).max()))
        # The errors of unreported steps accumulate like a random walk.
        tolerance = config.compute_tolerance(scale, k, max_reward_sum / (scale or 1.0)) * math.sqrt(
            1 + min(unreported_count, 100)
        )
        choice_count = (
            len(reward_sums)
            + len(prelude_steps)
            + previous_table.size * active[0].hypothesis.spec.has_placeholders
        )
        step = ObservedStep(
            event,
            tolerance,
            None
            if changes is None
            else frozenset(
                pair
                for pair, value in changes.items()
                if abs(value - previous_table.item(pair)) > tolerance
                and (value or pair[0] not in terminal_states)
            ),
            None if event.q is None else _update_table(q, changes, event.q, run),
            event.planned is not None or k * math.log(choice_count) <= math.log(MAX_ENUMERABLE_SEQUENCES),
            terminal_states,
            k,
            event.writes if changes is not None and _are_writes_complete(event, changes) else None,
            is_deterministic,
        )
        for replayer in active:
            replayer.advance(step)
        active = [replayer for replayer in active if replayer.stopped_at is None]
        previous_table, unreported_count = (
            (previous_table, unreported_count + 1) if event.q is None else (event.q, 0)
        )
    return replayers


def _create_initial_state(hypothesis: Hypothesis, run: Run, q: QTable, config: ReplayConfig) -> Agent:
    agent = hypothesis.create_agent(run.settings)
    if run.prelude:
        transient, chance = (
            to_transient(replace_unchecked(agent, {"planning_updates": 0})),
            BranchEnumerator(0.0, 0),
        )
        for real in run.prelude:
            with suppress(BranchPruned):  # A mutation may plan although K is 0.
                transient = chance.run_learn(transient, real)
        agent = to_persistent(transient)
    if (config.uses_writes or hypothesis.predecessor_requeue) and isinstance(agent, PrioritizedSweeping):
        queue = UnorderedQueue(agent.requeue, {}, hypothesis.predecessor_requeue)
        return replace_unchecked(agent, {"q": q, "queue": queue})
    return replace_unchecked(agent, {"q": q})


def _list_changes(before: Table, after: Table) -> dict[Pair, float]:
    states, actions = (after != before).nonzero()
    return {pair: after.item(pair) for pair in zip(states.tolist(), actions.tolist(), strict=True)}


def _update_table(q: QTable, changes: Mapping[Pair, float] | None, reported: Table, run: Run) -> QTable:
    """Return `reported` as a `QTable`. Applying a few changes to the previous one is faster than converting it."""
    if changes is None or len(changes) > max(8, reported.size // 50):
        return restrict_actions(QTable(reported), run.available)
    for (state, action), value in changes.items():
        q = q.set(state, action, value)
    return q


def _are_writes_complete(event: Learned, changes: Mapping[Pair, float]) -> bool:
    """Return whether the recorded writes are finite, and account for every change of Q."""
    if event.writes is None or event.q is None:
        return False
    final_values = {(state, action): value for state, action, value in event.writes}
    return (
        changes.keys() <= final_values.keys()
        and all(event.q.item(pair) == value for pair, value in final_values.items())
        and all(math.isfinite(value) for _, _, value in event.writes)
    )
