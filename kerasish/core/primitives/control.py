"""Loops and branches, whose bodies are closed graphs without state.

They have several results, so their node has a dummy spec and is read only through `Result` nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from kerasish.core import tracing
from kerasish.core.context import context
from kerasish.core.dtypes import BOOL
from kerasish.core.errors import NotConcrete
from kerasish.core.graph import Graph, Node, evaluate, inline, substituted
from kerasish.core.primitive import Gradients, Primitive, accelerator
from kerasish.core.shapes import Size, Spec, Symbolic, can_match, is_static, substitute
from kerasish.core.tensor import Tensor


def specs_of(nodes: Sequence[Node]) -> tuple[Spec, ...]:
    """The spec of each node."""
    return tuple([node.spec for node in nodes])


def fits(a: Spec, b: Spec) -> bool:
    """False if two specs surely differ."""
    return a.dtype is b.dtype and len(a.dims) == len(b.dims) and all(map(can_match, a.dims, b.dims))


def _expect(found: Sequence[Spec], expected: Sequence[Spec], what: str) -> None:
    if len(found) != len(expected) or not all(map(fits, found, expected)):
        received, wanted = ([f"{s.dtype}{list(s.dims)}" for s in x] for x in (found, expected))
        raise ValueError(f"{what} are {received}, but expected {wanted}.")


@dataclass(frozen=True)
class Result(Primitive):
    """One of the results of a node that has several."""

    index: int
    spec: Spec

    def infer(self, source: Spec) -> Spec:
        return self.spec

    def specialized(self, sizes: Mapping[Symbolic, Size]) -> Self:
        return replace(self, spec=Spec(substitute(self.spec.dims, sizes), self.spec.dtype))

    def __call__(self, *operands: Any) -> Tensor:
        return operands[0][self.index]

    def run(self, results: Sequence[np.ndarray]) -> np.ndarray:
        return results[self.index]


@dataclass(frozen=True, eq=False)
class Control(Primitive):
    """A primitive with bodies. Calling it gives a list of tensors, and so does its NumPy rule.

    That rule is named `run`, so that nothing takes it for a `compute`, which gives one array.
    """

    run: ClassVar[Callable[..., list[np.ndarray]]]

    def __post_init__(self) -> None:
        vars(self)["has_effect"] = any(graph.effects for graph in self.graphs.values())
        vars(self)["acts"] = any(n.primitive.acts for g in self.graphs.values() for n in g.effects)

    @cached_property
    def results(self) -> tuple[Spec, ...]:
        raise NotImplementedError

    @cached_property
    def graphs(self) -> dict[str, Graph]:
        """The bodies, by the names of their fields."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Graph)}

    @cached_property
    def _fingerprint(self) -> tuple[Any, ...]:
        values = [getattr(self, field.name) for field in fields(self)]
        return tuple([x.fingerprint() if isinstance(x, Graph) else x for x in values])

    def __eq__(self, other: Any) -> bool:
        return self is other or (
            type(other) is type(self) and self._fingerprint == other._fingerprint
        )

    def __hash__(self) -> int:
        return hash((self.results, *[len(graph.nodes) for graph in self.graphs.values()]))

    def __repr__(self) -> str:
        bodies = [
            f"\n{name}:\n{graph}".replace("\n", "\n    ") for name, graph in self.graphs.items()
        ]
        return f"{type(self).__name__}{{{''.join(bodies)}\n}}"

    def inner(self) -> list[Primitive]:
        """The primitives in the bodies, at any depth."""
        found = [node.primitive for graph in self.graphs.values() for node in graph.nodes]
        return found + [x for outer in found if isinstance(outer, Control) for x in outer.inner()]

    def specialized(self, sizes: Mapping[Symbolic, Size]) -> Self:
        if not sizes:
            return self
        values = [getattr(self, field.name) for field in fields(self)]
        return type(self)(
            *[(substituted if isinstance(x, Graph) else substitute)(x, sizes) for x in values]
        )

    def must_record(self) -> bool:
        return any(n.primitive.must_record() for g in self.graphs.values() for n in g.nodes)

    def __call__(self, *operands: Tensor) -> Any:
        if all(x.node is None for x in operands) and not self.must_record():
            return self.apply_now(operands)
        node = tracing.record(self, operands)
        outs = [Tensor.of(Node(Result(*result), [node])) for result in enumerate(self.results)]
        return self._taped(operands, outs)

    def apply_now(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """The results for operands that have values."""
        raise NotImplementedError

    def _taped(self, operands: Sequence[Tensor], outs: list[Tensor]) -> list[Tensor]:
        for tape in context.tapes:
            tape.record(self, tuple(operands), tuple(outs))
        return outs

    def backward(
        self, needed: Sequence[bool], grads: Gradients, outs: Sequence[Tensor], *operands: Tensor
    ) -> Gradients:
        from kerasish.core import control_gradients  # It is written in these primitives.

        return control_gradients.backward(self, needed, grads, operands)


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Control):
    """Runs `body` `length` times, from the last row to the first if `reverse`.

    The operands are the first `carries`, the `sequences` (time first), and the captured values;
    the body's arguments are those, with one row of each sequence. Its outputs are the next
    carries and then the step's own. The results are the last carries and the stacked outputs,
    whose row `t` belongs to row `t` of the sequences.
    """

    body: Graph
    length: Size
    carries: int
    sequences: int
    reverse: bool = False

    def split(self, items: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """The carries, sequences and captured values among the operands or the arguments."""
        every, end = list(items), self.carries + self.sequences
        return every[: self.carries], every[self.carries : end], every[end:]

    def stacked(self, spec: Spec) -> Spec:
        """The spec of one such value for each step."""
        return Spec((self.length, *spec.dims), spec.dtype)

    @cached_property
    def results(self) -> tuple[Spec, ...]:
        outputs = specs_of(self.body.outputs[self.carries :])
        return (*specs_of(self.body.arguments[: self.carries]), *map(self.stacked, outputs))

    def infer(self, *operands: Spec) -> Spec:
        carries, rows, captured = self.split(specs_of(self.body.arguments))
        _expect(operands, [*carries, *map(self.stacked, rows), *captured], "The loop's inputs")
        _expect(specs_of(self.body.outputs[: self.carries]), carries, "The loop's next values")
        return Spec((), BOOL)

    def must_record(self) -> bool:
        return not is_static((self.length,)) or super().must_record()

    def run(self, *operands: np.ndarray) -> list[np.ndarray]:
        carries, sequences, captured = self.split(operands)
        stacks = [np.empty(dims, dtype.numpy) for dims, dtype in self.results[self.carries :]]
        for step in range(self.length)[:: -1 if self.reverse else 1]:
            values = evaluate(self.body, [*carries, *[x[step, ...] for x in sequences], *captured])
            carries = values[: self.carries]
            for stack, value in zip(stacks, values[self.carries :], strict=False):
                stack[step] = value
        return carries + stacks

    def apply_now(self, operands: Sequence[Tensor]) -> list[Tensor]:
        arrays = [x.concrete() for x in operands]
        results = accelerator().run_one(self, arrays)
        return self._taped(operands, [Tensor(array) for array in results])


@dataclass(frozen=True, eq=False, repr=False)
class Cond(Control):
    """Runs one of two graphs, for the operands `predicate, *captured`. Both take `captured`."""

    if_true: Graph
    if_false: Graph

    @cached_property
    def results(self) -> tuple[Spec, ...]:
        return specs_of(self.if_true.outputs)

    def infer(self, *operands: Spec) -> Spec:
        _expect(operands, [Spec((), BOOL), *specs_of(self.if_true.arguments)], "The inputs")
        _expect(specs_of(self.if_false.outputs), self.results, "The second branch's results")
        return Spec((), BOOL)

    def run(self, predicate: np.ndarray, *captured: np.ndarray) -> list[np.ndarray]:
        return evaluate(self.if_true if predicate else self.if_false, captured)[: len(self.results)]

    def apply_now(self, operands: Sequence[Tensor]) -> list[Tensor]:
        return inline(self.if_true if operands[0] else self.if_false, operands[1:])


@dataclass(frozen=True, eq=False, repr=False)
class While(Control):
    """Replaces the `carries` by the outputs of `body` while `condition` gives a true scalar.

    The operands, and the arguments of both graphs, are `*carries, *captured`.
    """

    condition: Graph
    body: Graph
    carries: int

    @cached_property
    def results(self) -> tuple[Spec, ...]:
        return specs_of(self.body.arguments[: self.carries])

    def infer(self, *operands: Spec) -> Spec:
        _expect(operands, specs_of(self.body.arguments), "The loop's inputs")
        _expect(specs_of(self.body.outputs), self.results, "The loop's next values")
        return Spec((), BOOL)

    def run(self, *operands: np.ndarray) -> list[np.ndarray]:
        values = list(operands)
        while evaluate(self.condition, values)[0]:
            values[: self.carries] = evaluate(self.body, values)[: self.carries]
        return values[: self.carries]

    def apply_now(self, operands: Sequence[Tensor]) -> list[Tensor]:
        values = list(operands)
        while inline(self.condition, values)[0]:
            values[: self.carries] = inline(self.body, values)
        return values[: self.carries]

    def backward(self, *arguments: Any) -> Gradients:
        raise self.no_gradient()

    @staticmethod
    def no_gradient() -> NotConcrete:
        """The error that makes Python run the loop, where the tape sees each step."""
        return NotConcrete(
            "The gradient of a compiled `while_loop` needs a limit on its steps. Pass an integer "
            "as `maximum_iterations`, or use `scan`."
        )
