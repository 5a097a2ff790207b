"""A Dataset in fit, evaluate and predict."""

import numpy as np
import pytest

import kerasish as keras
from kerasish import tf
from kerasish.jit import Program

Dataset = tf.data.Dataset
X = np.random.default_rng(0).normal(size=(70, 3)).astype("float32")
Y = (X[:, 0] > 0).astype("int32")


def new_model(**options):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model


def rows():
    return Dataset.from_tensor_slices((X, Y))


PIPELINES = {
    "plain": lambda: rows().batch(4),
    "shuffled": lambda: rows().cache().shuffle(20, seed=1).batch(4).prefetch(tf.data.AUTOTUNE),
    "cut": lambda: rows().skip(5).repeat(2).batch(4).skip(1).take(30),
    "zipped": lambda: Dataset.zip(*map(Dataset.from_tensor_slices, (X, Y))).batch(4),
    "mapped": lambda: rows().map(lambda x, y: (x * 2, y)).shuffle(70, seed=1).batch(4),
    "mapped_batches": lambda: rows().batch(4).map(lambda x, y: (x * 2, y, x[:, 1] ** 2)),
    "filtered": lambda: rows().filter(lambda x, y: x[1] < 1).batch(4),
    "windows": lambda: Dataset.zip(
        Dataset.from_tensor_slices(X.ravel()).batch(3), Dataset.from_tensor_slices(Y)
    ).batch(4),
    "batched_twice": lambda: Dataset.zip(
        Dataset.from_tensor_slices(X.ravel()).batch(3).batch(4),
        Dataset.from_tensor_slices(Y).batch(4),
    ),
}


@pytest.mark.parametrize("make", PIPELINES.values(), ids=PIPELINES)
@pytest.mark.filterwarnings("ignore:The sample weights count")
def test_fit_takes_the_steps_of_a_loop_in_few_calls(make, executor, monkeypatch):
    by_hand, dataset = new_model(), make()
    for batch in [*dataset, *dataset]:
        by_hand.train_on_batch(*batch)
    singles, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda *args: singles.append(1) or run(*args))
    model = new_model()
    model.fit(make(), epochs=2, verbose=0)
    np.testing.assert_allclose(model.get_weights()[0], by_hand.get_weights()[0], rtol=1e-5)
    assert len(singles) <= 6


class Counter(keras.callbacks.Callback):
    steps = 0

    def on_train_batch_end(self, batch, logs=None):
        self.steps += 1


@pytest.mark.parametrize("how", ["compiled", "eager", "watched", "streamed"])
def test_results_are_those_of_arrays(how, executor):
    options = {"epochs": 2, "verbose": 0, "class_weight": {0: 3.0}}
    arrays, model = new_model(), new_model(run_eagerly=how == "eager")
    expected = arrays.fit(X, Y, 4, shuffle=False, validation_data=(X, Y), **options).history
    dataset, callbacks = rows().batch(4), [Counter()] * (how == "watched")
    if how == "streamed":
        dataset = dataset.map(lambda x, y: (x.numpy(), y)).prefetch(2)
    found = model.fit(dataset, validation_data=dataset, callbacks=callbacks, **options).history
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, rel=1e-5)
    assert [callback.steps for callback in callbacks] in ([], [36])
    assert model.evaluate(dataset, verbose=0) == pytest.approx(arrays.evaluate(X, Y, verbose=0))
    for inputs in dataset, dataset.map(lambda x, _: x):
        np.testing.assert_allclose(model.predict(inputs, verbose=0), arrays(X), rtol=1e-5)


def test_batches_of_batches_are_samples_with_a_further_axis(executor):
    model = keras.Sequential([keras.Input((5, 3)), keras.layers.Dense(1)])
    found = model.predict(Dataset.from_tensor_slices(X).batch(5).batch(3), verbose=0)
    np.testing.assert_allclose(found, model(X.reshape(14, 5, 3)), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("repeats", [1, None])
def test_short_epochs_go_on_where_the_last_stopped(repeats):
    arrays, model = new_model(), new_model()
    options = {"epochs": 4, "steps_per_epoch": 7, "verbose": 0}
    expected = arrays.fit(X, Y, 4, shuffle=False, **options).history["loss"]
    dataset = rows().batch(4).repeat(repeats)
    found = model.fit(dataset, validation_data=dataset, validation_steps=2, **options).history
    assert found["loss"] == pytest.approx(expected)
    assert found["val_loss"][-1] == pytest.approx(model.evaluate(X[:8], Y[:8], verbose=0)[0])


class Crash(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        if self.model.optimizer.iterations == 43:
            raise KeyboardInterrupt


@pytest.mark.parametrize("steps", [None, 11])
def test_a_backup_resumes_in_the_same_shuffle(steps, tmp_path):
    def fit(*callbacks):
        model, backup = new_model(), keras.callbacks.BackupAndRestore(tmp_path, save_freq=5)
        dataset = rows().shuffle(70).batch(4)
        model.fit(
            dataset, epochs=5, steps_per_epoch=steps, callbacks=[backup, *callbacks], verbose=0
        )
        return model.get_weights()[0]

    expected = fit()
    with pytest.raises(KeyboardInterrupt):
        fit(Crash())
    np.testing.assert_array_equal(fit(), expected)


def test_mistakes_are_named():
    spent = iter([(X, Y)])
    once = Dataset.from_generator(lambda: spent, (tf.float32, tf.int32))
    for dataset, message in [
        (rows(), r"Add `\.batch"),
        (rows().batch(4).repeat(), "steps_per_epoch"),
        (rows().batch(99, drop_remainder=True), "no batches"),
        (once, "further pass"),
        (rows().map(lambda x, y: (x, y + 1)).batch(4), "2"),
    ]:
        with pytest.raises(ValueError, match=message):
            new_model().fit(dataset, epochs=2, verbose=0)
