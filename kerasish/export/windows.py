"""The rules for convolutions and sliding windows. ONNX puts the channels before the space."""

import math
from functools import partial
from typing import Any

from kerasish.core import Tensor
from kerasish.core.arithmetic import full, reshape
from kerasish.core.dtypes import FLOAT32
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.convolution import Convolve, Overlap, WindowArgMax, WindowMax, Windows
from kerasish.core.primitives.elementwise import MAXIMUM
from kerasish.core.primitives.gather import Gather, Scatter
from kerasish.core.primitives.reductions import ArgExtreme, Reduce
from kerasish.core.primitives.views import Iota, Pad, Slice, Transpose
from kerasish.core.shapes import Dims, is_static
from kerasish.export.scope import Scope, Value, carrier, rule


def _geometry(p: Any) -> dict[str, Any]:
    return {"kernel_shape": p.window, "strides": p.strides, "dilations": p.dilations}


def _channels_first(s: Scope, x: Value) -> str:
    return s.transpose(s.wide(x), [0, len(x.dims) - 1, *range(1, len(x.dims) - 1)])


def _channels_last(s: Scope, x: str, like: Value) -> str:
    return s.narrow(s.transpose(x, [0, *range(2, len(like.dims)), 1]), like.dtype)


def _indices(p: Any, space: Dims) -> list[Tensor]:
    """For each axis, the position of each tap; they broadcast to `(*places, *window)`."""

    def along(axis: int, size: Any) -> Tensor:
        return reshape(Iota(size)(), (size, *[1] * (2 * len(space) - axis - 1)))

    return [
        along(axis, count) * p.strides[axis]
        + along(len(space) + axis, p.window[axis]) * p.dilations[axis]
        for axis, count in enumerate(p.places(space))
    ]


def _batch_inside(x: Tensor) -> Tensor:
    return Transpose((*range(1, x.ndim - 1), 0, x.ndim - 1))(x)


def _batch_outside(x: Tensor) -> Tensor:
    return Transpose((x.ndim - 2, *range(x.ndim - 2), x.ndim - 1))(x)


@rule(Windows)
def _windows(s: Scope, p: Windows, x: Value) -> str:
    return s.define(
        lambda x: _batch_outside(Gather()(_batch_inside(x), *_indices(p, x.dims[1:-1]))), x
    )


@rule(Overlap)
def _overlap(s: Scope, p: Overlap, windows: Value) -> str:
    def added(x: Tensor) -> Tensor:
        zeros = full((*p.space, x.dims[0], x.dims[-1]), 0, x.dtype)
        return _batch_outside(Scatter(add=True)(zeros, _batch_inside(x), *_indices(p, p.space)))

    return s.define(added, windows)


@rule(WindowMax)
def _window_max(s: Scope, p: WindowMax, x: Value) -> str:
    def by_windows(x: Tensor) -> Tensor:
        dims = p.infer(x.spec).dims
        taps = Windows(p.window, p.strides, p.dilations)(x)
        taps = reshape(taps, (*dims[:-1], math.prod(p.window), dims[-1]))
        is_index, axis = isinstance(p, WindowArgMax), x.ndim - 1
        fold = ArgExtreme(MAXIMUM, axis) if is_index else Reduce(MAXIMUM, (axis,))
        return reshape(fold(taps), dims)

    if isinstance(p, WindowArgMax) or x.dtype.kind != "f" or len(p.window) > 3:
        return s.define(by_windows, x)
    return _channels_last(s, s.op("MaxPool", _channels_first(s, x), **_geometry(p)), x)


def _convolve_by_windows(p: Convolve, a: Tensor, b: Tensor) -> Tensor:
    """For the kernel's gradient, and for types that runtimes do not convolve."""

    def grouped(x: Tensor) -> Tensor:
        return reshape(x, (*x.dims[:-1], p.groups, x.dims[-1] // p.groups))

    rank, shapes = len(p.window), p.shapes(a.dims, b.dims)
    places, window = "hijklm"[:rank], "uvwxyz"[:rank]
    taps, kernel, output = f"b{places}{window}gc", f"{window}cgf", f"b{places}gf"
    batch, *_, channels = shapes["input"]
    placing = (0, *[low for low, _ in p.padding], 0), (1,) * (rank + 2)
    sliding = p.window, p.strides, p.dilations
    if p.result == "input":
        parts = Contract(kernel, output, taps)(grouped(a), grouped(b))
        whole = Overlap(*sliding, p.padded)(reshape(parts, (*parts.dims[:-2], channels)))
        return Slice(shapes["input"], *placing)(whole)
    seen = grouped(Windows(*sliding)(Pad((batch, *p.padded, channels), *placing)(a)))
    letters = (kernel, output) if p.result == "output" else (output, kernel)
    return reshape(Contract(taps, *letters)(seen, grouped(b)), shapes[p.result])


@rule(Convolve)
def _convolve(s: Scope, p: Convolve, a: Value, b: Value) -> str:
    if p.result == "kernel" or carrier(a.dtype) is not FLOAT32:
        return s.define(partial(_convolve_by_windows, p), a, b)
    image, kernel = (a, b) if p.result == "output" else (b, a)
    rank, x = len(p.window), _channels_first(s, image)
    weights = s.transpose(s.wide(kernel), [rank + 1, rank, *range(rank)])
    lows, highs = zip(*p.padding, strict=True)
    attributes = _geometry(p) | {"group": p.groups}
    if p.result == "input":
        # Negative padding crops. The end may lie beyond the last window, and gets zeros there.
        axes = zip(image.dims[1:-1], p.strides, p.spans, lows, p.space, strict=True)
        after = [low + size - (count - 1) * step - span for count, step, span, low, size in axes]
        out = s.op("ConvTranspose", x, weights, **attributes)
        out = s.op("Pad", out, s.sizes([0, 0, *[-low for low in lows], 0, 0, *after]))
    elif is_static(lows + highs):
        out = s.op("Conv", x, weights, pads=lows + highs, **attributes)
    else:
        padded = s.op("Pad", x, s.sizes([0, 0, *lows, 0, 0, *highs]))
        out = s.op("Conv", padded, weights, **attributes)
    return _channels_last(s, out, image)
