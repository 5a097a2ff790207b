"""Convolutions, pools and patches as ops. The table of layers covers their usual arguments."""

import itertools

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from kerasish import GradientTape, ops
from tests.support.checking import run_compiled
from tests.support.parity import assert_same_signature, public_names


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


@pytest.mark.parametrize("padding", ["valid", "same"])
def test_transposed_sizes_and_offsets_match_keras(padding):
    x = normal(1, 3, 1)
    for size, stride, extra in itertools.product((1, 3, 4), (2, 3), (None, 0, 1, 3)):
        arguments = x, normal(size, 1, 1), stride, padding, extra
        expected = keras.ops.conv_transpose(*arguments)
        assert_allclose(ops.conv_transpose(*arguments), expected, atol=1e-6)


def test_strides_and_dilation_combine(executor):
    x, kernel, spread = normal(9, 8), normal(2, 3), np.zeros((4, 5))
    spread[::3, ::2] = kernel
    (out,) = run_compiled(
        lambda x, k: ops.conv(x[None, ..., None], k[..., None, None], 2, dilation_rate=(3, 2)),
        x,
        kernel,
    )
    assert_allclose(out[0, ..., 0], signal.correlate2d(x, spread, "valid")[::2, ::2], atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 5, 6, 3), {"size": 2}),
        ((5, 6, 3), {"size": (3, 2), "strides": 2, "padding": "same"}),
        (
            (2, 3, 5, 6),
            {"size": 2, "strides": 1, "dilation_rate": 2, "data_format": "channels_first"},
        ),
        ((2, 3, 5, 4, 2), {"size": (1, 2, 3), "padding": "same"}),
    ],
)
def test_patches_match_keras(shape, options, executor):
    x = normal(*shape)
    expected = np.array(keras.ops.image.extract_patches(x, **options))
    (out,) = run_compiled(lambda x: ops.image.extract_patches(x, **options), x, symbolic_batch=True)
    assert_allclose(out, expected, strict=True)


def test_image_signatures_match_keras():
    for name in public_names(ops.image):
        assert_same_signature(getattr(ops.image, name), getattr(keras.ops.image, name))


def test_padding_never_wins_a_max_pool_and_a_nan_always_does(executor):
    def pool(x):
        return ops.max_pool(x[None, :, None], 2, padding="same")[0, :, 0]

    assert_array_equal(run_compiled(pool, np.int8([-3, -4, -128]))[0], [-3, -128])
    assert_array_equal(run_compiled(pool, np.float32([1, np.nan, -5]))[0], [np.nan, -5])


def test_the_first_of_equal_elements_gets_the_gradient(executor):
    def gradient(x):
        with GradientTape() as tape:
            tape.watch(x)
            out = ops.max_pool(x, 2)
        return tape.gradient(out, x)

    (found,) = run_compiled(gradient, np.zeros((1, 2, 3, 1), "float32"))
    assert_array_equal(found[0, ..., 0], [[1, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("rows", [0, 1])
def test_dtypes_and_empty_batches_are_kept(dtype, rows):
    x = ops.ones((rows, 5, 5, 2), dtype)
    x = ops.conv_transpose(ops.conv(x, np.ones((3, 3, 2, 4))), np.ones((1, 1, 3, 4)))
    x = ops.adaptive_average_pool(ops.average_pool(ops.max_pool(x, 2, 1), 2, 1, "same"), 3)
    assert (x.shape, x.dtype) == ((rows, 3, 3, 3), dtype)
    assert_array_equal(ops.cast(x, "float32"), 72)


@pytest.mark.parametrize(
    ("function", "shapes", "message"),
    [
        (ops.conv, [(1, 5, 3), (2, 2, 4)], r"\(1, 5, 3\) have 3 channels.*\(2, 2, 4\) takes 2"),
        (ops.conv, [(1, 5, 4), (2, 2, 3)], "3 filters cannot make 2 equal groups"),
        (ops.conv, [(1, 5, 5, 2), (2, 2, 3)], "equally many axes"),
        (ops.depthwise_conv, [(1, 5, 4), (2, 2, 1)], "4 channels.*takes 2"),
        (ops.conv_transpose, [(1, 5, 4), (2, 4, 3)], "4 channels.*takes 3"),
        (lambda x: ops.max_pool(x, 2), [(5, 4)], "an axis for the batch"),
        (lambda x: ops.image.extract_patches(x, 2), [(5, 4)], "need 2 spatial axes"),
    ],
)
def test_errors_give_the_shapes(function, shapes, message):
    with pytest.raises(ValueError, match=message):
        function(*[normal(*shape) for shape in shapes])
