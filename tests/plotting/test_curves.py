"""`History.plot`, `plot_histories`, `to_frame` and `LivePlot`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from PIL import Image

import kerasish as keras
from kerasish.callbacks import History, LambdaCallback, LivePlot, live_plot
from kerasish.core.errors import Notice
from tests.support.training import LABELS, VALUES, X, classifier, regressor, two_heads

LOGS = {
    "accuracy": [0.5, 0.6, 0.7, 0.8],
    "loss": [4.0, 3.0, 2.0, 1.0],
    "val_accuracy": [0.4, 0.5, 0.6, 0.55],
    "val_loss": [np.nan, 2.0, 2.5, 3.0],
}


@pytest.fixture(autouse=True)
def no_figure_stays_open():
    yield
    pyplot.close("all")


def made(logs=LOGS):
    history = History()
    for epoch, row in enumerate(zip(*logs.values(), strict=True)):
        history.on_epoch_end(epoch, dict(zip(logs, row, strict=True)))
    return history


def train(model=None, **options):
    return (model or regressor()).fit(X, VALUES, 11, **{"epochs": 4, "verbose": 0} | options)


def titles(figure):
    return [axes.get_title() for axes in figure.axes]


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("options", "point"),
    [
        ({}, [2, 0.5]),
        ({"monitor": "val_acc"}, [3, 0.6]),
        ({"monitor": "accuracy", "mode": "min"}, [1, 0.4]),
    ],
)
def test_the_best_epoch_is_marked_in_every_panel(options, point):
    loss, accuracy = made().plot(**options).axes
    assert accuracy.collections[-1].get_offsets().tolist() == [point]
    assert legend(accuracy) == ["training", "validation", "best epoch {}: {}".format(*point)]
    assert loss.collections[0].get_segments()[0][0, 0] == point[0]
    assert not made().plot(monitor=None).axes[0].collections


def test_log_scales_and_smoothing():
    scales = [axes.get_yscale() for axes in made().plot(log_scale=True).axes]
    assert scales == ["log", "linear"]
    assert made().plot("acc", log_scale="accuracy").axes[0].get_yscale() == "log"
    assert made({"loss": [1.0, -1.0]}).plot(log_scale=True).axes[0].get_yscale() == "linear"
    raw, smooth, _, validation = made().plot(smoothing=0.6).axes[0].lines
    assert list(raw.get_ydata()) == LOGS["loss"]
    weights = 0.6 ** abs(np.arange(4) - np.arange(4)[:, None])
    assert_allclose(smooth.get_ydata(), weights @ LOGS["loss"] / weights.sum(1))
    assert_allclose(validation.get_ydata()[[0, 2]], [np.nan, 2.5])


def halve(model):
    return lambda *_: setattr(model.optimizer, "learning_rate", model.optimizer.learning_rate / 2)


@pytest.mark.parametrize("cause", ["schedule", "scaled", "function", "decay", "user", "scheduler"])
def test_a_learning_rate_that_changed_gets_a_panel(cause):
    expected, callbacks, box = [0.08, 0.04, 0.02, 0.01], [], keras.Variable(0.08)
    schedule = keras.optimizers.schedules.ExponentialDecay(0.08, 2, 0.5)
    rate = {"schedule": schedule, "scaled": schedule, "function": box.read}.get(cause, 0.08)
    optimizer = keras.optimizers.SGD(rate, decay=0.5 * (cause == "decay"))
    if cause == "scaled":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    model = regressor(optimizer=optimizer)
    if cause == "decay":
        expected = 0.08 / np.arange(1, 5)
    elif cause == "function":
        callbacks = [LambdaCallback(on_epoch_end=lambda *_: box.assign(box / 2))]
    elif cause == "user":
        callbacks = [LambdaCallback(on_epoch_end=halve(model))]
    elif cause == "scheduler":
        callbacks = [keras.callbacks.LearningRateScheduler(lambda epoch: expected[epoch])]
    history = train(model, callbacks=callbacks)
    schedule.decay_rate = 0.1  # The past stays as it was.
    assert list(history.history) == ["loss"] + ["learning_rate"] * (cause == "scheduler")
    figure = history.plot()
    assert titles(figure) == ["loss", "learning rate"]
    assert_allclose(figure.axes[1].lines[0].get_ydata(), expected, rtol=1e-6)
    assert_allclose(history.to_frame().learning_rate, expected, rtol=1e-6)


def test_noting_the_rate_leaves_a_schedule_s_variables_alone():
    calls = keras.Variable(0.0, trainable=False)
    history = train(regressor(optimizer=keras.optimizers.SGD(lambda: calls.assign_add(1) / 100)))
    assert calls == 8
    assert_allclose(history.to_frame().learning_rate, [0.01, 0.03, 0.05, 0.07], rtol=1e-6)


@pytest.mark.parametrize(
    ("rates", "scale"),
    [([1, 0.5, 0.1], "linear"), ([1, 1e-2, 1e-4], "log"), ([1, 0, np.nan], "linear")],
)
def test_only_a_rate_that_falls_by_decades_gets_a_log_scale(rates, scale):
    figure = made({"loss": [np.nan, np.inf, np.nan], "lr": rates}).plot(smoothing=0.5)
    assert figure.axes[1].get_yscale() == scale


def test_a_steady_learning_rate_is_drawn_only_on_request():
    history = train(callbacks=[keras.callbacks.ReduceLROnPlateau("loss")])
    assert titles(history.plot()) == ["loss"]
    assert titles(train().plot("learning_rate")) == ["learning rate"]


def test_a_history_that_serves_two_fits_counts_on():
    history, model = History(), regressor()
    for _ in range(2):
        train(model, epochs=2, callbacks=[history], validation_split=0.5, validation_freq=2)
    assert history.epoch == [0, 1, 0, 1]
    lines = pickle.loads(pickle.dumps(history)).plot().axes[0].lines
    assert [list(line.get_xdata()) for line in lines] == [[1, 2, 3, 4], [2, 4]]
    history.history["loss"] += [0.0]
    assert list(history.plot().axes[0].lines[0].get_xdata()) == [1, 2, 3, 4, 5]


def test_several_outputs_and_a_value_for_each_class():
    model = two_heads()
    model.compile(
        "sgd", ["mse", "categorical_crossentropy"], metrics={"kind": keras.metrics.F1Score()}
    )
    history = model.fit([X, X[:, :2]], [VALUES, np.eye(3)[LABELS]], epochs=2, verbose=0)
    figure = history.plot()
    assert titles(figure) == ["loss", "kind_loss", "value_loss", "kind_f1_score"]
    assert legend(figure.axes[3])[:3] == ["class 0", "class 1", "class 2"]
    drawn = [line.get_ydata() for line in figure.axes[3].lines]
    assert_allclose(np.transpose(drawn), history.history["kind_f1_score"])
    assert_allclose(history.to_frame()["kind_f1_score[2]"], drawn[2])


def test_runs_are_compared_and_names_stay_text(tmp_path):
    odd = {"loss": [3, 1, 2], "_cost in $\\x$": [1, 2, 3], "note": ["a", "b", "c"]}
    figure = keras.utils.plot_histories({"_$\\y$": odd, 0.1: made()}, path=tmp_path / "runs.svg")
    assert titles(figure) == ["loss", "_cost in $\\x$", "accuracy"]
    expected = ["_$\\y$, epoch 2: 1", "0.1, epoch 2: 2", "training", "validation"]
    assert legend(figure.axes[0]) == expected
    assert len({line.get_color() for line in figure.axes[0].lines}) == 2
    assert [file.name for file in tmp_path.iterdir()] == ["runs.svg"]
    assert not pyplot.get_fignums()
    assert legend(keras.utils.plot_histories([made()] * 9).axes[1])[8].startswith("run 9")


def test_it_draws_in_given_axes(tmp_path):
    grid = Figure().subplots(2, 2)
    assert made().plot(ax=grid[0, 0]) is grid[0, 0]
    made().plot(["accuracy", "val_loss"], ax=grid[1], path=tmp_path / "grid.png")
    assert [axes.get_title() for axes in grid.flat] == ["loss", "", "accuracy", "loss"]
    assert Image.open(tmp_path / "grid.png").format == "PNG"
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "acuracy"}, "'acuracy' in `metrics`.*accuracy"),
        ({"metrics": []}, "at least one"),
        ({"metrics": ["loss", "accuracy"], "ax": Figure().subplots()}, "an Axes for each"),
        ({"log_scale": "los"}, "`log_scale`"),
        ({"smoothing": 5}, "below 1"),
        ({"monitor": "val_auc"}, "`monitor`"),
        ({"monitor": "score"}, "^History.plot cannot tell whether 'score' should rise"),
        ({"path": "curves"}, "format of 'curves'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        made(LOGS | {"score": [1, 2, 3, 4]}).plot(**options)


def test_a_frame_has_each_value_in_its_epoch():
    history = train(initial_epoch=1, epochs=5, validation_split=0.5, validation_freq=2)
    frame, logs = history.to_frame(), history.history
    assert (list(frame.index), list(frame)) == ([2, 3, 4, 5], ["loss", "val_loss"])
    assert list(frame.loss) == logs["loss"]
    assert_allclose(frame.val_loss, [logs["val_loss"][0], np.nan, logs["val_loss"][1], np.nan])
    assert History().to_frame().empty


def test_the_table_of_a_long_run_has_its_ends_and_its_best_epoch():
    html = made({"loss": abs(np.arange(1.0, 101) - 50), "<b>": ["<i>"] * 100})._repr_html_()
    assert "100 epochs, with the best loss in epoch 50" in html
    assert (html.count("<tr"), html.count("⋮")) == (12, 2)
    assert ">&lt;b&gt;<" in html
    assert "<i>" not in html


def test_a_live_plot_takes_a_small_share_of_the_time(monkeypatch, tmp_path):
    clock, drawn = [0.0], []

    def draw(runs, *options, path):
        drawn.append(len(runs[""].epoch))
        clock[0] += 1

    def second_passes(*_):
        clock[0] += 1

    monkeypatch.setattr(live_plot, "draw", draw)
    monkeypatch.setattr(live_plot, "perf_counter", lambda: clock[0])
    callbacks = [LivePlot(tmp_path / "a.png", interval=3), LambdaCallback(None, second_passes)]
    train(epochs=50, callbacks=callbacks)
    assert drawn == [3, 22, 41, 50]


def test_a_live_plot_is_a_whole_file_while_training_goes_on(tmp_path):
    path, sizes = tmp_path / "new" / "live.png", []

    def look(epoch, logs):
        logs["added"] = epoch
        sizes.extend([Image.open(path).convert("L").size] if epoch else [])

    train(epochs=2, callbacks=[LivePlot(path, interval=0), LambdaCallback(on_epoch_end=look)])
    assert sizes == [(1260, 480)]  # Two panels.
    assert list(path.parent.iterdir()) == [path]
    assert not pyplot.get_fignums()


def test_a_live_plot_refuses_mistakes_early_and_never_ends_a_run(tmp_path):
    with pytest.raises(ValueError, match="needs a file"):
        LivePlot()
    with pytest.raises(ValueError, match="ends in one of"):
        LivePlot("curves.txt")
    model = classifier()
    for options in {"metrics": "auc"}, {"monitor": "val_loss"}, {"log_scale": ["auc"]}:
        with pytest.raises(ValueError, match=r"auc|val_loss"):
            model.fit(X, LABELS, callbacks=[LivePlot(tmp_path / "a.png", **options)])
    assert model.optimizer.iterations == 0
    (tmp_path / "taken.png").mkdir()
    with pytest.warns(Notice, match="could not draw"):
        assert len(train(callbacks=[LivePlot(tmp_path / "taken.png")]).epoch) == 4


def test_training_imports_neither_matplotlib_nor_pandas():
    program = """
import sys, kerasish as keras
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.summary(), keras.callbacks.LivePlot("a.png"), keras.utils.plot_model
model.fit([[1.0]], [[1.0]])._repr_html_(), keras.utils.find_learning_rate
assert not {"matplotlib", "pandas", "IPython"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
