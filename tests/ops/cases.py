"""The table of ops. A case is `call(module, *inputs)`, run on `ops` and on its reference."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy import special

from kerasish import tree

KERAS = "keras"
SCIPY = SimpleNamespace(**vars(special), norm=np.linalg.norm)


@dataclass
class Case:
    call: Callable
    shapes: tuple = ((3, 4),)
    reference: object = np
    span: tuple = (-2.5, 2.5)
    symbolic: bool = True  # Whether the first axis of each input may be unknown.
    compiles: bool = True

    def inputs(self, dtype="float64"):
        rng = np.random.default_rng(0)
        return [np.asarray(rng.uniform(*self.span, shape), dtype) for shape in self.shapes]

    def expected(self, *inputs):
        module = self.reference
        if module is KERAS:
            from keras import ops as module
        return [np.asarray(leaf) for leaf in tree.flatten(self.call(module, *inputs))]


CASES = {}
PAIR, CUBE = ((3, 4), (3, 1)), ((2, 3, 4),)


def add(names, *args, shapes=((3, 4),), options=None, **kwargs):
    """Cases that call each of `names` with the inputs, and then `args` and `kwargs`."""
    for name in names.split():

        def call(module, *inputs, name=name):
            return getattr(module, name)(*inputs, *args, **kwargs)

        label = f"{name}{list(shapes)}{args or ''}{kwargs or ''}".replace(" ", "")
        CASES[label] = Case(call, shapes, **(options or {}))


def case(name, call, shapes=((3, 4),), **options):
    CASES[name] = Case(call, shapes, **options)


def whole(m, x):
    return (x * 4 // 1).astype("int32") if m is np else m.cast(x * 4 // 1, "int32")


keras, scipy, static = {"reference": KERAS}, {"reference": SCIPY}, {"symbolic": False}

add("abs negative sign floor ceil trunc round square reciprocal exp exp2 expm1 copy")
add("sin cos tan tanh sinh cosh arctan arcsinh deg2rad rad2deg logical_not")
add("sqrt log log2 log10 log1p arccosh", options={"span": (1.1, 9)})
add("arcsin arccos arctanh", options={"span": (-0.9, 0.9)})
add("erf erfinv", options={"span": (-0.9, 0.9), **scipy})
add("rsqrt", options={"span": (0.5, 3), **keras})
add("round", 1)
add("round", -1, options={"span": (-90, 90)})
add("clip", -1, 0.5)
add("clip", None, 0.5)
add("add subtract multiply divide floor_divide mod maximum minimum arctan2", shapes=PAIR)
add("hypot logaddexp less less_equal greater greater_equal equal not_equal", shapes=PAIR)
add("isclose allclose", 0.5, shapes=PAIR)
add("power", shapes=PAIR, options={"span": (0.5, 2)})
for name in "logical_and", "logical_or", "logical_xor":
    case(name, lambda m, x, y, name=name: getattr(m, name)(x > 0, y > 0), PAIR)
for name in "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift":
    case(name, lambda m, x, name=name: getattr(m, name)(m.bitwise_not(whole(m, x)), 3))
case("where", lambda m, x, y: m.where(x > y, x, y * y), PAIR)
case("select", lambda m, x: m.select([x > 1, x > 0], [x, -x], 7))
case("divide_no_nan", lambda m, x, y: m.divide_no_nan(y, x * (x > 0)), PAIR, **keras)

add("sum prod mean max min var std median argmax argmin count_nonzero cumsum")
add("sum prod mean max min var std median", (0, 2), keepdims=True, shapes=CUBE)
add("mean median argmax cumsum cumprod sort argsort diff flip average", axis=1, shapes=CUBE)
add("sum mean prod cumsum sort", axis=1, shapes=((0, 3),))
add("argmin", keepdims=True)
add("max", 0, initial=1.0)
add("cumprod", options=static)
add("diff", 2, 0)
add("logsumexp", options=scipy)
add("logsumexp", 1, keepdims=True, options=scipy)
case("any_all", lambda m, x: (m.any(x > 1, 1), m.all(x > -2, 0), m.any(x > 9)))
case("weighted", lambda m, x, w: m.average(x, 0, w), ((3, 4), (3,)), span=(1, 2))
for order in None, 0, 1, 3, np.inf, -np.inf:
    add("norm", order, 1, options=scipy)
for order in "fro", 1, -np.inf:
    add("norm", order, (2, 0), True, shapes=CUBE, options=scipy)
for method in "linear", "lower", "higher", "nearest", "midpoint":
    add("quantile", [0.0, 0.3, 1.0], 0, method=method)
add("percentile", 40)

add("ravel transpose flip tril triu diag diagonal trace zeros_like ones_like rot90")
add("tril triu diag diagonal trace", -1)
add("diag", 1, shapes=((3,),))
add("diag", -2, shapes=((3,),))
add("diagonal", 1, 2, 0, shapes=CUBE)
add("full_like", 3)
add("reshape", (-1, 2))
add("expand_dims", (0, -1))
add("squeeze", shapes=((3, 1, 2, 1),))
add("squeeze", -1, shapes=((3, 1),))
add("swapaxes moveaxis", 0, -1, shapes=CUBE)
add("moveaxis", (0, 1), (2, 0), shapes=CUBE)
add("broadcast_to", (2, 3, 4))
add("tile", (2, 1, 2))
add("tile repeat roll", 2)
add("repeat", 2, 0)
add("repeat", [1, 0, 2], 0)
add("roll", (1, -5), (0, 1))
add("split", 2, 1)
add("split", 3, 0)
add("split", [1, 2, 9], 0)
add("array_split", 2, 0)
add("array_split", 3, -1)
add("append", shapes=PAIR)
add("meshgrid", shapes=((2,), (3,), (1,)))
add("meshgrid", shapes=((2,), (3,)), indexing="ij")
case("unstack", lambda m, x: m.unstack(x, axis=1))
case("stack", lambda m, x: (m.stack([x, -x], -1), m.vstack([x, x[0]])))
case("concatenate", lambda m, x, y: (m.concatenate([x, y], 1), m.hstack([y, x])), PAIR)
for mode in "constant", "edge", "reflect", "symmetric", "wrap", "linear_ramp":
    add("pad", ((1, 5), (4, 0)), mode, shapes=((2, 3),))
for mode in "maximum", "minimum", "mean", "median":
    add("pad", (1, 2), mode, shapes=((2, 3),))
add("pad", 1, constant_values=7)
add("pad", 1, constant_values=((1, 2), (3, 4)))
add("pad", 2, "reflect", shapes=((1,),))

case("arange", lambda m, x: m.arange(m.shape(x)[0]))
case("arange_down", lambda m, x: m.arange(m.shape(x)[0] * 3, 1, -2))
case("arange_up", lambda m, x: m.arange(1, m.size(x), 5))
case("linspace", lambda m, x: m.linspace(0.0, 1.0, m.shape(x)[0], dtype="float64"))
case("eye", lambda m, x: (m.eye(m.shape(x)[0], 4, 1), m.tri(m.shape(x)[0], k=-1), m.identity(2)))
case("full", lambda m, x: m.zeros(m.shape(x)) + m.ones(m.shape(x)[0])[:, None] + m.full((4,), 2))
add("linspace", 4, False, True, axis=1, shapes=((2,), (2,)))
add("logspace", 3, shapes=((), ()), options={"span": (0, 1)})

for shapes in ((3,), (3,)), ((2, 3), (3,)), ((3,), (2, 3, 2)), ((2, 1, 2, 3), (2, 3, 2)):
    add("matmul dot", shapes=shapes)
add("matmul", shapes=((2, 0), (0, 3)))
add("dot inner", shapes=((), (2,)))
add("inner outer vdot tensordot", shapes=((2, 3), (2, 3)))
add("tensordot", 0, shapes=((2,), (3,)))
add("tensordot", ([0, 2], [1, 0]), shapes=((2, 3, 4), (4, 2)))

add("take", [[0, -1], [2, 2]], 1)
add("take", [11, 0])
add("take", 1, 0)
case("take_along_axis", lambda m, x: m.take_along_axis(x, np.array([[3, 0, -1]]), 1))
case("searchsorted", lambda m, x: m.searchsorted(np.array([-1.0, 0, 0, 2]), x // 1, "right"))
case("digitize", lambda m, x: m.digitize(x, np.array([-1.0, 0, 2])))
case("nonzero", lambda m, x: (m.nonzero(x > 0), m.where(x > 1)), compiles=False)
case("bincount", lambda m, x: m.bincount(whole(m, abs(x)), minlength=12), ((5,),), compiles=False)
case("bincount_weights", lambda m, x: m.bincount(np.array([2, 0, 2]), x), ((3,),))
add("top_k", 2, options=keras)
case("top_k_ties", lambda m, x: m.top_k(m.sign(x), 3), **keras)
case("in_top_k", lambda m, x: m.in_top_k(np.array([0, 3, 1]), x, 2), **keras)
add("slice", [1, 2], [2, 2], options=keras)
case("slice_at_tensor", lambda m, x: m.slice(x, [m.argmax(x[:2, 0]), 1], [2, 2]), **keras)
for start in (1, 2), (0, 0):
    case(
        f"slice_update{start}",
        lambda m, x, y, s=start: m.slice_update(x, s, y),
        ((3, 4), (2, 2)),
        **keras,
    )
case(
    "slice_update_rows", lambda m, x: m.slice_update(x, [m.argmax(x[:, 0]), 0], x[:1] * 2), **keras
)
case("scatter", lambda m, x: m.scatter(np.array([[4], [1], [4]]), x, (5, 4)), **keras)
for reduction in None, "add", "max", "min":
    at = np.array([[0, 1], [2, 3], [0, 1] if reduction else [1, 1]])
    case(
        f"scatter_update_{reduction}",
        lambda m, x, y, at=at, r=reduction: m.scatter_update(x, at, y, r),
        ((3, 4), (3,)),
        **keras,
    )
add(
    "segment_sum segment_max segment_min",
    np.array([1, -1, 0, 1]),
    2,
    shapes=((4, 2),),
    options=keras,
)
case("one_hot", lambda m, x: m.one_hot(whole(m, x), 5, axis=1), **keras)
case("multi_hot", lambda m, x: m.multi_hot(whole(m, x), 5), **keras)

wide = {"span": (-7, 7), **keras}
add("relu relu6 leaky_relu elu selu celu softplus softsign sigmoid log_sigmoid", options=wide)
add("silu gelu glu hard_sigmoid hard_silu tanh_shrink squareplus softmax log_softmax", options=wide)
add("hard_tanh hard_shrink soft_shrink sparse_plus sparse_sigmoid", options=keras)
add("elu celu leaky_relu", 0.4, options=keras)
add("gelu", False, options=keras)
add("threshold", 0.5, -3.0, options=keras)
add("softmax log_softmax", (0, 1), options=keras)
add("softmax", 0, options=keras)
add("moments", [0], options=keras)
add("normalize layer_normalization rms_normalization", options=keras)
add("normalize", 0, 1, options=keras)
add("rms_normalization", shapes=((3, 4), (4,)), options=keras)
add("layer_normalization", 0, 0.1, shapes=((3, 4), (3,), (3,)), options=keras)
case(
    "batch_normalization",
    lambda m, x, a, b: m.batch_normalization(x, a, b * b, 0, b, a),
    ((3, 4), (3,), (3,)),
    **keras,
)
for logits in True, False:
    chances = {"span": (0.1, 0.9), **keras}
    add(
        "binary_crossentropy categorical_crossentropy",
        logits,
        shapes=((3, 4),) * 2,
        options=chances,
    )
    for labels in np.array([0, 3, 1]), np.array([[0.0], [3], [1]]):
        case(
            f"sparse_categorical_crossentropy-{logits}-{labels.shape}",
            lambda m, x, y=labels, logits=logits: m.sparse_categorical_crossentropy(y, x, logits),
            **chances,
        )
