"""Native kernels for heavy eager primitives, which so give the same bits as compiled code."""

from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from kerasish.core.context import recording_into
from kerasish.core.dtypes import FROM_NUMPY
from kerasish.core.graph import Argument, Graph, Node
from kerasish.core.primitive import Primitive
from kerasish.core.primitives.control import Control, Result
from kerasish.core.settings import settings
from kerasish.core.shapes import Spec
from kerasish.executors.base import Executable
from kerasish.jit.choice import compile_graph

_shape_and_dtype = attrgetter("shape", "dtype")


@lru_cache(maxsize=1024)
def _executable(executor: str, primitive: Primitive, *operands: tuple[Any, Any]) -> Executable:
    with recording_into(None):
        specs = [Spec(shape, FROM_NUMPY[dtype]) for shape, dtype in operands]
        arguments = tuple(Node(Argument(spec)) for spec in specs)
        node = Node(primitive, arguments)
        outputs: tuple[Node, ...] = (node,)
        if isinstance(primitive, Control):
            outputs = tuple(Node(Result(*pair), [node]) for pair in enumerate(primitive.results))
        return compile_graph(Graph(arguments, outputs, effects=(node,) * primitive.has_effect))


def accelerate(primitive: Primitive, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """The results of `primitive`, run as a graph of one node."""
    operands = map(_shape_and_dtype, arrays)
    return _executable(settings.executor, primitive, *operands).run(arrays, ())
