"""The worker that imports a user's Python file, and serves requests for one of its candidates."""

from binascii import b2a_base64
from pathlib import Path
from typing import Any

import numpy as np

from mbrl_ref.formats.protocol import Message
from mbrl_ref.oracle.binding.headless import install_substitutes
from mbrl_ref.oracle.binding.interfaces import COURSE_CLASSES
from mbrl_ref.oracle.binding.loading import load_module
from mbrl_ref.oracle.binding.server import Server, owns_loop
from mbrl_ref.oracle.binding.targets import ADAPTER_NAMES, find_targets, load_interface
from mbrl_ref.oracle.errors import BindingError
from mbrl_ref.oracle.execution.channel import Channel
from mbrl_ref.oracle.instrumentation.source_locations import describe_exception


class Host:
    """Its first request names the file. The others go to that file's first target."""

    def __init__(self) -> None:
        self._server: Server | None = None

    def handle_request(self, request: Any) -> Message:
        if self._server is None:
            return self._load_file(request)
        reply = self._server.handle_request(request)
        q = reply.get("q")
        if type(q) is np.ndarray and q.dtype == np.float64:  # Decimal text is slow to write and to parse.
            return {**reply, "q": b2a_base64(q.tobytes()).decode(), "q_shape": q.shape}
        return reply

    def _load_file(self, request: Any) -> Message:
        path, name, algorithm = Path(request["path"]), request["name"], request["algorithm"]
        failures: list[str] = []
        try:
            interface = load_interface(request["interface"])
            module, failures = load_module(
                path, [name] if name else [*COURSE_CLASSES, *ADAPTER_NAMES], request["timeout"]
            )
            targets = find_targets(module, path, name, algorithm, interface)
        except BindingError as error:
            return {"error": "\n\n".join([*failures[:1], error.reason]), "advice": error.advice}
        except BaseException as error:
            return {"error": f"Importing {path.name} failed: {describe_exception(error)}"}
        build = getattr(module, next(iter(targets)))
        self._server = Server(interface.adapter(build) if interface else build)
        is_course_file = name is None and algorithm is None and targets.keys() <= COURSE_CLASSES.keys()
        notes = [
            f"{path.name} defines no {name}."
            for name in COURSE_CLASSES
            if is_course_file and name not in targets
        ]
        return {
            "targets": list(targets.items()),
            "notes": notes,
            "omissions": failures,
            "owns_loop": owns_loop(build),
        }


def main() -> None:
    install_substitutes()
    Channel().serve(Host().handle_request)
