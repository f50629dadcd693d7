"""Reads the numbers and the tables that a running program has in scope."""

import sys
import types
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from numbers import Real
from types import FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from mbrl_ref.oracle.instrumentation.source_locations import is_library_file

MAX_FRAMES = 5
MAX_NAMESPACE_SIZE = 100
"""A larger dict is data, and not a configuration."""
NAMESPACE_TYPES = (dict, types.FrameLocalsProxyType)

type Location = tuple[int, tuple[str, ...]]
"""The index of a frame, or -1 for the innermost frame's globals; and a path of variables, attributes and keys."""


def list_user_frames(frame: FrameType | None) -> list[FrameType]:
    """Return the innermost frames of the user's code, from `frame` outward."""
    frames: list[FrameType] = []
    while frame is not None and len(frames) < MAX_FRAMES:
        if not is_library_file(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames


def get_namespace(owner: object) -> Mapping[Any, Any]:
    if isinstance(owner, Mapping):
        return owner
    return owner._asdict() if hasattr(type(owner), "_asdict") else getattr(owner, "__dict__", {})  # type: ignore[attr-defined]


def is_user_object(value: object) -> bool:
    """Return whether `value` is a user's module, class or instance, or a plain namespace."""
    if isinstance(value, ModuleType):
        return not is_library_file(vars(value).get("__file__") or "<frozen>")
    return not isinstance(value, FunctionType) and _is_user_class(
        value if isinstance(value, type) else type(value)
    )


@cache
def _is_user_class(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return cls is SimpleNamespace or cls.__name__ == "Namespace" or module is None or is_user_object(module)


def walk_values(owner: object, depth: int) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the variables of `owner` by path, and those of the user's objects and small dicts in it."""
    for name, value in list(get_namespace(owner).items()):
        if isinstance(name, str) and not name.startswith("__"):
            yield (name,), value
            is_namespace = (
                len(value) <= MAX_NAMESPACE_SIZE if type(value) in NAMESPACE_TYPES else is_user_object(value)
            )
            if depth and is_namespace:
                yield from (((name, *path), inner) for path, inner in walk_values(value, depth - 1))


def walk_scope(frames: list[FrameType]) -> Iterator[tuple[Location, Any]]:
    """Yield what `frames` have in scope, the innermost first, with the class attributes of each `self`."""
    for index, frame in enumerate(frames):
        yield from (((index, path), value) for path, value in walk_values(frame.f_locals, 2))
        for cls in filter(is_user_object, type(frame.f_locals.get("self")).__mro__):
            yield from (((index, ("self", *path)), value) for path, value in walk_values(cls, 0))
    yield from (((-1, path), value) for path, value in walk_values(frames[0].f_globals, 2))


def read_location(frames: list[FrameType], location: Location) -> Any:
    """Return the value at `location`, or None if it is gone."""
    index, path = location
    if index >= len(frames):
        return None
    value: Any = frames[0].f_globals if index < 0 else frames[index].f_locals
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def format_location(frames: list[FrameType], location: Location) -> str:
    owner = "<module>" if location[0] < 0 else frames[location[0]].f_code.co_name
    return f"{owner}:{'.'.join(location[1])}"


def is_number(value: object) -> bool:
    return isinstance(value, Real | np.bool_)


def find_owner(row: Any, frames: list[FrameType]) -> tuple[Any, tuple[Any, ...], str] | None:
    """Return the table in scope of which `row` is a row, with the row's keys and the table's name."""
    for (_, path), table in walk_scope(frames):
        if (keys := find_row_keys(table, row)) is not None:
            return table, keys, path[-1]
    return None


def find_row_keys(table: Any, row: Any) -> tuple[Any, ...] | None:
    if isinstance(table, np.ndarray):
        if not (isinstance(row, np.ndarray) and table.ndim > row.ndim and table.flags.c_contiguous):
            return None
        offset = (row.ctypes.data - table.ctypes.data) // table.itemsize
        is_row = 0 <= offset < table.size and row.shape == table.shape[-row.ndim :]
        return np.unravel_index(offset, table.shape)[: -row.ndim] if is_row else None
    if isinstance(table, dict | list):
        items = table.items() if isinstance(table, dict) else enumerate(table)
        return next(((key,) for key, item in islice(items, 10**5) if item is row), None)
    return None
