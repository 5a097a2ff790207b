"""What a real Jupyter kernel shows."""

import nbformat
from nbclient import NotebookClient

CELLS = {
    "start": """
import time, numpy as np, kerasish as keras
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, name="<img src=x> $a$")])
model.compile("sgd", "mse", metrics=[keras.metrics.MeanAbsoluteError("<b>$b$")])
x = np.linspace(0, 1, 16).reshape(8, 2)
slow = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda *_: time.sleep(0.07))
def fit(**options): return model.fit(x, x[:, :1], 2, 3, validation_split=0.25, **options)
""",
    "diagram": "keras.utils.plot_model(model, show_layer_names=True)",
    "summary": "model.summary()",
    "fit": "history = fit(callbacks=[slow]); history",
    "saved": "history.plot(path='a.png')",
    "last": "history.plot()",
    "assigned": "figure = history.plot()",
    "chained": "history.plot().savefig('b.png')",
    "shown": "import matplotlib.pyplot as plt; history.plot(); plt.show()",
    "axes": "history.plot(ax=plt.subplots()[1])",
    "search": "keras.utils.find_learning_rate(model, x, x[:, :1], steps=20).plot()",
    "live": "_ = fit(verbose=0, callbacks=[keras.callbacks.LivePlot(interval=0)])",
}


def test_a_notebook_shows_each_thing_once(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, CELLS.values())])
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}

    def shown(name, kind):
        return [x.data[kind] for x in outputs[name] if kind in x.get("data", {})]

    pictures = {name: len(shown(name, "image/png")) for name in CELLS}
    assert pictures == {name: int(name not in ("start", "summary", "fit")) for name in CELLS}
    assert not [x for cell in outputs.values() for x in cell if x.get("name") == "stderr"]
    (summary,), (table,) = shown("summary", "text/html"), shown("fit", "text/html")
    assert "&lt;img src=x&gt; $a$ (Dense)" in summary
    assert "Total params: 3" in shown("summary", "text/plain")[0]
    assert "val_&lt;b&gt;$b$" in table
    printed = "".join(x.get("text", "") for x in outputs["fit"])
    assert "Epoch 1/3 validation: 100%|" in printed
    assert [line.split("\r")[-1][:11] for line in printed.split("\n")[:-1]] == [
        f"Epoch {epoch}/3 -" for epoch in (1, 2, 3)
    ]
