"""The applications take Keras's weights, from a path or from its public files."""

import hashlib
import importlib
import json

import h5py
import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import applications
from kerasish.applications import files, imagenet_utils
from tests.applications import comparing
from tests.support.parity import assert_same_signature, public_names

MODULES = "vgg16 vgg19 resnet resnet50 resnet_v2 mobilenet_v2 efficientnet xception inception_v3"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("VGG19", {"input_shape": (32, 32, 3), "include_top": False, "pooling": "max"}),
        ("ResNet50", {"input_shape": (32, 32, 3), "include_top": False, "pooling": "avg"}),
        ("ResNet50V2", {"input_shape": (32, 32, 1), "include_top": False}),
        ("MobileNetV2", {"input_shape": (33, 36, 3), "alpha": 0.35, "classes": 5}),
        ("EfficientNetB0", {"input_shape": (33, 36, 3), "include_top": False}),
        ("Xception", {"input_shape": (71, 71, 3), "include_top": False, "pooling": "avg"}),
        ("InceptionV3", {"input_shape": (75, 75, 3), "include_top": False}),
    ],
)
def test_keras_weights_give_keras_outputs(name, arguments, tmp_path):
    comparing.compare(name, tmp_path, **arguments)


@pytest.mark.parametrize("name", [*MODULES.split(), "imagenet_utils"])
def test_a_module_is_like_keras_s(name):
    ours, theirs = (
        importlib.import_module(f"kerasish.applications.{name}"),
        getattr(keras.applications, name),
    )
    for function in public_names(theirs):
        assert_same_signature(getattr(ours, function), getattr(theirs, function))
    x = np.random.default_rng(0).integers(0, 256, (2, 3, 4, 3), "uint8")
    for given, layout in (x, None), (x[0] * 1.0, "channels_first"):
        before, expected = given.copy(), theirs.preprocess_input(given.copy(), layout)
        assert_allclose(ours.preprocess_input(given, layout), expected, atol=1e-4, strict=True)
        assert_array_equal(given, before)
    model = kerasish.Model(start := kerasish.Input((3, 4, 3)), ours.preprocess_input(start))
    assert_allclose(model(x), theirs.preprocess_input(x), atol=1e-4)


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A folder that stands for the public host, beside an empty cache."""
    monkeypatch.setattr(files, "HOST", f"{tmp_path.as_uri()}/")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "cache"))
    return tmp_path


def test_public_weights_come_through_the_cache(host):
    name = "mobilenet_v2_weights_tf_dim_ordering_tf_kernels_0.35_96_no_top.h5"
    (folder := host / "tensorflow/keras-applications/mobilenet_v2").mkdir(parents=True)
    reference = comparing.theirs("MobileNetV2", alpha=0.35, include_top=False)
    comparing.save_as_published(reference, folder / name)
    start = kerasish.Input((96, 96, 3))
    scaled = kerasish.layers.Rescaling(2)(start)
    model = applications.MobileNetV2(alpha=0.35, include_top=False, input_tensor=scaled)
    assert model.input is start and (host / "cache" / "models" / name).exists()
    assert all(map(np.array_equal, model.get_weights(), reference.get_weights()))


def test_efficientnet_weights_mean_the_same_with_and_without_the_extra_layer(tmp_path, monkeypatch):
    def stem(weights):
        """The network as far as its first convolution, so that the files are small."""
        x = kerasish.Input((32, 32, 3))
        full = applications.efficientnet._body(1.0, 0.1, x, weights == "imagenet")
        return kerasish.Model(x, kerasish.Model(x, full).get_layer("stem_conv").output)

    def nested(base):
        return kerasish.Sequential([kerasish.Input((32, 32, 3)), base])

    x = np.random.default_rng(0).uniform(0, 255, (1, 32, 32, 3))
    trained, plain = stem("imagenet"), stem(None)
    weights = [imagenet_utils.MEAN, imagenet_utils.DEVIATION, *trained.get_weights()[2:]]
    trained.set_weights(weights)
    expected = trained(x)
    for name, wrap in ("a.weights.h5", nested), ("a.keras", nested), ("a.h5", lambda m: m):
        for source, target in (trained, plain), (plain, stem("imagenet")):
            (wrap(source).save_weights if "weights" in name else wrap(source).save)(tmp_path / name)
            wrap(target).load_weights(tmp_path / name)
            assert_allclose(target(x), expected, atol=1e-4)
    nested(trained).save(path := tmp_path / "old.h5")
    with h5py.File(path, "a") as file:  # What is left is all that Keras writes.
        del file["layers"], file["vars"], file.attrs["kerasish"]
    with pytest.warns(UserWarning, match='weights="imagenet"'):
        nested(plain).load_weights(path)
    # The public files lack the layer that they need, unlike a model that was trained without it.
    plain.save(path)
    plain.load_weights(path)
    assert_allclose(plain.get_weights()[1], imagenet_utils.DEVIATION)
    checksum = hashlib.md5(path.read_bytes()).hexdigest()
    monkeypatch.setitem(files.efficientnet.HASHES, "efficientnetb0", (checksum, ""))
    for model in plain, trained:
        model.load_weights(path)
        assert_allclose(model(x), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("EfficientNetB0", "keras-applications/efficientnetb0_notop.h5"),
        ("ResNet50V2", "resnet/resnet50v2_weights_tf_dim_ordering_tf_kernels_notop.h5"),
    ],
)
def test_a_missing_file_is_named(host, name, address):
    with pytest.raises(OSError, match=f"{address}.*save it as"):
        getattr(applications, name)(include_top=False)


def test_predictions_are_named(host, monkeypatch):
    text = json.dumps({n: [f"n{n}", f"thing {n}"] for n in range(1000)}).encode()
    (folder := host / "download.tensorflow.org/data").mkdir(parents=True)
    (folder / "imagenet_class_index.json").write_bytes(text)
    monkeypatch.setattr(files, "CLASS_INDEX_HASH", hashlib.md5(text).hexdigest())
    found = imagenet_utils.decode_predictions(np.roll(np.arange(1000), 8)[None], top=2)
    assert found == [[("n7", "thing 7", 999), ("n6", "thing 6", 998)]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"classes": 10}, "1000 classes"),
        ({"input_shape": (64, 64, 3)}, "include_top=False"),
        ({"input_shape": (64, 64, 1), "include_top": False}, "3 channels"),
        ({"input_shape": (28, 28, 3), "include_top": False}, r"at least \(32, 32, 3\)"),
        ({"weights": "ImageNet"}, "the path of a file"),
    ],
)
def test_wrong_arguments_are_named(host, arguments, message):
    with pytest.raises(ValueError, match=message):
        applications.VGG16(**arguments)


def test_the_other_applications_say_that_they_are_left_out():
    for name in set(public_names(keras.applications)) - set(dir(applications)):
        with pytest.raises(NotImplementedError, match="left out"):
            getattr(applications, name)
    with pytest.raises(ImportError, match="left out"):
        from kerasish.applications.densenet import DenseNet121  # noqa: F401
