"""Element types, and which one results when two meet."""

import sys
from functools import cache, cached_property
from typing import Any

import numpy as np

from kerasish.core.errors import suggest
from kerasish.core.settings import settings


def _uses_tf() -> bool:
    """Keras prints a dtype as its name, and TensorFlow has forms of its own."""
    return "kerasish.tf" in sys.modules


class DType(str):
    """An element type. It is its own name, as in Keras, and there is one instance of each.

    `kind` is "b" (bool), "i" (signed), "u" (unsigned), "f" (float), "c" (complex) or "s" (string).
    """

    kind: str
    bits: int

    def __new__(cls, name: str, kind: str, bits: int) -> "DType":
        self = super().__new__(cls, name)
        self.kind, self.bits = kind, bits
        return self

    @cached_property
    def name(self) -> str:
        """The name as a plain string."""
        return str.__str__(self)

    @property
    def size(self) -> int:
        """Bytes an element."""
        return self.bits // 8

    @cached_property
    def numpy(self) -> np.dtype:
        if self.name == "bfloat16":
            import ml_dtypes  # Slow to import, and few programs need it.

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(object if self.kind == "s" else self.name)

    # TensorFlow's names for all of that.
    as_numpy_dtype = property(lambda self: self.numpy.type)
    base_dtype = property(lambda self: self)
    is_bool = property(lambda self: self.kind == "b")
    is_floating = property(lambda self: self.kind == "f")
    is_integer = property(lambda self: self.kind in "iu")
    is_unsigned = property(lambda self: self.kind == "u")
    is_complex = property(lambda self: self.kind == "c")
    min = property(lambda self: self._range().min)
    max = property(lambda self: self._range().max)

    def _range(self) -> Any:
        import ml_dtypes

        if self.kind not in "fiu":
            raise TypeError(f"The dtype {self} has no least and greatest value.")
        return (ml_dtypes.finfo if self.kind == "f" else np.iinfo)(self.numpy)

    def __format__(self, format_spec: str) -> str:
        return format(self.name, format_spec)

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>" if _uses_tf() else self.name

    def __repr__(self) -> str:
        return f"tf.{self.name}" if _uses_tf() else repr(self.name)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, (np.dtype, type)):
            return bool(self.numpy == other)
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


BOOL = DType("bool", "b", 8)
INT8, INT16, INT32, INT64 = SIGNED = [DType(f"int{n}", "i", n) for n in (8, 16, 32, 64)]
UINT8, UINT16, UINT32, UINT64 = UNSIGNED = [DType(f"uint{n}", "u", n) for n in (8, 16, 32, 64)]
FLOAT16, FLOAT32, FLOAT64 = (DType(f"float{n}", "f", n) for n in (16, 32, 64))
BFLOAT16 = DType("bfloat16", "f", 16)
ALL = {t.name: t for t in (BOOL, *SIGNED, *UNSIGNED, FLOAT16, BFLOAT16, FLOAT32, FLOAT64)}
# Its elements are `bytes`, in arrays of objects, which only NumPy rules handle.
STRING = ALL["string"] = DType("string", "s", 64)
# NumPy rules alone handle these too.
COMPLEX64 = ALL["complex64"] = DType("complex64", "c", 64)
COMPLEX128 = ALL["complex128"] = DType("complex128", "c", 128)


def floatx() -> DType:
    """The default float type."""
    return ALL[settings.floatx]


def as_dtype(dtype: Any) -> DType:
    """The DType for a name, a NumPy type or a Python type. `None` and `float` mean `floatx()`."""
    if type(dtype) is DType:
        return dtype
    if type(dtype) is str and dtype in ALL:
        return ALL[dtype]
    if dtype is None or dtype is float:
        return floatx()
    name = dtype if isinstance(dtype, str) else "int" if dtype is int else np.dtype(dtype).name
    name = {"float": settings.floatx, "int": "int32", "double": "float64"}.get(name, name)
    if name.rstrip("0123456789") in ("object", "str", "bytes"):
        return STRING
    if name not in ALL:
        raise ValueError(f"The dtype {name!r} is not supported. {suggest(name, ALL)}")
    return ALL[name]


class _FromNumpy(dict[np.dtype, DType]):
    def __missing__(self, key: np.dtype) -> DType:
        self[key] = as_dtype(key)
        return self[key]


# A plain lookup, because every eager op makes a tensor.
FROM_NUMPY = _FromNumpy()
RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3, "s": 4}


@cache
def promote(a: DType, b: DType) -> DType:
    """The type that holds both. As in Keras, a float of any width wins over any integer."""
    if {a, b} == {FLOAT64, COMPLEX64}:
        return COMPLEX128
    if RANK[a.kind] != RANK[b.kind]:
        return a if RANK[a.kind] > RANK[b.kind] else b
    if a.kind == b.kind:
        return FLOAT32 if a is not b and a.bits == b.bits else max(a, b, key=lambda t: t.bits)
    signed, unsigned = (a, b) if a.kind == "i" else (b, a)
    return ALL.get(f"int{max(signed.bits, 2 * unsigned.bits)}") or FLOAT64


def limits(dtype: DType) -> tuple[Any, Any]:
    """The least and the greatest value of `dtype`, which for floats are the infinities."""
    if dtype.kind in "iu":
        return np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
    return (False, True) if dtype is BOOL else (-np.inf, np.inf)
