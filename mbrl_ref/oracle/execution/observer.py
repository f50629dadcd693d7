"""The worker that runs a user's program as its author does, and replies with the runs that it observed."""

import ast
import builtins
import concurrent.futures
import multiprocessing.pool
import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from mbrl_ref.formats.protocol import Message
from mbrl_ref.oracle.binding.adapter import seed_globals
from mbrl_ref.oracle.binding.headless import install_substitutes
from mbrl_ref.oracle.binding.importing import create_script_module
from mbrl_ref.oracle.binding.names import find_meaning
from mbrl_ref.oracle.binding.notebooks import Block, read_blocks
from mbrl_ref.oracle.binding.observed import bind_log
from mbrl_ref.oracle.binding.statements import IMPORTS, Statement, compile_statements
from mbrl_ref.oracle.binding.stubs import MissingName
from mbrl_ref.oracle.execution.channel import Channel
from mbrl_ref.oracle.execution.file_guard import FilePolicy, get_mirror_path
from mbrl_ref.oracle.instrumentation.ast_hooks import RECORDER_NAME, REWARD_NAME, instrument_statements
from mbrl_ref.oracle.instrumentation.program_recorder import ProgramRecorder
from mbrl_ref.oracle.instrumentation.source_locations import describe_exception, locate_line
from mbrl_ref.oracle.timeouts import wait_until

DENIED_EVENTS = frozenset(
    ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "socket.connect", "socket.getaddrinfo")
)
"""The sandbox cannot confine these, and no training needs them."""
ALGORITHM_NAMES = {
    "dyna-q": ("dyna(?!mi)", "dyna"),
    "dyna-q-plus": ("dyna.*plus", "plus"),
    "prioritized-sweeping": ("priorit.*sweep", "priorit|sweep"),
}
"""The patterns of a name in the code that mentions the algorithm, and of one in the scope of a run of it."""


class Observer:
    """Its first request starts the program. Each `wait` request lets it run for a while, and `finish` stops it."""

    def __init__(self) -> None:
        self._recorder: Any = None
        self._finished = threading.Event()
        self._errors: list[str] = []
        self._uses_scratch_paths = False
        self._mentioned_algorithms: set[str] = set()

    def handle_request(self, request: Any) -> Message:
        if request["op"] == "start":
            return self._start(request)
        if request["op"] == "wait":
            has_finished = wait_until(self._finished.wait, request["seconds"])
            return {
                "finished": has_finished,
                "step_count": self._recorder.step_count,
                "has_shortened_loop": self._recorder.has_shortened_loop,
                "has_planned": self._recorder.has_complete_planning_log,
                "awaits_algorithm": self._awaits_algorithm(),
            }
        return self._finish()

    def _awaits_algorithm(self) -> bool:
        """Return whether the code mentions an algorithm of which no complete run has been seen."""
        names = " ".join(
            name.lower()
            for log in [*self._recorder.logs]
            if log.has_planned and log.closed_at is not None
            for name in (
                "dyna",
                *log.owner_names,
                *(name for name, value in log.constants.items() if value == 1),
            )
        )
        return any(
            not re.search(ALGORITHM_NAMES[algorithm][1], names) for algorithm in [*self._mentioned_algorithms]
        )

    def _start(self, request: Any) -> Message:
        self._uses_scratch_paths = request["uses_scratch_paths"]
        path = Path(request["path"])
        self._recorder = ProgramRecorder(_is_followed, _is_distinctive, request["shortens_loops"])
        vars(builtins)[RECORDER_NAME] = self._recorder
        install_substitutes()
        _run_pools_in_threads()
        vars(os)["system"] = partial(_ignore_screen_command, os.system)
        sys.addaudithook(_deny_commands)
        sys.argv = [str(path), *request["arguments"]]
        sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
        seed_globals(request["seed"])
        threading.Thread(target=self._run_program, args=(path,), daemon=True).start()
        return {}

    def _run_program(self, path: Path) -> None:
        try:
            blocks = read_blocks(path)
            module = create_script_module(path, "__main__", blocks, self._run_blocks)
            for block in (block for block in blocks if not block.module_name):
                try:
                    self._run_blocks(module, [block])
                except SystemExit as exit_request:
                    self._errors += [f"The program exited with {exit_request.code!r}."] * bool(
                        exit_request.code
                    )
                except Exception as error:  # As in a notebook, the next cell may still run.
                    self._errors.append(describe_exception(error))
        except BaseException as error:
            self._errors.append(describe_exception(error))
        finally:
            self._finished.set()

    def _run_blocks(self, module: ModuleType, blocks: Sequence[Block]) -> None:
        policy = FilePolicy.read_from_environment()
        if self._uses_scratch_paths and module.__file__ and policy is not None and policy.mirror is not None:
            module.__file__ = str(get_mirror_path(policy.mirror[0], module.__file__))
        for node in (
            node for block in blocks for statement in block.statements for node in ast.walk(statement)
        ):
            name = getattr(node, "name", None) or getattr(node, "attr", None) or getattr(node, "id", "")
            self._mentioned_algorithms.update(
                algorithm
                for algorithm, (pattern, _) in ALGORITHM_NAMES.items()
                if re.search(pattern, str(name).lower())
            )
        instrumented = [
            block._replace(
                statements=instrument_statements(block.statements, block.file, self._recorder.sites)
            )
            for block in blocks
        ]
        for statement in compile_statements(instrumented):
            _execute_tolerantly(statement, module)

    def _finish(self) -> Message:
        self._recorder.stop()
        runs = [run for log in self._recorder.logs if (run := bind_log(log)) is not None]
        return {
            "runs": [attrs.asdict(run, recurse=False) for run in runs],
            "sources": [attrs.astuple(locate_line(site.file, site.line)) for site in self._recorder.sites],
            "site_names": [site.name for site in self._recorder.sites],
            "table_names": list(dict.fromkeys(log.name for log in self._recorder.logs if log.write_contexts)),
            "step_count": self._recorder.step_count,
            "mentioned_algorithms": sorted(self._mentioned_algorithms - {"dyna-q"}),
            "errors": self._errors,
            "has_finished": self._finished.is_set(),
            "has_shortened_loop": self._recorder.has_shortened_loop,
        }


def _execute_tolerantly(statement: Statement, module: ModuleType) -> None:
    """A missing package matters only when the program uses it."""
    try:
        statement.execute(vars(module))
    except ImportError as error:
        if not isinstance(statement.node, IMPORTS):
            raise
        reason = describe_exception(error)
        vars(module).update({name: MissingName(reason) for name in statement.bound_names - {"*"}})


def _is_followed(name: str) -> bool:
    return REWARD_NAME.fullmatch(name) is not None or find_meaning(name, ("alpha", "epsilon")) is not None


def _is_distinctive(name: str) -> bool:
    variable = re.split("[:.]", name)[-1]
    return (
        find_meaning(variable, ("planning_updates", "kappa", "theta")) is not None
        or re.search("plus|=", variable.lower()) is not None
    )


def _deny_commands(event: str, _: tuple[object, ...]) -> None:
    if event in DENIED_EVENTS:
        raise PermissionError(
            f"An observed program may not start other programs or use the network ({event})."
        )


def _ignore_screen_command(system: Callable[[str], int], command: str) -> int:
    return 0 if command.strip() in ("clear", "cls") else system(command)


def _run_pools_in_threads() -> None:
    """The recorder sees only this process."""
    vars(multiprocessing)["Pool"] = lambda *_, **__: multiprocessing.pool.ThreadPool(1)
    vars(concurrent.futures)["ProcessPoolExecutor"] = lambda *_, **__: concurrent.futures.ThreadPoolExecutor(
        1
    )


def main() -> None:
    Channel().serve(Observer().handle_request)
