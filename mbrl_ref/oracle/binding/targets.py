"""Finds the agents in a file, and the algorithm that each means to implement."""

import re
import runpy
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, cast

from mbrl_ref.algorithms.model import Model
from mbrl_ref.errors import InputError
from mbrl_ref.oracle.binding.advice import suggest_adapter
from mbrl_ref.oracle.binding.binder import bind_candidate, find_bonus_flags, find_interfaces
from mbrl_ref.oracle.binding.hyperparameters import propagates_reward
from mbrl_ref.oracle.binding.interfaces import COURSE_CLASSES, LOOP, USUAL, Interface
from mbrl_ref.oracle.binding.loop_binder import has_loop
from mbrl_ref.oracle.binding.names import find_meaning
from mbrl_ref.oracle.binding.parameters import find_conventional_methods
from mbrl_ref.oracle.binding.stubs import MissingName
from mbrl_ref.oracle.errors import BindingError
from mbrl_ref.oracle.options import Algorithm, Options, file_and_name
from mbrl_ref.signatures import get_optional_signature

STATELESS_ACT_METHOD = re.compile("act|(choose|select|pick)_?action", re.IGNORECASE)
ADAPTER_NAMES = ("adapter", "Adapter")


def find_targets(
    module: ModuleType, path: Path, name: str | None, algorithm: str | None, interface: Interface | None
) -> dict[str, str | None]:
    """Return the names to check, each with the algorithm that it claims, if any."""
    if name is None:
        name = next((adapter for adapter in ADAPTER_NAMES if hasattr(module, adapter)), None)
        claims = _find_agents(module, interface)
        if name is None and interface is None and not claims.keys() & COURSE_CLASSES.keys():
            claims = _prefer_loops(module, claims)
        agents = {agent: claim for agent, claim in claims.items() if algorithm in (None, claim or "dyna-q")}
        if (
            algorithm is not None
            and len(claims) == 1
            and not claims.keys() & COURSE_CLASSES.keys()
            and name is None
        ):
            agents = dict(claims)
        agents = {agent: algorithm or claim for agent, claim in agents.items()}
        if agents and (name is None or (algorithm is None and agents.keys() & COURSE_CLASSES.keys())):
            return agents
        if name is None:
            classes = _list_classes(module)
            advice = suggest_adapter(list(classes.values())[-1] if classes else None, algorithm or "dyna-q")
            raise BindingError(f"{path.name} defines no agent class with conventional names.", advice)
    build = getattr(module, name, None)
    if isinstance(build, MissingName):
        raise BindingError(f"So {name} could not be defined.")
    if not callable(build):
        raise BindingError(f"{path.name} defines no class or function {name}.")
    algorithm = algorithm or COURSE_CLASSES.get(name) or infer_algorithm(build)
    if algorithm is None and not is_agent_class(build):
        raise BindingError(f"Say with --algorithm what {name} implements.")
    return {name: algorithm}


def _list_classes(module: ModuleType) -> dict[str, type]:
    defined = vars(module).items()
    return {
        name: value
        for name, value in defined
        if isinstance(value, type)
        and getattr(sys.modules.get(value.__module__), "__file__", None) == module.__file__
    }


def _find_agents(module: ModuleType, interface: Interface | None) -> Mapping[str, str | None]:
    """The course's classes; or else each that learns from steps, unless it is only a base or a baseline."""
    if course := {name: claimed for name, claimed in COURSE_CLASSES.items() if hasattr(module, name)}:
        return course
    classes = {
        name: value
        for name, value in _list_classes(module).items()
        if _can_learn(value, interface) and name not in ADAPTER_NAMES
    }
    found = {name: infer_agent_algorithm(name, value) for name, value in classes.items()}
    leaves = {
        name: claimed
        for name, claimed in found.items()
        if not any(
            classes[name] in classes[other].__mro__[1:] for other in found if claimed in (found[other], None)
        )
    }
    planners = {name: claimed for name, claimed in leaves.items() if claimed is not None}
    return planners or leaves


def _prefer_loops(module: ModuleType, claims: Mapping[str, str | None]) -> Mapping[str, str | None]:
    """Return the training loops that can be driven, unless a class plans when it learns from a step."""
    loops = {
        name: infer_agent_algorithm(name, build)
        for name, build in vars(module).items()
        if isinstance(build, type | FunctionType) and build.__module__ == module.__name__ and has_loop(build)
    }
    if not loops or any(
        _can_bind(getattr(module, name), claim, must_plan=True) for name, claim in claims.items()
    ):
        return claims
    loops = {name: claim for name, claim in loops.items() if claim} or loops
    return {name: claim for name, claim in loops.items() if _can_bind(getattr(module, name), claim)} or claims


def _can_bind(build: Callable[..., object], claim: str | None, *, must_plan: bool = False) -> bool:
    with suppress(Exception):
        binding = bind_candidate(build, claim or "dyna-q")
        return not must_plan or binding.interface not in (USUAL, LOOP) or propagates_reward(binding)
    return False


def _can_learn(cls: type, interface: Interface | None) -> bool:
    if interface is not None:
        return any(hasattr(cls, name) for name in (*interface.learn, *interface.step))
    # An environment has a method step, and a model one called update. Neither chooses actions.
    if any(found.start or (found.act and hasattr(cls, found.act[0])) for found in find_interfaces(cls)):
        return True
    learning, acting = find_conventional_methods(cls)
    return bool(learning and (acting or any(map(STATELESS_ACT_METHOD.fullmatch, dir(cls)))))


def _has_parameter(cls: Any, meaning: str) -> bool:
    signature = get_optional_signature(cls)
    return any(find_meaning(name, [meaning]) for name in (signature.parameters if signature else ()))


def is_agent_class(build: object) -> bool:
    """Return whether `build` is a class or a training loop, which can be checked without a claim. An adapter cannot."""
    cls = getattr(build, "func", build)
    return (isinstance(cls, type) or has_loop(cls)) and getattr(cls, "__name__", "") not in ADAPTER_NAMES


def infer_algorithm(build: object) -> Algorithm | None:
    """Return the algorithm that a class claims by its name and its parameters, if any."""
    cls: Any = getattr(build, "func", build)
    if not is_agent_class(build):
        return None
    return (
        "model"
        if isinstance(cls, type) and issubclass(cls, Model)
        else infer_agent_algorithm(getattr(cls, "__name__", ""), cls)
    )


def infer_agent_algorithm(name: str, build: object) -> Algorithm | None:
    name = name.lower()
    if re.search("sweep|priorit", name):
        return "prioritized-sweeping"
    if "plus" in name or (_has_parameter(build, "kappa") and not find_bonus_flags(cast(Any, build))):
        return "dyna-q-plus"
    if "dyna" not in name and _has_parameter(build, "theta"):
        return "prioritized-sweeping"
    return "dyna-q" if "dyna" in name or _has_parameter(build, "planning_updates") else None


def load_interface(target: str | None) -> Interface | None:
    if target is None:
        return None
    file, name = file_and_name(target)
    interface = runpy.run_path(file).get(name or "")
    if not isinstance(interface, Interface):
        raise BindingError(f"{Path(file).name} defines no Interface {name}.")
    return interface


def apply_interface(build: Callable[..., object], interface: Interface | str | None) -> Callable[..., object]:
    """A class of this process, marked with an interface that is given as it is or as `FILE.py:NAME`."""
    try:
        declared = (
            interface
            if isinstance(interface, Interface)
            else load_interface(Options(interface=interface).interface)
        )
    except BindingError as error:
        raise InputError(str(error)) from None
    return build if declared is None else declared.adapter(build)
