"""A video's frames through PyAV. Its packets are listed first, so that only what is wanted need be decoded."""

import contextlib
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base import watchdog
from tfshard.core.base.errors import Rejected, rejecting
from tfshard.core.media import ffmpeg
from tfshard.core.media.image.geometry import TURNS, Pixels, Size, Turn
from tfshard.core.media.image.header import check_size
from tfshard.core.media.video.sampling import Timeline

DAMAGED = "damaged or truncated video"
_KEPT_PACKET_BYTES = 32_000_000
_KEPT_PIXELS = 130_000_000


class MustCount(Exception):
    """The packets did not tell which frames there are. Open the video again with `counting`."""


class Video:
    """Attributes:
    timeline: From the packets, where each has the time of its frame, as in MP4 and Matroska. Otherwise, as in AVI,
        all frames are decoded to be counted.
    """

    def __init__(
        self, stream: IO[bytes], most_pixels: int, check: Callable[[Timeline], Any], counting: bool
    ) -> None:
        """`check` may reject the video by its packets, before any frame is decoded."""
        self._stream, self._most_pixels, self._counting = stream, most_pixels, counting
        self._colours = ffmpeg.library().video.reformatter.VideoReformatter()
        self._kept_packets: list[Any] | None = []
        self._kept_frames: list[Any] | None = None
        self._container, self._track = self._opened()
        with rejecting(DAMAGED):
            self._stamps, self._keys, hidden, self._last_length = self._list_packets()
        first = int(self._keys.argmax())
        shown = ~hidden & (self._stamps >= self._stamps[first]) & (np.arange(len(hidden)) >= first)
        self._shown = np.flatnonzero(shown)[np.argsort(self._stamps[shown])]
        self.timeline = self._timeline(self._stamps[self._shown])
        check(self.timeline)
        timed = any(name in self._container.format.name for name in ("mp4", "matroska"))
        self._counted = counting or not (timed and self._keys.any() and np.diff(self.timeline.times).all())
        if self._counted:
            self.timeline = self._timeline(self._count_frames())

    def close(self) -> None:
        self._container.close()

    def frames(self, numbers: NDArray[np.intp]) -> Iterator[Pixels]:
        """Upright RGB. The numbers rise."""
        found = self._by_count(numbers) if self._counted else self._by_time(self._shown[numbers])
        for frame in found:
            check_size(Size(frame.width, frame.height), self._most_pixels)
            with rejecting(DAMAGED):
                pixels = self._colours.reformat(frame, format="rgb24", threads=1).to_ndarray()
            yield _turn_of(frame).upright(pixels)

    def _opened(self) -> tuple[Any, Any]:
        container = ffmpeg.open_container(self._stream, "video", trust_index=not self._counting)
        track = container.streams.best("video")
        if track is None or track.disposition & type(track.disposition).attached_pic:
            raise Rejected("no video", "the file has no moving picture")
        if (decoder := track.codec_context) is None:
            raise Rejected("no library for its compression", "FFmpeg cannot decode its picture")
        if decoder.width:
            check_size(Size(decoder.width, decoder.height), self._most_pixels)
        # Workers are the parallelism. Without `explode`, damage is painted over.
        decoder.thread_count = 1
        decoder.options = {"err_detect": "explode"}
        return container, track

    def _list_packets(self) -> tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.bool_], int]:
        """In the order of decoding: each one's time, whether it is a key frame, and whether an edit hides it."""
        container, track, rows, size = self._container, self._track, list[tuple[int, bool, bool]](), 0
        ends: dict[Any, int] = {}
        for number, packet in enumerate(container.demux()):
            if not packet.size:
                continue
            stamp = next((each for each in (packet.pts, packet.dts) if each is not None), 0)
            ends[packet.stream] = max(ends.get(packet.stream, 0), stamp + (packet.duration or 0))
            if packet.stream is track:
                if packet.is_corrupt:
                    raise Rejected(DAMAGED, f"frame {len(rows):,} is incomplete")
                rows.append((stamp, packet.is_keyframe, packet.is_discard))
                self._kept_packets = (
                    self._kept_packets if (size := size + packet.size) < _KEPT_PACKET_BYTES else None
                )
                if self._kept_packets is not None:
                    self._kept_packets.append(packet)
            if not number % 1000:
                watchdog.progress()
        if not rows:
            raise Rejected(DAMAGED, "it has no frame")
        seconds = max(float(end * stream.time_base) for stream, end in ends.items() if stream.time_base)
        avi = container.format.name == "avi"
        stated = float(track.frames * track.time_base) if avi else (container.duration or 0) / 1e6
        ffmpeg.check_length(seconds, stated, "video")
        stamps, keys, hidden = np.array(rows, np.int64).T
        return stamps, keys > 0, hidden > 0, ends[track] - int(stamps.max())

    def _timeline(self, stamps: NDArray[np.int64]) -> Timeline:
        if not len(stamps):
            raise Rejected(DAMAGED, "none of its frames can be shown")
        unit = float(self._track.time_base)
        times = (stamps - stamps[0]) * unit
        return Timeline(times, times[-1] + (self._last_length * unit or times[-1] / max(len(times) - 1, 1)))

    def _packets(self) -> Iterable[Any]:
        """From the start, for a decoder that has seen none."""
        if self._kept_packets is not None:
            self._track.codec_context.flush_buffers()
            return self._kept_packets
        self._container.close()
        self._container, self._track = self._opened()
        return (packet for packet in self._container.demux(self._track) if packet.size)

    def _every_frame(self) -> Iterator[Any]:
        with rejecting(DAMAGED):
            packets = self._packets()
            for packet in itertools.chain(packets, [None]):
                watchdog.progress()
                for frame in self._track.codec_context.decode(packet):
                    if frame.is_corrupt:
                        raise Rejected(DAMAGED, "a frame cannot be decoded")
                    yield frame

    def _count_frames(self) -> NDArray[np.int64]:
        stamps, pixels, kept = [], 0, []
        for frame in self._every_frame():
            stamps.append(frame.pts)
            pixels += frame.width * frame.height
            kept.append(frame)
            if pixels > _KEPT_PIXELS:
                kept.clear()
        self._kept_frames = kept or None
        if None not in stamps and len(set(stamps)) == len(stamps):
            return np.sort(np.array(stamps, np.int64))
        step = 1 / ((self._track.guessed_rate or 25) * self._track.time_base)
        return np.rint(np.arange(len(stamps)) * float(step)).astype(np.int64)

    def _by_count(self, numbers: NDArray[np.intp]) -> Iterator[Any]:
        wanted = set(numbers.tolist())
        for number, frame in enumerate(self._kept_frames or self._every_frame()):
            if number in wanted:
                yield frame
            if number == numbers[-1]:
                return

    def _by_time(self, packets: NDArray[np.intp]) -> Iterator[Any]:
        """The frames of these packets. Any fault may come of what was skipped, so it is left to `counting` to judge."""
        stamps, (needed, lasts) = self._stamps[packets].tolist(), self._needed(packets)
        wanted, own, found = set(stamps), set(packets.tolist()), 0
        with contextlib.suppress(ffmpeg.library().FFmpegError):
            source, decoder = self._packets(), self._track.codec_context
            for number, packet in enumerate(source):
                if not needed[number]:
                    continue
                watchdog.progress()
                # In H.264 nothing depends on a frame that is marked so. Other codecs have layers.
                if decoder.name == "h264":
                    decoder.skip_frame = "DEFAULT" if number in own else "NONREF"
                frames = decoder.decode(packet)
                if number in lasts:
                    frames += decoder.decode(None)
                    decoder.flush_buffers()
                for frame in (each for each in frames if each.pts in wanted):
                    if frame.pts != stamps[found] or frame.is_corrupt:
                        raise MustCount
                    yield frame
                    if (found := found + 1) == len(stamps):
                        return
        raise MustCount

    def _needed(self, packets: NDArray[np.intp]) -> tuple[NDArray[np.bool_], set[int]]:
        """Which packets must be decoded, and the last of each unbroken run of them."""
        keys, stamps = np.flatnonzero(self._keys), self._stamps
        runs: list[list[int]] = []
        places = np.searchsorted(keys, packets, "right") - 1
        # A frame that is shown before the key frame that it follows may draw on the group before.
        starts = keys[np.maximum(places - (stamps[packets] < stamps[keys[places]]), 0)]
        for start, stop in sorted(zip(starts.tolist(), packets.tolist(), strict=True)):
            if runs and start <= runs[-1][1] + 1:
                runs[-1][1] = max(runs[-1][1], stop)
            else:
                runs.append([start, stop])
        needed = np.zeros(len(stamps), bool)
        for start, stop in runs:
            needed[start : stop + 1] = stamps[start : stop + 1] >= stamps[start]
        return needed, {stop for _, stop in runs}


def _turn_of(frame: Any) -> Turn:
    """By its display matrix, which phones set in place of turning the pixels."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return TURNS[1]
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    return Turn(True, c < 0, b < 0) if abs(b) > abs(a) else Turn(False, a < 0, d < 0)
