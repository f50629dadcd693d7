"""Every candidate by name: how to build it, and what a right oracle says about it."""

import inspect
import itertools
from pathlib import Path
from typing import NamedTuple

from candidates import course, others

AGENTS = {
    "dyna-q": course.DynaAgent,
    "dyna-q-plus": course.DynaQPlusAgent,
    "prioritized-sweeping": course.PrioritizedSweepingAgent,
}


class AdaptedAgent:
    def __init__(self, agent, planning_updates, epsilon):
        self.agent = agent
        self.planning_updates = planning_updates
        self.epsilon = epsilon
        self.q = agent.Q_sa

    def learn(self, state, action, reward, next_state, terminal):
        self.agent.update(state, action, reward, terminal, next_state, self.planning_updates)

    def act(self, state):
        return self.agent.select_action(state, self.epsilon)


def adapter(algorithm, **switches):
    """A Python adapter for the candidate with these switches."""

    def agent(n_states, n_actions, planning_updates, epsilon, alpha, gamma, seed, theta=0.01, kappa=0.001):
        own = {"prioritized-sweeping": {"priority_cutoff": theta}, "dyna-q-plus": {"kappa": kappa}}
        settings = own.get(algorithm, {}) | switches
        built = AGENTS[algorithm](n_states, n_actions, alpha, gamma, seed=seed, **settings)
        return AdaptedAgent(built, planning_updates, epsilon)

    def model(n_states, n_actions, seed):
        return others.Model(n_states, n_actions, seed, **switches)

    def q_planning(n_states, n_actions, mdp, alpha, gamma, seed):
        return others.QPlanning(n_states, n_actions, mdp, alpha, gamma, seed, **switches)

    def mcts(mdp, state, simulations, horizon, gamma, seed, c=None, epsilon=None):
        return others.MCTS(mdp, horizon, gamma, seed, c, epsilon, **switches).search(state, simulations)

    adapters = dict.fromkeys(AGENTS, agent) | {"model": model, "q-planning": q_planning, "mcts": mcts}
    return adapters[algorithm]


def course_file(folder, dyna=None, sweeping=None, **switches):
    """Write a self-contained MBRLAgents.py and return its path.

    Each of `switches` goes to the classes that have it; `dyna` and `sweeping` hold switches for one class.
    """
    classes = {course.DynaAgent: dyna or {}, course.PrioritizedSweepingAgent: sweeping or {}}
    unknown = [name for name in switches if not any(hasattr(cls, name) for cls in classes)]
    unknown += [name for cls, own in classes.items() for name in own if not hasattr(cls, name)]
    if unknown:
        raise TypeError(f"no such switches: {unknown}")
    source = inspect.getsource(course).partition("class DynaQPlusAgent")[0]
    for cls, own in classes.items():
        for name, value in (switches | own).items():
            if hasattr(cls, name):
                source += f"{cls.__name__}.{name} = {value!r}\n"
    path = Path(folder) / "MBRLAgents.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source, encoding="utf-8")
    return path


# The sound values of each switch, the default first.
NUMBERS = {"dtype": ["float64", "float32"]}
SEEDED = NUMBERS | {"fixed_seed": [False, True]}
TABLE = SEEDED | {
    "initial_q": [0.0, 1.5, "varied"],
    "ignore_done": [False, True],
    "arithmetic": ["increment", "blend"],
}
AGENT = TABLE | {
    "model": ["counts", "last-outcome"],
    "ties": ["random", "first", "last", "rotating"],
    "exploration": ["all-actions", "non-greedy"],
}
NAMED_RULES = ["state-then-action", "uniform-pair", "uniform-transition", "by-visits"]
DYNA = AGENT | {"planning_sample": [*NAMED_RULES, "round-robin", "half-latest"]}
SWITCHES = {
    "dyna-q": DYNA,
    "dyna-q-plus": DYNA
    | {
        "model": ["last-outcome", "counts"],
        "untried": ["planned", "ignored"],
        "tau_taken": [0, 1],
        "untried_stamp": [0, 1, "first-visit"],
        "placeholders": ["acted", "reached", "all"],
    },
    "prioritized-sweeping": AGENT
    | {
        "requeue": ["keep-higher", "keep-all", "replace"],
        "equal_priorities": ["fifo", "lifo", "lowest-pair", "highest-pair", "random"],
        "predecessor_order": ["ascending", "first-seen"],
    },
    "model": NUMBERS
    | {"model": ["counts", "last-outcome"], "layout": ["dict", "dense"], "has_reverse": [True, False]},
    "q-planning": TABLE | {"planning_sample": ["state-then-action", "uniform-pair", "round-robin"]},
    "mcts": SEEDED
    | {
        "tree_policy": ["uct", "epsilon-greedy"],
        "untried_first": [True, False],
        "root_simulation": [False, True],
        "final_action": ["mean", "visits"],
        "reports": ["all", "values", "visits", "action"],
        "expand": ["one", "all"],
        "rollout_depth": ["shared", "own"],
    },
}


def is_sound(switches):
    """Ignoring `done` is sound only while the rows of terminal states stay 0."""
    plans_terminal_rows = (
        switches.get("untried") != "ignored" and switches.get("placeholders", "acted") != "acted"
    )
    return not (switches.get("ignore_done") and (switches.get("initial_q", 0) != 0 or plans_terminal_rows))


def all_sound(algorithm):
    """Every sound combination of switches. Those with the last-outcome model are not for course files."""
    options = SWITCHES[algorithm]
    product = (dict(zip(options, values, strict=True)) for values in itertools.product(*options.values()))
    return [switches for switches in product if is_sound(switches)]


def covering(algorithm):
    """A few sound combinations, the defaults first, in which every value of every switch has an effect."""
    options = SWITCHES[algorithm]
    rows = [
        {name: values[turn % len(values)] for name, values in options.items()}
        for turn in range(max(map(len, options.values())))
    ]
    rows = [row if is_sound(row) else row | {"ignore_done": False} for row in rows]
    if "model" in options:  # the last-outcome model hides most other switches, and no course file may use it
        default, other = options["model"]
        rows = [row | {"model": default} for row in rows] + [rows[0] | {"model": other}]
    return rows + [rows[0] | extra for extra in MASKED[algorithm]]


# Values that `covering` would otherwise drop, or pair only with a switch that hides them.
MASKED = {
    "dyna-q": [{"ignore_done": True, "planning_sample": "uniform-pair", "dtype": "float32"}],
    "dyna-q-plus": [{"ignore_done": True, "untried_stamp": 1}, {"placeholders": "reached", "tau_taken": 1}],
    "prioritized-sweeping": [{"ignore_done": True, "requeue": "keep-all", "equal_priorities": "lowest-pair"}],
    "model": [{"layout": "dense"}],
    "q-planning": [{"ignore_done": True}],
    "mcts": [{"root_simulation": True, "expand": "all"}, {"untried_first": False, "final_action": "visits"}],
}
SOUND = {algorithm: covering(algorithm) for algorithm in SWITCHES}

READINGS = ["model", "planning_sample", "ties", "exploration", "requeue", "untried", "tau_taken"]
PLACEHOLDER_READINGS = ["untried_stamp", "placeholders"]
OTHER_RULES = {"round-robin", "half-latest", "last", "rotating"}


def expected_readings(algorithm, switches):
    """The value of each reading that must be among those that survive in the report."""
    chosen = {name: values[0] for name, values in SWITCHES[algorithm].items()} | switches
    names = READINGS + (PLACEHOLDER_READINGS if chosen.get("untried") == "planned" else [])
    return {
        name: "other" if chosen[name] in OTHER_RULES else chosen[name] for name in names if name in chosen
    }


# (algorithm, switches); the report's departures are switches["departures"].
DEPARTING = [
    ("prioritized-sweeping", {"departures": ["direct-update"]}),
    ("prioritized-sweeping", {"departures": ["direct-update"], "requeue": "keep-all", "dtype": "float32"}),
    ("prioritized-sweeping", {"departures": ["expected-update"]}),
    ("prioritized-sweeping", {"departures": ["direct-update", "expected-update"]}),
    ("dyna-q", {"departures": ["expected-update"]}),
    ("dyna-q-plus", {"departures": ["expected-update"], "model": "counts"}),
    ("q-planning", {"departures": ["expected-update"]}),
]

# Searches that conform when the user declares this scope, and fail otherwise.
SCOPED = [{"scope": "deterministic"}, {"scope": "end-rewards"}]

# Faults of a search that can be held against it only when the user declares its tree policy.
NEEDS_TREE_POLICY = {"no-exploration", "selection-minimises"}


class Fault(NamedTuple):
    name: str
    algorithm: str
    switches: dict
    areas: tuple  # the acceptable ones, the best first
    # Real steps after which one run can give a result that no reading allows.
    # None when only frequencies show the fault, or when the algorithm learns from no history.
    shortest: int | None


def faults(algorithm, *rows):
    return [
        Fault(name, algorithm, {"fault": name} | dict(*needs), tuple(areas.split()), shortest)
        for name, areas, shortest, *needs in rows
    ]


ACTING_FAULTS = [
    ("epsilon-ignored", "acting", 1),
    ("epsilon-inverted", "acting", 1),
    ("greedy-takes-the-worst", "acting", 1),
    ("greedy-by-magnitude", "acting", 1),
    ("acts-on-state-0", "acting", 1),
    ("never-explores", "acting", None),
    ("epsilon-halved", "acting", None),
    ("last-action-never-explored", "acting", None),
]
MODEL_FAULTS = [
    ("state-0-means-unseen", "runs model planning", 1),
    ("sizes-built-in", "runs model", 1),
    ("successors-in-8-bits", "runs model", 1),
    ("one-probability-refreshed", "runs model", 2),
    ("most-frequent-successor", "model planning", None),
    ("uniform-successor", "model planning", None),
    ("reward-sum-over-pair-count", "model planning", 2),
    ("reward-sum-not-divided", "model planning", 2),
]
FAULTS = [
    *faults(
        "dyna-q",
        *ACTING_FAULTS,
        *MODEL_FAULTS,
        ("successors-wrap-at-256", "model planning", 1),
        ("rewards-stored-as-integers", "model planning", 1),
        ("terminal-dropped", "real-update model", 1),
        ("no-real-update", "real-update", 1),
        ("alpha-ignored", "real-update", 1),
        ("gamma-ignored", "real-update planning", 1),
        ("mean-instead-of-max", "real-update planning", 1),
        ("untaken-action-planned", "planning model", 1),
        ("untaken-action-wastes-an-update", "planning", 1),
        ("planning-updates-ignored", "planning real-update", 1),
        ("one-planning-update-short", "planning", 1),
        ("no-planning-on-last-step", "planning", 1),
        ("only-latest-pair-planned", "planning", None),
    ),
    *faults(
        "prioritized-sweeping",
        *ACTING_FAULTS,
        *MODEL_FAULTS,
        ("rewards-stored-as-integers", "model planning sweep", 1),
        ("terminal-dropped", "priority model planning real-update", 1),
        ("theta-ignored", "priority", 1),
        ("alpha-ignored", "planning sweep", 1),
        ("gamma-ignored", "planning sweep priority", 1),
        ("one-planning-update-short", "planning sweep priority", 1),
        ("queue-never-popped", "sweep planning priority", 1),
        ("popped-pair-requeued", "sweep", 2),
        ("predecessors-scored-against-wrong-state", "sweep priority", 2),
        ("only-nearby-predecessors", "sweep model", 2),
        ("only-one-predecessor", "sweep model", 2),
        ("predecessor-reward-left-out", "sweep priority", 1),
        ("predecessor-priority-without-abs", "sweep priority", 1),
        ("priority-without-abs", "priority", 1),
        ("priority-as-td-error", "planning priority sweep", 1),
        ("priority-after-direct-update", "priority sweep real-update", 2),
        ("lowest-priority-first", "priority sweep planning", 2),
        ("queue-cleared-each-step", "sweep priority planning", 2),
        ("bounded-queue-blocks", "runs", 201, {"requeue": "keep-all"}),
    ),
    *faults(
        "dyna-q-plus",
        ("clock-restarts-each-episode", "bonus runs", 2),
        ("other-actions-forgotten", "model planning bonus", 2),
        ("kappa-ignored", "bonus", 1),
        ("bonus-on-real-step", "bonus real-update", 1),
        ("bonus-without-root", "bonus", 2),
        ("stamp-never-renewed", "bonus", 2),
        ("clock-counts-planning", "bonus", 1),
        ("terminal-dropped", "real-update model", 1),
        ("greedy-takes-the-worst", "acting", 1),
    ),
    *faults(
        "model",
        ("terminal-dropped", "model", 1),
        ("state-0-means-unseen", "model", 1),
        ("successors-wrap-at-256", "model", 1),
        ("rewards-stored-as-integers", "model", 1),
        ("counts-start-at-one", "model", 1),
        ("last-reward-kept", "model", 3),
        ("one-probability-refreshed", "model", 2),
        ("uniform-successor", "model", 3),
        ("reward-sum-over-pair-count", "model", 2),
        ("one-reward-for-each-pair", "model", 2),
        ("reverse-from-forward-probabilities", "model", 3),
        ("reverse-counts-episode-starts", "model", 1),
        ("old-reverse-edge-kept", "model", 2, {"model": "last-outcome"}),
    ),
    *faults(
        "q-planning",
        ("alpha-ignored", "planning", None),
        ("gamma-ignored", "planning", None),
        ("terminal-dropped", "planning", None),
        ("mean-instead-of-max", "planning", None),
        ("max-over-unavailable-actions", "planning", None),
        ("bootstraps-from-own-state", "planning", None),
        ("last-state-never-planned", "planning", None),
        ("only-greedy-action-planned", "planning", None),
        ("one-planning-update-short", "planning", None),
        ("table-reset-on-each-call", "planning", None),
        ("most-frequent-successor", "model planning", None),
        ("uniform-successor", "model planning", None),
        ("first-outcome-kept", "model planning", None),
    ),
    *faults(
        "mcts",
        ("no-rollout", "simulation", None),
        ("horizon-one-over", "simulation", None),
        ("horizon-one-short", "simulation", None),
        ("first-outcome-kept", "expansion selection simulation", None),
        ("generator-copied", "expansion simulation selection", None),
        ("most-frequent-successor", "expansion simulation selection", None),
        ("uniform-successor", "expansion simulation selection", None),
        ("undiscounted", "backup simulation", None),
        ("rollout-undiscounted", "simulation backup", None),
        ("tree-rewards-dropped", "backup simulation", None),
        ("sign-flips-each-level", "backup simulation", None),
        ("returns-summed-not-averaged", "backup", None),
        ("last-return-kept", "backup expansion", None),
        ("no-exploration", "selection", None),
        ("selection-minimises", "selection", None),
        ("worst-action-returned", "selection backup", None),
    ),
]
