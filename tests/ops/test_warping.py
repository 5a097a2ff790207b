"""The image ops that warp, blur and rejoin, against Keras, SciPy and finite differences."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from kerasish import ops
from tests.support.checking import assert_gradients_match_finite_differences, run_compiled
from tests.support.parity import assert_same_signature

rng = np.random.default_rng(0)
IMAGES = rng.uniform(size=(2, 6, 8, 3)).astype("float32")
TURN = np.float32([0.91, 0.33, -2.13, -0.41, 1.17, 1.22, 0, 0])
CORNERS = np.float32([[0, 0], [7, 0], [0, 5], [7, 5]])
MOVED = CORNERS + rng.uniform(-1, 1, (4, 2)).astype("float32")
SCALE, SHIFT = np.float32([0.6, 1.5]), np.float32([0.3, -1])

CASES = {
    "affine": lambda image, x: image.affine_transform(x, np.stack([TURN, TURN[:]]), fill_value=2),
    "affine, one, nearest": lambda image, x: image.affine_transform(x[0], TURN, "nearest", "wrap"),
    "perspective": lambda image, x: image.perspective_transform(x[0], CORNERS, MOVED, fill_value=2),
    "blur": lambda image, x: image.gaussian_blur(x, (3, 4), (0.5, 2.0)),
    "blur, channels first": lambda image, x: image.gaussian_blur(x, data_format="channels_first"),
    "scale": lambda image, x: image.scale_and_translate(
        x, (2, 5, 12, 3), SCALE, SHIFT, (1, 2), "cubic"
    ),
    "rejoin": lambda image, x: image.reconstruct_patches(x, (3, 1), strides=2, reduction="sum"),
    "rejoin, same": lambda image, x: image.reconstruct_patches(x, (1, 3), (6, 15), (1, 2), "same"),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_values_match_keras(case):
    expected = np.asarray(case(keras.ops.image, IMAGES))
    assert_allclose(case(ops.image, IMAGES), expected, atol=2e-5, strict=True)
    (found,) = run_compiled(lambda x: case(ops.image, x), IMAGES, symbolic_batch=True)
    assert_allclose(found, expected, atol=2e-5)


def test_signatures_match_keras():
    names = """affine_transform perspective_transform map_coordinates elastic_transform
        gaussian_blur reconstruct_patches scale_and_translate"""
    for name in names.split():
        assert_same_signature(getattr(ops.image, name), getattr(keras.ops.image, name))


@pytest.mark.parametrize("mode", ["constant", "nearest", "wrap", "mirror", "reflect"])
@pytest.mark.parametrize("order", [0, 1])
def test_coordinates_match_scipy(mode, order):
    places = rng.uniform(-20, 20, (3, 5, 200)) * [[[0.2]], [[1]], [[0.5]]]
    theirs = {"constant": "grid-constant", "wrap": "grid-wrap"}.get(mode, mode)
    for x in rng.normal(size=(2, 6, 8)), rng.normal(size=(1, 1, 2)):
        expected = ndimage.map_coordinates(x, places, order=order, mode=theirs, cval=9)
        found = ops.image.map_coordinates(ops.array(x, "float64"), places, order, mode, 9)
        assert_allclose(found, expected, atol=1e-5)


def test_gradients_reach_values_and_coordinates():
    assert_gradients_match_finite_differences(
        lambda x, places: ops.image.map_coordinates(x, places, 1, "reflect"),
        rng.normal(size=(3, 4)),
        rng.uniform(-5, 8, (2, 6)),
        order=1,
    )


def test_integers_are_rounded_and_wild_places_are_safe():
    pixels = np.uint8([[[0], [7], [255]]])
    moved = ops.image.affine_transform(pixels, [1, 0, 0.4, 0, 1, 0, 0, 0])
    assert_array_equal(moved, np.uint8([[[3], [106], [153]]]), strict=True)
    wild = np.float32([[np.nan, np.inf, -1e30, 1]])
    (found,) = run_compiled(lambda at: ops.image.map_coordinates([1.0, 2.0], at, 0, "wrap"), wild)
    assert found[3] == 2


def test_a_projective_transform_divides_by_depth():
    found = ops.image.affine_transform(np.arange(5.0).reshape(1, 5, 1), [1, 0, 0, 0, 1, 0, 0.25, 0])
    assert_allclose(found[0, :, 0], np.arange(5) / (1 + np.arange(5) / 4), rtol=1e-6)


def test_elastic_shifts_are_smooth_and_differ_between_images():
    grid = np.stack(np.meshgrid(np.arange(48.0), np.arange(48.0)), -1)[None].repeat(16, 0)
    shifts = (ops.image.elastic_transform(grid, 10, 2, seed=1).numpy() - grid)[:, 12:36, 12:36]
    assert shifts.std() == pytest.approx(2.82, rel=0.1)
    near = np.corrcoef(shifts[:, 2:].ravel(), shifts[:, :-2].ravel())[0, 1]
    assert near == pytest.approx(0.78, abs=0.05)
    assert abs(np.corrcoef(shifts[::2].ravel(), shifts[1::2].ravel())[0, 1]) < 0.2


def test_overlapping_patches_give_the_volume_back():
    volume = rng.normal(size=(2, 4, 5, 6)).astype("float32")
    options = {"strides": 2, "padding": "same", "data_format": "channels_first"}
    patches = ops.image.extract_patches(volume, (3, 3, 2), **options)
    found = ops.image.reconstruct_patches(patches, (3, 3, 2), (4, 5, 6), **options)
    assert_allclose(found, volume, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.image.affine_transform(IMAGES, TURN[:6]), r"expected \(8,\)"),
        (lambda: ops.image.affine_transform(IMAGES, TURN, fill_mode="reflct"), "reflect"),
        (lambda: ops.image.map_coordinates(IMAGES, CORNERS, 3), "order=3"),
        (lambda: ops.image.reconstruct_patches(IMAGES, 1, padding="same"), "give the size"),
    ],
)
def test_wrong_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
