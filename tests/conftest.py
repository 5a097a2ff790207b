"""Set-up that every test shares."""

import os
import tempfile
from importlib.metadata import version

import pytest

# Keras is the reference for behaviour. JAX is its lightest backend to install.
os.environ["KERAS_BACKEND"] = "jax"
# With KERASISH_TEST_DEVICE=gpu, the tests of the XLA executor run there. Keras stays on the CPU.
XLA_DEVICE = os.environ.get("KERASISH_TEST_DEVICE", "cpu")
os.environ["JAX_PLATFORMS"] = "cpu" if XLA_DEVICE == "cpu" else "cpu,cuda"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# Tests spend their time in compiling, which these cut to a third. XLA aborts at a flag that it does
# not know, so they are only for the release that is known to have them.
if XLA_DEVICE == "cpu" and version("jaxlib").startswith("0.10."):
    os.environ["XLA_FLAGS"] = (
        "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false "
        "--xla_cpu_parallel_codegen_split_count=1"
    )
os.environ["MPLBACKEND"] = "agg"
# Tests never touch the user's cache. The workers of one run share this one, until it ends.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="kerasish-tests-", ignore_cleanup_errors=True)
    os.environ["KERASISH_CACHE"] = _cache.name


# What these folders test is arithmetic. The others test Python, which XLA would only slow down.
ON_XLA_TOO = {"core", "ops", "layers", "losses", "metrics", "optimizers", "training", "mistakes"}


def pytest_generate_tests(metafunc):
    given = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "executor" in metafunc.fixturenames and "executor" not in given:
        has_xla = not ON_XLA_TOO.isdisjoint(metafunc.definition.nodeid.split("/")[1:2])
        metafunc.parametrize(
            "executor", ["native", "reference", "xla"][: 2 + has_xla], indirect=True
        )


@pytest.fixture
def executor(request, monkeypatch):
    """Runs the test once on each executor."""
    from kerasish.core.settings import settings

    monkeypatch.setattr(settings, "executor", request.param)
    if request.param == "xla" and XLA_DEVICE != "cpu":
        monkeypatch.setattr(settings, "devices", (XLA_DEVICE,))
    return request.param
