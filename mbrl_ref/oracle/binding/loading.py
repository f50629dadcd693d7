"""Runs the definitions of a user's script or notebook, and leaves out its tests and experiments."""

import ast
import builtins
import sys
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType

from mbrl_ref.oracle.binding.alarm import set_alarm
from mbrl_ref.oracle.binding.importing import create_script_module
from mbrl_ref.oracle.binding.names import find_meaning
from mbrl_ref.oracle.binding.notebooks import Block, read_blocks
from mbrl_ref.oracle.binding.statements import (
    DEFINITIONS,
    IMPORTS,
    Dependencies,
    Statement,
    compile_statements,
)
from mbrl_ref.oracle.binding.stubs import MissingName
from mbrl_ref.oracle.instrumentation.source_locations import describe_exception

OPTIONAL_STATEMENT_SECONDS = 0.5
"""The timeout of a statement that no definition is known to need."""


class _StatementTimeout(BaseException):
    """Not an Exception, so that the file's own handlers let it through."""


def load_module(path: Path, required_names: Sequence[str], timeout: float) -> tuple[ModuleType, list[str]]:
    """Run what the classes of a file and `required_names` depend on.

    Args:
        path: The absolute path of a script or a notebook.
        required_names: Further names to define.
        timeout: The seconds that each required statement may take.

    Returns:
        The module, and the cause for each statement that those may depend on and that did not complete.
    """
    blocks = read_blocks(path)
    name = path.stem if path.stem not in sys.modules else f"candidate_{path.stem}"
    module = create_script_module(path, name, blocks, partial(_load_imported_module, timeout))
    imports = [
        Block(str(path), ast.parse(f"from {block.module_name} import *").body)
        for block in blocks
        if block.module_name.isidentifier()
    ]
    statements = list(compile_statements([*imports, *(block for block in blocks if not block.module_name)]))
    # A script may prepare its classes in ways that no name shows, so the statements above them are tried.
    class_indexes = [
        index for index, statement in enumerate(statements) if isinstance(statement.node, ast.ClassDef)
    ]
    preamble = [] if path.suffix.lower() == ".ipynb" else statements[: max(class_indexes, default=0)]
    optional = [statement for statement in preamble if not isinstance(statement.node, DEFINITIONS + IMPORTS)]
    loop_names = [
        name for statement in statements if _is_training_loop(statement) for name in statement.bound_names
    ]
    return module, _run_statements(module, statements, [*required_names, *loop_names], optional, timeout)


def _is_training_loop(statement: Statement) -> bool:
    function = statement.node
    return (
        isinstance(function, ast.FunctionDef)
        and any(find_meaning(parameter.arg, ["env"]) for parameter in function.args.args)
        and any(isinstance(node, ast.Attribute) and node.attr == "step" for node in ast.walk(function))
    )


def _load_imported_module(timeout: float, module: ModuleType, blocks: Sequence[Block]) -> None:
    """Any of its names may be imported, so each statement is tried."""
    statements = list(compile_statements(blocks))
    declarations = (
        statement for statement in statements if isinstance(statement.node, DEFINITIONS + IMPORTS)
    )
    names = [name for statement in declarations for name in statement.bound_names]
    _run_statements(module, statements, names, statements, timeout)


def _run_statements(
    module: ModuleType,
    statements: Sequence[Statement],
    required_names: Sequence[str],
    optional: Collection[Statement],
    timeout: float,
) -> list[str]:
    dependencies, file_name = Dependencies(statements), Path(str(module.__file__)).name
    nodes = (node for statement in statements for node in ast.walk(statement.node))
    class_names = [node.name for node in nodes if isinstance(node, ast.ClassDef)]
    required, read_names = dependencies.find_required([*required_names, *class_names])
    configuring = {statement for statement in statements if dependencies.may_modify(statement, read_names)}
    attempted = {*optional, *configuring}
    attempted |= dependencies.find_required(name for statement in attempted for name in statement.read_names)[
        0
    ]
    failures: list[str] = []
    has_timed_out = False
    for statement in statements:
        is_relevant = statement in required or statement in configuring
        if not is_relevant and (statement not in attempted or (has_timed_out and _calls_function(statement))):
            continue
        try:
            _execute_statement(
                statement, module, timeout if statement in required else OPTIONAL_STATEMENT_SECONDS
            )
        except BaseException as error:
            is_timeout = isinstance(error, _StatementTimeout)
            has_timed_out |= is_timeout
            cause = f"line {statement.node.lineno} took too long" if is_timeout else describe_exception(error)
            failures += [reason := f"Importing {file_name} failed: {cause}"][:is_relevant]
            is_star = "*" in statement.bound_names
            _define_missing(
                module, read_names - vars(builtins).keys() if is_star else statement.bound_names, reason
            )
    for statement in statements:
        if isinstance(statement.node, ast.If) and "__name__" in statement.read_names:
            for name in statement.bound_names & read_names - vars(builtins).keys():
                _define_missing(module, {name}, f"{file_name} defines {name} only when it runs as a script.")
    return failures


def _calls_function(statement: Statement) -> bool:
    nodes = () if isinstance(statement.node, DEFINITIONS) else ast.walk(statement.node)
    return any(isinstance(node, ast.Call | ast.While) for node in nodes)


def _define_missing(module: ModuleType, names: set[str], reason: str) -> None:
    for name in names - vars(module).keys():
        setattr(module, name, MissingName(reason))


def _execute_statement(statement: Statement, module: ModuleType, timeout: float) -> None:
    is_declaration = isinstance(statement.node, DEFINITIONS + IMPORTS)
    # A script that parses arguments must not see ours.
    saved_argv, sys.argv = sys.argv, [str(module.__file__)]
    try:
        with nullcontext() if is_declaration else set_alarm(timeout, _raise_timeout):
            statement.execute(vars(module))
    finally:
        sys.argv = saved_argv


def _raise_timeout() -> None:
    raise _StatementTimeout
