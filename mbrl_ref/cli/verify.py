"""`mbrl-ref verify`."""

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from functools import partial

import attrs
from rich.console import Console
from rich.status import Status

from mbrl_ref.cli.experimenting import setting
from mbrl_ref.cli.reporting import add_judging_arguments, add_reference_argument, publish
from mbrl_ref.errors import InputError
from mbrl_ref.formats.output import command_line
from mbrl_ref.oracle.api import verify
lazy from mbrl_ref.envs import make_phases


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("traces", nargs="+", metavar="TRACE.jsonl")
    parser.add_argument(
        "--env", metavar="NAME", help="a built-in or Gymnasium environment that made the steps"
    )
    parser.add_argument(
        "--option", action="append", default=[], type=setting, metavar="NAME=VALUE",
        help="an option of the environment, such as wind=1",
    )  # fmt: skip
    add_reference_argument(parser)
    add_judging_arguments(parser)


def main(args: Namespace) -> int:
    phases = None
    if args.env is not None:
        phases = make_phases(args.env, **dict(args.option))
    elif args.option:
        raise InputError("--option is for the environment: name one with --env")
    console, reports = Console(stderr=True), []
    for trace in args.traces:
        with console.status("Reading the trace") if console.is_terminal else nullcontext() as status:
            progress = None if status is None else partial(_show, status)
            reports.append(
                verify(
                    trace,
                    env=phases,
                    allow=args.allow,
                    require=dict(args.require),
                    reference=args.reference,
                    progress=progress,
                )
            )
    rerun = command_line(["mbrl-ref", *args.words])
    return publish([attrs.evolve(report, rerun=rerun) for report in reports], args)


def _show(status: Status, line: int) -> None:
    status.update(f"Following line {line:,}")
