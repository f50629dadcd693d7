"""Proposes how an agent with conventional names represents states and actions, and finds its hard-coded sizes."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import EnumType
from typing import Any

import attrs
import numpy as np

from mbrl_ref.oracle.binding.adapter import Binding
from mbrl_ref.oracle.binding.names import TABLE_NAME, find_meaning, normalize_name
from mbrl_ref.oracle.binding.stubs import Space
from mbrl_ref.oracle.binding.tables import Encoding, list_entries
from mbrl_ref.oracle.errors import BindingError

MIN_STATES = 4


def list_encodings(binding: Binding) -> Iterator[Binding]:
    """Yield `binding` with each encoding that fits a new agent's table, the simplest first."""
    agent = binding.start_trial().agent
    attributes = getattr(agent, "__dict__", {})
    actions = _find_actions(agent)
    name = next((name for name in attributes if TABLE_NAME.fullmatch(normalize_name(name))), "")
    q = attributes.get(name)
    encodings = [Encoding(actions=actions)]
    if isinstance(q, Mapping) and (entries := list(list_entries(q))):
        states, labels = (tuple(dict.fromkeys(entry[axis] for entry in entries)) for axis in (0, 1))
        if len(entries) != len(states) * len(labels):
            raise BindingError(f"The states of {name} do not all have the same actions.")
        form: Any = "index" if states == tuple(range(len(states))) else "keys"
        encodings = [Encoding(form, actions if labels == tuple(range(len(labels))) else labels)]
    elif isinstance(q, Mapping):
        encodings.append(Encoding("coordinates", actions))
    elif isinstance(q, np.ndarray | list):
        forms: Any = ("coordinates", "reversed-coordinates", "index") if np.ndim(q) > 2 else ("index",)
        encodings = [
            Encoding(form, actions, is_action_first) for is_action_first in (False, True) for form in forms
        ]
    if actions is not None:  # The list may only name the actions.
        encodings += [attrs.evolve(encoding, actions=None) for encoding in encodings]
    for encoding in encodings:
        n_actions = encoding.actions and len(encoding.actions)
        yield attrs.evolve(
            binding,
            encoding=encoding,
            table_attribute=name if _is_table(q) else "",
            fixed_shape=(None, n_actions or None),
        )


def bind_sizes(binding: Binding) -> Binding:
    """Return `binding` with the sizes of Q that do not follow those given to the constructor.

    Raises:
        BindingError: The table is too small for the probes.
    """
    shapes = [_measure_shape(binding, size + 6, size + 4) for size in (0, 1)]
    n_states, n_actions = (first if first == second else None for first, second in zip(*shapes, strict=True))
    if n_states is not None and n_states < MIN_STATES:
        raise BindingError(f"{binding.table_attribute} has {n_states} states; the probes need {MIN_STATES}.")
    return attrs.evolve(binding, fixed_shape=(n_states, binding.fixed_shape[1] or n_actions))


def _measure_shape(binding: Binding, n_states: int, n_actions: int) -> tuple[int, int]:
    adapter = binding.start_trial(n_states=n_states, n_actions=n_actions, epsilon=1.0)
    if not isinstance(q := adapter.get_table(), Mapping):
        return adapter.read_table(q).shape[:2]
    state_count = len({state for state, _, _ in list_entries(q)}) or n_states
    adapter.learn_all([(0, 0, 1.0, 1, False)])
    actions = {action for _, action, _ in list_entries(q)}
    if len(actions) > 1:
        return state_count, len(actions)
    # A sparse table does not show its actions.
    if binding.constructor.meanings.isdisjoint(("n_actions", "actions", "env", "config")) and adapter.can_act:
        return state_count, max(len({adapter.act(2) for _ in range(2000)}), 2)
    return state_count, n_actions


def _is_table(q: object) -> bool:
    return isinstance(q, Mapping) or (isinstance(q, np.ndarray | list) and np.ndim(q) > 1)


def _find_actions(agent: object) -> Sequence[Hashable] | None:
    """Return the agent's own list of actions, unless they are indexes."""
    constructor_globals = getattr(type(agent).__init__, "__globals__", {})
    for namespace in getattr(agent, "__dict__", {}), vars(type(agent)), constructor_globals:
        for name, value in namespace.items():
            if find_meaning(name, ["actions"]) and isinstance(value, list | tuple | dict | EnumType):
                with suppress(TypeError):
                    actions = tuple(dict.fromkeys(value))
                    return (
                        None
                        if isinstance(value, Space) or set(actions) == set(range(len(actions)))
                        else actions
                    )
    return None
