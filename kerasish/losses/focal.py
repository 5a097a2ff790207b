"""Cross-entropies that are scaled by `(1 - p) ** gamma`, so that easy samples count for less.

`p` is the probability that was given to the true class.
"""

from typing import Any

from kerasish import ops
from kerasish.core import Tensor, convert
from kerasish.core.settings import settings
from kerasish.core.shapes import can_match, normalize_axis
from kerasish.losses.alignment import label_pair, one_hot_pair, paired, per_element
from kerasish.losses.entropy import masked, smoothed, without_class
from kerasish.losses.loss import BATCH_MEAN, LossFunctionWrapper
from kerasish.losses.wrapping import arguments_in


def _focus(probability: Tensor, gamma: float) -> Tensor:
    # At 0, a power below 1 has an infinite slope.
    return ops.maximum(1 - probability, settings.epsilon) ** gamma


def _class_factors(alpha: Any, y_pred: Tensor, axis: int) -> Tensor:
    factors, classes = convert(alpha, y_pred.dtype), y_pred.dims[axis]
    if factors.ndim > 1 or (factors.dims and not can_match(factors.dims[0], classes)):
        raise ValueError(
            f"Received an alpha of shape {factors.shape}, but expected one number, or one for "
            f"each of the {classes} classes."
        )
    return factors


@per_element
def binary_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """Focal `binary_crossentropy`. Balancing weights class 1 by `alpha` and 0 by `1 - alpha`."""
    y_true, y_pred = paired("binary_focal_crossentropy", y_true, y_pred)
    y_true = ops.broadcast_to(smoothed(y_true, label_smoothing, 2), y_pred.dims)
    chance = ops.sigmoid(y_pred) if from_logits else y_pred
    focus = _focus(y_true * chance + (1 - y_true) * (1 - chance), gamma)
    if apply_class_balancing:
        focus *= y_true * alpha + (1 - y_true) * (1 - alpha)
    return ops.mean(focus * ops.binary_crossentropy(y_true, y_pred, from_logits), axis)


def categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: Any = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """Focal `categorical_crossentropy`, times `alpha`: one number, or one for each class."""
    y_true, y_pred = one_hot_pair("categorical_focal_crossentropy", y_true, y_pred, axis)
    later_axes = y_pred.ndim - 1 - normalize_axis(axis, y_pred.ndim)
    factors = ops.reshape(_class_factors(alpha, y_pred, axis), (-1,) + (1,) * later_axes)
    chances = ops.softmax(y_pred, axis) if from_logits else y_pred / ops.sum(y_pred, axis, True)
    targets = smoothed(y_true, label_smoothing, y_pred.dims[axis]) * factors
    return ops.categorical_crossentropy(targets * _focus(chances, gamma), y_pred, from_logits, axis)


def sparse_categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: Any = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
) -> Tensor:
    """`categorical_focal_crossentropy` for class indices. `ignore_class` is masked out."""
    labels, y_pred = label_pair("sparse_categorical_focal_crossentropy", y_true, y_pred, axis)
    labels, mask = without_class(labels, ignore_class)
    factors = _class_factors(alpha, y_pred, axis)
    values = ops.sparse_categorical_crossentropy(labels, y_pred, from_logits, axis)
    if factors.dims:
        factors = factors[ops.cast(labels, "int32")]
    return masked(factors * _focus(ops.exp(-values), gamma) * values, mask)


class BinaryFocalCrossentropy(LossFunctionWrapper):
    """`binary_focal_crossentropy`, weighted and reduced."""

    def __init__(
        self,
        apply_class_balancing: bool = False,
        alpha: float = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = BATCH_MEAN,
        name: str | None = "binary_focal_crossentropy",
        dtype: Any = None,
    ) -> None:
        super().__init__(binary_focal_crossentropy, **arguments_in(locals()))


class CategoricalFocalCrossentropy(LossFunctionWrapper):
    """`categorical_focal_crossentropy`, weighted and reduced."""

    def __init__(
        self,
        alpha: Any = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = BATCH_MEAN,
        name: str | None = "categorical_focal_crossentropy",
        dtype: Any = None,
    ) -> None:
        super().__init__(categorical_focal_crossentropy, **arguments_in(locals()))


class SparseCategoricalFocalCrossentropy(LossFunctionWrapper):
    """`sparse_categorical_focal_crossentropy`, weighted and reduced."""

    def __init__(
        self,
        alpha: Any = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        reduction: str | None = BATCH_MEAN,
        name: str | None = "sparse_categorical_focal_crossentropy",
        dtype: Any = None,
    ) -> None:
        super().__init__(sparse_categorical_focal_crossentropy, **arguments_in(locals()))
