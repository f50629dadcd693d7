"""Holds a submission's environment against the true windy gridworld."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, cast

import attrs

from mbrl_ref.envs.windy import GRID, windy_gridworld
from mbrl_ref.oracle.errors import SetupError
from mbrl_ref.oracle.grading.grades import Side
from mbrl_ref.oracle.grading.side_workers import query_worker
from mbrl_ref.oracle.grading.walking import Outcome
from mbrl_ref.oracle.options import Options
from mbrl_ref.oracle.reporting.findings import Finding
from mbrl_ref.oracle.reporting.formatting import format_number
from mbrl_ref.oracle.reporting.report import FALSE_POSITIVE_BUDGET
from mbrl_ref.oracle.statistics.e_process import EProcess
from mbrl_ref.tables.experience import Pair
from mbrl_ref.tables.transition import Transition

BUDGET = FALSE_POSITIVE_BUDGET / 6
"""What the checks of an agent leave."""
GOAL_REWARDS = (100.0, 20.0)
FIXED_WINDS = (1.0, 0.95, 0.9)
"""The course's winds, one of which an environment without the setting must have."""
MOVES = ("up", "right", "down", "left")


@attrs.frozen
class _Survey:
    wind: float | None
    starts: Sequence[int]
    seen: Mapping[Pair, Mapping[Outcome, int]]

    @classmethod
    def read(cls, sent: Mapping[str, Any]) -> _Survey:
        seen: defaultdict[Pair, dict[Outcome, int]] = defaultdict(dict)
        for state, action, reached, reward, done, count in sent["rows"]:
            seen[state, action][reached, reward, done] = count
        return cls(sent["wind"], sent["starts"], dict(seen))


def check_environment(path: Path, options: Options) -> Side:
    try:
        reply = query_worker("environment_child", path, {}, options)
    except SetupError as error:
        return Side("not-checked", str(error))
    surveys = [_Survey.read(fields) for fields in cast("list[dict[str, Any]]", reply["surveys"])]
    rewards = {
        reward for survey in surveys for tally in survey.seen.values() for _, reward, done in tally if done
    }
    goal_reward = next((reward for reward in GOAL_REWARDS if reward in rewards), GOAL_REWARDS[0])
    findings = (
        (_find_impossible_outcome(survey, goal_reward) for survey in surveys),
        (_find_wrong_frequency(survey, goal_reward, len(surveys)) for survey in surveys),
    )
    if finding := next((candidate for kind in findings for candidate in kind if candidate), None):
        return Side.failed(finding)
    if reply["skip_reason"] is not None:
        return Side("not-checked", str(reply["skip_reason"]))
    pairs = len({pair for survey in surveys for pair in survey.seen})
    steps = sum(sum(tally.values()) for survey in surveys for tally in survey.seen.values())
    return Side(
        "passed",
        f"{steps} steps over {pairs} pairs agree with the table in which the goal pays {goal_reward:g}",
    )


@cache
def compute_true_table(
    wind: float = 0.5, goal_reward: float = GOAL_REWARDS[0]
) -> Mapping[Pair, Mapping[Outcome, float]]:
    """The probability of each outcome. By default it holds every step that any wind allows."""
    table: defaultdict[Pair, dict[Outcome, float]] = defaultdict(dict)
    for row in windy_gridworld(wind=wind, goal_reward=goal_reward).mdp:
        table[row.state, row.action][row.next_state, row.reward, row.terminal] = row.probability
    return dict(table)


def _find_impossible_outcome(survey: _Survey, goal_reward: float) -> Finding | None:
    """The wrong outcome that is nearest to the start."""
    table, start = compute_true_table(survey.wind or 0.5, goal_reward), windy_gridworld().mdp.start
    for state in set(survey.starts) - {start}:
        return _finding("it starts in the wrong state", f"reset returned state {state}, not {start}.", survey)
    wrong = {
        pair for pair, tally in survey.seen.items() if pair in table and tally.keys() - table[pair].keys()
    }
    walks: dict[int, tuple[Transition, ...]] = {start: ()}
    waiting = deque([start])
    while wrong and waiting:
        state = waiting.popleft()
        for action, move in enumerate(MOVES):
            for outcome in survey.seen.get((state, action), ()):
                reached, reward, done = outcome
                if outcome not in table[state, action]:
                    message = (
                        f"From state {state}, action {action} ({move}) gave {_words(outcome)}.\n"
                        f"It can only give {' or '.join(map(_words, table[state, action]))}.\n"
                        f"{len(wrong)} of the {len(survey.seen)} pairs tried differ from the true table."
                    )
                    return _finding(
                        "it makes a step that the true table does not", message, survey, walks[state]
                    )
                if not done and reached not in walks:
                    walks[reached] = (*walks[state], Transition(state, action, reward, reached))
                    waiting.append(reached)
    return None


def _find_wrong_frequency(survey: _Survey, goal_reward: float, surveys: int) -> Finding | None:
    """Whether the wind blows as often as it should: over all, and in each column."""
    windy_table = compute_true_table(1.0, goal_reward)
    for wind in FIXED_WINDS if survey.wind is None else (survey.wind,):
        process: EProcess[str] = EProcess()
        for pair, tally in survey.seen.items():
            if len(compute_true_table()[pair]) > 1:
                for outcome, count in tally.items():
                    for where in ("", f" into column {outcome[0] // len(GRID.rows)}"):
                        process.add_trial(where, wind, outcome in windy_table[pair], count)
        if (rejection := process.find_rejection(BUDGET / surveys)) is None:
            return None
    assert rejection is not None
    expected = "any of the course's winds" if survey.wind is None else f"about {rejection.expected_hits:.0f}"
    message = (
        f"The wind blew on {rejection.hits} of the {rejection.trials} steps{rejection.key} that could show it.\n"
        f"Chance cannot explain how far that is from {expected}."
    )
    return _finding("the wind does not blow as often as it should", message, survey)


def _words(outcome: Outcome) -> str:
    state, reward, done = outcome
    return f"state {state} (reward {format_number(reward)}{', terminal' * done})"


def _finding(title: str, message: str, survey: _Survey, history: tuple[Transition, ...] = ()) -> Finding:
    settings = () if survey.wind is None else (("wind_proportion", survey.wind),)
    return Finding(area="model", line=None, title=title, message=message, settings=settings, history=history)
