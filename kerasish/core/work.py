"""How much arithmetic a graph holds."""

import math
from collections.abc import Iterator

from kerasish.core.graph import Graph, Node
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.control import Control
from kerasish.core.primitives.convolution import Convolve


def operations(graph: Graph, repeats: int = 1) -> Iterator[tuple[Node, int]]:
    """Each product and convolution, with its multiplications and additions as plainly written."""
    for node in graph.nodes:
        rule, specs = node.primitive, [x.spec for x in node.inputs]
        if isinstance(rule, Contract):
            yield node, 2 * repeats * math.prod(rule.sizes(*specs).values())
        elif isinstance(rule, Convolve):
            shapes = rule.shapes(*[spec.dims for spec in specs])
            yield node, 2 * repeats * math.prod(shapes["output"] + shapes["kernel"][:-1])
        elif isinstance(rule, Control):
            for body in rule.graphs.values():
                yield from operations(body, repeats * getattr(rule, "length", 1))
