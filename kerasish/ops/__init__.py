"""`keras.ops`: functions of tensors, composed from primitives.

Each module's `__all__` is its share of `ops.numpy`, of `ops.nn`, or of this namespace alone.
"""

from kerasish.lazy import offered
from kerasish.ops import (
    convolution,
    image,
    linalg,
    matrix_functions,
    nn,
    numpy,
    special,
    transcendental,
)
from kerasish.ops.complex import view_as_complex, view_as_real
from kerasish.ops.control_flow import *
from kerasish.ops.elementwise import erf, erfinv, rsqrt
from kerasish.ops.fourier import *
from kerasish.ops.indexing import slice
from kerasish.ops.linalg import *
from kerasish.ops.nn import *
from kerasish.ops.numpy import *
from kerasish.ops.rearranging import rearrange
from kerasish.ops.reductions import logsumexp
from kerasish.ops.scattering import *
from kerasish.ops.shaping import unstack
from kerasish.ops.sorting import in_top_k, top_k
from kerasish.ops.special import erfc, gammainc, lgamma
from kerasish.ops.statistics import cdist
from kerasish.ops.tensors import *
from kerasish.ops.transforms import grad

__all__ = offered(globals(), "image", "linalg", "nn", "numpy")
del offered
