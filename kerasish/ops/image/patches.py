"""Cuts images and volumes into patches."""

import math
from typing import Any

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import reshape
from kerasish.core.primitives.convolution import Windows
from kerasish.ops.windows import (
    checked_padding,
    from_channels_last,
    padding_widths,
    per_axis,
    to_channels_last,
    zero_padded,
)


def extract_patches(
    images: Any,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """An image whose pixels are the patches of `size`, each flattened with its channels last.

    The batch axis is optional. Three sizes cut a volume. `strides` is `size` unless it is given.
    """
    given = convert(images)
    rank = 3 if isinstance(size, (tuple, list)) and len(size) == 3 else 2
    window = per_axis("size", size, rank)
    if given.ndim not in (rank + 1, rank + 2):
        raise ValueError(
            f"Patches of size {window} need {rank} spatial axes, one for channels, and perhaps "
            f"one for the batch, but received shape {given.shape}."
        )
    is_batch = given.ndim == rank + 2
    x = to_channels_last(given if is_batch else given[None], data_format)
    steps = window if strides is None else per_axis("strides", strides, rank)
    geometry = window, steps, per_axis("dilation_rate", dilation_rate, rank)
    widths = padding_widths(checked_padding(padding), x.dims[1:-1], *geometry)
    patches = Windows(*geometry)(zero_padded(x, widths))
    flat = reshape(patches, (*patches.dims[: rank + 1], math.prod(window) * x.dims[-1]))
    out = from_channels_last(flat, data_format)
    return out if is_batch else out[0]


def extract_patches_3d(
    volumes: Any,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """`extract_patches` for volumes, where one `size` stands for three."""
    window = per_axis("size", size, 3)
    return extract_patches(volumes, window, strides, dilation_rate, padding, data_format)
