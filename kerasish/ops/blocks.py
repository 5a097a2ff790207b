"""Trades the pixels of blocks for channels, and back."""

from typing import Any

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import reshape, transpose
from kerasish.core.primitives.convolution import Overlap, Windows
from kerasish.core.shapes import can_match
from kerasish.ops.windows import checked_format, per_axis, to_channels_last, zero_padded

__all__ = ["depth_to_space", "fold", "space_to_depth", "unfold"]


def _checked(x: Any, block_size: int, *multiples: Any) -> None:
    if x.ndim != 4 or block_size < 1 or not all(can_match(rest, 0) for rest in multiples):
        raise ValueError(f"Images of shape {x.shape} do not divide into blocks of {block_size}.")


def depth_to_space(x: Any, block_size: int, data_format: str = "channels_last") -> Tensor:
    """A batch of images with each pixel's channels spread over a block of pixels."""
    x, side, is_last = convert(x), block_size, checked_format(data_format) == "channels_last"
    _checked(x, side, x.dims[-1 if is_last else 1] % (side * side))
    if is_last:
        batch, height, width, channels = x.dims
        blocks = transpose(reshape(x, (batch, height, width, side, side, -1)), (0, 1, 3, 2, 4, 5))
        return reshape(blocks, (batch, height * side, width * side, channels // side**2))
    batch, channels, height, width = x.dims
    blocks = transpose(reshape(x, (batch, -1, side, side, height, width)), (0, 1, 4, 2, 5, 3))
    return reshape(blocks, (batch, channels // side**2, height * side, width * side))


def space_to_depth(x: Any, block_size: int, data_format: str = "channels_last") -> Tensor:
    """The inverse of `depth_to_space`."""
    x, side, is_last = convert(x), block_size, checked_format(data_format) == "channels_last"
    space = x.dims[1:3] if is_last else x.dims[2:]
    _checked(x, side, *[size % side for size in space])
    batch, channels, (rows, columns) = x.dims[0], x.dims[-1 if is_last else 1], space
    rows, columns = rows // side, columns // side
    if is_last:
        blocks = reshape(x, (batch, rows, side, columns, side, channels))
        return reshape(transpose(blocks, (0, 1, 3, 2, 4, 5)), (batch, rows, columns, -1))
    blocks = reshape(x, (batch, channels, rows, side, columns, side))
    return reshape(transpose(blocks, (0, 1, 3, 5, 2, 4)), (batch, -1, rows, columns))


def _geometry(kernel_size: Any, stride: Any, dilation: Any) -> list[tuple[int, ...]]:
    given = {"kernel_size": kernel_size, "stride": stride, "dilation": dilation}
    return [per_axis(name, value, 2) for name, value in given.items()]


def unfold(
    x: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """The patches of `(batch, channels, height, width)`, as `(batch, channels * taps, patches)`."""
    x, widths = convert(x), tuple((n, n) for n in per_axis("padding", padding, 2, 0))
    if x.ndim != 4:
        raise ValueError(f"Received shape {x.shape}; expected (batch, channels, height, width).")
    x = zero_padded(to_channels_last(x, "channels_first"), widths)
    patches = Windows(*_geometry(kernel_size, stride, dilation))(x)
    batch, rows, columns, height, width, channels = patches.dims
    dims = batch, channels * height * width, rows * columns
    return reshape(transpose(patches, (0, 5, 3, 4, 1, 2)), dims)


def fold(
    x: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor:
    """Adds the patches of `unfold` into images of `output_size`, with their channels first."""
    x, (top, left) = convert(x), per_axis("padding", padding, 2, 0)
    height, width = per_axis("output_size", output_size, 2)
    window, strides, dilations = _geometry(kernel_size, stride, dilation)
    overlap = Overlap(window, strides, dilations, (height + 2 * top, width + 2 * left))
    (rows, columns), taps = overlap.places(overlap.space), window[0] * window[1]
    if x.ndim != 3 or not (can_match(x.dims[1] % taps, 0) and can_match(x.dims[2], rows * columns)):
        raise ValueError(
            f"fold received shape {x.shape}, but expected (batch, channels * {taps}, "
            f"{rows * columns}). Give the arguments that `unfold` had."
        )
    patches = reshape(x, (x.dims[0], x.dims[1] // taps, *window, rows, columns))
    images = overlap(transpose(patches, (0, 4, 5, 2, 3, 1)))
    return transpose(images[:, top : top + height, left : left + width], (0, 3, 1, 2))
