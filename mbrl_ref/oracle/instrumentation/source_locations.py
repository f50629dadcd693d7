"""Finds the statement of the user's code that raised an exception or wrote a value."""

import linecache
import os
import re
import sys
import sysconfig
import traceback
from functools import cache
from numbers import Real
from pathlib import Path
from types import FrameType

import attrs
import numpy as np

from mbrl_ref.oracle.errors import MissingDependencyError
from mbrl_ref.oracle.reporting.findings import Source
from mbrl_ref.oracle.reporting.formatting import format_number

CELL_SEPARATOR = "#cell"
"""Joins a notebook's path and a cell's number into a file name."""
PACKAGE_DIRECTORY = Path(__file__).parents[2]
LIBRARY_PATHS = (
    *(
        str(PACKAGE_DIRECTORY / name)
        for name in ("oracle", "tables", "algorithms", "testing", "mdp", "experiments")
    ),
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    *(
        os.path.join(path, "")
        for path in sys.path
        if os.path.isabs(path) and any(Path(path).glob("*.dist-info"))
    ),
)


@cache
def is_library_file(file: str) -> bool:
    is_demo = file == str(PACKAGE_DIRECTORY / "cli" / "example_agents.py")
    return file.startswith((*LIBRARY_PATHS, "<frozen")) and not is_demo


def is_user_file(file: str) -> bool:
    """Return whether `file` is the user's source. A compiled library names source files that do not exist."""
    return not is_library_file(file) and bool(linecache.getlines(file))


def locate_line(file: str, line: int, note: str = "") -> Source:
    """Return the statement at `line` of a script or of a notebook's cell."""
    path, _, cell = file.partition(CELL_SEPARATOR)
    code = linecache.getline(file, line).strip()[:200]
    return Source(_get_display_name(path), line, code, int(cell) if cell.isdigit() else None, note)


def locate_statement(frame: FrameType, line: int) -> Source:
    """Return the statement at `line`, with the values of its numeric variables in `frame`."""
    source, values = locate_line(frame.f_code.co_filename, line), {}
    for name in re.findall(r"(?<![\w.])(?:self\.)?[A-Za-z_]\w*", source.code.partition("#")[0]):
        namespace = getattr(frame.f_locals.get("self"), "__dict__", {}) if "." in name else frame.f_locals
        value = namespace.get(name.removeprefix("self."))
        if isinstance(value, Real | np.bool_):
            values[name] = str(value) if isinstance(value, bool | np.bool_) else format_number(float(value))
    return attrs.evolve(source, remark=", ".join(f"{name} = {value}" for name, value in values.items()))


def locate_exception(error: BaseException) -> Source | None:
    """Return the statement of the deepest frame in the user's files."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_user_file(frame.f_code.co_filename):
            return locate_statement(frame, line)
    return None


def format_user_frames(error: BaseException) -> str:
    """Return the traceback of `error`, with only the frames of the user's files."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_user_file(frame.filename)]
    return "".join(traceback.format_list(frames))


def summarize_exception(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()[:1500]


def describe_exception(error: BaseException) -> str:
    """Return the exception and its location in the user's code."""
    if isinstance(error, MissingDependencyError):
        return str(error)
    source = locate_exception(error)
    return summarize_exception(error) + (
        f"\nat {source.file}{f', cell {source.cell}' * bool(source.cell)}, line {source.line}: {source.code}"
        if source
        else ""
    )


def _get_display_name(path: str) -> str:
    """In a running notebook, a cell's code is in a temporary file, which the user knows as `In[3]`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell_name = shell and shell.compile.format_code_name(path)
    return str(cell_name[1]) if cell_name else Path(path).name
