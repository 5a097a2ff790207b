"""Rows of the table in test_against_keras.py: layers that work on sequences, images and volumes."""

import numpy as np

LINE, IMAGE, VOLUME = [(2, 7, 4)], [(2, 7, 6, 4)], [(2, 4, 5, 4, 2)]
FIRST, SAME = {"data_format": "channels_first"}, {"padding": "same"}
L1 = {"module": "keras.regularizers", "class_name": "L1", "config": {"l1": 0.5}}


def window(size, strides=1, **others):
    return {"filters": 2, "kernel_size": size, "strides": strides, **others}


ROWS = [
    ("Conv1D", window(3, padding="causal", dilation_rate=2), LINE),
    ("Conv1D", window(2, 3, padding="causal", **FIRST), LINE),
    ("Conv2D", window(3, activation="relu", kernel_regularizer=L1, bias_regularizer=L1), IMAGE),
    ("Conv2D", window((3, 4), (2, 3), groups=2, activity_regularizer=L1, **SAME), IMAGE),
    ("Conv2D", window((2, 3), dilation_rate=(3, 2), use_bias=False, **SAME, **FIRST), IMAGE),
    ("Conv2D", window(1, 2, **SAME), IMAGE),
    ("Conv3D", window((2, 3, 1), (1, 2, 2), **SAME), VOLUME),
    ("Conv1DTranspose", window(2, 3), LINE),
    ("Conv1DTranspose", window(2, dilation_rate=3, **SAME, **FIRST), LINE),
    ("Conv2DTranspose", window((3, 4), 2, **SAME), IMAGE),
    ("Conv2DTranspose", window((4, 3), (3, 2), output_padding=(2, 0), **SAME), IMAGE),
    ("Conv2DTranspose", window(3, 2, output_padding=1, **FIRST), IMAGE),
    ("Conv3DTranspose", window((2, 1, 3), (1, 2, 2), output_padding=(0, 1, 0)), VOLUME),
    ("DepthwiseConv1D", {"kernel_size": 3, "strides": 2, "depthwise_regularizer": L1}, LINE),
    ("DepthwiseConv2D", {"kernel_size": 3, "depth_multiplier": 2, **SAME}, IMAGE),
    ("DepthwiseConv2D", {"kernel_size": 2, "dilation_rate": 2, **FIRST}, IMAGE),
    ("SeparableConv1D", window(2, dilation_rate=2, **FIRST), LINE),
    ("SeparableConv2D", window(3, 2, depth_multiplier=3, pointwise_regularizer=L1, **SAME), IMAGE),
    ("MaxPooling1D", {"pool_size": 2, "strides": 3, **FIRST}, LINE),
    ("MaxPooling2D", {}, IMAGE),
    ("MaxPooling2D", {"pool_size": 3, "strides": (2, 1), **SAME}, IMAGE),
    ("MaxPooling3D", {"pool_size": (1, 2, 3), **SAME}, VOLUME),
    ("AveragePooling1D", {"pool_size": 3, "strides": 1}, LINE),
    ("AveragePooling2D", {"pool_size": 2}, IMAGE),
    ("AveragePooling2D", {"pool_size": (4, 3), "strides": 2, **SAME, **FIRST}, IMAGE),
    ("AveragePooling3D", {"pool_size": 2, **SAME}, VOLUME),
    ("AdaptiveMaxPooling1D", {"output_size": 3}, LINE),
    ("AdaptiveMaxPooling2D", {"output_size": (3, 2), **FIRST}, IMAGE),
    ("AdaptiveAveragePooling2D", {"output_size": (5, 8)}, IMAGE),
    ("AdaptiveAveragePooling3D", {"output_size": (2, 1, 4)}, VOLUME),
    ("GlobalAveragePooling1D", {}, LINE, {"mask": np.arange(7)[None] % 3 > 0}),
    ("GlobalAveragePooling1D", {"keepdims": True, **FIRST}, LINE, {"mask": np.eye(1, 4) == 0}),
    ("GlobalAveragePooling2D", {}, IMAGE),
    ("GlobalMaxPooling2D", {"keepdims": True, **FIRST}, IMAGE),
    ("GlobalMaxPooling3D", {}, VOLUME),
    ("ZeroPadding1D", {"padding": (2, 0), **FIRST}, LINE),
    ("ZeroPadding2D", {"padding": (1, 2)}, IMAGE),
    ("ZeroPadding3D", {"padding": ((0, 1), (2, 0), (0, 0))}, VOLUME),
    ("Cropping1D", {"cropping": (0, 2)}, LINE),
    ("Cropping2D", {"cropping": ((1, 0), (1, 2)), **FIRST}, IMAGE),
    ("Cropping3D", {}, VOLUME),
    ("UpSampling1D", {"size": 3}, LINE),
    ("UpSampling2D", {"size": (2, 3), **FIRST}, IMAGE),
    ("UpSampling2D", {"interpolation": "bilinear"}, IMAGE),
    ("UpSampling2D", {"size": (3, 1), "interpolation": "bicubic", **FIRST}, IMAGE),
    ("UpSampling2D", {"size": (1, 3), "interpolation": "lanczos3"}, IMAGE),
    ("UpSampling2D", {"size": (2, 1), "interpolation": "lanczos5"}, IMAGE),
    ("UpSampling3D", {"size": (1, 2, 3)}, VOLUME),
    ("GroupNormalization", {"groups": 2}, IMAGE),
    ("GroupNormalization", {"groups": -1, "axis": 1, "center": False}, IMAGE),
    ("GroupNormalization", {"groups": 3, "axis": 2, "scale": False}, IMAGE),
    ("UnitNormalization", {"axis": [1, 2]}, LINE),
    ("RMSNormalization", {}, LINE),
    ("RMSNormalization", {"axis": [1, 2], "epsilon": 0.5}, LINE),
    ("SpatialDropout1D", {"rate": 0.5, "seed": 1}, LINE),
    ("SpatialDropout2D", {"rate": 0.5, **FIRST}, IMAGE),
    ("GaussianDropout", {"rate": 0.5}, LINE),
    ("GaussianNoise", {"stddev": 0.5}, LINE),
    ("AlphaDropout", {"rate": 0.5, "noise_shape": (None, 1, 4)}, LINE),
]
