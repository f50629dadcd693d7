"""The oracle's checks as pytest items."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Unpack

import pytest

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.model import Model
from mbrl_ref.errors import InputError
from mbrl_ref.oracle.api import Keywords, check, check_command, check_file
from mbrl_ref.oracle.binding.interfaces import COURSE_CLASSES
from mbrl_ref.oracle.binding.native import to_factory
from mbrl_ref.oracle.binding.server import Adapter
from mbrl_ref.oracle.binding.targets import apply_interface
from mbrl_ref.oracle.errors import SetupError
from mbrl_ref.oracle.execution.client import CandidateClient
from mbrl_ref.oracle.execution.in_process import InProcessClient
from mbrl_ref.oracle.execution.program import ProgramClient
from mbrl_ref.oracle.options import Algorithm, Options, file_and_name
from mbrl_ref.oracle.reporting.junit import VERDICT, select_check
from mbrl_ref.oracle.reporting.report import Report
from mbrl_ref.oracle.suites.registry import SUITES, resolve_algorithm, select_suite

type Target = Adapter | Agent | Model | str | os.PathLike[str] | Sequence[str]


class CheckFailed(AssertionError):
    """The only outcome that a known failure excuses."""


def suite(
    target: Target,
    algorithm: Algorithm,
    *,
    name: str | None = None,
    known_failures: Mapping[str, str] | None = None,
    **keywords: Unpack[Keywords],
) -> Callable[[str], None]:
    """A test with an item for each check and one for the verdict: `test_dyna = suite(Adapter, "dyna-q")`.

    `target` is an adapter, a Python file (`FILE.py:NAME` or `name` picks a class in it), or a command as a
    list of words. `known_failures` maps checks to reasons: each is expected to fail, and fails if it passes.
    The oracle runs once: when the first item does, or at collection for a file without a course's class name.
    """
    if isinstance(target, str) and name is None:
        target, name = file_and_name(target)
    target = to_factory(target)
    if callable(target):
        target = apply_interface(target, keywords.pop("interface", None))
    options = Options(**keywords)  # A bad option is an error of the test file, so it shows at collection.
    report = cache(_create_report_factory(target, name, algorithm, keywords))
    names = _find_check_names(target, name, algorithm, options, report)
    known = dict(known_failures or {})
    # The route of a file that could not be checked is unknown. Its items report the error.
    if known.keys() - set(names) and isinstance(target, str | os.PathLike) and report().verdict == "error":
        names = tuple(dict.fromkeys([*names, *known]))
    for unknown in known.keys() - set(names):
        raise InputError(f"{algorithm} has no check {unknown!r}, only: {', '.join(names)}")
    marks = {
        check_name: [pytest.mark.xfail(reason=reason, strict=True, raises=CheckFailed)]
        for check_name, reason in known.items()
    }

    def test(mbrl_check: str) -> None:
        __tracebackhide__ = True
        if report().verdict == "error":
            pytest.fail(str(report()), pytrace=False)
        if mbrl_check == VERDICT:
            _assert_verdict(report(), known)
        else:
            _assert_check(report(), mbrl_check)

    items = [pytest.param(item, marks=marks.get(item, []), id=item) for item in (*names, VERDICT)]
    return collectable(pytest.mark.parametrize("mbrl_check", items)(test))


def collectable(test: Callable[[str], None]) -> Callable[[str], None]:
    """The test in a form that pytest collects both in a module and in a class, where it gets no `self`."""
    static = staticmethod(test)
    vars(static).update(vars(test))
    return static


def _find_check_names(
    target: Target, name: str | None, algorithm: Algorithm, options: Options, get_report: Callable[[], Report]
) -> tuple[str, ...]:
    """They depend on the target's interface. For a file, only checking it shows which route it takes."""
    if isinstance(target, str | os.PathLike):
        checks = () if name in COURSE_CLASSES else get_report().checks
        return tuple(check.name for check in checks or SUITES[resolve_algorithm(algorithm)]().checks)
    client = (
        ProgramClient(target, options)
        if isinstance(target, Sequence)
        else InProcessClient(target, options.timeout)
    )
    return _list_check_names(client, algorithm, options)


def _list_check_names(client: CandidateClient, algorithm: Algorithm, options: Options) -> tuple[str, ...]:
    try:
        selected_suite = select_suite(algorithm, client, options)
    except SetupError:  # The items report it.
        selected_suite = SUITES[resolve_algorithm(algorithm)]()
    return tuple(check.name for check in selected_suite.checks)


def _create_report_factory(
    target: Target, name: str | None, algorithm: Algorithm, keywords: Keywords
) -> Callable[[], Report]:
    if isinstance(target, str | os.PathLike):
        path = Path(target).absolute()  # Another test may change the directory.
        return lambda: check_file(path, name, algorithm, **keywords)[0]
    if name is not None:
        raise InputError(f"name picks a class in a file, but {target!r} is not a path")
    if callable(target):
        return lambda: check(target, algorithm, **keywords)
    if not isinstance(target, Sequence):
        raise InputError(f"the target is an adapter, a path or a list of words, not {target!r}")
    return lambda: check_command(target, algorithm, **keywords)


def _assert_check(report: Report, name: str) -> None:
    __tracebackhide__ = True
    result = next(result for result in report.checks if result.name == name)
    if result.status == "not-checked":
        pytest.skip(f"not checked: {result.reason}")
    if result.status == "failed":
        raise CheckFailed(str(select_check(report, result)))


def _assert_verdict(report: Report, known: Mapping[str, str]) -> None:
    __tracebackhide__ = True
    if report.verdict == "conforms":
        return
    failed = {finding.check for finding in report.findings}
    if failed and failed <= known.keys():
        pytest.xfail("; ".join(known[name] for name in sorted(failed)))
    pytest.fail(str(report), pytrace=False)
