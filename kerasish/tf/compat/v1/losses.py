"""`tf.losses`: weighted means, each of which joins the collection `GraphKeys.LOSSES`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from kerasish import ops
from kerasish.core import Tensor, convert
from kerasish.losses.weighting import against
from kerasish.tf import math, nn
from kerasish.tf.compat.v1.graphs import GraphKeys, get_default_graph
from kerasish.tf.compat.v1.metrics import aligned
from kerasish.tf.spelling import Op, spell


def _loss(each: Callable[..., Tensor], first: str) -> Op:
    def value(labels: Any, outputs: Any, weights: Any) -> Tensor:
        """The sum of the weighted losses, divided by the number of weights that are not zero."""
        losses = each(labels, outputs)
        weights = ops.broadcast_to(against(losses, convert(weights, losses.dtype)), losses.dims)
        counted = ops.cast(ops.count_nonzero(weights), losses.dtype)
        return ops.divide_no_nan(ops.sum(losses * weights), counted)

    noted = spell(value, first, weights=1.0)

    @wraps(noted)
    def collected(*args: Any, **kwargs: Any) -> Tensor:
        # Outside the op, which every session calls again.
        get_default_graph().add_to_collection(GraphKeys.LOSSES, loss := noted(*args, **kwargs))
        return loss

    return collected


def _by_element(each: Op, first: str = "labels predictions") -> Op:
    return _loss(lambda labels, outputs: each(*aligned(labels, outputs)), first)


mean_squared_error = _by_element(math.squared_difference)
absolute_difference = _by_element(lambda labels, predictions: abs(labels - predictions))
sigmoid_cross_entropy = _by_element(
    nn.sigmoid_cross_entropy_with_logits, "multi_class_labels logits"
)
softmax_cross_entropy = _loss(
    lambda labels, logits: nn.softmax_cross_entropy_with_logits(ops.stop_gradient(labels), logits),
    "onehot_labels logits",
)
sparse_softmax_cross_entropy = _loss(nn.sparse_softmax_cross_entropy_with_logits, "labels logits")
