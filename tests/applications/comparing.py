"""Gives an application the weights that Keras saved for it, and compares the two.

`python -m tests.applications.comparing [NAME ...]` does so at full size, with the tops.
"""

import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

os.environ.setdefault("KERAS_BACKEND", "jax")

import h5py
import keras
import numpy as np
from numpy.testing import assert_allclose

import kerasish


def theirs(name, **arguments):
    """Keras's model, with random statistics and biases too. NumPy draws them, as JAX is slow to."""
    keras.backend.clear_session(free_memory=False)
    generator = np.random.default_rng(0)

    def kernel(self, shape, dtype=None):
        # About He's scale, so that the input still counts after a hundred layers.
        is_depthwise = len(shape) == 4 and shape[-1] == 1
        gain = 16
        if is_depthwise and name.startswith("Efficient"):  # Their gates halve every signal.
            gain = {"6": 54, "7": 46}.get(name[-1], 64)  # More would make them chaotic.
        fan = np.prod(shape[:2] if is_depthwise else shape[:-1])
        return (generator.random(shape, "float32") - 0.5) * float((gain / fan) ** 0.5)

    def near(middle):
        return lambda self, shape, dtype=None: generator.normal(middle, 0.05, shape).astype(dtype)

    with (
        mock.patch.object(keras.initializers.VarianceScaling, "__call__", kernel),
        mock.patch.object(keras.initializers.Zeros, "__call__", near(0)),
        mock.patch.object(keras.initializers.Ones, "__call__", near(1)),
    ):
        return getattr(keras.applications, name)(weights=None, **arguments)


def save_as_published(model, path):
    """In the old format of the public files, whose layers are matched by their order."""
    model.save(path)
    with h5py.File(path, "a") as file:
        file.attrs.clear()
        file.attrs.update(file["model_weights"].attrs)
        for layer in model.layers:
            file.move(f"model_weights/{layer.name}", layer.name)
        del file["model_weights"]


def _layout(model):
    def settings(layer):
        names = "activation", "epsilon", "momentum", "padding", "rate", "strides", "noise_shape"
        config = layer.get_config()
        return {
            name: str(config[name]).replace("[", "(").replace("]", ")")
            for name in names
            if name in config
        }

    return [(x.name, type(x).__name__, tuple(x.output.shape), settings(x)) for x in model.layers]


def compare(name, folder, **arguments):
    """The largest error in the outputs, as a share of how much they vary between images."""
    reference = theirs(name, **arguments)
    kerasish.backend.clear_session()
    model = getattr(kerasish.applications, name)(weights=None, **arguments)
    assert model.name == reference.name
    assert _layout(model) == _layout(reference)
    weights = reference.get_weights()
    for path, save in ("a.weights.h5", keras.Model.save_weights), ("old.h5", save_as_published):
        save(reference, folder / path)
        model.set_weights([np.zeros_like(weight) for weight in weights])
        model.load_weights(folder / path)
        assert all(map(np.array_equal, model.get_weights(), weights))
    x = np.random.default_rng(1).uniform(0, 255, (2, *model.input_shape[1:])).astype("float32")
    x[0] *= np.linspace(0, 1, x.shape[2])[:, None]
    x = x if name.startswith("Efficient") else x / 127.5 - 1
    expected, found = reference.predict(x, verbose=0), model.predict(x, verbose=0)
    spread = np.abs(expected[0] - expected[1]).max()
    assert_allclose(found, expected, rtol=0, atol=spread * 1e-2)
    return np.abs(found - expected).max() / spread


if __name__ == "__main__":
    every = [
        x for x in dir(kerasish.applications) if x[0].isupper() and hasattr(keras.applications, x)
    ]
    for name in sys.argv[1:] or every:
        with tempfile.TemporaryDirectory() as folder:
            print(name, compare(name, Path(folder), classifier_activation=None), flush=True)
