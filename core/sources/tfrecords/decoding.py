"""Which features of stored records a recipe must see, and batches of those beside the records themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.base.features import Features
from tfshard.core.dataset.labels import TEXT_BESIDE
from tfshard.core.dataset.tokens import token_feature
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import open_picture
from tfshard.core.reading.columns import holds_doubles, typed_columns
from tfshard.core.reading.labels import object_prefix
from tfshard.core.reading.parsing import column_form
from tfshard.core.reading.pictures import PictureLayout
from tfshard.core.records.batch import Assignment, Batch, Inputs
from tfshard.core.records.framing import Framed
from tfshard.core.records.nested import whole
from tfshard.core.records.originals import Originals
from tfshard.core.records.storable import FLOAT64
from tfshard.core.sources.images.batching import BATCH_BYTES, BATCH_RECORDS, Footprint
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.tfrecords.opening import OpenRecords, StoreRecords, arrays_in
from tfshard.core.steps.image.chain import OpenPictures
from tfshard.core.steps.image.coordinates import coordinate_warnings
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.image.tile import Tile
from tfshard.core.steps.step import Step
from tfshard.core.steps.where import Where

_TILE_NEEDS = (
    "image/source_id",
    "image/filename",
    "image/index",
    "image/tile/x",
    "image/tile/y",
    "image/tile/source_id",
)


def decodes(settings: SourceSettings) -> bool:
    """Whether records cannot simply be copied."""
    return settings.prepares_columns or bool(
        settings.steps or settings.pictures.given() or settings.edits.given() or settings.source.classes
    )


@dataclass(frozen=True)
class Decoding:
    """Attributes:
    features: Of all the records.
    given: Those that may be changed.
    viewed: Those that are only looked at.
    layout: Has no image unless pictures are opened.
    """

    features: Features
    given: frozenset[str]
    viewed: frozenset[str]
    layout: PictureLayout
    footprint: Footprint
    opening_steps: tuple[Step, ...] = ()
    closing_steps: tuple[Step, ...] = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, features: Features, label: str | None, settings: SourceSettings) -> "Decoding":
        steps, edits, options = settings.steps, settings.edits, settings.pictures
        context = {name: feature for name, feature in features.items() if not feature.sequence}
        layout, own = PictureLayout.of(features), not all(isinstance(step, PictureStep) for step in steps)
        labels = {name for name in context if name in (label, TEXT_BESIDE.get(label or ""))}
        given = set(context if settings.prepares_columns else ())
        viewed = {*labels, *filter(None, [token_feature(features)]), *(features if edits.dedupes else ())}
        if settings.times.sequences_by and len(context) < len(features):
            raise UsageError("these records are SequenceExamples already. Leave out --sequences-by.")
        if edits.where:
            where = Where.of(edits.where)
            viewed |= set(where.among(features))
            where.rows_in(typed_columns(pa.table({}), features, where.among(features)), features)
        if edits.relabels or edits.merge_classes or settings.source.classes:
            prefix = object_prefix(label)
            given |= {
                *labels,
                *layout.class_masks,
                *(name for name in context if prefix and name.startswith(prefix)),
            }
        if not (steps or options.given()):
            return cls(
                features, frozenset(given), frozenset(viewed - given), PictureLayout(features), Footprint()
            )
        if not (layout.images or own):
            what = f"the step {steps[0].name}" if steps else options.given()[0]
            raise UsageError(
                f"{what} needs images, and no feature holds one in each record. See tfshard inspect."
            )
        given |= set(context if own else layout.names)
        given |= context.keys() & set(_TILE_NEEDS if any(isinstance(step, Tile) for step in steps) else ())
        arrays = arrays_in(layout) if own else ()
        strays = [
            n for n in context if n not in layout.names and not n.startswith(("image/circle/", "image/tile/"))
        ]
        strays = [n for n in strays if features[n].type != "bytes" or features[n].content == "text"]
        strays = [name for name in strays if not name.endswith("/format")]
        warnings = coordinate_warnings(strays, steps, "Move them in a --step of your own.")
        if others := [
            n for n, f in features.items() if f.content in ("image", "mask") and n not in layout.names
        ]:
            warnings += [
                f'"{others[0]}" holds several images in a record, and no built-in step changes those.'
            ] * (not own)
        return cls(
            features,
            frozenset(given),
            frozenset(viewed - given),
            layout,
            Footprint.of(steps, options),
            (OpenRecords(layout, arrays, options),) * bool(layout.images or arrays),
            (OpenPictures(options, expected=False), StoreRecords(layout, arrays, options)),
            tuple(warnings),
        )

    @property
    def names(self) -> frozenset[str]:
        return self.given | self.viewed

    def batches(
        self, records: Framed, lists: pa.Table, splits: Assignment, ref: int, first: int, features: Features
    ) -> Iterator[Batch]:
        """`lists` has `names` as `to_arrow` gives them. `features` are those of this part of the source."""
        try:
            table = typed_columns(lists, self.features, sorted(self.names))
        except pa.ArrowInvalid as error:
            raise DataError(
                f"the records are not as their manifest says: {error}. Run tfshard verify."
            ) from None
        present = (n for n in self.given & set(lists.column_names) if column_form(lists[n].type)[0])
        filled = frozenset(name for name in present if len(whole(lists[name]).values))
        declared = {n: FLOAT64 if holds_doubles(self.features[n]) else self.features[n] for n in self.given}
        described = {name: self.features[name] for name in self.viewed} | features
        for start, stop in self._cuts(table):
            inputs = Inputs(
                np.full(stop - start, ref, np.int32),
                Assignment(splits.names, splits.codes[start:stop]),
                np.arange(first + start, first + stop),
            )
            originals = Originals(records.slice(start, stop), described, self.given, filled)
            part = table[start:stop] if table.num_columns else pa.table({"": pa.nulls(stop - start)})
            yield replace(Batch.read(part, inputs), declared=declared, originals=originals)

    def _cuts(self, table: pa.Table) -> Iterator[tuple[int, int]]:
        """Batches that are bounded by what the steps make of their pictures."""
        sizes = np.zeros(table.num_rows, np.int64)
        for image in self.layout.images:
            sizes += [
                self._bytes(data, image.feature.content == "image") for data in table[image.name].to_pylist()
            ]
        masks = [name for name in self.layout.object_features if self.features[name].content == "mask"]
        for name in masks if self.layout.images else ():
            sizes += sizes * whole(table[name]).value_lengths().fill_null(0).to_numpy()
        start = held = 0
        for at, size in enumerate(sizes.tolist() if self.layout.images else ()):
            if at > start and (held + size > BATCH_BYTES or at - start == BATCH_RECORDS):
                yield start, at
                start, held = at, 0
            held += size
        yield start, table.num_rows

    def _bytes(self, data: bytes | None, encoded: bool) -> int:
        try:
            if not (data and encoded):
                return max(len(data or b""), self.footprint.least)
            picture = open_picture(data, _ANY_SIZE, upright=False)
            return max(
                self.footprint(picture),
                picture.decoded_bytes * bool(self.layout.masks or self.layout.objects),
            )
        except Rejected:
            return 0


_ANY_SIZE = PictureOptions(max_pixels=1 << 62)
