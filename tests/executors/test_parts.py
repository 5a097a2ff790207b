"""Sums that are cut into parts, along with the slices of a batch."""

import numpy as np
import pytest

from kerasish import ops
from tests.executors.running import TARGETS, run_native


def totals(x, sequences):
    """The sequences are large enough for their batch to be sliced, and the sums of `x` with it."""
    last, _ = ops.scan(lambda c, row: (c + row, None), x[:, None] * sequences[0], 2 * sequences)
    return [ops.sum(x), ops.all(x > 0), ops.sum(last)]


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("rows", [16, 32])
def test_a_part_that_gets_no_vector_reads_nothing(rows, target):
    memory = np.concatenate([np.ones(rows), np.full(64, -7)]).astype("float32")
    sequences = np.ones((64, rows, 64), "float32")
    found = run_native(totals, memory[:rows], sequences, target=target)
    assert found == [rows, True, 129 * rows * 64]
