"""Images a second from a folder: `python tests/benchmarks/images.py [keras]`."""

import os
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

if "keras" in sys.argv:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras
    from keras.src.legacy.preprocessing.image import ImageDataGenerator
else:
    import kerasish as keras
    from kerasish.preprocessing.image import ImageDataGenerator


def fill(folder, count, side, kind):
    generator = np.random.default_rng(0)
    for number in range(count):
        size = tuple(generator.integers(0.7 * side, 1.3 * side, 2)) if side > 32 else (side, side)
        coarse = Image.fromarray(generator.integers(0, 256, (side // 8, side // 8, 3), "uint8"))
        (path := Path(folder, "ab"[number % 2], f"{number}.{kind}")).parent.mkdir(exist_ok=True)
        coarse.resize(size).save(path, quality=90)


def rate(count, one_pass):
    """Images a second, and microseconds of all cores for each."""
    times = []
    for _ in range(5):
        start = np.array([time.perf_counter(), time.process_time()])
        for _ in one_pass():
            pass
        times.append([time.perf_counter(), time.process_time()] - start)
    wall, cpu = np.min(times, 0) / count
    return f"{1 / wall:.0f} ({cpu * 1e6:.0f} us)"


for count, side, kind, size in (
    (2048, 32, "png", 32),
    (512, 430, "jpg", 180),
    (64, 2000, "jpg", 224),
):
    with tempfile.TemporaryDirectory() as folder:
        fill(folder, count, side, kind)
        dataset = keras.utils.image_dataset_from_directory(folder, image_size=(size, size))
        generator = ImageDataGenerator(rotation_range=20, horizontal_flip=True, rescale=1 / 255)
        flow = generator.flow_from_directory(folder, (size, size))
        print(
            f"{kind} {side} to {size}:",
            rate(count, dataset.__iter__),
            rate(count, lambda f=flow: islice(f, len(f))),
        )
