"""The tape, in eager code and in traces."""

import threading
from collections import namedtuple

import numpy as np
import pytest

from kerasish import GradientTape, Variable, ops, tree
from tests.support.checking import run_compiled


@pytest.fixture(params=["eager", "traced"])
def run(request):
    """Runs a function of no arguments, and gives the leaves of its result as Python values."""
    if request.param == "traced":
        return lambda function: [out.tolist() for out in run_compiled(function)]
    return lambda function: [out.tolist() for out in tree.flatten(function())]


def test_tapes_nest(run):
    x = Variable(2.0)

    def derivatives():
        with GradientTape() as outer:
            with GradientTape() as middle:
                with GradientTape() as inner:
                    y = x**4
                first = inner.gradient(y, x)
            second = middle.gradient(first, x)
        return first, second, outer.gradient(second, x)

    assert run(derivatives) == [32, 48, 48]


def test_a_tape_answers_once_unless_persistent():
    x = Variable(3.0)
    with GradientTape() as once, GradientTape(persistent=True) as often:
        y = x * x
        z = y * y
        slope = often.gradient(y, x)
    assert [float(often.gradient(*pair)) for pair in [(z, x), (z, y), (slope, x)]] == [108, 18, 2]
    assert float(once.gradient(z, x)) == 108
    with pytest.raises(RuntimeError, match="persistent=True"):
        once.gradient(y, x)


def test_structures_and_weights():
    Pair = namedtuple("Pair", "left right")
    a, b = Variable([1.0, 2.0]), Variable(3.0)
    with GradientTape(persistent=True) as tape:
        y = a * b
        targets = {"y": y, "again": y, "b": b * 1}
    grads = tape.gradient(targets, {"z": Pair(a, [b]), "a": a})
    assert list(grads) == ["z", "a"]
    assert tree.map_structure(lambda g: g.tolist(), grads) == {"z": Pair([6, 6], [7]), "a": [6, 6]}
    assert tape.gradient(y, a, output_gradients=[1, 10]).tolist() == [3, 30]
    assert tape.gradient([y, y], b, [np.array([1, 10]), None]).tolist() == 24


def test_what_is_unconnected():
    used, unused, frozen, count = (
        Variable(2.0),
        Variable([1.0]),
        Variable(1.0, trainable=False),
        Variable(2),
    )
    constant = ops.array(5.0)
    with GradientTape(persistent=True) as tape:
        y = used * frozen * constant * count
    sources = [unused, frozen, constant, count]
    assert tape.gradient(y, sources) == [None] * 4
    zeros = tape.gradient(y, sources, unconnected_gradients="zero")
    assert [zero.tolist() for zero in zeros] == [[0], 0, 0, 0]
    assert tape.gradient(y * 2, used) is None  # That product was made after the block.


@pytest.mark.parametrize(
    "cut", [ops.stop_gradient, ops.round, lambda x: ops.cast(x, "int32") * 1.0]
)
def test_steps_have_no_gradient(cut):
    x = Variable(2.0)
    with GradientTape() as tape:
        y = cut(x)
    assert tape.gradient(y, x) is None


def test_watching():
    ignored, frozen, x = Variable(2.0), Variable(3.0, trainable=False), ops.array(5.0)
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch({"a": frozen, "b": [x]})
        y = ignored * frozen * x
    assert [variable.name for variable in tape.watched_variables()] == [frozen.name]
    missing, *grads = tape.gradient(y, [ignored, frozen, x])
    assert (missing, list(map(float, grads))) == (None, [10, 6])
    with pytest.raises(TypeError, match="convert_to_tensor"):
        tape.watch(np.ones(2))


def test_each_read_of_a_variable_counts_with_its_own_value(run):
    x = Variable(2.0)

    def gradient():
        with GradientTape() as tape:
            first = x * x
            x.assign(x * 5)
            y = first + x * x
            x.assign(0)
        return tape.gradient(y, x)

    assert run(gradient) == [24]


def test_a_value_read_before_the_tape_is_a_constant(run):
    x = Variable(3.0)

    def gradient():
        before = ops.convert_to_tensor(x)
        with GradientTape() as tape:
            y = x * before
        return tape.gradient(y, x)

    assert run(gradient) == [3]


def test_the_value_of_a_variable_stands_for_it_as_a_source(run):
    x = Variable(3.0)

    def gradient():
        with GradientTape() as tape:
            y = x * x
        return tape.gradient(y, x.value)

    assert run(gradient) == [6]


def test_gradients_have_the_dtype_of_their_source():
    half, double = Variable(2.0, dtype="float16"), Variable(3.0, dtype="float64")
    with GradientTape() as tape:
        y = ops.cast(half * double, "float32")
    grads = tape.gradient(y, [half, double])
    assert [(grad.dtype, float(grad)) for grad in grads] == [("float16", 3), ("float64", 2)]


def test_a_long_chain_needs_no_recursion(run, monkeypatch):
    monkeypatch.setattr("kerasish.core.settings.settings.executor", "reference")
    x = Variable(1.0)

    def gradient():
        with GradientTape() as tape:
            y = sum([x] * 20_000)
        return tape.gradient(y, x)

    assert run(gradient) == [20_000]


def test_a_tape_sees_only_its_thread_and_ends_with_its_block():
    x, results = Variable(1.0), []
    with pytest.raises(KeyError), GradientTape(persistent=True) as tape:
        thread = threading.Thread(target=lambda: results.append(x * 2))
        thread.start()
        thread.join()
        raise KeyError
    assert tape.gradient([*results, x * 3], x) is None
