"""γ = 1: reduces an MDP to one in which ending the episode is always possible and always better than not."""

from collections.abc import Callable

import numpy as np
from attrs import evolve, frozen

from mbrl_ref.errors import InputError, LimitError
from mbrl_ref.mdp.numbers import Flags, Indices, Numbers, run_edges
from mbrl_ref.solvers import graphs
from mbrl_ref.solvers.iteration import Plan, optimise
from mbrl_ref.solvers.problem import Problem

STOP = -1  # The added pair that pays 0 and ends, which stands for staying in a free cycle for ever.


@frozen(eq=False)
class Part:
    """A problem made from another, with the way back."""

    problem: Problem
    state: Indices
    """For each of the other's states, its number here, or -1."""
    pair: Indices
    """For each pair here, its number in the other, or STOP."""


@frozen(eq=False)
class Reduction:
    original: Problem
    free: Flags
    """The pairs that pay 0 and stay within an end component of such pairs."""
    merged: Part
    """Each such component as one state, which can also stop."""
    finite: Part
    """That, without the states whose value is -∞ and the pairs that can reach them."""

    def lifted(self, plan: Plan) -> tuple[Numbers, Flags, Indices]:
        """The original's values (0 for -∞), where they are -∞, and a policy that attains them."""
        original, place = self.original, self.finite.state[self.merged.state]
        chosen = self.merged.pair[self.finite.pair[plan.policy]]
        taken = np.zeros(len(original.reward), dtype=bool)
        taken[chosen[chosen != STOP]] = True
        # In a component, walk for free to the state whose pair was chosen, or stay in it for ever.
        staying = np.where(self.free, 1.0, 0.0)
        policy = original.choices.argmax(staying, original.choices.max(staying))
        if self.free.any():
            steps = graphs.steps_to(original, taken, self.free)
            policy = np.where(np.isinf(steps), policy, graphs.toward(original, taken, steps, self.free))
        policy[original.choices.state[taken]] = np.flatnonzero(taken)
        return np.append(plan.v, original.zeros(1))[place], place < 0, policy


def reduce(problem: Problem, name: Callable[[int], str]) -> Reduction:
    """`name` describes a pair, for the refusal of a total reward that is unbounded or undefined."""
    component, free = graphs.end_components(problem, problem.reward == 0)
    merged = _part(problem, component, ~free, stopping=problem.choices.state[free])
    _refuse_paying_cycles(merged.problem, lambda pair: name(int(merged.pair[pair])))
    safe, steps = graphs.sure_to_end(merged.problem)
    return Reduction(problem, free, merged, _restricted(merged.problem, safe, np.isfinite(steps), stop=False))


def _part(problem: Problem, state: Indices, pairs: Flags, stopping: Indices) -> Part:
    kept, stops = np.flatnonzero(pairs), np.unique(state[stopping])
    owner = np.append(state[problem.choices.state[kept]], stops)
    order = np.argsort(owner, kind="stable")
    pair = np.append(kept, np.full(len(stops), STOP))[order]
    source = problem.with_stop()
    return Part(source.rearranged(pair % len(source.reward), run_edges(owner[order]), state), state, pair)


def _restricted(problem: Problem, pairs: Flags, states: Flags, stop: bool) -> Part:
    number = np.where(states, states.cumsum() - 1, -1)
    return _part(problem, number, pairs & states[problem.choices.state], np.flatnonzero(states & stop))


def _refuse_paying_cycles(problem: Problem, name: Callable[[int], str]) -> None:
    """Refuses if some cycle's mean reward is 0 or more. Only a cycle that holds a positive reward can be one."""
    paying = (problem.reward > 0) & ~problem.exits
    if not paying.any():
        return
    component, staying = graphs.end_components(problem, ~problem.exits)
    suspects = np.isin(component, component[problem.choices.state[staying & paying]])
    if not suspects.any():
        return
    # Free to stop anywhere, policy iteration prefers never to stop just if some cycle gains.
    part = _restricted(problem, staying, suspects, stop=True)
    cycles = part.problem

    def refuse(pairs: Flags, kind: str, cause: str, error: type[InputError]) -> None:
        on_cycle = graphs.end_components(cycles, pairs)[1] & (cycles.reward > 0)
        if on_cycle.any():
            raise error(
                f"at gamma 1 the total reward is {kind}: {name(int(part.pair[on_cycle.argmax()]))} lies on a "
                f"cycle that can go on for ever and {cause}. "
                "Use a gamma below 1 or a horizon, or mark the steps that end an episode"
            )

    refuse(cycles.reward >= 0, "unbounded", "gains reward", InputError)
    if not cycles.exact and _all_cycles_lose(cycles):
        return
    # In floats what follows is only a guess. A LimitError asks for the exact answer, where that is in reach.
    error, as_guess = (InputError, "") if cycles.exact else (LimitError, ", as far as floats can tell")
    plan = optimise(cycles)
    rounding = 0.0 if cycles.exact else 4 * cycles.rounding(plan.v)
    tight = plan.v[cycles.choices.state] - plan.q <= rounding
    if plan.endless is not None:
        refuse(np.isin(np.arange(len(tight)), plan.endless), "unbounded", f"gains reward{as_guess}", error)
    refuse(
        tight,
        "undefined",
        f"has gains and losses that cancel{as_guess}, so that their sum never settles",
        error,
    )
    if not cycles.exact:
        raise LimitError(
            "floats cannot tell whether some cycle gains reward: solve exactly, or use a gamma below 1"
        )


def _all_cycles_lose(cycles: Problem) -> bool:
    """Seeks a v with r + Pv < v in every pair that goes on. Around a cycle v cancels, so its mean r is below 0."""
    going_on, gain = ~cycles.exits, cycles.reward.max() + cycles.cancelled
    for margin in (1e-6 * gain, 1e-10 * gain):
        v = optimise(evolve(cycles, reward=cycles.reward + margin * going_on)).v
        advantage = cycles.backup(v) - v[cycles.choices.state]
        if advantage[going_on].max() < -2 * cycles.rounding(v):
            return True
    return False
