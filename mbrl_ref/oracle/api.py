"""The entry points. Each binds a candidate, runs its suite, and builds the report."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Thread
from typing import TypedDict, Unpack

import attrs

from mbrl_ref.errors import InputError
from mbrl_ref.formats.output import command_line
from mbrl_ref.formats.trace import read_trace
from mbrl_ref.oracle.binding.interfaces import COURSE_CLASSES
from mbrl_ref.oracle.binding.targets import ADAPTER_NAMES, is_agent_class
from mbrl_ref.oracle.errors import SetupError
from mbrl_ref.oracle.execution.client import CandidateClient
from mbrl_ref.oracle.execution.program import ProgramClient
from mbrl_ref.oracle.execution.python_file import PythonFileClient, Target
from mbrl_ref.oracle.execution.signals import interrupt_on_termination
from mbrl_ref.oracle.options import DEFAULT_MEMORY_MB, DEFAULT_TIMEOUT, Algorithm, Options, TreePolicy
from mbrl_ref.oracle.reporting.builder import SuiteResult, build_report
from mbrl_ref.oracle.reporting.report import Report, Reports
from mbrl_ref.oracle.suites.registry import AGENT_SUITES, SUITES, resolve_algorithm, select_suite
from mbrl_ref.oracle.timeouts import resolve_future
lazy from mbrl_ref.algorithms.agent import Agent
lazy from mbrl_ref.algorithms.model import Model
lazy from mbrl_ref.mdp import MDP
lazy from mbrl_ref.oracle.binding.interfaces import Interface
lazy from mbrl_ref.oracle.binding.native import to_factory
lazy from mbrl_ref.oracle.binding.server import Adapter
lazy from mbrl_ref.oracle.binding.targets import apply_interface, infer_algorithm
lazy from mbrl_ref.oracle.execution.in_process import InProcessClient
lazy from mbrl_ref.oracle.replay.algorithm_specs import ALGORITHM_SPECS
lazy from mbrl_ref.oracle.replay.references import get_spec, load_variant_spec
lazy from mbrl_ref.oracle.suites.program.checks import check_program
lazy from mbrl_ref.oracle.suites.trace.session import TraceSession


class Keywords(TypedDict, total=False):
    """The fields of `Options`."""

    seed: int
    allow: Iterable[str]
    require: Mapping[str, str] | None
    timeout: float
    memory: int
    tree_policy: TreePolicy | None
    scope: Iterable[str]
    interface: Interface | str | None
    reference: type[Agent] | Agent | str | None
    arguments: Sequence[str]
    diagnose: bool
    suggest_adapter: bool


def check(
    adapter: Adapter | Agent | Model, algorithm: Algorithm | None = None, **keywords: Unpack[Keywords]
) -> Report:
    """Check a class or an adapter in this process.

    Args:
        adapter: A class, a function that builds one or trains or searches, or one of this library's agents or models.
        algorithm: What it implements. An agent's class may omit this, as in a file.
        **keywords: `seed`, `allow`, `require`, `timeout`, `tree_policy`, `scope`, `interface` and `reference`.

    Returns:
        The report, which is true only if the candidate conforms.

    Raises:
        InputError: An argument is invalid.
    """
    interface, adapter = keywords.pop("interface", None), to_factory(adapter)
    options = Options(**keywords)
    if not callable(adapter):
        raise InputError(
            f"check builds its own agents, so it takes a class or a function, not an instance of "
            f"{type(adapter).__name__}; for a file, use check_file"
        )
    algorithm = _resolve_claim(algorithm, options) or infer_algorithm(adapter)
    if algorithm is None and not is_agent_class(adapter):
        raise InputError(f"say with algorithm= what {adapter!r} implements: one of {', '.join(SUITES)}")
    name = getattr(adapter, "__name__", type(adapter).__name__)
    arguments = "".join(
        f", {key}={getattr(value, '__name__', None) or repr(value)}"
        for key, value in {"seed": options.seed, **keywords}.items()
    )
    if interface is not None:
        arguments += f", interface={interface!r}" if isinstance(interface, str) else ", interface=..."
    report = _check_client(
        InProcessClient(apply_interface(adapter, interface), options.timeout), algorithm, options
    )
    return attrs.evolve(
        report, target=name, rerun=f"check({name}, algorithm={algorithm or report.algorithm!r}{arguments})"
    )


def check_command(command: Sequence[str], algorithm: Algorithm, **keywords: Unpack[Keywords]) -> Report:
    """Check a program that speaks the protocol. It runs in the current directory.

    Args:
        command: The program and its arguments.
        algorithm: What it implements.
        **keywords: Those of `check` except `interface`, and `memory`.

    Returns:
        The report, which is true only if the program conforms.

    Raises:
        InputError: An argument is invalid.
    """
    options = Options(**keywords)
    if isinstance(command, str) or not command:
        raise InputError(f"a command is a list of words, such as ['node', 'adapter.js'], not {command!r}")
    if options.interface is not None:
        raise InputError("interface is for Python files, not for a program")
    _resolve_claim(algorithm, options)
    words = [os.fspath(word) for word in command]
    with interrupt_on_termination(), ProgramClient(words, options) as client:
        report = _check_client(client, algorithm, options)
    return attrs.evolve(
        report, target=command_line(words), rerun=_format_rerun_command(algorithm, options, "--", *words)
    )


def check_file(
    path: str | os.PathLike[str],
    name: str | None = None,
    algorithm: Algorithm | None = None,
    *,
    progress: Callable[[int], object] | None = None,
    **keywords: Unpack[Keywords],
) -> Reports:
    """Check the agents of a script or a notebook, each in a sandboxed child process.

    Its classes and training loops are probed if they can be. Otherwise it is run as a whole, and observed.

    Args:
        path: The script or the notebook.
        name: The one class or adapter to check. The default is every agent.
        algorithm: What it implements, if its name and parameters do not say.
        progress: Called periodically with the number of steps of a program that is observed.
        **keywords: Those of `check`, `memory`, and the command-line `arguments` of a program that is observed.

    Returns:
        A report for each agent. The tuple is true only if all conform.

    Raises:
        InputError: An argument is invalid. A file that cannot be loaded gives a report with the verdict `error`.
    """
    options, file = Options(**keywords), Path(path)
    algorithm = _resolve_claim(algorithm, options)
    with interrupt_on_termination():
        reports = _probe_file(file, name, algorithm, options)
        # Its planning may be in code that only the whole program runs.
        undecided = [
            report for report in reports if report.exit_code == 2 or _lacks_planning(report, algorithm)
        ]
        is_program = (
            file.is_file()
            and file.suffix.lower() in (".py", ".ipynb")
            and options.interface is None
            and options.reference is None
        )
        if (
            undecided
            and is_program
            and algorithm in (None, *AGENT_SUITES)
            and name not in (*COURSE_CLASSES, *ADAPTER_NAMES)
        ):
            reports = _merge_reports(
                reports, undecided, _observe_file(file, name, algorithm, options, progress)
            )
    return Reports(reports)


def _lacks_planning(report: Report, claim: Algorithm | None) -> bool:
    is_unclaimed = report.algorithm == "q-learning" and claim is None
    return is_unclaimed or any(
        finding.line in ("A2.7", "DQP.5") and not finding.history for finding in report.findings
    )


def _observe_file(
    file: Path,
    name: str | None,
    algorithm: Algorithm | None,
    options: Options,
    progress: Callable[[int], object] | None,
) -> list[Report]:
    try:
        reports = check_program(file, name, algorithm, options, progress)
    except SetupError as error:
        return [Report(target=str(file), algorithm=algorithm, error=str(error))]
    rerun = _format_rerun_command(
        algorithm, options, f"{'./' * str(file).startswith('-')}{file}" + f":{name}" * bool(name)
    )
    return [attrs.evolve(report, rerun=rerun) for report in reports]


def _add_cause(report: Report, cause: str) -> Report:
    """Add why the program could not be observed either, unless the report's error quotes the same exception."""
    if report.error is None or report.error.partition("\n")[0].rpartition(": ")[2] in cause:
        return report
    paragraphs = [cause, report.error] if report.algorithm is None else [report.error, cause]
    return attrs.evolve(report, error="\n\n".join(paragraphs))


def _merge_reports(
    probed: Sequence[Report], undecided: Sequence[Report], observed: Sequence[Report]
) -> list[Report]:
    """An observed run replaces the undecided reports. Without one, their errors also say why there was none."""
    if (cause := observed[0].error) is not None:
        return [_add_cause(report, cause) for report in probed]
    if all(report.algorithm == "q-learning" or not report.lines for report in observed) and all(
        report.exit_code < 2 for report in undecided
    ):
        return list(probed)
    decided = [report for report in probed if report not in undecided]
    return [
        *decided,
        *(report for report in observed if all(report.algorithm != other.algorithm for other in decided)),
    ]


def _probe_file(file: Path, name: str | None, algorithm: Algorithm | None, options: Options) -> list[Report]:
    with ExitStack() as stack:
        first_client = stack.enter_context(PythonFileClient(file, name, algorithm, options))
        try:
            if not file.is_file():
                raise SetupError(f"{file} is {'a directory, not a file' if file.is_dir() else 'not there'}.")
            targets, notes = first_client.load_file()
        except SetupError as error:
            report = attrs.evolve(
                _create_error_report(error, algorithm, options),
                target=f"{file}:{name}" if name else str(file),
            )
            return [first_client.report_denied_writes(report)]

        def check_target(client: PythonFileClient, target: Target) -> Report:
            require = (
                options.require
                if name or algorithm
                else select_requirements(options, target.algorithm or "dyna-q")
            )
            target_options = attrs.evolve(options, require=require)
            report = _check_client(client, target.algorithm, target_options)
            report = client.report_denied_writes(client.report_omissions(report))
            argument = f"{'./' * str(file).startswith('-')}{file}:{target.name}"
            rerun = _format_rerun_command(target.algorithm or report.algorithm, target_options, argument)
            return attrs.evolve(report, target=target.name, rerun=rerun, notes=(*report.notes, *notes))

        # Each target has its own process, so they run in parallel and cannot affect each other.
        futures = [
            _start_daemon(
                partial(check_target, stack.enter_context(PythonFileClient(file, *target, options)), target)
            )
            for target in targets[1:]
        ]
        return [check_target(first_client, targets[0]), *(future.result() for future in futures)]


def verify(
    path: str | os.PathLike[str],
    *,
    env: MDP | Sequence[MDP] | None = None,
    allow: Iterable[str] = (),
    require: Mapping[str, str] | None = None,
    reference: type[Agent] | Agent | str | None = None,
    progress: Callable[[int], object] | None = None,
) -> Report:
    """Check a trace file.

    Args:
        path: The trace.
        env: The MDP, or the phases of a changing environment, in which each step must be possible.
        allow: The departures that count as conforming.
        require: The readings that must have a certain value.
        reference: A variant of the algorithm to use in place of the pseudocode, as for `check`.
        progress: Called periodically with the number of the line reached. A trace may take several passes.

    Returns:
        The report. A trace that cannot be read or decided has the verdict `error`.

    Raises:
        InputError: `allow`, `require` or `reference` is invalid.
    """
    options, target = Options(allow=allow, require=require, reference=reference), os.fspath(path)
    try:
        runs = read_trace(path)
    except (InputError, OSError) as error:
        return Report(
            target=target,
            algorithm=None,
            allowed=options.allow,
            error=f"{getattr(error, 'strerror', None) or error}",
        )
    try:
        report = build_report(
            TraceSession(runs, [env] if isinstance(env, MDP) else env or [], options, progress).run_checks()
        )
    except SetupError as error:
        report = Report(algorithm=runs[0].settings.algorithm, allowed=options.allow, error=str(error))
    return attrs.evolve(report, target=target, rerun=command_line(["mbrl-ref", "verify", target]))


def select_requirements(options: Options, algorithm: str) -> dict[str, str]:
    """Return the required readings, without those that only other algorithms of agents have."""
    other_readings = {name for spec in ALGORITHM_SPECS.values() for name in spec.readings} - ALGORITHM_SPECS[
        algorithm
    ].readings.keys()
    return {name: value for name, value in options.require if name not in other_readings}


def _resolve_claim(algorithm: Algorithm | None, options: Options) -> Algorithm | None:
    """A reference determines the algorithm. Raise `InputError` if it is invalid, or if they disagree."""
    algorithm = algorithm and resolve_algorithm(algorithm)
    if options.reference is None:
        return algorithm
    return (
        get_spec(algorithm, options.reference) if algorithm else load_variant_spec(options.reference)
    ).name


def _check_client(client: CandidateClient, claim: Algorithm | None, options: Options) -> Report:
    """A candidate that claims no algorithm is Dyna-Q if it plans, and otherwise Q-learning."""

    def run_suite(algorithm: Algorithm, options: Options) -> SuiteResult:
        return select_suite(algorithm, client, options).run(client, algorithm, options)

    algorithm = resolve_algorithm(claim or "dyna-q")
    try:
        result = run_suite(algorithm, options)
        if (
            result.never_plans
            and claim is None
            and "planning_updates" in client.read_capabilities(algorithm).unsupported
        ):
            result = run_suite("q-learning", options)
        elif (
            result.never_plans
            and options.diagnose
            and build_report(run_suite("q-learning", attrs.evolve(options, require=(), diagnose=False)))
        ):
            result = attrs.evolve(result, notes=[*result.notes, "It conforms to q-learning."])
    except SetupError as error:
        return _create_error_report(error, algorithm, options)
    return build_report(result)


def _create_error_report(error: SetupError, algorithm: Algorithm | None, options: Options) -> Report:
    return Report(algorithm=algorithm, error=str(error) if options.suggest_adapter else error.reason)


def _start_daemon(function: Callable[[], Report]) -> Future[Report]:
    """Run `function` on a daemon thread. An executor's thread would keep an interrupted program from exiting."""
    future: Future[Report] = Future()
    Thread(target=resolve_future, args=(future, function), daemon=True).start()
    return future


def _format_rerun_command(algorithm: str | None, options: Options, *target: str) -> str:
    words = [
        "mbrl-ref",
        "check",
        *(["--algorithm", algorithm] if algorithm else []),
        "--seed",
        str(options.seed),
    ]
    for flag, values in (
        ("--allow", options.allow),
        ("--require", [f"{name}={value}" for name, value in options.require]),
        ("--tree-policy", [options.tree_policy] if options.tree_policy else []),
        ("--scope", options.scope),
        ("--interface", [options.interface] if options.interface else []),
        ("--args", [command_line(options.arguments)] * bool(options.arguments)),
        ("--reference", [options.reference] if isinstance(options.reference, str) else []),
        ("--timeout", [f"{options.timeout:g}"] * (options.timeout != DEFAULT_TIMEOUT)),
        ("--memory", [str(options.memory)] * (options.memory != DEFAULT_MEMORY_MB)),
    ):
        words += [word for value in values for word in (flag, value)]
    return command_line([*words, *target])
