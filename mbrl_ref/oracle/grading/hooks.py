"""Connects a script's own classes to a `Watch`, and hurries the script on to its later configurations.

Hurrying does only what smaller settings or a duller agent would: one repetition, one evaluation episode, no
rendering, and agents that stop learning after a while. No step counts as evidence while its agent is so.
"""

import ast
import builtins
import functools
import inspect
import operator
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from mbrl_ref.oracle.grading.walking import Unreadable, read_outcome, read_state
from mbrl_ref.oracle.grading.watch import Learner, Watch
from mbrl_ref.signatures import get_signature

REAL_STEPS = 300
"""For each agent, once some agent has reached the end of an episode."""
STEPS_TO_AN_END = 4000
SHORT_LOOP = 200
KNOWN_SCRIPT = """
class Environment:
    def reset(self): return 0
    def step(self, action): return 0, 0.0, False

for _ in range(2):
    Environment().step(0)
"""

Method = Callable[..., Any]


class Hooks:
    def __init__(self, watch: Watch, on_step: Callable[[], None]) -> None:
        self._watch = watch
        self._on_step = on_step
        self._inside: set[int] = set()  # A method's calls to its own object, such as `super()`, are not news.
        self._answers: dict[tuple[int, str], object] = {}

    def install(self, directory: Path) -> None:
        """From now on, modules from this folder are compiled with the hooks."""
        vars(builtins).update(__mbrl_class__=self._hook_class, __mbrl_loop__=self._shorten_loop)
        plain: Method = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> object:
            if not Path(loader.path).is_relative_to(directory):
                return plain(loader, name)
            tree = _Hooked().visit(ast.parse(loader.get_data(loader.path), loader.path))
            return compile(ast.fix_missing_locations(tree), loader.path, "exec", dont_inherit=True)

        SourceFileLoader.get_code = get_code  # type: ignore[assignment]

    @classmethod
    def require_working(cls) -> None:
        """Raises unless a known environment is seen to step. A new Python may import in another way."""
        watch, plain = Watch([]), SourceFileLoader.get_code
        with tempfile.TemporaryDirectory(dir=".") as directory:
            file = Path(directory, "known.py").resolve()
            file.write_text(KNOWN_SCRIPT)
            cls(watch, lambda: None).install(file.parent)
            SourceFileLoader("known", str(file)).exec_module(ModuleType("known"))
        SourceFileLoader.get_code = plain  # type: ignore[method-assign]
        if not watch.steps:
            raise RuntimeError("scripts cannot be watched on this version of Python")

    def _hook_class(self, cls: type) -> type:
        hooks: dict[str, Callable[[Method], Method]] = {}
        if hasattr(cls, "step") and hasattr(cls, "reset"):
            hooks = {"step": self._step, "reset": self._reset, "render": lambda _: lambda *_, **__: None}
        if hasattr(cls, "update") and hasattr(cls, "select_action"):
            hooks = {"update": self._update, "select_action": self._select, "__init__": self._init}
        for name, hook in hooks.items():
            if isinstance(method := inspect.getattr_static(cls, name, None), FunctionType):
                setattr(cls, name, functools.wraps(method)(hook(method)))
        return cls

    def _outermost(self, method: Method, instead: Method) -> Method:
        def hooked(owner: object, /, *args: object, **kwargs: object) -> object:
            if id(owner) in self._inside:
                return method(owner, *args, **kwargs)
            self._inside.add(id(owner))
            try:
                return instead(owner, *args, **kwargs)
            finally:
                self._inside.discard(id(owner))

        return hooked

    def _reset(self, method: Method) -> Method:
        def reset(env: object, /, *args: object, **kwargs: object) -> object:
            returned, state = method(env, *args, **kwargs), None
            with suppress(Unreadable):
                state = read_state(returned)
            self._watch.was_reset(env, state)
            return returned

        return self._outermost(method, reset)

    def _step(self, method: Method) -> Method:
        def step(env: object, /, *args: Any, **kwargs: Any) -> object:
            returned = method(env, *args, **kwargs)
            try:
                reached, _, done = read_outcome(returned)
                self._watch.stepped(env, read_state(next(iter(args or kwargs.values()), None)), reached, done)
            except Unreadable:
                self._watch.was_reset(env, None)
            return returned

        return self._outermost(method, step)

    def _update(self, method: Method) -> Method:
        names = list(get_signature(method).parameters)[1:6]  # Students rename them, so go by position.

        def update(agent: object, /, *args: Any, **kwargs: Any) -> object:
            try:
                state, action, _, _, reached = (*args[:5], *[kwargs[name] for name in names[len(args) :]])
                step = operator.index(state), operator.index(action), operator.index(reached)
            except KeyError, TypeError, ValueError:
                step = None
            caller, learner = sys._getframe(2), self._watch.learner(agent)
            self._watch.learns(learner, step, (caller.f_code.co_filename, caller.f_lineno))
            self._on_step()
            return self._unless_dull(learner, method, args, kwargs)

        return self._outermost(method, update)

    def _select(self, method: Method) -> Method:
        return lambda agent, /, *args, **kwargs: self._unless_dull(
            self._watch.learner(agent), method, args, kwargs
        )

    def _init(self, method: Method) -> Method:
        def init(*args: object, **kwargs: object) -> None:
            self._watch.record_construction()
            method(*args, **kwargs)

        return init

    def _unless_dull(self, learner: Learner, method: Method, args: Any, kwargs: Any) -> object:
        """The method's answer. An agent that has been seen enough only repeats its last."""
        watch, key = self._watch, (id(learner), method.__name__)
        if learner.steps > REAL_STEPS and (watch.saw_an_end or watch.learned > STEPS_TO_AN_END):
            learner.start_skipping()
        if not learner.dull or key not in self._answers:
            self._answers[key] = method(learner.agent, *args, **kwargs)
        return self._answers[key]

    def _shorten_loop(self, loop: Iterable[object]) -> Iterable[object]:
        return loop if self._inside or not 1 < operator.length_hint(loop) <= SHORT_LOOP else self._once(loop)

    def _once(self, loop: Iterable[object]) -> Iterator[object]:
        """Ends a loop after a turn that was a whole repetition or a whole evaluation episode."""
        watch = self._watch
        for turn in loop:
            built, learned, resets, steps = watch.agents_built, watch.learned, watch.resets, watch.steps
            yield turn
            trained = watch.learned > learned
            if watch.agents_built > built if trained else watch.resets > resets and watch.steps > steps:
                return


class _Hooked(ast.NodeTransformer):
    """Passes each class, and each loop that only counts, through a hook."""

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.decorator_list.insert(0, ast.copy_location(ast.Name("__mbrl_class__", ast.Load()), node))
        return self.generic_visit(node)

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        if any(map(_only_counts, ast.walk(node.iter))):
            hooked = ast.Call(ast.Name("__mbrl_loop__", ast.Load()), [node.iter], [])
            node.iter = ast.copy_location(hooked, node.iter)
        return self.generic_visit(node)

    visit_comprehension = visit_For


def _only_counts(node: ast.AST) -> bool:
    """`range(n)`, but not `range(len(configurations))`."""
    match node:
        case ast.Call(ast.Name("range" | "trange"), [count]):
            return not isinstance(count, ast.Call)
    return False
