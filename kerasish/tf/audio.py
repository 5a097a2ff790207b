"""`tf.audio`: 16-bit WAV files."""

import io
import wave
from typing import Any, NamedTuple

import numpy as np

from kerasish import ops
from kerasish.core import Tensor, convert
from kerasish.ops.text import as_text
from kerasish.tf.spelling import op


class DecodeWav(NamedTuple):
    """`(samples, channels)` values from -1 to 1, and the number of samples a second."""

    audio: Tensor
    sample_rate: Tensor


@op
def decode_wav(contents: Any, desired_channels: int = -1, desired_samples: int = -1) -> DecodeWav:
    """The sound in a file's bytes, cut or extended to the desired sizes. It runs eagerly."""
    try:
        with wave.open(io.BytesIO(as_text(contents).item())) as file:
            facts, data = file.getparams(), file.readframes(file.getnframes())
    except (wave.Error, EOFError) as error:
        raise ValueError(f"These bytes are no WAV file: {error or 'they end too soon'}.") from None
    if facts.sampwidth != 2:
        raise ValueError(f"This WAV file has {8 * facts.sampwidth}-bit samples. Convert it to 16.")
    if len(data) != facts.nframes * facts.nchannels * 2:
        raise ValueError(f"This WAV file ends before the last of its {facts.nframes} samples.")
    audio = convert(np.frombuffer(data, np.int16).reshape(-1, facts.nchannels), "float32") / 32768
    if desired_channels >= 0:
        audio = audio[:, np.minimum(np.arange(desired_channels), facts.nchannels - 1)]
    if desired_samples >= 0:
        audio = ops.pad(audio, [(0, max(desired_samples - len(audio), 0)), (0, 0)])[
            :desired_samples
        ]
    return DecodeWav(audio, convert(facts.framerate))
