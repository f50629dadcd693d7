"""Feeds a trajectory to a model, and compares its estimates with the reference's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import attrs

from mbrl_ref.algorithms.agent import MODELS
from mbrl_ref.algorithms.inputs import ModelName
from mbrl_ref.algorithms.model import Model
from mbrl_ref.formats.protocol import Message, excerpt
from mbrl_ref.oracle.errors import CandidateError, ExcludedCheck
from mbrl_ref.oracle.execution.client import CandidateClient, create_protocol_error
from mbrl_ref.oracle.execution.replies import is_unsupported
from mbrl_ref.oracle.execution.requests import Estimate, Learn, Request, Reverse, StartModel
from mbrl_ref.oracle.replay.probes import Trajectory
from mbrl_ref.oracle.reporting.findings import Allowed, Finding
from mbrl_ref.oracle.reporting.formatting import format_number, format_term
from mbrl_ref.oracle.reporting.lines import create_finding
from mbrl_ref.oracle.tolerance import compute_tolerance

MAX_QUERY_POINTS = 8
"""A trajectory of up to this length is queried after every step, and a longer one at this many points."""

Distribution = Mapping[tuple[float, ...], float]


@attrs.frozen
class ModelProbe:
    history: Trajectory
    n_states: int = 6
    n_actions: int = 4
    is_reverse: bool = False
    """Whether to query the reverse model, and not the forward one."""


class _Query(NamedTuple):
    request: Request
    history: Trajectory
    """The steps learned so far."""
    references: Mapping[ModelName, Model]


def run_model_probe(
    client: CandidateClient, probe: ModelProbe, readings: Sequence[ModelName], seed: int
) -> list[ModelName] | Finding:
    """Return the readings that explain all replies, or the finding that refuted the last of them.

    Raises:
        SkipCheck: The model does not support a request.
    """
    queries = [
        _Query(StartModel(probe.n_states, probe.n_actions, seed), (), {}),
        *_list_queries(probe, readings),
    ]
    replies, error = client.send_requests([query.request for query in queries])
    consistent = list(readings)

    def attach_query(finding: Finding, query: _Query) -> Finding:
        return attrs.evolve(
            finding,
            settings=(("n_states", probe.n_states), ("n_actions", probe.n_actions)),
            history=query.history,
        )

    for query, reply in zip(queries, replies, strict=False):
        if is_unsupported(reply):
            raise ExcludedCheck(f"the candidate does not support {query.request.to_message()['op']}")
        try:
            findings = [_compare_reply(query, reading, reply) for reading in consistent]
        except CandidateError as invalid_reply:
            return attach_query(invalid_reply.finding, query)
        if findings[0] is not None and all(findings):
            return attach_query(findings[0], query)
        consistent = [
            reading for reading, finding in zip(consistent, findings, strict=True) if finding is None
        ]
    return consistent if error is None else attach_query(error.finding, queries[len(replies)])


def _list_queries(probe: ModelProbe, readings: Sequence[ModelName]) -> Iterator[_Query]:
    """Query only what has been observed, since the lectures leave the rest undefined."""
    references: dict[ModelName, Model] = {
        name: MODELS[name](probe.n_states, probe.n_actions) for name in readings
    }
    interval = math.ceil(len(probe.history) / MAX_QUERY_POINTS)
    for step_count, step in enumerate(probe.history, 1):
        history, references = (
            probe.history[:step_count],
            {name: model.update(step) for name, model in references.items()},
        )
        yield _Query(Learn(step), history, references)
        if (len(probe.history) - step_count) % interval:
            continue
        if probe.is_reverse:
            for state in dict.fromkeys(earlier.next_state for earlier in reversed(history)):
                if all(model.reverse(state) for model in references.values()):
                    yield _Query(Reverse(state), history, references)
        else:
            for pair in dict.fromkeys((earlier.state, earlier.action) for earlier in reversed(history)):
                yield _Query(Estimate(*pair), history, references)


def _compare_reply(query: _Query, reading: ModelName, reply: Message) -> Finding | None:
    if isinstance(query.request, Estimate):
        return _compare_forward(query.request, query, reading, reply)
    return (
        _compare_reverse(query.request, query, reading, reply) if isinstance(query.request, Reverse) else None
    )


def _compare_forward(request: Estimate, query: _Query, reading: ModelName, reply: Message) -> Finding | None:
    model, (state, action), has_counts = query.references[reading], request, reading == "counts"
    rows = _read_rows(request, reply, "outcomes", "[next_state, probability, reward]", 1)
    actual: Distribution = {(successor,): probability for successor, probability, _ in rows if probability}
    expected: Distribution = {
        (successor,): probability for successor, probability in model.p(state, action).items()
    }
    if (key := _find_wrong_key(expected, actual)) is not None:
        counts = model.n(state, action)
        arithmetic = f"{counts.get(int(key[0]), 0)} / {sum(counts.values())}" if has_counts else ""
        line = "DQ.e" if not has_counts else "A1.5" if expected.keys() == actual.keys() else "A1.3"
        name = f"p({format_number(key[0])}|{state},{action})"
        return _create_value_finding(
            line, name, Allowed(expected.get(key, 0.0), arithmetic), actual.get(key, 0.0)
        )
    for successor, _, reward in (row for row in rows if (row[0],) in expected and row[1]):
        rewards = [
            step.reward
            for step in query.history
            if (step.state, step.action, step.next_state) == (state, action, successor)
        ]
        mean = model.r(state, action, int(successor))
        if not abs(reward - mean) <= compute_tolerance(max(map(abs, rewards)), 0, len(rewards)):
            total = (
                f"({' + '.join(map(format_term, rewards))})"
                if len(rewards) <= MAX_QUERY_POINTS
                else format_number(math.fsum(rewards))
            )
            allowed = Allowed(mean, f"{total} / {len(rewards)}" if has_counts and len(rewards) > 1 else "")
            return _create_value_finding(
                "A1.6" if has_counts else "DQ.e",
                f"r({state},{action},{format_number(successor)})",
                allowed,
                reward,
            )
    return None


def _compare_reverse(request: Reverse, query: _Query, reading: ModelName, reply: Message) -> Finding | None:
    rows = _read_rows(request, reply, "predecessors", "[state, action, probability]", 2)
    actual: Distribution = {
        (state, action): probability for state, action, probability in rows if probability
    }
    expected: Distribution = {
        (*pair,): probability
        for pair, probability in query.references[reading].reverse(request.state).items()
    }
    if reading != "counts" and actual.keys() == expected.keys():
        return None  # The slides' model has no counts by which to weight its predecessors.
    if (key := _find_wrong_key(expected, actual)) is None:
        return None
    arrivals = [(step.state, step.action) for step in query.history if step.next_state == request.state]
    arithmetic = f"{sum(pair == key for pair in arrivals)} / {len(arrivals)}" if reading == "counts" else ""
    name = f"p({format_number(key[0])},{format_number(key[1])}|{request.state})"
    return _create_value_finding(
        "A1.7", name, Allowed(expected.get(key, 0.0), arithmetic), actual.get(key, 0.0)
    )


def _find_wrong_key(expected: Distribution, actual: Distribution) -> tuple[float, ...] | None:
    """Return a key with the wrong probability, preferably one that should be absent."""
    keys = [*(key for key in actual if key not in expected), *expected]
    return next(
        (
            key
            for key in keys
            if not abs(actual.get(key, 0.0) - expected.get(key, 0.0)) <= compute_tolerance(1.0)
        ),
        None,
    )


def _create_value_finding(line: str, name: str, allowed: Allowed, actual: float) -> Finding:
    finding = create_finding(line, f"{name} should be {allowed}, but is {format_number(actual)}")
    return attrs.evolve(finding, allowed=(allowed,), got=actual)


def _read_rows(
    request: Request, reply: Message, field: str, layout: str, key_length: int
) -> list[list[float]]:
    rows = reply.get(field)
    if isinstance(rows, list) and all(isinstance(row, list) and len(row) == 3 for row in rows):
        numbers = [
            [math.nan if value is None else value for value in row] for row in rows
        ]  # JSON has no NaN.
        are_numbers = all(isinstance(value, Real) for row in numbers for value in row)
        if are_numbers and all(math.isfinite(value) for row in numbers for value in row[:key_length]):
            return numbers
    raise create_protocol_error(f"{field} must be a list of {layout}, not {excerpt(rows)}", request)
