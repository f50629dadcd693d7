"""The invariants of a learned model."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from statistics import fmean
from typing import Any

from hypothesis import strategies as st

from mbrl_ref.oracle.execution.requests import Estimate, Learn, Request, Reverse, Sample, StartModel
from mbrl_ref.tables.experience import Pair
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

ROUNDING = 1e-5
VISITS = 300
MARGIN = 0.06
"""Outcomes come in exactly their proportions, so counts leave 1/300. The rest allows for a prior of some 15 visits."""
DRAWS = 2000
LOG_INVERSE_SIGNIFICANCE = math.log(2 / 1e-12)
"""By Hoeffding's inequality, a correct sampler fails one comparison with probability at most 1e-12."""


def _query_model(
    system: SystemUnderTest, steps: Sequence[Step], queries: Sequence[Request] = ()
) -> list[Any]:
    shape = compute_sizes(steps)
    requests: list[Request] = [StartModel(**shape, seed=0), *(Learn(Transition(*step)) for step in steps)]
    return system.send_requests([*requests, *queries])[len(requests) :]


def _read_forward_model(
    system: SystemUnderTest, steps: Sequence[Step]
) -> dict[Pair, dict[int, tuple[float, float]]]:
    """Each pair's (probability, reward) by next state."""
    pairs = sorted({step[:2] for step in steps})
    replies = _query_model(system, steps, [Estimate(s, a) for s, a in pairs])
    return {
        pair: {successor: (p, r) for successor, p, r in reply["outcomes"]}
        for pair, reply in zip(pairs, replies, strict=True)
    }


def _read_reverse_model(system: SystemUnderTest, steps: Sequence[Step]) -> dict[int, dict[Pair, float]]:
    """For each state that the forward model can lead to by a step that was seen."""
    forward = _read_forward_model(system, steps)
    states = sorted({step[3] for step in steps if step[3] in forward[step[:2]]})
    replies = system.send_requests([Reverse(state) for state in states])
    return {
        successor: {(s, a): p for s, a, p in reply["predecessors"]}
        for successor, reply in zip(states, replies, strict=True)
    }


def _require_distribution(name: str, distribution: dict[Any, float]) -> None:
    if (
        not all(probability >= 0 for probability in distribution.values())
        or not abs(sum(distribution.values()) - 1) <= ROUNDING
    ):
        raise InvariantViolation(f"{name} is {distribution}, which sums to {sum(distribution.values()):g}.")


def check_probabilities(system: SystemUnderTest, steps: Sequence[Step]) -> None:
    """The probabilities of a pair's next states are non-negative, and sum to 1."""
    for (s, a), row in _read_forward_model(system, steps).items():
        _require_distribution(f"p({s}, {a})", {successor: p for successor, (p, _) in row.items()})


def check_reverse_probabilities(system: SystemUnderTest, steps: Sequence[Step]) -> None:
    """The probabilities of a state's predecessors are non-negative, and sum to 1."""
    for state, row in _read_reverse_model(system, steps).items():
        _require_distribution(f"reverse({state})", row)


def check_reverse_support(system: SystemUnderTest, steps: Sequence[Step]) -> None:
    """A pair precedes a state just when the forward model can lead from it there."""
    forward, seen = _read_forward_model(system, steps), {(*step[:2], step[3]) for step in steps}
    for state, row in _read_reverse_model(system, steps).items():
        for pair in forward:
            leads, precedes = state in forward[pair], pair in row
            if precedes != leads and (precedes or (*pair, state) in seen):  # A prior may lead anywhere.
                raise InvariantViolation(
                    f"reverse({state}) is {row}, but p{pair} {'has' if leads else 'lacks'} state {state}."
                )


def _list_proportional_steps(outcomes: Sequence[Outcome], *, evenly: bool) -> list[Step]:
    """Steps whose outcomes keep to their probabilities at every point, so that nothing is left to luck."""
    by_pair: defaultdict[Pair, list[Outcome]] = defaultdict(list)
    for row in outcomes:
        by_pair[row[:2]].append(row)
    timed: list[tuple[float, Step]] = []
    for pair_index, rows in enumerate(by_pair.values()):
        for s, a, p, successor, reward, terminal in rows:
            count = round(Fraction(p) * VISITS * (1 if evenly else 1 + 2 * (pair_index % 2)))
            timed += [((index + 0.5) / count, (s, a, reward, successor, terminal)) for index in range(count)]
    return [step for _, step in sorted(timed)]


def check_estimates(system: SystemUnderTest, outcomes: Sequence[Outcome]) -> None:
    """After 300 visits of each pair, p is within 0.06 of the truth, and r within 6% of the largest reward."""
    steps = _list_proportional_steps(outcomes, evenly=True)
    scale = max(1.0, *(abs(step[2]) for step in steps))
    for pair, row in _read_forward_model(system, steps).items():
        pair_steps = [step for step in steps if step[:2] == pair]
        for successor in sorted({*row, *(step[3] for step in pair_steps)}):
            matching_rewards, (p, r) = (
                [step[2] for step in pair_steps if step[3] == successor],
                row.get(successor, (0.0, math.nan)),
            )
            if not abs(p - len(matching_rewards) / len(pair_steps)) <= MARGIN:
                raise InvariantViolation(
                    f"p{pair} gives state {successor} the probability {p:g}, and the truth is "
                    f"{len(matching_rewards) / len(pair_steps):g}."
                )
            if len(matching_rewards) >= VISITS / 5 and not abs(r - fmean(matching_rewards)) <= MARGIN * scale:
                raise InvariantViolation(
                    f"r{(*pair, successor)} is {r:g}, and the truth is {fmean(matching_rewards):g}."
                )


def check_reverse_weights(system: SystemUnderTest, outcomes: Sequence[Outcome]) -> None:
    """By Bayes's rule, a predecessor's probability is within 0.06 of its share of p(s' | s, a) n(s, a)."""
    steps = _list_proportional_steps(outcomes, evenly=system.is_deterministic)
    forward, visits = _read_forward_model(system, steps), Counter(step[:2] for step in steps)
    for state, row in _read_reverse_model(system, steps).items():
        flows = {pair: forward[pair].get(state, (0.0, 0.0))[0] * visits[pair] for pair in visits}
        for pair, flow in flows.items():
            if not abs(row.get(pair, 0.0) - flow / sum(flows.values())) <= MARGIN:
                raise InvariantViolation(
                    f"reverse({state}) gives {pair} {row.get(pair, 0.0):g}, not {flow / sum(flows.values()):g}."
                )


def check_samples(system: SystemUnderTest, steps: Sequence[Step]) -> None:
    """`sample` draws next states by p, and their rewards have the mean r."""
    forward = _read_forward_model(system, steps)
    pair = steps[-1][:2]
    [reply] = system.send_requests([Sample(*pair, DRAWS)])
    rewards = [0.0, *(step[2] for step in steps), *(reward for reward, _ in reply["draws"])]
    for successor in sorted({*forward[pair], *(successor for _, successor in reply["draws"])}):
        matching_rewards = [reward for reward, state in reply["draws"] if state == successor]
        (p, r) = forward[pair].get(successor, (0.0, 0.0))
        if (matching_rewards and not p) or abs(len(matching_rewards) / DRAWS - p) > math.sqrt(
            LOG_INVERSE_SIGNIFICANCE / (2 * DRAWS)
        ):
            raise InvariantViolation(
                f"sample{pair} gave state {successor} in {len(matching_rewards)} of "
                f"{DRAWS} draws, and its probability is {p:g}."
            )
        tolerance = (
            (max(rewards) - min(rewards)) * math.sqrt(LOG_INVERSE_SIGNIFICANCE / (2 * len(matching_rewards)))
            if len(matching_rewards) > 1
            else math.inf
        )
        if matching_rewards and not abs(fmean(matching_rewards) - r) <= tolerance + ROUNDING * max(
            1.0, abs(r)
        ):
            raise InvariantViolation(
                f"sample{pair} gives the reward {fmean(matching_rewards):g} on "
                f"average in state {successor}, and r is {r:g}."
            )


def _generate_step_examples(system: SystemUnderTest) -> st.SearchStrategy[Example]:
    return st.fixed_dictionaries({"steps": generate_trajectories(system)})


def _generate_mdp_examples(deterministic: bool) -> st.SearchStrategy[Example]:
    return st.fixed_dictionaries(
        {"outcomes": generate_mdps(deterministic=deterministic, max_states=3).map(list_outcomes)}
    )


CHAIN = {
    "outcomes": [
        (0, 0, 1, 1, -2.5, False),
        (0, 1, 1, 1, 1.0, False),
        (1, 0, 1, 0, 0.0, False),
        (1, 1, 1, 2, 4.0, True),
    ]
}
FORK = {"outcomes": [(0, 0, "1/4", 0, -3.0, False), (0, 0, "1/2", 1, 1.0, True), (0, 0, "1/4", 1, 4.0, True)]}
UNBALANCED = {"steps": [(0, 0, -4.0, 2, True), *[(0, 0, 3.0, 1, True)] * 4, (0, 0, -1.0, 1, True)]}

INVARIANTS = {
    "probabilities-sum-to-1": Invariant(check_probabilities, _generate_step_examples),
    "reverse-sums-to-1": Invariant(check_reverse_probabilities, _generate_step_examples),
    "reverse-has-the-forward-edges": Invariant(check_reverse_support, _generate_step_examples),
    "reverse-follows-bayes": Invariant(
        check_reverse_weights, lambda system: _generate_mdp_examples(system.is_deterministic), [CHAIN], 10
    ),
    "estimates-approach-a-deterministic-mdp": Invariant(
        check_estimates, lambda _: _generate_mdp_examples(True), [CHAIN], 10
    ),
    "estimates-approach-a-random-mdp": Invariant(
        check_estimates, lambda _: _generate_mdp_examples(False), [FORK], 15, "stochastic"
    ),
    "sample-follows-p-and-r": Invariant(check_samples, _generate_step_examples, [UNBALANCED], 20),
}
