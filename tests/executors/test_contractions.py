"""Contractions and sums that are large enough to be tiled, packed and shared."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish import ops
from kerasish.core import Variable
from kerasish.core.primitives.contraction import Contract
from tests.executors.running import TARGETS, assert_same_bits, run_native


@pytest.mark.parametrize("name", ["64x32", "32x16", "16x32"])
@pytest.mark.parametrize(("m", "k", "n"), [(131, 1031, 203), (5, 2500, 77), (263, 19, 1)])
def test_ragged_products_in_every_transposition(m, k, n, name):
    rng = np.random.default_rng(0)
    # Small whole numbers, whose sums are exact in any order.
    a, b = (rng.integers(-3, 4, dims).astype("float32") for dims in ((m, k), (k, n)))
    weight = Variable(b)

    def products(a, a_t, b, b_t):
        rights = ("kn", b), ("nk", b_t), ("kn", weight.value)
        return [
            Contract(lhs, rhs, out)(x, y)
            for lhs, x in (("mk", a), ("km", a_t))
            for rhs, y in rights
            for out in ("mn", "nm")
        ]

    target = replace(TARGETS[name], threads=2)
    for number, found in enumerate(run_native(products, a, a.T, b, b.T, target=target)):
        assert_array_equal(found.T if number % 2 else found, a @ b, strict=True)


def test_threads_change_no_bit_of_a_rounded_result(target):
    rng = np.random.default_rng(1)
    a, b = (rng.normal(size=dims).astype("float32") for dims in ((300, 1100), (1100, 70)))

    def compute(a, b):
        return [a @ b, ops.sum(a), ops.sum(a, 0), ops.sum(a, 1)]

    alone, *shared = (
        run_native(compute, a, b, target=replace(target, threads=n)) for n in (1, 2, 3)
    )
    for results in shared:
        for found, expected in zip(results, alone, strict=True):
            assert_same_bits(found, expected)


@pytest.mark.parametrize(
    ("dims", "axis"), [((3_000_001,), 0), ((1_000_001, 3), 0), ((2, 999_999), 1)]
)
def test_long_sums_stay_accurate(dims, axis):
    x = np.random.default_rng(0).uniform(0.09, 0.11, dims).astype("float32")
    (found,) = run_native(lambda t: [ops.sum(t, axis)], x)
    assert_allclose(found, x.sum(axis, "float64"), 3e-6)


@pytest.mark.parametrize(("m", "k", "n"), [(1, 4, 3), (32, 784, 10), (70, 1500, 130), (9, 33, 1)])
def test_eager_and_compiled_products_have_the_same_bits(m, k, n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(m, k)).astype("float32")
    dense = keras.layers.Dense(n, "relu", bias_initializer="random_normal")
    model = keras.Sequential([keras.Input((k,)), dense])
    assert_same_bits(model.predict(x, m, verbose=0), model(x).numpy())
    kernel = dense.kernel.numpy()
    assert_same_bits(run_native(lambda a, b: [a @ b], x, kernel)[0], ops.matmul(x, kernel).numpy())
