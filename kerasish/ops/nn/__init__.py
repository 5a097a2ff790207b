"""The ops that are particular to neural networks."""

from typing import TYPE_CHECKING

from kerasish.lazy import offered
from kerasish.ops.activations import *
from kerasish.ops.attention import *
from kerasish.ops.blocks import *
from kerasish.ops.complex import polar as polar
from kerasish.ops.convolution import *
from kerasish.ops.crossentropy import *
from kerasish.ops.ctc import *
from kerasish.ops.indexing import multi_hot as multi_hot
from kerasish.ops.indexing import one_hot as one_hot
from kerasish.ops.normalization import *
from kerasish.ops.pooling import *
from kerasish.ops.statistics import psnr as psnr

if not TYPE_CHECKING:  # mypy would find no names for `import *`.
    __all__ = offered(globals())
del offered
