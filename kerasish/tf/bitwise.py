"""`tf.bitwise`: functions of the bits of integers."""

from kerasish import ops
from kerasish.tf.spelling import spell

bitwise_and, bitwise_or, bitwise_xor, left_shift, right_shift = (
    spell(function, "x y")
    for function in (
        ops.bitwise_and,
        ops.bitwise_or,
        ops.bitwise_xor,
        ops.left_shift,
        ops.right_shift,
    )
)
invert = spell(ops.bitwise_not)
