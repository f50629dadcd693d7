"""`mbrl-ref run`: an agent in an environment, under one seed or many."""

import contextlib
import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

import attrs

from mbrl_ref import envs
from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.dyna_q import DynaQ
from mbrl_ref.algorithms.dyna_q_plus import DynaQPlus
from mbrl_ref.algorithms.epsilon_greedy import EpsilonGreedy
from mbrl_ref.algorithms.inputs import list_readings
from mbrl_ref.algorithms.mcts import MCTS, UCT
from mbrl_ref.algorithms.prioritized_sweeping import PrioritizedSweeping
from mbrl_ref.algorithms.tabular_dyna_q import TabularDynaQ
from mbrl_ref.cli import experimenting as shared
from mbrl_ref.errors import InputError
from mbrl_ref.experiments import Evaluation, Result, UnfinishedError, outside, records, run, run_seeds
from mbrl_ref.experiments.environments import Task, opened
from mbrl_ref.experiments.panel_data import AXES, PICTURES, Chart, Curve, Measure
from mbrl_ref.experiments.result import AnyPlayer, RecordKind
from mbrl_ref.experiments.running import STEP_LIMIT
from mbrl_ref.experiments.seeds import RunOptions
from mbrl_ref.formats.output import terminal_safe, whole_file, write_csv
from mbrl_ref.mdp import MDP
from mbrl_ref.tables.chance import Seeded
lazy from mbrl_ref.experiments.plots import save
lazy from mbrl_ref.experiments.user_agents import runnable

Results = Sequence[Result[AnyPlayer]]

LISTINGS: Mapping[str, type[Agent] | type[MCTS]] = {
    "dyna-q": DynaQ,
    "tabular-dyna-q": TabularDynaQ,
    "dyna-q-plus": DynaQPlus,
    "prioritized-sweeping": PrioritizedSweeping,
    "mcts": MCTS,
}
SETTINGS = {
    "planning_updates": "K, simulated backups for each real step",
    "alpha": "the learning rate",
    "gamma": "the discount",
    "epsilon": "the probability of exploring; given to mcts, it replaces UCT",
    "theta": "the priority threshold of sweeping",
    "kappa": "the weight of Dyna-Q+'s bonus",
    "simulations": "of each search",
    "horizon": "the maximum number of steps of a simulation",
    "c": "UCT's weight of exploration",
}
DEFAULTS = outside.DEFAULTS | {"simulations": 200, "horizon": 50, "c": 2.0}
DEFAULT_STEPS = 10_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("env", help=f"{', '.join(envs.NAMES)}, a maze in a .txt file, or a Gymnasium id")
    parser.add_argument("--algorithm", choices=LISTINGS, help="default: dyna-q")
    parser.add_argument(
        "--agent", metavar="FILE[:NAME]", help="run your own class, from a script or a notebook"
    )
    parser.add_argument("--interface", metavar="FILE.py:NAME", help="for --agent, as for check")
    shared.add_shared_arguments(parser, "1")
    parser.add_argument(
        "--steps", type=int, metavar="N", help=f"default, without --episodes: {DEFAULT_STEPS}"
    )
    parser.add_argument("--episodes", type=int, metavar="N", help="stop after this many episodes")
    parser.add_argument(
        "--max-episode-steps", type=int, metavar="N", help="truncate each episode after N steps"
    )
    parser.add_argument(
        "--step-limit", type=int, default=STEP_LIMIT, metavar="N",
        help=f"with --episodes alone, fail if an episode has N steps (default: {STEP_LIMIT})",
    )  # fmt: skip

    agent = parser.add_argument_group("the agent")
    for name, meaning in SETTINGS.items():
        default = DEFAULTS[name]
        flags = [f"--{name.replace('_', '-')}", *(["-K"] if name == "planning_updates" else [])]
        agent.add_argument(*flags, type=type(default), metavar="X", help=f"{meaning} (default: {default})")
    agent.add_argument(
        "--reading", action="append", default=[], type=shared.reading, metavar="NAME=VALUE",
        help="a reading or a departure, such as model=last-outcome or direct-update",
    )  # fmt: skip

    scoring = parser.add_argument_group("greedy evaluation, on a separate environment")
    scoring.add_argument("--evaluate-every", type=int, metavar="STEPS", help="default: never")
    scoring.add_argument("--evaluate-episodes", type=int, metavar="N", help="default: 30")
    scoring.add_argument(
        "--evaluate-steps",
        type=int,
        metavar="N",
        help="truncate its episodes after N steps (default: the number of states, at least 100)",
    )

    output = parser.add_argument_group("output")
    output.add_argument(
        "-o", "--output", type=shared.destination(".csv", ".json"), help="a .csv or .json file"
    )
    output.add_argument("--plot", type=shared.destination(*PICTURES), help="a .png, .svg or .pdf file")
    output.add_argument(
        "--by", choices=("steps", "episodes", "evaluations"),
        help="what a CSV row and a plotted point are (default: evaluations, else episodes, if asked for)",
    )  # fmt: skip
    output.add_argument("--json", action="store_true", help="print the results as JSON, and nothing else")


def main(args: Namespace) -> int:
    env = envs.load(args.env, **dict(args.option))
    options = _options(args)
    agent: AnyPlayer
    if args.agent:
        agent, settings = _outside_agent(args)
        args.algorithm = args.agent  # What the output calls it.
    else:
        shared.refuse(args, ("interface",), "a run without --agent")
        args.algorithm = args.algorithm or "dyna-q"
        settings = _settings(args)
        agent = _agent(args.algorithm, settings, env)
    if isinstance(agent, MCTS) and not isinstance(env, envs.World):
        options["model"] = MDP.from_gymnasium(env)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # A user's agent may print.
            results = _results(agent, env, options, args)
    except UnfinishedError as error:
        raise InputError(
            f"episode {len(error.result.episode_lengths) + 1} of seed {error.result.seed} has not ended "
            f"after {args.step_limit:,} steps, the step limit. "
            "Raise --step-limit, or give --max-episode-steps or --steps"
        ) from None
    if isinstance(trained := results[0].agent, outside.OutsideAgent):
        settings = dict(trained.hyperparameters)
    by: RecordKind = args.by or (
        "evaluations" if args.evaluate_every else "steps" if args.episodes is None else "episodes"
    )
    if args.output and args.output.suffix.lower() == ".csv":
        write_csv(records.run_rows(results, by), args.output)
    elif args.output:
        with whole_file(args.output) as draft:
            draft.write_text(_json(args, settings, results) + "\n", encoding="utf-8")
    if args.plot:
        save([_chart(args, env, results, by)], args.plot)
    print(_json(args, settings, results) if args.json else _summary(args, results))
    return 0


def _outside_agent(args: Namespace) -> tuple[AnyPlayer, dict[str, Any]]:
    shared.refuse(args, ("reading", "simulations", "horizon", "c"), "an agent of your own")
    if args.algorithm in ("mcts", "tabular-dyna-q"):
        raise InputError("with --agent, --algorithm is dyna-q, dyna-q-plus or prioritized-sweeping")
    given = {name: getattr(args, name) for name in SETTINGS if getattr(args, name) is not None}
    return runnable(args.agent, args.algorithm, interface=args.interface, **given), given


def _settings(args: Namespace) -> dict[str, object]:
    fields = [field.name for field in attrs.fields(LISTINGS[args.algorithm]) if field.init]
    readings = [*list_readings(LISTINGS[args.algorithm]), *["q"] * ("q" in fields)]
    for name, _ in args.reading:
        if name not in readings:
            raise InputError(f"{args.algorithm} has no reading {name!r}, only {', '.join(readings)}")
    if "tree_policy" in fields:
        fields.append("c" if args.epsilon is None else "epsilon")
    subject = "ε-greedy mcts" if "epsilon" in fields and args.algorithm == "mcts" else args.algorithm
    shared.refuse(args, tuple(name for name in SETTINGS if name not in fields), subject)
    given = {name: getattr(args, name) for name in SETTINGS if name in fields}
    return {name: DEFAULTS[name] if value is None else value for name, value in given.items()} | dict(
        args.reading
    )


def _agent(algorithm: str, settings: Mapping[str, object], env: Task) -> Agent | MCTS:
    build: Callable[..., Agent | MCTS] = LISTINGS[algorithm]
    if algorithm != "mcts":
        sized = opened(env, Seeded(0))
        return build(n_states=sized.n_states, n_actions=sized.n_actions, **settings)
    rest = dict(settings)
    policy: Callable[..., UCT | EpsilonGreedy] = UCT if "c" in rest else EpsilonGreedy
    return build(tree_policy=policy(rest.pop("c" if "c" in rest else "epsilon")), **rest)


def _options(args: Namespace) -> RunOptions:
    evaluation = None
    if args.evaluate_every is not None:
        given = {"episodes": args.evaluate_episodes, "max_episode_steps": args.evaluate_steps}
        evaluation = Evaluation(
            args.evaluate_every, **{name: n for name, n in given.items() if n is not None}
        )
    elif args.by == "evaluations":
        raise InputError("--by evaluations needs --evaluate-every")
    else:
        shared.refuse(args, ("evaluate_episodes", "evaluate_steps"), "a run without --evaluate-every")
    return {
        "steps": DEFAULT_STEPS if args.steps is None and args.episodes is None else args.steps,
        "episodes": args.episodes,
        "max_episode_steps": args.max_episode_steps,
        "step_limit": args.step_limit,
        "evaluation": evaluation,
    }


def _results(agent: AnyPlayer, env: Task, options: RunOptions, args: Namespace) -> Results:
    seeds, jobs = shared.seeds_of(args, 1), shared.jobs_of(args)
    if len(seeds) > 1:
        with shared.progress_bar("runs") as show:
            return run_seeds(agent, env, seeds=seeds, jobs=jobs, progress=show, **options)
    by_steps = args.episodes is None
    with shared.progress_bar("steps" if by_steps else "episodes") as show:

        def report(steps: int, episodes: int) -> None:
            if show is not None:
                show(*((steps, int(options["steps"] or 0)) if by_steps else (episodes, args.episodes)))

        return [run(agent, env, seed=seeds[0], progress=report, **options)]


def _chart(args: Namespace, env: Task, results: Results, by: RecordKind) -> Chart:
    measure: Measure = "total-reward" if by == "steps" else "evaluation"
    if by == "episodes":  # Where every episode earns the same, as in a maze, learning shows in their lengths.
        earned = {total for result in results for total in result.episode_returns}
        measure = "episode-return" if len(earned) > 1 else "episode-length"
    changes = env.changes if isinstance(env, envs.World) and by != "episodes" else ()
    reached = [step for step in changes if step < len(results[0].rewards)]
    return Chart(args.env, *AXES[measure], [Curve.of(args.algorithm, results, measure)], changes=reached)


def _json(args: Namespace, settings: Mapping[str, object], results: Results) -> str:
    about = {"env": args.env, "options": dict(args.option), "algorithm": args.algorithm, "settings": settings}
    return json.dumps(about | {"runs": [records.run_fields(result) for result in results]})


def _summary(args: Namespace, results: Results) -> str:
    figures: dict[str, list[float]] = {
        "steps": [len(result.rewards) for result in results],
        "episodes ended": [len(result.episode_lengths) for result in results],
        "total reward": [sum(result.rewards) for result in results],
    }
    if not args.agent:
        figures["Q backups"] = [result.updates for result in results]
    if any(any(result.truncated) for result in results):
        figures["episodes cut short"] = [sum(result.truncated) for result in results]
    if all(result.episode_lengths for result in results):
        figures["last episode's steps"] = [result.episode_lengths[-1] for result in results]
    if all(result.evaluations for result in results):
        figures["last greedy return"] = [result.evaluations[-1].mean_return for result in results]
    first, last = results[0].seed, results[-1].seed
    which = f"seed {first}" if first == last else f"mean of seeds {first} to {last}"
    lines = [f"{args.algorithm} in {terminal_safe(args.env)}, {which}"]
    lines += [f"  {name:<22}{round(fmean(values), 4):>12,.12g}" for name, values in figures.items()]
    lines += [f"Wrote {terminal_safe(str(path))}" for path in (args.output, args.plot) if path]
    return "\n".join(lines)
