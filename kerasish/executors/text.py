"""Runs a graph that holds strings: those nodes on NumPy, and all that follows on an executor."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from kerasish.core.context import recording_into
from kerasish.core.graph import (
    Argument,
    Constant,
    Graph,
    Node,
    ancestors,
    depending_on,
    evaluate,
    specialize,
)
from kerasish.core.primitives.checks import Check
from kerasish.core.primitives.elementwise import Cast, Elementwise
from kerasish.core.primitives.views import Reshape
from kerasish.core.shapes import Dims, is_static
from kerasish.core.variable import Variable
from kerasish.executors.base import Executable
from kerasish.executors.reference import ReferenceExecutable

Compiler = Callable[[Graph], Executable]

# The prefix runs on at most this many rows, or bytes of results, at a time.
_ROWS, _BYTES = 2048, 1 << 23
_KEPT_BYTES = 1 << 28
# Texts of free length give batches of hundreds of widths, and a plan costs tens of steps.
_KEPT_PLANS = 1024


def _needs_numpy(node: Node) -> bool:
    return Graph(node.inputs, (node,)).needs_numpy


def _starting_at(starts: tuple[Node, ...], graph: Graph) -> Graph:
    """What follows `starts` in `graph`, with its state and updates."""
    graph = replace(graph, arguments=starts)
    new = {node: Node(Argument(node.spec)) for node in graph.inputs}
    for node in graph.nodes:
        new[node] = Node(node.primitive, [new[x] for x in node.inputs], node.spec)
        new[node].label = node.label
    groups = starts, graph.outputs, graph.state, graph.effects
    arguments, outputs, state, effects = (tuple(map(new.__getitem__, group)) for group in groups)
    updates = {new[old]: new[value] for old, value in graph.updates.items()}
    return Graph(arguments, outputs, state, updates, effects)


def compile_around_text(graph: Graph, compile: Compiler) -> Executable:
    """`graph` with its numeric rest compiled, if its text comes first and leaves as numbers."""
    prefix = set(ancestors(filter(_needs_numpy, graph.nodes)))
    if (
        any(node.spec.dtype.kind in "cs" for node in (*graph.outputs, *graph.state))
        or not prefix.isdisjoint(graph.state)
        # A print must keep its place among the other effects, and a loop's results are no arrays.
        or any(
            node.primitive.acts or not hasattr(node.primitive, "compute")
            for node in prefix - {*graph.inputs}
        )
    ):
        return ReferenceExecutable(graph)
    with recording_into(None):
        return TextExecutable(graph, prefix, compile)


class TextExecutable(Executable):
    """Evaluates the nodes of `prefix`, and passes what the others read of them to `compile`'s."""

    def __init__(self, graph: Graph, prefix: set[Node], compile: Compiler) -> None:
        super().__init__(graph)
        effects = [node for node in graph.effects if node not in prefix]
        known = {node for node in prefix if not isinstance(node.primitive, Constant)}
        known.update(graph.arguments)
        roots = [*graph.outputs, *graph.updates.values(), *effects]
        read = {*roots, *[x for node in ancestors(roots, known) for x in node.inputs]}
        passed = tuple(sorted(known & read, key=lambda node: node.order))
        checks = tuple(node for node in graph.effects if node in prefix)
        self._prefix = Graph(graph.arguments, passed, effects=checks)
        self._rest = _starting_at(passed, replace(graph, effects=tuple(effects)))
        self._compile = compile
        self._is_static = all(is_static(node.spec.dims) for node in passed)
        self._for_shapes = lru_cache(_KEPT_PLANS)(self._compiled)

    def _compiled(self, shapes: tuple[Dims, ...]) -> Executable:
        with recording_into(None):
            if self._is_static:
                return self._compile(self._rest)
            # Each length of text needs a plan, which work without weights would not repay.
            rest = specialize(self._rest, shapes)
            return self._compile(rest) if rest.state else ReferenceExecutable(rest)

    def run(
        self, arguments: Sequence[np.ndarray], variables: Sequence[Variable]
    ) -> list[np.ndarray]:
        values = evaluate(self._prefix, arguments)[: len(self._prefix.outputs)]
        return self._for_shapes(tuple(x.shape for x in values)).run(values, variables)

    @cached_property
    def _any_rows(self) -> Graph | None:
        """The prefix for any number of rows, if it treats each by itself."""
        prefix = self._prefix
        batch, moving = prefix.arguments[0].spec.dims[:1], depending_on(prefix, prefix.arguments)

        def keeps_rows(node: Node) -> bool:
            if node.spec.dims[:1] != batch or node not in moving:
                return False
            if not (
                isinstance(node.primitive, (Cast, Check, Elementwise))
                or hasattr(node.primitive, "row")
            ):
                return isinstance(node.primitive, (Argument, Reshape))
            rank = len(node.spec.dims) - len(getattr(node.primitive, "row", ()))
            return all(len(x.spec.dims) == (rank if x in moving else 0) for x in node.inputs)

        def make(node: Node, inputs: tuple[Node, ...]) -> Node:
            is_reshape = node in moving and isinstance(node.primitive, Reshape)
            primitive = Reshape((-1, *node.spec.dims[1:])) if is_reshape else node.primitive
            return Node(primitive, inputs, node.spec)

        if not (
            self._is_static and prefix.outputs and all(map(keeps_rows, {*moving, *prefix.outputs}))
        ):
            return None
        with recording_into(None):
            return prefix.rebuild(make)

    def run_batches(
        self,
        tables: Sequence[np.ndarray],
        rows: range | np.ndarray,
        variables: Sequence[Variable],
        stack: bool,
        copies: dict[Any, Any] | None = None,
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        if (prefix := self._any_rows) is None:
            yield from super().run_batches(tables, rows, variables, stack)
            return
        specs, batch = [node.spec for node in prefix.outputs], prefix.arguments[0].spec.dims[0]
        rest = self._for_shapes(tuple(spec.dims for spec in specs))
        row_bytes = max(1, sum(spec.size * spec.dtype.size for spec in specs) // batch)

        def numbers(chosen: Any) -> list[np.ndarray] | None:
            try:
                values = evaluate(prefix, [table[chosen] for table in tables])
            except ValueError:  # It is raised again, once the batches before the bad one have run.
                return None
            return list(map(np.ascontiguousarray, values[: len(specs)]))

        # Later epochs need not read the text again.
        key, length = (self, *map(id, tables)), len(tables[0])
        is_worth_keeping = not stack and 2 * len(rows) > length and length * row_bytes < _KEPT_BYTES
        if copies is not None and is_worth_keeping and key not in copies:
            copies[key] = numbers(slice(None))
        if copies and copies.get(key):
            yield from rest.run_batches(copies[key], rows, variables, stack, copies)
            return
        step = batch * max(1, min(_ROWS, _BYTES // row_bytes) // batch)
        for start in range(0, len(rows), step):
            chosen = np.asarray(rows[start : start + step])
            if made := numbers(chosen):
                yield from rest.run_batches(made, range(len(chosen)), variables, stack)
            else:
                yield from super().run_batches(tables, chosen, variables, stack)
