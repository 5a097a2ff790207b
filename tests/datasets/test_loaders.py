"""The loaders, on small made-up files in the real formats, against Keras on the same cache."""

import gzip
import hashlib
import io
import pickle
import sys

import keras
import numpy as np
import pytest

import kerasish
from kerasish import tree
from kerasish.datasets import archives
from tests.datasets.packing import tarred

RANDOM = np.random.default_rng(0)


def pixels(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def npz(**arrays):
    np.savez(out := io.BytesIO(), **arrays)
    return out.getvalue()


def texts(count):
    return np.fromiter((RANDOM.integers(1, 30, 1 + n % 9).tolist() for n in range(count)), object)


def batch(*keys):
    content = {b"data": pixels(2, 3072), **{key: pixels(2).tolist() for key in keys}}
    return pickle.dumps(content, 3)


CIFAR_BATCHES = ["test_batch", *(f"data_batch_{n}" for n in range(1, 6))]
FILES = {
    "mnist.npz": npz(
        x_train=pixels(3, 28, 28), y_train=pixels(3), x_test=pixels(2, 28, 28), y_test=pixels(2)
    ),
    **{
        f"{part}-{kind}-ubyte.gz": gzip.compress(pixels(size).tobytes())
        for part in ("train", "t10k")
        for kind, size in [("labels-idx1", 8 + 2), ("images-idx3", 16 + 2 * 784)]
    },
    "cifar-10-python.tar.gz": tarred(
        {f"cifar-10-batches-py/{name}": batch(b"labels") for name in CIFAR_BATCHES}
    ),
    "cifar-100-python.tar.gz": tarred(
        {
            f"cifar-100-python/{x}": batch(b"fine_labels", b"coarse_labels")
            for x in ("train", "test")
        }
    ),
    "imdb.npz": npz(x_train=texts(20), y_train=np.arange(20), x_test=texts(9), y_test=np.arange(9)),
    "reuters.npz": npz(x=texts(40), y=np.arange(40)),
    "imdb_word_index.json": '{"the": 1, "café": 2}'.encode(),
    "reuters_word_index.json": b'{"of": 1}',
    "california_housing.npz": npz(x=RANDOM.random((700, 8), np.float32), y=RANDOM.random(700)),
    "boston_housing.npz": npz(x=RANDOM.random((21, 13)), y=RANDOM.random(21)),
}
TEXT_OPTIONS = [
    {},
    {"num_words": 20, "skip_top": 6, "seed": 1},
    {"maxlen": 7, "index_from": 5, "start_char": 4},
    {"num_words": 25, "oov_char": None, "start_char": None, "path": "other.npz"},
]
CALLS = [
    ("mnist.load_data", {}),
    ("fashion_mnist.load_data", {}),
    ("cifar100.load_data", {}),
    ("cifar100.load_data", {"label_mode": "coarse"}),
    *[(f"{name}.load_data", options) for name in ("imdb", "reuters") for options in TEXT_OPTIONS],
    ("reuters.load_data", {"test_split": 0.35}),
    ("imdb.get_word_index", {}),
    ("reuters.get_word_index", {}),
    ("reuters.get_label_names", {}),
    ("california_housing.load_data", {}),
    ("california_housing.load_data", {"version": "small", "test_split": 0.1, "seed": 2}),
    ("boston_housing.load_data", {}),
]
PUBLIC_ORIGIN, PUBLIC_CHECKSUMS = archives.ORIGIN, dict(archives.CHECKSUMS)


@pytest.fixture(autouse=True)
def serve(server, monkeypatch):
    def serve(name, content):
        server.files[name] = content
        monkeypatch.setitem(archives.CHECKSUMS, name, hashlib.sha256(content).hexdigest())

    monkeypatch.setattr(archives, "ORIGIN", server.url)
    for name, content in FILES.items():
        serve(name, content)
    return serve


@pytest.mark.parametrize(("name", "options"), CALLS)
def test_loaders_agree_with_keras(name, options, server, tmp_path, monkeypatch):
    def from_our_cache(fname, origin, file_hash, **others):
        file = origin.removeprefix(PUBLIC_ORIGIN)
        assert file_hash == PUBLIC_CHECKSUMS[file]
        return keras.utils.get_file(fname, server.url + file, cache_dir=str(tmp_path), **others)

    module, function = name.split(".")
    ours, theirs = (getattr(getattr(x.datasets, module), function) for x in (kerasish, keras))
    monkeypatch.setattr(sys.modules[theirs.__module__], "get_file", from_our_cache)
    found = ours(**options)
    server.files.clear()
    for a, b in zip(tree.flatten(found), tree.flatten(theirs(**options)), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def test_cifar10_joins_its_batches_in_either_layout(tmp_path, monkeypatch):
    (x, y), (x_test, _) = kerasish.datasets.cifar10.load_data()
    folder = tmp_path / "datasets/cifar-10-batches-py-target/cifar-10-batches-py"
    last = pickle.loads((folder / "data_batch_5").read_bytes())
    assert (x.shape, x_test.shape, y.dtype) == ((10, 32, 32, 3), (2, 32, 32, 3), np.uint8)
    assert y[-2:, 0].tolist() == last[b"labels"]
    assert x[-1, 0, 1].tolist() == last[b"data"][1, 1::1024].tolist()
    monkeypatch.setattr(archives.settings, "image_data_format", "channels_first")
    assert kerasish.datasets.cifar10.load_data()[0][0].shape == (10, 3, 32, 32)


def test_offline_the_error_names_the_place_where_a_copy_then_works(server, tmp_path):
    content = server.files.pop("cifar-10-python.tar.gz")
    with pytest.raises(OSError, match=r"cifar-10-python\.tar\.gz") as error:
        kerasish.datasets.cifar10.load_data()
    with open(str(error.value).partition("save it as ")[2], "wb") as file:
        file.write(content)
    assert len(kerasish.datasets.cifar10.load_data()[0][0]) == 10


class Prints:
    def __reduce__(self):
        return print, ("ran",)


def test_no_code_in_a_file_runs(serve, capsys):
    serve("reuters.npz", npz(x=np.array([Prints()]), y=np.arange(1)))
    with pytest.raises(pickle.UnpicklingError, match="print"):
        kerasish.datasets.reuters.load_data()
    assert "ran\n" not in capsys.readouterr().out
