"""A Python function that runs as compiled code whenever that means the same."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core import Tensor, Variable, convert
from kerasish.core.errors import InvalidValue
from kerasish.core.graph import Graph, ancestors
from kerasish.core.tracing import trace
from kerasish.jit.choice import compile_graph


class Program:
    """One trace of a function, compiled for arguments of fixed shapes.

    It takes and returns flat lists of NumPy arrays: the tensors among the leaves of the
    function's arguments and of its result. Its calls are those of `Executable`.
    """

    def __init__(self, graph: Graph, variables: list[Variable], result: Any) -> None:
        self.graph, self.variables = graph, variables
        self.executable = compile_graph(graph)
        self._result, self._leaves = result, tree.flatten(result)

    def run(self, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self.executable.run(arguments, self.variables)

    def run_batches(
        self, tables: Sequence[np.ndarray], rows: range | np.ndarray, stack: bool = False
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        return self.executable.run_batches(tables, rows, self.variables, stack)

    def pack(self, outputs: Sequence[Any]) -> Any:
        """The function's result, with `outputs` where it had tensors."""
        values = iter(outputs)
        leaves = [next(values) if leaf is Tensor else leaf for leaf in self._leaves]
        return tree.pack_sequence_as(self._result, leaves)

    @cached_property
    def data_checks(self) -> Graph:
        """The checks that depend on the arguments alone, such as those on labels."""
        state = set(self.graph.state)
        effects = [node for node in self.graph.effects if state.isdisjoint(ancestors([node]))]
        return Graph(self.graph.arguments, (), effects=tuple(effects))

    def check_data(self, tables: Sequence[np.ndarray], rows: range) -> None:
        """Runs `data_checks` on these rows, so that bad data is found before any step is taken.

        The number of rows is a multiple of the batch size. An error names the row of the table.
        """
        if not self.data_checks.effects:
            return
        batch, done = self.graph.arguments[0].spec.dims[0], 0
        try:
            for runs, _ in compile_graph(self.data_checks).run_batches(tables, rows, [], False):
                done += runs
        except InvalidValue as error:
            row, *rest = error.position or (0,)
            position = (rows[done * batch] + row, *rest)
            raise InvalidValue(error.problem, position, error.fix) from None


class Function:
    """Compiles `function` once for each signature, and again when something that it read changes.

    Arguments are nests. Their arrays and tensors are the compiled inputs, and any other leaf is
    part of the signature. Code that cannot be traced runs eagerly, after one notice.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._programs: dict[Hashable, Program] = {}

    def program(self, *args: Any) -> Program | None:
        """The current program for arguments like `args`, or `None` if they must run eagerly.

        Only the shapes and dtypes of the arrays matter.
        """
        leaves = tree.flatten(args)
        specs = [(x.shape, x.dtype) if isinstance(x, (np.ndarray, Tensor)) else x for x in leaves]
        key = (tree.outline(args), *specs)
        if key not in self._programs:
            results = []

            def flat(*tensors: Tensor) -> list[Tensor]:
                given = iter(tensors)
                filled = [next(given) if isinstance(x, (np.ndarray, Tensor)) else x for x in leaves]
                result = self.function(*tree.pack_sequence_as(args, filled))
                outputs = [
                    convert(x) if isinstance(x, Variable) else x for x in tree.flatten(result)
                ]
                marks = [Tensor if isinstance(x, Tensor) else x for x in outputs]
                results.append(tree.pack_sequence_as(result, marks))
                return [x for x in outputs if isinstance(x, Tensor)]

            graph, variables = trace(
                flat, [convert(x).spec for x in leaves if isinstance(x, (np.ndarray, Tensor))]
            )
            self._programs[key] = Program(graph, variables, results[0])
        return self._programs[key]

    def __call__(self, *args: Any) -> Any:
        """The function's result, with NumPy arrays in place of tensors."""
        program = self.program(*args)
        arrays = [np.asarray(x) for x in tree.flatten(args) if isinstance(x, (np.ndarray, Tensor))]
        return program.pack(program.run(arrays))
