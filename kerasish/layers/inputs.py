"""Turns what users pass to a layer into tensors, and keeps masks with them."""

from numbers import Number
from typing import Any

import numpy as np

from kerasish import tree
from kerasish.core import DType, Tensor, arithmetic, convert
from kerasish.core.primitives.elementwise import IDENTITY


def is_numbers(value: Any) -> bool:
    """Whether `value` is a number, or one array that is written as Python lists."""
    while isinstance(value, (list, tuple)) and value:
        if not isinstance(value[-1], (list, tuple, Number, np.bool_)):
            return False
        value = value[0]
    return isinstance(value, (Number, np.bool_))


def is_texts(value: Any) -> bool:
    """Whether `value` is a string, or one array of them that is written as Python lists."""
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    return isinstance(value, (str, bytes))


def as_tensor(value: Any, float_dtype: DType | None) -> Any:
    """An array as a tensor, cast to `float_dtype` if it holds floats. Other values stay."""
    if type(value) is not Tensor:
        if not hasattr(value, "__array__") or isinstance(value, (type, np.generic)):
            return value
        value = convert(value)
    return cast_input(value, float_dtype) if float_dtype and value.dtype.kind == "f" else value


def cast_input(x: Tensor, dtype: DType) -> Tensor:
    """`x` as `dtype`, with its mask and its logits."""
    if x.dtype is dtype:
        return x
    out = convert(x, dtype)
    out._keras_mask = x._keras_mask
    if x.logits and dtype.kind == "f":
        out.logits = *x.logits[:2], convert(x.logits[2], dtype)
    return out


def masks_of(structure: Any) -> Any:
    """The masks of the tensors in `structure`, arranged as they are; `None` if none has one."""
    masks = [getattr(x, "_keras_mask", None) for x in tree.flatten(structure)]
    return tree.pack_sequence_as(structure, masks) if any(m is not None for m in masks) else None


def mask_for(x: Tensor, mask: Any = None) -> Tensor:
    """`mask`, or else that of `x`, as bools with the rank of `x`. No mask keeps everything."""
    mask = x._keras_mask if mask is None else mask
    kept = convert(True if mask is None else mask, "bool")
    return arithmetic.reshape(kept, kept.dims + (1,) * (x.ndim - kept.ndim))


def with_mask(x: Any, mask: Any) -> Any:
    """`x` carrying `mask`. It is a new tensor, since others may hold `x` without that mask."""
    if mask is None or type(x) is not Tensor or x._keras_mask is mask:
        return x
    out = IDENTITY(x)
    out.logits, out._keras_mask = x.logits, convert(mask)
    return out


def with_masks(structure: Any, masks: Any, replace: bool = True) -> Any:
    """Each tensor of `structure` with its own of `masks`. Tensors beyond the masks get none."""
    given = iter([masks] if is_numbers(masks) else tree.flatten(masks))

    def attach(x: Any) -> Any:
        mask = next(given, None)
        return with_mask(x, mask) if replace or masks_of(x) is None else x

    return tree.map_structure(attach, structure)
