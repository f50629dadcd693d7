"""An MDP from a transition log, a table of outcomes, or arrays."""

from collections.abc import Mapping
from typing import Literal, TypedDict, Unpack

import numpy as np
from attrs import evolve, field, frozen
from numpy.typing import NDArray

from mbrl_ref.errors import InputError
from mbrl_ref.formats import sheet
from mbrl_ref.formats.cells import Cells, DecimalMark, SimilarLabels, decimal_mark, numbered
from mbrl_ref.formats.columns import Roles
from mbrl_ref.formats.files import FilePath, read_arrays, read_text, reading
from mbrl_ref.formats.overlooked import refuse_overlooked
from mbrl_ref.mdp import MDP
from mbrl_ref.mdp.numbers import Column, Flags, Indices, run_edges
from mbrl_ref.mdp.sources import Layout, labels
from mbrl_ref.mdp.table import Label, Rows, Untried, check_size, from_counts, from_probabilities

REQUIRED = ("state", "action", "reward", "next_state")
OPTIONAL = ("probability", "terminal", "done", "truncated", "count")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


class ReadOptions(TypedDict, total=False):
    columns: Mapping[str, str] | None
    """The column or array for a role, where its name is not a usual one; "" for none."""
    untried: Untried | None
    """For a log: an action never tried in a state is "unavailable" (the default), or held at "zero"."""
    layout: Layout | None
    """For arrays; needed where there are as many actions as states."""
    decimal: DecimalMark | None
    """Needed where the numbers leave it open, as 1,234 does."""
    similar_labels: SimilarLabels | None
    """Needed where labels such as Left and left both occur."""


@frozen
class LogFacts:
    """How much of the MDP a log has seen."""

    transitions: int
    untried: Untried
    untried_pairs: int
    """In the states that were acted in."""
    never_acted_in: tuple[Label, ...] = field(repr=lambda states: f"<{len(states)} states>")
    """States that were only reached. Their value is taken as 0."""


@frozen
class MDPFile:
    mdp: MDP
    kind: Literal["log", "outcomes", "arrays"]
    columns: tuple[tuple[str, str], ...]
    """The (role, name in the file) of each column or array that was used."""
    log: LogFacts | None = None


def read_mdp(path: FilePath, **options: Unpack[ReadOptions]) -> MDP:
    """The MDP in a delimited file, JSON Lines or an `.npz`. A log gives its maximum-likelihood model."""
    return read_mdp_file(path, **options).mdp


def read_mdp_file(path: FilePath, **options: Unpack[ReadOptions]) -> MDPFile:
    """As `read_mdp`, with how the file was understood."""
    for unknown in options.keys() - ReadOptions.__optional_keys__:
        raise TypeError(f"unknown option {unknown!r}")
    named = options.get("columns") or {}
    with reading(path) as file:
        if file.suffix.lower() not in (".npz", ".npy"):
            text, roles = read_text(file), Roles(REQUIRED, OPTIONAL, named)
            is_json = file.suffix.lower() in JSON_SUFFIXES or text[:100].lstrip().startswith('{"')
            result = _from_sheet((sheet.json_lines if is_json else sheet.delimited)(text, roles), options)
        elif "" in (arrays := read_arrays(file)):
            raise InputError("one array is no MDP: save P and R together, with numpy.savez")
        elif "next_state" in named or Roles(("next_state",), (), {}).score(list(arrays)):
            result = _from_sheet(sheet.from_arrays(arrays, Roles(REQUIRED, OPTIONAL, named)), options)
        elif Roles(("state", "action"), (), {}).score(list(arrays)) == 2 and not _has_matrices(arrays, named):
            raise InputError(
                "it holds observations but no next states, and that format is not read: "
                "save the state that each step led to as an array next_state"
            )
        else:
            result = _from_matrices(arrays, named, options.get("layout"))
        if options.get("untried") and result.kind != "log":
            raise InputError("--untried applies only to a log, and this file gives probabilities")
        return result


def _from_sheet(table: sheet.Sheet, options: ReadOptions) -> MDPFile:
    refuse_overlooked(table, options.get("columns") or {})
    columns = table.columns
    terminal = _terminal(columns)
    weight = columns.get("probability") or columns.get("count")
    mark = decimal_mark(
        [columns["reward"], *([weight] if weight else [])], table.delimiter, options.get("decimal")
    )
    rewards = columns["reward"].numbers(mark)

    # Where the episode ends, the next state may be left out.
    arrives = ~(terminal & columns["next_state"].missing())
    arrivals = columns["next_state"] if arrives.all() else columns["next_state"].take(arrives)
    states, (state, reached) = numbered([columns["state"], arrivals], options.get("similar_labels"))
    actions, (action,) = numbered([columns["action"]], options.get("similar_labels"))
    check_size(len(states), len(actions))
    next_state = state.copy()
    next_state[arrives] = reached
    rows = Rows(
        labels("state", states, None, 0), labels("action", actions, None, 0), state, action,
        weight.numbers(mark).take(weight.codes) if weight else Column.of(np.ones(len(state))),
        next_state, rewards.take(columns["reward"].codes), terminal,
    )  # fmt: skip
    used = tuple((role, cells.name) for role, cells in columns.items())
    if "probability" in columns:
        try:
            return MDPFile(MDP(from_probabilities(rows)), "outcomes", used)
        except InputError as error:
            # Ignoring a real table's probabilities would give a wrong model, so only a log is told of that.
            advice = ". If this is a log, ignore that column with --column probability="
            raise InputError(f"{error}{advice if _is_a_walk(rows) else ''}") from None
    if not weight and len(rewards.floats) <= sheet.NOISE_TEXTS:  # With noise, hardly any two rows are alike.
        rows = _tallied(rows, columns["reward"].codes)
    untried = options.get("untried") or "unavailable"
    return MDPFile(MDP(from_counts(rows, untried)), "log", used, _facts(rows, untried))


def _is_a_walk(rows: Rows) -> bool:
    """Whether nearly every row goes on from where the last one led, as in a log."""
    goes_on = (rows.next_state[:-1] == rows.state[1:])[~rows.terminal[:-1]]
    return bool((rows.state != rows.state[0]).any() and len(goes_on) and goes_on.mean() >= 0.9)


def _terminal(columns: Mapping[str, Cells]) -> Flags:
    """Truncation is not termination: an episode that was cut short would have gone on."""
    if "terminal" in columns:
        return columns["terminal"].flags()
    if "done" in columns:
        done = columns["done"].flags()
        cut = columns["truncated"].flags() if "truncated" in columns else np.zeros_like(done)
        # In the first case, `done` leaves cuts out already.
        return done if (cut & ~done).any() else done & ~cut
    return np.zeros(len(columns["state"].codes), dtype=bool)


def _tallied(steps: Rows, reward_codes: Indices) -> Rows:
    """One row for each distinct outcome, with its count."""
    pair = steps.state * len(steps.actions) + steps.action
    rank = np.unique((pair * len(steps.states) + steps.next_state) * 2 + steps.terminal, return_inverse=True)[
        1
    ]
    key = rank * len(reward_codes) + reward_codes
    order = np.argsort(key)
    edges = run_edges(key[order])
    return evolve(steps.take(order[edges[:-1]]), weight=Column.of(np.diff(edges)))


def _facts(rows: Rows, untried: Untried) -> LogFacts:
    tried = np.zeros((len(rows.states), len(rows.actions)), dtype=bool)
    tried[rows.state, rows.action] = True
    acted = tried.any(axis=1)
    never = tuple(rows.states[state] for state in np.flatnonzero(~acted).tolist())
    return LogFacts(round(rows.weight.floats.sum()), untried, int((~tried[acted]).sum()), never)


def _has_matrices(arrays: Mapping[str, NDArray[np.generic]], named: Mapping[str, str]) -> bool:
    roles = Roles(
        ("probability",), (), {"probability": named["probability"]} if "probability" in named else {}
    )
    return any(arrays[name].ndim > 1 for name in arrays if name == "T" or roles.wants(name))


def _from_matrices(
    arrays: Mapping[str, NDArray[np.generic]], named: Mapping[str, str], layout: Layout | None
) -> MDPFile:
    if "T" in arrays and not Roles(("probability",), (), {}).score(list(arrays)):
        named = {"probability": "T", **named}
    names = Roles(("probability", "reward"), ("terminal", "done", "start"), named).assign(list(arrays))
    found = {role: arrays[name] for role, name in names.items()}
    p, start = found["probability"], found.get("start")
    if layout is None:
        if p.ndim != 3 or p.shape[0] == p.shape[1] > 1:
            raise InputError(
                f"the shape {p.shape} does not tell the order of the axes: use --layout SAS or ASS"
            )
        layout = "SAS" if p.shape[0] == p.shape[2] else "ASS"
    mdp = MDP.from_arrays(
        p, found["reward"], layout=layout, terminal=found.get("terminal", found.get("done")),
        start=None if start is None else start.tolist(),
    )  # fmt: skip
    return MDPFile(mdp, "arrays", tuple(names.items()))
