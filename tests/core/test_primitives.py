"""Every primitive's three rules agree with each other and with finite differences."""

import importlib
import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerasish import ops
from kerasish.core import as_dtype, convert, primitives
from kerasish.core.primitive import Primitive
from kerasish.core.primitives import elementwise
from kerasish.core.primitives.checks import Check
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.control import Control
from kerasish.core.primitives.convolution import Convolve, Overlap, WindowArgMax, WindowMax, Windows
from kerasish.core.primitives.elementwise import ADD, MAXIMUM, MINIMUM, MULTIPLY, Cast, Elementwise
from kerasish.core.primitives.gather import Gather, Scatter
from kerasish.core.primitives.random_bits import RandomBits
from kerasish.core.primitives.reductions import ArgExtreme, CumulativeSum, Reduce, Softmax
from kerasish.core.primitives.views import Broadcast, Concatenate, Pad, Reshape, Slice, Transpose
from tests.support.checking import assert_gradients_match_finite_differences, run_compiled

rng = np.random.default_rng(0)


def signed(*shape):
    return rng.uniform(-2, 2, shape)


def positive(*shape):
    return rng.uniform(0.3, 2, shape)


ROWS, COLUMNS = np.int32([[2], [0], [2]]), np.int32([1, 1])
POSITIVE = ["sqrt", "log", "log1p", "power"]
UNARY = [
    "identity", "negative", "absolute", "exp", "expm1", "tanh", "sin", "cos", "erf", "relu",
    "sigmoid", "sqrt", "log", "log1p",
]  # fmt: skip
BINARY = ["add", "subtract", "multiply", "divide", "mod", "arctan2", "maximum", "minimum", "power"]
SLIDING = (2, 2), (2, 1), (1, 2)  # The window, strides and dilations.
CONVOLUTION = *SLIDING, ((1, 1), (0, 1)), (3, 3), 2  # And padding, space and groups.
# A primitive and its operands. The float ones are differentiated.
CASES = [
    *[(elementwise.BY_NAME[n], (positive if n in POSITIVE else signed)(2, 3)) for n in UNARY],
    *[
        (elementwise.BY_NAME[n], (positive if n in POSITIVE else signed)(2, 1, 2), signed(3, 1))
        for n in BINARY
    ],
    (elementwise.WHERE, signed(2, 3) > 0, signed(3), signed(2, 1)),
    *[(elementwise.BY_NAME[n], positive(2, 3)) for n in (ops.erfc.__name__, ops.lgamma.__name__)],
    (Cast(as_dtype("float64")), signed(3)),
    (Check("Bad", "Mend it."), signed(3), np.ones(3, bool)),
    (Reshape((3, 2)), signed(2, 3)),
    (Transpose((1, 2, 0)), signed(2, 3, 2)),
    (Broadcast((2, 3, 2)), signed(3, 1)),
    (Slice((2, 2), (2, 0), (-2, 3)), signed(3, 4)),
    (Slice((0, 2), (0, 1), (1, 1)), signed(2, 3)),
    (Pad((4, 5), (3, 1), (-2, 2)), signed(2, 2)),
    (Concatenate(1), signed(2, 1), signed(2, 0), signed(2, 3)),
    *[(Reduce(combine, (0, 2)), signed(2, 2, 3)) for combine in (ADD, MULTIPLY, MAXIMUM, MINIMUM)],
    (Reduce(MULTIPLY, (1,)), np.array([[2.0, 0, 3], [0, 5, 0], [0, 0, 0]])),
    (CumulativeSum(0), signed(3, 2)),
    (CumulativeSum(1, reverse=True), signed(2, 3)),
    (Softmax((0, 2)), signed(2, 2, 2)),
    (Contract("mk", "kn", "mn"), signed(2, 3), signed(3, 2)),
    (Contract("kbmj", "jnbk", "nbm"), signed(2, 2, 1, 3), signed(3, 2, 2, 2)),
    (Contract("a", "b", "ba"), signed(2), signed(3)),
    (Windows(*SLIDING), signed(1, 5, 4, 2)),
    (Overlap(*SLIDING, (3, 5)), signed(1, 1, 3, 2, 2, 2)),
    *[(kind(*SLIDING), signed(1, 5, 5, 2)) for kind in (WindowMax, WindowArgMax)],
    (Convolve(*CONVOLUTION, "output"), signed(2, 3, 3, 2), signed(2, 2, 1, 4)),
    (Convolve(*CONVOLUTION, "input"), signed(2, 2, 2, 2), signed(1, 2, 2, 2)),
    (Convolve(*CONVOLUTION, "kernel"), signed(2, 3, 3, 2), signed(2, 2, 2, 4)),
    (Gather(), signed(3, 2, 2), ROWS, COLUMNS),
    (Gather(), signed(3, 2), np.array(1, "int32")),
    *[(Scatter(add), signed(3, 2, 2), signed(3, 2, 2), ROWS, COLUMNS) for add in (True, False)],
    (Scatter(add=False), signed(3, 2), signed(2), np.array(1, "int32")),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: str(case[0]))


def subclasses(cls):
    return {cls}.union(*map(subclasses, cls.__subclasses__()))


def test_the_table_has_every_primitive_with_a_gradient():
    for module in pkgutil.iter_modules(primitives.__path__):
        importlib.import_module(f"{primitives.__name__}.{module.name}")
    ours = [cls for cls in subclasses(Primitive) if cls.__module__.startswith("kerasish.core.")]
    expected = {
        cls
        for cls in ours
        if (hasattr(cls, "gradient") or cls.backward is not Primitive.backward)
        and not issubclass(cls, (Elementwise, Control))  # Those with bodies have their own tests.
    } | {rule for rule in vars(elementwise).values() if getattr(rule, "partials", None)}
    tested = {primitive for primitive, *_ in CASES}
    assert expected - tested - set(map(type, tested)) == set()


@each_case
def test_gradient_to_second_order(case):
    primitive, *operands = case

    def function(*floats):
        given = iter(floats)
        out = primitive(*[next(given) if x.dtype == float else convert(x) for x in operands])
        # The square makes the incoming gradient a function of the operands, even for a linear rule.
        return out + 0.1 * out * out

    assert_gradients_match_finite_differences(function, *[x for x in operands if x.dtype == float])


@each_case
def test_shape_rule_and_executors_agree_with_the_numpy_rule(case, executor):
    primitive, *operands = case
    tensors = list(map(convert, operands))
    out = primitive(*tensors)
    assert primitive.infer(*[x.spec for x in tensors]) == out.spec
    assert_allclose(run_compiled(primitive, *operands)[0], np.asarray(out), 1e-12, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float32"])
def test_elementwise_rules_keep_the_dtype_that_they_promise(dtype):
    for primitive in elementwise.BY_NAME.values():
        if as_dtype(dtype).kind in primitive.kinds and primitive is not elementwise.WHERE:
            count = getattr(primitive.compute, "nin", len(primitive.partials) or 1)
            for shape in (), (0,), (2,):
                operands = [convert(np.ones(shape), dtype)] * count
                assert primitive(*operands).spec == primitive.infer(*[x.spec for x in operands])


@pytest.mark.parametrize(
    ("primitive", "operand"),
    [
        (Softmax((1,)), np.array([[1.0, 900, 2], [-np.inf, 0, 1]])),
        (ArgExtreme(MAXIMUM, 1), np.array([[1, 3, 3], [0, np.nan, np.nan], [-np.inf] * 3])),
        (ArgExtreme(MINIMUM, 0), np.array([[True, False], [True, False]])),
        (RandomBits((3, 20_000)), np.uint32([2**32 - 1, 5])),
    ],
)
def test_a_composite_equals_its_definition(primitive, operand, executor):
    (expanded,) = run_compiled(primitive.expand, operand)
    assert_allclose(expanded, primitive(convert(operand)).numpy(), 1e-12, strict=True)


def test_floats_saturate_as_integers(executor):
    x = np.float32([np.nan, np.inf, -np.inf, 3e9, -1.9, 1.9])
    expected = [0, 2**31 - 1, -(2**31), 2**31 - 1, -1, 1]
    assert_array_equal(run_compiled(Cast(as_dtype("int32")), x)[0], expected)
    assert [int(convert(value, "int32")) for value in x] == expected
    assert_array_equal(convert(x, "uint8"), [0, 255, 0, 255, 0, 1])


def test_long_float32_sums_do_not_drift(executor):
    x = np.full((1_000_000, 2), 0.1, "float32")
    assert_allclose(run_compiled(Reduce(ADD, (0,)), x)[0], [[1e5, 1e5]], 1e-4)
