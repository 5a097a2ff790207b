"""Keras 2's changes to one image, as a NumPy array. They draw from `np.random`.

Angles are in degrees. The axes are those of a channels-first image unless they are given.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from kerasish import ops
from kerasish.core import Tensor
from kerasish.jit import Function
from kerasish.ops.creation import positions
from kerasish.ops.image.warping import sample


def apply_affine_transform(
    x: Any,
    theta: float = 0,
    tx: float = 0,
    ty: float = 0,
    shear: float = 0,
    zx: float = 1,
    zy: float = 1,
    row_axis: int = 1,
    col_axis: int = 2,
    channel_axis: int = 0,
    fill_mode: str = "nearest",
    cval: float = 0.0,
    order: int = 1,
) -> np.ndarray:
    """`x` read through a rotation, shift, shear and zoom about its middle; `tx` is across."""
    axes = row_axis, col_axis, channel_axis
    if np.ndim(x) != 3 or sorted(axes) != [0, 1, 2]:
        raise ValueError(
            f"Received the shape {np.shape(x)} and the axes {axes}, but expected one image with "
            "three axes, and each of them once."
        )
    if (theta, tx, ty, shear, zx, zy) == (0, 0, 0, 0, 1, 1):
        return x
    if order not in (0, 1):
        raise NotImplementedError(f"Interpolation of {order=} is not supported. Pass 0 or 1.")
    image, (turn, slant) = np.transpose(x, axes), np.deg2rad([theta, shear])
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    matrix = rotation @ [[zx, -np.sin(slant) * zy], [0, np.cos(slant) * zy]]
    last = np.array(image.shape[1::-1]) - 1
    start = rotation @ (tx, ty) + last / 2 - matrix @ (last / 2)
    # Photos may each have a size of their own, so only one that recurs is compiled for.
    read = _compiled_read if _sightings(image.shape)() else _read
    way = "bilinear" if order else "nearest"
    out = read(Tensor(image), Tensor(np.c_[matrix, start]), way, fill_mode, float(cval))
    return np.array(out).transpose(np.argsort(axes))


@lru_cache(4)
def _sightings(shape: tuple[int, ...]) -> Callable[[], bool]:
    """A function that tells whether it has been called often enough to repay compiling."""
    calls = count()
    return lambda: next(calls) >= 8


def _read(image: Tensor, matrix: Tensor, way: str, fill_mode: str, cval: float) -> Tensor:
    """The image at `matrix @ (column, row, 1)`, for each of its pixels."""
    rows, columns = (ops.cast(positions(image.dims[n], n, 2), matrix.dtype) for n in (0, 1))
    places: list[Tensor] = []
    is_outside: Any = False
    for n, end in enumerate([image.dims[1] - 1, image.dims[0] - 1]):
        place = matrix[n, 0] * columns + (matrix[n, 1] * rows + matrix[n, 2])
        # As in SciPy, these two modes take the image to end at the middles of its outer pixels.
        if fill_mode in ("constant", "wrap"):
            is_beyond = (place < -1e-9) | (place > end + 1e-9)
            place = ops.where(is_beyond, place % (end or 1), place)
            is_outside = is_beyond | is_outside
        places.insert(0, ops.cast(place, "float32")[None])
    out = sample(image[None], places, way, fill_mode, cval)[0]
    if fill_mode != "constant":
        return out
    return ops.where(is_outside[..., None], ops.cast(cval, out.dtype), out)


_compiled_read = Function(_read)


def apply_channel_shift(x: Any, intensity: float, channel_axis: int = 0) -> np.ndarray:
    """`x + intensity`, kept within the range that `x` has. All channels move alike."""
    return np.clip(x + intensity, np.min(x), np.max(x))


def apply_brightness_shift(x: Any, brightness: float, scale: bool = True) -> np.ndarray:
    """`x * brightness`, up to white, which is 1 or 255. `scale` first stretches it to 255."""
    x = np.asarray(x, "float32")
    low, high = x.min(), x.max()
    if scale:
        return np.minimum((x - low) * (255 * brightness / (high - low or 1)), 255)
    black, white = (0, 1 if high <= 1 else 255) if low >= 0 and high <= 255 else (low, high)
    return np.minimum(black + (x - black) * brightness, white)


def drawn_between(bounds: Any, name: str, size: int | None = None) -> Any:
    """A uniform draw from the two `bounds`."""
    if np.shape(bounds) != (2,):
        raise ValueError(f"Received {name}={bounds!r}, but expected two numbers.")
    return np.random.uniform(bounds[0], bounds[1], size)


def random_channel_shift(x: Any, intensity_range: float, channel_axis: int = 0) -> np.ndarray:
    """`apply_channel_shift` by up to `intensity_range` either way."""
    return apply_channel_shift(x, np.random.uniform(-intensity_range, intensity_range))


def random_brightness(x: Any, brightness_range: Any, scale: bool = True) -> np.ndarray:
    """`apply_brightness_shift` by a factor between the two in `brightness_range`."""
    return apply_brightness_shift(x, drawn_between(brightness_range, "brightness_range"), scale)


def _warped(
    x: Any,
    change: dict[str, float],
    row_axis: int = 1,
    col_axis: int = 2,
    channel_axis: int = 0,
    fill_mode: str = "nearest",
    cval: float = 0.0,
    interpolation_order: int = 1,
) -> np.ndarray:
    values: Any = {"theta": 0, "tx": 0, "ty": 0, "shear": 0, "zx": 1, "zy": 1} | change
    layout: Any = row_axis, col_axis, channel_axis, fill_mode, cval, interpolation_order
    return apply_affine_transform(x, *values.values(), *layout)


def random_rotation(x: Any, rg: float, *args: Any, **kwargs: Any) -> np.ndarray:
    """`x` turned by up to `rg`. Then come the axes, `fill_mode`, `cval`, `interpolation_order`."""
    return _warped(x, {"theta": np.random.uniform(-rg, rg)}, *args, **kwargs)


def random_shear(x: Any, intensity: float, *args: Any, **kwargs: Any) -> np.ndarray:
    """`x` sheared by up to `intensity`. The other arguments are those of `random_rotation`."""
    return _warped(x, {"shear": np.random.uniform(-intensity, intensity)}, *args, **kwargs)


def random_zoom(x: Any, zoom_range: Any, *args: Any, **kwargs: Any) -> np.ndarray:
    """`x` zoomed out by a factor in `zoom_range` for each axis. See `random_rotation`."""
    across, down = drawn_between(zoom_range, "zoom_range", 2)
    return _warped(x, {"zx": across, "zy": down}, *args, **kwargs)


def random_shift(
    x: Any, wrg: float, hrg: float, row_axis: int = 1, col_axis: int = 2, *args: Any, **kwargs: Any
) -> np.ndarray:
    """`x` moved by up to these fractions of its width and height. See `random_rotation`."""
    down = np.random.uniform(-hrg, hrg) * x.shape[row_axis]
    across = np.random.uniform(-wrg, wrg) * x.shape[col_axis]
    return _warped(x, {"tx": across, "ty": down}, row_axis, col_axis, *args, **kwargs)
