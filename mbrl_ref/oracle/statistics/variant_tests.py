"""Tests a candidate's random choices against the exact probabilities of a user's reference."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.formats.trace import Learned, Run, Settings
from mbrl_ref.oracle.statistics.action_test import ActionTest, ActionViolation
from mbrl_ref.oracle.statistics.e_process import EProcess, Rejection, Trial
from mbrl_ref.oracle.statistics.observations import Choice, Match
from mbrl_ref.oracle.statistics.pick_test import PickTest
from mbrl_ref.tables.branching import outcomes
from mbrl_ref.tables.chance import Seeded
from mbrl_ref.tables.copying import replace_unchecked
from mbrl_ref.tables.q_table import QTable
from mbrl_ref.tables.transition import Transition


class ChoiceTest(PickTest):
    """For a reference that picks its pairs by a rule of its own."""

    def __init__(self) -> None:
        super().__init__(EProcess())

    def add_step(self, real: Transition, matches: Sequence[Match] | None) -> None:
        if matches:
            self.starvation.add_alternatives([_list_trials(match.choices) for match in matches])

    def describe_rejection(self, rejection: Rejection[str]) -> str:
        return _describe_rejection(rejection)


class PolicyTest(ActionTest):
    """For a reference that overrides `act`.

    Args:
        create_agent: Returns a new reference agent with the given hyperparameters.
    """

    def __init__(self, create_agent: Callable[[Settings], Agent]) -> None:
        super().__init__({})
        self._create_agent = create_agent

    def get_readings(self) -> dict[str, list[str]]:
        return {}

    def add_runs(self, runs: Iterable[Run], significance: float) -> ActionViolation | None:
        process: EProcess[str] = EProcess()
        for run in (run for run in runs if not run.prelude):
            # Its model and its clock follow from the real steps, and its Q is the candidate's.
            changes = {"planning_updates": 0, "q": QTable(run.first_table())}
            agent, is_known = replace_unchecked(self._create_agent(run.settings), changes), True
            distributions: dict[tuple[int, float], dict[int, float]] = {}
            for event in run.events:
                if isinstance(event, Learned):
                    agent, is_known, distributions = (
                        agent.learn(event.step, Seeded(0)),
                        event.q is not None,
                        {},
                    )
                    agent = agent if event.q is None else replace_unchecked(agent, {"q": QTable(event.q)})
                elif is_known and event.epsilon is not None:
                    if (key := (event.state, event.epsilon)) not in distributions:
                        policy = replace_unchecked(agent, {"epsilon": event.epsilon}).act
                        distributions[key] = outcomes(partial(policy, event.state))
                    probabilities = [
                        min(distributions[key].get(action, 0.0), 1.0) for action in range(agent.n_actions)
                    ]
                    self.informative_action_count += 1
                    for name, trials in _list_trials([Choice("action", probabilities, event.action)]).items():
                        process.add_trial(name, *trials[0])
        rejection = process.find_rejection(significance)
        return (
            None
            if rejection is None
            else ActionViolation(run, len(run.history), _describe_rejection(rejection))
        )


def _list_trials(choices: Iterable[Choice]) -> dict[str, list[Trial]]:
    trials: defaultdict[str, list[Trial]] = defaultdict(list)
    for what, probabilities, chosen_index in (choice for choice in choices if len(choice.probabilities) > 1):
        indexes = range(len(probabilities))
        events = {
            "likeliest": max(indexes, key=probabilities.__getitem__),
            "least likely": min(indexes, key=probabilities.__getitem__),
            "first": 0,
            "last": indexes[-1],
        }
        for name, index in events.items():
            # A probability that rounds to 0 or 1 must not make an event impossible.
            probability = min(max(probabilities[index], 1e-9), 1 - 1e-9)
            trials[f"the {name} {what}"].append((probability, index == chosen_index))
    return trials


def _describe_rejection(rejection: Rejection[str]) -> str:
    return (
        f"It chose {rejection.key} in {rejection.hits} of {rejection.trials} choices, where the reference's "
        f"probabilities give {rejection.expected_hits:.0f}."
    )
