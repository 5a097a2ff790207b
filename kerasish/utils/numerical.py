"""Small steps that prepare arrays. Tensors give tensors, and anything else NumPy arrays."""

from typing import Any

import numpy as np

from kerasish import ops
from kerasish.core import convert
from kerasish.core.primitives.checks import check
from kerasish.core.settings import settings
from kerasish.core.tensor import Operand


def to_categorical(x: Any, num_classes: int | None = None) -> Any:
    """Class indices as one-hot rows. `num_classes` defaults to the largest index plus one.

    A last axis of size 1 is replaced by the classes. An index that is no class raises.
    """
    labels = convert(x)
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = ops.squeeze(labels, -1)
    if labels.dtype.kind != "f":
        labels = ops.cast(labels, "int64")
    classes = num_classes or int(np.nanmax(labels.concrete(), initial=0)) + 1
    indices = ops.cast(labels, "int64")
    valid = (labels >= 0) & (labels < classes) & (labels == indices)
    fix = "Expected whole numbers from 0 to {0}: raise num_classes, or number the classes from 0."
    labels = check(labels, valid, "to_categorical received the class {value}", fix, (classes - 1,))
    if isinstance(x, Operand):
        return ops.one_hot(ops.cast(labels, "int64"), classes)
    return (indices.concrete()[..., None] == np.arange(classes)).astype(np.float64)


def normalize(x: Any, axis: Any = -1, order: int = 2) -> Any:
    """`x` divided by its `order`-norm along `axis`. Zeros stay zeros."""
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"Received order={order!r}, but expected an integer of at least 1.")
    if isinstance(x, Operand):
        total = ops.sum(ops.abs(x) ** order, axis, keepdims=True)
        return x / ops.maximum(total, settings.epsilon**order) ** (1 / order)
    x = np.asarray(x)
    norm = np.linalg.vector_norm(x, axis=axis, keepdims=True, ord=order)
    return x / np.where(norm == 0, 1, norm)
