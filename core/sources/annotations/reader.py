"""Reads annotated images: each entry's picture with its repaired objects."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import structs

from tfshard.core.base.errors import Rejected
from tfshard.core.base.hashing import hash_text
from tfshard.core.index.counts import storable_text
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import open_picture
from tfshard.core.records.batch import Batch, Record, Ref
from tfshard.core.sources.annotations.entries import Entry
from tfshard.core.sources.annotations.files import contents
from tfshard.core.sources.annotations.frames import frame_of
from tfshard.core.sources.annotations.objects import ObjectMaker
from tfshard.core.sources.annotations.options import BoxFrame
from tfshard.core.sources.images.batching import Footprint, batches


@dataclass(frozen=True)
class AnnotationReader:
    """The `detail` of each ref is its Entry."""

    pictures: PictureOptions
    box_frame: BoxFrame | None
    maker: ObjectMaker
    footprint: Footprint

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Batch]:
        entries: list[Entry] = [ref.detail for ref in refs]
        images = contents([entry.file for entry in entries if entry.file and not entry.problem])
        outcomes = (
            (entry.problem or self._outcome(entry, next(images)), entry.split or "", entry.number)
            for entry in entries
        )
        return batches(outcomes, self.footprint)

    def _outcome(self, entry: Entry, data: bytes | Rejected) -> Record | Rejected:
        try:
            return data if isinstance(data, Rejected) else self._record(entry, data)
        except Rejected as why:
            return Rejected(why.reason, why.detail)  # without the traceback, which holds the image

    def _record(self, entry: Entry, data: bytes) -> Record:
        picture = open_picture(data, self.pictures)
        frame = frame_of(picture, entry.size, self.box_frame)
        repairs = Counter(entry.repairs)
        objects = self.maker.objects(entry, frame.size, repairs)
        repairs.update(frame.repairs if len(objects.boxes) else ())
        picture = structs.replace(
            picture.with_objects(objects, frame.stored), repairs=tuple(repairs.elements())
        )
        own = {"image": picture, "image/filename": storable_text(entry.name)}
        features = entry.unpacked_extras()[0]
        # An extra key called `image` would take the picture's place.
        extras = {"image/original" if name == "image" else name: value for name, value in features.items()}
        return extras | own | _ids(entry)


def _ids(entry: Entry) -> Record:
    """Evaluators parse `image/source_id` as a number, so any other id is hashed, and kept beside it."""
    stated = None if entry.source_id is None else str(entry.source_id)
    if stated and stated.isascii() and stated.isdecimal() and len(stated) <= 18:
        return {"image/source_id": stated}
    # 53 bits survive JSON and float64.
    hashed = {"image/source_id": str(hash_text(stated or entry.name) >> 11)}
    return hashed | ({"image/original_id": stated} if stated else {})
