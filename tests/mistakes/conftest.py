"""Every way of running a step, and every way of feeding it."""

import pytest

import kerasish
from kerasish import tf
from kerasish.core.settings import settings


@pytest.fixture(params=["native", "reference", "eager"])
def mode(request, monkeypatch):
    """Options for `compile`."""
    if request.param != "eager":
        monkeypatch.setattr(settings, "executor", request.param)
    return {"run_eagerly": request.param == "eager"}


class Batches(kerasish.utils.PyDataset):
    def __init__(self, batches):
        super().__init__()
        self.batches = batches

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]


@pytest.fixture(params=["arrays", "generator", "PyDataset", "Dataset"])
def feed(request):
    """A function from arrays to the arguments of `fit` or `evaluate` that give them in batches."""

    def arguments(*arrays, size=4):
        starts = range(0, len(arrays[0]), size)
        batches = [tuple(array[start : start + size] for array in arrays) for start in starts]
        if request.param == "arrays":
            data = dict(zip(("x", "y", "sample_weight"), arrays, strict=False), batch_size=size)
        elif request.param == "Dataset":
            data = {"x": tf.data.Dataset.from_tensor_slices(arrays).batch(size)}
        else:
            data = {"x": iter(batches) if request.param == "generator" else Batches(batches)}
        return data | {"verbose": 0}

    arguments.kind = request.param
    return arguments
