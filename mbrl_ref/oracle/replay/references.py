"""Makes a user's variant of an algorithm the reference, and refuses one that cannot be enumerated."""

import runpy
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import attrs
import numpy as np

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.last_outcome_model import LastOutcomeModel
from mbrl_ref.errors import InputError, LimitError
from mbrl_ref.oracle.binding.native import to_factory
from mbrl_ref.oracle.instrumentation.source_locations import describe_exception
from mbrl_ref.oracle.options import file_and_name
from mbrl_ref.oracle.replay.algorithm_specs import ALGORITHM_SPECS, AlgorithmSpec, Variant
from mbrl_ref.tables.branching import Branching
from mbrl_ref.tables.chance import Chance, Seeded
from mbrl_ref.tables.transition import Transition

TRIAL_SETTINGS = {
    "n_states": 3,
    "n_actions": 2,
    "planning_updates": 2,
    "epsilon": 0.5,
    "alpha": 0.5,
    "gamma": 0.5,
}
TRIAL_STEPS = (Transition(0, 0, 1, 1), Transition(1, 1, 2, 0), Transition(0, 0, 4, 2, True))
MAX_TRIAL_BRANCHES = 5000
"""For one step with `TRIAL_SETTINGS`."""
PROBE_FIELDS = frozenset({*TRIAL_SETTINGS, "theta", "kappa", "q", "model", "queue", "clock", "available"})


def get_spec(algorithm: str, reference: object) -> AlgorithmSpec:
    """Return the spec of `algorithm`, with `reference` in place of its pseudocode unless that is None.

    Raises:
        InputError: `reference` is not a variant of `algorithm`, or cannot be enumerated.
    """
    if reference is None:
        return ALGORITHM_SPECS[algorithm]
    if (spec := load_variant_spec(reference)).name != algorithm:
        raise InputError(f"the reference is a variant of {spec.name}, not of {algorithm}")
    return spec


def load_variant_spec(reference: object) -> AlgorithmSpec:
    """Return the spec for a subclass of one of the agents, an instance of one, or `FILE.py:NAME` of either."""
    reference = _load_name(reference) if isinstance(reference, str) else reference
    cls: Any = reference if isinstance(reference, type) else type(reference)
    bases = [spec for spec in ALGORITHM_SPECS.values() if issubclass(cls, spec.reference_class)]
    if not bases:
        raise InputError(
            f"reference must be a subclass of DynaQ, DynaQPlus or PrioritizedSweeping, not {cls.__name__}"
        )
    base = next(spec for spec in reversed(bases) if spec.has_placeholders or len(bases) == 1)
    try:
        agent: Any = cast(Any, cls)(**TRIAL_SETTINGS) if reference is cls else reference
        _require_enumerable(partial(cast(Callable[..., Agent], to_factory(agent)), **TRIAL_SETTINGS))
    except InputError as error:
        raise type(error)(f"{cls.__name__} cannot be the reference: {error}") from None
    except Exception as error:
        raise InputError(f"{cls.__name__} cannot be the reference: {describe_exception(error)}") from None
    defaults = base.reference_class(**TRIAL_SETTINGS)  # type: ignore[arg-type]
    fields = {
        field.alias: getattr(agent, field.name)
        for field in attrs.fields(cls)
        if field.init and field.alias not in PROBE_FIELDS
    }
    # A reading that the variant leaves at its default stays open.
    options = {
        name: values if fields[name] == getattr(defaults, name) else [fields[name]]
        for name, values in base.options.items()
        if name != "model"
    }
    variant = Variant(
        {name: value for name, value in fields.items() if name not in options},
        to_factory(agent.model),
        frozenset(
            name
            for name in ("act", "learn", "plan", "planning_rule")
            if getattr(cls, name, None) is not getattr(base.reference_class, name, None)
        ),
        tuple(
            field.name
            for field in attrs.fields(cls)
            if not hasattr(attrs.fields(base.reference_class), field.name)
        ),
    )
    model_name = "last-outcome" if isinstance(agent.model, LastOutcomeModel) else "counts"
    return attrs.evolve(
        base,
        reference_class=cls,
        options={"model": [model_name], **options},
        departure_groups=[],
        variant=variant,
    )


def _load_name(target: str) -> object:
    file, name = file_and_name(target)
    try:
        return runpy.run_path(file)[name or ""]
    except Exception as error:
        raise InputError(
            f"reference must be FILE.py:NAME; loading {target} raised {describe_exception(error)}"
        ) from None


def _require_enumerable(build: Callable[[], Agent]) -> None:
    def train(chance: Chance) -> tuple[list[int], bytes]:
        agent, actions = build(), []
        for step in TRIAL_STEPS * 10:
            actions.append(agent.act(step.state, chance))
            agent = agent.learn(step, chance)
        return actions, np.asarray(agent.q).tobytes()

    if train(Seeded(0)) != train(Seeded(0)):
        raise InputError("two runs with one seed differ, so it makes a random choice without its Chance")
    agent = build()
    for step in TRIAL_STEPS:
        try:
            *_, agent = Branching().explore(partial(agent.learn, step), MAX_TRIAL_BRANCHES)
        except LimitError:
            raise LimitError(
                f"one step at K = 2 in 3 states has over {MAX_TRIAL_BRANCHES:,} branches"
            ) from None
