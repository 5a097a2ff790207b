"""The ops that exist only in a graph, and those whose arguments were different in TensorFlow 1."""

from collections.abc import Callable
from typing import Any

from kerasish import ops, tf, tree
from kerasish.core import Spec, Tensor, Variable, as_dtype, convert
from kerasish.core.primitives.control import Control
from kerasish.core.tracing import placeholder as symbol
from kerasish.layers.keras_tensor import spec_for
from kerasish.tf.compat.v1.graphs import Operation, get_default_graph, recording_graph
from kerasish.tf.spelling import only, op

__all__ = [
    "add_to_collection", "assign", "assign_add", "assign_sub", "control_dependencies",
    "get_collection", "get_collection_ref", "gradients", "group", "name_scope", "no_op",
    "placeholder", "placeholder_with_default", "scatter_add", "scatter_sub", "scatter_update",
    "set_random_seed",
]  # fmt: skip


def _of_default_graph(method: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(get_default_graph(), method)(*args, **kwargs)

    call.__doc__ = f"`{method}` of the default graph."
    return call


add_to_collection, get_collection, get_collection_ref, control_dependencies = map(
    _of_default_graph,
    ("add_to_collection", "get_collection", "get_collection_ref", "control_dependencies"),
)


def name_scope(name: str | None, default_name: str | None = None, values: Any = None) -> Any:
    """Prefixes the names of the ops that are made in its `with` block."""
    return get_default_graph().name_scope(default_name if name is None else name)


def set_random_seed(seed: int) -> None:
    """Makes every session of the default graph draw the same random values."""
    get_default_graph().seed = seed
    tf.random.set_seed(seed)


def _fed(kind: str, name: Any, shape: Any, dtype: Any, default: list[Tensor]) -> Tensor:
    graph = recording_graph("placeholder")
    sizes = tf.TensorShape(shape)
    guess = default[0].shape if default else ()
    out = symbol(spec_for(guess if sizes.rank is None else sizes, dtype))
    if sizes.rank is None:
        graph.vague.add(out.node)
    graph.add(kind, name, (lambda _, x: [x]) if default else None, default, [out])
    return out


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor that each run must feed. Without a `shape`, it takes values of any."""
    return _fed("Placeholder", name, shape, as_dtype(dtype), [])


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A placeholder that is `input` in runs that do not feed it."""
    default = convert(input)
    return _fed("PlaceholderWithDefault", name, shape, default.dtype, [default])


def _assigning(method: str) -> Callable[..., Tensor]:
    def assign(ref: Any, *values: Any, name: str | None = None, **named: Any) -> Tensor:
        """The op that changes the variable `ref`, and gives its new value."""
        only("validate_shape", named.pop("validate_shape", True), True, None)
        named.pop("use_locking", None)  # Runs never interleave their updates.
        values += tuple(named.pop(key) for key in ("value", "indices", "updates") if key in named)
        if named or not isinstance(ref, Variable):
            raise TypeError(f"`{method}` takes a Variable and values, not {named or ref!r:.100}.")

        def change(*given: Any) -> Tensor:
            update = tf.IndexedSlices(given[1], given[0]) if len(given) == 2 else given[0]
            getattr(Variable, method)(ref, update)
            return ref.read()  # Not `update`, which may be a constant that needs no run.

        return op(change, method.title().replace("_", ""))(*values, name=name)

    return assign


assign, assign_add, assign_sub = map(_assigning, ("assign", "assign_add", "assign_sub"))
scatter_add, scatter_sub = _assigning("scatter_add"), _assigning("scatter_sub")
scatter_update = _assigning("scatter_update")


def no_op(name: str | None = None) -> Operation:
    """An operation that only has its control dependencies."""
    return recording_graph("no_op").add("NoOp", name, lambda _: [])


def group(*inputs: Any, name: str = "group_deps") -> Operation:
    """An operation that runs all of `inputs`."""
    with recording_graph("group").control_dependencies(tree.flatten(inputs)):
        return no_op(name)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    *,
    stop_gradients: Any = None,
    unconnected_gradients: str = "none",
) -> list[Tensor | None]:
    """The gradient of the sum of `ys` for each of `xs`, or `None` where there is no path."""
    graph = recording_graph("gradients")
    only("stop_gradients", stop_gradients and "given", None)
    targets, sources = list(map(convert, tree.flatten(ys))), tree.flatten(xs)
    weights = [1] * len(targets) if grad_ys is None else tree.flatten(grad_ys)
    seeds = [convert(1 if w is None else w, y.dtype) for y, w in zip(targets, weights, strict=True)]
    keys = [x if isinstance(x, Variable) else x.node for x in sources]
    reached = _differentiable_behind(graph, targets)
    is_live = [key in reached for key in keys]
    live = [x for x, wanted in zip(sources, is_live, strict=True) if wanted]
    count = len(targets)

    def step(run: Any, *values: Tensor) -> list[Tensor]:
        given = iter(values[2 * count :])
        wanted = [x if isinstance(x, Variable) else next(given) for x in live]
        return run.tape.gradient(values[:count], wanted, values[count : 2 * count], "zero")

    outputs = [symbol(Spec(x.dims, x.dtype)) for x in live]
    inputs = [*targets, *seeds, *[x for x in live if isinstance(x, Tensor)]]
    operation = graph.add("Gradients", name, step, inputs, outputs)
    operation.differentiates = [key for key in keys if key in reached]
    for x, out in zip(live, outputs, strict=True):
        if getattr(x, "node", None) in graph.vague:
            graph.vague.add(out.node)
    found = iter(outputs)
    absent = ops.zeros_like if unconnected_gradients == "zero" else lambda _: None
    return [
        next(found) if wanted else absent(x) for x, wanted in zip(sources, is_live, strict=True)
    ]


def _differentiable_behind(graph: Any, targets: list[Tensor]) -> set[Any]:
    """The nodes and variables from which floats flow to `targets`."""
    found: set[Any] = set()
    pending = [x for x in targets if x.node]
    while pending:
        x: Any = pending.pop()
        # The node of a loop or a branch has no dtype of its own.
        if x.node not in found and (x.dtype.kind == "f" or isinstance(x.node.primitive, Control)):
            operation = graph.producer(x)[0]
            found |= {x.node, operation.variable}
            pending += [] if operation.type == "StopGradient" else operation.inputs
    return found - {None}
