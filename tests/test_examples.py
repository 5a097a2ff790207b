"""The examples run as their users run them."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def accuracy_of(script, folder, *arguments):
    command = [sys.executable, EXAMPLES / script, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Notice" not in done.stderr
    return float(re.search(r"Test accuracy: (\S+)", done.stdout)[1])


def test_quickstart(tmp_path):
    assert accuracy_of("quickstart.py", tmp_path) > 0.95
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_transformer(tmp_path):
    assert accuracy_of("transformer.py", tmp_path) > 0.95
    assert (tmp_path / "transformer_curves.png").read_bytes().startswith(b"\x89PNG")


def test_recurrent(tmp_path):
    assert accuracy_of("recurrent.py", tmp_path) > 0.9
    assert (tmp_path / "recurrent_curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("script", ["fashion_mnist.py", "convnet.py"])
def test_fashion_mnist_on_made_up_files(script, tmp_path):
    rng = np.random.default_rng(0)
    prototypes = rng.integers(256, size=(10, 784), dtype=np.uint8)
    for part in "train", "t10k":
        labels = rng.integers(10, size=640, dtype=np.uint8)
        files = {"images-idx3": bytes(16) + prototypes[labels].tobytes()}
        files["labels-idx1"] = bytes(8) + labels.tobytes()
        for name, content in files.items():
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    assert accuracy_of(script, tmp_path, tmp_path, "--epochs=5") > 0.95
    assert len(list(tmp_path.glob("*_curves.png"))) == 1
