"""Compiled maps, caches, threads and memory."""

import itertools
import threading
import tracemalloc

import numpy as np
import pytest

import kerasish as keras
from kerasish import jit, tf
from tests.data.pipelines import Point, listed

Dataset = tf.data.Dataset


def counted(calls, values):
    def generate():
        for value in values() if callable(values) else values:
            calls.append(value)
            yield value

    return Dataset.from_generator(generate, output_signature=tf.TensorSpec((), tf.int32))


def test_a_traceable_map_runs_its_python_only_to_be_traced(capsys, executor):
    dataset = Dataset.range(50).batch(7).map(lambda x: print("traced") or x * 2)
    capsys.readouterr()
    assert np.concatenate(listed(dataset)).tolist() == list(range(0, 100, 2))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("workers", [None, 2, tf.data.AUTOTUNE])
@pytest.mark.parametrize("finish", [lambda x: x, float], ids=["compiled", "eager"])
def test_random_ops_draw_afresh_and_follow_the_seed(finish, workers, executor):
    def draws():
        tf.random.set_seed(0)
        dataset = Dataset.range(40).map(lambda _: finish(tf.random.uniform(())), workers)
        return listed(dataset.prefetch(2)) + listed(dataset) + [float(tf.random.uniform(()))]

    first = draws()
    assert len(set(first)) == 81
    assert draws() == first


def test_numpy_randomness_and_side_effects_happen_for_each_element():
    seen = []
    dataset = Dataset.range(5).map(lambda x: seen.append(1) or x).map(lambda x: np.random.rand())
    assert len(set(listed(dataset))) == len(seen) == 5


def test_a_map_reads_and_writes_variables(executor):
    scale, calls = tf.Variable(1), tf.Variable(0)
    numbers = Dataset.from_tensor_slices([1, 2, 3])
    scaled = numbers.map(lambda x: x * scale)
    scale.assign(5)
    assert listed(scaled) == [5, 10, 15]
    assert listed(numbers.map(lambda x: calls.assign_add(1)).take(2)) == [1, 2]
    assert calls.numpy() == 2


def test_a_failed_check_comes_after_the_elements_before_it(executor):
    iterator = iter(Dataset.range(9).map(lambda i: tf.gather([5, 6], i)))
    assert [next(iterator), next(iterator)] == [5, 6]
    with pytest.raises(ValueError, match="2"):
        next(iterator)


def test_layers_and_many_shapes_in_a_map(executor):
    layer = keras.layers.Dense(2)
    signature = tf.TensorSpec((None, 3))
    arrays = [np.ones((n, 3), "float32") for n in range(1, 8)]
    dataset = Dataset.from_generator(lambda: arrays, output_signature=signature).map(layer)
    assert dataset.element_spec.shape == (None, 2)
    for x, y in zip(arrays, dataset, strict=True):
        np.testing.assert_allclose(y, layer(x), rtol=1e-6)


def test_a_compiled_function_never_freezes_a_dataset():
    iterator = iter(Dataset.range(5))
    step = jit.Function(lambda: next(iterator))
    with pytest.warns(UserWarning, match="eagerly"):
        assert [step(), step(), step()] == [0, 1, 2]


@pytest.mark.parametrize("in_file", [False, True])
def test_a_cache_keeps_only_a_whole_pass(in_file, tmp_path):
    calls = []
    dataset = counted(calls, range(5)).cache(tmp_path / "cache" if in_file else "")
    assert listed(dataset.take(2)) == calls == [0, 1]
    assert not list(tmp_path.iterdir())
    assert listed(dataset) == listed(dataset) == [*range(5)]
    assert len(calls) == 7


def test_a_file_cache_serves_later_datasets_and_notices_damage(tmp_path):
    element = Point({"a": ["x", "", "é"]}, (np.arange(6.0).reshape(3, 2), [True] * 3))
    dataset = Dataset.from_tensor_slices(element).batch(2)
    expected = listed(dataset.cache(tmp_path / "cache"))
    again = dataset.take(0).cache(tmp_path / "cache")
    assert listed(again) == expected == listed(dataset)
    assert next(iter(again)).x["a"].shape == (2,)
    (file,) = tmp_path.iterdir()
    content = file.read_bytes()
    for size in range(0, len(content), 7):
        file.write_bytes(content[:size])
        with pytest.raises(ValueError, match="damaged"):
            listed(again)


def test_threads_read_a_bounded_way_ahead_and_end_with_their_iterator():
    before, calls = threading.active_count(), []
    iterator = iter(counted(calls, itertools.count).map(lambda x: int(x), 2).prefetch(3))
    assert [int(next(iterator)) for _ in range(10)] == [*range(10)]
    assert threading.active_count() > before
    del iterator
    assert threading.active_count() == before
    assert len(calls) <= 10 + 3 + 4


def test_threads_pass_errors_on_in_order():
    iterator = iter(Dataset.range(9, -9, -1).map(lambda x: 1 / int(x), 2).prefetch(2))
    assert len(list(itertools.islice(iterator, 9))) == 9
    with pytest.raises(ZeroDivisionError):
        next(iterator)


def test_a_long_stream_takes_little_memory():
    dataset = Dataset.range(10**12).map(lambda x: tf.fill([8192], x)).shuffle(10).batch(4)
    next(iter(dataset))
    tracemalloc.start()
    try:
        assert sum(1 for _ in dataset.take(400)) == 400  # 100 MB in all.
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()
