"""Training that cannot be right raises, naming the value, the place and the fix."""

import traceback

import numpy as np
import pytest

import kerasish as keras
from kerasish import layers, ops, tf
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
    stack,
)


def spoiled(array, place, value=np.nan):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("units", "activation", "loss", "message"),
    [
        (5, None, "mse", r"shape \(\d+, 1\).*\(\d+, 5\)"),
        (1, "softmax", "binary_crossentropy", "softmax.*sigmoid"),
        (1, "softmax", "mse", "softmax.*sigmoid"),
        (1, "sigmoid", "categorical_crossentropy", "binary_crossentropy"),
        (1, "sigmoid", "sparse_categorical_crossentropy", "binary_crossentropy"),
    ],
)
def test_outputs_that_do_not_suit_the_loss(mode, feed, units, activation, loss, message):
    with pytest.raises(ValueError, match=message):
        model = stack(keras, layers.Dense(units, activation))
        model.compile("sgd", loss, **mode)
        model.fit(**feed(X, np.zeros((22, 1), "float32")))


def test_a_class_weight_for_no_class(mode, feed):
    with pytest.raises(ValueError, match=r"key 3.*0 to 2"):
        classifier(**mode).fit(**feed(X, LABELS), class_weight={1: 1, 3: 2})


def test_empty_data(feed):
    with pytest.raises(ValueError, match=r"no batches|at least one row"):
        classifier().fit(**feed(X[:0], LABELS[:0]))


def test_a_misspelt_monitor(mode, feed):
    options = {
        "validation_data": (X, LABELS),
        "callbacks": keras.callbacks.EarlyStopping("val_los"),
    }
    with pytest.raises(ValueError, match="Did you mean 'val_loss'"):
        classifier(**mode).fit(**feed(X, LABELS), **options)


def test_a_generator_that_runs_dry(mode):
    with pytest.raises(ValueError, match="ran dry after 2"):
        fit(classifier(**mode), iter([(X, LABELS)] * 2), steps_per_epoch=1)


def test_labels_past_the_last_class(mode, feed):
    model = classifier(**mode)
    before = model.get_weights()
    with pytest.raises(ValueError, match=r"Label 3 .*0 to 2 \(row 2\)"):
        model.fit(**feed(X[:3], np.array([1, 2, 3])))
    assert_same_weights(model.get_weights(), before)


@pytest.mark.parametrize("index", [-1, 5])
def test_embedding_indices_out_of_range(mode, feed, index):
    model = keras.Sequential([keras.Input((), dtype="int32"), layers.Embedding(5, 1)])
    model.compile("sgd", "mse", **mode)
    before = model.get_weights()
    with pytest.raises(ValueError, match=rf"{index} .*row 2"):
        model.fit(**feed(np.array([0, 1, index]), VALUES[:3]))
    assert_same_weights(model.get_weights(), before)


class Looking(keras.Model):
    def __init__(self):
        super().__init__()
        self.embed = layers.Embedding(3, 3)

    def call(self, x):
        return ops.softmax(self.embed(x))


@pytest.mark.parametrize("split", [0, 0.25])
@pytest.mark.parametrize("where", [0, 1])
def test_bad_values_in_the_last_batch_of_arrays_leave_no_update(mode, where, split):
    model, data = Looking(), [LABELS, LABELS]
    model.compile("adam", "sparse_categorical_crossentropy", **mode)
    model(LABELS)
    before, data[where] = model.get_weights(), spoiled(LABELS, 21, 3)
    with pytest.raises(ValueError, match=r" 3 is out of range.*row 21"):
        fit(model, *data, 4, validation_split=split)
    assert_same_weights(model.get_weights(), before)
    assert not any(v.numpy().any() for v in model.optimizer.variables if v.ndim)
    assert model.optimizer.iterations == 0


def test_a_bad_label_in_a_stream_names_its_batch(mode):
    with pytest.raises(ValueError, match="batch 2 of the data"):
        classifier(**mode).evaluate(iter([(X, LABELS), (X, LABELS + 1)]), verbose=0)


def test_only_a_weight_of_zero_hides_a_binary_label(mode, feed):
    model = stack(keras, layers.Dense(1, "sigmoid"))
    model.compile("sgd", "binary_crossentropy", **mode)
    with pytest.raises(ValueError, match="Label 2 is out of range"):
        model.fit(**feed(X, LABELS), class_weight={1: 2})
    model.fit(**feed(X, LABELS, np.float32(LABELS < 2)))


def test_nan_is_no_integer_input(mode):
    model = keras.Sequential([keras.Input((), dtype="int32"), layers.Embedding(5, 1)])
    model.compile("sgd", "mse", **mode)
    with pytest.raises(ValueError, match=r"holds nan.*row 2"):
        fit(model, np.array([0, 1, np.nan]), VALUES[:3])


@pytest.mark.parametrize("weight", [-1, np.inf, np.nan])
def test_a_class_weight_that_is_no_weight(weight):
    with pytest.raises(ValueError, match="gives class 1 the weight"):
        fit(classifier(), X, LABELS, class_weight={1: weight})


def test_train_on_batch_names_a_weight_that_it_has_spoiled(mode):
    model = regressor(loss=lambda y, p: ops.sqrt((p - p) ** 2), **mode)
    model.train_on_batch(X, VALUES)
    with pytest.raises(ValueError, match="kernel' holds nan"):
        model.train_on_batch(X, VALUES)


class OwnStep(keras.Sequential):
    def train_step(self, data):
        with tf.GradientTape() as tape:
            loss = ops.mean(ops.square(self(data[0], training=True) - data[1]))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"own_loss": loss}


@pytest.mark.parametrize("kind", [keras.Sequential, OwnStep])
def test_a_nan_in_the_input(mode, feed, kind):
    models = [kind([keras.Input((4,)), layers.BatchNormalization(momentum=0)]) for _ in range(2)]
    for model in models:
        model.compile("adam", "mse", **mode)
    row = "9" if feed.kind == "arrays" else "1 of that batch"
    message = rf"loss is nan in epoch 1, batch 3.*x holds nan \(row {row}, column 2\)"
    with pytest.raises(ValueError, match=message):
        models[0].fit(**feed(spoiled(X, (9, 2)), X), shuffle=False)
    models[1].fit(**feed(X[:8], X[:8]), shuffle=False)
    assert_same_weights(*[[*m.weights, *m.optimizer.variables] for m in models])


def test_an_infinite_target_among_shuffled_rows(mode):
    with pytest.raises(ValueError, match=r"y holds inf \(row 13, column 0\)"):
        fit(regressor(**mode), X, spoiled(VALUES, 13, np.inf), 4, shuffle=True)
    with pytest.raises(ValueError, match="y holds nan"):
        regressor(**mode).train_on_batch(X, spoiled(VALUES, 13))


def test_a_loss_that_diverges(mode):
    model = regressor(optimizer=keras.optimizers.SGD(1e3), **mode)
    with pytest.raises(ValueError, match=r"loss is inf in epoch [2-9], batch \d.*learning rate"):
        fit(model, X, VALUES, 11, epochs=50)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


@pytest.mark.parametrize("size", [11, 22])
def test_a_nan_gradient_of_a_finite_loss(mode, size):
    model = regressor(loss=lambda y, p: ops.where(ops.isnan(y), 0, (y - p) ** 2), **mode)
    before = model.get_weights()
    with pytest.raises(ValueError, match="back to those at the start of epoch 1"):
        fit(model, X, spoiled(VALUES, 0), size, epochs=1)
    assert_same_weights(model.get_weights(), before)


def test_terminate_on_nan_stops_quietly(mode, feed, capsys):
    model, stop = regressor(**mode), keras.callbacks.TerminateOnNaN()
    history = model.fit(**feed(X, spoiled(VALUES, 9)), shuffle=False, callbacks=[stop]).history
    assert np.isnan(history["loss"]).all() and "Batch 2" in capsys.readouterr().out
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_masked_nan_targets_train(mode, feed):
    model = regressor(loss=lambda y, p: ops.where(ops.isnan(y), 0, y - p) ** 2, **mode)
    first, last = (model.fit(**feed(X, spoiled(VALUES, 9))).history["loss"] for _ in range(2))
    assert last < first


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("`round`", lambda y, p: ops.square(y - ops.round(p))),
        ("`argmax`", lambda y, p: y[:, 0] - ops.cast(ops.argmax(p, -1), "float32")),
        ("a comparison", lambda y, p: ops.where(p > y, 1.0, 0.0)),
        ("a cast to int32", lambda y, p: y - ops.cast(p, "int32")),
    ],
)
def test_a_loss_without_a_slope(mode, feed, name, loss):
    model = stack(keras, layers.Dense(1, kernel_regularizer="l2", bias_regularizer="l2"))
    model.compile("sgd", loss, **mode)
    line = loss.__code__.co_firstlineno
    with pytest.raises(ValueError, match=rf"{name} \(.*test_errors.py, line {line}\)"):
        model.fit(**feed(X, VALUES))
    assert np.isfinite(model.evaluate(**feed(X, VALUES)))


def test_a_model_without_a_slope(mode):
    class Rounding(layers.Layer):
        def call(self, x):
            return ops.round(x)

    model = stack(keras, layers.Dense(1, kernel_regularizer="l2"), Rounding())
    model.compile("sgd", "mse", **mode)
    with pytest.raises(ValueError, match=r"`round` \(.*test_errors.py"):
        fit(model, X, VALUES)


def test_a_loss_may_round_on_the_way(mode):
    model = regressor(loss=lambda y, p: (y - p) ** 2 * (1 + ops.round(p) ** 2), **mode)
    first, *_, last = fit(model, X, VALUES)["loss"]
    assert last != first


@pytest.mark.filterwarnings("ignore::kerasish.core.errors.Notice")
@pytest.mark.parametrize("values", [np.square, np.asarray, lambda p: p.numpy()])
def test_a_loss_in_numpy(mode, values):
    with pytest.raises(ValueError, match=r"only through NumPy \(.*test_errors.py"):
        fit(regressor(loss=lambda y, p: y - values(p), **mode), X, VALUES)


MARKED = [
    np.square,
    np.mean,
    np.linalg.norm,
    lambda p: 2 * np.abs(np.concatenate([p, p])).sum(),
    lambda p: p.numpy() ** 2,
    lambda p: ops.convert_to_tensor([np.sum(row) for row in p]),
]
UNMARKED = [
    np.array,
    lambda p: float(ops.mean(p)),
    lambda p: ops.sum(p).numpy(),
    lambda p: p.tolist(),
]


@pytest.mark.parametrize("penalty", MARKED + UNMARKED)
def test_numpy_in_a_part_of_the_loss(penalty):
    model = regressor(loss=lambda y, p: (y - p) ** 2 + penalty(p), run_eagerly=True)
    with pytest.warns(Notice, match=r"NumPy.*test_errors.py") as notices:
        fit(model, X, VALUES)
    assert len(notices) == 1


def test_numpy_that_joins_a_loss_later():
    late = []
    model = regressor(
        loss=lambda y, p: (y - p) ** 2 + (np.array(p) if late else 0), run_eagerly=True
    )
    fit(model, X, VALUES)
    late.append(True)
    with pytest.warns(Notice, match="NumPy"):
        fit(model, X, VALUES)


def step(model, loss):
    with tf.GradientTape() as tape:
        value = loss(model(X))
    model.optimizer.apply(tape.gradient(value, model.trainable_weights), model.trainable_weights)


@pytest.mark.parametrize("penalty", MARKED)
def test_numpy_in_a_part_of_a_hand_written_loss(penalty):
    with pytest.warns(Notice, match=r"NumPy.*test_errors.py"):
        step(regressor(), lambda p: ops.mean(p) + penalty(p))
    step(regressor(), lambda p: ops.mean(p) + penalty(ops.stop_gradient(p)))
    step(regressor(), lambda p: [ops.mean(p), ops.mean(penalty(p))][0])


def test_a_loss_may_print_its_predictions():
    def loss(y, p):
        print(p.numpy(), np.array(p), float(ops.mean(p)))
        return ops.mean(0.3 * (y - p) ** 2 * np.array([1.5]), -1) + 1e-7

    fit(regressor(loss=loss, run_eagerly=True), X, VALUES)


def test_a_loss_may_use_numpy_inside_a_custom_gradient():
    @tf.custom_gradient
    def tanh(x):
        y = np.tanh(x.numpy())
        return tf.constant(y), lambda grad: grad * (1 - y * y)

    def loss(y, p):
        print(f"{ops.mean(p):.2f}")
        return np.pi * (y - ops.tanh(p)) ** 2

    own = regressor(loss=lambda y, p: np.pi * (y - tanh(p)) ** 2, run_eagerly=True)
    assert_same_logs(fit(own, X, VALUES), fit(regressor(loss=loss, run_eagerly=True), X, VALUES))


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", ["round", "argmax"])
def test_a_hand_written_loss_without_a_slope(wrap, name):
    def loss(p):
        ops.mean(ops.argmin(p, -1) > 0)  # A metric, which is not to blame.
        return ops.mean(ops.cast(getattr(ops, name)(p), "float32") - 1)

    model, line = classifier(), loss.__code__.co_firstlineno + 2
    with pytest.raises(ValueError, match=rf"only through `{name}` \(.*, line {line}\)"):
        wrap(lambda: step(model, loss))()


def test_weights_behind_an_op_without_a_slope(mode):
    model = stack(keras, layers.Dense(2), layers.Lambda(ops.floor), layers.Dense(1))
    model.compile("sgd", "mse", **mode)
    with pytest.warns(Notice, match="not trained. No gradient passes through `floor`"):
        fit(model, X, VALUES)


def test_numpy_may_look_at_predictions_under_a_tape():
    model = classifier()
    with tf.GradientTape():
        chances = model(X[:1])
        action = np.random.default_rng(0).choice(3, p=np.squeeze(chances))
        mean = np.mean(chances)
        chances[0, action] * chances[0, np.argmax(chances)] + np.ones_like(chances)
    assert f"{mean:.2f}" == "0.33" and type(np.mean(chances)) is np.float32
    assert round(mean, 2) == 0.33
    assert np.add(chances[0], np.ma.array([1, 2, 3], mask=[0, 1, 0])).count() == 2


def test_a_wrong_input_shape(mode, feed):
    with pytest.raises(ValueError, match=r"'dense.*\(4, 3\).*\(None, 4\)") as caught:
        classifier(**mode).fit(**feed(X[:, :3], LABELS), shuffle=False)
    assert traceback.extract_tb(caught.tb)[-1].filename == __file__


@pytest.mark.parametrize("method", ["predict", "predict_on_batch", "__call__"])
def test_a_missing_batch_axis(mode, method):
    with pytest.raises(ValueError, match="batch axis") as caught:
        getattr(classifier(**mode), method)(X[0])
    assert traceback.extract_tb(caught.tb)[-1].filename == __file__


@pytest.mark.parametrize("shape", [(784,), (40, 40, 3), (40, 40, 1)])
def test_one_sample_that_is_longer_than_a_batch(shape):
    model = keras.Sequential([keras.Input(shape), layers.Flatten(), layers.Dense(1)])
    with pytest.raises(ValueError, match=rf"shape \({shape[0]},.*batch axis"):
        model.predict(np.ones(shape), verbose=0)


def test_tracebacks_end_in_the_users_layer(mode):
    class Broken(layers.Layer):
        def call(self, x):
            return ops.matmul(x, np.ones((3, 3)))

    model = keras.Sequential([Broken()])
    model.compile("sgd", "mse", **mode)
    with pytest.raises(ValueError) as caught:
        fit(model, X, VALUES)
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][1:] == ["fit", "call"]
    keras.config.disable_traceback_filtering()
    try:
        with pytest.raises(ValueError) as caught:
            fit(model, X, VALUES)
    finally:
        keras.config.enable_traceback_filtering()
    assert traceback.extract_tb(caught.tb)[-1].filename != __file__
