"""Compares the steps that a script's agents learn with those that its environments make.

A learned step is held against the script only if all of this is so:

- the agent otherwise learns what an environment has just returned, so both number things alike;
- that environment had just taken this action to this successor, but from another state;
- the true table has no such step, at any wind;
- walked to the state that the agent was told, the script's own environment never makes it either.

Rewards are never compared, since a script may shape them.
"""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import attrs

from mbrl_ref.oracle.grading.walking import Walker

TRIES = 400
"""An outcome as rare as a calm at wind 0.95 hides in so many tries with probability 1e-9."""
SURVEY_STEPS = 4000
TRYING_STEPS = 20_000
SUSPECTS = 6
FOREIGN_SHARE = 0.1

Step = tuple[int, int, int]
"""State, action, next state."""
Where = tuple[str, int]
"""The file and line of a call of `update`."""


@attrs.define
class EnvironmentState:
    """What is known of one environment."""

    env: Any
    state: int | None = None
    ended: bool = False
    moves: int = 0
    """Its steps since an agent last learned from it."""
    episodes: int = 0
    """Its resets in that time."""

    def record_reset(self, state: int | None) -> None:
        self.state, self.ended = state, False
        self.episodes += 1

    def record_step(self, next_state: int, done: bool) -> None:
        self.state, self.ended = next_state, done
        self.moves += 1

    def clear_counts(self) -> None:
        self.moves = self.episodes = 0


@attrs.define
class Learner:
    agent: object
    steps: int = 0
    foreign: int = 0
    """Steps that no watched environment accounts for."""
    dull: bool = False
    """Whether its calls are being skipped, to save time."""
    woken: bool = False
    """Whether they may never be skipped again."""

    @property
    def readable(self) -> bool:
        return self.foreign <= FOREIGN_SHARE * self.steps

    def record_step(self, is_foreign: bool) -> None:
        self.steps += 1
        self.foreign += is_foreign

    def start_skipping(self) -> None:
        self.dull = not self.woken

    def disable_skipping(self) -> None:
        self.dull, self.woken = False, True


@attrs.frozen
class Suspect:
    step: Step
    where: Where
    index: int
    stood: int
    """The state that the environment really left."""
    after_end: bool
    evaluated: bool
    """Whether the environment had been reset and stepped since the agent last learned from it."""
    environment: EnvironmentState
    learner: Learner


class Watch:
    def __init__(self, possible: Collection[Step]) -> None:
        self.suspects: list[Suspect] = []
        self.steps = self.resets = self.learned = self.agents_built = 0
        self.saw_an_end = False
        self._possible = set(possible)
        self._acting_states = {state for state, _, _ in possible}
        self._made: set[Step] = set()
        self._environments: dict[int, EnvironmentState] = {}
        self._learners: dict[int, Learner] = {}
        self._latest: tuple[EnvironmentState, Step, bool] | None = None

    def learner(self, agent: object) -> Learner:
        return self._learners.get(id(agent)) or self._learners.setdefault(id(agent), Learner(agent))

    def record_construction(self) -> None:
        self.agents_built += 1

    def was_reset(self, env: object, state: int | None) -> None:
        self._get_environment_state(env).record_reset(state)
        self.resets += 1

    def stepped(self, env: object, action: int, reached: int, done: bool) -> None:
        environment = self._get_environment_state(env)
        self._latest = None
        if environment.state is not None:
            step = environment.state, action, reached
            self._latest = environment, step, environment.ended
            if not environment.ended:
                self._made.add(step)
        environment.record_step(reached, done)
        self.steps += 1

    def learns(self, learner: Learner, step: Step | None, where: Where) -> None:
        self.learned += 1
        if self._latest is None or step is None:
            learner.record_step(is_foreign=True)
            return
        environment, real, ended = self._latest
        if step[1:] != real[1:]:
            learner.record_step(is_foreign=step not in self._made)
            return
        learner.record_step(is_foreign=False)
        after_end = ended and step == real and step[0] not in self._acting_states
        unheard_of = (step != real or after_end) and step not in self._possible and step not in self._made
        if unheard_of and learner.dull:  # The script may take its state from the agent: see it happen again.
            learner.disable_skipping()
        elif (
            unheard_of
            and len(self.suspects) < SUSPECTS
            and all(suspect.step != step for suspect in self.suspects)
        ):
            evaluated = environment.moves > 1 and environment.episodes > 0
            self.suspects.append(
                Suspect(step, where, learner.steps, real[0], after_end, evaluated, environment, learner)
            )
        self.saw_an_end |= environment.ended
        environment.clear_counts()

    def tally(self) -> dict[str, object]:
        """How many agents could be followed, for how many steps, and how many could not."""
        learners = [learner for learner in list(self._learners.values()) if learner.steps]
        steps = [learner.steps for learner in learners if learner.readable]
        return {"agents": len(steps), "steps": sum(steps), "unreadable": len(learners) - len(steps)}

    def conclude(self) -> dict[str, object]:
        """To be called when the script is over, for it walks in the script's environments."""
        seen = self.tally()
        suspects = [
            suspect
            for suspect in self.suspects
            if suspect.learner.readable and suspect.step not in self._made
        ]
        for suspect in suspects:
            successors = self._successors(suspect)
            if successors is None:
                seen["undecided"] = True
            elif suspect.step[2] not in successors:
                fields = attrs.asdict(suspect, filter=attrs.filters.exclude("environment", "learner"))
                agent = type(suspect.learner.agent).__name__
                return seen | {"proof": fields | {"agent": agent, "successors": sorted(successors)}}
        return seen

    def _successors(self, suspect: Suspect) -> set[int] | None:
        state, action, _ = suspect.step
        with suppress(Exception):
            walker = Walker(suspect.environment.env)
            walker.survey(3, SURVEY_STEPS)
            ends = {reached for tally in walker.seen.values() for reached, _, done in tally if done}
            if state not in self._acting_states and (suspect.after_end or state in ends):
                return None if (state, action) in walker.seen else set()
            return walker.successors(state, action, TRIES, TRYING_STEPS)
        return None

    def _get_environment_state(self, env: object) -> EnvironmentState:
        return self._environments.get(id(env)) or self._environments.setdefault(
            id(env), EnvironmentState(env)
        )
