"""Convolutions over any number of spatial axes.

Inputs are `(batch, *space, channels)`, or `(batch, channels, *space)` with "channels_first".
Kernels have one layout for both.
"""

from typing import Any

from kerasish.core import Dims, Tensor
from kerasish.core.arithmetic import reshape
from kerasish.core.conversion import promote
from kerasish.core.primitives.convolution import Convolve
from kerasish.core.shapes import can_match, is_static
from kerasish.ops.windows import (
    checked_padding,
    from_channels_last,
    padding_widths,
    per_axis,
    to_channels_last,
    zero_padded,
)

__all__ = ["conv", "conv_transpose", "depthwise_conv", "separable_conv"]


def _operands(
    inputs: Any, kernel: Any, data_format: str | None, channel_axis: int, grouped: bool = False
) -> tuple[Tensor, Tensor, int]:
    """The inputs with their channels last, the kernel, and the number of groups."""
    given, kernel = promote(inputs, kernel)
    x = to_channels_last(given, data_format)
    if kernel.ndim != x.ndim:
        raise ValueError(
            f"Received inputs of shape {given.shape} and a kernel of shape {kernel.shape}, but "
            "expected equally many axes: a kernel has the window's, and two for channels."
        )
    channels, taken = x.dims[-1], kernel.dims[channel_axis]
    groups = max(channels // taken, 1) if grouped and is_static((channels, taken)) else 1
    if not can_match(channels, taken * groups):
        raise ValueError(
            f"Inputs of shape {given.shape} have {channels} channels, but the kernel of shape "
            f"{kernel.shape} takes {taken}{', or a multiple' * grouped}. Check `data_format`."
        )
    return x, kernel, groups


def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """The cross-correlation with a kernel `(*window, channels / groups, filters)`."""
    x, kernel, groups = _operands(inputs, kernel, data_format, -2, grouped=True)
    space, rank = x.dims[1:-1], x.ndim - 2
    steps, gaps = per_axis("strides", strides, rank), per_axis("dilation_rate", dilation_rate, rank)
    geometry = kernel.dims[:-2], steps, gaps
    widths = padding_widths(checked_padding(padding, rank == 1), space, *geometry)
    return from_channels_last(Convolve(*geometry, widths, space, groups)(x, kernel), data_format)


def depthwise_conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """Each channel by itself, with a kernel `(*window, channels, multiplier)`."""
    x, kernel, _ = _operands(inputs, kernel, data_format, -2)
    *window, channels, multiplier = kernel.dims
    kernel = reshape(kernel, (*window, 1, channels * multiplier))
    x = reshape(x, (*x.dims[:-1], channels))
    out = conv(x, kernel, strides, padding, "channels_last", dilation_rate)
    return from_channels_last(out, data_format)


def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """`depthwise_conv`, and then `conv` with a kernel `(1, ..., channels, filters)`."""
    x = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(x, pointwise_kernel, data_format=data_format)


def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    """The gradient of `conv` by its inputs, with a kernel `(*window, filters, channels)`.

    An axis of size `n` becomes `n * stride` with "same", and `(n - 1) * stride + max(window,
    stride)` with "valid". With an `output_padding` it becomes `(n - 1) * stride + output_padding`,
    plus `window % 2` with "same" or `window` with "valid".
    """
    x, kernel, _ = _operands(inputs, kernel, data_format, -1)
    rank, is_same = x.ndim - 2, checked_padding(padding) == "same"
    steps, gaps = per_axis("strides", strides, rank), per_axis("dilation_rate", dilation_rate, rank)
    extras = None if output_padding is None else per_axis("output_padding", output_padding, rank, 0)
    space, widths, unreached = [], [], []
    for axis, stride in enumerate(steps):
        span = (kernel.dims[axis] - 1) * gaps[axis] + 1
        if extras is None:
            last = stride if is_same else max(span, stride)
        else:
            last = extras[axis] + (span % 2 if is_same else span)
        space.append((x.dims[axis + 1] - 1) * stride + last)
        cut = max(span - last, 0)
        widths.append((cut // 2, cut - cut // 2))
        # An output that is longer by whole strides has room for more windows, which get zeros.
        unreached.append((0, max(last - span, 0) // stride))
    convolve = Convolve(kernel.dims[:-2], steps, gaps, tuple(widths), tuple(space), result="input")
    return from_channels_last(convolve(kernel, zero_padded(x, tuple(unreached))), data_format)


def conv_transpose_to(
    inputs: Any, kernel: Any, space: Dims, strides: Any, padding: str, data_format: str, gaps: Any
) -> Tensor:
    """`conv_transpose`, for a result whose spatial sizes are given."""
    x, kernel, _ = _operands(inputs, kernel, data_format, -1)
    geometry = kernel.dims[:-2], per_axis("strides", strides, x.ndim - 2), tuple(gaps)
    widths = padding_widths(checked_padding(padding), space, *geometry)
    convolve = Convolve(*geometry, widths, space, result="input")
    reached = Convolve(*geometry, widths, space).infer(
        convolve.infer(kernel.spec, x.spec), kernel.spec
    )
    if not all(map(can_match, reached.dims, x.dims)):
        raise ValueError(
            f"A convolution of the sizes {space} gives shape {reached.dims}, but the input has "
            f"shape {x.shape}. Check the output shape, the strides and the padding."
        )
    return from_channels_last(convolve(kernel, x), data_format)
