"""TensorFlow 1's graphs and sessions, against values worked out by hand."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish import tf as tf2
from kerasish.tf.compat import v1 as tf

TABLE = np.arange(6, dtype="float32").reshape(2, 3) - 2


@pytest.fixture(autouse=True)
def session():
    with tf.Session(graph=tf.Graph()) as session:
        yield session


def test_nested_fetches_and_feeding_any_tensor(session, executor):
    w = tf.constant(3)
    x = w + 2
    y, z = x + 5, x * 3
    assert session.run({"a": (y, [z]), "b": tf.no_op()}) == {"a": (10, [15]), "b": None}
    assert (z.eval({w: 1}), z.eval({x: 1}), session.run("mul:0", {"Const:0": 0})) == (9, 3, 6)
    v = tf.Variable(1)
    assert (v * 2).eval({v: 4}) == 8
    assert session.run(tf.constant("hi")) == b"hi"


def test_each_session_has_its_own_values(session):
    x = tf.Variable(3, name="x")
    twice = tf.Variable(x.initialized_value() * 2)
    with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized value x"):
        x.eval()
    tf.global_variables_initializer().run()
    assert session.run(x.assign_add(1)) == 4
    other = tf.Session()
    with pytest.raises(tf.errors.FailedPreconditionError):
        other.run(x + 1)
    other.run(x.initializer)
    x.load(7, other)
    assert (x.eval(other), x.eval(), twice.eval()) == (7, 4, 6)


def test_only_what_is_fetched_runs(session, executor):
    v = tf.Variable([0, 0])
    step, part = tf.assign_add(v, [1, 2]), v[0].assign(9)
    with tf.control_dependencies([step]):
        after = tf.identity(v)
    v.initializer.run()
    assert [x.eval().tolist() for x in (v, after, after, v)] == [[0, 0], [1, 2], [2, 4], [2, 4]]
    session.run(tf.group(step, step, part))
    assert v.eval().tolist() == [9, 6]


def test_branches_and_loops(session):
    v, flag = tf.Variable(2), tf.placeholder(tf.bool, ())
    chosen = tf.cond(flag, lambda: tf.assign_add(v, 1), lambda: -v)
    power = tf.while_loop(lambda i, x: i < v, lambda i, x: (i + 1, x * 2), (0, 1))[1]
    v.initializer.run()
    assert [chosen.eval({flag: True}), chosen.eval({flag: False}), power.eval()] == [3, -3, 8]


def test_sizes_that_only_a_run_knows(session, executor):
    x, anything = tf.placeholder(tf.float32, (None, None)), tf.placeholder(tf.float32)
    count = tf.placeholder(tf.int32, ())
    turned = tf.reshape(x, (tf.shape(x)[1], -1))
    assert_array_equal(turned.eval({x: TABLE}), TABLE.reshape(3, 2))
    assert_array_equal(tf2.reshape(x, (tf.shape(x)[1], -1)).eval({x: TABLE}), TABLE.reshape(3, 2))
    total = tf.reduce_sum(anything * 2)
    assert [total.eval({anything: value}) for value in (4, [1, 2], TABLE)] == [8, 6, 6]
    assert tf.matmul(anything, tf.ones((3, 1))).eval({anything: TABLE}).tolist() == [[-3], [6]]
    assert tf.reduce_mean(tf.boolean_mask(x, x > 0)).eval({x: TABLE}) == 2
    assert tf.py_func(np.unique, [x], tf.float32).eval({x: abs(TABLE)}).tolist() == [0, 1, 2, 3]
    assert tf.ones((count, 2)).eval({count: 3}).shape == (3, 2)
    assert tf2.reduce_sum(anything).eval({anything: TABLE}) == 3
    with pytest.raises(ValueError, match="unknown rank"):
        keras.ops.stack([anything, anything]).eval({anything: TABLE})


@pytest.mark.parametrize("name", ["sum", "mean", "max", "std", "transpose", "ravel", "flip"])
def test_a_keras_op_never_takes_an_unknown_rank_for_a_scalar(name):
    op = getattr(keras.ops, name)
    for before in (lambda x: x), (lambda x: x * 2), keras.ops.exp:
        anything = tf.placeholder(tf.float32)
        result = tf.identity(op(before(anything))) + 0 * tf.cast(tf.size(anything), tf.int32)
        with pytest.raises(ValueError, match="unknown rank"):
            result.eval({anything: TABLE})


def test_a_keras_op_takes_a_scalar_for_an_unknown_rank():
    anything, shown = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    assert keras.ops.sum(anything * 2).eval({anything: 3}) == 6
    assert "unknown" in str(shown) and not shown.shape
    assert tf.reduce_sum(shown).eval({shown: TABLE}) == 3


def test_gradients(session, executor):
    a, x = tf.constant(1.0), tf.placeholder(tf.float32)
    b = tf.identity(2 * a)
    assert session.run(tf.gradients(a + b, [a, b])) == [3, 1]
    assert tf.gradients(tf.stop_gradient(b) + x, [a]) == [None]
    (second,) = tf.gradients(tf.gradients(x**3, x, grad_ys=[2.0]), x)
    assert second.eval({x: [1, 2]}).tolist() == [12, 24]
    clipped = tf.custom_gradient(lambda x: (x * 5, lambda grad: grad * 0.5))
    assert tf.gradients(clipped(x), x)[0].eval({x: 1}) == 0.5


def test_random_ops_draw_at_each_run_and_follow_the_seed(session):
    for noise in tf.random_normal((4,)), tf2.random.normal((4,)):
        first, again = session.run([noise, noise + 0])
        assert_array_equal(first, again)
        assert not set(first) & set(noise.eval())
    v = tf.get_variable("v", (4,))

    def first_value():
        with tf.Session():
            v.initializer.run()
            return v.eval().tolist()

    assert first_value() != first_value()
    tf.set_random_seed(1)
    assert first_value() == first_value()


def test_names_and_scopes():
    x = tf.placeholder(tf.float32, (None, 3), name="X")
    with tf.variable_scope("relu"):
        threshold = tf.get_variable("threshold", (), initializer=tf.constant_initializer(0.5))
        with pytest.raises(ValueError, match="relu/threshold already exists"):
            tf.get_variable("threshold", ())
    with tf.variable_scope("relu", reuse=True):
        assert tf.get_variable("threshold") is threshold
        with pytest.raises(ValueError, match="relu/other does not exist"):
            tf.get_variable("other", ())
        tf.Variable(0.0, name="b")
        outs = [tf.maximum(threshold, x, name="max"), tf.reduce_mean(x - 1), tf.reduce_mean(x)]
    assert [out.op.name for out in outs] == ["relu_1/max", "relu_1/Mean", "relu_1/Mean_1"]
    assert [v.name for v in tf.global_variables()] == ["relu/threshold:0", "relu_1/b:0"]
    assert tf.trainable_variables("relu/") == [threshold] and threshold not in outs
    assert tf.add(1, 2, "three").name == "three:0"
    assert str(x) == 'Tensor("X:0", shape=(None, 3), dtype=float32)'


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda rate: tf.train.GradientDescentOptimizer(rate), 1 - 0.2 - 0.4),
        (lambda rate: tf.train.MomentumOptimizer(rate, 0.5), 1 - 0.2 - 0.2 * 3),
        (lambda rate: tf.train.AdamOptimizer(rate), 1 - 0.1 - 0.2),
        (lambda rate: tf.train.RMSPropOptimizer(rate, 0.5), 1 - 0.2 / 2.5**0.5 - 0.4 / 3.25**0.5),
        (lambda rate: tf.train.AdagradOptimizer(rate, 5.0), 1 - 0.2 / 3 - 0.4 / 13**0.5),
    ],
)
def test_two_steps_with_a_fed_rate(session, make, expected):
    w, rate = tf.Variable(1.0), tf.placeholder(tf.float32)
    steps = tf.train.get_or_create_global_step()
    train = make(rate).minimize(2 * w, steps)
    for _ in range(2):  # Initializing again also resets the optimizer.
        tf.global_variables_initializer().run()
        for value in 0.1, 0.2:
            train.run({rate: value})
        assert_allclose(session.run([w, steps]), [expected, 2], rtol=1e-4)


def test_layers_share_and_train(session):
    x, training = tf.placeholder(tf.float32, (None, 3)), tf.placeholder_with_default(False, ())
    hidden = tf.layers.batch_normalization(tf.layers.dense(x, 4, name="a"), training=training)
    head = keras.layers.Dense(1)
    out = head(tf.layers.dropout(hidden, 0.01, training=training))
    tf.layers.dense(x, 4, name="a", reuse=True)
    loss = tf.losses.mean_squared_error([[1.0], [-1.0]], out)
    train = tf.train.AdamOptimizer(0.02).minimize(loss)
    assert len(tf.trainable_variables()) == 6
    tf.global_variables_initializer().run()
    before = head.get_weights()[0]
    losses = [session.run([train, loss], {x: TABLE, training: True})[1] for _ in range(150)]
    assert np.median(losses[-20:]) < 0.02
    assert not np.allclose(before, head.get_weights()[0])
    assert session.run("batch_normalization/moving_variance:0").tolist() != [1] * 4


def test_keras_and_tensorflow_2_names_in_graph_mode(session):
    inputs = keras.Input((3,))
    model = keras.Model(inputs, keras.layers.Dense(1)(inputs) * 2)
    model.compile(keras.optimizers.SGD(lr=0.01), "mse")
    losses = model.fit(TABLE, np.ones(2), epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    x, v = tf.placeholder(tf.float32, (None, 3)), tf2.Variable(tf2.random.normal((1,)))
    v.initializer.run()
    expected = model.predict(TABLE, verbose=0) + v.eval()
    assert_allclose((model(x) + v).eval({x: TABLE}), expected, rtol=1e-5)


def test_iterators(session):
    iterator = tf.data.Dataset.from_tensor_slices(tf.constant([1, 2, 3])).batch(2)
    iterator = iterator.make_initializable_iterator()
    total = tf.reduce_sum(iterator.get_next())
    for _ in range(2):
        iterator.initializer.run()
        assert [total.eval(), tf.constant(0).eval(), total.eval()] == [3, 0, 3]
        with pytest.raises(tf.errors.OutOfRangeError):
            total.eval()


def test_saver(session, tmp_path):
    v = tf.Variable([1.0, 2.0], name="v")
    saver = tf.train.Saver(max_to_keep=2)
    with pytest.raises(tf.errors.FailedPreconditionError):
        saver.save(session, tmp_path / "model")
    v.initializer.run()
    for step in range(3):
        session.run(v.assign_add([1, 1]))
        saver.save(session, tmp_path / "model", step)
    assert sorted(x.name for x in tmp_path.iterdir()) == [
        "checkpoint",
        "model-1.npz",
        "model-2.npz",
    ]
    with tf.Session() as other:
        saver.restore(other, tf.train.latest_checkpoint(tmp_path))
        assert v.eval().tolist() == [4, 5]
        with pytest.raises(ValueError, match="not a valid checkpoint"):
            saver.restore(other, tmp_path / "model-0")
        with pytest.raises(tf.errors.NotFoundError, match="Key w not found"):
            tf.train.Saver({"w": v}).restore(other, tmp_path / "model-1")


def test_mistakes(session):
    x = tf.placeholder(tf.float32, (None, 3), name="x")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"must feed a value .* 'x'"):
        (x + 1).eval()
    with pytest.raises(ValueError, match=r"Cannot feed value of shape \(3, 2\)"):
        x.eval({x: TABLE.T})
    with pytest.raises(TypeError, match="reused"):
        session.run(3.0)
    with pytest.raises(ValueError, match="not an element of this graph"), tf.Graph().as_default():
        x + 1
    with pytest.raises(ValueError, match="No gradients"):
        tf.train.AdamOptimizer().minimize(tf.round(x) + tf.to_float(tf.Variable(1.0) > 0))
    with pytest.raises(RuntimeError, match="disable_eager_execution"), tf2.init_scope():
        tf.placeholder(tf.float32)
    session.close()
    with pytest.raises(RuntimeError, match="closed"):
        session.run(x)


def test_the_example(tmp_path):
    script = Path(__file__).parents[2] / "examples" / "session_regression.py"
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first, *_, trained, restored, best = map(float, re.findall(r"MSE (\S+)", done.stdout))
    assert first > 5 and trained == restored
    assert trained == pytest.approx(best, abs=1e-3) and best == pytest.approx(0.2455, abs=1e-4)
    assert "loss/sub loss/mse" in done.stdout and "regression-600" in done.stdout
    (log,) = (tmp_path / "logs").iterdir()
    assert log.read_bytes().count(b"MSE") > 30


@pytest.mark.parametrize("name", ["shape", "size", "ndim", "zeros_like", "ones_like"])
def test_an_unknown_rank_is_never_measured(name):
    with pytest.raises(ValueError, match="unknown rank"):
        getattr(keras.ops, name)(tf.placeholder(tf.float32))


def test_print_tuple_and_chained_assignments(session, capsys):
    v, x = tf.Variable(1), tf.placeholder(tf.int32)
    session.run(v.initializer)
    assert v.assign(5).assign_add(2).eval() == 7
    first, absent = tf.tuple([tf.Print(x, [x, x[0]], "x: "), None], None, [v.assign_add(1)])
    assert first.eval({x: [1, 2, 3, 4]}).tolist() == [1, 2, 3, 4]
    assert (absent, v.eval(), capsys.readouterr().err) == (None, 8, "x: [1 2 3]...[1]\n")


def test_metrics_accumulate_until_they_are_initialized_again(session, executor):
    labels, guesses = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.int32, [None, 1])
    names = "accuracy", "precision", "recall", "mean_absolute_error"
    values, updates = zip(*[getattr(tf.metrics, n)(labels, guesses) for n in names], strict=True)
    for _ in range(2):
        session.run(tf.local_variables_initializer())
        session.run(updates, {labels: [1, 0, 1], guesses: [[1], [0], [0]]})
        assert_allclose(session.run(updates, {labels: [1], guesses: [[1]]}), [0.75, 1, 2 / 3, 0.25])
        assert_allclose(session.run(values), [0.75, 1, 2 / 3, 0.25])


def test_dynamic_rnn_stops_at_each_length(session, executor):
    x, lengths = tf.placeholder(tf.float32, [None, None, 1]), tf.placeholder(tf.int32, [None])
    cell = tf.nn.rnn_cell.BasicRNNCell(1, activation=tf.nn.relu)
    outputs, state = tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
    assert tf.trainable_variables()[0].name == "rnn/basic_rnn_cell/kernel:0"
    session.run(tf.global_variables_initializer())
    session.run([tf.assign(v, np.ones(v.shape)) for v in tf.trainable_variables()])
    found = session.run([outputs[..., 0], state], {x: TABLE[..., None] + 2, lengths: [3, 2]})
    assert [each.tolist() for each in found] == [[[1, 3, 6], [4, 9, 0]], [[6], [9]]]


@pytest.mark.parametrize("is_static", [False, True])
def test_stacked_cells_train(session, is_static):
    cells, keep = tf.nn.rnn_cell, tf.placeholder(tf.float32)
    stack = cells.MultiRNNCell(
        [cells.DropoutWrapper(cells.LSTMCell(2), output_keep_prob=keep), cells.GRUCell(2)]
    )
    x = tf.placeholder(tf.float32, [None, 3, 1])
    if is_static:
        last = tf.nn.static_rnn(stack, tf.unstack(x, axis=1), dtype=tf.float32)[0][-1]
    else:
        start = stack.zero_state(tf.shape(x)[0], tf.float32)
        last = tf.nn.dynamic_rnn(stack, x, initial_state=start)[0][:, -1]
    loss = tf.reduce_mean(tf.square(last - 0.5))
    train = tf.train.AdamOptimizer(0.05).minimize(loss)
    session.run(tf.global_variables_initializer())
    before, feeds = session.run(tf.trainable_variables()), {x: TABLE[..., None], keep: 0.9}
    losses = [session.run([loss, train], feeds)[0] for _ in range(40)]
    assert len(before) == 6 and losses[-1] < losses[0] / 5
    assert all((a != v.eval()).any() for a, v in zip(before, tf.trainable_variables(), strict=True))


def test_word_vectors_train_on_sampled_classes_from_a_table(session):
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(list("abcd"), range(4)), 0
    )
    words, vectors = tf.placeholder(tf.string, [None]), tf.Variable(tf.random_normal([9, 3]))
    ids = table.lookup(words)
    weights, biases = tf.Variable(tf.zeros([9, 3])), tf.Variable(tf.zeros([9]))
    inputs = tf.nn.embedding_lookup(vectors, ids)
    loss = tf.reduce_mean(tf.nn.nce_loss(weights, biases, ids[:, None] + 5, inputs, 2, 9))
    train = tf.train.AdamOptimizer(0.1).minimize(loss)
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    losses = [session.run([loss, train], {words: list("abcd")})[0] for _ in range(60)]
    assert np.mean(losses[-20:]) < losses[0] * 0.7


def test_assigning_a_constant(session):
    v = tf.Variable(np.zeros(2))
    session.run(v.initializer)
    session.run(tf.assign(v, np.ones(2)))
    assert v.eval().tolist() == [1, 1]


def test_losses_and_metrics_pair_labels_and_weights_with_their_rows(session):
    x, rows = TABLE[:, :2], [1.0, 0.0]
    found = [
        tf.losses.mean_squared_error(x[:, 0], x[:, 1:]),
        tf.losses.absolute_difference(x, 2 * x, rows),
        tf.losses.sparse_softmax_cross_entropy([0, 1], 0 * x, [[2.0], [0.0]]),
        tf.metrics.mean(x, rows)[1],
    ]
    session.run(tf.local_variables_initializer())
    assert_allclose(session.run(found), [1, 1.5, 2 * np.log(2), -1.5], rtol=1e-6)
    assert tf.get_collection(tf.GraphKeys.LOSSES) == found[:3]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), [0, 3, 6, 6]),
        (("bilinear", True), [0, 2, 4, 6]),
        ((1,), [0, 0, 6, 6]),
    ],
)
def test_resizing_lines_up_the_corners(options, expected):
    x = tf.placeholder(tf.float32, [None, None, None, 1])
    out = tf.image.resize_images(x, [1, 4], *options)
    assert_allclose(out.eval({x: [[[[0], [6]]]]}).ravel(), expected, rtol=1e-6)


def test_poisson_takes_its_mean_first():
    assert tf.random_poisson(0, [2]).eval().tolist() == [0, 0]


def test_an_initializer_need_not_be_called():
    old = tf.initializers
    kinds = tf.ones_initializer, tf.zeros_initializer(tf.float32), old.random_uniform
    made = [tf.get_variable(f"v{n}", [99], initializer=kind) for n, kind in enumerate(kinds)]
    tf.global_variables_initializer().run()
    assert_allclose([x.eval().mean() for x in made], [1, 0, 0.5], atol=0.2)
