"""A graph that starts with text trains as if it had been given the numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasish as keras
from kerasish import layers, ops, tf
from kerasish.executors.text import TextExecutable
from kerasish.jit import Function

TEXTS = np.array(["a b", "b c d", "d", "a a c", "c"] * 2)
TARGETS = np.arange(10) % 3.0


def trained(first, x, **arguments):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [*first, layers.Embedding(6, 1, mask_zero=True), layers.GlobalAveragePooling1D()]
    )
    model.compile("sgd", "mse")
    model.fit(x, TARGETS, batch_size=4, epochs=2, verbose=0, **arguments)
    return model.get_weights()[0], model.predict(x, batch_size=2, verbose=0)


@pytest.mark.parametrize("length", [3, None])
def test_training_on_text_equals_training_on_its_indices(executor, length):
    words = layers.TextVectorization(vocabulary=list("abcd"), output_sequence_length=length)
    for found, expected in zip(trained([words], TEXTS), trained([], words(TEXTS)), strict=True):
        assert_allclose(found, expected, rtol=1e-5)


def test_a_new_vocabulary_outdates_compiled_code():
    lookup = layers.StringLookup(vocabulary=["a"])
    function = Function(lookup)
    x = tf.constant(["a", "b"])
    assert function(x).tolist() == [1, 0]
    assert isinstance(function.program(x).executable, TextExecutable)
    lookup.set_vocabulary(["b"])
    assert function(x).tolist() == [0, 1]


def test_text_that_mixes_rows_is_read_a_batch_at_a_time():
    lookup = layers.StringLookup(vocabulary=["a", "b"])
    program = Function(lambda x: lookup(x[::-1]) * 2).program(tf.constant(["", ""]))
    table = tf.constant(["a", "b", "a", "c"]).numpy()
    runs = program.run_batches([table], range(4), stack=True)
    assert np.concatenate([outputs[0] for _, outputs in runs]).tolist() == [[4, 2], [0, 2]]


def test_text_that_follows_weights():
    names = layers.StringLookup(vocabulary=["a", "b"], invert=True, num_oov_indices=0)
    weight = keras.Variable([0.0, 1.0])
    function = Function(lambda x: names(ops.argmax(x * weight, -1)))
    assert function(np.ones((1, 2), "float32")).tolist() == [b"b"]


def test_an_unknown_category_stops_training_before_any_step():
    lookup = layers.StringLookup(vocabulary=["a"], num_oov_indices=0, output_mode="one_hot")
    model = keras.Sequential([keras.Input((), dtype="string"), lookup, layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="lacks 'z'"):
        model.fit(["a"] * 9 + ["z"], TARGETS, batch_size=2, verbose=0)


@pytest.mark.filterwarnings("error")
def test_own_code_after_unpadded_text_is_compiled():
    words = layers.TextVectorization(vocabulary=["a", "b"])
    text = keras.Input((), dtype="string")
    model = keras.Model(text, layers.Lambda(lambda x: x - 2)(words(text)))
    for texts, expected in (["a b"], [[0, 1]]), (["b b a"], [[1, 1, 0]]), (["b"], [[1]]):
        assert model.predict(np.array(texts), verbose=0).tolist() == expected
