"""Native arithmetic at the edges: accuracy, special values, halves and integers."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special

from kerasish.core.dtypes import as_dtype
from kerasish.core.primitives import elementwise as e
from tests.executors.running import assert_same_bits, run_native

TINY = np.finfo("float32").tiny
# function: (reference, most error in units of the last place)
FUNCTIONS = {
    e.EXP: (np.exp, 2),
    e.EXPM1: (np.expm1, 3),
    e.LOG: (np.log, 2),
    e.LOG1P: (np.log1p, 3),
    e.TANH: (np.tanh, 4),
    e.SIN: (np.sin, 1),
    e.COS: (np.cos, 1),
    e.ERF: (special.erf, 4),
    e.SIGMOID: (special.expit, 4),
}
INTEGERS = ["int8", "int32", "int64", "uint8", "uint32", "uint64"]
HALVES = [np.float16, ml_dtypes.bfloat16]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def floats():
    """Every scale alike, and then the range where the functions bend. No denormals."""
    rng = np.random.default_rng(0)
    anywhere = rng.integers(2**32, size=100_000, dtype="uint32").view("float32")
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, TINY, 88.72, 88.73, -87.3, -104, 3.4e38]
    x = np.concatenate([anywhere, edges, np.linspace(-90, 90, 50_001), rng.normal(size=50_000)])
    return x[~((abs(x) < TINY) & (x != 0))].astype("float32")


@pytest.mark.parametrize("function", FUNCTIONS, ids=str)
def test_vector_functions_are_accurate(function, target):
    (reference, most), x = FUNCTIONS[function], floats()
    (found,) = run_native(lambda tensor: [function(tensor)], x, target=target)
    exact = reference(x.astype("float64"))
    rounded = exact.astype("float32")
    is_finite = np.isfinite(rounded)
    assert_array_equal(found[~is_finite], rounded[~is_finite])
    assert_array_equal(found[x == 0], rounded[x == 0])
    unit = np.where(abs(rounded) <= 2 * TINY, TINY, np.spacing(abs(rounded)))
    errors = (abs(found - exact) / unit)[is_finite]
    assert errors.max() <= most, x[is_finite][errors.argmax()]


@pytest.mark.parametrize("half", HALVES)
def test_every_half_widens_exactly(half, target):
    x = np.arange(2**16, dtype="uint16").view(half)
    if half is ml_dtypes.bfloat16:  # Its denormals are those of float32, which are flushed.
        x = x[~((abs(x) < TINY) & (x.view("uint16") << 1 != 0))]
    dtypes = "float32", "float64"
    found = run_native(lambda t: [e.Cast(as_dtype(d))(t) for d in dtypes], x, target=target)
    for values, dtype in zip(found, dtypes, strict=True):
        assert_same_bits(values, x.astype(dtype))


@pytest.mark.parametrize("wide", ["float32", "float64"])
@pytest.mark.parametrize("half", HALVES)
def test_narrowing_rounds_to_the_nearest_even(half, wide, target):
    steps = np.arange(2**15, dtype="uint16").view(half).astype("float64")
    ties = ((steps[1:] + steps[:-1]) / 2).astype("float32")
    x = np.concatenate([steps, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [65520]])
    x = np.concatenate([x, -x, floats()])
    x = x[~((abs(x) < TINY) & (x != 0))].astype(wide)
    cast = e.Cast(as_dtype(np.dtype(half).name))
    assert_same_bits(run_native(lambda t: [cast(t)], x, target=target)[0], x.astype(half))


def edges_of(dtype):
    limits = np.iinfo(dtype)
    small = [n for n in (-7, -2, -1, 0, 1, 2, 3, 7, 8, 31, 32, 33, 63, 64, 65) if n >= limits.min]
    return np.array([limits.min, limits.min + 1, *small, limits.max - 1, limits.max], dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_at_the_edges(dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(edges_of(dtype), edges_of(dtype)))
    divisors = np.where(y == 0, 1, y)
    cases = [(f, (0, 1)) for f in (e.ADD, e.SUBTRACT, e.MULTIPLY, e.MAXIMUM, e.MINIMUM, e.LESS)]
    cases += [(e.LEFT_SHIFT, (0, 1)), (e.RIGHT_SHIFT, (0, 1)), (e.FLOOR_DIVIDE, (0, 2))]
    cases += [(e.MOD, (0, 2)), (e.NEGATIVE, [0]), (e.ABSOLUTE, [0]), (e.SIGN, [0])]

    def apply(*tensors):
        return [function(*[tensors[n] for n in which]) for function, which in cases]

    for found, (function, which) in zip(run_native(apply, x, y, divisors), cases, strict=True):
        expected = function.compute(*[(x, y, divisors)[n] for n in which])
        assert_array_equal(found, expected, str(function), strict=True)


@pytest.mark.parametrize("source", ["float32", "float64"])
def test_casts_to_integers_saturate(source, target):
    sizes = [0, 0.9, 1.5, 127.9, 128, 255.5, 256, 2**31, 2**32, 2**63, 2**64, 1e30, np.inf]
    x = np.array([*sizes, *np.negative(np.array(sizes, float)), np.nan], source)
    found = run_native(lambda t: [e.Cast(as_dtype(d))(t) for d in INTEGERS], x, target=target)
    for values, dtype in zip(found, INTEGERS, strict=True):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        expected = [0 if n != n else int(min(max(n, low), high)) for n in x.tolist()]
        assert values.tolist() == expected


def test_nan_is_never_hidden(target):
    x = np.array([np.nan, 1, -1, np.nan] * 9, "float32")
    y = x[::-1].copy() * np.tile(np.float32([1, np.nan, 1]), 12)

    def apply(a, b):
        return [e.MAXIMUM(a, b), e.MINIMUM(a, b), e.RELU(a), e.SIGN(a)]

    expected = np.maximum(x, y), np.minimum(x, y), np.maximum(x, 0), np.sign(x)
    assert_array_equal(run_native(apply, x, y, target=target), expected)


def test_python_gets_its_denormals_back():
    run_native(lambda t: [t * t], np.ones(3, "float32"))
    assert np.float32(TINY) / np.float32(4) > 0
