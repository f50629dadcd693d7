"""Holds a user's Q table against the truth."""

import math
from itertools import compress
from typing import Literal

import numpy as np
from attrs import field, frozen
from numpy.typing import ArrayLike

from mbrl_ref.errors import InputError
from mbrl_ref.mdp import MDP, DistributionModel
from mbrl_ref.mdp.numbers import Flags, Floats, Integer, Number
from mbrl_ref.mdp.table import Label
from mbrl_ref.solvers.results import Solution
from mbrl_ref.solvers.solving import evaluate, solve
from mbrl_ref.tables.value import restore_with_defaults
lazy from mbrl_ref.libraries import scipy
lazy from mbrl_ref.solvers.graphs import steps_from

LISTED_ERRORS = 10


@frozen
class PairError:
    state: Label
    action: Label
    given: float
    truth: float
    error: float
    """|given - truth|."""


@frozen
class WrongChoice:
    state: Label
    action: Label
    """The table's greedy action."""
    optimal: tuple[Label, ...]
    regret: float
    """V*(state) - Q*(state, action): the cost of this one choice."""


@frozen
class Comparison:
    """Covers the states in which an agent can come to act: where no start is known, all but the end states."""

    solution: Solution[np.float64] | Solution[np.object_] = field(repr=False)
    compared_states: int
    largest_errors: tuple[PairError, ...]
    """Up to ten, the largest first."""
    wrong_choices: tuple[WrongChoice, ...] = field(repr=lambda choices: f"<{len(choices)} states>")
    """Each state whose greedy action is not optimal, the costliest first."""
    largest_loss: float
    """The most that following the greedy policy earns less than V*, from any state."""
    largest_loss_state: Label
    start_loss: float | None
    """The same from the start, if the MDP has one."""
    rms_error: float = math.nan
    """The root mean square of |given - truth| over the available pairs of the compared states."""

    __setstate__ = restore_with_defaults

    @property
    def max_error(self) -> float:
        return self.largest_errors[0].error


def compare(
    model: DistributionModel,
    q: ArrayLike,
    gamma: Number,
    *,
    ties: Literal["first", "random"] = "first",
    exact: bool = False,
    horizon: Integer | None = None,
    tolerance: float | None = None,
) -> Comparison:
    """How far `q` is from Q*, and what acting greedily on it costs. `ties` is how that policy breaks ties."""
    if ties not in ("first", "random"):
        raise InputError(f"ties must be 'first' or 'random', not {ties!r}")
    mdp = MDP.from_model(model)
    given = _table_of(q, mdp)
    best = solve(mdp, gamma, exact=exact, horizon=horizon, tolerance=tolerance)
    states, actions = best.states, best.actions
    visitable = _visitable(mdp)[:, None]
    judged = best.available & visitable
    if not judged.any():
        raise InputError("there is nothing to compare: no action can be taken from the start")
    for state, action in np.argwhere(judged & np.isnan(given))[:1].tolist():
        raise InputError(f"state {states[state]!r}, action {actions[action]!r}: the Q table has no number")

    # Where no agent comes, the table's entries mean nothing, so they must not decide anything either.
    ranked = np.where(judged, given, np.where(best.optimal & ~visitable, 0.0, -math.inf))
    greedy = best.available & (ranked == ranked.max(axis=1)[:, None])
    if ties == "first":
        greedy &= greedy.cumsum(axis=1) == 1
    policy = (
        greedy / np.maximum(greedy.sum(axis=1), 1)[:, None] if ties == "random" else greedy.argmax(axis=1)
    )
    earned = evaluate(mdp, policy, gamma, exact=exact, horizon=horizon, tolerance=tolerance)

    true_q, true_v = best.q.astype(np.float64), best.v.astype(np.float64)
    loss = _excess(true_v, earned.v.astype(np.float64))
    noise = best.error_bound + earned.error_bound
    loss[loss <= (noise if noise < math.inf else 0.0)] = 0.0
    compared = np.flatnonzero(judged.any(axis=1))
    worst = compared[loss[compared].argmax()]
    return Comparison(
        best,
        len(compared),
        _largest_errors(mdp, given, true_q, judged),
        _wrong_choices(mdp, judged & greedy & ~best.optimal, best.optimal, _excess(true_v[:, None], true_q)),
        float(loss[worst]),
        states[int(worst)],
        float(sum(p * loss[state] for state, p in mdp.start_distribution))
        if mdp.start_distribution
        else None,
        float(np.sqrt(np.mean(_excess(given, true_q)[judged] ** 2))),
    )


def _table_of(q: ArrayLike, mdp: MDP) -> Floats:
    shape = mdp.n_states, mdp.n_actions
    try:
        given = np.asarray(q, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the Q table must be an array of numbers of shape {shape}: {error}") from error
    if given.shape != shape:
        raise InputError(
            f"the Q table has shape {given.shape}, but the MDP's states and actions need {shape}"
        )
    return given


def _visitable(mdp: MDP) -> Flags:
    if not mdp.start_distribution:
        return np.ones(mdp.n_states, dtype=bool)
    rows = mdp._table.rows
    edges = rows.state[~rows.terminal].astype(np.int32), rows.next_state[~rows.terminal].astype(np.int32)
    graph = scipy.sparse.csr_array((np.ones(len(edges[0])), edges), shape=(mdp.n_states, mdp.n_states))
    return np.isfinite(steps_from(graph, np.array([state for state, _ in mdp.start_distribution])))


def _excess(one: Floats, other: Floats) -> Floats:
    """one - other, where equal infinities differ by 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(one == other, 0.0, one - other)


def _largest_errors(mdp: MDP, given: Floats, truth: Floats, judged: Flags) -> tuple[PairError, ...]:
    error = abs(_excess(given, truth))
    pairs = np.argwhere(judged)[np.argsort(-error[judged], kind="stable")[:LISTED_ERRORS]]
    return tuple(
        PairError(
            mdp.state_labels[s], mdp.action_labels[a], given.item(s, a), truth.item(s, a), error.item(s, a)
        )
        for s, a in pairs.tolist()
    )


def _wrong_choices(mdp: MDP, wrong: Flags, optimal: Flags, regret: Floats) -> tuple[WrongChoice, ...]:
    states, names = np.flatnonzero(wrong.any(axis=1)), mdp.action_labels
    worst = np.where(wrong, regret, -1.0)[states].argmax(axis=1)
    choices = (
        WrongChoice(mdp.state_labels[s], names[a], tuple(compress(names, best)), regret.item(s, a))
        for s, a, best in zip(states.tolist(), worst.tolist(), optimal[states].tolist(), strict=True)
    )
    return tuple(sorted(choices, key=lambda choice: -choice.regret))
