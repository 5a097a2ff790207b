"""ModelCheckpoint and CSVLogger."""

import csv

import numpy as np
import pytest

import kerasish as keras
from kerasish import callbacks
from tests.callbacks.test_resuming import Kill, Killed
from tests.support.training import VALUES, X, fit, regressor


class Scripted(callbacks.Callback):
    """Logs these validation losses, and marks the model with each through its bias."""

    def __init__(self, *losses):
        self.losses = list(losses)

    def on_epoch_end(self, epoch, logs=None):
        logs["val_loss"] = self.losses.pop(0)
        self.model.weights[-1].assign([np.nan_to_num(logs["val_loss"])])


def mark(path):
    (model := regressor()).load_weights(path)
    return pytest.approx(model.get_weights()[-1].item())


@pytest.mark.parametrize("name", ["best.keras", "best.weights.h5"])
@pytest.mark.parametrize("way", ["backup", "older backup", "initial_epoch", "load", "load older"])
def test_the_best_model_outlasts_a_kill(way, name, tmp_path):
    best = tmp_path / name

    def hooks():
        keeper = callbacks.ModelCheckpoint(best, "val_loss", 0, True, name.endswith("h5"))
        backup = callbacks.BackupAndRestore(tmp_path / "backup", 2 if "older" in way else "epoch")
        return [keeper, callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")] + [backup] * (
            "backup" in way
        )

    with pytest.raises(Killed):
        fit(regressor(), X, VALUES, callbacks=[Scripted(0.5, 0.2), *hooks(), Kill(2)])
    model, options = regressor(), {"initial_epoch": 2} if way == "initial_epoch" else {}
    if "load" in way:
        model = keras.models.load_model(tmp_path / ("1.keras" if "older" in way else "2.keras"))
    fit(model, X, VALUES, callbacks=[Scripted(0.4, 0.4, 0.4), *hooks()], **options)
    assert mark(best) == 0.2


def test_a_new_run_owes_nothing_to_an_old_file(tmp_path):
    for losses in (0.5, 0.2, 0.3), (np.nan, 0.9, 1.0):
        keeper = callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True)
        fit(regressor(), X, VALUES, callbacks=[Scripted(*losses), keeper])
        assert mark(tmp_path / "best.keras") == losses[1] == keeper.best


def test_threshold_mode_fields_and_new_folders(tmp_path, capsys):
    path = tmp_path / "a" / "{epoch:02d}-{val_loss:.1f}.keras"
    keeper = callbacks.ModelCheckpoint(path, "val_loss", 1, True, False, "max", "epoch", 0.4)
    fit(regressor(), X, VALUES, callbacks=[Scripted(0.3, 0.5, 0.45), keeper])
    assert [file.name for file in path.parent.iterdir()] == ["02-0.5.keras"]
    assert "Epoch 3: val_loss did not improve from 0.5" in capsys.readouterr().out


def test_steps_are_counted_across_epochs(tmp_path):
    keeper = callbacks.ModelCheckpoint(tmp_path / "{epoch}-{batch}.keras", save_freq=4)
    fit(regressor(), X, VALUES, 8, callbacks=[keeper])
    assert sorted(file.stem for file in tmp_path.iterdir()) == ["2-1", "3-2"]


def test_saving_each_epoch_needs_no_return_to_python_at_each_step(tmp_path):
    hooks = [callbacks.ModelCheckpoint("a.keras"), callbacks.BackupAndRestore(tmp_path)]
    assert not callbacks.CallbackList(hooks).watched_modes


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("{los}.keras", {}, "Did you mean 'loss'"),
        ("a.keras", {"save_best_only": True}, "validation_data"),
        ("a.keras", {"save_best_only": True, "save_freq": 2}, "end of an epoch"),
        ("a.keras", {"save_freq": 0}, "positive integer"),
        ("a.ckpt", {}, "save_weights_only"),
    ],
)
def test_mistakes_show_before_training(name, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        keeper = callbacks.ModelCheckpoint(tmp_path / name, **options)
        fit(regressor(), X, VALUES, callbacks=[keeper, Kill(0)])


def table(path, separator=","):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=separator))


def test_the_log_has_a_row_for_each_epoch(tmp_path):
    (path := tmp_path / "log.csv").write_text("old\n" * 9)
    options = {"validation_split": 0.2, "validation_freq": 2}
    logs = fit(regressor(), X, VALUES, callbacks=[callbacks.CSVLogger(path, ";")], **options)
    losses, (tested,) = (list(map(str, logs[name])) for name in ("loss", "val_loss"))
    assert table(path, ";") == [
        ["epoch", "loss", "val_loss"],
        ["0", losses[0], "NA"],
        ["1", losses[1], tested],
        ["2", losses[2], "NA"],
    ]


def test_appending_keeps_values_under_their_names_and_text_as_text(tmp_path):
    (path := tmp_path / "log.csv").write_bytes(b"\xef\xbb\xbfepoch,z,loss\r\n7,-1,0.5")
    extra = {"=name": "=1+1", "note": 'é, "b"\nc', "z": -2.5, "list": np.array([1, 2])}
    adder = callbacks.LambdaCallback(on_epoch_end=lambda e, logs: logs.update(extra if e else {}))
    logger = callbacks.CSVLogger(path, append=True)
    losses = fit(regressor(), X, VALUES, epochs=2, callbacks=[adder, logger])["loss"]
    assert table(path) == [
        ["epoch", "z", "loss", "'=name", "list", "note"],
        ["7", "-1", "0.5", "NA", "NA", "NA"],
        ["0", "NA", str(losses[0]), "NA", "NA", "NA"],
        ["1", "-2.5", str(losses[1]), "'=1+1", "[1, 2]", extra["note"]],
    ]
    with pytest.raises(ValueError, match="separator"):
        fit(regressor(), X, VALUES, callbacks=[callbacks.CSVLogger(path, ";", True), Kill(0)])
