"""The layers that measure or disturb their inputs."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerasish import GradientTape, layers, ops
from tests.support.checking import assert_gradients_match_finite_differences, run_compiled

X = np.random.default_rng(0).normal(size=(4, 2, 3))


@pytest.mark.parametrize("mask", [None, np.eye(4, 2) == 0])
def test_batch_normalization_is_right_to_second_order(mask):
    layer = layers.BatchNormalization(dtype="float64")
    layer.build(X.shape)

    def normalized(x, gamma, beta):
        vars(layer).update(gamma=gamma, beta=beta)
        return ops.sin(layer(x, training=True, mask=mask))

    assert_gradients_match_finite_differences(normalized, X, X[0, 0], X[0, 1])


def test_batch_normalization_survives_a_large_mean(executor):
    x = (X + 1e4).astype("float32")
    (out,) = run_compiled(lambda t: layers.BatchNormalization()(t, training=True), x)
    wide = x.astype("float64")
    assert_allclose(out, (wide - wide.mean((0, 1))) / (wide.var((0, 1)) + 1e-3) ** 0.5, atol=5e-3)


def test_an_empty_batch_leaves_the_moving_statistics():
    layer = layers.BatchNormalization()
    layer(X[:0], training=True)
    assert layer.moving_variance.tolist() == [1, 1, 1]


def test_dropout_drops_its_share_anew_each_call_and_alike_when_compiled(executor):
    x = np.ones((100, 100), "float32")
    eager, compiled = layers.Dropout(0.25, seed=1), layers.Dropout(0.25, seed=1)
    outputs = [eager(x, training=True).numpy() for _ in range(2)]
    for out in outputs:
        assert_array_equal(run_compiled(lambda t: compiled(t, training=True), x)[0], out)
        assert abs((out == 0).mean() - 0.25) < 0.02
        assert_allclose(out.max(), 4 / 3)
    assert (outputs[0] != outputs[1]).any()


def test_a_masked_softmax_has_finite_gradients_where_all_is_masked():
    x = ops.convert_to_tensor(X, "float32")
    with GradientTape() as tape:
        tape.watch(x)
        out = layers.Softmax()(x, mask=np.zeros(X.shape, bool))
    assert not out.numpy().any()
    assert not tape.gradient(out, x).numpy().any()


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        pd.DataFrame,
        ops.convert_to_tensor,
        lambda x: (x[start : start + 3] for start in range(0, 8, 3)),
        lambda x: [(x[:5], None), (x[5:], None)],
    ],
)
def test_adapt_takes_any_form_of_data(form):
    x = X.reshape(8, 3) + 1e6
    layer = layers.Normalization(dtype="float64")
    layer.adapt(form(x))
    assert_allclose(layer(x), (x - x.mean(0)) / x.std(0), atol=1e-7)


def test_adapt_needs_little_memory():
    x = np.broadcast_to(np.arange(100, dtype="float32"), (100_000, 100))
    layer = layers.Normalization()
    tracemalloc.start()
    layer.adapt(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    assert_allclose(layer.mean[0], x[0])


def test_adapt_names_a_missing_value_and_keeps_the_old_moments():
    layer = layers.Normalization()
    layer.adapt([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(ValueError, match=r"nan in row 1, at \[0\]"):
        layer.adapt([[1.0, 2.0], [np.nan, 4.0]])
    assert layer.mean.tolist() == [[2, 3]]
