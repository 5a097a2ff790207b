"""Interruptions, threads, children, depth, leaks, faults of the cache, and too little memory."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasish as keras
from kerasish.core import GradientTape, convert, memory
from kerasish.core.primitives.convolution import Overlap
from kerasish.core.tracing import trace
from kerasish.executors.native import linker, runner
from kerasish.executors.native.executable import NativeExecutable
from kerasish.executors.native.target import host
from tests.executors import fuzzing

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="It needs fork, signals or /proc.")


def start(scene, **variables):
    return subprocess.Popen(
        [sys.executable, "-B", "-m", "tests.executors.stressing", scene],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"KERASISH_EXECUTOR": "native", "KERASISH_THREADS": "2"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    with process:
        try:
            printed, errors = process.communicate(timeout=300)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return printed


@linux_only
@pytest.mark.parametrize("scene", ["interrupted", "children", "first_predictions_in_threads"])
def test_scene(scene):
    finish(start(scene))


@linux_only
@pytest.mark.parametrize(("scene", "most"), [("predictions", 5), ("cycles", 20)])
def test_megabytes_added(scene, most):
    assert float(finish(start(scene))) < most


@linux_only
def test_one_seed_gives_the_same_bits_whatever_happens_to_the_cache(tmp_path):
    def bits(scene="bits", **variables):
        return start(scene, KERASISH_CACHE=str(tmp_path), **variables)

    folder = tmp_path / "kernels"
    results = [finish(bits("bits_on_a_full_disk"))]
    assert folder.stat().st_mode & 0o777 == 0o700
    assert not any(folder.iterdir())
    results += map(finish, [bits(PYTHONHASHSEED=seed) for seed in "123"])  # All write at once.
    files = sorted(folder.iterdir())
    results.append(finish(bits(KERASISH_THREADS="1")))
    for file in files[::2]:
        file.unlink()
    folder.chmod(0o500)
    results.append(finish(bits("bits_without_privileges")))
    folder.chmod(0o700)
    assert files and sorted(folder.iterdir()) == files[1::2]
    shutil.rmtree(folder)
    folder.touch()
    results.append(finish(bits()))
    assert len(set(results)) == 1


@linux_only
def test_kernels_do_not_use_up_the_mappings_of_a_process():
    def count():
        return Path("/proc/self/maps").read_text().count("r-xp 00000000 00:00 0")

    before, kernels = count(), len(linker._addresses)
    for seed in range(100, 130):
        fuzzing.check(seed)
    assert count() - before < (len(linker._addresses) - kernels) / 3


def test_threads_never_add_overlapping_windows_to_one_place():
    windows = np.ones((1, 254, 3, 128), "float32")
    overlap = Overlap((3,), (1,), (1,), (256,))
    graph, _ = trace(lambda x: [overlap(x)], [convert(windows).spec])
    native, expected = NativeExecutable(graph, replace(host(), threads=2)), overlap.compute(windows)
    for _ in range(2000):
        assert (native.run([windows], [])[0] == expected).all()


def test_two_thousand_layers():
    inputs = x = keras.Input((4,))
    for _ in range(2000):
        x = keras.layers.Dense(4, use_bias=False, kernel_initializer="identity")(x)
    model, ones = keras.Model(inputs, x), np.ones((8, 4), "float32")
    assert_array_equal(model(ones), ones)
    model.compile(keras.optimizers.SGD(1e-3), "mse")
    assert model.fit(ones, 0 * ones, verbose=0).history == {"loss": [1.0]}
    for kernel in model.get_weights():
        assert_allclose(kernel, np.eye(4) - 0.5e-3, 1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, keras.tf.function], ids=["eager", "compiled"])
def test_a_tape_of_twenty_thousand_ops(wrap):
    weight = keras.Variable(np.float32([1, -1]))

    def slope():
        with GradientTape() as tape:
            y = weight.value
            for _ in range(10_000):
                y = (y + weight) * 1
        return tape.gradient(y, weight)

    assert_array_equal(wrap(slope)(), [10_001, 10_001])


def test_a_weight_beyond_any_memory():
    with pytest.raises(MemoryError):
        keras.Sequential([keras.Input((2**20,)), keras.layers.Dense(2**28)])


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Writes the files in which Linux describes its memory."""
    monkeypatch.setattr(memory, "_ROOT", str(tmp_path))

    def describe(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return describe


def test_free_memory_counts_swap_and_containers(system):
    assert memory.free_bytes() == np.inf
    system({"proc/meminfo": "MemFree:  1 kB\nMemAvailable:  900 kB\nSwapFree:  100 kB\n"})
    system({"sys/fs/cgroup/memory.max": "max\n", "sys/fs/cgroup/memory.stat": "anon 5\nanon_thp 2"})
    assert memory.free_bytes() == 1024_000
    system({"sys/fs/cgroup/memory.max": "1005\n"})
    assert memory.free_bytes() == 102_400 + 1000


def test_what_the_system_would_grant_but_cannot_hold_is_refused(system, monkeypatch):
    monkeypatch.setattr(keras.core.settings.settings, "executor", "native")
    monkeypatch.setattr(runner, "_idle_arenas", [])
    layers = keras.layers.Dense(1000), keras.layers.BatchNormalization(), keras.layers.Dense(1)
    model, x = keras.Sequential([keras.Input((1,)), *layers]), np.ones((10_000, 1), "float32")
    model.compile("sgd", "mse")
    before = model.get_weights()
    system({"proc/meminfo": "MemAvailable:  10000 kB\n"})
    with pytest.raises(MemoryError, match=r"\(2000, 2000\) needs 96 MB, but only 10 MB"):
        keras.Sequential([keras.Input((2000,)), keras.layers.Dense(2000)])
    with pytest.raises(MemoryError, match="smaller batch_size"):
        model.fit(x, x, len(x), verbose=0)
    assert all(map(np.array_equal, model.get_weights(), before))
    assert np.isfinite(model.train_on_batch(x[:8], x[:8]))
