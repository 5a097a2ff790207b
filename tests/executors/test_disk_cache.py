"""The cache saves time, and nothing that happens to it changes a result."""

import os
import subprocess
import sys

import pytest

from kerasish.executors.native import disk_cache

SCRIPT = """
import numpy as np
import kerasish as keras
from kerasish.executors.native import linker

compiled, compile_source = [], linker.compile_source
linker.compile_source = lambda *arguments: compiled.append(1) or compile_source(*arguments)
keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "tanh")])
model.compile("sgd", "mse")
history = model.fit(np.eye(8, 3), np.eye(8, 2), 4, 2, verbose=0)
print(len(compiled), history.history["loss"][-1].hex())
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs POSIX permissions.")


def train(cache):
    """How many routines a new process compiles, and its loss."""
    env = os.environ | {"KERASISH_CACHE": str(cache), "KERASISH_EXECUTOR": "native"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    count, loss = done.stdout.split()
    return int(count), loss


def test_a_process_compiles_only_what_is_missing_or_damaged(tmp_path):
    count, loss = train(tmp_path)
    assert count > 4
    assert train(tmp_path) == (0, loss)

    cut, flipped, empty, swapped, other, *_ = sorted((tmp_path / "kernels").iterdir())
    cut.write_bytes(cut.read_bytes()[:-20])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    empty.write_bytes(b"")
    swapped.write_bytes(other.read_bytes())
    assert train(tmp_path) == (4, loss)
    assert train(tmp_path) == (0, loss)

    # No folder can be made inside a file, not even by root.
    assert train(other / "cache") == (count, loss)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KERASISH_CACHE", str(tmp_path))
    disk_cache.folder.cache_clear()
    yield tmp_path / "kernels"
    disk_cache.folder.cache_clear()


@posix_only
def test_a_folder_that_others_can_write_to_is_not_used(folder):
    disk_cache.write("kab", b"code")
    assert disk_cache.read("kab") == b"code"
    folder.chmod(0o777)
    disk_cache.folder.cache_clear()
    assert disk_cache.read("kab") is None


def test_a_folder_that_vanishes_costs_only_time(folder):
    disk_cache.folder().rmdir()
    disk_cache.write("k00", b"code")
    assert disk_cache.read("k00") is None


def test_the_oldest_files_make_room(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "LARGEST_BYTES", 2500)
    for age, name in enumerate(["kaa", "kbb", "kcc", "kdd"]):
        disk_cache.write(name, bytes(1000))
        os.utime(folder / name, (0, 1000 - age))
    disk_cache.write("k00", b"a name that starts a trim")
    assert sorted(path.name for path in folder.iterdir()) == ["k00", "kaa", "kbb"]
