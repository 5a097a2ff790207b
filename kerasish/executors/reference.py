"""The NumPy executor: slow, plain, and the judge of the others."""

from collections.abc import Sequence

import numpy as np

from kerasish.core.graph import Graph
from kerasish.core.variable import Variable
from kerasish.executors.base import Executable


def evaluate(graph: Graph, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The values of `graph.roots` for the values of `graph.inputs`."""
    values = dict(zip(graph.inputs, inputs, strict=True))
    last_reader = {operand: node for node in graph.nodes for operand in node.inputs}
    roots = set(graph.roots)
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            values[node] = np.asarray(node.primitive.compute(*[values[x] for x in node.inputs]))
            for operand in set(node.inputs) - roots:
                if last_reader[operand] is node:
                    del values[operand]
    return [values[node] for node in graph.roots]


class ReferenceExecutable(Executable):
    """Runs each primitive's NumPy rule in turn."""

    def run(
        self, arguments: Sequence[np.ndarray], variables: Sequence[Variable]
    ) -> list[np.ndarray]:
        graph = self.graph
        # NumPy rules return views, and no result may share memory with the caller's arrays.
        inputs = [np.array(argument) for argument in arguments]
        results = evaluate(graph, inputs + [variable.concrete() for variable in variables])
        owners = dict(zip(graph.state, variables, strict=True))
        for old, new in zip(graph.updates, results[len(graph.outputs) :], strict=False):
            owners[old].store(new)
        # Nor with a variable or a constant, since the caller may write to it.
        return [np.array(result) for result in results[: len(graph.outputs)]]
