"""What an invariant is, how it calls the user's code, and the examples that several kinds share."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

import attrs
from hypothesis import strategies as st

from mbrl_ref.mdp import MDP
from mbrl_ref.oracle.binding.installation import describe_installation_error
from mbrl_ref.oracle.errors import BindingError, MissingDependencyError, SkipCheck
from mbrl_ref.oracle.execution.in_process import InProcessClient
from mbrl_ref.oracle.execution.requests import Request
from mbrl_ref.oracle.instrumentation.source_locations import format_user_frames, summarize_exception
from mbrl_ref.testing.strategies import histories, mdps

Step = tuple[int, int, float, int, bool]
"""(state, action, reward, next_state, terminal)"""
Outcome = tuple[int, int, float | str, int, float, bool]
"""A row of `MDP.from_outcomes`."""
Example = Mapping[str, Any]
"""Plain values, so that it prints as code."""
Layout = Literal["SAS", "ASS", "gymnasium"]


class InvariantViolation(AssertionError):
    """An invariant does not hold."""


class UserCodeError(InvariantViolation):
    """The user's code raised an exception."""


class UserCodeTimeout(InvariantViolation):
    """A call of the user's code did not return."""


@attrs.define(slots=False, eq=False)
class SystemUnderTest:
    target: Any
    is_deterministic: bool
    tolerance: float
    layout: Layout
    timeout: float
    call_count: int = 0
    current_call: str = ""

    @property
    def name(self) -> str:
        name = getattr(self.target, "__name__", "")
        return name if name.isidentifier() else "target"

    @cached_property
    def client(self) -> InProcessClient:
        return InProcessClient(self.target, self.timeout)

    def call[T](self, description: str, function: Callable[..., T], *arguments: object) -> T:
        """Call the user's code. The timeout applies to each such call.

        Raises:
            UserCodeError: It raised an exception.
        """
        self.call_count, self.current_call = self.call_count + 1, description
        try:
            return function(*arguments)
        except BindingError, MissingDependencyError:
            raise
        except Exception as error:
            if (cause := describe_installation_error(error)) is not None:
                raise MissingDependencyError(cause) from None
            message = f"{description} raised {summarize_exception(error)}\n{format_user_frames(error)}"
            raise UserCodeError(message.strip()) from None

    def send_requests(self, requests: Sequence[Request]) -> list[Any]:
        replies, error = self.client.send_requests(requests)
        if error is not None:
            violation = UserCodeTimeout if error.finding.kind == "timeout" else UserCodeError
            raise violation(f"{error.finding.message}\n{error.finding.source or ''}".strip())
        for request, reply in zip(requests, replies, strict=True):
            if reply.get("unsupported"):
                raise SkipCheck(f"{self.name} has no method {request.to_message()['op']}")
        return replies


@attrs.frozen
class Invariant:
    check: Callable[..., None]
    """Takes the system and an example's keywords. Its docstring states the invariant."""
    create_strategy: Callable[[SystemUnderTest], st.SearchStrategy[Example]] | None
    examples: Sequence[Example] = ()
    """Tried first, so that no run can miss the cases that matter most."""
    example_count: int = 100
    """How many examples to generate, for each 100 that Hypothesis's profile asks for."""
    requires: Literal["stochastic", "undiscounted", "gymnasium"] | None = None
    large_examples: Sequence[Example] = ()
    """Tried only if no small one fails."""


def generate_mdps(*, deterministic: bool, max_states: int = 4) -> st.SearchStrategy[MDP]:
    return mdps(max_states=max_states, max_actions=2, max_outcomes=1 if deterministic else 3)


def list_outcomes(mdp: MDP) -> list[Outcome]:
    return [
        (
            row.state,
            row.action,
            str(Fraction(row.probability).limit_denominator(100)),
            row.next_state,
            float(row.reward),
            row.terminal,
        )
        for row in mdp
    ]


def generate_trajectories(system: SystemUnderTest) -> st.SearchStrategy[list[Step]]:
    drawn = histories(generate_mdps(deterministic=system.is_deterministic), max_steps=25)
    return drawn.map(lambda history: [step.astuple() for step in history.steps])


def compute_sizes(steps: Sequence[Step]) -> dict[str, int]:
    """There are at least two actions, since some rules of exploration need another."""
    return {
        "n_states": 1 + max(max(step[0], step[3]) for step in steps),
        "n_actions": 1 + max(1, *(step[1] for step in steps)),
    }
