"""What every executor offers for one graph."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from kerasish.core.errors import InvalidValue
from kerasish.core.graph import Graph, evaluate
from kerasish.core.primitives.host import quiet_graph
from kerasish.core.variable import Variable


class Executable:
    """A graph that is ready to run. `variables` are the graph's state, in its order."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(
        self, arguments: Sequence[np.ndarray], variables: Sequence[Variable]
    ) -> list[np.ndarray]:
        """One run: updates the variables and returns the outputs. Arguments are not changed."""
        raise NotImplementedError

    def run_batches(
        self,
        tables: Sequence[np.ndarray],
        rows: range | np.ndarray,
        variables: Sequence[Variable],
        stack: bool,
        copies: dict[Any, Any] | None = None,
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        """One run for each batch of `rows`, whose length is a multiple of the batch size.

        The arguments of a run are those rows of the C-contiguous `tables`. Every so often, and at
        the end, this yields the number of runs since the last time and their outputs: those of
        the last run, or with `stack` those of all of them, along a new first axis. A table may
        also be an object that makes an array when it is indexed. In `copies` an executor may keep
        its own copies of the tables; the caller empties it when they may have changed.
        """
        batch = self.graph.arguments[0].spec.dims[0]
        for start in range(0, len(rows), batch):
            chosen = np.asarray(rows[start : start + batch])
            outputs = self.run([table[chosen] for table in tables], variables)
            yield 1, [output[None] for output in outputs] if stack else outputs

    def explain(self, arguments: Sequence[np.ndarray], variables: Sequence[Variable]) -> NoReturn:
        """Raises a failed check's error. No variable has changed, so NumPy can find the culprit."""
        checks = replace(quiet_graph(self.graph), outputs=(), updates={})
        evaluate(checks, [*arguments, *[variable.concrete() for variable in variables]])
        raise InvalidValue(
            "A computed index or label is out of range in compiled code, but not with NumPy's "
            "rounding",
            (),
            "Clip or round the value before it is used as one.",
        )
