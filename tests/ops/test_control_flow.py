"""Loops and branches against Python's own, and their gradients against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish import ops, tree
from kerasish.core import GradientTape, Spec, Symbolic, Variable, convert
from kerasish.core.dtypes import FLOAT64
from kerasish.core.errors import InvalidValue, NotConcrete, Notice
from kerasish.core.graph import specialize
from kerasish.core.primitives.control import Scan, While
from kerasish.core.settings import settings
from kerasish.core.tracing import trace
from kerasish.jit.choice import compile_graph
from kerasish.jit.function import Function
from tests.support.checking import assert_gradients_match_finite_differences, run_compiled

PICKS = np.array([[0, 1], [1, 1], [0, 0]], "int32")


def python_scan(f, init, xs=None, length=None, reverse=False):
    count = len(tree.flatten(xs)[0]) if length is None else length
    carry, ys = init, [None] * count
    for t in reversed(range(count)) if reverse else range(count):
        carry, ys[t] = f(carry, xs if xs is None else tree.map_structure(lambda x, t=t: x[t], xs))
    return carry, None if ys[0] is None else tree.map_structure(lambda *y: ops.stack(y), *ys)


def plain(scan, xs, w, h, reverse=False):
    def step(h, x):
        h = ops.tanh(x @ w + h @ w.T + w[0])
        return h, h

    return scan(step, h, xs, reverse=reverse)


def gated(scan, xs, w, h):
    def step(carry, x):
        a, b = ops.split(ops.concatenate([x["x"], carry[0]]) @ (2 * w), 2)
        c = ops.sigmoid(a) * carry[1] + ops.stop_gradient(ops.floor(x["t"])) * ops.sin(b)
        return (ops.tanh(c) * w[:1], c, carry[2] + 1), {"y": c @ w, "w": w, "x": x["x"]}

    (h, c, _), ys = scan(
        step, (h, h * h, convert(0)), {"x": xs, "t": ops.arange(3.0, dtype="float64")}
    )
    return h, c, ys


def swapping(scan, xs, w, h):
    """The carries feed each other in turn, and only one of them is read."""
    return scan(lambda c, _: ((c[1], c[2] * w, ops.sin(c[0])), None), (xs[0], h, w), length=4)[0][0]


def nested(scan, xs, w, h):
    def step(h, x):
        h, inner = scan(lambda g, row: (ops.sin(g @ w + row), g * x), h, x)
        return h, inner

    return scan(step, h, xs)


def looking_up(scan, xs, w, h):
    return scan(lambda h, at: (ops.sin(h * w[at] + xs[at[0]]), None), h, convert(PICKS))[0]


def convolving(scan, xs, w, h):
    kernel = ops.reshape(w, (4, 1, 1))

    def step(h, x):
        both = [ops.conv(v[..., None], kernel, padding="same")[..., 0] for v in (x, h)]
        return ops.tanh(both[0] + both[1]), None

    return scan(step, h, xs)[0]


def branching(scan, xs, w, h):
    def step(h, x):
        total = ops.sum(x)
        return ops.cond(total > 0, lambda: h @ w * ops.sqrt(total), lambda: ops.cos(h)), h

    return scan(step, h, xs)


LOOPS = {
    "plain": plain,
    "reverse": lambda *arguments: plain(*arguments, reverse=True),
    "last carry": lambda *arguments: plain(*arguments)[0],
    "outputs": lambda *arguments: plain(*arguments)[1],
    "no carry": lambda scan, xs, w, h: scan(lambda _, x: (None, x @ w * h), None, xs)[1],
    **{f.__name__: f for f in (gated, swapping, nested, looking_up, convolving, branching)},
}
each_loop = pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS.keys())


def arrays():
    rng = np.random.default_rng(3)
    xs, w, h = (rng.normal(size=shape) for shape in [(3, 2, 2), (2, 2), (2, 2)])
    return xs - np.mean(xs), w / 2, h


def with_gradients(function):
    def both(*tensors):
        with GradientTape() as tape:
            tape.watch(tensors)
            outputs = tree.flatten(function(*tensors))
            total = sum(ops.sum(ops.sin(out)) for out in outputs)
        return outputs + tape.gradient(total, list(tensors), unconnected_gradients="zero")

    return both


def assert_all_close(found, expected):
    for x, y in zip(tree.flatten(found), tree.flatten(expected), strict=True):
        assert_allclose(np.array(x), np.array(y), rtol=1e-9, atol=1e-11, strict=True)


@each_loop
def test_scan_and_its_gradients_match_a_python_loop(loop, executor):
    expected = with_gradients(lambda *x: loop(python_scan, *x))(*map(convert, arrays()))
    ours = with_gradients(lambda *x: loop(ops.scan, *x))
    assert_all_close(run_compiled(ours, *arrays()), expected)
    if loop in (plain, gated):
        assert_all_close(ours(*map(convert, arrays())), expected)


@each_loop
def test_scan_matches_finite_differences_to_second_order(loop, monkeypatch):
    monkeypatch.setattr(settings, "executor", "reference")
    assert_gradients_match_finite_differences(lambda *x: loop(ops.scan, *x), *arrays())


def test_batch_and_length_may_be_symbolic(executor):
    ours = with_gradients(lambda *x: plain(ops.scan, *x))
    length, batch = Symbolic(), Symbolic()
    graph, _ = trace(ours, [Spec(d, FLOAT64) for d in [(length, batch, 2), (2, 2), (batch, 2)]])
    found = compile_graph(specialize(graph, [x.shape for x in arrays()])).run(arrays(), [])
    assert_all_close(
        found, with_gradients(lambda *x: plain(python_scan, *x))(*map(convert, arrays()))
    )


def test_two_traces_of_a_loop_are_equal_whatever_it_captures():
    def fingerprint(scale, length=5):
        def loop(x):
            return [ops.scan(lambda c, _: (c * scale, None), x, length=length)[0]]

        graph, _ = trace(loop, [Spec((2,), FLOAT64)])
        return next(node.primitive for node in graph.nodes if isinstance(node.primitive, Scan))

    assert len({fingerprint(np.ones(2)), fingerprint(np.zeros(2))}) == 1
    assert len({fingerprint(2.0), fingerprint(3.0), fingerprint(3.0, 6)}) == 3


def test_bodies_read_and_assign_variables(executor):
    scale, total, odd = Variable(2.0), Variable(0.0, trainable=False), Variable(0, trainable=False)

    def step(carry, x):
        total.assign_add(x * scale)
        ops.cond(x % 2 == 1, lambda: odd.assign_add(1), lambda: 0)
        return carry * scale, total + 0

    def run(xs):
        with GradientTape() as tape:
            last, totals = ops.scan(step, 1, xs)
        return last, totals, tape.gradient(last, scale)

    for call in run, Function(run):
        total.assign(0)
        last, totals, grad = call(convert([1.0, 2.0, 3.0]))
        assert (float(last), totals.tolist(), float(grad), float(total)) == (8, [2, 6, 12], 12, 12)
    assert int(odd) == 4


def test_each_step_draws_new_random_numbers(executor):
    seed = keras.random.SeedGenerator(1)
    found = ops.map(lambda x: x + keras.random.normal((), seed=seed), np.zeros(3, "float32"))
    again = keras.random.SeedGenerator(1)
    assert_allclose(found, [float(keras.random.normal((), seed=again)) for _ in range(3)], 1e-5)


def test_checks_raise_only_where_a_body_runs(executor):
    def pick(x, at):
        return ops.map(lambda i: ops.cond(i < 5, lambda: x[i], lambda: 0), at)

    x = np.arange(3.0)
    assert_array_equal(run_compiled(pick, x, np.array([2, 7], "int32"))[0], [2, 0])
    with pytest.raises(InvalidValue, match="Index 4 is out of range"):
        run_compiled(pick, x, np.array([2, 4], "int32"))


def test_an_empty_loop_returns_its_first_carry(executor):
    last, ys = ops.scan(lambda c, x: (c + x, c), np.ones(2), np.zeros((0, 2)))
    assert (last.tolist(), ys.shape) == ([1, 1], (0, 2))


def test_python_runs_a_body_that_cannot_be_traced():
    last, ys = ops.scan(lambda c, x: (c + x if x > 1 else c, c), 0.0, np.arange(100.0))
    assert (float(last), ys.shape) == (4949, (100,))
    assert float(ops.fori_loop(0, 3, lambda i, total: total + [5, 6, 7][i], 0)) == 18
    assert ops.scan(lambda c, x: (ops.concatenate([c, x]), None), ops.ones(1), ops.ones((2, 1)))[
        0
    ].shape == (3,)


def test_a_custom_gradient_holds_inside_a_loop(executor):
    halved = ops.custom_gradient(lambda x: (x, lambda grad: grad / 2))
    both = with_gradients(lambda x: ops.fori_loop(0, 2, lambda i, y: halved(y), x))
    assert_all_close(run_compiled(both, np.zeros(1))[1], np.array([0.25]))


def growing(x, limit=None):
    return ops.while_loop(lambda n, y: y[0] < 10, lambda n, y: (n + 1, y * x), (0, x), limit)


@pytest.mark.parametrize("limit, steps", [(None, 3), (2, 2), (9, 3), (0, 0)])
def test_while_loop(limit, steps, executor):
    x = np.array([2.0, 0.5])
    expected = [np.int32(steps), x ** (steps + 1)]
    assert_all_close(growing(convert(x), limit), expected)
    assert_all_close(run_compiled(lambda x: growing(x, limit), x), expected)
    both = with_gradients(lambda x: growing(x, limit)[1])
    slope = np.cos(expected[1]) * (steps + 1) * x**steps
    assert_all_close(both(convert(x))[1], slope)
    if limit is None:
        with pytest.warns(Notice, match="runs eagerly"):
            assert_all_close(Function(both)(x)[1], slope)
    else:
        assert_all_close(run_compiled(both, x)[1], slope)


def test_a_while_loop_in_an_eager_scan_has_a_gradient():
    x = np.array([2.0, 0.5])
    found = with_gradients(lambda xs: ops.map(lambda x: growing(x)[1], xs))(convert(x[None]))
    assert_all_close(found[1][0], np.cos(x**4) * 4 * x**3)


def test_fori_loop_is_a_scan_when_its_bounds_are_known(executor):
    def total(x, upper):
        return [ops.fori_loop(1, upper, lambda i, sum_: sum_ + x[i], 0)]

    x, specs = np.arange(5.0), [Spec((5,), FLOAT64), convert(0).spec]
    assert trace(lambda x, _: total(x, 4), specs)[0].count(Scan) == 1
    assert trace(total, specs)[0].count(While) == 1
    assert run_compiled(total, x, np.int32(4))[0] == 6
    assert run_compiled(lambda x: total(x, ops.shape(x)[0]), x, symbolic_batch=True)[0] == 10


@pytest.mark.parametrize("index, expected", [(-4, 5), (0, 5), (1, 6), (2, -1), (9, -1)])
def test_switch(index, expected, executor):
    def choose(index, x, y):
        return ops.switch(index, [ops.add, ops.multiply, ops.subtract], x, y)

    assert float(choose(index, 2.0, 3.0)) == expected
    assert run_compiled(choose, np.int32(index), np.float32(2), np.float32(3))[0] == expected


ROW_FUNCTIONS = [
    lambda x, w: ops.softmax(x @ w, axis=0) + ops.sum(x.T[::-1], axis=1),
    lambda x, w: ops.concatenate([ops.sort(x, 0), w, ops.cumsum(ops.pad(x, ((1, 0), (0, 0))), 1)]),
    lambda x, w: (
        w[ops.argmax(x, 1)] * x[ops.argmin(x) // 2],
        ops.broadcast_to(x[0, 0], (2, 3)),
        w,
    ),
    lambda x, w: ops.max_pool(ops.conv(x[None], w[None]), 2),
    lambda x, w: ops.cond(x[0, 0] > 0, lambda: x, lambda: w),
]


@pytest.mark.parametrize("function", ROW_FUNCTIONS)
def test_vectorized_map_matches_a_python_loop(function, monkeypatch):
    monkeypatch.setattr(settings, "executor", "reference")
    xs, w, _ = map(convert, arrays())
    ours = with_gradients(lambda xs, w: ops.vectorized_map(lambda x: function(x, w), xs))
    looped = with_gradients(lambda xs, w: python_scan(lambda c, x: (c, function(x, w)), 0, xs)[1])
    assert_all_close(ours(xs, w), looped(xs, w))
    assert bool(trace(ours, [xs.spec, w.spec])[0].count(Scan)) == (function is ROW_FUNCTIONS[-1])


def test_a_functional_model_replays_loops_and_branches(executor):
    scale = Variable(2.0)
    inputs = keras.Input((None,))
    total = ops.scan(lambda c, x: (c * scale + x, None), inputs[:, 0], inputs.T)[0]
    total = ops.while_loop(lambda y: ops.max(y) > 5, lambda y: y / 2, total)
    model = keras.Model(inputs, ops.cond(ops.sum(inputs) > 0, lambda: total, lambda: -total))
    x = np.array([[1, 2]], "float32")
    assert model(x).tolist() == model.predict(x, verbose=0).tolist() == [4]
    scale.assign(1)
    assert model(-x).tolist() == [4]


@pytest.mark.parametrize(
    "function, error, message",
    [
        (lambda x: ops.scan(lambda c, y: (c, y), 0, (x, x[1:])), ValueError, "one length"),
        (lambda x: ops.scan(lambda c, y: (c, y), 0), ValueError, "neither"),
        (lambda x: ops.scan(lambda c, y: ((c, c), y), 0, x), TypeError, "one structure"),
        (lambda x: ops.cond(x > 0, lambda: x, lambda: x), ValueError, "one value"),
        (lambda x: ops.cond(x[0] > 0, lambda: x, lambda: x[1:]), NotConcrete, "one shape"),
    ],
)
def test_mistakes_are_named(function, error, message):
    with pytest.raises(error, match=message):
        trace(function, [Spec((3,), FLOAT64)])
