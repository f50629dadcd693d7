"""The known bugs of Dyna-Q+."""

from collections.abc import Iterator

from mbrl_ref.oracle.diagnosis.catalog.common import list_dyna_mutations, replace_step
from mbrl_ref.oracle.replay.algorithm_specs import DYNA_Q_PLUS
from mbrl_ref.oracle.replay.mutations import Mutation, create_mutation
from mbrl_ref.tables.clock import Clock
from mbrl_ref.tables.transition import Transition

HELPERS = {"replace_step": replace_step}


def list_mutations() -> list[Mutation]:
    mutations = [
        *_list_bonus_mutations(),
        *_list_clock_mutations(),
        *_list_placeholder_mutations(),
        *list_dyna_mutations(DYNA_Q_PLUS, ("DQP.1", "q = ")),
    ]
    # A bonus that leaks out of terminal rows is tried first, since those rows make every other search slow.
    return sorted(mutations, key=lambda mutation: not mutation.reads_terminal_rows)


def _list_bonus_mutations() -> Iterator[Mutation]:
    for description, bonus in {
        "Planning adds no bonus.": "0.0",
        "The bonus is κτ, with no square root.": "self.kappa * tau",
        "The bonus is κτ².": "self.kappa * tau**2",
        "The bonus is √τ, with no κ.": "sqrt(tau)",
        "The bonus is √(κτ).": "sqrt(self.kappa * tau)",
        "The bonus is subtracted.": "-self.kappa * sqrt(tau)",
        "The bonus is added to Q outside α.": "self.kappa * sqrt(tau) / alpha",
        "The bonus is discounted.": "self.gamma * self.kappa * sqrt(tau)",
        "It uses κ = 0.001, whatever it is given.": "0.001 * sqrt(tau)",
    }.items():
        yield create_mutation("DQP.10", description, "self.kappa * sqrt(tau)", bonus)


def _advance_clock(clock: Clock, real: Transition, stamp: int) -> Clock:
    """Return the clock one step later, with `stamp` on the pair. The step is recorded for a pair that no table has."""
    return clock.record_step(real, stamp).record_step(replace_step(real, state=-1), clock.now + 1)


def _list_clock_mutations() -> Iterator[Mutation]:
    elapsed = "self.clock.now - self.last_taken(s, a)"
    description = "τ is the time at which the pair was taken, not the time since."
    yield create_mutation("DQP.9", description, elapsed, "max(self.last_taken(s, a), 0)")
    for description, stamp in {
        "Taking a pair does not reset its τ.": "0",
        "A pair is stamped only the first time that it is taken.": (
            "self.clock.get_last_taken(real.state, real.action) or self.clock.now + 1"
        ),
    }.items():
        old, new = (
            "self.clock.record_step(real, self.clock.now + 1)",
            f"advance_clock(self.clock, real, {stamp})",
        )
        yield create_mutation("DQP.3", description, old, new, advance_clock=_advance_clock)
    for offset in "", " + 1":
        edits = (
            ("DQP.3", "+ 1", "+ 1 + chance.updates * (self.clock.now > 0)"),
            ("DQP.9", elapsed, f"{elapsed} + _{offset}"),
        )
        yield Mutation("DQP.3", "Planning advances the clock too.", edits)
    for offset in "", " + 1":
        tau = f"self.clock.now{offset} - self.last_taken(real.state, real.action)"
        step = f"replace_step(real, reward=real.reward + self.kappa * sqrt({tau}))"
        edits = ("DQP.1", "self.q, real,", f"self.q, {step},"), ("DQP.2", "update(real)", f"update({step})")
        for count in 1, 2:
            yield Mutation("DQP.1", "The real step gets a bonus too.", edits[:count], HELPERS)


def _list_placeholder_mutations() -> Iterator[Mutation]:
    sample = "model.sample(s, a, chance)"
    for description, change in {
        "An untried action leads to state 0, not back to its own state.": "next_state=0",
        "An untried action leads to the real next state.": "next_state=chance.real.next_state",
        "An untried action ends the episode, and does not lead back to its own state.": "terminal=True",
        "An untried action gives reward 1, not 0.": "reward=1.0",
    }.items():
        edit = (
            "DQP.8",
            sample,
            f"{sample} if a in self.model.actions(s) else replace_step({sample}, {change})",
        )
        yield Mutation("DQP.4", description, (edit,), HELPERS)
