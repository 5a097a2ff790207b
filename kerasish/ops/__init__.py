"""`keras.ops`: functions of tensors, composed from primitives.

Each module's `__all__` is its share of `ops.numpy`, of `ops.nn`, or of this namespace alone.
"""

from kerasish.ops import image, nn, numpy
from kerasish.ops.control_flow import *
from kerasish.ops.elementwise import erf, erfinv, rsqrt
from kerasish.ops.indexing import slice
from kerasish.ops.nn import *
from kerasish.ops.numpy import *
from kerasish.ops.reductions import logsumexp, norm
from kerasish.ops.scattering import *
from kerasish.ops.shaping import unstack
from kerasish.ops.sorting import in_top_k, top_k
from kerasish.ops.tensors import *
