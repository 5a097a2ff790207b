"""Conversion, promotion, and tensors as Python objects."""

import copy
import itertools
import operator
import pickle

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kerasish import Tensor, Variable, ops
from kerasish.core import Spec, Symbolic, as_dtype, convert, dtypes
from kerasish.core.errors import InvalidValue, NotConcrete
from kerasish.core.settings import settings
from kerasish.core.tracing import placeholder

# Keras on JAX narrows the 64-bit types, and the int64 that uint32 and a signed type would need.
NARROW = [name for name, dtype in dtypes.ALL.items() if dtype.bits < 64]
NAMES = "add sub mul truediv floordiv mod pow lt le gt ge eq ne and_ or_ xor lshift rshift matmul"


def test_promotion_is_that_of_keras():
    for first, second in itertools.product(NARROW, [*NARROW, True, 1, 1.0]):
        is_scalar = not isinstance(second, str)
        found = (ops.ones(1, first) * (second if is_scalar else ops.ones(1, second))).dtype
        expected = keras.backend.result_type(first, type(second) if is_scalar else second)
        if first == "uint32" != second or second == "uint32" != first:
            expected = "int64" if expected == "int32" else expected
        assert found == expected, (first, second)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (ops.ones(1), np.ones(1), "float32"),
        (ops.ones(1), np.float64(2), "float32"),
        (ops.ones(1), ops.ones(1, "float64"), "float64"),
        (ops.ones(1, "float16"), [0.5], "float16"),
        (ops.ones(1, "float16"), ops.ones(1, "int64"), "float16"),
        (ops.ones(1, "int32"), np.ones(1), "float32"),
        (ops.ones(1, "int32"), np.int64([2]), "int32"),
        (ops.ones(1, "int32"), np.int64([2**40]), "int64"),
        (ops.ones(1, "int32"), 2**40, "int64"),
        (ops.ones(1, "uint8"), 255, "uint8"),
        (ops.ones(1, "uint8"), 256, "int32"),
        (ops.ones(1, "uint8"), -1, "int32"),
        (ops.ones(1, "int8"), -128, "int8"),
        (Variable([1.0], dtype="float64"), 0.1, "float64"),
        (np.uint8([1]), 2, "uint8"),
        (np.float16([1]), 2.0, "float16"),
        (np.int64([1]), 0.5, "float32"),
        (1, 0.5, "float32"),
    ],
)
def test_weak_operands_keep_their_values(first, second, expected):
    for product in ops.multiply(first, second), ops.multiply(second, first):
        assert product.dtype == expected
        assert_array_equal(np.asarray(product, float), np.asarray(second, float))


def test_conversion(monkeypatch):
    for value, dtype in [
        (True, "bool"),
        (range(3), "int32"),
        ([[1], [2**31]], "int64"),
        ([1, 0.5], "float32"),
        ([], "float32"),
        (np.ones(2, ">f4"), "float32"),
        (np.array([1, 2.5], object), "float64"),
        (pd.DataFrame({"a": [1, 2], "b": [0.5, 1]}), "float64"),
        ([[ops.array(1), 2], [3, ops.array(0.5)]], "float32"),
    ]:
        assert convert(value).dtype == dtype
        assert_array_equal(convert(value), np.array(value, float))
    assert (
        float(convert(0.1, "float64")) == float(ops.add(ops.zeros(1, "float64"), [0.1])[0]) == 0.1
    )
    monkeypatch.setattr(settings, "floatx", "float64")
    assert convert(0.1).dtype == (ops.arange(2) / 2).dtype == "float64"


@pytest.mark.parametrize("value", [None, [1, None], {"a": 1}])
def test_what_is_no_number_is_refused(value):
    with pytest.raises(TypeError, match="Expected numbers"):
        convert(value)


def test_python_integers_never_wrap():
    with pytest.raises(OverflowError, match="300"):
        convert([1, 300], "uint8")


@pytest.mark.parametrize("name", NAMES.split())
def test_operators_in_both_directions(name):
    combine, x, y = getattr(operator, name), np.int32([7, -7, 2]), np.int32([2, 3, 2])
    for found in combine(convert(x), y), combine(x, convert(y)), combine(Variable(x), Variable(y)):
        assert type(found) is Tensor
        np.testing.assert_allclose(found, combine(x, y), 1e-6)
    if name != "matmul":
        for scalar in 5, np.int32(5):
            assert type(combine(scalar, convert(y))) is Tensor
            np.testing.assert_allclose(combine(scalar, convert(y)), combine(5, y), 1e-6)


@pytest.mark.parametrize("call", [lambda x: 1 // x, lambda x: 1 % x, lambda x: 2 ** (x - 1)])
def test_undefined_integer_arithmetic_raises(call):
    with pytest.raises(InvalidValue, match="row 1"):
        call(convert([1, 0]))


def test_tensors_share_no_memory_with_numpy():
    array = np.ones(3)
    x = convert(array)
    for view in array, x.numpy(), np.asarray(x), np.from_dlpack(x), ops.convert_to_numpy(x):
        view[0] = 9
    assert x.tolist() == [1, 1, 1]


def test_python_protocols():
    x = convert([[1.5, 2], [3, 4]])
    assert (len(x), [row.tolist() for row in x], x.T[0, 1].item()) == (2, x.tolist(), 3)
    assert (int(x[0, 0]), f"{x[0, 0]:.2f}", "ab"[convert(1)], bool(x[0, 0] > 2)) == (
        1,
        "1.50",
        "b",
        False,
    )
    assert (x in (None, "auto"), x != "auto", {x: 1}[x]) == (False, True, 1)
    for twin in pickle.loads(pickle.dumps(x)), copy.deepcopy(x):
        assert twin.dtype is x.dtype
        assert_array_equal(twin, x)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)


@pytest.mark.parametrize("use", [bool, len, float, list, np.asarray, Tensor.numpy])
def test_a_symbolic_tensor_has_no_values(use):
    with pytest.raises(NotConcrete):
        use(placeholder(Spec((Symbolic(),), as_dtype("float32"))))


def test_dtypes_are_their_names():
    assert as_dtype(np.float32) is as_dtype("float") is as_dtype(None) is dtypes.FLOAT32
    assert dtypes.INT64 == "int64" == np.zeros(1, dtypes.INT64).dtype == dtypes.INT64 == np.int64
    with pytest.raises(ValueError, match="Did you mean 'float32'"):
        as_dtype("flaot32")


def test_an_empty_array_of_objects_keeps_its_shape():
    assert convert(np.empty((0, 3), object)).shape == (0, 3)
