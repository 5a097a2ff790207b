"""What is particular to the XLA executor. The other suites also run on it, through `executor`."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish import tf
from kerasish.core import devices
from kerasish.core.settings import settings
from kerasish.executors.xla import executable, feeding, hardware, placement
from kerasish.jit import choice
from tests.executors.fuzzing import HarshProgram, compare

pytestmark = pytest.mark.parametrize("executor", ["xla"], indirect=True)

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(203, 6)).astype("float32"), rng.integers(3, size=203)


def make_model(dtype=None):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    stack = [layers.Dense(8, "tanh", dtype=dtype), layers.BatchNormalization(dtype=dtype)]
    stack += [layers.Dropout(0.2, dtype=dtype), layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((6,)), *stack])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def natively(function):
    with pytest.MonkeyPatch.context() as patch, keras.device("cpu"):
        patch.setattr(settings, "executor", "native")
        return function()


def losses(model, x=X, **options):
    return model.fit(x, Y, **{"batch_size": 8, "epochs": 2, "verbose": 0} | options).history["loss"]


# In the last two, XLA's library for CPUs would skip a NaN in a maximum.
@pytest.mark.parametrize("seed", [*range(60), 1111, 2047])
def test_random_graphs_agree_with_numpy(executor, seed):
    program = HarshProgram(seed)
    graph, variables = program.trace()
    compare(executable.XlaExecutable(graph, devices.current()), program, variables)


@pytest.mark.parametrize("batch_size", [1, 8, 150])
def test_history_is_the_native_one(executor, batch_size):
    def run():
        model = make_model()
        model.layers[1].trainable = batch_size > 1
        return losses(model, batch_size=batch_size), model.predict(X, batch_size, verbose=0)

    for found, expected in zip(run(), natively(run), strict=True):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_data_that_is_too_large_for_the_device_comes_in_chunks(executor, monkeypatch):
    monkeypatch.setattr(feeding, "_moved", lambda *_: None)
    monkeypatch.setattr(executable, "_MOST_STEPS", 7)
    expected = natively(lambda: losses(make_model(), batch_size=9))
    assert_allclose(losses(make_model(), batch_size=9), expected, rtol=1e-4)


def test_a_model_goes_on_from_a_file_on_another_executor(executor, tmp_path):
    def start():
        losses(model := make_model())
        model.save(tmp_path / "model.keras")
        return losses(model)

    def go_on():
        return losses(keras.models.load_model(tmp_path / "model.keras"))

    assert_allclose(natively(start), go_on(), rtol=1e-4)
    assert_allclose(start(), natively(go_on), rtol=1e-4)


def test_one_model_moves_between_executors(executor):
    model = make_model()
    found = [losses(model), natively(lambda: losses(model)), losses(model)]
    twin = make_model()
    assert_allclose(found, natively(lambda: [losses(twin) for _ in range(3)]), rtol=1e-4)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16", "float64"])
def test_policies(executor, policy):
    expected = natively(lambda: losses(make_model(policy)))
    assert_allclose(losses(make_model(policy)), expected, rtol=1e-5 if "64" in policy else 2e-2)


def test_a_callback_can_change_the_data(executor):
    def run():
        x = X.copy()
        change = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: x[7].fill(9))
        return losses(make_model(), x, callbacks=[change])

    assert_allclose(run(), natively(run), rtol=1e-4)


def test_a_failed_step_in_the_middle_of_a_call_changes_nothing(executor):
    x = X.copy()
    x[130, 2] = np.nan
    model, twin = make_model(), make_model()
    with pytest.raises(ValueError, match=r"batch 131.*row 130, column 2"):
        model.fit(x, Y, batch_size=1, shuffle=False, verbose=0)
    for row in range(130):
        twin.train_on_batch(x[row : row + 1], Y[row : row + 1])
    for found, expected in zip(model.get_weights(), twin.get_weights(), strict=True):
        assert_allclose(found, expected, atol=1e-5)


def test_python_is_called_in_order_and_its_error_arrives(executor, capsys):
    count = tf.Variable(0, dtype="int64")

    @tf.function
    def step(x):
        tf.print("before", x)
        count.assign_add(2**40)
        y = keras.ops.inv(keras.ops.reshape(x, (1, 1)))[0, 0]
        tf.print("after", y)
        return y

    assert step(tf.constant(3, tf.float64)) == 1 / 3
    with pytest.raises(np.linalg.LinAlgError):
        step(tf.constant(0, tf.float64))
    assert int(count) == 2**40
    assert capsys.readouterr().err.split()[::2] == ["before", "after", "before"]


@pytest.mark.parametrize("pooling", ["MaxPooling2D", "GlobalMaxPooling2D"])
def test_a_maximum_is_found_again_however_xla_rounds_its_operand(executor, pooling):
    images = np.random.default_rng(0).normal(size=(56, 8, 8, 2)).astype("float32")

    def run():
        keras.utils.set_random_seed(0)
        layers = keras.layers
        stack = [layers.Conv2D(4, 3, padding="same"), layers.BatchNormalization(), layers.ReLU()]
        model = keras.Sequential([*stack, getattr(layers, pooling)(), layers.Flatten()])
        model.compile("sgd", "mse")
        model.fit(images, np.zeros_like(model(images)), 28, epochs=2, verbose=0)
        return np.concatenate([weight.ravel() for weight in model.get_weights()])

    assert_allclose(run(), natively(run), atol=2e-6)


def test_threads_can_predict_and_read_weights_during_a_fit(executor):
    model = make_model()
    jobs = [lambda: losses(model, batch_size=150), lambda: model.predict(X, 203, verbose=0)]
    jobs.append(lambda: [weight.peek() for weight in model.weights * 10])
    for job in jobs:
        job()
    with ThreadPoolExecutor(3) as pool:
        found, *_ = pool.map(lambda job: [job() for _ in range(20)], jobs)
    assert np.isfinite(found).all() and int(model.optimizer.iterations) == 21 * 4


def test_a_forked_child_gets_an_error_and_not_a_hang(executor, monkeypatch):
    losses(model := make_model())
    monkeypatch.setattr(hardware, "_owner", -1)
    with pytest.raises(RuntimeError, match=r"forked.*spawn"):
        losses(model)


def test_a_misspelt_variable_is_named(executor, monkeypatch):
    monkeypatch.setenv("KERASISH_DEVICE", "gup")
    monkeypatch.setattr(settings, "devices", ("gup",))
    with pytest.raises(ValueError, match="'gup' in KERASISH_DEVICE"):
        losses(make_model())


@pytest.fixture(params=["resident", "streamed"])
def like_a_gpu(request, executor, monkeypatch):
    """Takes the paths that are for GPUs alone, with room for the data or without."""
    group = placement.group_of(devices.current().devices)
    monkeypatch.setattr(group, "is_gpu", True)
    monkeypatch.setattr(group, "free_bytes", lambda: 1 << 30 if request.param == "resident" else 0)
    monkeypatch.setattr(executable, "_MOST_STEPS", 128)
    choice._compiled.cache_clear()
    yield
    choice._compiled.cache_clear()


def test_masked_steps_change_nothing(executor, like_a_gpu):
    def run():
        x, model = X.copy(), make_model()
        model.layers[1].trainable = False
        change = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: x[7].fill(9))
        found = losses(model, x, batch_size=1, callbacks=[change])
        return found, model.predict(X, 1, verbose=0), int(model.optimizer.iterations)

    for found, expected in zip(run(), natively(run), strict=True):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_masked_steps_neither_print_nor_spoil_what_is_stacked(executor, like_a_gpu, capsys):
    class Loud(keras.Model):
        def call(self, x):
            tf.print(x[0, 0])
            return keras.ops.take(np.arange(300.0), x[:, 0])

    model, x = Loud(), np.arange(203)[:, None]
    model(x[:1])
    for count in 127, 128, 203:
        capsys.readouterr()
        assert_array_equal(model.predict(x[:count], 1, verbose=0), range(count))
        assert capsys.readouterr().err.split() == list(map(str, range(count)))
    x[133] = 999
    with pytest.raises(ValueError, match=r"999.*row 133"):
        model.predict(x, 1, verbose=0)
    assert capsys.readouterr().err.split() == list(map(str, x[:134, 0]))


@pytest.mark.parametrize("like_a_gpu", ["resident"], indirect=True)
def test_unrolled_scans(executor, like_a_gpu):
    def run():
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.layers.SimpleRNN(1, go_backwards=True)])
        model.compile("sgd", "mse")
        return losses(model, np.tile(X, 3)[:, 1:, None], batch_size=29)

    assert_allclose(run(), natively(run), rtol=1e-4)


def test_values_read_earlier_survive_donation(executor):
    model = make_model()
    losses(model)
    value = model.weights[0].value
    copy = np.array(value)
    losses(model)
    assert_array_equal(value, copy)
    assert not np.array_equal(model.weights[0], copy)


def test_ctrl_c_leaves_a_usable_model(executor):
    model = make_model()
    losses(model)
    for delay in 0.01, 0.023, 0.037:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
            losses(model, epochs=10**6)
        assert np.isfinite(losses(model)).all()
