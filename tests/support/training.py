"""Small seeded data and models for the tests of training."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import kerasish

_rng = np.random.default_rng(0)
X = _rng.normal(size=(22, 4)).astype("float32")
LABELS = _rng.integers(3, size=22)
VALUES = (X[:, :1] - X[:, 1:2] + 0.1 * _rng.normal(size=(22, 1))).astype("float32")
WEIGHTS = _rng.uniform(0.5, 2, size=22).astype("float32")


def seeded(model):
    """`model` with trainable weights that depend on their shapes alone."""
    rng = np.random.default_rng(1)
    for weight in model.trainable_weights:
        weight.assign(0.5 * rng.normal(size=weight.shape).astype("float32"))
    return model


def stack(keras, *layers):
    return seeded(keras.Sequential([keras.Input((4,)), *layers]))


def classifier(keras=kerasish, **options):
    model = stack(keras, keras.layers.Dense(5, "tanh"), keras.layers.Dense(3, "softmax"))
    usual = {"loss": "sparse_categorical_crossentropy", "metrics": ["accuracy"]}
    model.compile(keras.optimizers.SGD(0.1), **usual | options)
    return model


def regressor(keras=kerasish, **options):
    model = stack(keras, keras.layers.Dense(1))
    model.compile(**{"optimizer": keras.optimizers.SGD(0.1), "loss": "mse"} | options)
    return model


def two_heads(keras=kerasish, as_dict=False):
    """A model with the inputs "left" and "right", and the outputs "value" and "kind"."""
    left, right = keras.Input((4,), name="left"), keras.Input((2,), name="right")
    hidden = keras.layers.Dense(5, "tanh")(keras.layers.Concatenate()([left, right]))
    value = keras.layers.Dense(1, name="value")(hidden)
    kind = keras.layers.Dense(3, "softmax", name="kind")(hidden)
    if as_dict:
        return seeded(keras.Model({"left": left, "right": right}, {"v": value, "k": kind}))
    return seeded(keras.Model([left, right], [value, kind]))


def fit(model, *data, **options):
    """The logs of a quiet, unshuffled fit."""
    return model.fit(*data, **{"epochs": 3, "shuffle": False, "verbose": 0} | options).history


def assert_same_logs(found, expected, tolerance=1e-4):
    assert list(found) == list(expected)
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=tolerance, atol=tolerance, err_msg=name)


def assert_same_weights(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)
