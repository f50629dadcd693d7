"""What a replay can read off a candidate's Q table about its random choices."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.dyna_q_plus import DynaQPlus
from mbrl_ref.algorithms.planning_rules import PlanningSample
from mbrl_ref.tables.experience import Pair
from mbrl_ref.tables.simulator import Simulator, get_simulator
from mbrl_ref.tables.transition import Transition

PLANNING_RULES: tuple[PlanningSample, ...] = get_args(PlanningSample)


class Draw(NamedTuple):
    """One outcome drawn from the model."""

    outcomes: Sequence[Transition]
    probabilities: Sequence[float]
    drawn_index: int


class Choice(NamedTuple):
    """Any other random choice of a user's reference."""

    what: str
    probabilities: Sequence[float]
    chosen_index: int


class Match(NamedTuple):
    """A branch of the reference that produces the observed step."""

    agent: Agent
    picks: list[Pair]
    draws: list[Draw]
    flipped_comparisons: int
    """How many comparisons with θ must have gone the other way, by rounding."""
    choices: Sequence[Choice] = ()


def get_planning_model(agent: Agent) -> Simulator:
    """Return the model from which `agent` picks pairs to plan on."""
    model = get_simulator(agent.model)
    return agent._add_placeholders(model) if isinstance(agent, DynaQPlus) else model
