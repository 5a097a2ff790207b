"""Reductions, weights, masks and shapes, for our losses and for users' own."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerasish import losses, metrics, ops
from kerasish.core.errors import Notice
from kerasish.losses.alignment import align_targets
from tests.support.checking import run_compiled

rng = np.random.default_rng(0)
Y_TRUE, Y_PRED = rng.normal(size=(2, 3, 4, 2)).astype("float32")
MASK = np.arange(4) < np.array([[4], [1], [2]])
WEIGHTS = {"none": None, "scalar": 2.0, "rows": rng.random((3, 1)), "steps": rng.random((3, 4))}
REDUCTIONS = ["sum_over_batch_size", "mean", "sum", "mean_with_sample_weight", "none", None]


class Squared(losses.Loss):
    def __init__(self, scale=1.0, **kwargs):
        super().__init__(**kwargs)
        self.scale = scale

    def call(self, y_true, y_pred):
        return self.scale * ops.square(y_true - y_pred)


def scalar_loss(y_true, y_pred):
    return ops.mean(ops.square(y_true - y_pred))


def with_mask(values, mask):
    tensor = ops.convert_to_tensor(values)
    tensor._keras_mask = ops.convert_to_tensor(mask)
    return tensor


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
@pytest.mark.parametrize("is_masked", [False, True])
def test_weighting_matches_keras(reduction, weights, is_masked):
    padded = Y_PRED * MASK[..., None]
    ours, theirs = with_mask(padded, MASK), keras.layers.Masking()(padded)
    if not is_masked:
        ours = theirs = Y_PRED
    found = losses.MeanSquaredError(reduction)(Y_TRUE, ours, weights)
    expected = keras.losses.MeanSquaredError(reduction)(Y_TRUE, theirs, weights)
    assert_allclose(found.numpy(), np.array(expected), rtol=1e-5, strict=True)


def test_flat_weights_belong_to_samples_even_when_there_are_as_many_steps():
    errors = np.array([[1.0, 2.0], [3.0, 5.0]])[..., None]
    found = losses.MeanAbsoluteError(None)(0 * errors, errors, [1.0, 10.0])
    assert_array_equal(found, [[1, 2], [30, 50]])


@pytest.mark.parametrize("loss", [losses.MeanSquaredError(), Squared()])
@pytest.mark.parametrize("channels", [slice(None), 0])
def test_padding_changes_nothing(loss, channels, executor):
    y_true, y_pred = Y_TRUE[..., channels].copy(), Y_PRED[..., channels]
    expected = np.mean((y_true - y_pred)[MASK] ** 2)
    y_true[~MASK] = np.nan
    [found] = run_compiled(
        lambda t, p, mask: loss(t, with_mask(p, mask)), y_true, y_pred, MASK, symbolic_batch=True
    )
    assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("true_shape", [(3,), (3, 1)])
@pytest.mark.parametrize("predicted_shape", [(3,), (3, 1), (3, 1, 1)])
def test_flat_and_column_shapes_agree(true_shape, predicted_shape):
    y_true, y_pred = np.reshape([1, 2, 3], true_shape), np.reshape([1.0, 2, 6], predicted_shape)
    for loss in losses.MeanSquaredError(), Squared(), losses.LossFunctionWrapper(scalar_loss):
        assert float(loss(y_true, y_pred)) == 3
    for loss in losses.MeanSquaredError("sum"), Squared(reduction="sum"):
        assert float(loss(y_true, y_pred)) == 9
        assert float(loss(y_true, y_pred, [5, 5, 2])) == 18


def test_structures_are_aligned_leaf_by_leaf():
    y_true, y_pred = (
        {"a": np.ones(3), "b": np.ones((3, 1))},
        {"b": np.ones(3), "a": np.ones((3, 1))},
    )
    assert {key: x.shape for key, x in align_targets(y_true, y_pred).items()} == {
        "a": (3, 1),
        "b": (3,),
    }
    loss = losses.LossFunctionWrapper(lambda t, p: ops.sum(t["a"] + p["a"]))
    assert float(loss(y_true, y_pred)) == 6
    assert float(losses.LossFunctionWrapper(lambda t, p: p[0] + p[1])(None, [ops.ones(2)] * 2)) == 2


def test_a_users_loss_gets_exact_float_labels():
    label = 2**24 + 1
    loss = losses.LossFunctionWrapper(lambda t, p: ops.cast(t, "int32") % 2 + ops.cast(p, t.dtype))
    assert float(loss(np.array([label]), np.array([0.5]))) == 1.5


def test_weights_on_a_scalar_loss_give_a_notice_and_the_result_of_keras():
    with pytest.warns(Notice, match="one number for the whole batch"):
        found = losses.LossFunctionWrapper(scalar_loss)([0.0, 0.0], [1.0, 3.0], [1.0, 2.0])
    assert float(found) == 5 * 1.5


@pytest.mark.parametrize("reduction", REDUCTIONS[:4])
def test_nothing_to_count_gives_zero(reduction):
    loss = losses.MeanSquaredError(reduction)
    assert float(loss(np.zeros((0, 2)), np.zeros((0, 2)))) == 0
    assert float(loss(Y_TRUE, Y_PRED, np.zeros(3))) == 0
    assert float(loss(Y_TRUE, with_mask(Y_PRED, MASK & False))) == 0


def test_a_changed_option_takes_effect():
    loss = losses.Huber()
    loss.delta = 4.0
    assert float(loss([0.0], [3.0])) == 4.5


def test_users_losses_and_unusual_dtypes_round_trip():
    known = {"Squared": Squared, "scalar_loss": scalar_loss}
    for loss in (
        Squared(3.0, reduction="sum"),
        losses.LossFunctionWrapper(scalar_loss),
        losses.LossFunctionWrapper(losses.huber, delta=0.1),
        losses.Huber(dtype="float64"),
    ):
        restored = losses.deserialize(losses.serialize(loss), known)
        assert_array_equal(restored(Y_TRUE, Y_PRED), loss(Y_TRUE, Y_PRED), strict=True)


@pytest.mark.parametrize(
    ("name", "true_shape", "predicted_shape", "message"),
    [
        ("mse", (5, 1), (5, 5), r"\(5, 1\).*\(5, 5\).*1 unit"),
        ("mae", (5,), (5, 5), "1 unit"),
        ("mse", (5, 3), (5, 1), "shape of the targets"),
        ("huber", (4, 2), (5, 2), "one row of targets"),
        ("binary_crossentropy", (5,), (5, 3), "sparse_categorical_crossentropy"),
        ("categorical_crossentropy", (5, 1), (5, 3), '"sparse_categorical_crossentropy"'),
        ("categorical_crossentropy", (5, 2), (5, 3), "one unit per class"),
        ("sparse_categorical_crossentropy", (5, 3), (5, 3), '"categorical_crossentropy"'),
        ("categorical_crossentropy", (5, 1), (5, 1), "only one class.*binary_crossentropy"),
        ("sparse_categorical_crossentropy", (5,), (5, 1), "only one class"),
    ],
)
def test_shapes_that_do_not_fit_raise(name, true_shape, predicted_shape, message):
    with pytest.raises(ValueError, match=message):
        losses.LossFunctionWrapper(losses.get(name))(np.zeros(true_shape), np.ones(predicted_shape))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: losses.get("mean_square_error"), "Did you mean 'mean_squared_error'"),
        (lambda: losses.Huber(reduction="average"), "reduction='average'"),
        (lambda: losses.Huber(-1.0)([1.0], [1.0]), "positive"),
        (lambda: losses.bce([1.0], [1.0], label_smoothing=2), "from 0 to 1"),
        (lambda: losses.Huber()(Y_TRUE, Y_PRED, np.ones(4)), r"weights of shape \(4,\)"),
        (lambda: losses.sparse_categorical_crossentropy([2], [[0.5, 0.5]]), "Label 2"),
        (lambda: losses.categorical_focal_crossentropy([[1, 0]], [[1, 0]], [1, 1, 1]), "2 classes"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()


@pytest.mark.parametrize("family", [losses, metrics])
def test_a_class_of_one_function_has_an_ordinary_constructor(family):
    class Mine(family.MeanSquaredError):
        def __init__(self):
            super().__init__(name="mine")

    assert family.MeanSquaredError().name == "mean_squared_error"
    assert (Mine().name, float(Mine()([[0.0]], [[3.0]]))) == ("mine", 9)
    with pytest.raises(TypeError, match=r"MeanSquaredError.*unexpected keyword argument 'axis'"):
        family.MeanSquaredError(axis=1)
