"""Reading and writing at computed indices.

The integer `indices` broadcast together and address the leading axes, as `x[i, j]` does in NumPy.
They must be in range: `indexing.checked_index` sees to that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasish import core
from kerasish.core.dtypes import INT32
from kerasish.core.primitive import Primitive
from kerasish.core.primitives.views import Iota, Reshape
from kerasish.core.shapes import Spec, broadcast_dims, can_match
from kerasish.core.tensor import Tensor


@dataclass(frozen=True)
class Gather(Primitive):
    """`x[indices]`, for the operands `x, *indices`."""

    fuses = can_wait = is_exact = True

    def infer(self, x: Spec, *indices: Spec) -> Spec:
        return Spec(broadcast_dims(*[i.dims for i in indices]) + x.dims[len(indices) :], x.dtype)

    def compute(self, x: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        if len(indices) == 1 and indices[0].ndim and indices[0].dtype.kind == "i":
            return x.take(indices[0], 0) if x.flags.c_contiguous else x[indices[0]]
        key: Any = *indices, ...  # The dots keep a single string in an array.
        return x[key]

    def gradient(
        self, position: int, grad: Tensor, out: Tensor, x: Tensor, *indices: Tensor
    ) -> Tensor:
        return Scatter(add=True)(core.arithmetic.full(x.dims, 0, x.dtype), grad, *indices)


@dataclass(frozen=True)
class Scatter(Primitive):
    """A copy of `x` with `updates` added to or put at `x[indices]`, for `x, updates, *indices`.

    `updates` has the shape of `x[indices]`. Where an index repeats, the last one to be put wins.
    """

    add: bool

    fuses = is_slow = True

    def infer(self, x: Spec, updates: Spec, *indices: Spec) -> Spec:
        expected = Gather().infer(x, *indices).dims
        if len(expected) != len(updates.dims) or not all(map(can_match, expected, updates.dims)):
            raise ValueError(f"Received updates of shape {updates.dims}, but expected {expected}.")
        return x

    def compute(self, x: np.ndarray, updates: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        out = x.copy()
        if self.add:
            np.add.at(out, indices, updates)
        else:
            # NumPy only promises that the last one wins when the indices are flat.
            flat = tuple(index.ravel() for index in np.broadcast_arrays(*indices))
            out[flat] = updates.reshape(len(flat[0]), *x.shape[len(indices) :])
        return out

    def gradient(
        self, position: int, grad: Tensor, out: Tensor, x: Tensor, updates: Tensor, *indices: Tensor
    ) -> Tensor:
        full = core.arithmetic.full
        if position == 0:
            return grad if self.add else self(grad, full(updates.dims, 0, x.dtype), *indices)
        taken = Gather()(grad, *indices)
        if self.add:
            return taken
        # An update that was overwritten has no gradient, so find out which ones survive.
        places = Spec(updates.dims[: updates.ndim - x.ndim + len(indices)], INT32)
        numbers = Reshape(places.dims)(Iota(places.size)())
        survivors = Gather()(
            self(full(x.dims[: len(indices)], 0, INT32), numbers, *indices), *indices
        )
        survived = Reshape(places.dims + (1,) * (x.ndim - len(indices)))(survivors == numbers)
        return core.arithmetic.where(survived, taken, 0)
