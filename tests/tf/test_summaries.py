"""What the logs for TensorBoard hold. TensorBoard's own reader is in `with_tensorflow`."""

import struct
import sys
from collections import defaultdict

import pytest
from numpy.testing import assert_allclose
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.graph_pb2 import GraphDef

import kerasish as keras
from kerasish import tf
from tests.support.summaries import write_all


def read(folder):
    found = defaultdict(dict)
    for file in folder.iterdir():
        data = file.read_bytes()
        while data:
            (size,) = struct.unpack_from("<Q", data)
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            for value in event.summary.value:
                found[value.tag][event.step] = getattr(value, value.WhichOneof("value"))
            for node in GraphDef.FromString(event.graph_def).node:
                found["graph"][node.name] = list(node.input)
    return dict(found)


def test_all_three_ways(tmp_path, executor):
    history = write_all(tmp_path)
    eager, session, train, validation = (
        read(tmp_path / name) for name in ("eager", "session", "train", "validation")
    )
    assert eager.keys() == {"square", "graph", "data/spread", "pictures/0", "pictures/1", "note"}
    assert eager["square"] == {0: 0, 1: 1, 2: 4}
    assert (eager["data/spread"][7].sum, eager["pictures/1"][7].width) == (10, 4)
    assert eager["note"][7].string_val == ["héllo".encode()]
    assert (session["loss/average"], session["own"]) == ({4: pytest.approx(0.5)}, {5: 2})
    assert session["graph"]["loss/Mean"] == ["x"] and "pictures/image" in session
    assert_allclose([*train["epoch_loss"].values()], history["loss"], 1e-6)
    assert_allclose([*validation["epoch_loss"].values()], history["val_loss"], 1e-6)
    assert [*train["batch_loss"]] == [0, 2, 4] and train["graph"]["out"] == ["flat"]
    assert [*train["net/out/kernel/histogram"]] == [*train["net/out/bias/image"]] == [0, 2]


def test_two_writers_in_one_folder_keep_both_logs(tmp_path):
    for step in range(2):
        with tf.summary.create_file_writer(tmp_path).as_default():
            assert tf.summary.scalar("x", step, step)
            with pytest.raises(ValueError, match="No step"):
                tf.summary.scalar("x", 1)
            with pytest.raises(ValueError, match="one number"):
                tf.summary.scalar("x", [1, 2], 0)
    assert read(tmp_path) == {"x": {0: 0, 1: 1}}
    assert not tf.summary.scalar("x", 1, 0)


def test_a_missing_library_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX.summary", None)
    with pytest.raises(ImportError, match="pip install"):
        keras.callbacks.TensorBoard()
