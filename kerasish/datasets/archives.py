"""Fetches the files of Keras's data sets, and reads them without running code from them."""

import json
import os
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from kerasish.core.settings import settings
from kerasish.utils.downloads import get_file

ORIGIN = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
CHECKSUMS = {
    "mnist.npz": "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1",
    "train-labels-idx1-ubyte.gz": (
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
    ),
    "train-images-idx3-ubyte.gz": (
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
    ),
    "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
    "cifar-10-python.tar.gz": "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
    "cifar-100-python.tar.gz": "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7",
    "imdb.npz": "69664113be75683a8fe16e3ed0ab59fda8886cb3cd7ada244f7d9544e4676b9f",
    "imdb_word_index.json": "bfafd718b763782e994055a2d397834f",
    "reuters.npz": "d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916",
    "reuters_word_index.json": "4d44cc38712099c9e383dc6e5f11a921",
    "california_housing.npz": "1a2e3a52e0398de6463aebe6f4a8da34fb21fbb6b934cf88c3425e766f2a1a6f",
    "boston_housing.npz": "f553886a1f8d56431e820c5b82552d9d95cfcb96d1e678153f8839538947dff5",
}
# All that a pickle of arrays, lists and numbers names, in any version of NumPy.
_ARRAY_PARTS = {
    "_reconstruct": np.empty(0).__reduce__()[0],
    "scalar": np.int64().__reduce__()[0],
    "ndarray": np.ndarray,
    "dtype": np.dtype,
}


def fetch(name: str, path: Any, folder: str = "datasets", extract: bool = False) -> Path:
    """The public file `name`, which is cached at `path` within `folder` of the cache."""
    parent, fname = os.path.split(path)
    return Path(
        get_file(
            fname,
            ORIGIN + name,
            file_hash=CHECKSUMS[name],
            cache_subdir=os.path.join(folder, parent),
            extract=extract,
        )
    )


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "numpy" or name not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(
                f"A data set's file asks to run `{module}.{name}`, but may hold only arrays. "
                "Delete it from the cache, so that it is fetched again."
            )
        return _ARRAY_PARTS[name]


def read_arrays(path: Path, *names: str) -> list[np.ndarray]:
    """These members of an `.npz` file, which may be arrays of lists."""
    arrays = []
    with zipfile.ZipFile(path) as archive:
        for name in names:
            with archive.open(f"{name}.npy") as file:
                np.lib.format.read_magic(file)
                if np.lib.format.read_array_header_1_0(file)[2].hasobject:
                    arrays.append(_DataUnpickler(file).load())
                else:
                    file.seek(0)
                    arrays.append(np.lib.format.read_array(file))
    return arrays


def read_cifar(paths: list[Path], labels: str, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """The images of these pickled batches, in the configured layout, and a column of labels."""
    batches = []
    for path in paths:
        with open(path, "rb") as file:
            batches.append(_DataUnpickler(file, encoding="bytes").load())
    x, y = (np.concatenate([batch[key.encode()] for batch in batches]) for key in ("data", labels))
    x = x.reshape(-1, 3, 32, 32)
    if settings.image_data_format == "channels_last":
        x = np.ascontiguousarray(x.transpose(0, 2, 3, 1))
    return x, y.astype(dtype)[:, None]


def read_word_index(name: str, path: Any) -> dict[str, int]:
    """The rank of each word, from 1 for the most frequent."""
    return json.loads(fetch(name, path).read_bytes())
