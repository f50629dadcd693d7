"""The top-level statements of a user's file, and the names by which they depend on each other."""

import __future__

import ast
import dis
import inspect
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from types import CodeType
from typing import Any
lazy import asyncio

import attrs

from mbrl_ref.oracle.binding.notebooks import Block

DEFINITIONS = (ast.ClassDef, ast.FunctionDef)
IMPORTS = (ast.Import, ast.ImportFrom)


@attrs.frozen(eq=False)
class Statement:
    node: ast.stmt
    code: CodeType

    @cached_property
    def read_names(self) -> set[str]:
        return _list_operands(walk_code(self.code), "LOAD_NAME", "LOAD_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS")

    @cached_property
    def bound_names(self) -> set[str]:
        """A star import binds `*`."""
        is_star = isinstance(self.node, ast.ImportFrom) and self.node.names[0].name == "*"
        return _list_operands([self.code], "STORE_NAME", "STORE_GLOBAL", "DELETE_NAME") | (
            {"*"} if is_star else set()
        )

    def execute(self, namespace: dict[str, Any]) -> None:
        result = eval(self.code, namespace)
        if self.code.co_flags & inspect.CO_COROUTINE:  # A notebook may use `await`.
            asyncio.run(result)


def compile_statements(blocks: Iterable[Block]) -> Iterator[Statement]:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    for block in blocks:
        for node in block.statements:
            # One missing package must not affect the others on its line.
            parts = (
                [ast.copy_location(ast.Import([alias]), node) for alias in node.names]
                if isinstance(node, ast.Import)
                else [node]
            )
            for part in parts:
                code = compile(ast.Module([part], []), block.file, "exec", flags, dont_inherit=True)
                flags |= code.co_flags & __future__.annotations.compiler_flag
                yield Statement(part, code)


def walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code objects nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


class Dependencies:
    """Relates the statements of one file by the names that they read and modify."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self._statements = statements
        self._imported_names = {
            name
            for statement in statements
            if isinstance(statement.node, IMPORTS)
            for name in statement.bound_names
        }
        self._functions = {
            statement.node.name: statement
            for statement in statements
            if isinstance(statement.node, ast.FunctionDef)
        }
        self._written_names = {statement: self._list_written_names(statement) for statement in statements}

    def find_required(self, names: Iterable[str]) -> tuple[set[Statement], set[str]]:
        """Return the statements on which `names` depend, and the names that those read."""
        read_names, required = {*names, "*", "sys", "os"}, set[Statement]()
        while added := [
            statement
            for statement in self._statements
            if statement not in required and self._written_names[statement] & read_names
        ]:
            required.update(added)
            read_names.update(*(statement.read_names for statement in added))
        return required, read_names - {"*"}

    def may_modify(self, statement: Statement, names: Collection[str]) -> bool:
        """Return whether `statement` calls a function that may modify one of `names`, as a global or an argument."""
        if isinstance(statement.node, DEFINITIONS + IMPORTS):
            return False
        functions = self._list_called_functions(statement)
        modified: set[str] = set()
        for function in functions:
            modified |= _list_modified_names(function.node, self._imported_names) & function.read_names
            modified |= _list_operands(walk_code(function.code), "STORE_GLOBAL")
        for call in (node for node in ast.walk(statement.node) if isinstance(node, ast.Call)):
            is_bare_call = isinstance(statement.node, ast.Expr) and call is statement.node.value
            callee = call.func.id if isinstance(call.func, ast.Name) else ""
            if _modifies_parameter(self._functions.get(callee)) or (
                is_bare_call and callee in self._imported_names
            ):
                arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
                modified.update(*map(_get_base_name, arguments))
        return not modified.isdisjoint(names)

    def _list_called_functions(self, statement: Statement) -> set[Statement]:
        functions, pending = set[Statement](), [statement]
        while pending:
            called = {self._functions[name] for name in pending.pop().read_names & self._functions.keys()}
            pending += called - functions
            functions |= called
        return functions

    def _list_written_names(self, statement: Statement) -> set[str]:
        if isinstance(statement.node, DEFINITIONS):
            return statement.bound_names
        # A bare call may configure a library, but a loop that only calls one changes nothing.
        ignored_names = set() if isinstance(statement.node, ast.Expr) else self._imported_names
        called = (self._functions[name].code for name in statement.read_names & self._functions.keys())
        return (
            statement.bound_names
            | _list_modified_names(statement.node, ignored_names)
            | _list_operands((code for function in called for code in walk_code(function)), "STORE_GLOBAL")
        )


def _list_operands(codes: Iterable[CodeType], *operations: str) -> set[str]:
    return {
        instruction.argval
        for code in codes
        for instruction in dis.get_instructions(code)
        if instruction.opname in operations
    }


def _list_modified_names(root: ast.AST, ignored_receivers: Collection[str]) -> set[str]:
    """Return the names whose values get an item or an attribute, or a method call whose result is unused."""
    names: set[str] = set()
    for node in ast.walk(root):
        match node:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                names |= _get_base_name(node)
            case ast.Expr(ast.Call(ast.Name("setattr"), [owner, *_])):
                names |= _get_base_name(owner)
            case ast.Expr(ast.Call(ast.Attribute(receiver))):
                names |= _get_base_name(receiver).difference(ignored_receivers)
    return names


def _modifies_parameter(function: Statement | None) -> bool:
    if function is None:
        return False
    parameters = {node.arg for node in ast.walk(function.node) if isinstance(node, ast.arg)}
    return not parameters.isdisjoint(_list_modified_names(function.node, ()))


def _get_base_name(node: ast.expr) -> set[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()
