"""Identities that make a graph smaller, and the one driver that applies them.

A rule takes a node and returns its replacement, or `None`. All of the rules here are exact.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from kerasish.core.context import context, recording_into
from kerasish.core.graph import Argument, Constant, Graph, Node
from kerasish.core.primitives.elementwise import Cast, Elementwise
from kerasish.core.primitives.reductions import Reduce, neutral
from kerasish.core.primitives.views import Broadcast, Concatenate, Reshape, SizeValue, Transpose
from kerasish.core.shapes import Spec, broadcast_dims
from kerasish.core.tracing import Trace

Rule = Callable[[Node], Node | None]

# Larger results are cheaper to compute again, inside a fused kernel, than to keep.
_LARGEST_FOLDED = 256


class Rules:
    """A set of rules, each registered for some classes of primitive."""

    def __init__(self, *inherited: "Rules") -> None:
        self._entries: list[tuple[tuple[type, ...], Rule]]
        self._entries = [entry for rules in inherited for entry in rules._entries]
        self._by_class: dict[type, list[Rule]] = defaultdict(list)

    def __call__(self, *classes: type) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self._entries.append((classes, rule))
            return rule

        return register

    def matching(self, cls: type) -> Iterable[Rule]:
        if cls not in self._by_class:
            self._by_class[cls] = [rule for kinds, rule in self._entries if issubclass(cls, kinds)]
        return self._by_class[cls]


rewrites = Rules()


def simplify(graph: Graph, rules: Rules = rewrites) -> Graph:
    """`graph` with `rules` applied until none matches, and equal nodes merged."""
    known: dict[Hashable, Node] = {}
    final: dict[Node, Node] = {}

    def make(old: Node, inputs: tuple[Node, ...]) -> Node:
        is_unique = isinstance(old.primitive, Argument) or old.primitive.acts
        key = old if is_unique else (old.primitive, inputs)
        if (node := known.get(key)) is None:
            node = Node(old.primitive, inputs, old.spec)
            for rule in rules.matching(type(node.primitive)):
                if replacement := rule(node):
                    node = adopt(replacement)
                    break
            known[key] = final[node] = node
        return node

    def adopt(node: Node) -> Node:
        """Simplifies the few new nodes that a rule made."""
        if node not in final:
            final[node] = make(node, tuple(map(adopt, node.inputs)))
        return final[node]

    with recording_into(Trace()):  # Outside a trace, each node would look for its caller.
        return graph.rebuild(make)


def filled(spec: Spec, value: Any) -> Node:
    """A node whose elements all equal `value`."""
    return Node(Broadcast(spec.dims), [Node(Constant(np.array(value, spec.dtype.numpy)))])


def broadcast(node: Node, spec: Spec) -> Node:
    """`node` in the shape of `spec`."""
    return node if node.spec.dims == spec.dims else Node(Broadcast(spec.dims), [node])


@rewrites(object)
def fold_constants(node: Node) -> Node | None:
    """What is small and known already, or empty, is computed now."""
    primitive, spec = node.primitive, node.spec
    if isinstance(primitive, (Constant, Argument)) or primitive.has_effect:
        return None
    if 0 in spec.dims:
        return Node(Constant(np.zeros(spec.dims, spec.dtype.numpy)))
    if any(type(x.primitive) is not Constant for x in node.inputs) or not hasattr(
        primitive, "compute"
    ):
        return None
    # A constant that is repeated stays a scalar, which kernels keep in a register.
    limit = 1 if isinstance(primitive, Broadcast) else _LARGEST_FOLDED
    if spec.size > limit or not (node.inputs or isinstance(primitive, SizeValue)):
        return None
    result = context.quietly(primitive.compute, *[x.primitive.array for x in node.inputs])
    return Node(Constant(np.asarray(result)))


@rewrites(Reshape, Broadcast)
def merge_reshapes(node: Node) -> Node | None:
    """Of two reshapes, or two broadcasts, in a row only the last matters."""
    (x,) = node.inputs
    if x.spec.dims == node.spec.dims:
        return x
    if x.spec.size == node.spec.size and isinstance(node.primitive, Broadcast):
        return Node(Reshape(node.spec.dims), [x])
    if type(x.primitive) is type(node.primitive):
        return Node(node.primitive, x.inputs)
    if isinstance(x.primitive, Broadcast) and x.inputs[0].spec.size == 1:
        return broadcast(Node(Reshape(()), x.inputs), node.spec)
    return None


@rewrites(Transpose)
def merge_transposes(node: Node) -> Node | None:
    """Two transposes in a row are one, and moving only axes of size 1 is a reshape."""
    match node:
        case Node(Transpose(outer), [Node(Transpose(inner), [x])]):
            return Node(Transpose(tuple(inner[axis] for axis in outer)), [x])
        case Node(Transpose(axes), [x]):
            moved = [axis for axis in axes if x.spec.dims[axis] != 1]
            return Node(Reshape(node.spec.dims), [x]) if moved == sorted(moved) else None
    return None


@rewrites(Elementwise, Cast)
def broadcast_last(node: Node) -> Node | None:
    """Work on repeated values is done once, before they are repeated."""
    small = [x.inputs[0] if isinstance(x.primitive, Broadcast) else x for x in node.inputs]
    if small == list(node.inputs):
        return None
    spec = Spec(broadcast_dims(*[x.spec.dims for x in small]), node.spec.dtype)
    return broadcast(Node(node.primitive, small, spec), node.spec)


def _is_one(node: Node) -> bool:
    return type(node.primitive) is Constant and node.spec.size == 1 and node.primitive.array == 1


@rewrites(Elementwise)
def drop_identities(node: Node) -> Node | None:
    """What only mattered to the tape, a factor of 1, and a choice that is already made."""
    match node:
        case Node(Elementwise("identity" | "stop_gradient"), [x]):
            return x
        case Node(Elementwise("multiply" | "divide"), [x, y]) if _is_one(y):
            return broadcast(x, node.spec)
        case Node(Elementwise("multiply"), [x, y]) if _is_one(x):
            return broadcast(y, node.spec)
        case Node(Elementwise("negative"), [Node(Elementwise("negative"), [x])]):
            return x
        case Node(Elementwise("where"), [Node(Constant(condition)), x, y]) if condition.size == 1:
            return broadcast(x if condition else y, node.spec)
    return None


@rewrites(Reduce)
def drop_trivial_reduction(node: Node) -> Node | None:
    """Folding one element gives that element, and folding none gives the neutral value."""
    (x,) = node.inputs
    if x.spec.size == 0:
        return filled(node.spec, neutral(node.primitive.combine, node.spec.dtype))
    return x if x.spec.dims == node.spec.dims else None


@rewrites(Concatenate)
def drop_empty_parts(node: Node) -> Node | None:
    """Empty parts add nothing, and a single part is the result."""
    parts = [x for x in node.inputs if x.spec.size]
    if len(parts) == 1:
        return parts[0]
    return Node(node.primitive, parts) if 0 < len(parts) < len(node.inputs) else None
