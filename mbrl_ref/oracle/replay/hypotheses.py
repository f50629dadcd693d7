"""A hypothesis is a consistent choice of readings, departures and mutations. It selects one reference agent."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import Any, get_args

import attrs

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.count_model import CountModel
from mbrl_ref.algorithms.inputs import Placeholders
from mbrl_ref.formats.trace import Settings
from mbrl_ref.oracle.replay.algorithm_specs import AlgorithmSpec, DepartureSpec
from mbrl_ref.oracle.replay.mutations import Mutation, apply_mutations
from mbrl_ref.oracle.reporting.report import OTHER

MODEL_LABELS = frozenset(f"A1.{line}" for line in range(3, 8))
PLACEHOLDER_SCOPES = (None, *get_args(Placeholders))
"""Which states have placeholders. Each scope includes those before it."""


@attrs.frozen(cache_hash=True)
class Hypothesis:
    spec: AlgorithmSpec
    options: tuple[tuple[str, object], ...]
    departure_specs: tuple[DepartureSpec, ...] = ()
    mutations: tuple[Mutation, ...] = ()

    @cached_property
    def readings(self) -> dict[str, str]:
        readings = {name: str(value) for name, value in self.options}
        return readings | {"requeue": OTHER} if self.predecessor_requeue else readings

    @cached_property
    def predecessor_requeue(self) -> str | None:
        return next(filter(None, (departure.predecessor_requeue for departure in self.departure_specs)), None)

    @cached_property
    def departures(self) -> tuple[str, ...]:
        return tuple(
            sorted(departure.name for departure in self.departure_specs if not departure.predecessor_requeue)
        )

    @property
    def placeholder_scope(self) -> int:
        """An index into `PLACEHOLDER_SCOPES`."""
        return PLACEHOLDER_SCOPES.index(self.readings.get("placeholders"))

    @property
    def draws_outcomes(self) -> bool:
        return self.readings["model"] == "counts" and "expected-update" not in self.departures

    @property
    def backs_up_real_step(self) -> bool:
        return not self.spec.has_queue or "direct-update" in self.departures

    @cached_property
    def writes_other_pairs(self) -> bool:
        return self.spec.overrides("learn", "plan") or any(
            mutation.writes_other_pairs for mutation in self.mutations
        )

    @property
    def picks_at_random(self) -> bool:
        """Whether it picks among the pairs that were taken, so that their frequencies can be tested."""
        pick_labels = {self.spec.get_label(role) for role in ("picks", "action")}
        return not self.spec.has_queue and not any(
            mutation.omits_steps or any(label in pick_labels for label, _, _ in mutation.edits)
            for mutation in self.mutations
        )

    def get_max_picks(self, k: int) -> int:
        if self.spec.overrides("learn", "plan"):
            return 4 * k + 4
        return max([k, *(mutation.get_max_picks(k) for mutation in self.mutations)]) if self.mutations else k

    def assumes_only(self, names: Collection[str]) -> bool:
        """Return whether each of its `departure_specs` is among `names`."""
        return all(departure.name in names for departure in self.departure_specs)

    def satisfies(self, required_readings: Mapping[str, str]) -> bool:
        return all(required_readings.get(name, value) == value for name, value in self.readings.items())

    def with_mutations(self, mutations: Iterable[Mutation]) -> Hypothesis:
        return Hypothesis(self.spec, self.options, self.departure_specs, tuple(mutations))

    def create_agent(self, settings: Settings) -> Agent:
        return _create_agent(self, _remove_seed(settings))


@cache
def list_hypotheses(spec: AlgorithmSpec) -> tuple[Hypothesis, ...]:
    """Return all hypotheses without mutations, by number of departures. The reference's default is first."""
    hypotheses: dict[Hypothesis, None] = {}
    for choice in product(*([None, *group] for group in spec.departure_groups)):
        departures = tuple(filter(None, choice))
        for values in product(*spec.options.values()):
            options = dict(zip(spec.options, values, strict=True))
            if options["model"] == "counts" or not any(departure.needs_counts for departure in departures):
                used = tuple(
                    option for option in options.items() if option[0] not in spec.list_unused_options(options)
                )
                hypothesis = Hypothesis(spec, used, departures)
                if hypothesis.predecessor_requeue is None or (
                    hypothesis.predecessor_requeue != options["requeue"]
                    and set(hypothesis.departures) <= {"direct-update"}
                ):
                    hypotheses[hypothesis] = None
    return tuple(sorted(hypotheses, key=lambda hypothesis: len(hypothesis.departure_specs)))


@cache
def find_wider_hypotheses(hypothesis: Hypothesis) -> frozenset[Hypothesis]:
    """Return the hypotheses that only add placeholders, and so explain every run that `hypothesis` explains."""
    if not hypothesis.spec.has_placeholders:
        return frozenset()
    if hypothesis.mutations:
        wider = find_wider_hypotheses(hypothesis.with_mutations(()))
        return frozenset(other.with_mutations(hypothesis.mutations) for other in wider)
    shared_options = {option for option in hypothesis.options if option[0] not in ("untried", "placeholders")}
    return frozenset(
        other
        for other in list_hypotheses(hypothesis.spec)
        if other.departure_specs == hypothesis.departure_specs
        and other.placeholder_scope > hypothesis.placeholder_scope
        and shared_options.issubset(other.options)
    )


@lru_cache(maxsize=256)
def _remove_seed(settings: Settings) -> Settings:
    return attrs.evolve(settings, seed=None)


@lru_cache(maxsize=4096)
def _create_agent(hypothesis: Hypothesis, settings: Settings) -> Agent:
    fields: dict[str, Any] = dict(hypothesis.options)
    for name in ("n_states", "n_actions", "planning_updates", "alpha", "gamma", "theta", "kappa"):
        if getattr(settings, name) is not None:
            fields[name] = getattr(settings, name)
    reference_class, absent_labels = hypothesis.spec.reference_class, MODEL_LABELS
    for departure in hypothesis.departure_specs:
        fields |= departure.change_fields(fields)
        reference_class = departure.reference_class or reference_class
        absent_labels |= departure.replaced_labels
    if (variant := hypothesis.spec.variant) is not None:
        fields |= {
            **variant.fields,
            "model": variant.create_model(n_states=settings.n_states, n_actions=settings.n_actions),
        }
    elif fields["model"] == "counts":
        labels = frozenset(label for mutation in hypothesis.mutations for label, _, _ in mutation.edits)
        fields["model"] = apply_mutations(CountModel, hypothesis.mutations, labels - MODEL_LABELS)(
            *settings.shape
        )
    agent: Agent = apply_mutations(reference_class, hypothesis.mutations, absent_labels)(
        epsilon=0.0, **fields
    )
    return agent
