"""TensorFlow's top-level ops that make, measure and rearrange tensors."""

import builtins
import itertools
from typing import Any

import numpy as np

from kerasish import ops
from kerasish.core import Tensor, as_dtype, convert
from kerasish.core.arithmetic import as_dims
from kerasish.core.conversion import promote
from kerasish.core.dtypes import FLOAT32, INT32, STRING
from kerasish.core.shapes import can_match, is_static
from kerasish.core.sizes import as_sizes
from kerasish.tf.spelling import only, op, spell

__all__ = [
    "broadcast_to", "cast", "concat", "einsum", "ensure_shape", "expand_dims", "fill",
    "histogram_fixed_width", "identity", "linspace", "meshgrid", "newaxis", "one_hot", "ones",
    "ones_like", "pad", "range", "rank",
    "repeat", "reshape", "reverse", "roll", "saturate_cast", "sequence_mask", "shape", "size",
    "slice", "split", "squeeze", "stack", "stop_gradient", "strided_slice", "tensordot", "tile",
    "transpose", "unstack", "zeros", "zeros_like", "reverse_sequence",
]  # fmt: skip

newaxis = None
reshape = spell(ops.reshape, "tensor shape")
broadcast_to = spell(ops.broadcast_to, "input shape")
stack = spell(ops.stack, "values", axis=0)
unstack = spell(ops.unstack, "value", num=None, axis=0)
repeat = spell(ops.repeat, "input repeats", axis=None)
roll = spell(ops.roll, "input shift axis")
identity = spell(ops.copy, "input")
stop_gradient = spell(ops.stop_gradient, "input")
saturate_cast = spell(ops.saturate_cast, "value dtype")
tensordot = spell(ops.tensordot, "a b axes")
einsum = op(ops.einsum)
meshgrid = op(ops.meshgrid)


@op
def cast(x: Any, dtype: Any) -> Tensor:
    """`x` converted to `dtype`. Complex numbers give their real part, as in TensorFlow."""
    is_complex = getattr(getattr(x, "dtype", None), "kind", None) == "c"
    return ops.cast(ops.real(x) if is_complex and as_dtype(dtype).kind in "fiu" else x, dtype)


@op
def shape(input: Any, out_type: Any = None) -> Tensor:
    """The sizes as a vector. What is computed from it serves as a shape, even if it is unknown."""
    dims = ops.shape(input)
    return convert(dims if is_static(dims) else list(map(convert, dims)), out_type or INT32)


@op
def size(input: Any, out_type: Any = None) -> Tensor:
    """The number of elements."""
    return convert(ops.size(input), out_type or INT32)


@op
def rank(input: Any) -> Tensor:
    """The number of axes."""
    return convert(ops.ndim(input))


@op
def ensure_shape(x: Any, shape: Any) -> Tensor:
    """`x`, which must have each size in `shape` that is not `None`."""
    x, sizes = convert(x), tuple(shape)
    dims = [own if n is None else n for own, n in zip(x.dims, sizes, strict=False)]
    if len(sizes) != x.ndim or not all(map(can_match, x.dims, dims)):
        raise ValueError(f"Received a tensor of shape {x.shape}, but expected shape {sizes}.")
    return ops.reshape(x, dims)


@op
def fill(dims: Any, value: Any) -> Tensor:
    """A tensor that repeats `value`, in its dtype."""
    return ops.broadcast_to(value, dims)


@op
def zeros(shape: Any, dtype: Any = FLOAT32) -> Tensor:
    """A tensor of zeros, or of empty strings."""
    return ops.full(shape, b"" if as_dtype(dtype) is STRING else 0, dtype)


@op
def zeros_like(input: Any, dtype: Any = None) -> Tensor:
    """Zeros in the shape of `input`, and in its dtype unless one is given."""
    return zeros(ops.shape(input), dtype or ops.dtype(input))


ones = spell(ops.ones, "shape", dtype=FLOAT32)
ones_like = spell(ops.ones_like, "input", dtype=None)


@op
def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> Tensor:
    """`start, start + delta, ...` short of `limit`, or from 0 if only one bound is given."""
    out = ops.arange(start, limit, delta, dtype)
    if out.dtype is not FLOAT32 or limit is None or not is_static(out.dims):
        return out
    # Rounding decides whether the last step reaches `limit`, and TensorFlow counts in float32.
    first, step = float(start), float(delta)
    count = np.ceil((np.float32(limit) - np.float32(first)) / np.float32(step))
    return ops.arange(first, first + (float(count) - 0.5) * step, step, FLOAT32)


@op
def linspace(start: Any, stop: Any, num: Any, name: Any = None, axis: int = 0) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`; float64 between integers."""
    dtype = promote(start, stop)[0].dtype
    return ops.linspace(start, stop, num, dtype=dtype if dtype.kind == "f" else "double", axis=axis)


@op
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
) -> Tensor:
    """`on_value` (1) at each index along a new axis, and `off_value` (0) elsewhere."""
    axis, given = -1 if axis is None else axis, off_value if on_value is None else on_value
    if given is None:
        return ops.one_hot(indices, depth, axis, dtype or FLOAT32)
    dtype = dtype or convert(given).dtype
    on, off = 1 if on_value is None else on_value, 0 if off_value is None else off_value
    hits = ops.one_hot(indices, depth, axis, "bool")
    return ops.where(hits, convert(on, dtype), convert(off, dtype))


@op
def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = "bool") -> Tensor:
    """For each length, that many trues and then falses, along a new last axis."""
    lengths = convert(lengths)
    places = ops.arange(ops.max(lengths, initial=0) if maxlen is None else maxlen)
    return ops.cast(places < lengths[..., None], dtype)


@op
def histogram_fixed_width(
    values: Any, value_range: Any, nbins: int = 100, dtype: Any = "int32"
) -> Tensor:
    """How many values are in each of `nbins` equal bins. The outer bins take those beyond."""
    low, high = ops.cast(value_range, "float64")
    places = (ops.cast(ops.ravel(values), "float64") - low) / ((high - low) / nbins)
    bins = ops.cast(ops.clip(places, 0, nbins - 1), "int32")
    return ops.segment_sum(ops.ones_like(bins, dtype), bins, nbins)


@op
def expand_dims(input: Any, axis: Any) -> Tensor:
    """`input` with a new axis of size 1."""
    return ops.expand_dims(input, as_sizes(axis))


@op
def squeeze(input: Any, axis: Any = None) -> Tensor:
    """`input` without the axes in `axis`, or without all those of size 1."""
    return ops.squeeze(input, None if axis is None else as_dims(axis) or None)


@op
def transpose(a: Any, perm: Any = None, conjugate: bool = False) -> Tensor:
    """`a` with its axes in the order `perm`, or reversed."""
    return ops.transpose(ops.conj(a) if conjugate else a, as_sizes(perm))


@op
def reverse(tensor: Any, axis: Any) -> Tensor:
    """`tensor` with the axes in `axis` reversed."""
    return ops.flip(tensor, as_dims(axis))


@op
def concat(values: Any, axis: Any) -> Tensor:
    """The tensors joined along an existing axis."""
    if not isinstance(values, (list, tuple)):
        return convert(values)
    return ops.concatenate(values, as_sizes(axis))


@op
def split(value: Any, num_or_size_splits: Any, axis: int = 0, num: int | None = None) -> Any:
    """`value` cut into a number of equal parts, or into parts of given sizes; one may be -1."""
    value, sizes = convert(value), as_dims(num_or_size_splits)
    is_count = not ops.ndim(num_or_size_splits)
    if num not in (None, sizes[0] if is_count else len(sizes)):
        raise ValueError(f"split received num={num}, which is not the number of its parts.")
    if is_count:
        return ops.split(value, sizes[0], axis)
    total = value.dims[axis]
    filled = [total - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if not can_match(sum(filled), total) or any(type(n) is int and n < 0 for n in filled):
        raise ValueError(f"The sizes {sizes} do not add up to axis {axis} of shape {value.shape}.")
    return ops.split(value, list(itertools.accumulate(filled[:-1])), axis)


@op
def tile(input: Any, multiples: Any) -> Tensor:
    """The whole of `input` repeated along each axis."""
    if len(counts := as_dims(multiples)) != ops.ndim(input):
        raise ValueError(f"tile needs a count for each axis of {ops.shape(input)}, not {counts}.")
    return ops.tile(input, counts)


@op
def pad(tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0) -> Tensor:
    """`tensor` with `(before, after)` more elements on each axis."""
    only("mode", mode.upper(), "CONSTANT", "REFLECT", "SYMMETRIC")
    is_zero = isinstance(constant_values, (int, float)) and constant_values == 0
    return ops.pad(tensor, paddings, mode.lower(), None if is_zero else constant_values)


@op
def slice(input_: Any, begin: Any, size: Any) -> Tensor:
    """The box of `size` at `begin`. A size of -1 is all the rest."""
    return ops.slice(input_, list(begin), size)


@op
def strided_slice(input_: Any, begin: Any, end: Any, strides: Any = None) -> Tensor:
    """`input_[begin[0]:end[0]:strides[0], ...]`."""
    steps = itertools.repeat(1) if strides is None else as_dims(strides)
    return convert(input_)[tuple(map(builtins.slice, as_dims(begin), as_dims(end), steps))]


@op
def reverse_sequence(
    input: Any, seq_lengths: Any, seq_axis: int | None = None, batch_axis: int | None = None
) -> Tensor:
    """Each row with as many of its first steps reversed as `seq_lengths` says."""
    if seq_axis is None:
        raise ValueError("reverse_sequence needs `seq_axis`, the axis of the steps.")
    x = ops.moveaxis(input, (batch_axis or 0, seq_axis), (0, 1))
    steps, ends = ops.arange(x.dims[1]), convert(seq_lengths, INT32)[:, None]
    out = x[ops.arange(x.dims[0])[:, None], ops.where(steps < ends, ends - 1 - steps, steps)]
    return ops.moveaxis(out, (0, 1), (batch_axis or 0, seq_axis))
