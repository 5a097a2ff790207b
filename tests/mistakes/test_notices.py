"""What is only suspicious gets one notice. In all other tests, a notice is an error."""

from contextlib import contextmanager

import numpy as np
import pytest

import kerasish as keras
from kerasish import layers, losses, tf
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
