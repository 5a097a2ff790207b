"""Sums of products."""

import string
from typing import Any

from kerasish.core import Tensor, arithmetic, convert
from kerasish.core.arithmetic import as_dims, cast, reshape
from kerasish.core.conversion import promote
from kerasish.core.dtypes import INT8, INT32
from kerasish.core.primitives.contraction import Contract
from kerasish.core.shapes import normalize_axis
from kerasish.ops.complex import conjugate
from kerasish.ops.shaping import moveaxis, ravel, stack, unstack

__all__ = ["cross", "dot", "inner", "kron", "matmul", "outer", "tensordot", "vdot"]


def matmul(x1: Any, x2: Any) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and stacks. int8 is summed in int32."""
    if type(x1) is not Tensor or x1.dtype is INT8:
        x1, x2 = (cast(x, INT32) if x.dtype is INT8 else x for x in promote(x1, x2))
    return arithmetic.matmul(x1, x2)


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
    return arithmetic.matmul(x1, x2) if x2.ndim <= 2 else tensordot(x1, x2, (-1, -2))


def inner(x1: Any, x2: Any) -> Tensor:
    """Sums products over the last axis of each."""
    x1, x2 = promote(x1, x2)
    return tensordot(x1, x2, (-1, -1)) if x1.ndim and x2.ndim else x1 * x2


def vdot(x1: Any, x2: Any) -> Tensor:
    """The dot product of the flattened tensors, the first of them conjugated."""
    x1, x2 = map(ravel, promote(x1, x2))
    return arithmetic.matmul(conjugate(x1), x2)


def outer(x1: Any, x2: Any) -> Tensor:
    """The matrix `x1[i] * x2[j]`, of the flattened tensors."""
    x1, x2 = map(ravel, promote(x1, x2))
    return x1[:, None] * x2


def kron(x1: Any, x2: Any) -> Tensor:
    """The Kronecker product: a block `x1[i] * x2` in the place of each element of `x1`."""
    x1, x2 = promote(x1, x2)
    left, right = ((1,) * (max(x1.ndim, x2.ndim) - x.ndim) + x.dims for x in (x1, x2))
    blocks = reshape(x1, [n for size in left for n in (size, 1)])
    within = reshape(x2, [n for size in right for n in (1, size)])
    return reshape(blocks * within, [a * b for a, b in zip(left, right, strict=True)])


def cross(
    x1: Any, x2: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """The cross product. A missing third component is 0; two such vectors give a scalar."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    x1, x2 = promote(x1, x2)
    x1, x2 = moveaxis(x1, axisa, 0), moveaxis(x2, axisb, 0)
    if not {len(x1), len(x2)} <= {2, 3}:
        raise ValueError(f"cross received vectors of {len(x1)} and {len(x2)}; expected 2 or 3.")
    a, b = ([*unstack(x), convert(0, x.dtype)] for x in (x1, x2))
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return parts[2] if len(x1) == len(x2) == 2 else stack(parts, axisc)
