"""How the reference runs the steps of each listing's vectors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, get_args

import attrs
import numpy as np

from mbrl_ref.algorithms import inputs
from mbrl_ref.algorithms.agent import Agent
from mbrl_ref.algorithms.count_model import CountModel
from mbrl_ref.algorithms.dyna_q import DynaQ
from mbrl_ref.algorithms.dyna_q_plus import DynaQPlus
from mbrl_ref.algorithms.epsilon_greedy import EpsilonGreedy
from mbrl_ref.algorithms.game_mcts import GameMCTS
from mbrl_ref.algorithms.last_outcome_model import LastOutcomeModel
from mbrl_ref.algorithms.mcts import MCTS
from mbrl_ref.algorithms.model import Model
from mbrl_ref.algorithms.planning_rules import PlanningSample
from mbrl_ref.algorithms.prioritized_sweeping import PrioritizedSweeping
from mbrl_ref.algorithms.q_planning import QPlanning
from mbrl_ref.algorithms.search_tree import SearchTree
from mbrl_ref.algorithms.tabular_dyna_q import TabularDynaQ
from mbrl_ref.algorithms.tree_policies import PUCT, UCT
from mbrl_ref.algorithms.value_change_sweeping import ValueChangeSweeping
from mbrl_ref.formats.protocol import STEP
from mbrl_ref.mdp import MDP
from mbrl_ref.oracle.binding.search_arguments import create_positions
from mbrl_ref.oracle.vectors import agent_cases, model_cases, planner_cases
from mbrl_ref.oracle.vectors.case import Case
from mbrl_ref.tables.chance import Chance
from mbrl_ref.tables.queue import Requeue
from mbrl_ref.tables.transition import Transition

_Fields = Mapping[str, Any]  # Parts of a vector. The listings check their own inputs.
Result = dict[str, object]
Stepper = Callable[[_Fields, Chance], Result]


@attrs.frozen
class Listing:
    start: Callable[[_Fields], Stepper]
    """Takes the settings and options. What it returns answers one step after another."""
    settings: Mapping[str, object]
    options: Mapping[str, Sequence[object]]
    """The values of each reading and departure, the default first."""
    cases: Sequence[Case]


def _real(request: _Fields) -> Transition:
    return Transition(*[request[name] for name in STEP])


def _mdp(fields: _Fields) -> MDP:
    return MDP.from_outcomes(fields["mdp"]["outcomes"], start=0)


def _model(kind: Callable[..., Model]) -> Callable[[_Fields], Stepper]:
    def start(fields: _Fields) -> Stepper:
        model = kind(**fields)

        def step(request: _Fields, chance: Chance) -> Result:
            nonlocal model
            model = model.update(_real(request))
            states = range(model.n_states)
            return {
                "forward": [
                    {"state": s, "action": a, "next_state": to, "probability": p, "reward": model.r(s, a, to)}
                    for s in states
                    for a in model.actions(s)
                    for to, p in model.p(s, a).items()
                ],
                "reverse": [
                    {"next_state": to, "state": s, "action": a, "probability": p}
                    for to in states
                    for (s, a), p in model.reverse(to).items()
                ],
            }

        return step

    return start


def _policy(fields: _Fields) -> Stepper:
    agent = DynaQ(alpha=1, gamma=1, planning_updates=0, **fields)
    return lambda request, chance: {"action": agent.act(request["state"], chance)}


def _agent(kind: Callable[..., Agent]) -> Callable[[_Fields], Stepper]:
    def start(fields: _Fields) -> Stepper:
        agent = kind(epsilon=0, **fields)

        def step(request: _Fields, chance: Chance) -> Result:
            nonlocal agent
            agent = agent.learn(_real(request), chance)
            result: Result = {"q": np.asarray(agent.q).tolist()}
            if isinstance(agent, PrioritizedSweeping):
                entries = sorted(agent.queue.entries)
                result["queue"] = [{"state": s, "action": a, "priority": p} for s, a, p in entries]
            return result

        return step

    return start


def _planner(fields: _Fields) -> Stepper:
    model = _mdp(fields)
    settings = {name: value for name, value in fields.items() if name != "mdp"}
    planner = QPlanning(n_states=model.n_states, n_actions=model.n_actions, **settings)

    def step(request: _Fields, chance: Chance) -> Result:
        nonlocal planner
        planner = planner.plan(model, request["updates"], chance)
        return {"q": np.asarray(planner.q).tolist()}

    return step


def _search(fields: _Fields) -> Stepper:
    uct = UCT(fields["c"], bonus_for_endings=fields.get("bonus_for_endings", True))
    policies = {
        "uct": uct,
        "puct": PUCT(fields["c"]),
        "epsilon-greedy": EpsilonGreedy(fields.get("epsilon", 0)),
    }
    settings = {name: fields[name] for name in attrs.fields_dict(MCTS) if name in fields}
    settings["tree_policy"] = policies[fields.get("tree_policy", "uct")]

    def step(request: _Fields, chance: Chance) -> Result:
        if "game" in fields:
            root: Any = create_positions(fields["game"]["positions"])[request["state"]]
            analysis = GameMCTS(**settings).analyse(root, chance)
            return {"action": analysis.action, "values": analysis.values, "visits": analysis.visits}
        tree = MCTS(**settings).search(_mdp(fields), request["state"], chance)
        return {"action": tree.action, "values": tree.values, "visits": tree.visits, "edges": [*_edges(tree)]}

    return step


def _edges(node: SearchTree, path: tuple[int, ...] = ()) -> Iterator[Result]:
    for action in node.actions:
        if node.visits[action]:
            yield {"path": (*path, action), "visits": node.visits[action], "value": node.values[action]}
            for child in node.children(action):
                yield from _edges(child, (*path, action, child.state))


SWITCH = (False, True)
MODELS = get_args(inputs.ModelName)
SIZE = {"n_states": 4, "n_actions": 2}
AGENT = {**SIZE, "alpha": 0.5, "gamma": 0.5, "planning_updates": 1}
DYNA = {"model": MODELS, "planning_sample": get_args(PlanningSample), "expected_update": SWITCH}

LISTINGS: Mapping[str, Listing] = {
    "count-model": Listing(_model(CountModel), SIZE, {}, model_cases.COUNTS),
    "last-outcome-model": Listing(_model(LastOutcomeModel), SIZE, {}, model_cases.LAST_OUTCOME),
    "epsilon-greedy": Listing(
        _policy,
        {"n_states": 2, "n_actions": 3, "epsilon": 0.25, "q": agent_cases.ACTING_Q},
        {"ties": get_args(inputs.Ties), "exploration": get_args(inputs.Exploration)},
        agent_cases.EPSILON_GREEDY,
    ),
    "dyna-q": Listing(_agent(DynaQ), AGENT, DYNA, agent_cases.DYNA_Q),
    "tabular-dyna-q": Listing(_agent(TabularDynaQ), AGENT, {"model": MODELS[::-1]}, agent_cases.TABULAR),
    "prioritized-sweeping": Listing(
        _agent(PrioritizedSweeping),
        {**AGENT, "theta": 0.01},
        {"model": MODELS, "requeue": get_args(Requeue)}
        | dict.fromkeys(("direct_update", "expected_update", "expected_priority"), SWITCH),
        agent_cases.SWEEPING,
    ),
    "dyna-q-plus": Listing(
        _agent(DynaQPlus),
        {**AGENT, "kappa": 0.25},
        {
            **DYNA,
            "model": MODELS[::-1],
            "untried": get_args(inputs.Untried),
            "placeholders": get_args(inputs.Placeholders),
            "tau_taken": get_args(attrs.fields(DynaQPlus).tau_taken.type),
            "untried_stamp": get_args(attrs.fields(DynaQPlus).untried_stamp.type),
        },
        agent_cases.DYNA_Q_PLUS,
    ),
    "q-planning": Listing(
        _planner, {"mdp": planner_cases.DETOUR, "alpha": 0.5, "gamma": 0.5}, {}, planner_cases.Q_PLANNING
    ),
    "mcts": Listing(
        _search,
        {"mdp": planner_cases.ARMS, "simulations": 1, "horizon": 5, "gamma": 1, "c": 2, "epsilon": 0.25},
        {
            "tree_policy": ("uct", "epsilon-greedy"),
            "untried_first": SWITCH[::-1],
            "root_simulation": SWITCH,
            "final_action": get_args(inputs.FinalAction),
        },
        planner_cases.MCTS,
    ),
    # What the lectures do not have stands in files of its own, which a port may ignore.
    "reward-models": Listing(
        _agent(DynaQ),
        AGENT,
        {"model": ("counts", *get_args(inputs.DepartingModel))},
        agent_cases.REWARD_MODELS,
    ),
    "value-change-sweeping": Listing(
        _agent(ValueChangeSweeping),
        {**AGENT, "theta": 0.01},
        {"direct_update": SWITCH},
        agent_cases.VALUE_CHANGE,
    ),
    "mcts-variants": Listing(
        _search,
        {"mdp": planner_cases.ARMS, "simulations": 6, "horizon": 5, "gamma": 1, "c": 2},
        {
            "tree_policy": ("uct", "puct"),
            "rollout_depth": get_args(inputs.RolloutDepth),
            "bonus_for_endings": SWITCH[::-1],
        },
        planner_cases.MCTS_VARIANTS,
    ),
    "game-mcts": Listing(
        _search, {"game": planner_cases.BAIT, "simulations": 4, "c": 0}, {}, planner_cases.GAME_MCTS
    ),
}
