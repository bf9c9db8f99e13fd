"""From references to batches of pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Features
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture, open_picture
from tfshard.core.records.batch import Batch, Record, Ref
from tfshard.core.sources.images.batching import Footprint, batches
from tfshard.core.storage import File
from tfshard.core.storage.parts import Content, read_all


class Planned(NamedTuple):
    """A ref's detail.

    Attributes:
        files: One for each of `names`, and then the first image's mask if it has one.
        problem: The reason and the detail of a reject that planning found.
    """

    names: tuple[str, ...]
    files: list[File]
    features: Record
    split: str
    number: int | None
    problem: tuple[str, str] | None


@dataclass(frozen=True)
class ImageReader:
    options: PictureOptions
    declared: Features
    footprint: Footprint

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Batch]:
        inputs: list[Planned] = [ref.detail for ref in refs]
        contents = read_all([file for each in inputs for file in each.files])
        outcomes = (
            (self._record(each, [next(contents) for _ in each.files]), each.split, each.number)
            for each in inputs
        )
        # A loop's variable would keep the last batch's pixels while the next are read.
        return map(self._declaring, batches(outcomes, self.footprint))

    def _declaring(self, batch: Batch) -> Batch:
        return batch.noting(declared=self.declared) if self.declared else batch

    def _record(self, planned: Planned, contents: list[Content | Rejected]) -> Record | Rejected:
        if planned.problem:
            return Rejected(*planned.problem)
        record: Record = {}
        for index, content in enumerate(contents):
            try:
                if isinstance(content, Rejected):
                    raise content
                if index < len(planned.names):
                    record[planned.names[index]] = self._picture(content)
                else:
                    record[planned.names[0]] = record[planned.names[0]].with_mask(content, self.options)
            except Rejected as why:
                which = planned.files[index].name if len(contents) > 1 or planned.number else ""
                return Rejected(why.reason, ": ".join(filter(None, (which, why.detail))))
        return record | planned.features

    def _picture(self, content: Content) -> Picture:
        return (
            open_picture(content, self.options) if isinstance(content, bytes) else Picture.from_array(content)
        )
