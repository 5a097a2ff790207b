"""`find_learning_rate`."""

import random

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose

import kerasish as keras
from kerasish import layers, tf
from kerasish.core.errors import Notice
from kerasish.utils import find_learning_rate
from tests.support.training import VALUES, X, assert_same_weights, regressor

pytestmark = pytest.mark.filterwarnings(
    "ignore:The loss did not clearly fall", "ignore:After 8 steps"
)
ROWS, TARGETS = X[:20], VALUES[:20]


def test_the_curve_is_that_of_gradient_descent(executor, tmp_path):
    model = regressor(optimizer=keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(1, 5)))
    search = find_learning_rate(model, X, VALUES, min_rate=1e-4, max_rate=100, steps=60)
    weights, rows, expected = np.append(*model.get_weights()), np.c_[X, np.ones(len(X))], []
    for rate in np.geomspace(1e-4, 100, 60):
        errors = rows @ weights - VALUES[:, 0]
        expected.append(np.mean(errors**2))
        weights = weights - rate * 2 * errors @ rows / len(X)
    count = len(search.losses)
    assert 40 < count < 60  # It has diverged.
    assert_allclose(search.learning_rates, np.geomspace(1e-4, 100, 60)[:count])
    assert_allclose(search.losses[:40], expected[:40], rtol=1e-3)
    halfway = np.argmax(np.array(expected) < expected[0] / 2)
    assert search.suggestion == pytest.approx(search.learning_rates[halfway], rel=0.3)
    axes = search.plot(path=tmp_path / "rates.png").axes[0]
    assert (axes.get_xscale(), axes.collections[0].get_offsets()[0, 0]) == (
        "log",
        search.suggestion,
    )


class Batches(keras.utils.PyDataset):
    def __init__(self):
        self.order, self.generator, self.reads = np.arange(20), np.random.default_rng(0), 0

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.reads += 1
        rows = self.order[5 * index :][:5]
        noise = self.generator.normal() + random.random() + np.random.rand() + self.reads
        return ROWS[rows] + noise / 100, TARGETS[rows]

    def on_epoch_end(self):
        np.random.shuffle(self.order)


def pipeline(cached=False):
    noise = layers.GaussianNoise(0.1)

    def jitter(x, y):
        return noise(x, training=True) + tf.random.normal([4]) + tf.random.normal([4], seed=7), y

    data = tf.data.Dataset.from_tensor_slices((ROWS, TARGETS)).shuffle(20).map(jitter)
    return (data.cache().map(jitter) if cached else data).batch(5).prefetch(2)


def endless():
    while True:
        rows = np.random.randint(20, size=5)
        yield ROWS[rows], TARGETS[rows]


FEEDS = {
    "arrays": lambda: (ROWS, TARGETS, 5),
    "frames": lambda: (pandas.DataFrame(ROWS), pandas.Series(TARGETS[:, 0]), 5),
    "PyDataset": lambda: (Batches(),),
    "Dataset": lambda: (pipeline(),),
    "cached": lambda: (pipeline(cached=True),),
    "repeated": lambda: (pipeline().repeat(),),
    "generator": lambda: (endless(),),
}


@pytest.mark.parametrize(
    ("feed", "state"),
    [(feed, "fresh") for feed in FEEDS]
    + [("arrays", state) for state in ("trained", "unbuilt", "eager", "scaled")],
)
def test_a_later_fit_gives_the_same_bits(feed, state):
    def run(searches):
        keras.utils.set_random_seed(3)
        stack = [layers.Dense(3), layers.BatchNormalization(), layers.Dropout(0.2), layers.Dense(1)]
        model = keras.Sequential([keras.Input((4,))] * (state != "unbuilt") + stack)
        optimizer = keras.optimizers.Adam(0.01, use_ema=True)
        if state == "scaled":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        model.compile(
            optimizer,
            "mse",
            metrics=[keras.metrics.MeanAbsoluteError("mae")],
            run_eagerly=state == "eager",
        )
        data, options = FEEDS[feed](), {"epochs": 2, "steps_per_epoch": 4, "verbose": 0}
        if state == "trained":
            model.fit(*data, **options)
        if searches:
            assert len(find_learning_rate(model, *data, steps=20).losses) > 10
        facts = [model.built, optimizer.built, model.optimizer is optimizer, model.metrics_names]
        values = [
            x.numpy() for x in model.variables + optimizer.variables + model.metrics_variables
        ]
        facts += [model.fit(*data, **options).history, random.random(), np.random.rand()]
        return facts, [*values, *model.get_weights(), layers.Dense(1)(X).numpy()]

    (facts, values), (expected_facts, expected_values) = run(True), run(False)
    assert facts == expected_facts
    assert_same_weights(values, expected_values)


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_variables_outside_the_model_are_put_back_too(run_eagerly):
    count = keras.Variable(0.0, trainable=False)

    def loss(y, prediction):
        count.assign_add(1)
        return (y - prediction) ** 2

    find_learning_rate(regressor(loss=loss, run_eagerly=run_eagerly), X, VALUES, steps=20)
    assert count == 0


def test_a_flat_curve_has_no_suggestion():
    with pytest.warns(Notice, match="no suggestion"):
        search = find_learning_rate(regressor(), X, VALUES, 11, min_rate=1e-9, max_rate=1e-7)
    assert search.suggestion is None


def test_bad_data_is_not_taken_for_divergence():
    model, x = regressor(), np.where(np.arange(22)[:, None] == 21, np.nan, X)
    before = model.get_weights()
    with pytest.raises(ValueError, match=r"batch 2.*x holds nan"):
        find_learning_rate(model, x, VALUES, 11, shuffle=False)
    assert_same_weights(model.get_weights(), before)


def test_what_cannot_be_searched_is_refused():
    class Idle(keras.Sequential):
        def train_step(self, data):
            return self.test_step(data)

    model = Idle([keras.Input((4,)), layers.Dense(1)])
    with pytest.raises(ValueError, match="Call `compile"):
        find_learning_rate(model, X, VALUES)
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"updates with `self\.optimizer`"):
        find_learning_rate(model, X, VALUES)
    with pytest.raises(ValueError, match="min_rate < max_rate"):
        find_learning_rate(model, X, VALUES, min_rate=1, max_rate=0.1)
