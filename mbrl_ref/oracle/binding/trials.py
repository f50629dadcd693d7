"""Resolves what names leave open about an agent's interface, by running it on a few steps."""

import dis
import inspect
import operator
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from numbers import Integral
from typing import SupportsIndex, cast

import attrs
import numpy as np

from mbrl_ref.formats.protocol import STEP, Table
from mbrl_ref.oracle.binding.adapter import AgentAdapter, Binding, Method
from mbrl_ref.oracle.binding.hyperparameters import has_effect, propagates_reward
from mbrl_ref.oracle.binding.interfaces import ACT_METHOD, MODEL_METHODS, PLAN_METHODS
from mbrl_ref.oracle.binding.names import TABLE_NAME, find_meaning, normalize_name
from mbrl_ref.oracle.binding.parameters import find_attribute, find_conventional_methods
from mbrl_ref.oracle.binding.statements import walk_code
from mbrl_ref.oracle.binding.stubs import MissingName
from mbrl_ref.oracle.errors import BindingError
from mbrl_ref.signatures import get_signature

MethodBinder = Callable[[str, Sequence[str], Sequence[str]], Method]
"""Binds a method, given its name, the conventional order of its parameters, and those that it must have."""

PLAN_METHOD = re.compile(".*(plan|dyna|replay|sweep|simul|halluc|imagin|indirect).*")


def bind_act(binding: Binding, bind_method: MethodBinder) -> Binding:
    """Bind the one method that chooses actions and explores. Without one, record why acting cannot be checked."""
    cls = type(binding.start_trial().agent)
    names = [name for name in find_conventional_methods(cls)[1] if name not in dict(binding.learn)]
    methods = []
    for name in names:
        with suppress(BindingError):
            methods.append(bind_method(name, ["state"], ["state"]))
    exploring = [
        variant
        for method in methods
        for variant in islice(filter(partial(_explores, binding), _list_variants(cls, method)), 1)
    ]
    # A method that calls another only adds to it, so both are the same policy.
    outermost = [
        method
        for method in exploring
        if not any(
            method[0] in _get_global_names(cls, other[0]) for other in exploring if other is not method
        )
    ]
    if len(outermost) == 1:
        return attrs.evolve(binding, act=outermost[0])
    # A method that reads ε is meant to explore, so it is a fault if it does not.
    users = [
        (name, call)
        for name, call in methods
        if "epsilon" in call.meanings
        or any(find_meaning(used, ["epsilon"]) for used in _get_global_names(cls, name))
    ]
    if len(users) == 1 and _is_plain_policy(binding, users[0]):
        return attrs.evolve(binding, act=users[0])
    similar = [
        name for name in dir(cls) if ACT_METHOD.fullmatch(normalize_name(name)) and not name.startswith("__")
    ]
    reason = f"it is not clear how to call {' or '.join(names or similar)} for an exploring action"
    return attrs.evolve(binding, undriven_act=reason if similar else "")


def _is_plain_policy(binding: Binding, method: Method) -> bool:
    """Return whether all its parameters are known, and it returns an action index. To crash is a fault of its own."""
    if any(isinstance(value, MissingName) for value in method[1].constants.values()):
        return False
    with suppress(Exception):
        return isinstance(attrs.evolve(binding, act=method).start_trial().act(0), Integral)
    return True


def _get_global_names(cls: type, method_name: str) -> set[str]:
    """Return the attributes and globals that a method refers to, in its nested functions too."""
    code = getattr(inspect.unwrap(getattr(cls, method_name)), "__code__", None)
    return {name for nested in walk_code(code) for name in nested.co_names} if code else set()


def _list_variants(cls: type, method: Method) -> Iterator[Method]:
    """Yield `method` as it is, and with each value of a parameter that may switch exploration on."""
    yield method
    name, call = method
    for parameter in get_signature(getattr(cls, name)).parameters.values():
        if isinstance(parameter.default, bool) or isinstance(call.constants.get(parameter.name), MissingName):
            yield from ((name, call.with_constant(parameter.name, value)) for value in (True, False))


def _explores(binding: Binding, method: Method) -> bool:
    """Return whether `method` varies its action in a state with one best action."""
    adapter = attrs.evolve(binding, act=method).start_trial(epsilon=0.5)
    with suppress(Exception):  # A table that is still empty does no harm.
        adapter.learn_all([(0, 0, 9e6, 2, True)])
    with suppress(Exception):  # A helper may take an argument that is not a state.
        first = operator.index(cast(SupportsIndex, adapter.act(0)))
        return any(adapter.act(0) != first for _ in range(2000))
    return False


def writes_own_entry(binding: Binding) -> bool:
    """Return whether a step with a large reward changes its own entry of Q the most."""
    with suppress(Exception):
        adapter = binding.start_trial()
        initial_q, (n_states, n_actions) = (
            adapter.q,
            (adapter.values["n_states"], adapter.values["n_actions"]),
        )
        adapter.learn_all([(n_states - 2, 1 % n_actions, 1e9, 0, False)])
        change = np.abs(adapter.q - initial_q)
        return bool(
            change.shape == (n_states, n_actions) and change[n_states - 2, 1 % n_actions] == change.max() > 0
        )
    return False


def find_step_methods(binding: Binding, bind_method: MethodBinder) -> list[Method]:
    """Return the outermost method that learns, followed by the model and planning methods that it does not call.

    Raises:
        BindingError: Several methods are outermost.
    """
    inner_names = {
        name for method in binding.learn for name in _list_called_functions(binding, [method]) - {method[0]}
    }
    methods = [method for method in binding.learn if method[0] not in inner_names]
    if len(methods) != 1:
        raise BindingError(
            f"Any of {', '.join(name for name, _ in binding.learn)} could be what learns from a step."
        )
    agent = binding.start_trial().agent
    for names, order in (MODEL_METHODS, STEP), (PLAN_METHODS, ["planning_updates"]):
        if (name := find_attribute(agent, names)) and _list_called_functions(binding, methods).isdisjoint(
            names
        ):
            methods.append(bind_method(name, order, STEP[:4] if order is STEP else ()))
    return methods


def bind_table(binding: Binding) -> Binding:
    """Bind Q to the one table with a conventional name, or else to the one that propagates a reward backward.

    Raises:
        BindingError: No attribute, or several, could be Q.
    """
    first, second = (
        dict(_list_tables(_train(binding.start_trial(epsilon=0.1), reward))) for reward in (1.0, 9.0)
    )
    differences = {name: first[name] != second[name] for name in first if name in second}
    for names in (
        [name for name in differences if TABLE_NAME.fullmatch(normalize_name(name))],
        [name for name in differences if differences[name][0].any()],
        [name for name in differences if differences[name].any()],
    ):
        if len({second[name].tobytes() for name in names}) == 1:  # A property may return the same table.
            values = binding.start_trial().values
            is_action_first = first[names[0]].shape == (values["n_actions"], values["n_states"])
            encoding = attrs.evolve(binding.encoding, is_action_first=is_action_first)
            return attrs.evolve(binding, table_attribute=names[0], encoding=encoding)
    raise BindingError("It is not clear which attribute of the agent is its Q table.")


def bind_planning(binding: Binding, bind_method: MethodBinder) -> Binding:
    """Return a binding under which the agent plans K times, or under which no unused method could make it plan.

    Raises:
        BindingError: It does not plan, and the user's training loop may call another method.
    """
    if not propagates_reward(binding):
        cls, called_names = type(binding.start_trial().agent), _list_called_functions(binding, binding.learn)
        unused_names = [
            name
            for name, _ in inspect.getmembers(cls, inspect.isfunction)
            if name not in called_names and not name.startswith("__")
        ]
        for name in filter(PLAN_METHOD.fullmatch, unused_names):
            with suppress(Exception):
                extended = attrs.evolve(
                    binding, learn=[*binding.learn, bind_method(name, ["planning_updates"], ())]
                )
                if propagates_reward(extended):
                    return _bind_repetition(extended)
        for name in unused_names:
            if (
                _get_global_names(cls, name) & dict(binding.learn).keys()
                or PLAN_METHOD.fullmatch(name)
                or _writes_items(cls, name, binding.table_attribute)
            ):
                raise BindingError(
                    f"The agent does not plan when it learns. Its training loop may also call {name}."
                )
    return _bind_repetition(binding)


def _writes_items(cls: type, method_name: str, table_attribute: str) -> bool:
    """Return whether a method refers to the table, and assigns to an item of anything."""
    code = inspect.unwrap(getattr(cls, method_name)).__code__
    return table_attribute in code.co_names and any(
        op.opname == "STORE_SUBSCR" for op in dis.get_instructions(code)
    )


def _bind_repetition(binding: Binding) -> Binding:
    """If the constructor's K has no effect, the training loop calls the planning method K times."""
    name = binding.learn[-1][0]
    if len(binding.learn) == 1 or name in MODEL_METHODS or "planning_updates" in binding.list_unsupported():
        return binding
    return binding if has_effect(binding, "planning_updates") else attrs.evolve(binding, repeated_method=name)


def _list_called_functions(binding: Binding, methods: Sequence[Method]) -> set[str]:
    """Return the names of the functions that run when the agent learns through `methods`."""
    names: set[str] = set()
    adapter, previous_profiler = attrs.evolve(binding, learn=methods).start_trial(), sys.getprofile()
    sys.setprofile(lambda frame, *_: names.add(frame.f_code.co_name))
    try:
        _train(adapter, 1.0)
    finally:
        sys.setprofile(previous_profiler)
    return names


def _train(adapter: AgentAdapter, reward: float) -> AgentAdapter:
    """Run two episodes of two steps, of which the second gives `reward`."""
    adapter.learn_all([(0, 0, 0.0, 1, False), (1, 0, reward, 2, True)] * 2)
    return adapter


def _list_tables(adapter: AgentAdapter) -> Iterator[tuple[str, Table]]:
    for name in dir(adapter.agent):
        with suppress(Exception):  # Most attributes are not tables, and a property may raise anything.
            value = getattr(adapter.agent, name)
            if not name.startswith("__"):
                table = adapter.read_table(value() if name == "q" and callable(value) else value)
                if table.ndim == 2 and (isinstance(value, Mapping) or callable(value) or np.ndim(value) == 2):
                    yield name, table
