"""Hooks and the built-in callbacks, against Keras."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasish
from kerasish import callbacks
from tests.support.training import (
    LABELS,
    VALUES,
    X,
    assert_same_logs,
    assert_same_weights,
    classifier,
    fit,
    regressor,
)


def recorder(library, events):
    def hook(name):
        def record(self, *args, **kwargs):
            *number, logs = *args, *kwargs.values()
            events.append((name, number, {key: np.array(value) for key, value in logs.items()}))

        return record

    names = [name for name in dir(callbacks.Callback) if name.startswith("on_")]
    hooks = {name: hook(name) for name in names if not name.startswith("on_train_batch")}
    return type("Recorder", (library.callbacks.Callback,), hooks)()


def test_hooks_get_what_keras_gives():
    expected, found = [], []
    for library, events in (keras, expected), (kerasish, found):
        model, watch = regressor(library, metrics=["mae"]), [recorder(library, events)]
        fit(model, X, VALUES, 8, epochs=2, validation_split=0.25, callbacks=watch)
        assert watch[0].params == {"verbose": 0, "epochs": 2, "steps": 2}
        model.evaluate(X, VALUES, 8, verbose=0, callbacks=watch)
        model.predict(X[:16], 8, verbose=0, callbacks=watch)
    assert [event[:2] for event in found] == [event[:2] for event in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert_same_logs(ours[2], theirs[2])


def test_steps_per_execution_spaces_the_hooks(executor):
    events = []
    watch = callbacks.LambdaCallback(
        on_batch_begin=lambda batch, _: events.append(batch),
        on_train_batch_end=lambda batch, _: events.append(batch),
    )
    found = fit(regressor(steps_per_execution=4), X, VALUES, 4, epochs=1, callbacks=watch)
    assert events == [0, 3, 4, 5]
    assert_same_logs(found, fit(regressor(), X, VALUES, 4, epochs=1), 0)


def test_only_batch_hooks_make_the_loop_step_singly():
    epochly = callbacks.LambdaCallback(on_epoch_end=print)
    assert not callbacks.CallbackList(
        [epochly, callbacks.EarlyStopping()], True, True
    ).watched_modes
    assert callbacks.CallbackList([callbacks.TerminateOnNaN()]).watched_modes == {"train"}


def test_stopping_in_a_batch_hook_ends_the_epoch_and_the_fit():
    model = regressor()
    stop = callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, _: setattr(model, "stop_training", batch == 1)
    )
    assert len(fit(model, X, VALUES, 4, callbacks=[stop])["loss"]) == 1
    assert int(model.optimizer.iterations) == 2
    assert len(fit(model, X, VALUES, 4)["loss"]) == 3


class Stub:
    """Stands in for a model, whose one weight is the epoch."""

    def __init__(self, library):
        self.optimizer, self.stop_training, self.weight = library.optimizers.SGD(1.0), False, None

    def get_weights(self):
        return [self.weight]

    def set_weights(self, weights):
        (self.weight,) = weights


def play(library, name, options, values):
    model, callback = Stub(library), getattr(library.callbacks, name)(**options)
    hooks = library.callbacks.CallbackList([callback], model=model)
    hooks.on_train_begin()
    rates = []
    for epoch, value in enumerate(values):
        model.weight = epoch
        hooks.on_epoch_end(epoch, {"val_loss": value})
        rates.append(float(model.optimizer.learning_rate))
        if model.stop_training:
            break
    hooks.on_train_end()
    return [*rates, model.weight, model.stop_training]


CHOICES = {
    "EarlyStopping": {
        "baseline": [None, 0.2],
        "restore_best_weights": [False, True],
        "start_from_epoch": [0, 3],
    },
    "ReduceLROnPlateau": {"factor": [0.5, 0.1], "cooldown": [0, 1, 3], "min_lr": [0.0, 0.1]},
}


@pytest.mark.parametrize("name", CHOICES)
def test_decisions_agree_on_random_curves(name):
    rng = np.random.default_rng(0)
    choices = CHOICES[name] | {"patience": [0, 1, 3], "min_delta": [0, 0.1], "mode": ["min", "max"]}
    for _ in range(100):
        options = {key: values[rng.integers(len(values))] for key, values in choices.items()}
        values = rng.random(12).tolist()
        found, expected = (play(library, name, options, values) for library in (kerasish, keras))
        assert_allclose(found, expected, 1e-5, err_msg=f"{options} {values}")


def test_learning_rate_callbacks_give_the_same_history():
    def history(k):
        schedule = k.callbacks.LearningRateScheduler(
            lambda epoch, rate: rate * 0.9 if epoch else 0.5
        )
        plateau = k.callbacks.ReduceLROnPlateau("loss", 0.5, patience=1, min_delta=0.5)
        return fit(regressor(k), X[:16], VALUES[:16], 8, epochs=5, callbacks=[schedule, plateau])

    assert_same_logs(history(kerasish), history(keras))


def test_a_schedule_may_take_the_epoch_alone_and_must_give_a_rate():
    schedule = callbacks.LearningRateScheduler(lambda epoch: 2**-epoch)
    assert fit(regressor(), X, VALUES, callbacks=[schedule])["learning_rate"] == [1, 0.5, 0.25]
    with pytest.raises(ValueError, match="returned None"):
        fit(regressor(), X, VALUES, callbacks=[callbacks.LearningRateScheduler(lambda epoch: None)])


def test_a_plateau_cannot_overrule_a_schedule():
    optimizer = kerasish.optimizers.SGD(kerasish.optimizers.schedules.CosineDecay(0.1, 5))
    with pytest.raises(TypeError, match="follows a schedule"):
        fit(
            regressor(optimizer=optimizer), X, VALUES, callbacks=callbacks.ReduceLROnPlateau("loss")
        )


def test_early_stopping_restores_the_best_weights_each_time(executor):
    stop = callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    for scale in 0.1, 1:  # The second fit's losses are all worse than the first's best.
        model, held_out = regressor(), (X, -scale * VALUES)
        losses = fit(model, X, VALUES, epochs=50, validation_data=held_out, callbacks=[stop])[
            "val_loss"
        ]
        assert len(losses) == np.argmin(losses) + 3
        assert model.evaluate(*held_out, verbose=0) == min(losses)


def test_the_direction_comes_from_the_metric():
    hits = kerasish.metrics.SparseTopKCategoricalAccuracy(2, name="hits")
    model = classifier(metrics=[hits, kerasish.metrics.MeanMetricWrapper(lambda _, p: p, "odd")])
    stop = callbacks.EarlyStopping("hits", patience=99)
    assert max(fit(model, X, LABELS, epochs=20, callbacks=[stop])["hits"]) == stop.best
    with pytest.raises(ValueError, match='mode="max"'):
        fit(model, X, LABELS, callbacks=[callbacks.EarlyStopping("odd")])


def test_a_monitor_may_come_from_a_callback_or_skip_epochs():
    add = callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: logs.update(own=epoch))
    stop = callbacks.EarlyStopping("own", mode="min")
    assert fit(regressor(), X, VALUES, epochs=9, callbacks=[add, stop])["own"] == [0, 1]
    options = {"validation_data": (X, -VALUES), "validation_freq": 3, "epochs": 30}
    history = fit(regressor(), X, VALUES, callbacks=[callbacks.EarlyStopping()], **options)
    assert (len(history["loss"]), len(history["val_loss"])) == (6, 2)


def test_terminate_on_nan(capsys):
    model, y = regressor(), np.where(np.arange(22) == 9, np.nan, VALUES[:, 0])
    assert len(fit(model, X, y, 4, callbacks=[callbacks.TerminateOnNaN()])["loss"]) == 1
    assert int(model.optimizer.iterations) == 2
    assert "Batch 2" in capsys.readouterr().out
    with pytest.raises(RuntimeError, match="nan"):
        fit(regressor(), X, y, callbacks=[callbacks.TerminateOnNaN(raise_error=True)])


def test_a_callback_may_evaluate_and_predict():
    model, plain = classifier(), classifier()

    def look(*_):
        model.evaluate(X[:4], LABELS[:4], verbose=0)
        model.predict(X[:4], verbose=0)

    watch = callbacks.LambdaCallback(on_epoch_begin=look, on_epoch_end=look)
    assert_same_logs(fit(model, X, LABELS, callbacks=[watch]), fit(plain, X, LABELS), 0)
    assert_same_weights(model.get_weights(), plain.get_weights())
