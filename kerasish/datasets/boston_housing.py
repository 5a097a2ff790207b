"""506 districts of Boston in the 1970s: 13 features, and the median house price in $1,000.

One feature is a function of the share of Black residents. Prefer `california_housing`.
"""

from kerasish.datasets.archives import fetch, read_arrays
from kerasish.datasets.tables import Pair, split


def load_data(
    path: str = "boston_housing.npz", test_split: float = 0.2, seed: int | None = 113
) -> tuple[Pair, Pair]:
    """`(x_train, y_train), (x_test, y_test)`, shuffled by `seed`."""
    x, y = read_arrays(fetch("boston_housing.npz", path), "x", "y")
    return split(x, y, test_split, seed)
