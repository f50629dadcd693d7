"""Binds a function or a class that owns its training loop, and takes its environment as an argument."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np

from mbrl_ref.formats.trace import settings_of
from mbrl_ref.oracle.binding.adapter import Binding
from mbrl_ref.oracle.binding.driven_loop import DrivenLoop
from mbrl_ref.oracle.binding.encodings import bind_sizes
from mbrl_ref.oracle.binding.hyperparameters import CHAIN, LARGE_REWARD, bind_schedules, bind_variables
from mbrl_ref.oracle.binding.installation import describe_installation_error
from mbrl_ref.oracle.binding.interfaces import LOOP, USUAL
from mbrl_ref.oracle.binding.names import TABLE_NAME, find_meaning, normalize_name
from mbrl_ref.oracle.binding.parameters import (
    Call,
    bind_parameters,
    find_conventional_methods,
    list_constructor_calls,
    takes_any_keyword,
)
from mbrl_ref.oracle.binding.statements import walk_code
from mbrl_ref.oracle.errors import BindingError
from mbrl_ref.oracle.instrumentation.scope import is_user_object
from mbrl_ref.signatures import get_optional_signature

LENGTHS = {"episodes": 10_000, "steps": 100_000}
"""More than any probe has."""
EXTRA_MEANINGS = ("seed", "rng", "env", "states", "actions", "one", "grid_shape", "config", *LENGTHS)


@attrs.frozen
class LoopEntry:
    """How to start a loop: build an object of `owner` if there is one, and call `function` with it."""

    function: Callable[..., object]
    call: Call
    owner: type | None = None
    constructor: Call | None = None
    owner_parameter: str = ""

    def __call__(self, **values: Any) -> DrivenLoop:
        return DrivenLoop(
            partial(self._prepare, values), values["n_states"], values["n_actions"], values["seed"]
        )

    def __str__(self) -> str:
        return f"{getattr(self.function, '__qualname__', 'the function')}({self.call})"

    @property
    def user_code(self) -> list[object]:
        return [self.function, self.owner]

    def _prepare(self, values: Mapping[str, Any], env: object) -> Callable[[], object]:
        values, call = {**values, **LENGTHS, "env": env}, self.call
        if self.owner is not None and self.constructor is not None:
            call = call.with_constant(self.owner_parameter, self.constructor(self.owner, values))
        for name in call.constants:
            if TABLE_NAME.fullmatch(normalize_name(name)):
                call = call.with_constant(name, np.zeros((values["n_states"], values["n_actions"])))
        return partial(call, self.function, values)


def has_loop(build: object) -> bool:
    """Return whether `build` looks like a function or a class that steps an environment which it is given."""
    return any(_list_loop_functions(build))


def bind_loop(build: Callable[..., object], algorithm: str) -> Binding:
    """Return the binding of the first entry point that learns on the oracle's environment.

    Raises:
        BindingError: There is none.
    """
    reason = f"{getattr(build, '__name__', 'The function')} has no training loop that takes an environment."
    for entry in _list_entries(build, (*settings_of(algorithm), *EXTRA_MEANINGS)):
        try:
            return _bind_entry(entry, algorithm)
        except BindingError as error:
            reason = error.reason
        except Exception as error:
            if describe_installation_error(error) is not None:
                raise
            reason = f"On the oracle's environment, the training loop raised {type(error).__name__}: {error}"
    raise BindingError(reason)


def _bind_entry(entry: LoopEntry, algorithm: str) -> Binding:
    calls = [entry.call, *filter(None, [entry.constructor])]
    meanings = {meaning for call in calls for meaning in call.meanings} - LENGTHS.keys()
    keywords = {meaning: meaning for meaning in {*meanings, "n_states", "n_actions", "seed", "env"}}
    defaults = {
        meaning: value for call in calls for meaning, value in call.defaults.items() if meaning in meanings
    }
    binding = Binding(
        entry,
        LOOP,
        algorithm,
        Call([], keywords, {}, defaults),
        learn=[("learn", Call(["reward", "next_state", "terminal", "truncated"], {}, {}))],
        act=("act", Call(["state"], {}, {})),
        table_attribute="q",
        is_adapter="n_states" in meanings and "n_actions" in meanings and "seed" in meanings,
    )
    binding = bind_sizes(binding)
    adapter = binding.start_trial()
    adapter.learn_all(CHAIN * 2)
    if np.abs(adapter.q).max() < LARGE_REWARD * 1e-6 and not binding.is_adapter:
        raise BindingError("The training loop does not learn from the rewards of its environment.")
    return bind_schedules(bind_variables(binding))


def _list_entries(build: Callable[..., object], offered: tuple[str, ...]) -> Iterator[LoopEntry]:
    for function in _list_loop_functions(build):
        call = bind_parameters(function, offered, (), USUAL)
        names = _list_parameter_names(function)
        if (name := next((name for name in names if find_meaning(name, ["env"])), None)) is not None:
            call = attrs.evolve(call, keywords={**call.keywords, name: "env"})
        if not isinstance(build, type) and takes_any_keyword(function):
            remaining = {*offered[: -len(EXTRA_MEANINGS)], "seed", "episodes"} - call.meanings
            call = attrs.evolve(
                call, keywords={**call.keywords, **{meaning: meaning for meaning in remaining}}
            )
        parameter = (
            names[0]
            if isinstance(build, type)
            else next((name for name in names if "agent" in name.lower()), "")
        )
        if not parameter:
            yield LoopEntry(function, call)
        for owner in (
            [build] if isinstance(build, type) else _list_agent_classes(function) if parameter else ()
        ):
            for constructor in list_constructor_calls(bind_parameters(owner, offered, (), USUAL)):
                yield LoopEntry(function, call, owner, constructor, parameter)


def _list_loop_functions(build: object) -> Iterator[Callable[..., object]]:
    """A method may leave the step or the reset to another, but not both."""
    takes_env = any(find_meaning(name, ["env"]) for name in _list_parameter_names(build))
    if not isinstance(build, type):
        yield from [build] if takes_env and callable(build) else ()
        return
    methods = dict(inspect.getmembers(build, inspect.isfunction))
    names = {
        name: {used for code in walk_code(method.__code__) for used in code.co_names}
        for name, method in methods.items()
    }
    for name, method in methods.items():
        reachable = names[name].union(*(names[called] for called in names[name] & names.keys()))
        has_env = takes_env or any(
            find_meaning(parameter, ["env"]) for parameter in _list_parameter_names(method)
        )
        if (
            has_env
            and not name.startswith("__")
            and {"step", "reset"} <= reachable
            and {"step", "reset"} & names[name]
        ):
            yield method


def _list_agent_classes(function: Callable[..., object]) -> list[type]:
    """Return the only class beside `function` that learns from steps."""
    values = getattr(function, "__globals__", {}).values()
    classes = [
        value
        for value in values
        if isinstance(value, type) and is_user_object(value) and all(find_conventional_methods(value))
    ]
    return classes if len(classes) == 1 else []


def _list_parameter_names(function: Any) -> list[str]:
    signature = get_optional_signature(function) if callable(function) else None
    return list(signature.parameters) if signature else []
