"""16-bit WAV, which is the one kind that `tf.audio.decode_wav` reads."""

import io
import wave
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Feature, declare
from tfshard.core.media.notes import Notes

Samples = NDArray[Any]
"""Samples x channels: int16, or float32 from -1 to 1."""

FULL_SCALE = 32768


def as_pcm(samples: Samples) -> tuple[Samples, bool]:
    """As int16, and whether any sample had to be clipped."""
    if samples.dtype == np.int16 or not samples.size:
        return samples.astype(np.int16, copy=False), False
    peak = max(float(samples.max()), -float(samples.min()))
    if not np.isfinite(peak):
        raise Rejected("samples that are not numbers", "it holds NaN or infinity")
    scaled = np.rint(samples * np.float32(FULL_SCALE))
    return scaled.clip(-FULL_SCALE, FULL_SCALE - 1, out=scaled).astype(np.int16), peak > 1


def as_floats(samples: Samples) -> Samples:
    return samples * np.float32(1 / FULL_SCALE) if samples.dtype == np.int16 else samples


def wav_file(samples: Samples, rate: int) -> bytes:
    """`samples` are int16."""
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((samples.shape[1], 2, rate, len(samples), "NONE", ""))
        file.writeframes(samples.tobytes())
    return data.getvalue()


def sound_features(key: str, samples: Samples, rate: int, notes: Notes) -> dict[str, Any]:
    feature = Feature("bytes", dtype="float32", dims=samples.shape, medium="audio", sample_rate=rate)
    declare(notes.declared, f"{key}/encoded", feature)
    return {
        f"{key}/encoded": wav_file(samples, rate),
        f"{key}/sample_rate": rate,
        f"{key}/channels": samples.shape[1],
    }


def read_wav(data: bytes) -> tuple[Samples, int] | None:
    """The samples as int16, and their rate; None for anything but 16-bit WAV."""
    if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
        return None
    try:
        with wave.open(io.BytesIO(data)) as file:
            if file.getsampwidth() != 2 or not file.getframerate():
                return None
            samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
            return samples.reshape(-1, file.getnchannels()), file.getframerate()
    except (wave.Error, EOFError, ValueError, RuntimeError):
        return None
