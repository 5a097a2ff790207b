"""The element types, by TensorFlow's names."""

from kerasish.core import dtypes as _dtypes
from kerasish.core.dtypes import DType as DType
from kerasish.core.dtypes import as_dtype as as_dtype
from kerasish.tf.arrays import cast as cast

__all__ = [
    "bfloat16", "bool", "double", "float16", "float32", "float64", "half", "int8", "int16", "int32",
    "int64", "string", "uint8", "uint16", "uint32", "uint64", "complex64", "complex128",
]  # fmt: skip

bool, string = _dtypes.BOOL, _dtypes.STRING
int8, int16, int32, int64 = _dtypes.SIGNED
uint8, uint16, uint32, uint64 = _dtypes.UNSIGNED
float16 = half = _dtypes.FLOAT16
float64 = double = _dtypes.FLOAT64
float32, bfloat16 = _dtypes.FLOAT32, _dtypes.BFLOAT16
complex64, complex128 = _dtypes.COMPLEX64, _dtypes.COMPLEX128
