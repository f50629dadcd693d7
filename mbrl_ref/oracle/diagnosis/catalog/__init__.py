"""The known bugs of each algorithm, as mutations of the reference's source."""

from collections.abc import Sequence
from functools import cache

from mbrl_ref.oracle.diagnosis.catalog import dyna_q, dyna_q_plus, sweeping
from mbrl_ref.oracle.replay.algorithm_specs import AlgorithmSpec
from mbrl_ref.oracle.replay.mutations import Mutation, can_apply


@cache
def get_mutation_catalog(spec: AlgorithmSpec) -> Sequence[Mutation]:
    """Return the mutations of an algorithm. Of several that explain as much, the first is reported."""
    module = {"dyna-q": dyna_q, "dyna-q-plus": dyna_q_plus, "prioritized-sweeping": sweeping}[spec.name]
    return [
        mutation
        for mutation in module.list_mutations()
        if spec.variant is None or can_apply(spec.reference_class, mutation)
    ]
