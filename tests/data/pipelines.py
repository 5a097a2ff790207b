"""Pipelines that are written for either `tf`, each with its elements and its cardinality."""

from collections import namedtuple

import numpy as np

from kerasish import tree

Point = namedtuple("Point", "x y")
UNKNOWN, ENDLESS = -2, -1


def listed(dataset):
    """The elements as Python values."""
    return [
        tree.map_structure(lambda x: np.asarray(x, object).tolist(), element)
        for element in dataset.as_numpy_iterator()
    ]


def _growing():
    for size in 1, 3, 2:
        yield [size] * size, str(size)


def _collatz(x):
    if x % 2 == 0:
        return x // 2
    return 3 * x + 1


def cases(tf):
    """Name to `(make, elements, cardinality)`."""
    data = tf.data.Dataset
    count, slices = data.range, data.from_tensor_slices

    def growing():
        signature = tf.TensorSpec([None], tf.int32), tf.TensorSpec((), tf.string)
        return data.from_generator(_growing, output_signature=signature)

    def windows(*args, **kwargs):
        return count(7).window(*args, **kwargs).flat_map(lambda window: window.batch(9))

    def bound_in_a_loop():
        dataset = count(2)
        for step in 10, 100:
            dataset = dataset.map(lambda x: x + step)  # noqa: B023
            dataset = dataset.flat_map(lambda x: data.from_tensors(x + step))  # noqa: B023
        return dataset

    return {
        "range": (lambda: count(7, 0, -3), [7, 4, 1], 3),
        "counter": (lambda: data.counter(5, 2).take(2), [5, 7], 2),
        "tensors": (lambda: data.from_tensors(([1, 2], "a")), [([1, 2], b"a")], 1),
        "list_is_rows": (lambda: slices([np.ones(1), np.zeros(1)]), [[1], [0]], 2),
        "dict": (
            lambda: slices({"b": [1, 2], "a": (["x", "y"], [0.5, 1.5])}),
            [{"a": (b"x", 0.5), "b": 1}, {"a": (b"y", 1.5), "b": 2}],
            2,
        ),
        "named_tuple": (lambda: slices(Point([1], [2])).map(lambda p: p.x + p.y), [3], 1),
        "empty": (lambda: slices(np.zeros((0, 2))).batch(2).repeat(), [], 0),
        "batch": (lambda: count(5).batch(2), [[0, 1], [2, 3], [4]], 3),
        "batch_twice": (lambda: count(5).batch(2, True).batch(2), [[[0, 1], [2, 3]]], 1),
        "batch_across_passes": (lambda: count(3).repeat(2).batch(4), [[0, 1, 2, 0], [1, 2]], 2),
        "unbatch": (lambda: slices([[1, 2], [3, 4]]).skip(1).unbatch(), [3, 4], 2),
        "unbatch_unknown": (lambda: count(3).batch(2).unbatch(), [0, 1, 2], UNKNOWN),
        "map": (
            lambda: count(2).map(lambda x: [x, {"y": x * 2}]),
            [(0, {"y": 0}), (1, {"y": 2})],
            2,
        ),
        "map_constant": (lambda: count(1).map(lambda x: (x, [1, 2], "a")), [(0, [1, 2], b"a")], 1),
        "map_batches": (lambda: count(5).batch(2).map(tf.reduce_sum), [1, 5, 4], 3),
        "map_branches": (lambda: count(1, 4).map(_collatz), [4, 1, 10], 3),
        "map_shapes": (lambda: growing().map(lambda x, _: tf.shape(x)[0]), [1, 3, 2], UNKNOWN),
        "map_text": (lambda: slices(["Ab"]).map(tf.strings.lower, 2), [b"ab"], 1),
        "bound_in_a_loop": (bound_in_a_loop, [220, 221], UNKNOWN),
        "filter": (lambda: count(9).filter(lambda x: x % 4 == 1), [1, 5], UNKNOWN),
        "take_while": (lambda: data.counter().take_while(lambda x: x < 2), [0, 1], UNKNOWN),
        "take_all": (lambda: count(2).take(-1), [0, 1], 2),
        "skip_all": (lambda: count(2).skip(5), [], 0),
        "endless": (lambda: count(2).repeat().skip(3).take(3), [1, 0, 1], 3),
        "shard": (lambda: count(4).repeat(2).shard(3, 1), [1, 0, 3], 3),
        "concatenate": (lambda: count(2).concatenate(count(5, 6)).batch(3), [[0, 1, 5]], 1),
        "enumerate": (lambda: slices(["a", "b"]).enumerate(5), [(5, b"a"), (6, b"b")], 2),
        "zip": (lambda: data.zip((count(9), count(4).batch(3))), [(0, [0, 1, 2]), (1, [3])], 2),
        "zip_dict": (lambda: data.zip({"a": count(1), "b": count(3, 5)}), [{"a": 0, "b": 3}], 1),
        "zip_arguments": (lambda: data.zip(count(2), count(2)).batch(2), [([0, 1], [0, 1])], 1),
        "window": (lambda: windows(3, 2, 2), [[0, 2, 4], [2, 4, 6], [4, 6], [6]], UNKNOWN),
        "window_gaps": (lambda: windows(2, 3), [[0, 1], [3, 4], [6]], UNKNOWN),
        "window_whole": (lambda: windows(6, 1, 1, True), [[*range(6)], [*range(1, 7)]], UNKNOWN),
        "window_pairs": (
            lambda: growing().window(2).flat_map(lambda _, names: names.batch(2)),
            [[b"1", b"3"], [b"2"]],
            UNKNOWN,
        ),
        "interleave": (
            lambda: count(1, 4).interleave(lambda x: data.from_tensors(x).repeat(x + 1), 2, 2),
            [1, 1, 2, 2, 2, 3, 3, 3, 3],
            UNKNOWN,
        ),
        "padded": (
            lambda: growing().padded_batch(2),
            [([[1, 0, 0], [3, 3, 3]], [b"1", b"3"]), ([[2, 2]], [b"2"])],
            UNKNOWN,
        ),
        "padded_to": (
            lambda: growing().map(lambda x, _: x).padded_batch(2, [4], -1, drop_remainder=True),
            [[[1, -1, -1, -1], [3, 3, 3, -1]]],
            UNKNOWN,
        ),
        "buckets": (
            lambda: growing().map(lambda x, _: x).bucket_by_sequence_length(tf.size, [3], [2, 2]),
            [[[1, 0], [2, 2]], [[3, 3, 3]]],
            UNKNOWN,
        ),
        "generator_arguments": (
            lambda: data.from_generator(range, tf.float32, (), args=[2]),
            [0.0, 1.0],
            UNKNOWN,
        ),
        "scan": (lambda: slices([1, 2, 3]).scan(0, lambda s, x: (s + x, s)), [0, 1, 3], 3),
        "unique": (lambda: slices([2, 1, 2]).unique(), [2, 1], UNKNOWN),
        "cache": (lambda: count(3).batch(2).cache().repeat(2).prefetch(1), [[0, 1], [2]] * 2, 4),
        "apply": (lambda: count(2).apply(lambda d: d.repeat(2)), [0, 1, 0, 1], 4),
    }
