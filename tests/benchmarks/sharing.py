"""Time two processes that train on the same two cores against one, and how soon Ctrl-C is obeyed.

    python sharing.py [--rounds 3]

Two processes cannot take less than twice as long as one that keeps both cores busy. Linux only.
"""

import argparse
import multiprocessing
import os
import signal
import statistics
import threading
import time

import numpy as np

import kerasish as keras
from kerasish import layers

# Many short kernels with a barrier after each, and a few long ones.
JOBS = {
    "dense": ((784,), 32, 30, lambda: [layers.Dense(256, "relu"), layers.Dense(128, "relu")]),
    "convolution": ((28, 28, 1), 128, 4, lambda: [layers.Conv2D(32, 3), layers.Flatten()]),
}


def prepare(job):
    """A function that trains a compiled model for some epochs, and the job's usual number."""
    shape, batch_size, epochs, make = JOBS[job]
    model = keras.Sequential([keras.Input(shape), *make(), layers.Dense(10, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    rng = np.random.default_rng(0)
    x, y = rng.random((4096, *shape), "float32"), rng.integers(10, size=4096)
    model.fit(x, y, batch_size, verbose=0)
    return lambda count: model.fit(x, y, batch_size, count, verbose=0), epochs


def train(job, barrier, times):
    fit, epochs = prepare(job)
    barrier.wait()
    start = time.perf_counter()
    fit(epochs)
    times.put(time.perf_counter() - start)


def together(job, count):
    """The seconds until the last of `count` processes has trained."""
    context = multiprocessing.get_context("spawn")
    barrier, times = context.Barrier(count), context.Queue()
    for _ in range(count):
        context.Process(target=train, args=(job, barrier, times)).start()
    return max(times.get() for _ in range(count))


def seconds_to_stop(fit, delay):
    pressed = []

    def press():
        pressed.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Timer(delay, press).start()
    try:
        fit(10**6)
    except KeyboardInterrupt:
        return time.perf_counter() - pressed[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = range(parser.parse_args().rounds)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for job in JOBS:
        pairs = [(together(job, 1), together(job, 2)) for _ in rounds]
        ratio = statistics.median(two / one for one, two in pairs)
        shown = ", ".join(f"{two:.2f} s / {one:.2f} s" for one, two in pairs)
        fit, _ = prepare(job)
        slowest = max(seconds_to_stop(fit, 0.2 + 0.03 * number) for number in rounds)
        print(f"{job}: two take {ratio:.2f}x ({shown}); Ctrl-C takes up to {slowest:.3f} s")


if __name__ == "__main__":
    main()
