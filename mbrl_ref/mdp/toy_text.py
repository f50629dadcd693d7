"""Gymnasium's tables `P[state][action]`, as its toy-text environments keep them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral

from mbrl_ref.errors import InputError
from mbrl_ref.mdp.sources import OutcomeRow

HARMLESS = {
    "Wrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset", "RecordEpisodeStatistics",
    "RecordVideo", "RenderCollection", "HumanRendering",
}  # fmt: skip
"""Gymnasium's wrappers whose `step` and `reset` pass states, actions and rewards on as they are."""


def table_owner(env: object) -> tuple[object, bool]:
    """The outermost layer of `env` with a table of its own, and whether episodes start as that layer says.

    Refuses if anything around that table can change a step, since the table would not show it.
    """
    core, same_start = getattr(env, "unwrapped", env), True
    while env is not core:
        inside = getattr(env, "env", core)
        if getattr(env, "P", None) is not None and all(
            _table(env) is not _table(one) for one in (inside, core)
        ):
            return env, same_start
        if _may_change(env, "step"):
            raise InputError(
                f"the wrapper {type(env).__name__} can change a step, and the table P does not show that. "
                "Give the wrapper a table P of its own, with the outcomes as it changes them"
            )
        env, same_start = inside, same_start and not _may_change(env, "reset")
    if getattr(core, "fickle_passenger", False):
        raise InputError("Taxi's table P leaves out the fickle passenger, so it is not the true model")
    inherits_table = any(base.__module__.startswith("gymnasium.envs.") for base in type(core).__mro__)
    if inherits_table and _defined_in(core, "step")[0] != "gymnasium":
        raise InputError(
            f"{type(core).__name__} has a step of its own, which the table P that it inherits may not show. "
            "Pass a table with the outcomes as that step makes them"
        )
    return core, same_start and not (inherits_table and _defined_in(core, "reset")[0] != "gymnasium")


def _table(layer: object) -> object:
    return getattr(layer, "P", None)


def _defined_in(layer: object, method: str) -> tuple[str, str]:
    """The package and the class that a layer has this method from."""
    function = getattr(layer, method, None)
    module, name = getattr(function, "__module__", None) or "", getattr(function, "__qualname__", "")
    return module.partition(".")[0], name.partition(".")[0]


def _may_change(wrapper: object, method: str) -> bool:
    package, owner = _defined_in(wrapper, method)
    return package != "gymnasium" or owner not in HARMLESS


def elements(layer: object, space: str) -> range | None:
    """Of the layer's space, if that is `Discrete`."""
    found = getattr(layer, space, None)
    size, first = getattr(found, "n", None), getattr(found, "start", 0)
    return (
        range(first, first + int(size))
        if isinstance(size, Integral) and not getattr(found, "shape", None)
        else None
    )


def outcomes(table: object, first_state: int, first_action: int) -> Iterator[OutcomeRow]:
    """The rows of `P[state][action] = [(probability, next_state, reward, terminated), ...]`, counted from 0."""
    for state, by_action in _items(table):
        for action, listed in _items(by_action):
            for _, outcome in _items(listed):
                if not isinstance(outcome, Sequence) or len(outcome) != 4:
                    shape = "(probability, next_state, reward, terminated)"
                    raise InputError(f"state {state}, action {action}: {outcome!r} is not {shape}")
                probability, reached, reward, terminated = outcome
                yield (
                    _from_zero(state, first_state), _from_zero(action, first_action), probability,
                    _from_zero(reached, first_state), reward, terminated,
                )  # fmt: skip


def _from_zero(element: int, first: int) -> int:
    return element - first if first else element  # What is no number is refused later, with its pair.


def _items(table: object) -> Iterable[tuple[int, object]]:
    if isinstance(table, Mapping):
        return table.items()
    if isinstance(table, list | tuple):
        return enumerate(table)
    raise InputError(f"{type(table).__name__} has no table P[state][action] of outcomes, as FrozenLake has")
