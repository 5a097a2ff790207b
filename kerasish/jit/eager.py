"""Native kernels for heavy eager primitives, which so give the same bits as compiled code."""

from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from kerasish.core import devices
from kerasish.core.context import recording_into
from kerasish.core.devices import Place
from kerasish.core.dtypes import FROM_NUMPY
from kerasish.core.graph import Argument, Graph, Node
from kerasish.core.primitive import Primitive
from kerasish.core.primitives.control import Control, Result
from kerasish.core.shapes import Spec
from kerasish.core.work import operations
from kerasish.executors.base import Executable
from kerasish.jit.choice import compile_graph

# Eager tensors are in host memory, so less arithmetic than this does not pay for the trip.
_SMALLEST_ON_GPU = 10**8
_shape_and_dtype = attrgetter("shape", "dtype")


@lru_cache(maxsize=1024)
def _executable(place: Place, primitive: Primitive, *operands: tuple[Any, Any]) -> Executable:
    with recording_into(None):
        specs = [Spec(shape, FROM_NUMPY[dtype]) for shape, dtype in operands]
        arguments = tuple(Node(Argument(spec)) for spec in specs)
        node = Node(primitive, arguments)
        outputs: tuple[Node, ...] = (node,)
        if isinstance(primitive, Control):
            outputs = tuple(Node(Result(*pair), [node]) for pair in enumerate(primitive.results))
        graph = Graph(arguments, outputs, effects=(node,) * primitive.has_effect)
        is_one_gpu = len(place.devices) == 1 and place.devices[0].startswith("gpu")
        is_worth_it = is_one_gpu and sum(n for _, n in operations(graph)) >= _SMALLEST_ON_GPU
        return compile_graph(graph, place if is_worth_it else devices.host())


def accelerate(primitive: Primitive, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """The results of `primitive`, run as a graph of one node."""
    operands = map(_shape_and_dtype, arrays)
    return _executable(devices.current(), primitive, *operands).run(arrays, ())
