"""Whole Histories, evaluations and predictions, from the same weights and unshuffled data."""

from functools import cache
from inspect import signature

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasish
from tests.support.training import (
    LABELS,
    VALUES,
    WEIGHTS,
    X,
    assert_same_logs,
    classifier,
    fit,
    regressor,
    seeded,
    stack,
    two_heads,
)

SPARSE = "sparse_categorical_crossentropy"


def own_everything(k):
    class Affine(k.layers.Layer):
        def build(self, input_shape):
            self.kernel = self.add_weight(shape=(input_shape[1], 1))

        def call(self, x):
            self.add_loss(0.01 * k.ops.mean(k.ops.square(x)))
            return k.ops.matmul(x, self.kernel)

    def quartic(y_true, y_pred):
        return k.ops.mean((y_pred - y_true) ** 4, axis=-1)

    def bias(y_true, y_pred):
        return y_pred - y_true

    model = stack(k, k.layers.Dense(3, "selu"), Affine(), k.layers.Lambda(lambda z: k.ops.tanh(z)))
    model.compile("adam", quartic, metrics=["mae", bias, k.metrics.RootMeanSquaredError()])
    return model, X, VALUES, {"validation_split": 0.25}


def normalized(k):
    layers = k.layers.Dense(3, use_bias=False), k.layers.BatchNormalization(momentum=0.8)
    model = stack(k, *layers, k.layers.Softmax())
    model.compile("rmsprop", "categorical_crossentropy", metrics=["acc"])
    y = np.eye(3, dtype="float32")[LABELS]
    return model, X, y, {"validation_data": (X[:8], y[:8]), "validation_freq": 2}


def listed_outputs(k):
    model = two_heads(k)
    metrics = [["mse", "mae"], ["accuracy"]]
    model.compile("sgd", ["huber", SPARSE], [2.0, 0.5], metrics, weighted_metrics=[["mse"], []])
    return model, [X, X[:, :2]], [VALUES, LABELS], {"sample_weight": [WEIGHTS, WEIGHTS[::-1]]}


def outputs_by_layer_name(k):
    model = two_heads(k)
    losses, weights = {"value": "mse", "kind": SPARSE}, {"value": 0.3, "kind": 1.0}
    model.compile("sgd", losses, weights, {"value": ["mae"], "kind": "accuracy"})
    return model, [X, X[:, :2]], {"value": VALUES, "kind": LABELS}, {}


def dict_outputs(k):
    model = two_heads(k, as_dict=True)
    model.compile("sgd", {"v": "mae", "k": SPARSE}, metrics={"k": ["accuracy"]})
    return model, {"left": X, "right": X[:, 2:]}, {"v": VALUES, "k": LABELS}, {}


def one_scored_output(k):
    model = two_heads(k)
    model.get_layer("kind").trainable = False
    model.compile("sgd", ["mse", None])
    return model, [X[:16], X[:16, :2]], VALUES[:16], {}


def grouped_outputs(k):
    def spread(y_true, y_pred):
        return k.ops.mean(k.ops.square(y_pred[0] * y_pred[1] - y_true[1]), axis=-1)

    x = k.Input((4,))
    first, second, third = (k.layers.Dense(1)(x) for _ in range(3))
    model = seeded(k.Model(x, {"pair": [first, second], "single": third}))
    model.compile("sgd", {"pair": spread, "single": "mae"}, {"pair": 0.5, "single": 2.0})
    return model, X[:16], {"pair": [-VALUES[:16], VALUES[:16]], "single": VALUES[:16]}, {}


def sample_weights(k):
    options = {"sample_weight": WEIGHTS, "validation_split": 0.25}
    return classifier(k, weighted_metrics=["accuracy"]), X, LABELS, options


def class_weights(k):
    options = {"class_weight": {0: 3.0, 2: 0.5}, "validation_split": 0.25}
    return classifier(k, weighted_metrics=["accuracy"]), X, LABELS, options


def binary(k):
    penalty, norm = k.regularizers.L1L2(0.01, 0.02), k.constraints.MaxNorm(0.8)
    hidden = k.layers.Dense(3, "relu", kernel_regularizer=penalty, kernel_constraint=norm)
    model = stack(k, hidden, k.layers.Dense(1, "sigmoid", activity_regularizer=penalty))
    model.compile("adamw", "binary_crossentropy", metrics=["accuracy"])
    return model, X, (LABELS > 0).astype("int32"), {"class_weight": {0: 2.0, 1: 1.0}}


def subclassed(k):
    class Net(k.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.size = k.layers.Dense(1), k.metrics.Mean(name="size")

        def call(self, x):
            return self.dense(x)

        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None):
            self.size.update_state(k.ops.mean(k.ops.abs(y_pred)))
            return super().compute_loss(x, y, y_pred, sample_weight) + k.ops.mean(y_pred)

    model = Net()
    model(X[:8])
    seeded(model).compile("sgd", "mse", metrics=["mae"])
    return model, X, VALUES, {"initial_epoch": 1}


def with_optimizer(make):
    return lambda k: (regressor(k, optimizer=make(k.optimizers)), X[:16], VALUES[:16], {})


CASES = {
    case.__name__: case
    for case in (
        *(own_everything, normalized, listed_outputs, outputs_by_layer_name, dict_outputs),
        *(sample_weights, class_weights, binary, subclassed, one_scored_output, grouped_outputs),
    )
} | {
    "nesterov": with_optimizer(lambda o: o.SGD(0.05, 0.9, nesterov=True, clipnorm=0.5)),
    "centered": with_optimizer(lambda o: o.RMSprop(0.02, momentum=0.5, centered=True)),
    "amsgrad": with_optimizer(lambda o: o.Adam(o.schedules.CosineDecay(0.1, 5), amsgrad=True)),
    "decay": with_optimizer(lambda o: o.AdamW(o.schedules.ExponentialDecay(0.1, 2, 0.5), 0.1)),
}


def outcome(case, library, eagerly=False):
    model, x, y, options = CASES[case](library)
    if eagerly:
        model.run_eagerly = True
    history = fit(model, x, y, batch_size=8, **options)
    scores = model.evaluate(x, y, batch_size=8, verbose=0, return_dict=True)
    return model, x, y, history, scores


@cache
def reference(case):
    model, x, y, history, scores = outcome(case, keras)
    return history, scores, model.evaluate(x, y, batch_size=8, verbose=0), model.get_weights()


def assert_like_keras(case, eagerly):
    model, x, y, history, scores = outcome(case, kerasish, eagerly)
    expected_history, expected_scores, expected_list, expected_weights = reference(case)
    assert_same_logs(history, expected_history)
    assert_same_logs(scores, expected_scores)
    listed = model.evaluate(x, y, batch_size=8, verbose=0)
    assert np.ravel(listed).tolist() == [scores[name] for name in model.metrics_names]
    if case != "sample_weights" and case != "class_weights":  # There Keras lists a value twice.
        assert_allclose(listed, expected_list, rtol=1e-4, atol=1e-4)
    for found, expected in zip(model.get_weights(), expected_weights, strict=True):
        assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_compiled_training_agrees(case, executor):
    assert_like_keras(case, eagerly=False)


@pytest.mark.parametrize("case", CASES)
def test_eager_training_agrees(case):
    assert_like_keras(case, eagerly=True)


@pytest.mark.filterwarnings("ignore:The sample weights count")
def test_single_batches_agree():
    results = []
    for model in classifier(keras), classifier(kerasish):
        x, y = X[:8], LABELS[:8]
        steps = [model.train_on_batch(x, y, WEIGHTS[:8]), model.train_on_batch(x, y, WEIGHTS[8:16])]
        steps += [model.test_on_batch(x, y), model.test_on_batch(x, 2 - y)]
        results.append((steps, model.predict_on_batch(x), model.predict(X[:16], 8, verbose=0)))
    for expected, found in zip(*results, strict=True):
        assert_allclose(found, expected, atol=1e-5)


METHODS = ["compile", "fit", "evaluate", "predict", "compute_loss", "compute_metrics"]


@pytest.mark.parametrize("name", [*METHODS, "train_on_batch", "test_on_batch", "predict_on_batch"])
def test_arguments_and_defaults_agree(name):
    ours, theirs = (signature(getattr(k.Model, name)).parameters for k in (kerasish, keras))
    expected = [(p.name, p.default) for p in theirs.values() if p.name != "kwargs"]
    assert [(p.name, p.default) for p in ours.values()] == expected
