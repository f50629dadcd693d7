"""Agents and searches in the shape that the loop runs."""

from typing import Self

import attrs

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.inputs import Ties
from mbrl_ref.algorithms.mcts import MCTS
from mbrl_ref.envs.world import World
from mbrl_ref.errors import InputError
from mbrl_ref.experiments.loop import Actor
from mbrl_ref.mdp import MDP, SampleModel
from mbrl_ref.tables.chance import Chance
from mbrl_ref.tables.q_table import QTable
from mbrl_ref.tables.transition import Transition


class Unlearning:
    """An actor that experience leaves as it is."""

    def learn(self, real: Transition, chance: Chance) -> Self:
        return self


@attrs.frozen
class Searching(Unlearning):
    """Searches anew at each step: on a model, or on the true one of a world's present phase."""

    search: MCTS
    model: SampleModel | World

    def act(self, state: int, chance: Chance) -> int:
        return self.search.act(self.model.mdp if isinstance(self.model, World) else self.model, state, chance)


@attrs.frozen
class FixedPolicy(Unlearning):
    """The policy of an actor that has no Q."""

    actor: Actor

    def act(self, state: int, chance: Chance) -> int:
        return self.actor.act(state, chance)


class Greedy(Unlearning):
    """A Q table's policy without exploration."""

    def __init__(self, q: QTable, ties: Ties) -> None:
        self._q, self._ties = q, ties
        self._best: dict[int, tuple[int, ...]] = {}

    def act(self, state: int, chance: Chance) -> int:
        best = self._best.get(state) or self._best.setdefault(state, self._q.best(state))
        if not best:
            raise InputError(f"no action is available in state {state}")
        return best[0] if len(best) == 1 or self._ties == "first" else chance.among(best, "tie")


def fitted[AnyAgent: Agent](agent: AnyAgent, mdp: MDP | None) -> AnyAgent:
    """The agent with the MDP's action sets. An end state needs none, as nobody bootstraps from it."""
    if mdp is None or set(map(len, mdp.available)) <= {0, mdp.n_actions}:
        return agent
    if agent.available is None:
        return attrs.evolve(agent, available=mdp.available)
    for state, (wanted, offered) in enumerate(zip(agent.available, mdp.available, strict=True)):
        if offered and not set(wanted) <= set(offered):
            raise InputError(f"the agent has actions {wanted} in state {state}, but the MDP only {offered}")
    return agent
