"""What the table cannot show of F-scores, overlaps, operating points and correlations."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasish
from kerasish import metrics, ops
from kerasish.core.settings import settings
from tests.support.targets import DATA, WEIGHTS
from tests.support.training import stack

SCORES, FLAGS = np.float32([0.2, 0.4, -0.3, 2]), np.array([1, 1, 0, 1])


def test_they_follow_a_from_logits_loss_after_saving_too(tmp_path):
    model = kerasish.Sequential([kerasish.Input((1,)), kerasish.layers.Identity()])
    chosen = [metrics.BinaryIoU([1], 0.5), metrics.F1Score("macro", 0.5)]
    usual = [metrics.BinaryIoU(), "f1_score", metrics.SpecificityAtSensitivity(1.0)]
    loss = kerasish.losses.BinaryCrossentropy(from_logits=True)
    model.compile(loss=loss, metrics=[*usual, *chosen])
    model.save(tmp_path / "m.keras")
    for each in model, kerasish.models.load_model(tmp_path / "m.keras"):
        found = each.evaluate(SCORES[:, None], FLAGS, batch_size=3, verbose=0)[1:]
        assert_allclose(np.hstack(found), [1, 1, 1, 1 / 3, 0.5], 1e-6)


def test_f1_takes_one_output_and_class_indices():
    for y_true, y_pred in (FLAGS, SCORES), (FLAGS, SCORES[:, None]), (FLAGS[:, None], SCORES):
        assert metrics.F1Score("macro")(y_true, y_pred) == 0.5
    expected = metrics.F1Score()(*DATA["one_hot"])
    assert_allclose(metrics.F1Score()(*DATA["sparse"]), expected)


def test_iou_keeps_fractional_weights_and_skips_void_and_masked_pixels():
    assert_allclose(metrics.MeanIoU(2)([0, 1, 1], [0, 1, 0], [0.3, 0.3, 0.4]), 3 / 7, 1e-6)
    assert metrics.MeanIoU(2, ignore_class=255)(np.uint8([0, 255, 1]), [[0], [1], [1]]) == 1
    y_pred = ops.convert_to_tensor([[[0.9, 0.1], [0.9, 0.1]]])
    y_pred._keras_mask = ops.convert_to_tensor([[True, False]])
    assert metrics.MeanIoU(2, sparse_y_pred=False)([[0, -1]], y_pred) == 1


def test_operating_points_put_predictions_on_a_threshold_where_keras_does():
    y_true, y_pred = np.array([0, 1, 0, 1, 1, 0]), np.float32([0, 0, 0.25, 0.5, 1, 1])
    ours, theirs = (m.PrecisionAtRecall(0.5, 5) for m in (metrics, keras.metrics))
    assert_allclose(ours(y_true, y_pred), theirs(y_true, y_pred), 1e-6)
    for found, expected in zip(ours.variables, theirs.variables, strict=True):
        assert_allclose(found.numpy(), expected.numpy())


@pytest.mark.parametrize("size", [1, 5, 12])
def test_the_correlation_of_one_output_spans_all_batches(size):
    x, y = (each[:, 0] for each in DATA["real"])
    (xx, xy), (_, yy) = np.cov(x, y, ddof=0, aweights=WEIGHTS)
    gap = np.average(x - y, weights=WEIGHTS)
    for metric, expected in [
        (metrics.PearsonCorrelation(), xy / np.sqrt(xx * yy)),
        (metrics.ConcordanceCorrelation(), 2 * xy / (xx + yy + gap**2)),
    ]:
        for start in range(0, 12, size):
            metric.update_state(*(z[start : start + size] for z in (x, y[:, None], WEIGHTS)))
        assert_allclose(metric.result(), expected, 1e-5)
        metric.reset_state()
        assert metric.result() == 0


def test_correlations_do_not_depend_on_scale_and_are_0_for_constants():
    x, y = DATA["real"]
    for function in metrics.pearson_correlation, metrics.concordance_correlation:
        assert_allclose(function(1e-4 * x, 1e-4 * y), function(x, y), 1e-4)
        assert not function(np.full((12, 3), 0.1), y[:, :3]).numpy().any()


def test_a_step_with_all_of_them_never_returns_to_python(monkeypatch):
    monkeypatch.setattr(settings, "executor", "native")
    model = stack(kerasish, kerasish.layers.Dense(4, "softmax"))
    scores = ["auc", metrics.PrecisionAtRecall(0.5), "f1_score", metrics.OneHotMeanIoU(4)]
    optimizer = kerasish.optimizers.LossScaleOptimizer(kerasish.optimizers.Nadam())
    model.compile(optimizer, "dice", metrics=[*scores, "pearson_correlation"])
    rows = model.profile(*DATA["one_hot"][::-1], by="kernel")
    assert rows
    assert not [row for row in rows if "host" in row["kernel"]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: metrics.MeanIoU(2)([0, 1], [0.25, 1.0]), "prediction 0.25.*BinaryIoU"),
        (lambda: metrics.MeanIoU(2)([0, 2], [0, 1]), "target 2, which is no class"),
        (lambda: metrics.MeanIoU(4)(*DATA["sparse"]), "sparse_y_pred=False"),
        (lambda: metrics.OneHotMeanIoU(3)(*DATA["one_hot"]), "scores for 3 classes"),
        (lambda: metrics.IoU(2, [2]), "target_class_ids"),
        (lambda: metrics.F1Score("marco"), "macro"),
        (lambda: metrics.F1Score()([1, 2], np.eye(2)), "Label 2 is out of range"),
        (lambda: metrics.PrecisionAtRecall(90), "recall=90"),
        (lambda: metrics.pearson_correlation([[1], [2]], [[1], [2]]), "single numbers"),
    ],
)
def test_mistakes_raise(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
