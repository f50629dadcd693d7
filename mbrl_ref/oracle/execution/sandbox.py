"""Scratch directories and environment variables for the child processes that run a user's code."""

import json
import os
import shutil
import site
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from mbrl_ref.oracle.execution.file_guard import POLICY_VARIABLE, FilePolicy, get_mirror_path

MAX_COPIED_ENTRIES = 500
MAX_COPIED_BYTES = 32 * 2**20
"""Limits on the data copied in advance. Any other file is copied when it is first opened."""

INTERPRETER_VARIABLES = (
    "PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SYSTEMROOT", "COMSPEC",
    "PATHEXT", "PYTHONHOME", "PYTHONPATH", "PYTHONHASHSEED", "PYTHONPYCACHEPREFIX", "PYTHONUTF8",
)  # fmt: skip
"""The environment variables that a submission inherits from the teacher."""


class Sandbox:
    """The working directory and the environment variables of a process that runs `script`.

    Inside `isolate_submission`, the script is a scratch copy already and runs in its own directory. Otherwise
    the working directory and HOME lie in a scratch mirror of the file system.
    """

    def __init__(self, script: Path) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="mbrl-ref-", ignore_cleanup_errors=True)
        self.working_directory = Path(os.path.abspath(script)).parent
        self.environment: Mapping[str, str]
        root = Path(self._scratch.name).resolve()
        if (policy := FilePolicy.read_from_environment()) is not None:
            self._policy = policy._replace(state_directory=tempfile.mkdtemp(dir=policy.state_directory))
            self.environment = {**os.environ, POLICY_VARIABLE: json.dumps(self._policy)}
            return
        source_directory, mirror = self.working_directory, root / "mirror"
        self.working_directory = get_mirror_path(mirror, source_directory)
        _copy_data_files(source_directory, self.working_directory)
        library_variables = get_library_variables()
        self._policy = FilePolicy(
            [str(root), library_variables["MPLCONFIGDIR"]],
            str(root),
            mirror=(str(mirror), source_directory.anchor),
        )
        home = get_mirror_path(mirror, os.path.expanduser("~"))
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
        self.environment = (
            inherited | library_variables | _create_private_directories(root, home, self._policy)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def list_denied_writes(self) -> list[str]:
        """Return the path of each write that was denied, with repetitions."""
        return _read_log(self._policy.log_path)


def get_library_variables() -> dict[str, str]:
    """Return the variables by which Python and matplotlib still find their files when HOME changes."""
    # matplotlib takes seconds to rebuild its font list, so all sandboxes share one.
    font_cache = os.path.realpath(os.path.expanduser("~/.cache/mbrl-ref/matplotlib"))
    with suppress(OSError):  # matplotlib then uses a temporary directory.
        os.makedirs(font_cache, exist_ok=True)
    return {"PYTHONUSERBASE": site.getuserbase(), "MPLCONFIGDIR": font_cache}


def get_minimal_environment() -> dict[str, str]:
    """Return only the environment variables that the interpreter needs."""
    return {
        name: os.environ[name] for name in INTERPRETER_VARIABLES if name in os.environ
    } | get_library_variables()


@contextmanager
def isolate_submission(parent_directory: Path) -> Iterator[Path]:
    """Yield a new directory tree, to which each `Sandbox` created inside the block is confined.

    This changes the environment variables of the calling process.

    Args:
        parent_directory: Holds the new tree. Its other contents cannot be read from a sandbox.
    """
    with tempfile.TemporaryDirectory(dir=parent_directory, ignore_cleanup_errors=True) as directory:
        root, saved_environment, saved_tempdir = Path(directory).resolve(), dict(os.environ), tempfile.tempdir
        (root / "state").mkdir()
        if "MPLCONFIGDIR" not in os.environ:
            os.environ.update(get_library_variables())
        policy = FilePolicy([str(root), os.environ["MPLCONFIGDIR"]], str(root / "state"), str(root.parent))
        os.environ.update(_create_private_directories(root, root / "home", policy))
        tempfile.tempdir = os.environ["TMPDIR"]
        try:
            yield root
        finally:
            os.environ.clear()
            os.environ.update(saved_environment)
            tempfile.tempdir = saved_tempdir


def list_submission_denied_writes() -> list[str]:
    """Return the denied writes of all sandboxes in the current `isolate_submission` block."""
    policy = FilePolicy.read_from_environment()
    assert policy is not None
    logs = Path(policy.state_directory).glob(f"*/{policy.log_path.name}")
    return [path for log in logs for path in _read_log(log)]


def describe_denied_writes(paths: list[str], max_paths: int = 3) -> str:
    """Return a sentence that names the first `max_paths` of `paths`."""
    distinct_paths = sorted(set(paths))
    remainder = f" and {len(distinct_paths) - max_paths} more" * (len(distinct_paths) > max_paths)
    return (
        f"The code tried to modify {', '.join(distinct_paths[:max_paths])}{remainder}, outside its working "
        "directory. This was denied, and is not a fault of the algorithm. Write files to relative paths."
    )


def _read_log(path: Path) -> list[str]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()] if path.is_file() else []


def _create_private_directories(root: Path, home: Path, policy: FilePolicy) -> dict[str, str]:
    """Create a home and a temporary directory, and return the variables that name them and the policy."""
    home.mkdir(parents=True, exist_ok=True)
    (root / "tmp").mkdir()
    return {
        **dict.fromkeys(("HOME", "USERPROFILE"), str(home)),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(root / "tmp")),
        POLICY_VARIABLE: json.dumps(policy),
    }


def _copy_data_files(source_directory: Path, target_directory: Path) -> None:
    """Copy breadth-first, up to the limits, since `os.path.exists` and native readers raise no audit event."""
    target_directory.mkdir(parents=True)
    pending = deque([(source_directory, target_directory)])
    entry_count = byte_count = 0
    while pending:
        source, target = pending.popleft()
        with suppress(OSError), os.scandir(source) as entries:
            for entry in entries:
                if entry.name.startswith((".", "__pycache__", "mbrl-ref-")):
                    continue
                if (entry_count := entry_count + 1) > MAX_COPIED_ENTRIES:
                    return
                if entry.is_dir():
                    (target / entry.name).mkdir()
                    pending.append((Path(entry), target / entry.name))
                elif entry.is_file() and byte_count + entry.stat().st_size <= MAX_COPIED_BYTES:
                    byte_count += entry.stat().st_size
                    with suppress(OSError):
                        shutil.copyfile(entry, target / entry.name)
