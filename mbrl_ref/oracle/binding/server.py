"""Answers the protocol's requests, and a few more, from a Python adapter or class."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, get_args

import attrs
import numpy as np

from mbrl_ref.formats.protocol import STEP, Message, excerpt
from mbrl_ref.formats.trace import AgentAlgorithm, settings_of
from mbrl_ref.oracle.binding import search_arguments
from mbrl_ref.oracle.binding.adapter import Binding, seed_globals
from mbrl_ref.oracle.binding.advice import suggest_adapter
from mbrl_ref.oracle.binding.binder import bind_candidate
from mbrl_ref.oracle.binding.capabilities import Capabilities
from mbrl_ref.oracle.binding.installation import describe_installation_error
from mbrl_ref.oracle.binding.native import adapt_native, to_factory
from mbrl_ref.oracle.binding.parameters import takes_any_keyword
from mbrl_ref.oracle.binding.tables import to_dense_table
from mbrl_ref.oracle.errors import BindingError, MissingDependencyError
from mbrl_ref.oracle.instrumentation.q_recorder import QRecorder
from mbrl_ref.oracle.instrumentation.source_locations import locate_exception, summarize_exception
from mbrl_ref.signatures import get_optional_signature
lazy from mbrl_ref.oracle.binding.environments import RecordingEnv

Adapter = Callable[..., object]

ENVELOPE_FIELDS = ("op", "version", "algorithm", "tree_policy", "script", "game")
UNSUPPORTED: Message = {"unsupported": True}


class Server:
    """Serves one candidate.

    It extends the protocol. An agent's `start` may set `watch` to record writes, and `own` to let it take its own
    actions. `learn` may set `trace` to locate its writes. `learn` and `act` may change a per-call hyperparameter.
    `learn_all` takes many steps, `train` runs a training function, and `about` returns `Capabilities`.
    """

    def __init__(self, adapter: object) -> None:
        self._adapter: Adapter = to_factory(adapter)
        self._algorithm = "mcts"
        self._binding: Binding | None = None
        self._instance: Any = None
        self._recorder: QRecorder | None = None
        self._last_action: object = None
        self._handlers: Mapping[str, Callable[[Any], Message]] = {
            "about": self._read_capabilities,
            "start": self._start,
            "learn": self._learn,
            "learn_all": self._learn_all,
            "act": self._act,
            "plan": self._plan,
            "estimate": self._estimate,
            "reverse": self._reverse,
            "sample": self._sample,
            "search": self._search,
            "train": self._train,
        }

    def handle_request(self, request: Any) -> Message:
        """Return the reply. It has the field `error` if the candidate raised or could not be called."""
        self._algorithm = request.get("algorithm", self._algorithm)
        try:
            return self._handlers[request["op"]](request)
        except BindingError as error:
            advice = error.advice or suggest_adapter(self._adapter, self._algorithm)
            return {"error": error.reason, "advice": advice, "uncheckable": True}
        except MissingDependencyError as error:
            return {"error": str(error), "uncheckable": True}
        except BaseException as error:  # A candidate's own SystemExit or KeyboardInterrupt is a crash too.
            if (cause := describe_installation_error(error)) is not None:
                return {"error": cause, "uncheckable": True}
            source = locate_exception(error)
            return {
                "error": summarize_exception(error),
                "exception_type": type(error).__name__,
                "source": source and attrs.asdict(source),
            }

    def _read_capabilities(self, _: Message) -> Message:
        if self._algorithm in get_args(AgentAlgorithm) and self._can_step():
            capabilities = self._get_binding().read_capabilities()
        else:
            names = _get_parameter_names(self._adapter)
            offered = (
                settings_of(self._algorithm)[2:] if owns_loop(self._adapter) else search_arguments.SETTINGS
            )
            implied = {"root": ("gamma", "horizon"), "env": ("horizon",)} if self._algorithm == "mcts" else {}
            supported = {*names, *(setting for name in names for setting in implied.get(name, ()))}
            capabilities = Capabilities(
                unsupported=[]
                if takes_any_keyword(self._adapter)
                else [name for name in offered if name not in supported],
                search_parameters=[name for name in search_arguments.EXTRAS if name in names],
            )
        fields = attrs.asdict(capabilities, recurse=False)
        return {name: dict(value) if isinstance(value, Mapping) else value for name, value in fields.items()}

    def _can_step(self) -> bool:
        """A training function that cannot be driven step by step is judged by the Q that it returns."""
        try:
            self._get_binding()
        except BindingError:
            if not owns_loop(self._adapter):
                raise
            return False
        return True

    def _get_binding(self) -> Binding:
        self._binding = self._binding or bind_candidate(self._adapter, self._algorithm)
        return self._binding

    def _start(self, request: Any) -> Message:
        self._instance = self._recorder = None  # Free the previous run's tables first.
        if self._algorithm in get_args(AgentAlgorithm):
            self._instance = adapter = self._get_binding().start(
                request, takes_own_actions=request.get("own", False)
            )
            self._recorder = QRecorder(adapter.agent, adapter.get_table)
            if request.get("watch") and not self._get_binding().encoding.is_action_first:
                self._recorder.start()
        else:
            self._instance = adapt_native(call_adapter(self._adapter, request), request["seed"])
            if self._algorithm == "q-planning":
                require_method(self._instance, "plan", "updates")
            elif not hasattr(self._instance, "learn") and hasattr(self._instance, "update"):
                require_method(self._instance, "update", *STEP)
            else:
                require_method(self._instance, "learn", *STEP)
        return self._read_table()

    def _learn(self, request: Any) -> Message:
        step = [self._last_action if request[name] is None else request[name] for name in STEP]
        if "action_rewards" in request and step[1] in range(len(request["action_rewards"])):
            step[2] = request["action_rewards"][step[1]]
        if self._recorder is None:  # A model.
            (getattr(self._instance, "learn", None) or self._instance.update)(*step)
            return {}
        if request.get("truncated") and not self._instance.agent.can_truncate:
            return UNSUPPORTED
        self._instance.set_hyperparameters(request)
        self._recorder.follow_table()
        if request.get("trace"):
            located = self._recorder.locate_writes(
                partial(self._instance.learn, *step),
                lambda: self._instance.q,
                getattr(self._instance.agent, "table_name", self._get_binding().table_attribute).rpartition(
                    "."
                )[2],
            )
            return {"trace": located.to_json(), **self._read_table()}
        self._instance.learn(*step)
        return self._read_table()

    def _learn_all(self, request: Any) -> Message:
        self._instance.set_hyperparameters(request)
        self._instance.learn_all(request["steps"])
        return self._read_table() if request["q"] else {}

    def _plan(self, request: Message) -> Message:
        self._instance.plan(request["updates"])
        return self._read_table()

    def _act(self, request: Message) -> Message:
        if not self._instance.can_act:
            return UNSUPPORTED
        self._instance.set_hyperparameters(request)
        action = self._instance.act(request["state"])
        if hasattr(action, "item") and np.size(action) == 1:
            action = action.item()
        self._last_action = action
        reply = {"action": action if isinstance(action, int | float) else excerpt(action)}
        return {**reply, "is_epsilon_uncertain": True} if self._instance.is_epsilon_uncertain else reply

    def _estimate(self, request: Message) -> Message:
        require_method(self._instance, "p", "state", "action")
        require_method(self._instance, "r", "state", "action", "next_state")
        pair = request["state"], request["action"]
        entries = _list_probabilities(self._instance.p(*pair))
        return {
            "outcomes": [
                [*key, probability, float(self._instance.r(*pair, *key))] for key, probability in entries
            ]
        }

    def _reverse(self, request: Message) -> Message:
        if not hasattr(self._instance, "reverse"):
            return UNSUPPORTED
        entries = _list_probabilities(self._instance.reverse(request["state"]))
        return {"predecessors": [[*pair, probability] for pair, probability in entries]}

    def _sample(self, request: Any) -> Message:
        if not hasattr(self._instance, "sample"):
            return UNSUPPORTED
        draws = (self._instance.sample(request["state"], request["action"]) for _ in range(request["times"]))
        return {"draws": [[float(reward), next_state] for reward, next_state in draws]}

    def _search(self, request: Message) -> Message:
        arguments = search_arguments.create_search_arguments(request, _get_parameter_names(self._adapter))
        reply = call_adapter(self._adapter, {**request, **arguments})
        if not isinstance(reply, Mapping):
            raise BindingError(f'The search adapter returned {excerpt(reply)}; expected {{"action": ...}}.')
        return dict(reply)

    def _train(self, request: Any) -> Message:
        seed_globals(request["seed"])
        shape = request["n_states"], request["n_actions"]
        env = RecordingEnv(*shape, request["script"], request["seed"])
        q = call_adapter(self._adapter, {**request, "env": env})
        return {"q": _copy_table(lambda: to_dense_table(q, shape), lambda: q), "actions": env.actions}

    def _read_table(self) -> Message:
        instance = self._instance
        if self._algorithm == "model":
            return {}
        if self._recorder is not None:
            writes = self._recorder.take_writes()
            reply = {"q": _copy_table(lambda: instance.q, instance.get_table)}
            is_usable = writes is not None and all(
                state < instance.values["n_states"] for state, _, _ in writes
            )
            return reply if not is_usable else {**reply, "writes": writes}
        if not hasattr(instance, "q"):
            raise BindingError(f"{type(instance).__name__} has no table q.")
        q = instance.q() if callable(instance.q) else instance.q
        return {"q": _copy_table(lambda: np.array(np.asarray(q), dtype=np.float64), lambda: q)}


def _get_parameter_names(function: Adapter) -> Collection[str]:
    signature = get_optional_signature(function)
    return signature.parameters if signature else ()


def _copy_table(copy: Callable[[], object], get_original: Callable[[], object]) -> object:
    """Return the copy, or an excerpt of the original for the error message if it is not a table."""
    try:
        return copy()
    except TypeError, ValueError:
        return excerpt(get_original())


def call_adapter(adapter: Adapter, request: Message) -> object:
    """Call `adapter` with those fields of `request` for which it has parameters.

    Raises:
        BindingError: It has a required parameter that the request lacks.
    """
    arguments = {name: value for name, value in request.items() if name not in ENVELOPE_FIELDS}
    offered_names = ", ".join(arguments)
    if (signature := get_optional_signature(adapter)) is not None:
        named = {name: value for name, value in request.items() if name in signature.parameters}
        arguments = arguments | named if takes_any_keyword(adapter) else named
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise BindingError(f"The adapter is called with the keywords {offered_names}: {error}.") from None
    return adapter(**arguments)


def owns_loop(adapter: object) -> bool:
    """Return whether `adapter` is a function such as `train(env, ...)`. A search with `env` has `simulations` too."""
    if not callable(adapter) or isinstance(adapter, type) or hasattr(adapter, "mbrl_interface"):
        return False
    names = list(_get_parameter_names(adapter))
    return names[:1] == ["env"] and "simulations" not in names


def require_method(owner: object, name: str, *arguments: str) -> None:
    """Raise `BindingError` unless `owner` has a method `name` that takes `arguments` by position."""
    requirement = f"{type(owner).__name__} needs a method {name}({', '.join(arguments)})"
    method = getattr(owner, name, None)
    if not callable(method):
        raise BindingError(f"{requirement}.")
    signature = get_optional_signature(method)
    try:
        if signature is not None:
            signature.bind(*arguments)
    except TypeError:
        raise BindingError(f"{requirement}, but has {name}{signature}.") from None


def _list_probabilities(distribution: Any) -> list[tuple[tuple[int, ...], float]]:
    """Return each nonzero (index, probability) of a mapping or a dense array."""
    if not isinstance(distribution, Mapping):
        array = np.asarray(distribution, dtype=np.float64)
        distribution = {tuple(index): array[tuple(index)] for index in np.argwhere(array)}
    return [
        (tuple(np.ravel(key).tolist()), float(value)) for key, value in distribution.items() if value != 0
    ]
