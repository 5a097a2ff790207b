"""Virtual devices and real processes on loopback, against one native device."""

import json
import os
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerasish.core.errors import Notice

JOB = Path(__file__).with_name("job.py")


def start(folder, mode, *cluster, devices=1):
    variables = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, JOB, folder, mode, *map(str, cluster)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | variables, text=True, **pipes)


def start_two(folder, mode):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    return [start(folder, mode, port, process) for process in range(2)]


def finish(*processes):
    try:
        # At once, since each waits for the others, which a full pipe would hold up.
        with ThreadPoolExecutor(len(processes)) as pool:
            return list(pool.map(lambda process: process.communicate(timeout=240), processes))
    finally:
        for process in processes:
            process.kill()


def results(*processes):
    outputs = finish(*processes)
    assert not any(process.returncode for process in processes), [err for _, err in outputs]
    return [json.loads(out.splitlines()[-1]) for out, _ in outputs]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return results(start(tmp_path_factory.mktemp("alone"), "everything"))[0]


def assert_same_training(found, expected):
    for part in "arrays", "dataset", "own_data":
        assert found[part].keys() == expected[part].keys()
        for name, values in expected[part].items():
            assert_allclose(found[part][name], values, atol=1e-4, err_msg=f"{part} {name}")


def test_four_devices_give_one_devices_history(alone, tmp_path):
    (found,) = results(start(tmp_path, "everything", devices=4))
    assert (alone["devices"], found["devices"]) == (1, 4)
    assert_same_training(found, alone)
    assert np.isnan(found["maximum"])
    # Each works on its rows, and only sums travel.
    assert "f32[4,8]" in found["code"] and "all-reduce" in found["code"]
    assert "all-gather" not in found["code"]
    with pytest.warns(Notice, match="absent"):
        model = pickle.loads(bytes.fromhex(found["pickle"]))
    assert model.predict(np.ones((2, 6, 6, 2)), verbose=0).shape == (2, 3)


def test_two_processes_give_one_devices_history(alone, tmp_path):
    both = results(*start_two(tmp_path, "everything"))
    for found in both:
        assert_same_training(found, alone)
        assert "given different data" in found["refusal"]
    assert both[0]["arrays"] == both[1]["arrays"]
    assert sorted(os.listdir(tmp_path)) == ["log-0.csv", "model-0.keras"]
    # Three rows are read by both, to see that they have the same data.
    assert set(both[0]["read"]) & set(both[1]["read"]) == {0, 48, 95}
    assert len(both[0]["read"] + both[1]["read"]) == 96 + 3


def test_processes_that_differ_agree_or_raise_but_never_hang(tmp_path):
    outputs = finish(*(both := start_two(tmp_path, "apart")))
    assert [process.returncode for process in both] == [1, 1]
    assert "ConnectionError" in outputs[0][1] and "output of process 1" in outputs[0][1]
    assert "is out of range" in outputs[1][1]
    first, second = (json.loads(out.splitlines()[-1]) for out, _ in outputs)
    assert (first.pop("words"), second.pop("words")) == ([2, 1], [2, 1, 3])
    assert first == second
    assert first["first_draw"] == np.random.RandomState(0).rand()
    assert "given different data" in first["nan"]
    assert "Process 0 is ending a fit, but process 1 is" in first["stop"]


def test_a_lost_process_ends_the_job_and_a_restart_ends_as_if_it_had_not(tmp_path):
    expected = results(*start_two(tmp_path, "whole"))[0]
    (_, complaint), _ = finish(*(killed := start_two(tmp_path, "killed")))
    assert "Another process of the job has ended" in complaint
    assert all(process.returncode for process in killed)
    for found in results(*start_two(tmp_path, "restarted")):
        assert (found["steps"], expected["steps"]) == (21 - 9, 21)
        assert found["weights"] == expected["weights"]
    assert not os.listdir(tmp_path)
