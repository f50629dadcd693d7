"""The `mbrl-ref` command: finds the subcommand and turns errors into exit codes."""

import gc
import io
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn
lazy from importlib.metadata import version

from mbrl_ref.errors import InputError
from mbrl_ref.formats.output import terminal_safe
lazy from mbrl_ref.tables import COMPILED

# Each is a module of this package with `add_arguments(parser)` and `main(args) -> int`.
COMMANDS = {
    "demo": "check one correct and one faulty example agent",
    "check": "check a script, a notebook, an adapter or a program in another language",
    "verify": "check a recorded trace",
    "curves": "draw your agents' learning curves over the reference's",
    "grade": "grade a class's submissions",
    "solve": "compute the true Q* of an environment, an MDP file or a log",
    "run": "run an agent in an environment",
    "figure": "redraw a figure of the book or the course",
    "explain": "print each line of pseudocode that runs on some steps, with its values",
    "vectors": "export the test vectors",
}


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Leaves out the usage, which for some commands fills half a screen and buries the cause."""
        self.exit(2, f"{self.prog}: error: {terminal_safe(message)}\nSee {self.prog} --help\n")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console may lack ε, or a user's own letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    # No command opens a window. A notebook exports a backend that this environment may not have.
    os.environ["MPLBACKEND"] = "Agg"
    gc.set_threshold(50_000)  # Imports and replay allocate many objects, and create few cycles.
    try:
        args = parse(list(sys.argv[1:] if argv is None else argv))
        code = int(args.main(args))
        print(end="", flush=True)  # Left to the interpreter's exit, a failed write could not be handled.
        return code
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError, MemoryError) as error:
        print(f"mbrl-ref: error: {terminal_safe(_cause(error), keep_lines=True)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("mbrl-ref: interrupted", file=sys.stderr)
        return 130


def parse(words: list[str]) -> Namespace:
    """Only what was asked for is imported, so that every command starts quickly."""
    parser = chosen = Parser(
        prog="mbrl-ref",
        description="Reference and oracle for tabular model-based reinforcement learning.",
        epilog="Start with: mbrl-ref demo. For a command's options: mbrl-ref COMMAND --help",
    )
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    version = _version() if words and words[0].startswith("--v") else ""
    parser.add_argument("--version", action="version", version=version, help="show the version and the build")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f"mbrl_ref.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(main=module.main, words=words)
            chosen = command
    if not words:
        parser.exit(2, parser.format_help())
    args, unknown = parser.parse_known_args(words)
    if unknown:
        chosen.error(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for this"
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def _version() -> str:
    return f"mbrl-ref {version('mbrl-ref')} ({'compiled' if COMPILED else 'pure Python'})"
