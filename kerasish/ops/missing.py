"""Reductions that leave out NaN. Where nothing else is left, they give NaN, or a neutral value."""

import math
from collections.abc import Callable
from typing import Any

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import cast, where
from kerasish.core.conversion import promote
from kerasish.core.dtypes import FLOAT64
from kerasish.ops import reductions
from kerasish.ops.elementwise import isnan, maximum, minimum, square
from kerasish.ops.reductions import Axes
from kerasish.ops.sorting import quantile_of
from kerasish.ops.tensors import as_float, widened

__all__ = [
    "fmax", "fmin", "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean",
    "nanmedian", "nanmin", "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
]  # fmt: skip


def _filled(x: Any, value: Any, unless: Tensor | None = None) -> Tensor:
    """`x` with `value` in the place of NaN, but for the places that `unless` marks."""
    x = convert(x)
    if x.dtype.kind not in "fc":
        return x
    return where(isnan(x) if unless is None else isnan(x) & ~unless, value, x)


def fmax(x1: Any, x2: Any) -> Tensor:
    """`maximum`, but a number wins over NaN."""
    x1, x2 = promote(x1, x2)
    return maximum(_filled(x1, x2), _filled(x2, x1))


def fmin(x1: Any, x2: Any) -> Tensor:
    """`minimum`, but a number wins over NaN."""
    x1, x2 = promote(x1, x2)
    return minimum(_filled(x1, x2), _filled(x2, x1))


def nansum(x: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`sum`, with NaN as 0."""
    return reductions.sum(_filled(x, 0), axis, keepdims)


def nanprod(x: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`prod`, with NaN as 1."""
    return reductions.prod(_filled(x, 1), axis, keepdims)


def nancumsum(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """`cumsum`, with NaN as 0."""
    return reductions.cumsum(_filled(x, 0), axis, dtype)


def nancumprod(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """`cumprod`, with NaN as 1."""
    return reductions.cumprod(_filled(x, 1), axis, dtype)


def nanmax(x: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`max`, without NaN."""
    is_empty = reductions.all(isnan(x), axis, True)
    return reductions.max(_filled(x, -math.inf, is_empty), axis, keepdims)


def nanmin(x: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`min`, without NaN."""
    is_empty = reductions.all(isnan(x), axis, True)
    return reductions.min(_filled(x, math.inf, is_empty), axis, keepdims)


def _locate(extreme: Callable[..., Tensor], x: Any, axis: int | None, keepdims: bool) -> Tensor:
    hits = convert(x) == extreme(x, axis, True)
    return where(reductions.any(hits, axis, keepdims), reductions.argmax(hits, axis, keepdims), -1)


def nanargmax(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """`argmax`, without NaN; or -1 if there is nothing else."""
    return _locate(nanmax, x, axis, keepdims)


def nanargmin(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """`argmin`, without NaN; or -1 if there is nothing else."""
    return _locate(nanmin, x, axis, keepdims)


def nanmean(x: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`mean`, without NaN."""
    x = as_float(x)
    count = reductions.sum(~isnan(x), axis, keepdims)
    return cast(nansum(widened(x), axis, keepdims) / count, x.dtype)


def nanvar(x: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`var`, without NaN."""
    x = as_float(x)
    wide, is_number = widened(x), ~isnan(x)
    squares = square(where(is_number, wide - nanmean(wide, axis, True), 0))
    total, count = (reductions.sum(part, axis, keepdims) for part in (squares, is_number))
    return cast(total / count, x.dtype)


def nanstd(x: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`std`, without NaN."""
    x = as_float(x)
    return cast(reductions.root(nanvar(widened(x), axis, keepdims)), x.dtype)


def nanquantile(
    x: Any, q: Any, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`quantile`, without NaN."""
    return quantile_of(x, q, axis, method, keepdims, skips_nan=True)


def nanpercentile(
    x: Any, q: Any, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Tensor:
    """`percentile`, without NaN."""
    return nanquantile(x, convert(q, FLOAT64) / 100, axis, method, keepdims)


def nanmedian(x: Any, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`median`, without NaN."""
    return nanquantile(x, 0.5, axis, keepdims=keepdims)
