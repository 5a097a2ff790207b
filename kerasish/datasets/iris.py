"""Fisher's 150 irises, 50 of each of three species."""

from kerasish.datasets.tables import Pair, load_table

FEATURES = ("sepal length", "sepal width", "petal length", "petal width")
CLASSES = ("setosa", "versicolor", "virginica")


def load_data(test_split: float = 0.2, seed: int = 113) -> tuple[Pair, Pair]:
    """`(x_train, y_train), (x_test, y_test)`: `FEATURES` in cm, and indices into `CLASSES`."""
    return load_table("iris.csv", "float32", test_split, seed)
