"""The contraction: matrix products, batched or not, in any order of axes."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from kerasish.core.primitive import Primitive
from kerasish.core.shapes import Size, Spec, can_match, common_size
from kerasish.core.tensor import Tensor


@dataclass(frozen=True)
class Contract(Primitive):
    """`einsum("lhs,rhs->out")` of operands with one dtype.

    Each letter stands in at least two of the three strings, and at most once in each. That
    makes both gradients contractions too.
    """

    lhs: str
    rhs: str
    out: str

    is_heavy = True

    @property
    def summed(self) -> str:
        """The letters that are summed over, in the order of summation."""
        return "".join(letter for letter in self.lhs if letter not in self.out)

    def sizes(self, x: Spec, y: Spec) -> dict[str, Size]:
        """The size of each letter."""
        sizes = dict(zip(self.lhs, x.dims, strict=True))
        for letter, size in zip(self.rhs, y.dims, strict=True):
            if not can_match(sizes.setdefault(letter, size), size):
                raise ValueError(
                    f"Cannot multiply shapes {x.dims} and {y.dims}: axis {self.lhs.index(letter)} "
                    f"of the first has size {sizes[letter]}, but axis {self.rhs.index(letter)} of "
                    f"the second has size {size}."
                )
            sizes[letter] = common_size(sizes[letter], size)
        return sizes

    def infer(self, x: Spec, y: Spec) -> Spec:
        sizes = self.sizes(x, y)
        return Spec(tuple(sizes[letter] for letter in self.out), x.dtype)

    def compute(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        sizes = self.sizes(Tensor(x).spec, Tensor(y).spec)
        batch = [letter for letter in self.out if letter in self.lhs and letter in self.rhs]
        rows = [letter for letter in self.out if letter not in self.rhs]
        columns = [letter for letter in self.out if letter not in self.lhs]

        def stack(array: np.ndarray, letters: str, *groups: list[str]) -> np.ndarray:
            moved = array.transpose([letters.index(letter) for group in groups for letter in group])
            return moved.reshape([math.prod(sizes[letter] for letter in g) for g in groups])

        product = np.matmul(
            stack(x, self.lhs, batch, rows, list(self.summed)),
            stack(y, self.rhs, batch, list(self.summed), columns),
        ).astype(x.dtype, copy=False)
        order = batch + rows + columns
        product = product.reshape([sizes[letter] for letter in order])
        return product.transpose([order.index(letter) for letter in self.out])

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if position == 0:
            return _shared(self.out, self.rhs, self.lhs)(grad, y)
        return _shared(self.lhs, self.out, self.rhs)(x, grad)


# The same object is quicker for eager code to find among its kernels than an equal one.
_shared = cache(Contract)
