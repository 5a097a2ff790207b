"""Collects the nodes of an ONNX graph, and translates ours into them by a table of rules."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from kerasish.core import DType, Size, Spec, Symbolic, Tensor
from kerasish.core.dtypes import FLOAT32, INT32, INT64, UINT32
from kerasish.core.graph import Graph, Node
from kerasish.core.primitives.checks import Check
from kerasish.core.shapes import Dims, from_start, is_static, smaller
from kerasish.core.tracing import trace

# By class of primitive: `(scope, primitive, *operands)` to the name of the result.
RULES: dict[type, Callable[..., Any]] = {}


def rule(cls: type) -> Callable[[Any], Any]:
    """Registers the rule for a class of primitives."""
    return partial(RULES.setdefault, cls)


class Value(str):
    """The name of an ONNX value, which knows its spec."""

    dims: Dims
    dtype: DType

    def __new__(cls, name: str, spec: Spec) -> "Value":
        self = super().__new__(cls, name)
        self.dims, self.dtype = spec
        return self


def onnx_type(dtype: DType) -> int:
    """ONNX's number for an element type."""
    return helper.np_dtype_to_tensor_dtype(dtype.numpy)


def carrier(dtype: DType) -> DType:
    """The type in which to compute: runtimes have few kernels for the others."""
    if dtype.bits < 32:
        return FLOAT32 if dtype.kind == "f" else INT32
    return INT64 if dtype is UINT32 else dtype


def _without_checks(graph: Graph) -> Graph:
    def make(node: Node, inputs: tuple[Node, ...]) -> Node:
        is_check = isinstance(node.primitive, Check)
        return inputs[0] if is_check else Node(node.primitive, inputs, node.spec)

    passed = Graph(graph.inputs, graph.outputs).rebuild(make)
    return Graph(passed.arguments, passed.outputs)


class Scope:
    """One ONNX graph. Constants and sizes live in the outermost one, where bodies see them."""

    def __init__(self, outer: "Scope | None" = None) -> None:
        self.root: Scope = outer.root if outer else self
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        # The name of each size of the inputs, and the values that hold sizes.
        self.symbols: dict[Size, str] = {}
        self._known: dict[Any, str] = {}
        self._count = 0

    def name(self) -> str:
        """A new name. No layer's has a slash, so it is not an input's or an output's."""
        self.root._count += 1
        return f"/{self.root._count}"

    def ops(self, kind: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Adds a node with `count` outputs."""
        outputs = [self.name() for _ in range(count)]
        self.nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Adds a node with one output."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def constant(self, value: Any, dtype: DType = INT64) -> str:
        """An initializer. Small ones that are equal are shared."""
        array = np.asarray(value, dtype.numpy)
        key = (dtype, array.shape, array.tobytes()) if array.size < 16 else self.name()
        name = self.root._known.setdefault(key, self.name())
        self.root.constants[name] = array
        return name

    def cast(self, x: str, source: DType, target: DType) -> str:
        """`x`, which is of type `source`, as `target`."""
        return x if source is target else self.op("Cast", x, to=onnx_type(target))

    def wide(self, x: Value) -> str:
        """`x` in its `carrier` type."""
        return self.cast(x, x.dtype, carrier(x.dtype))

    def narrow(self, x: str, dtype: DType) -> str:
        """The reverse of `wide`."""
        return self.cast(x, carrier(dtype), dtype)

    def bind(self, x: Value) -> None:
        """Reads the unknown sizes of an input from its shape."""
        for axis, size in enumerate(x.dims):
            if isinstance(size, Symbolic):
                (factor,), *_ = size.terms
                self._known[factor] = self.op("Shape", x, start=axis, end=axis + 1)

    def sizes(self, dims: Sequence[Size]) -> str:
        """An int64 vector of sizes, which may be symbolic."""
        root, dims = self.root, tuple(dims)
        if is_static(dims):
            return self.constant(dims)
        if dims not in root._known:
            if len(dims) > 1:
                root._known[dims] = root.op("Concat", *[root.sizes([n]) for n in dims], axis=0)
            else:
                terms = [
                    [*map(root._factor, factors), *[root.constant([n])] * (n != 1 or not factors)]
                    for factors, n in dims[0].terms.items()
                ]
                products = [reduce(partial(root.op, "Mul"), term) for term in terms]
                root._known[dims] = reduce(partial(root.op, "Add"), products)
        return root._known[dims]

    def _factor(self, factor: Any) -> str:
        if factor in self._known:
            return self._known[factor]
        if not isinstance(factor, tuple):
            raise ValueError("The model uses a size that does not follow from those of its inputs.")
        function, op = factor[0], self.op
        a, b = (self.sizes([size]) for size in factor[1:])
        formulas: dict[Any, Callable[[], str]] = {
            operator.floordiv: lambda: op("Div", op("Sub", a, op("Mod", a, b)), b),
            smaller: lambda: op("Min", a, b),
            from_start: lambda: op("Where", op("Less", a, self.constant([0])), op("Add", a, b), a),
        }
        return self._known.setdefault(factor, formulas[function]())

    def size(self, size: Size) -> str:
        """One size as an int64 scalar."""
        return self.reshape(self.sizes([size]), ())

    def reshape(self, x: str, dims: Sequence[Size]) -> str:
        """`x` in the shape `dims`, in which 0 means 0."""
        return self.op("Reshape", x, self.sizes(dims), allowzero=1)

    def transpose(self, x: str, axes: Sequence[int]) -> str:
        """`x` with its axes in this order."""
        return x if list(axes) == sorted(axes) else self.op("Transpose", x, perm=axes)

    def translate(self, graph: Graph, inputs: Sequence[str]) -> list[Value]:
        """Adds all that the outputs of `graph` need, and returns them."""
        graph = _without_checks(graph)
        values: dict[Node, Any] = {
            node: Value(name, node.spec) for node, name in zip(graph.inputs, inputs, strict=True)
        }
        for node in graph.nodes:
            kind = type(node.primitive)
            found = next((RULES[base] for base in kind.__mro__ if base in RULES), None)
            if found is None:
                function = getattr(node.primitive, "function", None)
                name = getattr(function, "__name__", None) or f"{node.primitive!r:.100}"
                raise NotImplementedError(
                    f"The model uses `{name}`, which runs in Python and has no form in ONNX. "
                    "Export the part of the model without it, and do that step outside."
                )
            result = found(self, node.primitive, *[values[x] for x in node.inputs])
            values[node] = Value(result, node.spec) if isinstance(result, str) else result
        return [values[node] for node in graph.outputs]

    def define(self, function: Callable[..., Tensor], *operands: Value) -> Value:
        """The result of a function that is written in other primitives."""
        specs = [Spec(x.dims, x.dtype) for x in operands]
        return self.translate(trace(lambda *xs: [function(*xs)], specs)[0], operands)[0]

    def graph(
        self, inputs: Sequence[Value], outputs: Sequence[Value], names: Sequence[str] = ()
    ) -> GraphProto:
        """The finished graph, whose outputs may be given `names`."""

        def described(name: str, x: Value) -> Any:
            dims = [self.root.symbols.get(n) if isinstance(n, Symbolic) else n for n in x.dims]
            return helper.make_tensor_value_info(name, onnx_type(x.dtype), dims)

        pairs = list(zip(names or [self.name() for _ in outputs], outputs, strict=True))
        self.nodes += [helper.make_node("Identity", [x], [name]) for name, x in pairs]
        ends = [described(x, x) for x in inputs], [described(*pair) for pair in pairs]
        return helper.make_graph(self.nodes, self.name(), *ends)

    def add_constants(self, graph: GraphProto) -> None:
        """Copies the constants into the outermost graph, one at a time."""
        used, graphs = set[str](), [graph]
        for each in graphs:
            for node in each.node:
                used.update(node.input)
                graphs += [x.g for x in node.attribute if x.HasField("g")]
        for name, array in self.constants.items():
            if name in used:  # onnxruntime warns of each other one.
                graph.initializer.append(numpy_helper.from_array(array, name))
