"""A mutation is a known bug, as an edit of the tagged lines of the reference's source."""

import inspect
import linecache
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, wraps
from typing import Any

import attrs

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.oracle.statistics.observations import get_planning_model
from mbrl_ref.tables.chance import Chance

Edit = tuple[str, str, str]
"""The label of a line, a piece of its statement, and what stands there instead."""
TAGGED_METHODS = ("learn", "plan", "update", "p", "r", "reverse")


class StaleEditError(Exception):
    """An edit does not match the algorithm's source. This is a bug in the mutation catalog."""


@attrs.frozen(eq=False)
class Mutation:
    line: str
    """The label that a finding names. The edits may be on other lines."""
    description: str
    edits: tuple[Edit, ...]
    names: Mapping[str, object] = attrs.Factory(dict)
    """What the new text calls, beyond the globals of the reference's module."""
    writes_other_pairs: bool = False
    """Whether it writes to pairs that planning did not pick."""
    omits_steps: bool = False
    """Whether it keeps some steps out of the model, and so out of planning."""
    get_max_picks: Callable[[int], int] = lambda k: k
    reads_terminal_rows: bool = False
    absent_lines: Collection[str] = ()
    """The lines that never run with it."""

    def with_label(self, line: str, description: str) -> Mutation:
        """Return this mutation for a fault at another line than the one that it edits."""
        return attrs.evolve(self, line=line, description=description)


def create_mutation(line: str, description: str, old: str, new: str, **names: object) -> Mutation:
    """Return the mutation that replaces `old` by `new` in `line`."""
    return Mutation(line, description, ((line, old, new),), names)


def can_combine(mutations: Iterable[Mutation], other: Mutation) -> bool:
    """Return whether no edit of `other` overlaps an edit of `mutations`."""
    return not any(
        label == other_label and (old in other_old or other_old in old)
        for mutation in mutations
        for label, old, _ in mutation.edits
        for other_label, other_old, _ in other.edits
    )


@cache
def apply_mutations(cls: type, mutations: tuple[Mutation, ...], absent_labels: frozenset[str]) -> type:
    """Return a subclass whose methods are the source of `cls` with the mutations' edits.

    Args:
        cls: an algorithm or a model.
        mutations: whose edits do not overlap.
        absent_labels: the lines that `cls` is expected not to have. Their edits are skipped.

    Raises:
        StaleEditError: if any other edit matches no line, or several.
    """
    methods = _read_tagged_methods(cls)
    sources = {name: lines[:] for name, (lines, _) in methods.items()}
    # Mutated lines may discard a result or read an earlier table, so no table may change in place.
    names: dict[str, object] = {"to_transient": lambda table: table}
    replacements: dict[tuple[str, int], list[tuple[int, int, str]]] = {}
    for index, mutation in enumerate(mutations):
        names |= {f"{name}_{index}": value for name, value in mutation.names.items()}
        for label, old, new in mutation.edits:
            if label in absent_labels:
                continue
            for name in mutation.names:  # Two mutations may use one name for different things.
                new = new.replace(f"{name}(", f"{name}_{index}(")
            method, line_index, start = _locate_edit(cls, label, old)
            replacements.setdefault((method, line_index), []).append((start, start + len(old), new))
    for (method, line_index), spans in replacements.items():
        for start, end, new in sorted(spans, reverse=True):
            line = sources[method][line_index]
            sources[method][line_index] = line[:start] + new + line[end:]
    if not replacements:
        return cls
    edited = {method for method, _ in replacements}
    members = {name: _define_method(name, sources[name], methods[name][1] | names) for name in edited}
    if issubclass(cls, Agent):
        members["plan"] = _skip_empty_model(members.get("plan", cls.plan))
    return type(cls.__name__, (cls,), members)


def can_apply(cls: type, mutation: Mutation) -> bool:
    """Return whether `cls` has each line that `mutation` edits. A subclass may have overridden it."""
    try:
        for label, old, _ in mutation.edits:
            _locate_edit(cls, label, old)
    except StaleEditError, OSError:
        return False
    return True


def _skip_empty_model(plan: Callable[..., Any]) -> Callable[..., Any]:
    """A mutation may keep every step out of the model. An agent with that mutation then has nothing to plan on."""

    @wraps(plan)
    def plan_if_possible(agent: Agent, n: int, chance: Chance) -> Any:
        has_states = agent.model.seen.get_states() or get_planning_model(agent).states()
        return plan(agent, n, chance) if has_states else agent

    return plan_if_possible


@cache
def _locate_edit(cls: type, label: str, old: str) -> tuple[str, int, int]:
    """Return the method, the line's index, and the column of the first occurrence of `old`."""
    matches = [
        (method, index, line.index(old))
        for method, (lines, _) in _read_tagged_methods(cls).items()
        for index, line in enumerate(lines)
        if line.endswith(f"# {label}") and old in line
    ]
    if len(matches) != 1:
        raise StaleEditError(
            f"{cls.__name__} has {len(matches)} lines tagged {label} with {old!r}; expected 1"
        )
    return matches[0]


@cache
def _read_tagged_methods(cls: type) -> dict[str, tuple[list[str], dict[str, Any]]]:
    """Return the source lines and the globals of each method."""
    methods = {name: inspect.unwrap(getattr(cls, name)) for name in TAGGED_METHODS if hasattr(cls, name)}
    return {
        name: (textwrap.dedent(inspect.getsource(method)).splitlines(), method.__globals__)
        for name, method in methods.items()
    }


def _define_method(name: str, lines: list[str], namespace: dict[str, Any]) -> Callable[..., object]:
    text = "\n".join(lines)
    file = f"{__file__}#{hash(text)}"
    linecache.cache[file] = (len(text), None, [f"{line}\n" for line in lines], file)  # For `trace_reference`.
    exec(compile(text, file, "exec"), namespace)
    method: Callable[..., object] = namespace[name]
    return method
