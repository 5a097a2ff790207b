"""How the time and memory of one cold `fit` grow with ten times the rows, layers or steps.

    python growth.py

Each figure is from a fresh process with no kernel cache, so it includes all compiling. Memory is
the peak above that of the process with its data made, and leaves out mapped files.
"""

import argparse
import json
import re
import tempfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import processes

import kerasish as keras
from kerasish import layers


def ones(*shape):
    return np.ones(shape, "float32")


def rows(count):
    return [layers.Dense(64, "relu")], ones(count, 64)


def mapped_rows(count):
    x = np.memmap(tempfile.TemporaryFile(), "float32", shape=(count, 64))  # noqa: SIM115
    x[:] = 1
    return [layers.Dense(64, "relu")], x


def mapped_bytes(count):
    x = np.memmap(tempfile.TemporaryFile(), "uint8", shape=(count, 256))  # noqa: SIM115
    x[:] = 1
    return [layers.Rescaling(1 / 255), layers.Dense(16, "relu")], x


def dense_layers(count):
    return [layers.Dense(32, "tanh") for _ in range(count)], ones(256, 32)


def conv_blocks(count):
    def block():
        return layers.Conv2D(16, 3, padding="same"), layers.BatchNormalization(), layers.ReLU()

    stack = [layer for _ in range(count) for layer in block()]
    return [*stack, layers.GlobalAveragePooling2D()], ones(256, 8, 8, 16)


def lstm_steps(count):
    return [layers.LSTM(32)], ones(256, count, 8)


def convolved_steps(count):
    return [layers.Conv1D(32, 5), layers.GlobalMaxPooling1D()], ones(256, count, 8)


CASES = {
    rows: 200_000,
    mapped_rows: 200_000,
    mapped_bytes: 200_000,
    dense_layers: 50,
    conv_blocks: 10,
    lstm_steps: 200,
    convolved_steps: 2000,
}


def own_megabytes():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def run_cell(name, size):
    stack, x = globals()[name](int(size))
    y, seen = ones(len(x), 1), [own_megabytes()]

    def watch():
        while True:
            time.sleep(0.005)
            seen.append(own_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    model = keras.Sequential([keras.Input(x.shape[1:]), *stack, layers.Dense(1)])
    model.compile("adam", "mse")
    with warnings.catch_warnings(action="ignore"):  # Four steps do not settle moving statistics.
        model.fit(x, y, batch_size=64, verbose=0, validation_split=0.25)
    print(json.dumps([time.perf_counter() - start, max(seen) - seen[0], x.nbytes / 2**20]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell", nargs=2, help=argparse.SUPPRESS)
    parser.set_defaults(cold=True)
    options = parser.parse_args()
    if options.cell:
        return run_cell(*options.cell)
    for case, size in CASES.items():
        for count in size, 10 * size:
            arguments = [__file__, "--cell", case.__name__, str(count)]
            figures = processes.measure(options, "kerasish", arguments, {})
            text = "{:6.2f} s {:5.0f} MB, for {:.0f} MB of data".format(*figures)
            print(f"{case.__name__:16}{count:9}", text, flush=True)


if __name__ == "__main__":
    main()
