"""The arguments and the output that `check`, `verify` and `grade` share."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from mbrl_ref.cli.experimenting import writable
from mbrl_ref.oracle.api import Keywords
from mbrl_ref.oracle.options import DEFAULT_MEMORY_MB, DEFAULT_TIMEOUT, Departure
from mbrl_ref.oracle.reporting.report import Report, reports_to_json
lazy from mbrl_ref.oracle.reporting.junit import write_junit


def add_judging_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--allow", action="append", default=[], type=lambda name: name.replace("_", "-"),
        choices=get_args(Departure), help="let this departure conform",
    )  # fmt: skip
    parser.add_argument(
        "--require", action="append", default=[], type=_pin, metavar="NAME=VALUE", help="require a reading"
    )
    add_output_arguments(parser)


def add_reference_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--reference", metavar="FILE.py:NAME", help="your own variant, in place of the pseudocode"
    )


def add_output_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the reports as JSON, and nothing else")
    parser.add_argument(
        "--junit", type=_junit_file, metavar="FILE", help="also write the reports as JUnit XML"
    )


def add_probing_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--interface", metavar="FILE.py:NAME", help="an Interface that says how to drive the classes"
    )
    parser.add_argument("--seed", type=int, default=0, help="fixes the probes (default: 0)")
    parser.add_argument(
        "--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="SECONDS",
        help="the timeout of one request, or of an observed program (default: %(default)g)",
    )  # fmt: skip
    parser.add_argument(
        "--memory", type=int, default=DEFAULT_MEMORY_MB, metavar="MIB",
        help="what the candidate may allocate, on Linux (default: %(default)s)",
    )  # fmt: skip


def keywords(args: Namespace) -> Keywords:
    return Keywords(
        seed=args.seed,
        allow=args.allow,
        require=dict(args.require),
        timeout=args.timeout,
        memory=args.memory,
        interface=args.interface,
    )


def publish(reports: Sequence[Report], args: Namespace) -> int:
    """Prints the reports as asked, and returns the exit code."""
    if args.junit:
        write_junit(reports, args.junit)
    print(json.dumps(reports_to_json(reports)) if args.json else "\n\n".join(map(str, reports)))
    return max(report.exit_code for report in reports)


def _pin(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write NAME=VALUE, such as requeue=keep-all, not {text!r}")
    return name.strip().replace("-", "_"), value.strip()


def _junit_file(text: str) -> Path:
    """`check --junit a.py b.py`, with the report's name forgotten, must not cost the user a.py."""
    path = Path(text)
    if path.is_char_device() or path.is_fifo():
        return path
    if path.is_file() and path.suffix.lower() != ".xml":
        with path.open("rb") as file:
            if file.read(5) not in (b"", b"<?xml"):
                raise ArgumentTypeError(f"it would overwrite {text!r}, which is not an XML report")
    return writable(text)
