"""60,000 colour pictures in ten classes, of 32 x 32 pixels."""

from kerasish.datasets.archives import fetch, read_cifar
from kerasish.datasets.tables import Pair


def load_data() -> tuple[Pair, Pair]:
    """`(x_train, y_train), (x_test, y_test)`: uint8 images, and columns of classes."""
    unpacked = fetch("cifar-10-python.tar.gz", "cifar-10-batches-py-target", extract=True)
    folder = unpacked / "cifar-10-batches-py"
    return (
        read_cifar([folder / f"data_batch_{number}" for number in range(1, 6)], "labels", "uint8"),
        read_cifar([folder / "test_batch"], "labels", "uint8"),
    )
