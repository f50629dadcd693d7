"""Turns an observed run into runs for the replay, under each algorithm and binding that it may have."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import attrs
import numpy as np

from mbrl_ref.formats.trace import OWN_SETTING, AgentAlgorithm, Learned, Run, Settings
from mbrl_ref.oracle.binding.observed import ObservedRun
from mbrl_ref.oracle.replay.config import ReplayCase, ReplayConfig
from mbrl_ref.oracle.suites.program.hyperparameters import (
    BackupValues,
    Value,
    create_constant,
    list_named_values,
    list_update_counts,
    list_values,
)
from mbrl_ref.oracle.tolerance import FLOAT32_EPSILON
from mbrl_ref.tables.transition import Transition

FLOAT64_UNIT = 2.0**-40
MAX_OPENING_STEPS = 40
"""Of the steps before the first reward or change of Q, only this many are replayed with their planning."""
MAX_TABLE_BYTES = 200 * 2**20
"""For the tables of all steps. A longer run is truncated."""


@attrs.frozen(eq=False, slots=False)
class Interpretation:
    """A binding of an observed run: its algorithm, its hyperparameters, and its terminal steps."""

    observed: ObservedRun
    algorithm: AgentAlgorithm
    backup: BackupValues
    hyperparameters: Mapping[str, Value]
    """K, and θ or κ."""
    terminal: Sequence[bool]

    @cached_property
    def history(self) -> list[Transition]:
        run = self.observed
        rewards = self.backup.reward.values.tolist()
        return list(
            map(Transition, run.states, run.actions, rewards, run.next_states, self.terminal, strict=True)
        )

    @cached_property
    def prelude_length(self) -> int:
        """The number of opening steps in which nothing is learned, if they are too many to replay."""
        initial_q = self.observed.initial_q
        for index, (step, writes) in enumerate(zip(self.history, self.observed.writes, strict=True)):
            if step.reward or any(value != initial_q[state][action] for state, action, value, _ in writes):
                return index if index > MAX_OPENING_STEPS else 0
        return len(self.history)

    @cached_property
    def cases(self) -> list[ReplayCase]:
        """The main run comes last. If it has a prelude, the start of that precedes it."""
        length = self.prelude_length
        max_steps = MAX_TABLE_BYTES // (8 * np.size(self.observed.initial_q))
        runs = [self._create_run(0, MAX_OPENING_STEPS)] * bool(length) + [
            self._create_run(length, length + max_steps)
        ]
        values = np.array([write[2] for writes in self.observed.writes[-50:] for write in writes])
        rewards = self.backup.reward.values
        with np.errstate(over="ignore"):
            is_float64 = (values != values.astype(np.float32)).any() and (
                rewards == rewards.astype(np.float32)
            ).all()
        config = ReplayConfig(
            unit=FLOAT64_UNIT if is_float64 else FLOAT32_EPSILON,
            uses_writes=True,
            requires_writes=True,
            stops_if_incomplete=True,
            max_branches=3000,
        )
        return [ReplayCase(run, config) for run in runs]

    def _create_run(self, start: int, stop: int) -> Run:
        observed, q, events = self.observed, np.array(self.observed.initial_q), []
        initial_q, alpha = q, self.backup.alpha
        for index in range(start, min(stop, len(self.history))):
            q = q.copy()
            writes = tuple((state, action, value) for state, action, value, _ in observed.writes[index])
            for state, action, value in writes:
                q[state, action] = value
            step_size = None if alpha.is_constant else alpha.values.item(index)
            events.append(Learned(self.history[index], q, line=index, writes=writes, alpha=step_size))
        values: dict[str, Any] = {name: float(value) for name, value in self.hyperparameters.items()}
        values["planning_updates"] = int(values["planning_updates"])
        settings = Settings(
            algorithm=self.algorithm,
            n_states=len(q),
            n_actions=q.shape[1],
            alpha=float(alpha),
            gamma=float(self.backup.gamma),
            **values,
        )
        is_restricted = any(len(actions) < q.shape[1] for actions in observed.available)
        available = tuple(map(tuple, observed.available)) if is_restricted else None
        return Run(settings, initial_q, tuple(events), tuple(self.history[:start]), available)


def find_claim(run: ObservedRun) -> AgentAlgorithm | None:
    """Return the algorithm that the innermost class or function with an algorithm's name claims."""
    switches = {
        source: value
        for source, value in run.constants.items()
        if "plus" in re.split("[:.]", source)[-1].lower()
    }
    is_bonus_off = not all(switches.values())
    is_bonus_on = any(value == 1 and not source.startswith("<module>") for source, value in switches.items())
    for name in map(str.lower, run.owner_names):
        if re.search("sweep|priorit", name):
            return "prioritized-sweeping"
        if "dyna" in name:
            return "dyna-q-plus" if ("plus" in name or is_bonus_on) and not is_bonus_off else "dyna-q"
    return None


def list_algorithms(run: ObservedRun) -> list[AgentAlgorithm]:
    """Return the algorithms to try. Code that is named for Dyna often has a switch for a bonus or for a queue."""
    claim = find_claim(run)
    if claim == "dyna-q-plus" and all(not float(kappa) for kappa in list_values(run, "kappa")[:1]):
        return ["dyna-q", claim]
    if claim is None and list_named_values(run, "theta") and len({len(writes) for writes in run.writes}) > 2:
        return ["prioritized-sweeping", "dyna-q"]
    return [claim] if claim not in (None, "dyna-q") else ["dyna-q", "dyna-q-plus", "prioritized-sweeping"]


def list_interpretations(
    run: ObservedRun, algorithm: AgentAlgorithm, backup: BackupValues
) -> Iterator[Interpretation]:
    """Yield the bindings of `run` as `algorithm`, the likeliest first."""
    choices = {"planning_updates": list_update_counts(run, algorithm == "prioritized-sweeping")}
    if (name := OWN_SETTING.get(algorithm)) is not None:
        unnamed = [
            *sorted(list_values(run, name), key=float),
            *[create_constant(run, "0", 0)] * (name == "theta"),
        ]
        choices[name] = [value for value in list_named_values(run, name) if float(value) >= 0][:2] or unnamed
    variants = [run]
    if any(len(actions) < len(run.action_labels) for actions in run.available):
        # An entry that is missing from a dict may count as 0, or stand for an action that is not available.
        variants.insert(
            0, attrs.evolve(run, available=[list(range(len(run.action_labels)))] * len(run.available))
        )
    for values, variant, terminal in product(product(*choices.values()), variants, run.terminal_options):
        yield Interpretation(variant, algorithm, backup, dict(zip(choices, values, strict=True)), terminal)
