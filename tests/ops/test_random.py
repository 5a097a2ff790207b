"""Random values by their statistics, and seeds by what they repeat."""

import random as python_random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from kerasish import GradientTape, ops, random
from kerasish.core import Symbolic
from tests.support.checking import run_compiled

COUNT = 100_001
DRAWS = {
    "uniform": lambda x, seed: random.uniform(ops.shape(x), -1, 3, seed=seed),
    "normal": lambda x, seed: random.normal(ops.shape(x), 1, 2, seed=seed),
    "truncated_normal": lambda x, seed: random.truncated_normal(ops.shape(x), seed=seed),
    "randint": lambda x, seed: random.randint(ops.shape(x), -5, 1000, seed=seed),
    "categorical": lambda x, seed: random.categorical(x * 0, 9, seed=seed),
    "shuffle": lambda x, seed: random.shuffle(x, seed=seed),
    "dropout": lambda x, seed: random.dropout(x, 0.5, seed=seed),
}
X = np.arange(1, 22, dtype="float32").reshape(7, 3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (random.uniform, stats.uniform(1, 2)),
        (random.normal, stats.norm(1, 3)),
        (random.truncated_normal, stats.truncnorm(-2, 2, 1, 3)),
    ],
)
def test_distribution(draw, law, dtype):
    values = draw((COUNT,), 1, 3, dtype, seed=0).numpy()
    assert values.dtype == dtype
    assert stats.kstest(values, law.cdf).pvalue > 0.001
    for shift in 1, COUNT // 2 + 1:
        assert abs(np.corrcoef(values, np.roll(values, shift))[0, 1]) < 0.015


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_extreme_bits_stay_in_range(dtype, monkeypatch):
    ends = ops.array([0, 2**32 - 1], "uint32")
    monkeypatch.setattr(random, "_bits", lambda shape, seed: ops.broadcast_to(ends, shape))
    assert all(100 <= x < 101 for x in random.uniform((2,), 100, 101, dtype).tolist())
    assert all(1.999 < abs(x) <= 2 for x in random.truncated_normal((2,), dtype=dtype).tolist())
    assert ops.all(ops.isfinite(random.normal((4,), dtype=dtype)))


def test_integers_are_even():
    values = random.randint((COUNT,), -2, 5, seed=0).numpy()
    assert stats.chisquare(np.bincount(values + 2, minlength=7)).pvalue > 0.001
    wide = random.randint((COUNT,), -(2**31), 2**30, seed=0).numpy()
    assert stats.kstest(wide, stats.uniform(-(2**31), 3 * 2**30).cdf).pvalue > 0.001
    assert set(random.randint((5000,), 0, 256, "uint8", seed=0).tolist()) == set(range(256))


def test_categorical_follows_the_softmax():
    logits = np.array([[0.0, 1, -np.inf, 2], [500, 500, 0, 0]])
    for row, drawn in zip(logits, random.categorical(logits, COUNT, seed=0).numpy(), strict=True):
        assert_allclose(np.bincount(drawn, minlength=4) / COUNT, special.softmax(row), 0.03, 1e-9)


def test_shuffle_makes_each_order_as_often():
    seed = random.SeedGenerator(0)
    orders = [random.shuffle([[0, 1, 2]], 1, seed).tolist()[0] for _ in range(600)]
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("rate", [0.25, ops.array(0.25)])
def test_dropout(rate):
    x = ops.ones((COUNT,))
    with GradientTape() as tape:
        tape.watch(x)
        out = random.dropout(x, rate, seed=0)
    assert_allclose(np.unique(out), [0, 4 / 3], 1e-6)
    assert abs(np.mean(out.numpy() == 0) - 0.25) < 0.005
    assert_array_equal(tape.gradient(out, x), out)


def test_dropout_options():
    out = random.dropout(ops.ones((50, 3)), 0.5, (None, 1), seed=0).numpy()
    assert {tuple(row) for row in out} == {(0, 0, 0), (2, 2, 2)}
    assert_array_equal(random.dropout(X, 0), X)
    assert_array_equal(random.dropout(X, 1), X * 0)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_compiled_code_draws_what_eager_code_does(draw, executor):
    eager, compiled = random.SeedGenerator(7), random.SeedGenerator(7)
    found = run_compiled(lambda x: [draw(x, compiled), draw(x, compiled)], X, symbolic_batch=True)
    assert_allclose(found, [draw(X, eager), draw(X, eager)], atol=3e-6)
    assert not np.array_equal(*found)
    assert compiled.state.tolist() == eager.state.tolist() == [7, 2]
    assert_array_equal(draw(X, 7), draw(X, 7))
    assert not np.array_equal(draw(X, 7), draw(X, 8))


def test_set_seed_restarts_everything_of_ours_and_touches_nothing_else(executor):
    def draws():
        random.set_seed(3)
        (compiled,) = run_compiled(lambda: random.uniform(()))
        return [float(compiled), float(random.uniform(())), *random.SeedGenerator().state.tolist()]

    before = python_random.getstate(), np.random.get_state()[1].tolist()
    assert draws() == draws()
    assert len(set(draws())) == 4
    assert before == (python_random.getstate(), np.random.get_state()[1].tolist())


def test_a_generator_looks_as_it_does_in_keras():
    generator = random.SeedGenerator(3, name="noise")
    state = generator.state
    assert (state.path, state.dtype, state.trainable) == (
        "noise/seed_generator_state",
        "uint32",
        False,
    )
    assert generator.get_config() == {"seed": 3, "name": "noise"}
    assert (generator.next().tolist(), state.tolist()) == ([3, 0], [3, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random.uniform((2,), dtype="int32"), "randint"),
        (lambda: random.randint((2,), 3, 3), "maxval=3"),
        (lambda: random.randint((2,), 0, 300, "uint8"), "maxval=300"),
        (lambda: random.dropout(X, 1.5), "rate=1.5"),
        (lambda: random.dropout(X, 0.5, (2, 3)), "broadcast"),
        (lambda: random.normal((-1, 2)), "negative"),
        (lambda: random.normal((2,), seed=0.5), "integer"),
        (lambda: random.normal((Symbolic(), 2)), "Lambda"),
        (lambda: random.categorical([[0, np.nan]], 1), "NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
