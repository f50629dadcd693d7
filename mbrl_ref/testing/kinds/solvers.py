"""The invariants of a solver of MDPs."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from hypothesis import strategies as st

from mbrl_ref.formats.protocol import Table
from mbrl_ref.mdp import MDP
from mbrl_ref.oracle.errors import SkipCheck
from mbrl_ref.oracle.suites.agent.convergence import STOCHASTIC_MDP
from mbrl_ref.solvers import solve
from mbrl_ref.testing.kinds.invariant import (
    Example,
    Invariant,
    InvariantViolation,
    Outcome,
    SystemUnderTest,
    UserCodeError,
    list_outcomes,
)
from mbrl_ref.testing.kinds.solver_calls import call_solver
from mbrl_ref.testing.strategies import mdps


def _solve_exactly(mdp: MDP, gamma: float) -> tuple[Table, float]:
    """Return Q*, which is 0 in a terminal state, and the bound on its error."""
    solution = solve(mdp, gamma)
    return np.where(solution.available, solution.q, 0.0), solution.error_bound


def _require_close(values: Table, expected: Table, tolerance: float, description: str) -> None:
    for index in np.argwhere(~(np.abs(values - expected) <= tolerance)).tolist():
        name = f"{'VQ'[len(index) - 1]}({', '.join(map(str, index))})"
        raise InvariantViolation(
            f"{name} is {values[tuple(index)]:.9g}; expected {description}, "
            f"{expected[tuple(index)]:.9g} ± {tolerance:.2g}."
        )


def check_bellman_equation(system: SystemUnderTest, outcomes: Sequence[Outcome], gamma: float) -> None:
    """One more backup moves the result by at most 1 + γ times the tolerance."""
    mdp = MDP.from_outcomes(outcomes)
    (p, r), values = mdp.to_arrays(), call_solver(system, mdp, gamma, _solve_exactly(mdp, gamma)[0]).values
    q = r + gamma * p @ (values if values.ndim == 1 else values.max(axis=1))
    tolerance = (1 + gamma) * system.tolerance * max(1.0, *np.abs(values[np.isfinite(values)]).ravel())
    _require_close(values, q if values.ndim == 2 else q.max(axis=1), tolerance, "its own backup")


def check_optimum(system: SystemUnderTest, outcomes: Sequence[Outcome], gamma: float) -> None:
    """The values are the optimum within the tolerance, and a policy takes only optimal actions."""
    _require_optimum(system, MDP.from_outcomes(outcomes), gamma)


def _require_optimum(system: SystemUnderTest, mdp: MDP, gamma: float) -> None:
    q, error_bound = _solve_exactly(mdp, gamma)
    values, policy, relative_tolerance = call_solver(system, mdp, gamma, q)
    expected = q if values.ndim == 2 else q.max(axis=1)
    tolerance = relative_tolerance * max(1.0, np.abs(expected).max()) + error_bound
    _require_close(values, expected, tolerance, "the optimum")
    if policy is not None:
        for state, action in np.argwhere(
            (policy > 0) & (q < q.max(axis=1, keepdims=True) - 2 * tolerance)
        ).tolist():
            raise InvariantViolation(
                f"The policy takes action {action} in state {state}, which is worth {q[state, action]:.9g}; expected "
                f"an action worth {q[state].max():.9g}."
            )


def check_terminal_flag(system: SystemUnderTest, outcomes: Sequence[Outcome], gamma: float) -> None:
    """An outcome whose terminal flag is set adds no value of its next state, even if that state has actions."""
    check_optimum(system, outcomes, gamma)


def check_edge_case(system: SystemUnderTest, outcomes: Sequence[Outcome], gamma: float) -> None:
    """At the edge of the domain, the solver refuses the input or returns the optimum."""
    try:
        check_optimum(system, outcomes, gamma)
    except UserCodeError as error:
        raise SkipCheck(f"the solver refuses this input: {str(error).splitlines()[0]}") from None


def check_slippery_grid(system: SystemUnderTest, size: int, slip_probability: float, gamma: float) -> None:
    """In a symmetric grid, actions tie up to rounding. The solver still ends, with the optimum."""
    moves, last = [(0, 1), (1, 0), (0, -1), (-1, 0)], size**2 - 1
    p, r = np.zeros((size**2, 4, size**2)), -np.ones((size**2, 4))
    for row, column, action in np.ndindex(size, size, 4):
        for turn, probability in (0, 1 - 2 * slip_probability), (1, slip_probability), (3, slip_probability):
            next_row, next_column = np.clip(np.add((row, column), moves[(action + turn) % 4]), 0, size - 1)
            p[row * size + column, action, next_row * size + next_column] += probability
    p[last], r[last] = np.eye(size**2)[last], 0
    _require_optimum(system, MDP.from_arrays(p, r, layout="SAS"), gamma)


def _generate_problems(_: SystemUnderTest) -> st.SearchStrategy[Example]:
    problems = mdps().filter(lambda mdp: mdp.n_states > 1 and mdp.n_actions > 1)
    return st.fixed_dictionaries(
        {"outcomes": problems.map(list_outcomes), "gamma": st.sampled_from([0.5, 0.9])}
    )


def _create_trap(gamma: float, *outcomes: Outcome) -> Invariant:
    """A problem with one state or one action gets a copy of it, so that no solver refuses its size."""
    rows = list(outcomes)
    if not any(row[1] for row in rows):
        rows += [(row[0], 1, *row[2:]) for row in rows]
    if not any(row[0] or row[3] for row in rows):
        rows += [(1, row[1], row[2], 1, *row[4:]) for row in rows]
    return Invariant(
        check_optimum,
        None,
        [{"outcomes": rows, "gamma": gamma}],
        requires="undiscounted" if gamma == 1 else None,
    )


GRIDS = [
    {"size": size, "slip_probability": slip_probability, "gamma": gamma}
    for size, slip_probability, gamma in product((2, 3, 4, 5), (0.1, 0.05, 0.2), (0.9, 0.95))
]
CLIFF = {
    "outcomes": [
        (0, 0, 1, 1, -1.0, True),
        (0, 1, 1, 0, -1.0, False),
        (1, 0, 1, 1, -1.0, True),
        (1, 1, 1, 0, -1.0, False),
    ],
    "gamma": 0.9,
}
"""As in CliffWalking, the state in which an episode ends has ordinary rows."""


def _list_gambler_outcomes(goal: int) -> list[Outcome]:
    """Heads has probability 2/5. A stake that is too high is cut down."""
    return [
        (
            capital,
            action,
            p,
            capital + sign * stake,
            float(capital + sign * stake == goal),
            capital + sign * stake in (0, goal),
        )
        for capital in range(1, goal)
        for action in range(goal // 2)
        for stake in [min(action + 1, capital, goal - capital)]
        for p, sign in (("2/5", 1), ("3/5", -1))
    ]


INVARIANTS = {
    "satisfies-the-bellman-equation": Invariant(check_bellman_equation, _generate_problems, example_count=60),
    "matches-the-optimum": Invariant(check_optimum, _generate_problems, example_count=60),
    "copes-with-gamma-0": Invariant(
        check_edge_case, None, [{"outcomes": list_outcomes(STOCHASTIC_MDP), "gamma": 0.0}]
    ),
    "copes-with-one-state": Invariant(
        check_edge_case,
        None,
        [{"outcomes": [(0, 0, 1, 0, 1.0, False), (0, 1, 1, 0, 2.0, False)], "gamma": 0.5}],
    ),
    "copes-with-one-action": Invariant(
        check_edge_case,
        None,
        [{"outcomes": [(0, 0, 1, 1, 1.0, False), (1, 0, 1, 0, 2.0, False)], "gamma": 0.5}],
    ),
    "copes-with-tied-actions": Invariant(check_slippery_grid, None, GRIDS),
    "respects-the-terminal-flag": Invariant(check_terminal_flag, None, [CLIFF], requires="gymnasium"),
    "has-no-iteration-cap": _create_trap(0.999, (0, 0, 1, 0, 1.0, False)),
    "does-not-stop-early": _create_trap(
        0.9,
        (0, 0, "3/4", 0, 2.0, False),
        (0, 0, "1/4", 1, 2.0, False),
        (1, 0, "3/4", 1, 1.0, False),
        (1, 0, "1/4", 0, 1.0, False),
    ),
    "copes-with-equal-rewards": _create_trap(0.9, (0, 0, 1, 1, 1.0, False), (1, 0, 1, 0, 1.0, False)),
    "copes-with-negative-values": _create_trap(0.99, (0, 0, 1, 0, -1.0, False), (0, 1, 1, 0, -2.0, False)),
    "tells-states-from-actions": _create_trap(
        0.9,
        (0, 0, 1, 0, 0.0, False),
        (0, 1, 1, 1, -1.0, False),
        (1, 0, 1, 0, 3.0, False),
        (1, 1, 1, 0, 1.0, False),
    ),
    "carries-value-along-a-chain": _create_trap(
        0.99,
        *(
            (
                state,
                action,
                1,
                max(state + 2 * action - 1, 0),
                float(state == 39 and action),
                state == 39 and action == 1,
            )
            for state in range(40)
            for action in (0, 1)
        ),
    ),
    "ends-when-a-policy-never-does": _create_trap(1.0, (0, 0, 1, 0, -1.0, False), (0, 1, 1, 1, -1.0, True)),
    "solves-the-gambler": _create_trap(1.0, *_list_gambler_outcomes(8)),
}
