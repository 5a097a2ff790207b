"""The ops that NumPy has too."""

from kerasish.ops.creation import *
from kerasish.ops.einstein import *
from kerasish.ops.elementwise import *
from kerasish.ops.indexing import *
from kerasish.ops.padding import *
from kerasish.ops.products import *
from kerasish.ops.reductions import *
from kerasish.ops.scattering import bincount
from kerasish.ops.shaping import *
from kerasish.ops.sorting import *
