"""Chooses, among the numbers that an observed program had in scope, its reward and its hyperparameters."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mbrl_ref.oracle.binding.names import find_meaning
from mbrl_ref.oracle.binding.observed import ObservedRun
from mbrl_ref.oracle.instrumentation.ast_hooks import REWARD_NAME

MEANINGS = ("alpha", "gamma", "epsilon", "theta", "kappa", "planning_updates")
MAX_FITTED_WRITES = 500
MIN_FITTED_FRACTION = 0.5
"""If no values explain this fraction of the writes, the backup is faulty, and names decide."""
MAX_UNNAMED_VALUES = 12
SIZE_NAME = re.compile(r"(actions?|states?|rows?|cols?|width|height)(_?(size|count|dim))?$", re.IGNORECASE)


class Value(NamedTuple):
    """A number for each step, with its origin."""

    source: str
    values: NDArray[np.float64]

    @property
    def is_constant(self) -> bool:
        return bool((self.values == self.values[0]).all())

    def __float__(self) -> float:
        return float(self.values[0])

    def __str__(self) -> str:
        variable = get_variable(self.source)
        number = f"{float(self):g}" if self.is_constant else f"from {float(self):g} to {self.values[-1]:g}"
        return f"{variable} ({number})" if variable[:1].isalpha() or variable[:1] == "_" else number


class BackupValues(NamedTuple):
    reward: Value
    alpha: Value
    gamma: Value


def get_variable(source: str) -> str:
    """Return `self.alpha` for `write update:self.alpha`."""
    return source.rpartition(":")[2]


def list_named_values(run: ObservedRun, meaning: str) -> list[Value]:
    """Return the variables that have a conventional name for `meaning`, the innermost first."""
    phase = "step" if meaning == "epsilon" else "write"
    followed = [
        Value(source, _fill_gaps(column))
        for source, column in run.variables.items()
        if source.startswith(phase) and _get_meaning(source, column[-1] or 0) == meaning
    ]
    constants = [
        create_constant(run, source, value)
        for source, value in run.constants.items()
        if _get_meaning(source, value) == meaning
    ]
    # The last value of a schedule is not a constant of the run.
    return _remove_duplicates(followed or constants)


def list_values(run: ObservedRun, meaning: str) -> list[Value]:
    """Return the named values for `meaning`, and then the other fractions that are no other hyperparameter."""
    named = list_named_values(run, meaning)
    excluded = {value for source, value in run.constants.items() if _get_meaning(source, value) is not None}
    if named or meaning not in ("alpha", "gamma"):
        excluded |= {1.0, *(round(1 - float(value), 12) for value in named)}
    else:  # A literal may equal another hyperparameter.
        excluded = set()
    numbers = {**run.constants, "1": 1.0}
    unnamed = [
        create_constant(run, source, value)
        for source, value in numbers.items()
        if 0 < value <= 1 and value not in excluded and value == float(f"{value:.3g}")
    ]
    return _remove_duplicates([*named, *unnamed])[: len(named) + MAX_UNNAMED_VALUES]


def create_constant(run: ObservedRun, source: str, value: float) -> Value:
    return Value(source, np.full(len(run.states), float(value)))


def choose_backup_values(run: ObservedRun) -> BackupValues | None:
    """Return the reward, α and γ that explain the most writes as backups, or None if there is no reward."""
    alphas, gammas = (
        [value for value in list_values(run, meaning) if ((value.values >= low) & (value.values <= 1)).all()]
        for meaning, low in (("alpha", 1e-12), ("gamma", 0))
    )
    choices = [BackupValues(*values) for values in product(_list_rewards(run), alphas, gammas)]
    if not choices:
        return None
    step_indexes, outcome_indexes, old, new, future = _tabulate_writes(run)

    def count_explained(values: BackupValues) -> int:
        target = values.reward.values[outcome_indexes] + float(values.gamma) * future
        error = np.abs(old + values.alpha.values[step_indexes] * (target - old) - new)
        return int((error <= 1e-4 * np.abs(new - old) + 2e-7 * np.abs(new)).sum())

    best = max(choices, key=count_explained)
    if count_explained(best) >= MIN_FITTED_FRACTION * len(old):
        return best
    named_alphas, named_gammas = list_named_values(run, "alpha"), list_named_values(run, "gamma")
    return BackupValues(
        choices[0].reward,
        alphas[0] if named_alphas else best.alpha,
        gammas[0] if named_gammas else best.gamma,
    )


def list_update_counts(run: ObservedRun, has_queue: bool) -> list[Value]:
    """Return the values of K to try. A variable that is named for planning takes precedence over the count."""
    counts = Counter(len(writes) - (not has_queue) for writes in run.writes)
    observed = max(counts) if has_queue else counts.most_common(1)[0][0] or max(counts)
    named = [value for value in list_named_values(run, "planning_updates") if float(value).is_integer()]
    fitting = [
        value for value in named if (float(value) >= observed - 1 if has_queue else float(value) == observed)
    ]
    explicit = [
        value
        for value in named
        if re.search("plan|dyna", get_variable(value.source).rpartition(".")[2].lower())
    ]
    if fitting or explicit:
        return sorted(fitting, key=float)[:2] or explicit[:1]
    is_in_scope = any(
        value == observed and not SIZE_NAME.search(source) for source, value in run.constants.items()
    )
    if (
        observed
        and not has_queue
        and not is_in_scope
        and (near := [value for value in named if abs(float(value) - observed) == 1])
    ):
        return near[:1]  # No variable or literal has the observed count, so a loop is off by one.
    if not observed:
        return [value for value in named if float(value) > 0][:1] or [create_constant(run, "0", 0)]
    # A queue's count includes the real backup if there is one.
    return [create_constant(run, str(k), k) for k in (observed, observed - 1)[: 1 + has_queue] if k > 0]


def _list_rewards(run: ObservedRun) -> list[Value]:
    """The reward may be shaped between the step and the backup, so the latest variable comes first."""

    def get_rank(source: str) -> int:
        return ("read", "write", "result", "step").index(source.partition(" ")[0])

    sources = [
        source
        for source, column in run.variables.items()
        if (
            source.startswith("result")
            or (not source.startswith("step") and REWARD_NAME.fullmatch(re.split("[:.]", source)[-1]))
        )
        and 2 * column.count(None) < len(column)
    ]
    results = [source for source in sources if source.startswith("result")][::-1]
    fallback: Sequence[float | None] = run.variables[results[0]] if results else [None] * len(run.states)
    return _remove_duplicates(
        [
            Value(
                source,
                np.array(
                    [
                        value if value is not None else other or 0.0
                        for value, other in zip(run.variables[source], fallback, strict=True)
                    ]
                ),
            )
            for source in [
                *sorted(
                    set(sources) - set(results), key=lambda source: (get_rank(source), sources.index(source))
                ),
                *results,
            ]
        ]
    )


def _tabulate_writes(run: ObservedRun) -> list[NDArray[Any]]:
    """Return, for the first write of each step that changed Q: the step, the step at which its pair was last taken,
    the old and the new value, and the value of that next state.
    """
    q, rows = [row[:] for row in run.initial_q], []
    last_steps: dict[tuple[int, int], int] = {}
    for index, writes in enumerate(run.writes):
        last_steps[run.states[index], run.actions[index]] = index
        for number, (state, action, value, _) in enumerate(writes):
            if (
                not number
                and value != q[state][action]
                and (outcome := last_steps.get((state, action))) is not None
            ):
                successor = run.next_states[outcome]
                future = max(q[successor][other] for other in run.available[successor])
                rows.append(
                    (index, outcome, q[state][action], value, future * (not run.terminal_options[0][outcome]))
                )
            q[state][action] = value
    columns = np.array(rows[:: 1 + len(rows) // MAX_FITTED_WRITES]).reshape(-1, 5).T
    return [*columns[:2].astype(int), *columns[2:]]


def _get_meaning(source: str, value: float) -> str | None:
    name = re.split("[:.]", source)[-1]
    if name.lower() == "k" and not float(value).is_integer():
        return "kappa"
    return find_meaning(name, MEANINGS) if ":" in source else None


def _fill_gaps(column: Sequence[float | None]) -> NDArray[np.float64]:
    """A variable keeps its value until it is next seen."""
    value = next((value for value in column if value is not None), 0.0)
    return np.array([value := value if item is None else item for item in column])


def _remove_duplicates(values: Sequence[Value]) -> list[Value]:
    distinct: Mapping[bytes, Value] = {value.values.tobytes(): value for value in reversed(values)}
    return [value for value in values if distinct[value.values.tobytes()] is value]
