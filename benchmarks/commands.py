"""The command line: start-up beside numpy's, `check` beside the assignment's experiment, and the rest by the clock."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from racing import race

import mbrl_ref as mb
from mbrl_ref.cli import example_agents

COMMAND = str(Path(sys.executable).with_name("mbrl-ref"))
FAULT = "self.insert(s, a, priority)  # The fault: this should queue (s_bar, a_bar)."


def call(*words: str) -> None:
    subprocess.run(words, check=True, capture_output=True)


def start_up() -> None:
    programs = {
        "numpy": "import numpy",
        "import mbrl_ref": "import mbrl_ref",
        "first use of DynaQ": "from mbrl_ref import DynaQ",
    }
    sides = {name: partial(call, sys.executable, "-c", code) for name, code in programs.items()}
    times, _ = race(sides | {"mbrl-ref --help": partial(call, COMMAND, "--help")}, rounds=7)
    for name in list(times)[1:]:
        print(
            f"{name:44} {times[name] * 1e3:7.0f} ms   {times[name] / times['numpy']:.2f}× as long as import numpy"
        )


def experiment(build: type) -> None:
    """One of the assignment's 20 repetitions, without its evaluations, which would add to it."""
    world, chance, agent = mb.envs.make("windy-gridworld", wind=0.9), mb.Seeded(0), build(70, 4, 0.2, 1.0)
    state = world.reset(chance)
    for _ in range(10_001):
        real, _ = world.step(agent.select_action(state, 0.1), chance)
        agent.update(real.state, real.action, real.reward, real.terminal, real.next_state, 5)
        state = world.reset(chance) if real.terminal else real.next_state
    if not np.any(agent.Q_sa):
        raise SystemExit(f"{build.__name__} learned nothing")


def checking(source: str, path: Path) -> None:
    classes: dict[str, type] = {}
    exec(source, classes)
    for name in ("DynaAgent", "PrioritizedSweepingAgent"):
        times, _ = race(
            {
                "check": partial(call, COMMAND, "check", f"{path}:{name}"),
                "one": partial(experiment, classes[name]),
            }
        )
        whole = 20 * times["one"]
        print(
            f"check {name:38} {times['check']:7.2f} s    {whole / times['check']:.1f}× as quick as its experiment ({whole:.0f} s)"
        )


def clocked(title: str, *words: str) -> float:
    seconds = race({"it": partial(call, COMMAND, *words)}, rounds=1)[0]["it"]
    print(f"{title:44} {seconds:7.2f} s", flush=True)
    return seconds


def main() -> None:
    start_up()
    sound = Path(example_agents.__file__).read_text().replace(FAULT, "self.insert(s_bar, a_bar, priority)")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in (2, 20):
            for student in range(size):
                path = folder / f"class-{size}" / str(student) / "MBRLAgents.py"
                path.parent.mkdir(parents=True)
                path.write_text(sound)
        checking(sound, path)
        for size in (2, 20):
            clocked(f"grade, {size} submissions", "grade", str(folder / f"class-{size}"))
        clocked("run, 10^6 steps at K 5", "run", "dyna-maze", "--steps", "1000000")
        clocked("solve, windy gridworld, γ 1", "solve", "windy-gridworld", "--gamma", "1")
        clocked("solve, the same, exact", "solve", "windy-gridworld", "--gamma", "1", "--exact")
        clocked(
            "solve, maze of 135,000 states",
            "solve",
            "dyna-maze",
            "--option",
            "scale=50",
            "--gamma",
            "0.99",
            "--json",
        )
        for figure in ("8.2", "8.4", "8.5", "example-8.4", "course"):
            clocked(
                f"figure {figure}", "figure", figure, "--jobs", "1", "--output", str(folder / "figure.png")
            )
