"""Counts how a model's code is run, without being something that a guard could see."""

from types import SimpleNamespace

import pytest

from kerasish.core.context import context
from kerasish.core.settings import settings
from kerasish.jit import function


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """The numbers of `compilations` that were tried, and of `eager` steps."""
    counts = SimpleNamespace(compilations=0, eager=0)
    compile_, with_tensors = function.Function._compile, function._with_tensors

    def counting_compile(*arguments):
        counts.compilations += 1
        return compile_(*arguments)

    def counting_with_tensors(*arguments):
        counts.eager += context.trace is None
        return with_tensors(*arguments)

    monkeypatch.setattr(function.Function, "_compile", counting_compile)
    monkeypatch.setattr(function, "_with_tensors", counting_with_tensors)
    # Guards are the same on every executor, and this one has nothing to compile.
    monkeypatch.setattr(settings, "executor", "reference")
    return counts
