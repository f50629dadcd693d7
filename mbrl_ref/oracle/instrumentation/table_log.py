"""The record of one table of an observed program: each access to it, between the program's steps."""

from collections.abc import Hashable, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import attrs
import numpy as np

type Path = tuple[Hashable, ...]
"""The keys of an entry or a row, flattened. A slice or a list of indexes is `ALL`."""
type Numbers = Mapping[str, float]
"""Variables in scope, by a name such as `update:self.alpha`."""
type Context = tuple[int, int, int]
"""A site, with the instructions of its two callers. It tells a real backup from a simulated one in the same code."""

ALL = "<all>"
MAX_FROZEN_LENGTH = 64


class StepEvent(NamedTuple):
    """A statement that may be the environment's step."""

    site: int
    results: tuple[Hashable, ...]
    arguments: tuple[Hashable, ...]
    numbers: Numbers
    last_read_site: int | None
    """The last statement that read the table, which may have chosen the action."""


class Access(NamedTuple):
    context: Context
    path: Path
    is_entry: bool
    """Whether it is of one number, and not of a row."""
    numbers: Numbers
    """Only on the first read and the first write after a step."""
    old: float | None = None
    new: float | None = None
    """None for a read."""


@attrs.define(eq=False)
class TableLog:
    table: Any
    name: str
    events: list[StepEvent | Access] = attrs.Factory(list)
    written_values: dict[Path, float] = attrs.Factory(dict)
    initial_values: dict[Path, float] = attrs.Factory(dict)
    constants: dict[str, float] = attrs.Factory(dict)
    """All numbers in scope, and literals, where the table is first written in each context."""
    reader_constants: dict[int, dict[str, float]] = attrs.Factory(dict)
    """For each site that reads the table, the numbers in scope at its first read."""
    owner_names: dict[str, None] = attrs.Factory(dict)
    """The classes and functions on the stack at those writes."""
    write_contexts: set[Context] = attrs.Factory(set)
    last_access_step: int = 0
    read_count: int = 0
    has_written: bool = False
    """This and `read_count` are since the last step."""
    has_planned: bool = False
    step_count: int = 0
    write_count: int = 0
    change_count: int = 0
    first_change_step: int = 0
    next_test_step: int = 0
    last_changed_path: Path | None = None
    last_changed_keys: tuple[Any, ...] = ()
    signature: Hashable = None
    """Equal for repetitions of one configuration."""
    closed_at: float | None = None

    def close(self, time: float) -> None:
        """Stop recording. An entry that was never written still has its initial value."""
        if self.closed_at is None:
            self.closed_at = time
            for path, value in list_entries(self.table) if self.write_contexts and self.events else ():
                if path not in self.written_values:
                    self.initial_values[path] = value


def flatten_keys(keys: tuple[Any, ...]) -> Path:
    path: list[Hashable] = []
    for key in keys:
        if type(key) is int or type(key) is str:
            path.append(key)
        elif isinstance(key, tuple):
            path += flatten_keys(key)
        elif isinstance(key, slice | list | range) or key is Ellipsis or np.ndim(key):
            path.append(ALL)
        else:
            path.append(key.item() if isinstance(key, np.generic | np.ndarray) else key)
    return tuple(path)


def freeze_value(value: Any) -> Hashable:
    """Return a copy that can be compared with later values, or None for a large or mutable object."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist() if value.size <= MAX_FROZEN_LENGTH else None
    if isinstance(value, list | tuple):
        return tuple(map(freeze_value, value)) if len(value) <= MAX_FROZEN_LENGTH else None
    return value if isinstance(value, Hashable) else None


def list_entries(table: Any, prefix: Path = ()) -> Iterator[tuple[Path, float]]:
    """Yield the numbers of nested arrays, lists and dicts. Of an array, only those that are not 0."""
    if isinstance(table, np.ndarray) and table.dtype != object:
        yield from (((*prefix, *index), float(table[tuple(index)])) for index in np.argwhere(table).tolist())
    elif isinstance(table, Real):
        yield prefix, float(table)
    elif isinstance(table, Mapping | list | np.ndarray):
        for key, item in list(table.items() if isinstance(table, Mapping) else enumerate(table)):
            yield from list_entries(item, (*prefix, *flatten_keys((key,))))
