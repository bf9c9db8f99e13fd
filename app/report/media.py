"""Sound as a waveform that plays, and a clip or a volume as a few of its frames or slices."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Feature, Features
from tfshard.core.base.units import counted
from tfshard.core.media.audio.wav import FULL_SCALE, read_wav, wav_file
from tfshard.core.media.image.colour import as_levels
from tfshard.core.reading.media import decoded
from tfshard.core.records.batch import Record
from tfshard.report.drawing import drawn
from tfshard.report.markup import Content, tag
from tfshard.report.scene import Scene

_SHOWN = 6
_SIDE = 240
_BARS = 160
# The page holds every sound that it plays.
_PLAYED_SAMPLES = 240_000


def shown_medium(record: Record, name: str, features: Features) -> tuple[Content, list[str]]:
    """With facts for its caption."""
    feature, value = features[name], record.get(name)
    if value is None or not len(value):
        return tag("div.mount", tag("p", f"{name} is empty")), []
    try:
        if feature.medium == "audio":
            return _sound(value)
        mask = f"{name}/mask" if feature.medium == "volume" else f"{name.removesuffix('frames')}mask/frames"
        return _stack(value, feature, record.get(mask), features.get(mask))
    except Rejected:
        return tag("div.mount", tag("p", f"{name} cannot be decoded")), []


def _sound(data: bytes) -> tuple[Content, list[str]]:
    if (sound := read_wav(data)) is None:
        raise Rejected("not 16-bit WAV")
    samples, rate = sound
    bars = [part for part in np.array_split(samples, _BARS) if part.size]
    peak = max(int(samples.max(initial=1)), -int(samples.min(initial=0)))
    path = "".join(
        f"M{(at + 0.5) / len(bars):.4f} {-int(part.max()) / peak - 0.01:.2f}V{-int(part.min()) / peak + 0.01:.2f}"
        for at, part in enumerate(bars)
    )
    played = samples[: _PLAYED_SAMPLES // samples.shape[1]]
    facts = [f"{len(samples) / rate:.2f} s", f"{rate:,} Hz", counted(samples.shape[1], "channel")]
    facts += [
        f"peak {peak / FULL_SCALE:.2f}",
        f"plays the first {len(played) / rate:.1f} s" * (len(played) < len(samples)),
    ]
    address = f"data:audio/wav;base64,{base64.b64encode(wav_file(played, rate)).decode()}"
    waveform = tag("svg", tag("path", d=path), viewBox="0 -1.05 1 2.1", preserveAspectRatio="none")
    return tag("div.sound", waveform, tag("audio", controls="", preload="metadata", src=address)), facts


def _stack(value: Any, feature: Feature, masks: Any, of_masks: Feature | None) -> tuple[Content, list[str]]:
    is_clip = feature.medium == "video"
    # A volume's first and last slices seldom show anything.
    spread = np.linspace(0, len(value) - 1, _SHOWN + 2 * (not is_clip))
    chosen = sorted(set(np.rint(spread if is_clip else spread[1:-1]).astype(int).tolist()))

    def some(values: Sequence[Any], own: Feature) -> list[Any]:
        return [decoded(values[at], own) for at in chosen]

    # One scale for all, so that they can be compared.
    pictures = np.split(as_levels(np.concatenate(some(value, feature))), len(chosen))
    scenes = list(map(Scene.of_pixels, pictures))
    for scene in scenes:
        scene.image.thumbnail((_SIDE, _SIDE))
    for scene, mask in zip(
        scenes, some(masks, of_masks) if of_masks and masks is not None else (), strict=False
    ):
        scene.add_mask(mask)
    facts = [
        counted(len(value), "frame" if is_clip else "slice"),
        "{} \N{MULTIPLICATION SIGN} {}".format(*scenes[0].size),
    ]
    return tag(
        "div.strip",
        (tag("div", drawn(scene), title=str(at)) for scene, at in zip(scenes, chosen, strict=True)),
    ), facts
