"""The outer loop of Leiden's Algorithms 2 and 3, and of the Freiburg slides' Dyna-Q."""

from typing import Protocol, Self, runtime_checkable

import attrs

from mbrl_ref.mdp.access import Environment
from mbrl_ref.tables.chance import Chance
from mbrl_ref.tables.transition import Transition


@runtime_checkable
class Actor(Protocol):
    """Anything that `run` can train. `learn` returns the actor after the step, which may be the same object."""

    def act(self, state: int, chance: Chance, /) -> int: ...
    def learn(self, real: Transition, chance: Chance, /) -> Self: ...


@attrs.define
class Interaction:
    """One environment, and all that has happened in it. Another call of `proceed` goes on from there."""

    environment: Environment
    chance: Chance
    """The agent's choices."""
    nature: Chance
    """The environment's choices."""
    rewards: list[float] = attrs.Factory(list)
    ends: list[int] = attrs.Factory(list)
    """The number of steps made when each episode ended."""
    truncated: list[bool] = attrs.Factory(list)
    """Whether each episode was cut short."""
    ongoing: int | None = None
    """The state reached; None between episodes."""

    # fmt: off
    def proceed[A: Actor](self, agent: A, steps: int, episodes: int | None) -> A:
        """The agent after this many more steps, or as soon as `episodes` have ended in all."""
        environment, chance, nature = self.environment, self.chance, self.nature
        rewards, ongoing = self.rewards, self.ongoing
        for _ in range(steps):                                                 # A2.1 A3.1
            state = environment.reset(nature) if ongoing is None else ongoing  # A2.2 A3.2 DQ.a
            action = agent.act(state, chance)                                  # A2.3 A3.3 DQ.b
            real, truncated = environment.step(action, nature)                 # A2.4 A3.4 DQ.c
            agent = agent.learn(real, chance)
            rewards.append(real.reward)
            ongoing = None if real.terminal or truncated else real.next_state
            if ongoing is None and self.end_episode(real) == episodes:
                break
        self.ongoing = ongoing
        return agent
    # fmt: on

    def end_episode(self, last: Transition) -> int:
        """Returns how many have ended."""
        self.ends.append(len(self.rewards))
        self.truncated.append(not last.terminal)
        return len(self.ends)
