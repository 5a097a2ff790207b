"""What each identity removes, and what it must leave."""

from itertools import permutations, product

import numpy as np
import pytest

from kerasish import ops
from kerasish.core import convert
from kerasish.core.graph import evaluate
from kerasish.core.primitives.views import Transpose
from kerasish.core.rewrites import simplify
from kerasish.core.tracing import trace
from tests.executors.running import assert_same_bits

X = np.array([[-0.0, 1, np.nan], [np.inf, -2, 3]], "float32")


def simplified(function, x=X):
    graph, _ = trace(lambda tensor: [function(tensor)], [convert(x).spec])
    simple = simplify(graph)
    assert_same_bits(evaluate(simple, [x])[0], evaluate(graph, [x])[0])
    return simple


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 1 * x * 1 / 1,
        lambda x: ops.negative(-x),
        ops.stop_gradient,
        lambda x: x.T.T,
        lambda x: ops.reshape(ops.reshape(x, (6,)), (2, 3)),
        lambda x: ops.where(True, x, x + 1),
        lambda x: ops.concatenate([x[:0], x]),
        lambda x: ops.reshape(ops.max(ops.reshape(x, (6, 1)), 1), (2, 3)),
    ],
)
def test_an_identity_leaves_nothing(function):
    assert simplified(function).nodes == []


@pytest.mark.parametrize(
    "function", [lambda x: x * 0, lambda x: x + 0, lambda x: x - x, lambda x: x / x]
)
def test_what_nan_or_a_signed_zero_would_show_stays(function):
    assert simplified(function).nodes


def test_equal_nodes_are_computed_once():
    assert len(simplified(lambda x: ops.exp(x) + ops.exp(x)).nodes) == 2


def test_two_transposes_are_at_most_one():
    x = np.arange(24.0).reshape(2, 3, 4)
    for a, b in product(permutations(range(3)), repeat=2):
        graph = simplified(lambda t, a=a, b=b: ops.transpose(ops.transpose(t, a), b), x)
        assert graph.count(Transpose) <= 1


def test_a_check_stays_though_nothing_reads_it():
    assert simplified(lambda x: (7 // x, x)[1], np.array([1, 2])).effects
