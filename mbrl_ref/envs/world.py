"""An MDP, or several in turn, behind the irreversible access of an environment."""

import copy
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Self, SupportsIndex

from mbrl_ref.envs.grid import Grid
from mbrl_ref.envs.optional import require_gymnasium
from mbrl_ref.errors import InputError
from mbrl_ref.mdp import MDP
from mbrl_ref.tables.chance import Chance
from mbrl_ref.tables.checks import require_integer
from mbrl_ref.tables.simulator import get_simulator
from mbrl_ref.tables.transition import Transition
lazy from mbrl_ref.envs.exported import WorldEnv


class World:
    """An `Environment` that follows `phases[0]`, then `phases[i + 1]` after `changes[i]` steps in all.

    Stepping changes it, like any environment. `run` works on a `fresh` copy, and leaves this one alone.
    """

    def __init__(
        self, phases: MDP | Sequence[MDP], changes: Sequence[SupportsIndex] = (), grids: Sequence[Grid] = ()
    ) -> None:
        self._phases = (phases,) if isinstance(phases, MDP) else tuple(phases)
        self._changes = tuple(require_integer("the step of a change", step, 1) for step in changes)
        self._grids = tuple(grids)
        _check(self._phases, self._changes, self._grids)
        self._steps = 0
        self._state: int | None = None
        self._enter_phase()

    @property
    def phases(self) -> tuple[MDP, ...]:
        """The true model of each phase; just one in a world that never changes."""
        return self._phases

    @property
    def changes(self) -> tuple[int, ...]:
        """The number of steps after which each later phase begins."""
        return self._changes

    @property
    def mdp(self) -> MDP:
        """The true model of the next step."""
        return self._phases[self._phase]

    @property
    def grid(self) -> Grid | None:
        """The picture of the present phase, if this is a gridworld."""
        return self._grids[self._phase] if self._grids else None

    @property
    def n_states(self) -> int:
        return self.mdp.n_states

    @property
    def n_actions(self) -> int:
        return self.mdp.n_actions

    @property
    def follows_mdp(self) -> bool:
        """Whether `mdp` is known to be the true model, because neither `reset` nor `step` is overridden."""
        return type(self).reset is World.reset and type(self).step is World.step

    def reset(self, chance: Chance) -> int:
        """Start an episode. The count of steps that decides the phase goes on."""
        self._state = self.mdp.draw_start(chance)
        return self._state

    def step(self, action: SupportsIndex, chance: Chance) -> tuple[Transition, bool]:
        """What happened, and False: a world never cuts an episode short."""
        if self._state is None:
            raise InputError("no episode is under way: call reset before step")
        simulator = self._simulator or get_simulator(self.mdp)
        real = simulator.sample(self._state, require_integer("action", action, 0), chance)
        self._state = None if real.terminal else real.next_state
        self._steps += 1
        if self._steps in self._changes:
            self._enter_phase()
        return real, False

    def fresh(self) -> Self:
        """A deep copy that has made no step."""
        world = copy.deepcopy(self, {id(self._grids): self._grids})
        world.__setstate__((0, None))
        return world

    def held_at(self, steps: SupportsIndex) -> Self:
        """A fresh copy that stays for ever in the phase that this world has after so many steps."""
        world, phase = self.fresh(), bisect_right(self._changes, require_integer("steps", steps, 0))
        world._phases, world._changes = world._phases[phase : phase + 1], ()
        world._grids = world._grids[phase : phase + 1]
        world._enter_phase()
        return world

    def to_gymnasium(self) -> WorldEnv[World]:
        """A fresh copy as a `gymnasium.Env`."""
        require_gymnasium("to_gymnasium")
        return WorldEnv(self)

    def _enter_phase(self) -> None:
        self._phase = bisect_right(self._changes, self._steps)
        # A subclass's `mdp` may change at any step.
        self._simulator = get_simulator(self.mdp) if type(self) is World else None

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_simulator"}

    def __setstate__(self, state: dict[str, object] | tuple[int, int | None]) -> None:
        if isinstance(state, tuple):  # The step count and the state alone, as in pickles up to 0.2.0.
            self._steps, self._state = state
        else:
            for name, value in state.items():
                setattr(self, name, value)
        self._enter_phase()

    def __repr__(self) -> str:
        changes = f", changes after step {', '.join(map(str, self._changes))}" if self._changes else ""
        return f"<World: {self.n_states} states, {self.n_actions} actions{changes}>"


def to_gymnasium(source: MDP | World) -> WorldEnv[World]:
    """Any MDP or `World` as a `gymnasium.Env`."""
    return (source if isinstance(source, World) else World(source)).to_gymnasium()


def _check(phases: tuple[MDP, ...], changes: tuple[int, ...], grids: tuple[Grid, ...]) -> None:
    if not phases or not all(isinstance(phase, MDP) for phase in phases):
        raise InputError(f"a world needs an MDP or several, not {phases!r}")
    if len(changes) != len(phases) - 1 or any(early >= late for early, late in pairwise(changes)):
        raise InputError(
            f"{len(phases)} phases need {len(phases) - 1} steps of change, ascending, not {list(changes)}"
        )
    if len(grids) not in (0, len(phases)):
        raise InputError(f"{len(phases)} phases need as many grids, or none, not {len(grids)}")
    for phase in phases:
        if not phase.start_distribution:
            raise InputError("this MDP has no start state: give it one with starting_at")
        for state, _ in phase.start_distribution:
            if not phase.actions(state):
                raise InputError(f"an episode cannot start in state {state}: no action is available there")
    if any((a.n_actions, a.available) != (b.n_actions, b.available) for a, b in pairwise(phases)):
        raise InputError("all phases must have the same states, with the same actions available")
