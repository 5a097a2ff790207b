"""The targets that tests force, and a way to run a function on one."""

from dataclasses import replace

import numpy as np
from llvmlite import binding as llvm

from kerasish.core import convert
from kerasish.core.tracing import trace
from kerasish.executors.native.executable import NativeExecutable
from kerasish.executors.native.target import host

# LLVM splits a vector that is wider than the processor's, so each width runs on any host.
TARGETS = {
    f"{size}x{registers}": replace(host(), vector_bytes=size, registers=registers)
    for size, registers in [(64, 32), (32, 16), (16, 32), (16, 16)]
}
for cpu, size, needs in ("haswell", 32, ["avx2", "fma"]), ("x86-64-v2", 16, ["sse4.2"]):
    if all(map(llvm.get_host_cpu_features().get, needs)):
        TARGETS[cpu] = replace(host(), cpu=cpu, features="", vector_bytes=size, registers=16)


def run_native(function, *arrays, target=None):
    """The tensors that `function` returns in a list, as arrays."""
    graph, variables = trace(function, [convert(array).spec for array in arrays])
    return NativeExecutable(graph, target or host()).run(arrays, variables)


def assert_same_bits(found, expected):
    """Equal, down to the sign of zero. Any NaN may stand for any other."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    unsigned = f"u{found.itemsize}"
    with np.errstate(invalid="ignore"):
        bits = [np.where(x != x, 1, x.view(unsigned)) for x in (found, expected)]
    np.testing.assert_array_equal(*bits)
