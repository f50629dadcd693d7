"""A solution and a comparison, as JSON and as CSV."""

from collections.abc import Iterator
from itertools import compress

import attrs
import numpy as np

from mbrl_ref.formats.output import json_number, spreadsheet_safe
from mbrl_ref.solvers import Comparison, Solution

AnySolution = Solution[np.float64] | Solution[np.object_]


def solution_json(best: AnySolution) -> dict[str, object]:
    actions = list(best.actions)
    return {
        "states": list(best.states),
        "actions": actions,
        "q": [
            [json_number(value) if there else None for value, there in zip(values, available, strict=True)]
            for values, available in zip(best.q.tolist(), best.available.tolist(), strict=True)
        ],
        "v": list(map(json_number, best.v.tolist())),
        "policy": [None if action is None else actions[action] for action in best.policy],
        "error_bound": json_number(best.error_bound),
        "optimal_actions": [list(compress(actions, optimal)) for optimal in best.optimal.tolist()],
    }


def comparison_json(comparison: Comparison) -> dict[str, object]:
    fields = attrs.asdict(
        comparison,
        filter=lambda field, _: field.name != "solution",
        value_serializer=lambda _owner, _field, value: (
            json_number(value) if isinstance(value, float) else value
        ),
    )
    return {"max_error": json_number(comparison.max_error), **fields}


def solution_rows(best: AnySolution) -> Iterator[tuple[object, ...]]:
    """A header, and a row for each available pair."""
    states, actions = (
        [spreadsheet_safe(str(label)) for label in labels] for labels in (best.states, best.actions)
    )
    pairs, values = np.argwhere(best.available).tolist(), best.q[best.available].tolist()
    yield "state", "action", "q", "optimal", "policy"
    for (state, action), value, optimal in zip(
        pairs, values, best.optimal[best.available].tolist(), strict=True
    ):
        yield states[state], actions[action], json_number(value), optimal, best.policy[state] == action
