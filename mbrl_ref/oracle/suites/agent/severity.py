"""Measures how much an agent's faults matter: whether it still reaches Q*."""

from collections.abc import Sequence
from itertools import accumulate, chain

from mbrl_ref.formats.protocol import Table
from mbrl_ref.mdp import MDP
from mbrl_ref.oracle.binding.capabilities import Capabilities
from mbrl_ref.oracle.errors import SkipCheck
from mbrl_ref.oracle.execution.replies import NonFiniteError, read_action, read_finite_table
from mbrl_ref.oracle.execution.requests import Act, Learn
from mbrl_ref.oracle.reporting.report import Convergence
from mbrl_ref.oracle.suites.agent import convergence
from mbrl_ref.oracle.suites.agent.runner import AgentRunner
from mbrl_ref.tables.transition import Transition

DESCRIPTIONS: dict[Convergence, str] = {
    "converges": "reaches Q*",
    "improves": "improves but does not reach Q*",
    "no-progress": "ends no nearer to Q* than it began",
}


def measure_convergence(runner: AgentRunner, capabilities: Capabilities, mdp: MDP, seed: int) -> Convergence:
    """Return how near the agent's Q comes to Q* of `mdp`.

    Raises:
        SkipCheck: The agent's hard-coded γ is 1, or it takes actions that `mdp` lacks.
    """
    alpha = convergence.ALPHAS[convergence.is_deterministic(mdp)]
    start = runner.factory.create_probe(
        None,
        2,
        0,
        alpha=alpha,
        gamma=convergence.GAMMA,
        epsilon=1.0,
        n_states=mdp.n_states,
        n_actions=mdp.n_actions,
    )
    [probe] = runner.fit_probes([start], capabilities)
    settings = probe.settings
    takes_other_actions = capabilities.action_mode == "own" and settings.n_actions != mdp.n_actions
    if settings.gamma >= 1 or takes_other_actions:
        raise SkipCheck("the agent's limits exclude this MDP")
    initial_q = runner.run_probe(probe, capabilities).run.first_table()

    def teach(chunks: Sequence[Sequence[Transition]]) -> list[Table]:
        batches = [runner.create_bulk_requests(chunk) for chunk in chunks]
        replies, error = runner.client.send_requests(list(chain.from_iterable(batches)))
        if error is not None:
            raise error
        return [
            read_finite_table(replies[end - 1].get("q"), settings.shape)
            for end in accumulate(map(len, batches))
        ]

    def act(state: int) -> int:
        return read_action(runner.client.send_request(Act(state)), settings.n_actions)

    def learn(step: Transition) -> Table:
        return read_finite_table(runner.client.send_request(Learn(step)).get("q"), settings.shape)

    padded = MDP.from_outcomes(list(mdp), n_states=settings.n_states, n_actions=settings.n_actions)
    train = (
        convergence.follow_own_actions(act, learn, padded, seed)
        if capabilities.action_mode == "own"
        else convergence.teach_random_walk(teach, padded, seed, None)
    )
    max_rounds = 7 if settings.alpha < alpha or settings.gamma > convergence.GAMMA else 3
    try:
        gap = convergence.find_gap(train, padded, max_rounds=max_rounds, gamma=settings.gamma)
    except NonFiniteError:
        return "no-progress"
    if gap is None:
        return "converges"
    return (
        "improves" if gap.compute_total_error(gap.q) < gap.compute_total_error(initial_q) else "no-progress"
    )


def is_stochastic(trajectory: Sequence[Transition]) -> bool:
    """Return whether some pair has two outcomes in `trajectory`."""
    return len(set(trajectory)) > len({(step.state, step.action) for step in trajectory})
