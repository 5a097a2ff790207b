"""A run that is interrupted, saved or copied ends with the same bits as one that is not."""

import copy
import io
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest

import kerasish as keras
from kerasish import callbacks, layers
from kerasish.core.errors import Notice
from tests.support.training import LABELS, X, assert_same_weights


class Jitter(layers.Layer):
    """Draws from the global generator."""

    def call(self, x, training=False):
        return x + 0.1 * keras.random.normal(keras.ops.shape(x)) if training else x


def make(schedule=True, seed=1, **options):
    keras.utils.set_random_seed(seed)
    stack = [layers.Dense(6, "tanh"), layers.BatchNormalization(), layers.Dropout(0.3), Jitter()]
    model = keras.Sequential([keras.Input((4,)), *stack, layers.Dense(3, "softmax")])
    rate = keras.optimizers.schedules.ExponentialDecay(0.05, 5, 0.5) if schedule else 0.3
    model.compile(
        keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["acc"], **options
    )
    return model


def train(model, **options):
    return model.fit(X[:20], LABELS[:20], batch_size=4, verbose=0, **options)


def state(model):
    return [variable.numpy() for variable in model.variables + model.optimizer.variables]


def straight():
    train(model := make(), epochs=4)
    return state(model)


SECOND_HALF = """
import sys, kerasish as keras
from tests.callbacks.test_resuming import make, train
folder = sys.argv[1]
for name, options in {"plain": {"epochs": 2}, "initial": {"initial_epoch": 2, "epochs": 4}}.items():
    train(model := keras.models.load_model(f"{folder}/half.keras"), **options)
    model.save(f"{folder}/{name}.keras")
(model := make(seed=2)).optimizer.build(model.trainable_variables)
model.load_weights(f"{folder}/half.weights.h5")
train(model, epochs=2)
model.save(f"{folder}/weights.keras")
"""


def test_two_epochs_a_new_process_and_two_more_are_four(tmp_path, request):
    train(model := make(), epochs=2)
    model.save(tmp_path / "half.keras")
    model.save_weights(tmp_path / "half.weights.h5")
    command = [sys.executable, "-c", SECOND_HALF, tmp_path]
    subprocess.run(command, check=True, cwd=request.config.rootpath)
    expected = straight()
    for name in "plain", "initial", "weights":
        assert_same_weights(state(keras.models.load_model(tmp_path / f"{name}.keras")), expected)


def by_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), by_joblib]
)
def test_a_copy_goes_on_as_the_original_does(clone):
    expected = straight()
    train(model := make(), epochs=2)
    twin = clone(model)
    for each in model, twin:
        train(each, epochs=2)
        assert_same_weights(state(each), expected)


def test_a_lambda_is_pickled_as_its_graph():
    power = layers.Lambda(lambda x, n: x**n, arguments={"n": 2})
    model = keras.Sequential([keras.Input((4,)), layers.Dense(1), power])
    model.compile("adam", "mse")
    train(model)
    assert copy.deepcopy(model).layers[-1].function is power.function
    twin = pickle.loads(pickle.dumps(model))
    assert train(twin).history == train(model).history


def test_setting_the_seed_restarts_the_shuffles():
    model = keras.Sequential([keras.Input((4,)), layers.Dense(1)])
    model.compile("sgd", "mse")
    first, results = model.get_weights(), []
    for seed in 5, 5, 6:
        model.set_weights(first)
        keras.utils.set_random_seed(seed)
        results.append(train(model).history["loss"])
    assert results[0] == results[1] != results[2]


class Killed(Exception):
    pass


class Kill(callbacks.Callback):
    """Ends the run at the start of a step."""

    def __init__(self, steps):
        self.left = steps

    def on_train_batch_begin(self, batch, logs=None):
        self.left -= 1
        if self.left < 0:
            raise Killed


class Counting(callbacks.Callback):
    resumed_attributes = ("epochs",)
    epochs = 0

    def on_epoch_end(self, epoch, logs=None):
        logs["count"] = self.epochs = self.epochs + 1


def full_run(folder, save_freq, *others, **options):
    model = make(schedule=False, **options)
    hooks = [
        callbacks.BackupAndRestore(folder / "backup", save_freq),
        *others,
        Counting(),
        callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9),
        callbacks.ReduceLROnPlateau(factor=0.5, patience=2, cooldown=1),
        callbacks.EarlyStopping(patience=4, restore_best_weights=True),
        callbacks.ModelCheckpoint(folder / "{epoch}.weights.h5", "val_loss", 0, True, True),
        callbacks.CSVLogger(folder / "log.csv"),
    ]
    history = train(model, epochs=12, validation_data=(-X[:4], LABELS[:4]), callbacks=hooks)
    files = sorted(path.name for path in folder.iterdir()), (folder / "log.csv").read_text()
    return state(model), (history.history, history.epoch, files)


@pytest.mark.parametrize(
    ("save_freq", "options"),
    [
        ("epoch", {}),
        (3, {}),
        (5, {}),
        (7, {"steps_per_execution": 2}),
        (3, {"run_eagerly": True}),
    ],
)
def test_backups_resume_exactly(save_freq, options, tmp_path):
    expected, records = full_run(tmp_path / "straight", save_freq, **options)
    assert 5 <= len(records[1]) < 12
    assert "backup" not in records[2][0]
    for steps in (11, 8) if "steps_per_execution" not in options else (6, 6):
        with pytest.raises(Killed):
            full_run(tmp_path / "killed", save_freq, Kill(steps), **options)
    found, found_records = full_run(tmp_path / "killed", save_freq, counter := Kill(99), **options)
    assert 99 - counter.left <= 5 * len(records[1]) - 15
    # As in Keras, History starts where the run was taken up.
    (logs, epochs, files), start = records, found_records[1][0]
    assert start > 0
    assert found_records == ({name: logs[name][start:] for name in logs}, epochs[start:], files)
    assert_same_weights(found, expected)


class Reshuffled(keras.utils.PyDataset):
    def __init__(self):
        self.order, self.rng = np.arange(20), np.random.default_rng(0)

    def __len__(self):
        return 5

    def __getitem__(self, index):
        rows = self.order[4 * index : 4 * index + 4]
        return X[rows] + np.random.normal(size=(4, 4)), LABELS[rows]

    def on_epoch_end(self):
        self.rng.shuffle(self.order)


def endless():
    rng = np.random.default_rng(0)
    while True:
        rows = rng.integers(20, size=4)
        yield X[rows], LABELS[rows]


@pytest.mark.parametrize("data", [Reshuffled, endless])
@pytest.mark.parametrize("save_freq", ["epoch", 4])
def test_streams_resume_exactly(data, save_freq, tmp_path):
    def run(*hooks):
        (model := make()).fit(data(), epochs=4, steps_per_epoch=5, verbose=0, callbacks=hooks)
        return state(model)

    with pytest.raises(Killed):
        run(callbacks.BackupAndRestore(tmp_path, save_freq), Kill(13))
    assert_same_weights(run(callbacks.BackupAndRestore(tmp_path, save_freq), Kill(10)), run())


def test_a_damaged_backup_gives_way_to_the_one_before_or_raises(tmp_path):
    def run(*others):
        backup = callbacks.BackupAndRestore(tmp_path, double_checkpoint=True)
        train(model := make(), epochs=4, callbacks=[backup, *others])
        return state(model)

    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(Killed):
        run(Kill(12))
    previous, _, _, latest = sorted(tmp_path.glob("kerasish-*"))
    data = bytearray(latest.read_bytes())
    data[len(data) // 2] ^= 1
    latest.write_bytes(data)
    good = previous.read_bytes()
    previous.write_bytes(b"")
    with pytest.warns(Notice), pytest.raises(ValueError, match="delete that folder"):
        run()
    previous.write_bytes(good)
    with pytest.warns(Notice, match="one before"):
        assert_same_weights(run(Kill(15)), straight())
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_flipped_bit_in_a_backups_weights_is_noticed(tmp_path):
    backup = callbacks.BackupAndRestore(tmp_path, delete_checkpoint=False)
    train(model := make(), callbacks=[backup])
    (path,) = tmp_path.glob("*.weights.h5")
    data = bytearray(path.read_bytes())
    data[data.index(model.get_weights()[0].tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(ValueError, match="checksum"):
        train(make(), epochs=2, callbacks=[backup])


def test_a_kept_backup_trains_further_and_refuses_another_model(tmp_path):
    backup = callbacks.BackupAndRestore(tmp_path, delete_checkpoint=False)
    train(make(), epochs=2, callbacks=[backup])
    train(model := make(seed=9), epochs=4, callbacks=[backup, Kill(10)])
    assert_same_weights(state(model), straight())
    other = keras.Sequential([keras.Input((4,)), layers.Dense(1)])
    other.compile("adam", "mse")
    with pytest.raises(ValueError, match="cannot be restored"):
        train(other, callbacks=[backup])


def test_fit_ends_with_the_moving_averages():
    model = keras.Sequential([keras.Input((4,)), layers.Dense(1)])
    model.compile(keras.optimizers.SGD(use_ema=True), "mse")
    train(model)
    assert_same_weights(model.get_weights(), [x.numpy() for x in model.optimizer.variables[2:]])
