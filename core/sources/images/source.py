"""Images as a kind of source: in folders, listed or held by tables, or in arrays."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tfshard.core.base.settings import flags_of
from tfshard.core.index.census import Census
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.items import Item, Scanned, position_of
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.sources.images import formats, masks
from tfshard.core.sources.images.findings import ImageFindings
from tfshard.core.sources.images.folders import scan_folders
from tfshard.core.sources.images.inventory import Inventory
from tfshard.core.sources.item_source import Findings, ItemSource
from tfshard.core.sources.options import DECODING, SPLIT_COLUMNS, SourceSettings
from tfshard.core.sources.tables.options import TableOptions

_FOR_COLUMNS = ("--label", "--image-column", "--mask-column", "--label-separator", *SPLIT_COLUMNS)
_CHOOSING = ("--columns", "--drop", "--rename", "--type")
_DESCRIPTIONS = {"images": "folders of images", "image-table": "a table of images", "arrays": "arrays"}


class Images(ItemSource):
    formats = tuple(_DESCRIPTIONS)

    @classmethod
    def detect(cls, listings: Sequence[Listing], settings: SourceSettings) -> str | None:
        return formats.detect(listings, settings)

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.format]

    def options(self) -> Collection[str]:
        own = {
            "images": ("--class-folder", "--files", *DECODING),
            "image-table": (*_FOR_COLUMNS, *_CHOOSING, *TableOptions.DIALECT, "--root", *DECODING),
            "arrays": (*_FOR_COLUMNS, *_CHOOSING),
        }
        return {*flags_of(PictureOptions), "--limit", "--classes", "--mask-folder", *own[self.format]}

    def advice(self, flag: str) -> str:
        if self.format == "images" and flag in (*_FOR_COLUMNS, "--root"):
            return "It is for a table that lists images: give that as the source, and the images' folder as --root."
        return super().advice(flag)

    def scan(self, listed: Listed) -> tuple[Flow[Scanned], Summary[Findings]]:
        format, settings = self.format, self.settings
        if format == "images":
            return scan_folders(listed, settings)
        found = listed.whole().map(lambda listings: formats.inventory_of(format, listings, settings))
        scanned = masks.paired(found.flow(_items), masks.given_masks(listed, settings))
        return scanned, found.map(
            lambda i: _SheetFindings(
                format, settings, i.columns, i.classes, i.target, i.unit, i.declared, i.notes, i.warnings
            )
        )


@dataclass(frozen=True)
class _SheetFindings(ImageFindings):
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def remarks(self, census: Census) -> tuple[list[str], list[str]]:
        return list(self.notes), list(self.warnings)


def _items(inventory: Inventory) -> Iterator[masks.Unpaired]:
    for start in range(0, len(inventory.entries), 4096):
        scanned = Scanned([], Counts())
        for at, e in enumerate(inventory.entries[start : start + 4096], start):
            problem, detail = (
                (e.problem.reason, e.problem.detail) if e.problem else None,
                (tuple(e.images), e.features),
            )
            scanned.items.append(
                Item(
                    e.key,
                    position_of(at),
                    e.file,
                    e.files,
                    e.name,
                    e.group,
                    e.split,
                    e.label,
                    e.number,
                    problem,
                    detail,
                )
            )
            scanned.counts.add("masks", bool(e.mask))
        yield masks.Unpaired(scanned)
