"""What is only suspicious gets one notice. In all other tests, a notice is an error."""

from contextlib import contextmanager

import numpy as np
import pytest

import kerasish as keras
from kerasish import layers, losses, metrics, ops, tf
from kerasish.core.errors import Notice
from tests.support.training import LABELS, VALUES, WEIGHTS, X, classifier, fit, regressor, stack


@contextmanager
def one_notice(message):
    with pytest.warns(Notice, match=message) as notices:
        yield
    assert len(notices) == 1 and "tests" in notices[0].filename


def test_a_split_that_leaves_a_class_out(mode):
    labels = np.repeat([0, 1, 2], [9, 9, 4])
    with one_notice(r"classes \[2\] out of training"):
        fit(classifier(**mode), X, labels, validation_split=0.25, class_weight={0: 2})
    one_hot = classifier(loss="categorical_crossentropy", **mode)
    with one_notice(r"classes \[2\] out of training"):
        fit(one_hot, X, np.eye(3)[labels], validation_split=0.25)
    fit(classifier(**mode), X, LABELS, validation_split=0.25)
    fit(regressor(**mode), X, labels, validation_split=0.25)


def test_a_split_that_leaves_a_class_out_of_any_classifier(mode):
    def loss(y, p):
        return losses.sparse_categorical_crossentropy(y, p)

    labels = np.repeat([0, 1, 2], [9, 9, 4])
    unbuilt = keras.Sequential([layers.Dense(3, "softmax")])
    unbuilt.compile("sgd", "mse", **mode)
    for model, y in (classifier(loss=loss, **mode), labels), (unbuilt, np.eye(3)[labels]):
        with one_notice(r"classes \[2\] out of training"):
            fit(model, X, y, validation_split=0.25)
    coder, pixels = stack(keras, layers.Dense(4, "sigmoid")), np.eye(4, dtype="float32")[labels]
    coder.compile("sgd", "binary_crossentropy", **mode)
    fit(coder, pixels, pixels, validation_split=0.25)


def test_other_splits_after_a_shuffle():
    model, data = classifier(), tf.data.Dataset.from_tensor_slices((X, LABELS)).shuffle(22).batch(2)

    def every_other(start):
        return data.enumerate().filter(lambda n, _: n % 2 == start).map(lambda _, batch: batch)

    for part in every_other, lambda start: data.shard(2, start):
        with one_notice("trains on the validation samples"):
            fit(model, part(0), validation_data=part(1))
    fit(model, data.take(8))
    with one_notice("trains on the test samples"):
        model.evaluate(data.skip(8), verbose=0)
    fit(model, rest := data.skip(8))
    for seen in rest, rest.take(1), data:
        model.evaluate(seen, verbose=0)


@pytest.mark.parametrize("name", ["auc", "precision", "false_negatives"])
def test_logits_in_a_metric_of_probabilities(mode, feed, name):
    model = regressor(metrics=[name], **mode)
    for method in model.fit, model.evaluate:
        with one_notice(f"'{name}' received predictions outside 0 to 1"):
            method(**feed(X, LABELS > 0))
    with one_notice("outside 0 to 1"):
        model.test_on_batch(X, LABELS > 0)
    with one_notice("outside 0 to 1"):
        metrics.get(name)([0, 1], [0.5, 2.0])


def test_scores_that_metrics_expect(mode):
    chosen = [metrics.AUC(from_logits=True), metrics.Recall(0), metrics.Precision(top_k=1)]
    fit(regressor(metrics=chosen, **mode), X, LABELS > 0)
    model = stack(keras, layers.Dense(1, "hard_sigmoid"))
    model.compile("sgd", "binary_crossentropy", metrics=["auc"], **mode)
    fit(model, X, LABELS > 0)


@pytest.mark.parametrize(("units", "kind"), [(1, "binary"), (2, "sparse_categorical")])
def test_logits_taken_for_probabilities(mode, feed, units, kind):
    model = stack(keras, layers.Dense(units))
    model.compile("sgd", f"{kind}_crossentropy", **mode)
    with one_notice("outside 0 to 1.*from_logits=True"):
        model.fit(**feed(X, LABELS % 2))


def test_targets_that_broadcast_in_users_code(mode, feed):
    class OwnLoss(keras.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight):
            return ops.mean((ops.cast(y, "float32") - y_pred) ** 2)

    model = OwnLoss([layers.Dense(1)])
    model.compile("sgd", **mode)
    model.fit(**feed(X, VALUES))
    model.compile("sgd", **mode)
    with one_notice(r"flat tensor meets a column \(.*test_notices.py"):
        model.fit(**feed(X, LABELS))
    model = classifier(metrics=[lambda y, p: y == ops.argmax(p, -1)], **mode)
    with one_notice("flat tensor meets a column"):
        model.evaluate(**feed(X, LABELS[:, None]))
    pairs = classifier(loss=lambda y, p: (y[:, None] == y) * (p @ p.T), metrics=None, **mode)
    pairs.fit(**feed(X, LABELS))


def test_axes_in_another_order():
    model = keras.Sequential([keras.Input((2, 3)), layers.Flatten(), layers.Dense(1)])
    with one_notice(r"rows of shape \(3, 2\)"):
        model.predict(np.ones((5, 3, 2)), verbose=0)


def fit_on_parts(model, data, first=lambda part: part):
    fit(model, first(data.take(16)).batch(4), validation_data=data.skip(16).batch(4))


def test_a_split_after_a_shuffle(mode):
    model, data = classifier(**mode), tf.data.Dataset.from_tensor_slices((X, LABELS))
    for first in lambda part: part, lambda part: part.cache().shuffle(4):
        with one_notice("trains on the validation samples"):
            fit_on_parts(model, data.shuffle(22).map(lambda x, y: (x * 2, y)), first)
    fit_on_parts(model, data.shuffle(22, reshuffle_each_iteration=False))
    fit_on_parts(model, data.shuffle(22).cache())
    fit_on_parts(model, data, lambda part: part.shuffle(16))


@pytest.mark.parametrize(
    ("activation", "loss"),
    [("softmax", losses.CategoricalCrossentropy), ("sigmoid", losses.BinaryCrossentropy)],
)
def test_probabilities_taken_for_logits(mode, feed, activation, loss):
    model = stack(keras, layers.Dense(3, activation))
    model.compile("sgd", loss(from_logits=True), **mode)
    with one_notice(f"from_logits=True for the output of a {activation}"):
        model.fit(**feed(X, np.eye(3, dtype="float32")[LABELS]))


def test_sample_weights_that_metrics_ignore(mode, feed):
    with one_notice("weighted_metrics"):
        classifier(**mode).fit(**feed(X, LABELS, WEIGHTS))
    classifier(weighted_metrics=[], **mode).fit(**feed(X, LABELS, WEIGHTS))
    classifier(**mode).fit(**feed(X, LABELS), class_weight={0: 2})


def test_moving_statistics_that_lag(mode, feed):
    def train(x, **options):
        model = stack(keras, layers.BatchNormalization(name="norm", **options), layers.Dense(1))
        model.compile("sgd", "mse", **mode)
        model.fit(**feed(x, VALUES))

    for x in X + 50, X / 50:
        with one_notice("moving statistics of 'norm'.*momentum=0.99"):
            train(x)
    train(X)
    train(X + 50, momentum=0.1)
