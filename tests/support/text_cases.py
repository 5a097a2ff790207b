"""Text and tabular layers with their data, for comparisons with Keras."""

import numpy as np

TEXTS = ["The cat, the HAT!", "É cat\u00a0x\x1cy\x0bz a_b", "", "dog cat", " a  b\nc a "]
WORDS = np.array([["a", "b", "z"], ["", "a", "[UNK]"], ["é", "a", "b"]])
IDS = np.array([[12, 36, -1], [0, 2**40, 12], [-7, 36, 12]])
SMALL = np.array([[0, 1, 2], [1, 1, 0]])
REALS = np.array([[-1, 0, 0.5], [1, 2, 0.1]], "float32")
MODES = "int", "one_hot", "multi_hot", "count"

# The class, its arguments, its inputs, and whether it adapts to them.
CASES = [
    *[
        ("TextVectorization", arguments, TEXTS, True)
        for arguments in (
            {},
            {"ngrams": 2, "output_sequence_length": 5},
            {"ngrams": (2, 3), "standardize": "lower", "output_sequence_length": 2},
            {"split": "character", "max_tokens": 6, "standardize": None},
            {"output_mode": "tf_idf", "max_tokens": 5},
            {"output_mode": "count", "max_tokens": 20, "pad_to_max_tokens": True},
            {"output_mode": "multi_hot", "ngrams": 2},
        )
    ],
    ("TextVectorization", {"split": None, "standardize": "strip_punctuation"}, TEXTS[:4], True),
    ("TextVectorization", {"split": None, "output_sequence_length": 4}, WORDS, True),
    ("TextVectorization", {"vocabulary": ["cat", "a"], "output_sequence_length": 3}, TEXTS, False),
    *[
        case
        for mode in MODES
        for case in (
            ("StringLookup", {"output_mode": mode, "mask_token": "", "max_tokens": 4}, WORDS, True),
            (
                "IntegerLookup",
                {"output_mode": mode, "num_oov_indices": 3, "max_tokens": 5},
                IDS,
                True,
            ),
            ("Hashing", {"num_bins": 7, "output_mode": mode}, WORDS[:, :1], False),
            ("Discretization", {"bin_boundaries": [0.1, 1], "output_mode": mode}, REALS, False),
        )
    ],
    *[("CategoryEncoding", {"num_tokens": 4, "output_mode": m}, SMALL, False) for m in MODES[1:]],
    ("StringLookup", {"output_mode": "tf_idf"}, WORDS, True),
    (
        "StringLookup",
        {"vocabulary": ["a"], "idf_weights": [2], "output_mode": "tf_idf"},
        WORDS,
        False,
    ),
    ("StringLookup", {"vocabulary": ["a", "[UNK]"], "num_oov_indices": 50}, WORDS, False),
    ("StringLookup", {"vocabulary": ["a"], "num_oov_indices": 50, "salt": [1, 2]}, WORDS, False),
    ("StringLookup", {"vocabulary": ["a"], "invert": True, "mask_token": ""}, SMALL + 1, False),
    ("IntegerLookup", {"mask_token": 0}, IDS, True),
    (
        "IntegerLookup",
        {"vocabulary": [7], "num_oov_indices": 50, "oov_method": "farmhash"},
        IDS,
        False,
    ),
    ("IntegerLookup", {"vocabulary": [7], "invert": True}, SMALL, False),
    ("Hashing", {"num_bins": 1000, "mask_value": "", "salt": 7}, WORDS, False),
    ("Hashing", {"num_bins": 1000, "mask_value": 0}, IDS, False),
    ("Discretization", {"num_bins": 3}, REALS, True),
]
IDS_OF_CASES = [f"{name}-{number}" for number, (name, *_) in enumerate(CASES)]

TABLE = {
    "town": ["a", "b", "b", "c"],
    "age": [0.0, 0.1, 0.2, 0.3],
    "code": [0, 1, 2, 3],
    "size": [1.0, 2.0, 3.0, 4.0],
    "name": ["x", "y", "z", "w"],
    "rate": [1.0, 2.0, 3.0, 4.0],
    "plain": [1.0, 2.0, 3.0, 4.0],
}


def made(keras, name, arguments, x, adapts):
    layer = getattr(keras.layers, name)(**arguments)
    if adapts:
        layer.adapt(x)
    return layer


def model_of(keras, layer, x):
    x = np.asarray(x)
    dtype = "string" if x.dtype.kind == "U" else x.dtype.name
    return keras.Sequential([keras.Input(x.shape[1:], dtype=dtype), layer])


def feature_space(keras, tf):
    kinds = keras.utils.FeatureSpace
    features = {
        "town": "string_categorical",
        "age": "float_normalized",
        "code": kinds.integer_categorical(),
        "size": kinds.float_discretized(2),
        "name": kinds.string_hashed(2),
        "rate": kinds.float_rescaled(2.0),
        "plain": "float",
    }
    crosses = [("town", "code"), kinds.cross(("name", "size"), 2)]
    space = kinds(features, crosses=crosses, crossing_dim=3)
    space.adapt(tf.data.Dataset.from_tensor_slices(TABLE), verbose=0)
    return space
