"""`tf.math.special`: the modified Bessel functions."""

from kerasish.ops import transcendental
from kerasish.tf.missing import left_out
from kerasish.tf.spelling import spell

__getattr__ = left_out("math.special")
bessel_i0, bessel_i0e, bessel_i1, bessel_i1e, bessel_k0, bessel_k0e, bessel_k1, bessel_k1e = (
    spell(getattr(transcendental, f"bessel_{name}"))
    for name in ("i0", "i0e", "i1", "i1e", "k0", "k0e", "k1", "k1e")
)
