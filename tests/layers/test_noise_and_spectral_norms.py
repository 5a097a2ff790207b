"""The layers that act only in training, beside plain dropout."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import layers
from tests.support.checking import run_compiled


@pytest.mark.parametrize(
    ("name", "options", "shape", "space"),
    [
        ("SpatialDropout1D", {}, (40, 3, 50), (1,)),
        ("SpatialDropout2D", {"data_format": "channels_first"}, (40, 50, 2, 3), (2, 3)),
        ("SpatialDropout3D", {}, (40, 2, 3, 2, 50), (1, 2, 3)),
    ],
)
def test_spatial_dropout_drops_whole_channels(name, options, shape, space):
    layer = getattr(layers, name)(0.2, seed=0, **options)
    out = np.array(layer(np.ones(shape), training=True))
    assert_array_equal(out.min(space), out.max(space))
    assert set(out.flat) == {0, 1.25}
    assert_allclose(np.mean(out == 0), 0.2, atol=0.03)


@pytest.mark.parametrize("name", ["GaussianNoise", "GaussianDropout", "AlphaDropout"])
def test_noise_has_the_distribution_of_keras(name, executor):
    x, shares = np.full((200, 200), 2, "float32"), [0.1, 0.2, 0.5, 0.9]
    layer = getattr(layers, name)(0.3, seed=0)
    first, second = run_compiled(lambda x: [layer(x, training=True) for _ in range(2)], x)
    expected = getattr(keras.layers, name)(0.3, seed=0)(x, training=True)
    assert_allclose(np.quantile(first, shares), np.quantile(expected, shares), atol=0.05)
    assert_allclose(first.mean(), expected.mean(), atol=0.03)
    assert (first != second).any()
    assert_allclose(getattr(layers, name)(0.3, seed=0)(x, training=True), first, atol=1e-5)


def test_spectral_normalization_has_the_weights_and_config_of_keras():
    ours, theirs = (
        k.layers.SpectralNormalization(k.layers.Dense(2, name="inner"), name="outer")
        for k in (kerasish, keras)
    )
    x = np.ones((1, 3), "float32")
    ours(x), theirs(x)
    assert [(w.path, w.shape, w.trainable) for w in ours.weights] == [
        (w.path, w.shape, w.trainable) for w in theirs.weights
    ]
    assert ours.get_config().keys() == theirs.get_config().keys()
    again = layers.SpectralNormalization.from_config(theirs.get_config())
    assert again(x).shape == (1, 2)
    assert len(again.weights) == 3


def test_spectral_normalization_reaches_norm_one_even_after_a_kernel_of_zeros():
    layer = layers.SpectralNormalization(layers.Dense(2, kernel_initializer="zeros"), 20)
    x, kernel = np.ones((1, 3)), np.float32([[1, 2], [3, 4], [5, 6]])
    assert_array_equal(layer(x, training=True), [[0, 0]])
    layer.kernel.assign(kernel)
    assert_allclose(layer(x), x @ kernel)
    assert_allclose(layer(x, training=True), x @ kernel / np.linalg.norm(kernel, 2), 1e-5)


def test_spectral_normalization_trains_as_eager_keras_does(executor):
    def made(library):
        layer = library.layers.SpectralNormalization(library.layers.Conv1D(3, 2), 2)
        return library.Sequential([library.Input((2, 2)), layer])

    ours, theirs = made(kerasish), made(keras)
    ours.set_weights(theirs.get_weights())
    x = np.float32([[[1, 2], [3, 4]]])
    ours.compile(kerasish.optimizers.SGD(0.1), lambda _, out: kerasish.ops.sum(out))
    ours.fit(x, np.zeros((1, 1, 3)), epochs=2, verbose=0)
    kernel, _, bias = theirs.weights
    for _ in range(2):
        theirs(x, training=True)
        kernel.assign(kernel - 0.1 * x[0, ..., None])
        bias.assign(bias - 0.1)
    for a, b in zip(ours.get_weights(), theirs.get_weights(), strict=True):
        assert_allclose(a, b, atol=1e-5)
