"""`model.profile` names each layer's work, and leaves the model as it was."""

import numpy as np
import pytest

import kerasish as keras
from kerasish import layers
from kerasish.core.context import context
from kerasish.core.errors import Notice
from kerasish.core.settings import settings
from kerasish.executors.native import timing
from tests.support.training import (
    LABELS,
    VALUES,
    WEIGHTS,
    X,
    assert_same_weights,
    classifier,
    fit,
    regressor,
    two_heads,
)

OTHER = "(loss, metrics, optimizer)"


@pytest.fixture(autouse=True)
def brief_and_native(monkeypatch):
    monkeypatch.setattr(settings, "executor", "native")
    monkeypatch.setattr(timing, "_SECONDS_MEASURED", 0.01)


def stateful_model():
    """One with every kind of state: statistics, seeds, recurrent states, slots and metrics."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input(batch_shape=(11, 4)),
            layers.Dense(6, name="first"),
            layers.BatchNormalization(),
            layers.Dropout(0.5),
            layers.Reshape((3, 2)),
            layers.GRU(4, stateful=True, name="gru"),
            layers.Dense(1, name="last"),
        ]
    )
    model.compile("adam", "mse", metrics=["mae"])
    return model


def state(model):
    variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    return [variable.numpy() for variable in variables]


def test_layers_are_listed_in_order_forward_and_backward(capsys):
    rows = stateful_model().profile(X[:11], VALUES[:11])
    names = ["first", "gru", "last"]
    found = [(row["layer"], row["pass"]) for row in rows if row["layer"] in names]
    assert found == [(name, way) for name in names for way in ("forward", "backward")]
    assert rows[-1]["layer"] == OTHER
    header, *lines, total = capsys.readouterr().out.splitlines()
    assert header.split() == ["layer", "pass", "time", "(us)", "share", "GFLOP/s"]
    assert all(line.startswith(row["layer"]) for line, row in zip(lines, rows, strict=True))
    assert total.startswith("total")


def test_rates_are_the_plain_operations_over_the_time():
    model = keras.Sequential([layers.Dense(5, name="a"), layers.Dense(1, name="b")])
    model.compile("sgd", "mse")
    rows = model.profile(X, VALUES)
    counts = {(r["layer"], r["pass"]): round(1e9 * r["gflops"] * r["seconds"]) for r in rows}
    # The first layer's inputs need no gradient.
    assert counts["a", "forward"] == counts["a", "backward"] == 2 * 22 * 4 * 5
    assert counts["b", "backward"] == 2 * counts["b", "forward"] == 4 * 22 * 5


def test_kernels_of_a_model_with_several_outputs():
    model = two_heads()
    model.compile("sgd", ["mse", "sparse_categorical_crossentropy"])
    rows = model.profile([X, X[:, :2]], [VALUES, LABELS], WEIGHTS, by="kernel")
    assert {"value", "kind"} <= {row["layer"] for row in rows if " @ " in row["kernel"]}


def test_no_variable_changes_and_training_goes_on_as_if_unprofiled():
    histories, states = [], []
    for is_profiled in (False, True):
        model = stateful_model()
        for _ in range(2):
            if is_profiled:
                model.profile(X[:11], VALUES[:11])
            histories.append(fit(model, X, VALUES, batch_size=11, shuffle=True))
        states.append(state(model))
    assert histories[:2] == histories[2:]
    assert_same_weights(*states)
    model.profile(X[:11], VALUES[:11])
    assert_same_weights(state(model), states[0])


def test_what_cannot_be_profiled(monkeypatch):
    with pytest.raises(ValueError, match=r"compile.*before `profile`"):
        two_heads().profile(X)
    with pytest.raises(ValueError, match="by='op'"):
        regressor().profile(X, VALUES, by="op")
    with pytest.raises(ValueError, match="Label 3"):
        classifier().profile(X, LABELS + 1)
    with pytest.raises(ValueError, match="no targets"):
        regressor().profile(X)
    assert context.labeller is None
    untraceable = regressor(loss=lambda y, found: (found - np.asarray(y)) ** 2)
    with pytest.warns(Notice, match="eagerly"), pytest.raises(RuntimeError, match="traced"):
        untraceable.profile(X, VALUES)
    monkeypatch.setattr(settings, "executor", "reference")
    with pytest.raises(RuntimeError, match="native executor"):
        regressor().profile(X, VALUES)
