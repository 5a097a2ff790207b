"""`tf.function`: when it traces, and that it computes what eager code does."""

import gc
import pickle
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerasish import layers, tf
from kerasish.core.errors import Notice

pytestmark = pytest.mark.usefixtures("executor")


def test_one_trace_for_each_signature():
    traces = []

    @tf.function
    def scaled(x, factor=2):
        traces.append(factor)
        return {"y": x * factor, "factor": factor, "nothing": None}

    for x in tf.ones(2), np.zeros(2, "float32"), tf.ones(3), tf.ones(2, tf.int32):
        assert_array_equal(scaled(x)["y"], 2 * np.array(x), strict=True)
    result = [scaled(tf.ones(2), 3), scaled(factor=3, x=tf.ones(2)), scaled(tf.ones(2), 3.0)][0]
    assert traces == [2, 2, 2, 3, 3.0]
    assert scaled.experimental_get_tracing_count() == 5
    assert tf.is_tensor(result["factor"]) and result["nothing"] is None


def test_python_values_are_frozen_and_variables_are_not():
    offset, variable = [1.0], tf.Variable(1.0)
    total = tf.function(lambda: variable + offset[0])
    assert total() == 2
    offset[0] = 10.0
    variable.assign(5.0)
    assert total() == 6


def test_variables_as_arguments_are_told_apart():
    a, b = tf.Variable(1), tf.Variable(1)
    bump = tf.function(lambda v: v.assign_add(1))
    assert [int(bump(v)) for v in (a, a, b)] == [2, 3, 2]


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: [layers.Dense(20, "relu")] * 5, (3, 20)),
        (
            lambda: [layers.Conv2D(8, 3, activation="relu", bias_initializer="ones")] * 2,
            (1, 9, 9, 8),
        ),
        (lambda: [lambda x, w=tf.random.normal((3, 1)): tf.matmul(x, w) + 0.3], (2, 3)),  # noqa: B008
    ],
)
def test_layers_give_the_same_bits(make, shape):
    def chain(x, steps):
        for step in steps:
            x = step(x)
        return x

    x, steps = tf.random.normal(shape), make()
    assert_array_equal(tf.function(chain)(x, steps), chain(x, steps), strict=True)


def test_variables_are_made_on_the_first_call_only():
    class Lazy(tf.Module):
        doubled = None

        @tf.function
        def __call__(self, x):
            if self.doubled is None:
                self.doubled, self.noise = tf.Variable(2 * x), tf.Variable(tf.random.normal([9]))
            return self.doubled.assign_add(x)

    first, second = Lazy(), Lazy()
    assert [float(m(tf.constant(3.0))) for m in (first, first, second)] == [9, 12, 9]
    assert not np.allclose(first.noise, second.noise)
    gone = weakref.ref(first.doubled)
    del first
    gc.collect()
    assert gone() is None
    for wasteful in lambda x: tf.Variable(1.0) + x, lambda x: layers.Dense(1)(x):
        with pytest.raises(ValueError, match="first call"):
            tf.function(wasteful)(tf.ones((1, 1)))


def test_input_signature():
    @tf.function(input_signature=[tf.TensorSpec([None, 2]), tf.TensorSpec([None, 2])])
    def centred(x, y):
        return tf.reshape(x + y - tf.reduce_mean(x, 0), [tf.shape(x)[0] * 2])

    for rows in 3, 5:
        x = np.arange(rows * 2.0).reshape(rows, 2)
        assert_allclose(centred(x, y=x.tolist()), (2 * x - x.mean(0)).ravel())
    assert centred.experimental_get_tracing_count() == 1
    assert centred(tf.ones((3, 2)), tf.ones((1, 2))).shape == (6,)
    for bad in tf.ones((3, 2), tf.int32), tf.ones((3, 3)), tf.ones(2), "text":
        for error in ValueError, TypeError:
            with pytest.raises(error, match="incompatible with input_signature"):
                centred(bad, tf.ones((3, 2)))
    total = tf.function(tf.reduce_sum, [tf.TensorSpec(None)])
    assert [float(total(tf.ones(shape))) for shape in ((), (2,), (2, 3))] == [1, 2, 6]


def test_concrete_functions():
    power = tf.function(lambda x, n: x**n)
    square = power.get_concrete_function(tf.TensorSpec([None]), 2)
    assert square(tf.constant([3.0])) == 9 and square(x=[4.0], n=2) == 16
    assert square.structured_input_signature == ((tf.TensorSpec([None]), 2), {})
    assert square.structured_outputs.shape == [None]
    with pytest.raises(TypeError, match="expected 2"):
        square(tf.ones(1), 3)
    power.get_concrete_function(tf.ones(2), 2)
    power(tf.zeros(2), 2)
    assert power.experimental_get_tracing_count() == 2
    assert power.python_function(3, 2) == 9


def test_gradients_through_a_call():
    w, traces = tf.Variable(3.0), []
    inner = tf.function(lambda x: x * w)

    @tf.function
    def outer(x):
        traces.append(1)
        return inner(x) ** 2

    x = tf.constant(2.0)
    outer(x)
    with tf.GradientTape() as second:
        with tf.GradientTape() as first:
            first.watch(x)
            y = outer(x)
        slopes = first.gradient(y, [x, w])
    assert [*map(float, slopes), float(second.gradient(slopes[1], w))] == [36, 24, 8]
    assert traces == [1]


def test_gradients_that_the_graph_does_not_show():
    @tf.custom_gradient
    def reversed_slope(x):
        return x, lambda upstream: -upstream

    x, v = tf.constant(2.0), tf.Variable(1.0)

    def assigning():
        v.assign(x * v)
        return v * v

    for function, source, slope in (
        (lambda: reversed_slope(v), v, -1),
        (lambda: 3 * x * v, x, 3),
        (assigning, v, 8),
    ):
        compiled = tf.function(function)
        compiled()
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = compiled()
        assert tape.gradient(y, source) == slope


def test_a_compiled_call_method_follows_the_mode_around_it():
    class Noisy(layers.Layer):
        def __init__(self):
            super().__init__()
            self.dropout = layers.Dropout(0.5)

        @tf.function
        def call(self, x):
            return self.dropout(x)

    layer, x = Noisy(), tf.ones((1, 64))
    assert [float(tf.reduce_min(layer(x, training=mode))) for mode in (True, False)] == [0, 1]


def test_prints_keep_their_order_and_number(capsys):
    v = tf.Variable(1.0)

    @tf.function
    def step(x):
        print("tracing")
        with tf.GradientTape() as tape:
            y = v * 1
            for _ in tf.range(40):
                tf.print(".", end="", output_stream=sys.stdout)
                y = y * v
        tf.print(x, output_stream=sys.stdout)
        tf.print(x, output_stream=sys.stdout)
        tf.print("slope", tape.gradient(y, v), output_stream=sys.stdout)
        tf.debugging.assert_positive(x, "Too low")
        v.assign_add(1.0 - v)

    step(tf.constant(2))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"x is -1.*Too low"):
        step(tf.constant(-1))
    dots = "." * 40
    assert capsys.readouterr().out == f"tracing\n{dots}2\n2\nslope 41\n{dots}-1\n-1\nslope 41\n"


def test_what_cannot_be_traced_runs_eagerly_after_one_notice():
    @tf.function
    def positive(x):
        return tf.constant(x.numpy()[x.numpy() > 0])

    with pytest.warns(Notice, match=r"`positive` runs eagerly.*test_function.py, line"):
        assert positive(tf.constant([1, -1])).shape == (1,)
    assert positive(tf.constant([1, 1])).shape == (2,)


def test_run_functions_eagerly():
    is_eager = tf.function(tf.executing_eagerly)
    tf.config.run_functions_eagerly(True)
    try:
        assert is_eager()
    finally:
        tf.config.run_functions_eagerly(False)
    assert not is_eager()


def test_python_calls_from_compiled_code():
    seen = []
    note = tf.function(lambda x: tf.py_function(lambda t: seen.append(int(t + 1)), [x * 2], []))
    note(tf.constant(1)), note(tf.constant(2))
    assert seen == [3, 5]
    clock = tf.function(tf.timestamp)
    assert clock() < clock()
    assert pickle.loads(pickle.dumps(tf.function(abs)))(tf.constant(-1)) == 1


def test_an_overridden_train_step_compiles(capsys):
    class Penalized(tf.keras.Sequential):
        @tf.function
        def train_step(self, data):
            x, _ = data
            with tf.GradientTape() as tape:
                with tf.GradientTape() as inner:
                    inner.watch(x)
                    outputs = self(x)
                loss = tf.reduce_mean((inner.batch_jacobian(outputs, x) - 2) ** 2)
            if loss > 1:
                tf.print("far")
            kernel = self.trainable_variables[0]
            self.optimizer.apply_gradients([(tape.gradient(loss, kernel), kernel)])
            return {"penalty": loss}

    model = Penalized([tf.keras.Input((2,)), layers.Dense(1, kernel_initializer="zeros")])
    model.compile(tf.optimizers.SGD(0.4))
    model.fit(np.ones((80, 2)), np.ones(80), batch_size=4, verbose=0)
    assert_allclose(model.weights[0], 2, atol=1e-3)
    assert capsys.readouterr().err == "far\nfar\n"
