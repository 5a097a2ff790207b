"""The algebra of symbolic sizes, and graphs that are specialized to real ones."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerasish import ops
from kerasish.core import Spec, Symbolic, Tensor
from kerasish.core.dtypes import FLOAT32
from kerasish.core.errors import NotConcrete
from kerasish.core.graph import specialize
from kerasish.core.shapes import is_static, larger, smaller, substitute
from kerasish.core.tracing import trace
from kerasish.executors.reference import evaluate

N, M = Symbolic(), Symbolic()
RULES = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, smaller, larger]


def test_equal_polynomials_are_equal():
    assert (N + 1) * (N - 1) == N * N - 1
    assert hash(N * M + M) == hash(M * (1 + N))
    assert (N * M * 6) // (2 * M) == 3 * N == np.int64(3) * N == N * np.int64(3)
    assert (N - N, 4 * N % 2, N * 0, smaller(N, N + 1), larger(N - 2, N)) == (0, 0, 0, N, N)
    assert N != M
    assert N // 2 * 2 != N


def test_substitution_commutes_with_arithmetic():
    rng = np.random.default_rng(0)
    for _ in range(300):
        sizes = dict(zip((N, M), rng.integers(0, 9, 2).tolist(), strict=True))
        pool = [*sizes.items(), (2, 2), (-3, -3), (1, 1)]
        for _ in range(6):
            (a, first), (b, second) = (pool[n] for n in rng.integers(len(pool), size=2))
            rule = RULES[rng.integers(len(RULES))]
            if second or rule not in (operator.floordiv, operator.mod):
                pool.append((rule(a, b), rule(first, second)))
                assert substitute(pool[-1][0], sizes) == pool[-1][1]


def test_a_size_becomes_a_tensor_but_never_a_number():
    for result in N / 2, N**0.5, N * 0.5, N > 1, N + ops.ones(2), np.float32(2) * N, np.ones(2) * N:
        assert type(result) is Tensor
    for use in int, float, bool, range:
        with pytest.raises(NotConcrete):
            use(N)


def test_one_graph_serves_every_size():
    def function(x):
        rows, columns = ops.shape(x)
        return [ops.mean(x), ops.reshape(x, (-1,)) / rows, ops.arange(columns - 1), x[1::2, ::-1]]

    graph, _ = trace(function, [Spec((N, M), FLOAT32)])
    for shape in (1, 1), (2, 5), (7, 3):
        x = np.random.default_rng(0).random(shape, "float32")
        special = specialize(graph, [shape])
        assert all(is_static(node.spec.dims) for node in special.nodes)
        for found, eager in zip(evaluate(special, [x]), function(ops.array(x)), strict=True):
            assert_allclose(found, np.asarray(eager), 1e-6, strict=True)


@pytest.mark.parametrize(
    ("function", "recorded", "actual", "message"),
    [
        (lambda x: x, [(N, 3)], [(2, 4)], "expected"),
        (lambda x: x, [(N, 3)], [(2,)], "expected"),
        (operator.add, [(N,), (N,)], [(2,), (1,)], "expected"),
        (operator.add, [(N,), (M,)], [(2,), (3,)], "broadcast"),
        (lambda x, y: ops.mean(x + y), [(N,), (M,)], [(1,), (3,)], "declare it as 1"),
        (operator.matmul, [(2, N), (M, 2)], [(2, 3), (4, 2)], "Cannot multiply"),
        (lambda x: ops.reshape(x, (-1, 2)), [(N,)], [(5,)], "Cannot reshape"),
        (lambda x: ops.split(x, 2)[0], [(N,)], [(5,)], "Cannot reshape"),
        (lambda x: x[3], [(N,)], [(3,)], "leaves the shape"),
    ],
)
def test_what_was_assumed_of_symbols_is_checked(function, recorded, actual, message):
    graph, _ = trace(lambda *xs: [function(*xs)], [Spec(dims, FLOAT32) for dims in recorded])
    with pytest.raises(ValueError, match=message):
        specialize(graph, actual)
