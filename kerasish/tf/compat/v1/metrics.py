"""`tf.metrics`: running means, each `(value, update_op)`, whose sums are local variables."""

from collections.abc import Callable
from typing import Any

from kerasish import ops
from kerasish.core import Tensor, convert
from kerasish.core.dtypes import FLOAT32
from kerasish.losses.weighting import against
from kerasish.tf.compat.v1.graphs import GraphKeys, recording_graph
from kerasish.tf.compat.v1.operations import assign_add
from kerasish.tf.compat.v1.variables import Variable
from kerasish.tf.spelling import op

_ratio = op(ops.divide_no_nan, "value")


def aligned(*values: Any) -> list[Tensor]:
    """The values without a last axis of size 1 that only some of them have."""
    tensors = list(map(convert, values))
    rank = min(x.ndim for x in tensors)
    tensors = [x[..., 0] if x.dims[rank:] == (1,) else x for x in tensors]
    if len({x.ndim for x in tensors}) > 1:
        raise ValueError(
            f"The labels and the predictions have the shapes {[x.shape for x in tensors]}, but "
            "must have the same. For classes, take the `argmax` of the scores."
        )
    return tensors


def _running(
    default_name: str, each: Callable[..., Any], tensors: Any, weights: Any, name: Any
) -> Any:
    """The weighted mean of `each(*tensors)`, which gives the values and whether each counts."""

    def sums(tensors: Any, weights: Any) -> tuple[Tensor, Tensor]:
        values, counted = each(*aligned(*tensors))
        shares = against(values, convert(1 if weights is None else weights, FLOAT32))
        shares = ops.broadcast_to(shares * ops.cast(counted, FLOAT32), values.dims)
        return ops.sum(ops.cast(values, FLOAT32) * shares), ops.sum(shares)

    with recording_graph(f"metrics.{default_name}").name_scope(name or default_name):
        local = [GraphKeys.LOCAL_VARIABLES]
        kept = [Variable(0.0, False, local, name=own) for own in ("total", "count")]
        value, added = _ratio(*kept), op(sums, "Sum")(tensors, weights)
        return value, _ratio(*map(assign_add, kept, added), name="update_op")


def mean(values: Any, weights: Any = None, *, name: str | None = None) -> Any:
    """The mean of all the values so far."""
    return _running("mean", lambda x: (x, True), [values], weights, name)


def _comparing(default_name: str, each: Callable[[Tensor, Tensor], Any]) -> Callable[..., Any]:
    def metric(labels: Any, predictions: Any, weights: Any = None, *, name: Any = None) -> Any:
        return _running(default_name, each, [labels, predictions], weights, name)

    metric.__doc__ = f"The {default_name.replace('_', ' ')} of all the predictions so far."
    return metric


accuracy = _comparing("accuracy", lambda a, b: (ops.equal(a, ops.cast(b, a.dtype)), True))
precision = _comparing("precision", lambda a, b: (ops.cast(a, "bool"), ops.cast(b, "bool")))
recall = _comparing("recall", lambda a, b: (ops.cast(b, "bool"), ops.cast(a, "bool")))
mean_absolute_error = _comparing("mean_absolute_error", lambda a, b: (abs(a - b), True))
mean_squared_error = _comparing("mean_squared_error", lambda a, b: (ops.square(a - b), True))
