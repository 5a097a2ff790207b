"""Expressions in TensorFlow's ops, which kerasish and TensorFlow itself both evaluate.

A row is `expression`, or `expression => the same in NumPy`. One that starts with `!` has a size
that depends on the data, and cannot be traced.
"""

# ruff: noqa: E501
import numpy as np
from numpy.testing import assert_allclose

rng = np.random.default_rng(0)
ARRAYS = {
    "x": rng.uniform(-2, 2, (3, 4)).astype("float32"),
    "p": rng.uniform(0.1, 0.9, (3, 4)).astype("float32"),
    "n": np.int32([[3, -7, 2, 2], [0, 5, -1, -9], [4, 4, 1, 6]]),
    "i": np.int32([2, 0, 2]),
    "cube": rng.uniform(-2, 2, (3, 4, 3)).astype("float32"),
    "square": (rng.uniform(-1, 1, (2, 3, 3)) + 3 * np.eye(3)).astype("float32"),
    "images": rng.uniform(0, 1, (2, 6, 8, 3)).astype("float32"),
    "photo": rng.integers(0, 256, (7, 9, 3), "uint8"),
    "kernel": rng.uniform(-1, 1, (3, 2, 3, 2)).astype("float32"),
    "words": np.array([[b" The caf\xc3\xa9. ", b""], [b"a,b<br />C!\n", b"12"]], object),
}

_TABLE = r"""
tf.reshape(x, [-1, tf.shape(x)[0] * 2]) => x.reshape(-1, 6)
tf.reshape(tensor=x, shape=tf.concat([tf.shape(x)[:1], [2, 2]], 0), name="a") => x.reshape(3, 2, 2)
tf.shape(x), tf.size(x), tf.rank(x) => np.int32([3, 4]), np.int32(12), np.int32(2)
tf.shape(1.0), tf.shape(x, tf.int64), tf.size(words), tf.ensure_shape(x, [None, 4])
tf.zeros(tf.shape(x)), tf.ones([tf.shape(x)[0], 2], tf.int64), tf.zeros(2), tf.zeros([2], tf.string)
x[: tf.shape(x)[0] - 1], tf.range(tf.shape(x)[0]) => x[:2], np.int32([0, 1, 2])
tf.tile(x, [tf.shape(x)[0] // 2, 2]), tf.broadcast_to(x[:1], tf.shape(x))
tf.fill([2, 3], 9), tf.fill([2], 1.5), tf.fill([2], "a"), tf.zeros_like(n), tf.ones_like(n, tf.bool)
tf.range(5), tf.range(1, 2, 0.25), tf.range(3, 0, -1), tf.range(3, dtype=tf.float32), tf.range(3.0)
tf.range(start=1, limit=8, delta=3), tf.linspace(0.0, 1.0, 5), tf.linspace(0, 10, 3)
tf.eye(2), tf.eye(2, 3, [2], tf.int32), tf.identity(x), tf.stop_gradient(x)
tf.cast(x, tf.int32), tf.cast(n, tf.bool), tf.cast([1.8], tf.int64), tf.saturate_cast(n, tf.uint8)
tf.one_hot(i, 3) => np.eye(3, dtype="float32")[i]
tf.one_hot([1, -1], depth=2, on_value=5, off_value=-1, axis=0), tf.one_hot(i, 3, dtype=tf.int32)
tf.sequence_mask(i, 3), tf.sequence_mask([1, 2], dtype=tf.float32)
tf.constant_initializer(2.0)([2]), tf.random_normal_initializer(1.0, 0.0)(shape=[2], dtype=tf.float32)
x[:, tf.newaxis], tf.expand_dims(x, -1), tf.squeeze(x[:1, None]), tf.squeeze(x[:, None, None], axis=[1])
tf.transpose(cube), tf.transpose(cube, perm=[0, 2, 1]), tf.reverse(x, [1]), tf.roll(x, 1, 1)
tf.concat([x, p], axis=1), tf.stack([x, p], -1), tf.unstack(x, axis=1), tf.stack([1, 2])
tf.split(x, 2, 1), tf.split(x, [1, -1, 1], axis=-1) => np.split(x, 2, 1), np.split(x, [1, 3], 1)
tf.repeat(x, 2, axis=1), tf.repeat([1, 2], [2, 3]), tf.meshgrid(i, [1, 2])
tf.pad(x, [[1, 0], [2, 1]]), tf.pad(x, [[0, 0], [2, 1]], "REFLECT"), tf.pad(n, [[0, 1], [0, 0]], constant_values=7)
tf.slice(x, [1, 1], [-1, 2]), tf.strided_slice(x, [0, 3], [2, 0], [1, -2]) => x[1:, 1:3], x[:2, 3:0:-2]
tf.gather(x, i), tf.gather(x, 1, axis=1), tf.gather(x, i, batch_dims=1) => x[i], x[:, 1], x[range(3), i]
tf.gather(cube, tf.stack([i, i], 1), axis=2, batch_dims=1), tf.gather(cube, i[:, None], batch_dims=-1)
tf.gather_nd(cube, [[0, 1], [2, 3]]), tf.gather_nd(cube, i[:, None], batch_dims=1)
tf.scatter_nd(i[:, None], x, [4, 4]), tf.tensor_scatter_nd_update(x, [[0, 1]], [5.0])
tf.tensor_scatter_nd_add(x, i[:, None], p), tf.tensor_scatter_nd_sub(x, i[:, None], p), tf.tensor_scatter_nd_max(x, i[:, None], p)
tf.where(x > 0, x, 0), tf.where(n > 0, 1.0, -1.0), tf.clip_by_value(x, -1, 1)
! tf.where(x > 0), tf.boolean_mask(x, i > 0) => np.argwhere(x > 0), x[i > 0]
! tf.boolean_mask(x, x > 0), tf.boolean_mask(cube, i > 0, axis=2), tf.dynamic_partition(x, i, 3)
! tf.unique(n[0]) => np.int32([3, -7, 2]), np.int32([0, 1, 2, 2])
! tf.unique_with_counts(i), tf.unique(["b", "a", "b"])
tf.sort(x), tf.sort(n, 0, "DESCENDING"), tf.argsort(x, direction="DESCENDING"), tf.math.top_k(n, 2)
tf.searchsorted([0.0, 0.5, 1.0], p[0]), tf.searchsorted([[1, 3], [0, 9]], [[3], [4]], side="right")
tf.clip_by_norm(x, 1.0), tf.clip_by_norm(x, 2.2, axes=[1]), tf.clip_by_global_norm([x, p], 1.0)
tf.tensordot(x, cube, [[0, 1], [0, 1]]), tf.tensordot(x, p, axes=0), tf.einsum("ij,kj->ik", x, p)
tf.reduce_mean(n, 1), tf.reduce_mean(n) => np.int32([0, -1, 3]), np.int32(0)
tf.reduce_sum(photo), tf.reduce_prod(n, 0), tf.reduce_mean(x, [0, 1], keepdims=True), tf.reduce_sum([x, p], 0)
tf.reduce_max(x, axis=-1), tf.reduce_min(n), tf.reduce_max(tf.zeros([0])), tf.reduce_sum(x, axis=[])
tf.reduce_all(x > -1, 0), tf.reduce_any(x > 1), tf.reduce_logsumexp(x, 1)
tf.math.reduce_std(x), tf.math.reduce_variance(x, 0), tf.math.reduce_euclidean_norm(x, 1)
tf.argmax(x), tf.argmin(x, 1) => x.argmax(0), x.argmin(1)
tf.argmax(n, axis=-1, output_type=tf.int32), tf.math.count_nonzero(n, 1), tf.math.count_nonzero(words)
tf.cumsum(n, 1, exclusive=True), tf.cumsum(x, reverse=True), tf.math.cumprod(x, -1, True, True)
tf.divide(n, 2), tf.truediv(photo, 2) => n / 2, photo / np.float32(2)
tf.add(1, 2), tf.add(x, y=p), tf.subtract(x, 1), tf.multiply(2.0, x), tf.pow(p, x), tf.add_n([x, p, p])
tf.math.floordiv(n, 2), tf.math.mod(n, 3), tf.maximum(x, 0), tf.minimum(n, 1), tf.scalar_mul(2, x)
tf.equal(n, 2), tf.not_equal(n, 2), tf.less(x, p), tf.less_equal(n, 2), tf.greater(n, 2), tf.greater_equal(n, 2)
tf.logical_and(x > 0, n > 0), tf.logical_or(x > 0, n > 0), tf.math.logical_xor(x > 0, n > 0), tf.logical_not(x > 0)
[f(x) for f in (tf.abs, tf.negative, tf.sign, tf.square, tf.floor, tf.math.ceil, tf.round, tf.math.rint)]
[f(x) for f in (tf.exp, tf.math.expm1, tf.sin, tf.cos, tf.tan, tf.atan, tf.sinh, tf.cosh, tf.tanh, tf.asinh)]
[f(p) for f in (tf.sqrt, tf.math.rsqrt, tf.math.log, tf.math.log1p, tf.asin, tf.acos, tf.atanh, tf.math.ndtri)]
[f(x) for f in (tf.math.erf, tf.math.erfc, tf.math.lgamma, tf.math.digamma, tf.sigmoid, tf.math.log_sigmoid)]
tf.math.erfinv(p), tf.acosh(p + 1), tf.atan2(x, p), tf.math.lbeta(p), tf.math.reciprocal(x)
[f(x / tf.floor(x)) for f in (tf.math.is_nan, tf.math.is_inf, tf.math.is_finite)]
[f(tf.floor(x), p) for f in (tf.math.xlogy, tf.math.xlog1py, tf.math.xdivy, tf.math.squared_difference)]
tf.math.divide_no_nan(x, tf.floor(x)), tf.math.reciprocal_no_nan(tf.floor(x)), tf.math.multiply_no_nan(1 / tf.floor(x), tf.floor(x))
tf.math.polyval([1.0, 2.0, 3.0], x), tf.math.zero_fraction(n), tf.math.invert_permutation([2, 0, 1])
tf.math.is_non_decreasing(i), tf.math.is_strictly_increasing([1, 2]), tf.math.in_top_k(i, x, 2)
tf.math.l2_normalize(x), tf.math.l2_normalize(x, axis=1), tf.nn.softmax(x), tf.nn.log_softmax(x, axis=0)
[getattr(tf.math, "unsorted_segment_" + kind)(x, i, 3) for kind in ("sum", "mean", "max", "min")]
! [getattr(tf.math, "segment_" + kind)(x, tf.sort(i)) for kind in ("sum", "mean", "max", "min")]
! tf.math.bincount(i), tf.math.bincount(abs(n), p, minlength=12), tf.math.confusion_matrix(i, [1, 0, 2])
tf.bitwise.bitwise_and(n, 6), tf.bitwise.left_shift(n, 1), tf.bitwise.invert(n) => n & 6, n << 1, ~n
[f(x) for f in (tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.selu, tf.nn.gelu, tf.nn.silu, tf.nn.crelu)]
tf.nn.leaky_relu(x), tf.nn.leaky_relu(x, alpha=0.1), tf.nn.gelu(x, True), tf.nn.softplus(x), tf.nn.softsign(x)
tf.nn.sigmoid_cross_entropy_with_logits(labels=p, logits=x) => np.log1p(np.exp(x)) - x * p
tf.nn.softmax_cross_entropy_with_logits(p, x), tf.nn.sparse_softmax_cross_entropy_with_logits(i, x)
tf.nn.weighted_cross_entropy_with_logits(p, x, 2.0), tf.nn.l2_loss(x), tf.nn.compute_average_loss(p[:, 0])
tf.nn.moments(x, [0]), tf.nn.moments(x, axes=1, keepdims=True), tf.nn.batch_normalization(x, 1.0, p, p[0], None, 0.1)
tf.nn.embedding_lookup(x, i), tf.nn.embedding_lookup(x, i, max_norm=1.0), tf.nn.bias_add(x, p[0]), tf.nn.dropout(x, 0.0)
tf.nn.conv2d(images, kernel, 1, "SAME"), tf.nn.conv2d(images, kernel, strides=[1, 2, 1, 1], padding="VALID")
tf.nn.conv2d(images, kernel, [2, 2], [[0, 0], [1, 2], [0, 1], [0, 0]]), tf.nn.atrous_conv2d(images, kernel, 2, "SAME")
tf.nn.conv1d(cube, kernel[0], 2, "SAME"), tf.nn.convolution(images, kernel), tf.nn.conv3d(images[None], kernel[None], [1] * 5, "SAME")
tf.nn.depthwise_conv2d(images, kernel, [1, 2, 2, 1], "SAME"), tf.nn.separable_conv2d(images, kernel, tf.ones([1, 1, 6, 2]), [1] * 4, "VALID")
tf.nn.conv2d_transpose(images[..., :2], kernel, [2, 11, 16, 3], 2), tf.nn.conv2d_transpose(images[..., :2], kernel, [2, 14, 16, 3], 2, "VALID")
tf.nn.max_pool(images, 2, 2, "VALID"), tf.nn.avg_pool2d(images, [1, 3, 3, 1], [1, 2, 2, 1], "SAME"), tf.nn.max_pool1d(cube, 3, 1, "SAME")
tf.nn.lrn(images, 1, alpha=0.3), tf.nn.space_to_depth(images, 2), tf.nn.depth_to_space(tf.tile(images, [1, 1, 1, 4]), 2)
tf.matmul(x, p, transpose_b=True), tf.linalg.matvec(x, p[0]) => x @ p.T, x @ p[0]
tf.matmul(n, n, transpose_a=True), tf.matmul(square, x), tf.matmul([[1.0]], [[2.0]]), tf.linalg.matrix_transpose(cube)
tf.norm(x), tf.norm(x, 1), tf.norm(x, axis=1, keepdims=True), tf.norm(cube, np.inf, 0), tf.norm(cube, 2, (1, 2)), tf.linalg.normalize(x, axis=1)
tf.linalg.band_part(x, -1, 0), tf.linalg.band_part(x, 0, 1) => np.tril(x), np.triu(np.tril(x, 1))
tf.linalg.diag(x), tf.linalg.diag(i, k=-1, padding_value=9), tf.linalg.diag_part(cube), tf.linalg.trace(square), tf.linalg.set_diag(cube, square[0])
tf.linalg.inv(square), tf.linalg.det(square) => np.linalg.inv(square), np.linalg.det(square)
tf.linalg.slogdet(-square), tf.linalg.solve(square[0], x, adjoint=True), tf.linalg.triangular_solve(square[0], x, adjoint=True)
[f(tf.matmul(x, x, transpose_b=True)) for f in (tf.linalg.cholesky, tf.linalg.logdet, tf.linalg.eigvalsh)]
tf.linalg.cholesky_solve(square[0], x), tf.linalg.pinv(x), tf.linalg.matrix_rank(x), tf.linalg.cross(cube, cube**2)
tf.linalg.lstsq(tf.transpose(x), tf.transpose(p)), tf.linalg.lstsq(x, p, 0.5), tf.linalg.svd(x, compute_uv=False)
[abs(part) for part in (*tf.linalg.svd(x), *tf.linalg.qr(cube), *tf.linalg.eigh(square))]
[tf.image.resize(images, size, way) for size in ([4, 3], [7, 13]) for way in ("bilinear", "nearest", "area", "lanczos3", "gaussian", "mitchellcubic")]
[tf.image.resize(images, [3, 11], way, antialias=True) for way in ("bilinear", "bicubic", "lanczos5")]
tf.image.resize(images, [12, 4], "bicubic"), tf.image.resize(photo, (3, 3), tf.image.ResizeMethod.NEAREST_NEIGHBOR)
tf.image.resize(images, [3, 4]) => images.reshape(2, 3, 2, 4, 2, 3).mean((2, 4))
tf.image.resize(photo, (5, 5), preserve_aspect_ratio=True), tf.image.resize_with_pad(images, 9, 4), tf.image.resize_with_pad(images, 5, 12)
tf.image.crop_to_bounding_box(images, 1, 2, 3, 4), tf.image.flip_left_right(photo) => images[:, 1:4, 2:6], photo[:, ::-1]
tf.image.pad_to_bounding_box(photo, 1, 0, 9, 10), tf.image.central_crop(images, 0.5), tf.image.resize_with_crop_or_pad(photo, 4, 12)
tf.image.flip_up_down(images), tf.image.transpose(photo), tf.image.rot90(images, 3), tf.image.grayscale_to_rgb(photo[..., :1])
tf.image.convert_image_dtype(photo, tf.float32) => photo / np.float32(255)
tf.image.convert_image_dtype(images, tf.uint8), tf.image.convert_image_dtype(photo, tf.int16), tf.image.convert_image_dtype(photo, tf.int8)
tf.image.rgb_to_grayscale(images), tf.image.rgb_to_grayscale(photo), tf.image.rgb_to_hsv(images), tf.image.hsv_to_rgb(p[:, :3])
tf.image.adjust_brightness(photo, 0.2), tf.image.adjust_contrast(images, 2.0), tf.image.adjust_gamma(images, 0.5)
tf.image.adjust_hue(images, -0.3), tf.image.adjust_saturation(images, 1.5), tf.image.per_image_standardization(photo)
tf.image.extract_patches(images, [1, 2, 3, 1], [1, 2, 2, 1], [1, 1, 1, 1], "SAME"), tf.image.sobel_edges(images)
tf.round(tf.image.yiq_to_rgb(tf.image.rgb_to_yiq(tf.cast(photo, tf.float32)))) => photo.astype("float32")
tf.image.rgb_to_yiq(images), tf.math.erfcinv(p), tf.math.unsorted_segment_sqrt_n(x, i, 3)
tf.nn.weighted_moments(x, [0], p), tf.nn.weighted_moments(x, [1], p[:1], True), tf.nn.log_poisson_loss(p * 4, x), tf.nn.log_poisson_loss(p * 4, x, True)
tf.histogram_fixed_width(x, [-1.0, 1.0], 4) => np.histogram(x.clip(-1, 1), 4, (-1, 1))[0].astype("int32")
tf.image.rgb_to_yuv(images), tf.image.yuv_to_rgb(images), tf.nn.pool(images, [2, 3], "AVG"), tf.nn.scale_regularization_loss(x)
[tf.image.crop_and_resize(images, p * 1.3, i // 2, size, way, 5.0) for size, way in (([3, 4], "bilinear"), ([1, 2], "nearest"))]
! tf.image.non_max_suppression([[0, 0, 1, 1], [0, 0.1, 1, 1], [0, 3, 1, 2.0]], [0.5, 0.9, 0.1], 5) => np.int32([1, 2])
! tf.image.non_max_suppression(p, x[:, 0], 2, 0.01, -1.0), tf.image.non_max_suppression(p, x[:, 0], 2, score_threshold=9.0)
tf.image.image_gradients(images), tf.image.total_variation(images), tf.image.psnr(images, images**2, 1.0), tf.image.psnr(photo, photo // 2, 255)
tf.image.ssim(images, images**2, 1.0, filter_size=3), tf.image.random_crop(photo, [7, 9, 3]), tf.image.random_contrast(images * 0, 0.5, 1.0)
! tf.io.decode_png(tf.io.encode_png(photo)) => photo
! tf.io.decode_image(tf.io.encode_png(photo), 4, tf.float32), tf.image.decode_png(tf.image.encode_png(photo[..., :1]), 3), tf.io.is_jpeg(tf.io.encode_jpeg(photo))
! tf.io.decode_jpeg(tf.io.encode_jpeg(photo), dct_method="INTEGER_ACCURATE"), tf.io.decode_png(tf.io.encode_png(photo), dtype=tf.uint16)
words[1, 0], tf.gather(words, 1), tf.reshape(words, [-1]) => words[1, 0], words[1], words.ravel()
words == "12", tf.concat([words, words], 1), words + "!", tf.where(words == "", "?", words), tf.pad(words, [[0, 1], [0, 0]], constant_values="")
tf.strings.length(words), tf.strings.length(words[0, 0], unit="UTF8_CHAR") => np.int32([[12, 0], [12, 2]]), np.int32(11)
tf.strings.lower(words), tf.strings.upper(words), tf.strings.upper(words, "utf-8"), tf.strings.strip(words)
tf.strings.regex_replace(words[1, 0], "<br />|[[:punct:]]", " ") => b"a b C \n"
tf.strings.regex_replace(words, r"(\w)(\W)", r"\2\0"), tf.strings.regex_replace(words, "a*", "-"), tf.strings.regex_replace(words, "[!.]$", "")
tf.strings.regex_replace(words, "[^a-z[]", "", replace_global=False), tf.strings.regex_full_match(words, r"\d+|.*caf.\. ")
tf.strings.join([words, "x"], separator="-"), tf.strings.join(["a", "b"]), tf.strings.substr(words[1], -2, 1)
tf.strings.reduce_join(words), tf.strings.reduce_join(words, 0, True, " "), tf.strings.ngrams(["a", "b", "c"], [1, 2])
tf.strings.to_number([" 1.5", "-2e1"]), tf.strings.to_number("12", tf.int32) => np.float32([1.5, -20]), np.int32(12)
tf.strings.as_string(n), tf.as_string(x), tf.as_string(x > 0), tf.as_string(x, 2, width=6, fill="0"), tf.as_string(x, scientific=True)
tf.strings.format("{} and {}", (i[0], n)), tf.strings.format("0{}", tf.constant(1.5)), tf.strings.format("{}", tf.range(9)), tf.strings.format("{}", words[1, 1])
! tf.strings.split(words[0, 0]) => np.array([b"The", "café.".encode()], object)
! tf.strings.split(words[1, 0], ","), tf.strings.split(""), tf.strings.split("a b c", maxsplit=1), tf.strings.bytes_split(words[0, 0])
! tf.strings.unicode_split(words[0, 0], "UTF-8"), tf.strings.unicode_decode(words[0, 0], "UTF-8"), tf.strings.unicode_encode([104, 233], "UTF-8")
! tf.io.decode_raw(words[:, 0], tf.int16), tf.io.encode_base64(words), tf.io.decode_base64(tf.io.encode_base64(words, pad=True))
! tf.io.decode_csv(['1,,"a,b"', "2,0.5,"], [[0], [7.0], ["none"]]), tf.io.decode_csv(words[1, 1], [tf.constant([], tf.int64)])
[f(x * 9) for f in (tf.math.bessel_i0, tf.math.bessel_i0e, tf.math.bessel_i1, tf.math.bessel_i1e)]
[getattr(tf.math.special, "bessel_k" + kind)(p * 5) for kind in ("0", "0e", "1", "1e")]
tf.math.igamma(p * 3, p[::-1]), tf.math.igammac(p * 3, abs(x) * 2), tf.math.betainc(p * 9, abs(x), p[::-1]), tf.math.nextafter(x, p)
tf.math.zeta(p + 1, abs(x)), tf.math.zeta([2.0, 3, 1, 0.5, 2, 3], [-1.5, -2.25, 1, 1, -1, -1]), tf.math.polygamma(tf.floor(p * 4), abs(x))
tf.math.cumulative_logsumexp(x * 99, 1), tf.math.cumulative_logsumexp(x, 0, reverse=True), tf.math.unsorted_segment_prod(x, i, 4)
! tf.math.segment_prod(x, tf.sort(i)), tf.exp(tf.math.cumulative_logsumexp(x, exclusive=True))
tf.math.approx_max_k(x, 2), tf.realdiv(x, p)
[f(z) for z in (x, tf.complex(x, p)) for f in (tf.math.real, tf.math.imag, tf.math.angle, tf.math.conj, tf.abs)]
[(tf.linalg.adjoint(z), tf.transpose(z, conjugate=True), tf.matmul(z, z, adjoint_a=True)) for z in [tf.complex(x, 1.0) * tf.cast(p, tf.complex64)]]
tf.linalg.expm(square), tf.linalg.sqrtm(square), tf.sort(tf.abs(tf.linalg.eigvals(square))), tf.linalg.lu(x[:, :3]), tf.linalg.lu(square[:, ::-1])
tf.linalg.logm(tf.cast(square, tf.complex64)), tf.sort(tf.abs(tf.linalg.eig(square)[1])), tf.linalg.expm(tf.complex(square, square))
[(tf.linalg.lu_reconstruct(*lu), tf.linalg.lu_matrix_inverse(*lu), tf.linalg.lu_solve(*lu, square[::-1])) for lu in [tf.linalg.lu(square[:, ::-1])]]
tf.linalg.tridiagonal_solve(x, cube[0]), tf.linalg.tridiagonal_solve(square, x[:2, :3], "matrix"), tf.linalg.tridiagonal_solve([p[0, 1:], x[0], p[1, 1:]], x, "sequence", True)
tf.linalg.tridiagonal_matmul(x, cube[0]), tf.linalg.tridiagonal_matmul(square, square, "matrix"), tf.linalg.eigh_tridiagonal(x[0], p[0, 1:], select="i", select_range=(1, 2))
tf.linalg.banded_triangular_solve(p[:2], cube[0]), tf.linalg.banded_triangular_solve(p[:2], cube[0], False, True)
tf.nn.dilation2d(images, kernel[..., 0], [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]), tf.nn.erosion2d(images, kernel[..., 0], [1] * 4, "SAME", "NHWC", [1] * 4)
tf.nn.max_pool_with_argmax(images, 3, 2, "SAME"), tf.nn.max_pool_with_argmax(tf.round(images), 2, 2, "VALID", include_batch_in_index=True)
tf.nn.fractional_max_pool(images, [1, 2, 2, 1], False, True), tf.nn.fractional_avg_pool(images, [1, 2, 2, 1], False, True), tf.nn.fractional_avg_pool(images, [1, 3, 2, 1])
tf.space_to_batch(images, [2, 3], [[0, 0], [1, 0]]), tf.batch_to_space(images, [2], [[1, 2]]), tf.batch_to_space(tf.tile(images, [2, 1, 1, 1]), 2, [[0, 1], [0, 0]])
[tf.nn.with_space_to_batch(images, [2, 3], way, lambda x, _, way: tf.nn.conv2d(x, kernel, 1, way), [3, 2]) for way in ("SAME", "VALID")]
tf.nn.atrous_conv2d_transpose(images[..., :2], kernel, [2, 6, 8, 3], 2, "SAME"), tf.nn.batch_norm_with_global_normalization(images, x[:, 0], p[:, 0], x[:, 1], p[:, 1], 0.1, True)
[(tf.nn.depthwise_conv2d_backprop_input([2, 6, 8, 3], kernel, g, [1] * 4, "SAME"), tf.nn.depthwise_conv2d_backprop_filter(images, [3, 2, 3, 2], g, [1] * 4, "SAME")) for g in [tf.tile(images, [1, 1, 1, 2])]]
tf.nn.normalize_moments(*tf.nn.sufficient_statistics(x, [0], 1.0)) => x.mean(0), x.var(0)
tf.nn.isotonic_regression([3.0, 1, 2]) => np.float32([3, 1.5, 1.5]), np.int32([0, 1, 1])
tf.nn.isotonic_regression(x, False, 0), tf.nn.isotonic_regression(n), tf.nn.ctc_unique_labels(n)
tf.nn.ctc_loss([[1, 2], [1, 1], [2, 0]], cube, [2, 2, 1], [4, 3, 2], False), tf.nn.ctc_loss([[0], [1], [1], [0]], cube, [1] * 4, [3, 3, 2, 1], blank_index=-1)
! tf.nn.collapse_repeated(n, [4, 2, 3]), tf.nn.compute_accidental_hits([[1, 2], [3, 1]], [1, 3, 7], 2), tf.nn.all_candidate_sampler([[1], [2]], 1, 4, True)
[loss(x, p[:, 0], tf.cast(i[:, None], tf.int64), p, 2, 3, 1, ([2, 1], p[:, :1], p[0, :2])) for loss in (tf.nn.sampled_softmax_loss, tf.nn.nce_loss)]
tf.nn.sampled_softmax_loss(cube[0], p[0], tf.abs(n[:, 2:]) % 4, x[:, :3], 2, 4, 2, ([2, 3], p[:, :2], p[0, :2]), False)
[f([[1], [4]], 1, 5, False, 9)[1] for f in (tf.random.uniform_candidate_sampler, tf.random.log_uniform_candidate_sampler)]
tf.random.fixed_unigram_candidate_sampler([[1, 2]], 2, 5, False, 4, distortion=0.75, num_reserved_ids=1, unigrams=[3, 1, 2])[1]
tf.image.ssim_multiscale(images[:, :5], images[:, :5] ** 2, 1.0, [0.4, 0.6], 3), tf.image.draw_bounding_boxes(images, [[[0.1, 0.2, 0.7, 0.9], [-0.5, 0.5, 0.5, 1.5]], [[0, 0, 1, 1], [0.5, 0.5, 0.1, 0.1]]], p[:2])
[tf.image.extract_glimpse(images, [2, 3], [[0.5, 0.7], [-0.9, 0.1]], a, b, "zero") for a in (True, False) for b in (True, False)]
tf.image.adjust_jpeg_quality(photo, 30, "INTEGER_ACCURATE"), tf.image.sample_distorted_bounding_box([7, 9, 3], [[[0.0, 0, 1, 1]]], min_object_covered=1.0, area_range=[0.1, 0.2])
! tf.image.non_max_suppression_with_scores(p, x[:, 0] + 2, 3, 0.5, 0.0, 0.5), tf.image.non_max_suppression_overlaps(p[:, :3], x[:, 0], 3, 0.3)
! tf.image.non_max_suppression_padded(p, x[:, 0] + 2, 2), tf.image.non_max_suppression_padded(tf.constant([[[0, 0, 1, 1], [0, 0.1, 1, 1], [0, 3, 1, 4.0]]]), p[None, :, 0], 3, pad_to_max_output_size=True)
! tf.image.combined_non_max_suppression(tf.reshape(images, [2, 12, 3, 4]), tf.reshape(images, [2, -1, 3])[:, :12], 3, 11, 0.1), tf.image.combined_non_max_suppression(p[None, :, None] * 2, x[None], 1, 9, pad_per_class=True)
! [(tf.io.extract_jpeg_shape(file), tf.io.decode_and_crop_jpeg(file, [0, 0, 7, 9], dct_method="INTEGER_ACCURATE")) for file in [tf.io.encode_jpeg(photo)]]
tf.io.decode_compressed([b"x\x9cKL\x02\x00\x01&\x00\xc4"], "ZLIB") => np.array([b"ab"], object)
tf.strings.to_hash_bucket(words, 999), tf.strings.to_hash_bucket_fast(words, 999), tf.strings.to_hash_bucket_strong(words, 999, [1, 2])
tf.strings.unicode_transcode(words, "UTF-8", "UTF-16-BE", replace_control_characters=True), tf.strings.unicode_transcode(b"\xe9", "ISO-8859-1", "UTF-8")
! tf.strings.unicode_decode_with_offsets(b"a\xff\xe2\x82\xc3\xa9", "UTF-8") => np.int32([97, 65533, 65533, 233]), np.int64([0, 1, 2, 4])
! tf.strings.unicode_split_with_offsets(b"a\xff\xc3\xa9\xe2\x82", "UTF-8", "ignore"), tf.strings.unicode_decode(b"\xff\n", "UTF-8", "replace", 63, True)
! tf.strings.unsorted_segment_join(words + "!", [2, 2], 3, "-"), tf.tuple([x, p])
tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([2, 4, 2], [0.5, 1.5, 0.5]), -1)[n[:, 1:3]] => np.float32([[-1, 0.5], [-1, -1], [1.5, -1]])
[(table.lookup(words), table.size()) for table in [tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(["12", "b"], [0, 1], value_dtype=tf.int64), 50)]]
tf.signal.rfft(x), tf.signal.fft2d(tf.complex(x, p)) => np.fft.rfft(x), np.fft.fft2(x + 1j * p)
[getattr(tf.signal, kind)(tf.complex(cube, 1.0)) for kind in ("fft", "ifft", "ifft2d", "fft3d", "ifft3d", "irfft", "fftshift", "ifftshift")]
tf.signal.rfft2d(x, [4, 6]), tf.signal.rfft3d(cube), tf.signal.irfft2d(tf.signal.rfft2d(x)), tf.signal.irfft3d(tf.signal.rfft3d(cube), [3, 4, 3])
[f(size) for f in (tf.signal.hann_window, tf.signal.hamming_window, tf.signal.kaiser_window) for size in (1, 4, 5)], tf.signal.hann_window(4, False)
tf.signal.frame(n, 2, 1, axis=0), tf.signal.frame(x, 3, 2, True, 9), tf.signal.frame(x, 5, 1), tf.signal.overlap_and_add(cube, 2)
[(z, tf.signal.inverse_stft(z, 6, 2, window_fn=tf.signal.inverse_stft_window_fn(2))) for z in [tf.signal.stft(tf.reshape(x, [-1]), 6, 2, pad_end=True)]]
tf.signal.linear_to_mel_weight_matrix(4, 9), tf.signal.mfccs_from_log_mel_spectrograms(x), tf.signal.dct(x, n=3)
[f(x, kind, norm=norm) for f in (tf.signal.dct, tf.signal.idct) for kind in (2, 3) for norm in (None, "ortho")]
tf.reverse_sequence(n, [2, 0, 4], 1)[0] => np.int32([-7, 3, 2, 2])
tf.reverse_sequence(cube, [3, 1, 2], seq_axis=0, batch_axis=2), tf.math.digamma([0.0, -1.0, 1.0])
tf.linalg.tensor_diag_part(tf.linalg.tensor_diag(x)), tf.linalg.tensor_diag(n)[1, 1, 1] => x, np.int32([0, 5, 0, 0])
tf.linalg.diag(i, k=-1, num_cols=4, padding_value=9)[1:], tf.linalg.set_diag(n, i[:2], k=2)[:2, 2:] => np.int32([[2, 9, 9, 9], [9, 0, 9, 9], [9, 9, 2, 9]]), np.int32([[2, 2], [-1, 0]])
tf.foldl(tf.add, x[:0], p[0]), tf.foldr(tf.subtract, x), tf.foldl(tf.add, x[0, :0], 1.0) => p[0], x[2] - x[1] - x[0], np.float32(1)
! tf.foldl(lambda a, b: tf.concat([a, b], 0), x, x[0, :0]) => x.ravel()
tf.nn.compute_average_loss(x[:, :3], p[:, 0]) => (x[:, :3] * p[:, :1]).sum() / 3
tf.nn.silu(x, 0.0), tf.reduce_logsumexp(x, tf.constant([0])), tf.math.count_nonzero(n, tf.constant([0])) => x / 2, np.log(np.exp(x).sum(0)), (n != 0).sum(0)
tf.nn.embedding_lookup([x], i), tf.nn.max_pool2d(images - 5, 2, 2, [[0, 0], [1, 1], [1, 0], [0, 0]])[:, 0, 0] => x[i], images[:, 0, 0] - 5
tf.math.squared_difference(tf.complex(x, p), tf.complex(x, 2 * p)) => np.complex64(p * p)
tf.math.is_non_decreasing(np.uint8([3, 1])), tf.math.is_strictly_increasing(np.uint8([3, 1])) => np.False_, np.False_
tf.math.unsorted_segment_mean(n[:, 0], [0, 0, 1], 3), tf.nn.moments(x, None) => np.float64([1.5, 4, 0]), (x.mean(), x.var())
tf.range(1, 1.3, 0.1), tf.linspace(0.0, 1.0, 2, "a"), tf.linalg.diag_part(x, "a", 1) => np.float32([1, 1.1, 1.2]), np.float32([0, 1]), x.diagonal(1)
tf.image.adjust_hue(images - 2, 1 / 3), tf.random.categorical([[0.0, 99]], 2, None) => np.roll(images - 2, 1, -1), np.int64([[1, 1]])
tf.image.psnr(photo, tf.cast(photo, tf.float32) / 255 + 0.1, 255), tf.strings.reduce_join(words[:, :0], separator="-") => np.float32(20), b""
tf.compat.v1.shape(x, "a"), tf.compat.v1.gather(x, i, None, "a", 1), tf.compat.v1.nn.moments(x, [0], None, "a")[0] => np.int32([3, 4]), x[:, i], x.mean(0)
tf.compat.v1.math.in_top_k(x, i, 1), tf.compat.v1.diag(n)[1, 1, 1], tf.compat.v1.transpose(tf.complex(x, p), None, "a") => x.argmax(1) == i, np.int32([0, 5, 0, 0]), (x + 1j * p).T
tf.compat.v1.nn.pool(images, [1, 1], "AVG", "SAME", None, [1, 1]), tf.compat.v1.nn.embedding_lookup(x, i, "div") => images, x[i]
tf.compat.v1.nn.convolution(images, kernel, "SAME", [2, 1]), tf.compat.v1.nn.depthwise_conv2d(images, kernel, [1] * 4, "SAME", [2, 2])
tf.compat.v1.nn.dilation2d(images, kernel[..., 0], [1, 2, 1, 1], [1, 1, 2, 1], "SAME"), tf.compat.v1.space_to_batch(images, [[0, 2], [1, 1]], 2)
tf.compat.v1.image.resize_bilinear(images, [3, 4]), tf.compat.v1.image.resize_nearest_neighbor(images, [2, 2], True) => images[:, ::2, ::2], images[:, ::5, ::7]
tf.compat.v1.image.resize_bilinear(images, [4, 5], half_pixel_centers=True)
tf.strings.ngrams(["a", "b"], [1, 2], pad_values=("<", ">")) => np.array([b"a", b"b", b"< a", b"a b", b"b >"], object)
"""
ROWS = _TABLE.strip().splitlines()


def evaluate(row, tf, tensors=None):
    """The value of a row's expression, in which `tensors` stand in for the arrays so named."""
    names = {name: tf.identity(array) for name, array in ARRAYS.items()}
    names.update(tensors or {}, tf=tf, np=np)
    return eval(row.lstrip("! ").partition(" => ")[0], names)


def arrays_in(value):
    if isinstance(value, (list, tuple)):
        return [array for item in value for array in arrays_in(item)]
    value = value.numpy() if hasattr(value, "numpy") else value
    return [np.asarray(value, object if isinstance(value, bytes) else None)]


def assert_same(found, expected):
    """Checks the dtypes, shapes and values of two nests of tensors or arrays."""
    for number, (ours, theirs) in enumerate(
        zip(arrays_in(found), arrays_in(expected), strict=True)
    ):
        assert (number, ours.dtype, ours.shape) == (number, theirs.dtype, theirs.shape)
        if ours.dtype.kind in "fc":
            assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5, err_msg=f"Result {number}")
        else:
            assert (number, ours.tolist()) == (number, theirs.tolist())
