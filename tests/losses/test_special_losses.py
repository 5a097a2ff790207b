"""What the table cannot show of the losses for masks, pairs, sequences and noisy labels."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerasish import GradientTape, losses, ops
from tests.support.targets import DATA


def with_mask(values, mask):
    tensor = ops.convert_to_tensor(values)
    tensor._keras_mask = ops.convert_to_tensor(mask)
    return tensor


@pytest.mark.parametrize("name", ["Dice", "Tversky"])
def test_overlap_of_a_whole_batch_matches_keras_for_flat_targets_and_padding(name):
    y_true, y_pred = DATA["binary"]
    loss, expected = getattr(losses, name)(), getattr(keras.losses, name)()(y_true, y_pred)
    assert_allclose(loss(y_true, y_pred[..., None]), expected, 1e-5)
    padded = [np.pad(x, [(0, 0), (0, 1)], constant_values=1)[..., None] for x in (y_true, y_pred)]
    mask = np.tile(np.arange(5) < 4, (12, 1))
    assert_allclose(loss(padded[0], with_mask(padded[1], mask)), expected, 1e-5)


def test_circle_takes_references_and_leaves_out_samples_with_no_partner():
    labels, vectors = DATA["embeddings"]
    given = labels[:5], vectors[:5], labels, vectors
    assert_allclose(losses.circle(*given), keras.losses.circle(*given), 1e-5)
    few, alone = ops.convert_to_tensor(vectors[:3]), np.array([[0], [0], [1]])
    with GradientTape() as tape:
        tape.watch(few)
        loss = losses.Circle()(alone, few)
    assert_allclose(loss, losses.circle(alone, few).numpy()[:2].mean(), 1e-6)
    assert np.isfinite(tape.gradient(loss, few).numpy()).all()


def test_ctc_does_not_depend_on_padding():
    logits = DATA["spelt"][1][:1]
    expected = losses.ctc([[1, 2]], logits)
    for labels in [1, 2, 0], [0, 0, 1, 2], [1, 0, 2]:
        assert_allclose(losses.ctc([labels], logits), expected, 1e-6)
    padded = np.pad(logits, [(0, 0), (1, 2), (0, 0)], constant_values=3)
    assert_allclose(losses.CTC()([[1, 2]], with_mask(padded, padded[..., 0] != 3)), expected, 1e-6)


def test_generalized_cross_entropy_has_a_finite_slope_at_zero():
    y_pred = ops.convert_to_tensor([[0.0, 1.0]])
    with GradientTape() as tape:
        tape.watch(y_pred)
        loss = losses.CategoricalGeneralizedCrossEntropy()([[0]], y_pred)
    assert loss == 2
    assert np.isfinite(tape.gradient(loss, y_pred).numpy()).all()


@pytest.mark.parametrize(
    ("name", "y_true", "shape", "message"),
    [
        ("CategoricalGeneralizedCrossEntropy", [1, 3], (2, 3), "Label 3 is out of range"),
        ("CategoricalGeneralizedCrossEntropy", [0, 0], (2, 1), "only one class"),
        ("CategoricalGeneralizedCrossEntropy", np.eye(2), (2, 2), "one class index"),
        ("CTC", [[1, 3]], (1, 4, 3), "Label 3 is out of range"),
        ("CTC", [[1, 2]], (1, 3), "steps, classes"),
        ("Circle", np.eye(2), (2, 3), "one class index for each row"),
        ("Dice", [[1], [0]], (2, 5), "expected the shape of the predictions"),
    ],
)
def test_bad_targets_raise(name, y_true, shape, message):
    with pytest.raises(ValueError, match=message):
        getattr(losses, name)()(y_true, np.full(shape, 0.25))
