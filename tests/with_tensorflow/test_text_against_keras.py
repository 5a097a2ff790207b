"""The text and tabular layers give Keras's values, and each opens the other's files."""

import inspect
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import tf
from kerasish.ops.hashing import cross_buckets, hash_buckets, murmur64
from kerasish.preprocessing import text
from tests.support.text_cases import (
    CASES,
    IDS_OF_CASES,
    TABLE,
    TEXTS,
    feature_space,
    made,
    model_of,
)

tensorflow = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")


def assert_same(ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape
    if ours.dtype == object:
        assert ours.tolist() == np.vectorize(tensorflow.compat.as_bytes, "O")(theirs).tolist()
    else:
        assert ours.dtype.kind == theirs.dtype.kind
        assert_allclose(ours, theirs, rtol=1e-6, atol=1e-7)


def narrowed(x):
    """Keras on JAX has no int64."""
    return x % 1000 if np.asarray(x).dtype.kind == "i" else x


@pytest.mark.parametrize("case", CASES, ids=IDS_OF_CASES)
def test_values_and_files(case, tmp_path):
    name, arguments, x, adapts = case
    if arguments.get("invert") and name == "StringLookup":
        pytest.skip("Keras cannot return strings on JAX.")
    x = narrowed(x)
    ours, theirs = (made(package, name, arguments, x, adapts) for package in (kerasish, keras))
    expected = theirs(x)
    assert_same(ours(x), expected)
    assert set(ours.get_config()) == set(theirs.get_config())
    if hasattr(theirs, "get_vocabulary"):
        assert ours.get_vocabulary() == theirs.get_vocabulary()
    model_of(keras, theirs, x).save(tmp_path / "theirs.keras")
    assert_same(kerasish.models.load_model(tmp_path / "theirs.keras")(np.array(x)), expected)
    model_of(kerasish, ours, x).save(tmp_path / "ours.keras")
    assert_same(ours(x), keras.models.load_model(tmp_path / "ours.keras").layers[0](x))


@pytest.mark.parametrize("name", sorted({case[0] for case in CASES} | {"HashedCrossing"}))
def test_signatures(name):
    ours, theirs = (
        [
            (p.name, p.default)
            for p in inspect.signature(cls).parameters.values()
            if p.name != "kwargs"
        ]
        for cls in (getattr(kerasish.layers, name), getattr(keras.layers, name))
    )
    assert ours == theirs


def test_odd_tokens_in_files(tmp_path):
    path, odd = tmp_path / "model.keras", ["a\nb", "c\r", "", " d", "é\u2028x"]
    layer = made(kerasish, "StringLookup", {}, odd, True)
    model_of(kerasish, layer, odd).save(path)
    assert keras.models.load_model(path).layers[0].get_vocabulary() == layer.get_vocabulary()
    for arguments in (
        ("StringLookup", {}, odd[1:]),
        ("TextVectorization", {"split": "character"}, odd),
    ):
        layer = made(keras, *arguments, True)
        model_of(keras, layer, odd).save(path)
        assert kerasish.models.load_model(path).layers[0].get_vocabulary() == layer.get_vocabulary()
    model_of(keras, made(keras, "StringLookup", {}, odd, True), odd).save(path)
    with pytest.raises(ValueError, match="line breaks were inside tokens"):
        kerasish.models.load_model(path)


def test_hashes_of_every_length():
    random, count = np.random.default_rng(0), 2**63 - 1
    texts, strings = [random.bytes(size) for size in range(260)], tensorflow.strings
    assert_array_equal(hash_buckets(texts, count), strings.to_hash_bucket_fast(texts, count))
    assert_array_equal(
        hash_buckets(texts, count, None, murmur64), strings.to_hash_bucket(texts, count)
    )
    expected = strings.to_hash_bucket_strong(texts, count, [3, 9])
    assert_array_equal(hash_buckets(texts, count, [3, 9]), expected)
    columns = tensorflow.constant(texts), tensorflow.range(-100, 160)
    expected = keras.layers.HashedCrossing(2**30)(columns)
    assert_array_equal(cross_buckets([x.numpy() for x in columns], 2**30), expected)


def test_feature_space(tmp_path):
    ours, theirs = feature_space(kerasish, tf), feature_space(keras, tensorflow)
    expected = theirs(TABLE)
    assert_same(ours(TABLE), expected)
    theirs.save(str(tmp_path / "theirs.keras"))
    assert_same(kerasish.models.load_model(tmp_path / "theirs.keras")(TABLE), expected)
    ours.save(tmp_path / "ours.keras")
    assert_same(ours(TABLE), keras.models.load_model(tmp_path / "ours.keras")(TABLE))
    ours_model = kerasish.Model(ours.get_inputs(), ours.get_encoded_features())
    ours_model.save(tmp_path / "model.keras")
    assert keras.models.load_model(tmp_path / "model.keras").output_shape == (None, 21)
    keras.Model(theirs.get_inputs(), theirs.get_encoded_features()).save(tmp_path / "model.keras")
    assert_same(kerasish.models.load_model(tmp_path / "model.keras")(TABLE), expected)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"num_words": 4, "oov_token": "?"},
        {"num_words": 5},
        {"char_level": True},
        {"lower": False},
    ],
)
def test_tokenizer(arguments):
    reference = pytest.importorskip("tf_keras").preprocessing.text
    ours, theirs = text.Tokenizer(**arguments), reference.Tokenizer(**arguments)
    for tokenizer in ours, theirs:
        tokenizer.fit_on_texts([*TEXTS, ["Given", "words"]])
        tokenizer.fit_on_texts(TEXTS[3:])
    assert vars(ours) == vars(theirs) == vars(reference.tokenizer_from_json(ours.to_json()))
    assert vars(text.tokenizer_from_json(theirs.to_json())) == vars(ours)
    assert json.loads(ours.to_json()).keys() == json.loads(theirs.to_json()).keys()
    texts = [*TEXTS, "new cat"]
    assert ours.texts_to_sequences(texts) == theirs.texts_to_sequences(texts)
    assert ours.sequences_to_texts([range(99)]) == theirs.sequences_to_texts([range(99)])
    for mode in "binary", "count", "freq", "tfidf":
        assert_allclose(ours.texts_to_matrix(texts, mode), theirs.texts_to_matrix(texts, mode))
