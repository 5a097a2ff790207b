import pytest

from kerasish.executors.native import plan
from tests.executors.running import TARGETS


@pytest.fixture(params=TARGETS)
def target(request):
    """Runs the test once for each vector width, and for older processors."""
    return TARGETS[request.param]


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Lets threads share kernels that are far too small to be worth it."""
    monkeypatch.setattr(plan, "_SMALLEST_CHUNK_CYCLES", 1)
