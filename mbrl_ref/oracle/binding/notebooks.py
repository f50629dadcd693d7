"""Parses a script, or a notebook by the rules of IPython's syntax."""

import ast
import json
import linecache
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from mbrl_ref.oracle.errors import BindingError
from mbrl_ref.oracle.instrumentation.source_locations import CELL_SEPARATOR

PYTHON_CELL_MAGICS = ("add_to", "time", "capture", "prun")
"""The cell magics whose body is the notebook's own code."""
CELL_MAGIC = re.compile(r"\s*(?:#.*\s*)*%%(\w+)[ \t]*(.*)")
ESCAPED_LINE = re.compile(r"(\s*)(?:[\w, ]+=\s*)?(?:%[A-Za-z]|!(?!=)|\?).*|(\s*)[\w.*]+\?\??\s*")
AUTOMAGIC_LINE = re.compile(r"()(?:pip|conda|cd|ls|pwd|matplotlib)(?: [^=(].*)?")
LINE_MAGICS = {
    r"((?:[\w, ]+=\s*)?)%(?:time|prun)\s+(.+)": r"\1\2",
    r"%run\s+(?:-i\s+)?[\"']?(?:\./)?(\w+)(?:\.py|\.ipynb)?\b.*": r"from \1 import *",
    r"%pylab\b.*": "import numpy, numpy as np; from pylab import *; from matplotlib import pyplot as plt",
}
"""The line magics that define names, with the equivalent Python."""
PROMPT = re.compile(r"^(?:>>>|\.\.\.|In \[\d+\]:| +\.{3,}:)(?: |$)", re.MULTILINE)


class Block(NamedTuple):
    """A script or a cell."""

    file: str
    statements: list[ast.stmt]
    module_name: str = ""
    """The module that the cell writes, if it is a `%%writefile` cell."""


def read_blocks(path: Path) -> list[Block]:
    """Return the code of a script or a notebook.

    Raises:
        SyntaxError: The script, or a cell that defines something, is not Python.
        BindingError: A notebook is malformed.
    """
    if path.suffix.lower() != ".ipynb":
        return [Block(str(path), ast.parse(path.read_bytes(), path).body)]
    try:
        cells = [
            (cell["cell_type"], "".join(cell["source"])) for cell in json.loads(path.read_bytes())["cells"]
        ]
    except (ValueError, LookupError, TypeError) as error:
        raise BindingError(
            f"{path.name} is not a notebook of format 4: {type(error).__name__}: {error}"
        ) from None
    return [
        block
        for number, (cell_type, text) in enumerate(cells, 1)
        if cell_type == "code" and (block := _read_cell(f"{path}{CELL_SEPARATOR}{number}", text))
    ]


def _read_cell(file: str, text: str) -> Block | None:
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    magic = CELL_MAGIC.match(text)
    name, arguments = (magic[1], magic[2].split() or [""]) if magic else ("", [""])
    written_path = PurePath(arguments[-1].strip("\"'") if name in ("writefile", "file") else "")
    if magic and name not in PYTHON_CELL_MAGICS and written_path.suffix != ".py":
        return None
    code = "\n" * magic[0].count("\n") + text[magic.end() :] if magic else text
    try:
        statements = _parse_cell(code, file)
    except SyntaxError:
        if re.search(r"^\s*(class|def) ", code, re.MULTILINE):
            raise
        return None  # A fragment that defines nothing.
    if name == "add_to":
        statements = list(_convert_add_to(statements, arguments[0]))
    return Block(file, statements, written_path.stem)


def _parse_cell(code: str, file: str) -> list[ast.stmt]:
    """Only a line that Python refuses can be a magic: `% n` may also continue an expression."""
    code = PROMPT.sub("", code) if PROMPT.match(code.lstrip("\n")) else code
    lines = code.split("\n")
    # IPython allows an indented cell.
    if re.match(r"[ \t]+\S", next((line for line in lines if line.strip()), "")):
        lines = textwrap.dedent(code).split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), file).body
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            if not (match := ESCAPED_LINE.fullmatch(lines[index]) or AUTOMAGIC_LINE.fullmatch(lines[index])):
                raise
            command, end = lines[index].strip(), index + 1
            while command.endswith("\\") and end < len(lines):
                command, lines[end], end = f"{command[:-1]} {lines[end].strip()}", "", end + 1
            lines[index] = f"{match[1] or match[match.lastindex or 1] or ''}{_translate_line_magic(command)}"


def _translate_line_magic(command: str) -> str:
    for pattern, replacement in LINE_MAGICS.items():
        if match := re.fullmatch(pattern, command):
            return match.expand(replacement)
    return "pass"


def _convert_add_to(statements: list[ast.stmt], owner: str) -> Iterator[ast.stmt]:
    """Turn each function into an assignment to the class `owner`, and leave a global of its name alone."""
    for statement in statements:
        if not isinstance(statement, ast.FunctionDef):
            yield statement
            continue
        assignment = ast.parse(f"{owner}.{statement.name} = method").body[0]
        statement.name = f"{owner}.{statement.name}"
        for node in ast.walk(assignment):
            ast.copy_location(node, statement)
            if isinstance(node, ast.Name) and node.id == "method":
                node.id = statement.name
        yield from (statement, assignment)
