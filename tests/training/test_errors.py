"""Mistakes raise with the value and the fix, and leave the weights as they were."""

import numpy as np
import pandas as pd
import pytest

import kerasish as keras
from kerasish.callbacks import EarlyStopping, ReduceLROnPlateau
from kerasish.core.errors import Notice
from tests.support.training import (
    LABELS,
    VALUES,
    WEIGHTS,
    X,
    assert_same_weights,
    classifier,
    fit,
    regressor,
    stack,
    two_heads,
)


def wrong_at(row, label=3):
    return np.where(np.arange(22) == row, label, LABELS)


def batches(count):
    return ((X[:8], LABELS[:8]) for _ in range(count))


class Forked(keras.utils.PyDataset):
    def __len__(self):
        return 1


MISTAKES = {
    "lengths": ({"y": LABELS[:20]}, "x has 22, y has 20"),
    "weights' length": ({"sample_weight": WEIGHTS[:5]}, "sample_weight has 5"),
    "empty": ({"x": X[:0], "y": LABELS[:0]}, "at least one row"),
    "empty list": ({"x": [], "y": []}, "at least one row"),
    "no x": ({"x": None}, "x=None"),
    "no y": ({"y": None}, "no targets"),
    "scalar": ({"y": 1}, "y=1.*one row for each sample"),
    "width": ({"x": X[:, :3]}, r"3\)"),
    "one-hot": ({"y": np.eye(3)[LABELS]}, "categorical_crossentropy"),
    "label": ({"y": wrong_at(13), "shuffle": True}, r"3.*\(row 13\)"),
    "last label": ({"y": wrong_at(21, -1)}, r"-1.*\(row 21\)"),
    "split label": ({"y": wrong_at(20), "validation_split": 0.2}, r"(?s)\(row 20\).*validation"),
    "validation label": ({"validation_data": (X, wrong_at(9))}, r"(?s)\(row 9\).*validation"),
    "validation lengths": ({"validation_data": (X, LABELS[:3])}, "(?s)y has 3.*validation_data"),
    "validation parts": ({"validation_data": (X, X, X, X)}, "4 parts"),
    "epochs": ({"epochs": -1}, "epochs=-1"),
    "ragged": ({"x": [[1, 2, 3, 4]] * 21 + [[1, 2]]}, r"row 21 has \(2,\)"),
    "text": ({"x": pd.DataFrame(X).assign(town="Oslo")}, "'Oslo' .row 0, column 'town'"),
    "missing": ({"y": [*LABELS[:21], None]}, "'None' .row 21"),
    "text labels": ({"y": LABELS.astype(str)}, "Encode text"),
    "batch size": ({"batch_size": 0}, "batch_size=0"),
    "split": ({"validation_split": 20}, "validation_split=20"),
    "frequency": ({"validation_split": 0.2, "validation_freq": 0}, "validation_freq=0"),
    "verbose": ({"verbose": "yes"}, "verbose='yes'"),
    "class": ({"class_weight": {1: 1.0, 3: 2.0}}, "key 3.*0 to 2"),
    "class name": ({"class_weight": {"1": 2.0}}, "key '1'"),
    "class list": ({"class_weight": [1, 2, 3]}, "enumerate"),
    "both weights": ({"class_weight": {0: 2}, "sample_weight": WEIGHTS}, "both"),
    "callback class": ({"callbacks": [EarlyStopping]}, "instance of Callback"),
    "no validation": ({"callbacks": [ReduceLROnPlateau()]}, "validation_data"),
    "y beside batches": ({"x": batches(1)}, "Leave `y` out"),
    "no batches": ({"x": batches(0), "y": None}, "no batches"),
    "read twice": ({"x": batches(99), "y": None}, "only once.*steps_per_epoch"),
    "split batches": ({"x": batches(99), "y": None, "validation_split": 0.2}, "needs arrays"),
    "endless": ({"x": keras.utils.PyDataset(), "y": None, "batch_size": None}, "never ends"),
    "processes": ({"x": Forked(2, use_multiprocessing=True), "y": None}, "threads"),
}


@pytest.mark.parametrize("eagerly", [False, True])
@pytest.mark.parametrize(("options", "message"), MISTAKES.values(), ids=MISTAKES)
def test_fit_refuses_before_any_step(options, message, eagerly):
    model = classifier(run_eagerly=eagerly)
    before = model.get_weights()
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        fit(model, **{"x": X, "y": LABELS, "batch_size": 8} | options)
    assert_same_weights(model.get_weights(), before)


@pytest.mark.parametrize("eagerly", [False, True])
def test_a_misspelt_monitor(eagerly):
    model = classifier(run_eagerly=eagerly)
    before = model.get_weights()
    with pytest.raises(ValueError, match=r"'val_los'.*Did you mean 'val_loss'"):
        fit(model, X, LABELS, validation_split=0.2, callbacks=[EarlyStopping("val_los")])
    assert_same_weights(model.get_weights(), before)


def test_labels_are_checked_by_every_method(executor):
    model = classifier()
    before = model.get_weights()
    with pytest.raises(ValueError, match="row 13"):
        fit(model, X, wrong_at(13), 4)
    with pytest.raises(ValueError, match="row 13"):
        model.evaluate(X, wrong_at(13), 4, verbose=0)
    with pytest.raises(ValueError, match="row 13"):
        model.train_on_batch(X, wrong_at(13))
    assert_same_weights(model.get_weights(), before)


def test_a_generator_that_runs_dry():
    with pytest.raises(ValueError, match=r"dry after 5 batches.*steps_per_epoch"):
        fit(classifier(), batches(5), steps_per_epoch=2)


def test_a_batch_size_that_a_generator_cannot_follow():
    with pytest.warns(Notice, match="batch_size=4 has no effect"):
        classifier().evaluate(batches(2), batch_size=4, verbose=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": {"vaule": "mse"}}, "'vaule'.*Did you mean 'value'"),
        ({"loss": ["mse"] * 3}, r"3 entries.*2 outputs \(value, kind\)"),
        ({"loss": "mse", "loss_weights": {"kinds": 2}}, "Did you mean 'kind'"),
        ({"loss": "mse", "metrics": [["mae"]]}, "1 entries"),
        ({"loss": "mse", "metrics": {"kind": "acuracy"}}, "Did you mean 'accuracy'"),
        ({"loss": "msee"}, "Did you mean 'mse'"),
        ({"loss": "mse", "steps_per_execution": 0}, "steps_per_execution=0"),
    ],
)
def test_compile_refuses(options, message):
    model = two_heads()
    with pytest.raises(ValueError, match=message):
        model.compile("sgd", **options)
    assert not model.compiled


@pytest.mark.parametrize(
    ("y", "message"),
    [(VALUES, "1 entries"), ({"value": VALUES}, "'kind'"), ({"vale": VALUES}, "mean 'value'")],
)
def test_targets_must_match_the_outputs(y, message):
    model = two_heads()
    model.compile("sgd", ["mse", "sparse_categorical_crossentropy"])
    with pytest.raises(ValueError, match=message):
        fit(model, [X, X[:, :2]], y)


def test_training_needs_compile_and_a_loss():
    with pytest.raises(ValueError, match=r"compile.*before `fit`"):
        fit(two_heads(), X, VALUES)
    with pytest.raises(ValueError, match="no loss"):
        fit(regressor(loss=None), X, VALUES)


def binary(activation="sigmoid", units=1, loss="binary_crossentropy", **options):
    model = stack(keras, keras.layers.Dense(units, activation))
    model.compile("sgd", loss, **options)
    return model


@pytest.mark.parametrize("eagerly", [False, True])
@pytest.mark.parametrize(
    ("loss", "label"),
    [("binary_crossentropy", 2), (keras.losses.BinaryFocalCrossentropy(), -1.0)],
)
def test_binary_labels_are_checked_before_any_step(loss, label, eagerly):
    model = binary(loss=loss, run_eagerly=eagerly)
    before, y = model.get_weights(), np.where(np.arange(22) == 21, label, LABELS % 2)
    with pytest.raises(ValueError, match=rf"Label {label:.0f} .*0 to 1 \(row 21\)"):
        fit(model, X, y, batch_size=8)
    assert_same_weights(model.get_weights(), before)


@pytest.mark.parametrize("eagerly", [False, True])
def test_binary_labels_may_be_noisy_or_have_no_weight(eagerly):
    model = binary(run_eagerly=eagerly)
    assert np.isfinite(fit(model, X, LABELS % 2 + 0.05)["loss"]).all()
    assert min(fit(model, X, LABELS - 1, sample_weight=1.0 * (LABELS > 0))["loss"]) > 0


def test_an_activation_that_does_not_suit_the_loss():
    with pytest.raises(ValueError, match=r"softmax over one unit.*sigmoid"):
        fit(binary("softmax"), X, LABELS % 2)
    with pytest.warns(Notice, match="from_logits=True for the output of a sigmoid"):
        fit(binary(loss=keras.losses.BinaryCrossentropy(from_logits=True)), X, LABELS % 2)
    with pytest.warns(Notice, match="from_logits=True for the output of a softmax"):
        fit(classifier(loss=keras.losses.SparseCategoricalCrossentropy(True)), X, LABELS)


def test_a_py_dataset_is_not_one_batch():
    with pytest.raises(TypeError, match=r"PyDataset as x.*one batch"):
        classifier().train_on_batch(Forked())


@pytest.mark.parametrize(
    "options",
    [
        {"validation_steps": 2},
        {"validation_freq": [1]},
        {"validation_split": 0.2, "validation_data": (X, LABELS)},
    ],
)
def test_validation_options_without_effect_give_a_notice(options):
    with pytest.warns(Notice, match="no effect"):
        fit(classifier(), X, LABELS, **options)
