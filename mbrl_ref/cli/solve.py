"""`mbrl-ref solve`: the true values of an environment, an MDP file or a log."""

import json
import math
import re
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import attrs

from mbrl_ref.cli.experimenting import destination, refuse, setting
from mbrl_ref.errors import InputError
from mbrl_ref.formats.mdp_file import MDPFile, read_mdp_file
from mbrl_ref.formats.output import json_number, terminal_safe, whole_file, write_csv
from mbrl_ref.formats.q_file import read_q
from mbrl_ref.formats.solution import AnySolution, comparison_json, solution_json, solution_rows
from mbrl_ref.mdp import MDP
from mbrl_ref.solvers import Comparison, compare, solve
lazy from mbrl_ref.envs import make_mdp

SHOWN_STATES = 100
SHOWN_ACTIONS = 12
SHOWN_EXAMPLES = 10
CHANGING = ("blocking-maze", "shortcut-maze")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a log or MDP file, or a built-in or Gymnasium environment")
    add("--gamma", required=True, metavar="G", help="the discount, from 0 to 1, such as 0.95 or 9/10")
    add("--exact", action="store_true", help="solve in fractions")
    add("--horizon", type=int, metavar="STEPS", help="count only this many steps")
    add(
        "--tolerance",
        type=float,
        metavar="E",
        help="the absolute error allowed (default: 1e-8 of the largest Q)",
    )
    add("--compare", metavar="Q", help="compare this Q table (.npy or CSV) with Q*")
    add(
        "--ties",
        choices=["first", "random"],
        help="how that table's greedy policy breaks ties (default: first)",
    )
    add("--json", action="store_true", help="print only JSON")
    add(
        "-o",
        "--output",
        type=destination(".csv", ".json"),
        metavar="FILE",
        help="also write a .csv or .json file",
    )
    add(
        "--option",
        action="append",
        default=[],
        type=setting,
        metavar="NAME=VALUE",
        help="an option of the environment, such as wind=0.9, or phase=1 for a maze after its change",
    )
    add = parser.add_argument_group("reading a file").add_argument
    add("--untried", choices=["unavailable", "zero"], help="a log's untried actions (default: unavailable)")
    add(
        "--column",
        action="append",
        default=[],
        type=_column,
        metavar="ROLE=NAME",
        help="the column for state, action, reward, next_state, probability, terminal, truncated or count",
    )
    add("--layout", choices=["SAS", "ASS"], help="the order of the axes of arrays")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, where numbers leave it open")
    add("--similar-labels", choices=["merge", "distinct"], help="whether Left and left are one label")


def _column(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write ROLE=NAME, not {text!r}")
    return role.strip().lower().replace("-", "_"), name


def main(args: Namespace) -> int:
    for given in filter(None, (args.source, args.compare)):
        if args.output and args.output.exists() and Path(given).exists() and args.output.samefile(given):
            raise InputError(f"--output would overwrite {given}")
    if not args.compare:
        refuse(args, ("ties",), "solving without --compare")
    mdp, file = _load(args)
    settings = {"exact": args.exact, "horizon": args.horizon, "tolerance": args.tolerance}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        comparison = None
        if args.compare:
            q = read_q(args.compare, file or mdp, decimal=args.decimal)
            comparison = compare(mdp, q, args.gamma, ties=args.ties or "first", **settings)
        best = comparison.solution if comparison else solve(mdp, args.gamma, **settings)
    for warning in caught:
        print(f"mbrl-ref: warning: {warning.message}", file=sys.stderr)

    if args.output and args.output.suffix.lower() == ".csv":
        write_csv(solution_rows(best), args.output)
    elif args.output:
        with whole_file(args.output) as draft:
            draft.write_text(_json(best, file, comparison) + "\n", encoding="utf-8")
    if args.json:
        print(_json(best, file, comparison))
    else:
        results = _comparison_lines(comparison) if comparison else _table_lines(best)
        for line in (*_summary_lines(args, mdp, best, file), "", *results):
            print(terminal_safe(line))
    return 0


def _load(args: Namespace) -> tuple[MDP, MDPFile | None]:
    if _is_data_file(args.source):
        refuse(args, ("option",), "a file")
        file = read_mdp_file(
            args.source, columns=dict(args.column), untried=args.untried, layout=args.layout,
            decimal=args.decimal, similar_labels=args.similar_labels,
        )  # fmt: skip
        return file.mdp, file
    refuse(args, ("untried", "column", "layout", "similar_labels"), "an environment")
    return make_mdp(args.source, **dict(args.option)), None


def _is_data_file(source: str) -> bool:
    path = Path(source)
    # A table has rewards, and a drawn maze has no digits.
    if path.suffix.lower() == ".txt" and path.is_file():
        with path.open("rb") as file:
            return bool(re.search(rb"\d", file.read(10**5)))
    return path.suffix[1:].isalpha() or (path.exists() and not path.is_dir())


def _json(best: AnySolution, file: MDPFile | None, comparison: Comparison | None) -> str:
    fields = solution_json(best)
    if file and file.log:
        fields["log"] = attrs.asdict(file.log)
    if comparison:
        fields["comparison"] = comparison_json(comparison)
    return json.dumps(fields, allow_nan=False)


def _summary_lines(args: Namespace, mdp: MDP, best: AnySolution, file: MDPFile | None) -> Iterator[str]:
    steps = f", the first of {best.horizon:,} steps" if best.horizon else ""
    bound = f"error at most {best.error_bound:.2g}" if best.error_bound < math.inf else "no error bound found"
    size = f"{mdp.n_states:,} states, {mdp.n_actions:,} actions"
    yield f"{size}, gamma {args.gamma}{steps}: {'exact' if args.exact else bound}"
    if args.source in CHANGING and "phase" not in dict(args.option):
        yield "This is the maze before its walls change; --option phase=1 solves it after."
    if file:
        roles = dict(file.columns)
        ending = "" if roles.keys() & {"terminal", "done"} else "; nothing marks terminal steps"
        yield f"Read as {'a log' if file.log else file.kind}, with {', '.join(roles)}{ending}"
    if file and (log := file.log):
        treated = (
            "held at 0"
            if log.untried == "zero"
            else "unavailable (--untried zero holds them at 0, as Dyna does)"
        )
        yield f"{log.transitions:,} transitions; untried pairs in the states acted in: {log.untried_pairs:,}, {treated}"
        yield f"States never acted in, and so worth 0: {_some(log.never_acted_in) or 'none'}"
    if mdp.start_distribution:
        if len(mdp.start_distribution) == 1:
            start, value = f"state {best.states[mdp.start]}", best.v[mdp.start]
        else:
            start, value = "on average", sum(p * best.v[state] for state, p in mdp.start_distribution)
        yield f"V* at the start ({start}): {_number(value)}"


def _table_lines(best: AnySolution) -> Iterator[str]:
    q, v, shown = best.q, best.v, range(min(len(best.actions), SHOWN_ACTIONS))
    rows = [["state", "V*", "policy", "optimal", *(f"Q*({best.actions[action]})" for action in shown)]]
    for state, action in enumerate(best.policy[:SHOWN_STATES]):
        chosen = "-" if action is None else str(best.actions[action])
        optimal = _some([best.actions[action] for action in best.optimal_actions(state)]) or "-"
        values = (_number(q[state, action]) if best.available[state, action] else "-" for action in shown)
        rows.append([str(best.states[state]), _number(v[state]), chosen, optimal, *values])
    yield from _aligned(rows)
    if len(best.states) > SHOWN_STATES or len(best.actions) > SHOWN_ACTIONS:
        yield f"At most {SHOWN_STATES} states and {SHOWN_ACTIONS} actions are shown; --json and --output give all."


def _comparison_lines(comparison: Comparison) -> Iterator[str]:
    yield f"Largest errors, in the {comparison.compared_states:,} states where an agent can act:"
    errors = (
        [str(pair.state), str(pair.action), *map(_number, (pair.given, pair.truth, pair.error))]
        for pair in comparison.largest_errors
    )
    yield from _aligned([["state", "action", "given", "true", "error"], *errors])
    wrong = comparison.wrong_choices
    yield ""
    if wrong:
        more = "; the costliest (--json gives all)" if len(wrong) > SHOWN_EXAMPLES else ""
        yield f"The greedy action is not optimal in {len(wrong):,} of these states{more}:"
        choices = (
            [str(c.state), str(c.action), _some(c.optimal), _number(c.regret)] for c in wrong[:SHOWN_EXAMPLES]
        )
        yield from _aligned([["state", "greedy", "optimal", "regret"], *choices])
        yield ""
    else:
        yield "The greedy action is optimal in every one of these states."
    if comparison.largest_loss:
        start = (
            "" if comparison.start_loss is None else f"{_number(comparison.start_loss)} from the start, and "
        )
        worst = f"{_number(comparison.largest_loss)}, from state {comparison.largest_loss_state}"
        yield f"The greedy policy loses {start}at most {worst}."
        if not wrong and not comparison.solution.horizon:
            yield "Optimal actions alone are not enough: they can circle among equally good states for ever."
    else:
        yield "The greedy policy loses nothing."


def _number(value: float | Fraction) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(json_number(value)).removesuffix("/1")


def _some(labels: Sequence[object]) -> str:
    more = (
        f" and {len(labels) - SHOWN_EXAMPLES:,} more (--json gives all)"
        if len(labels) > SHOWN_EXAMPLES
        else ""
    )
    return ", ".join(map(str, labels[:SHOWN_EXAMPLES])) + more


def _aligned(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    safe = [list(map(terminal_safe, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*safe, strict=True)]
    return ("  ".join(map(str.rjust, row, widths, strict=True)) for row in safe)
