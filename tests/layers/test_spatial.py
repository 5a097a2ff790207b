"""Layers on images and sequences: unknown sizes, edge cases and errors."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import layers, ops
from kerasish.core import Spec, Symbolic, as_dtype
from kerasish.core.graph import specialize
from kerasish.core.settings import settings
from kerasish.core.tracing import trace
from kerasish.jit.choice import compile_graph
from tests.layers.spatial_cases import ROWS


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


@pytest.mark.parametrize(
    "row", [row for row in ROWS if len(row) == 3 and "axis" not in row[1]], ids=lambda row: row[0]
)
def test_one_trace_serves_every_spatial_size(row, monkeypatch):
    monkeypatch.setattr(settings, "executor", "reference")  # Executors never see the symbols.
    name, arguments, (shape,) = row
    layer = getattr(layers, name)(**arguments)
    channels = 1 if "data_format" in arguments else len(shape) - 1

    def with_gradients(x):
        with kerasish.GradientTape() as tape:
            tape.watch(x)
            out = layer(x)
            squares = out * out
        return [out, *tape.gradient(squares, [x, *layer.trainable_weights])]

    layer(normal(*shape))
    dims = tuple(size if axis == channels else Symbolic() for axis, size in enumerate(shape))
    graph, variables = trace(with_gradients, [Spec(dims, as_dtype(layer.dtype))])
    for more in 0, 1, 2:
        x = normal(*[size + more * (axis != channels) for axis, size in enumerate(shape)])
        found = compile_graph(specialize(graph, [x.shape])).run([x], variables)
        for ours, eager in zip(found, with_gradients(ops.array(x)), strict=True):
            assert_allclose(ours, np.asarray(eager), rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (layers.Conv2D(2, 5), (3, 4, 1), r"size \(5, 5\) does not fit in an input of size \(3, 4"),
        (layers.MaxPooling1D(4), (3, 1), "does not fit"),
        (layers.Conv2D(2, 3), (28, 28), r"\(None, 28, 28\).*expects 4 axes"),
        (layers.Conv1D(2, 3), (9, None), "needs the size of axis -1"),
        (layers.Conv1D(2, 3, groups=2), (9, 3), "3 channels.*multiple of groups=2"),
        (layers.Cropping2D(2), (5, 4, 1), r"nothing of shape \(None, 5, 4, 1\)"),
        (layers.GroupNormalization(3), (5, 4), r"4 channels of shape \(None, 5, 4\)"),
        (layers.SpectralNormalization(layers.PReLU()), (4,), "PReLU has neither"),
    ],
)
def test_errors_name_the_layer_and_the_shape(layer, shape, message):
    with pytest.raises(ValueError, match=message) as caught:
        layer(kerasish.Input(shape))
    whole = " ".join([str(caught.value), *getattr(caught.value, "__notes__", [])])
    assert repr(layer.name) in whole
    assert str((None, *shape)) in whole


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.Conv2D(2, (3, 3, 3)), r"kernel_size=\(3, 3, 3\).*tuple of 2"),
        (lambda: layers.Conv2D(2, 3, "relu"), "strides='relu'"),
        (lambda: layers.Conv2D(2, 3, 0), "strides=0"),
        (lambda: layers.Conv2D(2, 3, padding="causal"), "in a 1D convolution"),
        (lambda: layers.Conv1DTranspose(2, 3, padding="causal"), "not transposed"),
        (lambda: layers.Conv2D(3, 3, groups=2), "multiple of groups=2"),
        (lambda: layers.MaxPool2D(data_format="NCHW"), "channels_first"),
        (lambda: layers.ZeroPadding2D((1, -1)), r"padding\[1\]=-1"),
        (lambda: layers.Cropping3D((1, 1)), "each of the 3 spatial axes"),
        (lambda: layers.UpSampling2D(interpolation="linear"), "Did you mean 'bilinear'"),
        (lambda: layers.GaussianDropout(1), "rate=1"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_default_data_format_is_read_when_a_layer_is_made(monkeypatch):
    monkeypatch.setattr(settings, "image_data_format", "channels_first")
    x = normal(1, 3, 6, 6)
    assert ops.adaptive_max_pool(x, 2).shape == (1, 3, 2, 2)
    stack = kerasish.Sequential([layers.SeparableConv2D(5, 3), layers.AvgPool2D(2)])
    assert stack(x).shape == (1, 5, 2, 2)


def test_a_subclass_can_change_the_kernel():
    class Doubled(layers.Conv2D):
        def call(self, inputs):
            return self.convolution_op(inputs, 2 * self.kernel)

    layer, x = Doubled(2, 3, padding="same"), normal(1, 4, 4, 3)
    assert_allclose(layer(x), 2 * ops.conv(x, layer.kernel, padding="same"), 1e-5)


def test_a_masked_average_never_sees_the_padding():
    x = np.float32([[[1], [3], [np.nan]], [[4], [5], [6]]])
    out = layers.GlobalAveragePooling1D()(x, mask=np.array([[1, 1, 0], [0, 0, 0]], bool))
    assert_array_equal(out, [[2], [0]])
    assert out._keras_mask is None


def test_interpolated_integers_are_rounded_and_saturate():
    x, layer = (
        np.uint8([0, 255, 255, 9]).reshape(1, 4, 1, 1),
        layers.UpSampling2D(2, None, "bicubic"),
    )
    expected = np.array(layer(x.astype("float32"))).round().clip(0, 255).astype("uint8")
    assert_array_equal(np.array(layer(x)), expected, strict=True)


def test_a_convnet_trains_as_in_keras(executor):
    def model(library):
        stack = [
            library.Input((9, 9, 1)),
            library.layers.Conv2D(6, 3, activation="relu"),
            library.layers.MaxPooling2D(),
            library.layers.Conv2DTranspose(4, 3, 2, "same"),
            library.layers.GlobalAveragePooling2D(),
        ]
        made = library.Sequential(stack)
        made.compile("sgd", "mse")
        return made

    ours, theirs = model(kerasish), model(keras)
    ours.set_weights(theirs.get_weights())
    for each in ours, theirs:
        each.fit(normal(8, 9, 9, 1), normal(8, 4), 4, epochs=2, shuffle=False, verbose=0)
    for a, b in zip(ours.get_weights(), theirs.get_weights(), strict=True):
        assert_allclose(a, b, rtol=1e-3, atol=1e-5)
