"""Native kernels for heavy eager primitives, which so give the same bits as compiled code."""

from functools import lru_cache
from typing import Any

import numpy as np

from kerasish.core.context import recording_into
from kerasish.core.dtypes import FROM_NUMPY
from kerasish.core.graph import Argument, Graph, Node
from kerasish.core.primitive import Primitive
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


Primitive.accelerator = accelerate
