"""Turns what users hold into tensors, and brings operands to one dtype."""

from contextlib import suppress
from typing import Any

import numpy as np

from kerasish import core, tree
from kerasish.core import dtypes
from kerasish.core.detached import Detached
from kerasish.core.dtypes import COMPLEX64, RANK, STRING, DType, as_dtype, floatx
from kerasish.core.shapes import Symbolic
from kerasish.core.tensor import Operand, Tensor

_SCALAR_RANK = {bool: 0, int: 1, float: 2}
# Every float type holds this.
_SAFE_FLOAT = 6e4


def convert(value: Any, dtype: Any = None) -> Tensor:
    """`value` as a tensor, cast to `dtype` if one is given. Arrays are copied.

    Python floats become `floatx()` and Python integers int32, or int64 if they need it.
    """
    if type(value) is not Tensor:
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            tensor = Tensor(value.astype(dtypes.FROM_NUMPY[value.dtype].numpy, "C"))
        elif type(dtype) is DType and _takes(dtype, value) and abs(value) <= _SAFE_FLOAT:
            return Tensor(np.array(value, dtype.numpy))
        elif isinstance(value, core.Variable):
            tensor = value.read(dtype is not None)
        elif isinstance(value, Symbolic):
            tensor = value.tensor()
        else:
            tensor = _from_python(value, None if dtype is None else as_dtype(dtype))
            if type(value) is Detached:
                value.report(tensor)
        value = tensor
    if dtype is None or dtype is value.dtype:
        return value
    return core.arithmetic.cast(value, dtype)


def _from_python(value: Any, dtype: DType | None) -> Tensor:
    if isinstance(value, (list, tuple)) and _holds_tensors(value):
        rows = promote(*value)
        return core.arithmetic.concatenate([row[None] for row in rows])
    # NumPy would pad each text to the length of the longest.
    is_text = isinstance(value[0] if type(value) is list and value else value, (str, bytes))
    array = np.array(value, object if is_text else None, order="C")
    if array.dtype.kind in "SUT" or (array.dtype == object and _holds_text(array, dtype)):
        return Tensor(_encoded(np.array(value, object)))
    if array.dtype == object and not any(leaf is None for leaf in array.flat):
        array = np.array(array.tolist()) if array.size else np.empty(array.shape, floatx().numpy)
    if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
        raise TypeError(f"Expected numbers to make a tensor from, but received {value!r:.200}.")
    if hasattr(value, "__array__") or array.dtype.kind == "b":
        return Tensor(array.astype(as_dtype(array.dtype).numpy, copy=False))
    if dtype is not None:
        if array.dtype.kind != "f" and dtype.kind in "iu" and not _fits(Tensor(array), dtype):
            raise OverflowError(f"{value!r:.200} does not fit in {dtype}. Use a wider dtype.")
        return Tensor(array)  # At full width, so that the cast to `dtype` rounds only once.
    if array.dtype.kind == "f":
        return core.arithmetic.cast(Tensor(array), floatx())
    if array.dtype.kind == "c":
        return core.arithmetic.cast(Tensor(array), dtypes.promote(floatx(), COMPLEX64))
    narrow = array.astype(np.int32)
    return Tensor(narrow if array.dtype == np.int64 and (narrow == array).all() else array)


def _holds_text(array: np.ndarray, dtype: DType | None) -> bool:
    return isinstance(array.flat[0], (str, bytes)) if array.size else dtype is STRING


def _encoded(array: np.ndarray) -> np.ndarray:
    """Turns an array of objects into UTF-8 bytes, perhaps in place."""
    with suppress(TypeError):  # Unless all are `str`, they are looked at one by one.
        encoded = np.fromiter(map(str.encode, array.ravel().tolist()), object, array.size)
        return encoded.reshape(array.shape)
    for position, text in enumerate(array.flat):
        if not isinstance(text, (str, bytes)):
            raise TypeError(
                f"A tensor holds either text or numbers, but received {text!r:.200} beside text. "
                "Convert the values to one type, and fill in any that are missing."
            )
        array.flat[position] = text.encode() if isinstance(text, str) else bytes(text)
    return array


def _holds_tensors(value: Any) -> bool:
    kinds = set(map(type, value))
    if any(issubclass(kind, (Operand, Symbolic, Detached)) for kind in kinds):
        return True
    return any(_holds_tensors(item) for item in value if tree.is_nested(item))


def _scalar(value: Any, dtype: DType) -> Tensor:
    # NumPy would warn if a float overflowed, and would put a number among strings.
    if (dtype.kind == "f" and abs(value) > _SAFE_FLOAT) or dtype is STRING:
        return convert(value, dtype)
    return Tensor(np.array(value, dtype.numpy))


def promote(*values: Any) -> list[Tensor]:
    """`values` as tensors of one dtype.

    Python numbers and NumPy data are weakly typed beside a tensor: they take its dtype unless
    they are of a higher kind (bool, integer, float). So float32 times a NumPy float64 is float32.
    Integers that it cannot hold widen it. Where there is no tensor, arrays take that part.
    """
    if len(values) == 2:
        first, second = values
        # Variables are read first, since a mixed-precision layer reads them in another dtype.
        if type(first) is not Tensor and isinstance(first, Operand):
            first = convert(first)
        if type(second) is not Tensor and isinstance(second, Operand):
            second = convert(second)
        if type(first) is Tensor:
            if type(second) is Tensor:
                if second.dtype is first.dtype:
                    return [first, second]
                dtype = dtypes.promote(first.dtype, second.dtype)
                return [convert(first, dtype), convert(second, dtype)]
            elif _takes(first.dtype, second):
                return [first, _scalar(second, first.dtype)]
        elif type(second) is Tensor and _takes(second.dtype, first):
            return [_scalar(first, second.dtype), second]
        values = first, second
    held = [value if type(value) in _SCALAR_RANK else _unrounded(value) for value in values]
    leaders = Operand if any(isinstance(value, Operand) for value in values) else np.ndarray
    strong = [x.dtype for x, value in zip(held, values, strict=True) if isinstance(value, leaders)]
    dtype = _common(strong or [_own_dtype(*pair) for pair in zip(values, held, strict=True)])
    for value, tensor in zip(values, held, strict=True):
        if strong and not isinstance(value, leaders):
            own = _own_dtype(value, tensor)
            if own.kind == "c":
                dtype = dtypes.promote(dtype, COMPLEX64)
            elif RANK[own.kind] > RANK[dtype.kind]:
                dtype = floatx() if own.kind == "f" else own
            elif dtype.kind in "iu" and not _fits(tensor, dtype):
                dtype = dtypes.promote(dtype, own)
    return [_scalar(x, dtype) if type(x) in _SCALAR_RANK else convert(x, dtype) for x in held]


def _takes(dtype: DType, value: Any) -> bool:
    """Whether `value` is a Python number that plainly takes `dtype`."""
    if dtype.kind == "f":
        return type(value) in _SCALAR_RANK
    return type(value) is int and dtype.kind in "iu" and _fits(value, dtype)


def _unrounded(value: Any) -> Tensor:
    is_python = isinstance(value, (complex, list, tuple))
    return _from_python(value, floatx()) if is_python else convert(value)


def _own_dtype(value: Any, tensor: Any) -> DType:
    """The dtype of `value` by itself; the weakest of its kind for a Python number."""
    if type(value) is float:
        return floatx()
    return convert(value).dtype if isinstance(value, (int, complex, list, tuple)) else tensor.dtype


def _fits(tensor: Tensor | int, dtype: DType) -> bool:
    if isinstance(tensor, int):
        low = -(1 << dtype.bits - 1) if dtype.kind == "i" else 0
        return low <= tensor < low + (1 << dtype.bits)
    if tensor.array is None:
        return dtypes.promote(tensor.dtype, dtype) is dtype
    return bool((tensor.array.astype(dtype.numpy) == tensor.array).all())


def _common(types: list[DType]) -> DType:
    result = types[0]
    for dtype in types[1:]:
        result = dtypes.promote(result, dtype)
    return result
