"""`tf.train.Checkpoint` and its manager."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kerasish as keras
from kerasish import tf

X = np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)


class Late(tf.Module):
    def __call__(self, x):
        if not hasattr(self, "scale"):
            self.scale = tf.Variable(tf.random.normal((3,)))
        return x * self.scale


class Run:
    """A model that has made no variable yet, and its optimizer."""

    def __init__(self, wrap=lambda step: step):
        layers = [keras.layers.Dense(4), keras.layers.Dropout(0.5), keras.layers.Dense(1)]
        self.late, self.net, self.adam = (
            Late(),
            keras.Sequential(layers),
            keras.optimizers.Adam(0.1),
        )
        self.checkpoint = tf.train.Checkpoint(net=self.net, late=self.late, adam=self.adam)
        self.step = wrap(self._step)

    def _step(self):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(self.net(self.late(X), training=True) ** 2)
        self.adam.minimize(loss, [self.late.scale, *self.net.trainable_weights], tape)
        return loss


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function], ids=["eager", "compiled"])
def test_training_continues_in_variables_that_are_made_later(tmp_path, wrap):
    first = Run(wrap)
    first.step(), first.step()
    path = first.checkpoint.save(tmp_path / "new" / "run")
    assert path == tf.train.latest_checkpoint(tmp_path / "new") == f"{tmp_path}/new/run-1"
    second = Run(wrap)
    status = second.checkpoint.restore(path)
    with pytest.raises(AssertionError, match="No variable has taken"):
        status.assert_consumed()
    assert [float(second.step()) for _ in range(3)] == [float(first.step()) for _ in range(3)]
    status.assert_consumed()


def test_a_checkpoint_that_is_not_kept_still_restores_later(tmp_path):
    old, new = keras.layers.Dense(2), keras.layers.Dense(2)
    expected = old(X)
    path = tf.train.Checkpoint(old).write(tmp_path / "layer")
    tf.train.Checkpoint(new).restore(path)
    assert_array_equal(new(X), expected)


def test_the_manager_keeps_the_newest(tmp_path):
    count = tf.Variable(0)
    for _ in range(2):
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(count=count), tmp_path, 2)
        count.assign(0)
        manager.restore_or_initialize()
        for _ in range(2):
            count.assign_add(10)
            manager.save()
    assert sorted(x.name for x in tmp_path.iterdir()) == ["checkpoint", "ckpt-3.npz", "ckpt-4.npz"]
    assert tf.train.load_variable(tmp_path, "count") == 40
    assert tf.train.list_variables(tmp_path) == [("count", []), ("save_counter", [])]


def test_bad_files_change_nothing(tmp_path):
    path = tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable([1.0])).write(tmp_path / "x")
    checkpoint = tf.train.Checkpoint(a=tf.Variable(0.0), b=tf.Variable([0.0, 0.0]))
    with pytest.raises(ValueError, match=r"float32\[1\] for 'b'"):
        checkpoint.restore(path)
    with pytest.raises(tf.errors.NotFoundError):
        checkpoint.restore(tmp_path / "y")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "x.npz").read_bytes()[:-30])
    np.savez(tmp_path / "pickled.npz", version=1, **{"values/a": np.array(None)})
    for name in "cut", "pickled":
        with pytest.raises(tf.errors.DataLossError):
            checkpoint.restore(tmp_path / name)
    np.savez(tmp_path / "future.npz", version=2)
    with pytest.raises(NotImplementedError, match="Upgrade"):
        checkpoint.restore(tmp_path / "future")
    checkpoint.restore(None).expect_partial()
    assert float(checkpoint.a) == 0
    with pytest.raises(ValueError, match="cannot save epoch=3"):
        tf.train.Checkpoint(epoch=3)
