"""Whole training steps, native against reference, with slicing forced on small models."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish import layers, ops
from kerasish.core import GradientTape, Variable, convert
from kerasish.core.tracing import trace
from kerasish.executors.native import batches, plan, slicing, sums
from kerasish.executors.native.executable import NativeExecutable
from kerasish.executors.native.target import host
from kerasish.executors.reference import ReferenceExecutable

WIDTHS = [(64, 32), (32, 16), (16, 32)]


def image_layer(pick):
    filters = pick([1, 3, 6, 16, 16, 20, 32, 32, 70])
    window = {"padding": pick(["same", "same", "valid"])}
    return pick(
        [
            lambda: layers.Conv2D(filters, 3, activation=pick([None, "relu", "tanh"]), **window),
            lambda: layers.Conv2D(pick([16, 32, 48]), 3, activation="relu", **window),
            lambda: layers.Conv2D(pick([16, 32, 80]), 3, **window),
            lambda: layers.Conv2D(filters, pick([1, 2, 3]), strides=pick([1, 2]), **window),
            lambda: layers.Conv2D(filters, 3, dilation_rate=2, padding="same"),
            lambda: layers.Conv2DTranspose(filters, 3, strides=pick([1, 2]), **window),
            lambda: layers.DepthwiseConv2D(3, depth_multiplier=pick([1, 2]), padding="same"),
            lambda: layers.MaxPooling2D(2, **window),
            lambda: layers.MaxPooling2D(3, 2, padding="same"),
            lambda: layers.AveragePooling2D(2, pick([1, 2]), padding="same"),
            layers.BatchNormalization,
            lambda: layers.Dropout(0.3),
        ]
    )()


def sequence_layer(pick):
    units, options = pick([5, 16, 24, 64]), {"return_sequences": True}
    return pick(
        [
            lambda: layers.LSTM(units, go_backwards=pick([True, False]), **options),
            lambda: layers.GRU(units, dropout=pick([0, 0.2]), **options),
            lambda: layers.Bidirectional(layers.SimpleRNN(units, **options)),
            lambda: lambda x: x + layers.MultiHeadAttention(2, units)(x, x),
            lambda: layers.Dense(pick([7, 256]), "gelu"),
            layers.LayerNormalization,
        ]
    )()


def random_step(seed):
    """The graph of a model's output and gradients, its variables, and a batch."""
    rng = np.random.default_rng(seed)
    keras.utils.set_random_seed(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    batch = pick([3, 8, 16, 24, 32, 64])
    if seed % 3:
        data = rng.normal(size=(batch, pick([9, 12]), pick([9, 10, 13]), pick([1, 3, 16])))
        data = data.astype("float32")
        x = inputs = keras.Input(data.shape[1:])
        while min(x.shape[1:3]) > 2 and np.prod(x.shape[1:]) < 9000 and rng.random() < 0.85:
            x = image_layer(pick)(x)
    else:
        data = rng.integers(20, size=(batch, pick([4, 11, 40])), dtype="int32")
        inputs = keras.Input(data.shape[1:], dtype="int32")
        x = layers.Embedding(20, pick([6, 32]), mask_zero=pick([True, False]))(inputs)
        for _ in range(pick([1, 2])):
            x = sequence_layer(pick)(x)
        x = layers.GlobalAveragePooling1D()(x)
    model = keras.Model(inputs, layers.Dense(pick([1, 3]))(layers.Flatten()(x)))

    def step(x):
        with GradientTape() as tape:
            out = model(x, training=True)
            loss = ops.mean(ops.square(out - 1))
        return [out, *tape.gradient(loss, model.trainable_weights)]

    return *trace(step, [convert(data).spec]), data


def run(executable, variables, data):
    return executable.run([data], [Variable(variable.concrete()) for variable in variables])


@pytest.mark.parametrize("seed", range(36))
def test_a_random_model_gives_the_reference_gradients(seed, monkeypatch):
    monkeypatch.setattr(slicing, "_SMALLEST_SAVING", 0)
    monkeypatch.setattr(batches, "SMALLEST_SLICE_BYTES", 0)
    monkeypatch.setattr(sums, "_SHORTEST_PART", 16)
    monkeypatch.setattr(plan, "_SMALLEST_CHUNK_CYCLES", 20)
    graph, variables, data = random_step(seed)
    vector_bytes, registers = WIDTHS[seed // 3 % len(WIDTHS)]
    target = dataclasses.replace(host(), vector_bytes=vector_bytes, registers=registers)
    alone, shared = (
        run(NativeExecutable(graph, dataclasses.replace(target, threads=threads)), variables, data)
        for threads in (1, 2 + seed % 2 * 3)
    )
    expected = run(ReferenceExecutable(graph), variables, data)
    scale = max(np.abs(gradient).max() for gradient in expected[1:])
    for one, two, right in zip(alone, shared, expected, strict=True):
        assert_array_equal(one, two)
        assert_allclose(one, right, rtol=1e-3, atol=1e-3 * np.abs(right).max() + 1e-5 * scale)
