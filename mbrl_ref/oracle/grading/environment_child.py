"""The child process that walks through a submission's environment, at several winds."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mbrl_ref.formats.protocol import Message
from mbrl_ref.oracle.binding.loading import load_module
from mbrl_ref.oracle.binding.stubs import MissingName
from mbrl_ref.oracle.execution.channel import Channel
from mbrl_ref.oracle.grading.walking import Unreadable, Walker
from mbrl_ref.oracle.instrumentation.source_locations import describe_exception
from mbrl_ref.signatures import get_optional_signature

CLASS = "WindyGridworld"
STEPS = 12_000
TRIES = {1.0: 2, 0.5: 6, 0.9: 12}
"""For each wind. At 0.5 every state is easy to reach, and 0.9 tells a proportion from its complement."""


def main() -> None:
    Channel().serve(_survey_environment)


def _survey_environment(request: Any) -> Message:
    surveys: list[Message] = []
    skip_reason = None
    try:
        path = Path(str(request["path"]))
        module, _ = load_module(path, [CLASS], request["timeout"])
        if isinstance(getattr(module, CLASS, None), MissingName):
            raise Unreadable(getattr(module, CLASS).missing_reason)
        if not hasattr(module, CLASS):
            raise Unreadable(f"{path.name} defines no {CLASS}")
        random.seed(request["seed"])
        np.random.seed(random.getrandbits(32))
        for wind, env in _create_environments(getattr(module, CLASS)):
            walker = Walker(env)
            try:
                walker.survey(TRIES[wind or 0.9], STEPS)
            finally:  # What it did before a crash is evidence too.
                rows = [
                    [*pair, *to, count] for pair, tally in walker.seen.items() for to, count in tally.items()
                ]
                surveys.append({"wind": wind, "starts": sorted(walker.starts), "rows": rows})
    except Unreadable as error:
        skip_reason = str(error)
    except BaseException as error:
        skip_reason = f"it stopped with {describe_exception(error)}"
    return {"surveys": surveys, "skip_reason": skip_reason}


def _create_environments(build: Any) -> Iterator[tuple[float | None, object]]:
    """Each with its wind, which is None where it cannot be set, as until 2023."""
    signature = get_optional_signature(build)
    if signature is not None and not signature.parameters:
        yield None, build()
        return
    if signature is None or "wind_proportion" not in signature.parameters:
        raise Unreadable(f"{CLASS} should take wind_proportion or nothing, but takes {signature}")
    for wind in TRIES:
        yield wind, build(wind_proportion=wind)
