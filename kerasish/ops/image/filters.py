"""Blurs images, and measures the edges and the likeness of images."""

from collections.abc import Mapping
from typing import Any

from kerasish.core import Tensor
from kerasish.core.arithmetic import broadcast_to, cast, reshape
from kerasish.core.conversion import convert, promote
from kerasish.ops import reductions
from kerasish.ops.activations import relu, softmax
from kerasish.ops.convolution import depthwise_conv
from kerasish.ops.creation import positions
from kerasish.ops.elementwise import maximum
from kerasish.ops.image.geometry import image_axes
from kerasish.ops.padding import pad
from kerasish.ops.pooling import average_pool
from kerasish.ops.shaping import along, moveaxis, stack
from kerasish.ops.tensors import as_float
from kerasish.ops.windows import per_axis


def _filtered(x: Tensor, kernel: Tensor) -> Tensor:
    """Each channel of channels-last images under one matrix, wherever that fits."""
    spread = broadcast_to(cast(kernel, x.dtype)[..., None, None], (*kernel.dims, x.dims[-1], 1))
    out = depthwise_conv(reshape(x, (-1, *x.dims[-3:])), spread, data_format="channels_last")
    return reshape(out, x.dims[:-3] + out.dims[1:])


def _bell(taps: int, sigma: Tensor) -> Tensor:
    """Gaussian weights that sum to 1, along a new last axis. A `sigma` of 0 blurs nothing."""
    offsets = cast(positions(taps), sigma.dtype) - (taps - 1) / 2
    return softmax(-0.5 * (offsets / maximum(sigma[..., None], 1e-3)) ** 2)


def blurred(x: Tensor, bells: Mapping[int, tuple[int, Any]]) -> Tensor:
    """`x`, amid zeros, under a Gaussian of `(taps, sigma)` on each axis. `sigma` broadcasts."""
    for axis, (taps, sigma) in bells.items():
        weights, size = cast(_bell(taps, convert(sigma, "float32")), x.dtype), x.dims[axis]
        wide = pad(
            x, [((taps - 1) // 2, taps // 2) if a == axis else (0, 0) for a in range(x.ndim)]
        )
        terms = (along(wide, axis, slice(n, n + size)) * weights[..., n] for n in range(taps))
        x = sum(terms, next(terms))
    return x


def gaussian_blur(
    images: Any, kernel_size: Any = (3, 3), sigma: Any = (1.0, 1.0), data_format: str | None = None
) -> Tensor:
    """Blurred images, as floats. Each argument is for rows and columns. Outside them are zeros."""
    x, rows, columns, _ = image_axes(as_float(images), data_format)
    taps, widths = per_axis("kernel_size", kernel_size, 2), broadcast_to(convert(sigma), (2,))
    return blurred(x, {rows: (taps[0], widths[0]), columns: (taps[1], widths[1])})


def sobel_edges(images: Any, data_format: str | None = None) -> Tensor:
    """The slopes down and across, on a new last axis."""
    x, _, _, channels = image_axes(as_float(images), data_format)
    x = pad(
        moveaxis(x, channels, -1), [(0, 0)] * (x.ndim - 3) + [(1, 1), (1, 1), (0, 0)], "reflect"
    )
    down = convert([[-1, -2, -1], [0, 0, 0], [1, 2, 1]])
    return moveaxis(stack([_filtered(x, down), _filtered(x, down.T)], -1), -2, channels)


def ssim(
    image1: Any,
    image2: Any,
    max_val: float = 1.0,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    data_format: str | None = None,
) -> Tensor:
    """The structural similarity of each pair of images, which is 1 if they are equal."""
    first, second = map(as_float, promote(image1, image2))
    x, y = (moveaxis(one, image_axes(one, data_format)[3], -1) for one in (first, second))
    light, structure = _likeness(x, y, max_val, filter_size, filter_sigma, k1, k2)
    return reductions.mean(light * structure, (-3, -2, -1))


def multiscale_ssim(image1: Any, image2: Any, max_val: Any, powers: Any, *options: Any) -> Tensor:
    """`ssim` of channels-last images, whose structure is also compared at each halved size."""
    pair, out = stack(list(map(as_float, promote(image1, image2)))), convert(1)
    for number, power in enumerate(powers, 1):
        light, structure = _likeness(pair[0], pair[1], max_val, *options)
        likeness = structure * light if number == len(powers) else structure
        out = out * relu(reductions.mean(likeness, (-3, -2))) ** power
        # A last row or column without a partner is averaged alone.
        halved = average_pool(reshape(pair, (-1, *pair.dims[-3:])), 2, 2, "same", "channels_last")
        pair = reshape(halved, pair.dims[:-3] + halved.dims[1:])
    return reductions.mean(out, -1)


def _likeness(
    x: Tensor, y: Tensor, max_val: Any, filter_size: int, filter_sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """How alike the brightness and the structure are, around each pixel."""
    bell = _bell(filter_size, convert(filter_sigma, x.dtype))
    mean_x, mean_y, cross, power = (
        _filtered(_filtered(values, bell[:, None]), bell[None])
        for values in (x, y, x * y, x * x + y * y)
    )
    agreement, energy = 2 * mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    c1, c2 = (k1 * max_val) ** 2, (k2 * max_val) ** 2
    structure = (2 * cross - agreement + c2) / (power - energy + c2)
    return (agreement + c1) / (energy + c1), structure
