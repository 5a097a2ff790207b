"""Converts images between colour spaces. Floats run from 0 to 1."""

from typing import Any

from kerasish.core import Tensor
from kerasish.core.arithmetic import cast, where
from kerasish.core.shapes import can_match
from kerasish.ops import reductions
from kerasish.ops.elementwise import clip, divide_no_nan, floor, maximum, minimum
from kerasish.ops.image.geometry import image_axes
from kerasish.ops.shaping import expand_dims, stack, unstack
from kerasish.ops.tensors import as_float


def _planes(images: Any, data_format: str | None, floats: bool = True) -> tuple[list[Tensor], int]:
    x, _, _, axis = image_axes(images, data_format)
    if not can_match(x.dims[axis], 3):
        raise ValueError(f"Received images of shape {x.shape}, but expected three channels.")
    if floats and x.dtype.kind != "f":
        raise ValueError(f"Received {x.dtype} images, but expected floats from 0 to 1.")
    return unstack(x, 3, axis), axis


def rgb_to_grayscale(images: Any, data_format: str | None = None) -> Tensor:
    """The brightness, as one channel."""
    planes, axis = _planes(images, data_format, floats=False)
    red, green, blue = map(as_float, planes)
    return cast(expand_dims(0.2989 * red + 0.587 * green + 0.114 * blue, axis), planes[0].dtype)


def rgb_to_hsv(images: Any, data_format: str | None = None) -> Tensor:
    """Hue, saturation and value."""
    (red, green, blue), axis = _planes(images, data_format)
    value = maximum(maximum(red, green), blue)
    spread = value - minimum(minimum(red, green), blue)
    others = where(green == value, blue - red + 2 * spread, red - green + 4 * spread)
    hue = divide_no_nan(where(red == value, green - blue, others), 6 * spread)
    return stack([where(hue < 0, hue + 1, hue), divide_no_nan(spread, value), value], axis)


def hsv_to_rgb(images: Any, data_format: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`."""
    (hue, saturation, value), axis = _planes(images, data_format)
    sixths = 6 * (hue - floor(hue))  # Processors have no vector remainder.
    pure = [abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)]
    return stack([value * (1 + saturation * (clip(share, 0, 1) - 1)) for share in pure], axis)


def contrasted(images: Tensor, factor: Any) -> Tensor:
    """Channels-last images whose distances to each channel's mean are `factor` times as large."""
    mean = reductions.mean(images, (-3, -2), keepdims=True)
    return mean + (images - mean) * factor


def recoloured(images: Tensor, turn: Any, factor: Any) -> Tensor:
    """Channels-last images with `turn` added to the hue, and `factor` times the saturation."""
    hue, saturation, value = unstack(rgb_to_hsv(images, "channels_last"), 3, -1)
    changed = [hue + turn, clip(saturation * factor, 0, 1), value]
    return hsv_to_rgb(stack(changed, -1), "channels_last")
