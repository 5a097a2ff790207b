"""Extends tensors at their edges."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core import Size, Tensor, convert
from kerasish.core.arguments import one_of
from kerasish.core.arithmetic import as_dims, broadcast_to, cast, concatenate
from kerasish.core.primitives.views import Pad
from kerasish.core.shapes import larger
from kerasish.core.sizes import as_sizes
from kerasish.ops import elementwise, reductions, sorting
from kerasish.ops.creation import positions
from kerasish.ops.shaping import along

__all__ = ["pad"]


def _reflected(places: Tensor, size: Size) -> Tensor:
    period = larger(2 * size - 2, 1)
    return elementwise.minimum(places % period, -places % period)


# From positions that may lie outside an axis of some size to the positions that they copy.
_COPIES: dict[str, Callable[[Tensor, Size], Tensor]] = {
    "edge": lambda places, size: elementwise.clip(places, 0, size - 1),
    "reflect": _reflected,
    "symmetric": lambda places, size: elementwise.minimum(
        places % (2 * size), ~places % (2 * size)
    ),
    "wrap": lambda places, size: places % size,
    "circular": lambda places, size: places % size,
}
_STATISTICS: dict[str, Callable[..., Tensor]] = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": sorting.median,
}
_MODES = ("constant", "empty", "linear_ramp", *_COPIES, *_STATISTICS)


def _widths(pad_width: Any, x: Tensor) -> list[tuple[Size, ...]]:
    given = tree.map_structure(as_sizes, pad_width)
    widths = np.array(given, object)
    if widths.ndim <= 2 and all(
        n in (1, m) for n, m in zip(widths.shape[::-1], (2, x.ndim), strict=False)
    ):
        pairs = [as_dims(pair) for pair in np.broadcast_to(widths, (x.ndim, 2))]
        if not any(type(width) is int and width < 0 for pair in pairs for width in pair):
            return pairs
    raise ValueError(
        f"Received pad_width={pad_width} for shape {x.shape}, but expected one width, one "
        "(before, after) pair, or a pair for each axis, with no width below 0."
    )


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    """`x` with `(before, after)` more elements on each axis, filled as in `numpy.pad`."""
    mode = mode.lower() if isinstance(mode, str) else mode  # TensorFlow's are in capitals.
    one_of("mode", mode, _MODES)
    if constant_values is not None and mode != "constant":
        raise ValueError(f'`constant_values` needs mode="constant", but received mode={mode!r}.')
    x = convert(x)
    widths = _widths(pad_width, x)
    if mode in ("constant", "empty") and constant_values is None:
        dims = tuple(size + sum(pair) for size, pair in zip(x.dims, widths, strict=True))
        return Pad(dims, tuple(before for before, _ in widths), (1,) * x.ndim)(x)
    for axis, (before, after) in enumerate(widths):
        if before == after == 0:
            continue
        size = x.dims[axis]
        if size == 0 and mode != "constant":
            raise ValueError(
                f"Axis {axis} of shape {x.shape} is empty, so it has no {mode} values."
            )
        if mode in _COPIES:
            x = along(x, axis, _COPIES[mode](positions(before + size + after) - before, size))
            continue
        if mode == "constant":
            fills = list(broadcast_to(convert(constant_values, x.dtype), (x.ndim, 2))[axis])
        elif mode == "linear_ramp":
            rise, fall = positions(before, axis, x.ndim), after - 1 - positions(after, axis, x.ndim)
            first, last = along(x, axis, slice(1)), along(x, axis, slice(-1, None))
            fills = [first * rise / before, last * fall / after]
            fills = fills if x.dtype.kind == "f" else list(map(elementwise.floor, fills))
        else:
            value = _STATISTICS[mode](x, axis, keepdims=True)
            fills = [value if x.dtype.kind == "f" else elementwise.round(value)] * 2
        front, back = (
            broadcast_to(cast(fill, x.dtype), (*x.dims[:axis], width, *x.dims[axis + 1 :]))
            for fill, width in zip(fills, (before, after), strict=True)
        )
        x = concatenate([front, x, back], axis)
    return x
