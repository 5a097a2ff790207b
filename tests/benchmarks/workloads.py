"""Training jobs written once against the Keras API, so any library with that API can run them.

Each function takes the `keras` module and returns a Job. The data is seeded and learnable, so the
final loss shows whether a contestant did the work. `torch_twins.py` has the models in PyTorch.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Job:
    model: Any
    x: np.ndarray
    y: np.ndarray
    batch: int
    optimizer: str = "adam"
    loss: Any = "sparse_categorical_crossentropy"
    metrics: tuple[str, ...] = ("accuracy",)


def blobs(n, shape, classes=10):
    """Noisy copies of one prototype per class, with a fifth of the labels drawn at random."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=n)
    # Filled in place, so that making the data does not set the process's peak memory.
    x = rng.standard_normal((n, *shape), dtype="float32")
    for label in range(classes):
        x[y == label] += 0.5 * rng.standard_normal(shape, dtype="float32")
    y = np.where(rng.random(n) < 0.2, rng.integers(classes, size=n), y)
    return x, y.astype("int32")


def sentences(n, length, words):
    """Token rows whose class decides which half of the commonest words they favour."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    x = np.where(
        rng.random((n, length)) < 0.2,
        rng.integers(1, 20, size=(n, length)) + 20 * y[:, None],
        rng.integers(1, words, size=(n, length)),
    )
    y = np.where(rng.random(n) < 0.2, rng.integers(2, size=n), y)
    return x.astype("int32"), y.astype("int32")


def custom_regressor(keras):
    """A subclassed layer, a Lambda and a custom loss on a small table."""
    ops = keras.ops

    class Affine(keras.layers.Layer):
        def __init__(self, units, activation=None, **kwargs):
            super().__init__(**kwargs)
            self.units = units
            self.activation = keras.activations.get(activation)

        def build(self, input_shape):
            self.kernel = self.add_weight(
                shape=(input_shape[1], self.units), initializer="glorot_uniform"
            )
            self.bias = self.add_weight(shape=(self.units,), initializer="zeros")

        def call(self, x):
            return self.activation(ops.matmul(x, self.kernel) + self.bias)

    def squared_error(y_true, y_pred):
        return ops.mean(ops.square(y_pred - y_true))

    rng = np.random.default_rng(0)
    x = rng.normal(size=(16000, 8)).astype("float32")
    y = (np.abs(x[:, :1] + x[:, 1:2]) + 0.5 * rng.normal(size=(len(x), 1))).astype("float32")
    layers = [Affine(30, "selu"), Affine(1), keras.layers.Lambda(lambda z: ops.softplus(z))]
    return Job(
        keras.Sequential([keras.Input((8,)), *layers]), x, y, 32, loss=squared_error, metrics=()
    )


def _mlp(keras):
    dense = keras.layers.Dense
    return keras.Sequential(
        [keras.Input((784,)), dense(256, "relu"), dense(128, "relu"), dense(10, "softmax")]
    )


def mlp_adam_32(keras):
    return Job(_mlp(keras), *blobs(16000, (784,)), 32)


def mlp_sgd_200(keras):
    return Job(_mlp(keras), *blobs(40000, (784,)), 200, optimizer="sgd")


def wide_mlp(keras):
    layers = keras.layers
    stack = [keras.Input((784,))]
    for _ in range(2):
        stack += [
            layers.Dense(1024),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.Dropout(0.2),
        ]
    return Job(keras.Sequential([*stack, layers.Dense(10, "softmax")]), *blobs(10240, (784,)), 256)


def convnet(keras):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(10, "softmax"),
        ]
    )
    return Job(model, *blobs(4096, (28, 28, 1)), 128)


def resnet(keras):
    layers = keras.layers

    def conv(x, filters, size=3, strides=1):
        x = layers.Conv2D(filters, size, strides, padding="same", use_bias=False)(x)
        return layers.BatchNormalization()(x)

    inputs = keras.Input((32, 32, 3))
    x = layers.ReLU()(conv(inputs, 16))
    for filters, strides in (16, 1), (32, 2), (64, 2):
        branch = conv(layers.ReLU()(conv(x, filters, 3, strides)), filters)
        x = layers.ReLU()(branch + (x if strides == 1 else conv(x, filters, 1, strides)))
    outputs = layers.Dense(10, "softmax")(layers.GlobalAveragePooling2D()(x))
    return Job(keras.Model(inputs, outputs), *blobs(1024, (32, 32, 3)), 64)


def lstm(keras):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((80,), dtype="int32"),
            layers.Embedding(10000, 64),
            layers.LSTM(64),
            layers.Dense(2, "softmax"),
        ]
    )
    return Job(model, *sentences(2048, 80, 10000), 32)


def transformer(keras):
    layers = keras.layers
    inputs = keras.Input((128,), dtype="int32")
    x = layers.Embedding(10000, 64)(inputs)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(64)(layers.Dense(128, "gelu")(x)))
    outputs = layers.Dense(2, "softmax")(layers.GlobalAveragePooling1D()(x))
    return Job(keras.Model(inputs, outputs), *sentences(1024, 128, 10000), 32)


WORKLOADS = {
    job.__name__: job
    for job in (
        custom_regressor,
        mlp_adam_32,
        mlp_sgd_200,
        wide_mlp,
        convnet,
        resnet,
        lstm,
        transformer,
    )
}
