"""A Python function that runs as compiled code whenever that means the same."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core import Spec, Tensor, convert
from kerasish.core.dtypes import FROM_NUMPY
from kerasish.core.errors import InvalidValue, notify
from kerasish.core.graph import Graph, ancestors
from kerasish.core.tensor import Operand
from kerasish.jit.choice import compile_graph
from kerasish.jit.faithful import Traced, Untraceable, trace_faithfully

_MOST_PROGRAMS = 256
_VALUES = (Operand, np.ndarray)


class Program:
    """One trace of a function, compiled for arguments of fixed shapes.

    It takes and returns flat lists of NumPy arrays: the tensors among the leaves of the
    function's arguments and of its result. Its calls are those of `Executable`.
    """

    def __init__(self, traced: Traced, result: Any) -> None:
        self.graph, self.variables, self.guard = traced
        self.executable = compile_graph(self.graph)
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


def _signature(structure: Any, arrays: list[np.ndarray]) -> Hashable:
    """What a trace depends on in a nest of arguments. Appends its arrays in `flatten` order."""
    if isinstance(structure, Tensor):
        structure = structure.concrete()
    if isinstance(structure, np.ndarray):
        arrays.append(structure)
        return structure.shape, structure.dtype
    if isinstance(structure, dict):
        return dict, *[(key, _signature(structure[key], arrays)) for key in tree.keys(structure)]
    if isinstance(structure, (list, tuple)):
        return type(structure), *[_signature(item, arrays) for item in structure]
    return type(structure), structure


class Function:
    """Compiles `function` once for each signature, and again when something that it read changes.

    Arguments are nests. Their arrays and tensors are the compiled inputs, and any other leaf is
    part of the signature. Code that cannot be traced runs eagerly, after one notice.
    """

    _unguarded = frozenset({"_programs", "_failures", "_has_notified"})

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._programs: dict[Hashable, Program] = {}
        # For each signature that could not be traced, whether it gets another try.
        self._failures: dict[Hashable, bool] = {}
        self._has_notified = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.function,)

    def program(self, *args: Any) -> Program | None:
        """The current program for arguments like `args`, or `None` if they must run eagerly.

        Only the shapes and dtypes of the arrays matter.
        """
        return self._find(args, [])

    def __call__(self, *args: Any) -> Any:
        """The function's result, with NumPy arrays in place of tensors."""
        arrays: list[np.ndarray] = []
        if program := self._find(args, arrays):
            return program.pack(program.run(arrays))
        result = self.function(*_with_tensors(args, map(convert, arrays)))
        return tree.map_structure(lambda x: np.array(x) if isinstance(x, Operand) else x, result)

    def _find(self, args: tuple[Any, ...], arrays: list[np.ndarray]) -> Program | None:
        key = _signature(args, arrays)
        program = self._programs.get(key)
        if program and program.guard.holds():
            return program
        if not self._failures.get(key, True):
            return None
        try:
            program = self._compile(args, [Spec(x.shape, FROM_NUMPY[x.dtype]) for x in arrays])
        except Untraceable as reason:
            self._failures[key] = reason.may_pass and key not in self._failures
            if not self._failures[key] and not self._has_notified:
                self._has_notified = True
                notify(f"The model runs eagerly, which is slower, because {reason}.")
            return None
        self._failures.pop(key, None)
        self._programs[key] = program
        if len(self._programs) > _MOST_PROGRAMS:
            self._programs.pop(next(iter(self._programs)), None)
        return program

    def _compile(self, args: tuple[Any, ...], specs: list[Spec]) -> Program:
        results = []

        def flat(*tensors: Tensor) -> list[Tensor]:
            result = self.function(*_with_tensors(args, tensors))
            leaves = tree.flatten(result)
            marks = [Tensor if isinstance(leaf, _VALUES) else leaf for leaf in leaves]
            results.append(tree.pack_sequence_as(result, marks))
            return [convert(leaf) for leaf in leaves if isinstance(leaf, _VALUES)]

        return Program(trace_faithfully(self.function, flat, specs), results[-1])


def _with_tensors(args: tuple[Any, ...], tensors: Iterable[Tensor]) -> Any:
    given = iter(tensors)
    return tree.map_structure(
        lambda x: next(given) if isinstance(x, (np.ndarray, Tensor)) else x, args
    )
