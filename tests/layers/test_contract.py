"""What holds for every exported layer: eager and compiled runs agree, and files bring it back.

A layer whose defaults do not suffice fails here until it has a row.
"""

import inspect
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import layers, ops, tree
from kerasish.core.settings import settings
from tests.support.checking import run_compiled

RNG = np.random.default_rng(0)


def floats(*shape):
    # Sixteenths, which every float type holds exactly.
    return (RNG.integers(1, 16, (2, *shape)) / 16).astype("float32")


LINE, IMAGE, INDICES = floats(4, 3), floats(8, 8, 3), np.array([[0, 2, 1], [3, 3, 1]], "int32")
WORDS, SOUND = np.array([["a b"], ["b c"]], object), floats(64, 1)
# Values for arguments that have no default, by name.
REQUIRED = {
    **dict.fromkeys(["units", "filters", "kernel_size", "pool_size", "output_size", "n"], 2),
    **dict.fromkeys(["num_heads", "key_dim", "head_dim", "num_query_heads", "output_dim"], 2),
    **dict.fromkeys(["height", "width", "num_bins", "input_dim"], 5),
    **dict.fromkeys(["rate", "stddev", "scale", "factor", "height_factor", "width_factor"], 0.25),
    "num_key_value_heads": 1,
}
# For each layer that needs more: its arguments, and its inputs. A tuple is several arguments.
ROWS = {
    "Activation": lambda: ({"activation": "tanh"}, LINE),
    "Dot": lambda: ({"axes": 1}, [LINE, LINE]),
    "EinsumDense": lambda: ({"equation": "abc,cd->abd", "output_shape": (4, 2)}, LINE),
    "GroupNormalization": lambda: ({"groups": 3}, IMAGE),
    "Lambda": lambda: ({"function": lambda x: x * x}, LINE),
    "Permute": lambda: ({"dims": (2, 1)}, LINE),
    "RepeatVector": lambda: ({}, LINE[:, 0]),
    "Reshape": lambda: ({"target_shape": (-1,)}, LINE),
    "Add Average Concatenate Maximum Minimum Multiply Subtract": lambda: ({}, [LINE, LINE / 2]),
    "Attention AdditiveAttention": lambda: ({}, [LINE, LINE / 2]),
    "MultiHeadAttention GroupedQueryAttention": lambda: ({}, (LINE, LINE / 2)),
    "Embedding ReversibleEmbedding Hashing": lambda: ({}, INDICES),
    "GRU LSTM SimpleRNN": lambda: ({}, LINE),
    "GRUCell SimpleRNNCell": lambda: ({}, (LINE[:, 0], [floats(2)])),
    "LSTMCell": lambda: ({}, (LINE[:, 0], [floats(2), floats(2)])),
    "StackedRNNCells": lambda: ({"cells": [layers.GRUCell(2)]}, (LINE[:, 0], [floats(2)])),
    "RNN": lambda: ({"cell": layers.LSTMCell(2)}, LINE),
    "Bidirectional": lambda: ({"layer": layers.GRU(2)}, LINE),
    "TimeDistributed SpectralNormalization": lambda: ({"layer": layers.Dense(2)}, LINE),
    "Pipeline": lambda: ({"layers": [layers.Rescaling(2.0), layers.RandomFlip(seed=1)]}, IMAGE),
    "CategoryEncoding": lambda: ({"num_tokens": 4}, INDICES),
    "Discretization": lambda: ({"bin_boundaries": [0.3, 0.6]}, LINE),
    "HashedCrossing": lambda: ({}, [INDICES[:, :1], INDICES[:, 1:2]]),
    "IntegerLookup": lambda: ({"vocabulary": [1, 2]}, INDICES),
    "StringLookup": lambda: ({"vocabulary": ["a b"]}, WORDS),
    "TextVectorization": lambda: ({"vocabulary": ["a", "b"], "output_sequence_length": 3}, WORDS),
    "RandomPosterization": lambda: ({"factor": 4}, IMAGE * 240),
    "MelSpectrogram": lambda: (
        {"fft_length": 16, "sequence_stride": 8, "num_mel_bins": 4},
        SOUND[..., 0],
    ),
    "STFTSpectrogram": lambda: ({"frame_length": 16}, SOUND),
}
ROW_OF = {name: row for names, row in ROWS.items() for name in names.split()}
# These compute nothing by themselves. The last two are what a model's `add_loss` and the like add.
NOT_RUN = "Layer", "InputLayer", "Wrapper", "AddLoss", "AddMetric"
EXPORTED = {
    thing.__name__: thing
    for thing in (getattr(layers, name) for name in dir(layers))
    if isinstance(thing, type) and issubclass(thing, layers.Layer)
}
each_layer = pytest.mark.parametrize("name", sorted(EXPORTED.keys() - set(NOT_RUN)))


def usual_inputs(name):
    rank = re.search(r"([123])D", name)
    return floats(*[4] * (int(rank[1]) + ("LSTM" in name)), 3) if rank else IMAGE


def model_of(name):
    """A model of one layer, with the same weights and seeds each time, and its flat inputs."""
    kerasish.utils.set_random_seed(0)
    arguments, inputs = ROW_OF[name]() if name in ROW_OF else ({}, INPUTS[name])
    for key, parameter in inspect.signature(EXPORTED[name].__init__).parameters.items():
        if key in REQUIRED and parameter.default is parameter.empty:
            arguments.setdefault(key, REQUIRED[key])
    starts = tree.map_structure(lambda x: kerasish.Input(x.shape[1:], dtype=x.dtype), inputs)
    outputs = EXPORTED[name](**arguments)(*(starts if type(starts) is tuple else [starts]))
    model = kerasish.Model(tree.flatten(starts), tree.flatten(outputs))
    for weight in model.trainable_weights:
        weight.assign(np.random.default_rng(0).integers(-8, 8, weight.shape) / 16)
    return model, tree.flatten(inputs)


INPUTS = {name: usual_inputs(name) for name in EXPORTED}


def results(model, *inputs):
    """The outputs in training, their gradients for the weights, and the outputs after it."""
    with kerasish.GradientTape() as tape:
        outputs = tree.flatten(model(list(inputs), training=True))
    grads = tape.gradient(outputs[0], model.trainable_weights, unconnected_gradients="zero")
    return [*outputs, *grads, *tree.flatten(model(list(inputs), training=False))]


def test_every_row_is_for_a_layer():
    assert {*ROW_OF, *NOT_RUN} <= EXPORTED.keys()


@each_layer
def test_it_runs_eagerly_and_natively_and_survives_a_file(name, tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "executor", "reference")
    model, inputs = model_of(name)
    expected = results(model, *inputs)
    for found, output in zip(expected, model.outputs, strict=False):
        assert found.dtype == output.dtype
        assert output.shape.is_compatible_with(found.shape)
    model_of(name)[0].save(tmp_path / "model.keras")
    again = kerasish.saving.load_model(tmp_path / "model.keras")
    assert type(again.layers[-1]) is EXPORTED[name]
    for a, b in zip(results(again, *inputs), expected, strict=True):
        assert_array_equal(a, b, strict=True)
    monkeypatch.setattr(settings, "executor", "native")
    model, _ = model_of(name)
    compiled = run_compiled(lambda *xs: results(model, *xs), *map(ops.convert_to_tensor, inputs))
    for a, b in zip(compiled, expected, strict=True):
        assert_allclose(a, b, rtol=1e-3, atol=1e-4, strict=True)


@each_layer
def test_it_obeys_each_dtype_policy(name, monkeypatch):
    monkeypatch.setattr(settings, "executor", "reference")
    model, inputs = model_of(name)
    expected = tree.flatten(model(inputs, training=False))
    for policy in "mixed_float16", "mixed_bfloat16", "float16", "bfloat16", "float64":
        monkeypatch.setattr(settings, "dtype_policy", policy)
        model, _ = model_of(name)
        found, layer = results(model, *inputs), model.layers[-1]
        assert {w.dtype for w in model.trainable_weights} <= {layer.variable_dtype}
        # As in Keras, counts have the dtype of weights, since a half float would round them.
        if expected[0].dtype.is_floating and name != "CategoryEncoding":
            assert {found[0].dtype, found[-1].dtype, model.outputs[0].dtype} == {
                layer.compute_dtype
            }
        assert all(np.isfinite(np.float64(x)).all() for x in found)
        found = tree.flatten(model_of(name)[0](inputs, training=False))
        for a, b in zip(found, expected, strict=True):
            assert_allclose(
                np.float64(a), b, rtol=0.03, atol=0.03 * np.abs(b).max(), err_msg=policy
            )
