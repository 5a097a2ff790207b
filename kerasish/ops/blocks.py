"""Trades the pixels of square blocks for channels, and back."""

from typing import Any

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import reshape, transpose
from kerasish.core.shapes import can_match
from kerasish.ops.windows import checked_format

__all__ = ["depth_to_space", "space_to_depth"]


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
