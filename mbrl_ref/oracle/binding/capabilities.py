"""What a candidate can be asked to do. A limit is not a fault: the probes are fitted to it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import attrs

from mbrl_ref.oracle.reporting.formatting import SHORT_NAMES, format_number

ActionMode = Literal["given", "own", "silent"]
"""An agent acts and then learns the probe's action; or it learns the action that it chose; or it only learns."""

NEAR_ZERO = 1e-12
"""The distance from a hyperparameter value that the candidate refuses to the value that replaces it."""


@attrs.frozen(kw_only=True)
class Capabilities:
    """The defaults describe a program that speaks the protocol. A discovery makes a new value."""

    # Read from a Python candidate's interface.
    binding_description: str = ""
    unsupported: Sequence[str] = ()
    """The hyperparameters that it has no parameter for."""
    declared_values: Mapping[str, float] = frozendict()
    """The values of variables that have the name of an unsupported hyperparameter, and no effect."""
    has_schedule: bool = False
    """Whether a schedule for ε or α was turned off."""
    undriven_act: str = ""
    """Why it cannot be asked for actions, although it has a method that may choose them."""
    is_binding_assumed: bool = False
    """Whether it may depend on its own environment, or on inferred values, so that wrong values prove nothing."""
    per_call: Sequence[str] = ()
    """The hyperparameters that it takes with each call."""
    course_shape: Sequence[int] | None = None
    """The numbers of states and actions in its course's assignment."""
    allowed_departures: Sequence[str] = ()
    required_readings: Mapping[str, str] = frozendict()
    action_source: Literal["given", "either", "own", "loop"] = "given"
    """Whether it learns from an action that it is given, or chooses its next action while it learns. A training loop
    must also learn from each action that it chooses.
    """
    terminal_signal: Literal["flag", "without-state", "none"] = "flag"
    """How it is told that an episode has ended."""
    search_parameters: Sequence[str] = ()
    """For a search: which of position, evaluate, root and env it takes."""

    # Found by calibration, or while checking.
    fixed_values: Mapping[str, float] = frozendict()
    """The hard-coded values of unsupported hyperparameters, where they are known."""
    fixed_shape: Sequence[int | None] = (None, None)
    """The hard-coded numbers of states and of actions."""
    refused_values: Sequence[tuple[str, float]] = ()
    is_deterministic_only: bool = False
    starts_at_zero: bool = True
    action_mode: ActionMode = "given"
    records_writes: bool = False
    """Whether its writes to Q are recorded, because its hard-coded K is too large to enumerate."""
    rounding: float = 0.0
    """The error by which it rounds its numbers."""
    has_fixed_exploration: bool = False
    """For a search: whether it ignores the c or ε that it is given."""

    def is_unknown(self, name: str) -> bool:
        """Return whether a hyperparameter can neither be set nor has a known value."""
        return name in self.unsupported and name not in self.fixed_values

    @property
    def never_plans(self) -> bool:
        return self.fixed_values.get("planning_updates") == 0

    def with_fixed_value(self, name: str, value: float) -> Capabilities:
        return attrs.evolve(self, fixed_values=frozendict({**self.fixed_values, name: value}))

    def with_inferred_value(self, name: str, value: float) -> Capabilities:
        return attrs.evolve(self.with_fixed_value(name, value), is_binding_assumed=True)

    def describe_limits(self, hyperparameters: Collection[str] = ()) -> list[str]:
        """Return a sentence for each limit, including those of `hyperparameters` that are unknown."""
        limits = [
            f"the candidate has no {name} parameter" for name in hyperparameters if self.is_unknown(name)
        ]
        limits += [
            f"the candidate has no {SHORT_NAMES.get(name, name)} parameter, and was checked at its hard-coded "
            f"value {format_number(value)}"
            for name, value in self.fixed_values.items()
            if name != "planning_updates" or value
        ]
        limits += [
            f"the candidate refuses {name} = {format_number(value)}, and was checked within {NEAR_ZERO:g} of it"
            for name, value in self.refused_values
        ]
        sizes = [
            f"{size} {noun}"
            for size, noun in zip(self.fixed_shape, ("states", "actions"), strict=True)
            if size
        ]
        if sizes:
            limits.append(f"the candidate works only with {' and '.join(sizes)}")
        if self.has_schedule:
            limits.append("the candidate's schedule for ε or α was turned off")
        if self.is_deterministic_only:
            limits.append("the candidate was checked only in deterministic environments")
        if self.has_fixed_exploration:
            limits.append("the search has a hard-coded exploration rate, so the rewards were scaled instead")
        if self.rounding:
            limits.append("the candidate rounds to four decimals")
        return limits
