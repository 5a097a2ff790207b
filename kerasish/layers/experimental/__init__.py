"""`layers.experimental`: where Keras 2 first had some layers."""

from kerasish.layers.einsum_dense import EinsumDense
from kerasish.layers.experimental import preprocessing
