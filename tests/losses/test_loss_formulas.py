"""Each built-in loss against Keras."""

import jax
import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerasish import GradientTape, losses, ops
from tests.support.checking import run_compiled
from tests.support.parity import assert_configs_interchange, assert_same_signature, public_names
from tests.support.targets import DATA, WEIGHTS

LOGITS, SMOOTH = {"from_logits": True}, {"label_smoothing": 0.2}
ALPHAS = {"alpha": [0.1, 0.2, 0.3, 0.4]}
CASES = [
    ("MeanSquaredError", {}, "real"),
    ("MeanAbsoluteError", {}, "real"),
    ("MeanAbsolutePercentageError", {}, "real"),
    ("MeanSquaredLogarithmicError", {}, "real"),
    ("Huber", {"delta": 1.5}, "real"),
    ("LogCosh", {}, "real"),
    ("CosineSimilarity", {}, "real"),
    ("Poisson", {}, "positive"),
    ("KLDivergence", {}, "one_hot"),
    ("Hinge", {}, "signs"),
    ("Hinge", {}, "binary_logits"),
    ("SquaredHinge", {}, "signs"),
    ("CategoricalHinge", {}, "one_hot_logits"),
    ("BinaryCrossentropy", {}, "binary"),
    ("BinaryCrossentropy", LOGITS | SMOOTH, "binary_logits"),
    ("CategoricalCrossentropy", {}, "one_hot"),
    ("CategoricalCrossentropy", LOGITS | SMOOTH, "one_hot_logits"),
    ("SparseCategoricalCrossentropy", {}, "sparse"),
    ("SparseCategoricalCrossentropy", SMOOTH, "sparse"),
    ("SparseCategoricalCrossentropy", LOGITS | SMOOTH | {"ignore_class": 1}, "sparse_logits"),
    ("BinaryFocalCrossentropy", {"gamma": 0.5}, "binary"),
    ("BinaryFocalCrossentropy", LOGITS | SMOOTH | {"apply_class_balancing": True}, "binary_logits"),
    ("CategoricalFocalCrossentropy", ALPHAS, "one_hot"),
    ("CategoricalFocalCrossentropy", LOGITS | SMOOTH, "one_hot_logits"),
    ("SparseCategoricalFocalCrossentropy", ALPHAS, "sparse"),
    ("SparseCategoricalFocalCrossentropy", LOGITS | {"ignore_class": 1}, "sparse_logits"),
    ("CategoricalGeneralizedCrossEntropy", {"q": 0.7}, "sparse"),
    ("Dice", {"axis": 1}, "binary"),
    ("Tversky", {"alpha": 0.2, "beta": 0.9, "axis": 1}, "binary"),
    ("Circle", {}, "embeddings"),
    ("Circle", {"gamma": 2.0, "margin": 0.25, "remove_diagonal": False}, "embeddings"),
    ("CTC", {}, "spelt"),
]
SHARED_NAMES = public_names(keras.losses)


def value_and_gradient(loss, y_true, y_pred, weights=None):
    y_pred = ops.convert_to_tensor(y_pred)
    with GradientTape() as tape:
        tape.watch(y_pred)
        value = loss(y_true, y_pred, weights)
    return value, tape.gradient(value, y_pred)


@pytest.mark.parametrize("name", SHARED_NAMES)
def test_signature_matches_keras(name):
    pair = getattr(losses, name), getattr(keras.losses, name)
    assert_same_signature(*(x.__init__ if isinstance(x, type) else x for x in pair))


@pytest.mark.parametrize(("name", "options", "data"), CASES)
def test_values_gradients_and_config_match_keras(name, options, data):
    ours, theirs = (getattr(module, name)(**options) for module in (losses, keras.losses))
    y_true, y_pred = DATA[data]
    their_function = getattr(keras.losses, ours.fn.__name__)

    @jax.jit
    def expected(y_pred):
        both = jax.value_and_grad(lambda p: theirs(y_true, p, WEIGHTS))(y_pred)
        return *both, their_function(y_true, y_pred, **options)

    found = *value_and_gradient(ours, y_true, y_pred, WEIGHTS), ours.fn(y_true, y_pred, **options)
    for a, b in zip(found, expected(y_pred), strict=True):
        assert_allclose(a.numpy(), np.array(b), rtol=1e-4, atol=2e-6, strict=True)
    assert_configs_interchange(ours, theirs, losses, keras.losses)


@pytest.mark.parametrize(("name", "options", "data"), CASES)
def test_compiled_matches_eager(name, options, data, executor):
    def both(*arrays):
        return value_and_gradient(getattr(losses, name)(**options), *arrays)

    arrays = *DATA[data], WEIGHTS
    for a, b in zip(run_compiled(both, *arrays, symbolic_batch=True), both(*arrays), strict=True):
        assert_allclose(a, b.numpy(), rtol=1e-4, atol=1e-6, strict=True)


@pytest.mark.parametrize(("name", "options", "data"), [c for c in CASES if "Crossen" in c[0]])
def test_the_class_axis_can_be_any(name, options, data):
    y_true, y_pred = (x.reshape(2, 6, *x.shape[1:]) for x in DATA[data])
    expected = getattr(losses, name)(**options, reduction=None)(y_true, y_pred)
    moved = [x.transpose(0, 2, 1) if x.ndim == 3 else x for x in (y_true, y_pred)]
    found = getattr(losses, name)(**options, reduction=None, axis=1)(*moved)
    assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["mse", "MAE", "mape", "MSLE", "kld", "bce", "huber", "hinge"])
def test_names_resolve_as_in_keras(name):
    function = losses.get(name)
    assert function.__name__ == keras.losses.get(name).__name__
    assert losses.deserialize(keras.losses.serialize(keras.losses.get(name))) is function


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_saturated_outputs_stay_exact(dtype):
    logits = ops.convert_to_tensor([[0.0, 40.0]], dtype)
    assert float(losses.SparseCategoricalCrossentropy()([[0]], ops.softmax(logits))) == 40
    assert float(losses.CategoricalCrossentropy()([[1, 0]], ops.softmax(logits))) == 40
    assert float(losses.CategoricalFocalCrossentropy(1.0)([[1, 0]], ops.softmax(logits))) == 40
    for y_true in [0], [[0]]:
        for column in logits[:, 1], logits[:, 1:]:
            assert float(losses.BinaryCrossentropy()(y_true, ops.sigmoid(column))) == 40


def test_edge_values_have_finite_gradients():
    y_true = np.array([[1.0, 0.0]], "float32")
    for loss, y_pred in [
        (losses.CosineSimilarity(), 0 * y_true),
        (losses.BinaryFocalCrossentropy(gamma=0.5), y_true),
        (losses.LogCosh(), y_true - 1e4),
    ]:
        assert all(np.isfinite(x.numpy()).all() for x in value_and_gradient(loss, y_true, y_pred))


def test_ignore_class_may_lie_outside_the_labels_dtype():
    loss = losses.SparseCategoricalCrossentropy(ignore_class=-1)
    assert_allclose(loss(np.array([0], "uint8"), [[0.5, 0.5]]), np.log(2), rtol=1e-6)
