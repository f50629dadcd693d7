"""Makes a user's agent something that `run` can train."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from mbrl_ref.algorithms import inputs
from mbrl_ref.errors import InputError
from mbrl_ref.experiments.outside import DEFAULTS, Instance, OutsideAgent, UsersAgent
from mbrl_ref.formats.protocol import Table
from mbrl_ref.formats.trace import settings_of
from mbrl_ref.oracle.binding.adapter import seed_globals
from mbrl_ref.oracle.binding.binder import bind_candidate
from mbrl_ref.oracle.binding.global_state import PrivateGenerators, isolate_imports
from mbrl_ref.oracle.binding.interfaces import COURSE_CLASSES, Interface
from mbrl_ref.oracle.binding.loading import load_module
from mbrl_ref.oracle.binding.parameters import takes_any_keyword
from mbrl_ref.oracle.binding.server import call_adapter, owns_loop
from mbrl_ref.oracle.binding.tables import to_dense_table
from mbrl_ref.oracle.binding.targets import apply_interface, find_targets, infer_algorithm, load_interface
from mbrl_ref.oracle.errors import BindingError, MissingDependencyError
from mbrl_ref.oracle.instrumentation.source_locations import describe_exception
from mbrl_ref.oracle.options import ALIASES, DEFAULT_TIMEOUT, Algorithm, Options, file_and_name
from mbrl_ref.signatures import get_signature

Build = Callable[..., object]


def runnable(
    agent: UsersAgent,
    algorithm: Algorithm | None = None,
    *,
    interface: Interface | str | None = None,
    **settings: float,
) -> OutsideAgent:
    """Whatever `check` takes, with its hyperparameters, for `run` and `run_seeds`.

    Each run seeds the global generators of `random` and NumPy, and restores their states afterwards.

    Args:
        agent: a class, an adapter, a training function, or `FILE[:NAME]`.
        algorithm: what the agent implements, if its name and parameters do not say.
        interface: how to call it, as for `check`.
        settings: planning_updates, epsilon, alpha, gamma, and theta or kappa. One that is not given keeps the
            agent's own default. Without either, they are 5, 0.1, 0.1, 0.95, 0.01 and 0.001.

    Raises:
        InputError: if a hyperparameter is unknown or out of range.
    """
    if unknown := settings.keys() - DEFAULTS.keys():
        raise InputError(f"there is no setting {min(unknown)!r}, only {', '.join(DEFAULTS)}")
    given = {name: getattr(inputs, name)(value) for name, value in settings.items()}
    if callable(agent):
        start = partial(
            start_agent, apply_interface(agent, interface), algorithm or infer_algorithm(agent), None, given
        )
    else:
        start = partial(
            start_agent, resolve_agent_path(agent), algorithm, Options(interface=interface).interface, given
        )
    return OutsideAgent(start, int((DEFAULTS | given)["planning_updates"]))


def resolve_agent_path(agent: object) -> str:
    if not isinstance(agent, str | os.PathLike):
        raise InputError(
            f"each run builds its own agent, so give its class, not an instance of {type(agent).__name__}"
        )
    return os.path.abspath(agent)


@contextlib.contextmanager
def start_agent(
    target: Build | str, algorithm: str | None, interface: str | None, given: Mapping[str, float],
    n_states: int, n_actions: int, seed: int,
) -> Iterator[Instance]:  # fmt: skip
    with PrivateGenerators(), contextlib.ExitStack() as stack:
        try:
            if isinstance(target, str):
                file, name = file_and_name(target)
                if not Path(file).is_file():
                    raise InputError(f"{file} is not a file")
                stack.enter_context(isolate_imports(Path(file)))
                target, algorithm = _import_agent(Path(file), name, algorithm, interface)
            context = {"n_states": n_states, "n_actions": n_actions, "seed": seed}
            if algorithm == "q-learning":
                algorithm, given = None, {**given, "planning_updates": 0}
            instance = _instantiate(
                target, ALIASES.get(algorithm or "dyna-q", algorithm or "dyna-q"), given, context
            )
        except (BindingError, MissingDependencyError) as error:
            raise InputError(str(error)) from None
        yield instance


def _instantiate(
    build: Build, algorithm: str, given: Mapping[str, float], context: Mapping[str, int]
) -> Instance:
    defaults = {name: DEFAULTS[name] for name in settings_of(algorithm) if name in DEFAULTS}
    if algorithm != "prioritized-sweeping":
        inputs.dyna_planning_updates(int(given.get("planning_updates", 0)))
    if owns_loop(build):
        parameters = get_signature(build).parameters.values()
        defaults |= {p.name: p.default for p in parameters if p.name in defaults and p.default is not p.empty}
        return Instance(partial(_train, build, {**defaults, **given, **context}), {**defaults, **given})
    if inapplicable := given.keys() - defaults.keys():
        raise InputError(f"{min(inapplicable)} does not apply to {algorithm}")
    binding = bind_candidate(build, algorithm)
    capabilities = binding.read_capabilities()
    # A hyperparameter that cannot be passed must not seem to have had an effect.
    if unsupported := {name for name in capabilities.unsupported if given.get(name)}:
        raise InputError(f"this agent takes no {min(unsupported)}, so it cannot be run with that setting")
    binding, candidate_defaults = binding.keep_defaults(defaults.keys() - given.keys())
    hyperparameters = {**defaults, **candidate_defaults, **given}
    adapter = binding.start({**hyperparameters, **context, "algorithm": algorithm}, takes_own_actions=True)
    if not adapter.can_act:
        raise InputError("this agent has no method that chooses an action, so it cannot be run")
    used = {name: value for name, value in hyperparameters.items() if name not in capabilities.unsupported}
    return Instance(adapter, {**used, **capabilities.declared_values})


def _train(train: Build, settings: Mapping[str, Any], env: object, **lengths: int) -> Table:
    parameters = get_signature(train).parameters
    if not takes_any_keyword(train) and (unsupported := lengths.keys() - parameters.keys()):
        raise InputError(
            f"this agent owns its loop and does not count {min(unsupported)}, so it cannot stop at them"
        )
    seed_globals(settings["seed"])
    try:
        q = call_adapter(train, {**settings, **lengths, "env": env})
    except BindingError as error:
        raise InputError(str(error)) from None
    return to_dense_table(q, (settings["n_states"], settings["n_actions"]))


def _import_agent(
    file: Path, name: str | None, algorithm: str | None, interface: str | None
) -> tuple[Build, str | None]:
    declared = load_interface(interface)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            module, _ = load_module(file, [name] if name else list(COURSE_CLASSES), DEFAULT_TIMEOUT)
    except Exception as error:
        raise InputError(f"importing {file.name} failed: {describe_exception(error)}") from error
    (name, algorithm), *others = find_targets(module, file, name, algorithm, declared).items()
    if others:
        raise InputError(f"{file.name} holds several agents: name one, as in {file.name}:{name}")
    return apply_interface(getattr(module, name), declared), algorithm
