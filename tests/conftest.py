"""Set-up that every test shares."""

import os
import tempfile

import pytest

# Keras is the reference for behaviour. JAX is its lightest backend to install.
os.environ["KERAS_BACKEND"] = "jax"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["MPLBACKEND"] = "agg"
# Tests never touch the user's cache. The workers of one run share this one, until it ends.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="kerasish-tests-", ignore_cleanup_errors=True)
    os.environ["KERASISH_CACHE"] = _cache.name


@pytest.fixture(params=["native", "reference"])
def executor(request, monkeypatch):
    """Runs the test once on each executor."""
    from kerasish.core.settings import settings

    monkeypatch.setattr(settings, "executor", request.param)
    return request.param
