"""Keras 2's spellings take effect."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasish as keras
from kerasish import backend as K
from kerasish import layers, tf

X = np.array([[1, -2, 3], [-4, 5, 0.5]], "float32")
Y = np.array([0, 1])


def test_lr_decay_and_minimize():
    w, optimizer = keras.Variable(1.0), keras.optimizers.legacy.SGD(lr=0.3, decay=0.5)
    for _ in range(2):
        optimizer.minimize(lambda: w * 1, [w])
    K.set_value(optimizer.lr, 0.2)
    with tf.GradientTape() as tape:
        loss = w * 1
    optimizer.minimize(loss, w, tape=tape)
    assert float(w) == pytest.approx(1 - 0.3 - 0.3 / 1.5 - 0.2 / 2)
    assert type(optimizer).from_config(optimizer.get_config()).decay == 0.5
    with pytest.raises(ValueError, match="no `tape`"):
        optimizer.minimize(loss, [w])


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: layers.Dense(2, input_shape=(3,), batch_size=4), (4, 2)),
        (lambda: layers.Dense(2, input_dim=3), (None, 2)),
        (lambda: layers.LSTM(2, batch_input_shape=(4, 5, 3)), (4, 2)),
        (lambda: layers.Embedding(9, 2, input_length=5), (None, 5, 2)),
        (lambda: layers.InputLayer(input_shape=(3,), batch_size=4), (4, 3)),
    ],
)
def test_a_first_layer_declares_the_input(make, shape):
    assert keras.Sequential([make(), layers.LeakyReLU(alpha=0.1)]).output_shape == shape


def test_a_positional_weight_name():
    weight = layers.Layer().add_weight("kernel", (2,), "float64", "ones")
    assert (weight.name, weight.dtype, weight.tolist()) == ("kernel", "float64", [1, 1])
    assert keras.metrics.Mean().add_weight("seen", initializer="ones").name == "seen"


def test_reset_states():
    class Counting(keras.metrics.Sum):
        resets = 0

        def reset_states(self):
            super().reset_states()
            self.resets += 1

    metric = Counting()
    metric(3.0), metric.reset_state(), metric.reset_states()
    assert (float(metric.result()), metric.resets) == (0, 2)
    model = keras.Sequential([layers.SimpleRNN(2, stateful=True, batch_input_shape=(2, 3, 1))])
    first, second = model(X[..., None]), model(X[..., None])
    model.reset_states()
    assert np.array_equal(model(X[..., None]), first) and not np.array_equal(first, second)


def test_generators_and_the_names_of_logs():
    model = keras.Sequential([layers.Dense(2, "softmax", input_dim=3)])
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    seen, batches = [], iter(lambda: (X, Y), None)
    callbacks = [
        keras.callbacks.EarlyStopping("val_acc", min_delta=2, patience=1),
        keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: seen.append(logs.get("acc"))),
    ]
    history = model.fit_generator(batches, 2, 9, 0, callbacks, (X, Y), workers=1).history
    assert history["acc"] == history["accuracy"] == seen and len(history["val_acc"]) == 2
    assert "acc" not in history and history.get("mae") is None
    assert model.evaluate_generator(batches, 1, verbose=0) == model.evaluate(X, Y, verbose=0)
    chances = model.predict_generator(batches, steps=1, verbose=0)
    assert model.predict_classes(X).tolist() == chances.argmax(1).tolist()


def test_compiled_loss_and_metrics_train_as_the_built_in_step_does():
    class Old(keras.Sequential):
        def train_step(self, data):
            x, y = data
            with tf.GradientTape() as tape:
                out = self(x, training=True)
                loss = self.compiled_loss(y, out, regularization_losses=self.losses)
            self.optimizer.minimize(loss, self.trainable_variables, tape=tape)
            self.compiled_metrics.update_state(y, out)
            return {metric.name: metric.result() for metric in self.metrics}

    histories = []
    for kind in Old, keras.Sequential:
        model = kind([layers.Dense(1, kernel_initializer="ones", kernel_regularizer="l2")])
        model.compile("sgd", "mse", metrics=["mae"])
        histories.append(model.fit(X, Y, epochs=2, verbose=0, shuffle=False).history)
    for name in "loss", "mean_absolute_error":
        assert_allclose(histories[0][name], histories[1][name], rtol=1e-5)


BACKEND = {
    "sum": (lambda x: K.sum(K.square(x), axis=-1, keepdims=True), (X * X).sum(-1, keepdims=True)),
    "sqrt": (K.sqrt, np.sqrt(X.clip(0))),
    "dot": (lambda x: K.dot(x, K.transpose(x)), X @ X.T),
    "batch_dot": (lambda x: K.batch_dot(x, x), (X * X).sum(1, keepdims=True)),
    "batch_dot_3": (lambda x: K.batch_dot(K.repeat(x, 2), x, (2, 1)), [[14] * 2, [41.25] * 2]),
    "concatenate": (lambda x: K.concatenate([x, K.exp(x)]), np.c_[X, np.exp(X)]),
    "flatten": (lambda x: K.flatten(K.pow(x, 2)), X.ravel() ** 2),
    "batch_flatten": (lambda x: K.batch_flatten(K.expand_dims(x)), X),
    "permute": (lambda x: K.permute_dimensions(x, (1, 0)), X.T),
    "argmax": (lambda x: K.cast(K.argmax(x), K.floatx()), [2, 1]),
    "relu": (lambda x: K.relu(x, alpha=0.5, max_value=4), [[1, -1, 3], [-2, 4, 0.5]]),
    "l2_normalize": (K.l2_normalize, X / np.linalg.norm(X)),
    "switch": (lambda x: K.switch(x[:, 0] > 0, x, -x), X * [[1], [-1]]),
    "shape": (lambda x: K.ones((K.shape(x)[0], K.int_shape(x)[1])), np.ones((2, 3))),
    "variable": (lambda x: K.get_value(K.variable([1, 2])), [1, 2]),
    "hard_sigmoid": (K.hard_sigmoid, (0.2 * X + 0.5).clip(0, 1)),
    "in_train_phase": (lambda x: K.in_train_phase(x, lambda: -x), -X),
}


@pytest.mark.parametrize(("function", "expected"), BACKEND.values(), ids=BACKEND)
def test_backend(function, expected):
    assert_allclose(function(K.constant(X)), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: K.random_normal((40,), seed=1),
        lambda: K.random_uniform((40,), 0, 1, "float32", 1),
        lambda: K.truncated_normal(shape=(40,), stddev=2, seed=1),
        lambda: K.random_binomial((40,), 0.5, seed=1),
        lambda: K.dropout(np.ones(40), 0.5, seed=1),
    ],
)
def test_a_seed_of_the_backend_names_a_stream(draw):
    runs = []
    for _ in range(2):
        keras.utils.set_random_seed(0)
        runs.append([draw().tolist(), draw().tolist()])
    assert runs[0] == runs[1] and runs[0][0] != runs[0][1]


def test_backend_function_and_gradients():
    inputs, dense = keras.Input((3,)), layers.Dense(1, kernel_initializer="ones")
    out = dense(inputs)
    by_input, by_kernel = K.gradients(K.sum(K.square(out)), [inputs, dense.kernel])
    values = K.function([inputs], [out, by_input, by_kernel])([X])
    sums = X.sum(1, keepdims=True)
    for found, expected in zip(values, [sums, 2 * sums.repeat(3, 1), 2 * X.T @ sums], strict=True):
        assert_allclose(found, expected)


@pytest.mark.filterwarnings("ignore:The model applies ops")
def test_a_functional_model_takes_symbolic_losses_and_metrics(tmp_path, executor):
    x, y = keras.Input((3,)), keras.Input(())
    hidden = layers.Dense(2, name="hidden")(x)
    model = keras.Model([x, y], layers.Dense(3)(hidden))
    before = model.weights
    model.add_loss(K.mean(K.square(model.output - x)))
    side = layers.Dense(1, kernel_initializer="zeros", name="side")(hidden)
    model.add_loss(K.mean(K.square(side[:, 0] - y)))
    model.add_metric(y * 4, name="fourfold", aggregation="mean")
    assert [w.path for w in model.weights[:4]] == [w.path for w in before]
    expected = np.mean((model.predict([X, Y], verbose=0) - X) ** 2) + 0.5
    model.compile("sgd")
    copies = [model, pickle.loads(pickle.dumps(model)), keras.models.clone_model(model)]
    copies[2].set_weights(model.get_weights())
    for name in "model.keras", "model.h5":
        model.save(tmp_path / name)
        copies.append(keras.models.load_model(tmp_path / name))
    for each in copies:
        each.compile("sgd")
        logs = each.evaluate([X, Y], verbose=0, return_dict=True)
        assert logs == pytest.approx({"loss": expected, "fourfold": 2})
    history = model.fit([X, Y], epochs=3, verbose=0).history
    assert history["loss"][2] < history["loss"][0] and history["fourfold"] == [2, 2, 2]
    assert model.get_layer("side").kernel.numpy().any()
    with pytest.raises(ValueError, match="disconnected"):
        model.add_loss(keras.Input((1,)))


def test_add_metric_in_call(executor):
    class Watched(keras.Model):
        def call(self, x):
            self.add_metric(x, name="input")
            return x[:, 0]

    model = Watched()
    model.compile(loss="mae")
    for scale in 1, 2:
        logs = model.evaluate(X * scale, Y, batch_size=1, verbose=0, return_dict=True)
        assert logs["input"] == pytest.approx(X.mean() * scale)


def test_the_backend_has_keras_2s_arguments_and_results():
    x = np.float32([[1, -2, 3], [4, 5, -6]])
    assert np.array(K.shape(x)[1:] * 32).tolist() == [96]
    assert K.argmax(x, axis=None).numpy().tolist() == [1, 1, 0]
    assert K.clip(K.pow(x[0], a=2), min_value=2, max_value=5).numpy().tolist() == [2, 4, 5]
    assert K.tile(K.reshape(x, shape=(-1, 2)), n=[2, 1]).shape == (6, 2)
    wider = K.resize_images(np.uint8([[[[0], [1]]]]), 1, 2, "channels_last", "bilinear")
    assert wider.numpy().ravel().tolist() == [0, 0.25, 0.75, 1]


def test_the_backends_shape_serves_for_an_unknown_batch():
    def noisy(z):
        return z + K.random_normal((K.shape(z)[0], 2)) + K.reshape(K.zeros_like(z), K.shape(z))

    inputs = keras.Input((2,))
    flat = K.reshape(inputs, (K.shape(inputs)[0], 2))
    model = keras.Model(inputs, keras.layers.Lambda(noisy)(flat))
    assert model.predict(np.zeros((5, 2)), batch_size=3, verbose=0).shape == (5, 2)


def test_old_names_of_losses_and_reductions():
    reductions = keras.losses.Reduction
    for reduction, expected in (reductions.AUTO, 2), (reductions.SUM, 4), (reductions.NONE, [2, 2]):
        assert_allclose(keras.losses.MeanAbsoluteError(reduction)(X, X + 2), expected)
    for module in keras.losses, keras.metrics:
        assert module.kullback_leibler_divergence is module.KLD is keras.losses.kl_divergence
        assert module.logcosh is keras.losses.log_cosh
        assert_allclose(module.mse(X, X + 2), [4, 4])


def test_a_flat_list_of_metrics_serves_every_output():
    x = keras.Input(shape=3)
    model = keras.Model(x, [layers.Rescaling(n, name=name)(x) for n, name in [(2, "a"), (4, "b")]])
    model.compile(loss="mse", metrics=[keras.metrics.MeanAbsoluteError(name="error")])
    logs = model.evaluate(X, [X, X], verbose=0, return_dict=True)
    assert_allclose([logs["a_error"], logs["b_error"]], abs(X).mean() * np.array([1, 3]), 1e-6)


def test_a_compile_config_may_hold_objects(tmp_path):
    class Own(keras.Sequential):
        def get_compile_config(self):
            return {"rule": self.optimizer}

        def compile_from_config(self, config):
            self.compile(keras.utils.deserialize_keras_object(config["rule"]), "mse")

    model = Own([keras.Input((3,)), layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.5), "mse")
    model.save(tmp_path / "own.keras")
    loaded = keras.models.load_model(tmp_path / "own.keras", {"Own": Own})
    assert float(loaded.optimizer.learning_rate) == 0.5


def test_a_layer_has_the_shapes_of_its_first_call():
    dense = layers.Dense(2)
    assert not hasattr(dense, "output_shape")
    keras.Sequential([dense])(X)
    assert (dense.input_shape[1:], dense.output_shape[1:]) == ((3,), (2,))
    dense.input_shape = "mine"
    assert dense.input_shape == "mine"


def test_a_weight_may_have_one_size_as_its_shape():
    for owner in layers.Layer(), keras.metrics.Metric():
        assert owner.add_weight(name="bias", shape=3).shape == (3,)
