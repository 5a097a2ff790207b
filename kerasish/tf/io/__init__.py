"""`tf.io`: files, and the images and records in them."""

from kerasish.data import text
from kerasish.left_out import OutOfScope
from kerasish.tf.codecs import *
from kerasish.tf.io import gfile
from kerasish.tf.io.files import *
from kerasish.tf.spelling import op

decode_csv = op(text.decode_csv)
_RECORDS = ("TFRecord", "Feature", "parse_", "serialize_")


def __getattr__(name: str) -> object:
    if any(word in name for word in _RECORDS):
        raise OutOfScope(
            f"tf.io.{name} belongs to TFRecord files, which are not supported. Keep the data in "
            "NumPy, CSV or image files, and read those with `tf.data.Dataset`."
        )
    raise AttributeError(f"module 'tf.io' has no attribute {name!r}")
