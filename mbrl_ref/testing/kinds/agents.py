"""The invariants of an agent that learns Q."""

from collections.abc import Sequence
from functools import cache, partial
from random import Random
from typing import Any, cast

import numpy as np
from hypothesis import strategies as st

from mbrl_ref.errors import InputError
from mbrl_ref.formats.protocol import Table, table
from mbrl_ref.formats.trace import Settings
from mbrl_ref.mdp import MDP
from mbrl_ref.oracle.binding.adapter import Binding
from mbrl_ref.oracle.binding.binder import bind_candidate
from mbrl_ref.oracle.binding.capabilities import NEAR_ZERO, Capabilities
from mbrl_ref.oracle.binding.native import to_factory
from mbrl_ref.oracle.binding.server import owns_loop
from mbrl_ref.oracle.binding.targets import infer_agent_algorithm
from mbrl_ref.oracle.errors import BindingError, SkipCheck
from mbrl_ref.oracle.suites.agent import convergence
from mbrl_ref.oracle.suites.agent.calibration import calibrate_candidate
from mbrl_ref.oracle.suites.agent.runner import AgentRunner
from mbrl_ref.oracle.suites.registry import AGENT_SUITES
from mbrl_ref.oracle.tolerance import compute_tolerance
from mbrl_ref.tables.transition import Transition
from mbrl_ref.testing.kinds.invariant import (
    Example,
    Invariant,
    InvariantViolation,
    Outcome,
    Step,
    SystemUnderTest,
    compute_sizes,
    generate_mdps,
    generate_trajectories,
    list_outcomes,
)

DEFAULT_SETTINGS = {"planning_updates": 2, "epsilon": 0.1, "theta": 1e-4, "kappa": 0.0, "seed": 0}
EXPLORATION_STEPS, MIN_EXPLORING_ACTIONS = 200, 10
"""At ε = 0.8 with two actions, 80 exploring actions are expected, and fewer than 10 have a probability below 1e-25."""


@cache
def _bind_agent(system: SystemUnderTest) -> tuple[Binding, Capabilities]:
    build = to_factory(system.target)
    algorithm = infer_agent_algorithm(getattr(build, "__name__", ""), build) or "dyna-q"
    try:
        binding = system.call(f"Binding {system.name}", bind_candidate, build, algorithm)
    except BindingError as error:
        if not owns_loop(build):
            raise
        raise SkipCheck(f"the function cannot be driven step by step: {error.reason}") from None
    capabilities = system.client.read_capabilities(algorithm)
    if "gamma" in capabilities.unsupported:
        runner = AgentRunner(system.client, AGENT_SUITES[algorithm]().factory_type(Random(0)))
        system.call_count += 1
        capabilities = calibrate_candidate(runner, capabilities)[0]
    return binding, capabilities


class _Agent:
    """A new instance of the user's agent. A training loop takes its own actions in place of those that it is given."""

    def __init__(self, system: SystemUnderTest, **values: Any) -> None:
        binding, self.capabilities = _bind_agent(system)
        values = {**DEFAULT_SETTINGS, **values, **self.capabilities.fixed_values}
        for name, size in zip(("n_states", "n_actions"), self.capabilities.fixed_shape, strict=True):
            if size is not None and size < values[name]:
                raise SkipCheck(f"the agent's hard-coded {name} is {size}")
            values[name] = size or values[name]
        if values["gamma"] >= 1:
            raise SkipCheck("the agent's hard-coded γ is 1")
        self.settings, self._system = Settings(**{"algorithm": binding.algorithm, **values}), system
        self.takes_own_actions = self.capabilities.action_mode == "own"
        start = partial(binding.start, self.settings.request(), takes_own_actions=self.takes_own_actions)
        self._adapter = system.call(f"The constructor of {system.name}", start)

    @property
    def q(self) -> Table:
        try:
            return table(self._system.call("Reading Q", lambda: self._adapter.q), self.settings.shape)
        except InputError as error:
            raise BindingError(f"{error}.") from None

    def require_policy(self) -> None:
        if not self._adapter.can_act:
            raise SkipCheck("the agent has no method that chooses an action")
        if "epsilon" in self.capabilities.unsupported:
            raise SkipCheck("the agent's ε cannot be set")

    def act(self, state: int) -> int:
        action = self._system.call(f"Choosing an action in state {state}", self._adapter.act, state)
        if action not in range(self.settings.n_actions):
            raise InvariantViolation(
                f"It chose the action {action!r}; expected 0 to {self.settings.n_actions - 1}."
            )
        return int(cast(int, action))

    def learn(self, step: Step) -> None:
        self._system.call(f"Learning the step {step}", self._adapter.learn, *step)

    def learn_after_acting(self, step: Step) -> int | None:
        """Return the action that it chose. It learns that one if it takes its own actions."""
        action = self.act(step[0]) if self._adapter.can_act else None
        self.learn((step[0], action, *step[2:]) if self.takes_own_actions and action is not None else step)
        return action


def check_bounds(
    system: SystemUnderTest, steps: Sequence[Step], alpha: float, gamma: float, repeats: int
) -> None:
    """Q stays finite, and between min(0, r) / (1 − γ) and max(0, r) / (1 − γ), unless it starts beyond them."""
    agent = _Agent(system, **compute_sizes(steps), alpha=alpha, gamma=gamma)
    returns = [0.0, *(step[2] / (1 - agent.settings.gamma) for step in steps)]
    low, high = min(*returns, agent.q.min()), max(*returns, agent.q.max())
    tolerance = compute_tolerance(max(-low, high))
    can_repeat = not agent.takes_own_actions or steps[-1][4] or steps[-1][3] == steps[0][0]
    for number, step in enumerate(list(steps) * (repeats if can_repeat else 1), 1):
        agent.learn_after_acting(step)
        q = agent.q
        for state, action in np.argwhere(~((low - tolerance <= q) & (q <= high + tolerance))):
            raise InvariantViolation(
                f"Q({state},{action}) is {q[state, action]:g} after step {number}; "
                f"expected a value in [{low:g}, {high:g}]."
            )


def check_greedy_actions(system: SystemUnderTest, steps: Sequence[Step]) -> None:
    """At ε = 0, each action has the highest value in its state."""
    agent = _Agent(system, **compute_sizes(steps), alpha=0.5, gamma=0.5, epsilon=NEAR_ZERO)
    agent.require_policy()

    def require_greedy(state: int, action: int | None, *tables: Table) -> None:
        if all(q[state, action] < q[state].max() - compute_tolerance(np.abs(q[state]).max()) for q in tables):
            raise InvariantViolation(
                f"It took action {action} in state {state}; expected a best action of Q = {tables[0][state].tolist()}."
            )

    previous_q = agent.q
    for step in steps:
        q = agent.q
        # One that takes its own actions may choose the next before it learns.
        require_greedy(step[0], agent.learn_after_acting(step), q, *[previous_q] * agent.takes_own_actions)
        previous_q = q
    for state in () if agent.takes_own_actions else sorted({step[0] for step in steps}) * 3:
        require_greedy(state, agent.act(state), agent.q)


def check_exploration(system: SystemUnderTest, epsilon: float) -> None:
    """With a high ε, it often takes an action that is not greedy."""
    agent = _Agent(system, n_states=2, n_actions=2, alpha=0.5, gamma=0.5, epsilon=epsilon)
    agent.require_policy()
    count = 0
    for _ in range(EXPLORATION_STEPS):
        row, action = agent.q[0], agent.act(0)
        count += row[action] < row.max()
        agent.learn((0, action, 1.0 + action, 1, True))
    if count < MIN_EXPLORING_ACTIONS:
        raise InvariantViolation(
            f"At ε = {epsilon} it took a worse action in {count} of {EXPLORATION_STEPS} steps; expected about "
            f"{epsilon * EXPLORATION_STEPS / 2:.0f}."
        )


def check_convergence(system: SystemUnderTest, outcomes: Sequence[Outcome]) -> None:
    """Under random actions, Q comes within 5% of the model's optimum, or 12% in a stochastic MDP, and stays there."""
    mdp = MDP.from_outcomes(outcomes)
    is_deterministic, takes_own_actions = (
        convergence.is_deterministic(mdp),
        _bind_agent(system)[1].action_mode == "own",
    )
    # With ε near 0, an on-policy method such as Expected SARSA has the same fixed point as Q-learning.
    agent = _Agent(
        system, n_states=mdp.n_states, n_actions=max(mdp.n_actions, 2), alpha=convergence.ALPHAS[is_deterministic],
        gamma=convergence.GAMMA, epsilon=1.0 if takes_own_actions else NEAR_ZERO,
    )  # fmt: skip
    settings = agent.settings
    padded = MDP.from_outcomes(list(mdp), n_states=settings.n_states, n_actions=settings.n_actions)

    def teach(chunks: Sequence[Sequence[Transition]]) -> list[Table]:
        tables = []
        for chunk in chunks:
            for step in chunk:
                agent.learn_after_acting(step.astuple())
            tables.append(agent.q)
        return tables

    def learn(step: Transition) -> Table:
        agent.learn(step.astuple())
        return agent.q

    if takes_own_actions:
        agent.require_policy()
        if settings.n_actions != mdp.n_actions:
            raise SkipCheck(f"the agent takes its own actions, and has {settings.n_actions}")
    train = (
        convergence.follow_own_actions(agent.act, learn, padded, 0)
        if takes_own_actions
        else convergence.teach_random_walk(teach, padded, 0)
    )
    if (gap := convergence.find_gap(train, padded, gamma=settings.gamma)) is None:
        return
    if not is_deterministic and settings.algorithm == "prioritized-sweeping":
        raise SkipCheck("prioritized sweeping with sampled backups need not converge in a stochastic MDP")
    if not is_deterministic and _keeps_last_outcome(system):
        raise SkipCheck("the agent's model keeps each pair's last outcome, so it assumes a deterministic MDP")
    raise InvariantViolation(
        f"Q{gap.pair} is about {gap.actual:.4g} after {gap.step_count} steps at α = {settings.alpha} and "
        f"γ = {settings.gamma}; expected {gap.optimum:.4g} ± {gap.margin:.2g}."
    )


def _keeps_last_outcome(system: SystemUnderTest) -> bool:
    """Return whether planning moves Q all the way to a reward that one step in ten gave."""
    agent = _Agent(
        system, n_states=3, n_actions=2, alpha=0.5, gamma=0.5, epsilon=NEAR_ZERO, planning_updates=100
    )
    for step in [(0, 0, 1.0, 1, True)] * 9 + [(0, 0, 9.0, 2, True)]:
        agent.learn_after_acting(step)
    return bool(abs(agent.q[0].max() - 9) < 1e-3)


def _generate_training_examples(system: SystemUnderTest) -> st.SearchStrategy[Example]:
    rates = {"alpha": st.sampled_from([0.5, 1.0, 0.1]), "gamma": st.sampled_from([0.5, NEAR_ZERO, 0.9])}
    return st.fixed_dictionaries(
        {"steps": generate_trajectories(system), **rates, "repeats": st.sampled_from([1, 8])}
    )


def _generate_mdp_examples(system: SystemUnderTest, deterministic: bool) -> st.SearchStrategy[Example]:
    if (
        _bind_agent(system)[1].action_mode == "own"
    ):  # Its episodes cannot be truncated, so some states may not recur.
        return st.just(COSTS)
    # Every action is tried, so that none keeps its initial value and counts in the max.
    problems = generate_mdps(deterministic=deterministic, max_states=3).filter(lambda mdp: mdp.n_actions == 2)
    return st.fixed_dictionaries({"outcomes": problems.map(list_outcomes)})


SELF_LOOP = {"steps": [(0, 0, 1.0, 0, False)], "alpha": 0.5, "gamma": 0.5, "repeats": 20}
COSTS = {"outcomes": [(0, 0, 1, 0, -2.0, False), (0, 1, 1, 0, -3.0, False)]}

INVARIANTS = {
    "q-stays-within-bounds": Invariant(check_bounds, _generate_training_examples, [SELF_LOOP], 50),
    "acts-greedily-at-epsilon-0": Invariant(
        check_greedy_actions,
        lambda system: st.fixed_dictionaries({"steps": generate_trajectories(system)}),
        example_count=60,
    ),
    "explores-at-high-epsilon": Invariant(check_exploration, None, [{"epsilon": 0.8}]),
    "converges-in-a-deterministic-world": Invariant(
        check_convergence,
        partial(_generate_mdp_examples, deterministic=True),
        [COSTS, {"outcomes": list_outcomes(convergence.DETERMINISTIC_MDP)}],
        8,
    ),
    "converges-in-a-random-world": Invariant(
        check_convergence,
        partial(_generate_mdp_examples, deterministic=False),
        [{"outcomes": list_outcomes(convergence.STOCHASTIC_MDP)}],
        8,
        "stochastic",
    ),
}
