"""Keras's names stay plain beside TensorFlow's, and `tf.config` takes effect."""

import json
import subprocess
import sys

import numpy as np
import pytest

import kerasish as keras
from kerasish import tf

FOREIGN = "<dtype:", "tf.float", "tf.int", "TensorShape"


def test_keras_gives_dtypes_as_plain_names():
    layer, backend = keras.layers.Dense(2, dtype=tf.float32), keras.backend
    names = [
        *(layer.dtype, layer.compute_dtype, layer.variable_dtype, layer.input_dtype),
        *(keras.ops.dtype(tf.ones(1)), backend.floatx(), backend.standardize_dtype(tf.float32)),
        backend.result_type(tf.float32, int),
    ]
    assert repr(names) == repr(["float32"] * 8)
    assert all(name == tf.float32 for name in names)


def test_configs_hold_plain_dtypes_and_shapes():
    x = tf.ones((2, 3, 4))
    inputs = keras.Input(x.shape[1:], dtype=x.dtype)
    layers = [
        keras.layers.GRU(4, return_sequences=True, dtype=x.dtype),
        keras.layers.Reshape(x.shape[1:]),
        keras.layers.Dropout(0.1, noise_shape=x.shape),
        keras.layers.SpatialDropout1D(0.1, dtype=x.dtype),
        keras.layers.Lambda(keras.ops.relu, output_shape=x.shape[1:]),
    ]
    model = keras.Model(inputs, keras.layers.Add()([layer(inputs) for layer in layers]))
    others = keras.metrics.Mean(dtype=tf.float64), keras.losses.Huber(dtype=tf.float64)
    configs = [thing.get_config() for thing in (model, *model.layers, *others)]
    configs += [layer.get_build_config() for layer in model.layers]
    assert json.loads(model.to_json())
    assert [form for form in FOREIGN if form in repr(configs)] == []


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: keras.layers.LSTM(2)(x, initial_state=[x[0], x[0]]),
        lambda x: keras.layers.Add()([x, x[..., :3]]),
        lambda x: keras.layers.Concatenate()([x, x[:, :2]]),
        lambda x: keras.layers.Dot(1)([x, x[:, :2]]),
        lambda x: keras.layers.Attention()([x, x[..., :3]]),
        lambda x: keras.layers.Reshape(x.shape)(x),
        lambda x: keras.Sequential([keras.Input(x.shape), keras.layers.Dense(1)])(x),
        lambda x: keras.random.normal(x.shape, dtype=tf.int32),
        lambda x: keras.random.randint(x.shape, 0, 2, dtype=x.dtype),
        lambda x: keras.ops.reshape(x, x.shape[1:]),
        lambda x: keras.ops.broadcast_to(x, x.shape[:2]),
        lambda x: keras.ops.stack([x, x[0]]),
        lambda x: keras.Variable(x).assign(x[0]),
        lambda x: tf.data.Dataset.from_tensor_slices((x, x[0])),
        lambda x: list(tf.data.Dataset.from_tensors(x).padded_batch(1, x.shape[::-1])),
    ],
)
def test_errors_show_plain_dtypes_and_shapes(mistake):
    with pytest.raises((ValueError, TypeError)) as caught:
        mistake(tf.constant(np.ones((2, 3, 4), "float32")))
    text = " ".join([str(caught.value), *getattr(caught.value, "__notes__", [])])
    assert not any(form in text for form in FOREIGN), text


def test_threads_are_set_before_the_first_kernel():
    program = """
import pytest
from kerasish import config, tf
config.set_executor("native")
threading = tf.config.threading
threading.set_inter_op_parallelism_threads(2)
threading.set_intra_op_parallelism_threads(3)
tf.function(tf.exp)(tf.ones(2))
from kerasish.executors.native.target import host
assert host().threads == threading.get_intra_op_parallelism_threads() == 3
assert threading.get_inter_op_parallelism_threads() == 2
with pytest.raises(RuntimeError, match="already compiled"):
    threading.set_intra_op_parallelism_threads(1)
tf.config.optimizer.set_jit(True)
assert tf.config.optimizer.get_jit() == "autoclustering"
tf.config.set_soft_device_placement(True)
with tf.device("/GPU:0"):
    assert "CPU" in tf.ones(1).device
tf.autograph.set_verbosity(0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_version_1s_initializers_have_its_defaults():
    old = tf.compat.v1.initializers
    assert (old.random_normal().stddev, old.truncated_normal().stddev) == (1, 1)
    assert (old.random_uniform().minval, old.random_uniform().maxval) == (0, 1)
    assert old.he_normal()((2, 3)).shape == (2, 3)


@pytest.mark.parametrize("library", [tf, tf.compat.v1])
def test_an_option_that_we_lack_is_not_taken_for_a_name(library):
    x = tf.ones((1, 11, 11, 1))
    with pytest.raises(TypeError, match="takes"):
        library.image.ssim(x, x, 1.0, 11, 1.5, 0.01, 0.03, True)
