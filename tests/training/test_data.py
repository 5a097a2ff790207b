"""Every way of feeding data gives the same History."""

import itertools
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish.core.errors import Notice
from tests.support.training import (
    LABELS,
    VALUES,
    WEIGHTS,
    X,
    assert_same_logs,
    assert_same_weights,
    classifier,
    fit,
    regressor,
    two_heads,
)

BATCHES = [(X[start : start + 8], LABELS[start : start + 8]) for start in (0, 8, 16)]


class Batches(keras.utils.PyDataset):
    def __init__(self, batches=BATCHES, **options):
        super().__init__(**options)
        self.batches, self.events, self.threads = batches, [], set()

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        self.events.append(index)
        self.threads.add(threading.get_ident())
        return self.batches[index]

    def on_epoch_begin(self):
        self.events.append("begin")

    def on_epoch_end(self):
        self.events.append("end")


class Endless(keras.utils.Sequence):
    def __init__(self):
        """Older programs do not call the base class's."""

    def __getitem__(self, index):
        return BATCHES[index % 3]


class Loader:
    def __iter__(self):
        return iter(BATCHES)


def forever():
    yield from itertools.cycle(BATCHES)


TABLES = {
    "lists": lambda: (X.tolist(), LABELS.tolist()),
    "list of rows": lambda: (list(X), list(LABELS)),
    "float64": lambda: (X.astype("float64"), LABELS.astype("float64")),
    "tensors": lambda: (keras.ops.convert_to_tensor(X), keras.Variable(LABELS, trainable=False)),
    "frames": lambda: (pd.DataFrame(X, index=range(22, 0, -1)), pd.Series(LABELS)),
    "nullable": lambda: (pd.DataFrame(X).astype({0: "Float64"}), pd.Series(LABELS, dtype="Int8")),
    "objects": lambda: (X.astype(object), LABELS.astype(object)),
    "layouts": lambda: (np.asfortranarray(X), np.repeat(LABELS, 2)[::2]),
    "big-endian": lambda: (X.astype(">f4"), LABELS.astype(">u2")),
    "columns": lambda: ([X], LABELS[:, None].astype("uint8")),
}
STREAMS = {
    "dataset": (Batches, None),
    "workers": (lambda: Batches(workers=3, max_queue_size=2), None),
    "endless": (Endless, 3),
    "iterable": (Loader, None),
    "iterable with steps": (Loader, 3),
    "generator": (forever, 3),
    "lists": (lambda: ((x.tolist(), y.tolist()) for x, y in forever()), 3),
}


@pytest.fixture(scope="module")
def expected():
    return fit(classifier(), X, LABELS, batch_size=8, validation_data=(X, LABELS))


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_tables(make, expected):
    found = fit(classifier(), *make(), batch_size=8, validation_data=make())
    assert_same_logs(found, expected, 1e-6)


@pytest.mark.parametrize(("make", "steps"), STREAMS.values(), ids=STREAMS)
def test_streams(make, steps, expected):
    model = classifier()
    options = {"steps_per_epoch": steps, "validation_steps": steps}
    assert_same_logs(fit(model, make(), validation_data=make(), **options), expected, 1e-6)
    assert_allclose(
        model.evaluate(make(), steps=steps, verbose=0)[0], expected["val_loss"][-1], 1e-6
    )
    assert_allclose(model.predict(make(), steps=steps, verbose=0), model(X), atol=1e-6)


def test_several_inputs_as_lists_of_numbers():
    models = two_heads(), two_heads()
    for model in models:
        model.compile("sgd", ["mse", "sparse_categorical_crossentropy"])
    expected = fit(models[0], {"right": X[:, :2], "left": X}, (VALUES, LABELS))
    found = fit(models[1], [X.tolist(), X[:, :2].tolist()], [VALUES.tolist(), LABELS.tolist()])
    assert_same_logs(found, expected, 1e-6)


def test_class_weights_of_a_stream_are_those_of_arrays():
    weights = {0: 2.0, 1: 0.25}
    expected = fit(classifier(), X, LABELS, batch_size=8, class_weight=weights)
    assert_same_logs(fit(classifier(), Batches(), class_weight=weights), expected, 1e-6)


@pytest.mark.filterwarnings("ignore:The sample weights count")
def test_a_split_is_the_last_rows():
    held_out = X[16:], LABELS[16:], WEIGHTS[16:]
    expected = fit(
        classifier(), X[:16], LABELS[:16], sample_weight=WEIGHTS[:16], validation_data=held_out
    )
    found = fit(classifier(), X, LABELS, sample_weight=WEIGHTS, validation_split=0.25)
    assert_same_logs(found, expected, 1e-6)


@pytest.mark.parametrize(
    "feed", [lambda: (X, LABELS, 8), lambda: (Batches(),), lambda: (Loader(),)]
)
def test_short_epochs_go_on_through_the_data(feed, executor):
    whole, parts = classifier(), classifier()
    fit(whole, X, LABELS, 8, epochs=2)
    fit(parts, *feed(), epochs=3, steps_per_epoch=2)
    assert_same_weights(parts.get_weights(), whole.get_weights())


def test_too_many_steps_are_cut_to_the_data():
    with pytest.warns(Notice, match="only 3 batches"):
        history = classifier().fit(X, LABELS, 8, steps_per_epoch=5, verbose=0)
    assert history.params["steps"] == 3


def test_a_dataset_hears_of_epochs_and_its_batches_are_shuffled():
    keras.utils.set_random_seed(0)
    dataset = Batches(BATCHES[:2] * 4)
    fit(classifier(), dataset, epochs=2, shuffle=True)
    first, second = dataset.events[-20:-10], dataset.events[-10:]
    for events in first, second:
        assert (events[0], sorted(events[1:-1]), events[-1]) == ("begin", [*range(8)], "end")
    assert first != second


def test_workers_are_threads_that_end_with_the_epoch():
    before, dataset = set(threading.enumerate()), Batches(workers=2)
    fit(regressor(run_eagerly=True), dataset)
    assert dataset.threads - {threading.get_ident()}
    assert set(threading.enumerate()) <= before


def orders(model, **options):
    """The rows that each epoch of a shuffled fit trains on, which its labels give away."""
    model.seen.clear()
    rows = np.arange(22.0)
    history = model.fit(X, rows, batch_size=8, verbose=0, **options)
    return np.reshape(model.seen, (len(history.epoch), -1)).tolist()


def spy():
    class Spy(keras.Model):
        def train_step(self, data):
            self.seen.extend(data[1].tolist())
            return {}

    model = Spy()
    model.seen = []
    model.compile(run_eagerly=True)
    return model


def test_shuffles_cover_the_rows_repeat_with_the_seed_and_differ_otherwise():
    keras.utils.set_random_seed(3)
    model = spy()
    first, second = orders(model, epochs=3), orders(model, epochs=3)
    assert all(sorted(order) == [*range(22)] for order in first + second)
    assert len({tuple(order) for order in first + second}) == 6
    keras.utils.set_random_seed(3)
    model = spy()
    assert orders(model, epochs=1) + orders(model, initial_epoch=1, epochs=3) == first


def test_shuffled_compiled_training_is_eager_training(executor):
    histories = []
    for eagerly in False, True:
        model = classifier(run_eagerly=eagerly)
        keras.utils.set_random_seed(1)
        histories.append(fit(model, X, LABELS, 4, shuffle=True, validation_split=0.2))
    assert_same_logs(*histories, 1e-5)


def test_a_memory_mapped_array_is_not_copied(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "float64", (400_000, 4))
    y, model = x[:, 0].astype("uint8"), regressor()
    fit(model, x, y, 2000, epochs=1, validation_split=0.5)
    tracemalloc.start()
    fit(model, x, y, 2000, epochs=1, validation_split=0.5)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 8


@pytest.mark.parametrize("eagerly", [False, True])
def test_results_alias_nothing(eagerly, executor):
    class Echo(keras.Model):
        def __init__(self):
            super().__init__()
            self.table = self.add_weight(shape=(2, 4), initializer="ones")

        def call(self, x):
            return {"x": x, "table": keras.ops.reshape(self.table, (2, 4))}

    model, x = Echo(), X[:2].copy()
    model.run_eagerly = eagerly
    for result in model.predict(x, verbose=0), model.predict_on_batch(x):
        for array in result.values():
            array += 1
    assert_array_equal(x, X[:2])
    assert_array_equal(model.predict_on_batch(x)["table"], np.ones((2, 4)))


def test_a_float64_model_sees_every_digit():
    model = keras.Sequential(
        [keras.Input((1,), dtype="float64"), keras.layers.Dense(1, dtype="float64")]
    )
    model.set_weights([np.ones((1, 1)), np.zeros(1)])
    assert model.predict(np.array([[1 + 1e-12]]), verbose=0).item() == 1 + 1e-12
