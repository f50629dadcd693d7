"""Keeps a candidate that runs in the caller's process apart from the caller's generators and modules."""

import importlib
import random
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mbrl_ref.oracle.binding.importing import is_project_module

INSTALLED_PATHS = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[2]))


class PrivateGenerators:
    """Inside each `with` block, `random` and `np.random` continue this object's streams, and not the caller's."""

    def __init__(self) -> None:
        self._states: tuple[Any, Any] = random.getstate(), np.random.get_state(legacy=False)

    def __enter__(self) -> None:
        self._swap_states()

    def __exit__(self, *_: object) -> None:
        self._swap_states()

    def _swap_states(self) -> None:
        python_state, numpy_state = self._states
        self._states = random.getstate(), np.random.get_state(legacy=False)
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def isolate_imports(script: Path) -> Iterator[None]:
    """Import the modules beside `script` afresh inside the block, and restore the caller's modules afterwards."""
    directory = script.parent
    names = {path.stem for path in directory.iterdir() if path.suffix == ".py" or path.is_dir()}
    earlier_names = set(sys.modules)
    names = (
        (names | {script.stem, f"candidate_{script.stem}", "candidate_package"})
        - sys.stdlib_module_names
        - {"__main__"}
    )

    def remove_modules() -> dict[str, Any]:
        packages = {name for name in names & sys.modules.keys() if not _is_installed(sys.modules[name])}
        return {
            name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages
        }

    callers_modules, callers_path, dont_write_bytecode = (
        remove_modules(),
        sys.path[:],
        sys.dont_write_bytecode,
    )
    callers_finders = sys.meta_path[:]
    sys.dont_write_bytecode = True  # Bytecode would hide an edit that keeps the size within the same second.
    importlib.invalidate_caches()
    try:
        yield
    finally:
        names |= {name for name in sys.modules.keys() - earlier_names if is_project_module(sys.modules[name])}
        remove_modules()
        sys.modules.update(callers_modules)
        sys.meta_path[:] = callers_finders
        sys.path[:], sys.dont_write_bytecode = callers_path, dont_write_bytecode


def _is_installed(module: object) -> bool:
    return (getattr(module, "__file__", None) or "").startswith(INSTALLED_PATHS)
