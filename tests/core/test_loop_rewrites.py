"""`tidy_loops` keeps every value, and leaves little in the loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerasish import layers, ops, tree
from kerasish.core import GradientTape, Spec, convert
from kerasish.core.dtypes import FLOAT32, FLOAT64
from kerasish.core.graph import evaluate
from kerasish.core.loop_rewrites import tidy_loops
from kerasish.core.primitives.contraction import Contract
from kerasish.core.primitives.control import Scan
from kerasish.core.primitives.convolution import Convolve
from kerasish.core.primitives.random_bits import RandomBits
from kerasish.core.primitives.views import Concatenate, Pad
from kerasish.core.rewrites import simplify
from kerasish.core.tracing import trace
from tests.ops.test_control_flow import arrays, each_loop, with_gradients


def scans_of(graph):
    return [node.primitive for node in graph.nodes if isinstance(node.primitive, Scan)]


@each_loop
@pytest.mark.parametrize("order", [0, 1, 2])
def test_tidying_keeps_the_values(loop, order):
    def function(*tensors):
        return [ops.sum(ops.sin(x)) for x in tree.flatten(loop(ops.scan, *tensors))]

    for _ in range(order):
        function = with_gradients(function)
    graph, _ = trace(function, [convert(x).spec for x in arrays()])
    tidied = tidy_loops(simplify(graph))
    count = len(graph.outputs)
    for changed in tidied, tidy_loops(tidied):
        pairs = zip(*[evaluate(g, arrays())[:count] for g in (changed, graph)], strict=True)
        for found, expected in pairs:
            assert_allclose(found, expected, rtol=1e-9, atol=1e-12, strict=True)
    assert tidied.count(Scan) <= (1, 2, 5)[order]


def training_graph(layer, length, *features):
    def step(x):
        with GradientTape() as tape:
            tape.watch(x)
            loss = ops.sum(layer(x, training=True) ** 2)
        return [loss, *tape.gradient(loss, [x, *layer.trainable_weights])]

    return tidy_loops(simplify(trace(step, [Spec((5, length, *features), FLOAT32)])[0]))


@pytest.mark.parametrize(
    "make, products",
    [
        (lambda: layers.LSTM(3), 1),
        (lambda: layers.LSTM(3, return_sequences=True, dropout=0.5, recurrent_dropout=0.5), 1),
        (lambda: layers.GRU(3, go_backwards=True), 1),
        (lambda: layers.GRU(3, reset_after=False), 2),
        (lambda: layers.SimpleRNN(3, dropout=0.5), 1),
    ],
)
def test_training_takes_two_loops_that_hold_only_the_recurrence(make, products):
    layer = make()
    graph = training_graph(layer, 7, 2)
    assert [scan.reverse != layer.go_backwards for scan in scans_of(graph)] == [False, True]
    for scan in scans_of(graph):
        assert {spec.dims for spec in scan.results[: scan.carries]} == {(5, 3)}
        assert scan.body.count(Contract) == products
        assert scan.body.count(Pad) == scan.body.count(RandomBits) == 0
    assert len(training_graph(layer, 700, 2).nodes) == len(graph.nodes)


def test_an_lstm_saves_its_states_and_gates_and_stacks_one_gradient():
    forward, reverse = scans_of(training_graph(layers.LSTM(3), 7, 2))
    assert [spec.dims for spec in forward.results[2:]] == [(7, 5, 3)] * 7
    assert [spec.dims for spec in reverse.results[2:]] == [(7, 5, 12)]


def test_convolutions_fold_time_into_the_batch():
    scans = scans_of(training_graph(layers.ConvLSTM1D(2, 3), 4, 6, 1))
    assert [(scan.carries, scan.body.count(Convolve)) for scan in scans] == [(2, 1), (2, 1)]


def test_unread_carries_outputs_and_operands_are_dropped():
    def loop(xs, w):
        def step(carry, x):
            return (carry[0] * 2, carry[1] + x * w), ops.exp(x)

        return [ops.scan(step, (w, w), xs)[0][0]]

    graph, _ = trace(loop, [Spec((3, 2), FLOAT64), Spec((2,), FLOAT64)])
    (scan,) = scans_of(tidy_loops(simplify(graph)))
    assert len(scan.body.arguments) == len(scan.results) == 1


@pytest.mark.parametrize(
    "edges, is_joined",
    [([(4, 6), (0, 1), (1, 4)], True), ([(0, 2), (3, 6)], False), ([(0, 4), (2, 4)], False)],
)
def test_only_paddings_that_tile_an_axis_are_joined(edges, is_joined):
    def total(x):
        parts = [
            ops.pad(x[:, : end - start] + n, ((0, 0), (start, 6 - end)))
            for n, (start, end) in enumerate(edges)
        ]
        return [sum(parts[1:], parts[0])]

    x = np.arange(12.0).reshape(2, 6)
    graph = simplify(trace(total, [convert(x).spec])[0])
    assert graph.count(Concatenate) == is_joined
    assert_array_equal(evaluate(graph, [x])[0], total(convert(x))[0])
