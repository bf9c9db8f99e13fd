"""Which frames of a video to take. It goes by their times, so a frame rate that varies is no matter."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.errors import Rejected
from tfshard.core.media.notes import Notes
from tfshard.core.media.options import VideoOptions

REPEATED = "video with too few frames, some of which are repeated"
LEFT_OVER = "video with frames after its last whole clip, which are left out"
# Matroska and WebM round their times to milliseconds.
_ROUNDING = 0.00101
_MOST_CLIPS_OF_THE_LONGEST = 1000


class Timeline(NamedTuple):
    """When each frame is first shown, in seconds from the first; and when the last one goes."""

    times: NDArray[np.float64]
    end: float


def check_count(timeline: Timeline, options: VideoOptions) -> int:
    """How many frames the options take."""
    count = options.frames or len(timeline.times)
    count = max(int(np.ceil((timeline.end - _ROUNDING) * options.fps)), 1) if options.fps else count
    if count > options.max_frames * (_MOST_CLIPS_OF_THE_LONGEST if options.clip_frames else 1):
        raise Rejected(
            "too many frames",
            f"{count:,} would be taken; take fewer with --frames, cut it with --clip-frames, or raise --max-frames",
        )
    return count


def chosen_frames(timeline: Timeline, options: VideoOptions, notes: Notes) -> NDArray[np.intp]:
    """Their numbers, in order, less those that no clip has. One may be there several times."""
    times, count = timeline.times, check_count(timeline, options)
    if options.fps:
        chosen = np.searchsorted(times, np.arange(count) / options.fps + _ROUNDING, "right") - 1
    elif options.frames:
        moments = np.linspace(0, times[-1], count) if count > 1 else times[-1:] / 2
        chosen = np.searchsorted((times[1:] + times[:-1]) / 2, moments - 1e-9)
    else:
        chosen = np.arange(count)
    repeats = bool(options.frames) and count > len(times)
    if length := options.clip_frames:
        repeats, stride = repeats or count < length, options.clip_stride or length
        chosen = np.pad(chosen, (0, max(length - count, 0)), "edge")
        used = (len(chosen) - length) // stride * stride + length
        notes.repairs.update([LEFT_OVER] * (used + max(stride - length, 0) < len(chosen)))
        chosen = chosen[:used][np.arange(used) % stride < length]
    notes.repairs.update([REPEATED] * repeats)
    return chosen
