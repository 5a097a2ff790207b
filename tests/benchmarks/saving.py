"""Times saving and loading beside Keras, and measures their peak memory. Linux only.

Run it as `python tests/benchmarks/saving.py`. Each library and model gets a process of its own.
A time is the best of five. Memory is the most that any of them added to the process, in MB.
"""

import ctypes
import gc
import importlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

# The width and the number of Dense layers, and whether Adam has taken a step.
MODELS = {
    "100 MB": (2500, 4, False),
    "100 MB with Adam": (1440, 4, True),
    "300 layers": (32, 300, False),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measure(action):
    action()  # What it imports does not count.
    times, peaks = [], []
    for _ in range(5):
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # Or memory that was freed would be reused unseen.
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
        before, start = megabytes("VmRSS"), time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
        peaks.append(megabytes("VmHWM") - before)
    return f"{min(times) * 1000:.0f} ms, {max(peaks):.0f} MB"


def run(library, name):
    keras = importlib.import_module(library)
    width, depth, trains = MODELS[name]
    model = keras.Sequential(
        [keras.Input((width,)), *[keras.layers.Dense(width) for _ in range(depth)]]
    )
    if trains:
        model.compile("adam", "mse")
        model.train_on_batch(*np.ones((2, 2, width), "float32"))
    np.asarray(model.weights[-2])  # JAX may still be computing it.
    with tempfile.TemporaryDirectory() as folder:
        whole, weights = f"{folder}/a.keras", f"{folder}/a.weights.h5"
        actions = [
            lambda: model.save(whole),
            lambda: keras.saving.load_model(whole),
            lambda: model.save_weights(weights),
            lambda: model.load_weights(weights),
        ]
        print(f"| {name} | {library} | {' | '.join(map(measure, actions))} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run(*sys.argv[1:])
    else:
        print("| model | library | save | load_model | save_weights | load_weights |", flush=True)
        for name in MODELS:
            for library in "kerasish", "keras":
                command = [sys.executable, __file__, library, name]
                subprocess.run(command, env=os.environ | {"KERAS_BACKEND": "jax"}, check=True)
