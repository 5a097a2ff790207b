"""Sums of products."""

import string
from typing import Any

from kerasish.core import Tensor
from kerasish.core.arithmetic import as_dims, matmul
from kerasish.core.conversion import promote
from kerasish.core.primitives.contraction import Contract
from kerasish.core.shapes import normalize_axis
from kerasish.ops.shaping import ravel

__all__ = ["dot", "inner", "matmul", "outer", "tensordot", "vdot"]


def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Tensor:
    """Sums products over the last `axes` axes of `x1` and the first of `x2`, or over two lists."""
    x1, x2 = promote(x1, x2)
    if isinstance(axes, int):
        axes = list(range(-axes, 0)), list(range(axes))
    left, right = (
        [normalize_axis(axis, x.ndim) for axis in as_dims(side)]
        for x, side in zip((x1, x2), axes, strict=True)
    )
    if not len(left) == len(right) == len(set(left)) == len(set(right)):
        raise ValueError(f"Received axes={axes}, but expected two equally long sets of axes.")
    lhs = string.ascii_lowercase[: x1.ndim]
    shared = {axis: lhs[partner] for axis, partner in zip(right, left, strict=True)}
    rhs = "".join(shared.get(axis, string.ascii_uppercase[axis]) for axis in range(x2.ndim))
    out = "".join(letter for letter in lhs + rhs if letter not in shared.values())
    return Contract(lhs, rhs, out)(x1, x2)


def dot(x1: Any, x2: Any) -> Tensor:
    """Sums products over the last axis of `x1` and the last but one (or only) axis of `x2`."""
    x1, x2 = promote(x1, x2)
    if not x1.ndim or not x2.ndim:
        return x1 * x2
    return matmul(x1, x2) if x2.ndim <= 2 else tensordot(x1, x2, (-1, -2))


def inner(x1: Any, x2: Any) -> Tensor:
    """Sums products over the last axis of each."""
    x1, x2 = promote(x1, x2)
    return tensordot(x1, x2, (-1, -1)) if x1.ndim and x2.ndim else x1 * x2


def vdot(x1: Any, x2: Any) -> Tensor:
    """The dot product of the flattened tensors."""
    return matmul(*map(ravel, promote(x1, x2)))


def outer(x1: Any, x2: Any) -> Tensor:
    """The matrix `x1[i] * x2[j]`, of the flattened tensors."""
    x1, x2 = map(ravel, promote(x1, x2))
    return x1[:, None] * x2
