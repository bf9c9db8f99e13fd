"""From references to batches of pictures."""

import contextlib
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Features
from tfshard.core.dataset.labels import TEXT_BESIDE
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture, open_picture
from tfshard.core.records.batch import Batch, Record, Ref
from tfshard.core.sources.downloads.files import read_or_fetch
from tfshard.core.sources.downloads.options import DownloadOptions
from tfshard.core.sources.images.batching import Footprint, batches
from tfshard.core.sources.images.mask_classes import MaskClasses
from tfshard.core.sources.images.names import has_readable_name
from tfshard.core.sources.media.inputs import MediaInput, is_opened_there
from tfshard.core.sources.media.routing import Routing
from tfshard.core.sources.selection import Installed
from tfshard.core.steps.decode_call import Files
from tfshard.core.steps.decoding import Decoding, Outcome, Task
from tfshard.core.steps.extensions import Extension
from tfshard.core.steps.store_arrays import is_numeric_array, keeping_arrays
from tfshard.core.storage import File
from tfshard.core.storage.parts import Content
from tfshard.core.storage.patterns import matches


class Planned(msgspec.Struct, frozen=True):
    """A ref's detail.

    Attributes:
        names: Of its images. The slices of a series, or the frames of a video, all have the same one.
        files: One for each of `names`, and then the first image's masks if it has any.
        problem: The reason and the detail of a reject that planning found.
        packed: For a user's source, the pickled `Input`.
    """

    names: tuple[str, ...]
    files: list[File]
    features: Record
    split: str
    number: int | None
    problem: tuple[str, str] | None
    packed: bytes | None = None


@dataclass(frozen=True)
class ImageReader:
    """Attributes:
    own: The user's decoder or source, which then reads every input.
    installed: For the files that tfshard cannot read.
    globs: Those of --files, which a list may stray from.
    """

    options: PictureOptions
    declared: Features
    footprint: Footprint
    decoding: Decoding
    routing: Routing
    downloads: DownloadOptions
    own: Extension | None = None
    installed: Installed = field(default_factory=Installed)
    globs: tuple[str, ...] = ()
    mask_classes: MaskClasses = field(default_factory=MaskClasses)

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Batch]:
        inputs: list[Planned] = [ref.detail for ref in refs]
        unread = [self._unread(each) for each in inputs]
        wanted = [
            file for each, own in zip(inputs, unread, strict=True) for file in each.files if file not in own
        ]
        contents = read_or_fetch(wanted, self.downloads)
        records = self.decoding(
            self._record(each, [file if file in own else next(contents) for file in each.files])
            for each, own in zip(inputs, unread, strict=True)
        )
        arrays: set[str] = set()
        outcomes = ((_joined(next(records), each, arrays), each.split, each.number) for each in inputs)

        def declaring(batch: Batch) -> Batch:
            return keeping_arrays(batch.noting(declared=self.declared) if self.declared else batch, arrays)

        # A loop's variable would keep the last batch's pixels while the next are read.
        with contextlib.closing(contents), contextlib.closing(records):
            yield from map(declaring, batches(outcomes, self.footprint))

    def _unread(self, planned: Planned) -> Container[File]:
        """The files that a built-in decoder's process opens itself."""
        if (
            self.own
            or self.installed.decoders
            or not (planned.files and self.routing.takes_name(planned.files[0].name))
        ):
            return ()
        return set(filter(is_opened_there, planned.files))

    def _record(self, planned: Planned, contents: list[Any]) -> Record | Rejected | Task:
        if planned.problem:
            return Rejected(*planned.problem)
        if self.own and planned.packed:
            return Task(self.own, planned.packed)
        for file in planned.files[: len(planned.names)] if self.globs else ():
            if not matches(file.name, self.globs):
                return Rejected("not among --files", file.name)
        if decoder := self.own or self._claiming(planned, contents):
            return _task(decoder, planned, contents)
        if planned.files and (
            self.routing.takes_name(planned.files[0].name) or any(map(self.routing.takes_content, contents))
        ):
            return _first_reject(planned, contents) or Task(
                self.routing.call, _media_input(planned, contents)
            )
        record: Record = {}
        for index, content in enumerate(contents):
            try:
                if isinstance(content, Rejected):
                    raise content
                if index < len(planned.names):
                    record[planned.names[index]] = self._picture(content)
                else:
                    record[planned.names[0]] = self.mask_classes.on(
                        record[planned.names[0]], content, self.options
                    )
            except Rejected as why:
                which = planned.files[index].name if len(contents) > 1 or planned.number else ""
                return Rejected(why.reason, ": ".join(filter(None, (which, why.detail))))
        return record

    def _claiming(self, planned: Planned, contents: list[Content | Rejected]) -> Extension | None:
        if not (self.installed.decoders and contents and isinstance(contents[0], bytes)):
            return None
        return self.installed.claiming(planned.files[0].name, contents[0])

    def _picture(self, content: Content) -> Picture:
        if isinstance(content, bytes):
            return open_picture(content, self.options)
        return Picture.from_array(content).with_bands(self.options.band_places)


def _first_reject(planned: Planned, contents: list[Any]) -> Rejected | None:
    for file, content in zip(planned.files, contents, strict=True):
        if isinstance(content, Rejected):
            return Rejected(content.reason, ": ".join(filter(None, (file.name, content.detail))))
    return None


def _media_input(planned: Planned, contents: list[Any]) -> MediaInput:
    files: dict[str, list[Any]] = {}
    for name, content in zip(planned.names, contents, strict=False):
        files.setdefault(name, []).append(content)
    return MediaInput(files, contents[len(planned.names) :], planned.features)


def _task(decoder: Extension, planned: Planned, contents: list[Any]) -> Task | Rejected:
    if why := _first_reject(planned, contents):
        return why
    files = Files(dict(zip(planned.names, contents, strict=False)))
    if len(contents) > len(planned.names):
        is_image = has_readable_name(planned.files[-1].name) or not isinstance(contents[-1], bytes)
        files = Files(files.contents, contents[-1], is_image)
    return Task(decoder, files)


def _joined(record: Outcome, planned: Planned, arrays: set[str]) -> Outcome:
    """With the features that planning found. The names of its own arrays are added to `arrays`."""
    if not isinstance(record, dict):
        return record
    for name, value in record.items():
        if name in planned.features:
            return Rejected(
                "a feature is given twice", f'the source has "{name}" already: give yours another name'
            )
        if not isinstance(value, Picture) and is_numeric_array(value) and name not in TEXT_BESIDE:
            arrays.add(name)
    return record | planned.features
