"""Running sums and means."""

import math
from collections.abc import Callable
from typing import Any

from kerasish import ops
from kerasish.core import DType, Tensor, convert
from kerasish.core.dtypes import FLOAT32, FLOAT64
from kerasish.core.shapes import larger
from kerasish.losses.weighting import against, as_weights, mask_for, rank_of, spread_scalar
from kerasish.losses.wrapping import WrapsFunction
from kerasish.metrics.metric import Metric


def _summing_dtype(dtype: DType) -> DType:
    """The type in which one batch is summed: never a half float, and exact for integers."""
    return FLOAT32 if dtype.kind == "f" and dtype.bits <= 32 else FLOAT64


def _weighted(
    values: Any, sample_weight: Any, dtype: DType, y_pred: Any = None
) -> tuple[Tensor, Tensor | None, int]:
    """`values` times their weights and mask, those weights, and how many axes they tell apart."""
    values = convert(values)
    mask, weights = mask_for(values, y_pred), as_weights(sample_weight, dtype)
    masks = values._keras_mask, getattr(y_pred, "_keras_mask", None)
    sample_axes = max(1, rank_of(weights), *map(rank_of, masks))
    values = ops.cast(values, dtype)
    if weights is not None:
        values = values if values.dims else ops.broadcast_to(values, weights.dims)
        weights = ops.broadcast_to(against(values, weights), values.dims)
        values = values * weights
    if mask is not None:
        values = ops.where(mask, values, 0)
        weights = ops.cast(mask, dtype) if weights is None else ops.where(mask, weights, 0)
    return values, weights, sample_axes


class Sum(Metric):
    """The weighted sum of all values."""

    def __init__(self, name: str | None = "sum", dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.total = self._add_total("total")

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        values, _, _ = _weighted(values, sample_weight, _summing_dtype(self.dtype))
        self.total.assign_add(ops.sum(values))

    def result(self) -> Tensor:
        return convert(self.total, self.dtype)


class Mean(Metric):
    """The weighted mean over samples, or 0 before any.

    A sample is a row of `values`, unless the weights or the mask have more axes than one.
    """

    def __init__(self, name: str | None = "mean", dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.total, self.count = self._add_total("total"), self._add_total("count")

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        self._add(values, sample_weight)

    def _add(self, values: Any, weights: Any, y_pred: Any = None) -> None:
        values, weights, sample_axes = _weighted(
            values, weights, _summing_dtype(self.dtype), y_pred
        )
        total = ops.sum(values)
        count = math.prod(values.dims[:sample_axes]) if weights is None else ops.sum(weights)
        if (width := larger(math.prod(values.dims[sample_axes:]), 1)) != 1:
            total /= width
            count = count if weights is None else count / width
        self.total.assign_add(total)
        self.count.assign_add(count)

    def result(self) -> Tensor:
        return ops.cast(ops.divide_no_nan(self.total, self.count), self.dtype)


class MeanMetricWrapper(WrapsFunction, Mean):
    """The mean of `fn(y_true, y_pred, **kwargs)`.

    A result that is one number for the whole batch counts once for each of its samples.
    """

    def __init__(
        self, fn: Callable[..., Any], name: str | None = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name, dtype)
        self._wrap(fn, kwargs)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:  # type: ignore[override]
        weights = as_weights(sample_weight, _summing_dtype(self.dtype))
        y_true, y_pred = self._operands(y_true, y_pred, weights)
        values = convert(self._call_function(y_true, y_pred))
        if not values.dims and weights is not None and weights.size != 1:
            values = spread_scalar(self.name, values, weights)
        elif not values.dims:
            values = ops.broadcast_to(values, getattr(y_pred, "dims", ())[:1])
        self._add(values, weights, y_pred)


class PlainMetric(MeanMetricWrapper):
    """The base of the mean `of` a function that has no options."""

    def __init__(self, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(self._function, name, dtype)
