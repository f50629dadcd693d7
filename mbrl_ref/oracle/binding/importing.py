"""Imports the other modules of a user's project, wherever its author ran it from."""

import ast
import importlib
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from itertools import dropwhile
from pathlib import Path
from types import ModuleType

from mbrl_ref.oracle.binding.notebooks import Block, read_blocks
from mbrl_ref.oracle.instrumentation.source_locations import is_library_file

MAX_ROOT_DISTANCE = 4
"""A project's root may be this many directories above a script."""

Execute = Callable[[ModuleType, Sequence[Block]], object]
"""Runs the code of an imported module."""


class _Loader:
    def __init__(self, execute: Execute, read: Callable[[], Sequence[Block]]) -> None:
        self._execute, self._read = execute, read

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._execute(module, self._read())


class _ProjectFinder:
    """Finds the user's modules: on `sys.path`, in a notebook's `%%writefile` cells, or in a directory above."""

    def __init__(self, script: Path, blocks: Sequence[Block], execute: Execute) -> None:
        self._script, self._blocks, self._execute = script, blocks, execute

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if cells := [block for block in self._blocks if block.module_name == name]:
            return self._create_spec(name, self._script, lambda: cells)
        if name.partition(".")[0] == "mbrl_ref":
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None and path is None and not self._is_found_elsewhere(name):
            if (notebook := self._script.with_name(f"{name}.ipynb")).is_file():
                return self._create_spec(name, notebook, lambda: read_blocks(notebook))
            spec = PathFinder.find_spec(name, [*map(str, self._script.parents[1 : MAX_ROOT_DISTANCE + 1])])
        if spec is not None and (origin := spec.origin or "").endswith(".py") and not is_library_file(origin):
            spec.loader = _Loader(self._execute, lambda: read_blocks(Path(origin)))  # type: ignore[assignment]
        return spec

    def _create_spec(self, name: str, file: Path, read: Callable[[], Sequence[Block]]) -> ModuleSpec:
        spec = ModuleSpec(name, _Loader(self._execute, read), origin=str(file))  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def _is_found_elsewhere(self, name: str) -> bool:
        """A library's optional import must not resolve to a directory that happens to have its name."""
        return not is_imported_by_user() or any(
            finder is not self and finder.find_spec(name, None) for finder in sys.meta_path
        )


def create_script_module(script: Path, name: str, blocks: Sequence[Block], execute: Execute) -> ModuleType:
    """Return an empty module for `script`, from which its imports work. This changes `sys.path` and `sys.meta_path`.

    Args:
        script: An absolute path.
        name: The module's name.
        blocks: The script's code.
        execute: Runs each of the user's modules that it imports.
    """
    sys.path.insert(0, str(script.parent))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _ProjectFinder(script, blocks, execute))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(script)
    nodes = (node for block in blocks for statement in block.statements for node in ast.walk(statement))
    if depth := max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0):
        while depth < len(script.parents) - 1 and (script.parents[depth] / "__init__.py").is_file():
            depth += 1
        module.__package__ = _import_package(script.parents[depth - 1], script.parent)
    return module


def is_imported_by_user() -> bool:
    """Return whether the import in progress is in the user's code. A finder calls this."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
    outside_finders = dropwhile(lambda file: not file.startswith("<frozen"), files)
    return not is_library_file(next(file for file in outside_finders if not file.startswith("<frozen")))


def is_project_module(module: object) -> bool:
    """Return whether `module` was imported from a user's project, or is a package made for one."""
    attributes = getattr(module, "__dict__", {})
    return isinstance(attributes.get("__loader__"), _Loader) or (
        "__path__" in attributes and not attributes.get("__spec__")
    )


def _import_package(root: Path, directory: Path) -> str:
    """Import the top-level package in `root`, and return the name of its subpackage in `directory`."""
    name = root.name if root.name.isidentifier() and root.name not in sys.modules else "candidate_package"
    package = sys.modules[name] = ModuleType(name)
    package.__path__, package.__package__ = [str(root)], name
    with suppress(ImportError):
        initializer = vars(importlib.import_module(f"{name}.__init__"))
        vars(package).update({key: value for key, value in initializer.items() if not key.startswith("__")})
    return ".".join([name, *directory.relative_to(root).parts])
