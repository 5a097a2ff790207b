"""`tf.bitwise`: functions of the bits of integers."""

from kerasish import ops
from kerasish.tf.spelling import spell

bitwise_and, bitwise_or = spell(ops.bitwise_and, "x y"), spell(ops.bitwise_or, "x y")
left_shift, right_shift = spell(ops.left_shift, "x y"), spell(ops.right_shift, "x y")
bitwise_xor = spell(ops.bitwise_xor, "x y")
invert = spell(ops.bitwise_not)
