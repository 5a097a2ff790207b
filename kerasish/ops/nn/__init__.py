"""The ops that are particular to neural networks."""

from kerasish.ops.activations import *
from kerasish.ops.attention import *
from kerasish.ops.blocks import *
from kerasish.ops.complex import polar
from kerasish.ops.convolution import *
from kerasish.ops.crossentropy import *
from kerasish.ops.ctc import *
from kerasish.ops.indexing import multi_hot, one_hot
from kerasish.ops.normalization import *
from kerasish.ops.pooling import *
from kerasish.ops.statistics import psnr
