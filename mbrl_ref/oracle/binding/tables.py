"""Reads a user's Q table in any conventional form, and names states and actions as its owner does."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import islice, product
from numbers import Real
from typing import Any, Literal

import attrs
import numpy as np

from mbrl_ref.formats.protocol import Table


@attrs.frozen
class Encoding:
    """How an agent represents the oracle's state and action indexes."""

    state_form: Literal["index", "coordinates", "reversed-coordinates", "keys"] = "index"
    """With `keys`, the states are those that a new agent's dict already has."""
    actions: Sequence[Hashable] | None = None
    is_action_first: bool = False
    """Whether the actions are the first axis of an array."""

    def list_states(self, q: Any, n_states: int) -> Sequence[Hashable]:
        """Return the first `n_states` states of a new agent whose table is `q`."""
        if self.state_form == "index":
            return range(n_states)
        if self.state_form == "keys":
            return list(dict.fromkeys(state for state, _, _ in list_entries(q)))[:n_states]
        dimensions = (1, n_states) if isinstance(q, Mapping) else self._to_array(q).shape[:-1]
        order = -1 if self.state_form == "reversed-coordinates" else 1
        return [state[::order] for state in islice(product(*map(range, dimensions)), n_states)]

    def read_table(self, q: Any, states: Sequence[Hashable], n_actions: int) -> Table:
        """Return a copy of `q` with a row for each state. An array keeps its own size.

        Raises:
            TypeError, ValueError: `q` is not a table of numbers.
        """
        if type(q) is np.ndarray or not isinstance(q, Mapping):
            array = self._to_array(q)
            return np.array(array.reshape(-1, array.shape[-1]) if array.ndim > 2 else array, dtype=np.float64)
        state_indexes = {state: index for index, state in enumerate(states)}
        action_indexes = {action: index for index, action in enumerate(self.actions or range(n_actions))}
        table = np.zeros((len(states), len(action_indexes)))
        # A defaultdict has its default in every entry that it does not store.
        default = getattr(q, "default_factory", None) or float
        while not isinstance(value := default(), Real | Sequence | np.ndarray) and not value:
            default = getattr(value, "default_factory", None) or float
        table[:] = (
            [value.get(action, 0.0) for action in action_indexes] if isinstance(value, Mapping) else value
        )
        for state, action, value in list_entries(q):
            if state in state_indexes:
                column = action_indexes.get(action, action)
                if column not in range(len(action_indexes)):
                    raise ValueError(f"the table has the unknown action {action!r}")
                table[state_indexes[state], column] = value
        return table

    def _to_array(self, q: Any) -> np.ndarray[Any, Any]:
        return np.moveaxis(np.asarray(q), 0, -1) if self.is_action_first else np.asarray(q)


def list_entries(q: Mapping[Any, Any]) -> Iterator[tuple[Hashable, Any, Any]]:
    """Yield the (state, action, value) of a dict of rows, or of a dict whose keys end with the action."""
    for key, item in q.items():
        if isinstance(item, Real):
            if isinstance(key, tuple):
                yield key[0] if len(key) == 2 else key[:-1], key[-1], item
        else:
            entries = item.items() if isinstance(item, Mapping) else enumerate(item)
            yield from ((key, action, value) for action, value in entries)


def to_dense_table(q: Any, shape: tuple[int, int]) -> Table:
    """Return a copy of a table whose states and actions are indexes."""
    return Encoding().read_table(q, range(shape[0]), shape[1])
