"""Finds what each parameter of a user's function means: by its usual names first, and otherwise by position."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, get_args

import attrs

from mbrl_ref.formats.protocol import STEP
from mbrl_ref.oracle.binding.interfaces import (
    ACT_METHOD,
    INTERFACES,
    LEARN_METHOD,
    MODEL_METHODS,
    USUAL,
    Interface,
)
from mbrl_ref.oracle.binding.names import find_meaning, find_neutral_value, normalize_name
from mbrl_ref.oracle.binding.stubs import MissingName
from mbrl_ref.oracle.errors import BindingError
from mbrl_ref.oracle.options import Algorithm
from mbrl_ref.oracle.reporting.formatting import SHORT_NAMES
from mbrl_ref.signatures import get_optional_signature, get_signature


@attrs.frozen
class Call:
    """How to call one function, given a value for each meaning."""

    positional: Sequence[str]
    keywords: Mapping[str, str]
    constants: Mapping[str, object]
    defaults: Mapping[str, object] = attrs.Factory(dict)
    """The function's own default for each meaning that has one."""
    schedules: Collection[str] = ()
    """The constants that only switch a schedule off, in place of a default."""
    overrides: Mapping[str, object] = attrs.Factory(dict)
    """Values that take precedence over those of a call."""

    def keep_defaults(self, meanings: Collection[str]) -> Call:
        """Return the call that leaves these meanings at their defaults, and schedules too unless ε or α is set."""
        kept = self.schedules if "epsilon" in meanings and "alpha" in meanings else ()
        constants = {name: value for name, value in self.constants.items() if name not in kept}
        overrides = {meaning: value for meaning, value in self.defaults.items() if meaning in meanings}
        return attrs.evolve(self, constants=constants, overrides=overrides)

    def with_constant(self, name: str, value: object) -> Call:
        return attrs.evolve(self, constants={**self.constants, name: value})

    @property
    def meanings(self) -> set[str]:
        return {*self.positional, *self.keywords.values()}

    def __call__(self, function: Callable[..., Any], values: Mapping[str, object]) -> Any:
        values = {**values, **self.overrides} if self.overrides else values
        named = {name: values[meaning] for name, meaning in self.keywords.items()}
        return function(*[values[meaning] for meaning in self.positional], **named, **self.constants)

    def __str__(self) -> str:
        return ", ".join(
            SHORT_NAMES.get(meaning, meaning) for meaning in (*self.positional, *self.keywords.values())
        )


def bind_parameters(
    function: Callable[..., object],
    offered: Collection[str],
    order: Sequence[str],
    interface: Interface,
    required: Collection[str] = (),
) -> Call:
    """Raises `BindingError` unless there is just one sensible way to pass what is `required`."""
    parameters, variadics = _list_parameters(function)
    meanings = _match_names(parameters, offered, interface)
    constants = {
        parameter.name: value
        for parameter in parameters
        if (value := _find_constant(parameter, interface)) is not None
    }
    unknown = [
        parameter.name
        for parameter in parameters
        if parameter.name not in meanings | constants and parameter.default is parameter.empty
    ]
    names = [parameter.name for parameter in parameters]
    unassigned = [meaning for meaning in order if meaning not in meanings.values()]
    in_order = all(
        meanings.get(name, conventional) == conventional
        for name, conventional in zip(names, order, strict=False)
    )
    if in_order and all(name in names[: len(order)] for name in unknown):
        meanings |= {name: order[names.index(name)] for name in unknown}
    elif len(unknown) == len(unassigned) == 1:
        meanings[unknown[0]] = unassigned[0]
    function_name = getattr(function, "__name__", "the function")
    for name in (name for name in unknown if name not in meanings):
        reason = f"It is not clear what the parameter {name} of {function_name} means."
        if interface is not USUAL or not set(required) <= set(meanings.values()):
            raise BindingError(reason)
        constants[name] = MissingName(reason)  # It may only be stored.
    for meaning in meanings.values():
        if len(duplicates := [name for name in meanings if meanings[name] == meaning]) > 1:
            raise BindingError(f"Both {' and '.join(duplicates)} of {function_name} could be {meaning}.")
    positional_names = [
        parameter.name
        for parameter in parameters
        if parameter.kind is parameter.POSITIONAL_ONLY and parameter.name in meanings
    ]
    if "*" in variadics and not ("**" in variadics and interface.table == ("q",) and not required):
        positional_names = [
            parameter.name
            for parameter in parameters
            if parameter.kind is not parameter.KEYWORD_ONLY and parameter.name in meanings
        ]
        rest = [meaning for meaning in order if meaning not in meanings.values()]
    else:
        rest = []
    optional = {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.default is not parameter.empty
    }
    defaults = {meanings[name]: default for name, default in optional.items() if name in meanings}
    is_declared = interface not in INTERFACES
    schedules = [
        name for name in constants if name in optional and not (is_declared and name in interface.constants)
    ]
    positional = [*(meanings.pop(name) for name in positional_names), *rest]
    call = Call(
        positional,
        {name: meanings[name] for name in names if name in meanings},
        constants,
        defaults,
        schedules,
    )
    for meaning in required:
        if meaning not in call.meanings:
            raise BindingError(f"No parameter of {function_name} stands for {meaning}.")
    return call


def list_constructor_calls(call: Call) -> list[Call]:
    """Return `call`, and its variant in which `states` and `actions` are counts and not lists."""
    counts = {"states": "n_states", "actions": "n_actions"}
    keywords = {name: counts.get(meaning, meaning) for name, meaning in call.keywords.items()}
    return [call, *[attrs.evolve(call, keywords=keywords)] * (keywords != call.keywords)]


def takes_any_keyword(function: Callable[..., object]) -> bool:
    return "**" in _list_parameters(function)[1]


def _list_parameters(function: Callable[..., object]) -> tuple[list[inspect.Parameter], set[str]]:
    """The named ones, with those of the base class to which a constructor hands on, and any of * and **."""
    signature = get_optional_signature(function)
    if signature is None:
        return [], {"*", "**"}
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    named = [parameter for parameter in signature.parameters.values() if parameter.kind not in stars]
    variadics = {
        stars[parameter.kind] for parameter in signature.parameters.values() if parameter.kind in stars
    }
    owners = [cls for cls in getattr(function, "__mro__", ())[:-1] if "__init__" in vars(cls)]
    if "**" in variadics and len(owners) > 1:
        inherited, variadics = _list_parameters(owners[1])
        named += [parameter for parameter in inherited if parameter.name not in signature.parameters]
    return named, variadics


def _match_names(
    parameters: Sequence[inspect.Parameter], offered: Collection[str], interface: Interface
) -> dict[str, str]:
    meanings: dict[str, str] = {}
    for index, parameter in enumerate(parameters):
        meaning = interface.parameters.get(parameter.name) or find_meaning(parameter.name, offered)
        if parameter.name == "k" and (
            isinstance(parameter.default, float) or "n" in (other.name for other in parameters)
        ):
            meaning = "kappa"
        elif parameter.name == "s1" and index == 0:
            meaning = "state"
        elif (parameter.name in ("n", "k") and "state" in offered and index < 4) or isinstance(
            parameter.default, bool
        ) > (meaning in ("terminal", "truncated")):
            continue
        optional_extra = meaning in ("rng", "env", "config") and parameter.default is not parameter.empty
        # A default that is none of the oracle's names selects one of the user's own algorithms.
        optional_extra |= meaning == "algorithm" and parameter.default not in (
            parameter.empty,
            None,
            *get_args(Algorithm),
        )
        if meaning is not None and meaning in offered and not optional_extra:
            meanings[parameter.name] = meaning
    return meanings


def _find_constant(parameter: inspect.Parameter, interface: Interface) -> object:
    """A value that turns an extra off, such as a schedule for ε, which the lectures do not have."""
    return interface.constants.get(parameter.name, find_neutral_value(parameter.name, parameter.default))


def find_conventional_methods(cls: type) -> tuple[list[str], list[str]]:
    """The public methods that could learn from a step, and those that could choose an action."""
    learning, acting = [], []
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        parameters = list(get_signature(method).parameters.values())[1:]
        named = {find_meaning(parameter.name, STEP) for parameter in parameters} - {None}
        if name.startswith("_") or name in MODEL_METHODS:
            continue
        if len(parameters) >= 4 and (named or LEARN_METHOD.fullmatch(normalize_name(name))):
            learning.append(name)
        elif (
            ACT_METHOD.fullmatch(normalize_name(name))
            and 1 <= sum(parameter.default is parameter.empty for parameter in parameters) <= 2
        ):
            acting.append(name)
    return learning, acting


def find_attribute(owner: object, names: Sequence[str], *, methods: bool = True) -> str:
    """The first of the names that it has as a method, or else as any attribute. Empty if there is none."""
    return next(
        (name for name in names if hasattr(owner, name) and (callable(getattr(owner, name)) or not methods)),
        "",
    )
