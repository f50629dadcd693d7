"""Adapts a probe to an agent's capabilities."""

from typing import Any

import attrs

from mbrl_ref.oracle.binding.capabilities import NEAR_ZERO, Capabilities
from mbrl_ref.oracle.replay.probes import HyperparameterChange, Probe, ProbeEvent
from mbrl_ref.tables.transition import Transition


def fit_probe(probe: Probe, capabilities: Capabilities) -> Probe | None:
    """Return `probe` with the hyperparameters and steps that the agent supports, or None if that is impossible."""
    changes: dict[str, Any] = {
        name: abs(value - NEAR_ZERO)
        for name, value in capabilities.refused_values
        if getattr(probe.settings, name) == value
    }
    changes |= capabilities.fixed_values
    n_states, n_actions = capabilities.fixed_shape
    if n_states or n_actions:
        shape = n_states or probe.settings.n_states, n_actions or probe.settings.n_actions
        if (renumbered := _renumber_events(probe, *shape)) is None:
            return None
        probe, changes = renumbered, changes | {"n_states": shape[0], "n_actions": shape[1]}
    if any(
        isinstance(event, HyperparameterChange) and event.name not in capabilities.per_call
        for event in probe.events
    ):
        return None
    if probe.idle_step_count and (not capabilities.starts_at_zero or capabilities.action_source == "loop"):
        return None
    if capabilities.action_source == "loop":
        # It chooses the actions, so only the state can determine an outcome.
        outcomes = {(step.state, step.next_state) for step in probe.history}
        if capabilities.is_deterministic_only and len(outcomes) > len(dict(outcomes)):
            return None
        if capabilities.is_deterministic_only:
            steps = (
                Transition(step.state, 0, step.reward, step.next_state, step.terminal)
                for step in probe.history
            )
            probe = attrs.evolve(probe, events=tuple(steps))
        probe = attrs.evolve(probe, events=probe.history or probe.events[:1])
    # A loop need not tell its agent in which state an episode ended.
    if capabilities.terminal_signal == "without-state" or capabilities.action_source == "loop":
        probe = _merge_terminal_states(probe)
    is_exact = probe.is_exact and not changes.keys() - {"n_states", "n_actions", "epsilon"}
    probe = attrs.evolve(probe.with_settings(**changes), is_exact=is_exact)
    return _make_deterministic(probe) if capabilities.is_deterministic_only else probe


def _renumber_events(probe: Probe, n_states: int, n_actions: int) -> Probe | None:
    """Return `probe` with indexes below these sizes, or None if it has too many states."""
    states = {event for event in probe.events if isinstance(event, int)}
    states |= {state for step in probe.history for state in (step.state, step.next_state)}
    states |= {0} if probe.idle_step_count else set()
    if len(states) > n_states:
        return None
    is_too_high = max(states) >= n_states
    indexes = {state: index if is_too_high else state for index, state in enumerate(sorted(states))}

    def renumber(event: ProbeEvent) -> ProbeEvent:
        if not isinstance(event, Transition):
            return indexes[event] if isinstance(event, int) else event
        state, action, reward, next_state, terminal = event.astuple()
        return Transition(indexes[state], action % n_actions, reward, indexes[next_state], terminal)

    return attrs.evolve(probe, events=tuple(map(renumber, probe.events)))


def _merge_terminal_states(probe: Probe) -> Probe:
    terminal_state = next((step.next_state for step in probe.history if step.terminal), 0)
    events = (
        Transition(event.state, event.action, event.reward, terminal_state, True)
        if isinstance(event, Transition) and event.terminal
        else event
        for event in probe.events
    )
    return attrs.evolve(probe, events=tuple(events))


def _make_deterministic(probe: Probe) -> Probe | None:
    """Return `probe` with each pair's first reward throughout, or None if a pair has two successors."""
    first_steps = {(0, 0): Transition(0, 0, 0.0, 0)} if probe.idle_step_count else {}
    if any(
        first_steps.setdefault((step.state, step.action), step).next_state != step.next_state
        for step in probe.history
    ):
        return None
    events = (
        first_steps[event.state, event.action] if isinstance(event, Transition) else event
        for event in probe.events
    )
    return attrs.evolve(probe, events=tuple(events))
