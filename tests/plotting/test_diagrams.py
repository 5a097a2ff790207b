"""`plot_model` and `model_to_dot`."""

import random
import sys
from itertools import combinations, pairwise

import pydot
import pytest
from PIL import Image

import kerasish as keras
from kerasish import layers
from kerasish.core.errors import Notice
from kerasish.plotting import figures
from kerasish.plotting.layout import Edge, Vertex, arrange
from kerasish.utils import model_to_dot, plot_model
from tests.support.training import X, classifier

ODD = '_$\\x$ <i>&"a:b"'


def tangle():
    a, b = keras.Input((4,), name="a"), keras.Input((4,), name="b")
    inner = keras.Model([a, b], [layers.Dense(4, "relu", name="c")(b), layers.ReLU(name="d")(a)])
    x, shared = keras.Input((4,), name="x"), layers.Dense(4, name="shared", trainable=False)
    first, second = inner([x, shared(shared(x))])
    return keras.Model(x, layers.Add(name="sum")([first * 2, layers.Dense(4, name="e")(second)]))


def words(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def connections(graph):
    graphs = [graph]
    for part in graphs:
        graphs += part.get_subgraphs()
    labels = {x.get_name(): x.get_label()[4:-1] for part in graphs for x in part.get_nodes()}
    names = {key: [*label.split("<br/>"), label[:-4]][1] for key, label in labels.items()}
    edges = [edge for part in graphs for edge in part.get_edges()]
    return sorted(f"{names[x.get_source()]}>{names[x.get_destination()]}" for x in edges)


def test_arrows_follow_the_tensors_into_and_out_of_a_nested_model():
    expected = "x>shared shared>shared x>a shared>b a>d b>c c>Multiply d>e Multiply>sum e>sum"
    assert connections(model_to_dot(tangle(), expand_nested=True)) == sorted(expected.split())
    assert len(model_to_dot(tangle()).get_nodes()) == 7
    assert isinstance(model_to_dot(tangle(), subgraph=True), pydot.Cluster)


@pytest.mark.parametrize(
    ("rankdir", "splines", "axis", "sign"),
    [("TB", "ortho", 1, -1), ("BT", "curved", 1, 1), ("LR", "line", 0, 1), ("RL", "spline", 0, -1)],
)
def test_the_picture_runs_the_way_that_it_is_told(rankdir, splines, axis, sign):
    options = {"rankdir": rankdir, "splines": splines, "expand_nested": True}
    axes = plot_model(tangle(), None, show_layer_names=True, **options).axes[0]
    places = {x.get_text(): axes.transData.transform(x.get_position()) for x in axes.texts}
    for before, after in pairwise(["x", "shared", "b", "c", "Multiply", "sum"]):
        assert sign * (places[after][axis] - places[before][axis]) > 0
    assert len(axes.collections[2].get_paths()) == 10  # The arrows' heads.


def test_each_option_adds_its_words(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pydot", None)
    assert words(plot_model(classifier())) == ["InputLayer", "Dense", "Dense"]
    assert Image.open("model.png").info["dpi"] == pytest.approx((200, 200), abs=0.1)
    model = keras.Sequential([keras.Input((4,)), layers.Dense(2, "relu", name=ODD)])
    shown = {"show_layer_activations": True, "show_trainable": True}
    found = words(plot_model(model, "all.svg", True, True, True, **shown))
    assert found[4:] == [
        "Dense",
        ODD,
        "activation: relu",
        "(None, 4) → (None, 2)",
        "float32",
        "trainable",
    ]
    assert {"shared: call 2 of 2", "frozen"} < set(words(plot_model(tangle(), None, **shown)))
    with pytest.raises(ImportError, match="pip install pydot"):
        model_to_dot(model)


@pytest.mark.filterwarnings("ignore:::pydot")
def test_names_are_escaped_for_graphviz(tmp_path):
    plot_model(
        keras.Sequential([keras.Input((4,), name=ODD), layers.ReLU()]),
        tmp_path / "a.dot",
        show_layer_names=True,
    )
    (graph,) = pydot.graph_from_dot_file(tmp_path / "a.dot")
    assert "_$&#92;&#92;x$ &lt;i&gt;&amp;&quot;a:b&quot;" in graph.get_nodes()[0].get_label()


def test_a_loaded_model_looks_the_same(tmp_path):
    tangle().save(tmp_path / "a.keras")
    pair = tangle(), keras.models.load_model(tmp_path / "a.keras")
    made, loaded = (connections(model_to_dot(model, expand_nested=True)) for model in pair)
    assert loaded == made


def test_a_subclass_shows_its_layers_and_no_arrows():
    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.first, self.second = layers.Dense(2), layers.ReLU()

        def call(self, x):
            return self.first(self.second(x))

    model = Own()
    with pytest.raises(ValueError, match="not built"):
        plot_model(model)
    model(X)
    figure = plot_model(model, None)
    assert words(figure) == ["Own", "Dense", "ReLU"]
    assert not figure.axes[0].collections[1].get_paths()


def test_a_model_that_is_never_called_shows_its_built_parts(capsys):
    model = keras.Model()
    model.part = keras.Sequential([keras.Input((4,)), layers.Dense(7)])
    assert "Dense" in words(plot_model(model, None, expand_nested=True))
    model.summary()
    assert "(None, 7)" in capsys.readouterr().out


def test_no_line_leaves_a_nested_model_that_comes_last():
    x, inner = keras.Input((4,)), keras.Sequential([layers.Dense(2)])
    figure = plot_model(keras.Model(x, inner(x)), None, expand_nested=True)
    _, lines, heads = figure.axes[0].collections
    assert len(lines.get_paths()) == len(heads.get_paths()) == 2


def test_a_picture_is_never_too_large_to_open(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "_MOST_SIDE", 100)
    with pytest.warns(Notice, match="too large"):
        plot_model(classifier(), tmp_path / "a.png")
    assert max(Image.open(tmp_path / "a.png").size) <= 100


@pytest.mark.parametrize("options", [{"rankdir": "up"}, {"splines": "no"}, {"dpi": 0}, {"size": 1}])
def test_bad_arguments(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        plot_model(classifier(), None, **options)


@pytest.mark.parametrize("seed", range(30))
def test_no_box_covers_another_or_an_edge(seed):
    rng = random.Random(seed)
    boxes = [Vertex(rng.uniform(30, 120), rng.uniform(20, 60)) for _ in range(25)]
    edges = [
        Edge(source, box)
        for n, box in enumerate(boxes)
        for source in rng.sample(boxes[:n], min(n, rng.choice([0, 1, 1, 1, 2, 3])))
    ]
    width, height = arrange(boxes, edges, [])
    area = {b: (b.x - b.width / 2, b.x + b.width / 2, b.y, b.y + b.height) for b in boxes}

    def overlap(a, b):
        return min(a[1] - b[0], b[1] - a[0], a[3] - b[2], b[3] - a[2]) > 1e-6

    assert not any(overlap(*pair) for pair in combinations(area.values(), 2))
    for left, right, top, bottom in area.values():
        assert min(left, top, width - right, height - bottom) > -1e-6
    for edge in edges:
        assert edge.route[0][0] == edge.source.x
        assert area[edge.target][0] < edge.route[-1][0] < area[edge.target][1]
        for (x, y), (u, v) in pairwise(edge.route):
            assert v >= y
            assert not any(overlap((*sorted((x, u)), y, v), other) for other in area.values())
