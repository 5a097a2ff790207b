"""Scenes that need a process of their own: `python -m tests.executors.stressing NAME`."""

import ctypes
import gc
import hashlib
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kerasish as keras
from kerasish.layers import Dense, Dropout

_rng = np.random.default_rng(0)
X, Y = _rng.normal(size=(256, 100)).astype("float32"), _rng.integers(3, size=256)


def classifier(units=200):
    model = keras.Sequential(
        [keras.Input((100,)), Dense(units, "relu"), Dropout(0.2), Dense(3, "softmax")]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def trained_bits(model=None):
    """A hash of the history, weights and predictions after a seeded fit."""
    keras.utils.set_random_seed(0)
    model = model or classifier()
    history = model.fit(X, Y, 128, 2, verbose=0).history
    arrays = [np.array(history["loss"]), *model.get_weights(), model.predict(X, 128, verbose=0)]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def bits():
    print(trained_bits())


def bits_on_a_full_disk():
    import resource

    # A write past this size fails half way, as on a full disk, and for root too.
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    bits()


def bits_without_privileges():
    """Root ignores a folder's mode, unless it gives up its capabilities."""
    version_3, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(version_3, none) == 0
    bits()


def children():
    """Children train on from the parent's model, while a thread of the parent runs native code."""
    model, other, is_over = classifier(), classifier(), threading.Event()
    trained_bits(model)
    trained_bits(other)

    def keep_busy():
        while not is_over.is_set():
            other.predict(X, 128, verbose=0)

    def inherit():
        queue.put(trained_bits(model))

    fork, spawn = map(multiprocessing.get_context, ["fork", "spawn"])
    queue, thread = fork.Queue(), threading.Thread(target=keep_busy, daemon=True)
    thread.start()
    fork.Process(target=inherit, daemon=True).start()
    is_over.set()
    with spawn.Pool(1) as pool:
        spawned = pool.apply_async(trained_bits, [model]).get(100)
    assert queue.get(timeout=100) == spawned == trained_bits(model)


def interrupted():
    """Ctrl-C in an epoch that would take hours, after which the model is as if it had stopped."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((1,)), Dense(1024, "tanh"), Dense(1024), Dense(1)])
    model.compile(keras.optimizers.Adam(1e-5), "mse")
    x = np.ones((2**22, 1), "float32")
    model.fit(x[:2], x[:2], 1, shuffle=False, verbose=0)
    twin = keras.models.clone_model(model)
    twin.compile(keras.optimizers.Adam(1e-5), "mse")
    twin.optimizer.build(twin.trainable_weights)
    twin.set_weights(model.get_weights())
    twin.optimizer.set_weights([variable.numpy() for variable in model.optimizer.variables])

    def press(*_):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        callbacks = [keras.callbacks.LambdaCallback(on_epoch_begin=press)]
        model.fit(x, x, 1, shuffle=False, verbose=0, callbacks=callbacks)
    steps = int(model.optimizer.iterations) - 2
    model.fit(x[:2], x[:2], 1, shuffle=False, verbose=0)
    twin.fit(x[: steps + 2], x[: steps + 2], 1, shuffle=False, verbose=0)
    assert all(map(np.array_equal, model.get_weights(), twin.get_weights()))


def first_predictions_in_threads():
    """Eight threads meet a model that has never run, each with a batch size of its own or not."""
    sys.setswitchinterval(1e-5)
    model, barrier = classifier(), threading.Barrier(8)
    model.fit(X, Y, 128, verbose=0)

    def predict(number):
        barrier.wait()
        size = 64 << number % 2
        return model.predict(X, size, verbose=0), model(X[:size]).numpy()

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(predict, range(8)))
    barrier = threading.Barrier(1)
    for number, found in enumerate(results):
        assert all(map(np.array_equal, found, predict(number)))


def megabytes_added(function, warm_up, repeats):
    def resident(count):
        for _ in range(count):
            function()
        gc.collect()
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    before = resident(warm_up)
    return resident(repeats) - before


def predictions():
    """What 100,000 would add, going by a fifth of them."""
    model = classifier(8)
    print(5 * megabytes_added(lambda: model.predict(X[:1], verbose=0), 10, 20_000))


def cycles():
    print(megabytes_added(lambda: classifier(500).fit(X[:32], Y[:32], verbose=0), 2, 200))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
