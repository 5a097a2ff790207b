"""Tensors, variables, primitives, the tape and graphs. Everything else is built on these."""

# Operators are written in primitives and primitives' gradients in operators; this order ties
# the knot, since `tensor` only looks the others up when an operator runs.
from kerasish.core.tensor import Tensor  # isort: skip
from kerasish.core import arithmetic, indexing, tracing  # isort: skip
from kerasish.core.conversion import convert
from kerasish.core.dtypes import DType, as_dtype
from kerasish.core.shapes import Dims, Shape, Size, Spec, Symbolic
from kerasish.core.tape import GradientTape
from kerasish.core.variable import Variable
