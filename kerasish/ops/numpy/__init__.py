"""The ops that NumPy has too."""

from kerasish.ops.complex import *
from kerasish.ops.creation import *
from kerasish.ops.einstein import *
from kerasish.ops.elementwise import *
from kerasish.ops.fourier import bartlett, blackman, correlate, hamming, hanning, kaiser
from kerasish.ops.indexing import *
from kerasish.ops.linalg import slogdet
from kerasish.ops.missing import *
from kerasish.ops.padding import *
from kerasish.ops.products import *
from kerasish.ops.reductions import *
from kerasish.ops.scattering import bincount
from kerasish.ops.shaping import *
from kerasish.ops.sorting import *
from kerasish.ops.special import *
from kerasish.ops.statistics import *
from kerasish.ops.transforms import vectorize
