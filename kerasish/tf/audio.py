"""`tf.audio`: 16-bit WAV files."""

import io
from typing import Any, NamedTuple

import numpy as np

from kerasish import ops
from kerasish.core import Tensor, convert
from kerasish.data.codecs import read_wav
from kerasish.ops.text import as_text
from kerasish.tf.spelling import op


class DecodeWav(NamedTuple):
    """`(samples, channels)` values from -1 to 1, and the number of samples a second."""

    audio: Tensor
    sample_rate: Tensor


@op
def decode_wav(contents: Any, desired_channels: int = -1, desired_samples: int = -1) -> DecodeWav:
    """The sound in a file's bytes, cut or extended to the desired sizes. It runs eagerly."""
    samples, rate = read_wav(io.BytesIO(as_text(contents).item()), "The content")
    audio = Tensor(samples)
    if desired_channels >= 0:
        audio = audio[:, np.minimum(np.arange(desired_channels), samples.shape[1] - 1)]
    if desired_samples >= 0:
        audio = ops.pad(audio, [(0, max(desired_samples - len(audio), 0)), (0, 0)])[
            :desired_samples
        ]
    return DecodeWav(audio, convert(rate))
