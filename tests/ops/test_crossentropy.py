"""Cross-entropies are exact where logits are known, and refuse labels that are no classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerasish import GradientTape, ops
from kerasish.core.errors import InvalidValue
from tests.support.checking import run_compiled

LOSSES = {
    "sparse": lambda z: ops.sparse_categorical_crossentropy([0], ops.softmax(z)),
    "columns": lambda z: ops.sparse_categorical_crossentropy([0], ops.softmax(z.T, 0), axis=0),
    "one_hot": lambda z: ops.categorical_crossentropy([[1, 0]], ops.softmax(z)),
    "binary": lambda z: ops.binary_crossentropy([0], ops.sigmoid(z[:, 1] - z[:, 0])),
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_saturated_outputs_are_exact(loss, executor):
    def with_gradient(logits):
        with GradientTape() as tape:
            tape.watch(logits)
            out = loss(logits)
        return out, tape.gradient(out, logits)

    logits = np.float32([[0, 40]])
    for out, grad in with_gradient(ops.array(logits)), run_compiled(with_gradient, logits):
        assert (out.tolist(), grad.tolist()) == ([40], [[-1, 1]])


def test_logits_of_another_axis_or_kind_are_not_used():
    logits, target = np.float32([[0, 1], [3, 1]]), np.eye(2)
    for output in ops.softmax(logits, 0), ops.sigmoid(logits):
        expected = -np.log(np.diag(output.numpy() / output.numpy().sum(1, keepdims=True)))
        assert_allclose(ops.categorical_crossentropy(target, output), expected, 1e-6)
        assert_allclose(ops.sparse_categorical_crossentropy([0, 1], output), expected, 1e-6)
    output = ops.softmax(logits)
    assert_allclose(ops.binary_crossentropy(np.ones((2, 2)), output), -np.log(output), 1e-6)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_bare_probabilities_are_clipped(dtype):
    output = ops.array([[0, 1]], dtype)
    assert_allclose(ops.sparse_categorical_crossentropy([0], output), [16.118], 1e-3)
    assert_allclose(ops.binary_crossentropy([[1, 0]], output), [[16.118, 15.942]], 1e-3)


def test_a_confident_right_answer_keeps_its_small_loss():
    assert_allclose(ops.binary_crossentropy([1, 0], [30.0, -30.0], True), np.exp(-30), 1e-5)


def test_a_class_that_is_ruled_out_costs_nothing():
    logits = np.float32([[0, -np.inf, 0]])
    assert_allclose(ops.sparse_categorical_crossentropy([0], logits, True), np.log(2), 1e-6)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.int32([1, 2, 3]), r"Label 3 .* 0 to 2 \(row 2\)"),
        (np.uint8([[1], [200], [0]]), r"Label 200 .* \(row 1\)"),
        (np.int64([0, 2**32, 0]), r"Label 4294967296 .* \(row 1\)"),
        (np.float32([-1, 0, 0]), r"Label -1 .* \(row 0\)"),
        (np.float32([0, 0.5, 0]), r"Label 0.5 is not a whole number.* \(row 1\)"),
        (np.float32([0, 0, np.nan]), r"Label nan .* \(row 2\)"),
    ],
)
def test_labels_that_are_no_classes_raise(labels, message, executor):
    output = np.full((3, 3), 1 / 3, "float32")
    with pytest.raises(InvalidValue, match=message):
        ops.sparse_categorical_crossentropy(labels, output)
    with pytest.raises(InvalidValue, match=message):
        run_compiled(ops.sparse_categorical_crossentropy, labels, output, symbolic_batch=True)


@pytest.mark.parametrize(
    ("loss", "shape", "fix"),
    [
        (ops.categorical_crossentropy, (4,), 'loss="sparse_categorical_crossentropy"'),
        (ops.categorical_crossentropy, (4, 1), 'loss="sparse_categorical_crossentropy"'),
        (ops.categorical_crossentropy, (4, 2), "one unit per class"),
        (ops.sparse_categorical_crossentropy, (4, 3), 'loss="categorical_crossentropy"'),
        (ops.sparse_categorical_crossentropy, (5,), "one class index"),
        (ops.binary_crossentropy, (4, 1), "one unit for each column"),
    ],
)
def test_wrong_target_shapes_raise(loss, shape, fix):
    with pytest.raises(ValueError, match=fix):
        loss(np.zeros(shape), np.ones((4, 3)))
