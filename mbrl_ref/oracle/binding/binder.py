"""Chooses the interface of a user's agent, and binds its methods."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import attrs

from mbrl_ref.formats.protocol import STEP
from mbrl_ref.formats.trace import settings_of
from mbrl_ref.oracle.binding import trials
from mbrl_ref.oracle.binding.adapter import Binding, Method
from mbrl_ref.oracle.binding.advice import suggest_adapter
from mbrl_ref.oracle.binding.encodings import bind_sizes, list_encodings
from mbrl_ref.oracle.binding.hyperparameters import bind_schedules, bind_variables
from mbrl_ref.oracle.binding.installation import describe_installation_error
from mbrl_ref.oracle.binding.interfaces import ADAPTER, INTERFACES, USUAL, Interface
from mbrl_ref.oracle.binding.loop_binder import bind_loop, has_loop
from mbrl_ref.oracle.binding.parameters import (
    bind_parameters,
    find_attribute,
    find_conventional_methods,
    list_constructor_calls,
    takes_any_keyword,
)
from mbrl_ref.oracle.binding.tables import Encoding
from mbrl_ref.oracle.errors import BindingError, MissingDependencyError
from mbrl_ref.signatures import get_optional_signature

EXTRA_MEANINGS = (
    "seed",
    "other_seed",
    "rng",
    "env",
    "states",
    "actions",
    "one",
    "grid_shape",
    "config",
    "algorithm",
    "version",
)


def bind_candidate(build: Callable[..., object], algorithm: str) -> Binding:
    """Return the binding of the first interface that fits.

    Args:
        build: A class, or a function that returns an agent.
        algorithm: What the agent implements, which determines its hyperparameters.

    Raises:
        BindingError: No interface fits unambiguously. Its advice is an adapter to fill in.
    """
    declared = getattr(build, "mbrl_interface", None)
    if not declared and not isinstance(build, type) and has_loop(build):
        return bind_loop(build, algorithm)
    for interface in [declared] if declared else find_interfaces(build) or [ADAPTER]:
        try:
            return _bind_interface(interface, build, algorithm)
        except BindingError as error:
            reason = error.reason
    if not declared and has_loop(build):
        with suppress(BindingError):
            return bind_loop(build, algorithm)
    raise BindingError(reason, suggest_adapter(build, algorithm))


def find_interfaces(build: object) -> list[Interface]:
    """Return the interfaces whose methods a class has. What a function returns is unknown until it is called."""
    if not isinstance(build, type):
        return [ADAPTER, USUAL]
    matching = [
        interface
        for interface in INTERFACES
        if find_attribute(build, interface.learn or interface.step)
        and (not interface.start or find_attribute(build, interface.start))
    ]
    return [*matching, *[USUAL] * bool(find_conventional_methods(build)[0])]


def find_bonus_flags(build: Callable[..., object]) -> list[str]:
    """Return the parameters such as `plus=False`, by which one class implements both Dyna-Q and Dyna-Q+."""
    signature = get_optional_signature(build)
    return [
        parameter.name
        for parameter in (signature.parameters.values() if signature else ())
        if parameter.default is False and re.search("plus|bonus", parameter.name.lower())
    ]


def _bind_interface(interface: Interface, build: Callable[..., object], algorithm: str) -> Binding:
    settings = settings_of(algorithm)
    order = () if interface.configure else interface.settings_order
    constructor = bind_parameters(build, (*settings, *EXTRA_MEANINGS), order, interface)
    if takes_any_keyword(build) and interface is ADAPTER:
        remaining = {name: name for name in (*settings, "seed") if name not in constructor.meanings}
        constructor = attrs.evolve(constructor, keywords={**constructor.keywords, **remaining})
    if algorithm == "dyna-q-plus":
        flags = dict.fromkeys(find_bonus_flags(build), True)
        constructor = attrs.evolve(constructor, constants={**constructor.constants, **flags})
    try:
        binding = Binding(build, interface, algorithm, constructor)
        binding = _bind_conventional_class(binding) if interface is USUAL else _bind_methods(binding)
        if interface is USUAL:
            binding = trials.bind_planning(
                binding, partial(_bind_method, binding, binding.start_trial().agent)
            )
        binding = bind_variables(binding) if binding.list_unsupported() else binding
        return bind_schedules(binding) if interface is USUAL else binding
    except BindingError, MissingDependencyError:
        raise
    except Exception as error:
        if describe_installation_error(error) is not None:
            raise
        if interface is not USUAL and constructor.meanings.isdisjoint(("env", "rng", "states", "actions")):
            raise  # It was called as its course calls it, so the crash is its fault.
        raise BindingError(
            f"Called by conventional names, the agent raised {type(error).__name__}: {error}"
        ) from None


def _bind_conventional_class(binding: Binding) -> Binding:
    """Prefer the encoding under which a step changes its own entry of Q. A faulty agent may have none."""
    bindings, errors = [], []
    for encoded in _list_variants(binding):
        try:
            bindings.append(bind_sizes(_bind_methods(encoded)))
        except Exception as error:
            errors.append(error)
            continue
        if trials.writes_own_entry(bindings[-1]):
            return bindings[-1]
    if not bindings:
        raise errors[0]
    if bindings[0].encoding != Encoding() or any(bindings[0].fixed_shape):
        raise BindingError(f"It is not clear how states and actions index {bindings[0].table_attribute}.")
    return bindings[0]


def _list_variants(binding: Binding) -> Iterator[Binding]:
    for constructor in list_constructor_calls(binding.constructor):
        variant = attrs.evolve(binding, constructor=constructor)
        try:
            yield from list_encodings(variant)
        except Exception:
            yield variant  # Binding it raises the same exception, which the caller keeps.


def _bind_method(
    binding: Binding, agent: object, name: str, order: Sequence[str], required: Sequence[str]
) -> Method:
    step_meanings = (*STEP, "truncated") if "reward" in order else ()
    extras = ("actions", "env") if binding.interface is USUAL else ()
    offered = (*order, *step_meanings, *settings_of(binding.algorithm)[2:], *extras)
    return name, bind_parameters(getattr(agent, name), offered, order, binding.interface, required)


def _bind_methods(binding: Binding) -> Binding:
    interface, agent = binding.interface, binding.start_trial().agent
    bind_method = partial(_bind_method, binding, agent)
    if interface.table and not any(hasattr(agent, name) for name in interface.table):
        raise BindingError(f"{type(agent).__name__} has no table {interface.table[0]}.")
    if name := find_attribute(agent, interface.act or interface.start):
        binding = attrs.evolve(binding, act=bind_method(name, ["state"], ["state"]))
    if interface.step and find_attribute(agent, interface.step):
        binding = _bind_step_methods(binding, agent, bind_method)
    else:
        binding = attrs.evolve(binding, learn=_bind_learn_methods(interface, agent, bind_method))
    if interface is USUAL:
        binding = trials.bind_act(binding, bind_method)
        binding = attrs.evolve(binding, learn=trials.find_step_methods(binding, bind_method))
    if name := binding.table_attribute or find_attribute(agent, interface.table, methods=False):
        return attrs.evolve(binding, table_attribute=name)
    return trials.bind_table(binding)


def _bind_step_methods(binding: Binding, agent: object, bind_method: trials.MethodBinder) -> Binding:
    """Bind an agent whose `step` takes the reward and the next state, and returns the next action."""
    interface, offered = binding.interface, ("reward", "next_state", "terminal")
    step_name, end_name = find_attribute(agent, interface.step), find_attribute(agent, interface.end)
    step_interface = attrs.evolve(interface, parameters={"state": "next_state", "observation": "next_state"})
    call = bind_parameters(
        getattr(agent, step_name), offered, interface.step_order, step_interface, offered[:2]
    )
    end = bind_method(end_name, ["reward"], ["reward"]) if end_name else None
    adapter = binding.start_trial()
    adapter.act(0)
    state_name, action_name = (
        find_attribute(adapter.agent, names, methods=False)
        for names in (interface.last_state, interface.last_action)
    )
    last_pair = (state_name, action_name) if state_name and action_name else None
    return attrs.evolve(binding, learn=[(step_name, call)], end=end, last_pair_attributes=last_pair)


def _bind_learn_methods(
    interface: Interface, agent: object, bind_method: trials.MethodBinder
) -> list[Method]:
    methods, reason = [], f"{type(agent).__name__} has no method that learns from one step."
    for name in find_conventional_methods(type(agent))[0] if interface is USUAL else interface.learn:
        try:
            if callable(getattr(agent, name, None)):
                methods.append(bind_method(name, interface.step_order, STEP[:4]))
        except BindingError as error:
            reason = error.reason
    if not methods:
        raise BindingError(reason)
    return methods if interface is USUAL else methods[:1]
