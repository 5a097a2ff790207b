"""Progress, the History and its plot."""

import io
import re

import pytest
from matplotlib import pyplot

from kerasish.callbacks import History
from tests.support.training import LABELS, X, classifier


class Terminal(io.StringIO):
    def isatty(self):
        return True


def train(**options):
    return classifier().fit(X, LABELS, 8, **{"epochs": 2, "validation_split": 0.25} | options)


@pytest.mark.parametrize(("stream", "verbose"), [(io.StringIO, "auto"), (Terminal, 2)])
def test_a_log_gets_one_plain_line_an_epoch(stream, verbose, monkeypatch):
    monkeypatch.setattr("sys.stdout", out := stream())
    history = train(verbose=verbose).history
    lines = out.getvalue().split("\n")
    assert lines[2:] == [""]
    for epoch, line in enumerate(lines[:2]):
        values = " - ".join(f"{name}: {values[epoch]:.4f}" for name, values in history.items())
        assert re.fullmatch(rf"Epoch {epoch + 1}/2 - 2/2 - \S+s - \S+s/step - {values}", line)


def test_a_terminal_gets_a_bar_that_gives_way_to_the_line(monkeypatch):
    monkeypatch.setattr("sys.stdout", out := Terminal())
    train()
    first, second, _ = out.getvalue().split("\n")
    assert re.search(r"Epoch 1/2: +\d+%\|.*loss: ", first)
    assert second.split("\r")[-1].startswith("Epoch 2/2 - 2/2 - ")


def test_evaluate_and_predict_print_a_line_unless_silenced(capsys):
    model = classifier()
    for verbose in 0, 1:
        model.fit(X, LABELS, verbose=0)
        loss, _ = model.evaluate(X, LABELS, 8, verbose)
        model.predict(X, 8, verbose)
    evaluated, predicted = capsys.readouterr().out.splitlines()
    assert f"loss: {loss:.4f}" in evaluated
    assert re.fullmatch(r"3/3 - \S+ - \S+/step", predicted)


def test_the_plot_has_a_panel_for_each_metric(tmp_path):
    history = train(verbose=0, initial_epoch=1, epochs=5, validation_freq=2)
    assert (history.epoch, history.model.history) == ([1, 2, 3, 4], history)
    figure = history.plot()
    assert [axes.get_title() for axes in figure.axes] == ["loss", "accuracy"]
    for axes in figure.axes:
        training, validation = axes.lines
        assert (list(training.get_xdata()), list(validation.get_xdata())) == ([2, 3, 4, 5], [2, 4])
        assert list(training.get_ydata()) == history.history[axes.get_title()]
        assert list(validation.get_ydata()) == history.history[f"val_{axes.get_title()}"]
    figure.savefig(tmp_path / "curves.png")
    assert figure.number in pyplot.get_fignums()  # So `plt.show()` shows it.
    pyplot.close(figure)


def test_an_empty_history_cannot_be_plotted():
    with pytest.raises(ValueError, match="nothing to plot"):
        History().plot()
