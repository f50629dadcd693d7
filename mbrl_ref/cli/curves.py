"""`mbrl-ref curves`: are my learning curves right?"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from mbrl_ref.cli import experimenting as shared
from mbrl_ref.experiments.figures import COURSE_STEPS
from mbrl_ref.experiments.panel_data import PICTURES
from mbrl_ref.formats.output import terminal_safe
from mbrl_ref.formats.trace import AgentAlgorithm
from mbrl_ref.oracle.curves import MIN_RUNS, compare_curves
lazy from mbrl_ref.experiments.plots import save


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("target", metavar="FILE[:NAME]", help="a script or a notebook, and perhaps one class")
    parser.add_argument(
        "-o", "--output", type=shared.destination(*PICTURES), default=Path("curves.png"),
        help="a .png, .svg or .pdf file (default: curves.png)",
    )  # fmt: skip
    parser.add_argument("--runs", type=int, default=MIN_RUNS, metavar="N", help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=COURSE_STEPS, metavar="N", help="default: %(default)s")
    parser.add_argument("--jobs", type=int, metavar="N", help="worker processes (default: all cores)")
    parser.add_argument("--algorithm", choices=get_args(AgentAlgorithm), help="what an adapter implements")
    parser.add_argument("--interface", metavar="FILE.py:NAME", help="as for check")


def main(args: Namespace) -> int:
    with shared.progress_bar("runs") as show:
        report = compare_curves(
            args.target, args.algorithm, runs=args.runs, steps=args.steps, interface=args.interface,
            jobs=shared.jobs_of(args), progress=show,
        )  # fmt: skip
    save(report.panels, args.output)
    print(terminal_safe(f"{report}\n\nWrote {args.output}", keep_lines=True))
    has_difference = any(curves.report.findings or curves.verdict == "differs" for curves in report)
    return 1 if has_difference else 0 if report else 2
