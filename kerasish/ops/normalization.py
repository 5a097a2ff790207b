"""Centres and scales tensors."""

from typing import Any

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import cast, reshape
from kerasish.core.settings import settings
from kerasish.core.shapes import normalize_axes
from kerasish.ops import reductions
from kerasish.ops.elementwise import clip, rsqrt, square
from kerasish.ops.reductions import Axes
from kerasish.ops.shaping import squeeze
from kerasish.ops.tensors import as_float, widened

__all__ = [
    "batch_normalization", "layer_normalization", "moments", "normalize", "rms_normalization",
]  # fmt: skip


def moments(
    x: Any, axes: Axes, keepdims: bool = False, synchronized: bool = False
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`. On one device they are always `synchronized`."""
    x = as_float(x)
    wide, axes = widened(x), normalize_axes(axes, x.ndim)
    mean = reductions.mean(wide, axes, keepdims=True)
    variance = reductions.mean(square(wide - mean), axes, keepdims)
    return cast(mean if keepdims else squeeze(mean, axes), x.dtype), cast(variance, x.dtype)


def normalize(x: Any, axis: Axes = -1, order: int = 2, epsilon: float | None = None) -> Tensor:
    """`x` divided by its `order`-norm along `axis`, or by `epsilon` where that is greater."""
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"normalize received order={order!r}, but expected an integer from 1 up.")
    x = as_float(x)
    wide, epsilon = widened(x if x.ndim else x[None]), _or_default(epsilon)
    if order == 2:
        factor = rsqrt(clip(reductions.sum(square(wide), axis, True), epsilon * epsilon, None))
    else:
        factor = 1 / clip(reductions.norm(wide, order, axis, keepdims=True), epsilon, None)
    return cast(wide * factor, x.dtype)


def _or_default(epsilon: float | None) -> float:
    return settings.epsilon if epsilon is None else epsilon


def _aligned(values: Any, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Per-channel `values`, ready to broadcast along those `axes` of `x`."""
    values = convert(values, x.dtype)
    if values.size == 1:
        return reshape(values, ())
    return reshape(values, [size if axis in axes else 1 for axis, size in enumerate(x.dims)])


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    axis: int,
    offset: Any = None,
    scale: Any = None,
    epsilon: float = 1e-3,
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`, for vectors along `axis`."""
    x = as_float(x)
    wide, axes = widened(x), normalize_axes(axis, x.ndim)
    factor = rsqrt(_aligned(variance, wide, axes) + epsilon)
    factor = factor if scale is None else factor * _aligned(scale, wide, axes)
    out = (wide - _aligned(mean, wide, axes)) * factor
    return cast(out if offset is None else out + _aligned(offset, wide, axes), x.dtype)


def layer_normalization(
    x: Any,
    gamma: Any = None,
    beta: Any = None,
    axis: Axes = -1,
    epsilon: float | None = None,
    *,
    rms_scaling: bool = False,
) -> Tensor:
    """`x` with mean 0 and variance 1 over `axis`, times `gamma`, plus `beta`.

    With `rms_scaling`, it is scaled alike, but neither centred nor moved by `beta`.
    """
    x = as_float(x)
    wide, axes = widened(x), normalize_axes(axis, x.ndim)
    centred = wide - reductions.mean(wide, axes, keepdims=True)
    factor = rsqrt(reductions.mean(square(centred), axes, keepdims=True) + _or_default(epsilon))
    out = (wide if rms_scaling else centred) * factor
    out = out if gamma is None else out * _aligned(gamma, wide, axes)
    return cast(out if beta is None or rms_scaling else out + _aligned(beta, wide, axes), x.dtype)


def rms_normalization(
    x: Any, scale: Any = None, axis: Axes = -1, epsilon: float | None = None
) -> Tensor:
    """`x` divided by its root mean square over `axis`, times `scale`."""
    x = as_float(x)
    wide, axes = widened(x), normalize_axes(axis, x.ndim)
    out = wide * rsqrt(reductions.mean(square(wide), axes, keepdims=True) + _or_default(epsilon))
    return cast(out if scale is None else out * _aligned(scale, wide, axes), x.dtype)
