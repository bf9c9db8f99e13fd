import io
import wave

import numpy as np

import tfshard


class Wav(tfshard.Decoder):
    """Reads 16-bit sound as samples x channels."""

    files = ("*.wav",)
    version = "1"

    def recognises(self, head: bytes) -> bool:
        return head.startswith(b"RIFF") and head[8:12] == b"WAVE"

    def decode(self, data: bytes) -> dict:
        with wave.open(io.BytesIO(data)) as sound:
            if sound.getsampwidth() != 2:
                raise tfshard.Rejected("not 16 bits", f"it has {8 * sound.getsampwidth()}")
            samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
            return {"sound": samples.reshape(-1, sound.getnchannels()), "rate": sound.getframerate()}
