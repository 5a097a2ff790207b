"""Tensors, shapes, dtypes, variables, modules and tapes, as TensorFlow's users see them."""

import copy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerasish import tf


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (lambda: str(tf.constant(1)), "tf.Tensor(1, shape=(), dtype=int32)"),
        (lambda: str(tf.eye(2)), "tf.Tensor(\n[[1. 0.]\n [0. 1.]], shape=(2, 2), dtype=float32)"),
        (lambda: repr(tf.exp(1.0)), "<tf.Tensor: shape=(), dtype=float32, numpy=2.7182817>"),
        (
            lambda: repr(tf.Variable([1.0], name="bias")),
            "<tf.Variable 'bias:0' shape=(1,) dtype=float32, numpy=array([1.], dtype=float32)>",
        ),
        (lambda: f"{tf.constant(0.5)} {tf.constant(3):.2f} {tf.range(2)}", "0.5 3.00 [0 1]"),
        (lambda: f"{tf.ones(2).shape} {tf.ones(2).shape!r}", "(2,) TensorShape([2])"),
        (lambda: f"{tf.float32!s} {tf.float32!r}", "<dtype: 'float32'> tf.float32"),
    ],
)
def test_texts(found, expected):
    assert found() == expected


def test_print(capsys):
    parts = "a", tf.constant(1 / 3), [tf.range(10), {"b": tf.constant(True), "a": 1}], tf.eye(2)
    tf.print(*parts, output_stream=sys.stdout)
    tf.print(tf.range(7), tf.constant(["x"]), summarize=-1, sep=";")
    assert capsys.readouterr() == (
        "a 0.333333343 [[0 1 2 ... 7 8 9], {'a': 1, 'b': 1}] [[1 0]\n [0 1]]\n",
        '[0 1 2 3 4 5 6];["x"]\n',
    )


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *[(1, "int32"), (2**40, "int64"), ([1, 2.5], "float32"), ([], "float32"), ("a", "string")],
        *[(np.ones(2), "float64"), ([np.ones(2)], "float64"), ([np.int8(1)], "int8")],
    ],
)
def test_default_dtypes(value, dtype):
    assert tf.constant(value).dtype == tf.Variable(value).dtype == dtype


def test_constant():
    assert_array_equal(tf.constant(7, shape=(2,)), [7, 7])
    assert tf.constant((1.0, 2.0), tf.float16, shape=(1, 2)).numpy().dtype == tf.half.as_numpy_dtype
    assert tf.convert_to_tensor(1.5, dtype_hint=tf.int32) == 1.5
    with pytest.raises(TypeError, match=r"tf\.cast"):
        tf.constant(1.5, tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"shapes: \[3,2\] vs. \[2,3,4\]"):
        tf.broadcast_to(tf.ones([3, 2]), [2, 3, 4])


def test_shapes():
    shape = tf.ones((2, 3)).shape
    assert shape == (2, 3) and shape == [2, 3] and shape != [2] and {(2, 3): 1}[shape]
    assert (shape.as_list(), shape.rank, shape.num_elements()) == ([2, 3], 2, 6)
    assert ([1] + shape[1:] + (4,)).as_list() == [1, 3, 4]
    assert shape.is_compatible_with([None, 3]) and not shape.is_compatible_with([None])
    unknown = copy.deepcopy(tf.TensorShape(None))
    assert unknown.rank is None and unknown != () and unknown.is_compatible_with(shape)
    with pytest.raises(ValueError, match="incompatible"):
        tf.ones(2).set_shape([3])


def test_parts_of_variables(executor):
    def change(v):
        v[0, 0].assign(9)
        v[1:, ::-2].assign([1, 2])
        v.scatter_add(tf.IndexedSlices([[1, 1, 1]] * 2, [2, 2]))
        v.scatter_nd_sub([[0, 1]], [4])

    for function in change, tf.function(change):
        v = tf.Variable(tf.zeros((3, 3)))
        before = v.value()
        function(v)
        assert_array_equal(v, [[9, -4, 0], [2, 0, 1], [4, 2, 3]])
        assert not np.any(before)
    with pytest.raises(tf.errors.InvalidArgumentError, match="out of range"):
        v.scatter_nd_update([[3, 0]], [1])


def test_modules():
    class Block(tf.Module):
        def __init__(self, inner=None):
            super().__init__()
            self.inner, self.dense = {"only": [inner]}, tf.keras.layers.Dense(1, use_bias=False)
            self.dense.build((1, 1))
            with self.name_scope:
                self.b, self.a = tf.Variable(1, False, name="b"), tf.Variable(1.0, name="a")

    outer = Block(inner := Block())
    inner.parent = outer
    assert [v.name for v in outer.variables] == ["block/a:0", "block/b:0", "kernel"] * 2
    assert len(outer.trainable_variables) == 4 and outer.submodules == (inner,)
    assert isinstance(outer.dense.kernel, tf.Variable)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
@pytest.mark.parametrize("rows", [slice(None), tf.range(3)])
def test_jacobians(wrap, rows, executor):
    w, unused = tf.Variable(np.arange(4.0).reshape(2, 2) / 9), tf.Variable(1.0)

    def both(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = tf.sin(x[rows] @ w)
        return tape.jacobian(y, [w, unused]), tape.batch_jacobian(y, x)

    x = np.arange(6.0).reshape(3, 2)
    (by_weight, nothing), by_row = wrap(both)(tf.constant(x))
    slopes = np.cos(x @ w.numpy())
    assert_allclose(by_weight, np.einsum("bo,bi,op->boip", slopes, x, np.eye(2)), atol=1e-12)
    assert_allclose(by_row, np.einsum("bo,io->boi", slopes, w.numpy()))
    assert nothing is None


def test_a_hessian():
    x = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            y = x**3
        first = inner.jacobian(y, x)
    assert_allclose(outer.gradient(first, x), [6, 12])


def test_stop_recording_and_reset():
    x = tf.Variable(2.0)
    with tf.GradientTape() as tape:
        forgotten = x * x
        tape.reset()
        with tape.stop_recording():
            hidden = x * x
        y = forgotten * hidden * x
    assert tape.gradient(y, x) == 16


def test_eager_loops_and_python_functions():
    assert_array_equal(tf.scan(lambda total, x: total + x, [1, 2, 3]), [1, 3, 6])
    assert tf.foldr(lambda total, x: total - x, [1, 2, 4]) == 1
    assert tf.while_loop(lambda i: i < 9, lambda i: i + 1, [0], maximum_iterations=3) == [3]
    assert tf.numpy_function(np.cumsum, [[1, 2]], tf.int64).dtype == tf.int64
    x = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        y = tf.py_function(lambda t: t * t, [x], tf.float32)
    assert tape.gradient(y, x) == 6


@pytest.mark.parametrize(
    ("assertion", "good", "bad"),
    [
        (lambda x: tf.debugging.assert_equal(x, [1, 1]), 1.0, 2.0),
        (lambda x: tf.debugging.assert_near(x, 1), 1 + 2e-7, 1.001),
        (lambda x: tf.debugging.check_numerics(x, "{loss}"), 1.0, np.inf),
        (lambda x: tf.debugging.assert_shapes([(x, "N"), (tf.ones(1), "N")]), [1.0], [1.0, 1.0]),
        (lambda x: tf.Assert(x > 0, ["x is", x]), 1.0, 0.0),
    ],
)
def test_assertions(assertion, good, bad, executor):
    for function in assertion, tf.function(assertion):
        function(tf.constant(good))
        with pytest.raises(tf.errors.InvalidArgumentError):
            function(tf.constant(bad))


def test_devices():
    assert tf.config.list_physical_devices("GPU") == []
    with tf.device(tf.config.list_logical_devices()[0].name), tf.device("/cpu:0"):
        assert tf.distribute.MirroredStrategy().num_replicas_in_sync == 1
    with pytest.raises(RuntimeError, match=r"no device 'gpu:0'.*pip install"):
        tf.device("/GPU:0")


def test_missing_names():
    assert not hasattr(tf, "ragged")
    for name, message in ("lite", "ONNX"), ("Session", "--tf1"), ("constants", "`tf.constant`"):
        with pytest.raises(AttributeError, match=message):
            getattr(tf, name)


def test_assignments_can_be_chained(executor):
    v = tf.Variable(1.0)
    assert v.assign(2.0).assign_add(delta=3.0).assign_sub(1.0).read_value().numpy() == 4
    assert v.assign(0.0, read_value=False) is None
    step = tf.function(lambda: v.assign_add(1.0).assign_add(1.0) * 10)
    assert [float(step()), float(step()), float(v)] == [20, 40, 4]
