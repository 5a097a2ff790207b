"""`utils`, `config`, `backend` and the shipped data."""

import random

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import backend, config, utils


@pytest.mark.parametrize(
    "arguments", [([0, 2, 1],), ([[1], [0]], 4), (1, 3), (np.array([[0.0, 1], [2, 1]]),), ([True],)]
)
def test_to_categorical(arguments):
    expected = keras.utils.to_categorical(*arguments)
    assert_array_equal(utils.to_categorical(*arguments), expected, strict=True)
    tensor = kerasish.ops.convert_to_tensor(arguments[0])
    assert_array_equal(utils.to_categorical(tensor, *arguments[1:]).numpy(), expected)


@pytest.mark.parametrize("label", [3, -1, 0.5])
def test_to_categorical_refuses_what_is_no_class(label):
    with pytest.raises(ValueError, match=rf"class {label} \(row 1\).*0 to 2"):
        utils.to_categorical([0, label], 3)


@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"order": 1}])
def test_normalize(options):
    x = np.array([[3, -4, 0], [0, 0, 0], [1, 2, 0]], "float32")
    expected = keras.utils.normalize(x, **options)
    assert_allclose(utils.normalize(x, **options), expected, 1e-6, strict=True)
    assert_allclose(utils.normalize(kerasish.ops.convert_to_tensor(x), **options), expected, 1e-6)


def test_one_seed_repeats_everything():
    def draws(seed):
        utils.set_random_seed(seed)
        kernel = kerasish.initializers.GlorotUniform()((1, 1))
        return random.random(), np.random.rand(), float(kerasish.random.normal(())), kernel.item()

    assert draws(1) == draws(1)
    assert all(a != b for a, b in zip(draws(1), draws(2), strict=True))


def test_clear_session_starts_names_again():
    kerasish.layers.Dense(1)
    utils.clear_session(free_memory=False)
    assert (kerasish.layers.Dense(1).name, backend.get_uid("a")) == ("dense", 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("floatx", "float64"),
        ("epsilon", 1e-3),
        ("image_data_format", "channels_first"),
        ("executor", "reference"),
    ],
)
def test_settings(name, value):
    change, before = getattr(config, f"set_{name}"), getattr(config, name)()
    with pytest.raises(ValueError, match="-1"):
        change(-1)
    try:
        change(value)
        assert getattr(backend, name)() == value
    finally:
        change(before)


@pytest.mark.parametrize(
    "types", [("int32", "float16"), (int, "int8"), (float, "int8"), ("bool", int), (int, float), ()]
)
def test_result_type(types):
    assert backend.result_type(*types) == keras.backend.result_type(*types)


def test_is_keras_tensor():
    assert backend.is_keras_tensor(kerasish.Input((2,)))
    assert not backend.is_keras_tensor(kerasish.ops.ones(2))


def test_iris():
    (x_train, y_train), (x_test, y_test) = kerasish.datasets.iris.load_data()
    assert (np.bincount(y_train).tolist(), np.bincount(y_test).tolist()) == ([40] * 3, [10] * 3)
    assert_allclose(np.vstack([x_train, x_test]).mean(0), [5.84, 3.06, 3.76, 1.20], atol=0.005)
    assert x_train[y_train == 0, 2].max() < 2 < x_train[y_train > 0, 2].min()


def test_digits():
    (x_train, y_train), (x_test, y_test) = kerasish.datasets.digits.load_data()
    assert (len(x_train) + len(x_test), x_test.shape[1:], x_train.max()) == (1797, (8, 8), 16)
    assert set(y_train) == set(y_test) == set(range(10))
