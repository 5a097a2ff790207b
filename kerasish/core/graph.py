"""Graphs of primitives: what a trace produces and an executor runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from operator import attrgetter
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core.context import context
from kerasish.core.dtypes import FROM_NUMPY
from kerasish.core.primitive import Primitive, as_array
from kerasish.core.shapes import (
    Dims,
    Size,
    Spec,
    Symbolic,
    bind,
    can_match,
    check_sizes,
    substitute,
)
from kerasish.core.tensor import Tensor

_order = count()


class Node:
    """One application of a primitive. `order` rises with creation, so it sorts any graph."""

    __slots__ = ("inputs", "label", "order", "origin", "primitive", "spec", "trace")
    __match_args__ = ("primitive", "inputs")

    def __init__(self, primitive: Any, inputs: Sequence[Node] = (), spec: Spec | None = None):
        self.primitive = primitive
        self.inputs = tuple(inputs)
        self.spec: Spec = spec or primitive.infer(*[node.spec for node in inputs])
        self.order = next(_order)
        self.trace = context.trace and context.trace.status
        self.label = context.label or (context.labeller() if context.labeller else None)
        # In a Functional model, this is the same for all the nodes of one call of an op.
        self.origin = self.order

    def __repr__(self) -> str:
        inputs = ", ".join(f"%{node.order}" for node in self.inputs)
        return (
            f"%{self.order}: {self.spec.dtype}{list(self.spec.dims)} = {self.primitive}({inputs})"
        )


@dataclass(frozen=True)
class Argument(Primitive):
    """A value that is supplied when the graph runs."""

    spec: Spec

    def infer(self) -> Spec:
        return self.spec


def _contents(array: np.ndarray) -> Any:
    return tuple(array.flat) if array.dtype == object else array.tobytes()


class Constant(Primitive):
    """A value that is part of the graph. Constants are equal if their bytes are."""

    __match_args__ = ("array",)

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def infer(self) -> Spec:
        return Spec(self.array.shape, FROM_NUMPY[self.array.dtype])

    def compute(self) -> np.ndarray:
        return self.array

    def specialized(self, sizes: Any) -> Constant:
        return self

    def __hash__(self) -> int:
        return hash((self.array.shape, _contents(self.array.flat[:8])))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Constant)
            and self.infer() == other.infer()
            and _contents(self.array) == _contents(other.array)
        )

    def __repr__(self) -> str:
        return "Constant" if self.array.ndim else f"Constant({self.array})"


def ancestors(roots: Iterable[Node], stop: Iterable[Node] = ()) -> list[Node]:
    """`roots` and all that they depend on, short of `stop`, in an order that can be executed."""
    seen, found, pending = set(stop), [], list(roots)
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            found.append(node)
            pending.extend(node.inputs)
    return sorted(found, key=attrgetter("order"))


@dataclass(frozen=True, eq=False)
class Graph:
    """A function from `arguments` and `state` to `outputs`.

    A run first has its `effects`, in order, and then replaces each state in `updates`.
    """

    arguments: tuple[Node, ...]
    outputs: tuple[Node, ...]
    state: tuple[Node, ...] = ()
    updates: dict[Node, Node] = field(default_factory=dict)
    effects: tuple[Node, ...] = ()

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.arguments + self.state

    @property
    def roots(self) -> tuple[Node, ...]:
        return (*self.outputs, *self.updates.values(), *self.effects)

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node that a run computes, in order. The inputs are not among them."""
        return ancestors(self.roots, self.inputs)

    @cached_property
    def needs_numpy(self) -> bool:
        """Whether it, or a loop's or a branch's body, holds strings or complex numbers."""
        parameters = tree.flatten([list(vars(node.primitive).values()) for node in self.nodes])
        return any(node.spec.dtype.kind in "cs" for node in (*self.inputs, *self.nodes)) or any(
            body.needs_numpy for body in parameters if isinstance(body, Graph)
        )

    def count(self, kind: type[Primitive]) -> int:
        """How many nodes apply a primitive of this class."""
        return sum(isinstance(node.primitive, kind) for node in self.nodes)

    def fingerprint(self) -> tuple[Any, ...]:
        """A hashable value that is equal for graphs that were recorded alike."""
        nodes = (*self.inputs, *self.nodes)
        number = {node: position for position, node in enumerate(nodes)}.__getitem__
        groups = self.arguments, self.outputs, self.updates, self.updates.values(), self.effects
        return (
            *[(node.primitive, *map(number, node.inputs)) for node in nodes],
            *[tuple(map(number, group)) for group in groups],
        )

    def rebuild(self, make: Callable[[Node, tuple[Node, ...]], Node]) -> Graph:
        """A copy in which `make(node, new_inputs)` stands in for each node, inputs included."""
        new: dict[Node, Node] = {}
        outer = context.label
        try:
            for node in (*self.inputs, *self.nodes):
                context.label = node.label or outer
                new[node] = make(node, tuple([new[operand] for operand in node.inputs]))
        finally:
            context.label = outer
        return Graph(
            tuple(new[node] for node in self.arguments),
            tuple(new[node] for node in self.outputs),
            tuple(new[node] for node in self.state),
            {new[old]: new[value] for old, value in self.updates.items()},
            tuple(dict.fromkeys(new[n] for n in self.effects if new[n].primitive.has_effect)),
        )

    def __str__(self) -> str:
        return "\n".join(map(repr, (*self.inputs, *self.nodes)))


def depending_on(graph: Graph, starts: Iterable[Node]) -> set[Node]:
    """`starts` and the nodes of `graph` that depend on them."""
    found = set(starts)
    for node in graph.nodes:
        if not found.isdisjoint(node.inputs):
            found.add(node)
    return found


def cut(arguments: Sequence[Node], outputs: Sequence[Node], effects: Sequence[Node] = ()) -> Graph:
    """The part of a graph that follows any of its nodes, `arguments`, as a graph of its own."""
    new = {node: Node(Argument(node.spec)) for node in arguments}
    starts = tuple(new.values())
    for node in ancestors([*outputs, *effects], arguments):
        new[node] = Node(node.primitive, [new[x] for x in node.inputs], node.spec)
    checks = tuple(node for node in new.values() if node.primitive.has_effect)
    return Graph(starts, tuple(new[node] for node in outputs), effects=checks)


def specialize(graph: Graph, shapes: Sequence[Dims]) -> Graph:
    """`graph` for arguments of these shapes. Every shape rule is checked again."""
    sizes: dict[Symbolic, Size] = {}
    for argument, dims in zip(graph.arguments, shapes, strict=True):
        bind(argument.spec.dims, dims, sizes)
        if substitute(argument.spec.dims, sizes) != tuple(dims):
            raise ValueError(f"Received shape {tuple(dims)}, but expected {argument.spec.dims}.")
    return substituted(graph, sizes)


def substituted(graph: Graph, sizes: Mapping[Symbolic, Size]) -> Graph:
    """`graph` with the symbols in `sizes` replaced."""

    def make(node: Node, inputs: tuple[Node, ...]) -> Node:
        if isinstance(node.primitive, Argument):
            return Node(Argument(Spec(substitute(node.spec.dims, sizes), node.spec.dtype)))
        new = Node(node.primitive.specialized(sizes), inputs)
        check_sizes(new.spec.dims)
        # Later nodes, such as the count of a mean, were recorded with the size that was assumed.
        if not all(map(can_match, new.spec.dims, substitute(node.spec.dims, sizes))):
            raise ValueError(
                f"Shapes {[x.spec.dims for x in inputs]} were assumed to have equal sizes where "
                "they were unknown. To broadcast a size of 1, declare it as 1, not as None."
            )
        return new

    return graph.rebuild(make)


def evaluate(graph: Graph, inputs: Sequence[np.ndarray], under: Any = "ignore") -> list[np.ndarray]:
    """The values of `graph.roots` for the values of `graph.inputs`, by the NumPy rules.

    `under` is what NumPy does at an underflow.
    """
    values: dict[Node, Any] = dict(zip(graph.inputs, inputs, strict=True))
    last_reader = {operand: node for node in graph.nodes for operand in node.inputs}
    roots = set(graph.roots)
    with np.errstate(all="ignore", under=under):
        for node in graph.nodes:
            rule, operands = node.primitive, [values[x] for x in node.inputs]
            has_array = hasattr(rule, "compute")
            values[node] = as_array(rule.compute(*operands)) if has_array else rule.run(*operands)
            for operand in set(node.inputs) - roots:
                if last_reader[operand] is node:
                    del values[operand]
    return [values[node] for node in graph.roots]


def inline(graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The outputs of `graph`, by applying its primitives to `inputs` as any other code would."""
    values = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        values[node] = node.primitive(*[values[x] for x in node.inputs])
    return [values[node] for node in graph.outputs]
