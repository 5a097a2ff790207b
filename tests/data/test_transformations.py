"""What pipelines give, what they say of themselves, and what they refuse."""

import random

import numpy as np
import pytest

from kerasish import tf
from tests.data.pipelines import cases, listed

Dataset = tf.data.Dataset
CASES = cases(tf)


@pytest.mark.parametrize("name", CASES)
def test_elements_and_cardinality(name, executor):
    make, elements, cardinality = CASES[name]
    dataset = make()
    assert dataset.cardinality() == cardinality
    assert listed(dataset) == listed(dataset) == elements


def one_at_a_time(values):
    return Dataset.from_generator(lambda: values, output_signature=tf.TensorSpec((), tf.int64))


def test_random_pipelines_agree_with_lists_however_they_are_divided_into_blocks():
    steps = [
        (lambda d, n: d.take(5 * n), lambda x, n: x[: 5 * n]),
        (lambda d, n: d.skip(n), lambda x, n: x[n:]),
        (lambda d, n: d.repeat(2), lambda x, n: x * 2),
        (lambda d, n: d.shard(n, n - 1), lambda x, n: x[n - 1 :: n]),
        (lambda d, n: d.batch(n, True).unbatch(), lambda x, n: x[: len(x) // n * n]),
        (lambda d, n: d.map(lambda x: x + 1), lambda x, n: [v + 1 for v in x]),
        (lambda d, n: d.filter(lambda x: x % 3 > 0), lambda x, n: [v for v in x if v % 3]),
        (lambda d, n: d.concatenate(d.take(n)), lambda x, n: x + x[:n]),
        (
            lambda d, n: d.enumerate().map(lambda i, x: i + x),
            lambda x, n: [*map(sum, enumerate(x))],
        ),
        (lambda d, n: d.cache(), lambda x, n: x),
        (lambda d, n: d.prefetch(n), lambda x, n: x),
    ]
    choose = random.Random(0)
    for _ in range(60):
        values = list(range(choose.randrange(40)))
        datasets = [Dataset.range(len(values)), one_at_a_time(values)]
        for (change, expected), n in [(choose.choice(steps), choose.randint(1, 4)) for _ in "1234"]:
            datasets, values = [change(d, n) for d in datasets], expected(values, n)
        assert listed(datasets[0]) == listed(datasets[1]) == values
        assert datasets[0].cardinality() in (len(values), tf.data.UNKNOWN_CARDINALITY)
        size = choose.randint(1, 20)
        first, second = (listed(d.shuffle(size, seed=1)) for d in datasets)
        assert first == second
        assert sorted(first) == sorted(values)


def test_a_shuffle_draws_evenly_from_its_buffer():
    dataset = Dataset.range(9).shuffle(3, seed=0)
    orders = np.array([listed(dataset) for _ in range(900)])
    assert (orders <= np.arange(9) + 2).all()
    np.testing.assert_allclose(np.bincount(orders[:, 0]), 300, atol=50)


def test_shuffles_repeat_only_when_asked():
    def orders(**options):
        dataset = Dataset.range(30).shuffle(30, **options)
        return listed(dataset), listed(dataset)

    first, second = orders(seed=1)
    assert first != second
    assert orders(seed=1) == (first, second)
    assert orders(seed=1, reshuffle_each_iteration=False) == (first, first)
    assert orders() != orders()
    unseeded = [tf.random.set_seed(3) or orders() for _ in "12"]
    assert unseeded[0] == unseeded[1]


def test_looking_at_a_spec_leaves_matching_shuffles_in_step():
    images, masks = (Dataset.range(20).shuffle(20, seed=1).map(lambda x: int(x)) for _ in "12")
    assert images.element_spec == tf.TensorSpec((), tf.int32)
    assert listed(images) == listed(masks)


def test_element_specs():
    dataset = Dataset.from_tensor_slices((np.ones((5, 3)), {"name": ["a"] * 5}))
    expected = tf.TensorSpec((None, 3), tf.float64), {"name": tf.TensorSpec([None], tf.string)}
    assert dataset.batch(2).element_spec == expected
    assert dataset.batch(2, True).element_spec[0].shape == (2, 3)
    for function in lambda x, _: x[:, 1:], lambda x, _: x.numpy()[:, 1:]:
        assert dataset.batch(5).map(function).element_spec == tf.TensorSpec((None, 2), tf.float64)
    assert dataset.window(2).element_spec[0].element_spec == tf.TensorSpec([3], tf.float64)
    assert repr(Dataset.range(2)).startswith("<Dataset element_spec=TensorSpec(shape=()")


def test_iterators_reduce_and_options():
    iterator = iter(Dataset.range(2))
    assert isinstance(next(iterator), tf.Tensor)
    assert iterator.get_next() == 1
    with pytest.raises(tf.errors.OutOfRangeError):
        iterator.get_next()
    assert Dataset.range(5).reduce(np.int64(0), lambda total, x: total + x) == 10
    assert Dataset.range(3).batch(3).get_single_element().tolist() == [0, 1, 2]
    options = tf.data.Options()
    options.deterministic, options.threading.private_threadpool_size = False, 2
    kept = Dataset.range(2).with_options(options).batch(2).options()
    assert (kept.deterministic, kept.threading.private_threadpool_size) == (False, 2)


def test_sampling_follows_the_weights():
    zeros, ones = Dataset.from_tensors(0).repeat(), Dataset.from_tensors(1).repeat()
    mixed = Dataset.sample_from_datasets([zeros, ones], [0.2, 0.8], seed=0)
    assert np.mean(listed(mixed.take(1000))) == pytest.approx(0.8, abs=0.04)
    assert sorted(listed(Dataset.sample_from_datasets([zeros.take(1), ones.take(2)]))) == [0, 1, 1]


def test_no_array_of_the_users_is_shared():
    values = np.zeros((2, 2))
    dataset = Dataset.from_tensor_slices(values)
    values += 1
    next(dataset.as_numpy_iterator())[:] = 2
    assert listed(dataset) == [[0, 0], [0, 0]]


def growing():
    return Dataset.range(1, 4).map(tf.range)


REFUSED = [
    (lambda: Dataset.from_tensor_slices(([1, 2], [1])), ValueError, r"\[2, 1\] rows"),
    (lambda: Dataset.from_tensor_slices(1), ValueError, "scalar has no rows"),
    (lambda: Dataset.range(3).unbatch(), ValueError, "scalar has no rows"),
    (lambda: Dataset.range(3).batch(0), tf.errors.InvalidArgumentError, "batch_size=0"),
    (lambda: Dataset.range(3).shuffle(0), tf.errors.InvalidArgumentError, "buffer_size=0"),
    (lambda: Dataset.range(3).shard(2, 2), tf.errors.InvalidArgumentError, "index=2"),
    (lambda: Dataset.range(3).filter(lambda x: x), ValueError, "one bool"),
    (lambda: Dataset.range(3).map(lambda x, y: x), TypeError, "missing 1 required"),
    (lambda: Dataset.range(3).concatenate(Dataset.from_tensors(1.0)), TypeError, "Cast them"),
    (lambda: Dataset.zip((Dataset.range(3), [1])), TypeError, "must be a Dataset"),
    (lambda: Dataset.list_files("no such *"), tf.errors.InvalidArgumentError, "No files matched"),
    (lambda: Dataset.from_generator(iter([1]), tf.int32), TypeError, "without calling it"),
    (lambda: len(Dataset.range(3).repeat()), TypeError, "infinite"),
    (lambda: len(one_at_a_time([1])), TypeError, "unknown"),
    (lambda: listed(growing().batch(2)), tf.errors.InvalidArgumentError, "padded_batch"),
    (lambda: listed(growing().padded_batch(3, [2])), ValueError, "Raise `padded_shapes`"),
    (lambda: listed(one_at_a_time([[1]])), tf.errors.InvalidArgumentError, "its signature"),
    (lambda: listed(Dataset.range(4).window(2).batch(2)), TypeError, "flat_map"),
    (lambda: listed(Dataset.range(4).flat_map(lambda x: x)), TypeError, "must be a Dataset"),
    (lambda: tf.data.TFRecordDataset("a"), NotImplementedError, "TFRecord"),
]


@pytest.mark.parametrize(("action", "kind", "message"), REFUSED)
def test_mistakes_are_named(action, kind, message):
    with pytest.raises(kind, match=message):
        action()
