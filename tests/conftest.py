"""Set-up that every test shares."""

import os

import pytest

# Keras is the reference for behaviour. JAX is its lightest backend to install.
os.environ["KERAS_BACKEND"] = "jax"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(params=["native", "reference"])
def executor(request, monkeypatch):
    """Runs the test once on each executor."""
    from kerasish.core.settings import settings

    monkeypatch.setattr(settings, "executor", request.param)
    return request.param
