"""TensorFlow's spellings of ops, against NumPy and between eager and compiled code."""

import io
import wave
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import kerasish as keras
from kerasish import tf
from kerasish.core.errors import Notice
from kerasish.jit import Function
from tests.support.checking import run_compiled
from tests.support.tf_ops import ARRAYS, ROWS, assert_same, evaluate


@pytest.mark.parametrize("row", [row for row in ROWS if " => " in row])
def test_op_matches_numpy(row):
    assert_same(evaluate(row, tf), eval(row.partition(" => ")[2], dict(ARRAYS, np=np)))


@pytest.mark.parametrize("row", [row for row in ROWS if row[0] != "!"])
def test_compiled_op_matches_eager(row):
    used = [name for name in ARRAYS if name != "words" or name in row]

    def function(*tensors):
        return evaluate(row, tf, dict(zip(used, tensors, strict=True)))

    assert_same(run_compiled(function, *map(ARRAYS.get, used)), evaluate(row, tf))


@pytest.mark.parametrize("row", [row for row in ROWS if "tf.shape(x)" in row])
def test_shapes_may_be_unknown(row, executor):
    found = run_compiled(lambda x: evaluate(row, tf, {"x": x}), ARRAYS["x"], symbolic_batch=True)
    assert_same(found, evaluate(row, tf))


def test_ops_apply_to_the_tensors_of_a_functional_model():
    inputs = keras.Input((None, 4))
    shape = tf.shape(inputs)
    flat = tf.reshape(tf.nn.relu(inputs), [shape[0], shape[1] * 2, shape[2] // 2])
    assert flat.shape == (None, None, 2)
    model = keras.Model(inputs, tf.reduce_sum(flat, 1) / tf.cast(shape[1], "float32"))
    x = np.random.default_rng(0).normal(size=(5, 3, 4)).astype("float32")
    expected = np.maximum(x, 0).reshape(5, 6, 2).sum(1) / 3
    assert_allclose(model.predict(x, verbose=0), expected, rtol=1e-5)


def test_noise_in_a_functional_model_is_new_at_each_call():
    inputs = keras.Input((3,))
    model = keras.Model(inputs, inputs + tf.random.normal(tf.shape(inputs)))
    first, second = (model.predict(np.zeros((400, 3)), verbose=0) for _ in range(2))
    assert len(np.unique([first, second])) > 2300
    assert abs(first.std() - 1) < 0.1


def test_a_size_that_depends_on_data_runs_eagerly():
    with pytest.warns(Notice, match="runs eagerly"):
        found = Function(lambda x: tf.boolean_mask(x, x > 0))(np.float32([1, -1, 2]))
    assert found.tolist() == [1, 2]


def test_strings_inside_a_compiled_loop_run_on_the_host(executor):
    def digits(x):
        return keras.ops.map(lambda number: tf.strings.length(tf.as_string(number)), x)

    assert Function(digits)(np.int32([5, 120])).tolist() == [1, 3]


def test_strings_keep_every_byte():
    x = tf.stack([b"a\0", b"\xff"])
    assert tf.gather(x, 0).numpy() == b"a\0"
    assert tf.strings.regex_replace(x, "a", "b").numpy().tolist() == [b"b\0", b"\xff"]


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        ("tf.gather(x, [-1])", ValueError, "negative"),
        ("tf.gather(x, [3])", ValueError, "out of range"),
        ("tf.split(x, [1, 1], 1)", ValueError, "do not add up"),
        ("tf.tile(x, [2])", ValueError, "count for each axis"),
        ("tf.matmul(x, x[0])", ValueError, "matvec"),
        ("tf.add_n([x, x[0]])", ValueError, "one shape"),
        ("tf.reduce_mean(x > 0)", TypeError, "Cast"),
        ("tf.reshape(x)", TypeError, "shape"),
        ("tf.abs(x, axis=1)", TypeError, "axis"),
        ("tf.ensure_shape(x, [None, 5])", ValueError, "expected shape"),
        ("tf.linalg.inv(x[:, :3] * 0)", ValueError, "Singular"),
        (
            "tf.nn.conv2d_transpose(images[..., :2], kernel, [2, 20, 16, 3], 2)",
            ValueError,
            "output",
        ),
        ("tf.nn.max_pool(images, [1, 2, 2, 3], 1, 'SAME')", NotImplementedError, "channel"),
        ("tf.random.uniform([2], dtype='int32')", ValueError, "maxval"),
        ("tf.image.resize(x, [2, 2])", ValueError, "three axes"),
        ("tf.image.crop_to_bounding_box(photo, 5, 0, 4, 4)", ValueError, "leaves an axis"),
        ("tf.image.random_crop(photo, [8, 8, 3])", ValueError, "does not fit"),
        ("tf.io.decode_png('cat.png')", ValueError, "read_file"),
        ("tf.io.decode_png(tf.io.encode_png(photo).numpy()[:90])", ValueError, "no whole image"),
        ("tf.io.decode_csv('1,2', [[0]])", ValueError, "2 fields"),
        ("tf.io.gfile.exists('gs://bucket/file')", NotImplementedError, "local"),
        ("tf.io.TFRecordWriter('file')", NotImplementedError, "TFRecord"),
        ("tf.train.Example()", NotImplementedError, "TFRecord"),
        ("tf.compat.v1.train.import_meta_graph", NotImplementedError, "Saver"),
        ("tf.train.AdamOptimizer", AttributeError, "--tf1"),
        ("tf.nn.dynamic_rnn", AttributeError, "--tf1"),
        ("tf.searchsorted(x, p[:2])", ValueError, "same rows"),
        ("tf.strings.split(words)", NotImplementedError, "padded_batch"),
        ("tf.strings.to_number('1_0')", ValueError, "no number"),
        ("tf.cast(words, 'int32')", TypeError, "to_number"),
        ("words + 1", TypeError, "as_string"),
        ("tf.reduce_max(words)", TypeError, "reduce_join"),
        ("tf.identity(['a', 1])", TypeError, "either text or numbers"),
    ],
)
def test_bad_input_is_named(row, error, message):
    with pytest.raises(error, match=message):
        evaluate(row, tf)


def test_an_ops_seed_names_a_stream_that_set_seed_restarts(executor):
    draw = Function(lambda x: x + tf.random.uniform([3], seed=7))
    runs = []
    for seed in 1, 1, 2:
        tf.random.set_seed(seed)
        runs.append(
            [*(draw(np.zeros(3, "float32")).tolist() for _ in "ab"), tf.random.normal([]).item()]
        )
    assert runs[0] == runs[1] != runs[2]
    assert runs[0][0] != runs[0][1]


def test_generators_and_stateless_ops_repeat():
    first, second = (tf.random.Generator.from_seed(3) for _ in range(2))
    assert_array_equal(first.normal([4]), second.normal([4]))
    assert (first.uniform([4]).numpy() != first.uniform([4]).numpy()).all()
    a, b, c = (tf.random.stateless_normal([4], seed).tolist() for seed in ([1, 2], [1, 2], [1, 3]))
    assert a == b != c


@pytest.mark.parametrize(
    ("row", "dtype", "mean", "variance"),
    [
        ("tf.random.normal([9000], 1, 2)", "float32", 1, 4),
        ("tf.random.uniform([9000], 1, 4, 'int64')", "int64", 2, 2 / 3),
        ("tf.random.gamma([9000], [3.0], beta=2.0)[:, 0]", "float32", 1.5, 0.75),
        ("tf.random.poisson([9000], 4.0)", "float32", 4, 4),
        ("tf.random.categorical([[0.0, 0.0]], 9000)", "int64", 0.5, 0.25),
        ("tf.random.Generator.from_seed(1).binomial([9000], 10, 0.3)", "int32", 3, 2.1),
        ("tf.nn.dropout(tf.ones(9000), 0.5)", "float32", 1, 1),
        (
            "tf.image.random_flip_left_right(tf.zeros([9000, 1, 1, 1]) + [[0], [1]])[:, 0, 0]",
            "float32",
            0.5,
            0.25,
        ),
    ],
)
def test_random_values_have_their_moments(row, dtype, mean, variance):
    tf.random.set_seed(0)
    values = evaluate(row, tf).numpy()
    assert values.dtype == dtype
    assert_allclose([values.mean(), values.var()], [mean, variance], rtol=0.07)


def test_a_compiled_random_crop_reaches_every_place(executor):
    tf.random.set_seed(0)
    crop = Function(lambda x: tf.image.random_crop(x, [2, 2]))
    assert {crop(np.arange(9).reshape(3, 3))[0, 0] for _ in range(50)} == {0, 1, 3, 4}


def test_compiled_code_reads_a_file_each_time(tmp_path, executor):
    path = tmp_path / "new" / "é.txt"
    size = Function(lambda x: x + tf.strings.length(tf.io.read_file(path)))
    for text in "ab", "abc":
        tf.io.write_file(path, text)
        assert size(np.int32([0])).tolist() == [len(text)]
    assert tf.io.gfile.glob(f"{tmp_path}/*/*.txt") == [str(path)]
    tf.io.gfile.copy(path, tmp_path / "copy")
    with pytest.raises(FileExistsError):
        tf.io.gfile.rename(tmp_path / "copy", path)
    tf.io.gfile.rmtree(path.parent)
    with pytest.raises(FileNotFoundError):
        tf.io.read_file(path)


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_unusual_image_files_decode():
    deep = saved(Image.fromarray(np.uint16([[0, 0x8000, 0xFFFF]])), "PNG")
    assert tf.io.decode_png(deep)[0, :, 0].tolist() == [0, 128, 255]
    assert tf.io.decode_png(deep, 3, "uint16")[0, 1].tolist() == [0x8000] * 3
    red, blue = (Image.new("RGB", (3, 2), colour) for colour in ("red", "blue"))
    assert tf.io.decode_png(saved(red.convert("P"), "PNG"))[0, 0].tolist() == [255, 0, 0]
    assert tf.io.decode_jpeg(saved(red.convert("CMYK"), "JPEG")).shape == (2, 3, 3)
    movie = saved(red, "GIF", save_all=True, append_images=[blue])
    assert tf.io.decode_image(movie)[:, 0, 0].tolist() == [[255, 0, 0], [0, 0, 255]]
    assert tf.io.decode_image(movie, expand_animations=False).shape == (2, 3, 3)


def test_wav_files_decode():
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.int16([16384, -32768]).tobytes())
    audio, rate = tf.audio.decode_wav(file.getvalue(), desired_channels=2, desired_samples=3)
    assert (audio.tolist(), int(rate)) == ([[0.5, 0.5], [-1, -1], [0, 0]], 8000)


def test_print_puts_each_value_at_its_key(capsys):
    pair, one, two = namedtuple("Pair", "x y"), tf.constant(1), tf.constant(["a"])
    tf.print(pair({"b": one, "a": two}, 3), {"b": one, "a": None})
    assert capsys.readouterr().err == """Pair(x={'b': 1, 'a': ["a"]}, y=3) {'a': None, 'b': 1}\n"""


def test_the_variation_of_bytes_does_not_wrap_around():
    assert tf.image.total_variation(np.uint8([[[9], [0]]])) == 9
