"""A client for a Python adapter or class in the caller's process."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

from mbrl_ref.formats.protocol import Message
from mbrl_ref.oracle.binding.global_state import PrivateGenerators
from mbrl_ref.oracle.binding.server import Server, owns_loop
from mbrl_ref.oracle.execution.client import CandidateClient, Exchange
from mbrl_ref.oracle.execution.requests import Request
from mbrl_ref.oracle.timeouts import run_on_thread


class _NullStream(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


class InProcessClient(CandidateClient):
    """Runs the candidate on a separate thread, which can be abandoned after a timeout."""

    is_python = True

    def __init__(self, adapter: object, timeout: float) -> None:
        super().__init__(timeout)
        self._adapter, self._server = adapter, Server(adapter)
        self._generators = PrivateGenerators()
        self._is_training_function = owns_loop(adapter)

    def send_requests(self, requests: Sequence[Request]) -> Exchange:
        replies: list[Message] = []
        work = partial(_serve_requests, self._server, requests, replies)
        with self._generators, redirect_stdout(_NullStream()), redirect_stderr(_NullStream()):
            has_finished = run_on_thread(work, self.timeout, replies.__len__)
        if has_finished:
            return self._create_exchange(requests, replies)
        completed = [reply for reply in replies[: len(requests) - 1] if reply.get("error") is None]
        self._server = Server(self._adapter)
        return Exchange(completed, self._record_timeout(requests[len(completed)], self.timeout))


def _serve_requests(server: Server, requests: Sequence[Request], replies: list[Message]) -> None:
    for request in requests:
        replies.append(reply := server.handle_request(request.to_message()))
        if reply.get("error") is not None:
            return
