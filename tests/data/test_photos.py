"""Pipelines over photos that each have a size of their own."""

import time

import numpy as np
import pytest

from kerasish import layers, tf


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("layer", [layers.CenterCrop, layers.RandomCrop, layers.Resizing])
def test_a_height_is_not_taken_for_a_batch_size(layer, count):
    files = [tf.io.encode_png(np.zeros((3 + n, 9 - n % 4, 3), "uint8")) for n in range(count)]
    photos = tf.data.Dataset.from_tensor_slices(tf.stack(files)).map(tf.io.decode_png)
    assert photos.element_spec.shape == (None, None, 3)
    assert photos.map(layer(4, 5)).element_spec.shape == (4, 5, 3)
    batches = photos.map(layer(4, 5)).batch(2).map(lambda x: x.numpy())
    assert batches.element_spec.shape == (None, 4, 5, 3)


def test_threads_keep_layers_with_one_seed_in_step():
    def flipped(workers):
        for_images, for_masks = (layers.RandomFlip(seed=1) for _ in range(2))

        def load(number):
            x = np.arange(4.0).reshape(2, 2, 1) + int(number)
            image = for_images(x)
            time.sleep(0.002 * (int(number) % 2))
            return image, for_masks(x)

        return np.array(list(tf.data.Dataset.range(24).map(load, workers).as_numpy_iterator()))

    pairs = flipped(4)
    assert (pairs[:, 0] == pairs[:, 1]).all()
    assert (pairs == flipped(None)).all()
