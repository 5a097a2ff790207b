"""Orders the elements along an axis, and finds those of a given rank."""

import math
from typing import Any

import numpy as np

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import as_dims, cast, reshape, where
from kerasish.core.conversion import promote
from kerasish.core.dtypes import FLOAT64, INT32
from kerasish.core.errors import suggest
from kerasish.core.primitives.checks import check
from kerasish.core.primitives.gather import Gather
from kerasish.core.primitives.reductions import ArgSort
from kerasish.core.shapes import is_static, normalize_axes
from kerasish.ops import elementwise, indexing, reductions
from kerasish.ops.reductions import Axes
from kerasish.ops.shaping import expand_dims, flat_or_axis, flip, moveaxis
from kerasish.ops.tensors import as_float

__all__ = [
    "argsort", "digitize", "median", "percentile", "quantile", "searchsorted", "sort", "unique",
]  # fmt: skip

# From an exact position among the sorted values to the position that is read.
_METHODS = {
    "linear": lambda place: place,
    "lower": elementwise.floor,
    "higher": elementwise.ceil,
    "nearest": elementwise.round,
    "midpoint": lambda place: (elementwise.floor(place) + elementwise.ceil(place)) / 2,
}


def argsort(x: Any, axis: int | None = -1) -> Tensor:
    """The int32 indices that sort `axis` upwards. Ties keep their order, and NaN comes last."""
    x, axis = flat_or_axis(x, axis)
    return ArgSort(axis)(x)


def sort(x: Any, axis: int | None = -1) -> Tensor:
    """`x` sorted upwards along `axis`, with NaN last."""
    return indexing.take_along_axis(x, argsort(x, axis), axis)


def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    """The distinct elements, or slices along `axis`, always sorted. It runs eagerly."""
    if size is not None or fill_value is not None:
        raise NotImplementedError("unique does not support `size`. Pad or cut its result.")
    x = convert(x)
    found = np.unique(x.concrete(), True, True, True, axis)
    first, inverse, counts = (convert(array, INT32) for array in found[1:])
    wanted = return_index, return_inverse, return_counts
    extras = [array for array, flag in zip((first, inverse, counts), wanted, strict=True) if flag]
    values = indexing.take(x, first, axis)
    return (values, *extras) if extras else values


def top_k(x: Any, k: Any, sorted: bool = True, is_stable: bool = True) -> tuple[Tensor, Tensor]:
    """The `k` greatest values on the last axis and their indices; always sorted and stable."""
    (x, axis), (k,) = flat_or_axis(x, -1), as_dims(k)
    size = x.dims[axis]
    if is_static((k, size)) and not 0 <= k <= size:
        raise ValueError(f"top_k received k={k}, but the last axis of {x.shape} has {size} values.")
    # Reversing before and after the sort puts the first of a tie first.
    order = size - 1 - flip(argsort(flip(x, axis)), axis)
    indices = indexing.slice(order, (0,) * x.ndim, (*x.dims[:-1], k))
    return indexing.take_along_axis(x, indices, axis), indices


def in_top_k(targets: Any, predictions: Any, k: int) -> Tensor:
    """Whether fewer than `k` predictions exceed that of the target class, which is not NaN."""
    predictions = convert(predictions)
    own = indexing.take_along_axis(predictions, expand_dims(targets, -1), -1)
    return (reductions.sum(predictions > own, -1) < k) & (own == own)[..., 0]


def searchsorted(sorted_sequence: Any, values: Any, side: str = "left") -> Tensor:
    """Where each value would go in a sorted vector: before its equals, or after for "right"."""
    sequence, values = promote(sorted_sequence, values)
    if sequence.ndim != 1 or side not in ("left", "right"):
        raise ValueError(
            f"searchsorted received shape {sequence.shape} and side={side!r}, but expected a "
            'vector, and "left" or "right".'
        )
    size = len(sequence)
    found = cast(values != values, INT32) * size
    for bit in reversed(range(size.bit_length())):
        trial = found + (1 << bit)
        probe = Gather()(sequence, elementwise.minimum(trial, size) - 1)
        is_past = probe < values if side == "left" else probe <= values
        found = where(is_past & (trial <= size), trial, found)
    return found


def digitize(x: Any, bins: Any) -> Tensor:
    """For each element, how many of the rising `bins` edges are at or below it."""
    bins = convert(bins)
    check(bins[1:], bins[1:] >= bins[:-1], "The bin edge {value} is out of order", "Sort `bins`.")
    return searchsorted(bins, x, "right")


def quantile(
    x: Any, q: Any, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """The values below which the shares `q` of the elements lie. The axes of `q` come first."""
    if method not in _METHODS:
        raise ValueError(f"Unknown quantile method {method!r}. {suggest(method, _METHODS)}")
    x, q = as_float(x), convert(q, FLOAT64)
    q = check(q, (q >= 0) & (q <= 1), "Received the quantile {value}", "Expected 0 to 1.")
    axes = normalize_axes(axis, x.ndim)
    count = math.prod(x.dims[a] for a in axes)
    if count == 0:
        raise ValueError(f"Shape {x.shape} has no elements to take a quantile of.")
    rest = [1 if a in axes else n for a, n in enumerate(x.dims) if keepdims or a not in axes]
    ranked = sort(reshape(moveaxis(x, axes, tuple(range(len(axes)))), (count, *rest)), 0)
    place = _METHODS[method](q * (count - 1))
    below, above = elementwise.floor(place), elementwise.ceil(place)
    low, high = ranked[cast(below, INT32)], ranked[cast(above, INT32)]
    share = reshape(cast(place - below, x.dtype), q.dims + (1,) * len(rest))
    between = where(share == 0, low, low * (1 - share) + high * share)
    return where(elementwise.isnan(ranked[-1]), math.nan, between)


def percentile(
    x: Any, q: Any, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile`, for `q` from 0 to 100."""
    return quantile(x, convert(q, FLOAT64) / 100, axis, method, keepdims)


def median(x: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The middle value, or the mean of the two middle ones."""
    return quantile(x, 0.5, axis, keepdims=keepdims)
