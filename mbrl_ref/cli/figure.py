"""`mbrl-ref figure`: redraw a figure of the book or the course."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mbrl_ref import envs
from mbrl_ref.cli import experimenting as shared
from mbrl_ref.experiments import figures, maps, records
from mbrl_ref.experiments.panel_data import PICTURES, Chart, Panel
from mbrl_ref.formats.output import terminal_safe, write_csv
lazy from mbrl_ref.experiments.plots import save

EXPERIMENTS: Mapping[str, tuple[Callable[..., tuple[Chart, ...]], int]] = {
    "8.2": (figures.figure_8_2, figures.BOOK_RUNS),
    "8.4": (figures.figure_8_4, figures.BOOK_RUNS),
    "8.5": (figures.figure_8_5, figures.BOOK_RUNS),
    "example-8.4": (figures.example_8_4, figures.BOOK_RUNS),
    "course": (figures.course_curves, figures.COURSE_RUNS),
}
DEFAULT_ENV, DEFAULT_GAMMA = "dyna-maze", 0.95


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", choices=[*EXPERIMENTS, "values"],
        help="the book's Dyna (8.2), blocking (8.4) or shortcut (8.5) maze, its sweeping example, "
        "the course's learning curves, or a grid's optimal values and actions",
    )  # fmt: skip
    parser.add_argument(
        "-o", "--output", type=shared.destination(*PICTURES),
        help="a .png, .svg or .pdf file (default: figure-NAME.png)",
    )  # fmt: skip
    parser.add_argument(
        "--data", type=shared.destination(".csv"), help="also write the numbers to this .csv file"
    )
    parser.add_argument(
        "--env", help=f"for values: a built-in grid, a .txt maze or FrozenLake (default: {DEFAULT_ENV})"
    )
    parser.add_argument("--gamma", type=float, help=f"for values: the discount (default: {DEFAULT_GAMMA})")
    parser.add_argument(
        "--reading", action="append", default=[], type=shared.reading, metavar="NAME=VALUE",
        help="for course: a reading, such as requeue=keep-all",
    )  # fmt: skip
    shared.add_shared_arguments(parser, f"{figures.BOOK_RUNS}, and {figures.COURSE_RUNS} for course")


def main(args: Namespace) -> int:
    if args.name != "course":
        shared.refuse(args, ("reading",), args.name)
    panels = _values(args) if args.name == "values" else _experiment(args)
    if args.data:
        write_csv(records.panel_rows(panels), args.data)
    picture = args.output or Path(f"figure-{args.name}.png")
    save(panels, picture)
    for path in filter(None, (picture, args.data)):
        print(f"Wrote {terminal_safe(str(path))}")
    return 0


def _values(args: Namespace) -> Sequence[Panel]:
    shared.refuse(args, ("runs", "seed", "jobs"), "values, which are exact")
    world = envs.load(args.env or DEFAULT_ENV, **dict(args.option))
    return maps.optimal_values(world, DEFAULT_GAMMA if args.gamma is None else args.gamma)


def _experiment(args: Namespace) -> Sequence[Panel]:
    shared.refuse(args, ("env", "gamma", "option"), f"{args.name}, whose settings are fixed")
    experiment, runs = EXPERIMENTS[args.name]
    seeds, jobs = shared.seeds_of(args, runs), shared.jobs_of(args)
    with shared.progress_bar("runs") as show:
        readings = {"readings": dict(args.reading)} if args.reading else {}
        return experiment(seeds, jobs=jobs, progress=show, **readings)
