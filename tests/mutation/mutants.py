"""The mutants of a module: those of Cosmic Ray's operators, and of two more that suit pseudocode."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import attrs
import parso
from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes
from cosmic_ray.operators.operator import Operator
from parso.tree import NodeOrLeaf

Span = tuple[tuple[int, int], tuple[int, int]]


class DeleteStatement(Operator):
    """Leaves out an assignment, a call or a `raise` of a function."""

    def mutation_positions(self, node: NodeOrLeaf) -> Iterator[Span]:
        whole = node.parent is not None and node.parent.type == "simple_stmt"
        if (
            whole
            and node.type in ("expr_stmt", "atom_expr", "raise_stmt")
            and node.search_ancestor("funcdef")
        ):
            yield node.start_pos, node.end_pos

    def mutate(self, node: NodeOrLeaf, index: int) -> NodeOrLeaf:
        return parso.python.tree.Keyword("pass", node.start_pos, node.get_first_leaf().prefix)

    @classmethod
    def examples(cls) -> tuple[()]:
        return ()


class ConfuseWord(Operator):
    """Writes a word that is easily mistaken for the right one."""

    PAIRS = (("min", "max"), ("any", "all"), ("alpha", "gamma"), ("state", "next_state"), ("+=", "-="))
    WORDS = (
        dict(PAIRS) | {b: a for a, b in PAIRS} | {"abs": "", "sqrt": "fabs", "*=": "/=", "simulated": "real"}
    )

    def mutation_positions(self, node: NodeOrLeaf) -> Iterator[Span]:
        if node.type not in ("name", "operator") or node.value not in self.WORDS:
            return
        function = node.search_ancestor("funcdef")
        if function is None or (node.type == "name" and node.is_definition()):
            return
        # A name that nothing defines would only crash.
        other, dotted = self.WORDS[node.value], node.get_previous_leaf() == "."
        known = other not in ("alpha", "gamma", "state", "next_state", "real", "fabs")
        if known or dotted or re.search(rf"(?<![.\w]){other}\b", function.get_code()):
            yield node.start_pos, node.end_pos

    def mutate(self, node: NodeOrLeaf, index: int) -> NodeOrLeaf:
        node.value = self.WORDS[node.value]
        return node

    @classmethod
    def examples(cls) -> tuple[()]:
        return ()


@attrs.frozen
class Mutant:
    path: str
    key: str
    """Stays the same while other lines of the file are edited."""
    node: NodeOrLeaf
    operator: Operator
    index: int

    @property
    def line(self) -> int:
        return self.node.start_pos[0]

    @property
    def function(self) -> NodeOrLeaf | None:
        """The outermost function whose body holds the mutant. None if it runs on import."""
        bodies = [node.parent for node in _lineage(self.node) if node.type == "suite"]
        return next((owner for owner in reversed(bodies) if owner.type == "funcdef"), None)

    @property
    def lines(self) -> range:
        """The lines of which a test must run one to meet the mutant."""
        node = self.node.search_ancestor("simple_stmt") or self.node
        if node.type in ("operator", "keyword", "number", "name"):
            node = node.parent
        return range(node.start_pos[0], node.end_pos[0] + (node.type != "simple_stmt"))

    def apply(self) -> str:
        """The mutated source. This spoils the syntax tree, so call it in a forked process."""
        root, siblings = self.node.get_root_node(), self.node.parent.children
        place = next(place for place, node in enumerate(siblings) if node is self.node)
        mutated = self.operator.mutate(self.node, self.index)
        siblings[place : place + 1] = [] if mutated is None else [mutated]
        return root.get_code()


def mutants_of(path: str, skip: str | None) -> Iterator[Mutant]:
    source = Path(path).read_text(encoding="utf-8")
    lines, repeats = source.splitlines(), Counter[str]()
    nodes = [node for node in ast_nodes(parso.parse(source)) if not _only_for_types(node)]
    for kind in (*map(plugins.get_operator, plugins.operator_names()), DeleteStatement, ConfuseWord):
        if kind.arguments() or (skip and re.search(skip, kind.__name__)):
            continue
        operator = kind()
        for node in nodes:
            for index, ((line, column), _) in enumerate(operator.mutation_positions(node)):
                name = f"{path} {kind.__name__} {lines[line - 1]} {column} {index}"
                repeats[name] += 1
                key = hashlib.sha256(f"{name} {repeats[name]}".encode()).hexdigest()[:12]
                yield Mutant(path, key, node, operator, index)


def _lineage(node: NodeOrLeaf) -> Iterator[NodeOrLeaf]:
    while node.parent is not None:
        yield node
        node = node.parent


def _only_for_types(node: NodeOrLeaf) -> bool:
    for part in _lineage(node):
        owner = part.parent
        if owner.type == "funcdef" and part is owner.annotation:
            return True
        if owner.type in ("tfpdef", "annassign") and part.get_previous_sibling() == ":":
            return True
        if owner.type == "if_stmt" and owner.children[1].get_code().strip() == "TYPE_CHECKING":
            return any(part is guarded for guarded in owner.children[:4])
    return False
