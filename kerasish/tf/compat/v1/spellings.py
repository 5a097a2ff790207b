"""TensorFlow 2's ops under TensorFlow 1's names and arguments, each noted in the graph."""

import importlib
import inspect
from collections.abc import Callable
from functools import cache, wraps
from types import ModuleType
from typing import Any

import numpy as np

import kerasish
from kerasish import initializers, ops, tf
from kerasish.core import Tensor, convert
from kerasish.core.conversion import promote
from kerasish.core.shapes import is_static
from kerasish.left_out import refuse
from kerasish.tf import nn
from kerasish.tf.compat.v1 import operations
from kerasish.tf.compat.v1.graphs import GraphKeys, get_default_graph
from kerasish.tf.compat.v1.recording import recorded
from kerasish.tf.spelling import only, spell

# The modules that consist of ops.
_FAMILIES = {"bitwise", "debugging", "image", "linalg", "math", "nn", "random", "strings"}
_MOVED = {
    "arg_max": "argmax",
    "arg_min": "argmin",
    "gfile": "io.gfile",
    "matrix_band_part": "linalg.band_part",
    "matrix_determinant": "linalg.det",
    "matrix_inverse": "linalg.inv",
    "matrix_solve": "linalg.solve",
    "multinomial": "random.categorical",
    "read_file": "io.read_file",
    "truncated_normal": "random.truncated_normal",
    "where_v2": "where",
    "image.resize_images": "image.resize",
    "nn.softmax_cross_entropy_with_logits_v2": "nn.softmax_cross_entropy_with_logits",
}
_OLD_ARGUMENTS = {
    "dim": "axis",
    "dimension": "axis",
    "keep_dims": "keepdims",
    "reduction_indices": "axis",
    "squeeze_dims": "axis",
}
# The default names of ops, where they are not the function's in CamelCase.
_KINDS = {"constant": "Const", "matmul": "MatMul", "multiply": "Mul", "subtract": "Sub"}
_KINDS |= {"argmax": "ArgMax", "argmin": "ArgMin", "conv2d": "Conv2D", "negative": "Neg"}
_KINDS |= {"divide": "truediv", "normal": "random_normal", "uniform": "random_uniform"}
_LOWER_CASE = {"concat", "div", "one_hot", "ones", "ones_like", "random_normal", "random_uniform"}
_LOWER_CASE |= {"range", "split", "stack", "transpose", "truncated_normal", "zeros", "zeros_like"}


def _dropout(x: Any, keep_prob: Any, noise_shape: Any, seed: Any, rate: Any) -> Tensor:
    if (keep_prob is None) == (rate is None):
        raise ValueError("Give dropout either `keep_prob` or `rate`.")
    return nn.dropout(x, 1 - keep_prob if rate is None else rate, noise_shape, seed)


def _where(condition: Any, x: Any, y: Any) -> Tensor:
    if x is not None and ops.ndim(condition) == 1:  # It chooses whole rows.
        condition = ops.reshape(condition, (-1, *[1] * (ops.ndim(x) - 1)))
    return tf.where(condition, x, y)


def _divided(x: Any, y: Any) -> Tensor:
    x, y = promote(x, y)
    return x / y if x.dtype.kind == "f" else x // y


def _with_value(pool: Any) -> Any:
    return spell(pool, "value ksize strides padding", data_format=None)


def _loss(per_row: Callable[..., Tensor], first: str) -> Any:
    def weighted(labels: Any, outputs: Any, weights: Any) -> Tensor:
        losses = per_row(labels, outputs)
        weights = ops.broadcast_to(convert(weights, losses.dtype), losses.dims)
        counted = ops.cast(ops.count_nonzero(weights), losses.dtype)
        return ops.divide_no_nan(ops.sum(losses * weights), counted)

    def collected(*args: Any) -> Tensor:
        loss = recorded(weighted, "value")(*args)
        get_default_graph().add_to_collection(GraphKeys.LOSSES, loss)
        return loss

    return spell(collected, first, weights=1.0)


def _print(x: Any, data: Any, message: Any, first_n: Any, summarize: Any) -> Tensor:
    """`x`, and a line on standard error with the first `summarize` values of each of `data`."""
    only("first_n", first_n, None, -1)
    count, parts = 3 if summarize is None else summarize, list[Any]()
    for values in map(ops.ravel, data):
        is_cut = 0 <= count < values.dims[0] if is_static(values.dims) else False
        parts += [values[:count], "..."] if is_cut else [values]
    tf.print(message or "", *parts, sep="", summarize=-1)
    return tf.identity(x)


_CHANGED: dict[str, Any] = {
    "Print": spell(_print, "input_ data", message=None, first_n=None, summarize=None),
    "div": spell(_divided, "x y"),
    "where": spell(_where, "condition", x=None, y=None),
    **{
        f"to_{name}": spell(lambda x, dtype=name: ops.cast(x, dtype))
        for name in ("double", "float", "int32", "int64")
    },
    "nn.avg_pool": _with_value(nn.avg_pool),
    "nn.max_pool": _with_value(nn.max_pool),
    "nn.conv2d": spell(
        lambda x, kernel, strides, padding, _, layout, gaps, kernels: nn.conv2d(
            x, kernels if kernel is None else kernel, strides, padding, layout, gaps
        ),
        "input",
        **dict.fromkeys(["filter", "strides", "padding", "use_cudnn_on_gpu"]),
        **dict.fromkeys(["data_format", "dilations", "filters"]),
    ),
    "nn.dropout": spell(
        _dropout, "x", **dict.fromkeys(["keep_prob", "noise_shape", "seed", "rate"])
    ),
    "nn.in_top_k": spell(lambda x, y, k: nn.in_top_k(y, x, k), "predictions targets k"),
    "nn.softmax_cross_entropy_with_logits": spell(
        lambda labels, *rest: nn.softmax_cross_entropy_with_logits(
            ops.stop_gradient(labels), *rest
        ),
        "labels logits",
        axis=-1,
    ),
    "nn.xw_plus_b": spell(lambda x, kernel, bias: tf.matmul(x, kernel) + bias, "x weights biases"),
}


def _constant(value: Any, _: Any) -> Any:
    values = np.asarray(value)
    return lambda shape, dtype: (ops.broadcast_to if values.size == 1 else ops.reshape)(
        convert(values.squeeze(), dtype), shape
    )


def _py_func(func: Any, inp: Any, Tout: Any, stateful: bool = True, name: Any = None) -> Any:
    """`func` on NumPy arrays at each run. It is also called once or twice now, on ones."""
    return recorded(lambda xs: tf.numpy_function(func, xs, Tout), "PyFunc")(inp, name=name)


def _tuple(tensors: Any, name: str | None = None, control_inputs: Any = None) -> list[Any]:
    """The tensors, of which each is ready only once all are, and `control_inputs` have run."""
    needed = [x for x in [*tensors, *(control_inputs or ())] if x is not None]
    graph = get_default_graph()
    with graph.name_scope(name or "tuple"), graph.control_dependencies(needed):
        return [None if x is None else find("identity")(x) for x in tensors]


def _initializer(make: Any, **defaults: Any) -> Any:
    # The variable's own dtype decides.
    return spell(lambda *args: make(*args[:-1]), "", **defaults, dtype=None)


# What is not an op, by its full name.
_OTHERS: dict[str, Any] = {
    "constant_initializer": spell(_constant, "", value=0, dtype=None),
    "glorot_normal_initializer": _initializer(initializers.GlorotNormal, seed=None),
    "glorot_uniform_initializer": _initializer(initializers.GlorotUniform, seed=None),
    "keras": kerasish,
    "tables_initializer": operations.no_op,  # A table is filled when it is made.
    "tuple": _tuple,
    "py_func": _py_func,
    "VERSION": tf.__version__,
    "ones_initializer": initializers.Ones,
    "orthogonal_initializer": _initializer(initializers.Orthogonal, gain=1.0, seed=None),
    "random_normal_initializer": _initializer(
        initializers.RandomNormal, mean=0.0, stddev=1.0, seed=None
    ),
    "random_uniform_initializer": _initializer(
        initializers.RandomUniform, minval=0.0, maxval=1.0, seed=None
    ),
    "truncated_normal_initializer": _initializer(
        initializers.TruncatedNormal, mean=0.0, stddev=1.0, seed=None
    ),
    "variance_scaling_initializer": initializers.VarianceScaling,
    "zeros_initializer": initializers.Zeros,
    "random.set_random_seed": operations.set_random_seed,
    "losses.mean_squared_error": _loss(tf.math.squared_difference, "labels predictions"),
    "losses.absolute_difference": _loss(lambda a, b: abs(ops.subtract(a, b)), "labels predictions"),
    "losses.sigmoid_cross_entropy": _loss(
        nn.sigmoid_cross_entropy_with_logits, "multi_class_labels logits"
    ),
    "losses.softmax_cross_entropy": _loss(
        _CHANGED["nn.softmax_cross_entropy_with_logits"], "onehot_labels logits"
    ),
    "losses.sparse_softmax_cross_entropy": _loss(
        nn.sparse_softmax_cross_entropy_with_logits, "labels logits"
    ),
}


_RECURRENT = (
    "rnn_cell", "dynamic_rnn", "static_rnn", "bidirectional_dynamic_rnn", "static_bidirectional_rnn"
)  # fmt: skip


class _Family(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return find(f"{self.__name__.rpartition('.')[2]}.{name}")

    def __dir__(self) -> list[str]:
        family = self.__name__.rpartition(".")[2]
        own = [path.partition(".")[2] for path in _CHANGED if path.startswith(f"{family}.")]
        return [*{*own, *(dir(getattr(tf, family)) if family in _FAMILIES else ())}]


def _in_tensorflow_2(path: str) -> Any:
    """What has this name in TensorFlow 2, where many that stood alone moved into a family."""
    path = _MOVED.get(path, path)
    if path.startswith("random_") and path[7:] in dir(tf.random):
        return getattr(tf.random, path[7:])
    # Not `hasattr`, since `tf` asks here about the names that it lacks.
    homes = (home for home in (tf, tf.math, tf.linalg) if path.partition(".")[0] in dir(home))
    if (found := next(homes, None)) is None:
        refuse(f"tf.{path}")
        raise AttributeError(f"`tf.compat.v1` has no {path!r}.")
    for part in path.split("."):
        found = getattr(found, part)
    return found


def names() -> list[str]:
    """The undotted names that `find` knows, apart from old homes of the families' ops."""
    return [name for name in (*dir(tf), *_MOVED, *_CHANGED, *_OTHERS) if "." not in name]


@cache
def find(path: str) -> Any:
    """The TensorFlow 1 object with this dotted name."""
    family, _, name = path.rpartition(".")
    if path in _OTHERS:
        return _OTHERS[path]
    if family == "nn" and name in _RECURRENT:
        cells = importlib.import_module(f"{__package__}.rnn_cell")
        return getattr(cells, name, cells)
    if path in _FAMILIES or path == "losses":
        return _Family(f"{__package__}.{path}")
    if name.startswith("_") or family == "losses":
        raise AttributeError(f"`tf.compat.v1` has no {path!r}.")
    found = _CHANGED.get(path) or _in_tensorflow_2(path)
    if not inspect.isfunction(found) or path in ("custom_gradient", "function"):
        return found

    @wraps(found)
    def renamed(*args: Any, **kwargs: Any) -> Any:
        return found(*args, **{_OLD_ARGUMENTS.get(key, key): x for key, x in kwargs.items()})

    camel = name.removeprefix("reduce_").title().replace("_", "")
    noted = recorded(renamed, name if name in _LOWER_CASE else _KINDS.get(name, camel))
    parameters = inspect.signature(found).parameters
    if any(x.kind is x.VAR_POSITIONAL for x in parameters.values()):
        return noted
    last = [*parameters, "name"].index("name")

    @wraps(found)
    def named_by_position(*args: Any, **kwargs: Any) -> Any:
        is_named = len(args) == last + 1 and isinstance(args[last], str)
        return (
            noted(*args[:last], name=args[last], **kwargs) if is_named else noted(*args, **kwargs)
        )

    return named_by_position
