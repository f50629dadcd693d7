"""Calls a user's agent through a binding: which of its methods, and with which arguments."""

import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import attrs
import numpy as np

from mbrl_ref.formats.protocol import Table
from mbrl_ref.formats.trace import settings_of
from mbrl_ref.oracle.binding.capabilities import Capabilities
from mbrl_ref.oracle.binding.interfaces import ADAPTER, LOOP, USUAL, Interface
from mbrl_ref.oracle.binding.native import adapt_native
from mbrl_ref.oracle.binding.parameters import Call
from mbrl_ref.oracle.binding.stubs import ConfigStub, EnvironmentStub, Space
from mbrl_ref.oracle.binding.tables import Encoding
from mbrl_ref.oracle.binding.variables import Variable
from mbrl_ref.oracle.errors import BindingError
from mbrl_ref.oracle.reporting.formatting import SHORT_NAMES

Values = Mapping[str, Any]
Method = tuple[str, Call]

TRIAL_VALUES = {
    "planning_updates": 1,
    "epsilon": 0.1,
    "alpha": 0.5,
    "gamma": 0.5,
    "theta": 0.01,
    "kappa": 0.0,
}
PER_CALL_HYPERPARAMETERS = ("epsilon", "planning_updates")


@attrs.frozen
class Binding:
    """The methods to call on a user's agent, and their arguments."""

    build: Callable[..., object]
    interface: Interface
    algorithm: str
    constructor: Call
    learn: Sequence[Method] = ()
    """Called in order for each step."""
    act: Method | None = None
    end: Method | None = None
    repeated_method: str | None = None
    """A method that makes one planning update, and so is called K times."""
    last_pair_attributes: tuple[str, str] | None = None
    table_attribute: str = ""
    encoding: Encoding = attrs.Factory(Encoding)
    fixed_shape: tuple[int | None, int | None] = (None, None)
    """The numbers of states and of actions, where the constructor does not take them."""
    variables: Mapping[str, Sequence[Variable]] = frozendict()
    """For each hyperparameter, the variables that are set to its value for the duration of each call."""
    neutral_values: Sequence[tuple[Variable, float]] = ()
    """The variables of schedules, with the values that turn them off."""
    declared_values: Mapping[str, float] = frozendict()
    """The values of variables that have a hyperparameter's name, and no effect."""
    is_adapter: bool = False
    """For a training loop: whether it was written for the oracle, and so assumes nothing about its environment."""
    inverts_epsilon: bool = False
    """Whether its ε is the probability of the greedy action."""
    undriven_act: str = ""
    """Why there is no `act`, although the agent has a method that may choose actions."""

    def start(self, settings: Values, *, takes_own_actions: bool = False) -> AgentAdapter:
        """Seed the global generators, and return a new instance with `settings`."""
        values = _add_extra_values(
            {**settings, "epsilon": 1 - settings["epsilon"]} if self.inverts_epsilon else settings
        )
        seed_globals(values["seed"])
        return AgentAdapter(self, values, takes_own_actions)

    def start_trial(self, **changes: object) -> AgentAdapter:
        """Return a new instance with `TRIAL_VALUES` and `changes`."""
        n_states, n_actions = self.interface.shape or (self.fixed_shape[0] or 6, self.fixed_shape[1] or 4)
        settings = {name: TRIAL_VALUES[name] for name in settings_of(self.algorithm)[2:]} | {"seed": 0}
        return self.start(
            {"n_states": n_states, "n_actions": n_actions, "algorithm": self.algorithm} | settings | changes
        )

    def keep_defaults(self, names: Collection[str]) -> tuple[Binding, dict[str, float]]:
        """Return the binding that leaves these hyperparameters at the candidate's defaults, and those defaults."""

        def convert_method(method: Method) -> Method:
            return method[0], method[1].keep_defaults(names)

        binding = attrs.evolve(
            self,
            constructor=self.constructor.keep_defaults(names),
            learn=[convert_method(method) for method in self.learn],
            act=self.act and convert_method(self.act),
            end=self.end and convert_method(self.end),
            variables={meaning: group for meaning, group in self.variables.items() if meaning not in names},
            neutral_values=() if "epsilon" in names and "alpha" in names else self.neutral_values,
        )
        calls = [
            binding.constructor,
            *(call for _, call in filter(None, [*binding.learn, binding.act, binding.end])),
        ]
        overrides = (override for call in calls for override in call.overrides.items())
        defaults = {name: value for name, value in overrides if isinstance(value, int | float)}
        for name in self.variables.keys() & set(names) - self.constructor.meanings:
            defaults[name] = self.variables[name][0].value
        return binding, defaults

    def list_unsupported(self) -> list[str]:
        """Return the hyperparameters that cannot be set."""
        methods = [*self.learn, *filter(None, [self.end, self.act])]
        supported = {meaning for _, call in methods for meaning in call.meanings}
        supported |= {
            *self.constructor.meanings,
            *self.variables,
            *["planning_updates"] * bool(self.repeated_method),
        }
        supported |= set(self.interface.parameters.values()) if self.interface.configure else set()
        supported |= self.start_trial().list_read_settings() if "config" in supported else set()
        return [name for name in settings_of(self.algorithm)[2:] if name not in supported]

    def read_capabilities(self) -> Capabilities:
        """Return what the binding shows about the agent."""
        methods = [*self.learn, *filter(None, [self.end, self.act])]
        per_call = {meaning for _, call in methods for meaning in call.meanings}
        sources = "".join(
            f"; {SHORT_NAMES.get(meaning, meaning)} is {'.'.join(group[0].path).removeprefix('locals.')}"
            for meaning, group in self.variables.items()
            if meaning not in self.constructor.meanings
        )
        calls = ", ".join(f"{name}({call})" for name, call in methods)
        table_name = self.table_attribute
        if self.interface is LOOP:
            calls, table_name = str(self.build), self.start_trial().agent.table_name
        description = f"Bound as {self.interface.name}: {calls}; Q is {table_name}{sources}."
        return Capabilities(
            binding_description="" if self.interface is ADAPTER else description,
            unsupported=self.list_unsupported(),
            declared_values=self.declared_values,
            fixed_shape=self.fixed_shape,
            has_schedule=bool(self.neutral_values),
            undriven_act=self.undriven_act,
            is_binding_assumed=(self.interface is LOOP and not self.is_adapter)
            or (self.interface is USUAL and (any(self.fixed_shape) or self.encoding.state_form != "index")),
            per_call=[
                name for name in PER_CALL_HYPERPARAMETERS if name in per_call - self.constructor.meanings
            ],
            course_shape=self.interface.shape,
            allowed_departures=self.interface.allows,
            required_readings=self.interface.requires,
            action_source="loop"
            if self.interface is LOOP
            else "given"
            if not self.interface.step
            else "either"
            if self.last_pair_attributes
            else "own",
            terminal_signal="without-state" if self.end else "flag" if "terminal" in per_call else "none",
        )


class AgentAdapter:
    """One instance of a user's agent, behind `learn`, `act` and `q`."""

    def __init__(self, binding: Binding, values: dict[str, Any], takes_own_actions: bool) -> None:
        self._binding, self.values, self._takes_own_actions = binding, values, takes_own_actions
        self._next_action: object = None
        """The action that it chose while it last learned, if it takes its own actions."""
        self._last_next_state: object = None
        self._has_epsilon_changed = False
        self.is_epsilon_uncertain = False
        """Whether a schedule may have changed ε before the last action was chosen."""
        self.agent: Any = None
        with self._set_variables():
            self.agent = adapt_native(binding.constructor(binding.build, values), values["seed"])
            if (configure := binding.interface.configure) is not None:
                parameters = binding.interface.parameters.items()
                configuration = {name: values[meaning] for name, meaning in parameters if meaning in values}
                getattr(self.agent, configure)(configuration | dict(binding.interface.constants))
        table = None if binding.encoding.state_form == "index" else self.get_table()
        self._states = binding.encoding.list_states(table, values["n_states"])
        self._spare_rows: Table | None = None

    @property
    def can_act(self) -> bool:
        return self._binding.act is not None

    def set_hyperparameters(self, request: Values) -> None:
        """Take the per-call hyperparameters that `request` has."""
        for name in PER_CALL_HYPERPARAMETERS:
            if name in request:
                is_inverted = name == "epsilon" and self._binding.inverts_epsilon
                self.values[name] = 1 - request[name] if is_inverted else request[name]
        self.values["truncated"] = request.get("truncated", False)

    def list_read_settings(self) -> set[str]:
        """Return the entries of the configuration that the agent reads, up to the end of its first step."""
        with suppress(Exception):
            self.learn_all([(0, 0, 1.0, 1, False)])
        return set(self.values["config"].read_meanings)

    def set_step(self, state: int, action: int, reward: float, next_state: int, terminal: bool) -> None:
        """Make the step, in the agent's encoding, the arguments of the next calls."""
        actions = self._binding.encoding.actions
        self.values.update(
            state=self._states[state],
            action=action if actions is None else actions[action],
            reward=reward,
            next_state=self._states[next_state],
            terminal=terminal,
        )

    def learn(self, state: int, action: int, reward: float, next_state: int, terminal: bool) -> None:
        binding, values = self._binding, self.values
        self.set_step(state, action, reward, next_state, terminal)
        if binding.last_pair_attributes is not None and not self._takes_own_actions:
            for name, meaning in zip(binding.last_pair_attributes, ("state", "action"), strict=True):
                setattr(self.agent, name, values[meaning])
        for method in [binding.end] if binding.end and terminal else binding.learn:
            for _ in range(values["planning_updates"] if method[0] == binding.repeated_method else 1):
                result = self._call(method)
        if self._takes_own_actions and binding.interface.step and not terminal:
            self._next_action, self._last_next_state = result, next_state

    def learn_all(self, steps: Iterable[Sequence[Any]]) -> None:
        """Act, and then learn, for each step."""
        for step in steps:
            if self.can_act:
                self.act(step[0])
            self.learn(*step)

    def act(self, state: int) -> object:
        action, self._next_action = self._next_action, None
        was_changed = self._has_epsilon_changed and self._takes_own_actions
        if action is None or state != self._last_next_state:
            assert self._binding.act is not None
            self.values["state"] = self._states[state]
            action = self._call(self._binding.act)
        self.is_epsilon_uncertain = was_changed or self._has_epsilon_changed
        actions = self._binding.encoding.actions
        if actions is not None and action in actions:
            return actions.index(action)
        # A method with a conventional name may also return whether it explored, or the action's value.
        return (
            action[0] if self._binding.interface is USUAL and isinstance(action, tuple) and action else action
        )

    def _call(self, method: Method) -> object:
        name, call = method
        if not self._binding.variables and not self._binding.neutral_values:
            return call(getattr(self.agent, name), self.values)
        with self._set_variables():
            return call(getattr(self.agent, name), self.values)

    @contextmanager
    def _set_variables(self) -> Iterator[None]:
        """The user's modules and classes get their own values back afterwards."""
        assignments = [
            (variable, self.values[meaning])
            for meaning, group in self._binding.variables.items()
            for variable in group
        ]
        for variable, value in [*assignments, *self._binding.neutral_values]:
            if variable.root is not None or self.agent is not None:
                variable.set(self.agent, value)
        try:
            yield
        finally:
            epsilon = self.values.get("epsilon", 0.0)
            variables = self._binding.variables.get("epsilon", ()) if self.agent is not None else ()
            self._has_epsilon_changed = any(
                not math.isclose(variable.get(self.agent), epsilon, rel_tol=0.02) for variable in variables
            )
            for variable, _ in assignments:
                if variable.root is not None:
                    variable.set(None, variable.value)

    def get_table(self) -> object:
        """Return Q as the agent stores it."""
        q = getattr(self.agent, self._binding.table_attribute)
        return q() if callable(q) else q

    @property
    def q(self) -> Table:
        """Q, without the spare rows of a table that is larger than the number of states."""
        n_states = self.values["n_states"]
        q = self._binding.encoding.read_table(self.get_table(), self._states, self.values["n_actions"])
        if q.ndim != 2 or len(q) <= n_states:
            return q
        self._spare_rows = q[n_states:] if self._spare_rows is None else self._spare_rows
        if not np.array_equal(self._spare_rows, q[n_states:], equal_nan=True):
            raise BindingError(f"The agent was given {n_states} states, and it writes to further rows of Q.")
        return q[:n_states]

    def read_table(self, table: object) -> Table:
        """Return any `table` of the agent as an array."""
        return self._binding.encoding.read_table(table, self._states, self.values["n_actions"])


def seed_globals(seed: int) -> None:
    """Seed the generators of `random` and NumPy, from which most code draws, so that a rerun is reproducible."""
    random.seed(seed)
    np.random.seed(seed)


def _add_extra_values(settings: Values) -> dict[str, Any]:
    seed, n_states, n_actions = settings["seed"], settings["n_states"], settings["n_actions"]
    sizes: dict[str, Any] = {
        "n_states": n_states,
        "n_actions": n_actions,
        "one": 1,
        "grid_shape": (1, n_states),
    }
    sizes |= {"states": Space(range(n_states)), "actions": Space(range(n_actions))}
    values = {**settings, **sizes, "env": EnvironmentStub(**sizes, observation_space=sizes["states"])}
    values |= {"other_seed": seed + 1, "rng": np.random.default_rng(seed), "truncated": False, "version": 1}
    return values | {"config": ConfigStub(values)}
