"""`tf.io`: files, and the images and records in them."""

from kerasish.data import text
from kerasish.lazy import offered
from kerasish.tf.codecs import *
from kerasish.tf.io import gfile
from kerasish.tf.io.files import *
from kerasish.tf.missing import left_out
from kerasish.tf.spelling import op

decode_csv = op(text.decode_csv)
__getattr__ = left_out("io")
__all__ = offered(globals(), "gfile", without="left_out op")
