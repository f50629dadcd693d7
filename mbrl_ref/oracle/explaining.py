"""A worked example: each line that a listing executes, with its numbers."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, overload

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.mcts_phases import Path
from mbrl_ref.errors import InputError
from mbrl_ref.oracle.instrumentation.reference_tracer import ExecutedLine, trace_reference
from mbrl_ref.oracle.reporting.formatting import format_number, format_step
from mbrl_ref.oracle.reporting.lines import get_pseudocode
from mbrl_ref.tables.chance import Chance
from mbrl_ref.tables.clock import Clock
from mbrl_ref.tables.queue import PriorityQueue
from mbrl_ref.tables.transition import Transition
from mbrl_ref.tables.tree import ROOT, Tree

SHOWN_ENTRIES = 4
SHOWN_LINES = 120
"""Of one call. A trained agent may run thousands."""


class Text(str):
    """A notebook shows it as it prints, not in quotes."""

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self)


@overload
def explain(agent: Agent, history: Iterable[Transition], chance: Chance) -> str: ...
@overload
def explain(agent: Callable[[], object]) -> str: ...
def explain(
    agent: Agent | Callable[[], object],
    history: Iterable[Transition] | None = None,
    chance: Chance | None = None,
) -> str:
    """What an agent's `learn` does on each step of `history`: each line of pseudocode, and its result.

    Any other listing is explained as a call: `explain(lambda: search.search(mdp, state, chance))`.
    """
    if callable(agent) and history is None:
        return Text(_explained(agent)[1])
    if not isinstance(agent, Agent) or history is None or chance is None:
        raise InputError(
            "explain takes one of the library's agents, a history and a chance, as in explain(mb.DynaQ(...), "
            "[mb.Transition(0, 1, 1.0, 2)], mb.Seeded(0)), or one function with no arguments"
        )
    paragraphs = []
    for count, real in enumerate(history, 1):
        agent, text = _explained(partial(agent.learn, real, chance))
        paragraphs.append(f"step {count}: {format_step(real)}\n{text}")
    return Text("\n\n".join(paragraphs))


def _explained(call: Callable[[], Any]) -> tuple[Any, str]:
    results: dict[int, str] = {}
    trees = [""]

    def note(line: ExecutedLine, names: Mapping[str, Any]) -> None:
        """Puts values into words at once, since transient tables and trees change in place."""
        if not (line.labels or line.writes):
            return
        tree = "; ".join(_root(value) for value in names.values() if isinstance(value, Tree))
        results[id(line)] = "; ".join(filter(None, [_result(line), tree if tree != trees[-1] else ""]))
        trees.append(tree)

    result, lines = trace_reference(call, note)
    shown = [line for line in lines if line.entered is not False or line.source.startswith("if ")]
    rows = [f"  {_text(line):<72}  {results[id(line)]}".rstrip() for line in shown]
    if len(rows) > SHOWN_LINES:
        rows[SHOWN_LINES - 20 : -20] = [f"  ... {len(rows) - SHOWN_LINES} more lines"]
    return result, "\n".join(rows)


def _text(line: ExecutedLine) -> str:
    label = "".join(line.labels[:1])
    return get_pseudocode(label) or f"{label:<7}{line.source}"


def _result(line: ExecutedLine) -> str:
    if line.source.startswith("if "):
        return "yes" if line.entered else "no"
    writes = [
        f"Q({write.pair[0]},{write.pair[1]}) = "
        f"{write.arithmetic}{' = ' * bool(write.arithmetic)}{format_number(write.value)}"
        for write in line.writes[:SHOWN_ENTRIES]
    ]
    return "; ".join(filter(None, [*writes, *(_value(*named) for named in line.assigned.items())]))


def _value(name: str, value: object) -> str:
    match value:
        case int() if name == "_":
            return f"round {value + 1}"
        case int() | float():
            return f"{name} = {format_number(value)}"
        case Transition():
            return format_step(value)
        case Clock():
            return f"now = {value.now}"
        case Path():
            return f"rewards [{', '.join(map(format_number, value.rewards[: value.length]))}]"
        case PriorityQueue():
            entries = [f"({s},{a}) at {format_number(p)}" for s, a, p in value.entries[:SHOWN_ENTRIES]]
            more = [f"{len(value) - SHOWN_ENTRIES} more"] * (len(value) > SHOWN_ENTRIES)
            return f"queue = [{', '.join(entries + more)}]"
    return ""


def _root(tree: Tree) -> str:
    edges = range(len(tree.actions[ROOT]))
    means = ", ".join(format_number(tree.means[edge]) for edge in edges)
    return f"root n = {[tree.visits[edge] for edge in edges]}, Q = [{means}]"
