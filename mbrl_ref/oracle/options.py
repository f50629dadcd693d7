"""What the user may tell the oracle."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, SupportsFloat, SupportsIndex, get_args

import attrs

from mbrl_ref.algorithms.inputs import OneOf
from mbrl_ref.errors import InputError
from mbrl_ref.tables.checks import require_in_range, require_integer

Algorithm = Literal[
    "model",
    "q-planning",
    "q-learning",
    "dyna-q",
    "tabular-dyna-q",
    "dyna-q-plus",
    "prioritized-sweeping",
    "mcts",
]
ALIASES: Mapping[str, Algorithm] = {"tabular-dyna-q": "dyna-q"}
Departure = Literal[
    "direct-update",
    "expected-update",
    "replay",
    "pair-mean-reward",
    "smoothed-reward",
    "value-change-priority",
]
TreePolicy = Literal["uct", "epsilon-greedy", "puct"]
Scope = Literal["deterministic", "end-rewards", "win-loss", "two-player"]
Requirements = tuple[tuple[str, str], ...]

DEFAULT_TIMEOUT = 10.0
DEFAULT_MEMORY_MB = 2048


def _convert_names(field: str, literal: object, names: Iterable[str]) -> tuple[str, ...]:
    values = (names,) if isinstance(names, str) else tuple(names)
    for name in values:
        if name not in get_args(literal):
            raise InputError(f"{field} takes {' or '.join(get_args(literal))}, not {name!r}")
    return values


def _convert_allow(names: Iterable[str]) -> tuple[str, ...]:
    return _convert_names("allow", Departure, names)


def _convert_scope(names: Iterable[str]) -> tuple[str, ...]:
    return _convert_names("scope", Scope, names)


def _convert_requirements(requirements: Mapping[str, str] | Requirements | None) -> Requirements:
    return tuple((name, str(value)) for name, value in dict(requirements or ()).items())


def _convert_seed(seed: SupportsIndex) -> int:
    return require_integer("seed", seed, 0)


def _convert_timeout(seconds: SupportsFloat) -> float:
    return require_in_range("timeout", seconds, 0.0, math.inf, open_below=True)


def _convert_memory(megabytes: SupportsIndex) -> int:
    return require_integer("memory", megabytes, 1, 2**30)


def _convert_interface(target: object) -> str | None:
    if target is None:
        return None
    if not isinstance(target, str):
        raise InputError("a file is checked in another process, so name its interface as FILE.py:NAME")
    file, name = file_and_name(target)
    if name is None or not Path(file).is_file():
        raise InputError(f"interface must be FILE.py:NAME, of a file that exists, not {target!r}")
    return f"{Path(file).absolute()}:{name}"


def file_and_name(target: str) -> tuple[str, str | None]:
    """Splits `FILE.py:NAME`, or `FILE.py::NAME` as pytest's users write it."""
    path, _, name = target.rpartition(":")
    return (path.removesuffix(":"), name) if path and name.isidentifier() else (target, None)


@attrs.frozen(kw_only=True)
class Options:
    seed: int = attrs.field(default=0, converter=_convert_seed)
    """Fixes the probes."""
    allow: tuple[str, ...] = attrs.field(default=(), converter=_convert_allow)
    """Departures that count as conforming."""
    require: Requirements = attrs.field(default=(), converter=_convert_requirements)
    """Readings pinned to one value."""
    timeout: float = attrs.field(default=DEFAULT_TIMEOUT, converter=_convert_timeout)
    """Seconds that one request may take before it is a hang."""
    memory: int = attrs.field(default=DEFAULT_MEMORY_MB, converter=_convert_memory)
    """MiB that a child process may allocate."""
    tree_policy: TreePolicy | None = attrs.field(
        default=None, validator=attrs.validators.optional(OneOf(TreePolicy))
    )
    """For a search: its declared tree policy."""
    scope: tuple[str, ...] = attrs.field(default=(), converter=_convert_scope)
    """The only kinds of problem that it claims to serve."""
    interface: str | None = attrs.field(default=None, converter=_convert_interface)
    """For a file: `FILE.py:NAME` of an `Interface` by which to bind its classes."""

    reference: object = None
    """A user's variant that replaces the pseudocode: a class, an instance, or `FILE.py:NAME` of either."""
    arguments: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    """For a program that is observed: its command-line arguments."""
    diagnose: bool = True
    """Whether to locate faults. If not, the check stops at the first finding, whose line is a guess."""
    suggest_adapter: bool = True
    """Whether an `error` ends with an adapter to fill in."""

    def get_required_readings(self, readings: Mapping[str, Iterable[str]]) -> dict[str, str]:
        """Return `require`, or raise `InputError` if it names a reading or a value that is not in `readings`."""
        for name, value in self.require:
            if name not in readings:
                raise InputError(f"there is no reading {name!r} to require here, only: {', '.join(readings)}")
            if value not in readings[name]:
                raise InputError(f"{name} can be {' or '.join(readings[name])}, not {value!r}")
        return dict(self.require)
