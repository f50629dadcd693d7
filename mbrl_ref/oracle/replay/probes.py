"""A probe is an input for a live agent. Its result is a case to replay."""

from collections.abc import Sequence
from typing import Any, Literal

import attrs

from mbrl_ref.formats.trace import Learned, Settings
from mbrl_ref.oracle.binding.capabilities import ActionMode
from mbrl_ref.oracle.errors import CandidateError
from mbrl_ref.oracle.instrumentation.q_recorder import LocatedWrites
from mbrl_ref.oracle.replay.config import ReplayCase
from mbrl_ref.tables.transition import Transition

Trajectory = tuple[Transition, ...]


@attrs.frozen
class HyperparameterChange:
    """From here on, a per-call hyperparameter has another value."""

    name: Literal["epsilon", "planning_updates"]
    value: float


ProbeEvent = Transition | int | HyperparameterChange
"""A step to learn from, a state to act in, or a change."""


@attrs.frozen
class Probe:
    settings: Settings
    events: tuple[ProbeEvent, ...]
    target_role: str | None = None
    """The role or the label of the line that it is aimed at."""
    is_exact: bool = False
    """Whether its arithmetic has no rounding in any precision."""
    screening_length: int | None = None
    """This many steps suffice, unless their frequencies look wrong."""
    idle_step_count: int = 0
    """First, action 0 stays in state 0 this many times, with reward 0."""
    action_mode: ActionMode | None = None
    """Overrides the candidate's."""
    is_truncated: bool = False
    """Whether a time limit ends the episode after the last step."""
    ranks_actions: bool = False
    """Whether each step's reward depends on the action that the candidate chose, so that one action is best."""

    @property
    def history(self) -> Trajectory:
        return tuple(event for event in self.events if isinstance(event, Transition))

    def with_settings(self, **settings: Any) -> Probe:
        return attrs.evolve(self, settings=attrs.evolve(self.settings, **settings)) if settings else self


@attrs.frozen(eq=False)
class ProbeResult(ReplayCase):
    """The run of a probe, up to the candidate's failure if there was one."""

    probe: Probe
    error: CandidateError | None = None
    history: Trajectory = ()
    """Includes the step on which the candidate failed."""
    failed_in_act: bool = False
    lacks_act: bool = False
    """Whether the candidate replied that it does not support `act`."""
    located_writes: LocatedWrites | None = None
    """The writes of the last step, if they were requested."""

    def truncate(self, step_count: int | None) -> ProbeResult:
        """Return the result without the events after `step_count` steps."""
        if self.failed_in_act:
            return self
        run = attrs.evolve(self.run, events=_truncate_events(self.run.events, Learned, step_count))
        probe = attrs.evolve(self.probe, events=_truncate_events(self.probe.events, Transition, step_count))
        return attrs.evolve(self, run=run, probe=probe, history=self.history[:step_count])


def _truncate_events(events: Sequence[Any], step_type: type, step_count: int | None) -> tuple[Any, ...]:
    ends = [0, *(end for end, event in enumerate(events, 1) if isinstance(event, step_type))]
    return tuple(events if step_count is None or step_count >= len(ends) else events[: ends[step_count]])
