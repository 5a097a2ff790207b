"""Changes the size of an axis by interpolation."""

import math
import string
from collections.abc import Callable, Mapping
from functools import lru_cache, partial

from kerasish.core import DType, Size, Tensor, convert
from kerasish.core.arithmetic import cast, where
from kerasish.core.dtypes import FLOAT64
from kerasish.core.primitives.contraction import Contract
from kerasish.core.shapes import is_static
from kerasish.ops import elementwise, reductions
from kerasish.ops.creation import positions
from kerasish.ops.tensors import as_float


def _cubic(distance: Tensor) -> Tensor:
    """Keys's kernel with a = -0.5, which reproduces quadratics."""
    near = 1 + distance * distance * (1.5 * distance - 2.5)
    far = -0.5 * (distance - 1) * (distance - 2) ** 2
    return where(distance < 1, near, where(distance < 2, far, 0))


def _lanczos(radius: int, distance: Tensor) -> Tensor:
    angle = math.pi * distance
    weight = radius * elementwise.sin(angle) * elementwise.sin(angle / radius) / (angle * angle)
    return where(distance < 1e-6, 1, where(distance < radius, weight, 0))


# The weight of a pixel from its distance, in pixels, to the place that is sampled.
KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    "bilinear": lambda distance: elementwise.maximum(1 - distance, 0),
    "bicubic": _cubic,
    "lanczos3": partial(_lanczos, 3),
    "lanczos5": partial(_lanczos, 5),
}


def _matrix(old: Size, new: Size, interpolation: str, dtype: DType) -> Tensor:
    """The `(new, old)` weights, for pixels whose centres lie at halves. Each row sums to 1."""
    scale = convert(old, FLOAT64) / convert(new, FLOAT64)
    places = (cast(positions(new, 0, 2), FLOAT64) + 0.5) * scale - 0.5
    weights = KERNELS[interpolation](abs(places - cast(positions(old), FLOAT64)))
    return cast(weights / reductions.sum(weights, 1, keepdims=True), dtype)


_constant_matrix = lru_cache(maxsize=32)(_matrix)


def resample(x: Tensor, sizes: Mapping[int, Size], interpolation: str) -> Tensor:
    """`x` as floats, with each axis in `sizes` brought to its size by one of the `KERNELS`."""
    x = as_float(x)
    letters = string.ascii_lowercase[: x.ndim]
    # Inner axes go first: their products are the less efficient, so they get the smaller tensor.
    for axis, new in sorted(sizes.items(), reverse=True):
        if new != (old := x.dims[axis]):
            make = _constant_matrix if is_static((old, new)) else _matrix
            product = Contract("N" + letters[axis], letters, letters.replace(letters[axis], "N"))
            x = product(make(old, new, interpolation, x.dtype), x)
    return x
