"""1,797 handwritten digits of 8 x 8 pixels."""

from kerasish.datasets.tables import Pair, load_table


def load_data(test_split: float = 0.2, seed: int = 113) -> tuple[Pair, Pair]:
    """`(x_train, y_train), (x_test, y_test)`: uint8 images with values 0 to 16, and digits."""
    (x_train, y_train), (x_test, y_test) = load_table("digits.csv", "uint8", test_split, seed)
    return (x_train.reshape(-1, 8, 8), y_train), (x_test.reshape(-1, 8, 8), y_test)
