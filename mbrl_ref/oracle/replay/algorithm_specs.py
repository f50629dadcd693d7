"""For each algorithm of agents: its reference class, its readings, and the departures that it may make."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, get_args

import attrs

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.dyna_q import DynaQ
from mbrl_ref.algorithms.dyna_q_plus import DynaQPlus
from mbrl_ref.algorithms.inputs import Exploration, ModelName, Placeholders, Ties, Untried, UntriedStamp
from mbrl_ref.algorithms.prioritized_sweeping import PrioritizedSweeping
from mbrl_ref.algorithms.reward_models import SmoothedModel
from mbrl_ref.algorithms.value_change_sweeping import ValueChangeSweeping
from mbrl_ref.formats.trace import AgentAlgorithm
from mbrl_ref.oracle.reporting.report import OTHER
from mbrl_ref.oracle.statistics.observations import PLANNING_RULES
from mbrl_ref.tables.queue import Requeue

Fields = dict[str, Any]


@attrs.frozen(eq=False)
class DepartureSpec:
    name: str
    change_fields: Callable[[Fields], Fields]
    """Returns the constructor arguments that it changes."""
    needs_counts: bool = False
    """Whether it differs from the pseudocode only with a count model."""
    reference_class: type[Agent] | None = None
    replaced_labels: frozenset[str] = frozenset()
    """The lines of the pseudocode that `reference_class` does not have."""
    predecessor_requeue: str | None = None
    """A separate rule for A3.17. That is a reading and not a departure, but it too is tried only if needed."""


@attrs.frozen(eq=False)
class Variant:
    """How a user's reference differs from the algorithm that it extends."""

    fields: Fields
    """The constructor arguments that no probe or reading sets."""
    create_model: Callable[..., object]
    overridden_methods: Collection[str]
    """Those that make random choices."""
    extra_fields: Sequence[str]


@attrs.frozen(eq=False, kw_only=True)
class AlgorithmSpec:
    name: AgentAlgorithm
    reference_class: type[Agent]
    options: Mapping[str, Sequence[object]]
    """The readings that determine which results are possible, each with its default first."""
    list_unused_options: Callable[[Fields], Sequence[str]] = lambda _: ()
    """Returns the options that have no effect, given the others."""
    departure_groups: Sequence[Sequence[DepartureSpec]]
    """An agent may make one departure of each group."""
    roles: Mapping[str, str]
    """The label of the line that has each role, and of the line that each reading belongs to."""
    planning_lines: Sequence[str]
    """The body of the planning loop."""
    has_queue: bool = False
    """Whether it plans on the entries of a hidden queue, and not on random picks."""
    has_placeholders: bool = False

    variant: Variant | None = None

    def overrides(self, *method_names: str) -> bool:
        return self.variant is not None and any(
            name in self.variant.overridden_methods for name in method_names
        )

    @cached_property
    def has_own_picks(self) -> bool:
        """Whether a variant chooses what to plan on by another rule than the named ones."""
        return self.overrides("learn", "plan", "planning_rule")

    def get_label(self, role: str) -> str:
        """Return the label of `role`, which may be a label already."""
        return self.roles.get(role, role)

    @cached_property
    def readings(self) -> dict[str, tuple[str, ...]]:
        """Every reading that a report can name, with its values."""
        readings = {name: tuple(map(str, values)) for name, values in self.options.items()}
        if self.has_queue:
            readings["requeue"] += (OTHER,)
        else:
            readings["planning_sample"] = (*PLANNING_RULES, OTHER)
        acting = {"ties": (*get_args(Ties), OTHER), "exploration": get_args(Exploration)}
        return readings | acting | {"initial_q": ("zero", "reported")}


def _use_smoothed_model(fields: Fields) -> Fields:
    keeps_last_outcome = fields["model"] == "last-outcome"
    return {
        "model": SmoothedModel(
            fields["n_states"], fields["n_actions"], alpha=fields["alpha"], last_outcome=keeps_last_outcome
        )
    }


EXPECTED_UPDATE = DepartureSpec("expected-update", lambda _: {"expected_update": True}, needs_counts=True)
REWARD_DEPARTURES = (
    DepartureSpec("replay", lambda _: {"model": "replay"}, needs_counts=True),
    DepartureSpec("pair-mean-reward", lambda _: {"model": "pair-mean-reward"}, needs_counts=True),
    DepartureSpec("smoothed-reward", _use_smoothed_model),
)

DYNA_Q = AlgorithmSpec(
    name="dyna-q",
    reference_class=DynaQ,
    options={"model": get_args(ModelName)},
    departure_groups=[[EXPECTED_UPDATE], REWARD_DEPARTURES],
    roles={
        "acting": "A2.3", "model": "A2.5", "propagation": "A2.5", "real": "A2.6", "repeat": "A2.7", "picks": "A2.8",
        "action": "A2.9", "outcomes": "A2.10", "backup": "A2.11", "reward": "A1.6",
    },
    planning_lines=[f"A2.{line}" for line in range(8, 12)],
)  # fmt: skip

DYNA_Q_PLUS = AlgorithmSpec(
    name="dyna-q-plus",
    reference_class=DynaQPlus,
    options={
        "model": get_args(ModelName)[::-1],
        "untried": get_args(Untried),
        "placeholders": get_args(Placeholders),
        "tau_taken": (0, 1),
        "untried_stamp": get_args(UntriedStamp),
    },
    list_unused_options=lambda options: ("placeholders", "untried_stamp") * (options["untried"] == "ignored"),
    departure_groups=[[EXPECTED_UPDATE], REWARD_DEPARTURES],
    roles={
        "acting": "DQ.b", "real": "DQP.1", "model": "DQP.2", "propagation": "DQP.2", "reward": "DQP.2",
        "clock": "DQP.3", "repeat": "DQP.5", "picks": "DQP.6", "action": "DQP.7", "outcomes": "DQP.8",
        "backup": "DQP.10", "untried": "DQP.7", "placeholders": "DQP.6", "tau_taken": "DQP.9",
        "untried_stamp": "DQP.9",
    },
    planning_lines=[f"DQP.{line}" for line in range(6, 11)],
    has_placeholders=True,
)  # fmt: skip

EXPECTED_PRIORITY = attrs.evolve(
    EXPECTED_UPDATE, change_fields=lambda _: {"expected_update": True, "expected_priority": True}
)
VALUE_CHANGE_PRIORITY = DepartureSpec(
    "value-change-priority",
    lambda _: {},
    reference_class=ValueChangeSweeping,
    replaced_labels=frozenset({"A3.14", "A3.15"}),
)
SWEEPING = AlgorithmSpec(
    name="prioritized-sweeping",
    reference_class=PrioritizedSweeping,
    options={"model": get_args(ModelName), "requeue": get_args(Requeue)},
    departure_groups=[
        [DepartureSpec("direct-update", lambda _: {"direct_update": True})],
        [EXPECTED_UPDATE, EXPECTED_PRIORITY],
        REWARD_DEPARTURES,
        [VALUE_CHANGE_PRIORITY],
        [DepartureSpec("mixed-requeue", lambda _: {}, predecessor_requeue=rule) for rule in get_args(Requeue)],
    ],
    roles={
        "acting": "A3.3", "model": "A3.5", "real": "A3.6", "requeue": "A3.7", "repeat": "A3.9", "picks": "A3.10",
        "outcomes": "A3.11", "backup": "A3.12", "propagation": "A3.13", "reward": "A1.6",
    },
    planning_lines=[f"A3.{line}" for line in range(10, 18)],
    has_queue=True,
)  # fmt: skip

ALGORITHM_SPECS: Mapping[str, AlgorithmSpec] = {spec.name: spec for spec in (DYNA_Q, DYNA_Q_PLUS, SWEEPING)}
