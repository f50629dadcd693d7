"""Finds the attributes, module constants and configuration entries that may hold an agent's hyperparameters."""

import inspect
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple, cast

from mbrl_ref.oracle.instrumentation.scope import get_namespace, is_user_object, walk_values
from mbrl_ref.oracle.instrumentation.source_locations import is_library_file


class Variable(NamedTuple):
    """A number that is reached by a path of attributes or keys."""

    root: Any
    """A module's globals or a class. None stands for the agent."""
    path: tuple[str, ...]
    value: float
    """The value that the user's code gave it."""

    def get(self, agent: object) -> Any:
        return get_namespace(self._get_owner(agent)).get(self.path[-1], self.value)

    def set(self, agent: object, value: object) -> None:
        owner = self._get_owner(agent)
        if isinstance(owner, Mapping):
            cast(Any, owner)[self.path[-1]] = value
        elif isinstance(owner, type):
            setattr(owner, self.path[-1], value)
        else:  # A configuration may be a frozen dataclass.
            vars(owner)[self.path[-1]] = value

    def _get_owner(self, agent: object) -> Any:
        owner = agent if self.root is None else self.root
        for name in self.path[:-1]:
            owner = get_namespace(owner)[name]
        return owner


def list_variables(agent: object, build: object) -> Iterator[Variable]:
    """Yield the numbers of `agent`, of its classes, of the modules that define them, and of objects in those."""
    code = [type(agent), *getattr(build, "user_code", [build])]
    classes = [cls for owner in code for cls in getattr(owner, "__mro__", ()) if is_user_object(cls)]
    functions = [*code, *(member for cls in classes for member in vars(cls).values())]
    modules = {
        id(function.__globals__): function.__globals__
        for function in functions
        if inspect.isfunction(function) and not is_library_file(function.__code__.co_filename)
    }
    for root in [None, *classes, *modules.values()]:
        for path, value in walk_values(agent if root is None else root, 2):
            if isinstance(value, Real) and not isinstance(value, bool):
                yield Variable(root, path, cast(float, value))
