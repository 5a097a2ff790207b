"""The ops that NumPy has too."""

from typing import TYPE_CHECKING

from kerasish.lazy import offered
from kerasish.ops.complex import *
from kerasish.ops.creation import *
from kerasish.ops.einstein import *
from kerasish.ops.elementwise import *
from kerasish.ops.fourier import bartlett as bartlett
from kerasish.ops.fourier import blackman as blackman
from kerasish.ops.fourier import correlate as correlate
from kerasish.ops.fourier import hamming as hamming
from kerasish.ops.fourier import hanning as hanning
from kerasish.ops.fourier import kaiser as kaiser
from kerasish.ops.indexing import *
from kerasish.ops.linalg import slogdet as slogdet
from kerasish.ops.missing import *
from kerasish.ops.padding import *
from kerasish.ops.products import *
from kerasish.ops.reductions import *
from kerasish.ops.scattering import bincount as bincount
from kerasish.ops.shaping import *
from kerasish.ops.sorting import *
from kerasish.ops.special import *
from kerasish.ops.statistics import *
from kerasish.ops.transforms import vectorize as vectorize

if not TYPE_CHECKING:  # mypy would find no names for `import *`.
    __all__ = offered(globals())
del offered
