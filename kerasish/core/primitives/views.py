"""Primitives that only move elements, and those that make a tensor from a size."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import numpy as np

from kerasish import core
from kerasish.core.dtypes import INT32
from kerasish.core.primitive import Primitive
from kerasish.core.shapes import (
    Dims,
    Size,
    Spec,
    broadcast_dims,
    can_match,
    common_size,
    is_static,
)
from kerasish.core.tensor import Tensor


@dataclass(frozen=True)
class SizeValue(Primitive):
    """A size, which may be symbolic, as an int32 scalar."""

    size: Size

    def infer(self) -> Spec:
        return Spec((), INT32)

    def compute(self) -> np.ndarray:
        return np.array(self.size, np.int32)

    def must_record(self) -> bool:
        return not is_static((self.size,))


@dataclass(frozen=True)
class Iota(Primitive):
    """The int32 values `0, 1, ..., size - 1`."""

    size: Size

    def infer(self) -> Spec:
        return Spec((self.size,), INT32)

    def compute(self) -> np.ndarray:
        return np.arange(self.size, dtype=np.int32)

    def must_record(self) -> bool:
        return not is_static((self.size,))


@dataclass(frozen=True)
class Reshape(Primitive):
    """The same elements, in the same order, with the shape `dims`."""

    dims: Dims

    fuses = can_wait = is_exact = is_view = True

    def infer(self, x: Spec) -> Spec:
        out = Spec(self.dims, x.dtype)
        if not can_match(out.size, x.size):
            raise ValueError(
                f"Cannot reshape {x.dims}, which has {x.size} elements, to {self.dims}, "
                f"which has {out.size}."
            )
        return out

    def compute(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.dims)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return Reshape(x.dims)(grad)

    def must_record(self) -> bool:
        return not is_static(self.dims)


@dataclass(frozen=True)
class Transpose(Primitive):
    """Output axis `i` is input axis `axes[i]`."""

    axes: tuple[int, ...]

    fuses = can_wait = is_exact = True

    def infer(self, x: Spec) -> Spec:
        return Spec(tuple(x.dims[axis] for axis in self.axes), x.dtype)

    def compute(self, x: np.ndarray) -> np.ndarray:
        return x.transpose(self.axes)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return Transpose(tuple(self.axes.index(axis) for axis in range(x.ndim)))(grad)


@dataclass(frozen=True)
class Broadcast(Primitive):
    """The operand repeated to the shape `dims`, as NumPy broadcasts."""

    dims: Dims

    is_exact = True

    def infer(self, x: Spec) -> Spec:
        wide = broadcast_dims(x.dims, self.dims)
        if len(wide) > len(self.dims) or not all(map(can_match, wide, self.dims)):
            raise ValueError(f"Cannot broadcast shape {x.dims} to the smaller shape {self.dims}.")
        return Spec(self.dims, x.dtype)

    def compute(self, x: np.ndarray) -> np.ndarray:
        if x.size == 1 and x.ndim <= len(self.dims) and x.dtype.kind in "biuf":
            # Every gradient of a sum comes here, and NumPy's function takes ten times as long.
            return np.ndarray(self.dims, x.dtype, x, 0, (0,) * len(self.dims))
        return np.broadcast_to(x, self.dims)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return core.arithmetic.sum_to(grad, x.dims)

    def must_record(self) -> bool:
        return not is_static(self.dims)


@lru_cache(maxsize=1024)
def _key(starts: Dims, steps: Dims, small: Dims, large: Dims) -> tuple[slice, ...]:
    slices = []
    for start, step, size, limit in zip(starts, steps, small, large, strict=True):
        if size and not (0 <= start < limit and 0 <= start + (size - 1) * step < limit):
            raise ValueError(f"A window of shape {small} at {starts} leaves the shape {large}.")
        stop = start + size * step
        slices.append(slice(start, stop if stop >= 0 else None, step) if size else slice(0))
    return tuple(slices)


@dataclass(frozen=True)
class _Window(Primitive):
    """Relates index `i` of a small tensor to `starts + i * steps` in a large one.

    `dims` is the result's shape. Steps may be negative.
    """

    dims: Dims
    starts: Dims
    steps: tuple[int, ...]

    def key(self, small: Dims, large: Dims) -> tuple[slice, ...]:
        """The NumPy index of the small tensor in the large one."""
        return _key(self.starts, self.steps, small, large)

    def must_record(self) -> bool:
        return not is_static(self.dims + self.starts)


class Slice(_Window):
    """`out[i] = x[starts + i * steps]`."""

    is_exact = True
    # NumPy reads a mirrored view slowly. Other slices often move, and would each be compiled.
    fuses = can_wait = cast(Any, property(lambda self: min(self.steps) < 0))

    def infer(self, x: Spec) -> Spec:
        if is_static(self.dims + self.starts + x.dims):
            self.key(self.dims, x.dims)
        return Spec(self.dims, x.dtype)

    def compute(self, x: np.ndarray) -> np.ndarray:
        return x[self.key(self.dims, x.shape)]

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return Pad(x.dims, self.starts, self.steps)(grad)


class Pad(_Window):
    """`out[starts + i * steps] = x[i]`, and zero elsewhere: the transpose of `Slice`."""

    fuses = can_wait = is_exact = True

    def infer(self, x: Spec) -> Spec:
        if is_static(self.dims + self.starts + x.dims):
            self.key(x.dims, self.dims)
        return Spec(self.dims, x.dtype)

    def compute(self, x: np.ndarray) -> np.ndarray:
        is_text = x.dtype == object
        out = np.full(self.dims, b"", object) if is_text else np.zeros(self.dims, x.dtype)
        out[self.key(x.shape, self.dims)] = x
        return out

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return Slice(x.dims, self.starts, self.steps)(grad)


@dataclass(frozen=True)
class Concatenate(Primitive):
    """The operands joined along `axis`."""

    axis: int

    def infer(self, *parts: Spec) -> Spec:
        dims = list(parts[0].dims)
        for part in parts[1:]:
            others = [axis for axis in range(len(dims)) if axis != self.axis]
            if len(part.dims) != len(dims) or not all(
                can_match(dims[axis], part.dims[axis]) for axis in others
            ):
                raise ValueError(
                    f"Cannot concatenate shapes {[part.dims for part in parts]} along axis "
                    f"{self.axis}: all of their other sizes must be equal."
                )
            for axis in others:
                dims[axis] = common_size(dims[axis], part.dims[axis])
            dims[self.axis] += part.dims[self.axis]
        return Spec(tuple(dims), parts[0].dtype)

    def compute(self, *parts: np.ndarray) -> np.ndarray:
        return np.concatenate(parts, self.axis)

    def gradient(self, position: int, grad: Tensor, out: Tensor, *parts: Tensor) -> Tensor:
        starts = [0] * out.ndim
        starts[self.axis] = sum(x.dims[self.axis] for x in parts[:position])
        return Slice(parts[position].dims, tuple(starts), (1,) * out.ndim)(grad)
