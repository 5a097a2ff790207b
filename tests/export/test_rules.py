"""Each primitive gives in onnxruntime what its NumPy rule gives."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from kerasish import ops, tree
from kerasish.core import Spec, Symbolic, as_dtype, convert
from kerasish.core.primitive import Composite, Primitive
from kerasish.core.primitives import elementwise
from kerasish.core.primitives.control import Cond, Result, Scan, While
from kerasish.core.primitives.elementwise import MAXIMUM, MINIMUM, Cast, Elementwise
from kerasish.core.primitives.host import HostCall
from kerasish.core.primitives.random_bits import RandomBits
from kerasish.core.primitives.reductions import ArgExtreme, ArgSort, Softmax
from kerasish.core.primitives.views import Iota, SizeValue
from kerasish.core.tracing import trace
from kerasish.export.onnx_model import to_onnx
from tests.core.test_primitives import CASES, signed, subclasses
from tests.ops import cases
from tests.ops.more_cases import MORE


def exported(function, specs):
    graph, variables = trace(lambda *xs: [function(*xs)], specs)
    names = [f"x{number}" for number in range(len(specs))]
    model = to_onnx(graph, variables, names, ["y"])
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return graph, lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))[0]


def assert_exports(function, *arrays, rtol=1e-5, atol=1e-6):
    tensors = [convert(x) for x in arrays]
    _, run = exported(function, [x.spec for x in tensors])
    assert_allclose(run(*arrays), function(*tensors).numpy(), rtol, atol, strict=True)


ELEMENTWISE = [
    each for each in vars(elementwise).values() if isinstance(each, elementwise.Elementwise)
]
ELEMENTWISE.append(elementwise.BY_NAME["erfc"])
TABLE = [
    *[case for case in CASES if str(case[0]) != "lgamma"],
    (Softmax((1,)), signed(2, 3)),
    (ArgSort(1), np.float32([[2, 1, 2, 1, 0], [0, 0, 0, -1, 0]])),
    (ArgExtreme(MAXIMUM, 1), np.float32([[1, 3, 3], [0, -1, 0]])),
    (ArgExtreme(MINIMUM, 0), np.array([[True, False], [True, False]])),
    (RandomBits((3, 5)), np.uint32([2**32 - 1, 5])),
    *[
        (Cast(as_dtype(name)), np.float32([np.nan, np.inf, -np.inf, 3e9, -1.9, 1.9, 0]))
        for name in ("int32", "int64", "uint8", "bool", "float16")
    ],
]


@pytest.mark.parametrize("case", TABLE, ids=lambda case: str(case[0]))
def test_primitive(case):
    primitive, *operands = case
    assert_exports(primitive, *[x.astype("float32") if x.dtype == float else x for x in operands])


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if not isinstance(case[0], Elementwise)],
    ids=lambda c: str(c[0]),
)
def test_primitive_in_float64(case):
    assert_exports(*case, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("primitive", ELEMENTWISE, ids=str)
def test_elementwise_in_each_dtype_and_at_the_edges(primitive):
    count = 3 if primitive is elementwise.WHERE else getattr(primitive.compute, "nin", 1)
    for name in "bool", "int8", "uint8", "int32", "uint32", "int64", "float16", "float32":
        if (kind := as_dtype(name).kind) not in primitive.kinds:
            continue
        x, y = np.array([-7, -2, 0, 1, 5, 100])[:, None], np.array([-3, -1, 2, 5])
        if kind == "f":
            x, y = np.array([-7.5, -2.5, -1e-9, 0, 1e-9, 0.5, 3])[:, None], np.array([-3, 0, 0.7])
        elif primitive.name in ("power", "left_shift", "right_shift"):
            x, y = (x[2:5] if primitive.name == "power" else x), abs(y)
        operands = [x > 0, x.astype(name), y.astype(name)]
        tolerance = 2e-3 if name == "float16" else 1e-5
        exact_near_zero = primitive.name in ("expm1", "log1p")
        assert_exports(
            primitive,
            *(operands if count == 3 else operands[1 : 1 + count]),
            rtol=tolerance * (kind == "f"),
            atol=0 if exact_near_zero or kind != "f" else tolerance,
        )


# `erfinv` works in float64, for which onnxruntime has no Erf.
# Many of `MORE` are computed by NumPy, and so do not export.
@pytest.mark.parametrize(
    "name",
    [n for n, case in cases.CASES.items() if case.compiles and "erfinv" not in n and n not in MORE],
)
def test_each_op(name):
    case, batch = cases.CASES[name], Symbolic()
    inputs = case.inputs("float32")

    def joined(*xs):
        results = tree.flatten(case.call(ops, *xs))
        return ops.concatenate([ops.reshape(ops.cast(x, "float32"), (-1,)) for x in results])

    specs = [convert(x).spec for x in inputs]
    if case.symbolic and specs and specs[0].dims:
        first = specs[0].dims[:1]
        specs = [Spec((batch, *s.dims[1:]), s.dtype) if s.dims[:1] == first else s for s in specs]
    _, run = exported(joined, specs)
    assert_allclose(run(*inputs), joined(*map(convert, inputs)).numpy(), 1e-4, 1e-5)


def running(x, reverse=False):
    last, rows = ops.scan(lambda c, row: (c * 0.5 + row, c - row), x[0] * 0, x, reverse=reverse)
    return rows + last


def doubled_until_large(x):
    return ops.while_loop(lambda v: ops.sum(ops.abs(v)) < 9, lambda v: (v * 2 + x,), (x,))[0]


def nested(x):
    def step(carry, row):
        picked = ops.cond(row[0] > 0, lambda: doubled_until_large(row), lambda: -row * ops.sum(x))
        return carry + picked, picked

    return ops.scan(step, ops.zeros(3), x)[1]


WITH_SIZES = {
    "size": lambda x: ops.mean(x, 0) + ops.cast(ops.shape(x)[0], "float32"),
    "arange": lambda x: ops.arange(ops.shape(x)[0] // 2),
    "slices": lambda x: ops.concatenate([x[1:], x[::-1], x[::2], x[-3:], x[:-1], x[4:1:-2]]),
    "pad": lambda x: ops.pad(x, [(1, 2), (0, 1)]),
    "reshape": lambda x: ops.reshape(x, (-1,)),
    "products": lambda x: ops.matmul(x, ops.transpose(x)),
    "sort": lambda x: ops.sort(x, 0),
    "same": lambda x: ops.conv(x[None], ops.ones((3, 3, 2)), 2, "same"),
    "transposed": lambda x: ops.conv_transpose(x[None], ops.ones((3, 2, 3)), 2, "same"),
    "pools": lambda x: (
        ops.max_pool(x[None], 3, 2, "same") + ops.average_pool(x[None], 3, 2, "same")
    ),
    "scan": running,
    "reverse scan": lambda x: running(x, reverse=True),
    "while": doubled_until_large,
    "cond": lambda x: ops.cond(ops.shape(x)[0] > 3, lambda: x, lambda: 2 * x),
    "nested": nested,
}


@pytest.mark.parametrize("function", WITH_SIZES.values(), ids=WITH_SIZES)
def test_sizes_stay_open(function):
    _, run = exported(function, [Spec((Symbolic(), 3), as_dtype("float32"))])
    for rows in 1, 2, 7:
        x = signed(rows, 3).astype("float32")
        assert_allclose(run(x), function(convert(x)).numpy(), 1e-5, 1e-5, strict=True)


def test_the_tables_have_every_primitive():
    core = {c for c in subclasses(Primitive) if c.__module__.startswith("kerasish.core.primitives")}
    concrete = {c for c in core if hasattr(c, "compute") or hasattr(c, "run")} - {Composite}
    spec = Spec((Symbolic(), 3), as_dtype("float32"))
    graphs = [trace(lambda x, f=f: [f(x)], [spec])[0] for f in WITH_SIZES.values()]
    tested = {type(node.primitive) for graph in graphs for node in graph.nodes}
    assert {Scan, Cond, While, Result, Iota, SizeValue} <= tested
    assert concrete - tested - {type(case[0]) for case in TABLE} == {HostCall}
