"""Notes the calls of `tf` functions and operators in the graph, and gives tensors their names."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, NamedTuple

import numpy as np

from kerasish import tree
from kerasish.core import Spec, Symbolic, Tensor, Variable
from kerasish.core.context import context, recording_into
from kerasish.core.errors import PACKAGE_FOLDER, NotConcrete
from kerasish.core.primitives.views import Reshape
from kerasish.core.shapes import substitute
from kerasish.core.tensor import Operand
from kerasish.core.tracing import node_of, placeholder
from kerasish.layers import rehearsal
from kerasish.layers.call_stack import thread
from kerasish.layers.keras_tensor import is_keras_tensor
from kerasish.tf.compat.v1.graphs import Graph, Recorder, default_session, moment

Function = Callable[..., Any]
# Larger results are not worth holding: only sizes, axes and the like must be known early.
_LARGEST_KNOWN = 4096


def record(graph: Graph, function: Function, kind: str, name: Any, arguments: Any) -> Any:
    """The symbolic results of `function` for `arguments`, which are `(args, kwargs)`."""
    if any(map(is_keras_tensor, tree.flatten(arguments))):
        with recording_into(None):
            return function(*arguments[0], **arguments[1])
    if any(map(_is_body, tree.flatten(arguments))):
        return _control_flow(graph, function, kind, name, arguments)
    leaves = list(map(_held, tree.flatten(arguments)))
    inputs = [x for x in leaves if _is_symbolic(x)]

    def call(values: Any, sizes: Any = None) -> Any:
        given = iter(values)
        filled = [
            next(given) if _is_symbolic(x) else substitute(x, sizes) if sizes else x for x in leaves
        ]
        args, kwargs = tree.pack_sequence_as(arguments, filled)
        return function(*args, **kwargs)

    effects, start = len(graph.recorder.effects), moment()
    graph.recorder.is_graph_mode = False
    try:
        result = _first_result(graph, call, inputs)
        values = _tensors_in(result)
    finally:
        graph.recorder.is_graph_mode = True
    if not values and len(graph.recorder.effects) == effects:
        return result
    outputs = [_own_tensor(graph, x, start) for x in values]
    for out, value in zip(outputs, values, strict=True):
        if not inputs and value.node is None:  # Such as the data of a Dataset.
            vars(out)["concrete"] = value.concrete
    if any(x.node in graph.vague for x in inputs):
        graph.vague.update(x.node for x in outputs)

    def step(run: Any, *given: Tensor) -> list[Tensor]:
        is_constant = values and not inputs and all(x.node is None for x in values)
        return values if is_constant else _tensors_in(call(given, run.sizes))

    operation, new = graph.add(kind, name, step, inputs, outputs), iter(outputs)
    if not outputs:
        return operation
    return tree.map_structure(lambda x: next(new) if isinstance(x, Operand) else x, result)


def _is_symbolic(x: Any) -> bool:
    return type(x) is Tensor and x.node is not None


def _is_body(x: Any) -> bool:
    return callable(x) and not isinstance(x, type)


def _held(leaf: Any) -> Any:
    if isinstance(leaf, Variable):
        return leaf.read()
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _tensors_in(result: Any) -> list[Tensor]:
    return [_held(x) for x in tree.flatten(result) if isinstance(x, Operand)]


def _first_result(graph: Graph, call: Function, inputs: list[Tensor]) -> Any:
    """A result that has the right structure and dtypes, and as much of the shapes as is known."""
    given = [graph.known.get(x.node, x) for x in inputs]
    unranked = {x.node for x in inputs if x.node in graph.vague and not x.dims}
    errors = []
    for rank in (0, 2, 1, 3, 4) if unranked else (0,):
        guesses = [
            placeholder(Spec(tuple(Symbolic() for _ in range(rank)), x.dtype))
            if rank and x.node in unranked
            else x
            for x in given
        ]
        try:
            try:
                return call(guesses)
            except NotConcrete:
                # Its sizes depend on data. A run of it is eager.
                trial = rehearsal.by_running(lambda *values: call(values), (guesses, {}))
                return tree.map_structure(lambda x: _of_any_size(graph, x), trial)
        except (ValueError, IndexError) as error:
            errors.append(error)
    raise errors[0]


def _of_any_size(graph: Graph, x: Any) -> Any:
    if not isinstance(x, Tensor):
        return x
    # The trial ran on ones, so a size of 1 may come from them.
    dims = tuple(size if type(size) is int and size > 1 else Symbolic() for size in x.dims)
    out = placeholder(Spec(dims, x.dtype))
    graph.vague.add(out.node)
    return out


def _own_tensor(graph: Graph, x: Tensor, start: int) -> Tensor:
    """`x` with a node that is no other operation's output."""
    if x.node is None:
        out = Tensor.of(node_of(x))
        if x.size <= _LARGEST_KNOWN:
            graph.known[out.node] = x
        return out
    return Reshape(x.dims)(x) if x.node.order < start or x.node in graph.producers else x


def _control_flow(graph: Graph, function: Function, kind: str, name: Any, arguments: Any) -> Any:
    """A loop or a branch, whose results also carry out the assignments in its bodies.

    Its bodies use tensors that are not among its arguments, so its nodes are applied again.
    """
    recorder, count = graph.recorder, len(graph.recorder.writes)
    result = function(*arguments[0], **arguments[1])
    if not _tensors_in(result):
        return result
    with graph.control_dependencies(recorder.writes[count:]):
        return record(graph, lambda x: x, kind, name, ((result,), {}))


class _Slice(NamedTuple):
    """A slice in which tensors can be found."""

    start: Any
    stop: Any
    step: Any


def _operator(method: Function, kind: str) -> Function:
    def index(self: Any, *key: Any) -> Any:
        parts = key[0] if type(key[0]) is tuple else key
        return method(self, tuple(slice(*x) if type(x) is _Slice else x for x in parts))

    @wraps(method)
    def apply(*args: Any) -> Any:
        trace = context.trace
        if not (isinstance(trace, Recorder) and trace.is_graph_mode):
            return method(*args)
        function = method
        if kind == "strided_slice":
            parts = args[1] if isinstance(args[1], tuple) else args[1:]
            key = tuple(_Slice(x.start, x.stop, x.step) if type(x) is slice else x for x in parts)
            function, args = index, (args[0], key)
        if not any(isinstance(x, Variable) or _is_symbolic(x) for x in tree.flatten(args)):
            return function(*args)
        return record(trace.owner, function, kind, None, (args, {}))

    return apply


def _by_identity(plain: Function, verdict: bool) -> Function:
    """`==` or `!=`. A TensorFlow 1 program compares tensors as objects, as in `v in variables`."""

    def compare(self: Any, other: Any) -> Any:
        if (trace := context.trace) and trace.is_graph_mode and isinstance(other, Operand):
            is_ours = sys._getframe(1).f_code.co_filename.startswith(PACKAGE_FOLDER)
            if not is_ours and not thread.stack.layers:
                return (self is other) == verdict
        return plain(self, other)

    return compare


def _evaluate(self: Any, feed_dict: Any = None, session: Any = None) -> Any:
    if isinstance(self, Variable) and hasattr(feed_dict, "run"):  # A variable's takes the session.
        feed_dict, session = None, feed_dict
    return (session or default_session()).run(self, feed_dict)


def _shown(plain: Function, pattern: str) -> Function:
    def show(self: Tensor) -> str:
        if "op" not in vars(self):
            return plain(self)
        made = vars(self)
        is_unranked = self.node in made["graph"].vague and not self.dims
        shape = "<unknown>" if is_unranked else self.shape
        return pattern.format(made["name"], shape, self.dtype.name)

    return show


@cache
def install() -> None:
    """Gives tensors what only a graph needs, so that other programs never pay for it."""
    kinds = "add sub mul truediv floordiv mod pow matmul and or xor"
    operators = {side + kind: kind for kind in kinds.split() for side in ("", "r")}
    operators |= {"lt": "Less", "le": "LessEqual", "gt": "Greater", "ge": "GreaterEqual"}
    operators |= {"neg": "Neg", "abs": "Abs", "invert": "LogicalNot", "getitem": "strided_slice"}
    added = {f"__{n}__": _operator(vars(Operand)[f"__{n}__"], k) for n, k in operators.items()}
    for name, verdict in ("__eq__", True), ("__ne__", False):
        added[name] = _by_identity(vars(Operand)[name], verdict)
    for name, method in (added | {"eval": _evaluate}).items():
        setattr(Operand, name, method)
    shown = {
        "__str__": 'Tensor("{}", shape={}, dtype={})',
        "__repr__": "<tf.Tensor {!r} shape={} dtype={}>",
    }
    for name, pattern in shown.items():
        setattr(Tensor, name, _shown(getattr(Tensor, name), pattern))
