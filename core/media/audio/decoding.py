"""A sound file as a stream of blocks. soundfile reads what it knows well, and PyAV the rest."""

import contextlib
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from tfshard.core.base import watchdog
from tfshard.core.base.errors import Rejected, rejecting
from tfshard.core.base.extras import imported
from tfshard.core.media import ffmpeg
from tfshard.core.media.audio.wav import Samples

DAMAGED = "damaged or truncated audio"
_BLOCK = 1 << 16
_FOR_SOUNDFILE = (b"RIFF", b"RIFX", b"RF64", b"fLaC", b"OggS", b"FORM", b"NIST", b".snd")
_DEEP = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
# A program that writes to a pipe cannot know the length, and states about the largest.
_UNKNOWN_LENGTH = 0x7FF00000
_LARGEST_OGG_PAGE = 65307
_END_OF_STREAM = 4


class Sound(NamedTuple):
    """Attributes:
    length: The samples of one channel, as far as the header tells; 0 if it does not.
    deep: It has more than 16 bits.
    """

    rate: int
    channels: int
    length: int
    blocks: Iterator[Samples]
    deep: bool = False


@contextlib.contextmanager
def open_sound(stream: IO[bytes]) -> Iterator[Sound]:
    soundfile, head = imported("soundfile", "audio", "reading audio"), stream.read(4)
    if head == b"OggS":
        _check_last_page(stream)
    stream.seek(0)
    file = None
    with contextlib.suppress(soundfile.SoundFileError):
        file = soundfile.SoundFile(stream) if head in _FOR_SOUNDFILE else None
    if file is not None:
        with file:
            yield _through_soundfile(file)
    else:
        with ffmpeg.open_container(stream, "audio") as container:
            yield _through_ffmpeg(container, stream)


def _check_last_page(stream: IO[bytes]) -> None:
    """Ogg states no length. A whole file ends with a page that says that it is the last."""
    stream.seek(max(stream.seek(0, io.SEEK_END) - _LARGEST_OGG_PAGE, 0))
    tail = stream.read()
    for page in (tail[match.start() :] for match in re.finditer(b"OggS\0", tail)):
        if (
            len(page) > 26
            and page[5] & _END_OF_STREAM
            and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
        ):
            return
    raise Rejected(DAMAGED, "it ends before its last page")


def _through_soundfile(file: Any) -> Sound:
    if (short := _SHORT_CHUNK.search(file.extra_info)) and int(short[2]) < int(short[1]) < _UNKNOWN_LENGTH:
        raise Rejected(DAMAGED, f"it has {int(short[2]):,} of its {int(short[1]):,} bytes of samples")
    length, dtype = (
        file.frames if file.frames < 1 << 62 else 0,
        "int16" if file.subtype == "PCM_16" else "float32",
    )

    def blocks() -> Iterator[Samples]:
        count = 0
        while True:
            with rejecting(DAMAGED):
                block = file.read(_BLOCK, dtype, always_2d=True)
            if not len(block):
                break
            count += len(block)
            watchdog.progress()
            yield block
        if count < length:
            raise Rejected(DAMAGED, f"it has {count:,} of its {length:,} samples")

    return Sound(file.samplerate, file.channels, length, blocks(), file.subtype in _DEEP)


def _through_ffmpeg(container: Any, stream: IO[bytes]) -> Sound:
    if (track := container.streams.best("audio")) is None:
        raise Rejected("no audio", "the file has no sound track")
    if not ((decoder := track.codec_context) and decoder.rate and decoder.channels):
        raise Rejected("no library for its compression", "FFmpeg cannot decode its sound track")
    rate, channels = decoder.rate, decoder.channels
    seconds = float(track.duration * track.time_base) if track.duration else (container.duration or 0) / 1e6
    # Other formats may have their length guessed from the bit rate.
    stated = seconds if "mp4" in container.format.name else None
    if container.format.name == "mp3":
        _check_mp3_size(stream)
    decoder.options = {"err_detect": "explode"}

    def blocks() -> Iterator[Samples]:
        floats, count = ffmpeg.library().AudioResampler("flt", frame_size=_BLOCK), 0
        with rejecting(DAMAGED):
            for frame in itertools.chain(container.decode(track), [None]):
                if frame and (frame.rate, frame.layout.nb_channels) != (rate, channels):
                    raise Rejected("unsupported kind of audio", "its rate or its channels change part way")
                watchdog.progress()
                for block in floats.resample(frame):
                    count += block.samples
                    yield block.to_ndarray().reshape(-1, channels).astype(np.float32, copy=False)
        ffmpeg.check_length(count / rate, stated, "audio")

    return Sound(rate, channels, round(seconds * rate), blocks())


def _check_mp3_size(stream: IO[bytes]) -> None:
    """Most encoders state the bytes of the sound in its first frame. Without that, a cut cannot be seen."""
    position = stream.tell()
    stream.seek(0)
    tag = stream.read(10)
    start = 10 + sum(digit << 7 * at for at, digit in enumerate(tag[:5:-1])) if tag.startswith(b"ID3") else 0
    stream.seek(start)
    stated = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", stream.read(64), re.DOTALL)
    size = stream.seek(0, io.SEEK_END)
    stream.seek(position)
    if stated and size < int.from_bytes(stated[1]):
        raise Rejected(DAMAGED, f"it has {size:,} of its {int.from_bytes(stated[1]):,} bytes")
