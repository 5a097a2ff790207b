"""Times TextVectorization on 25,000 review-sized texts: `python -m tests.benchmarks.text keras`.

The argument is "kerasish" or "keras", which needs TensorFlow. Times are the CPU's, in seconds.
"""

import contextlib
import importlib
import io
import os
import sys
import time

import numpy as np


def reviews(count=25_000):
    random = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = ["".join(random.choice(letters, 2 + n % 7)) for n in range(90_000)]
    words = np.array([w.title() + "," if n % 11 == 5 else w for n, w in enumerate(words)], object)
    lengths = random.lognormal(5.2, 0.65, count).astype(int) + 5
    return [" ".join(words[random.zipf(1.2, n) % len(words)]) for n in lengths]


def timed(name, function):
    start, clock = time.process_time(), time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):  # Keras draws progress bars.
        function()
    cpu, wall = time.process_time() - start, time.perf_counter() - clock
    print(f"{name:34}{cpu:7.2f} (wall {wall:.2f})", flush=True)


def main(package):
    os.environ["KERAS_BACKEND"] = "tensorflow"
    keras = importlib.import_module(package)
    tf = importlib.import_module("tensorflow" if package == "keras" else "kerasish.tf")
    layers, texts = keras.layers, reviews()
    x, y = tf.constant(texts), np.arange(len(texts)) % 2
    batches = tf.data.Dataset.from_tensor_slices(x).batch(32)
    words = layers.TextVectorization(20_000, output_sequence_length=250)
    pairs = layers.TextVectorization(2_000, ngrams=2, output_mode="tf_idf")
    timed("adapt, list", lambda: words.adapt(texts))
    timed("adapt, Dataset", lambda: words.adapt(batches))
    timed("call", lambda: words(x))
    timed("Dataset.map", lambda: list(batches.map(words)))
    timed("adapt, bigrams with tf_idf", lambda: pairs.adapt(batches))
    timed("Dataset.map, bigrams with tf_idf", lambda: sum(1 for _ in batches.map(pairs)))
    free = layers.TextVectorization(vocabulary=words.get_vocabulary())
    for name, first in ("fit", words), ("fit, no fixed length", free):
        rest = layers.Embedding(20_000, 16), layers.GlobalAveragePooling1D(), layers.Dense(1)
        model = keras.Sequential([keras.Input((), dtype="string"), first, *rest])
        model.compile("adam", "mse")
        timed(f"{name}, 3 epochs", lambda model=model: model.fit(x, y, epochs=3, verbose=0))
    rows = np.random.default_rng(0).zipf(1.5, (6, len(texts))) % 50
    table = {f"s{n}": tf.constant([f"kind {i}" for i in row]) for n, row in enumerate(rows)}
    space = keras.utils.FeatureSpace(dict.fromkeys(table, "string_categorical"))
    batches = tf.data.Dataset.from_tensor_slices(table).batch(32)
    timed("FeatureSpace, adapt", lambda: space.adapt(batches))
    timed("FeatureSpace, Dataset.map", lambda: list(batches.map(space)))
    model = keras.Model(space.get_inputs(), layers.Dense(1)(space.get_encoded_features()))
    model.compile("adam", "mse")
    timed("FeatureSpace, fit, 3 epochs", lambda: model.fit(table, y, epochs=3, verbose=0))


if __name__ == "__main__":
    main(sys.argv[1])
