"""Records of videos and of folders of frames: each as one clip, or cut into several."""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base import watchdog
from tfshard.core.base.errors import Rejected
from tfshard.core.base.units import size_text
from tfshard.core.media.image.canvas import ArrayCanvas
from tfshard.core.media.image.picture import Picture, open_picture
from tfshard.core.media.video.clips import FRAMES_DIFFER, StoredFrame, clip_features
from tfshard.core.media.video.decoding import Video
from tfshard.core.media.video.sampling import Timeline, check_count, chosen_frames
from tfshard.core.records.batch import Record
from tfshard.core.sources.media.inputs import Given, content_of, opened
from tfshard.core.sources.media.making import Making, under
from tfshard.core.steps.image.frames import FrameSteps, looks_at_pixels
from tfshard.core.steps.image.tile import is_empty
from tfshard.core.steps.store_media import to_be_stored
from tfshard.core.storage import File

# A record is copied a few times on its way to a shard, in every worker.
_MOST_CLIP_BYTES = 128_000_000
_MOST_PIXEL_BYTES = 512_000_000

_Reader = Callable[[NDArray[np.intp]], Iterator[Picture]]
"""Gives the frames of these rising numbers."""


def video_records(key: str, files: list[Given], masks: list[Given], making: Making) -> Iterator[Record]:
    settings, options = making.settings, making.settings.pictures
    check = functools.partial(check_count, options=settings.video)
    with (
        opened(files[0], settings.folder) as stream,
        contextlib.closing(Video(stream, options.max_pixels, check, making.counting)) as video,
    ):

        def read(numbers: NDArray[np.intp]) -> Iterator[Picture]:
            return (Picture(ArrayCanvas(each), "jpeg").as_chosen(options) for each in video.frames(numbers))

        yield from _clips(key, video.timeline, read, making, timed=True)


def frame_records(key: str, files: list[Given], masks: list[Given], making: Making) -> Iterator[Record]:
    def frame(at: int) -> Picture:
        watchdog.progress()
        try:
            content = content_of(files[at])
            assert isinstance(content, bytes)
            picture = open_picture(content, making.settings.pictures)
            return making.masked(picture, masks[at] if masks else None)
        except Rejected as why:
            file = files[at]
            raise Rejected(
                why.reason, f"{file.name if isinstance(file, File) else f'frame {at}'}: {why.detail}"
            ) from None

    timeline = Timeline(np.arange(len(files), dtype=np.float64), len(files))
    return _clips(key, timeline, lambda numbers: map(frame, numbers.tolist()), making, timed=False)


def _clips(key: str, timeline: Timeline, read: _Reader, making: Making, *, timed: bool) -> Iterator[Record]:
    """No more than one clip's frames are held, and those as they will be stored."""
    settings = making.settings
    chosen = chosen_frames(timeline, settings.video, making.notes)
    numbers, repeats = np.unique(chosen, return_counts=True)
    length = settings.video.clip_frames or len(chosen)
    stride = min(settings.video.clip_stride or length, length)
    typical = next(read(numbers[len(numbers) // 2 :][:1])) if looks_at_pixels(settings.steps) else None
    steps, repairs, taken, size = None, set[str](), 0, 0
    held: deque[tuple[list[Any], list[bool], int]] = deque()
    for picture, count in zip(read(numbers), repeats.tolist(), strict=True):
        steps = steps or FrameSteps(settings.steps, typical or picture)
        tiles = steps(picture)
        frames: list[Any] = (
            [StoredFrame.of(each, settings.pictures) for each in tiles] if settings.stores else tiles
        )
        repairs.update(tiles[0].all_repairs)
        own = sum(each.nbytes if settings.stores else each.decoded_bytes for each in frames)
        for _ in range(count):
            held.append((frames, list(map(is_empty, tiles)), own))
            taken, size = taken + 1, size + own - (held.popleft()[2] if len(held) > length else 0)
            if size > (most := _MOST_CLIP_BYTES if settings.stores else _MOST_PIXEL_BYTES):
                way_out = "give --resize, take fewer frames, or cut it with --clip-frames"
                raise Rejected("record too large", f"its frames take more than {size_text(most)}; {way_out}")
            if taken >= length and not (taken - length) % stride:
                shown = chosen[taken - length : taken]
                place = {"indices": shown} | (
                    {"times": timeline.times[shown].astype(np.float32)} if timed else {}
                )
                for at, facts in enumerate(steps.facts):
                    if steps.keeps_empty or not all(empty[at] for _, empty, _ in held):
                        yield _clip(key, [each[at] for each, *_ in held], making) | under(key, facts | place)
    making.notes.repairs.update(repairs)


def _clip(key: str, frames: Sequence[Any], making: Making) -> Record:
    if making.settings.stores:
        return clip_features(key, frames, making.notes)
    if len({(each.size, each.channels) for each in frames}) > 1:
        raise Rejected(FRAMES_DIFFER, "give --resize and --channels")
    making.notes.declared[key] = to_be_stored("video")
    masks = {} if frames[0].mask is None else {"mask": np.stack([each.mask for each in frames])}
    return {key: np.stack([each.pixels for each in frames])} | under(
        key, masks | {"format": frames[0].natural_format}
    )
