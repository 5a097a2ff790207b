"""Time the small jobs that people wait for, in kerasish and in Keras on each backend.

    python latency.py --peers PEERS_PYTHON [--only kerasish,keras-tf] [--cold] [--json FILE]

Run it with the Python that has kerasish. Every figure is in microseconds; lower is better.
"""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from functools import partial

import processes

BACKENDS = {"kerasish": "", "keras-tf": "tensorflow", "keras-jax": "jax", "keras-torch": "torch"}


def once(job):
    start = time.perf_counter()
    job()
    return 1e6 * (time.perf_counter() - start)


def warm(job, repeats):
    job()
    return statistics.median(once(job) for _ in range(repeats))


def keras_jobs(library):
    yield "import", once(lambda: importlib.import_module(library).layers.Dense)
    import numpy as np

    keras = importlib.import_module(library)
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(150, 4)).astype("float32"), rng.integers(3, size=150)
    dense = keras.layers.Dense
    model = keras.Sequential([keras.Input((4,)), dense(16, "relu"), dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    yield (
        "fit_500_small_epochs",
        once(lambda: model.fit(x, y, epochs=500, validation_split=0.2, verbose=0)),
    )
    yield "predict_one_row", warm(lambda: model.predict(x[:1], verbose=0), 50)
    yield "call_one_row", warm(lambda: model(x[:1]), 200)
    yield "train_on_batch", warm(lambda: model.train_on_batch(x[:32], y[:32]), 200)


def tf_jobs(tf):
    w, b = tf.Variable(tf.random.normal((4, 3))), tf.Variable(tf.zeros((3,)))
    x, y = tf.random.normal((32, 4)), tf.constant([0, 1, 2, 1] * 8)

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.one_hot(y, 3) - tf.nn.softmax(x @ w + b)))
        for variable, grad in zip((w, b), tape.gradient(loss, [w, b]), strict=True):
            variable.assign_sub(0.1 * grad)

    yield "tape_step_eager", warm(step, 300)
    yield "tape_step_function", warm(tf.function(step), 300)
    layers = tf.keras.layers
    deep, row = (
        tf.keras.Sequential([layers.Dense(100, "relu") for _ in range(100)]),
        tf.ones((1, 100)),
    )
    conv, image = layers.Conv2D(100, 3), tf.random.normal((1, 100, 100, 100))
    for name, model, value in ("100_dense", deep, row), ("conv", conv, image):
        compiled = tf.function(model)
        yield f"{name}_eager", warm(partial(model, value), 20)
        yield f"{name}_function", warm(partial(compiled, value), 20)


def run_column(contestant):
    figures = dict(keras_jobs("kerasish" if contestant == "kerasish" else "keras"))
    module = {"kerasish": "kerasish.tf", "keras-tf": "tensorflow"}.get(contestant)
    if module and importlib.util.find_spec(module):
        figures.update(tf_jobs(importlib.import_module(module)))
    print(json.dumps(figures))


def measure(options, contestant):
    arguments = [__file__, "--column", contestant]
    variables = {"KERAS_BACKEND": BACKENDS[contestant]}
    try:
        return processes.measure(options, contestant, arguments, variables)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{contestant} failed:\n{error.stderr}")


def main():
    parser = processes.make_parser(__doc__, BACKENDS)
    parser.add_argument("--column", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.column:
        return run_column(options.column)

    rows, leads = {}, []
    for contestant in options.only.split(","):
        for job, micros in measure(options, contestant).items():
            rows.setdefault(job, {})[contestant] = micros
    for job, row in rows.items():
        cells = [f"{contestant} {micros:,.0f} " for contestant, micros in row.items()]
        if found := processes.lead(row):
            leads.append(found[0])
            cells.append(f"{found[0]:.1f}x the fastest")
        print(f"{job:22}", *cells)
    processes.finish(options, rows, leads)


if __name__ == "__main__":
    main()
