"""Convolutions and sliding windows, on tensors of shape `(batch, *space, channels)`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerasish import core
from kerasish.core.dtypes import INT32
from kerasish.core.primitive import Primitive
from kerasish.core.primitives.views import Iota
from kerasish.core.shapes import Dims, Spec, can_match, is_static
from kerasish.core.tensor import Tensor


@dataclass(frozen=True)
class _Sliding(Primitive):
    """Tap `t` of the window at place `p` is the element `p * strides + t * dilations`."""

    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]

    @property
    def spans(self) -> tuple[int, ...]:
        """How many elements a window stretches over."""
        return tuple((n - 1) * gap + 1 for n, gap in zip(self.window, self.dilations, strict=True))

    def places(self, space: Dims) -> Dims:
        """How many windows fit along each axis."""
        steps = list(zip(space, self.spans, self.strides, strict=True))
        if any(is_static((size,)) and size < span for size, span, _ in steps):
            raise ValueError(
                f"A window of size {self.spans} does not fit in an input of size {space}. Use a "
                'smaller window, padding="same", or a larger input.'
            )
        return tuple((size - span) // stride + 1 for size, span, stride in steps)

    def taps(self, places: Dims) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        """Each tap, with the NumPy index of the elements that it sees."""
        for tap in np.ndindex(self.window):
            axes = zip(tap, self.dilations, places, self.strides, strict=True)
            yield tap, (slice(None), *[slice(t * d, t * d + n * s, s) for t, d, n, s in axes])


class Windows(_Sliding):
    """Every window, as `(batch, *places, *window, channels)`."""

    fuses = can_wait = is_exact = True

    def infer(self, x: Spec) -> Spec:
        return Spec((x.dims[0], *self.places(x.dims[1:-1]), *self.window, x.dims[-1]), x.dtype)

    def compute(self, x: np.ndarray) -> np.ndarray:
        inner = x.strides[1:-1]
        steps = [
            a * b for by in (self.strides, self.dilations) for a, b in zip(inner, by, strict=True)
        ]
        dims = self.infer(Tensor(x).spec).dims
        return np.lib.stride_tricks.as_strided(x, dims, (x.strides[0], *steps, x.strides[-1]))

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return Overlap(self.window, self.strides, self.dilations, x.dims[1:-1])(grad)


@dataclass(frozen=True)
class Overlap(_Sliding):
    """Adds windows back together into `(batch, *space, channels)`: the transpose of `Windows`."""

    space: Dims

    fuses = is_slow = True

    def infer(self, windows: Spec) -> Spec:
        found, expected = windows.dims[1:-1], (*self.places(self.space), *self.window)
        if len(found) != len(expected) or not all(map(can_match, found, expected)):
            raise ValueError(f"Received windows of shape {found}, but expected {expected}.")
        return Spec((windows.dims[0], *self.space, windows.dims[-1]), windows.dtype)

    def compute(self, windows: np.ndarray) -> np.ndarray:
        out = np.zeros(self.infer(Tensor(windows).spec).dims, windows.dtype)
        for tap, seen in self.taps(self.places(self.space)):
            key: tuple[Any, ...] = (..., *tap, slice(None))
            out[seen] += windows[key]
        return out

    def gradient(self, position: int, grad: Tensor, out: Tensor, windows: Tensor) -> Tensor:
        return Windows(self.window, self.strides, self.dilations)(grad)

    def must_record(self) -> bool:
        return not is_static(self.space)


class WindowMax(_Sliding):
    """The greatest element of each window. Of equal ones, the first gets the gradient."""

    is_heavy = fuses = True

    def infer(self, x: Spec) -> Spec:
        return Spec((x.dims[0], *self.places(x.dims[1:-1]), x.dims[-1]), x.dtype)

    def _seen(self, x: np.ndarray) -> list[np.ndarray]:
        return [x[seen] for _, seen in self.taps(self.places(x.shape[1:-1]))]

    def compute(self, x: np.ndarray) -> np.ndarray:
        return np.max(self._seen(x), axis=0)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        reshape, geometry = core.arithmetic.reshape, (self.window, self.strides, self.dilations)
        dims = (*out.dims[:-1], *[1] * len(self.window), out.dims[-1])
        numbers = reshape(Iota(int(np.prod(self.window)))(), (*self.window, 1))
        is_winner = reshape(WindowArgMax(*geometry)(x), dims) == numbers
        return Overlap(*geometry, x.dims[1:-1])(
            core.arithmetic.where(is_winner, reshape(grad, dims), 0)
        )


class WindowArgMax(WindowMax):
    """The int32 number of the first tap that has the greatest element, or a NaN."""

    def infer(self, x: Spec) -> Spec:
        return Spec(super().infer(x).dims, INT32)

    def compute(self, x: np.ndarray) -> np.ndarray:
        return np.argmax(self._seen(x), axis=0).astype(np.int32)


ROLES = "input", "kernel", "output"


@dataclass(frozen=True)
class Convolve(_Sliding):
    """One of `input`, `kernel` and `output` (the `result`) from the other two, in that order.

    With the result "output" it is a cross-correlation of the input `(batch, *space, channels)`,
    with zeros as `padding` (a pair an axis), and the kernel `(*window, channels / groups,
    filters)`. The other two results are its transposes, so every gradient is a `Convolve` too.
    """

    padding: tuple[tuple[Any, Any], ...]
    space: Dims
    groups: int = 1
    result: str = "output"

    is_heavy = True

    @property
    def padded(self) -> Dims:
        return tuple(size + sum(pair) for size, pair in zip(self.space, self.padding, strict=True))

    def shapes(self, a: Dims, b: Dims) -> dict[str, Dims]:
        """The shapes of all three, given those of the operands."""
        given = dict(zip([role for role in ROLES if role != self.result], (a, b), strict=True))
        batch = (given.get("input") or b)[0]
        channels = a[-1] if "input" in given else a[-2] * self.groups
        shapes = {
            "input": (batch, *self.space, channels),
            "kernel": (*self.window, channels // self.groups, b[-1]),
            "output": (batch, *self.places(self.padded), b[-1]),
        }
        for role, dims in given.items():
            if len(dims) != len(shapes[role]) or not all(map(can_match, dims, shapes[role])):
                raise ValueError(
                    f"A convolution of shapes {a} and {b} in {self.groups} group(s) needs its "
                    f"{role} to have shape {shapes[role]}."
                )
        if any(is_static((size,)) and size % self.groups for size in (channels, b[-1])):
            raise ValueError(
                f"{channels} channels and {b[-1]} filters cannot make {self.groups} equal groups."
            )
        return shapes

    def infer(self, a: Spec, b: Spec) -> Spec:
        return Spec(self.shapes(a.dims, b.dims)[self.result], a.dtype)

    def compute(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        shapes, operands = self.shapes(a.shape, b.shape), [a, b]
        operands.insert(ROLES.index(self.result), np.zeros(shapes[self.result]))
        wide = np.float64 if a.dtype.kind not in "iu" else a.dtype
        x, kernel, y = (np.array(array, wide, order="C") for array in operands)
        x = np.pad(x, ((0, 0), *self.padding, (0, 0)))
        groups = self.groups
        xs, ks, ys = (
            v.reshape(*v.shape[:-1], groups, v.shape[-1] // groups) for v in (x, kernel, y)
        )
        space = "uvwxyz"[: len(self.window)]
        image, weights, features = f"b{space}gc", "cgf", f"b{space}gf"
        for tap, seen in self.taps(y.shape[1:-1]):
            if self.result == "output":
                ys += np.einsum(f"{image},{weights}->{features}", xs[seen], ks[tap], optimize=True)
            elif self.result == "kernel":
                ks[tap] = np.einsum(f"{image},{features}->{weights}", xs[seen], ys, optimize=True)
            else:
                xs[seen] += np.einsum(f"{weights},{features}->{image}", ks[tap], ys, optimize=True)
        inside = [slice(low, low + n) for (low, _), n in zip(self.padding, self.space, strict=True)]
        return (x[:, *inside], kernel, y)[ROLES.index(self.result)].astype(a.dtype)

    def gradient(self, position: int, grad: Tensor, out: Tensor, *operands: Tensor) -> Tensor:
        known = dict(zip([role for role in ROLES if role != self.result], operands, strict=True))
        wanted = list(known)[position]
        known[self.result] = grad
        return replace(self, result=wanted)(*[known[role] for role in ROLES if role != wanted])
