"""Indexing and broadcasting against NumPy, on seeded random cases."""

import operator
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerasish import GradientTape, ops
from kerasish.core import convert
from kerasish.core.errors import InvalidValue
from kerasish.core.settings import settings
from tests.support.checking import run_compiled


@pytest.fixture(autouse=True)
def on_the_reference_executor(monkeypatch):
    monkeypatch.setattr(settings, "executor", "reference")


def random_shape(rng):
    return tuple(rng.choice(5, rng.integers(5), p=[0.06, 0.2, 0.24, 0.25, 0.25]).tolist())


def random_slice(rng):
    start, stop = (None if rng.random() < 0.4 else int(rng.integers(-6, 7)) for _ in range(2))
    return slice(start, stop, rng.choice([None, None, 1, 2, 3, -1, -2]))


def random_key(rng, shape, masks=True):
    key, axis, has_dots = [], 0, False
    while axis < len(shape) and (has_dots or rng.random() < 0.9):
        size, kind, used = shape[axis], rng.integers(7), 1
        if kind == 0:
            item, used = None, 0
        elif kind == 1 and not has_dots:
            item, used, has_dots = ..., rng.integers(len(shape) - axis + 1), True
        elif kind == 2 and size:
            item = int(rng.integers(-size, size))
        elif kind == 3 and size:
            item = rng.integers(-size, size, [(), (2,), (3, 1), (0,), (1, 2)][rng.integers(5)])
            item = item.tolist() if rng.random() < 0.3 else np.asarray(item)
        elif kind == 4 and masks:
            used = rng.integers(1, 3)
            item = rng.random(shape[axis : axis + used]) < 0.6
        else:
            item = random_slice(rng)
        key.append(item)
        axis += used
    return tuple(key)


def legal_cases(seed, masks=True):
    """Arrays whose elements are their own flat positions, with keys that NumPy accepts."""
    rng = np.random.default_rng(seed)
    for _ in range(250):
        shape = random_shape(rng)
        x = np.arange(np.prod(shape), dtype=float).reshape(shape)
        key = random_key(rng, shape, masks)
        try:
            x[key]
        except IndexError:  # The arrays in the key do not broadcast.
            continue
        yield x, key


def with_gradient(x, key):
    with GradientTape() as tape:
        tape.watch(x)
        out = x[key]
    return out, tape.gradient(out, x)


@pytest.mark.parametrize("seed", range(6))
def test_indexing_and_its_gradient(seed):
    for x, key in legal_cases(seed):
        out, grad = with_gradient(convert(x), key)
        assert_array_equal(np.asarray(out), np.asarray(x[key]), str((x.shape, key)), strict=True)
        uses = np.bincount(np.ravel(x[key]).astype(int), minlength=x.size)
        assert_array_equal(grad, uses.reshape(x.shape))


@pytest.mark.parametrize("seed", range(3))
def test_indexing_a_symbolic_axis(seed):
    for x, key in legal_cases(seed, masks=False):
        found = run_compiled(lambda x, key=key: with_gradient(x, key), x, symbolic_batch=True)
        for ours, eager in zip(found, with_gradient(convert(x), key), strict=True):
            assert_array_equal(ours, np.asarray(eager), str((x.shape, key)), strict=True)


@pytest.mark.parametrize(
    "key",
    [
        lambda n: slice(-n, None),
        lambda n: slice(None, n - 4),
        lambda n: slice(n // 2, n + 1),
        lambda n: slice(-n, 1 - 2 * n, -1),
        lambda n: n - 3,
        lambda n: n * np.int64(2) % 5,
    ],
)
def test_symbolic_bounds_count_from_the_end_when_negative(key):
    x = np.arange(7.0)
    for n in range(6):
        (found,) = run_compiled(
            lambda x, y: x[key(ops.shape(y)[0])], x, np.zeros(n), symbolic_batch=True
        )
        assert_array_equal(found, x[key(n)], strict=True)


def test_the_ends_of_a_symbolic_axis_broadcast():
    x = np.array([1.0, 2, 6])
    (found,) = run_compiled(lambda x: ops.mean(x[:1] - x + x[-1:]), x, symbolic_batch=True)
    assert found == 4


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (2, IndexError),
        ((0, -4), IndexError),
        ((0, 0, 0), IndexError),
        ((..., ...), IndexError),
        (np.ones(3, bool), IndexError),
        ([0, 2], InvalidValue),
        (np.uint8([255]), InvalidValue),
        (np.int64([2**32]), InvalidValue),
        (0.5, TypeError),
        (slice(None, None, 0), ValueError),
    ],
)
def test_bad_indices_raise(key, error):
    with pytest.raises(error):
        ops.ones((2, 3))[key]


@pytest.mark.parametrize("combine", [operator.add, operator.mul, operator.truediv, operator.lt])
def test_broadcasting(combine):
    rng = np.random.default_rng(0)
    for _ in range(200):
        x, y = (np.asarray(rng.uniform(1, 2, random_shape(rng))) for _ in range(2))
        try:
            expected = np.asarray(combine(x, y))
        except ValueError:
            for run in partial(combine, convert(x), y), partial(run_compiled, combine, x, y):
                with pytest.raises(ValueError, match="cannot be broadcast"):
                    run()
            continue
        first, second = convert(x), convert(y)
        with GradientTape() as tape:
            tape.watch([first, second])
            out = combine(first, second)
        for found in out, combine(x, second), run_compiled(combine, x, y)[0]:
            assert_array_equal(np.asarray(found), expected, strict=True)
        if combine is operator.mul:  # Each factor times its gradient gives the total back.
            for factor, grad in zip((x, y), tape.gradient(out, [first, second]), strict=True):
                assert grad.shape == factor.shape
                assert_allclose(np.sum(factor * grad.numpy()), expected.sum())
