"""A function as the graphs that it traces to, which is how a file holds a Lambda."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kerasish import random, tree
from kerasish.core import Size, Spec, Symbolic, Tensor, as_dtype, convert
from kerasish.core.errors import NotConcrete
from kerasish.core.graph import Constant
from kerasish.core.stored import apply_stored, parameters_of, size_as_data, size_from_data
from kerasish.core.tracing import trace


class Wanted:
    """Stands for any tensor of one spec. A `Spec` itself is a tuple, and so no leaf of a tree."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec


def program_of(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """What `function(**arguments)` computes, as JSON data. Tensors are given as `Wanted`."""
    paths, leaves = zip(*tree.flatten_with_path(arguments), strict=True)
    # Every unknown size of an argument is a symbol, even one that was arithmetic on others.
    symbols: dict[Size, Symbolic] = {}

    def renamed(size: Size) -> Size:
        return symbols.setdefault(size, Symbolic()) if isinstance(size, Symbolic) else size

    wanted = [leaf.spec for leaf in leaves if isinstance(leaf, Wanted)]
    specs = [Spec(tuple(map(renamed, dims)), dtype) for dims, dtype in wanted]
    results: list[Any] = []

    def flat(*tensors: Tensor) -> list[Tensor]:
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, Wanted) else leaf for leaf in leaves]
        results.append(function(**tree.pack_sequence_as(arguments, filled)))
        return [convert(x) for x in tree.flatten(results[0]) if x is not None]

    graph, variables = trace(flat, specs)
    if foreign := [v.path for v in variables if v is not random.global_generator.state]:
        raise NotConcrete(f"It uses the variable {foreign[0]!r}, which only a layer can own.")
    numbers = {node: position for position, node in enumerate([*graph.inputs, *graph.nodes])}

    def data(value: Any) -> Any:
        if isinstance(value, Symbolic):
            return size_as_data(value, list(symbols.values()).index)
        return value.item() if isinstance(value, np.generic) else value

    def step(rule: Any) -> Sequence[Any]:
        if isinstance(rule, Constant):
            array = rule.array
            if array.dtype == object:
                raise NotConcrete("It uses strings, which a stored graph cannot hold.")
            return "Constant", [array.dtype.name, array.shape, array.ravel().tolist()]
        return tree.map_structure(data, parameters_of(rule))

    def argument(leaf: Any) -> Any:
        if not isinstance(leaf, Wanted):
            return leaf
        dims = [data(renamed(size)) for size in leaf.spec.dims]
        return {"dims": dims, "dtype": leaf.spec.dtype.name}

    ends = iter(graph.outputs)
    return {
        "arguments": [[list(p), argument(leaf)] for p, leaf in zip(paths, leaves, strict=True)],
        "steps": [[*step(n.primitive), [numbers[x] for x in n.inputs]] for n in graph.nodes],
        "outputs": tree.map_structure(
            lambda x: x if x is None else numbers[next(ends)], results[0]
        ),
        # The value that the global generator's state has afterwards, if it is drawn from.
        "seed": [numbers[graph.updates.get(node, node)] for node in graph.state],
    }


def _matched(program: Any, arguments: dict[str, Any]) -> tuple[list[Tensor], list[Size]] | None:
    """The tensors and the value of each symbol, if `program` is for such arguments."""
    given = tree.flatten_with_path(arguments)
    if [list(path) for path, _ in given] != [path for path, _ in program["arguments"]]:
        return None
    tensors, sizes = [], dict[int, Size]()
    for (_, x), (_, wanted) in zip(given, program["arguments"], strict=True):
        if not isinstance(wanted, dict):
            if isinstance(x, Tensor) or x != wanted:
                return None
            continue
        if not isinstance(x, Tensor) or (x.dtype, x.ndim) != (wanted["dtype"], len(wanted["dims"])):
            return None
        for size, expected in zip(x.dims, wanted["dims"], strict=True):
            if isinstance(expected, dict):
                sizes.setdefault(expected["terms"][0][1], size)
            elif size != expected:
                return None
        tensors.append(x)
    return tensors, [sizes[number] for number in range(len(sizes))]


def _run(program: Any, values: list[Tensor], sizes: list[Size]) -> Any:
    def parameter(value: Any) -> Any:
        if isinstance(value, dict):
            return size_from_data(value, sizes)
        return list(map(parameter, value)) if isinstance(value, (list, tuple)) else value

    if program["seed"]:
        values.append(random.global_generator.state.read())
    for name, parameters, reads in program["steps"]:
        if name == "Constant":
            dtype, shape, numbers = parameters
            values.append(Tensor(np.array(numbers, as_dtype(dtype).numpy).reshape(shape)))
        else:
            values.append(apply_stored(name, parameter(parameters), [values[n] for n in reads]))
    for number in program["seed"]:
        random.global_generator.state.assign(values[number])
    return tree.map_structure(lambda n: n if n is None else values[n], program["outputs"])


class Traced:
    """Does what a function did, for the kinds of arguments with which it was traced."""

    # The programs never change, and may be large.
    _unguarded = frozenset({"programs"})

    def __init__(self, name: str, programs: list[Any]) -> None:
        self.name, self.programs = name, programs
        self.takes = {path[0] for path, _ in programs[0]["arguments"]}

    def __call__(self, inputs: Any, mask: Any = None, training: bool | None = None) -> Any:
        given = {"inputs": inputs, "mask": mask, "training": training}
        arguments = {name: value for name, value in given.items() if name in self.takes}
        for program in self.programs:
            if found := _matched(program, arguments):
                return _run(program, *found)
        raise ValueError(
            f"The function of layer {self.name!r} was saved for other shapes or dtypes than those "
            f"of {arguments!r:.300}. Load the model with `custom_objects={{{self.name!r}: "
            "function}` to use it on these."
        )
