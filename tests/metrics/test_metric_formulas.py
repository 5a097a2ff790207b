"""Each built-in metric against Keras."""

import jax
import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerasish import metrics
from tests.support.checking import run_compiled
from tests.support.parity import assert_configs_interchange, assert_same_signature, public_names
from tests.support.targets import DATA, ROWS, WEIGHTS

SEVERAL, LABEL_WEIGHTS = {"thresholds": [0.7, 0.2]}, {"label_weights": [1.0, 2.0, 0.5, 0.0]}
FOUR = {"num_classes": 4, "dtype": "float32"}  # Keras truncates weights to its default, int32.
CASES = [
    ("Accuracy", {}, "equal"),
    ("BinaryAccuracy", {"threshold": 0.7}, "binary"),
    ("CategoricalAccuracy", {}, "one_hot"),
    ("SparseCategoricalAccuracy", {}, "sparse"),
    ("TopKCategoricalAccuracy", {"k": 2}, "one_hot"),
    ("SparseTopKCategoricalAccuracy", {"k": 2}, "sparse"),
    ("SparseTopKCategoricalAccuracy", {"k": 2, "from_sorted_ids": True}, "sorted_ids"),
    ("MeanSquaredError", {}, "real"),
    ("RootMeanSquaredError", {}, "real"),
    ("MeanAbsoluteError", {}, "real"),
    ("MeanAbsolutePercentageError", {}, "real"),
    ("MeanSquaredLogarithmicError", {}, "positive"),
    ("LogCoshError", {}, "real"),
    ("CosineSimilarity", {}, "real"),
    ("R2Score", {}, "real"),
    ("R2Score", {"class_aggregation": None}, "real"),
    ("R2Score", {"class_aggregation": "variance_weighted_average"}, "real"),
    ("Poisson", {}, "positive"),
    ("KLDivergence", {}, "one_hot"),
    ("Hinge", {}, "signs"),
    ("SquaredHinge", {}, "binary_logits"),
    ("CategoricalHinge", {}, "one_hot_logits"),
    ("BinaryCrossentropy", {"from_logits": True, "label_smoothing": 0.1}, "binary_logits"),
    ("CategoricalCrossentropy", {"label_smoothing": 0.1}, "one_hot"),
    ("SparseCategoricalCrossentropy", {"from_logits": True}, "sparse_logits"),
    ("TruePositives", {}, "binary"),
    ("FalsePositives", SEVERAL, "binary"),
    ("TrueNegatives", {"thresholds": 0.3}, "binary"),
    ("FalseNegatives", SEVERAL, "binary"),
    ("Precision", {}, "binary"),
    ("Precision", {"top_k": 2}, "binary"),
    ("Precision", SEVERAL | {"class_id": 1}, "binary"),
    ("Recall", SEVERAL, "binary"),
    ("Recall", {"top_k": 2, "class_id": 1, "thresholds": 0.6}, "binary"),
    ("AUC", {}, "binary"),
    ("AUC", {"curve": "PR", "from_logits": True}, "binary_logits"),
    ("AUC", SEVERAL | {"summation_method": "minoring"}, "binary"),
    ("AUC", {"num_thresholds": 5, "curve": "PR", "summation_method": "majoring"}, "binary"),
    ("AUC", LABEL_WEIGHTS | {"num_thresholds": 9}, "binary"),
    ("AUC", {"multi_label": True, "num_labels": 4}, "binary"),
    ("AUC", LABEL_WEIGHTS | {"multi_label": True, "num_labels": 4, "curve": "PR"}, "binary"),
    ("PrecisionAtRecall", {"recall": 0.8}, "binary"),
    ("RecallAtPrecision", {"precision": 0.9, "num_thresholds": 7, "class_id": 1}, "binary"),
    ("SensitivityAtSpecificity", {"specificity": 0.3, "num_thresholds": 1}, "binary"),
    ("SpecificityAtSensitivity", {"sensitivity": 0.9, "num_thresholds": 20}, "binary"),
    ("F1Score", {}, "one_hot"),
    ("F1Score", {"average": "macro", "threshold": 0.3}, "binary"),
    ("FBetaScore", {"average": "micro", "beta": 2.0}, "binary_logits"),
    ("FBetaScore", {"average": "weighted", "beta": 0.5, "threshold": 0.6}, "binary"),
    ("IoU", FOUR | {"target_class_ids": [0, 2]}, "classes"),
    ("MeanIoU", FOUR | {"ignore_class": 1, "sparse_y_pred": False}, "sparse"),
    ("OneHotIoU", FOUR | {"target_class_ids": [1, 2, 3]}, "one_hot"),
    ("OneHotMeanIoU", FOUR, "one_hot"),
    ("BinaryIoU", {"target_class_ids": [1], "threshold": 0.3, "dtype": "float32"}, "binary"),
    ("PearsonCorrelation", {}, "real"),
    ("ConcordanceCorrelation", {}, "real"),
]
SHARED_NAMES = public_names(keras.metrics)


@pytest.mark.parametrize("name", SHARED_NAMES)
def test_signature_matches_keras(name):
    pair = getattr(metrics, name), getattr(keras.metrics, name)
    assert_same_signature(*(x.__init__ if isinstance(x, type) else x for x in pair))


@pytest.mark.parametrize(("name", "options", "data"), CASES)
def test_results_variables_and_config_match_keras(name, options, data):
    ours, theirs = (getattr(m, name)(**options, name="score") for m in (metrics, keras.metrics))
    assert_configs_interchange(ours, theirs, metrics, keras.metrics)
    batches = [DATA[data], (*DATA[data], WEIGHTS[:, None])]
    if "IoU" in name:  # Keras does not broadcast its weights.
        weights = np.tile(WEIGHTS[:, None], 4) if name == "BinaryIoU" else WEIGHTS
        batches[1] = (*DATA[data], weights)
    if name.endswith("Score"):
        theirs(*batches[0])  # It makes its variables on first use.

    @jax.jit
    def expected():
        state = [0 * variable.value for variable in theirs.variables]
        for batch in batches:
            state = theirs.stateless_update_state(state, *batch)
        return theirs.stateless_result(state)

    for batch in batches:
        ours.update_state(*batch)
    assert_allclose(ours.result().numpy(), np.array(expected()), rtol=2e-5, strict=True)
    assert [(v.name, v.shape) for v in ours.variables] == [
        (v.name, v.shape) for v in theirs.variables
    ]


@pytest.mark.parametrize(("name", "options", "data"), CASES)
def test_results_do_not_depend_on_batch_size_or_compilation(name, options, data, executor):
    metric, arrays = getattr(metrics, name)(**options), (*DATA[data], WEIGHTS)
    [compiled] = run_compiled(metric, *arrays, symbolic_batch=True)
    assert_allclose(metric.result(), compiled, rtol=1e-6)
    for size in 1, 5, ROWS:
        metric.reset_state()
        for start in range(0, ROWS, size):
            metric.update_state(*(x[start : start + size] for x in arrays))
        assert_allclose(metric.result().numpy(), compiled, rtol=1e-5, strict=True)


@pytest.mark.parametrize(("name", "options", "data"), CASES)
def test_a_result_before_any_batch_is_zero(name, options, data):
    assert not getattr(metrics, name)(**options).result().numpy().any()


@pytest.mark.parametrize("name", ["Mean", "Sum"])
@pytest.mark.parametrize("weights", [None, 2.0, [1.0, 3.0], [[1.0], [3.0]], [[1, 0, 2], [3, 1, 0]]])
def test_reductions_match_keras(name, weights):
    ours, theirs = getattr(metrics, name)(), getattr(keras.metrics, name)()
    values = np.array([[1, 2, 4], [3, 5, 9]], "float32")
    for metric in ours, theirs:
        metric.update_state(values, weights)
        metric.update_state(values[::-1] + 7, weights)
    assert_allclose(ours.result().numpy(), np.array(theirs.result()), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("binary_accuracy", "binary"),
        ("categorical_accuracy", "one_hot"),
        ("sparse_categorical_accuracy", "sparse"),
    ],
)
def test_functions_match_keras(name, data):
    found, expected = (getattr(m, name)(*DATA[data]) for m in (metrics, keras.metrics))
    assert_allclose(found.numpy(), np.array(expected), strict=True)


@pytest.mark.parametrize("name", ["mae", "MSE", "auc", "AUC", "recall", "binary_accuracy", "Mean"])
def test_names_resolve_as_in_keras(name):
    assert type(metrics.get(name)).__name__ == type(keras.metrics.get(name)).__name__


def test_adjusted_r2_counts_rows():
    plain = float(metrics.R2Score()(*DATA["real"]))
    adjusted = metrics.R2Score(num_regressors=3)(*DATA["real"])
    assert_allclose(adjusted, 1 - (1 - plain) * (ROWS - 1) / (ROWS - 4), rtol=1e-6)


def test_auc_puts_predictions_on_a_threshold_where_keras_does():
    y_true, y_pred = np.array([0, 1, 0, 1, 1, 0]), np.array([0, 0, 0.25, 0.5, 1, 1], "float32")
    ours, theirs = metrics.AUC(5), keras.metrics.AUC(5)
    for metric in ours, theirs:
        metric.update_state(y_true, y_pred)
    for found, expected in zip(ours.variables, theirs.variables, strict=True):
        assert_allclose(found.numpy(), expected.numpy())
