"""Overridden steps, users' metrics, and changes that must take effect at once."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasish as keras
from kerasish import layers, ops, tf
from kerasish.callbacks import LambdaCallback
from kerasish.core.errors import Notice
from tests.support.training import (
    LABELS,
    VALUES,
    X,
    assert_same_logs,
    assert_same_weights,
    classifier,
    fit,
    regressor,
    seeded,
    stack,
)


class OwnStep(keras.Sequential):
    def train_step(self, data):
        x, y = data
        with keras.GradientTape() as tape:
            y_pred = self(x, training=True)
            loss = self.compute_loss(y=y, y_pred=y_pred)
        self.optimizer.apply(
            tape.gradient(loss, self.trainable_variables), self.trainable_variables
        )
        for metric in self.metrics:
            metric.update_state(*([loss] if metric.name == "loss" else [y, y_pred]))
        return {metric.name: metric.result() for metric in self.metrics}


class Autoencoder(keras.Model):
    """Has no `call`, and builds its layer during its first step."""

    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(4, kernel_initializer="zeros")
        self.error = keras.metrics.Mean(name="error")

    @property
    def metrics(self):
        return [self.error]

    def train_step(self, x):
        with keras.GradientTape() as tape:
            loss = ops.mean(ops.square(self.dense(x) - x))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        self.error.update_state(loss)
        return {"loss": self.error.result()}


def test_an_overridden_step_is_the_usual_one(executor):
    model = seeded(OwnStep([keras.Input((4,)), layers.Dense(1)]))
    model.compile(keras.optimizers.SGD(0.1), "mse", metrics=["mae"])
    data = X[:16], VALUES[:16], 8
    assert_same_logs(fit(model, *data), fit(regressor(metrics=["mae"]), *data), 1e-6)


def test_a_model_that_is_only_a_step(executor):
    model, usual = Autoencoder(), stack(keras, layers.Dense(4))
    usual.set_weights([np.zeros((4, 4)), np.zeros(4)])
    model.compile("adam")
    usual.compile("adam", "mse")
    assert_same_logs(fit(model, X[:16], batch_size=8), fit(usual, X[:16], X[:16], 8), 1e-6)


def test_an_unbuilt_model_is_built_by_each_method():
    for use in "fit", "evaluate", "train_on_batch", "predict_on_batch":
        model = keras.Sequential([layers.Dense(1)])
        model.compile("sgd", "mse")
        getattr(model, use)(*(X, VALUES)[: 1 if "predict" in use else 2])
        assert model.weights[0].shape == (4, 1)


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_flat_targets_and_the_batch_size_change_nothing(batch_size, executor):
    class Worst(keras.metrics.Metric):
        def __init__(self):
            super().__init__(name="worst")
            self.worst = self.add_weight()

        def update_state(self, y_true, y_pred, sample_weight=None):
            self.worst.assign(ops.maximum(self.worst, ops.max(y_pred - y_true)))

        def result(self):
            return self.worst

    def squared(y_true, y_pred):
        return ops.mean(ops.square(y_true - y_pred))

    model = keras.Sequential([keras.Input((1,)), layers.Identity()])
    model.compile(loss=squared, metrics=[squared, Worst()])
    assert model.evaluate([[1.0], [2.0], [6.0]], [1, 2, 3], batch_size, verbose=0) == [3, 3, 3]


def test_one_output_may_have_several_losses():
    model = regressor(loss=["mse", "mae"], loss_weights=[2, 3])
    errors = np.abs(model.predict_on_batch(X) - VALUES)
    squared, absolute = np.mean(errors**2), np.mean(errors)
    assert_allclose(
        model.test_on_batch(X, VALUES), [2 * squared + 3 * absolute, squared, absolute], 1e-5
    )


def test_the_inputs_of_one_batch_may_count_different_things():
    class Pooled(keras.Model):
        def call(self, inputs):
            members, nodes = inputs[0], inputs[1]
            return members @ nodes

    batch = [np.ones((2, 22)), X]
    assert_allclose(Pooled().predict_on_batch(batch), [X.sum(0)] * 2, 1e-5)
    with pytest.raises(ValueError, match=r"x\[0\] has 2, x\[1\] has 22"):
        Pooled().predict(batch)


def test_each_single_batch_starts_from_fresh_metrics(executor):
    model = regressor(metrics=["mae", keras.metrics.R2Score()])
    first = model.test_on_batch(X, VALUES)
    model.test_on_batch(X, -VALUES)
    assert model.test_on_batch(X, VALUES) == first


def test_one_metric_object_can_serve_twice():
    error = keras.metrics.MeanAbsoluteError(name="mae")
    model = regressor(metrics=[error], weighted_metrics=[error])
    logs = model.test_on_batch(X, VALUES, np.eye(22)[0], return_dict=True)
    errors = np.abs(model.predict_on_batch(X) - VALUES)
    assert_allclose([logs["mae"], logs["weighted_mae"]], [errors.mean(), errors[0, 0]], 1e-5)


def test_predictions_keep_their_structure_and_rows(executor):
    class Parts(keras.Model):
        def call(self, x):
            return {"double": 2 * x, "rest": (ops.argmax(x, axis=1), ops.sum(x))}

    result = Parts().predict(X, batch_size=8, verbose=0)
    assert_allclose(result["double"], 2 * X, strict=True)
    assert result["rest"][0].tolist() == X.argmax(1).tolist()
    assert_allclose(result["rest"][1], [X[:8].sum(), X[8:16].sum(), X[16:].sum()], 1e-5)


@pytest.mark.parametrize("hook", ["on_epoch_end", "on_train_batch_end", "on_train_batch_begin"])
def test_a_callback_changes_the_next_step(hook, executor):
    class Scale(layers.Layer):
        factor = 1.0

        def call(self, x):
            return x * self.factor

    histories = []
    for eagerly in False, True:
        scale = Scale()
        model = stack(keras, layers.Dense(1), scale)
        model.compile("sgd", "mse", run_eagerly=eagerly)
        halve = LambdaCallback(**{hook: lambda *_, s=scale: setattr(s, "factor", s.factor / 2)})
        options = {"epochs": 2, "validation_split": 0.25, "callbacks": [halve]}
        histories.append(fit(model, X, VALUES, 8, **options))
    assert_same_logs(*histories, 1e-6)


def test_freezing_takes_effect_without_compile():
    model = classifier()
    fit(model, X, LABELS)
    model.layers[0].trainable = False
    before = model.layers[0].get_weights()
    fit(model, X, LABELS)
    assert_same_weights(model.layers[0].get_weights(), before)


def test_code_that_cannot_be_traced_trains_eagerly():
    def checked(y_true, y_pred):
        error = ops.mean(ops.square(y_true - y_pred))
        return error if error < 1e6 else 0 * error

    with pytest.warns(Notice):
        found = fit(regressor(loss=checked), X, VALUES, 8, validation_split=0.25)
    assert_same_logs(found, fit(regressor(), X, VALUES, 8, validation_split=0.25), 1e-5)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_trains_on_by_itself(clone):
    model = regressor(optimizer="adam", metrics=["mae"])
    fit(model, X, VALUES)
    twin = clone(model)
    assert_same_logs(fit(twin, X, VALUES), fit(model, X, VALUES), 0)


def test_a_py_function_can_read_a_variable_that_the_step_updates(executor):
    calls, seen = tf.Variable(0.0), []

    def note():
        seen.append(float(calls))

    @tf.function
    def step():
        tf.py_function(note, [], [])
        calls.assign_add(1)

    for _ in range(3):
        step()
    assert (seen, float(calls)) == ([0, 1, 2], 3)


def test_a_py_function_in_fit_sees_each_steps_variables(executor):
    seen = []

    class Watched(keras.Sequential):
        def note(self):
            seen.append(int(self.optimizer.iterations))

        def train_step(self, data):
            tf.py_function(self.note, [], [])
            return super().train_step(data)

    model = Watched([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(np.ones((6, 1)), np.ones((6, 1)), batch_size=1, verbose=0)
    assert (seen, int(model.optimizer.iterations)) == (list(range(6)), 6)
