"""The invariants as pytest items, each a Hypothesis test."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any, Literal, SupportsFloat, get_args

import hypothesis
import pytest
from hypothesis.errors import Flaky, NoSuchExample

from mbrl_ref.errors import InputError
from mbrl_ref.oracle.binding.advice import suggest_adapter
from mbrl_ref.oracle.binding.global_state import PrivateGenerators
from mbrl_ref.oracle.diagnosis.shrinking import shrink_case
from mbrl_ref.oracle.errors import BindingError, MissingDependencyError, SetupError, SkipCheck
from mbrl_ref.oracle.options import DEFAULT_TIMEOUT, Options
from mbrl_ref.oracle.timeouts import resolve_future, run_on_thread
from mbrl_ref.tables.checks import require_in_range
from mbrl_ref.testing.items import collectable
from mbrl_ref.testing.kinds import agents, models, queues, solvers
from mbrl_ref.testing.kinds.invariant import (
    Example,
    Invariant,
    InvariantViolation,
    Layout,
    SystemUnderTest,
    UserCodeTimeout,
)

__tracebackhide__ = True

Kind = Literal["model", "queue", "agent", "solver"]
INVARIANTS: Mapping[Kind, Mapping[str, Invariant]] = {
    "model": models.INVARIANTS,
    "queue": queues.INVARIANTS,
    "agent": agents.INVARIANTS,
    "solver": solvers.INVARIANTS,
}
TOLERANCE = 1e-5
SHRINKING_SECONDS = 4.0
MAX_SHRINKING_ATTEMPTS = 3000


def invariants(
    target: object,
    kind: Kind,
    *,
    scope: Iterable[str] = (),
    layout: Layout = "SAS",
    undiscounted: bool = False,
    tolerance: SupportsFloat = TOLERANCE,
    timeout: float = DEFAULT_TIMEOUT,
    known_failures: Mapping[str, str] | None = None,
    seed: int | None = None,
) -> Callable[[str], None]:
    """Return a test with an item for each invariant of a kind: `test_model = invariants(MyModel, "model")`.

    Args:
        target: The class or the function to test.
        kind: What it is.
        scope: "deterministic" skips the invariants that need a stochastic MDP.
        layout: For a solver: the axes of its transition array, or "gymnasium" for Gymnasium's table `P`.
        undiscounted: For a solver: whether to add problems with γ = 1.
        tolerance: For a solver: the error allowed, as a fraction of the largest value, or of 1.
        timeout: The seconds that one call of the user's code may take.
        known_failures: The invariants that are expected to fail, each with a reason.
        seed: Fixes the generated examples.

    Raises:
        InputError: An argument is invalid.
    """
    table, system = _get_invariants(kind), _create_system(target, kind, scope, layout, tolerance, timeout)
    known = dict(known_failures or {})
    for unknown in known.keys() - table.keys():
        raise InputError(f"{kind} has no invariant {unknown!r}, only: {', '.join(table)}")
    if undiscounted and kind != "solver":
        raise InputError(f"undiscounted is for a solver, not for a {kind}")

    def test(mbrl_invariant: str) -> None:
        if table[mbrl_invariant].requires == "stochastic" and system.is_deterministic:
            pytest.skip("its scope is deterministic")
        try:
            _search_examples(system, kind, mbrl_invariant, seed)
        except SkipCheck as reason:
            pytest.skip(str(reason))
        except (
            TypeError
        ) as error:  # The target does not fit its kind. Hypothesis's frames would hide the advice.
            raise error.with_traceback(None) from None

    marks = {
        name: [pytest.mark.xfail(reason=reason, strict=True, raises=InvariantViolation)]
        for name, reason in known.items()
    }
    is_enabled = {"undiscounted": undiscounted, "gymnasium": layout == "gymnasium"}
    names = [name for name, invariant in table.items() if is_enabled.get(str(invariant.requires), True)]
    items = [pytest.param(name, marks=marks.get(name, []), id=name) for name in names]
    return collectable(pytest.mark.parametrize("mbrl_invariant", items)(test))


def assert_invariant(
    target: object,
    kind: Kind,
    name: str,
    *,
    scope: Iterable[str] = (),
    layout: Layout = "SAS",
    tolerance: SupportsFloat = TOLERANCE,
    timeout: float = DEFAULT_TIMEOUT,
    **example: Any,
) -> None:
    """Test one invariant on one example. A failure of `invariants` prints this call.

    Raises:
        AssertionError: The invariant does not hold.
        InputError: An argument is invalid.
    """
    if name not in _get_invariants(kind):
        raise InputError(f"{kind} has no invariant {name!r}, only: {', '.join(INVARIANTS[kind])}")
    _check_example(_create_system(target, kind, scope, layout, tolerance, timeout), kind, name, example)


def _get_invariants(kind: Kind) -> Mapping[str, Invariant]:
    if kind not in INVARIANTS:
        raise InputError(f"kind must be one of {', '.join(INVARIANTS)}, not {kind!r}")
    return INVARIANTS[kind]


def _create_system(
    target: object, kind: Kind, scope: Iterable[str], layout: Layout, tolerance: SupportsFloat, timeout: float
) -> SystemUnderTest:
    scopes = {scope} if isinstance(scope, str) else set(scope)
    if scopes - {"deterministic"} or (scopes and kind not in ("model", "agent")):
        raise InputError(f"only a model or an agent has a scope, and it is 'deterministic', not {scope!r}")
    if layout not in get_args(Layout):
        raise InputError(f"layout must be one of {', '.join(get_args(Layout))}, not {layout!r}")
    fraction = require_in_range("tolerance", tolerance, 0.0, 1.0, open_below=True)
    if (fraction != TOLERANCE or layout != "SAS") and kind != "solver":
        raise InputError(f"tolerance and layout are for a solver, not for a {kind}")
    return SystemUnderTest(target, bool(scopes), fraction, layout, Options(timeout=timeout).timeout)


def _run_with_timeout(system: SystemUnderTest, check: Callable[[], None]) -> None:
    future: Future[None] = Future()
    work = partial(resolve_future, future, check)
    with PrivateGenerators():
        if not run_on_thread(work, system.timeout, lambda: system.call_count):
            raise UserCodeTimeout(
                f"{system.current_call} did not return within the timeout of {system.timeout:g} s."
            )
    future.result()


def _check_example(system: SystemUnderTest, kind: Kind, name: str, example: Example) -> None:
    invariant = INVARIANTS[kind][name]
    check = partial(invariant.check, system, **example)
    try:
        if kind == "model":  # It is called through a client, which has its own timeout.
            return check()
        return _run_with_timeout(system, check)
    except InvariantViolation as violation:
        violation_type, message = type(violation), str(violation)
    except (SetupError, MissingDependencyError) as error:
        raise TypeError(str(error)) from None
    except BindingError as error:
        advice = error.advice or suggest_adapter(system.target, "dyna-q" if kind == "agent" else kind)
        raise TypeError(f"{error.reason}\n\n{advice}") from None
    options = {
        "scope": ("deterministic" * system.is_deterministic, ""),
        "layout": (system.layout, "SAS"),
        "tolerance": (system.tolerance, TOLERANCE),
        "timeout": (system.timeout, DEFAULT_TIMEOUT),
    }
    keywords = {**{key: value for key, (value, default) in options.items() if value != default}, **example}
    arguments = "".join(f"\n    {key}={value!r}," for key, value in keywords.items())
    call = (
        "from mbrl_ref.testing import assert_invariant\nassert_invariant(\n    "
        f"{system.name}, {kind!r}, {name!r},{arguments}\n)"
    )
    raise violation_type(
        f"{message}\n\nThe invariant: {invariant.check.__doc__}\n\nTo see it again:\n\n{call}"
    )


def _search_examples(system: SystemUnderTest, kind: Kind, name: str, seed: int | None) -> None:
    """Raise the violation of the smallest example found. Shrinking has a time limit, since some examples are slow."""
    invariant, violations, deadlines = INVARIANTS[kind][name], list[InvariantViolation](), list[float]()

    def fails(example: Example) -> bool:
        if deadlines and time.monotonic() > deadlines[0]:
            return False
        try:
            _check_example(system, kind, name, example)
        except InvariantViolation as violation:
            violations.append(violation)
            deadlines.append(
                time.monotonic() + (0 if isinstance(violation, UserCodeTimeout) else SHRINKING_SECONDS)
            )
            return True
        return False

    if not any(map(fails, invariant.examples)) and invariant.create_strategy is not None:
        # `find` reports nothing itself, so the failure shows only the code to paste.
        settings = hypothesis.settings(
            max_examples=max(invariant.example_count * hypothesis.settings().max_examples // 100, 1),
            deadline=None,
            database=None,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        )
        with suppress(NoSuchExample, Flaky):
            random = None if seed is None else Random(seed)
            hypothesis.find(invariant.create_strategy(system), fails, settings=settings, random=random)
    if not violations and (large := next(filter(fails, invariant.large_examples), None)) is not None:
        shrink_case(
            large,
            _list_shorter_examples,
            lambda shorter: shorter if fails(shorter) else None,
            lambda _: 1,
            MAX_SHRINKING_ATTEMPTS,
        )
    if violations:
        raise min(reversed(violations), key=lambda violation: len(str(violation))) from None


def _list_shorter_examples(example: Example) -> Iterator[Example]:
    """Yield `example` with a block removed from its only list, the largest blocks first."""
    [(key, items)] = example.items()
    size = len(items) // 2
    while size:
        yield from ({key: items[:start] + items[start + size :]} for start in range(0, len(items), size))
        size //= 2
