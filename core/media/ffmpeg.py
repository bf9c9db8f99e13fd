"""Opens sound and video with PyAV."""

from typing import IO, Any

from tfshard.core.base.errors import Rejected
from tfshard.core.base.extras import imported

# FFmpeg also knows playlists and scripts, which would have it open other files and addresses.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,flv,asf,ogg,mp3,aac,wav,flac,aiff"
# Streams end a little apart, and a header's length is rounded.
_SPARE_SECONDS = 0.3


def library() -> Any:
    return imported("av", "video", "reading video and compressed sound")


def open_container(stream: IO[bytes], kind: str, *, trust_index: bool = False) -> Any:
    """`kind` is what the file was expected to be.

    To describe a stream, FFmpeg decodes its start. `trust_index` spares an MP4 that, as its index tells enough.
    """
    av = library()
    stream.seek(0)
    head = stream.read(12)
    stream.seek(0)
    is_mp4 = head[4:8] == b"ftyp"
    allowed = {"format_whitelist": _CONTAINERS}
    if trust_index and is_mp4:
        allowed["codec_whitelist"] = "none"
    # Before PyAV 19, a title that is not UTF-8 would stop the file from opening.
    lenient = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    try:
        return av.open(stream, "r", container_options=allowed, **lenient)
    except (av.FFmpegError, OSError) as error:
        if is_mp4:
            raise Rejected(f"damaged or truncated {kind}", "its index is missing or broken") from None
        if head.startswith((b"RIFF", b"\x1aE\xdf\xa3", b"OggS", b"fLaC", b"ID3")):
            raise Rejected(f"damaged or truncated {kind}", error.strerror or "") from None
        raise (
            Rejected(f"not {kind}", f"it starts with {head!r}") if head else Rejected("empty file")
        ) from None


def check_length(seconds: float, stated: float | None, kind: str) -> None:
    """FFmpeg takes the end of a file that was cut short for the end of its streams."""
    if stated and seconds < stated - _SPARE_SECONDS:
        raise Rejected(
            f"damaged or truncated {kind}", f"it ends after {seconds:.1f} of its {stated:.1f} seconds"
        )
