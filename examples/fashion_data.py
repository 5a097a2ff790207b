"""Reads Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research) for the examples."""

import gzip

import numpy as np


def load(folder, part):
    """The 28x28 bytes of each image of "train" or "t10k", and the labels."""
    # The offsets skip the IDX headers.
    with gzip.open(folder / f"{part}-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28)
    with gzip.open(folder / f"{part}-labels-idx1-ubyte.gz") as file:
        return images, np.frombuffer(file.read(), np.uint8, offset=8)
