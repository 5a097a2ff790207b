"""Traces a Python function, guards the trace, and chooses an executor."""

from kerasish.jit.function import Function, Program
