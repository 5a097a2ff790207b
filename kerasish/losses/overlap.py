"""Losses for segmentation, from the overlap of targets and predicted probabilities.

Each sums over `axis`. The default, `None`, gives one value for the whole batch.
"""

from typing import Any

from kerasish import ops
from kerasish.core import Tensor
from kerasish.core.settings import settings
from kerasish.losses.alignment import paired
from kerasish.losses.loss import BATCH_MEAN, LossFunctionWrapper
from kerasish.losses.weighting import mask_for


def _areas(name: str, y_true: Any, y_pred: Any, axis: Any) -> list[Tensor]:
    """The sizes of the overlap, the targets and the predictions."""
    y_true, y_pred = paired(name, y_true, y_pred)
    y_true = ops.broadcast_to(y_true, y_pred.dims)
    if (mask := mask_for(y_pred)) is not None:
        y_true, y_pred = ops.where(mask, y_true, 0), ops.where(mask, y_pred, 0)
    return [ops.sum(x, axis) for x in (y_true * y_pred, y_true, y_pred)]


def dice(y_true: Any, y_pred: Any, axis: Any = None) -> Tensor:
    """`1 - 2 * sum(y_true * y_pred) / (sum(y_true) + sum(y_pred))`."""
    both, true, predicted = _areas("dice", y_true, y_pred, axis)
    return 1 - 2 * both / (true + predicted + settings.epsilon)


def tversky(
    y_true: Any, y_pred: Any, alpha: float = 0.5, beta: float = 0.5, axis: Any = None
) -> Tensor:
    """`dice`, in which false positives count by `alpha` and false negatives by `beta`."""
    both, true, predicted = _areas("tversky", y_true, y_pred, axis)
    return 1 - both / (both + alpha * (predicted - both) + beta * (true - both) + settings.epsilon)


class Dice(LossFunctionWrapper):
    """`dice`, weighted and reduced."""

    def __init__(
        self,
        reduction: str | None = BATCH_MEAN,
        name: str | None = "dice",
        axis: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(dice, reduction, name, dtype, axis=axis)


class Tversky(LossFunctionWrapper):
    """`tversky`, weighted and reduced."""

    def __init__(
        self,
        alpha: float = 0.5,
        beta: float = 0.5,
        reduction: str | None = BATCH_MEAN,
        name: str | None = "tversky",
        axis: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(tversky, reduction, name, dtype, alpha=alpha, beta=beta, axis=axis)
