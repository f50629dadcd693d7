"""The known bugs of Algorithm 2."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, get_args

from mbrl_ref.oracle.diagnosis.catalog.common import list_dyna_mutations
from mbrl_ref.oracle.replay.algorithm_specs import DYNA_Q
from mbrl_ref.oracle.replay.mutations import Mutation
from mbrl_ref.tables.chance import Chance
from mbrl_ref.tables.q_table import QTable
from mbrl_ref.tables.simulator import Simulator
from mbrl_ref.tables.transition import Transition

Fallback = Literal["no-op", "state 0", "self-loop", "any state"]


def list_mutations() -> Iterator[Mutation]:
    yield from list_dyna_mutations(DYNA_Q, ("A2.5", "model = "))
    any_state = "A2.8", "pick.state(chance)", 'chance.among(range(self.n_states), "state")'
    any_action = "A2.9", "pick.action(s, chance)", 'chance.among(q.actions(s), "action")'
    sample = "A2.10", "model.sample(", "sample_any(model, q, "
    # The narrower mutations come first: a search under a wider one may be abandoned, and so seem to explain a run.
    for line, description, edits in (
        ("A2.9", "It plans on actions that were never taken", (any_action, sample)),
        ("A2.8", "It plans on states that were never acted in", (any_state, any_action, sample)),
    ):
        for fallback in get_args(Fallback):
            effect = ", and so wastes updates" * (fallback == "no-op")
            yield Mutation(
                line, f"{description}{effect}.", edits, {"sample_any": partial(_sample_any_pair, fallback)}
            )


def _sample_any_pair(
    fallback: Fallback, model: Simulator, q: QTable, s: int, a: int, chance: Chance
) -> Transition:
    """Sample from `model`, or use `fallback` for a pair that it does not have."""
    if a in model.actions(s):
        return model.sample(s, a, chance)
    if fallback == "no-op":
        return Transition(s, a, q.get(s, a), s, True)
    if fallback == "any state":
        return chance.choose(
            [Transition(s, a, 0.0, successor) for successor in range(len(q))], None, "outcome"
        )
    return Transition(s, a, 0.0, 0 if fallback == "state 0" else s)
