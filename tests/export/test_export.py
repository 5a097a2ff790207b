"""`model.export`, judged by onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import kerasish as keras
from kerasish import layers, ops, tree
from kerasish.core.settings import settings
from kerasish.ops import special
from tests.benchmarks import workloads
from tests.layers import spatial_cases
from tests.support.training import X, two_heads

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _without_compiling(monkeypatch):
    monkeypatch.setattr(settings, "executor", "reference")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def session_for(model, path, **options):
    model.export(path, format="onnx", verbose=False, **options)
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path)


def assert_agrees(session, model, x):
    feed = {end.name: part for end, part in zip(session.get_inputs(), tree.flatten(x), strict=True)}
    expected = tree.flatten(model.predict(x, verbose=0))
    for found, wanted in zip(session.run(None, feed), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_race_models_at_two_batch_sizes(name, path, monkeypatch):
    for maker in workloads.blobs, workloads.sentences:
        monkeypatch.setattr(workloads, maker.__name__, lambda n, *rest, f=maker: f(5, *rest))
    job = workloads.WORKLOADS[name](keras)
    for weight in job.model.weights:  # Biases of 0 and variances of 1 would hide mistakes.
        if weight.ndim == 1:
            weight.assign_add(rng.uniform(0, 0.3, weight.shape))
    session = session_for(job.model, path)
    for rows in 1, 5:
        assert_agrees(session, job.model, job.x[:rows])


@pytest.mark.parametrize(("name", "options", "shapes"), [row[:3] for row in spatial_cases.ROWS])
def test_spatial_layers(name, options, shapes, path):
    inputs = keras.Input(shapes[0][1:])
    model = keras.Model(inputs, getattr(layers, name).from_config(options)(inputs))
    assert_agrees(session_for(model, path), model, rng.normal(size=shapes[0]).astype("float32"))


def test_sequences_of_any_length_with_masks(path):
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    x = layers.Embedding(9, 4, mask_zero=True)(tokens)
    x = layers.Bidirectional(layers.GRU(2, return_sequences=True))(x)
    x = layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)
    model = keras.Model(tokens, [layers.LSTM(3)(x), layers.GlobalAveragePooling1D()(x), x])
    session = session_for(model, path)
    assert session.get_inputs()[0].shape == ["tokens_batch", "tokens_1"]
    for shape in (2, 1), (3, 6):
        assert_agrees(session, model, rng.integers(9, size=shape, dtype="int32"))


def test_images_of_any_size(path):
    stack = [
        layers.Conv2D(4, 3, 2, "same", groups=2),
        layers.SeparableConv2D(3, 2, dilation_rate=2, padding="same"),
        layers.Conv2DTranspose(2, 3, 2, output_padding=1),
        layers.AveragePooling2D(2),
        layers.UpSampling2D(interpolation="bilinear"),
    ]
    model = keras.Sequential([keras.Input((None, None, 2)), *stack])
    session = session_for(model, path)
    for shape in (1, 5, 8, 2), (2, 6, 3, 2):
        assert_agrees(session, model, rng.normal(size=shape).astype("float32"))


@pytest.mark.parametrize(("as_dict", "names"), [(False, ["value", "kind"]), (True, ["k", "v"])])
def test_ends_are_named_as_the_models(as_dict, names, path):
    model = two_heads(as_dict=as_dict)
    session = session_for(model, path, opset_version=21)
    assert [x.name for x in session.get_inputs()] == ["left", "right"]
    assert [x.name for x in session.get_outputs()] == names
    x = {"left": X, "right": X[:, :2].copy()}
    assert_agrees(session, model, x if as_dict else list(x.values()))


class Tagger(keras.Model):
    def __init__(self):
        super().__init__()
        self.embed, self.drop = layers.Embedding(9, 3), layers.Dropout(0.5)

    def call(self, tokens):
        self.seen = self.embed(tokens)
        return self.drop(self.seen)


def test_a_subclass_takes_its_first_shape_or_a_signature(path):
    model, tokens = Tagger(), rng.integers(9, size=(3, 4), dtype="int32")
    with pytest.raises(ValueError, match="input_signature"):
        model.export(path, format="onnx")
    typed = session_for(model, path, input_signature=[keras.InputSpec("int32", (None, None))])
    expected = model(tokens).numpy()
    assert_allclose(typed.run(["output"], {"input": tokens[:, :2]})[0], expected[:, :2])
    model = Tagger()
    expected, seen = model(tokens).numpy(), model.seen
    plain = session_for(model, path)
    assert_allclose(plain.run(None, {"input": tokens[:1].astype("float32")})[0], expected[:1])
    assert model.seen is seen


def test_noise_at_inference_is_new_at_each_run(path):
    inputs = keras.Input((2000,))
    session = session_for(keras.Model(inputs, layers.Dropout(0.25)(inputs, training=True)), path)
    first, second = (session.run(None, {inputs.name: np.ones((1, 2000), "f")})[0] for _ in "12")
    assert 0.2 < np.mean(first == 0) < 0.3
    assert 0.3 < np.mean(first != second) < 0.45


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: layers.Lambda(lambda x: x.numpy(), name="odd"), ValueError, "(?s)value.*'odd'"),
        (lambda: layers.Lambda(lambda x: x + np.random.rand()), ValueError, "keras.random"),
        (lambda: layers.Lambda(ops.linalg.inv), NotImplementedError, "solve"),
        (lambda: layers.Lambda(special.lgamma), NotImplementedError, "lgamma"),
        (lambda: layers.SimpleRNN(2, stateful=True), ValueError, "stateful"),
    ],
)
def test_what_cannot_be_exported_says_why_and_leaves_the_file(make, error, message, path):
    path.write_text("old")
    model = keras.Sequential([keras.Input((2, 2), batch_size=1), make()])
    with pytest.raises(error, match=message):
        model.export(path, format="onnx")
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_other_formats_name_the_alternative(path):
    with pytest.raises(NotImplementedError, match=r'"onnx".*model\.keras'):
        two_heads().export(path)
    with pytest.raises(ValueError, match="opset_version=11"):
        two_heads().export(path, "onnx", opset_version=11)


def test_onnxruntime_has_nothing_to_warn_of(path, capfd):
    model = keras.Sequential([keras.Input((5, 3)), layers.Dense(3), layers.GRU(2), layers.Dense(2)])
    model.export(path, format="onnx", verbose=False)
    onnxruntime.InferenceSession(path)
    assert not capfd.readouterr().err
