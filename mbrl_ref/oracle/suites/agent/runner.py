"""Runs a probe on a live agent."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, islice

import attrs
import numpy as np

from mbrl_ref.errors import InputError
from mbrl_ref.formats.protocol import Message, Table
from mbrl_ref.formats.trace import Acted, Learned, Run, Settings, writes_in
from mbrl_ref.oracle.binding.capabilities import NEAR_ZERO, ActionMode, Capabilities
from mbrl_ref.oracle.errors import CandidateError, ExcludedCheck
from mbrl_ref.oracle.execution.client import CandidateClient, create_protocol_error
from mbrl_ref.oracle.execution.replies import NonFiniteError, is_unsupported, read_action, read_finite_table
from mbrl_ref.oracle.execution.requests import Act, Hyperparameters, Learn, LearnAll, Request, StartAgent
from mbrl_ref.oracle.instrumentation.q_recorder import LocatedWrites
from mbrl_ref.oracle.replay.config import ReplayConfig
from mbrl_ref.oracle.replay.probes import HyperparameterChange, Probe, ProbeResult
from mbrl_ref.oracle.reporting.lines import create_finding
from mbrl_ref.oracle.suites.agent.factory import ProbeFactory
from mbrl_ref.oracle.suites.agent.fitting import fit_probe
from mbrl_ref.oracle.suites.trajectories import list_rounded_trajectories, list_shorter_trajectories
from mbrl_ref.oracle.tolerance import compute_tolerance
from mbrl_ref.tables.transition import Transition

MAX_SHORT_STEPS = 6
STEPS_PER_REQUEST = 25
"""This many steps share one request, and so one timeout, where their tables are not needed."""
IDLE_STEP = Transition(0, 0, 0.0, 0)


class AgentRunner:
    def __init__(self, client: CandidateClient, factory: ProbeFactory) -> None:
        self.client, self.factory = client, factory
        self._timeout_result: ProbeResult | None = None

    def fit_probes(self, probes: Iterable[Probe], capabilities: Capabilities) -> Iterator[Probe]:
        """Yield the probes that the agent can run, adapted to it."""
        if not self.factory.plans:
            probes = (
                probe.with_settings(planning_updates=0)
                for probe in probes
                if not any(getattr(event, "name", "") == "planning_updates" for event in probe.events)
            )
        return filter(None, (fit_probe(probe, capabilities) for probe in probes))

    def run_probe(
        self, probe: Probe, capabilities: Capabilities, *, locates_writes: bool = False
    ) -> ProbeResult:
        """Run `probe` on a new instance. After a timeout, return that result again, since a rerun is slow.

        Args:
            probe: Gets a new seed, unless it has one.
            capabilities: Determines how the agent is called.
            locates_writes: Whether to find the statement of each write in the last step.

        Raises:
            SkipCheck: The agent does not support the probe.
        """
        result = self._timeout_result or self._run_probe(probe, capabilities, locates_writes)
        if result.error is not None and result.error.finding.kind == "timeout":
            self._timeout_result = result
        return result

    def create_bulk_requests(
        self, steps: Sequence[Transition], hyperparameters: Hyperparameters = frozendict()
    ) -> list[Request]:
        """Return requests that teach `steps`. Only the last reply needs to hold Q."""
        if not self.client.is_python:
            return [Learn(step) for step in steps]
        chunks = list(batched(steps, STEPS_PER_REQUEST, strict=False))
        return [
            LearnAll(chunk, number == len(chunks), hyperparameters) for number, chunk in enumerate(chunks, 1)
        ]

    def list_simpler_probes(self, probe: Probe) -> Iterator[Probe]:
        """Yield the probes to try in place of a failing one, the most promising first."""
        history, k = probe.history, probe.settings.planning_updates
        for count in {0, probe.idle_step_count // 4} if probe.idle_step_count else ():
            yield attrs.evolve(probe, idle_step_count=count)
        if history != probe.events:
            yield attrs.evolve(probe, events=history)
            return
        # A fault that shows without planning is not one of planning.
        if k and not self.factory.spec.has_queue:
            yield probe.with_settings(planning_updates=0)
        for events in list_shorter_trajectories(history):
            yield attrs.evolve(probe, events=events)
        for _ in range(40 if len(history) > MAX_SHORT_STEPS else 0):
            yield attrs.evolve(
                self.factory.create_random_probe(MAX_SHORT_STEPS), action_mode=probe.action_mode
            )
        if probe.target_role is None:
            yield from (probe.with_settings(planning_updates=smaller_k) for smaller_k in range(min(k, 3)))
            for events in list_rounded_trajectories(history) if len(history) <= 2 * MAX_SHORT_STEPS else ():
                yield attrs.evolve(probe, events=events)

    def _draw_settings(self, probe: Probe) -> Settings:
        has_seed = probe.settings.seed is not None
        return (
            probe.settings
            if has_seed
            else attrs.evolve(probe.settings, seed=self.factory.rng.getrandbits(31))
        )

    def _run_probe(self, probe: Probe, capabilities: Capabilities, locates_writes: bool) -> ProbeResult:
        settings, action_mode = self._draw_settings(probe), probe.action_mode or capabilities.action_mode
        prelude = (IDLE_STEP,) * probe.idle_step_count
        start = StartAgent(
            settings, capabilities.records_writes, self.client.is_python and action_mode == "own"
        )
        no_planning = {"planning_updates": 0} if "planning_updates" in capabilities.per_call else {}
        setup: list[Request] = [start, *self.create_bulk_requests(prelude, no_planning)]
        requests = list(_create_requests(probe, capabilities, action_mode, locates_writes))
        replies, error = self.client.send_requests([*setup, *requests])
        if replies and is_unsupported(replies[0]):
            raise ExcludedCheck("the candidate does not support these hyperparameters")
        initial_q: Table | None = None
        events: list[Learned | Acted] = []
        request: Request = start
        lacks_act = False
        try:
            if len(replies) >= len(setup):
                initial_q = read_finite_table(replies[len(setup) - 1].get("q"), settings.shape)
            reader = _ReplyReader(settings, capabilities, initial_q, events)
            for request, reply in zip(requests, replies[len(setup) :], strict=False):
                if not is_unsupported(reply):
                    events.append(
                        reader.read_action(request, reply)
                        if isinstance(request, Act)
                        else reader.read_step(request, reply)
                    )
                elif isinstance(request, Act):
                    lacks_act = True
                else:
                    raise ExcludedCheck("the candidate does not support learn")
            request = [*setup, *requests, start][len(replies)]
        except InputError as invalid_reply:
            error = create_protocol_error(str(invalid_reply), request)
            if (
                self.factory.spec.has_placeholders
                and settings.planning_updates
                and isinstance(invalid_reply, NonFiniteError)
            ):
                error = CandidateError(
                    create_finding("DQP.9", f"{invalid_reply}. A negative τ has no square root.")
                )
        run = Run(settings, initial_q, tuple(events), prelude)
        history = run.history
        if error is not None and isinstance(request, Learn):
            history += probe.history[len(history) : len(history) + 1]
        located_writes = (
            LocatedWrites.from_json(replies[-1]["trace"])
            if locates_writes and replies and "trace" in replies[-1]
            else None
        )
        failed_in_act = error is not None and isinstance(request, Act)
        config = create_replay_config(probe, capabilities)
        return ProbeResult(run, config, probe, error, history, failed_in_act, lacks_act, located_writes)


def create_replay_config(probe: Probe, capabilities: Capabilities) -> ReplayConfig:
    config = ReplayConfig(rounding=capabilities.rounding, is_exact=probe.is_exact)
    if capabilities.records_writes:
        return attrs.evolve(config, uses_writes=True, max_branches=1000, stops_if_incomplete=True)
    return config


def _create_requests(
    probe: Probe, capabilities: Capabilities, action_mode: ActionMode, locates_writes: bool
) -> Iterator[Act | Learn]:
    values = {name: getattr(probe.settings, name) for name in capabilities.per_call}
    for number, event in enumerate(probe.events, 1):
        if isinstance(event, int):
            yield Act(event, values)
        elif isinstance(event, HyperparameterChange):
            is_refused = (event.name, event.value) == ("epsilon", 0.0) in capabilities.refused_values
            values = values | {event.name: NEAR_ZERO if is_refused else event.value}
        else:
            if action_mode != "silent":
                yield Act(event.state, values)
            n_actions = probe.settings.n_actions if probe.ranks_actions and action_mode == "own" else 0
            rewards = [
                event.reward * (1 + (action + event.state + 1) % n_actions) for action in range(n_actions)
            ]
            is_last = number == len(probe.events)
            yield Learn(
                event,
                values,
                action_mode == "own",
                locates_writes and is_last,
                rewards,
                probe.is_truncated and is_last,
            )


@attrs.frozen
class _ReplyReader:
    """Turns the replies of one run into events. Each method raises `InputError` for an invalid reply."""

    settings: Settings
    capabilities: Capabilities
    initial_q: Table | None
    earlier_events: Sequence[Learned | Acted]

    def read_action(self, request: Act, reply: Message) -> Acted:
        epsilon = request.hyperparameters.get("epsilon", self.settings.epsilon)
        # An agent that chooses its next action inside its step may do so before or after it learns.
        is_ambiguous = self.capabilities.action_source != "given" and self._has_best_action_changed(
            request.state
        )
        if is_ambiguous or self.capabilities.is_unknown("epsilon") or reply.get("is_epsilon_uncertain"):
            epsilon = None
        return Acted(
            request.state,
            read_action(reply, self.settings.n_actions),
            0.0 if epsilon == NEAR_ZERO else epsilon,
        )

    def read_step(self, request: Learn, reply: Message) -> Learned:
        step = request.step
        if request.uses_own_action and isinstance(acted := self.earlier_events[-1], Acted):
            reward = request.action_rewards[acted.action] if request.action_rewards else step.reward
            step = Transition(step.state, acted.action, reward, step.next_state, step.terminal)
        # An agent that is never told of an ending knows that a terminal state is worth 0 only if Q starts at 0.
        if step.terminal and self.capabilities.terminal_signal == "none" and np.any(self.initial_q):
            step = Transition(step.state, step.action, step.reward, step.next_state)
        q, k = (
            read_finite_table(reply.get("q"), self.settings.shape),
            request.hyperparameters.get("planning_updates"),
        )
        return Learned(
            step, q, writes=writes_in(reply, self.settings), planning_updates=None if k is None else int(k)
        )

    def _has_best_action_changed(self, state: int) -> bool:
        events = self.earlier_events
        if not events or not isinstance(last := events[-1], Learned) or last.q is None:
            return False
        tables = (event.q for event in islice(reversed(events), 1, None) if isinstance(event, Learned))
        previous = next(tables, self.initial_q)
        return previous is not None and list_best_actions(previous[state]) != list_best_actions(last.q[state])


def list_best_actions(row: Table) -> list[int]:
    values = row.tolist()
    bound = max(values) - compute_tolerance(max(map(abs, values)))
    return [action for action, value in enumerate(values) if value >= bound]
