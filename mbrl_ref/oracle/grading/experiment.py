"""Runs a submission's experiment script, and says whether its agents learned steps that never happened."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mbrl_ref.oracle.errors import SetupError
from mbrl_ref.oracle.grading.environment import MOVES, compute_true_table
from mbrl_ref.oracle.grading.grades import Side
from mbrl_ref.oracle.grading.side_workers import query_worker
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.reporting.findings import Finding

ENOUGH_STEPS = 1000
"""Of a script that does not run to its end: several of the course's evaluation intervals."""


def check_experiment(path: Path, options: Options) -> Side:
    possible = [
        (*pair, reached) for pair, outcomes in compute_true_table().items() for reached, _, _ in outcomes
    ]
    try:
        seen: Mapping[str, Any] = query_worker("watcher", path, {"possible": possible}, options)
    except SetupError as error:
        return Side("not-checked", str(error))
    if "proof" in seen:
        return Side.failed(_finding(seen["proof"]))
    steps, agents, ending = seen["steps"], seen["agents"], seen["ending"]
    if seen.get("undecided"):
        return Side("not-checked", "an agent learned an unusual step, which could not be tried again")
    if seen["unreadable"] and not steps:
        return Side("not-checked", "what its agents learn could not be matched with an environment's steps")
    if ending is not None and steps < ENOUGH_STEPS:
        return Side("not-checked", f"after {steps} learned steps it {ending}")
    if not steps:
        return Side("not-checked", "no call of an agent's update was seen")
    summary = f"no impossible step among the {steps} that {agents} agent{'s' * (agents > 1)} learned"
    return Side("passed", summary if ending is None else f"{summary} before this hurried run {ending}")


def _finding(proof: Mapping[str, Any]) -> Finding:
    (state, action, reached), (file, line) = proof["step"], proof["where"]
    move = f" ({MOVES[action]})" if 0 <= action < len(MOVES) else ""
    successors = " or ".join(map(str, proof["successors"]))
    truth = f"It really leads to state {successors}." if successors else f"State {state} ends the episode."
    if proof["evaluated"]:
        title = "it evaluates on the training environment"
        cause = (
            f"Other episodes had just run on the same environment, and left it in state {proof['stood']}.\n"
            "Evaluate on an environment of its own."
        )
    elif proof["after_end"]:
        title = "it goes on after an episode has ended"
        cause = "When done is true, start again with s = env.reset()."
    else:
        title = "it tells the agent the wrong state"
        cause = f"The environment was in state {proof['stood']}. Update s after each step and each reset."
    message = (
        f"At {Path(file).name}, line {line}, in its step {proof['index']}, {proof['agent']} learned that\n"
        f"action {action}{move} leads from state {state} to state {reached}. {truth}\n{cause}"
    )
    return Finding(area="runs", line=None, title=title, message=message)
