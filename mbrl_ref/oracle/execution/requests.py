"""The requests of the protocol, and its extensions for Python candidates, as typed values."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from mbrl_ref.formats.protocol import VERSION, Message
from mbrl_ref.formats.trace import Settings, learn_request
from mbrl_ref.tables.transition import Transition

type Hyperparameters = Mapping[str, float]


class Request(Protocol):
    def to_message(self) -> Message: ...

    def describe_activity(self) -> str:
        """Return what the candidate does for this request, for error messages."""
        ...


class ReadCapabilities(NamedTuple):
    algorithm: str

    def to_message(self) -> Message:
        return {"op": "about", "algorithm": self.algorithm}

    def describe_activity(self) -> str:
        return "being bound"


class StartAgent(NamedTuple):
    settings: Settings
    records_writes: bool = False
    takes_own_actions: bool = False
    """This and `records_writes` are for Python candidates only."""

    def to_message(self) -> Message:
        flags = {"watch": self.records_writes, "own": self.takes_own_actions}
        return {**self.settings.request(), **{name: True for name, is_set in flags.items() if is_set}}

    def describe_activity(self) -> str:
        return "being constructed"


class StartModel(NamedTuple):
    n_states: int
    n_actions: int
    seed: int

    def to_message(self) -> Message:
        return {"op": "start", "version": VERSION, "algorithm": "model", **self._asdict()}

    def describe_activity(self) -> str:
        return "being constructed"


class StartPlanner(NamedTuple):
    n_states: int
    n_actions: int
    alpha: float
    gamma: float
    seed: int
    mdp: Message

    def to_message(self) -> Message:
        return {"op": "start", "version": VERSION, "algorithm": "q-planning", **self._asdict()}

    def describe_activity(self) -> str:
        return "being constructed"


class Act(NamedTuple):
    state: int
    hyperparameters: Hyperparameters = frozendict()

    def to_message(self) -> Message:
        return {"op": "act", "state": self.state, **self.hyperparameters}

    def describe_activity(self) -> str:
        return f"choosing an action in state {self.state}"


class Learn(NamedTuple):
    step: Transition
    hyperparameters: Hyperparameters = frozendict()
    uses_own_action: bool = False
    """Whether the action that the candidate last chose replaces that of `step`."""
    locates_writes: bool = False
    action_rewards: Sequence[float] = ()
    """The reward of each own action, in place of that of `step`."""
    is_truncated: bool = False

    def to_message(self) -> Message:
        message = {**learn_request(self.step), **self.hyperparameters}
        if self.uses_own_action:
            message["action"] = None
        if self.is_truncated:
            message["truncated"] = True
        if self.action_rewards:
            message["action_rewards"] = self.action_rewards
        if self.locates_writes:
            message["trace"] = True
        return message

    def describe_activity(self) -> str:
        return "learning from the last step"


class LearnAll(NamedTuple):
    steps: Sequence[Transition]
    returns_q: bool = True
    hyperparameters: Hyperparameters = frozendict()

    def to_message(self) -> Message:
        steps = [step.astuple() for step in self.steps]
        return {"op": "learn_all", "steps": steps, "q": self.returns_q, **self.hyperparameters}

    def describe_activity(self) -> str:
        return "learning from a long trajectory"


class Train(NamedTuple):
    settings: Settings
    script: Sequence[tuple[int, Sequence[float], int, bool, bool]]
    """For each step: the state, the reward of each action, the next state, terminated and truncated."""

    @property
    def episode_count(self) -> int:
        return sum(terminated or truncated for *_, terminated, truncated in self.script)

    def to_message(self) -> Message:
        lengths = {"episodes": self.episode_count, "steps": len(self.script)}
        return {**self.settings.request(), "op": "train", **lengths, "script": self.script}

    def describe_activity(self) -> str:
        return "training"


class Estimate(NamedTuple):
    state: int
    action: int

    def to_message(self) -> Message:
        return {"op": "estimate", **self._asdict()}

    def describe_activity(self) -> str:
        return f"returning its estimates for state {self.state} and action {self.action}"


class Reverse(NamedTuple):
    state: int

    def to_message(self) -> Message:
        return {"op": "reverse", "state": self.state}

    def describe_activity(self) -> str:
        return f"returning the predecessors of state {self.state}"


class Sample(NamedTuple):
    state: int
    action: int
    times: int

    def to_message(self) -> Message:
        return {"op": "sample", **self._asdict()}

    def describe_activity(self) -> str:
        return f"sampling outcomes of state {self.state} and action {self.action}"


class Plan(NamedTuple):
    updates: int

    def to_message(self) -> Message:
        return {"op": "plan", "updates": self.updates}

    def describe_activity(self) -> str:
        return f"making {self.updates} updates"


class Search(NamedTuple):
    problem_type: Literal["mdp", "game"]
    problem: Message
    state: int
    hyperparameters: Hyperparameters
    tree_policy: str | None
    seed: int

    def to_message(self) -> Message:
        policy = {"tree_policy": self.tree_policy} if self.tree_policy else {}
        header = {"op": "search", "version": VERSION, "state": self.state}
        return {
            **header,
            **self.hyperparameters,
            **policy,
            "seed": self.seed,
            self.problem_type: self.problem,
        }

    def describe_activity(self) -> str:
        return "searching"
