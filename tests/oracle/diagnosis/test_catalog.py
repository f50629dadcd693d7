"""Every edit in the mutation catalog matches the source of every algorithm that it is applied to."""

import builtins
import dis
import inspect

import pytest

import mbrl_ref as mb
from mbrl_ref.formats.trace import Settings
from mbrl_ref.oracle.diagnosis.catalog import get_mutation_catalog
from mbrl_ref.oracle.replay.algorithm_specs import ALGORITHM_SPECS
from mbrl_ref.oracle.replay.hypotheses import list_hypotheses
from mbrl_ref.oracle.replay.mutations import StaleEditError, apply_mutations, create_mutation


@pytest.mark.parametrize("algorithm", ALGORITHM_SPECS)
def test_every_edit_applies_and_uses_only_defined_names(algorithm):
    spec = ALGORITHM_SPECS[algorithm]
    extras = {"dyna-q-plus": {"kappa": 0.1}, "prioritized-sweeping": {"theta": 0.01}}.get(algorithm, {})
    settings = Settings(
        algorithm=algorithm, n_states=2, n_actions=2, planning_updates=1, alpha=1, gamma=1, **extras
    )
    counting = [
        hypothesis for hypothesis in list_hypotheses(spec) if hypothesis.readings["model"] == "counts"
    ]
    by_class = {type(hypothesis.create_agent(settings)): hypothesis for hypothesis in reversed(counting)}
    for cls, hypothesis in by_class.items():
        replaced_labels = {
            label for departure in hypothesis.departure_specs for label in departure.replaced_labels
        }
        for mutation in get_mutation_catalog(ALGORITHM_SPECS[algorithm]):
            agent = hypothesis.with_mutations((mutation,)).create_agent(settings)
            is_edited = (type(agent), type(agent.model)) != (cls, mb.CountModel)
            assert is_edited == any(label not in replaced_labels for label, _, _ in mutation.edits), (
                mutation.description
            )
            for method in filter(callable, [*vars(type(agent)).values(), *vars(type(agent.model)).values()]):
                method = inspect.unwrap(method)
                names = {op.argval for op in dis.get_instructions(method) if op.opname == "LOAD_GLOBAL"}
                assert names <= {*method.__globals__, *vars(builtins)}, mutation.description


@pytest.mark.parametrize(("label", "old"), [("A2.7", "range(k)"), ("A2.99", "range(n)")])
def test_an_edit_that_matches_no_line_is_an_error(label, old):
    with pytest.raises(StaleEditError, match=label):
        apply_mutations(mb.DynaQ, (create_mutation(label, "", old, "range(0)"),), frozenset())
