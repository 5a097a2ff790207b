"""Embedding and Masking, and their masks on the way to losses and metrics, beside Keras."""

from functools import cache

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish
from kerasish import layers, ops
from kerasish.core.errors import InvalidValue, Notice
from tests.support.training import assert_same_logs, assert_same_weights, fit, seeded

_rng = np.random.default_rng(0)
TOKENS = _rng.integers(1, 6, (8, 5)) * (np.arange(5) < np.array([5, 2, 3, 1, 0, 4, 5, 2])[:, None])
STEPS = np.where(TOKENS[..., None] > 0, _rng.normal(size=(8, 5, 3)), -1).astype("float32")
TAGS, VALUES = _rng.integers(3, size=(8, 5)), _rng.normal(size=(8, 5, 3)).astype("float32")
WEIGHTS = _rng.uniform(0.5, 2, (8, 5)).astype("float32")
TABLE = _rng.normal(size=(6, 3)).astype("float32")
SPARSE = {"loss": "sparse_categorical_crossentropy", "metrics": ["accuracy"]}


def embedded(library):
    tokens = library.Input((5,), dtype="int32")
    return tokens, library.layers.Embedding(6, 3, mask_zero=True)(tokens)


def chain(library):
    layers = library.layers
    inner = [layers.Dense(3), layers.BatchNormalization(momentum=0.5), layers.ReLU()]
    model = [
        library.Input((None,)),
        layers.Embedding(6, 3, embeddings_regularizer="l2", mask_zero=True),
        library.Sequential(inner),
        layers.Dropout(0.0),
        layers.LayerNormalization(),
        layers.Lambda(lambda x: 2 * x, mask=lambda _, mask: mask),
        layers.Dense(3),
        layers.Activation("softmax"),
    ]
    return library.Sequential(model), SPARSE, (TOKENS, TAGS), {}


def regression(library):
    layers, metrics = library.layers, library.metrics
    model = library.Sequential([library.Input((5, 3)), layers.Masking(-1.0), layers.Dense(3)])
    options = {"loss": "mse", "metrics": ["mae"], "weighted_metrics": [metrics.MeanSquaredError()]}
    return model, options, (STEPS, VALUES), {"sample_weight": WEIGHTS}


def branches(library):
    layers, (tokens, x) = library.layers, embedded(library)
    inner = library.Input((5, 3))
    nested = library.Model(inner, layers.Add()([inner, layers.Dense(3, "tanh")(inner)]))
    joined = layers.Concatenate()([layers.Multiply()([nested(x), x]), x])
    outputs = [layers.Dense(3, "softmax", name="tag")(joined), layers.Dense(3, name="value")(x + 1)]

    def cubic(y_true, y_pred):
        return library.ops.mean(library.ops.abs(y_true - y_pred) ** 3, -1)

    options = {"loss": [SPARSE["loss"], cubic], "metrics": [["accuracy"], [cubic]]}
    return library.Model(tokens, outputs), options, (TOKENS, [TAGS, VALUES]), {}


def decoder(library):
    layers, (tokens, x) = library.layers, embedded(library)
    # Keras's attention takes the mask off the tensor that it is given, so it gets a copy.
    copy = layers.Lambda(lambda x: x + 0, mask=lambda _, mask: mask)(x)
    attended = layers.MultiHeadAttention(2, 2)(copy, copy, use_causal_mask=True)
    x = layers.LayerNormalization()(layers.Add()([x, attended]))
    out = layers.Dense(3, "softmax")(layers.Attention()([x, x]))
    return library.Model(tokens, out), SPARSE, (TOKENS, TAGS), {}


def subclassed(library):
    """The sum drops the mask, so the loss sees the padding, and what attention gave it."""

    class Tagger(library.Model):
        def __init__(self):
            super().__init__()
            self.embed = library.layers.Embedding(6, 3, mask_zero=True)
            self.attend = library.layers.GroupQueryAttention(2, 2, 1)

        def call(self, tokens):
            x = self.embed(tokens)
            # Only when it returns its scores does Keras give zeros to the padding.
            return x + self.attend(x, x, return_attention_scores=True)[0]

    model = Tagger()
    model(TOKENS[:4])
    return model, {"loss": "mse"}, (TOKENS, VALUES), {}


def users_layers(library):
    class Positions(library.Layer):
        def build(self, shape):
            self.embed = library.layers.Embedding(6, 3)
            self.embed.build(shape)

        def call(self, tokens):
            return self.embed(tokens) + self.embed(library.ops.arange(5))

        def compute_mask(self, tokens, mask=None):
            return library.ops.not_equal(tokens, 0)

    pooled = [library.layers.GlobalAveragePooling1D(), library.layers.Dense(3, "softmax")]
    model = library.Sequential([library.Input((5,), dtype="int32"), Positions(), *pooled])
    return model, SPARSE, (np.maximum(TOKENS, np.eye(1, 5, dtype=int)), TAGS[:, 0]), {}


def binary(library):
    tokens, x = embedded(library)
    model = library.Model(tokens, library.layers.Dense(1, "sigmoid")(x))
    options = {"loss": "binary_crossentropy", "metrics": ["accuracy"]}
    return model, options, (TOKENS, (TAGS[..., None] > 0).astype("float32")), {}


def trained(library, make):
    model, options, data, weights = make(library)
    seeded(model).compile(library.optimizers.SGD(0.1), **options)
    logs = fit(model, *data, batch_size=4, validation_data=(*data, *weights.values()), **weights)
    # On JAX alone, Keras counts the padding in the metrics of training steps.
    logs = {name: logs[name] for name in logs if name.startswith("val_") or name.endswith("loss")}
    final = model.evaluate(*data, batch_size=4, verbose=0, return_dict=True, **weights)
    return logs, final, model.get_weights()


trained_by_keras = cache(lambda make: trained(keras, make))


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
@pytest.mark.filterwarnings("error::kerasish.core.errors.Notice")
@pytest.mark.parametrize(
    "make", [chain, regression, branches, decoder, subclassed, users_layers, binary]
)
def test_masked_training_matches_keras(make, executor):
    (logs, final, weights), expected = trained(kerasish, make), trained_by_keras(make)
    assert_same_logs(logs, expected[0])
    assert_same_logs(final, expected[1])
    for ours, theirs in zip(weights, expected[2], strict=True):
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("make", [regression, branches, decoder, binary])
def test_training_steps_mask_their_metrics_as_evaluation_does(make, executor):
    model, options, data, weights = make(kerasish)
    seeded(model).compile("sgd", **options)
    expected = model.evaluate(*data, verbose=0, return_dict=True, **weights)
    assert_same_logs(fit(model, *data, epochs=1, **weights), expected)


def test_a_residual_block_keeps_the_mask():
    x = layers.Embedding(6, 3, mask_zero=True)(TOKENS)
    out = layers.Add()([x, layers.MultiHeadAttention(2, 2)(x, x)])
    assert_array_equal(out._keras_mask, TOKENS > 0)


def test_softmax_leaves_out_masked_steps():
    out = layers.Softmax(axis=1)(layers.Masking(-1.0)(STEPS))
    assert_array_equal(out._keras_mask, TOKENS > 0)
    assert_array_equal(out.numpy()[TOKENS == 0], 0)
    assert_allclose(out.numpy().sum(1)[:, 0], TOKENS.any(1), rtol=1e-6)


def test_padding_may_be_nan():
    out = layers.Masking(np.nan)(np.where(STEPS == -1, np.nan, STEPS))
    assert_array_equal(out._keras_mask, TOKENS > 0)
    assert_array_equal(out, np.where(STEPS == -1, 0, STEPS))


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("weights", [TABLE, [TABLE], TABLE.tolist()], ids=type)
def test_embedding_looks_up_the_given_table(dtype, weights):
    layer = layers.Embedding(6, 3, weights=weights, trainable=False)
    out = layer(TOKENS.astype(dtype))
    assert_array_equal(out.numpy(), TABLE[TOKENS], strict=True)
    assert out._keras_mask is None and not layer.trainable_weights


def test_a_narrow_table_does_not_round_its_indices():
    layer = layers.Embedding(3000, 1, weights=np.arange(3000)[:, None] % 2, dtype="float16")
    assert_array_equal(layer(np.array([2048.0, 2049.0])), [[0], [1]])


@pytest.mark.parametrize(
    "index, message",
    [
        (
            -1,
            r"index -1 is out of range: `input_dim=6` allows 0 to 5 \(row 6, position 2\). Number",
        ),
        (6, r"index 6 is out of range.*row 6"),
        (1.5, r"index 1.5 is not a whole number \(row 6"),
        (np.nan, "nan"),
    ],
)
def test_a_bad_index_raises_before_any_update(index, message, executor):
    tokens = TOKENS.astype(type(index))
    tokens[6, 2] = index
    model = kerasish.Sequential([layers.Embedding(6, 3, weights=TABLE)])
    model.compile("adam", "mse")
    for run in (
        model,
        lambda x: model.predict(x, batch_size=4, verbose=0),
        lambda x: fit(model, x, VALUES),
    ):
        with pytest.raises(InvalidValue, match=message):
            run(tokens)
    assert_same_weights(model.get_weights(), [TABLE])


def test_configs_match_keras():
    def make(layers):
        return layers.Embedding(6, 3, mask_zero=True, name="a"), layers.Masking(-1.0, name="b")

    for ours, theirs in zip(make(layers), make(keras.layers), strict=True):
        expected = theirs.get_config()
        assert type(ours).from_config(expected).get_config() == ours.get_config()
        expected.pop("activity_regularizer", None)
        assert ours.get_config() == expected


def test_notices():
    layer = layers.Embedding(6, 3, mask_zero=True, input_length=5)
    with pytest.warns(Notice, match="drops"):
        layers.EinsumDense("...a,ab->...b", 2)(layer(ops.convert_to_tensor(TOKENS)))
