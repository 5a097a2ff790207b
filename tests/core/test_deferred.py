"""Eager ops on large tensors wait and are fused, which must never show."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish import ops, tf
from kerasish.core import GradientTape, Spec, Variable, convert, deferred, tensor
from kerasish.core.dtypes import FLOAT32, as_dtype
from kerasish.core.graph import evaluate, inline
from kerasish.core.primitives import random_bits
from kerasish.core.tracing import trace
from kerasish.jit import eager
from tests.executors.fuzzing import HarshProgram

X = np.random.default_rng(0).normal(size=(300, 256)).astype("float32")


@pytest.fixture(autouse=True)
def fresh_budget(monkeypatch):
    monkeypatch.setattr(deferred, "budget", deferred._Budget())


def set_threshold(monkeypatch, size):
    for module in tensor, deferred, random_bits:
        monkeypatch.setattr(module, "LARGE", size)
    deferred.budget.ALWAYS_WORTH = size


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


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_denormals_and_signed_zeros_are_the_same_from_the_first_call(dtype):
    tiny = {"float16": 1e-6, "float64": 1e-310}.get(dtype, 1e-39)
    arrays = [np.full(70_001, x, as_dtype(dtype).numpy) for x in (tiny, tiny**0.5, -0.0)]
    small, root, zero = map(convert, arrays)
    functions = (
        lambda: small > 0,
        lambda: root * root * 0.9 > 0,
        lambda: zero + tiny,
        lambda: ops.relu(zero),
        lambda: ops.sign(zero),
        lambda: zero % 1,
    )
    for function in functions:
        assert len({function().concrete().tobytes() for _ in range(3)}) == 1


def test_a_loop_that_reads_its_state_settles_on_a_few_kernels():
    state, before = convert(X[:, :255]), eager._chains.cache_info().misses
    for _ in range(60):
        state = state * 0.5 + 1
        mean = float(ops.mean(state))
    assert mean == pytest.approx(2)
    assert eager._chains.cache_info().misses - before < 30


def test_kept_results_do_not_keep_what_they_were_made_from():
    def kept_bytes(function, count):
        function().concrete()
        tracemalloc.start()
        kept = [function() for _ in range(count)]
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return held / sum(x.concrete().nbytes for x in kept)

    assert kept_bytes(lambda: convert(X) > 0, 400) < 1.6
    assert kept_bytes(lambda: convert(np.tile(X, (20, 1)))[:300] * 2, 5) < 1.6


def test_what_a_py_function_keeps_outlives_the_compiled_step(executor):
    kept = []
    step = tf.function(lambda x: tf.py_function(lambda y: kept.append(y * 2), [x + 1], []))
    for number in range(3):
        step(X + number)
    assert_allclose(kept, [(X + number + 1) * 2 for number in range(3)])


def test_shapes_that_never_repeat_stop_waiting_and_those_that_do_go_on():
    def waits(rows):
        return (convert(np.ones((rows, 256), "float32")) + 1).recipe is not None

    first = [waits(rows) for rows in range(300, 400)]
    assert first == [True] * 48 + [False] * 52
    assert all(waits(300) for _ in range(600))
    assert (waits(399), waits(400)) == (False, True)
