"""`ops.linalg`, the special functions and `ops.image`, against Keras and finite differences."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from kerasish import ops, tree
from tests.support.checking import assert_gradients_match_finite_differences, run_compiled

rng = np.random.default_rng(0)
SQUARE = rng.normal(size=(2, 3, 3)) + 3 * np.eye(3)
TALL, WIDE = rng.normal(size=(3, 2)), rng.normal(size=(2, 3))
IMAGES = rng.uniform(size=(2, 6, 8, 3)).astype("float32")


def positive(ops, x):
    return ops.matmul(x, ops.swapaxes(x, -1, -2))


def unsigned(parts):
    return [part * part for part in parts]


LINALG = {
    "solve": (lambda ops, x: ops.solve(x, x[..., 0] ** 2), SQUARE),
    "solve_triangular": (lambda ops, x: ops.solve_triangular(x, x**2, lower=True), SQUARE[0]),
    "inv": (lambda ops, x: ops.inv(x), SQUARE),
    "det": (lambda ops, x: [ops.det(x), ops.slogdet(-x)[1], ops.logdet(x[0])], SQUARE),
    "cholesky": (lambda ops, x: ops.cholesky(positive(ops, x), upper=True), SQUARE),
    "cholesky_inverse": (lambda ops, x: ops.cholesky_inverse(ops.tril(x)), SQUARE[0]),
    "eigh": (lambda ops, x: unsigned(ops.eigh(positive(ops, x))), SQUARE[0]),
    "qr of tall": (lambda ops, x: unsigned(ops.qr(x)), TALL),
    "qr of wide": (lambda ops, x: unsigned(ops.qr(x)), WIDE),
    "svd of tall": (lambda ops, x: unsigned(ops.svd(x, full_matrices=False)), TALL),
    "svd of wide": (lambda ops, x: unsigned(ops.svd(x, full_matrices=False)), WIDE),
    "pinv": (lambda ops, x: [ops.pinv(x), ops.pinv(x.T), ops.lstsq(x, x[:, 0] ** 2)], TALL),
    "norm": (lambda ops, x: [ops.norm(x, order) for order in (2, -2, "nuc")], TALL),
    "matrix_power": (lambda ops, x: [ops.matrix_power(x / 3, n) for n in (-2, 5)], SQUARE[0]),
}


def assert_close(found, expected):
    for ours, theirs in zip(tree.flatten(found), tree.flatten(expected), strict=True):
        assert_allclose(np.asarray(ours), np.asarray(theirs), rtol=1e-3, atol=1e-5, strict=True)


@pytest.mark.parametrize(("function", "x"), LINALG.values(), ids=LINALG)
def test_linear_algebra(function, x):
    single = x.astype("float32")
    found = run_compiled(lambda x: function(ops, x), single)
    assert_close(found, function(keras.ops, single))
    assert_gradients_match_finite_differences(lambda x: function(ops, x), x)


def test_a_stack_of_unknown_height_is_decomposed(executor):
    found = run_compiled(lambda x: [ops.det(x), ops.inv(x)], SQUARE, symbolic_batch=True)
    assert_close(found, [np.linalg.det(SQUARE), np.linalg.inv(SQUARE)])


def test_special_functions():
    x = np.array([-2.5, -0.3, 0.01, 1, 7.5, 20])
    assert_allclose(ops.erfc(x), special.erfc(x), rtol=1e-12)
    assert_allclose(ops.lgamma([0.0, *x]), special.gammaln([0, *x]), rtol=1e-6)
    assert_allclose(ops.special.digamma(x), special.digamma(x), rtol=1e-11)


@pytest.mark.parametrize(
    "function",
    [
        lambda ops, x: ops.image.resize(x, (4, 11)),
        lambda ops, x: ops.image.resize(x[0], (4, 4), "nearest", crop_to_aspect_ratio=True),
        lambda ops, x: ops.image.resize(x, (4, 4), pad_to_aspect_ratio=True, fill_value=2.0),
        lambda ops, x: ops.image.resize(x, (3, 2), "bicubic", True, data_format="channels_first"),
        lambda ops, x: ops.image.pad_images(x, 1, None, 2, 1, target_width=12),
        lambda ops, x: ops.image.crop_images(x, None, 1, 2, 1, target_height=3),
        lambda ops, x: [ops.image.rgb_to_grayscale(x), ops.image.rgb_to_hsv(x)],
        lambda ops, x: ops.image.ssim(x, x * x, filter_size=3),
        lambda ops, x: ops.space_to_depth(x[..., :2], 2, "channels_first"),
        lambda ops, x: ops.depth_to_space(x[:, :4], 2, "channels_first"),
    ],
)
def test_image_ops_match_keras(function):
    assert_close(function(ops, ops.array(IMAGES)), function(keras.ops, IMAGES))
