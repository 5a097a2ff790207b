"""Makes complex tensors, and takes them apart. To these, a real tensor has an imaginary part of 0.

The gradient that reaches a complex number `a + bi` is held as `d/da - i * d/db`, so that sums,
products and other holomorphic functions keep their real gradient rules.
"""

from typing import Any

import numpy as np

from kerasish.core import Tensor, convert
from kerasish.core.arithmetic import apply, full
from kerasish.core.conversion import promote
from kerasish.core.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64
from kerasish.core.primitives.elementwise import ARCTAN2, COS, SIN
from kerasish.core.shapes import can_match
from kerasish.ops.host import by_numpy
from kerasish.ops.shaping import stack
from kerasish.ops.tensors import as_float, stop_gradient, widened

__all__ = ["angle", "conj", "conjugate", "imag", "isreal", "real"]


def joined(parts: np.ndarray) -> np.ndarray:
    """Complex numbers from the two parts on a last axis."""
    return np.ascontiguousarray(parts).view(np.result_type(parts, np.complex64))[..., 0]


def parted(z: np.ndarray) -> np.ndarray:
    """Undoes `joined`."""
    return np.asarray(z, order="C")[..., None].view(z.real.dtype)


_join = by_numpy("view_as_complex", joined, lambda _, grad, *__: view_as_real(conjugate(grad)))
_part = by_numpy("view_as_real", parted, lambda _, grad, *__: conjugate(view_as_complex(grad)))
_conjugate = by_numpy("conjugate", np.conjugate, lambda _, grad, *__: conjugate(grad))


def view_as_complex(x: Any) -> Tensor:
    """Complex numbers, from the real and the imaginary part on the last axis."""
    x = widened(as_float(x))
    if not x.ndim or not can_match(x.dims[-1], 2):
        raise ValueError(f"view_as_complex received shape {x.shape}; expected a last axis of 2.")
    return _join(x.dims[:-1], x, dtype=COMPLEX128 if x.dtype is FLOAT64 else COMPLEX64)


def view_as_real(x: Any) -> Tensor:
    """The real and the imaginary part, on a new last axis."""
    x = convert(x)
    if x.dtype.kind != "c":
        return widened(as_float(stack([x, imag(x)], -1)))
    return _part((*x.dims, 2), x, dtype=FLOAT64 if x.dtype is COMPLEX128 else FLOAT32)


def polar(abs_: Any, angle: Any) -> Tensor:
    """The complex numbers with these sizes and angles."""
    size, angle = promote(abs_, angle)
    return view_as_complex(stack([size * apply(wave, angle) for wave in (COS, SIN)], -1))


def real(x: Any) -> Tensor:
    """The real part."""
    x = convert(x)
    return view_as_real(x)[..., 0] if x.dtype.kind == "c" else x


def imag(x: Any) -> Tensor:
    """The imaginary part."""
    x = convert(x)
    return view_as_real(x)[..., 1] if x.dtype.kind == "c" else full(x.dims, 0, x.dtype)


def conjugate(x: Any) -> Tensor:
    """`x` with its imaginary part negated."""
    x = convert(x)
    return _conjugate(x.dims, x) if x.dtype.kind == "c" else x


conj = conjugate


def angle(x: Any) -> Tensor:
    """The angle in the complex plane, from -pi to pi."""
    x = convert(x)
    return apply(ARCTAN2, imag(x), real(x) if x.dtype.kind == "c" else stop_gradient(x))


def isreal(x: Any) -> Tensor:
    """Whether the imaginary part is 0."""
    return imag(x) == 0
