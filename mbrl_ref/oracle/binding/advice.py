"""The few lines of adapter to write, where a user's code cannot be driven as it is."""

import inspect
from collections.abc import Callable, Sequence

from mbrl_ref.formats.protocol import STEP
from mbrl_ref.formats.trace import settings_of
from mbrl_ref.oracle.binding.names import find_meaning
from mbrl_ref.oracle.binding.parameters import find_conventional_methods
from mbrl_ref.signatures import get_optional_signature

ADAPTER_TEMPLATES = {
    "model": """\
    class Adapter:
        def __init__(self, n_states, n_actions, seed): ...
        def learn(self, state, action, reward, next_state, terminal): ...
        def p(self, state, action): ...  # {next_state: probability}, or a probability for every state
        def r(self, state, action, next_state): ...
        def reverse(self, state): ...  # optional: {(state, action): probability}
        def sample(self, state, action): ...  # optional: (reward, next_state)""",
    "q-planning": """\
    class Adapter:
        def __init__(self, n_states, n_actions, mdp, alpha, gamma, seed): ...
        def plan(self, updates): ...
        @property
        def q(self): ...  # n_states rows of n_actions values""",
    "mcts": """\
    def adapter(mdp, state, simulations, horizon, gamma, seed):  # or, for games: (position, simulations, seed)
        return {"action": ...}  # and optionally "values" and "visits", by action""",
    "queue": """\
    class Adapter:
        def __init__(self): ...
        def push(self, item, priority): ...
        def pop(self): ...  # the item of highest priority
        def __len__(self): ...""",
    "solver": """\
    def adapter(p, r, gamma):  # p is (S, A, S), and r is (S, A)
        return ...  # V of shape (S,), or Q of shape (S, A)""",
}


def suggest_adapter(build: object, kind: str) -> str:
    """For an agent, it is filled in with the user's own names."""
    return (
        "Write an adapter of a few lines, and give that "
        f"instead:\n\n{ADAPTER_TEMPLATES.get(kind) or _format_agent_adapter(build, kind)}"
    )


def _format_agent_adapter(build: object, algorithm: str) -> str:
    settings = (*settings_of(algorithm), "seed")
    methods = dict(inspect.getmembers(build, inspect.isfunction)) if isinstance(build, type) else {}
    public = {name: method for name, method in methods.items() if not name.startswith("_")}
    widest = sorted(public, key=lambda name: -public[name].__code__.co_argcount)
    learning, acting = find_conventional_methods(build) if isinstance(build, type) else ([], [])
    learn, act = next(iter([*learning, *widest]), "learn"), next(iter(acting), "act")
    constructor = methods.get("__init__")
    table = next(
        (
            name
            for name in (constructor.__code__.co_names if constructor else ())
            if name.lower().startswith("q")
        ),
        "...",
    )
    return f"""\
    class {"My" * (getattr(build, "__name__", "") == "Adapter")}Adapter:
        def __init__(self, {", ".join(settings)}):
            self.agent = {getattr(build, "__name__", "MyAgent")}({_format_arguments(constructor, settings)})
        def learn(self, {", ".join(STEP)}):
            self.agent.{learn}({_format_arguments(public.get(learn), STEP)})
        def act(self, state):
            return self.agent.{act}({_format_arguments(public.get(act), ["state"])})
        @property
        def q(self):  # n_states rows of n_actions values
            return {"..." if table == "..." else f"self.agent.{table}"}"""


def _format_arguments(method: Callable[..., object] | None, offered: Sequence[str]) -> str:
    signature = None if method is None else get_optional_signature(method)
    if signature is None:
        return "..."
    meanings = [
        (parameter, find_meaning(parameter.name, offered))
        for parameter in list(signature.parameters.values())[1:]
    ]
    return ", ".join(
        f"{parameter.name}={meaning or '...'}"
        for parameter, meaning in meanings
        if meaning or parameter.default is parameter.empty
    )
