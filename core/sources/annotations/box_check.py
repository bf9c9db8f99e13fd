"""Tests a stated box format against a sample, because boxes in the wrong one would only look damaged."""

import typing
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.index.counts import Remarks
from tfshard.core.index.listing import sample_rank
from tfshard.core.media.image.picture import open_picture
from tfshard.core.sources.annotations.boxes import Boxes, in_wrong_unit, is_relative, to_corners
from tfshard.core.sources.annotations.entries import Document, Entry, Samples, lowest
from tfshard.core.sources.annotations.files import contents
from tfshard.core.sources.annotations.frames import frame_of
from tfshard.core.sources.annotations.options import BoxFormat
from tfshard.core.sources.options import SourceSettings

FORMATS: tuple[BoxFormat, ...] = typing.get_args(BoxFormat)

_SAMPLE_IMAGES = 64
_SAMPLED_DOCUMENTS = 32
# Boxes in the right format stick out or are reversed now and then. In the wrong one a fifth or more do.
_SUSPECT_SHARE = 0.15
_FITTING_SHARE = 0.02
# Fewer misfits than this could be a few bad boxes that happen to suit another format.
_ENOUGH_MISFITS = 4
_OVERHANG = 0.02
_ANY_SIZE = (1000, 1000)


@dataclass(frozen=True)
class _Sample:
    """Some boxes as they were written, each with its image's name and size."""

    values: Boxes
    sizes: NDArray[np.int64]
    names: list[str]

    @classmethod
    def of(cls, boxed: Sequence[tuple[Entry, Boxes]], sizes: Sequence[tuple[int, int] | None]) -> "_Sample":
        rows = [
            (box, size, entry.name)
            for (entry, boxes), size in zip(boxed, sizes, strict=True)
            for box in (boxes if size else ())
        ]
        return cls(
            np.array([row[0] for row in rows], np.float64).reshape(-1, 4),
            np.array([row[1] for row in rows], np.int64).reshape(-1, 2),
            [row[2] for row in rows],
        )

    def misfits(self, box_format: BoxFormat) -> NDArray[np.bool_]:
        corners = to_corners(self.values, box_format, self.sizes) / np.tile(self.sizes, 2)
        outside = (np.abs(corners - 0.5) > 0.5 + _OVERHANG).any(axis=1)
        backwards = (corners[:, 2:] < corners[:, :2]).any(axis=1)
        return outside | backwards | in_wrong_unit(self.values, box_format)

    def suits(self, box_format: BoxFormat, share: float) -> bool:
        return bool(self.misfits(box_format).sum() <= share * len(self.values))

    def fitting(self) -> list[BoxFormat]:
        return [each for each in FORMATS if self.suits(each, _FITTING_SHARE)]


def sample_of(entries: Iterable[Entry]) -> Samples:
    """For each document, some entries that have boxes."""
    ranked = defaultdict(list)
    for entry in entries:
        if entry.file and len(entry.packed) > 2 and not entry.problem and entry.document < _SAMPLED_DOCUMENTS:
            ranked[entry.document].append((sample_rank(entry.name), entry.position, entry))
    return merged_samples([ranked])


def merged_samples(parts: Iterable[Samples]) -> Samples:
    return lowest(_SAMPLE_IMAGES, parts)


def check_box_format(
    document: Document, entries: Iterable[Entry], settings: SourceSettings, remarks: Remarks
) -> BoxFormat:
    """The document's box format, once it is known and its boxes do not speak against it."""
    box_format = settings.detection.box_format or document.box_format
    boxed = _boxes_of(entries)
    if box_format is None:
        sample = _Sample.of(boxed, _real_sizes(boxed, settings))
        fitting = sample.fitting() if len(sample.values) else []
        raise UsageError(
            f"{document.path} does not say how its boxes are written. Give --box-format (box_format= in "
            f"Python): {', '.join(FORMATS)}." + (f" These boxes fit {_either(fitting)}." if fitting else "")
        )
    stated = [_ANY_SIZE if is_relative(box_format) else entry.size for entry, _ in boxed]
    if None in stated or not _Sample.of(boxed, stated).suits(box_format, _SUSPECT_SHARE):
        _judge(_Sample.of(boxed, _real_sizes(boxed, settings)), box_format, document.path, remarks)
    return box_format


def _judge(sample: _Sample, box_format: BoxFormat, path: str, remarks: Remarks) -> None:
    if sample.suits(box_format, _SUSPECT_SHARE):
        return
    misfits, wrong_unit = sample.misfits(box_format), in_wrong_unit(sample.values, box_format)
    likely = sample.fitting()
    if plainly_wrong := wrong_unit.mean() > 0.5:
        other_unit = box_format.removeprefix("rel_") if is_relative(box_format) else f"rel_{box_format}"
        likely = [each for each in FORMATS if each == other_unit and (each in likely or not likely)] or likely
    if not likely:
        return
    first = int(misfits.argmax())
    width, height = sample.sizes[first]
    box = ", ".join(f"{value:g}" for value in sample.values[first])
    message = (
        f"{path}: the boxes look like {_either(likely)}, not {box_format}. {misfits.sum()} of "
        f"{len(misfits)} sampled do not fit, such as [{box}] in {sample.names[first]} ({width}x{height})."
    )
    if plainly_wrong or misfits.sum() >= _ENOUGH_MISFITS:
        raise DataError(f"{message}\nIf so, give --box-format {likely[0]}.")
    remarks.warnings.append(f"{message} They were repaired; check them with tfshard report.")


def _boxes_of(entries: Iterable[Entry]) -> list[tuple[Entry, Boxes]]:
    boxed = []
    for entry in sorted(entries, key=lambda entry: entry.position):
        try:
            boxes = [each.bbox for each in entry.annotations() if each.bbox and len(each.bbox) == 4]
        except Rejected:
            continue
        values = np.array(boxes, np.float64).reshape(-1, 4)
        boxed.append((entry, values[np.isfinite(values).all(axis=1)]))
    return boxed


def _real_sizes(
    boxed: Sequence[tuple[Entry, Boxes]], settings: SourceSettings
) -> list[tuple[int, int] | None]:
    def size(entry: Entry, data: bytes | Rejected) -> tuple[int, int] | None:
        if isinstance(data, Rejected):
            return None
        try:
            return frame_of(
                open_picture(data, settings.pictures), entry.size, settings.detection.box_frame
            ).size
        except Rejected:
            return None

    entries = [entry for entry, _ in boxed]
    return list(map(size, entries, contents([entry.file for entry in entries if entry.file])))


def _either(formats: Sequence[BoxFormat]) -> str:
    return " or ".join(formats)
