"""The NumPy executor: slow, plain, and the judge of the others."""

from collections.abc import Sequence

import numpy as np

from kerasish.core.graph import evaluate
from kerasish.core.variable import Variable
from kerasish.executors.base import Executable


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
