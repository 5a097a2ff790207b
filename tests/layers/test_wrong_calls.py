"""The usual slips in wiring layers together raise with their own fix."""

import numpy as np
import pytest

from kerasish import Input, layers


def test_a_missing_inner_axis_is_not_taken_for_the_batch():
    for layer, x, fix in [
        (layers.LSTM(2), layers.LSTM(2)(Input((5, 3))), "return_sequences=True"),
        (layers.Conv2D(2, 3), Input((8, 8)), r"x\[\.\.\., None\]"),
    ]:
        with pytest.raises(ValueError, match=fix) as caught:
            layer(x)
        assert "batch axis" not in str(caught.value)
    with pytest.raises(ValueError, match="batch axis"):
        layers.Conv2D(2, 3)(np.ones((8, 8, 1)))


@pytest.mark.parametrize("make", [Input, lambda shape: np.ones((1, *shape))])
def test_too_many_or_too_few_arguments(make):
    x = make((5, 3))
    with pytest.raises(TypeError, match=r"Concatenate takes.*received 2.*one list"):
        layers.Concatenate()(x, x)
    with pytest.raises(TypeError, match="MultiHeadAttention needs the argument `value`"):
        layers.MultiHeadAttention(2, 3)(x)


def test_a_misspelt_argument():
    with pytest.raises(ValueError, match=r"'activaton'.*Did you mean 'activation'"):
        layers.Conv2D(2, 3, activaton="relu")
