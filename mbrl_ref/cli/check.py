"""`mbrl-ref check`."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import which
from typing import get_args

import attrs
lazy from rich.console import Console
lazy from rich.text import Text

from mbrl_ref.cli.reporting import (
    add_judging_arguments,
    add_probing_arguments,
    add_reference_argument,
    keywords,
    publish,
)
from mbrl_ref.errors import InputError
from mbrl_ref.formats.output import terminal_safe
from mbrl_ref.oracle.api import check_command, check_file
from mbrl_ref.oracle.options import Algorithm, Scope, TreePolicy, file_and_name
from mbrl_ref.oracle.reporting.report import Report

PROGRAM = "to check a program, write: mbrl-ref check --algorithm A -- COMMAND ..."


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [options] FILE.py[:NAME] ...\n       %(prog)s [options] --algorithm A -- COMMAND ..."
    )
    parser.add_argument(
        "targets",
        nargs="+",
        metavar="FILE.py[:NAME]",
        help="a script or a notebook, or a class or an adapter in one",
    )
    parser.add_argument(
        "--algorithm", choices=get_args(Algorithm), help="what an adapter or program implements"
    )
    parser.add_argument(
        "--tree-policy", choices=get_args(TreePolicy), help="a search's tree policy, to check it"
    )
    parser.add_argument(
        "--scope",
        action="append",
        default=[],
        choices=get_args(Scope),
        help="check it only on such problems",
    )
    parser.add_argument(
        "--args",
        type=shlex.split,
        default=[],
        metavar="TEXT",
        help="the arguments of a script that is run as a whole",
    )
    add_reference_argument(parser)
    add_judging_arguments(parser)
    add_probing_arguments(parser)


def main(args: Namespace) -> int:
    options = keywords(args)
    options["tree_policy"], options["scope"] = args.tree_policy, args.scope
    options["reference"] = args.reference
    if "--" in args.words:
        command = args.words[args.words.index("--") + 1 :]
        if args.algorithm is None or len(args.targets) > len(command):
            raise InputError(PROGRAM)
        return publish([check_command(command, args.algorithm, **options)], args)
    reports: list[Report] = []
    options["arguments"] = args.args
    for target in args.targets:
        file, name = file_and_name(target)
        with _show_progress(file) as progress:
            found = check_file(file, name, args.algorithm, progress=progress, **options)
        reports += [_add_advice(report, file) for report in found]
    return publish(reports, args)


@contextmanager
def _show_progress(file: str) -> Iterator[Callable[[int], object] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    with Console(stderr=True).status(Text(f"Checking {terminal_safe(file)}")) as status:
        yield lambda step_count: status.update(Text(f"Observing {terminal_safe(file)}: {step_count:,} steps"))


def _add_advice(report: Report, file: str) -> Report:
    """Where what could not be checked is no Python file, says what to do instead."""
    path = Path(file)
    if report.verdict != "error" or path.suffix.lower() in (".py", ".ipynb"):
        return report
    if path.is_dir():
        advice = "is a folder. Name a file in it, or check a whole class with: mbrl-ref grade FOLDER"
    elif path.is_file() or which(file):
        advice = f"is not a .py file; {PROGRAM}"
    else:
        return report
    return attrs.evolve(report, error=f"{file} {advice}")
