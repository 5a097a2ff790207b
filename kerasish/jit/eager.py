"""Native kernels for heavy eager primitives, which so give the same bits as compiled code."""

from functools import lru_cache
from typing import Any

import numpy as np

from kerasish.core.context import recording_into
from kerasish.core.dtypes import FROM_NUMPY
from kerasish.core.graph import Argument, Graph, Node
from kerasish.core.primitive import Primitive
from kerasish.core.primitives.control import Result, Scan
from kerasish.core.settings import settings
from kerasish.core.shapes import Spec
from kerasish.executors.base import Executable
from kerasish.jit.choice import compile_graph


@lru_cache(maxsize=1024)
def _executable(executor: str, primitive: Primitive, dtype: np.dtype, *shapes: Any) -> Executable:
    with recording_into(None):
        arguments = tuple(Node(Argument(Spec(shape, FROM_NUMPY[dtype]))) for shape in shapes)
        return compile_graph(Graph(arguments, (Node(primitive, arguments),)))


def accelerate(primitive: Primitive, arrays: list[np.ndarray]) -> np.ndarray:
    """`primitive` as a graph of one node, for operands of one dtype."""
    shapes = [array.shape for array in arrays]
    return _executable(settings.executor, primitive, arrays[0].dtype, *shapes).run(arrays, ())[0]


@lru_cache(maxsize=128)
def _loop(executor: str, scan: Scan, *specs: Spec) -> Executable:
    with recording_into(None):
        arguments = tuple(Node(Argument(spec)) for spec in specs)
        node = Node(scan, arguments)
        outputs = tuple(Node(Result(*result), [node]) for result in enumerate(scan.results))
        return compile_graph(Graph(arguments, outputs, effects=(node,) * scan.has_effect))


def run_scan(scan: Scan, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """`scan` as a graph of one node."""
    specs = [Spec(array.shape, FROM_NUMPY[array.dtype]) for array in arrays]
    return _loop(settings.executor, scan, *specs).run(arrays, ())


Primitive.accelerator = accelerate
Scan.native = run_scan
