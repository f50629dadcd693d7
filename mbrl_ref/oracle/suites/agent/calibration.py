"""Finds an agent's limits before it is checked."""

import attrs
import numpy as np

from mbrl_ref.oracle.binding.capabilities import Capabilities
from mbrl_ref.oracle.errors import CandidateError
from mbrl_ref.oracle.suites.agent.inference import HyperparameterInference
from mbrl_ref.oracle.suites.agent.runner import AgentRunner
from mbrl_ref.tables.transition import Transition

EDGE_VALUES = (
    ("epsilon", 0.0), ("epsilon", 1.0), ("alpha", 1.0), ("gamma", 0.0), ("gamma", 1.0), ("theta", 0.0), ("kappa", 0.0),
)  # fmt: skip
"""Values that a constructor with validation may refuse."""
REFUSAL_EXCEPTIONS = ("AssertionError", "ValueError")
MAX_ENUMERATED_FIXED_K = 2


def calibrate_candidate(
    runner: AgentRunner, capabilities: Capabilities
) -> tuple[Capabilities, CandidateError | None]:
    """Return `capabilities` with the agent's fixed shape, refused values and hard-coded hyperparameters.

    Returns:
        What was found, and the agent's failure if that kept a hyperparameter from being inferred.

    Raises:
        UndecidedCheck: The value of an unsupported hyperparameter could not be inferred.
    """
    if not runner.client.is_python:
        return capabilities, None
    if not runner.client.owns_loop:
        if (course_shape := _find_fixed_shape(runner, capabilities)) is not None:
            capabilities = attrs.evolve(capabilities, fixed_shape=course_shape)
        factory = runner.factory
        [probe] = runner.fit_probes(
            [factory.create_probe(None, 1, 0, **dict.fromkeys(factory.extra_settings, 0.01))], capabilities
        )
        if (result := runner.run_probe(probe, capabilities)).error is not None:
            return capabilities, None  # The first check reports this.
        refused_values = [
            (name, value)
            for name, value in EDGE_VALUES
            if getattr(probe.settings, name) is not None
            and (error := runner.run_probe(probe.with_settings(**{name: value}), capabilities).error)
            is not None
            and error.exception_type in REFUSAL_EXCEPTIONS
        ]
        capabilities = attrs.evolve(
            capabilities, starts_at_zero=not np.any(result.run.q), refused_values=refused_values
        )
    try:
        capabilities = HyperparameterInference(runner, capabilities).infer_all()
    except CandidateError as failure:
        return capabilities, failure
    has_large_k = capabilities.fixed_values.get("planning_updates", 0) > MAX_ENUMERATED_FIXED_K
    return attrs.evolve(capabilities, records_writes=has_large_k and not runner.client.owns_loop), None


def _find_fixed_shape(runner: AgentRunner, capabilities: Capabilities) -> tuple[int, int] | None:
    """Return the course's shape if the agent works with no other. Any other hard-coded size is a fault."""

    def supports_shape(n_states: int, n_actions: int) -> bool:
        last_state, last_action = n_states - 1, n_actions - 1
        steps = [Transition(last_state, last_action, 1.0, 0), Transition(0, 0, 2.0, last_state)] * 3
        probe = runner.factory.create_probe(
            None, 2, *steps, *[0] * 40, n_states=n_states, n_actions=n_actions, epsilon=0.9
        )
        result = runner.run_probe(probe, capabilities)
        return result.error is None and any(
            getattr(event, "action", 0) == last_action for event in result.run.events[12:]
        )

    if capabilities.course_shape is None:
        return None
    n_states, n_actions = capabilities.course_shape
    other_shapes = [(n_states + 1, n_actions), (n_states, n_actions + 1), (6, n_actions), (n_states, 2)]
    # Forty random actions miss the last of five once in 3,000 times, so a miss gets a second try.
    is_fixed = any(not supports_shape(*shape) and not supports_shape(*shape) for shape in other_shapes)
    return (
        (n_states, n_actions)
        if is_fixed and not runner.client.has_timed_out and supports_shape(n_states, n_actions)
        else None
    )
