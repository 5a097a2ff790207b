"""The table's rows for signals, statistics, missing values and the rarer ops of NumPy."""

import numpy as np
from scipy import linalg

from kerasish import ops
from tests.ops.cases import CASES, CUBE, KERAS, PAIR, SCIPY, add, case, whole

NAMES = set(CASES)
FIXED, BY_KERAS = {"symbolic": False}, {"reference": KERAS}
SAME, VECTOR = ((3, 4), (3, 4)), ((5,),)


def either(name, ours, theirs, shapes=((3, 4),), **options):
    case(name, lambda m, *x: (ours if m is ops else theirs)(*x), shapes, **options)


def holed(m, x):
    return m.where(x > 1, np.nan, x)


def parts(z):
    return z.real, z.imag


add("cbrt fabs signbit sinc i0 angle real imag conj conjugate isreal fliplr flipud ptp")
add("copysign fmax fmin fmod heaviside logaddexp2 nextafter", shapes=PAIR)
add("float_power", shapes=PAIR, options={"span": (0.5, 2)})
add("cov corrcoef", options=FIXED)
add("cov diagflat vander", shapes=VECTOR)
add("vander", 3, True, shapes=VECTOR)
add("diagflat", -1, shapes=((2, 2),))
add("kron", shapes=((2, 3), (2,)))
add("cross", shapes=((2, 3), (2, 3)))
add("cross", shapes=((3, 2), (3, 2)), axis=0, options=FIXED)
add("trapezoid", shapes=SAME, axis=0)
add("trapezoid", dx=0.5)
add("hsplit dsplit", [1], shapes=CUBE)
add("vsplit", 2, shapes=CUBE)
add("cumprod", 0, shapes=((7, 2),))
for mode in "full", "same", "valid":
    add("correlate", mode, shapes=((5,), (2,)))
    add("correlate", mode, shapes=((4,), (5,)))
case("stacks", lambda m, x, y: [m.dstack([x, y]), m.column_stack([x[:, 0], y])], SAME)
case("gcd", lambda m, x, y: [f(whole(m, x), whole(m, y)) for f in (m.gcd, m.lcm)], PAIR)
case("fmod of integers", lambda m, x: [m.fmod(whole(m, x), n) for n in (3, -3)])
case("ldexp", lambda m, x, y: m.ldexp(x, whole(m, y)), PAIR)
case("isin", lambda m, x, y: m.isin(whole(m, x), whole(m, y), invert=True), ((5,), (6, 3)))
case("isin of few", lambda m, x: m.isin(whole(m, x), [2, -9, 8]))
case("searchsorted of any size", lambda m, x, y: m.searchsorted(m.sort(x), y), ((5,), (3,)))
case("unravel_index", lambda m, x: m.unravel_index(whole(m, abs(x)), (3, 4)))
case("geomspace", lambda m, x, y: m.geomspace(-x, -y, 3, axis=1), ((2,), (2,)), span=(1, 9))
case("argpartition", lambda m, x: m.argpartition(x, 2)[:, 2])
case("view", lambda m, x: (ops.view if m is ops else np.ndarray.view)(whole(m, x), "float32") > 1)
case("windows", lambda m, x: [x * f(n) for n in (1, 4) for f in (m.bartlett, m.blackman)])
case("more windows", lambda m, x: [x * m.hamming(4), x * m.hanning(4), x * m.kaiser(4, 3.0)])
case("gammainc", lambda m, a, x: m.gammainc(a, x), ((3,), (3,)), reference=SCIPY, span=(0.5, 6))
for name in [name for name in ops.missing.__all__ if name[0] == "n" and "ile" not in name]:
    case(name, lambda m, x, name=name: getattr(m, name)(holed(m, x), 1))
case("nanquantile", lambda m, x: m.nanquantile(holed(m, x), [0.2, 1], (0, 2), keepdims=True), CUBE)
case("nanpercentile", lambda m, x: m.nanpercentile(holed(m, x), 40, method="higher"))
either("histogram", ops.histogram, lambda x: [a.astype("f") for a in np.histogram(x)], ((9,),))
case("histogram in a range", lambda m, x: m.histogram(x, 3, (-1, 2))[0], ((9,),), **BY_KERAS)
either("lu_factor", ops.lu_factor, linalg.lu_factor, ((2, 3, 3),))
either("lu_factor wide", ops.lu_factor, linalg.lu_factor, ((2, 3),), **FIXED)
either("lu_factor tall", ops.lu_factor, linalg.lu_factor, ((3, 2),), **FIXED)

either("fft", lambda *x: ops.fft(x), lambda a, b: parts(np.fft.fft(a + 1j * b)), ((2, 3), (2, 3)))
either("fft2", lambda *x: ops.fft2(x), lambda a, b: parts(np.fft.fft2(a + 1j * b)), SAME)
either("ifft2", lambda *x: ops.ifft2(x), lambda a, b: parts(np.fft.ifft2(a + 1j * b)), SAME)
for n in None, 3, 8:
    either(
        f"rfft {n}", lambda x, n=n: ops.rfft(x, n), lambda x, n=n: parts(np.fft.rfft(x, n)), VECTOR
    )
    either(
        f"irfft {n}",
        lambda a, b, n=n: ops.irfft((a, b), n),
        lambda a, b, n=n: np.fft.irfft(a + 1j * b, n),
        ((3,), (3,)),
    )
add("extract_sequences", 3, 2, shapes=((8,),), options=BY_KERAS)
add("stft", 5, 2, 8, shapes=((9,),), options=BY_KERAS)
add("stft", 3, 2, 4, None, False, shapes=((1, 7),), options=BY_KERAS)
case("istft", lambda m, *x: m.istft(x, 4, 2, 5, 4, "hamming"), ((3, 3), (3, 3)), **BY_KERAS)
add("unfold", (2, 1), 2, 1, (1, 2), shapes=((1, 2, 3, 2),), options=BY_KERAS)
add("fold", (3, 2), 2, 1, (0, 1), (1, 2), shapes=((1, 4, 4),), options=BY_KERAS)
add("psnr", 2.0, shapes=SAME, options=BY_KERAS)
add("cdist", shapes=((2, 3), (3, 3)), options=BY_KERAS)
add("rearrange", "a b (c d) -> (d a) b c", d=2, shapes=CUBE, options=BY_KERAS)
add("segment_prod", np.array([2, 0, 2]), 4, options=BY_KERAS)
case(
    "unique of a size",
    lambda m, x: m.unique(x, True, True, True, True, size=6, fill_value=7),
    VECTOR,
    **BY_KERAS,
)
CTC = np.array([[1, 1], [2, 0]]), np.array([2, 1]), np.array([4, 2])
case("ctc_loss", lambda m, x: m.ctc_loss(CTC[0], x, *CTC[1:]), ((2, 4, 3),), **BY_KERAS)
add("ctc_decode", CTC[2], shapes=((2, 4, 3),), options=BY_KERAS)
add("ctc_decode", CTC[2], "greedy", 1, 1, False, None, shapes=((2, 4, 3),), options=BY_KERAS)


def affine(first, second):
    return first[0] * second[0], first[1] * second[0] + second[1]


case(
    "associative_scan",
    lambda m, *x: m.associative_scan(affine, x, reverse=True),
    ((6, 1), (6, 2)),
    **BY_KERAS,
)
case("vectorize", lambda m, x, y: m.vectorize(lambda a, b: (a * b, a + 1))(x, y), ((3, 2), (2,)))
case(
    "vectorize by a signature",
    lambda m, x, y: m.vectorize(
        lambda a, n, b: a @ b * n, excluded={1}, signature="(n),(n,m)->(m)"
    )(x, 2, y),
    ((2, 3), (3, 2)),
)
case("grad", lambda m, x: m.grad(lambda a, b: m.sin(a) * b, (0, 1))(x, x), VECTOR, **BY_KERAS)
case(
    "jvp",
    lambda m, x, t: m.jvp(lambda a: (m.cumsum(m.sin(a)), m.ones(2) * m.sum(a)), (x,), (t,)),
    ((3,), (3,)),
    **BY_KERAS,
)


def rotated(m, x, y):
    """Rotary position embedding, as it is often written."""
    turned = m.view_as_complex(x) * m.polar(m.ones_like(y), y)
    return m.view_as_real(turned), m.abs(m.sum(m.conj(turned) * y + 2j, 0)), m.angle(m.exp(turned))


case("complex", rotated, ((3, 2), (3,)), **BY_KERAS)
MORE = [name for name in CASES if name not in NAMES]
