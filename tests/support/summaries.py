"""Writes logs for TensorBoard in each of the three ways, for the tests of two readers."""

import numpy as np

import kerasish as keras
from kerasish import tf

PICTURES = np.linspace(0, 1, 24, dtype="float32").reshape(2, 3, 4, 1)


def write_all(folder):
    """Fills `eager`, `session`, `train` and `validation`. Returns the History of the fit."""

    @tf.function
    def log(step):
        tf.summary.scalar("square", step * step, step)

    log(tf.constant(9))  # There is no writer yet.
    with tf.summary.create_file_writer(folder / "eager").as_default(step=7):
        tf.summary.trace_on()
        for step in range(3):
            log(tf.constant(step))
        tf.summary.trace_export("log", step=0)
        with tf.summary.record_if(False):
            tf.summary.scalar("never", 1)
        with tf.name_scope("data"):
            tf.summary.histogram("spread", [1, 2, 2, 5])
        tf.summary.image("pictures", PICTURES)
        tf.summary.text("note", "héllo")

    v1 = tf.compat.v1
    with v1.Session(graph=v1.Graph()) as session:
        x = v1.placeholder(tf.float32, (None, 3, 4, 1), name="x")
        with v1.name_scope("loss"):
            v1.summary.scalar("average", v1.reduce_mean(x))
        v1.summary.histogram("spread", x), v1.summary.image("pictures", x, 1)
        with v1.summary.FileWriter(folder / "session", session.graph) as writer:
            writer.add_summary(v1.summary.merge_all().eval({x: PICTURES}), 4)
            writer.add_summary(v1.Summary(value=[v1.Summary.Value(tag="own", simple_value=2)]), 5)

    layers = [keras.layers.Flatten(name="flat"), keras.layers.Dense(1, name="out")]
    model = keras.Sequential([keras.Input((3, 4, 1)), *layers], name="net")
    model.compile("sgd", "mse")
    board = keras.callbacks.TensorBoard(folder, histogram_freq=2, write_images=True, update_freq=2)
    data = PICTURES, np.ones(2)
    return model.fit(*data, 1, 3, verbose=0, validation_data=data, callbacks=[board]).history
