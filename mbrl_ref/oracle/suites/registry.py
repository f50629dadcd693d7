"""Chooses the suite for a candidate. Suites are imported on first use."""

from collections.abc import Callable, Mapping

from mbrl_ref.errors import InputError
from mbrl_ref.oracle.errors import SetupError
from mbrl_ref.oracle.execution.client import CandidateClient
from mbrl_ref.oracle.options import ALIASES, Algorithm, Options
lazy from mbrl_ref.oracle.suites.agent import dyna_q, dyna_q_plus, q_learning, sweeping
lazy from mbrl_ref.oracle.suites.agent.session import AgentSuite
lazy from mbrl_ref.oracle.suites.game.checks import GAME_SUITE
lazy from mbrl_ref.oracle.suites.loop.checks import create_driven_suite, create_loop_suite
lazy from mbrl_ref.oracle.suites.model.checks import MODEL_SUITE
lazy from mbrl_ref.oracle.suites.planner.checks import PLANNER_SUITE
lazy from mbrl_ref.oracle.suites.search.checks import SEARCH_SUITE
lazy from mbrl_ref.oracle.suites.session import Suite

AGENT_SUITES: Mapping[str, Callable[[], AgentSuite]] = {
    "q-learning": lambda: q_learning.SUITE,
    "dyna-q": lambda: dyna_q.SUITE,
    "dyna-q-plus": lambda: dyna_q_plus.SUITE,
    "prioritized-sweeping": lambda: sweeping.SUITE,
}
SUITES: Mapping[str, Callable[[], Suite]] = {
    "model": lambda: MODEL_SUITE,
    "q-planning": lambda: PLANNER_SUITE,
    **AGENT_SUITES,
    "mcts": lambda: SEARCH_SUITE,
}


def resolve_algorithm(algorithm: Algorithm) -> Algorithm:
    """Return the name of the algorithm's suite, or raise `InputError` if it has none."""
    if algorithm not in (*SUITES, *ALIASES):
        raise InputError(f"algorithm must be one of {', '.join(SUITES)}, not {algorithm!r}")
    return ALIASES.get(algorithm, algorithm)


def select_suite(algorithm: Algorithm, client: CandidateClient, options: Options) -> Suite:
    """Return the suite of `algorithm`, or that of training functions or of games if the candidate is one.

    Raises:
        InputError: `algorithm` is unknown.
        SetupError: A training function claims an algorithm that is not an agent's.
    """
    algorithm = resolve_algorithm(algorithm)
    if algorithm in AGENT_SUITES:
        agent_suite = AGENT_SUITES[algorithm]()
        if client.read_capabilities(agent_suite.factory_type.spec.name).action_source == "loop":
            return create_driven_suite(agent_suite)
    if client.owns_loop:
        if algorithm not in AGENT_SUITES:
            raise SetupError(f"A function of env is checked as {' or '.join(AGENT_SUITES)}, not {algorithm}.")
        return create_loop_suite(AGENT_SUITES[algorithm]())
    if algorithm == "mcts" and (
        "two-player" in options.scope or "position" in client.read_capabilities(algorithm).search_parameters
    ):
        return GAME_SUITE
    return SUITES[algorithm]()
