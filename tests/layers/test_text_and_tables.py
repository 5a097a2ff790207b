"""Text and tabular layers. The expected values are Keras's; `with_tensorflow` compares live."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish import layers, tf
from kerasish.layers.tabular.vocabulary_files import read_asset
from kerasish.ops.hashing import fingerprint64
from kerasish.ops.lookup import Keys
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

Text, Strings, Integers = layers.TextVectorization, layers.StringLookup, layers.IntegerLookup
Dataset = tf.data.Dataset

VALUES = [
    (lambda: layers.Hashing(1000)(["a", "5", ""]), [939, 971, 263]),
    (lambda: layers.Hashing(1000)([5]), [971]),
    (lambda: layers.Hashing(1000, "")(["a", "5", ""]), [958, 2, 0]),
    (lambda: layers.Hashing(1000, salt=7)(["a"]), [166]),
    (lambda: layers.HashedCrossing(2**40)([["a", "b"], [3, -4]]), [1074887891182, 346205654750]),
    (lambda: layers.HashedCrossing(3, "one_hot")([[1, 2], [3, 4]]), [[0, 1, 0], [0, 1, 0]]),
    (lambda: Strings(None, 100, "", vocabulary=["a"])(["x", "[UNK]", "a", ""]), [71, 81, 101, 0]),
    (lambda: Strings(vocabulary=["a"], invert=True)([1, 0, 9]), [b"a", b"[UNK]", b"[UNK]"]),
    (
        lambda: Strings(vocabulary=["a", "b"], idf_weights=[1, 3], output_mode="tf_idf")(
            [list("axbb")]
        ),
        [[2, 1, 6]],
    ),
    (lambda: Integers(None, 100, 0, vocabulary=[5])([7, -7, -1, 0, 5]), [8, 94, 100, 0, 101]),
    (lambda: Integers(None, 100, vocabulary=[5], oov_method="farmhash")([7, -7]), [88, 62]),
    (lambda: Integers(vocabulary=[2**53 + 1])(np.array([2**53, 2**53 + 1])), [0, 1]),
    (lambda: layers.Discretization([0.0, 1.0])([np.nan, -1, 0, 1]), [2, 0, 1, 2]),
    (
        lambda: layers.CategoryEncoding(3, "count")([[0, 1, 1]], count_weights=[[1, 2, 3]]),
        [[1, 5, 0]],
    ),
    (lambda: layers.CategoryEncoding(3)([[[0, 1], [2, 2]]]), [[[1, 1, 0], [0, 0, 1]]]),
    (lambda: Text(vocabulary=["a", "b"])([["B, a! c"], [""]]), [[3, 2, 1], [0, 0, 0]]),
    (lambda: Text(vocabulary=["a", "a b"], ngrams=2)("a b"), [2, 1, 3]),
    (lambda: Text(vocabulary=["a b"], ngrams=(2,), split=None)([["a", "b", "c"]]), [[2, 1]]),
    (
        lambda: Text(vocabulary=["a"], output_mode="one_hot")(["a b", "a"]),
        [[[0, 1], [1, 0]], [[0, 1], [0, 0]]],
    ),
    (lambda: Text(vocabulary=["a"], output_sequence_length=2)([]), []),
    (
        lambda: Text(
            vocabulary=["A"], standardize=tf.strings.upper, split=lambda x: tf.strings.split(x, "|")
        )(["a||b"]),
        [[2, 0, 1]],
    ),
]


@pytest.mark.parametrize(("compute", "expected"), VALUES)
def test_values(compute, expected):
    assert compute().tolist() == expected


def test_the_fingerprint_in_each_range_of_lengths():
    found = [fingerprint64(bytes(range(size))) % 1000 for size in (0, 3, 7, 16, 32, 64, 65, 200)]
    assert found == [263, 970, 225, 420, 81, 243, 374, 851]


def test_keys_are_found_whether_near_or_far_apart(executor):
    random = np.random.default_rng(0)
    for top in 50, 2**62:
        keys = np.unique(random.integers(-top, top, 20))
        random.shuffle(keys)
        x = np.r_[keys, keys + 1, -(2**63), 2**63 - 1]
        expected = [keys.tolist().index(each) if each in keys else -1 for each in x]
        assert tf.function(Keys(keys).find)(x).tolist() == expected


@pytest.mark.parametrize("case", CASES, ids=IDS_OF_CASES)
def test_every_way_of_running_a_layer_agrees(case, tmp_path):
    layer, x = made(keras, *case), np.array(case[2])
    expected = layer(x).numpy()
    model = model_of(keras, layer, x)
    model.save(tmp_path / "model.keras")
    assert all(
        size in (None, n) for size, n in zip(model.output_shape, expected.shape, strict=True)
    )
    for found in (
        model.predict(x, verbose=0),
        next(iter(Dataset.from_tensors(x).map(layer))),
        keras.models.load_model(tmp_path / "model.keras")(x),
        type(layer).from_config(layer.get_config())(x),
        pickle.loads(pickle.dumps(layer))(x),
    ):
        assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.array,
        pd.Series,
        pd.DataFrame,
        tf.constant,
        iter,
        Dataset.from_tensor_slices,
        lambda x: Dataset.from_tensor_slices((x, range(5))).batch(2),
    ],
)
def test_adapt_takes_data_in_any_form(form):
    layer = Text(6, output_mode="tf_idf")
    layer.adapt(["forgotten"])
    layer.adapt(form(TEXTS))
    assert layer.get_vocabulary() == ["[UNK]", "the", "cat", "a", "É", "z"]
    assert_allclose(layer(["cat cat"])[0, 2], 2 * np.log(1 + 5 / 3), rtol=1e-6)


def test_adapt_reads_only_its_steps():
    layer, endless = Integers(), Dataset.range(9).repeat().batch(2)
    layer.adapt(endless, steps=2)
    assert layer.get_vocabulary() == [-1, 3, 2, 1, 0]
    with pytest.raises(ValueError, match="never ends"):
        layer.adapt(endless)


def test_quantiles_of_a_long_sorted_stream():
    layer = layers.Discretization(num_bins=4)
    layer.adapt(np.arange(10.0) ** 2)
    assert layer.bin_boundaries == [2.5, 16, 42.5]
    layer.adapt(iter(np.arange(2e6).reshape(20, -1)))
    assert_allclose(layer.bin_boundaries, [5e5, 1e6, 1.5e6], rtol=1e-4)


def test_any_token_survives_a_file(tmp_path):
    odd = [b"a\nb", b"c\r", b"", b" d", "é\u2028".encode(), b"\xff", b"e\0", b"\n"]
    layer = Strings()
    model = model_of(keras, layer, ["text"])
    layer.adapt(odd)
    model.save(tmp_path / "model.keras")
    for other in keras.models.load_model(tmp_path / "model.keras"), copy.deepcopy(model):
        assert other(odd).tolist() == model(odd).tolist()
    assert sorted(model(odd).tolist()) == list(range(1, 9))


def test_load_weights_brings_the_vocabulary(tmp_path):
    arguments = {"max_tokens": 20, "pad_to_max_tokens": True, "output_mode": "tf_idf"}
    old, new = (
        model_of(keras, made(keras, "TextVectorization", arguments, TEXTS, adapts), TEXTS)
        for adapts in (True, False)
    )
    old.save(tmp_path / "model.keras")
    new.load_weights(tmp_path / "model.keras")
    assert_array_equal(new(TEXTS), old(TEXTS))


@pytest.mark.parametrize(
    ("content", "size", "tokens"),
    [
        (b"[UNK]\na\n", 3, [b"[UNK]", b"a", b""]),
        (b"\n[UNK]\n\n\na", 4, [b"", b"[UNK]", b"\n", b"a"]),
        (b"[UNK]\r\na", 2, [b"[UNK]", b"a"]),
        (b"[UNK]\na\r\nb", 3, [b"[UNK]", b"a\r", b"b"]),
    ],
)
def test_assets_as_keras_writes_them(content, size, tokens, tmp_path):
    (tmp_path / "vocabulary.txt").write_bytes(content)
    assert read_asset(tmp_path, size) == tokens


@pytest.mark.parametrize("start", ["", "\ufeff", "\n", "\n[UNK]\n", "[UNK]\n"])
@pytest.mark.parametrize("content", ["a\né", "a\r\né\r\n", "a\ré\r", "a \n\té\n\n \n"])
def test_a_vocabulary_file_as_people_save_it(start, content, tmp_path):
    (path := tmp_path / "words.txt").write_bytes((start + content).encode())
    assert Text(vocabulary=path).get_vocabulary() == ["", "[UNK]", "a", "é"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1\n\n2", "Line 2 .* is empty"),
        (b"1\nx", "Line 2 .*'x'"),
        (b"1\n1", "twice"),
        (b"\xe9", "not utf-8"),
        ("1".encode("utf-16-le"), "UTF-16"),
        (b"\n", "empty vocabulary"),
    ],
)
def test_an_unclear_vocabulary_file_is_refused(content, message, tmp_path):
    (path := tmp_path / "ids.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        Integers(vocabulary=path)


def test_spaces_in_a_file_of_categories(tmp_path):
    (path := tmp_path / "kinds.txt").write_text(" a b\n \n   \n")
    assert Strings(vocabulary=path).get_vocabulary(False) == [" a b", " "]
    path.write_text("a\nb \n")
    with pytest.raises(ValueError, match=r"Line 2 .* ends with white space"):
        Strings(vocabulary=path)


MISTAKES = [
    (lambda: keras.utils.FeatureSpace({"a": "float_normalized"})({"a": 1}), ValueError, "adapt"),
    (lambda: layers.Discretization(num_bins=2)([1.0]), ValueError, "adapt"),
    (lambda: Text(ragged=True), NotImplementedError, "ragged"),
    (lambda: layers.Hashing(3, sparse=True), NotImplementedError, "Sparse"),
    (lambda: Text()(["a"]), ValueError, "adapt"),
    (lambda: Integers()([1]), ValueError, "adapt"),
    (lambda: Text(vocabulary=["a"])([1.0]), TypeError, 'dtype="string"'),
    (lambda: Text(vocabulary=["a"])([["a", "b"]]), ValueError, "one text in each row"),
    (lambda: Text().adapt(["a", float("nan")]), TypeError, "nan"),
    (lambda: Text(vocabulary=["a"], output_mode="tf_idf"), ValueError, "idf_weights"),
    (lambda: Strings(2, vocabulary=["a", "b"]), ValueError, "max_tokens=2"),
    (lambda: Strings(None, 0, vocabulary=["a"])(["a", "b"]), ValueError, "lacks 'b'"),
    (lambda: Integers(None, 0, vocabulary=[1])([1, 2]), ValueError, "lacks 2"),
    (lambda: Integers(vocabulary=[1])([1.5]), ValueError, "whole numbers"),
    (lambda: layers.CategoryEncoding(3)([3]), ValueError, "from 0 to 2"),
    (lambda: layers.Discretization(num_bins=2).adapt([1, np.nan]), ValueError, "missing"),
    (lambda: layers.Discretization([1, 0]), ValueError, "rising"),
    (lambda: keras.utils.FeatureSpace({"a": "flaot"}), ValueError, "'float'"),
    (lambda: keras.utils.FeatureSpace({"age": "float"})({"ag": 1}), ValueError, "no 'age'"),
    (
        lambda: model_of(keras, Text(vocabulary=["a"]), ["a"]).predict(pd.Series(["a", None])),
        TypeError,
        "row 1",
    ),
]


@pytest.mark.parametrize(("mistake", "kind", "message"), MISTAKES)
def test_mistakes_are_named(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()


def test_feature_space(tmp_path):
    space = feature_space(keras, tf)
    expected = space(TABLE).numpy()
    first = [
        -1.3416407,
        *[0, 0, 0, 0, 1],
        *[1, 0],
        1,
        2,
        *[1, 0],
        *[0, 0, 0, 1],
        *[1, 0],
        *[0, 1, 0],
    ]
    assert_allclose(expected[0], first, rtol=1e-6)
    assert_array_equal(space({name: column[0] for name, column in TABLE.items()}), expected[0])
    space.adapt(frame := pd.DataFrame(TABLE))
    space.save(tmp_path / "space.keras")
    model = keras.Model(space.get_inputs(), space.get_encoded_features())
    for found in (
        keras.models.load_model(tmp_path / "space.keras")(frame),
        model.predict(dict(frame), batch_size=2, verbose=0),
        next(iter(Dataset.from_tensor_slices(TABLE).batch(4).map(space))),
    ):
        assert_allclose(found, expected, rtol=1e-6)


def test_feature_space_keeps_a_given_vocabulary():
    kinds = keras.utils.FeatureSpace
    space = kinds({"a": kinds.feature("string", Strings(vocabulary=["z"]), "int")}, "dict")
    space.adapt({"a": ["x", "y"]})
    assert space({"a": ["z", "x"]})["a"].tolist() == [[1], [0]]


def test_tokenizer():
    tokenizer = text.Tokenizer(4, oov_token="?")
    tokenizer.fit_on_texts(["b a, a c", "D b a", ["E", "b"]])
    for each in tokenizer, text.tokenizer_from_json(tokenizer.to_json()):
        assert each.texts_to_sequences(["a b c zz"]) == [[3, 2, 1, 1]]
        assert each.sequences_to_texts([[0, 2, 3, 4]]) == ["? b a ?"]
        expected = [[0, 1.38629436, 0.55961579, 1.17360019]]
        assert_allclose(each.texts_to_matrix(["a a b zz"], "tfidf"), expected)
    assert text.hashing_trick("a b c", 100, "md5") == [92, 95, 26]
    assert text.one_hot("A!", 1001) == [940]
    assert text.text_to_word_sequence("a\rb--c,d", split="--") == ["a\rb", "c", "d"]


def test_a_tokenizer_tells_of_a_string_that_is_not_in_a_list():
    tokenizer = text.Tokenizer()
    tokenizer.fit_on_texts(["a cat"])
    with pytest.warns(UserWarning, match="Put the string in a list"):
        assert tokenizer.texts_to_sequences("a b") == [[1], [], []]


def test_a_feature_space_adapts_to_a_generator_and_names_a_bad_column():
    space = keras.utils.FeatureSpace({"a": "float_normalized", "b": "string_categorical"})
    space.adapt({"a": [n], "b": ["x"]} for n in (1.0, 3.0))
    assert space({"a": 3.0, "b": "x"}).numpy().tolist() == [1, 0, 1]
    with pytest.raises(TypeError, match="Feature 'b' cannot be read"):
        space({"a": [1.0, 2.0], "b": np.array(["x", np.nan], object)})
