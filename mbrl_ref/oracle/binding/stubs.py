"""Substitutes for the objects that a user's code expects, and that the oracle does not have."""

import random
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NoReturn

from mbrl_ref.oracle.binding.names import CONVENTIONAL_NAMES, find_meaning
from mbrl_ref.oracle.errors import MissingDependencyError

SIZE_MEANINGS = ("n_states", "n_actions", "states", "actions", "one", "grid_shape")


class MissingName:
    """Stands for a value that is unavailable. It may be stored and inherited from; any other use raises."""

    def __init__(self, reason: str) -> None:
        self.missing_reason = reason

    def __getattr__(self, name: str) -> Any:
        return self._refuse() if name.startswith("__") else self

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (type("MissingBase", (), {"__getattr__": self._refuse, "__init__": self._refuse_arguments}),)

    def _refuse_arguments(self, *arguments: object, **keywords: object) -> None:
        if arguments or keywords:
            self._refuse()

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise MissingDependencyError(self.missing_reason)

    __call__ = __bool__ = __index__ = __float__ = __len__ = __iter__ = __getitem__ = __contains__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __mod__ = __rmod__ = __floordiv__ = __rfloordiv__ = __pow__ = __rpow__ = _refuse
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = _refuse
    __hash__ = object.__hash__


class ConfigStub:
    """A configuration whose entries, as attributes or as items, are the probe's values by conventional name."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self._values = values
        self.read_meanings: set[str] = set()

    def get(self, name: str, default: object = None) -> object:
        if (meaning := find_meaning(name, self._values.keys() & CONVENTIONAL_NAMES.keys())) is None:
            return default
        self.read_meanings.add(meaning)
        return self._values[meaning]

    def __getitem__(self, name: str) -> object:
        return self.get(name, MissingName(f"It is not clear what the configuration entry {name} means."))

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None


class EnvironmentStub(SimpleNamespace):
    """An environment from which a constructor can read only the sizes."""

    def __getattr__(self, name: str) -> Any:
        if meaning := find_meaning(name, SIZE_MEANINGS):
            return vars(self)[meaning]
        raise MissingDependencyError(f"The agent reads {name} of its environment, which has only the sizes.")


class Space(list[int]):
    """Serves as a list of actions, and as Gymnasium's `Discrete`."""

    @property
    def n(self) -> int:
        return len(self)

    def sample(self) -> int:
        return random.randrange(len(self))
