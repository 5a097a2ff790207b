"""State, precision, masks and shapes, for our metrics and for users' own."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerasish import Variable, metrics, ops
from tests.support.checking import run_compiled
from tests.support.targets import DATA


class F1(metrics.Metric):
    def __init__(self, name="f1", **kwargs):
        super().__init__(name=name, **kwargs)
        self.batches = self.add_weight(name="batches", initializer="ones")
        self.precision, self.others = metrics.Precision(), {"recall": [metrics.Recall()]}
        self.loose = Variable(0.0, name="loose")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.batches.assign_add(1)
        self.loose.assign_add(1)
        for metric in self.precision, *self.others["recall"]:
            metric.update_state(y_true, y_pred, sample_weight)

    def result(self):
        precision, recall = self.precision.result(), self.others["recall"][0].result()
        return 2 * precision * recall / (precision + recall)


def scalar_error(y_true, y_pred):
    return ops.mean(ops.square(y_true - y_pred))


def test_a_users_metric_tracks_and_resets_all_that_it_holds(executor):
    metric = F1()
    [score] = run_compiled(metric, np.array([1, 1, 0]), np.array([0.9, 0.1, 0.2]))
    assert_allclose(score, 2 / 3, rtol=1e-6)
    assert [float(v) for v in metric.variables] == [2, 1, 0, 1, 1, 1]
    assert metric.variables[0].path == "f1/batches"
    clone = copy.deepcopy(metric)
    metric.reset_state()
    assert float(clone.batches) == 2
    run_compiled(lambda: clone.reset_state() or [])
    for reset in metric, clone:
        assert [float(v) for v in reset.variables] == [1, 0, 0, 0, 0, 0]
    assert metrics.deserialize(metrics.serialize(F1("g")), {"F1": F1}).name == "g"


def test_totals_neither_stall_nor_drift(executor):
    mean, count = metrics.Mean(), metrics.TruePositives(dtype="float64")
    mean.update_state(0.1, 2.0**25)
    count.update_state([1], [1.0], [2.0**25])
    for _ in range(100):
        mean.update_state([0.1])
    run_compiled(count, np.ones(1), np.ones(1))
    assert float(mean.count) == 2**25 + 100
    assert mean.result().numpy() == np.float32(0.1)
    assert float(count.result()) == 2**25 + 1


def test_r2_is_right_far_from_zero_and_for_constant_targets():
    y_true = np.array([1e5, 1e5 + 1, 1e5 + 2])
    assert_allclose(metrics.R2Score()(y_true, y_true + 0.5), 1 - 0.75 / 2, rtol=1e-5)
    constant = np.full(7, 0.1)
    assert [float(metrics.R2Score()(constant, constant + gap)) for gap in (0, 1)] == [1, 0]


def test_large_labels_stay_distinct():
    labels = np.array([2**24 + 1, 2**24])
    assert float(metrics.Accuracy()(labels, labels[::-1])) == 0
    assert float(metrics.Accuracy()(np.array([0.1]), np.array([0.1]))) == 1


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("true_shape", [(3,), (3, 1)])
@pytest.mark.parametrize("predicted_shape", [(3,), (3, 1)])
def test_flat_and_column_shapes_agree_at_any_batch_size(size, true_shape, predicted_shape):
    y_true, y_pred = np.reshape([1, 2, 3], true_shape), np.reshape([1.0, 2, 6], predicted_shape)
    for metric in metrics.MeanSquaredError(), metrics.MeanMetricWrapper(scalar_error):
        for start in range(0, 3, size):
            metric.update_state(y_true[start : start + size], y_pred[start : start + size])
        assert float(metric.result()) == 3


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("MeanSquaredError", "real"),
        ("R2Score", "real"),
        ("BinaryAccuracy", "binary"),
        ("SparseCategoricalAccuracy", "sparse"),
        ("Precision", "binary"),
        ("AUC", "binary"),
    ],
)
def test_padding_changes_nothing(name, data):
    mask = np.arange(4) < np.array([[4], [1], [2]])
    y_true, y_pred = (x.reshape(3, 4, *x.shape[1:]) for x in DATA[data])
    padded = ops.convert_to_tensor(y_pred)
    padded._keras_mask = ops.convert_to_tensor(mask)
    found, expected = metrics.get(name), metrics.get(name)
    found.update_state(y_true, padded)
    found.update_state(y_true[0], y_pred[0])
    expected.update_state(y_true[mask], y_pred[mask])
    expected.update_state(y_true[0], y_pred[0])
    assert_allclose(found.result(), expected.result(), rtol=1e-5)


def test_each_weighted_value_counts_alike_however_its_batch_is_padded():
    mean = metrics.Mean()
    mean.update_state([[1.0]], [[1.0]])
    mean.update_state([[2.0, 3.0, 0.0, 0.0]], [[1.0, 1.0, 0.0, 0.0]])
    mean.update_state([4.0, 5.0], 1.0)
    assert float(mean.result()) == 3


def test_an_ignored_class_does_not_count():
    metric = metrics.SparseCategoricalCrossentropy(ignore_class=-1)
    assert_allclose(metric([0, -1], [[0.5, 0.5], [0.1, 0.9]]), np.log(2), rtol=1e-6)


def test_nan_scores_and_unknown_labels_are_never_in_the_top_k():
    scores = [[np.nan, np.nan], [0.2, 0.8], [0.2, 0.8]]
    assert metrics.sparse_top_k_categorical_accuracy([0, -1, 0], scores, 2).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: metrics.get("precison"), "Did you mean 'precision'"),
        (lambda: metrics.Precision(thresholds=[0.5, 2]), "from 0 to 1"),
        (lambda: metrics.Recall(class_id=4)(*DATA["binary"]), "no column"),
        (lambda: metrics.Precision()(*DATA["sparse"]), r"targets of shape \(12,\)"),
        (lambda: metrics.Accuracy()(*DATA["sparse"]), r"targets of shape \(12,\)"),
        (lambda: metrics.CategoricalAccuracy()(*DATA["sparse"]), "sparse_categorical_accuracy"),
        (lambda: metrics.SparseCategoricalAccuracy()(*DATA["one_hot"]), '"categorical_accuracy"'),
        (lambda: metrics.TopKCategoricalAccuracy(0)(*DATA["one_hot"]), "k=0"),
        (lambda: metrics.AUC(curve="lift"), "one of: PR, ROC"),
        (lambda: metrics.AUC(1), "2 or more"),
        (lambda: metrics.AUC(multi_label=True, num_labels=3)(*DATA["binary"]), "for 4 labels"),
        (lambda: metrics.R2Score("mean"), "class_aggregation='mean'"),
        (lambda: metrics.Mean()([1.0, 2.0], [1.0, 2.0, 3.0]), r"weights of shape \(3,\)"),
    ],
)
def test_mistakes_are_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
