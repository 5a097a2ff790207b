"""Python's control flow on tensors: compiled, it must give what Python itself gives."""

import sys

import pytest
from numpy.testing import assert_allclose

from kerasish import tf
from kerasish.core.errors import Notice

pytestmark = pytest.mark.usefixtures("executor")


def early_returns(n):
    if n < 2:
        return n, 1.5
    elif n < 6 and not n == 4:  # noqa: SIM201
        return -n, 2.5
    doubled = n * 2
    return doubled, 0


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def breaks_and_continues(n):
    total = 0
    for i in tf.range(n):
        if i % 2 == 0 or i == 3:
            continue
        if total > 5:
            break
        total += i
    return total


def returns_from_a_loop(n):
    for i in range(n, 0, -1):
        if i % 4 == 0:
            return i
    return -1


def breaks_a_python_loop(n):
    total = 0
    for i in [1, 2, 3, 4]:
        total += i
        if total > n:
            break
    return total


def long_loops(n):
    x = tf.cast(n, tf.float32)
    for i in tf.range(1000.0):
        last = x
        x = 0.5 * x + i
    count = tf.constant(0)
    while count < 1000:
        x, count = x + 1, count + 1
    return x, last


def fills_an_array(n):
    squares = tf.TensorArray(tf.int32, size=8)
    for i in tf.range(n):
        squares = squares.write(i, tf.stack([i, i * i]))
    return squares.stack()


def grows_an_array(n):
    found = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
    for i in tf.range(40):
        found = found.write(found.size(), i * n)
    return found.stack()


def explicit_forms(n):
    def step(i, array):
        return i + 1, array.write(i, tf.cond(i > 2, lambda: i * n, lambda: -1))

    array = tf.while_loop(lambda i, _: i < n, step, (0, tf.TensorArray(tf.int32, 8)))[1]
    picked = tf.switch_case(n, [lambda: n, lambda: 7], default=lambda: 0)
    return array.stack(), tf.map_fn(lambda x: x + n, tf.range(3)), picked


class Halver:
    def __call__(self, n):
        return n // 2 if n > 3 else max(n, 2)


class Counter(Halver):
    def __call__(self, n):
        self.seen = 0
        if n > 1:
            self.seen = super().__call__(n)
        return self.seen


def calls_helpers(n):
    return Counter()(n) + tf.function(collatz)(n) + collatz(n + 1)


@pytest.mark.parametrize(
    "function",
    [
        *(early_returns, collatz, breaks_and_continues, returns_from_a_loop, breaks_a_python_loop),
        *(long_loops, fills_an_array, grows_an_array, explicit_forms, calls_helpers),
    ],
)
def test_compiled_control_flow_matches_python(function):
    compiled = tf.function(function)
    for n in map(tf.constant, (1, 3, 4, 8)):
        pairs = zip(*[tf.nest.flatten(f(n)) for f in (compiled, function)], strict=True)
        for found, expected in pairs:
            assert_allclose(found, expected, rtol=1e-6)
    assert compiled.experimental_get_tracing_count() == 1
    assert len(compiled.get_concrete_function(n).graph.nodes) < 200


def test_side_effects_happen_once_and_assignments_only_in_their_branch(capsys):
    traces, count = [], tf.Variable(0)

    @tf.function
    def fizz(n):
        traces.append(1)
        print("tracing")
        for i in tf.range(1, n + 1):
            if i % 3 == 0:
                word = "fizz"
                count.assign_add(1)
            else:
                word = "-"
            tf.print(word, end="", output_stream=sys.stdout)

    fizz(tf.constant(4)), fizz(tf.constant(3))
    assert (capsys.readouterr().out, traces, int(count)) == ("tracing\n--fizz---fizz", [1], 2)


def test_a_loop_over_rows_of_any_number_has_a_gradient():
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def slopes(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            product = 1.0
            for value in x:
                product *= value if value > 0 else -value
        return tape.gradient(product, x)

    assert_allclose(slopes([2.0, -3.0, 4.0]), [12, -8, 6])
    assert_allclose(slopes([2.0]), [1])


def test_asserts_and_missing_returns_raise():
    @tf.function
    def root(x):
        assert x != 1, "not one"
        if x > 0:
            return x**0.5

    assert root(tf.constant(4.0)) == 2
    for value, message in (1.0, "not one"), (-1.0, "on some paths"):
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            root(tf.constant(value))


def test_a_loop_that_changes_shapes_runs_eagerly():
    @tf.function
    def doubled(x):
        while tf.reduce_sum(x) < 5:
            x = tf.concat([x, x], 0)
        return x

    with pytest.warns(Notice, match="one shape and dtype"):
        assert doubled(tf.ones(1)).shape == (8,)


def test_a_dataset_is_read_afresh_on_each_call():
    numbers = tf.data.Dataset.range(50).shuffle(50, seed=0)
    first = tf.function(lambda: next(iter(numbers)))
    with pytest.warns(Notice):
        assert len({int(first()) for _ in range(5)}) > 1


def test_to_code():
    assert "while_stmt" in tf.autograph.to_code(collatz)
    with pytest.raises(ValueError, match="python_function"):
        tf.autograph.to_code(tf.function(collatz))
