"""Binds hyperparameters to the variables of an agent that has no parameters for them."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import attrs
import numpy as np

from mbrl_ref.oracle.binding.adapter import TRIAL_VALUES, AgentAdapter, Binding
from mbrl_ref.oracle.binding.names import find_meaning, find_neutral_value, normalize_name
from mbrl_ref.oracle.binding.variables import Variable, list_variables

LARGE_REWARD = 1e9
"""Beside it, initial values and bonuses are negligible."""
CHAIN = ((0, 0, 0.0, 1, False), (1, 0, LARGE_REWARD, 2, True))
IDLE_STEP = (3, 0, 0.0, 2, True)
CONTRASTS = {
    "planning_updates": (1, 100, 3),
    "alpha": (1e-9, 0.5, 1000),
    "gamma": (0.0, 0.9, 1000),
    "theta": (1e15, 1e-9, 1000),
    "kappa": (0.0, 1e18, 1000),
    "epsilon": (0.0, 1.0, 5),
}
"""Two values, and the factor by which the measurements at those values differ if a variable has an effect."""


def bind_variables(binding: Binding) -> Binding:
    """Return `binding` with the variables that have conventional names, and that are seen to take effect."""
    agent, unsupported = binding.start_trial().agent, binding.list_unsupported()
    variables = list(list_variables(agent, binding.build))
    declared_values = {}
    for meaning in (meaning for meaning in CONTRASTS if meaning in unsupported):
        groups = _group_variables(variables, meaning)
        for group in groups:
            bound = attrs.evolve(binding, variables={**binding.variables, meaning: group})
            with suppress(Exception):  # A variable with a misleading name may break the agent.
                if has_effect(bound, meaning):
                    binding = bound
                    break
        else:
            if len(values := {group[0].value for group in groups if len(group[0].path[-1]) > 1}) == 1:
                declared_values[meaning] = values.pop()
    return attrs.evolve(binding, declared_values=declared_values)


def bind_schedules(binding: Binding) -> Binding:
    """Return `binding` with the attributes by which ε or α may decay, so that they are held constant."""
    variables = [
        variable for variable in list_variables(binding.start_trial().agent, None) if variable.root is None
    ]
    copies = {
        meaning: [
            variable
            for variable in variables
            if find_meaning(variable.path[-1], [meaning]) and variable.value == TRIAL_VALUES[meaning]
        ]
        for meaning in {"alpha", "epsilon"} & binding.constructor.meanings
    }
    neutral_values = [
        (variable, value)
        for variable in variables
        if (value := find_neutral_value(variable.path[-1], variable.value)) not in (None, variable.value)
    ]
    binding = attrs.evolve(binding, variables={**copies, **binding.variables}, neutral_values=neutral_values)
    return attrs.evolve(binding, inverts_epsilon=_is_greedy_probability(binding))


def _is_greedy_probability(binding: Binding) -> bool:
    """Return whether the agent's own ε is high and constant, and it explores the less the higher that is."""
    variables = binding.variables.get("epsilon", ())
    is_parameter = "epsilon" in binding.constructor.meanings
    value = (
        binding.constructor.defaults.get("epsilon")
        if is_parameter
        else variables[0].value
        if variables
        else None
    )
    if not isinstance(value, float) or not 0.5 < value < 1 or binding.act is None or binding.neutral_values:
        return False
    return _measure(binding, "epsilon", 0.0, 0) > _measure(binding, "epsilon", 1.0, 0)


def propagates_reward(binding: Binding) -> bool:
    """Return whether planning carries a reward back to a pair that is not taken again."""
    adapter = binding.start_trial(planning_updates=20)
    return bool(_measure_change(adapter, [*CHAIN, *[IDLE_STEP] * 60])[0].max() > LARGE_REWARD * 1e-6)


def _group_variables(variables: Sequence[Variable], meaning: str) -> list[list[Variable]]:
    """Variables with one value may be copies, so they are set together. A name such as `n` may mean anything."""
    groups: dict[tuple[str, float], list[Variable]] = {}
    for variable in variables:
        name = normalize_name(variable.path[-1])
        if find_meaning(name, [meaning]) or (name, meaning) in (("k", "kappa"), ("e", "epsilon")):
            groups.setdefault((name * (len(name) == 1), variable.value), []).append(variable)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def has_effect(binding: Binding, meaning: str) -> bool:
    *values, factor = CONTRASTS[meaning]
    low, high = sorted(max(_measure(binding, meaning, value, seed) for seed in range(3)) for value in values)
    return high > factor * max(low, 1.0)


def _measure(binding: Binding, meaning: str, value: float, seed: int) -> float:
    adapter = binding.start_trial(**{meaning: value, "seed": seed})
    if meaning == "planning_updates":
        return _count_calls(adapter)
    change = _measure_change(adapter, [*CHAIN * (1 if meaning == "theta" else 2), IDLE_STEP, IDLE_STEP])
    if meaning == "epsilon":
        return _count_exploring_actions(adapter)
    return float(change.max() if meaning in ("alpha", "kappa") else change[0].max())


def _count_exploring_actions(adapter: AgentAdapter) -> int:
    """Each action in state 1 is a step, as a training loop needs. Only the best action is rewarded."""
    best, actions = adapter.q[1].argmax(), list[Any]()
    for _ in range(60):
        actions.append(adapter.act(1))
        adapter.learn(1, int(actions[-1]), LARGE_REWARD * (actions[-1] == best), 2, True)
    return len(actions) - max(map(actions.count, actions))


def _measure_change(
    adapter: AgentAdapter, steps: Sequence[tuple[int, int, float, int, bool]]
) -> np.ndarray[tuple[int, ...]]:
    initial_q = adapter.q
    adapter.learn_all(steps)
    return np.abs(adapter.q - initial_q)


def _count_calls(adapter: AgentAdapter) -> int:
    """Each backup of a self-loop leaves an error, so a queue does not become empty."""
    events: list[None] = []
    previous_profiler = sys.getprofile()
    sys.setprofile(lambda *_: events.append(None))
    try:
        adapter.learn_all([(0, 0, LARGE_REWARD, 0, False)] * 2)
    finally:
        sys.setprofile(previous_profiler)
    return len(events)
