"""Rewrites a program so that a `ProgramRecorder` sees its environment steps and its accesses to Q.

Names only select the statements to record. `binding/observed.py` decides from the records what each one is.
"""

import ast
import re
from collections.abc import Collection
from typing import NamedTuple

RECORDER_NAME = "__mbrl_recorder__"
Q_NAME = re.compile(
    r"_*(\w+_)?q([0-9]|_\w+|table|tab|values?|vals?|sa|s|matrix)?|\w*action_?val\w*", re.IGNORECASE
)
REWARD_NAME = re.compile(
    r"_*r[1t_]?|(?!.*(tot|sum|cum|ep|av|mean|all|hist))\w*rew(ard)?(_\w+)?", re.IGNORECASE
)
STEP_FUNCTION = re.compile(
    r"step|move|interact|transition|feedback|(take|do|execute|perform|apply)_?act", re.IGNORECASE
)
MODEL_ACCESS = re.compile(r"model|sample|choice|pop|plan", re.IGNORECASE)
INITIALIZER = re.compile(r"zeros|ones|full|rand\w*|uniform|normal|dict|list|defaultdict")


class Site(NamedTuple):
    """A statement or an expression that is recorded."""

    file: str
    line: int
    name: str
    """For an access, the container's name. For a step, the called function, or the assigned variable."""


def instrument_statements(statements: list[ast.stmt], file: str, sites: list[Site]) -> list[ast.stmt]:
    """Return `statements` with calls to the recorder. Each new site is appended to `sites`, and known by its index."""
    module = ast.Module(statements, [])
    updated_names = {
        _get_name(_split_subscripts(target)[0])
        for node in ast.walk(module)
        for target in _list_updated_items(node)
        if isinstance(node.value, ast.BinOp)  # type: ignore[attr-defined]
    }
    _Instrumenter(file, sites, updated_names).visit(module)
    return ast.fix_missing_locations(module).body


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, file: str, sites: list[Site], updated_names: Collection[str]) -> None:
        self._file, self._sites, self._updated_names = file, sites, updated_names

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        step_name, items, call = _find_step_name(node), _list_updated_items(node), node.value
        self.generic_visit(node)
        node.targets = [self._track_write(target) if target in items else target for target in node.targets]
        if step_name is not None:
            count = 0
            if isinstance(call, ast.Call) and call is node.value:
                count = len(call.keywords) + sum(not isinstance(arg, ast.Starred) for arg in call.args)
                call.args = [
                    arg if isinstance(arg, ast.Starred) else _call("record_argument", arg)
                    for arg in call.args
                ]
                for keyword in call.keywords:
                    keyword.value = _call("record_argument", keyword.value)
            node.value = _call(
                "record_step", self._add_site(node, step_name), ast.Constant(count), node.value
            )
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        items = _list_updated_items(node)
        self.generic_visit(node)
        if items:
            node.target = self._track_write(items[0])
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        root, keys = _split_subscripts(node)
        root, keys = self.visit(root), [self.visit(key) for key in keys]
        if isinstance(node.ctx, ast.Load) and self._may_be_table(root):
            return ast.copy_location(
                _call("read_item", self._add_site(node, _get_name(root)), root, _pack(keys)), node
            )
        for key in keys[:-1]:
            root = ast.copy_location(ast.Subscript(root, key, ast.Load()), node)
        node.value, node.slice = root, keys[-1]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Attribute(owner, "get" | "setdefault" as method), [_, *_], []):
                root, keys = _split_subscripts(owner)
                if self._may_be_table(root) and not any(isinstance(arg, ast.Starred) for arg in node.args):
                    site, keys = self._add_site(node, _get_name(root)), [self.visit(key) for key in keys]
                    arguments = [
                        self.visit(root),
                        _pack(keys),
                        ast.Constant(method),
                        *map(self.visit, node.args),
                    ]
                    return ast.copy_location(_call("look_up_item", site, *arguments), node)
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.iter, ast.Call) and _get_name(node.iter.func) in ("range", "trange", "tqdm"):
            node.iter = _call("shorten_loop", node.iter)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.test, ast.Compare) and isinstance(node.test.ops[0], ast.Lt | ast.LtE):
            node.test = _call("shorten_while_loop", self._add_site(node, ""), node.test)
        return node

    def _may_be_table(self, root: ast.expr) -> bool:
        return (name := _get_name(root)) in self._updated_names or Q_NAME.fullmatch(name) is not None

    def _track_write(self, target: ast.Subscript) -> ast.Subscript:
        """`q[s][a]` becomes `track_write(site, q)[s, a]`, which also works in an augmented assignment."""
        root, keys = _split_subscripts(target)
        tracked = _call("track_write", self._add_site(target, _get_name(root)), root)
        return ast.copy_location(ast.Subscript(tracked, _pack(keys), ast.Store()), target)

    def _add_site(self, node: ast.stmt | ast.expr, name: str) -> ast.Constant:
        self._sites.append(Site(self._file, node.lineno, name))
        return ast.Constant(len(self._sites) - 1)


def _list_updated_items(node: ast.AST) -> list[ast.Subscript]:
    """Return the items to which a statement assigns, unless it only initializes them."""
    match node:
        case ast.AugAssign(ast.Subscript() as target):
            return [target]
        case ast.Assign(_, ast.Call(function)) if INITIALIZER.fullmatch(_get_name(function)):
            return []
        case ast.Assign(targets, ast.BinOp() | ast.Name() | ast.Call() | ast.IfExp()):
            return [target for target in targets if isinstance(target, ast.Subscript)]
    return []


def _find_step_name(node: ast.Assign) -> str | None:
    """Return a name if `node` calls what may be the environment, or otherwise obtains a reward."""
    target = node.targets[0]
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    reward_names = [name for name in map(_get_name, parts) if REWARD_NAME.fullmatch(name)]
    root = _split_subscripts(node.value)[0]
    source = ast.unparse(root.func if isinstance(root, ast.Call) else root)
    if MODEL_ACCESS.search(source) or isinstance(node.value, ast.Constant):
        return None
    if isinstance(node.value, ast.Call) and (
        reward_names or STEP_FUNCTION.search(_get_name(node.value.func))
    ):
        return source
    return reward_names[0] if reward_names and len(parts) == 1 else None


def _split_subscripts(node: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    keys: list[ast.expr] = []
    while isinstance(node, ast.Subscript):
        keys.insert(0, node.slice)
        node = node.value
    return node, keys


def _get_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _call(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(
        ast.Attribute(ast.Name(RECORDER_NAME, ast.Load()), method, ast.Load()), list(arguments), []
    )


def _pack(keys: list[ast.expr]) -> ast.Tuple:
    """Return the keys as a tuple. Slice syntax is valid only in a subscript, so such a key gets one of its own."""
    identity = ast.Attribute(ast.Name(RECORDER_NAME, ast.Load()), "keys", ast.Load())
    return ast.Tuple(
        [
            ast.Subscript(identity, key, ast.Load())
            if any(isinstance(node, ast.Slice | ast.Starred) for node in ast.walk(key))
            else key
            for key in keys
        ],
        ast.Load(),
    )
