"""70,000 pictures of clothes in ten classes, of 28 x 28 pixels."""

import gzip

import numpy as np

from kerasish.datasets.archives import fetch
from kerasish.datasets.tables import Pair


def _read(name: str, header_bytes: int) -> np.ndarray:
    content = gzip.decompress(fetch(name, name, "datasets/fashion-mnist").read_bytes())
    return np.frombuffer(content, np.uint8, offset=header_bytes).copy()


def _load(part: str) -> Pair:
    labels = _read(f"{part}-labels-idx1-ubyte.gz", 8)
    return _read(f"{part}-images-idx3-ubyte.gz", 16).reshape(len(labels), 28, 28), labels


def load_data() -> tuple[Pair, Pair]:
    """`(x_train, y_train), (x_test, y_test)`: 60,000 and 10,000 uint8 images, and classes."""
    return _load("train"), _load("t10k")
