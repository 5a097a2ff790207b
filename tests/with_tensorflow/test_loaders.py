"""The loaders give what Keras's do, and the older generators what tf-keras's do."""

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import kerasish
from kerasish import tree

pytest.importorskip("tensorflow")
keras2 = pytest.importorskip("tf_keras")
pytestmark = pytest.mark.filterwarnings("ignore:Please import `affine_transform`")
X = np.random.default_rng(0).uniform(0, 255, (12, 6, 6, 3)).astype("float32")


def assert_same(found, expected, tolerance=1e-3):
    for ours, theirs in zip(tree.flatten(found), tree.flatten(expected), strict=True):
        assert_allclose(ours, theirs, atol=tolerance, strict=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root, generator = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for name in ["a/1", "a/10", "a/2", "a/Z", "a/s/0", "b/1", "b/2", "b/3", "b/4", "b/5"]:
        (path := root / f"{name}.png").parent.mkdir(exist_ok=True)
        Image.fromarray(
            generator.integers(0, 256, (*generator.integers(5, 20, 2), 3), "uint8")
        ).save(path)
    return str(root)


@pytest.mark.parametrize(
    "options",
    [
        {"label_mode": "categorical", "class_names": ["b", "a"]},
        {"label_mode": "binary", "color_mode": "rgba", "batch_size": None},
        {"labels": None, "interpolation": "area", "data_format": "channels_first"},
        {"labels": [0, 1] * 5, "interpolation": "lanczos3"},
        {"crop_to_aspect_ratio": True},
        {"pad_to_aspect_ratio": True, "image_size": (8, 16)},
    ],
)
def test_images(folder, options):
    options = {"image_size": (7, 10), "shuffle": False, "batch_size": 4} | options
    ours, theirs = (
        k.utils.image_dataset_from_directory(folder, **options) for k in (kerasish, keras)
    )
    assert (ours.file_paths, ours.class_names) == (theirs.file_paths, theirs.class_names)
    assert_same([*ours.as_numpy_iterator()], [*theirs.as_numpy_iterator()], 1e-2)


def test_a_seed_gives_the_same_splits(folder):
    options = {"seed": 3, "validation_split": 0.35, "subset": "both"}
    ours, theirs = (
        k.utils.image_dataset_from_directory(folder, **options) for k in (kerasish, keras)
    )
    assert [x.file_paths for x in ours] == [x.file_paths for x in theirs]
    options = {"left_size": 0.35, "shuffle": True, "seed": 1, "preferred_backend": "tensorflow"}
    ours, theirs = (k.utils.split_dataset([X, X[:, 0]], **options) for k in (kerasish, keras))
    assert_same(*([[*part.as_numpy_iterator()] for part in parts] for parts in (ours, theirs)))


def test_windows():
    arguments = X[:, 0, 0], np.arange(12), 3, 2, 2, 2, False, None, 1, 11
    assert_same(
        *(
            [*k.utils.timeseries_dataset_from_array(*arguments).as_numpy_iterator()]
            for k in (kerasish, keras)
        )
    )
    arguments = X[:, 0, 0], np.arange(12), 4, 2, 2, 1, 10, False, True, 2
    assert_same(
        *([*k.preprocessing.sequence.TimeseriesGenerator(*arguments)] for k in (kerasish, keras2))
    )
    assert_same(*(k.preprocessing.sequence.make_sampling_table(9) for k in (kerasish, keras2)))


@pytest.mark.filterwarnings("ignore:This ImageDataGenerator specifies")
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"rotation_range": 40, "shear_range": 20, "zoom_range": 0.3, "fill_mode": "wrap"}, 1e-3),
        ({"zoom_range": [1, 2], "fill_mode": "constant", "cval": 9, "vertical_flip": True}, 1e-3),
        ({"rotation_range": 90, "interpolation_order": 0, "fill_mode": "reflect"}, 1e-3),
        ({"channel_shift_range": 30, "horizontal_flip": True, "rescale": 0.1}, 1e-3),
        ({"samplewise_std_normalization": True, "preprocessing_function": np.sqrt}, 1e-4),
        (
            {"featurewise_std_normalization": True, "rescale": 3, "data_format": "channels_first"},
            1e-4,
        ),
        ({"zca_whitening": True, "rescale": 1 / 255}, 1e-3),
        ({"brightness_range": (0.5, 1.5)}, 2.5),  # tf-keras rounds down twice.
    ],
)
def test_a_seed_gives_the_same_batches(options, tolerance):
    def batches(package):
        x = X.transpose(0, 3, 1, 2) if "data_format" in options else X
        generator = package.preprocessing.image.ImageDataGenerator(**options)
        generator.fit(x)
        flow = generator.flow((x, X[:, 0]), np.arange(12), 5, sample_weight=np.ones(12), seed=4)
        return [next(flow) for _ in range(4)] + [flow[1]]

    assert_same(batches(kerasish), batches(keras2), tolerance)


def test_affine_transforms():
    arguments = X[0], 10, 1.5, -2, 20, 0.5, 0.8, 0, 1, 2
    assert_same(
        *(k.preprocessing.image.apply_affine_transform(*arguments) for k in (kerasish, keras2))
    )


@pytest.mark.parametrize("class_mode", ["categorical", "binary", "sparse", "input", None])
def test_files(folder, class_mode):
    def batches(package):
        generator = package.preprocessing.image.ImageDataGenerator(validation_split=0.3)
        options = {"target_size": (4, 5), "class_mode": class_mode, "seed": 2, "subset": "training"}
        flow = generator.flow_from_directory(folder, **options)
        frame = pd.DataFrame({"filename": flow.filenames, "class": flow.classes.astype(str)})
        return (
            flow.classes,
            next(flow),
            next(generator.flow_from_dataframe(frame, folder, **options)),
        )

    assert_same(batches(kerasish), batches(keras2))
