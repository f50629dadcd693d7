"""An audit hook that confines the file access of a child process to its sandbox.

It stops accidents, not attacks: native code and other programs raise no audit events.
"""

import errno
import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

MAX_ROOT_DISTANCE = 4
"""As for imports. This module loads in every subprocess, so it imports nothing of the package."""
POLICY_VARIABLE = "MBRL_REF_FILE_POLICY"
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC

# For each audit event: the index of a path argument, and the index of its `dir_fd` argument, if any.
CONTENT_EVENTS: dict[str, Sequence[tuple[int, int | None]]] = {
    "os.chflags": [(0, None)],
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.removexattr": [(0, None)],
    "os.setxattr": [(0, None)],
    "os.truncate": [(0, None)],
    "os.utime": [(0, 3)],
    "shutil.rmtree": [(0, 1)],
    "sqlite3.connect": [(0, None)],
    "_winapi.CopyFile2": [(1, None)],
}
# These change a directory entry, and do not follow a final symbolic link.
ENTRY_EVENTS: dict[str, Sequence[tuple[int, int | None]]] = {
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.rmdir": [(0, 1)],
    "os.symlink": [(1, 2)],
}
MODIFYING_EVENTS = CONTENT_EVENTS | ENTRY_EVENTS


class FilePolicy(NamedTuple):
    """The directories that a child process may use. All paths are resolved."""

    writable_directories: Sequence[str]
    state_directory: str
    """Holds the log of denied writes, and the startup code of subprocesses."""
    hidden_directory: str | None = None
    """May not be read, except inside a writable directory."""
    mirror: Sequence[str] | None = None
    """A directory and the file system root that it mirrors. A missing file is copied when it is first read."""

    @property
    def log_path(self) -> Path:
        return Path(self.state_directory, "denied.log")

    @classmethod
    def read_from_environment(cls) -> FilePolicy | None:
        return cls(*json.loads(os.environ[POLICY_VARIABLE])) if POLICY_VARIABLE in os.environ else None


class _FileGuard:
    def __init__(self, policy: FilePolicy) -> None:
        self._policy = policy

    def audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & WRITE_FLAGS:
                self._require_writable(arguments[0], follow_link=True)
            if arguments[2] & (os.O_TRUNC | os.O_EXCL) == 0:
                self._prepare_read(arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            self._prepare_read(arguments[0] or ".")
        elif event in MODIFYING_EVENTS:
            if event == "os.mkdir" and os.path.lexists(arguments[0]):
                return  # It changes nothing, and `exist_ok` depends on the FileExistsError.
            for path_index, descriptor_index in MODIFYING_EVENTS[event]:
                if descriptor_index is None or arguments[descriptor_index] in (-1, None):
                    self._require_writable(arguments[path_index], follow_link=event in CONTENT_EVENTS)

    def _require_writable(self, argument: Any, follow_link: bool) -> None:
        if isinstance(argument, int):  # A file descriptor was audited when it was opened.
            return
        path = os.fsdecode(argument)
        absolute_path = os.path.abspath(path)
        if path in (os.devnull, ":memory:") or absolute_path.startswith("/dev/"):
            return
        parent, name = os.path.split(path)
        resolved_path = (
            os.path.realpath(path)
            if follow_link
            else os.path.normpath(os.path.join(os.path.realpath(parent), name))
        )
        if not _is_inside(resolved_path, self._policy.writable_directories):
            with self._policy.log_path.open("a", encoding="utf-8") as log:
                log.write(json.dumps(path) + "\n")
            raise PermissionError(errno.EACCES, "mbrl-ref denies writes outside the working directory", path)

    def _prepare_read(self, argument: Any) -> None:
        if isinstance(argument, int):
            return
        policy, path = self._policy, os.fsdecode(argument)
        if policy.hidden_directory is not None:
            path = os.path.realpath(path)
            if _is_inside(path, [policy.hidden_directory]) and not _is_inside(
                path, policy.writable_directories
            ):
                raise PermissionError(errno.EACCES, "mbrl-ref denies access to other submissions", argument)
        if policy.mirror is not None and not os.path.lexists(path):
            mirror_directory, source_root = policy.mirror
            copy = Path(os.path.abspath(path))
            if copy.is_relative_to(mirror_directory):
                # A relative path may be meant from the project's root, above the script.
                paths = [copy, *(root / path for root in Path.cwd().parents[:MAX_ROOT_DISTANCE])]
                sources = (
                    source_root / candidate.relative_to(mirror_directory)
                    for candidate in paths
                    if candidate.is_relative_to(mirror_directory)
                )
                if (source := next(filter(Path.is_file, sources), None)) is not None:
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, copy)


def get_mirror_path(mirror_directory: str | Path, path: str | Path) -> Path:
    """Return where the absolute `path` lies in a mirror of the file system."""
    return Path(mirror_directory, *Path(path).parts[1:])


def _is_inside(path: str, directories: Sequence[str]) -> bool:
    prefixes = tuple(os.path.normcase(directory) + os.sep for directory in directories)
    return (os.path.normcase(path) + os.sep).startswith(prefixes)


def install_file_guard() -> None:
    """Enforce the policy in `POLICY_VARIABLE` for the rest of this process."""
    if (policy := FilePolicy.read_from_environment()) is not None:
        sys.addaudithook(_FileGuard(policy).audit_event)


def call_in_subprocesses(module: str, function: str, *arguments: object) -> None:
    """Make each Python process that this one starts call `function` of `module` at startup.

    Args:
        module: A module of this package.
        function: The name of a function in `module`.
        *arguments: Literals to pass.
    """
    policy = FilePolicy.read_from_environment()
    assert policy is not None
    directory = Path(policy.state_directory, f"startup-{os.getpid()}")
    if not directory.is_dir():
        directory.mkdir()
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(directory), os.getenv("PYTHONPATH")]))
    with (directory / "sitecustomize.py").open("a", encoding="utf-8") as file:
        file.write(
            f"import sys\nsys.path.insert(0, {str(Path(__file__).parents[3])!r})\n"
            f"from {module} import {function}\nsys.path.pop(0)\n{function}(*{arguments!r})\n"
        )


def confine_process() -> None:
    """Install the guard in this process and in the Python processes that it starts, if it has a policy."""
    if POLICY_VARIABLE in os.environ:
        install_file_guard()
        call_in_subprocesses(__name__, install_file_guard.__name__)
