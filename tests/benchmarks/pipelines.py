"""Seconds an epoch of `fit` from arrays and from Datasets: `python pipelines.py [keras]`.

With `keras`, it times real Keras on TensorFlow with `tf.data`.
"""

import os
import sys
import time

import numpy as np

if sys.argv[1:] == ["keras"]:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras
    import tensorflow as tf
else:
    import kerasish as keras
    from kerasish import tf


def scaled(x, y):
    return tf.cast(x, tf.float32) / 255, y


def epoch_seconds(features, units, data):
    """The best epoch after the first."""
    layers = [keras.layers.Dense(units, "relu"), keras.layers.Dense(10, "softmax")]
    model = keras.Sequential([keras.Input((features,)), *layers])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    ends = []
    timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(*data, epochs=3 if keras.__name__ == "keras" else 8, verbose=0, callbacks=[timer])
    return np.diff(ends).min()


def main(rows=16_000):
    random, slices = np.random.default_rng(0), tf.data.Dataset.from_tensor_slices
    for features, units in (16, 32), (784, 128):
        pixels, y = (
            random.integers(0, 256, (rows, features), np.uint8),
            random.integers(0, 10, rows),
        )
        x = (pixels / 255).astype("float32")
        feeds = {
            "arrays": (x, y),
            "shuffle.batch": (slices((x, y)).shuffle(rows).batch(32).prefetch(tf.data.AUTOTUNE),),
            "map.shuffle.batch": (slices((pixels, y)).map(scaled).shuffle(1000).batch(32),),
            "shuffle.batch.map": (slices((pixels, y)).shuffle(1000).batch(32).map(scaled),),
        }
        for name, data in feeds.items():
            print(f"{features}-{units}-10 {name:18} {epoch_seconds(features, units, data):.4f}")


if __name__ == "__main__":
    main()
