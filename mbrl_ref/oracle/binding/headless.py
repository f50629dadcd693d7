"""Makes a worker's display code do nothing, and lets programs for the old `gym` package run on Gymnasium."""

import builtins
import dis
import importlib
import operator
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from mbrl_ref.oracle.binding.importing import is_imported_by_user
from mbrl_ref.oracle.binding.unpacking import find_unpacked_names, is_indexed
lazy from mbrl_ref.libraries import gymnasium

DISPLAY_PACKAGES = frozenset(
    (
        "matplotlib", "mpl_toolkits", "pylab", "seaborn", "plotly", "tqdm", "IPython", "ipywidgets", "pygame",
        "imageio", "turtle", "tkinter", "wandb", "tensorboardX", "colorama", "termcolor", "tabulate",
    )
)  # fmt: skip
UNPACK_SEQUENCE = dis.opmap["UNPACK_SEQUENCE"]


class Null:
    """Absorbs any use. It unpacks into as many variables as take it, and a loop over it has no iteration."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def _absorb(self, *_: object, **__: object) -> Any:
        return self

    __call__ = __getitem__ = __setitem__ = __enter__ = __neg__ = __or__ = __ror__ = _absorb
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __floordiv__ = _absorb

    def __exit__(self, *_: object) -> None:
        return None

    def __iter__(self) -> Iterator[Any]:
        frame = sys._getframe(1)
        is_unpacking = frame.f_code.co_code[frame.f_lasti] == UNPACK_SEQUENCE
        return iter([self] * (frame.f_code.co_code[frame.f_lasti + 1] if is_unpacking else 0))

    def __format__(self, _: str) -> str:
        return ""

    def __mro_entries__(self, _: object) -> tuple[type]:
        return (_NullBase,)


class _NullBase:
    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(Null(), name)


class ProgressBar(Null):
    def __init__(self, iterable: Iterable[Any] = (), *_: object, **__: object) -> None:
        self._iterable = iterable

    def __iter__(self) -> Iterator[Any]:
        return iter(self._iterable)

    def __len__(self) -> int:
        return operator.length_hint(self._iterable)

    def __bool__(self) -> bool:
        return True

    @staticmethod
    def write(*_: object, **__: object) -> None:
        pass


class _NullModule(ModuleType):
    __all__ = ()

    def __getattr__(self, name: str) -> Any:
        if self.__name__.startswith("tqdm") and not name.startswith("__"):
            if "range" in name:
                return lambda *bounds, **_: ProgressBar(range(*bounds))
            return ProgressBar if name.startswith("tqdm") else self
        return getattr(Null(), name)


class _GymnasiumLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["make"] = make_environment


class _SubstituteFinder:
    """Serves only the user's imports, since a library may need the real package."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if name == "gymnasium" and is_imported_by_user() and (spec := PathFinder.find_spec(name)) is not None:
            spec.loader = _GymnasiumLoader(name, str(spec.origin))
            return spec
        if package == "gym" or (package in DISPLAY_PACKAGES and (path is not None or is_imported_by_user())):
            is_substituted = path is None or vars(sys.modules[package]).get("__loader__") is self
            return ModuleSpec(name, self, is_package=True) if is_substituted else None  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _NullModule(spec.name) if spec.name.partition(".")[0] != "gym" else ModuleType(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__.partition(".")[0] == "gym":
            original = importlib.import_module(module.__name__.replace("gym", "gymnasium", 1))
            vars(module).update(
                {name: value for name, value in vars(original).items() if not name.startswith("__")}
            )
            if module.__name__ == "gym":
                vars(module)["make"] = lambda *arguments, **keywords: _OldApi(
                    make_environment(*arguments, **keywords)
                )


class _OldApi:
    """Returns the results of whichever version of `gym` its caller was written for."""

    def __init__(self, environment: Any) -> None:
        self._environment = environment

    def __getattr__(self, name: str) -> Any:
        environment = vars(self)["_environment"]
        if name in ("nS", "nA"):
            return int((environment.observation_space if name == "nS" else environment.action_space).n)
        return getattr(environment if hasattr(environment, name) else environment.unwrapped, name)

    def reset(self, **keywords: Any) -> Any:
        caller, result = sys._getframe(1), self._environment.reset(**keywords)
        return result if find_unpacked_names(caller) is not None or is_indexed(caller) else result[0]

    def step(self, action: Any) -> Any:
        state, reward, terminated, truncated, info = result = self._environment.step(action)
        is_new_api = len(find_unpacked_names(sys._getframe(1)) or ()) == len(result)
        return result if is_new_api else (state, reward, terminated or truncated, info)

    def seed(self, *_: object) -> None:
        pass

    render = seed


def make_environment(name: str, *arguments: Any, **keywords: Any) -> Any:
    """Return an environment that does not render. A retired version is replaced by the latest."""
    registration = gymnasium.envs.registration
    namespace, base_name, _ = registration.parse_env_id(name)
    if name not in registration.registry:
        name = registration.get_env_id(
            namespace, base_name, registration.find_highest_version(namespace, base_name)
        )
    environment = registration.make(
        name, *arguments, **{**keywords, "render_mode": None} if "render_mode" in keywords else keywords
    )
    environment.render = lambda *_, **__: None  # type: ignore[method-assign]
    return environment


def install_substitutes() -> None:
    """Change this process for good, so call it only in a worker."""
    sys.meta_path.insert(0, _SubstituteFinder())
    time.sleep = lambda _: None
    vars(builtins).update(display=Null(), get_ipython=Null())
