"""Eager ops on large tensors wait and are fused, which must never show."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish import ops
from kerasish.core import GradientTape, Spec, Variable, convert, deferred, tensor
from kerasish.core.dtypes import FLOAT32
from kerasish.core.graph import evaluate, inline
from kerasish.core.primitives import random_bits
from kerasish.core.tracing import trace
from tests.executors.fuzzing import HarshProgram

X = np.random.default_rng(0).normal(size=(300, 256)).astype("float32")


def set_threshold(monkeypatch, size):
    for module in tensor, deferred, random_bits:
        monkeypatch.setattr(module, "LARGE", size)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_give_numpys_values(seed, monkeypatch):
    program = HarshProgram(seed)
    graph, variables = program.trace()
    arrays = [*program.arguments, *[variable.concrete() for variable in variables]]
    expected = evaluate(graph, arrays)
    set_threshold(monkeypatch, 4)
    for _ in range(2):  # The second run is the first that is compiled whole.
        found = inline(graph, list(map(tensor.Tensor, arrays)))
        for ours, theirs in zip(found, expected, strict=False):
            assert_allclose(ours.concrete(), theirs, 2e-5, 1e-7, strict=True)


def test_a_chain_waits_and_gives_the_same_bits_each_time():
    def chain():
        return ops.tanh(convert(X) * 3 + 1) / 7, (convert(X) * 3 + 1) / 7

    assert all(y.recipe for y in chain())
    first = [np.array(y) for y in chain()]
    assert_allclose(first, [np.tanh(X * 3 + 1) / 7, (X * 3 + 1) / 7], atol=1e-7)
    for _ in range(2):
        assert_array_equal(chain(), first)


def test_it_sees_the_values_of_when_it_was_written():
    array, variable = X.copy(), Variable(X)
    y = convert(array) + variable
    array[:] = 0
    variable.assign(array)
    assert_array_equal(y, 2 * X)


def test_errors_do_not_wait():
    with pytest.raises(ValueError, match="broadcast"):
        convert(X) * 2 + np.ones(3, "float32")
    with pytest.raises(ValueError, match="division by zero"):
        ops.cast(X, "int32") // ops.cast(X * 0, "int32")


def test_copies_pickles_and_threads_get_the_values():
    for clone in copy.copy, copy.deepcopy, lambda y: pickle.loads(pickle.dumps(y)):
        assert_array_equal(clone(convert(X) + 1) * 2, (X + 1) * 2)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            for found in pool.map(np.array, [convert(X) + 1] * 4):
                assert_array_equal(found, X + 1)


def test_a_long_sum_holds_few_of_its_terms():
    total = convert(X) + convert(X) + 0
    tracemalloc.start()
    for _ in range(200):
        total = total + convert(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * X.nbytes
    assert_allclose(total, 202 * X, rtol=1e-4)


def test_a_step_has_the_gradients_of_plain_numpy(monkeypatch):
    def gradients():
        keras.utils.set_random_seed(0)
        layers = keras.layers
        stack = [layers.Dense(256, "gelu"), layers.LayerNormalization(), layers.Dropout(0.2)]
        model = keras.Sequential([*stack, layers.BatchNormalization(), layers.Softmax()])
        with GradientTape() as tape:
            loss = ops.sum(model(X, training=True) * X)
        return tape.gradient(loss, model.trainable_weights)

    found = gradients()
    set_threshold(monkeypatch, 10**9)
    for ours, theirs in zip(found, gradients(), strict=True):
        assert_allclose(ours, theirs, atol=1e-4)


def test_large_constants_are_the_same_in_each_trace():
    def function(x):
        half = ops.broadcast_to(ops.ones((256, 256, 1)) / 2, (256, 256, 3))
        return [x * ops.transpose(half, (1, 0, 2))]

    first, second = (trace(function, [Spec((), FLOAT32)])[0] for _ in range(2))
    assert first.fingerprint() == second.fingerprint()
