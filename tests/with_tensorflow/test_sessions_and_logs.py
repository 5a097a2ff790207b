"""Sessions against `tensorflow.compat.v1`, and our logs in TensorBoard's own reader."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerasish.tf.compat import v1 as ours
from tests.support.summaries import write_all

theirs = pytest.importorskip("tensorflow").compat.v1
OPTIMIZERS = {
    "GradientDescent": {},
    "Momentum": {"momentum": 0.9, "use_nesterov": True},
    "Adam": {},
    "RMSProp": {"momentum": 0.5, "centered": True},
    "Adagrad": {},
    "Adadelta": {"epsilon": 0.1},
}


def trained(tf, name):
    with tf.Session(graph=tf.Graph()) as session:
        w, x = tf.Variable([0.3, -0.3]), tf.placeholder(tf.float32)
        steps = tf.train.get_or_create_global_step()
        rate = tf.train.exponential_decay(0.02, steps, 3, 0.5, staircase=True)
        optimizer = getattr(tf.train, f"{name}Optimizer")(rate, **OPTIMIZERS[name])
        train = optimizer.minimize(tf.reduce_sum(tf.square(w[0] * x + w[1] + x)), steps)
        tf.global_variables_initializer().run()
        for _ in range(10):
            train.run({x: [1, 2, 3]})
        return session.run(w)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers(name):
    assert_allclose(trained(ours, name), trained(theirs, name), rtol=1e-4)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_resizing(method, align_corners):
    x = np.random.default_rng(0).integers(0, 256, (2, 5, 7, 3), "uint8")
    for size in (3, 11), (8, 1):
        found, expected = (
            tf.image.resize_images(x, size, method, align_corners).numpy() for tf in (ours, theirs)
        )
        assert found.dtype == expected.dtype
        assert_allclose(found, expected, rtol=1e-4)


def names(tf):
    with tf.Graph().as_default():
        x, made = tf.placeholder(tf.float32, (None, 3)), []
        for _ in range(2):
            with tf.variable_scope("block", reuse=tf.AUTO_REUSE), tf.name_scope("inner") as scope:
                w, b = tf.get_variable("w", (3, 1)), tf.Variable(0.0)
                y = tf.add(tf.matmul(x, w), b)
                made += [tf.constant(1), w, b, y, y - 1, 2 * y, y / 2, y[0], -y, tf.nn.relu(y)]
                made += [tf.reduce_sum(y), tf.argmax(y), tf.identity(y, name=scope), y > 0]
        return [tensor.name for tensor in made]


def test_names():
    assert names(ours) == names(theirs)


def test_tensorboard_reads_the_logs(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    history = write_all(tmp_path)
    eager, session, train = (
        events.EventAccumulator(str(tmp_path / name)).Reload()
        for name in ("eager", "session", "train")
    )
    assert [(x.step, x.value) for x in eager.Scalars("square")] == [(0, 0), (1, 1), (2, 4)]
    assert eager.Images("pictures/0")[0].encoded_image_string.startswith(b"\x89PNG")
    assert eager.Histograms("data/spread")[0].histogram_value.num == 4
    assert eager.SummaryMetadata("note").plugin_data.plugin_name == "text"
    assert "loss/Mean" in [node.name for node in session.Graph().node]
    assert_allclose([x.value for x in train.Scalars("epoch_loss")], np.float32(history["loss"]))
    assert "out" in [node.name for node in train.Graph().node]
