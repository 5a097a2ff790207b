"""Calls of Python from compiled code, such as a print, which happen on every run and in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kerasish.core.context import context
from kerasish.core.dtypes import BOOL
from kerasish.core.graph import Graph, Node
from kerasish.core.primitive import Primitive
from kerasish.core.primitives.control import Control
from kerasish.core.shapes import Spec
from kerasish.core.tensor import Tensor

_NO_RESULT = Spec((), BOOL)


@dataclass(frozen=True)
class HostCall(Primitive):
    """`function(*arrays)`, whose result has `spec`; `None` stands for a true bool.

    Traces are compared, so `function` should equal the one that a second trace would make.
    """

    function: Callable[..., Any]
    spec: Spec = _NO_RESULT
    has_effect: bool = True

    def __post_init__(self) -> None:
        vars(self)["acts"] = self.has_effect

    def infer(self, *operands: Spec) -> Spec:
        return self.spec

    def compute(self, *operands: np.ndarray) -> np.ndarray:
        # The operands lie in memory that the next run reuses.
        result = self.function(*map(np.array, operands))
        return np.array(True if result is None else result, self.spec.dtype.numpy)

    def __call__(self, *operands: Tensor) -> Tensor:
        if self.must_record() or any(x.node for x in operands):
            return super().__call__(*operands)
        # The function may apply primitives itself, which NumPy rules cannot do.
        return Tensor(self.compute(*[x.concrete() for x in operands]))

    def must_record(self) -> bool:
        return context.trace is not None and not context.trace.is_eager

    def specialized(self, sizes: Any) -> Self:
        return self


def quiet(primitive: Any) -> Any:
    """`primitive` for a second run of the same step: it calls Python only for a needed result."""
    if not primitive.acts:
        return primitive
    if isinstance(primitive, Control):
        bodies: Any = {name: quiet_graph(graph) for name, graph in primitive.graphs.items()}
        return replace(primitive, **bodies)
    return replace(primitive, has_effect=False)


def quiet_graph(graph: Graph) -> Graph:
    """`graph` with every primitive `quiet`."""
    if not any(node.primitive.acts for node in graph.effects):
        return graph
    return graph.rebuild(lambda node, inputs: Node(quiet(node.primitive), inputs, node.spec))
