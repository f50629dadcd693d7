"""The interfaces of agents. Names serve only to find the methods and the table."""

import re
from collections.abc import Callable, Mapping
from functools import partial

import attrs

from mbrl_ref.formats.protocol import STEP

Names = tuple[str, ...]


def _names(given: str | Names) -> Names:
    return tuple(given.split()) if isinstance(given, str) else tuple(given)


@attrs.frozen(kw_only=True)
class Interface:
    """How to drive the agents of one course. Where a field lists several names, the first that exists is used.

    An agent either has `learn` and `act`, or picks its next action itself, with `start` and `step`.
    """

    name: str
    learn: Names = attrs.field(default=(), converter=_names)
    """The method that takes a whole step."""
    act: Names = attrs.field(default=(), converter=_names)
    """The method that takes a state, and returns an action."""
    start: Names = attrs.field(default=(), converter=_names)
    """The method that takes an episode's first state, and returns an action."""
    step: Names = attrs.field(default=(), converter=_names)
    """The method that takes a reward and the next state, and returns the next action."""
    end: Names = attrs.field(default=(), converter=_names)
    """The method that takes an episode's last reward, if there is one."""
    last_state: Names = attrs.field(default=(), converter=_names)
    last_action: Names = attrs.field(default=(), converter=_names)
    """The attributes that hold the pair which `step` will learn about."""
    table: Names = attrs.field(default=(), converter=_names)
    """The attribute that holds Q. If none is listed, it is looked for."""
    configure: str | None = None
    """The method that takes the settings as one dict, whose keys are those of `parameters`."""
    parameters: Mapping[str, str] = attrs.Factory(dict)
    """What each parameter means, where its name is not a usual one: `{"rar": "epsilon"}`."""
    constants: Mapping[str, object] = attrs.Factory(dict)
    """Values for other parameters, such as one that turns a decay off."""
    settings_order: Names = attrs.field(default=("n_states", "n_actions"), converter=_names)
    step_order: Names = attrs.field(default=STEP, converter=_names)
    """What parameters with unknown names mean, by position."""
    shape: tuple[int, int] | None = None
    """The numbers of states and actions in the assignment. An agent may have them written in."""
    allows: Names = attrs.field(default=(), converter=_names)
    """Departures that the course teaches."""
    requires: Mapping[str, str] = attrs.Factory(dict)
    """Readings that the course prescribes."""

    def adapter(self, build: Callable[..., object]) -> Callable[..., object]:
        """The class, marked so that `check`, `suite` and `invariants` drive it by this interface."""
        marked = partial(build)
        vars(marked).update(mbrl_interface=self, __name__=getattr(build, "__name__", "adapter"))
        return marked


ADAPTER = Interface(name="an adapter", learn="learn", act="act", table="q")
LEIDEN = Interface(
    name="the Leiden course's agent",
    learn="update",
    act="select_action",
    table="Q_sa",
    settings_order="n_states n_actions alpha gamma",
    step_order="state action reward terminal next_state planning_updates",
    shape=(70, 4),
    requires={"model": "counts", "initial_q": "zero"},
)
ML4T = Interface(
    name="ML4T's QLearner",
    start="querysetstate",
    step="query",
    last_state="s state",
    last_action="a action",
    parameters={"rar": "epsilon", "dyna": "planning_updates"},
    constants={"radr": 1.0, "verbose": False},
    step_order="next_state reward",
    shape=(100, 4),
    allows="smoothed-reward replay",
)
RL_GLUE = Interface(
    name="an RL-Glue agent",
    start="agent_start",
    step="agent_step",
    end="agent_end",
    last_state="past_state prev_state last_state previous_state",
    last_action="past_action prev_action last_action previous_action",
    configure="agent_init",
    parameters={
        "num_states": "n_states",
        "num_actions": "n_actions",
        "discount": "gamma",
        "step_size": "alpha",
        "epsilon": "epsilon",
        "planning_steps": "planning_updates",
        "kappa": "kappa",
        "theta": "theta",
        "random_seed": "seed",
        "planning_random_seed": "other_seed",
    },
    step_order="reward next_state",
    shape=(54, 4),
)
USUAL = Interface(
    name="a class with usual names",
)
LOOP = Interface(name="a training loop")
INTERFACES = (ADAPTER, LEIDEN, ML4T, RL_GLUE)
COURSE_CLASSES = {"DynaAgent": "dyna-q", "PrioritizedSweepingAgent": "prioritized-sweeping"}

MODEL_METHODS = _names(
    "update_model model_update learn_model add_to_model model_learning store remember memorize"
)
PLAN_METHODS = _names(
    "plan planning planning_step planning_steps do_planning run_planning simulate replay sweep"
)
"""In a class with usual names, the training loop may call these after the direct update."""
LEARN_METHOD = re.compile(
    "learn.*|update.*|train.*|step|observe.*|q.*(update|learn).*|directrl|tdupdate|feedback"
)
ACT_METHOD = re.compile(".*(act|choos|choi|select|pick|polic|greedy|decide).*")
"""Patterns for the methods of a class with usual names, in lower case and with no underscores."""
