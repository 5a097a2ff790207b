"""A view that has too many readers, or lies too deep, gets a buffer like any other node."""

import numpy as np
import pytest

from kerasish import ops
from kerasish.core import convert
from tests.executors.running import run_native

X = np.random.default_rng(0).normal(size=(6, 60)).astype("float32")


def many_readers(x):
    view = ops.transpose(ops.relu(x))
    return [sum(view[row] * row for row in range(60))]


def many_readers_of_a_sum(x):
    view = ops.transpose(x @ ops.tanh(x.T @ x))
    return [sum(view[row] * row for row in range(60))]


def deep(x):
    for _ in range(40):
        x = ops.flip(ops.flip(x, 0) + 1, 1)
    return [x]


@pytest.mark.parametrize("function", [many_readers, many_readers_of_a_sum, deep])
def test_a_stored_view(function):
    for found, expected in zip(run_native(function, X), function(convert(X)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)
