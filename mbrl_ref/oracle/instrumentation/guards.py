"""Finds the statement that kept a write to Q from happening."""

import ast
import linecache
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import CodeType

from mbrl_ref.oracle.instrumentation.source_locations import locate_line
from mbrl_ref.oracle.reporting.findings import Source

JUMPS = (ast.Return, ast.Break, ast.Continue)


def find_guard(
    executed_lines: Mapping[CodeType, set[int]], write_stack: Sequence[tuple[CodeType, int]], table_name: str
) -> Source | None:
    """Return a condition that skipped a write, or else the loop that ended after the last write.

    Args:
        executed_lines: The lines that each function ran in one step.
        write_stack: The function and the line of each frame at the step's last write, innermost first.
        table_name: The name of Q in the user's code.
    """
    trees = {file: _parse_file(file) for file in {code.co_filename for code in executed_lines}}
    functions = [
        node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)
    ]
    writer_names: set[str] = set()
    while (
        added := {node.name for node in functions if any(_list_writes(node, table_name, writer_names))}
        - writer_names
    ):
        writer_names |= added
    for code, lines in executed_lines.items():
        for function in (node for node in ast.walk(trees[code.co_filename]) if _is_definition_of(node, code)):
            skipped = [line for line in _list_writes(function, table_name, writer_names) if line not in lines]
            for node in reversed(list(ast.walk(function))):
                if isinstance(node, ast.If | ast.For | ast.While) and _skips_write(node, lines, skipped):
                    return locate_line(code.co_filename, node.lineno, "This statement skipped a write to Q.")
    for code, line in (frame for frame in write_stack if frame[0] in executed_lines):
        loops = (node for node in ast.walk(trees[code.co_filename]) if isinstance(node, ast.For | ast.While))
        if starts := [
            loop.lineno
            for loop in loops
            if code.co_firstlineno < loop.lineno < line <= (loop.end_lineno or 0)
        ]:
            return locate_line(code.co_filename, max(starts), "This loop ended before the missing write.")
    return None


def _parse_file(file: str) -> ast.Module:
    try:
        return ast.parse("".join(line for line in _blank_magics(linecache.getlines(file))))
    except SyntaxError:
        return ast.Module([], [])


def _blank_magics(lines: Sequence[str]) -> Iterator[str]:
    return ("\n" if line.startswith(("%", "!")) else line for line in lines)


def _is_definition_of(node: ast.AST, code: CodeType) -> bool:
    return isinstance(node, ast.FunctionDef) and code.co_firstlineno == min(
        [node.lineno, *(decorator.lineno for decorator in node.decorator_list)]
    )


def _list_writes(root: ast.AST, table_name: str, writer_names: Collection[str]) -> Iterator[int]:
    """Yield the line of each assignment to an item of the table, and of each call of a function that has one."""
    for node in ast.walk(root):
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            owner: ast.expr = node
            while isinstance(owner, ast.Subscript):
                owner = owner.value
            if _get_name(owner) == table_name:
                yield node.lineno
        elif isinstance(node, ast.Call) and _get_name(node.func) in writer_names:
            yield node.lineno


def _get_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _skips_write(
    node: ast.If | ast.For | ast.While, executed_lines: set[int], skipped_writes: Sequence[int]
) -> bool:
    """One branch of an `if` that writes in both is no omission."""
    if node.lineno not in executed_lines:
        return False
    taken = [branch for branch in (node.body, node.orelse) if branch and branch[0].lineno in executed_lines]
    if not taken:
        return any(node.lineno <= line <= (node.end_lineno or 0) for line in skipped_writes)
    has_jumped = isinstance(node, ast.If) and any(isinstance(branch[-1], JUMPS) for branch in taken)
    return has_jumped and any(line > node.lineno for line in skipped_writes)
