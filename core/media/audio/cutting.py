"""From a stream of sound to the pieces that become records. No more than one piece is ever held."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.base.extras import imported
from tfshard.core.media.audio.decoding import Sound
from tfshard.core.media.audio.wav import Samples, as_floats, as_pcm
from tfshard.core.media.notes import Notes
from tfshard.core.media.options import AudioOptions

CLIPPED = "sound with samples beyond full scale clipped"
PADDED = "sound padded with silence"
TRIMMED = "sound cut off at --duration"


class Piece(NamedTuple):
    """`samples` are int16. It starts at the sample `offset` of its file, and those after `length` are padding."""

    samples: Samples
    offset: int
    length: int


def pieces_of(sound: Sound, options: AudioOptions, notes: Notes) -> Iterator[Piece]:
    rate = options.sample_rate or sound.rate
    most = options.max_samples // (1 if options.mono else sound.channels)
    length = max(round(options.duration * rate), 1) if options.duration else None
    if (length or sound.length * rate // sound.rate) > most:
        raise _too_many(options)
    notes.repairs.update(["sound of more than 16 bits stored with 16"] * sound.deep)
    hop = max(round(options.hop * rate), 1) if options.hop else None
    held: list[Samples] = []
    # `held` has the samples from `first` to `end`, and the next piece starts at `start`.
    first = start = end = 0
    for block in _converted(sound, rate, options.mono, notes):
        held.append(block)
        end += len(block)
        if not length and end > most:
            raise _too_many(options)
        # A piece that ends with the file is left for below, as nothing follows it.
        while length and end > start + length:
            samples = np.concatenate(held)[start - first :] if len(held) > 1 else held[0][start - first :]
            yield Piece(samples[:length], start, length)
            if not hop:
                notes.repairs[TRIMMED] += 1
                return
            held, first, start = [samples], start, start + hop
        if end <= start:
            held, first = [], end
    if not end:
        raise Rejected("no samples", "the file has a header and no sound")
    if end > start:
        samples = np.concatenate(held)[start - first :]
        missing = (length or len(samples)) - len(samples)
        notes.repairs.update([PADDED] * bool(missing))
        yield Piece(np.pad(samples, [(0, missing), (0, 0)]) if missing else samples, start, len(samples))


def _converted(sound: Sound, rate: int, mono: bool, notes: Notes) -> Iterator[Samples]:
    blocks, channels, clipped = sound.blocks, sound.channels, False
    if mono and channels > 1:
        blocks, channels = map(_mean, blocks), 1
    if rate != sound.rate:
        blocks = _resampled(blocks, sound.rate, rate, channels)
    for block in blocks:
        samples, beyond = as_pcm(block)
        if beyond and not clipped:
            notes.repairs[CLIPPED] += 1
            clipped = True
        yield samples


def _mean(block: Samples) -> Samples:
    """Channel by channel, because NumPy is slow to add along a short last axis."""
    total = as_floats(block[:, :1]).copy()
    for at in range(1, block.shape[1]):
        total += as_floats(block[:, at : at + 1])
    return total / np.float32(block.shape[1])


def _resampled(blocks: Iterator[Samples], before: int, after: int, channels: int) -> Iterator[Samples]:
    stream = imported("soxr", "audio", "--sample-rate").ResampleStream(
        before, after, channels, "float32", "HQ"
    )
    # Shorter blocks, where each becomes much longer.
    most = max((1 << 20) * before // after, 1)
    for block in map(as_floats, blocks):
        yield from (stream.resample_chunk(block[at : at + most]) for at in range(0, len(block), most))
    yield stream.resample_chunk(np.empty((0, channels), np.float32), last=True)


def _too_many(options: AudioOptions) -> Rejected:
    return Rejected(
        "too many samples",
        f"a record would have more than {options.max_samples:,}; cut it with --duration and --hop, "
        "or raise --max-samples",
    )
