"""The spellings of ops give the dtypes, shapes and values that TensorFlow gives."""

import pytest

from kerasish import tf
from tests.support.tf_ops import ROWS, assert_same, evaluate

tensorflow = pytest.importorskip("tensorflow")


@pytest.mark.parametrize("row", ROWS)
def test_op_matches_tensorflow(row):
    assert_same(evaluate(row, tf), evaluate(row, tensorflow))
