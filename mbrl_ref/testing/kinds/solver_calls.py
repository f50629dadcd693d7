"""Calls a user's solver in its layout, and separates the values that it returns from its policy."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mbrl_ref.formats.protocol import Table, excerpt
from mbrl_ref.mdp import MDP
from mbrl_ref.oracle.errors import BindingError
from mbrl_ref.signatures import get_optional_signature
from mbrl_ref.testing.kinds.invariant import SystemUnderTest


class SolverResult(NamedTuple):
    values: Table
    """V or Q."""
    policy: Table | None
    """The probability of each action in each state."""
    tolerance: float
    """The relative error allowed. In float32, rounding alone leaves up to its epsilon / (1 − γ)."""


def call_solver(system: SystemUnderTest, mdp: MDP, gamma: float, optimal_q: Table) -> SolverResult:
    """Return what the solver gives for `mdp`. `optimal_q` only tells which of several arrays holds the values.

    Raises:
        BindingError: Its parameters or its result do not fit the layout.
    """
    arguments: tuple[object, ...]
    if system.layout == "gymnasium":
        names, arguments = "P, gamma", (_create_gymnasium_table(mdp), gamma)
    else:
        p, r = mdp.to_arrays()
        names, arguments = (
            "p, r, gamma",
            (p.transpose(1, 0, 2).copy() if system.layout == "ASS" else p, r, gamma),
        )
    try:
        if (signature := get_optional_signature(system.target)) is not None:
            signature.bind(*arguments)
    except TypeError as error:
        raise BindingError(
            f"With layout={system.layout!r}, a solver is called with ({names}): {error}."
        ) from None
    result = system.call(f"{system.name}({names}={gamma})", system.target, *arguments)
    arrays = list(_list_arrays(result, optimal_q.shape))
    if not arrays:
        raise BindingError(
            f"A solver returns V of shape {optimal_q.shape[:1]} or Q of shape {optimal_q.shape}, perhaps in a tuple "
            f"with its policy, not {excerpt(result)}."
        )

    def measure_error(array: Table) -> float:
        return float(
            np.nan_to_num(
                np.abs(array - (optimal_q if array.ndim == 2 else optimal_q.max(axis=1))).max(), nan=np.inf
            )
        )

    policies = [_to_policy(array, optimal_q.shape) for array in arrays]
    # An array that could be either is the values if it is nearer to them than the others are.
    index = min(
        range(len(arrays)), key=lambda index: (policies[index] is not None, measure_error(arrays[index]))
    )
    policy = next(
        (
            policy
            for other, policy in enumerate(policies)
            if other != index and policy is not None and measure_error(arrays[other]) > system.tolerance
        ),
        None,
    )
    items = result if isinstance(result, tuple) else [result]
    is_float32 = gamma < 1 and any(getattr(item, "dtype", None) == np.float32 for item in items)
    rounding = float(np.finfo(np.float32).eps) / (1 - gamma) if is_float32 else 0.0
    return SolverResult(arrays[index], policy, max(system.tolerance, rounding))


def _create_gymnasium_table(mdp: MDP) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
    """As in FrozenLake, each action of a terminal state stays there."""
    return {
        state: {
            action: [
                (p, step.next_state, step.reward, step.terminal)
                for p, step in mdp.distribution(state, action)
            ]
            if mdp.actions(state)
            else [(1.0, state, 0.0, True)]
            for action in range(mdp.n_actions)
        }
        for state in range(mdp.n_states)
    }


def _list_arrays(result: Any, shape: tuple[int, ...]) -> Iterator[Table]:
    """Yield the result itself, or else those of its items that have the shape of V or Q."""
    is_collection = isinstance(result, tuple) and not all(isinstance(item, float | int) for item in result)
    for item in result if is_collection else [result]:
        with suppress(TypeError, ValueError, KeyError):
            array = np.asarray(
                [item[state] for state in range(shape[0])] if isinstance(item, Mapping) else item,
                dtype=np.float64,
            )
            if array.shape in (shape, shape[:1]):
                yield array


def _to_policy(array: Table, shape: tuple[int, ...]) -> Table | None:
    if array.ndim == 1:
        return np.eye(shape[1])[array.astype(int)] if np.isin(array, range(shape[1])).all() else None
    return array if (array >= 0).all() and np.allclose(array.sum(axis=1), 1) else None
