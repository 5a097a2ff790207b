"""70,000 handwritten digits of 28 x 28 pixels."""

from kerasish.datasets.archives import fetch, read_arrays
from kerasish.datasets.tables import Pair


def load_data(path: str = "mnist.npz") -> tuple[Pair, Pair]:
    """`(x_train, y_train), (x_test, y_test)`: 60,000 and 10,000 uint8 images, and digits."""
    names = "x_train", "y_train", "x_test", "y_test"
    x_train, y_train, x_test, y_test = read_arrays(fetch("mnist.npz", path), *names)
    return (x_train, y_train), (x_test, y_test)
